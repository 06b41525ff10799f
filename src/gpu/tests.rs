use std::ops::Range;

use super::fault::{self, Fault};
use super::*;
use crate::ir::*;

/// Rows of a width, which are never lent.
struct Rows<W>(usize, Vec<W>);

impl<W: Word> Source<W> for Rows<W> {
    fn width(&self) -> usize {
        self.0
    }

    fn fill(&self, rows: Range<usize>, out: &mut [W]) {
        out.copy_from_slice(&self.1[rows.start * self.0..rows.end * self.0]);
    }
}

fn uints(numbers: impl IntoIterator<Item = u32>) -> Rows<f32> {
    Rows(1, numbers.into_iter().map(f32::from_bits).collect())
}

fn gpu() -> std::sync::Arc<Gpu> {
    Gpu::open(&Choice::Best).expect("GPU tests need an adapter; a software one will do")
}

fn compile(program: &Program) -> Pipeline {
    Pipeline::new(&gpu(), program).unwrap()
}

fn drive<W: Word>(
    pipeline: &Pipeline,
    inputs: &[Rows<W>],
    rows: usize,
    outputs: Sink<W>,
) -> Result<Vec<u32>, GpuError> {
    let inputs: Vec<&dyn Source<W>> = inputs.iter().map(|rows| rows as _).collect();
    let (mut status, progress) = (vec![7; rows], Progress::default());
    pipeline.run(Batch { inputs: &inputs, outputs, status: &mut status, progress: &progress })?;
    assert_eq!(progress.counts().0, rows as u64);
    Ok(status)
}

fn try_run<W: Word>(pipeline: &Pipeline, inputs: &[Rows<W>], rows: usize) -> Result<(Vec<Vec<W>>, Vec<u32>), GpuError> {
    let mut outputs: Vec<_> = pipeline.outputs.iter().map(|port| vec![W::default(); rows * port.width()]).collect();
    let status = drive(pipeline, inputs, rows, Sink::Rows(outputs.iter_mut().map(Vec::as_mut_slice).collect()))?;
    Ok((outputs, status))
}

fn run<W: Word>(pipeline: &Pipeline, inputs: &[Rows<W>], rows: usize) -> (Vec<Vec<W>>, Vec<u32>) {
    try_run(pipeline, inputs, rows).unwrap()
}

fn sum<W: Word>(pipeline: &Pipeline, inputs: &[Rows<W>], rows: usize) -> Result<Vec<Vec<f64>>, GpuError> {
    let mut sums: Vec<_> = pipeline.outputs.iter().map(|port| vec![0.0; port.width()]).collect();
    drive(pipeline, inputs, rows, Sink::Sum(sums.iter_mut().map(Vec::as_mut_slice).collect()))?;
    Ok(sums)
}

fn done(mut b: Builder) -> Program {
    let ok = b.uint(0);
    b.finish(vec![ok])
}

/// A program from a `u32` to a float.
fn function(body: impl FnOnce(&mut Builder, Value) -> Value) -> Program {
    let mut b = Builder::new(Precision::F32);
    let (input, output) = (b.input(Port::new("n", Ty::U32, &[])), b.output(Port::new("y", Ty::Float, &[])));
    let n = b.load_at(input, 0);
    let y = body(&mut b, n);
    let y = b.convert(y, Ty::Float);
    b.store_at(output, 0, y);
    done(b)
}

fn identity() -> Program {
    function(|_, n| n)
}

/// Writes `i + 1` to element `i` of a new array, and gives a closure that adds them up.
fn tape(b: &mut Builder, len: Value) -> impl FnOnce(&mut Builder) -> Value + use<> {
    let array = b.alloc(Ty::U32, len);
    b.each(len, |b, i| {
        let item = b.with(Op::Add, i, 1.0);
        b.store(array, i, item);
    });
    move |b| {
        let zero = b.uint(0);
        b.fold(len, vec![zero], |b, i, sum| {
            let item = b.load(array, i);
            vec![b.add(sum[0], item)]
        })[0]
    }
}

fn triangle(n: u32) -> u32 {
    n * (n + 1) / 2
}

