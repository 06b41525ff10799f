//! The options of fit and minimize.

use clap::Args;
use manygrad::{Loss, Method};

use super::job::{Job, Output};
use super::words::{Assignment, assignment, choice, count, expression};

pub const FIT_EXAMPLES: &str = "\
The model predicts one point. Its parameters are the inputs that have a --start; give the others values.

Examples:
  manygrad fit 'a*exp(-t/tau)' --data [8.1,3.9,2,1] t=[0,1,2,3] --start 'a=max(data)' --start tau=1
  manygrad fit 'a*exp(-t/tau) + c' --data stack.tif t=t.csv --loss poisson --mask 'sum(data) > 1000' \\
      --start 'a=max(data)' --start tau=2 --start c=1 --bounds tau=0.1:10 --bounds c=0: --plot maps.png
  manygrad fit 'top*dose/(half + dose)' --table long.csv --data signal --group plate,well \\
      --start 'top=max(data)' --start 'half=mean(dose)' -o fits.csv";

pub const MINIMIZE_EXAMPLES: &str = "\
The unknowns are the inputs in --wrt, and the others are each problem's data. An unknown's value is its start.

Examples:
  manygrad minimize '(1-x)^2 + 100*(y-x^2)^2' x=-1.2 y=1 --bounds x=-2:0.5
  manygrad minimize cluster.wgsl --starts 4096 --sample position=-1.2:1.2 --seed 1 --plot minima.png";

#[derive(Args)]
pub struct Fit {
    /// The curves, with their points along the last axis or on the pages of a TIFF stack. With --table, a column or a
    /// formula of columns
    #[arg(long, allow_hyphen_values = true, value_name = "VALUE", value_parser = expression)]
    pub data: String,
    /// A parameter and its start: a value, or a formula in which min, max, mean and sum reduce over the curve's points
    #[arg(long, required = true, value_name = "NAME=VALUE", value_parser = assignment)]
    pub start: Vec<Assignment>,
    /// A parameter's range. Each side is written like a start, or is left empty to be open
    #[arg(long, value_name = "NAME=LOW:HIGH", value_parser = assignment)]
    pub bounds: Vec<Assignment>,
    /// The columns of --table that tell which curve a row belongs to
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "table")]
    pub group: Vec<String>,
    /// squares, poisson, huber:SCALE or cauchy:SCALE
    #[arg(long, default_value = "squares")]
    pub loss: Loss,
    /// Each point's standard deviation: a value, a column, or a formula such as 'sqrt(data + 1)'
    #[arg(long, allow_hyphen_values = true, value_name = "VALUE", value_parser = expression)]
    pub sigma: Option<String>,
    /// 1/sigma², in place of --sigma. A point of weight 0 is left out
    #[arg(long, allow_hyphen_values = true, value_name = "VALUE", value_parser = expression)]
    pub weights: Option<String>,
    /// Take the sigmas for the true noise, and do not scale standard errors by the residuals
    #[arg(long)]
    pub absolute_sigma: bool,
    /// Which curves to fit: a value, or a formula such as 'sum(data) > 1000'
    #[arg(long, allow_hyphen_values = true, value_name = "VALUE", value_parser = expression)]
    pub mask: Option<String>,
    /// How many of the data's last axes run over a curve's points: 2 for image patches
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "table")]
    pub point_axes: usize,
    /// The most steps of one fit
    #[arg(long, value_name = "N", default_value_t = manygrad::Fit::new(0.0, Vec::new(), Vec::new()).max_iterations, value_parser = count::<u32>)]
    pub max_iterations: u32,
    /// The step still to go at which a fit has converged, in standard errors
    #[arg(long, allow_negative_numbers = true, value_name = "X")]
    pub tolerance: Option<f64>,
    /// Also try this many starts around the given one, and keep the best fit
    #[arg(long, value_name = "N", default_value = "0", value_parser = count::<u32>)]
    pub restarts: u32,
    /// Also give the covariance of the parameters, in the order of --start
    #[arg(long, help_heading = "Results")]
    pub covariance: bool,
    /// Also give the data less the model
    #[arg(long, help_heading = "Results")]
    pub residuals: bool,
    /// Also give and draw derived.NAME, a formula of the fitted parameters
    #[arg(long, value_name = "NAME=FORMULA", value_parser = assignment, help_heading = "Results")]
    pub derive: Vec<Assignment>,
    #[command(flatten)]
    pub job: Job,
    #[command(flatten)]
    pub output: Output,
}

impl Fit {
    /// The words that give something for each point, besides the model's inputs.
    pub fn of_points(&self) -> impl Iterator<Item = &str> {
        [&self.data].into_iter().chain(&self.sigma).chain(&self.weights).map(String::as_str)
    }
}

#[derive(Args)]
pub struct Minimize {
    /// Draw an unknown's starts from a range. Each side is a value
    #[arg(long, value_name = "NAME=LOW:HIGH", value_parser = assignment)]
    pub sample: Vec<Assignment>,
    /// How many starts to draw for each problem [default: 256]. An unknown with no value or --sample is drawn from its bounds
    #[arg(long, value_name = "N", value_parser = count::<usize>)]
    pub starts: Option<usize>,
    /// The same seed draws the same starts on every device
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// An unknown's range. Each side is a value, or is left empty to be open
    #[arg(long, value_name = "NAME=LOW:HIGH", value_parser = assignment)]
    pub bounds: Vec<Assignment>,
    /// L-BFGS, trust-region Newton on exact Hessians, or Adam
    #[arg(long, default_value = "lbfgs", value_parser = choice(METHODS))]
    pub method: Method,
    /// The most steps from one start
    #[arg(long, value_name = "N", default_value_t = manygrad::Minimize::new(Vec::new()).max_iterations, value_parser = count::<u32>)]
    pub max_iterations: u32,
    /// The largest element of the projected gradient at a minimum [default: 1e-6, or 1e-4 in f32]
    #[arg(long, allow_negative_numbers = true, value_name = "X")]
    pub tolerance: Option<f64>,
    /// The size of Adam's first steps [default: 0.05]
    #[arg(long, allow_negative_numbers = true, value_name = "X")]
    pub learning_rate: Option<f64>,
    #[command(flatten)]
    pub job: Job,
    #[command(flatten)]
    pub output: Output,
}

const METHODS: &[(&str, Method)] = &[("lbfgs", Method::Lbfgs), ("newton", Method::Newton), ("adam", Method::Adam)];
