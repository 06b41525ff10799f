//! Every engine against the reference interpreter.

mod random;

use std::ops::Range;

use super::code::Code;
use super::*;
use crate::cpu::reference;
use crate::ir::{Build, Builder, Op, Progress, SUM_GROUP, Scalar, Sink, Value};

struct Table<W> {
    words: Vec<W>,
    width: usize,
    lends: bool,
}

impl<W: Word> Table<W> {
    fn new(width: usize, scalars: impl IntoIterator<Item = Scalar>) -> Self {
        Self { words: scalars.into_iter().map(W::encode).collect(), width, lends: true }
    }

    fn floats(width: usize, numbers: impl IntoIterator<Item = f64>) -> Self {
        Self::new(width, numbers.into_iter().map(Scalar::Float))
    }
}

impl<W: Word> Source<W> for Table<W> {
    fn width(&self) -> usize {
        self.width
    }

    fn fill(&self, rows: Range<usize>, out: &mut [W]) {
        out.copy_from_slice(&self.words[rows.start * self.width..rows.end * self.width]);
    }

    fn borrow(&self, rows: Range<usize>) -> Option<&[W]> {
        self.lends.then(|| &self.words[rows.start * self.width..rows.end * self.width])
    }
}

fn sources<W: Word>(tables: &[Table<W>]) -> Vec<&dyn Source<W>> {
    tables.iter().map(|table| table as _).collect()
}

/// All the outputs of a run, then its status words, with every NaN made the same.
fn results<W: Word>(
    program: &Program,
    inputs: &[Table<W>],
    count: usize,
    run: impl FnOnce(Batch<W>) -> Result<(), Cancelled>,
) -> Vec<Scalar> {
    let mut rows: Vec<Vec<W>> = program.outputs.iter().map(|port| vec![W::default(); count * port.width()]).collect();
    let (mut status, progress) = (vec![u32::MAX; count], Progress::default());
    let outputs = Sink::Rows(rows.iter_mut().map(Vec::as_mut_slice).collect());
    run(Batch { inputs: &sources(inputs), outputs, status: &mut status, progress: &progress }).unwrap();
    assert_eq!(progress.counts().0, count as u64);
    let scalars = rows.iter().zip(&program.outputs).flat_map(|(row, port)| row.iter().map(|word| word.decode(port.ty)));
    let scalars = scalars.map(|scalar| if scalar.to_f64().is_nan() { Scalar::Float(f64::NAN) } else { scalar });
    scalars.chain(status.into_iter().map(Scalar::U32)).collect()
}

/// The results of the reference, and those of each engine and of the choice that `run` makes.
fn everywhere<W: Word>(program: &Program, inputs: &[Table<W>], count: usize) -> (Vec<Scalar>, Vec<Vec<Scalar>>) {
    let lanes = Lanes::new(program);
    let engines = Engine::best(W::PRECISION).into_iter().chain(Engine::portable(W::PRECISION));
    let on = |engine: Engine| {
        let share = Share { threads: 1, piece: engine.lanes, longest: 2 * engine.lanes };
        results(program, inputs, count, |batch| lanes.run_on(&[engine], share, MEMORY, batch))
    };
    let all = engines.map(on).chain([results(program, inputs, count, |batch| lanes.run(batch))]).collect();
    (results(program, inputs, count, |batch| reference::run(program, batch)), all)
}

fn assert_agree<W: Word>(program: &Program, inputs: &[Table<W>], count: usize) {
    let (expected, all) = everywhere(program, inputs, count);
    for (engine, found) in all.iter().enumerate() {
        let wrong = expected.iter().zip(found).enumerate().find(|(_, (expected, found))| expected != found);
        assert!(wrong.is_none(), "engine {engine}: {wrong:?}\n{program}");
    }
}

fn finish(mut b: Builder) -> Program {
    let status = b.uint(0);
    b.finish(vec![status])
}

fn output(b: &mut Builder, values: &[Value]) {
    let array = b.output(Port::new("out", b[values[0]].ty, &[values.len()]));
    values.iter().enumerate().for_each(|(at, &value)| b.store_at(array, at, value));
}