fn samples(ty: Ty) -> Vec<Scalar> {
    let numbers: &[f64] = match ty {
        Ty::Bool => &[0.0, 1.0],
        Ty::I32 => &[0.0, 1.0, -1.0, 7.0, -130.0, 200.0, -1100.0, 1030.0, -2147483648.0, 2147483647.0],
        Ty::U32 => &[0.0, 1.0, 7.0, 33.0, 1078530011.0, 2139095040.0, 4294967295.0],
        Ty::Float => {
            &[0.0, 1.0, -2.5, 0.5, 3.5, -0.7, 2.7, 1e-30, 3e9, -1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]
        }
    };
    numbers.iter().map(|&number| Scalar::of(ty, number)).collect()
}

/// Runs each operation of a signature on every mix of samples, and with each sample as a constant last operand.
fn wrong_results<W: Word>(types: &[Ty]) -> Vec<String> {
    let skipped = |op: Op| op.is_library() || matches!(op, Op::Scale | Op::Detach | Op::Literal);
    let ops: Vec<Op> = Op::ALL.iter().copied().filter(|&op| !skipped(op) && op.result(types).is_some()).collect();
    let mut rows = vec![Vec::new()];
    for &ty in types {
        let extend = |row: &Vec<_>| {
            samples(ty).into_iter().map(|x| [&row[..], &[x.rounded(W::PRECISION)]].concat()).collect::<Vec<_>>()
        };
        rows = rows.iter().flat_map(extend).collect();
    }
    let mut b = Builder::new(W::PRECISION);
    let ports: Vec<Array> = types.iter().map(|&ty| b.input(Port::new("x", ty, &[]))).collect();
    let args: Vec<Value> = ports.iter().map(|&port| b.load_at(port, 0)).collect();
    let last = types.len() - 1;
    let mut cases = Vec::new();
    for &op in &ops {
        for constant in samples(types[last]).into_iter().filter(|_| last == 1).map(Some).chain([None]) {
            let mut args = args.clone();
            args[last] = constant.map_or(args[last], |constant| b.scalar(constant));
            let result = b.op(op, &args);
            let output = b.output(Port::new("y", b[result].ty, &[]));
            b.store_at(output, 0, result);
            cases.push((op, constant));
        }
    }
    let inputs: Vec<_> = (0..=last).map(|at| Rows(1, rows.iter().map(|row| W::encode(row[at])).collect())).collect();
    let (outputs, _) = run(&compile(&done(b)), &inputs, rows.len());
    let mut wrong = Vec::new();
    for ((op, constant), words) in cases.into_iter().zip(outputs) {
        for (mut row, word) in rows.iter().cloned().zip(words) {
            row[last] = constant.map_or(row[last], |constant| constant.rounded(W::PRECISION));
            let want = op.eval(&row, W::PRECISION);
            let (got, want, x) = (word.decode(want.ty()).to_f64(), want.to_f64(), row[0].to_f64());
            let free = match op {
                Op::Mantissa | Op::Exponent => !x.is_finite(),
                Op::FromBits => want.abs() < f32::MIN_POSITIVE.into(),
                // Drivers fold a product with a constant zero, and may leave the product in an `fma` unrounded.
                Op::Mul => constant == Some(Scalar::Float(0.0)),
                Op::Fma => {
                    let twice = Op::Add.eval(&[Op::Mul.eval(&row[..2], W::PRECISION), row[2]], W::PRECISION);
                    got == twice.to_f64() || (got.is_nan() && twice.to_f64().is_nan())
                }
                _ => false,
            };
            let is_float = op.result(types) == Some(Ty::Float);
            let tolerance = if W::PRECISION == Precision::F32 { (1e-6, 2e-38) } else { (1e-15, 3e-308) };
            let near = is_float && want.is_finite() && (got - want).abs() <= tolerance.0 * want.abs() + tolerance.1;
            if !(free || near || got == want || (got.is_nan() && want.is_nan())) {
                wrong.push(format!("{:?} {op:?} {row:?} {constant:?}: {got:e}, not {want:e}", W::PRECISION));
            }
        }
    }
    wrong
}

