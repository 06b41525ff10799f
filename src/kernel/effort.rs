//! Guesses at the work in one evaluation, by which a mode, a device and the length of a dispatch are chosen.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Def, Inst, Loop, Program, Scalar, Storage, Value};

/// The guess for the trips of a loop that ends when it is done.
pub const OPEN_TRIPS: f64 = 16.0;
/// The guess for a count that the inputs give.
const GIVEN_TRIPS: u32 = 256;

/// Roughly the operations in one evaluation.
pub fn operations(program: &Program) -> f64 {
    let guesses = Guesses::of(program);
    weight(program, &program.body, &|it| guesses.trips(it).into())
}

/// Roughly the trips of all the loops in one evaluation.
pub fn trips(program: &Program) -> f64 {
    Guesses::of(program).all_trips(&program.body)
}

/// Likely values of the numbers that counts are computed from, so that a loop that reverse mode replays in spans gets
/// the trips of the loop that it came from.
struct Guesses<'a> {
    program: &'a Program,
    values: FxHashMap<Value, Scalar>,
}

impl<'a> Guesses<'a> {
    fn of(program: &'a Program) -> Self {
        let mut this = Self { program, values: FxHashMap::default() };
        program.body.walk(&mut |inst| match inst {
            Inst::Loop(it) => {
                let trips = this.trips(it);
                this.values.extend([(it.index, Scalar::U32(trips / 2)), (it.trips, Scalar::U32(trips))]);
            }
            Inst::Def(value) if let Def::Op(op, args) = &program[*value].def => {
                let args: Option<Vec<Scalar>> = args.iter().map(|&arg| this.value(arg)).collect();
                this.values.extend(args.map(|args| (*value, op.eval(&args, program.precision))));
            }
            _ => {}
        });
        this
    }

    fn value(&self, value: Value) -> Option<Scalar> {
        match self.program[value].def {
            Def::Const(scalar) => Some(scalar),
            Def::Len(_) => Some(Scalar::U32(GIVEN_TRIPS)),
            _ => self.values.get(&value).copied(),
        }
    }

    fn trips(&self, it: &Loop) -> u32 {
        let most = self.program.range(it.count).1 as u32;
        match self.value(it.count) {
            _ if !self.program.is_counted(it) => most.min(OPEN_TRIPS as u32),
            Some(Scalar::U32(count)) if self.program.number(it.count).is_some() => count,
            Some(Scalar::U32(count @ 1..GIVEN_TRIPS)) => count,
            _ => most.min(GIVEN_TRIPS),
        }
    }

    fn all_trips(&self, block: &Block) -> f64 {
        let one = |inst: &Inst| {
            let inside: f64 = inst.blocks().iter().map(|block| self.all_trips(block)).sum();
            if let Inst::Loop(it) = inst { f64::from(self.trips(it)) * (1.0 + inside) } else { inside }
        };
        block.insts.iter().map(one).sum()
    }
}

/// Whether the data decides how long some loop runs, so that [`operations`] may be far off.
pub fn is_open_ended(program: &Program) -> bool {
    let is_open = |it: &Loop| match program.range(it.count).1 {
        most if program.is_counted(it) => most > GIVEN_TRIPS.into() && program.number(it.count).is_none(),
        most => most as f64 > OPEN_TRIPS,
    };
    program.has(|inst| matches!(inst, Inst::Loop(it) if is_open(it)))
}

/// The trips of the source's loops that a thread of a real GPU can take, in each of so many `calls`, in about the time of a
/// dispatch.
pub fn trips_for_a_thread(program: &Program, calls: f64) -> u32 {
    const OPERATIONS: f64 = 2e7;
    const LEAST_TRIPS: u32 = 4096;
    /// Reverse mode counts, runs, replays and reverses a loop.
    const COPIES: f64 = 4.0;
    let (mut total, mut largest) = (0.0, 0.0_f64);
    program.body.walk(&mut |inst| {
        if let Inst::Loop(it) = inst {
            let trip = 8.0 + weight(program, &it.body, &|inner| program.filled(inner).map_or(0.0, f64::from));
            (total, largest) = (total + trip, largest.max(trip));
        }
    });
    ((OPERATIONS / calls / (COPIES * largest).min(total)) as u32).max(LEAST_TRIPS)
}

fn weight(program: &Program, block: &Block, trips: &dyn Fn(&Loop) -> f64) -> f64 {
    let one = |inst: &Inst| {
        let inside: f64 = inst.blocks().iter().map(|block| weight(program, block, trips)).sum();
        match inst {
            Inst::Loop(it) => inside * trips(it),
            Inst::Def(value) if matches!(program[*value].def, Def::Op(op, _) if op.is_library()) => 20.0,
            _ if program.accessed(inst).is_some_and(|it| program[it.0].storage == Storage::Tape) => 4.0,
            _ => inside + 1.0,
        }
    };
    block.insts.iter().map(one).sum()
}