fn samples(ty: Ty) -> Vec<Scalar> {
    let numbers: &[f64] = match ty {
        Ty::Bool => &[0.0, 1.0],
        Ty::I32 => &[0.0, 1.0, -1.0, 7.0, -33.0, 130.0, -140.0, 270.0, 1030.0, -1060.0, 2090.0, 16777217.0, 3e9, -3e9],
        Ty::U32 => &[0.0, 1.0, 5.0, 31.0, 33.0, 1065353216.0, 2147483648.0, 2147483777.0, 5e9],
        Ty::Float => &[0.0, 0.5, 1.7, 2.5, 1e-40, 3e-310, 1e30, 2147483648.0, 3e9, 5e9, f64::INFINITY, f64::NAN],
    };
    let negated = numbers.iter().map(|number| -number).filter(|_| ty == Ty::Float);
    numbers.iter().copied().chain(negated).map(|number| Scalar::of(ty, number)).collect()
}

/// Runs one operation on every combination of samples, with the operands in `shared` the same for the whole batch.
fn check_operation<W: Word>(op: Op, types: &[Ty], shared: usize) {
    let is_shared = |at: usize| shared >> at & 1 == 1;
    let rows = types.iter().enumerate().fold(vec![Vec::new()], |rows: Vec<Vec<Scalar>>, (at, &ty)| {
        let choices = samples(ty).into_iter().map(|scalar| scalar.rounded(W::PRECISION));
        // Mantissas and exponents are defined only for normal numbers and 0.
        let is_defined = |x: f64| x == 0.0 || (x as f32).is_normal() || !matches!(op, Op::Mantissa | Op::Exponent);
        let choices = choices.filter(|scalar| is_defined(scalar.to_f64())).skip(usize::from(is_shared(at)));
        let choices: Vec<_> = choices.take(if is_shared(at) { 1 } else { usize::MAX }).collect();
        let choices = choices.iter().step_by(if types.len() == 3 && ty == Ty::Float { 3 } else { 1 });
        rows.iter().flat_map(|row| choices.clone().map(|&scalar| [&row[..], &[scalar]].concat())).collect()
    });
    let mut b = Builder::new(W::PRECISION);
    let operand = |(at, &ty): (usize, &Ty)| {
        let array = b.input(Port { shared: is_shared(at), ..Port::new(at.to_string(), ty, &[]) });
        b.load_at(array, 0)
    };
    let args: Vec<Value> = types.iter().enumerate().map(operand).collect();
    let value = b.op(op, &args);
    output(&mut b, &[value]);
    let inputs: Vec<Table<W>> = (0..types.len()).map(|at| Table::new(1, rows.iter().map(|row| row[at]))).collect();
    let (expected, all) = everywhere(&finish(b), &inputs, rows.len());
    for (at, row) in rows.iter().enumerate() {
        let (expected, found) = (expected[at], all.iter().map(|results| results[at]).collect::<Vec<_>>());
        let is_close =
            |x: Scalar| x == expected || approx::relative_eq!(x.to_f64(), expected.to_f64(), max_relative = 2e-7);
        let are_alike = |found: &[Scalar]| found.iter().all(|&it| it == found[0] && is_close(it));
        let (own, portable) = found.split_at(Engine::best(W::PRECISION).len());
        let is_right = match op {
            // The portable engines may round an FMA twice.
            Op::Fma => [own, &portable[..3]].into_iter().all(are_alike),
            // The reference rounds only once, and may give either of two zeros.
            Op::Min | Op::Max | Op::InverseSqrt => are_alike(&found),
            _ => found.iter().all(|&it| it == expected),
        };
        assert!(is_right, "{op:?} of {row:?}, sharing {shared:b}, is {expected}, not {found:?}");
    }
}

#[test]
fn every_operation_matches_the_reference_with_any_operands_shared() {
    let all = [Ty::Bool, Ty::I32, Ty::U32, Ty::Float];
    let signatures = (1..=3).flat_map(|count| (0..1 << (2 * count)).map(move |code| (count, code)));
    let signatures =
        signatures.map(|(count, code): (usize, usize)| (0..count).map(|at| all[code >> (2 * at) & 3]).collect());
    let signatures: Vec<Vec<Ty>> = signatures.collect();
    for &op in Op::ALL.iter().filter(|op| !op.is_library() || **op == Op::Atan2) {
        for types in signatures.iter().filter(|types| op.result(types).is_some()) {
            for shared in 0..1 << types.len() {
                check_operation::<f32>(op, types, shared);
                check_operation::<f64>(op, types, shared);
            }
        }
    }
}

