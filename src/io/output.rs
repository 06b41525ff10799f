//! Files that are written whole or not at all.

use std::fs;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use super::Error;

/// A path that could be written to when it was checked.
#[derive(Debug)]
pub struct Destination(PathBuf);

/// A complete file that has not yet taken its name. Dropping it leaves no trace.
#[derive(Debug)]
pub struct Staged(PathBuf, AtomicWriteFile);

fn failure(path: &Path, error: io::Error) -> Error {
    Error::at(path, format!("cannot write here: {error}; choose another path, or make room or a folder for this one"))
}

impl Destination {
    /// Checks that a file can be made at the path, so that no work is done in vain. A link is written through.
    pub fn new(path: &Path) -> Result<Self, Error> {
        let check = || {
            if let Ok(existing) = fs::metadata(path) {
                if !existing.is_file() {
                    return Err(io::Error::other("it is not a regular file"));
                }
                // A rename would replace a file that its owner has protected.
                fs::OpenOptions::new().write(true).open(path)?;
            }
            let target = if path.is_symlink() { fs::canonicalize(path)? } else { path.to_owned() };
            AtomicWriteFile::open(&target)?.discard()?;
            Ok(Self(target))
        };
        check().map_err(|error| failure(path, error))
    }

    /// Writes the contents to disk. Whatever is at the path stays until [`Staged::commit`].
    pub fn stage(&self, write: impl FnOnce(&mut BufWriter<&fs::File>) -> io::Result<()>) -> Result<Staged, Error> {
        let stage = || {
            let file = AtomicWriteFile::open(&self.0)?;
            let mut writer = BufWriter::with_capacity(1 << 16, file.as_file());
            write(&mut writer)?;
            writer.into_inner()?.sync_all()?;
            Ok(Staged(self.0.clone(), file))
        };
        stage().map_err(|error| failure(&self.0, error))
    }
}

impl Staged {
    /// Puts the file in place, in one step.
    pub fn commit(self) -> Result<(), Error> {
        self.1.commit().map_err(|error| failure(&self.0, error))
    }
}
