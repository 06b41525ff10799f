//! Instructions before registers are allocated, and the means to write them.

use smallvec::SmallVec;

use super::choose::{self, Ways};
use super::code::Code;

/// Where a value is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reg {
    /// A virtual register with a word for each lane.
    Varying(u32),
    /// A virtual register of one word.
    Uniform(u32),
    /// A row of a port.
    Port(u32),
    /// A uniform that the whole batch has in common.
    Fixed(u32),
}

impl Reg {
    pub fn varies(self) -> bool {
        matches!(self, Reg::Varying(_) | Reg::Port(_))
    }

    /// Its number among the virtual registers.
    pub fn id(self) -> Option<usize> {
        match self {
            Reg::Varying(id) | Reg::Uniform(id) => Some(id as usize),
            Reg::Port(_) | Reg::Fixed(_) => None,
        }
    }
}

/// An instruction. The `offset` of one that jumps is a label.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub code: Code,
    pub args: [Option<Reg>; 3],
    pub to: Option<Reg>,
    pub array: u32,
    pub offset: u32,
}

impl Step {
    pub fn new(code: Code, args: &[Reg], to: Option<Reg>) -> Self {
        Self { code, args: std::array::from_fn(|at| args.get(at).copied()), to, array: 0, offset: 0 }
    }

    pub fn regs(&self) -> impl Iterator<Item = Reg> + use<> {
        self.args.into_iter().flatten()
    }

    pub fn is_uniform(&self) -> bool {
        !self.regs().chain(self.to).any(Reg::varies)
    }

    /// The register that the accumulator holds after this step, if it held `before`.
    pub fn leaves(&self, before: Option<Reg>) -> Option<Reg> {
        match self.code {
            code if code.stops() => None,
            _ if self.is_uniform() => before,
            _ => self.to.or(self.args[0]),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Line {
    Step(Step),
    Label(u32),
    /// Starts the loop whose head is this label.
    LoopStart(u32),
    LoopEnd(u32),
    /// The register's value is needed here, on the way to a jump's target.
    Keep(Reg),
    /// The register's value arrives here by a jump.
    Renew(Reg),
}

/// How an assignment treats the lanes of its target.
#[derive(Clone, Copy)]
pub enum Merge {
    Replace,
    /// Replaces them in this mask.
    Within(Reg),
    /// Replaces them outside this mask.
    Outside(Reg),
    And,
}

#[derive(Default)]
pub struct Listing {
    pub prologue: Vec<Step>,
    pub lines: Vec<Line>,
    /// For each virtual register, whether it varies.
    pub regs: Vec<bool>,
    pub fixed: u32,
    pub labels: u32,
    accumulator: Option<Reg>,
}

impl Listing {
    pub fn reg(&mut self, varies: bool) -> Reg {
        let id = self.regs.len() as u32;
        self.regs.push(varies);
        if varies { Reg::Varying(id) } else { Reg::Uniform(id) }
    }

    pub fn fixed(&mut self) -> Reg {
        self.fixed += 1;
        Reg::Fixed(self.fixed - 1)
    }

    /// A register for a pure function of `args`.
    pub fn result(&mut self, args: &[Reg]) -> Reg {
        if args.iter().all(|arg| matches!(arg, Reg::Fixed(_))) {
            return self.fixed();
        }
        self.reg(args.iter().any(|arg| arg.varies()))
    }

    pub fn label(&mut self) -> u32 {
        self.labels += 1;
        self.labels - 1
    }

    pub fn place(&mut self, label: u32) {
        self.accumulator = None;
        self.lines.push(Line::Label(label));
    }

    pub fn mark(&mut self, mark: fn(Reg) -> Line, regs: impl IntoIterator<Item = Reg>) {
        self.lines.extend(regs.into_iter().map(mark));
    }

    /// Adds a step. One with a fixed result runs before any block does.
    pub fn push(&mut self, step: Step) {
        if let Some(Reg::Fixed(_)) = step.to {
            return self.prologue.push(step);
        }
        self.accumulator = step.leaves(self.accumulator);
        self.lines.push(Line::Step(step));
    }

    pub fn jump(&mut self, code: Code, args: &[Reg], label: u32) {
        self.push(Step { offset: label, ..Step::new(code, args, None) });
    }

    /// The value in a register that varies.
    pub fn spread(&mut self, reg: Reg) -> Reg {
        if reg.varies() {
            return reg;
        }
        let to = self.reg(true);
        self.copy(to, reg);
        to
    }

    pub fn copy(&mut self, to: Reg, from: Reg) {
        if to.varies() && !from.varies() {
            self.push(Step { args: [None, Some(from), None], ..Step::new(Code::Splat, &[], Some(to)) });
        } else if to != from {
            self.compute_into(to, choose::COPY, &[from]);
        }
    }

    /// Computes in the way that finds its first operand in the accumulator, if there is one.
    pub fn compute_into(&mut self, to: Reg, ways: Ways, args: &[Reg]) {
        let starting = |test: &dyn Fn(Reg) -> bool| ways.iter().find(|(_, order)| test(args[order[0]]));
        let way = starting(&|reg| Some(reg) == self.accumulator).or_else(|| starting(&Reg::varies));
        let &(code, order) = way.unwrap_or(&ways[0]);
        let mut args: SmallVec<Reg, 3> = order.iter().map(|&at| args[at]).collect();
        if to.varies() {
            args[0] = self.spread(args[0]);
        }
        self.push(Step::new(code, &args, Some(to)));
    }

    pub fn compute(&mut self, ways: Ways, args: &[Reg]) -> Reg {
        let to = self.result(args);
        self.compute_into(to, ways, args);
        to
    }

    /// Assigns to virtual registers in order, but with the values that all the sources have beforehand.
    pub fn assign(&mut self, mut moves: Vec<(Reg, Reg, Merge)>) {
        let mut overwritten = rustc_hash::FxHashSet::default();
        moves.retain(|(to, from, _)| to != from);
        for (to, from, _) in &mut moves {
            if overwritten.contains(&from.id()) {
                let saved = self.reg(from.varies());
                self.copy(saved, std::mem::replace(from, saved));
            }
            overwritten.insert(to.id());
        }
        for (to, from, merge) in moves {
            match merge {
                Merge::Replace => self.copy(to, from),
                Merge::Within(mask) => self.compute_into(to, choose::SELECT, &[mask, from, to]),
                Merge::Outside(mask) => self.compute_into(to, choose::SELECT, &[mask, to, from]),
                Merge::And => self.compute_into(to, choose::AND, &[to, from]),
            }
        }
    }
}
