//! The pass that wraps every literal. It also sets the precision of a program that was recorded in `f64`.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Builder, Copier, Custom, Def, Inst, Op, Precision, Program, Rewrite, Span, Value, replays};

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

/// Builds what stands for a literal.
pub type Wrap<'w> = &'w mut dyn FnMut(&mut Builder, Literal) -> Value;

/// Replaces each [`Op::Literal`] by what `wrap` builds, which may declare inputs. It is asked once for each literal,
/// however often inlining has copied that. Notes are dropped unless kept.
///
/// A custom rule gives no slope by a literal, so those that a custom function or its rule uses stay as they are.
pub fn wrap_literals(program: &Program, precision: Precision, keep_notes: bool, wrap: Wrap) -> Program {
    let mut fixed = FxHashSet::default();
    let mut unwrapped = |function: &Program| {
        wrap_literals(&super::tidy(function.clone()), precision, false, &mut |b, literal| {
            fixed.insert((literal.line, literal.column));
            b.float(literal.value)
        })
    };
    let custom = |it: &Custom| Custom { function: unwrapped(&it.function), rule: unwrapped(&it.rule), ..it.clone() };
    let customs = program.customs.iter().map(custom).collect();

    let mut b = Builder::new(precision);
    let (mut cx, mut wrapped) = (Copier::same_interface(program, &mut b), FxHashMap::default());
    cx.b.set_customs(customs);
    program.body.walk(&mut |inst| {
        if let Inst::Def(old) = *inst
            && let Def::Op(Op::Literal, args) = &program[old].def
            && let Some(constant) = program.constant(args[0])
        {
            let span @ Span { line, column } = program[old].span;
            cx.at(span);
            let new = *wrapped.entry((span, constant)).or_insert_with(|| match fixed.contains(&(line, column)) {
                true => cx.b.scalar(constant),
                false => wrap(cx.b, Literal { value: constant.to_f64(), line, column }),
            });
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
