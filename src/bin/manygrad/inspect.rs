//! The commands that look inside: trace, tape, emit and devices.

use std::io::{self, IsTerminal, Write};

use manygrad::io::Destination;
use manygrad::{AdapterInfo, Call, Target, TraceOptions};
use serde_json::{Value, json};

use crate::args::{Emit, Job};
use crate::inputs::{Values, open_kernel};
use crate::{Outcome, Result, output, print, progress, show, tell};

pub fn trace(job: &Job, keep: TraceOptions, json: bool) -> Result<Outcome> {
    let kernel = open_kernel(job)?;
    let trace = kernel.trace(&Values::of_job(&kernel, job)?.views(), keep, &job.options())?;
    trace.messages.iter().for_each(tell);
    print(|out| if json { writeln!(out, "{}", call_json(&trace.root)) } else { call_tree(out, &trace.root, "", "") })?;
    Ok(Outcome::faulted_if(trace.status.is_fault()))
}

fn call_json(call: &Call) -> Value {
    let numbers = |items: &Vec<f64>| if let [one] = items[..] { json!(one) } else { json!(items) };
    json!({
        "call": call.call,
        "line": call.line,
        "args": call.args.iter().map(numbers).collect::<Value>(),
        "value": numbers(&call.value),
        "children": call.children.iter().map(call_json).collect::<Value>(),
        "omitted": call.omitted,
        "first_nan": call.first_nan,
    })
}

/// `branch` starts the call's own line, and `stem` those of its children.
fn call_tree(out: &mut dyn Write, call: &Call, branch: &str, stem: &str) -> io::Result<()> {
    let shown = |items: &Vec<f64>| if items.is_empty() { "[…]".into() } else { show::list(items, 6) };
    let args: Vec<String> = call.args.iter().map(shown).collect();
    let is_operator = !call.call.starts_with(|letter: char| letter.is_alphabetic() || letter == '_');
    let text = match (&call.call[..], &args[..]) {
        ("loop", []) => format!("loop of {}", show::counted(call.value.iter().sum::<f64>() as usize, "trip")),
        ("trip", [number]) if call.value.is_empty() => format!("trip {number}"),
        (sign, [left, right]) if is_operator => format!("{left} {sign} {right} = {}", shown(&call.value)),
        (name, _) if call.value.is_empty() => format!("{name}({})", args.join(", ")),
        (name, _) => format!("{name}({}) = {}", args.join(", "), shown(&call.value)),
    };
    let is_origin = call.first_nan && !call.children.iter().any(|child| child.first_nan);
    writeln!(out, "{:>5}  {branch}{text}{}", call.line, if is_origin { "   <- the first NaN" } else { "" })?;
    for (index, child) in call.children.iter().enumerate() {
        let is_last = index + 1 == call.children.len() && call.omitted == 0;
        let (branch, rest) = if is_last { ("└ ", "  ") } else { ("├ ", "│ ") };
        call_tree(out, child, &format!("{stem}{branch}"), &format!("{stem}{rest}"))?;
    }
    if call.omitted > 0 {
        let option = if call.call == "loop" && !call.children.is_empty() { "--trips" } else { "--depth" };
        writeln!(out, "       {stem}└ … {} more (raise {option})", show::count(call.omitted))?;
    }
    Ok(())
}

pub fn tape(job: &Job, json: bool) -> Result<Outcome> {
    let tape = open_kernel(job)?.tape(&job.options())?;
    print(|out| {
        if json {
            let lines =
                tape.lines.iter().map(|line| json!({"line": line.line, "bytes": line.bytes, "source": line.source}));
            return writeln!(
                out,
                "{}",
                json!({"bytes_per_evaluation": tape.bytes_per_evaluation, "lines": lines.collect::<Value>()})
            );
        }
        match tape.bytes_per_evaluation {
            Some(bytes) => {
                writeln!(out, "Reverse mode stores {} for each evaluation.", show::counted(bytes as usize, "byte"))?
            }
            None => writeln!(out, "The data decides how much reverse mode stores.")?,
        }
        let size = |bytes: Option<u64>| bytes.map_or("varies".into(), |bytes| show::counted(bytes as usize, "byte"));
        let rows =
            tape.lines.iter().map(|line| vec![format!("line {}", line.line), size(line.bytes), line.source.clone()]);
        show::columns(out, &rows.collect::<Vec<_>>(), true)
    })?;
    Ok(Outcome::Done)
}

pub fn emit(args: &Emit) -> Result<Outcome> {
    let (kernel, of, options) = (open_kernel(&args.job)?, args.what.of(), args.job.options());
    let file = args.output.as_deref().map(Destination::new).transpose()?;
    if let Some((name, _)) = args.job.inputs.first() {
        return Err(format!("a shader reads `{name}` when it runs; leave it out, or fix a const with --define").into());
    }
    let shader = match args.to {
        Target::Wgsl if args.functions_only => kernel.emit_functions(of, &options)?.into_bytes(),
        _ if args.functions_only => return Err("--functions-only gives WGSL; leave it out, or use --to wgsl".into()),
        Target::Spirv if file.is_none() && io::stdout().is_terminal() => {
            return Err("SPIR-V is not text; write it to a file with -o".into());
        }
        target => kernel.emit(of, target, &options)?,
    };
    progress::set_writing(file.is_some());
    match file {
        Some(file) => output::commit(vec![file.stage(|out| out.write_all(&shader))?])?,
        None => print(|out| out.write_all(&shader))?,
    }
    Ok(Outcome::Done)
}

pub fn devices(json: bool) -> Result<Outcome> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let driver = show::counted(threads, "thread");
    let cpu = AdapterInfo { name: "cpu".into(), backend: "cpu".into(), driver, software: false, f64: true };
    let all: Vec<AdapterInfo> = [cpu].into_iter().chain(manygrad::adapters()).collect();
    if all.len() == 1 {
        tell("There is no GPU adapter. To use one, install its Vulkan, Metal or DirectX 12 driver.");
    }
    print(|out| {
        if json {
            let object = |it: &AdapterInfo| json!({"name": it.name, "backend": it.backend, "software": it.software, "f64": it.f64, "driver": it.driver});
            return writeln!(out, "{}", all.iter().map(object).collect::<Value>());
        }
        let row = |it: &AdapterInfo| {
            let backend = if it.software { format!("{} (software)", it.backend) } else { it.backend.clone() };
            vec![it.name.clone(), backend, if it.f64 { "f32, f64" } else { "f32" }.into(), it.driver.clone()]
        };
        let header = ["device", "back end", "precision", "driver"].map(String::from).to_vec();
        show::columns(out, &[header].into_iter().chain(all.iter().map(row)).collect::<Vec<_>>(), true)
    })?;
    Ok(Outcome::Done)
}
