//! Passes from IR to IR that take no derivative.

mod counted;
mod expand;
mod limit;
mod literals;
mod promote;
mod prune;
mod status;
mod unroll;

pub use expand::{Expansion, expand};
pub use limit::limit_steps;
pub use literals::{Literal, Wrap, wrap_literals};
pub use status::{Code, lower_faults, watch_outputs};

use crate::ir::{Inst, Program};

/// Turns variables into values and loops into counted ones, and drops what is not needed.
pub fn tidy(mut program: Program) -> Program {
    // Promoting one array can make the indices of another constant.
    for _ in 0..4 {
        let Some(promoted) = promote::promote(&program) else { break };
        program = promoted;
        prune::prune(&mut program);
    }
    prune::prune(&mut program);
    if let Some(counted) = counted::recover(&program) {
        program = counted;
        prune::prune(&mut program);
    }
    program
}

/// [`tidy`], and unrolls short loops.
pub fn optimize(program: Program) -> Program {
    let mut program = tidy(program);
    for _ in 0..3 {
        let Some(unrolled) =
            program.has(|inst| matches!(inst, Inst::Loop(_))).then(|| unroll::unroll(&program)).flatten()
        else {
            break;
        };
        program = tidy(unrolled);
    }
    program
}
