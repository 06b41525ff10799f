//! Parsers of single words of the command line.

use clap::builder::{PossibleValuesParser, TypedValueParser};

/// A name and the text after its `=`.
pub type Assignment = (String, String);

pub fn choice<T: Copy + Send + Sync>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    let find = |name: String| choices.iter().find(|choice| choice.0 == name).expect("the name was checked").1;
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).map(find)
}

pub fn assignment(word: &str) -> Result<Assignment, &'static str> {
    let parts = word.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    let hint = "write NAME=VALUE with no spaces, and put quotes around a formula or array that has any";
    parts.filter(|(name, value)| !name.is_empty() && !value.is_empty()).ok_or(hint)
}

/// A value for the result, or for one member of it.
pub fn cotangent(word: &str) -> Result<Assignment, &'static str> {
    let is_named = word.starts_with("value") && word.contains('=');
    if is_named { assignment(word) } else { Ok(("value".into(), expression(word)?)) }
}

/// A formula may start with a minus sign, so an option would otherwise be taken for one.
pub fn expression(word: &str) -> Result<String, &'static str> {
    let hint = "there is no such option, or the one before it lacks its value";
    if word.starts_with("--") { Err(hint) } else { Ok(word.trim().to_owned()) }
}

/// A whole number, which may be written like `1e6` or `1_000_000`.
pub fn count<T: TryFrom<u64>>(word: &str) -> Result<T, &'static str> {
    let number = word.replace('_', "").parse::<f64>().ok().filter(|number| *number == *number as u64 as f64);
    (number.ok_or("write a whole number, such as 1000 or 1e6")? as u64).try_into().map_err(|_| "it is too large")
}
