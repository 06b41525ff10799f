//! Arrays and tables in files: .npy, .npz, TIFF and CSV in; .npz, CSV and JSON out.

mod csv;
mod npy;
mod output;
mod stack;
mod table;
mod text;
mod value;
mod write;

use std::fmt::Display;
use std::fs::File;
use std::path::Path;

pub use output::{Destination, Staged};
pub use stack::Pages;
pub use table::{Labels, Table};
pub use text::{write_csv, write_json};
pub use value::{file_of, is_value, read_value};
pub use write::{Cells, Named, element_names, write_npz};

use crate::Array;
pub use crate::array::unravel;

/// A file or value that cannot be read or written. The message names the place, the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Error {
    place: String,
    cause: String,
}

impl Error {
    fn at(path: &Path, cause: impl Display) -> Self {
        Self { place: path.display().to_string(), cause: cause.to_string() }
    }
}

/// What went wrong inside a reader, which does not know the file's name.
type Cause = Box<dyn std::error::Error + Send + Sync>;

fn open(path: &Path) -> Result<File, Cause> {
    Ok(File::open(path).map_err(|error| format!("cannot be opened: {error}; check the path"))?)
}

/// An array that was read, with the element type that its file has.
#[derive(Debug)]
pub struct Loaded {
    /// May point into `_map`, so it is only ever lent out for the life of `self`.
    array: Array<'static>,
    _map: Option<memmap2::Mmap>,
}

impl Loaded {
    /// The elements.
    pub fn view(&self) -> Array<'_> {
        self.array.view()
    }
}

impl From<Array<'static>> for Loaded {
    fn from(array: Array<'static>) -> Self {
        Self { array, _map: None }
    }
}

/// A path's extension in lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
