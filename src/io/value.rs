//! Values as they are typed: a number, a JSON array, or a file with an optional key and index.

use std::path::Path;

use ndarray::{ArrayD, Axis, CowArray, IxDyn, Slice};
use serde_json::Value;

use super::stack::{Pages, read_tiff};
use super::{Cause, Error, Loaded, extension, npy, open, table};
use crate::array::typed;
use crate::{Array, Element};

const EXTENSIONS: [&str; 7] = ["npy", "npz", "tif", "tiff", "csv", "tsv", "txt"];

/// A file, as in `PATH[INDEX]` or `PATH.npz:KEY[INDEX]`.
struct Reference<'a> {
    path: &'a Path,
    key: Option<&'a str>,
    /// The text inside each pair of brackets, last first.
    indices: Vec<&'a str>,
}

impl<'a> Reference<'a> {
    fn parse(mut text: &'a str) -> Option<Self> {
        let mut indices = Vec::new();
        while let Some((rest, index)) = text.strip_suffix(']').and_then(|text| text.rsplit_once('[')) {
            indices.push(index);
            text = rest;
        }
        let colon = text.to_ascii_lowercase().rfind(".npz:").map(|start| start + ".npz".len());
        let path = Path::new(&text[..colon.unwrap_or(text.len())]);
        let key = colon.map(|colon| &text[colon + 1..]);
        EXTENSIONS.contains(&extension(path).as_str()).then_some(Self { path, key, indices })
    }

    fn read(&self, pages: Pages) -> Result<Loaded, Cause> {
        let mut loaded = match extension(self.path).as_str() {
            "npy" => npy::read_npy(open(self.path)?)?,
            "npz" => npy::read_npz(open(self.path)?, self.key)?.into(),
            "tif" | "tiff" => read_tiff(open(self.path)?, pages)?,
            _ => Array::from(table::read_array(self.path)?).into(),
        };
        for text in self.indices.iter().rev() {
            loaded.array = typed!(loaded.array, array => Element::wrap(index(array, text)?));
        }
        Ok(loaded)
    }
}

fn scalar(text: &str) -> Option<Array<'static>> {
    let truth = text.to_ascii_lowercase().parse::<bool>().ok();
    truth.map(Array::from).or_else(|| text.parse::<f64>().ok().map(Array::from))
}

/// Whether the text has the form of a value, as opposed to a formula or a column's name. No file is opened.
pub fn is_value(text: &str) -> bool {
    let text = text.trim();
    scalar(text).is_some() || text.starts_with('[') || Reference::parse(text).is_some()
}

/// The file that a value names.
pub fn file_of(text: &str) -> Option<&Path> {
    Reference::parse(text.trim()).map(|reference| reference.path)
}

/// Reads a value: `2.5`, `nan`, `true`, `[[1, 2], [3, 4]]`, `x.npy`, `all.npz:KEY`, `stack.tif` or `x.csv`.
///
/// A file may be followed by an index in NumPy's notation, as in `x.npy[0]` or `start.npy[..., 2:]`.
pub fn read_value(text: &str, pages: Pages) -> Result<Loaded, Error> {
    let text = text.trim();
    if let Some(reference) = Reference::parse(text) {
        return reference.read(pages).map_err(|cause| Error::at(reference.path, cause));
    }
    let array = if text.contains("[[") && Reference::parse(&text[..text.find('[').unwrap_or(0)]).is_some() {
        Err("an index cannot be a list; write it like [0] or [2:10:2]".into())
    } else if text.starts_with('[') {
        json_array(text)
    } else {
        let fix = "write a list like [1,2,3], and convert another kind of file with numpy.save";
        scalar(text).ok_or(format!("not a number, an array, or a .npy, .npz, .tif or .csv file; {fix}").into())
    };
    let start: String = text.chars().take(60).collect();
    array.map(Loaded::from).map_err(|cause| Error { place: format!("`{start}`"), cause: cause.to_string() })
}

