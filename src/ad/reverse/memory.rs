//! Running a region again after the memory that it read has changed.
//!
//! A load that runs at most once in the region has its value kept, which costs one word however long the array is. An
//! array that a loop inside the region reads is copied whole, and the second run works on a copy of that. Stores to any
//! other outer array are dropped from the second run, so memory never has to be restored.

use super::Reverse;
use crate::ir::*;

/// Tapes for one region, by old load and by old array. Each has an entry for each run of the region's block.
pub struct Kept {
    loads: Vec<(Value, Array)>,
    arrays: Vec<(Array, Array)>,
}

/// A tape, and the entry of it that a load's value goes to or comes from.
#[derive(Clone, Copy)]
pub enum Route {
    Keep(Array, Value),
    Recall(Array, Value),
}

impl<'a> Reverse<'a, '_> {
    /// Allocates tapes for that many runs of a region's block.
    pub(super) fn prepare(&mut self, region: &Inst, runs: Value, storage: Storage) -> Kept {
        let (from, mut reads) = (self.cx.from, self.plan.reads(region));
        // What an outer region recalls from its own tape does not change.
        reads.loads.retain(|load| !self.routes.contains_key(load));
        let tape = |cx: &mut Copier, ty, span, len| {
            cx.at(span);
            cx.b.alloc_at(cx.b.depth(), ty, len, storage.clone())
        };
        let loads = reads.loads.iter().map(|&it| (it, tape(&mut self.cx, from[it].ty, from[it].span, runs))).collect();
        let whole = |array: Array| {
            let len = self.cx.get(from[array].len);
            let b = &mut *self.cx.b;
            // A size that would wrap asks for more than any device has.
            let (total, most) = (b.mul(len, runs), b.uint(usize::MAX));
            let room = b.div(most, len);
            let fits = b.le(runs, room);
            let total = b.select(fits, total, most);
            (array, tape(&mut self.cx, from[array].ty, from[array].span, total))
        };
        Kept { loads, arrays: reads.arrays.into_iter().map(whole).collect() }
    }

    /// Where an array's copy for a run lies on its tape, and its length.
    fn entry(&mut self, array: Array, tape: Array, run: Value) -> (Place, Value) {
        let len = self.cx.get(self.cx.from[array].len);
        (Place { array: tape, offset: self.b().mul(run, len) }, len)
    }

    /// Builds the first run of a block, keeping what it reads.
    pub(super) fn keeping<T>(&mut self, kept: &Kept, run: Value, body: impl FnOnce(&mut Self) -> T) -> T {
        for &(array, tape) in &kept.arrays {
            let ((entry, len), place) = (self.entry(array, tape, run), self.cx.place(array));
            self.b().copy(entry, place, len);
        }
        self.routed(kept, |tape| Route::Keep(tape, run), body)
    }

    /// Builds the second run of a region's block.
    pub(super) fn recalling(&mut self, region: &Inst, kept: &Kept, run: Value, body: impl FnOnce(&mut Self)) {
        let mut places = Vec::new();
        for &(array, tape) in &kept.arrays {
            places.push((array, self.cx.place(array)));
            let ((entry, len), b) = (self.entry(array, tape, run), self.b());
            let copy = b.alloc(b[tape].ty, len);
            let copy = b.start(copy);
            b.copy(copy, entry, len);
            self.cx.set_place(array, copy);
        }
        let muted = self.muted.len();
        self.muted.extend(self.plan.written(region).into_iter().filter(|array| places.iter().all(|it| it.0 != *array)));
        self.routed(kept, |tape| Route::Recall(tape, run), body);
        self.muted.truncate(muted);
        places.into_iter().for_each(|(array, place)| self.cx.set_place(array, place));
    }

    fn routed<T>(&mut self, kept: &Kept, route: impl Fn(Array) -> Route, body: impl FnOnce(&mut Self) -> T) -> T {
        self.routes.extend(kept.loads.iter().map(|&(load, tape)| (load, route(tape))));
        let result = body(self);
        kept.loads.iter().for_each(|(load, _)| _ = self.routes.remove(load));
        result
    }
}

/// A plain run of the code, with no derivative.
impl<'a> Rewrite<'a> for Reverse<'a, '_> {
    fn inst(&mut self, inst: &'a Inst) {
        match *inst {
            Inst::Fault { .. } if !self.first_run => {}
            Inst::Store { array, .. } if !self.first_run && !self.cx.from[array].is_local() => {}
            Inst::Store { array, .. } if self.muted.contains(&array) => {}
            Inst::Def(load) if let Some(&route) = self.routes.get(&load) => match route {
                Route::Recall(tape, run) => {
                    let value = self.b().load(tape, run);
                    self.cx.set(load, value);
                }
                Route::Keep(tape, run) => {
                    self.copy(inst);
                    let value = self.cx.get(load);
                    self.b().store(tape, run, value);
                }
            },
            _ => self.copy(inst),
        }
    }
}
