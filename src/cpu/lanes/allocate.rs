//! From a listing to an executable: dropping dead steps and needless copies, and giving registers their places.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::code::{ABSENT, Code, Executable, Home, Instruction, Start, form};
use super::listing::{Line, Listing, Reg, Step};
use super::pair::pair;

/// The stretches of the listing in which a register holds a value that is needed, in order and inclusive. Line `n`
/// reads at `2n` and writes at `2n + 1`.
type Life = SmallVec<(u32, u32), 2>;

pub fn allocate(mut listing: Listing, mut executable: Executable) -> Executable {
    prune(&mut listing);
    keep_in_outputs(&mut listing, &executable);
    let mut lives = lives(&listing);
    let leaders = coalesce(&listing, &mut lives);
    let mut counts = [listing.fixed, executable.rows];
    let places = scan(&lives, &listing.regs, &mut counts);
    [executable.uniforms, executable.rows] = counts;
    let place = |reg: Reg| match reg {
        Reg::Port(place) | Reg::Fixed(place) => place,
        Reg::Varying(id) | Reg::Uniform(id) => places[leaders[id as usize]],
    };
    (executable.instructions, executable.entry) = encode(&listing, place);
    executable.instructions = pair(executable.instructions);
    executable
}

fn reads(line: &Line) -> impl Iterator<Item = usize> + use<> {
    let regs = match *line {
        Line::Step(step) => step.args,
        Line::Keep(reg) => [Some(reg), None, None],
        _ => [None; 3],
    };
    regs.into_iter().flatten().filter_map(Reg::id)
}

/// Drops steps whose results nothing reads, and lets a step write straight to the output that it is copied to.
fn prune(listing: &mut Listing) {
    let mut counts = vec![0u32; listing.regs.len()];
    listing.lines.iter().flat_map(reads).for_each(|id| counts[id] += 1);
    let mut kept: Vec<Line> = Vec::with_capacity(listing.lines.len());
    for line in listing.lines.iter().rev() {
        if let Line::Step(step) = line
            && let Some(id) = step.to.and_then(Reg::id)
        {
            if counts[id] == 0 {
                reads(line).for_each(|id| counts[id] -= 1);
                continue;
            }
            if let Some(Line::Step(copy @ Step { code: Code::Copy, to: Some(Reg::Port(_)), .. })) = kept.last_mut()
                && (copy.args[0], counts[id]) == (step.to, 1)
            {
                *copy = Step { to: copy.to, ..*step };
                continue;
            }
        }
        kept.push(*line);
    }
    kept.reverse();
    listing.lines = kept;
}

/// Keeps a value that is copied to an output as soon as it is made in that output's row, if nothing else writes either.
fn keep_in_outputs(listing: &mut Listing, executable: &Executable) {
    let steps = || listing.lines.iter().filter_map(|line| if let Line::Step(step) = line { Some(step) } else { None });
    let stores = |step: &&Step| matches!(step.code, Code::Store | Code::StoreMasked | Code::Scatter);
    if steps().filter(stores).any(|step| matches!(executable.homes[step.array as usize], Home::Rows { .. })) {
        return;
    }
    let mut writes = FxHashMap::<Reg, u32>::default();
    steps().filter_map(|step| step.to).for_each(|to| *writes.entry(to).or_default() += 1);
    let mut rows = vec![None; listing.regs.len()];
    for pair in listing.lines.windows(2) {
        if let [Line::Step(Step { to: Some(made @ Reg::Varying(id)), .. }), Line::Step(copy)] = *pair
            && let Step { code: Code::Copy, args: [Some(from), ..], to: Some(row @ Reg::Port(_)), .. } = copy
            && (from, writes[&made], writes[&row]) == (made, 1, 1)
        {
            rows[id as usize] = Some(row);
        }
    }
    for line in &mut listing.lines {
        let Line::Step(step) = line else { continue };
        for reg in step.args.iter_mut().chain([&mut step.to]).flatten() {
            *reg = reg.id().and_then(|id| rows[id]).unwrap_or(*reg);
        }
    }
}

/// Each write starts a stretch, and each read extends the latest one: to the end of any loop that began within it.
fn lives(listing: &Listing) -> Vec<Life> {
    let times = || (0..).step_by(2).zip(&listing.lines);
    let mut ends = vec![0; listing.labels as usize];
    for (time, line) in times() {
        if let Line::LoopEnd(head) = line {
            ends[*head as usize] = time;
        }
    }
    let mut lives = vec![Life::new(); listing.regs.len()];
    let mut loops: Vec<(u32, u32)> = Vec::new();
    for (time, line) in times() {
        for id in reads(line) {
            if let Some((start, end)) = lives[id].last_mut() {
                let around = loops.get(loops.partition_point(|it| it.0 < *start));
                *end = around.map_or(time, |it| it.1).max(*end);
            }
        }
        match *line {
            Line::Step(Step { to: Some(reg), .. }) | Line::Renew(reg) => {
                reg.id().into_iter().for_each(|id| lives[id].push((time + 1, time + 1)));
            }
            Line::LoopStart(head) => loops.push((time, ends[head as usize])),
            Line::LoopEnd(_) => _ = loops.pop(),
            _ => {}
        }
    }
    lives
}