#[test]
fn operations_mean_what_the_ir_says() {
    use Ty::*;
    let mut signatures = vec![vec![Float; 3], vec![Float, I32], vec![I32, U32]];
    signatures.extend([Bool, I32, U32, Float].into_iter().flat_map(|ty| [vec![ty], vec![ty; 2], vec![Bool, ty, ty]]));
    let mut wrong: Vec<String> = signatures.iter().flat_map(|types| wrong_results::<f32>(types)).collect();
    if gpu().info().f64 {
        wrong.extend(signatures.iter().flat_map(|types| wrong_results::<f64>(types)));
    }
    wrong.dedup();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn built_ins_are_the_right_functions() {
    let ops: Vec<Op> = Op::ALL.iter().copied().filter(|&op| op.is_library() && has_builtin(op)).collect();
    let args = |op: Op| {
        [if op == Op::Acosh { 1.6 } else { 0.6 }, 1.5][..1 + usize::from(op.result(&[Ty::Float]).is_none())].to_vec()
    };
    let mut b = Builder::new(Precision::F32);
    for &op in &ops {
        let (input, output) =
            (b.input(Port::new("x", Ty::Float, &[args(op).len()])), b.output(Port::new("y", Ty::Float, &[])));
        let loaded: Vec<Value> = (0..args(op).len()).map(|at| b.load_at(input, at)).collect();
        let result = b.op(op, &loaded);
        b.store_at(output, 0, result);
    }
    let inputs: Vec<Rows<f32>> = ops.iter().map(|&op| Rows(args(op).len(), args(op))).collect();
    for (&op, got) in ops.iter().zip(run(&compile(&done(b)), &inputs, 1).0) {
        let scalars: Vec<Scalar> = args(op).iter().map(|&x| Scalar::Float(x.into())).collect();
        assert!((f64::from(got[0]) - op.eval(&scalars, Precision::F32).to_f64()).abs() < 1e-2, "{op:?}");
    }
}

#[test]
fn opaque_keeps_a_rounding_error() {
    let program = function(|b, n| {
        let x = b.convert(n, Ty::Float);
        let small = b.with(Op::Mul, x, 1e-9);
        let rounded = b.add(x, small);
        let hidden = b.op(Op::Opaque, &[rounded]);
        b.sub(hidden, x)
    });
    assert_eq!(run(&compile(&program), &[uints([3])], 1).0[0], [0.0]);
}

#[test]
fn ports_of_every_kind_find_their_data() {
    let mut b = Builder::new(Precision::F32);
    let port = |ty, shape: &[usize], open, shared| Port { open, shared, ..Port::new("fn", ty, shape) };
    let inputs = [
        b.input(port(Ty::Float, &[], true, false)),
        b.input(port(Ty::Float, &[2], true, true)),
        b.input(port(Ty::I32, &[2], false, false)),
        b.input(port(Ty::Float, &[], false, true)),
        b.input(port(Ty::Float, &[], true, false)),
    ];
    let (sums, picked) = (b.output(Port::new("sums", Ty::Float, &[5])), b.output(Port::new("picked", Ty::Float, &[])));
    for (at, input) in inputs.into_iter().enumerate() {
        let (len, zero) = (b[input].len, b.float(0.0));
        let sum = b.fold(len, vec![zero], |b, i, sum| {
            let item = b.load(input, i);
            let item = b.convert(item, Ty::Float);
            vec![b.add(sum[0], item)]
        });
        b.store_at(sums, at, sum[0]);
    }
    let table = b.table(&[f64::NEG_INFINITY, 4.0, f64::NAN].map(Scalar::Float));
    let index = b.load_at(inputs[2], 0);
    let index = b.convert(index, Ty::U32);
    let item = b.load(table, index);
    b.store_at(picked, 0, item);
    let pipeline = compile(&b.finish(vec![index]));

    let inputs = [
        Rows(2, vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
        Rows(4, vec![10.0, 20.0, 30.0, 40.0]),
        Rows(2, [0, -5, 1, -6, 2, -9].map(|x| f32::encode(Scalar::I32(x))).to_vec()),
        Rows(1, vec![0.5]),
        Rows(0, Vec::new()),
    ];
    let (outputs, status) = run(&pipeline, &inputs, 3);
    assert_eq!(
        outputs[0],
        [[3.0, 100.0, -5.0, 0.5, 0.0], [7.0, 100.0, -5.0, 0.5, 0.0], [11.0, 100.0, -7.0, 0.5, 0.0]].concat()
    );
    assert_eq!(format!("{:?}", outputs[1]), "[-inf, 4.0, NaN]");
    assert_eq!(status, [0, 1, 2]);
    assert_eq!(run(&pipeline, &inputs, 0).1, [0; 0]);
}

#[test]
fn carried_values_trade_places() {
    let program = function(|b, n| {
        let (inits, enter) = (vec![b.uint(1), b.uint(2), b.uint(3)], b.with(Op::Ne, n, 0.0));
        let head = Head { enter, ..b.head(None, inits) };
        let (outs, trips) = b.repeat(head, |b, i, x| {
            let next = b.with(Op::Add, i, 1.0);
            (vec![x[1], x[2], x[0]], b.lt(next, n))
        });
        [outs[0], outs[1], outs[2]].into_iter().fold(trips, |digits, digit| {
            let shifted = b.with(Op::Mul, digits, 10.0);
            b.add(shifted, digit)
        })
    });
    assert_eq!(run(&compile(&program), &[uints(0..4)], 4).0[0], [123.0, 1231.0, 2312.0, 3123.0]);
}

#[test]
fn local_arrays_share_space_only_when_they_can() {
    let lens = [5, 5, 600, 700];
    let program = function(|b, n| {
        // The arrays of a round are alive together, with one of a computed length among them.
        (0..3).fold(n, |total, round| {
            let mut lens = lens.map(|len| b.uint(len as usize + round)).to_vec();
            lens.insert(2, n);
            let readers: Vec<_> = lens.into_iter().map(|len| tape(b, len)).collect();
            readers.into_iter().fold(total, |total, read| {
                let sum = read(b);
                b.add(total, sum)
            })
        })
    });
    let pipeline = compile(&program);
    assert_eq!(pipeline.shader.scratch, 602 + 702);
    let fixed: u32 = (0..3).flat_map(|round| lens.map(|len| triangle(len + round))).sum();
    let want: Vec<f32> = (0..100).map(|n| (n + fixed + 3 * triangle(n)) as f32).collect();
    assert_eq!(run(&pipeline, &[uints(0..100)], 100).0[0], want);
}

/// Gives `n` by way of the last element of an array that long.
fn far_store() -> Program {
    function(|b, n| {
        let (array, last) = (b.alloc(Ty::U32, n), b.with(Op::Sub, n, 1.0));
        b.store(array, last, n);
        let half = b.with(Op::Div, n, 2.0);
        let index = b.max(half, last);
        b.load(array, index)
    })
}

#[test]
fn scratch_grows_and_what_cannot_fit_is_unfinished() {
    let len = |row: u32| match row {
        70_000 => 40_000,
        70_001 => u32::MAX,
        _ => 2 + row / 100,
    };
    let (pipeline, inputs) = (compile(&far_store()), [uints((0..80_000).map(len))]);
    let first_sum = sum(&pipeline, &inputs, 80_000).unwrap();
    let (outputs, status) = run(&pipeline, &inputs, 80_000);
    for (row, (&got, status)) in (0..).zip(outputs[0].iter().zip(status)) {
        assert_eq!(status, if row == 70_001 { UNFINISHED } else { 0 });
        assert!(status != 0 || got == len(row) as f32, "row {row}");
    }
    assert_eq!(first_sum, [[(0..80_000).filter(|&row| row != 70_001).map(|row| f64::from(len(row))).sum::<f64>()]]);
}

#[test]
fn a_long_loop_is_right_or_unfinished() {
    let pipeline = compile(&function(|b, n| {
        let total = tape(b, n)(b);
        b.with(Op::Rem, total, 1000.0)
    }));
    let trips = |row: u32| if row == 100 { 40_000 } else { row };
    let (outputs, status) = run(&pipeline, &[uints((0..200).map(trips))], 200);
    for (row, (&got, &status)) in (0..).zip(outputs[0].iter().zip(&status)) {
        let is_neighbour = row / 32 == 100 / 32 && gpu().quirks.cuts_loops;
        assert!(if status == 0 { got == (triangle(trips(row)) % 1000) as f32 } else { is_neighbour }, "row {row}");
    }
    assert_eq!(status[100] == UNFINISHED, gpu().quirks.cuts_loops);
}

#[test]
fn sums_skip_faults_and_repeat_exactly() {
    fn check<W: Word>(width: usize, rows: usize) {
        let mut b = Builder::new(W::PRECISION);
        let input = b.input(Port::new("x", Ty::Float, &[]));
        let (wide, signs) = (b.output(Port::new("y", Ty::Float, &[width])), b.output(Port::new("s", Ty::I32, &[])));
        let (x, len, minus_one) = (b.load_at(input, 0), b.uint(width), b.scalar(Scalar::I32(-1)));
        b.each(len, |b, i| {
            let offset = b.convert(i, Ty::Float);
            let y = b.add(x, offset);
            b.store(wide, i, y);
        });
        b.store_at(signs, 0, minus_one);
        let faulted = b.with(Op::Lt, x, 0.1);
        let status = b.convert(faulted, Ty::U32);
        let pipeline = compile(&b.finish(vec![status]));

        let mut rng = fastrand::Rng::with_seed(1);
        let inputs = [Rows(1, (0..rows).map(|_| W::from_f64(rng.f64())).collect())];
        let kept: Vec<f64> = inputs[0].1.iter().map(|&x| x.into()).filter(|&x| x >= 0.1).collect();
        let sums = sum(&pipeline, &inputs, rows).unwrap();
        for (column, &got) in sums[0].iter().enumerate() {
            approx::assert_relative_eq!(got, kept.iter().map(|x| x + column as f64).sum::<f64>(), max_relative = 1e-5);
        }
        assert_eq!(sums[1], [-(kept.len() as f64)]);
        assert_eq!(sum(&pipeline, &inputs, rows).unwrap(), sums);
    }
    check::<f32>(3, 100_001);
    check::<f32>(20_000, 300);
    if gpu().info().f64 {
        check::<f64>(3, 1000);
    }
}

#[test]
fn a_batch_of_many_chunks_arrives_in_order() {
    let rows = 5_000_000;
    let (outputs, status) = run(&compile(&identity()), &[uints(0..rows)], rows as usize);
    assert!(outputs[0].iter().zip(0..).all(|(&got, row)| got == row as f32) && status.iter().all(|&word| word == 0));
}

#[test]
fn many_threads_share_a_pipeline() {
    let pipeline = compile(&far_store());
    std::thread::scope(|scope| {
        for thread in 0..16 {
            let pipeline = &pipeline;
            scope.spawn(move || {
                for call in 0..20 {
                    let lens = 2 + thread * call..100 + thread * call;
                    let want: Vec<f32> = lens.clone().map(|len| len as f32).collect();
                    assert_eq!(run(pipeline, &[uints(lens)], want.len()).0[0], want);
                }
            });
        }
    });
}

#[test]
fn repeated_calls_allocate_nothing() {
    // Only a fault could show an allocation: after this many, the next fails.
    fault::with(Fault::NoMemory, 16, || {
        let pipeline = compile(&identity());
        for call in 0..2000 {
            assert_eq!(run(&pipeline, &[uints(call..call + 1000)], 1000).0[0][0], call as f32);
        }
    });
}

#[test]
fn a_run_can_be_cancelled_between_chunks() {
    struct Cancelling<'a>(&'a Progress);
    impl Source<f32> for Cancelling<'_> {
        fn width(&self) -> usize {
            1
        }

        fn fill(&self, _: Range<usize>, _: &mut [f32]) {
            self.0.cancel();
        }
    }
    let (pipeline, progress, mut status) = (compile(&identity()), Progress::default(), vec![0; 5_000_000]);
    let mut total = [0.0];
    let (inputs, outputs) = ([&Cancelling(&progress) as _], Sink::Sum(vec![&mut total[..]]));
    let result = pipeline.run(Batch { inputs: &inputs, outputs, status: &mut status, progress: &progress });
    assert!(matches!(result, Err(GpuError::Cancelled)) && progress.counts().0 < 5_000_000);
    assert_eq!(run(&pipeline, &[uints([4])], 1).0[0], [4.0]);
}

