//! Turns each local array whose indices are all constant into SSA values.

use rustc_hash::FxHashMap;

use crate::ir::{Array, Build, Copier, Def, Inst, Program, Rewrite, Value, replays};

type Cell = (Array, u32);

/// `None` if no array qualifies.
pub fn promote(program: &Program) -> Option<Program> {
    let mut promoted = vec![false; program.arrays().len()];
    program.body.walk(&mut |inst| match *inst {
        Inst::Alloc(array) => promoted[array.index()] = true,
        _ if let Some((array, index)) = program.accessed(inst) => {
            promoted[array.index()] &= program.number(index).is_some()
        }
        _ => {}
    });
    let any = promoted.contains(&true);
    any.then(|| program.rewrite(|cx| Promoter { cx, promoted, cells: FxHashMap::default() }.block(&program.body)))
}

struct Promoter<'a> {
    cx: Copier<'a>,
    promoted: Vec<bool>,
    /// What each element holds at this point. One that was never written may hold anything, and holds zero.
    cells: FxHashMap<Cell, Value>,
}

replays!(Promoter<'a>);

impl Promoter<'_> {
    fn cell(&self, array: Array, index: Value) -> Option<Cell> {
        self.promoted[array.index()].then(|| Some((array, self.cx.from.number(index)?)))?
    }

    fn read(&mut self, cells: &[Cell]) -> Vec<Value> {
        let value =
            |cell: &Cell| self.cells.get(cell).copied().unwrap_or_else(|| self.cx.b.zero(self.cx.from[cell.0].ty));
        cells.iter().map(value).collect()
    }

    fn write(&mut self, cells: &[Cell], values: &[Value]) {
        self.cells.extend(cells.iter().copied().zip(values.iter().copied()));
    }

    /// The elements that outlive a region and that it may change.
    fn changed(&self, region: &Inst) -> Vec<Cell> {
        let (inner, mut cells) = (region.inner_arrays(), Vec::new());
        region.walk(&mut |inst| {
            if let Inst::Store { array, index, .. } = *inst {
                cells.extend(self.cell(array, index).filter(|_| !inner.contains(&array)));
            }
        });
        cells.sort_unstable();
        cells.dedup();
        cells
    }
}

impl<'a> Rewrite<'a> for Promoter<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        match *inst {
            Inst::Alloc(array) if self.promoted[array.index()] => {}
            Inst::Store { array, index, value } if let Some(cell) = self.cell(array, index) => {
                let value = self.cx.get(value);
                self.write(&[cell], &[value]);
            }
            Inst::Def(value)
                if let Def::Load(array, index) = self.cx.from[value].def
                    && let Some(cell) = self.cell(array, index) =>
            {
                let held = self.read(&[cell])[0];
                self.cx.set(value, held);
            }
            Inst::If(ref it) => {
                let (cells, cond) = (self.changed(inst), self.cx.get(it.cond));
                let before = self.read(&cells);
                let outs = self.branch(cond, |this, side| {
                    this.write(&cells, &before);
                    [this.block(&it.arms[side]), this.read(&cells)].concat()
                });
                self.cx.set_all(&it.outs, &outs);
                self.write(&cells, &outs[it.outs.len()..]);
            }
            Inst::Loop(ref it) => {
                let (cells, mut head) = (self.changed(inst), self.cx.head(it));
                head.inits.extend(self.read(&cells));
                let after = self.copy_loop(it, head, |this, carried| {
                    this.write(&cells, carried);
                    ([this.block(&it.body), this.read(&cells)].concat(), this.cx.get(it.again))
                });
                self.write(&cells, &after);
            }
            _ => self.copy(inst),
        }
    }
}
