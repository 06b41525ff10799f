//! The command line's grammar and help.

mod job;
mod solve;
mod words;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
pub use job::{Job, Output, Run};
use manygrad::{Of, Target, TraceOptions};
pub use solve::{Fit, Minimize};
pub use words::Assignment;
use words::{assignment, choice, cotangent, count};

const EXAMPLES: &str = "\
Examples:
  manygrad grad 'x*sin(y)' x=2 y=[0,1,2]
  manygrad fit 'a*exp(-t/tau)' --data y.npy t=t.npy --start 'a=max(data)' --start tau=1 --plot fit.png
  manygrad minimize '(x^2 + y - 11)^2 + (x + y^2 - 7)^2' --starts 1000 --sample x=-5:5 --sample y=-5:5

Exit status: 0 done; 1 results written, but the kernel faulted or a check failed; 2 nothing written.";

/// Write a function once; get its gradient, Hessian, minimum or best fit for a million inputs at once, on any GPU.
#[derive(Parser)]
#[command(name = "manygrad", version, after_help = EXAMPLES)]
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
    #[command(after_help = "Example:\n  manygrad grad decay.wgsl p=p.npy counts=y.npy time=x.npy --wrt p -o out.npz")]
    Grad(Run),
    /// Compute the value, gradient and Hessian
    #[command(after_help = "Example:\n  manygrad hessian '(1-x)^2 + 100*(y-x^2)^2' x=1 y=1")]
    Hessian(Run),
    /// Compute derivatives of orders 0 to N along a direction
    #[command(after_help = "Example:\n  manygrad taylor 'exp(x*y)' x=0 y=2 --along x=1 --order 5")]
    Taylor {
        #[command(flatten)]
        directed: Directed,
        /// The highest order
        #[arg(long, value_name = "N", help_heading = None)]
        order: usize,
    },
    /// Compute the Jacobian times a vector
    #[command(after_help = "Example:\n  manygrad jvp 'x*sin(y)' x=2 y=1 --along x=1 y=0.5")]
    Jvp(Directed),
    /// Compute a vector times the Jacobian
    #[command(after_help = "Example:\n  manygrad vjp 'x*sin(y)' x=2 y=1 --cotangent 3")]
    Vjp {
        /// The vector, shaped like the result. For a struct, give one for each member: value.MEMBER=VALUE
        #[arg(long, required = true, allow_hyphen_values = true, value_name = "VALUE", value_parser = cotangent)]
        cotangent: Vec<Assignment>,
        #[command(flatten)]
        run: Run,
    },
    /// Compute the gradient, and the Hessian times a vector
    #[command(after_help = "Example:\n  manygrad hvp 'x*sin(y)' x=2 y=1 --along y=1")]
    Hvp(Directed),
    /// Fit a model to each curve of a batch
    #[command(after_help = solve::FIT_EXAMPLES)]
    Fit(Fit),
    /// Minimize a kernel from each start of a batch
    #[command(after_help = solve::MINIMIZE_EXAMPLES)]
    Minimize(Minimize),
    /// Compare a device's gradients with the f64 interpreter, and that with finite differences
    #[command(after_help = "Example:\n  manygrad check 'x*sin(y)' x=2 y=[0,1,2] --device gpu")]
    Check {
        #[command(flatten)]
        job: Job,
        #[command(flatten)]
        output: Output,
    },
    /// Show one evaluation as the tree of calls that ran
    #[command(after_help = "Example:\n  manygrad trace 'sqrt(x - 2) + 1' x=1")]
    Trace {
        /// Levels of calls to show. The way to the first NaN is always shown
        #[arg(long, value_name = "N", default_value_t = TraceOptions::default().depth)]
        depth: usize,
        /// Trips of each loop to show
        #[arg(long, value_name = "N", default_value_t = TraceOptions::default().trips)]
        trips: usize,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        job: Job,
    },
    /// Show which source lines reverse mode stores, and the bytes
    #[command(after_help = "Example:\n  manygrad tape steer.wgsl --wrt controls")]
    Tape {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        job: Job,
    },
    /// Write a kernel or its derivative as a shader
    #[command(after_help = "Example:\n  manygrad emit 'a*sin(x)' --of grad --to wgsl --functions-only")]
    Emit(Emit),
    /// Time a kernel
    #[command(after_help = "Example:\n  manygrad bench 'x*sin(y)' x=2 y=[0,1,2] --of grad --batch 1000000")]
    Bench(Bench),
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
pub struct Directed {
    /// The direction in which an input moves. More may follow, for inputs that are given elsewhere
    #[arg(long, required = true, num_args = 1.., value_name = "NAME=VALUE", value_parser = assignment)]
    along: Vec<Assignment>,
    #[command(flatten)]
    pub run: Run,
}

#[derive(Args)]
pub struct Emit {
    #[command(flatten)]
    pub what: What,
    /// The language. ir is the compiler's own, for people to read
    #[arg(long, default_value = "wgsl", value_parser = choice(TARGETS))]
    pub to: Target,
    /// Give a WGSL function to paste into another shader, with no entry point or bindings
    #[arg(long)]
    pub functions_only: bool,
    /// Write to a file, in place of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub job: Job,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub what: What,
    /// The inputs are repeated up to this many evaluations
    #[arg(long, value_name = "N", default_value = "65536", value_parser = count::<usize>)]
    pub batch: usize,
    /// For taylor, jvp and hvp: the direction in which an input moves
    #[arg(long, num_args = 1.., value_name = "NAME=VALUE", value_parser = assignment)]
    #[arg(required_if_eq_any = [("of", "taylor"), ("of", "jvp"), ("of", "hvp")])]
    along: Vec<Assignment>,
    /// For vjp: the vector, shaped like the result
    #[arg(long, allow_hyphen_values = true, value_name = "VALUE", value_parser = cotangent)]
    #[arg(required_if_eq("of", "vjp"))]
    pub cotangent: Vec<Assignment>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub job: Job,
}

#[derive(Args)]
pub struct What {
    /// What to compute
    #[arg(long, default_value = "grad")]
    of: Kind,
    /// For taylor: the highest order
    #[arg(long, value_name = "N", required_if_eq("of", "taylor"))]
    order: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Eval,
    Grad,
    Hessian,
    Taylor,
    Jvp,
    Vjp,
    Hvp,
}

impl What {
    pub fn of(&self) -> Of {
        match self.of {
            Kind::Eval => Of::Eval,
            Kind::Grad => Of::Grad,
            Kind::Hessian => Of::Hessian,
            Kind::Taylor => Of::Taylor(self.order.expect("taylor requires an order")),
            Kind::Jvp => Of::Jvp,
            Kind::Vjp => Of::Vjp,
            Kind::Hvp => Of::Hvp,
        }
    }
}

const TARGETS: &[(&str, Target)] = &[
    ("wgsl", Target::Wgsl),
    ("spirv", Target::Spirv),
    ("msl", Target::Msl),
    ("hlsl", Target::Hlsl),
    ("ir", Target::Ir),
];