#[test]
fn the_resident_rate_is_measured_only_on_finished_work() {
    let pipeline = compile(&far_store());
    assert!(pipeline.resident_rate(&[&uints(2..1002)], 1000).unwrap() > 0.0);
    std::assert_matches!(pipeline.resident_rate(&[&uints([u32::MAX])], 1), Err(GpuError::Unfinished));
}

#[test]
fn faults_become_errors() {
    let attempt = || try_run(&Pipeline::new(&gpu(), &identity())?, &[uints(0..1_200_000)], 1_200_000);
    for spared in [0, 1] {
        fault::with(Fault::LostDevice, spared, || {
            let lost = gpu();
            std::assert_matches!(attempt(), Err(GpuError::Lost));
            assert!(lost.is_lost() && !Gpu::is_open(&Choice::Best));
            assert!(matches!(Pipeline::new(&lost, &identity()), Err(GpuError::Lost)));
        });
        std::assert_matches!(fault::with(Fault::NoMemory, spared, attempt), Err(GpuError::OutOfMemory));
    }
    assert!(matches!(fault::with(Fault::BuildFails, 0, attempt), Err(GpuError::Build(_))));
}

#[test]
fn a_dispatch_that_ends_early_is_noticed() {
    fault::with(Fault::EndsEarly, 1, || {
        let (pipeline, inputs) = (compile(&identity()), [uints(0..512)]);
        assert_eq!(run(&pipeline, &inputs, 512).1, [0; 512]);
        assert_eq!(run(&pipeline, &inputs, 512).1, [[0; 256], [UNFINISHED; 256]].concat());
        std::assert_matches!(sum(&pipeline, &inputs, 512), Err(GpuError::Unfinished));
    });
}