#[test]
fn merged_instructions_match_the_reference() {
    let mut b = Builder::new(Precision::F32);
    let ports = [false, true].map(|shared| b.input(Port { shared, ..Port::new("x", Ty::Float, &[2]) }));
    let [[x, y], [u, v]] = ports.map(|port| [0, 1].map(|at| b.load_at(port, at)));
    let mut values = Vec::new();
    for (low, high) in [(x, y), (y, x)] {
        let less = b.lt(low, high);
        values.push(b.select(less, x, y));
    }
    let (size, count) = (b.op(Op::Abs, &[x]), b.uint(2));
    values.extend([b.add(size, y), b.with(Op::Min, x, 1.5), b.with(Op::Max, x, 1.5), b.with(Op::Min, x, f64::NAN)]);
    values.push([u, v, u, v].into_iter().fold(x, |sum, term| b.op(Op::Fma, &[sum, y, term])));
    for factors in [[(x, x), (x, y), (y, values[2])], [(x, u), (y, v), (x, v)]] {
        values.push(factors.into_iter().fold(y, |sum, (left, right)| {
            let product = b.mul(left, right);
            b.add(sum, product)
        }));
    }
    values.extend(b.fold(count, vec![y], |b, index, rest| {
        let item = b.load(ports[0], index);
        vec![b.sub(item, rest[0])]
    }));
    output(&mut b, &values);
    let program = finish(b);

    let instructions = Lanes::new(&program).executable.instructions;
    for code in [Code::Lesser, Code::Greater, Code::FmaTwice, Code::AddProducts] {
        assert!(instructions.iter().any(|it| it.code == code), "there is no {code:?} in {instructions:#?}");
    }
    assert!(instructions.iter().any(|it| it.start == code::Start::Element));
    // Small numbers make every sum exact, however it is rounded.
    let numbers = [-2.0, 0.5, 3.0, f64::INFINITY, f64::NAN];
    let pairs = numbers.into_iter().flat_map(|x| numbers.into_iter().flat_map(move |y| [x, y]));
    assert_agree::<f32>(&program, &[Table::floats(2, pairs), Table::floats(2, [5.0, -0.25])], 25);
}

#[test]
fn ports_of_any_width_pass_through_batches_of_any_size() {
    fn check<W: Word>(width: usize, count: usize) {
        let mut b = Builder::new(W::PRECISION);
        let (from, to) = (b.input(Port::new("x", Ty::Float, &[width])), b.output(Port::new("y", Ty::Float, &[width])));
        let (from, to, len) = (b.start(from), b.start(to), b.uint(width));
        b.copy(to, from, len);
        let table = Table::<W>::floats(width, (0..width * count).map(|at| at as f64));
        assert_agree(&finish(b), &[Table { lends: count.is_multiple_of(2), ..table }], count);
    }
    for width in [0, 1, 2, 3, 4, 5, 7, 8, 9, 16, 21] {
        for count in [0, 1, 2, 7, 8, 9, 63, 64, 141] {
            check::<f32>(width, count);
            check::<f64>(width, count);
        }
    }
}

#[test]
fn an_empty_open_input_can_be_read() {
    for shared in [false, true] {
        let mut b = Builder::new(Precision::F32);
        let x = b.input(Port { open: true, shared, ..Port::new("x", Ty::Float, &[]) });
        let (first, len, zero, none) = (b.load_at(x, 0), b[x].len, b.float(0.0), b.uint(0));
        let empty = b.eq(len, none);
        let value = b.select(empty, zero, first);
        output(&mut b, &[value]);
        assert_agree::<f32>(&finish(b), &[Table::floats(0, [])], 20);
    }
}

/// Fills an array as long as its input says, and adds it up backward.
fn tape_program() -> Program {
    let mut b = Builder::new(Precision::F32);
    let lens = b.input(Port::new("len", Ty::U32, &[]));
    let (len, zero, one) = (b.load_at(lens, 0), b.uint(0), b.uint(1));
    let tape = b.alloc(Ty::U32, len);
    b.each(len, |b, index| {
        let value = b.mul(index, len);
        b.store(tape, index, value);
    });
    let last = b.sub(len, one);
    let total = b.fold(len, vec![zero], |b, index, sum| {
        let index = b.sub(last, index);
        let (value, twice) = (b.load(tape, index), b.add(sum[0], sum[0]));
        vec![b.add(twice, value)]
    });
    output(&mut b, &total);
    finish(b)
}

