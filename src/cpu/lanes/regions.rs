//! Compiling `If` and `Loop`.
//!
//! Where the lanes agree, these are plain jumps. Where they may not, a region runs under a mask of the lanes that are
//! in it, and is skipped if there are none. Operations still run in every lane; only stores and the values that leave
//! the region are blended.

use super::choose;
use super::code::Code;
use super::compile::Compiler;
use super::listing::{Line, Merge, Reg};
use crate::ir::{If, Loop, Scalar, Value};

impl Compiler<'_> {
    /// A new register for a value that a region binds.
    fn bind(&mut self, value: Value) -> Reg {
        let reg = self.listing.reg(self.facts.varies(value));
        self.regs[value.index()] = Some(reg);
        reg
    }

    /// A new register that starts as a copy of another.
    fn variable(&mut self, varies: bool, first: Reg) -> Reg {
        let reg = self.listing.reg(varies);
        self.listing.copy(reg, first);
        reg
    }

    /// The running lanes in which `cond` is `truth`.
    fn narrow(&mut self, cond: Reg, truth: bool) -> Reg {
        match (self.mask, truth) {
            (None, true) => cond,
            (None, false) => self.listing.compute(choose::NOT, &[cond]),
            (Some(mask), true) => self.listing.compute(choose::AND, &[mask, cond]),
            (Some(mask), false) => self.listing.compute(choose::AND_NOT, &[mask, cond]),
        }
    }

    pub fn branch(&mut self, it: &If) {
        self.flush(Some(it.cond));
        let cond = self.get(it.cond);
        let outs: Vec<Reg> = it.outs.iter().map(|&out| self.bind(out)).collect();

        // A result that one arm only passes on is put in place beforehand, and the arms read it from there. If nothing
        // needs the old value afterwards, the two then share a register and the copy goes away.
        let passer = |at: usize| {
            let is_known = |value: Value| self.regs[value.index()].is_some() || self.program.constant(value).is_some();
            [1, 0].into_iter().find(|&side| is_known(it.arms[side].results[at]))
        };
        let passers: Vec<Option<usize>> = (0..outs.len()).map(passer).collect();
        let mut moved = Vec::new();
        for (at, (&out, side)) in outs.iter().zip(&passers).enumerate() {
            let Some(value) = side.map(|side| it.arms[side].results[at]) else { continue };
            let old = self.get(value);
            self.listing.copy(out, old);
            if cond.varies() {
                self.passed.insert(it.outs[at], value);
            }
            if old.id().is_some() && old.varies() == out.varies() {
                moved.push((value, self.regs[value.index()].replace(out)));
            }
        }

        let has_work = |side: usize| !it.arms[side].insts.is_empty() || passers.iter().any(|&by| by != Some(side));
        let sides: Vec<usize> = (0..2).filter(|&side| has_work(side)).collect();
        let (outer, end) = (self.mask, self.listing.label());
        let mut first_mask = None;
        for &side in &sides {
            let skip = self.listing.label();
            if cond.varies() {
                let mask = self.narrow(cond, side == 0);
                self.listing.jump(Code::Skip, &[mask], skip);
                self.mask = Some(mask);
            } else if side == sides[0] {
                let taken = if side == 0 { cond } else { self.listing.compute(choose::NOT, &[cond]) };
                self.listing.jump(Code::Skip, &[taken], skip);
            }
            let passed = outs.iter().zip(&passers).filter(|(_, by)| by.is_some() && side == sides[0]);
            self.listing.mark(Line::Keep, passed.map(|(&out, _)| out));

            let results = self.block(&it.arms[side]);
            let mask = std::mem::replace(&mut self.mask, outer).filter(|_| cond.varies());
            let moves = outs.iter().zip(results).zip(&passers).filter(|(_, by)| **by != Some(side));
            let moves = moves.map(|((&out, result), by)| match (mask, by, first_mask) {
                (Some(mask), Some(_), _) => (out, result, Merge::Within(mask)),
                (Some(_), None, Some(first)) => (out, result, Merge::Outside(first)),
                _ => (out, result, Merge::Replace),
            });
            self.listing.assign(moves.collect());
            self.listing.mark(Line::Keep, outs.iter().copied());
            first_mask = mask;
            if !cond.varies() && side != sides[sides.len() - 1] {
                self.listing.jump(Code::Jump, &[], end);
            }
            self.listing.place(skip);
        }
        self.listing.place(end);
        moved.into_iter().rev().for_each(|(value, old)| self.regs[value.index()] = old);
    }

    /// The test is at the bottom, and the loop is entered by a jump to it with the index at -1.
    pub fn repeat(&mut self, it: &Loop) {
        self.flush(None);
        let diverges = self.facts.diverges(it);
        let (count, enter) = (self.get(it.count), self.get(it.enter));
        let [zero, one, last] = [0, 1, u32::MAX].map(|number| self.constant(Scalar::U32(number)));

        let inits: Vec<Reg> = it.inits.iter().map(|&init| self.get(init)).collect();
        let params: Vec<Reg> = it.params.iter().map(|&param| self.bind(param)).collect();
        // A carried value that is uniform inside the loop needs a second register to keep what each lane leaves with.
        let mut outs = Vec::new();
        for ((&out, &param), &init) in it.outs.iter().zip(&params).zip(&inits) {
            let is_blended = diverges && self.facts.uses(out) > 0;
            let reg = if is_blended && !param.varies() { self.variable(true, init) } else { param };
            self.regs[out.index()] = Some(reg);
            outs.push(is_blended.then_some(reg));
            self.listing.copy(param, init);
        }
        let index = self.variable(false, last);
        let trips = (diverges && self.facts.uses(it.trips) > 0).then(|| self.variable(true, zero));
        (self.regs[it.index.index()], self.regs[it.trips.index()]) = (Some(index), trips.or(Some(index)));
        // Whether to go on: in a loop that diverges, the mask of its body.
        let entering = if diverges { self.narrow(enter, true) } else { enter };
        let go = if diverges || !self.program.is_counted(it) { self.variable(diverges, entering) } else { enter };
        let carried = params.iter().chain(outs.iter().flatten()).chain([&index, &go]).chain(&trips);
        let carried: Vec<Reg> = carried.copied().collect();

        let (head, test) = (self.listing.label(), self.listing.label());
        self.listing.mark(Line::Keep, carried.iter().copied());
        self.listing.jump(Code::Jump, &[], test);
        self.listing.lines.push(Line::LoopStart(head));
        self.listing.mark(Line::Renew, carried.iter().copied());
        self.listing.place(head);

        let outer = self.mask;
        self.mask = if diverges { Some(go) } else { outer };
        let results = self.block(&it.body);
        self.mask = outer;
        if let Some(trips) = trips {
            // A mask is -1 where it holds.
            self.listing.compute_into(trips, choose::ISUB, &[trips, go]);
        }
        let mut moves = Vec::new();
        for (at, ((&param, &out), result)) in params.iter().zip(&outs).zip(results).enumerate() {
            // What only a branch changes is already as it was in the lanes that have left the loop.
            let mut earlier = std::iter::successors(Some(&it.body.results[at]), |value| self.passed.get(value));
            let out = out.filter(|&out| out != param || !earlier.any(|&value| value == it.params[at]));
            moves.extend(out.map(|out| (out, result, Merge::Within(go))));
            moves.extend((out != Some(param)).then_some((param, result, Merge::Replace)));
        }
        if !self.program.is_counted(it) {
            moves.push((go, self.get(it.again), if diverges { Merge::And } else { Merge::Replace }));
        }
        self.listing.assign(moves);

        self.listing.place(test);
        if count.varies() {
            let next = self.listing.compute(choose::IADD, &[index, one]);
            let inside = self.listing.compute(choose::ULT, &[next, count]);
            self.listing.compute_into(go, choose::AND, &[go, inside]);
        }
        self.listing.jump(Code::Next, &[go, index, if count.varies() { last } else { count }], head);
        self.listing.mark(Line::Keep, carried);
        self.listing.lines.push(Line::LoopEnd(head));
    }
}
