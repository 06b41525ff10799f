//! The `manygrad` command.

mod args;
mod columns;
mod fit;
mod inputs;
mod inspect;
mod minimize;
mod output;
mod plot;
mod progress;
mod quantity;
mod run;
mod show;
mod summary;

use std::io::{self, Write};
use std::process::ExitCode;

use args::{Cli, Command};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use manygrad::Of;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// How a command ended that wrote its results.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Done = 0,
    /// The kernel faulted, or a check found a difference.
    Faulted = 1,
}

impl Outcome {
    fn faulted_if(faulted: bool) -> Self {
        if faulted { Self::Faulted } else { Self::Done }
    }
}

/// Tells the user something on stderr. Nothing can be done if that is closed.
fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

/// Writes to stdout. A reader that has stopped listening is no error.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to stdout: {error}").into())
        }
        _ => Ok(()),
    }
}

fn execute(command: Command, matches: &ArgMatches) -> Result<Outcome> {
    let along = || {
        let occurrences = matches.subcommand().and_then(|(_, matches)| matches.get_occurrences("along"));
        occurrences.into_iter().flatten().map(|words| words.cloned().collect()).collect()
    };
    match command {
        Command::Eval(run) => run::derive(Of::Eval, run, Vec::new()),
        Command::Grad(run) => run::derive(Of::Grad, run, Vec::new()),
        Command::Hessian(run) => run::derive(Of::Hessian, run, Vec::new()),
        Command::Taylor { directed, order } => run::derive(Of::Taylor(order), directed.run, along()),
        Command::Jvp(directed) => run::derive(Of::Jvp, directed.run, along()),
        Command::Hvp(directed) => run::derive(Of::Hvp, directed.run, along()),
        Command::Vjp { run, cotangent } => {
            run::derive(Of::Vjp, run, cotangent.into_iter().map(|it| vec![it]).collect())
        }
        Command::Fit(args) => fit::run(&args),
        Command::Minimize(args) => minimize::run(&args),
        Command::Check { job, output } => run::check(&job, &output),
        Command::Bench(args) => run::bench(args, along()),
        Command::Emit(args) => inspect::emit(&args),
        Command::Trace { job, depth, trips, json } => {
            inspect::trace(&job, manygrad::TraceOptions { depth, trips }, json)
        }
        Command::Tape { job, json } => inspect::tape(&job, json),
        Command::Devices { json } => inspect::devices(json),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "manygrad", &mut script);
            print(|out| out.write_all(&script)).map(|()| Outcome::Done)
        }
    }
}

/// Mesa's device-selection layer looks for a desktop, and prints errors where there is none, as on a server.
fn quiet_mesa() {
    let is_set = |name| std::env::var_os(name).is_some();
    if cfg!(target_os = "linux") && !["XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"].into_iter().any(is_set) {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
}

fn main() -> ExitCode {
    quiet_mesa();
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    progress::catch_interrupts();
    match execute(cli.command, &matches) {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(_) if progress::interrupted() => progress::exit_interrupted(),
        Err(error) => {
            tell(format_args!("error: {error}"));
            ExitCode::from(2)
        }
    }
}
