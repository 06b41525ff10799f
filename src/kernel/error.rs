//! What can go wrong, and how it is told.

use crate::front::SourceError;
use crate::gpu::GpuError;
use crate::ir::{Cancelled, Span};

/// Why a kernel could not be made or run. A fault of one evaluation is not an error but a [`Status`](crate::Status).
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The kernel's source is wrong or unsupported. The message shows the line.
    #[error("{0}")]
    Source(String),
    /// The inputs or options do not suit the kernel.
    #[error("{0}")]
    Input(String),
    /// There is no such device, or it failed.
    #[error("{0}")]
    Device(String),
    /// The run was cancelled through its [`Progress`](crate::Progress).
    #[error("the run was cancelled")]
    Cancelled,
}

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl From<Cancelled> for Error {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

impl From<GpuError> for Error {
    fn from(error: GpuError) -> Self {
        if matches!(error, GpuError::Cancelled) { Self::Cancelled } else { Self::Device(error.to_string()) }
    }
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        Self::Source(Text::default().point(error.span, &error.message))
    }
}

/// Returns an [`Error::Input`].
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::Input(format!($($message)*)))
    };
}
pub(crate) use refuse;

/// A kernel's source, for messages. A traced kernel has a name and no text.
#[derive(Clone, Debug, Default)]
pub struct Text {
    pub name: String,
    pub text: String,
}

impl Text {
    pub fn line(&self, line: u32) -> Option<&str> {
        self.text.lines().nth(line.checked_sub(1)? as usize)
    }

    /// The message, with the place and the line of source that it is about.
    pub fn point(&self, Span { line, column }: Span, message: &str) -> String {
        let place = match (self.name.is_empty(), line, column) {
            (true, 0, _) => return message.to_string(),
            (true, ..) => format!("line {line}"),
            (_, 0, _) => self.name.clone(),
            (_, _, 0) => format!("{}:{line}", self.name),
            _ => format!("{}:{line}:{column}", self.name),
        };
        let Some(source) = self.line(line) else { return format!("{place}: {message}") };
        let skipped = (column as usize).saturating_sub(60);
        let shown: String =
            source.chars().skip(skipped).take(110).map(|c| if c.is_control() { ' ' } else { c }).collect();
        let caret = if column == 0 { String::new() } else { format!("\n    {:>1$}", "^", column as usize - skipped) };
        format!("{place}: {message}\n    {shown}{caret}")
    }

    pub fn error(&self, error: SourceError) -> Error {
        Error::Source(self.point(error.span, &error.message))
    }
}

/// The end of a message about a name that is not among `known`.
pub fn suggest<'a>(name: &str, kind: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    let closest = known.iter().min_by_key(|other| distance(other)).filter(|other| distance(other) <= name.len() / 3);
    let listed = known[..known.len().min(20)].join(", ") + if known.len() > 20 { ", ..." } else { "" };
    match closest {
        Some(closest) => format!("did you mean `{closest}`?"),
        None if known.is_empty() => format!("there are no {kind}"),
        None => format!("the {kind} are {listed}"),
    }
}
