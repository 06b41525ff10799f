//! Where results go: stdout, a file and a picture.

use std::io::{self, Write};
use std::path::Path;

use manygrad::io::{Cells, Destination, Named, Staged, extension, write_csv, write_json, write_npz};
use manygrad::{Results, Status};
use serde_json::Value;

use crate::plot::Figure;
use crate::progress::{self, PROGRESS};
use crate::{Outcome, Result, args, print, show, tell};

/// A run's results as they are written.
pub struct Report<'a> {
    pub results: &'a Results,
    /// The results' arrays, with their statuses last.
    pub arrays: Vec<Named<'a>>,
    /// Members of the JSON object that are not arrays.
    pub extra: Vec<(&'static str, Value)>,
}

impl<'a> Report<'a> {
    /// `summed` results have no batch axes.
    pub fn new(results: &'a Results, summed: bool) -> Self {
        let batch_axes = results.status.ndim();
        let named = |(name, array): &'a (String, manygrad::Array)| {
            let row_axes = if name.starts_with("minima.") {
                1
            } else if summed {
                0
            } else {
                batch_axes
            };
            Named { name: name.clone(), array: array.view(), cells: Cells::Numbers, row_axes }
        };
        let status = Named {
            name: "status".into(),
            array: results.status.mapv(|status| status as u8).into(),
            cells: Cells::Codes(Status::ALL.iter().map(|status| status.name()).collect()),
            row_axes: batch_axes,
        };
        let extra =
            vec![("device", results.device.clone().into()), ("finished_on_cpu", results.finished_on_cpu.into())];
        Self { results, arrays: results.arrays.iter().map(named).chain([status]).collect(), extra }
    }

    pub fn batch(&self) -> &[usize] {
        self.results.status.shape()
    }

    /// The arrays with a row for each place in the batch.
    pub fn batched(&self) -> impl Iterator<Item = &Named<'a>> {
        self.arrays.iter().filter(|named| !named.name.starts_with("minima.") && named.row_axes == self.batch().len())
    }

    /// As in `4,096 curves on cpu: 4,090 converged, 6 stalled`.
    pub fn summary(&self, noun: &str) -> String {
        let counts = self.results.status_counts();
        let counts: Vec<String> =
            counts.iter().map(|&(status, count)| format!("{} {status}", show::count(count))).collect();
        let all = format!("{} on {}", show::counted(self.results.status.len(), noun), self.results.device);
        if counts.is_empty() { all } else { format!("{all}: {}", counts.join(", ")) }
    }
}

/// The places for a run's results, checked before the run.
pub struct Outputs {
    json: bool,
    /// Each with whether it is of its binary kind: .npz or .png.
    file: Option<(Destination, bool)>,
    plot: Option<(Destination, bool)>,
}

fn destination(option: &str, path: Option<&Path>, binary: &str, text: &str) -> Result<Option<(Destination, bool)>> {
    let Some(path) = path else { return Ok(None) };
    let kind = extension(path);
    if kind != binary && kind != text {
        return Err(
            format!("{option} {}: end the name in .{binary} or .{text} to choose a format", path.display()).into()
        );
    }
    Ok(Some((Destination::new(path)?, kind == binary)))
}

impl Outputs {
    pub fn new<'a>(output: &args::Output, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        let existing = output.output.as_ref().and_then(|path| path.canonicalize().ok());
        if let Some(input) = inputs.into_iter().find(|it| existing.is_some() && it.canonicalize().ok() == existing) {
            return Err(format!("the results would replace the input {}; give -o another name", input.display()).into());
        }
        Ok(Self {
            json: output.json,
            file: destination("-o", output.output.as_deref(), "npz", "csv")?,
            plot: destination("--plot", output.plot.as_deref(), "png", "svg")?,
        })
    }

    /// Writes everything that was asked for. The files take their names last, so an error leaves none.
    pub fn deliver(
        &self,
        report: &Report,
        table: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        figure: impl FnOnce() -> Result<Figure>,
    ) -> Result<Outcome> {
        report.results.messages.iter().for_each(tell);
        let canvas = self.plot.as_ref().map(|_| figure()).transpose()?.map(|figure| figure.draw());
        progress::set_writing(self.file.is_some() || self.plot.is_some());
        let mut staged = Vec::new();
        if let Some((file, binary)) = &self.file {
            let arrays = &report.arrays;
            let stage = || {
                file.stage(
                    |out| if *binary { write_npz(out, arrays, &PROGRESS) } else { write_csv(out, arrays, &PROGRESS) },
                )
            };
            staged.push(progress::watch("writing", stage)?);
        }
        if let (Some((file, binary)), Some(canvas)) = (&self.plot, canvas) {
            staged.push(file.stage(|out| if *binary { canvas.write_png(out) } else { canvas.write_svg(out) })?);
        }
        print(|out| if self.json { write_json(out, &report.arrays, &report.extra) } else { table(out) })?;
        commit(staged)?;
        Ok(Outcome::faulted_if(report.results.status.iter().any(|status| status.is_fault())))
    }
}

pub fn commit(staged: Vec<Staged>) -> Result<()> {
    if progress::interrupted() {
        return Err(manygrad::Error::Cancelled.into());
    }
    Ok(staged.into_iter().try_for_each(Staged::commit)?)
}
