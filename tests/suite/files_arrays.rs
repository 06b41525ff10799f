//! NumPy and TIFF files, and the values that name them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use manygrad::Array;
use manygrad::io::{Pages, is_value, read_value};
use ndarray::{ArrayD, s};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name)
}

fn read(value: impl AsRef<Path>) -> Result<ArrayD<f64>, String> {
    let loaded = read_value(value.as_ref().to_str().unwrap(), Pages::Last);
    loaded.map(|loaded| loaded.view().to_f64()).map_err(|error| error.to_string())
}

fn counting(shape: &[usize]) -> ArrayD<f64> {
    ArrayD::from_shape_vec(shape, (0..shape.iter().product()).map(|i: usize| i as f64).collect()).unwrap()
}

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{header:<117}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn every_numeric_type_byte_order_and_layout_reads_alike() {
    let folder = tempfile::tempdir().unwrap();
    let mut archive = zip::ZipArchive::new(File::open(fixture("grids.npz")).unwrap()).unwrap();
    archive.extract(folder.path()).unwrap();
    assert_eq!(archive.len(), 44);
    for file in fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()) {
        let key = file.file_stem().unwrap().display();
        assert_eq!(read(&file), Ok(counting(&[2, 3])), "{key}");
        assert_eq!(read(fixture(&format!("grids.npz:{key}"))), Ok(counting(&[2, 3])), "{key}");
    }
    let loaded = read_value(folder.path().join("u2_little_F.npy[1]").to_str().unwrap(), Pages::Last).unwrap();
    assert!(matches!(loaded.view(), Array::U16(_)), "the file's type is kept");
}

#[test]
fn odd_arrays_are_read_or_refused_by_name() {
    assert_eq!(read(fixture("odd.npz:truth")), Ok(counting(&[2, 3]).mapv(|x| f64::from(x > 2.0))));
    assert_eq!(read(fixture("odd.npz:scalar")), Ok(ndarray::arr0(2.5).into_dyn()));
    assert_eq!(read(fixture("odd.npz:empty")).unwrap().shape(), [0, 3]);
    for word in ["pickled", "complex", "records", "text"] {
        assert!(read(fixture(&format!("odd.npz:{word}"))).unwrap_err().contains(&format!("holds {word}")));
    }
    assert!(read(fixture("odd.npz:nope")).unwrap_err().contains("it has truth, scalar"));
    assert!(read(fixture("odd.npz")).unwrap_err().contains("FILE.npz:KEY"));
}

#[test]
fn absurd_headers_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    let shaped = |shape| npy(&format!("{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}, }}"), &[0; 8]);
    for (bytes, word) in [
        (shaped("(1000000000000000,)"), "cut off"),
        (shaped("(4294967296, 4294967296, 2)"), "impossible"),
        (shaped("(-1,)"), "damaged"),
        (shaped(&"(".repeat(500)), "records"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff{".to_vec(), "damaged"),
        (b"\x80\x04 a pickle, not an array".to_vec(), "not in NumPy's"),
    ] {
        fs::write(&path, bytes).unwrap();
        let message = read(&path).unwrap_err();
        assert!(message.contains(word), "{message}");
    }
}

#[test]
fn stacks_have_their_pages_last_or_first() {
    for kind in ["imagej", "one_directory", "truncated", "big", "deflate", "tiled", "inverted", "palette", "lzw"] {
        let path = fixture(&format!("stack_{kind}.tif"));
        assert_eq!(read(&path), Ok(counting(&[5, 2, 3]).permuted_axes(vec![1, 2, 0])), "{kind}");
        assert_eq!(read_value(path.to_str().unwrap(), Pages::First).unwrap().view().to_f64(), counting(&[5, 2, 3]));
    }
}

#[test]
fn hyperstacks_have_time_last() {
    let tzcyx = counting(&[5, 2, 2, 2, 3]);
    assert_eq!(read(fixture("hyper_imagej.tif")), Ok(tzcyx.clone().permuted_axes(vec![1, 2, 3, 4, 0])));
    assert_eq!(read(fixture("hyper_shaped.tif")), read(fixture("hyper_imagej.tif")));
    assert_eq!(read(fixture("hyper.ome.tif")), Ok(tzcyx.permuted_axes(vec![2, 1, 3, 4, 0])));
}

#[test]
fn cut_files_never_give_other_numbers_and_damaged_ones_never_panic() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let plain = npy("{'descr': '|u1', 'fortran_order': False, 'shape': (3,), }", &[1, 2, 3]);
    let stacks = ["imagej", "one_directory", "deflate", "inverted", "lzw"].map(|kind| format!("stack_{kind}.tif"));
    let stacks = stacks.iter().map(|name| ("x.tif", "", fs::read(fixture(name)).unwrap()));
    for (name, key, bytes) in
        stacks.chain([("x.npy", "", plain), ("x.npz", ":truth", fs::read(fixture("odd.npz")).unwrap())])
    {
        let read_bytes = |bytes: &[u8]| {
            fs::write(folder.path().join(name), bytes).unwrap();
            read(folder.path().join(format!("{name}{key}")))
        };
        let whole = read_bytes(&bytes).unwrap();
        for length in (0..bytes.len()).rev().step_by(3) {
            // Only padding can be cut off unnoticed.
            assert!(read_bytes(&bytes[..length]).ok().is_none_or(|array| array == whole), "{name} at {length}");
            let mut damaged = bytes.clone();
            damaged[length] = random.u8(..);
            let read = read_bytes(&damaged);
            assert!(name != "x.npz" || read.ok().is_none_or(|array| array == whole), "the checksum is compared");
        }
    }
}

