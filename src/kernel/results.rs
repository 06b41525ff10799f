//! What a run gives back.

use std::fmt;
use std::ops::Index;

use ndarray::ArrayD;

use crate::Array;
use crate::opt::Code;

macro_rules! statuses {
    ($($(#[$doc:meta])* $status:ident $name:literal,)*) => {
        /// How one evaluation, fit or minimization ended. `status as u8` is its code in files.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Status { $($(#[$doc])* $status,)* }

        impl Status {
            /// Every status, in the order of their codes.
            pub const ALL: &[Status] = &[$(Status::$status,)*];

            /// Its name in JSON and CSV.
            pub fn name(self) -> &'static str {
                match self { $(Status::$status => $name,)* }
            }
        }
    };
}

statuses! {
    /// The results are finite.
    Ok "ok",
    /// A derivative went through an infinite slope, and zero times that counted as zero.
    Singular "singular",
    /// A result is infinite or NaN, or a solver could not start from a finite value.
    NotFinite "not_finite",
    /// The kernel indexed outside an array. The results are NaN.
    IndexOutOfRange "index_out_of_range",
    /// The kernel's loops took more trips than allowed. The results are NaN.
    StepLimit "step_limit",
    /// A solver reached a local minimum.
    Converged "converged",
    /// A solver ran out of iterations.
    MaxIterations "max_iterations",
    /// A solver could make no progress, at a point that is not a minimum.
    Stalled "stalled",
    /// A fit reached a minimum, but the data cannot fix some parameter.
    Undetermined "undetermined",
    /// A curve has fewer points than parameters.
    TooFewPoints "too_few_points",
    /// A curve was left out by the mask.
    Masked "masked",
}

impl Status {
    /// Whether the kernel itself went wrong.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::IndexOutOfRange | Self::StepLimit)
    }

    pub(crate) fn of_word(word: u32) -> Self {
        Self::ALL[Code::of(word).0 as usize]
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Named arrays such as `value`, `grad.x` and `params.tau`, each shaped batch + result + input.
///
/// `results["grad.x"]` gives one, and panics if there is none of that name.
#[derive(Clone, Debug)]
pub struct Results {
    /// The arrays, in their order in files.
    pub arrays: Vec<(String, Array<'static>)>,
    /// One for each evaluation or problem, shaped like the batch.
    pub status: ArrayD<Status>,
    /// `cpu`, or the adapter's name.
    pub device: String,
    /// How many evaluations or problems a GPU handed over to the CPU.
    pub finished_on_cpu: usize,
    /// What a person should be told: faults with their source lines, and work that moved to the CPU.
    pub messages: Vec<String>,
}

impl Results {
    /// The array of that name.
    pub fn get(&self, name: &str) -> Option<&Array<'static>> {
        self.arrays.iter().find(|(known, _)| known == name).map(|(_, array)| array)
    }

    /// How many there are of each status that occurs.
    pub fn status_counts(&self) -> Vec<(Status, usize)> {
        let mut counts = [0; Status::ALL.len()];
        self.status.for_each(|&status| counts[status as usize] += 1);
        Status::ALL.iter().copied().zip(counts).filter(|&(_, count)| count > 0).collect()
    }
}

impl Index<&str> for Results {
    type Output = Array<'static>;

    fn index(&self, name: &str) -> &Array<'static> {
        self.get(name).unwrap_or_else(|| panic!("there is no result named `{name}`"))
    }
}
