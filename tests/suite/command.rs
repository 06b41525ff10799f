//! Running the built command as people do.

use std::fs;
use std::process::{Command, Output};

use manygrad::io::{Pages, read_value};
use ndarray::ArrayD;
use serde_json::Value;

/// An empty folder to work in. In a command, `~` stands for the repository.
pub struct Shell(tempfile::TempDir);

impl Shell {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, text: &str) -> Self {
        fs::write(self.0.path().join(name), text).unwrap();
        self
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_manygrad"));
        command.args(line.split_whitespace().map(|word| word.replace('~', env!("CARGO_MANIFEST_DIR"))));
        command.current_dir(&self.0);
        command
    }

    /// Gives stdout and stderr.
    pub fn exits(&self, code: i32, line: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert_eq!(status.code(), Some(code), "{line}\n{stdout}\n{stderr}");
        (stdout, stderr)
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.exits(0, &format!("{line} --json")).0).unwrap()
    }

    /// Checks that a command fails with these words, and writes nothing.
    pub fn refuses(&self, line: &str, words: &str) {
        let before = self.files();
        let (stdout, stderr) = self.exits(2, line);
        assert!(stdout.is_empty() && stderr.contains(words), "{line}\n{stderr}");
        assert_eq!(self.files(), before, "{line}");
    }

    pub fn files(&self) -> usize {
        fs::read_dir(&self.0).unwrap().count()
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn array(&self, value: &str) -> ArrayD<f64> {
        let path = self.0.path().join(value.replace('~', env!("CARGO_MANIFEST_DIR")));
        read_value(path.to_str().unwrap(), Pages::Last).unwrap().view().to_f64()
    }

    /// The pieces of text in an SVG file, which must be well formed.
    pub fn svg_text(&self, name: &str) -> Vec<String> {
        let text = self.text(name);
        let document = roxmltree::Document::parse(&text).unwrap();
        let pieces = document.descendants().filter(|node| node.has_tag_name("text"));
        pieces.map(|node| node.text().unwrap_or_default().trim().to_owned()).collect()
    }
}

/// Checks the numbers in nested JSON arrays, in which `null` is NaN, to what a converged solver promises.
#[track_caller]
pub fn assert_numbers(found: &Value, expected: &[f64]) {
    fn flatten(value: &Value) -> Vec<f64> {
        value.as_array().map_or(vec![value.as_f64().unwrap_or(f64::NAN)], |all| all.iter().flat_map(flatten).collect())
    }
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-4 * b.abs().max(1.0) || (a.is_nan() && b.is_nan());
    let numbers = flatten(found);
    assert!(numbers.len() == expected.len() && numbers.iter().zip(expected).all(is_close), "{found}, not {expected:?}");
}
