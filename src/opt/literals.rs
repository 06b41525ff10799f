//! The pass that wraps every literal. It also sets the precision of a program that was recorded in `f64`.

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

/// Replaces each [`Op::Literal`] by what `wrap` builds, which may declare inputs. Notes are dropped unless kept.
pub fn wrap_literals(
    program: &Program,
    precision: Precision,
    keep_notes: bool,
    wrap: &mut dyn FnMut(&mut Builder, Literal) -> Value,
) -> Program {
    let mut b = Builder::new(precision);
    let results = Wrapper { cx: Copier::same_interface(program, &mut b), keep_notes, wrap }.block(&program.body);
    b.finish(results)
}

struct Wrapper<'a, 'w> {
    cx: Copier<'a>,
    keep_notes: bool,
    wrap: &'w mut dyn FnMut(&mut Builder, Literal) -> Value,
}

replays!(Wrapper<'a, '_>);

impl<'a> Rewrite<'a> for Wrapper<'a, '_> {
    fn inst(&mut self, inst: &'a Inst) {
        let from = self.cx.from;
        match *inst {
            Inst::Note(_) if !self.keep_notes => {}
            Inst::Def(old)
                if let Def::Op(Op::Literal, args) = &from[old].def
                    && let Some(constant) = from.constant(args[0]) =>
            {
                let span = from[old].span;
                self.cx.at(span);
                let new =
                    (self.wrap)(self.cx.b, Literal { value: constant.to_f64(), line: span.line, column: span.column });
                self.cx.set(old, new);
            }
            _ => self.copy(inst),
        }
    }
}
