//! Delimited text as people save it: finding the delimiter, and reading rows and numbers.

use std::io::{BufReader, Read};
use std::path::Path;

use csv::ByteRecord;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Cause, open};

/// The rows from which the delimiter and the header are found.
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: u64 = 1 << 20;
const MISSING: [&str; 8] = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"];
const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];

/// Text that can be read more than once.
pub(super) enum Source<'a> {
    File(&'a Path),
    /// All that a pipe gave.
    Piped(Vec<u8>),
}

impl<'a> Source<'a> {
    pub fn new(path: &'a Path) -> Result<Self, Cause> {
        // On some systems each opening of /dev/stdin goes on from where the last one stopped.
        if path.is_file() && !path.starts_with("/dev") {
            return Ok(Self::File(path));
        }
        let mut bytes = Vec::new();
        open(path)?.read_to_end(&mut bytes)?;
        Ok(Self::Piped(bytes))
    }

    fn decode(&self) -> Result<Box<dyn Read + '_>, Cause> {
        let bytes: Box<dyn Read> = match self {
            Self::File(path) => Box::new(open(path)?),
            Self::Piped(bytes) => Box::new(&bytes[..]),
        };
        Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
    }
}

/// A row with something in it.
#[derive(Clone, Default)]
pub(super) struct Row {
    cells: ByteRecord,
    /// The offset in the decoded text just past the row.
    pub end: u64,
}

impl Row {
    pub fn cell(&self, index: usize) -> &[u8] {
        self.cells.get(index).unwrap_or_default().trim_ascii()
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        self.cells.iter().map(<[u8]>::trim_ascii)
    }

    /// How many cells there are, empty ones included.
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// How many cells there are up to the last that is not empty.
    pub fn used(&self) -> usize {
        (0..self.len()).rfind(|&index| !self.cell(index).is_empty()).map_or(0, |index| index + 1)
    }

    /// The column and word, if the row starts as a spreadsheet's summary of its columns does.
    fn total(&self) -> Option<(usize, &'static str)> {
        let (column, cell) = self.cells().enumerate().find(|cell| !cell.1.is_empty())?;
        let cell = cell.strip_suffix(b":").unwrap_or(cell);
        Some((column, *TOTALS.iter().find(|word| cell.eq_ignore_ascii_case(word.as_bytes()))?))
    }

    /// Whether it starts with a `#` that is not that of a spreadsheet's error, such as `#DIV/0!`.
    pub fn is_comment(&self) -> bool {
        let cell = self.cell(0);
        let is_error = !cell.contains(&b' ') && (matches!(cell.last(), Some(b'!' | b'?')) || is_number(cell));
        cell.starts_with(b"#") && !is_error
    }

    /// How many cells are written like numbers, in any locale.
    pub fn numbers(&self) -> usize {
        let numeric = |cell: &&[u8]| cell.iter().all(|byte| b"0123456789.,+-eE ".contains(byte));
        self.cells().filter(numeric).filter(|cell| cell.iter().any(u8::is_ascii_digit)).count()
    }
}

pub(super) struct Rows<'a> {
    source: &'a Source<'a>,
    reader: csv::Reader<Box<dyn Read + 'a>>,
    delimiter: u8,
    /// The first rows, which [`Rows::next`] gives too.
    pub sample: Vec<Row>,
    /// The first numbers written with a point and with a comma.
    marks: [Option<Mark>; 2],
}

struct Mark {
    text: String,
    end: u64,
    /// Whether every number with this mark could have it as a thousands separator.
    doubtful: bool,
}

