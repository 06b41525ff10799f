//! The options that most commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use manygrad::{Device, Math, Mode, Options, Precision};

use super::words::{Assignment, assignment, choice, count, expression};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub job: Job,
    /// Add the results up over the batch, with the same bits on each run
    #[arg(long, help_heading = "Results")]
    pub sum: bool,
    #[command(flatten)]
    pub output: Output,
}

/// A kernel, its inputs, and how to run it.
#[derive(Args)]
pub struct Job {
    /// A .wgsl file, or a formula such as 'a*exp(-t/tau)'
    #[arg(allow_hyphen_values = true, value_parser = expression)]
    pub kernel: String,
    /// An input: a number, JSON array, FILE.npy, FILE.npz:KEY, FILE.tif or FILE.csv. Files take an index, as in
    /// `x.npy[0]`. With --table, also a column or a formula of columns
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
    #[arg(long, value_name = "N", default_value_t = Options::default().max_steps, value_parser = count::<u32>)]
    #[arg(help_heading = "Running")]
    max_steps: u32,
}

impl Job {
    /// The files that hold the inputs.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.inputs.iter().filter_map(|word| manygrad::io::file_of(&word.1)).chain(self.table.as_deref())
    }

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

const PRECISIONS: &[(&str, Option<Precision>)] =
    &[("auto", None), ("f32", Some(Precision::F32)), ("f64", Some(Precision::F64))];
const MATHS: &[(&str, Math)] = &[("accurate", Math::Accurate), ("fast", Math::Fast)];
const MODES: &[(&str, Mode)] = &[("auto", Mode::Auto), ("forward", Mode::Forward), ("reverse", Mode::Reverse)];
