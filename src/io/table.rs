//! CSV files, as an array of numbers or as a table of named columns.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::str::Utf8Error;

use ndarray::ArrayD;

use super::csv::{Row, Rows, Source, is_number};
use super::{Cause, Error};

/// A column of text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    /// The distinct labels, in order of first appearance.
    pub names: Vec<String>,
    /// Each row's index into `names`.
    pub codes: Vec<u32>,
}

impl Labels {
    /// Whether each label is written once, above a run of empty cells that it stands for.
    fn look_merged(&self) -> bool {
        let is_empty = |code: &u32| self.names[*code as usize].is_empty();
        self.names.len() > 1
            && self.codes.split(is_empty).all(|run| run.len() <= 1)
            && self.codes.last().is_some_and(is_empty)
    }
}

#[derive(Clone, Default)]
struct LabelReader {
    labels: Labels,
    /// The code of each label, and of each other way that it was spelt.
    known: HashMap<Vec<u8>, u32>,
}

impl LabelReader {
    fn push(&mut self, cell: &[u8]) -> Result<(), Utf8Error> {
        let Labels { names, codes } = &mut self.labels;
        let repeated = codes.last().filter(|&&code| names[code as usize].as_bytes() == cell);
        let code = match repeated.or_else(|| self.known.get(cell)) {
            Some(&code) => code,
            None => {
                let label = plain_spaces(str::from_utf8(cell)?);
                let code = *self.known.entry(label.clone().into()).or_insert(names.len() as u32);
                if label.as_bytes() != cell {
                    self.known.insert(cell.into(), code);
                }
                names.extend((code as usize == names.len()).then_some(label));
                code
            }
        };
        codes.push(code);
        Ok(())
    }
}

/// Text in which spaces that only look like plain ones, such as no-break spaces, are plain.
fn plain_spaces(text: &str) -> String {
    text.trim().replace(|letter: char| letter.is_whitespace() && !letter.is_ascii(), " ")
}

/// Some columns of a CSV file.
#[derive(Debug, Default)]
pub struct Table {
    /// Every name in the header.
    pub header: Vec<String>,
    /// The number of rows of data.
    pub rows: usize,
    /// The numeric columns that were found, by the names asked for. A missing value is NaN.
    pub numbers: HashMap<String, Vec<f64>>,
    /// The text columns that were found, by the names asked for.
    pub labels: HashMap<String, Labels>,
}

impl Table {
    /// Reads those of the named columns that the file has. Other columns may hold anything.
    ///
    /// The header is the first row with the most of these names. Letter case matters only between names that differ in
    /// nothing else.
    pub fn read(path: &Path, numbers: &[String], labels: &[String]) -> Result<Self, Error> {
        read_table(path, numbers, labels).map_err(|cause| Error::at(path, cause))
    }
}

fn header_names(row: &Row) -> Vec<String> {
    let name = |cell| plain_spaces(String::from_utf8_lossy(cell).trim_start_matches('#')).trim_matches('"').to_owned();
    row.cells().take(row.used()).map(name).collect()
}

fn read_table(path: &Path, numbers: &[String], labels: &[String]) -> Result<Table, Cause> {
    let source = Source::new(path)?;
    let mut rows = Rows::open(&source)?;
    if rows.may_be_one_column() {
        rows = Rows::with_delimiter(&source, b';')?;
    }
    let wanted: HashSet<&String> = numbers.iter().chain(labels).collect();
    let folded: HashSet<String> = wanted.iter().map(|name| name.to_lowercase()).collect();
    let width = rows.width();
    let rank = |row: &Row| {
        let found = header_names(row).iter().filter(|name| folded.contains(&name.to_lowercase())).count();
        (found, row.len() == width, row.numbers() == 0)
    };
    let best = rows.sample.iter().enumerate().rev().max_by_key(|(_, row)| rank(row));
    let (above, header) = best.ok_or("the file is empty; it needs a header and rows of data")?;
    let (header, header_end) = (header_names(header), header.end);

    let mut by_name = HashMap::<_, Vec<usize>>::new();
    header.iter().enumerate().for_each(|(index, name)| by_name.entry(name.to_lowercase()).or_default().push(index));
    let find = |name: &String| -> Option<Result<(String, usize), Cause>> {
        let alike = by_name.get(&name.to_lowercase())?.iter().copied();
        let has_exact = alike.clone().any(|index| header[index] == *name);
        let mut found = alike.filter(|&i| if has_exact { header[i] == *name } else { !wanted.contains(&header[i]) });
        let first = found.next()?;
        Some(found.next().map_or(Ok((name.clone(), first)), |second| {
            let what = format!("columns {} and {} are both named `{name}`; rename one", first + 1, second + 1);
            Err(rows.fault(header_end, what))
        }))
    };
    let numbers: Vec<_> = numbers.iter().filter_map(find).collect::<Result<_, _>>()?;
    let labels: Vec<_> = labels.iter().filter_map(find).collect::<Result<_, _>>()?;
    let mut table = Table { header, ..Table::default() };
    if numbers.is_empty() && labels.is_empty() {
        return Ok(table);
    }

    let mut values = vec![Vec::new(); numbers.len()];
    let mut texts = vec![LabelReader::default(); labels.len()];
    let mut row = Row::default();
    rows.skip(above + 1)?;
    while rows.next(&mut row, table.header.len())? {
        table.rows += 1;
        for (values, (_, column)) in values.iter_mut().zip(&numbers) {
            values.push(rows.number(&row, *column)?);
        }
        for (reader, (_, column)) in texts.iter_mut().zip(&labels) {
            let not_text = |_| rows.fault(row.end, "a label is not in UTF-8; save the file as CSV UTF-8".into());
            reader.push(row.cell(*column)).map_err(not_text)?;
        }
    }
    if let Some(((name, _), _)) = labels.iter().zip(&texts).find(|it| it.1.labels.look_merged()) {
        return Err(format!(
            "`{name}` is empty under each of its labels, as merged cells are; fill it in on every row"
        )
        .into());
    }
    rows.finish()?;
    table.numbers = numbers.into_iter().map(|(name, _)| name).zip(values).collect();
    table.labels =
        labels.into_iter().map(|(name, _)| name).zip(texts.into_iter().map(|reader| reader.labels)).collect();
    Ok(table)
}

