//! Reads an array in place of its copy, where neither changes while the copy is in use. WGSL copies every array that is
//! passed or returned.

use rustc_hash::FxHashMap;

use crate::ir::{Array, Block, Copier, Def, Inst, Op, Program, Rewrite, Value, replays};

/// The array that another is a copy of, and where in it the copy starts.
type Original = (Array, Option<Value>);

/// `None` if no copy qualifies.
pub fn elide(program: &Program) -> Option<Program> {
    let mut all = FxHashMap::default();
    program.body.walk(&mut |inst| note(program, inst, 0, &mut all));
    let mut originals = FxHashMap::default();
    find(program, &program.body, &all, &mut originals);
    (!originals.is_empty()).then(|| program.rewrite(|cx| Elider { cx, originals }.block(&program.body)))
}

/// The positions in a block of the instructions that hold an array's loads and stores, in order.
#[derive(Default)]
struct Uses {
    loads: Vec<usize>,
    stores: Vec<usize>,
}

fn note(program: &Program, inst: &Inst, position: usize, uses: &mut FxHashMap<Array, Uses>) {
    if let Some((array, _)) = program.accessed(inst) {
        let uses = uses.entry(array).or_default();
        if matches!(inst, Inst::Store { .. }) { &mut uses.stores } else { &mut uses.loads }.push(position);
    }
}

/// The local array that the instruction fills whole with a run of another.
fn copied(program: &Program, inst: &Inst) -> Option<(Array, Original)> {
    let Inst::Loop(it) = inst else { return None };
    let [.., Inst::Store { array, index, value }] = it.body.insts[..] else { return None };
    let Def::Load(from, at) = program[value].def else { return None };
    let offset = match &program[at].def {
        Def::Op(Op::Add, terms) if terms.contains(&it.index) => Some(*terms.iter().find(|&&term| term != it.index)?),
        _ => (at == it.index).then_some(None)?,
    };
    let is_whole = index == it.index && program.filled(it)? == program.number(program[array].len)?;
    let is_plain = it.body.insts.len() == 2 + usize::from(offset.is_some())
        && matches!(it.body.insts[0], Inst::Def(first) if first == if offset.is_some() { at } else { value });
    (is_whole && is_plain && from != array && program[array].is_local()).then_some((array, (from, offset)))
}

fn find(program: &Program, block: &Block, all: &FxHashMap<Array, Uses>, originals: &mut FxHashMap<Array, Original>) {
    block.insts.iter().flat_map(Inst::blocks).for_each(|inner| find(program, inner, all, originals));
    let copies: Vec<_> =
        block.insts.iter().enumerate().filter_map(|(at, inst)| Some((at, copied(program, inst)?))).collect();
    if copies.is_empty() {
        return;
    }
    let mut here = FxHashMap::<Array, Uses>::default();
    block.insts.iter().enumerate().for_each(|(at, outer)| outer.walk(&mut |inst| note(program, inst, at, &mut here)));
    // An original is in use for as long as its copies are, so the last copy comes first.
    let mut needed = FxHashMap::<Array, usize>::default();
    for (at, (copy, (original, offset))) in copies.into_iter().rev() {
        let (loads, changes) = (&here[&copy].loads, &here[&original].stores);
        let Some(&last) = loads.last().max(needed.get(&copy)) else { continue };
        let is_confined = all[&copy].stores.len() == 1 && all[&copy].loads.len() == loads.len() && loads[0] > at;
        if is_confined && changes.get(changes.partition_point(|&it| it < at)).is_none_or(|&next| next > last) {
            originals.insert(copy, (original, offset));
            let until = needed.entry(original).or_default();
            *until = last.max(*until);
        }
    }
}

struct Elider<'a> {
    cx: Copier<'a>,
    originals: FxHashMap<Array, Original>,
}

replays!(Elider<'a>);

impl<'a> Rewrite<'a> for Elider<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        let (Inst::Def(value), Some((mut array, index))) = (inst, self.cx.from.accessed(inst)) else {
            return self.copy(inst);
        };
        let mut index = self.cx.get(index);
        while let Some(&(original, offset)) = self.originals.get(&array) {
            if let Some(offset) = offset.map(|it| self.cx.get(it)) {
                index = self.cx.b.add(offset, index);
            }
            array = original;
        }
        let place = self.cx.place(array);
        let index = self.cx.b.add(place.offset, index);
        let element = self.cx.b.load(place.array, index);
        self.cx.set(*value, element);
    }
}