/// Merges the two sides of each copy whose lives do not meet. Gives the register that each has been merged into.
fn coalesce(listing: &Listing, lives: &mut [Life]) -> Vec<usize> {
    let mut leaders: Vec<usize> = (0..lives.len()).collect();
    fn find(leaders: &mut [usize], mut id: usize) -> usize {
        while leaders[id] != id {
            (leaders[id], id) = (leaders[leaders[id]], leaders[id]);
        }
        id
    }
    for line in &listing.lines {
        let Line::Step(Step { code: Code::Copy, args: [Some(from), ..], to: Some(to), .. }) = line else { continue };
        let (Some(from), Some(to)) = (from.id(), to.id()) else { continue };
        let mut pair = [from, to].map(|id| find(&mut leaders, id));
        pair.sort_by_key(|&id| lives[id].len());
        let Ok([small, large]) = lives.get_disjoint_mut(pair) else { continue };
        let position = |life: &Life, start| life.partition_point(|other| other.1 < start);
        if small.iter().all(|&(start, end)| large.get(position(large, start)).is_none_or(|other| end < other.0)) {
            small.drain(..).for_each(|stretch| large.insert(position(large, stretch.0), stretch));
            leaders[pair[0]] = pair[1];
        }
    }
    (0..lives.len()).map(|id| find(&mut leaders, id)).collect()
}

/// Gives each register a place from its first write to its last read. The place freed last is used first, since it is
/// the likeliest to be in cache. `counts` has the places taken so far, uniform and varying.
fn scan(lives: &[Life], varies: &[bool], counts: &mut [u32; 2]) -> Vec<u32> {
    let spans = lives.iter().enumerate().filter_map(|(id, life)| Some((life.first()?.0, life.last()?.1, id)));
    let mut spans: Vec<_> = spans.collect();
    spans.sort();
    let mut places = vec![ABSENT; lives.len()];
    let mut free = [Vec::new(), Vec::new()];
    let mut alive = BinaryHeap::<Reverse<(u32, usize)>>::new();
    for (start, end, id) in spans {
        while let Some(&Reverse((_, dead))) = alive.peek().filter(|next| next.0.0 < start) {
            alive.pop();
            free[usize::from(varies[dead])].push(places[dead]);
        }
        let file = usize::from(varies[id]);
        places[id] = free[file].pop().unwrap_or_else(|| {
            counts[file] += 1;
            counts[file] - 1
        });
        alive.push(Reverse((end, id)));
    }
    places
}

/// The instructions, and where those of a block start. The accumulator is loaded only where it does not already hold
/// the operand, and stored only if something reads the result from memory.
fn encode(listing: &Listing, place: impl Fn(Reg) -> u32) -> (Vec<Instruction>, usize) {
    let stop = Step::new(Code::Stop, &[], None);
    let mut steps: Vec<(Step, bool)> = listing.prologue.iter().chain([&stop]).map(|&step| (step, false)).collect();
    let entry = steps.len();
    let mut targets = vec![0; listing.labels as usize];
    let mut in_memory = vec![false; listing.regs.len()];
    let mut accumulator = None;
    for line in &listing.lines {
        let mut from_memory = *line;
        match *line {
            Line::Label(label) => (targets[label as usize], accumulator) = (steps.len() as u32, None),
            Line::Step(step) if step.code == Code::Copy && step.args[0].map(&place) == step.to.map(&place) => {
                // The copy takes no instruction, but still gives its target a new value.
                accumulator = accumulator.filter(|&reg| Some(reg) != step.to || step.to == step.args[0]);
            }
            Line::Step(step) => {
                let first = step.args[0].filter(|reg| reg.varies() && !step.code.stops());
                let load = first.is_some() && first != accumulator;
                if first.is_some() && !load {
                    from_memory = Line::Step(Step { args: [None, step.args[1], step.args[2]], ..step });
                }
                accumulator = step.leaves(accumulator);
                steps.push((step, load));
            }
            _ => {}
        }
        reads(&from_memory).for_each(|id| in_memory[id] = true);
    }
    steps.push((stop, false));

    let instruction = |(step, load): (Step, bool)| {
        let [a, b, c] = step.args.map(|reg| reg.map_or(ABSENT, &place));
        let bit = |at: usize, bit| if step.args[at].is_some_and(|reg| !reg.varies()) { bit } else { form::VARYING };
        let key = step.code.key(if step.is_uniform() { form::UNIFORM } else { bit(1, form::B) | bit(2, form::C) });
        let store = step.to.is_some_and(|to| to.varies() && to.id().is_none_or(|id| in_memory[id]));
        let start = if load { Start::Row } else { Start::Accumulator };
        let offset = if step.code.jumps() { targets[step.offset as usize] } else { step.offset };
        let to = step.to.map_or(ABSENT, &place);
        Instruction { key, start, store, a, b, c, to, array: step.array, offset, code: step.code }
    };
    (steps.into_iter().map(instruction).collect(), entry)
}
