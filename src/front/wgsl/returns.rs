//! Whether a function can end without returning its result.
//!
//! naga puts a bare `return` after a last statement that is not one, and so refuses a function that ends in a `loop`
//! whose only way out is `return`. It also misses a `break` out of a last `switch`.

use naga::{Block, Expression, Function, Handle, Span, Statement};

/// Gives a value to the returns that naga added. False if the function can reach one of them, or its own end.
pub fn always_returns(function: &mut Function) -> bool {
    let Some(result) = &function.result else { return true };
    let zero = function.expressions.append(Expression::ZeroValue(result.ty), Span::UNDEFINED);
    let mut walk = Walk { zero, breaks: false, falls: false };
    !walk.block(&mut function.body, true) && !walk.falls
}

struct Walk {
    zero: Handle<Expression>,
    /// Whether a `break` of the innermost loop or switch can be reached.
    breaks: bool,
    /// Whether one of naga's returns can be.
    falls: bool,
}

impl Walk {
    /// Whether the block's end can be reached, given whether its start can.
    fn block(&mut self, block: &mut Block, live: bool) -> bool {
        block.span_iter_mut().fold(live, |live, (statement, span)| match statement {
            Statement::Return { value: value @ None } if span.is_none_or(|span| !span.is_defined()) => {
                (*value, self.falls) = (Some(self.zero), self.falls || live);
                false
            }
            Statement::Break => {
                self.breaks |= live;
                false
            }
            Statement::Return { .. } | Statement::Continue => false,
            Statement::Block(inner) => self.block(inner, live),
            Statement::If { accept, reject, .. } => self.block(accept, live) | self.block(reject, live),
            Statement::Switch { cases, .. } => self.breakable(|walk| {
                cases
                    .iter_mut()
                    .fold(false, |ends, case| ends | (walk.block(&mut case.body, live) && !case.fall_through))
            }),
            Statement::Loop { body, break_if, .. } => self.breakable(|walk| {
                walk.block(body, live);
                live && break_if.is_some()
            }),
            _ => live,
        })
    }

    fn breakable(&mut self, ends: impl FnOnce(&mut Self) -> bool) -> bool {
        let outer = std::mem::take(&mut self.breaks);
        ends(self) | std::mem::replace(&mut self.breaks, outer)
    }
}
