//! What the compiler needs to know about a program's values: which differ between lanes, and how often each is used.

use crate::ir::{Array, Block, Def, Inst, Loop, Program, Storage, Value};

pub struct Facts {
    varying: Vec<bool>,
    uses: Vec<u32>,
}

impl Facts {
    /// A value is *uniform* if all the lanes that are running agree on it. Lanes take a loop's trips in step, so its
    /// index is uniform even where they leave it at different times; only what they take out of it is not.
    pub fn of(program: &Program) -> Self {
        let count = program.values().len();
        let mut facts = Self { varying: vec![false; count], uses: vec![0; count] };
        // For each value, a list of those that vary if it does, linked through `links`.
        let (mut heads, mut links) = (vec![u32::MAX; count], Vec::new());
        let mut work = Vec::new();
        program.body.walk(&mut |inst| {
            program.operands(inst, |value| facts.uses[value.index()] += 1);
            let mut link = |sources: &[Value], to: Value| {
                for from in sources {
                    links.push((to, std::mem::replace(&mut heads[from.index()], links.len() as u32)));
                }
            };
            match inst {
                Inst::Def(value) => match program.loaded(inst) {
                    Some(array) if !is_shared(program, array) => work.push(*value),
                    _ => program.operands(inst, |arg| link(&[arg], *value)),
                },
                Inst::If(it) => {
                    for (at, &out) in it.outs.iter().enumerate() {
                        link(&[it.cond, it.arms[0].results[at], it.arms[1].results[at]], out);
                    }
                }
                Inst::Loop(it) => {
                    link(&[it.count, it.enter, it.again], it.trips);
                    for (at, (&param, &out)) in it.params.iter().zip(&it.outs).enumerate() {
                        link(&[it.inits[at], it.body.results[at]], param);
                        link(&[param, it.trips], out);
                    }
                }
                _ => {}
            }
        });
        program.body.results.iter().for_each(|value| facts.uses[value.index()] += 1);
        while let Some(value) = work.pop() {
            if !std::mem::replace(&mut facts.varying[value.index()], true) {
                let follow = |at: u32| links.get(at as usize);
                work.extend(std::iter::successors(follow(heads[value.index()]), |it| follow(it.1)).map(|it| it.0));
            }
        }
        facts
    }

    pub fn varies(&self, value: Value) -> bool {
        self.varying[value.index()]
    }

    /// Whether lanes may leave the loop at different times.
    pub fn diverges(&self, it: &Loop) -> bool {
        self.varies(it.trips)
    }

    pub fn uses(&self, value: Value) -> u32 {
        self.uses[value.index()]
    }
}

/// Whether the whole batch reads the same elements.
pub fn is_shared(program: &Program, array: Array) -> bool {
    match program[array].storage {
        Storage::Input(port) => program.inputs[port].shared,
        Storage::Table(_) => true,
        _ => false,
    }
}

/// A guess at the instructions that one evaluation runs, to decide how many threads a batch deserves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    fixed: f64,
    /// For each element of the longest open input.
    per_element: f64,
}

impl Cost {
    pub fn of(program: &Program, block: &Block) -> Self {
        /// For a loop that the data ends.
        const LIKELY_TRIPS: u32 = 16;
        block.insts.iter().fold(Self::default(), |total, inst| {
            let inside = inst.blocks().iter().map(|block| Self::of(program, block));
            let inside = inside.fold(Self { fixed: 1.0, per_element: 0.0 }, |sum, cost| sum.plus(1.0, cost));
            let Inst::Loop(it) = inst else { return total.plus(1.0, inside) };
            match program.number(it.count) {
                Some(count) if program.is_counted(it) => total.plus(count.into(), inside),
                Some(count) => total.plus(count.min(LIKELY_TRIPS).into(), inside),
                None if follows_len(program, it.count, 4) => {
                    total.plus(1.0, Self { fixed: 0.0, per_element: inside.at(LIKELY_TRIPS as usize) })
                }
                None => total.plus(LIKELY_TRIPS.into(), inside),
            }
        })
    }

    fn plus(self, times: f64, other: Self) -> Self {
        Self { fixed: self.fixed + times * other.fixed, per_element: self.per_element + times * other.per_element }
    }

    pub fn at(self, elements: usize) -> f64 {
        self.fixed + self.per_element * elements.max(1) as f64
    }
}

/// Whether a count is at most `steps` operations away from the length of an open input.
fn follows_len(program: &Program, count: Value, steps: u32) -> bool {
    match &program[count].def {
        Def::Len(_) => true,
        Def::Op(_, args) => steps > 0 && args.iter().any(|&arg| follows_len(program, arg, steps - 1)),
        _ => false,
    }
}
