//! CSV files, as an array of numbers or as a table of named columns.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use ndarray::ArrayD;

use super::csv::{Row, Rows, is_number};
use super::{Cause, Error};

/// A column of text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    /// The distinct labels, in order of first appearance.
    pub names: Vec<String>,
    /// Each row's index into `names`.
    pub codes: Vec<u32>,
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
    let name = |cell| String::from_utf8_lossy(cell).trim_start_matches('#').trim().trim_matches('"').to_owned();
    row.cells().take(row.used()).map(name).collect()
}

fn read_table(path: &Path, numbers: &[String], labels: &[String]) -> Result<Table, Cause> {
    let mut rows = Rows::open(path)?;
    if rows.may_be_one_column() {
        rows = Rows::with_delimiter(path, b';')?;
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
    let mut texts = vec![(Labels::default(), HashMap::<Vec<u8>, u32>::new()); labels.len()];
    let mut row = Row::default();
    rows.skip(above + 1)?;
    while rows.next(&mut row, table.header.len())? {
        table.rows += 1;
        for (values, (_, column)) in values.iter_mut().zip(&numbers) {
            values.push(rows.number(&row, *column)?);
        }
        for ((labels, known), (_, column)) in texts.iter_mut().zip(&labels) {
            let cell = row.cell(*column);
            let repeated = labels.codes.last().filter(|&&code| labels.names[code as usize].as_bytes() == cell);
            let code = repeated.or_else(|| known.get(cell)).copied().unwrap_or(labels.names.len() as u32);
            if code as usize == labels.names.len() {
                let not_text = |_| rows.fault(row.end, "a label is not in UTF-8; save the file as CSV UTF-8".into());
                labels.names.push(String::from_utf8(cell.to_vec()).map_err(not_text)?);
                known.insert(cell.to_vec(), code);
            }
            labels.codes.push(code);
        }
    }
    rows.finish()?;
    table.numbers = numbers.into_iter().map(|(name, _)| name).zip(values).collect();
    table.labels = labels.into_iter().map(|(name, _)| name).zip(texts.into_iter().map(|text| text.0)).collect();
    Ok(table)
}

/// Reads a file of numbers as `(rows, columns)`, or as one axis if it has only one row or column. Named
/// columns of words are left out.
pub(super) fn read_array(path: &Path) -> Result<ArrayD<f64>, Cause> {
    let mut rows = Rows::open(path)?;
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
    let above = rows.sample.iter().position(is_data).ok_or("no row of numbers is near the top of the file")?;
    let header = rows.sample[..above].last().filter(|row| row.len() == width);
    // pandas and R write row numbers in a first column with no name.
    let is_numbered = header.is_some_and(|row| row.cell(0).is_empty() && row.used() == width);
    let is_word = |cell: &[u8]| cell.first().is_some_and(u8::is_ascii_alphabetic) && !is_number(cell);
    let body = &rows.sample[above..];
    let is_labels = |column: &usize| body.len() > 1 && body.iter().all(|row| is_word(row.cell(*column)));
    let (labels, columns): (Vec<_>, Vec<_>) = (usize::from(is_numbered)..width).partition(is_labels);
    // The first row may be a header all the same, as `well,0,5,10` is.
    if let (Some(column), None) = (labels.first(), header) {
        let fix = "remove that column, or give the file a header of names that are not numbers";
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
