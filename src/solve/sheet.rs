//! Rows of named numbers: the state and results of a set of problems.

use smallvec::SmallVec;

use crate::ir::{Port, Sink, Word};
use crate::kernel::rows::Dense;

/// A row-major column of words for each name, all with the same number of rows.
#[derive(Clone, Default)]
pub struct Sheet<W> {
    columns: Vec<(Name, Column<W>)>,
}

// These are held inline, or allocating them would be most of the time of one small fit.
type Name = SmallVec<u8, 32>;
type Column<W> = Dense<SmallVec<W, 16>>;

fn zeros<W: Word>(count: usize) -> SmallVec<W, 16> {
    std::iter::repeat_n(W::default(), count).collect()
}

impl<W: Word> Sheet<W> {
    /// Zeros, for the ports whose names start with `prefix`. The columns are named by the rest.
    pub fn zeros<'p>(ports: impl IntoIterator<Item = &'p Port>, prefix: &str, rows: usize) -> Self {
        let column = |port: &Port| {
            let (name, width) = (port.name.strip_prefix(prefix)?, port.width());
            Some((Name::from(name.as_bytes()), Dense { words: zeros(rows * width), width }))
        };
        let ports = ports.into_iter();
        let mut columns = Vec::with_capacity(ports.size_hint().1.unwrap_or(0));
        columns.extend(ports.filter_map(column));
        Self { columns }
    }

    pub fn source(&self, name: &str) -> Option<&Column<W>> {
        self.columns.iter().find(|it| *it.0 == *name.as_bytes()).map(|it| &it.1)
    }

    pub fn column(&self, name: &str) -> &[W] {
        &self.source(name).unwrap_or_else(|| panic!("the solver has no `{name}`")).words
    }

    pub fn column_mut(&mut self, name: &str) -> &mut [W] {
        &mut self
            .columns
            .iter_mut()
            .find(|it| *it.0 == *name.as_bytes())
            .unwrap_or_else(|| panic!("the solver has no `{name}`"))
            .1
            .words
    }

    pub fn sink(&mut self) -> Sink<'_, W> {
        Sink::Rows(self.columns.iter_mut().map(|it| &mut it.1.words[..]).collect())
    }

    /// Each column's name, width and words.
    pub fn columns_mut(&mut self) -> impl Iterator<Item = (&str, usize, &mut [W])> {
        let columns = self.columns.iter_mut();
        columns.map(|(name, rows)| (str::from_utf8(name).expect("a name is text"), rows.width, &mut rows.words[..]))
    }

    /// Some rows of the columns whose names start with `old`, which becomes `new`.
    pub fn pick(&self, rows: &[usize], old: &str, new: &str) -> Self {
        let column = |(name, Dense { words, width }): &(Name, Column<W>)| {
            let (rest, mut name) = (name.strip_prefix(old.as_bytes())?, Name::from(new.as_bytes()));
            name.extend(rest);
            let mut picked = zeros(rows.len() * width);
            for (to, row) in picked.chunks_mut(*width).zip(rows) {
                to.copy_from_slice(&words[row * width..][..*width]);
            }
            Some((name, Dense { words: picked, width: *width }))
        };
        let mut columns = Vec::with_capacity(self.columns.iter().filter(|it| it.0.starts_with(old.as_bytes())).count());
        columns.extend(self.columns.iter().filter_map(column));
        Self { columns }
    }

    /// Overwrites `rows` with the rows of `from` in turn, in the columns that both have.
    pub fn put<V: Word>(&mut self, rows: &[usize], from: &Sheet<V>) {
        for (name, width, words) in self.columns_mut() {
            let Some(from) = from.source(name) else { continue };
            for (row, new) in rows.iter().zip(from.words.chunks(width)) {
                words[row * width..][..width]
                    .iter_mut()
                    .zip(new)
                    .for_each(|(old, &new)| *old = W::from_f64(new.into()));
            }
        }
    }
}
