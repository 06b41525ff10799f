//! Passes from IR to IR that take no derivative.

mod copies;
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
pub fn tidy(program: Program) -> Program {
    tidy_keeping(program, false)
}

/// [`tidy`] before [`limit_steps`], which must see every loop that may never end.
pub fn tidy_source(program: Program) -> Program {
    tidy_keeping(program, true)
}

fn tidy_keeping(mut program: Program, open_loops: bool) -> Program {
    // Promoting one array can make the indices of another constant.
    for _ in 0..4 {
        let Some(promoted) = promote::promote(&program) else { break };
        program = promoted;
        prune::prune(&mut program, open_loops);
    }
    prune::prune(&mut program, open_loops);
    if let Some(counted) = counted::recover(&program) {
        program = counted;
        prune::prune(&mut program, open_loops);
    }
    program
}

/// [`tidy`], and unrolls short loops.
pub fn optimize(program: Program) -> Program {
    unrolled(tidy(program), unroll::INDEXING)
}

/// [`optimize`] for a back end, which can afford to compile so many memory `accesses`.
///
/// Longer loops are unrolled too if that leaves no local array. If the accesses are too many, few loops are
/// unrolled, provided that helps.
pub fn optimize_within(program: Program, accesses: usize) -> Program {
    let rolled = without_copies(program);
    let mut best = unrolled(rolled.clone(), unroll::INDEXING);
    if has_arrays(&best) && !best.has(|inst| matches!(*inst, Inst::Alloc(it) if !unroll::is_small(&best, it))) {
        let promoted = unrolled(best.clone(), unroll::THOROUGH);
        if !has_arrays(&promoted) {
            best = promoted;
        }
    }
    if count_accesses(&best) <= accesses {
        return best;
    }
    std::cmp::min_by_key(best, unrolled(rolled, unroll::SPARING), count_accesses)
}

/// [`optimize`] if that leaves no local array, and otherwise [`tidy`], so that [`optimize_within`] can still choose.
pub fn optimize_if_clear(program: Program) -> Program {
    let rolled = without_copies(program);
    Some(unrolled(rolled.clone(), unroll::INDEXING)).filter(|it| !has_arrays(it)).unwrap_or(rolled)
}

fn without_copies(program: Program) -> Program {
    let program = tidy(program);
    copies::elide(&program).map_or(program, tidy)
}

fn unrolled(mut program: Program, limit: unroll::Limit) -> Program {
    for _ in 0..3 {
        let Some(unrolled) = unroll::unroll(&program, limit) else { break };
        program = tidy(unrolled);
    }
    program
}

fn has_arrays(program: &Program) -> bool {
    program.has(|inst| matches!(inst, Inst::Alloc(_)))
}

fn count_accesses(program: &Program) -> usize {
    let mut count = 0;
    program.body.walk(&mut |inst| count += usize::from(program.accessed(inst).is_some()));
    count
}
