//! The command line's grammar and help.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use manygrad::{Device, Math, Mode, Of, Options, Precision, TraceOptions};

/// Write a function once; get its gradient, Hessian, minimum or best fit for a million inputs at once, on any GPU.
#[derive(Parser)]
#[command(
    name = "manygrad",
    version,
    after_help = "\
Examples:
  manygrad grad 'x*sin(y)' x=2 y=[0,1,2]
  manygrad fit 'a*exp(-t/tau)' --data y.npy t=t.npy --start 'a=max(data)' --start tau=1 --plot fit.png

Exit status: 0 done; 1 results written, but the kernel faulted or a check failed; 2 nothing written."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compute a kernel's value over a batch
    #[command(after_help = "Example:\n  manygrad eval 'a*exp(-t/tau)' a=2 tau=0.5 t=[0,1,2]")]
    Eval(Run),
    /// Compute the value and gradient, or the Jacobian of a result that is not a scalar
    #[command(
        after_help = "Example:\n  manygrad grad decay.wgsl p=start.npy counts=y.npy time=x.npy --wrt p -o out.npz"
    )]
    Grad(Run),
    /// Compute the value, gradient and Hessian
    #[command(after_help = "Example:\n  manygrad hessian '(1-x)^2 + 100*(y-x^2)^2' x=1 y=1")]
    Hessian(Run),
    /// Compute derivatives of orders 0 to N along a direction
    #[command(after_help = "Example:\n  manygrad taylor 'exp(x*y)' x=0 y=2 --along x=1 --order 5")]
    Taylor {
        #[command(flatten)]
        run: Run,
        /// The direction in which an input moves. More may follow, for inputs that are given elsewhere
        #[arg(long, required = true, num_args = 1.., value_name = "NAME=VALUE", value_parser = assignment)]
        along: Vec<Assignment>,
        /// The highest order
        #[arg(long, value_name = "N")]
        order: usize,
    },
    /// Compare a device's gradients with the f64 interpreter, and that with finite differences
    #[command(after_help = "Example:\n  manygrad check 'x*sin(y)' x=2 y=[0,1,2] --device gpu")]
    Check(Run),
    /// Show one evaluation as the tree of calls that ran
    #[command(after_help = "Example:\n  manygrad trace 'sqrt(x - 2) + 1' x=1")]
    Trace {
        #[command(flatten)]
        job: Job,
        /// Levels of calls to show. The way to the first NaN is always shown
        #[arg(long, value_name = "N", default_value_t = TraceOptions::default().depth)]
        depth: usize,
        /// Trips of each loop to show
        #[arg(long, value_name = "N", default_value_t = TraceOptions::default().trips)]
        trips: usize,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show which source lines reverse mode stores, and the bytes
    #[command(after_help = "Example:\n  manygrad tape steer.wgsl --wrt controls")]
    Tape {
        #[command(flatten)]
        job: Job,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Time a kernel
    #[command(after_help = "Example:\n  manygrad bench 'x*sin(y)' x=2 y=[0,1,2] --of grad --batch 1000000")]
    Bench {
        #[command(flatten)]
        job: Job,
        /// What to compute
        #[arg(long, default_value = "grad", value_parser = choice(OF))]
        of: Of,
        /// The inputs are repeated up to this many evaluations
        #[arg(long, value_name = "N", default_value = "65536", value_parser = count::<usize>)]
        batch: usize,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the CPU and the GPU adapters
    #[command(after_help = "Example:\n  manygrad devices --json")]
    Devices {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example:\n  source <(manygrad completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub job: Job,
    /// Add the results up over the batch, with the same bits on each run
    #[arg(long)]
    pub sum: bool,
    #[command(flatten)]
    pub output: Output,
}

/// A kernel, its inputs, and how to run it.
#[derive(Args)]
pub struct Job {
    /// A .wgsl file, or a formula such as 'a*exp(-t/tau)'
    #[arg(allow_hyphen_values = true, value_parser = kernel)]
    pub kernel: String,
    /// An input: a number, JSON array, FILE.npy, FILE.npz:KEY, FILE.tif or FILE.csv. Files take an index, as in
    /// x.npy[0]. With --table, also a column or a formula of columns
    #[arg(value_name = "NAME=VALUE", value_parser = assignment)]
    pub inputs: Vec<Assignment>,
    /// Take inputs from the columns of the same names
    #[arg(long, value_name = "FILE.csv")]
    pub table: Option<PathBuf>,
    /// The WGSL function [default: the one named like the file, else the only one that nothing calls]
    #[arg(long = "fn", value_name = "NAME", help_heading = "Kernel")]
    pub function: Option<String>,
    /// Replace a WGSL const
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, help_heading = "Kernel")]
    pub define: Vec<Assignment>,
    /// The inputs to differentiate, or `literals` for the source's constants [default: every float parameter]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Kernel")]
    pub wrt: Vec<String>,
    /// auto, cpu, gpu (software adapters included), or part of an adapter's name
    #[arg(long, default_value = "auto", help_heading = "Running")]
    device: Device,
    /// auto is f32, which fit and minimize finish in f64
    #[arg(long, default_value = "auto", value_parser = choice(PRECISIONS), help_heading = "Running")]
    precision: std::option::Option<Precision>,
    /// accurate is within 4 ulp; fast takes the driver's own functions
    #[arg(long, default_value = "accurate", value_parser = choice(MATHS), help_heading = "Running")]
    math: Math,
    /// How gradients are computed; auto takes the cheaper way
    #[arg(long, default_value = "auto", value_parser = choice(MODES), help_heading = "Running")]
    mode: Mode,
    /// The trips of loops allowed to one evaluation
    #[arg(long, value_name = "N", default_value_t = Options::default().max_steps, value_parser = count::<u32>, help_heading = "Running")]
    max_steps: u32,
}

impl Job {
    pub fn options(&self) -> Options {
        Options {
            device: self.device.clone(),
            precision: self.precision,
            math: self.math,
            mode: self.mode,
            wrt: self.wrt.iter().map(|name| name.trim().to_owned()).collect(),
            max_steps: self.max_steps,
            progress: crate::progress::PROGRESS.clone(),
            ..Options::default()
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
pub struct Output {
    /// Print every result as one JSON object, in place of the short table
    #[arg(long)]
    pub json: bool,
    /// Write every result to a .npz or .csv file, whole or not at all
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Draw the run in a .svg or .png file
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
}

const OF: &[(&str, Of)] = &[("eval", Of::Eval), ("grad", Of::Grad), ("hessian", Of::Hessian)];
const PRECISIONS: &[(&str, Option<Precision>)] =
    &[("auto", None), ("f32", Some(Precision::F32)), ("f64", Some(Precision::F64))];
const MATHS: &[(&str, Math)] = &[("accurate", Math::Accurate), ("fast", Math::Fast)];
const MODES: &[(&str, Mode)] = &[("auto", Mode::Auto), ("forward", Mode::Forward), ("reverse", Mode::Reverse)];

fn choice<T: Copy + Send + Sync>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    let find = |name: String| choices.iter().find(|choice| choice.0 == name).expect("the name was checked").1;
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).map(find)
}

/// A name and the text after its `=`.
pub type Assignment = (String, String);

fn assignment(word: &str) -> Result<Assignment, String> {
    let parts = word.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    let hint = "write NAME=VALUE with no spaces, and put quotes around a formula or array that has any";
    parts.filter(|(name, value)| !name.is_empty() && !value.is_empty()).ok_or(hint.into())
}

/// A formula may start with a minus sign, so a misspelt option would otherwise be taken for one.
fn kernel(word: &str) -> Result<String, &'static str> {
    if word.starts_with("--") { Err("there is no such option") } else { Ok(word.to_owned()) }
}

/// A whole number, which may be written like `1e6` or `1_000_000`.
fn count<T: TryFrom<u64>>(word: &str) -> Result<T, &'static str> {
    let number = word.replace('_', "").parse::<f64>().ok().filter(|number| *number == *number as u64 as f64);
    (number.ok_or("write a whole number, such as 1000 or 1e6")? as u64).try_into().map_err(|_| "it is too large")
}
