//! Once differentiation is over, replaces what only it needed: calls, guarded products and library operations.

use std::sync::Arc;

use crate::ir::{Args, Builder, Copier, Def, Inst, Op, Place, Program, Rewrite, Storage, Value, replays};

#[derive(Clone, Copy)]
pub struct Expansion<'f> {
    /// Whether [`Op::Scale`] keeps its guard. Without it, zero times infinity is NaN, and someone must notice.
    pub guards: bool,
    /// Whether [`Op::Scale`] itself stays, for a back end that has a function for it.
    pub keeps_scale: bool,
    /// Whether a division may become a product with a reciprocal, which is then shared and hoisted.
    pub reciprocals: bool,
    /// The body of a library operation, or nothing to leave it to the back end.
    pub library: &'f dyn Fn(Op) -> Option<Arc<Program>>,
}

pub fn expand(program: &Program, how: Expansion) -> Program {
    program.rewrite(|mut cx| {
        cx.b.speculate = true;
        cx.b.set_customs(Arc::default());
        let ports = program.arrays().filter(|&array| matches!(program[array].storage, Storage::Input(_)));
        let inputs: Vec<Place> = ports.map(|array| cx.place(array)).collect();
        Expander { cx, root: program, inputs: &inputs, how }.block(&program.body)
    })
}

struct Expander<'a, 'r> {
    cx: Copier<'a>,
    /// The program that holds the customs.
    root: &'r Program,
    inputs: &'r [Place],
    how: Expansion<'r>,
}

replays!(Expander<'a, '_>);

fn guarded(b: &mut Builder, x: Value, y: Value) -> Value {
    let (product, zero) = (b.mul(x, y), b.float(0.0));
    let [x_zero, y_zero] = [x, y].map(|factor| b.eq(factor, zero));
    let (either, finite) = (b.or(x_zero, y_zero), b.op(Op::IsFinite, &[product]));
    // Asking for a NaN, not only for a zero, keeps a factor that a driver flushed from hiding a finite product.
    let spoilt = b.not(finite);
    let mend = b.and(either, spoilt);
    b.select(mend, zero, product)
}

impl Expander<'_, '_> {
    fn operation(&mut self, op: Op, args: &[Value]) -> Value {
        let b = &mut *self.cx.b;
        match op {
            Op::Detach => args[0],
            Op::Scale if self.how.keeps_scale => b.op(op, args),
            Op::Scale if self.how.guards => guarded(b, args[0], args[1]),
            Op::Scale => b.mul(args[0], args[1]),
            Op::Div if self.how.reciprocals && b[args[0]].ty == crate::ir::Ty::Float => {
                let one = b.float(1.0);
                let reciprocal = b.div(one, args[1]);
                b.mul(args[0], reciprocal)
            }
            _ if op.is_library() && args.iter().any(|&arg| b.constant(arg).is_none()) => match (self.how.library)(op) {
                Some(function) => {
                    // A driver that finds an operand to be constant would add it to the library's rounding constants.
                    let args: Args = args.iter().map(|&arg| b.op(Op::Opaque, &[arg])).collect();
                    b.apply(&function, &[], &args)[0]
                }
                None => b.op(op, args),
            },
            _ => b.op(op, args),
        }
    }
}

impl<'a> Rewrite<'a> for Expander<'a, '_> {
    fn inst(&mut self, inst: &'a Inst) {
        let from = self.cx.from;
        match inst {
            Inst::Def(old) if let Def::Op(op, args) = &from[*old].def => {
                self.cx.at(from[*old].span);
                let args: Args = args.iter().map(|&arg| self.cx.get(arg)).collect();
                // Past the size limit the program is refused, so there is no point in growing it.
                let new = if self.cx.b.is_full() { self.cx.b.op(*op, &args) } else { self.operation(*op, &args) };
                self.cx.set(*old, new);
            }
            Inst::Call(call) if !self.cx.b.is_full() => {
                let (function, args) = (&self.root.customs[call.custom].function, self.cx.get_all(&call.args));
                let mut cx = Copier::new(function, self.cx.b, self.inputs, &[]);
                cx.set_all(&function.params, &args);
                let outs = Expander { cx, root: self.root, inputs: self.inputs, how: self.how }.block(&function.body);
                self.cx.set_all(&call.outs, &outs);
            }
            _ => self.copy(inst),
        }
    }
}