#[test]
fn typed_values() {
    for (text, number) in [("2.5", 2.5), ("-1e-3", -1e-3), ("-inf", f64::NEG_INFINITY), ("True", 1.0), (" false", 0.0)]
    {
        assert_eq!(read(text), Ok(ndarray::arr0(number).into_dyn()));
    }
    assert_eq!(read("[[0, 1, 2], [3, 4, 5e0]]"), Ok(counting(&[2, 3])));
    assert!(read("nan").unwrap().sum().is_nan() && read("[null]").unwrap().sum().is_nan());
    assert_eq!(read("[[], []]").unwrap().shape(), [2, 0]);
    for bad in ["[[1], [2, 3]]", "[1, [2]]", "[\"1\"]", "[1,", "1,5", "", "x.dat"] {
        assert!(read(bad).is_err(), "{bad}");
    }
    assert!(
        is_value("a b.NPY[..., 1]") && is_value("c:/x.npz:grad.x") && !is_value("0.7*max(data)") && !is_value("p[0]")
    );
}

#[test]
fn indices_follow_numpy() {
    let all = counting(&[5, 2, 3]).permuted_axes(vec![1, 2, 0]);
    let indexed = |index| read(fixture(&format!("stack_big.tif{index}")));
    for (index, expected) in [
        ("[0]", all.slice(s![0, .., ..]).into_dyn()),
        ("[..., -1]", all.slice(s![.., .., 4]).into_dyn()),
        ("[1][2, 1:99:2]", all.slice(s![1, 2, 1..;2]).into_dyn()),
        ("[0, 0, ::-2]", all.slice(s![0, 0, ..;-2]).into_dyn()),
        ("[0, 0, 3:0:-2]", all.slice(s![0, 0, 1..4;-2]).into_dyn()),
        ("[0, 0, -2:-99:-1]", all.slice(s![0, 0, 0..4;-1]).into_dyn()),
        ("[0, 0, 3:1]", all.slice(s![0, 0, 0..0]).into_dyn()),
        ("[:, 1, None, 2]", all.slice(s![.., 1, 2..3]).into_dyn()),
    ] {
        assert_eq!(indexed(index), Ok(expected.to_owned()), "{index}");
    }
    for (index, word) in
        [("[2]", "outside"), ("[0,0,0,0]", "too many"), ("[::0]", "not an index"), ("[]", "not an index")]
    {
        assert!(indexed(index).unwrap_err().contains(word), "{index}");
    }
}

#[test]
fn random_values_give_a_part_of_the_array_or_an_error() {
    let pieces = [
        "[",
        "]",
        "][",
        ",",
        ",",
        ":",
        ":",
        "...",
        "None",
        "-",
        "0",
        "1",
        "2",
        " ",
        "é",
        "9223372036854775807",
        "-9223372036854775808",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let mut accepted = 0;
    for _ in 0..4000 {
        let text: String = (0..random.usize(..7)).map(|_| random.choice(pieces).unwrap()).collect();
        assert!(read(&text).is_err() || is_value(&text), "{text}");
        if let Ok(part) = read(fixture(&format!("stack_big.tif[{text}]"))) {
            let mut items: Vec<u8> = part.iter().map(|&item| item as u8).filter(|&item| item < 30).collect();
            items.sort_unstable();
            items.dedup();
            assert_eq!(items.len(), part.len(), "[{text}] takes each element at most once");
            accepted += 1;
        }
    }
    assert!(accepted > 200);
}
