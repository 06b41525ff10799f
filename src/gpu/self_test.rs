//! A moment's work on a device just opened, to learn whether its driver can be trusted and what it needs help with.

use std::ops::Range;
use std::sync::Arc;

use super::legalize::Quirks;
use super::{Gpu, GpuError, Pipeline};
use crate::ir::*;

pub struct Report {
    /// Infinity and NaN arise, spread and compare as IEEE 754 says.
    pub sound: bool,
    pub quirks: Quirks,
    /// The device has `f64`, with all its digits and range.
    pub f64: bool,
    /// That is also rounded as IEEE 754 says.
    pub exact_f64: bool,
}

/// With more for each workgroup, a core with 100 KiB would run too few threads to keep its memory busy.
const TILE_BYTES: usize = 24 << 10;

const UNSOUND: u32 = 1;
const LOOSE_MIN_MAX: u32 = 2;
const SHORT_DIVISION: u32 = 4;
/// More trips than lavapipe 22 allows.
const LONG: f32 = 70_000.0;

pub fn run(gpu: &Arc<Gpu>) -> Result<Report, GpuError> {
    let pipeline = Pipeline::new(gpu, &program())?;
    let status_after = |trips: f32| evaluate(&pipeline, Row([0.0, 0.0, 1.0, 1.0, trips, 3e38, 2e38]), &mut [0.0]);
    let (short, long) = (status_after(0.0)?, status_after(LONG)?);
    let workgroup_bytes = gpu.device.limits().max_compute_workgroup_storage_size as usize;
    let tile_bytes = if gpu.info().software { 0 } else { workgroup_bytes.min(TILE_BYTES) };
    // The versions of lavapipe that cut loops are those that inline uniforms.
    let (loose_min_max, cuts_loops) = (short & LOOSE_MIN_MAX != 0, long == UNFINISHED);
    let quirks = Quirks {
        loose_min_max,
        cuts_loops,
        inlines_uniforms: cuts_loops,
        compiles_slowly: gpu.info().software,
        tile_bytes,
        short_division: short & SHORT_DIVISION != 0,
        strict: gpu.quirks.strict,
    };
    // Software drivers use the CPU's own arithmetic.
    let error = match gpu.info() {
        info if !info.f64 => f64::INFINITY,
        info if info.software => 0.0,
        _ => f64_error(gpu).unwrap_or(f64::INFINITY),
    };
    let sound = short & !(LOOSE_MIN_MAX | SHORT_DIVISION) == 0;
    Ok(Report { sound, quirks, f64: error <= 4.0 * f64::EPSILON, exact_f64: quirks.strict && error == 0.0 })
}

/// The worst relative error of some operations in `f64`. Vulkan asks no more of a quotient or root than of an `f32` one,
/// and cards have instructions that give no more. It also allows subnormals to flush and `fma` to round twice, which
/// count as one unit.
fn f64_error(gpu: &Arc<Gpu>) -> Result<f64, GpuError> {
    const COUNT: usize = 16;
    let mut b = Builder::new(Precision::F64);
    let input = b.input(Port::new("in", Ty::Float, &[3 * COUNT]));
    let output = b.output(Port::new("out", Ty::Float, &[4 * COUNT]));
    let (mut random, mut row, mut expected) = (fastrand::Rng::with_seed(0), [0.0; 3 * COUNT], Vec::new());
    for (at, numbers) in row.as_chunks_mut::<3>().0.iter_mut().enumerate() {
        let (x, y) = (1e200 * random.f64(), 1e-50 * random.f64());
        let z = if at == 0 { 1e-260 } else { -x * y };
        *numbers = [x, y, z];
        let [first, second, third] = [0, 1, 2].map(|which| b.load_at(input, 3 * at + which));
        let results = [
            (b.div(first, second), x / y),
            (b.op(Op::Sqrt, &[[first, second][at % 2]]), [x, y][at % 2].sqrt()),
            (b.op(Op::Fma, &[first, second, third]), x.mul_add(y, z)),
            (b.mul(second, third), y * z),
        ];
        for (result, value) in results {
            b.store_at(output, expected.len(), result);
            expected.push(value);
        }
    }
    let (ok, mut found) = (b.uint(0), [0.0; 4 * COUNT]);
    evaluate(&Pipeline::new(gpu, &b.finish(vec![ok]))?, Row(row), &mut found)?;
    #[cfg(test)]
    if super::fault::is(super::fault::Fault::LooseF64) {
        found[1] = f64::from(found[1] as f32);
    }
    let error = |(at, (found, expected)): (usize, (f64, f64))| match (found / expected - 1.0).abs() {
        _ if found == expected => 0.0,
        _ if at % 4 >= 2 => f64::EPSILON,
        error if error.is_nan() => f64::INFINITY,
        error => error.max(f64::EPSILON),
    };
    Ok(found.into_iter().zip(expected).enumerate().map(error).fold(0.0, f64::max))
}

/// Gives the status word.
fn evaluate<W: Word>(pipeline: &Pipeline, row: impl Source<W>, output: &mut [W]) -> Result<u32, GpuError> {
    let (outputs, mut status) = (Sink::Rows(vec![output]), [0]);
    pipeline.run(Batch { inputs: &[&row], outputs, status: &mut status, progress: &Progress::default() })?;
    Ok(status[0])
}

struct Row<W, const N: usize>([W; N]);

impl<W: Word, const N: usize> Source<W> for Row<W, N> {
    fn width(&self) -> usize {
        N
    }

    fn fill(&self, _: Range<usize>, out: &mut [W]) {
        out.copy_from_slice(&self.0);
    }
}

fn program() -> Program {
    let mut b = Builder::new(Precision::F32);
    let (input, output) = (b.input(Port::new("in", Ty::Float, &[7])), b.output(Port::new("out", Ty::Float, &[])));
    // Each number comes twice, so that no algebra can cancel it.
    let [zero, nought, one, trips] = [0, 1, 2, 4].map(|at| b.load_at(input, at));
    let infinity = b.div(one, zero);
    let nan = b.mul(infinity, nought);
    // The builder orders operands by age, so this one goes on the other side of the NaN.
    let unit = b.load_at(input, 3);

    let (spread, vanished) = (b.add(nan, unit), b.div(unit, infinity));
    let mut unsound = vec![b.eq(nan, one), b.lt(nan, one), b.le(one, nan), b.le(infinity, one), b.lt(zero, vanished)];
    unsound.extend([infinity, nan, spread].map(|x| b.op(Op::IsFinite, &[x])));

    let mut loose = Vec::new();
    for (op, number) in [(Op::Min, one), (Op::Max, one), (Op::Min, unit), (Op::Max, unit)] {
        let chosen = b.op(op, &[nan, number]);
        loose.push(b.op(Op::Ne, &[chosen, number]));
    }

    let largest = [5, 6].map(|at| b.load_at(input, at));
    let quotient = b.op(Op::Div, &largest);
    let short = vec![b.lt(quotient, one)];

    let count = b.convert(trips, Ty::U32);
    let last = b.fold(count, vec![one], |b, _, x| vec![b.op(Op::Fma, &[x[0], zero, one])]);
    b.store_at(output, 0, last[0]);

    let mut status = b.uint(0);
    for (failures, flag) in [(unsound, UNSOUND), (loose, LOOSE_MIN_MAX), (short, SHORT_DIVISION)] {
        for failed in failures {
            let flagged = b.with(Op::Or, status, flag.into());
            status = b.select(failed, flagged, status);
        }
    }
    b.finish(vec![status])
}