/// Reads a file of numbers as `(rows, columns)`, or as one axis if it has only one row or column. Named
/// columns of words are left out.
pub(super) fn read_array(path: &Path) -> Result<ArrayD<f64>, Cause> {
    let source = Source::new(path)?;
    let mut rows = Rows::open(&source)?;
    if let Some(row) = rows.sample.iter().find(|row| row.len() == 2 && row.numbers() == 2)
        && rows.may_be_one_column()
    {
        let text = row.cells().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",");
        let fix = "use decimal points for one column, or name both columns in a header";
        return Err(rows.fault(row.end, format!("`{text}` may be one number or two; {fix}")));
    }
    let width = rows.width();
    // A full row that starts like data is data, so that a mistyped first row is reported and not taken for a header.
    let is_data = |row: &Row| {
        let first = String::from_utf8_lossy(row.cell(0));
        let start = first.trim_start_matches(['-', '+', '.', '(', '<', '>', '~', ' ']);
        let starts_like_data = start.starts_with(|letter: char| letter.is_numeric() || letter == '#');
        let is_full = row.len() == width && (starts_like_data || 2 * row.numbers() >= width);
        !row.is_comment() && is_full || row.cells().all(is_number)
    };
    let mut above = rows.sample.iter().position(is_data).ok_or(match rows.sample.len() {
        0 => "the file is empty; it needs numbers",
        _ => "there are no numbers near the top of the file; remove long titles",
    })?;
    // pandas names the columns of a frame that has no names by their numbers.
    if let [first, _, ..] = &rows.sample[above..] {
        let counts_from =
            |start| first.cells().skip(start).zip(0..).all(|(cell, at)| cell == at.to_string().as_bytes());
        if width > 1 && first.cell(0).is_empty() && counts_from(1) {
            above += 1;
        } else if above == 0 && width > 2 && counts_from(0) {
            let fix = "remove it if it is a header, or write its 0 as 0.0";
            return Err(rows.fault(first.end, format!("`0,1,2…` may be the columns' numbers or data; {fix}")));
        }
    }
    // In a file of one column, an empty row under a title is written as a missing value is.
    while let [gap, next, ..] = &rows.sample[above..]
        && gap.used() == 0
        && !is_data(next)
        && let Some(more) = rows.sample[above + 1..].iter().position(is_data)
    {
        above += 1 + more;
    }
    // Nor does anything but its words tell a header from a mistyped first value there.
    if let [.., _, last] = rows.sample[..above].iter().filter(|row| !row.is_comment()).collect::<Vec<_>>()[..]
        && width == 1
        && let words = last.cells().flat_map(|cell| cell.split(|&byte| byte == b' ')).collect::<Vec<_>>()
        && words.iter().any(|word| word.iter().any(u8::is_ascii_digit) && is_number(word))
    {
        let text = String::from_utf8_lossy_owned(words.join(&b' '));
        return Err(rows.fault(last.end, format!("`{text}` may be a header or a value; put # before it, or mend it")));
    }
    let header = rows.sample[..above].last().filter(|row| row.len() == width);
    // pandas and R write row numbers in a first column with no name.
    let is_numbered = header.is_some_and(|row| row.cell(0).is_empty() && row.used() == width);
    let is_word = |cell: &[u8]| cell.first().is_some_and(u8::is_ascii_alphabetic) && !is_number(cell);
    let body = &rows.sample[above..];
    let is_labels = |column: &usize| body.len() > 1 && body.iter().all(|row| is_word(row.cell(*column)));
    let (labels, columns): (Vec<_>, Vec<_>) = (usize::from(is_numbered)..width).partition(is_labels);
    // The first row may be a header all the same, as `well,0,5,10` is.
    if let (Some(column), None) = (labels.first(), header) {
        let fix = "give the file a header of names that are not numbers, or remove that column and any header";
        return Err(rows.fault(body[0].end, format!("column {} holds text; {fix}", column + 1)));
    }
    let mut used = header.map_or(1, Row::used);

    let (mut values, mut row, mut count) = (Vec::new(), Row::default(), 0);
    rows.skip(above)?;
    while rows.next(&mut row, width)? {
        count += 1;
        used = used.max(row.used());
        for &column in &columns {
            values.push(rows.number(&row, column)?);
        }
    }
    rows.finish()?;
    let mut array = ArrayD::from_shape_vec(vec![count, columns.len()], values)?;
    // Delimiters at the end of every line add no column.
    array.slice_axis_inplace(ndarray::Axis(1), (..columns.iter().filter(|&&column| column < used).count()).into());
    Ok(match *array.shape() {
        [_, 1] => array.index_axis_move(ndarray::Axis(1), 0),
        [1, _] => array.index_axis_move(ndarray::Axis(0), 0),
        _ => array,
    })
}
