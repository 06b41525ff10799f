//! The pass that wraps every literal. It also sets the precision of a program that was recorded in `f64`.

use rustc_hash::FxHashMap;

use crate::ir::{Builder, Copier, Def, Inst, Op, Precision, Program, Rewrite, Value, replays};

/// A float literal of a kernel's source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Literal {
    /// Its value.
    pub value: f64,
    /// Its line, counted from 1.
    pub line: u32,
    /// Its column, counted from 1.
    pub column: u32,
}

/// Replaces each [`Op::Literal`] by what `wrap` builds, which may declare inputs. It is asked once for each literal,
/// however often inlining has copied that. Notes are dropped unless kept.
pub fn wrap_literals(
    program: &Program,
    precision: Precision,
    keep_notes: bool,
    wrap: &mut dyn FnMut(&mut Builder, Literal) -> Value,
) -> Program {
    let mut b = Builder::new(precision);
    let (mut cx, mut wrapped) = (Copier::same_interface(program, &mut b), FxHashMap::default());
    program.body.walk(&mut |inst| {
        if let Inst::Def(old) = *inst
            && let Def::Op(Op::Literal, args) = &program[old].def
            && let Some(constant) = program.constant(args[0])
        {
            let span = program[old].span;
            cx.at(span);
            let literal = Literal { value: constant.to_f64(), line: span.line, column: span.column };
            let new = *wrapped.entry((span, constant)).or_insert_with(|| wrap(cx.b, literal));
            cx.set(old, new);
        }
    });
    let results = Wrapper { cx, keep_notes }.block(&program.body);
    b.finish(results)
}

struct Wrapper<'a> {
    cx: Copier<'a>,
    keep_notes: bool,
}

replays!(Wrapper<'a>);

impl<'a> Rewrite<'a> for Wrapper<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        match *inst {
            Inst::Note(_) if !self.keep_notes => {}
            Inst::Def(old) if matches!(self.cx.from[old].def, Def::Op(Op::Literal, _)) => {}
            _ => self.copy(inst),
        }
    }
}
