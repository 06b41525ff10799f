//! The integration tests, in one binary because each is slow to link.

#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "cli")]
mod command_run;
mod common;
#[cfg(feature = "io")]
mod files_arrays;
#[cfg(feature = "io")]
mod files_csv;
#[cfg(feature = "io")]
mod files_written;
mod known;