/// Two ports of an even width and two of an odd one, so that tiles with and without padding are filled and emptied.
#[test]
fn rows_pass_through_tiles_on_hardware() {
    fn check<W: Word>(rows: usize) {
        const WIDTHS: [usize; 2] = [6, 5];
        let mut b = Builder::new(W::PRECISION);
        for width in WIDTHS {
            let port = Port::new("x", Ty::Float, &[width]);
            let (input, output) = (b.input(port.clone()), b.output(port));
            for at in 0..width {
                let item = b.load_at(input, at);
                b.store_at(output, width - 1 - at, item);
            }
        }
        let inputs = WIDTHS.map(|width| Rows(width, (0..rows * width).map(|at| W::from_f64(at as f64)).collect()));
        let reversed = |it: &Rows<W>| it.1.chunks(it.0).flat_map(|row| row.iter().rev()).copied().collect::<Vec<_>>();
        let expected = (inputs.iter().map(reversed).collect(), vec![0; rows]);
        assert_eq!(run(&compile(&done(b)), &inputs, rows), expected);
    }
    fault::with(Fault::Watchdog, 0, || {
        assert!(gpu().quirks.tile_bytes > 0);
        [1, 64, 1000].into_iter().for_each(check::<f32>);
        gpu().info().f64.then(|| check::<f64>(65));
    });
}

