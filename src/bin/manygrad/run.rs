//! The commands that run a kernel over a batch: eval, its derivatives, check and bench.

use manygrad::io::Pages;
use manygrad::{Difference, Kernel, Of, Options, Status};
use serde_json::json;

use crate::args::{self, Assignment, Job, Output, Run};
use crate::columns::Wanted;
use crate::inputs::{Sources, Values, open_kernel, port};
use crate::output::{Outputs, Report};
use crate::progress::watch;
use crate::{Outcome, Result, plot, print, show, tell};

/// The words after each `--along` or `--cotangent`.
type Vectors = Vec<Vec<Assignment>>;

/// Reads a job's inputs and its vector. Of the words after an option, the first belongs to the vector, and so does any
/// other whose input has a value without it. The rest are inputs.
fn read(kernel: &Kernel, job: &mut Job, words: Vectors) -> Result<(Values, Values)> {
    let mut vector: Vec<Assignment> = Vec::new();
    for (index, word) in words.into_iter().flat_map(|words| words.into_iter().enumerate()) {
        let has = |words: &[Assignment]| words.iter().any(|other| other.0 == word.0);
        let is_given = has(&job.inputs) || job.table.is_some() || port(kernel, &word.0).is_some_and(|it| it.shared);
        if index == 0 || (is_given && !has(&vector)) { vector.push(word) } else { job.inputs.push(word) }
    }
    watch("reading", || {
        let wanted = Wanted { expressions: vector.iter().map(|word| &word.1[..]).collect(), ..Wanted::default() };
        let sources = Sources::open(kernel, job, wanted)?;
        Ok((sources.inputs(Pages::Last)?, sources.read_all(&vector, Pages::Last)?))
    })
}

pub fn derive(of: Of, mut run: Run, vector: Vectors) -> Result<Outcome> {
    let (kernel, outputs) = (open_kernel(&run.job)?, Outputs::new(&run.output, run.job.files())?);
    let (inputs, vector) = read(&kernel, &mut run.job, vector)?;
    let (inputs, options) = (inputs.views(), Options { sum: run.sum, ..run.job.options() });
    let results = watch("running", || kernel.run_with(of, &inputs, &vector.views(), &options))?;
    let report = Report::new(&results, run.sum);
    let is_plain = run.output.json || results.status.ndim() == 0;
    if !is_plain || results.status.iter().any(|&status| status != Status::Ok) {
        tell(report.summary("evaluation"));
    }
    let figure = || Ok(plot::evaluations(&run.job.kernel, &report, &inputs));
    outputs.deliver(&report, |out| show::results(out, &report), figure)
}

pub fn check(job: &Job, output: &Output) -> Result<Outcome> {
    let (kernel, outputs) = (open_kernel(job)?, Outputs::new(output, job.files())?);
    let values = watch("reading", || Values::of_job(&kernel, job))?;
    let inputs = values.views();
    let check = watch("checking", || kernel.check(&inputs, &job.options()))?;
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
    if output.json && !check.passed() {
        tell(&verdicts);
    }
    let figure = || Ok(plot::evaluations(&job.kernel, &report, &inputs));
    let outcome = outputs.deliver(&report, |out| writeln!(out, "{verdicts}"), figure)?;
    Ok(if check.passed() { outcome } else { Outcome::Faulted })
}

pub fn bench(args: args::Bench, along: Vectors) -> Result<Outcome> {
    let args::Bench { what, batch, cotangent, json, mut job, .. } = args;
    let kernel = open_kernel(&job)?;
    let (inputs, vector) =
        read(&kernel, &mut job, along.into_iter().chain(cotangent.into_iter().map(|it| vec![it])).collect())?;
    let bench = kernel.bench_with(what.of(), &inputs.views(), &vector.views(), batch, &job.options())?;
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