#[test]
fn a_block_that_outgrows_its_memory_starts_again_narrower() {
    let program = tape_program();
    let lens = [Table::<f32>::new(1, (0..300).map(|row| Scalar::U32(row * row / 20)))];
    let (lanes, engines, share) =
        (Lanes::new(&program), Engine::best(Precision::F32), Share { threads: 2, piece: 128, longest: 128 });
    let found = results(&program, &lens, 300, |batch| lanes.run_on(&engines, share, 50_000, batch));
    assert_eq!(found, results(&program, &lens, 300, |batch| reference::run(&program, batch)));
}

#[test]
fn sums_skip_failed_rows_and_add_by_groups() {
    // The wider rows do not fit in one wave.
    for (width, count) in [(3, 1000), (5000, 600)] {
        let mut b = Builder::new(Precision::F64);
        let (x, y) = (b.input(Port::new("x", Ty::Float, &[])), b.output(Port::new("y", Ty::Float, &[width])));
        let (x, y, len) = (b.load_at(x, 0), b.start(y), b.uint(width));
        b.fill(y, len, |_, _| x);
        let fails = b.with(Op::Lt, x, -0.5);
        let status = b.convert(fails, Ty::U32);
        let lanes = Lanes::new(&b.finish(vec![status]));

        let numbers: Vec<f64> = (0..count).map(|row| f64::from(row).sin()).collect();
        let groups = numbers.chunks(SUM_GROUP).map(|group| group.iter().filter(|&&x| x >= -0.5).sum::<f64>());
        let expected = groups.fold(1.0, |total, group| total + group);
        let (tables, progress) = ([Table::<f64>::floats(1, numbers)], Progress::default());
        for (engine, threads) in Engine::best(Precision::F64).into_iter().zip([2, 1].into_iter().cycle()) {
            let (mut totals, status) = (vec![1.0; width], &mut vec![0; count as usize]);
            let batch =
                Batch { inputs: &sources(&tables), outputs: Sink::Sum(vec![&mut totals]), status, progress: &progress };
            lanes.run_on(&[engine], Share { threads, piece: engine.lanes, longest: 256 }, MEMORY, batch).unwrap();
            assert_eq!(totals, vec![expected; width]);
        }
    }
}

#[test]
fn cancelling_ends_a_run_inside_a_loop() {
    /// Cancels the run once it is under way.
    struct Trigger<'a>(&'a Progress);

    impl Source<f32> for Trigger<'_> {
        fn width(&self) -> usize {
            1
        }

        fn fill(&self, _: Range<usize>, out: &mut [f32]) {
            self.0.cancel();
            out.fill(1.0);
        }
    }

    let mut b = Builder::new(Precision::F32);
    let x = b.input(Port::new("x", Ty::Float, &[]));
    let (x, forever) = (b.load_at(x, 0), b.uint(usize::MAX));
    let last = b.fold(forever, vec![x], |b, _, x| b.fold(forever, x.to_vec(), |b, _, x| vec![b.mul(x[0], x[0])]));
    output(&mut b, &last);
    let program = finish(b);
    let runs: [fn(&Program, Batch<f32>) -> _; 2] = [reference::run, |program, batch| Lanes::new(program).run(batch)];
    for run in runs {
        let (progress, rows, status) = (&Progress::default(), &mut [0.0; 100], &mut [0; 100]);
        let batch = Batch { inputs: &[&Trigger(progress)], outputs: Sink::Rows(vec![rows]), status, progress };
        assert!(run(&program, batch).is_err());
    }
}

#[test]
fn carried_values_are_updated_in_place() {
    let mut b = Builder::new(Precision::F32);
    let x = b.input(Port::new("x", Ty::Float, &[]));
    let (x, count) = (b.load_at(x, 0), b.uint(10));
    let start = b.mul(x, x);
    let last = b.fold(count, vec![start], |b, _, outer| {
        b.fold(count, outer.to_vec(), |b, _, y| {
            let small = b.lt(y[0], x);
            b.branch(small, |b, side| vec![if side == 0 { b.op(Op::Sqrt, y) } else { y[0] }])
        })
    });
    let last = b.neg(last[0]);
    output(&mut b, &[last]);
    let instructions = Lanes::new(&finish(b)).executable.instructions;
    assert!(instructions.iter().all(|it| it.code != Code::Copy || it.is_uniform()), "{instructions:#?}");
}
