//! Timing a kernel.

use std::time::Instant;

use super::bind::{Bound, Inputs};
use super::error::{Result, refuse};
use super::job::Executable;
use super::memory::zeros;
use super::run::{place, shaped};
use super::{Compiled, Kernel, Of, Options};
use crate::ir::{Precision, Sink, Source, Ty, Word};
use crate::{Array, Element};

/// The rates of one kernel on one device.
#[derive(Clone, Debug)]
pub struct Bench {
    /// Evaluations a second, with the inputs and results staying on the device.
    pub resident_per_s: f64,
    /// Evaluations a second, from arrays on the host to new arrays on the host.
    pub host_per_s: f64,
    /// Seconds to compile for the device, or less if the kernel has run with these options before.
    pub compile_s: f64,
    /// `cpu`, or the adapter's name.
    pub device: String,
}

/// The least time of a few runs: at least 3, and as many as fit in a third of a second.
fn best_time(mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    let (began, mut best, mut runs) = (Instant::now(), f64::INFINITY, 0);
    while runs < 3 || began.elapsed().as_secs_f64() < 0.33 {
        let start = Instant::now();
        run()?;
        (best, runs) = (best.min(start.elapsed().as_secs_f64()), runs + 1);
    }
    Ok(best)
}

impl Kernel {
    /// Times `of` on the inputs' batch, repeated or cut to `batch` evaluations.
    pub fn bench(&self, of: Of, inputs: &Inputs, batch: usize, options: &Options) -> Result<Bench> {
        let start = Instant::now();
        let compiled = self.compiled(of, options)?;
        let front_s = start.elapsed().as_secs_f64();
        let bench = match compiled.job.program.precision {
            Precision::F32 => self.bench_compiled::<f32>(&compiled, of, inputs, batch, options)?,
            Precision::F64 => self.bench_compiled::<f64>(&compiled, of, inputs, batch, options)?,
        };
        Ok(Bench { compile_s: front_s + bench.compile_s, ..bench })
    }

    /// [`Kernel::bench`] with the vector that `of` takes, as in [`Kernel::run_with`].
    pub fn bench_with(
        &self,
        of: Of,
        inputs: &Inputs,
        vector: &Inputs,
        batch: usize,
        options: &Options,
    ) -> Result<Bench> {
        self.with_vector(of, inputs, vector, options, |inputs, options| self.bench(of, inputs, batch, options))
    }

    fn bench_compiled<W: Word + Element>(
        &self,
        compiled: &Compiled,
        of: Of,
        inputs: &Inputs,
        rows: usize,
        options: &Options,
    ) -> Result<Bench> {
        let (Compiled { job, fallbacks }, ports) = (compiled, &compiled.job.program.inputs);
        let given = Bound::new(ports, fallbacks, inputs)?;
        if rows == 0 || given.rows() == 0 {
            refuse!("there is nothing to time in an empty batch");
        }
        let mut repeated: Vec<(&str, Array)> = Vec::new();
        for (port, (source, shared)) in ports.iter().zip(&given.ports) {
            let Some((name, array)) = inputs.iter().find(|input| input.0 == port.name) else { continue };
            if *shared {
                repeated.push((name, array.view()));
                continue;
            }
            let mut words = zeros::<W>(rows, port.width())?;
            words.chunks_mut(given.rows() * port.width()).for_each(|run| source.fill(0..run.len() / port.width(), run));
            let words = shaped(&[&[rows], &port.shape], words);
            repeated.push((
                name,
                if port.ty == Ty::Float { words.into() } else { words.mapv(|it| it.decode(port.ty).to_f64()).into() },
            ));
        }

        let bound = Bound::new(ports, fallbacks, &repeated)?;
        let (feed, mut placement) = (bound.feed::<W>(), place(job, &bound, options)?);
        let start = Instant::now();
        let executable = job.executable(&placement.backend, false, &feed)?;
        let compile_s = start.elapsed().as_secs_f64();

        let mut settled = true;
        let host_s = best_time(|| {
            let results = self.run(of, &repeated, options)?;
            settled = results.finished_on_cpu == 0;
            Ok(())
        })?;
        let resident_per_s = match &*executable {
            Executable::Pipeline(..) if !settled => {
                refuse!("{} cannot finish these evaluations; time them on the CPU", placement.name())
            }
            Executable::Pipeline(pipeline) => pipeline.resident_rate(&feed.sources, bound.rows())?,
            _ => {
                let mut outputs =
                    job.outputs().iter().map(|port| zeros::<W>(rows, port.width())).collect::<Result<Vec<_>>>()?;
                let mut status = zeros(rows, 1)?;
                let run = || {
                    let sink = Sink::Rows(outputs.iter_mut().map(Vec::as_mut_slice).collect());
                    job.run(&mut placement, &feed, sink, &mut status, &options.progress.quiet()).map(drop)
                };
                rows as f64 / best_time(run)?
            }
        };
        Ok(Bench { resident_per_s, host_per_s: rows as f64 / host_s, compile_s, device: placement.name() })
    }
}