impl<'a> Rows<'a> {
    /// Opens a file with the delimiter that makes the most numbers of its first rows.
    pub fn open(source: &'a Source) -> Result<Self, Cause> {
        let mut best = Self::with_delimiter(source, b'\t')?;
        let score = |rows: &Self| (rows.sample.iter().map(Row::numbers).sum::<usize>(), rows.width() > 1);
        for delimiter in *b";,| " {
            // Spaces also occur inside cells, so they count only where nothing else divides the rows.
            if delimiter != b' ' || best.width() == 1 {
                let rows = Self::with_delimiter(source, delimiter)?;
                if score(&rows) > score(&best) {
                    best = rows;
                }
            }
        }
        if best.sample.iter().any(|row| row.cells.as_slice().contains(&0)) {
            return Err("this is not text, or is UTF-16 with no byte-order mark; save it as CSV in UTF-8".into());
        }
        Ok(best)
    }

    pub fn with_delimiter(source: &'a Source, delimiter: u8) -> Result<Self, Cause> {
        let start = || -> Result<_, Cause> {
            let mut builder = csv::ReaderBuilder::new();
            builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(1 << 16);
            Ok(builder.from_reader(source.decode()?))
        };
        let mut rows = Self { source, reader: start()?, delimiter, sample: Vec::new(), marks: [None, None] };
        let mut row = Row::default();
        while rows.sample.len() < SAMPLE_ROWS
            && (row.end < SAMPLE_BYTES || rows.sample.len() < 4)
            && rows.read(&mut row)?
        {
            rows.sample.push(row.clone());
        }
        rows.reader = start()?;
        Ok(rows)
    }

    /// The commonest number of cells in the sample, or of those the latest.
    pub fn width(&self) -> usize {
        let lengths = self.sample.iter().map(Row::len);
        lengths.clone().max_by_key(|&length| lengths.clone().filter(|&other| other == length).count()).unwrap_or(0)
    }

    /// Whether the sample could as well be one named column of numbers with decimal commas.
    pub fn may_be_one_column(&self) -> bool {
        let whole =
            |row: &Row| row.len() <= 2 && row.cells().all(|cell| !cell.contains(&b'.')) && row.numbers() == row.len();
        let heading = self.sample.iter().rev().find(|row| !whole(row));
        let is_name = |row: &Row| row.len() == 1 && !row.is_comment();
        self.delimiter == b','
            && self.sample.last().is_some_and(whole)
            && self.width() <= 2
            && heading.is_some_and(is_name)
            && self.sample.iter().any(|row| whole(row) && row.len() == 2)
    }