#[test]
fn adapters_are_chosen_by_name() {
    let name = adapters().remove(0).name;
    assert_eq!(Gpu::open(&Choice::Named(name[1..].to_uppercase())).unwrap().info().name, name);
    let error = Gpu::open(&Choice::Named("no such card".into())).err().unwrap().to_string();
    assert!(error.contains("no such card") && error.contains(&name), "{error}");
    assert!(!Gpu::open(&Choice::Hardware).is_ok_and(|gpu| gpu.info().software));
}

#[test]
fn default_limits_are_enough_but_for_f64() {
    fault::with(Fault::DefaultLimits, 0, || {
        assert_eq!(run(&compile(&far_store()), &[uints([20_000_000, 2])], 2).0[0], [20_000_000.0, 2.0]);
        assert!(matches!(Pipeline::new(&gpu(), &done(Builder::new(Precision::F64))), Err(GpuError::NoF64(_))));
    });
}

#[test]
fn a_product_that_must_cancel_is_not_fused() {
    let is_fused = |other: fn(&mut Builder, Value, Value) -> Value| {
        let mut b = Builder::new(Precision::F32);
        let (input, output) = (b.input(Port::new("x", Ty::Float, &[2])), b.output(Port::new("y", Ty::Float, &[])));
        let [x, y] = [0, 1].map(|at| b.load_at(input, at));
        let square = b.mul(x, x);
        let other = other(&mut b, square, y);
        let difference = b.sub(square, other);
        b.store_at(output, 0, difference);
        let program = legalize::legalize(&done(b), legalize::Quirks { strict: true, ..Default::default() }, &[]);
        program.values().any(|value| matches!(program[value].def, Def::Op(Op::Fma, _)))
    };
    assert!(is_fused(|_, _, y| y));
    assert!(!is_fused(|b, _, y| b.mul(y, y)) && !is_fused(|b, square, _| b.op(Op::Floor, &[square])));
}
