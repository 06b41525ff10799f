//! The integration tests, in one binary because each is slow to link.

#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "cli")]
mod command_fit;
#[cfg(feature = "cli")]
mod command_minimize;
#[cfg(feature = "cli")]
mod command_run;
mod common;
mod derivatives;
mod embed;
mod emit;
#[cfg(feature = "io")]
mod files_arrays;
#[cfg(feature = "io")]
mod files_csv;
#[cfg(feature = "io")]
mod files_written;
mod fit;
mod fit_reference;
mod inspect;
mod known;
mod language;
mod layers;
mod limits;
mod load;
mod loops;
#[cfg(all(feature = "cli", unix))]
mod manual;
mod math;
mod minimize;
mod own_device;
mod parsers;
#[cfg(target_os = "linux")]
mod process;
mod random;
mod rules;
mod spirv;
#[cfg(target_os = "linux")]
mod swiftshader;
mod tracing;
#[cfg(target_os = "linux")]
mod web;
