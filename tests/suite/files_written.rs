//! Results written to .npz and CSV.

use std::fs;
use std::io::{self, Write};

use manygrad::io::{Cells, Destination, Named, Pages, read_value, write_csv, write_json, write_npz};
use manygrad::{Array, Progress};
use ndarray::array;

fn named<'a>(name: &str, array: impl Into<Array<'a>>, cells: Cells<'a>, row_axes: usize) -> Named<'a> {
    Named { name: name.into(), array: array.into(), cells, row_axes }
}

fn csv(arrays: &[Named]) -> String {
    let mut text = Vec::new();
    write_csv(&mut text, arrays, &Progress::default()).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn csv_has_a_row_for_each_place_in_the_batch() {
    let arrays = [
        named("grad.x", array![[[0.1f32, 1e-30], [f32::NAN, f32::NEG_INFINITY]]], Cells::Numbers, 2),
        named("status", array![[1u8, 0]], Cells::Codes(vec!["ok", "singular"]), 2),
        named("minima.count", [2u32], Cells::Numbers, 1),
    ];
    let expected =
        "index[0],index[1],grad.x[0],grad.x[1],status,minima.count\n0,0,0.1,1e-30,singular,2\n0,1,NaN,-inf,ok,\n";
    assert_eq!(csv(&arrays), expected);
    assert_eq!(csv(&[named("value", 1.5, Cells::Numbers, 0)]), "value\n1.5\n");
}

#[test]
fn text_of_many_blocks_keeps_its_order_and_shape() {
    let large = ndarray::Array::from_shape_fn((7, 3, 9001), |(i, j, k)| ((i * 3 + j) * 9001 + k) as u32);
    let arrays = [
        named("a", large.view().reversed_axes(), Cells::Numbers, 1),
        named("b", ndarray::Array3::<f32>::zeros((2, 0, 3)), Cells::Numbers, 1),
        named("c", [0.1f32, f32::INFINITY], Cells::Numbers, 1),
        named("d", 0u8, Cells::Labels(vec!["\"\n"]), 0),
    ];
    let mut text = Vec::new();
    write_json(&mut text, &arrays, &[("e", true.into())]).unwrap();
    let at = |k| (0..3).map(|j| (0..7).map(|i| large[(i, j, k)]).collect()).collect();
    let a: Vec<Vec<Vec<u32>>> = (0..9001).map(at).collect();
    let expected = serde_json::json!({"a": a, "b": [[], []], "c": [0.1f32, null], "d": "\"\n", "e": true});
    assert!(serde_json::from_slice::<serde_json::Value>(&text).unwrap() == expected);
    let rows = a.iter().map(|row| row.concat().iter().map(u32::to_string).collect::<Vec<_>>().join(","));
    assert!(csv(&arrays[..1]).lines().skip(1).eq(rows));
}

#[test]
fn labels_stay_text_in_a_spreadsheet() {
    let labels = Cells::Labels(vec!["=1+1", "-5", "@a", "a,\"b\"", "<b>"]);
    let text = csv(&[named("group.well", [0u32, 1, 2, 3, 4], labels, 1)]);
    assert_eq!(text, "group.well\n'=1+1\n-5\n'@a\n\"a,\"\"b\"\"\"\n<b>\n");
}

#[test]
fn npz_reads_back_whatever_the_strides() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npz");
    let large = ndarray::Array::from_shape_fn((3, 20_000), |(i, j)| (i * 20_000 + j) as f32);
    let arrays = [
        named("a", &large, Cells::Numbers, 1),
        named("b.c", large.t(), Cells::Numbers, 1),
        named("d", true, Cells::Numbers, 0),
    ];
    let staged = Destination::new(&path).unwrap().stage(|out| write_npz(out, &arrays, &Progress::default()));
    staged.unwrap().commit().unwrap();
    for named in &arrays {
        let read = read_value(&format!("{}:{}", path.display(), named.name), Pages::Last).unwrap();
        assert_eq!(read.view().to_f64(), named.array.to_f64());
    }
    fs::write(folder.path().join("plain"), "").unwrap();
    let permissions = |name| fs::metadata(folder.path().join(name)).unwrap().permissions();
    assert_eq!(permissions("out.npz"), permissions("plain"));
}

#[test]
fn a_failed_or_cancelled_write_leaves_only_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    fs::write(&path, "old").unwrap();
    let destination = Destination::new(&path).unwrap();
    let full = destination.stage(|out| out.write_all(&[b'x'; 1 << 17]).and(Err(io::ErrorKind::StorageFull.into())));
    assert!(full.unwrap_err().to_string().contains("out.csv"));
    let cancelled = Progress::default();
    cancelled.cancel();
    let arrays = [named("value", [1.0, 2.0], Cells::Numbers, 1)];
    assert!(destination.stage(|out| write_csv(out, &arrays, &cancelled)).is_err());
    assert!(destination.stage(|out| write_npz(out, &arrays, &cancelled)).is_err());
    drop(destination.stage(|out| out.write_all(b"never committed")).unwrap());
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert!(Destination::new(folder.path()).is_err() && Destination::new(&folder.path().join("no/out.csv")).is_err());
}
