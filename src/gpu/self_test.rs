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
}

/// With more for each workgroup, a core with 100 KiB would run too few threads to keep its memory busy.
const TILE_BYTES: usize = 24 << 10;

const UNSOUND: u32 = 1;
const LOOSE_MIN_MAX: u32 = 2;
/// More trips than lavapipe 22 allows.
const LONG: f32 = 70_000.0;

pub fn run(gpu: &Arc<Gpu>) -> Result<Report, GpuError> {
    let pipeline = Pipeline::new(gpu, &program())?;
    let status_after = |trips: f32| evaluate(&pipeline, Row([0.0, 0.0, 1.0, 1.0, trips]), &mut [0.0]);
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
    };
    // Software drivers use the CPU's own arithmetic.
    let f64 = gpu.info().f64 && (gpu.info().software || has_true_f64(gpu).unwrap_or(false));
    Ok(Report { sound: short & !LOOSE_MIN_MAX == 0, quirks, f64 })
}

/// Vulkan asks no more of an `f64` quotient or root than of an `f32` one, and cards have instructions that give no more.
fn has_true_f64(gpu: &Arc<Gpu>) -> Result<bool, GpuError> {
    let (x, y): (f64, f64) = (3.3e200, 7.7e-50);
    let expected = [x / y, x.sqrt(), y.sqrt()];
    let mut b = Builder::new(Precision::F64);
    let (input, output) = (b.input(Port::new("in", Ty::Float, &[2])), b.output(Port::new("out", Ty::Float, &[3])));
    let operands = [0, 1].map(|at| b.load_at(input, at));
    let results = [b.op(Op::Div, &operands), b.op(Op::Sqrt, &operands[..1]), b.op(Op::Sqrt, &operands[1..])];
    results.into_iter().enumerate().for_each(|(at, result)| b.store_at(output, at, result));
    let (ok, mut found) = (b.uint(0), [0.0; 3]);
    evaluate(&Pipeline::new(gpu, &b.finish(vec![ok]))?, Row([x, y]), &mut found)?;
    #[cfg(test)]
    if super::fault::is(super::fault::Fault::LooseF64) {
        found[2] = f64::from(found[2] as f32);
    }
    Ok(found.iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() <= 4.0 * f64::EPSILON))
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
    let (input, output) = (b.input(Port::new("in", Ty::Float, &[5])), b.output(Port::new("out", Ty::Float, &[])));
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

    let count = b.convert(trips, Ty::U32);
    let last = b.fold(count, vec![one], |b, _, x| vec![b.op(Op::Fma, &[x[0], zero, one])]);
    b.store_at(output, 0, last[0]);

    let mut status = b.uint(0);
    for (failures, flag) in [(unsound, UNSOUND), (loose, LOOSE_MIN_MAX)] {
        for failed in failures {
            let flagged = b.with(Op::Or, status, flag.into());
            status = b.select(failed, flagged, status);
        }
    }
    b.finish(vec![status])
}