    fn read(&mut self, row: &mut Row) -> Result<bool, Cause> {
        while self.reader.read_byte_record(&mut row.cells)? {
            row.end = self.reader.position().byte();
            // A lone `""` is how a missing value is written in a file of one column.
            let is_missing = row.len() == 1 && row.cells[0].is_empty();
            if self.delimiter == b' ' {
                row.cells = row.cells.iter().filter(|cell| !cell.is_empty()).collect();
            }
            if is_missing || row.used() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Replaces `row` with the next row of data, which must have `width` cells.
    pub fn next(&mut self, row: &mut Row, width: usize) -> Result<bool, Cause> {
        // A quote that is never closed takes in the rest of the file, with its last line break.
        let swallowed = row.cells.as_slice().ends_with(b"\n");
        let (total, end) = (row.total(), row.end);
        while self.read(row)? {
            if row.len() < width || row.used() > width {
                if row.used() == 0 {
                    continue;
                }
                let fix = "complete or remove the line, and put quotes around a cell that holds the delimiter";
                return Err(
                    self.fault(row.end, format!("a row of {} where {width} cells are expected; {fix}", row.len()))
                );
            }
            return Ok(true);
        }
        if swallowed {
            return Err(self.fault(row.end, "the file ends inside quotes; close the quote that opens above".into()));
        }
        if let Some((column, word)) = total
            && self
                .sample
                .iter()
                .all(|other| other.end == end || !other.cell(column).eq_ignore_ascii_case(word.as_bytes()))
        {
            return Err(
                self.fault(end, format!("the last row looks like the {word} of the others; remove or rename it"))
            );
        }
        Ok(false)
    }

    /// Passes over a title and header.
    pub fn skip(&mut self, count: usize) -> Result<(), Cause> {
        (0..count).try_for_each(|_| self.read(&mut Row::default()).map(drop))
    }

    /// A cell's number, which is NaN if it is missing. Call [`Rows::finish`] before trusting it.
    pub fn number(&mut self, row: &Row, column: usize) -> Result<f64, Cause> {
        let cell = row.cell(column);
        let plain = fast_float2::parse(cell).ok();
        let points_are_decimal = self.marks[0].as_ref().is_some_and(|mark| !mark.doubtful);
        if let Some(number) = plain.filter(|_| points_are_decimal || !cell.contains(&b'.')) {
            return Ok(number);
        }
        let text = std::str::from_utf8(cell).unwrap_or("?");
        let Some(number) = plain.or_else(|| unusual_number(text)) else {
            let fix = match row.numbers() {
                0 if row.len() > 1 => "if this is a line of units or notes, remove it",
                _ => {
                    "write digits with no unit or thousands separator and a date as a number, or leave a missing value empty"
                }
            };
            let text: String = String::from_utf8_lossy(cell).chars().take(40).collect();
            return Err(self.fault(row.end, format!("`{text}` in column {} is not a number; {fix}", column + 1)));
        };
        for (mark, sign) in self.marks.iter_mut().zip(['.', ',']) {
            if mark.as_ref().is_none_or(|mark| mark.doubtful)
                && let Some((whole, fraction)) = text.split_once(sign)
            {
                let whole = whole.trim_start_matches(['-', '+']);
                let is_group = fraction.len() == 3 && fraction.bytes().all(|byte| byte.is_ascii_digit());
                let mark = mark.get_or_insert_with(|| Mark { text: text.to_owned(), end: row.end, doubtful: true });
                mark.doubtful = is_group && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
            }
        }
        Ok(number)
    }

    /// Fails if a point or comma in the numbers may have meant thousands.
    pub fn finish(&self) -> Result<(), Cause> {
        let fix = "save the file with commas between cells, decimal points and no thousands separators";
        match &self.marks {
            [Some(point), Some(comma)] => {
                let other = format!("`{}` on line {}", point.text, self.line(point.end));
                Err(self.fault(comma.end, format!("`{}` has a comma, but {other} has a point; {fix}", comma.text)))
            }
            // Locales that divide cells with semicolons have decimal commas, and group thousands with points.
            [Some(mark), None] | [None, Some(mark)] if mark.doubtful => {
                let semicolons = self.delimiter == b';';
                if semicolons == self.marks[1].is_some() {
                    return Ok(());
                }
                let (fraction, thousands) = (mark.text.replace(',', "."), mark.text.replace([',', '.'], ""));
                Err(self.fault(mark.end, format!("`{}` may mean {fraction} or {thousands}; {fix}", mark.text)))
            }
            _ => Ok(()),
        }
    }

    pub fn fault(&self, end: u64, what: String) -> Cause {
        format!("line {}: {what}", self.line(end)).into()
    }

    /// The line on which a row ends. The parser's own count is off after empty lines and carriage returns.
    fn line(&self, end: u64) -> usize {
        let Ok(text) = self.source.decode() else { return 0 };
        let bytes = BufReader::new(text.take(end - 1)).bytes().map_while(Result::ok);
        let step = |(line, last), byte| (line + usize::from(byte == b'\r' || (byte == b'\n' && last != b'\r')), byte);
        bytes.fold((1, 0), step).0
    }
}

fn unusual_number(text: &str) -> Option<f64> {
    let text = text.trim().trim_matches('"').to_lowercase();
    match text.as_str() {
        "true" => Some(1.0),
        "false" => Some(0.0),
        text if MISSING.contains(&text) => Some(f64::NAN),
        text => text.replacen(',', ".", 1).replace('\u{2212}', "-").parse().ok(),
    }
}

/// Whether a cell holds a number or the sign of a missing one.
pub(super) fn is_number(cell: &[u8]) -> bool {
    unusual_number(&String::from_utf8_lossy(cell)).is_some()
}
