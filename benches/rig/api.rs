//! Jobs that call manygrad's Rust API, from arrays on the host to new arrays on the host.

use std::fs::File;
use std::io::BufWriter;

use manygrad::io::{Cells, Loaded, Named, write_npz};
use manygrad::{
    Array, Fit, Kernel, Math, Minimize, Mode, Of, Options, Parameter, Precision, Results, Start, WgslOptions,
};

use crate::{Job, Request, Result, timed};

type Arrays = Vec<(String, Loaded)>;
type Call = Box<dyn Fn(&Kernel) -> manygrad::Result<Results>>;

/// The job, and the seconds from the kernel's source to its first results.
pub fn job(request: &Request) -> Result<(Job, f64)> {
    let (call, source) = (call(request)?, request.text("kernel")?);
    let ((kernel, results), seconds) = timed(|| {
        let is_file = source.ends_with(".wgsl");
        let kernel = if is_file { Kernel::open(source, &WgslOptions::default()) } else { Kernel::formula(source) }?;
        Ok((kernel.clone(), call(&kernel)?))
    })?;
    let status = ("status".to_owned(), results.status.mapv(|status| status as u8).into());
    save(request, results.arrays.into_iter().chain([status]))?;
    Ok((Box::new(move || Ok(timed(|| Ok(call(&kernel).map(drop)?))?.1)), seconds))
}

/// Writes the request's `answers`.
pub fn save(request: &Request, arrays: impl IntoIterator<Item = (String, Array<'static>)>) -> Result<()> {
    let named = |(name, array)| Named { name, array, cells: Cells::Numbers, row_axes: 0 };
    let arrays: Vec<Named> = arrays.into_iter().map(named).collect();
    Ok(write_npz(BufWriter::new(File::create(request.text("answers")?)?), &arrays, &Default::default())?)
}

fn options(request: &Request) -> Options {
    let text = |key| request.text(key).unwrap_or("auto");
    let names = request.0["wrt"].as_array().into_iter().flatten().filter_map(|name| name.as_str());
    Options {
        precision: [("f32", Precision::F32), ("f64", Precision::F64)]
            .into_iter()
            .find_map(|(name, precision)| (name == text("precision")).then_some(precision)),
        math: if text("math") == "fast" { Math::Fast } else { Math::Accurate },
        mode: match text("mode") {
            "forward" => Mode::Forward,
            "reverse" => Mode::Reverse,
            _ => Mode::Auto,
        },
        ..Options::on(text("device").into()).wrt(names)
    }
}

fn views(arrays: &Arrays) -> Vec<(&str, Array<'_>)> {
    arrays.iter().map(|(name, array)| (&name[..], array.view())).collect()
}

fn call(request: &Request) -> Result<Call> {
    let (inputs, along, options) = (request.arrays("inputs")?, request.arrays("along")?, options(request));
    let of = match request.text("kind")? {
        "eval" => Of::Eval,
        "grad" => Of::Grad,
        "hessian" => Of::Hessian,
        "hvp" => return Ok(Box::new(move |kernel| kernel.hvp(&views(&inputs), &views(&along), &options))),
        "taylor" => {
            let order = request.number("order")? as usize;
            return Ok(Box::new(move |kernel| kernel.taylor(&views(&inputs), &views(&along), order, &options)));
        }
        "minimize" => return Ok(Box::new(move |kernel| kernel.minimize(&Minimize::new(views(&inputs)), &options))),
        "fit" => return fit(request, inputs, options),
        other => return Err(format!("there is no kind of job named {other}").into()),
    };
    Ok(Box::new(move |kernel| kernel.run(of, &views(&inputs), &options)))
}

fn fit(request: &Request, inputs: Arrays, options: Options) -> Result<Call> {
    let [data, start, lower, upper] = ["data", "start", "lower", "upper"].map(|key| request.arrays(key));
    let (data, start, bounds) = (data?, start?, [lower?, upper?]);
    let (loss, tolerance) = (request.text("loss").unwrap_or("squares").parse()?, request.0["tolerance"].as_f64());
    Ok(Box::new(move |kernel| {
        let parameters = start.iter().map(|(name, values)| {
            let [lower, upper] = bounds.each_ref().map(|side| Some(side.iter().find(|it| it.0 == *name)?.1.view()));
            Parameter { name: name.clone(), start: Start::Values(values.view()), lower, upper }
        });
        let fit = Fit::new(data[0].1.view(), parameters.collect(), views(&inputs));
        kernel.fit(&Fit { loss, tolerance, ..fit }, &options)
    }))
}
