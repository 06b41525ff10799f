//! The commands that run a kernel over a batch: eval, grad, hessian, taylor, check and bench.

use manygrad::{Difference, Inputs, Kernel, Of, Options, Results, Status};
use serde_json::json;

use crate::args::{Assignment, Job, Run};
use crate::inputs::{Values, open_kernel};
use crate::output::{Outputs, Report};
use crate::progress::watch;
use crate::{Outcome, Result, plot, print, show, tell};

/// A run whose words have been checked and whose files have been read.
struct Ready<'a> {
    run: &'a Run,
    kernel: Kernel,
    values: Values,
    options: Options,
    outputs: Outputs,
}

impl<'a> Ready<'a> {
    fn new(run: &'a Run) -> Result<Self> {
        let (kernel, outputs) = (open_kernel(&run.job)?, Outputs::new(&run.output)?);
        let values = Values::of_job(&kernel, &run.job)?;
        Ok(Self { run, kernel, values, options: Options { sum: run.sum, ..run.job.options() }, outputs })
    }

    fn figure(&self, report: &Report, inputs: &Inputs) -> Result<plot::Figure> {
        Ok(plot::evaluations(&self.run.job.kernel, report, inputs))
    }

    fn finish(&self, results: &Results) -> Result<Outcome> {
        let report = Report::new(results, self.run.sum);
        let is_plain = self.run.output.json || results.status.ndim() == 0;
        if !is_plain || results.status.iter().any(|&status| status != Status::Ok) {
            tell(report.summary("evaluation"));
        }
        self.outputs.deliver(&report, |out| show::results(out, &report), || self.figure(&report, &self.values.views()))
    }
}

pub fn derive(of: Of, run: &Run) -> Result<Outcome> {
    let ready = Ready::new(run)?;
    ready.finish(&watch("running", || ready.kernel.run(of, &ready.values.views(), &ready.options))?)
}

/// `along` has the words after each `--along`. The first is a direction, and so is any other whose input is given.
pub fn taylor(mut run: Run, along: impl Iterator<Item = Vec<Assignment>>, order: usize) -> Result<Outcome> {
    let mut directions: Vec<Assignment> = Vec::new();
    for (index, word) in along.flat_map(|words| words.into_iter().enumerate()) {
        let has = |words: &[Assignment]| words.iter().any(|other| other.0 == word.0);
        let is_given = has(&run.job.inputs) || run.job.table.is_some();
        if index == 0 || (is_given && !has(&directions)) { directions.push(word) } else { run.job.inputs.push(word) }
    }
    let ready = Ready::new(&run)?;
    let along = Values::read(&ready.kernel, &directions)?;
    ready.finish(&watch("running", || {
        ready.kernel.taylor(&ready.values.views(), &along.views(), order, &ready.options)
    })?)
}

pub fn check(run: &Run) -> Result<Outcome> {
    let ready = Ready::new(run)?;
    let inputs = ready.values.views();
    let check = watch("checking", || ready.kernel.check(&inputs, &ready.options))?;
    let mut report = Report::new(&check.results, false);
    report.extra.extend([
        ("passed", check.passed().into()),
        ("compared", check.compared.into()),
        ("device_error", check.device.error.into()),
        ("finite_difference_error", check.finite_differences.error.into()),
    ]);
    let verdict = |what: &str, difference: &Difference| {
        let (error, tolerance) = (show::rounded(difference.error, 2), show::number(difference.tolerance));
        let figures = format!("worst relative difference {error}, allowed {tolerance}");
        if difference.passed() {
            return format!("ok      {what}: {figures}");
        }
        let Difference { result, evaluation, element, found, expected, .. } = difference;
        let (found, expected) = (show::number(*found), show::number(*expected));
        format!(
            "FAILED  {what}: {figures}\n        {result}, element {element} of evaluation {evaluation}, is {found} against {expected}"
        )
    };
    let compared = show::counted(check.compared, "evaluation");
    let verdicts = [
        verdict(&format!("{} against the f64 interpreter, {compared}", check.results.device), &check.device),
        verdict("the interpreter against finite differences", &check.finite_differences),
    ]
    .join("\n");
    if run.output.json && !check.passed() {
        tell(&verdicts);
    }
    let outcome =
        ready.outputs.deliver(&report, |out| writeln!(out, "{verdicts}"), || ready.figure(&report, &inputs))?;
    Ok(if check.passed() { outcome } else { Outcome::Faulted })
}

pub fn bench(job: &Job, of: Of, batch: usize, json: bool) -> Result<Outcome> {
    let kernel = open_kernel(job)?;
    let values = Values::of_job(&kernel, job)?;
    let bench = kernel.bench(of, &values.views(), batch, &job.options())?;
    let manygrad::Bench { resident_per_s, host_per_s, compile_s, device } = bench;
    print(|out| {
        if json {
            let figures = json!({"resident_per_s": resident_per_s, "host_per_s": host_per_s, "compile_s": compile_s, "device": device});
            return writeln!(out, "{figures}");
        }
        writeln!(out, "device        {device}, {} at a time", show::counted(batch, "evaluation"))?;
        writeln!(out, "resident      {} million a second", show::rounded(resident_per_s / 1e6, 3))?;
        writeln!(out, "host to host  {} million a second", show::rounded(host_per_s / 1e6, 3))?;
        writeln!(out, "compile       {} ms", show::rounded(compile_s * 1e3, 3))
    })?;
    Ok(Outcome::Done)
}
