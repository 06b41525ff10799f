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
}

const UNSOUND: u32 = 1;
const LOOSE_MIN_MAX: u32 = 2;
/// More trips than lavapipe 22 allows.
const LONG: f32 = 70_000.0;

pub fn run(gpu: &Arc<Gpu>) -> Result<Report, GpuError> {
    let pipeline = Pipeline::new(gpu, &program())?;
    let status_after = |trips: f32| {
        let (row, mut output, mut status) = (Row([0.0, 0.0, 1.0, 1.0, trips]), [0.0], [0]);
        let outputs = Sink::Rows(vec![&mut output[..]]);
        pipeline.run(Batch { inputs: &[&row], outputs, status: &mut status, progress: &Progress::default() })?;
        Ok::<_, GpuError>(status[0])
    };
    let (short, long) = (status_after(0.0)?, status_after(LONG)?);
    let quirks = Quirks { loose_min_max: short & LOOSE_MIN_MAX != 0, cuts_loops: long == UNFINISHED };
    Ok(Report { sound: short & !LOOSE_MIN_MAX == 0, quirks })
}

struct Row([f32; 5]);

impl Source<f32> for Row {
    fn width(&self) -> usize {
        self.0.len()
    }

    fn fill(&self, _: Range<usize>, out: &mut [f32]) {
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