fn json_array(text: &str) -> Result<Array<'static>, Cause> {
    fn flatten(value: &Value, shape: &[usize], out: &mut Vec<f64>) -> Result<(), Cause> {
        match (value, shape) {
            (Value::Array(items), [length, rest @ ..]) if items.len() == *length => {
                return items.iter().try_for_each(|item| flatten(item, rest, out));
            }
            (Value::Number(number), []) => out.extend(number.as_f64()),
            (Value::Bool(truth), []) => out.push(truth.to_f64()),
            (Value::Null, []) => out.push(f64::NAN),
            (Value::String(_) | Value::Object(_), _) => return Err(format!("{value} is not a number").into()),
            _ => return Err("the rows differ in length; make them equal, with null for a missing value".into()),
        }
        Ok(())
    }
    let value: Value = serde_json::from_str(text)
        .map_err(|error| format!("not a JSON array ({error}); write it like [0.5, 2, null], where null is NaN"))?;
    let levels = std::iter::successors(value.as_array(), |items| items.first()?.as_array());
    let shape: Vec<usize> = levels.map(Vec::len).collect();
    let mut items = Vec::new();
    flatten(&value, &shape, &mut items)?;
    Ok(ArrayD::from_shape_vec(shape, items)?.into())
}

/// Applies NumPy's basic indexing: integers, slices, `...` and `None`.
fn index<'a, T>(mut array: CowArray<'a, T, IxDyn>, text: &str) -> Result<CowArray<'a, T, IxDyn>, Cause> {
    let items: Vec<&str> = text.trim().trim_end_matches(',').split(',').map(str::trim).collect();
    let count = |word| items.iter().filter(|&&item| item == word).count();
    let spare = array.ndim().checked_sub(items.len() - count("...") - count("None")).filter(|_| count("...") <= 1);
    let spare = spare.ok_or_else(|| format!("[{text}] is too many indices for the shape {:?}", array.shape()))?;
    let malformed = || format!("[{text}] is not an index; write it like [0], [2:10:2], [..., -1] or [:, None]");
    let mut axis = 0;
    for item in items {
        if item == "..." {
            axis += spare;
        } else if item == "None" {
            array = array.insert_axis(Axis(axis));
            axis += 1;
        } else if item.contains(':') {
            let slice = slice(item, array.shape()[axis] as isize).ok_or_else(malformed)?;
            array.slice_axis_inplace(Axis(axis), slice);
            axis += 1;
        } else {
            let length = array.shape()[axis] as isize;
            let place: isize = item.parse().map_err(|_| malformed())?;
            if !(-length..length).contains(&place) {
                return Err(format!("index {place} is outside an axis of length {length}; indices start at 0").into());
            }
            array = array.index_axis_move(Axis(axis), place.rem_euclid(length) as usize);
        }
    }
    Ok(array)
}

/// Python's `start:stop:step`, whose ends are clipped to the axis.
fn slice(text: &str, length: isize) -> Option<Slice> {
    let part =
        |part: &str| if part.trim().is_empty() { Some(None) } else { part.trim().parse::<isize>().ok().map(Some) };
    let (start, stop, step) = match text.split(':').map(part).collect::<Option<Vec<_>>>()?[..] {
        [start, stop] | [start, stop, None] => (start, stop, 1),
        [start, stop, Some(step)] if step != 0 => (start, stop, step.clamp(-length.max(1), length.max(1))),
        _ => return None,
    };
    // `ndarray` takes the ends in rising order and walks back from the upper one if the step is negative.
    let (low, high, shift) = if step > 0 { (start, stop, 0) } else { (stop, start, 1) };
    let clip = |end: isize| (if end < 0 { end + length } else { end }).saturating_add(shift).clamp(0, length);
    let low = low.map_or(0, clip);
    Some(Slice::new(low, Some(high.map_or(length, clip).max(low)), step))
}
