//! What the tests share.

use std::path::{Path, PathBuf};

use manygrad::ndarray::ArrayD;
use manygrad::{Array, Device, Kernel, Mode, Options, Precision, Results, WgslOptions};
use serde_json::Value;

pub const MODES: [Mode; 2] = [Mode::Forward, Mode::Reverse];

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Whether the adapter that `Device::Gpu` picks has f64.
pub fn gpu_has_f64() -> bool {
    let probe = Kernel::formula("x").unwrap();
    probe.eval(&[("x", 1.0.into())], &Options::on(Device::Gpu).precision(Precision::F64)).is_ok()
}

pub fn exact() -> Options {
    Options::on(Device::Cpu).precision(Precision::F64)
}

/// A result's elements in row-major order.
pub fn numbers(results: &Results, name: &str) -> Vec<f64> {
    results[name].to_f64().into_iter().collect()
}

/// Each element must be within `tolerance` of the expected one, relative to the largest of those.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let size = expected.iter().fold(0.0, |most: f64, it| most.max(it.abs()));
    let close = found.iter().zip(expected).all(|(a, b)| approx::abs_diff_eq!(a, b, epsilon = tolerance * size));
    assert!(close, "found {found:?}, expected {expected:?}");
}

pub fn json_array(value: &Value) -> ArrayD<f64> {
    fn flatten(value: &Value, items: &mut Vec<f64>) {
        match value {
            Value::Array(list) => list.iter().for_each(|item| flatten(item, items)),
            other => items.push(other.as_f64().unwrap()),
        }
    }
    let lists = std::iter::successors(value.as_array(), |list| list.first()?.as_array());
    let mut items = Vec::new();
    flatten(value, &mut items);
    ArrayD::from_shape_vec(lists.map(Vec::len).collect::<Vec<_>>(), items).unwrap()
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

/// A kernel of `tests/kernels` with its known answers.
pub struct Known {
    pub name: String,
    pub kernel: Kernel,
    pub wrt: Vec<String>,
    pub expect: Vec<(String, ArrayD<f64>)>,
    inputs: Vec<(String, ArrayD<f64>)>,
}

impl Known {
    pub fn load(folder: &str, name: &str) -> Self {
        let path = repository(&format!("tests/kernels/{folder}/{name}.json"));
        let case = read_json(&path);
        let arrays =
            |key: &str| case[key].as_object().unwrap().iter().map(|(k, v)| (k.clone(), json_array(v))).collect();
        Self {
            name: name.into(),
            kernel: Kernel::open(path.with_extension("wgsl"), &WgslOptions::default()).unwrap(),
            wrt: case["options"].get(1).map(|name| name.as_str().unwrap().to_string()).into_iter().collect(),
            expect: arrays("expect"),
            inputs: arrays("inputs"),
        }
    }

    pub fn all(folder: &str) -> Vec<Self> {
        let paths =
            std::fs::read_dir(repository(&format!("tests/kernels/{folder}"))).unwrap().map(|it| it.unwrap().path());
        let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "json")).collect();
        paths.sort();
        paths.iter().map(|path| Self::load(folder, path.file_stem().unwrap().to_str().unwrap())).collect()
    }

    pub fn inputs(&self) -> Vec<(&str, Array<'_>)> {
        self.inputs.iter().map(|(name, array)| (&name[..], array.into())).collect()
    }
}

/// Scalar inputs by name.
pub fn scalars<'a>(inputs: &[(&'a str, f64)]) -> Vec<(&'a str, Array<'a>)> {
    inputs.iter().map(|&(name, number)| (name, number.into())).collect()
}

/// The result must be an error whose message has each of `parts`.
#[track_caller]
pub fn assert_refused<T>(result: manygrad::Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("nothing was refused, where the message should have {parts:?}") };
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{parts:?} is not in: {error}");
}
