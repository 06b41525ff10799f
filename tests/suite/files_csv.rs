//! CSV files as people save them.

use manygrad::io::{Pages, Table, read_value};
use ndarray::{ArrayD, array};

fn with_file<T>(
    bytes: impl AsRef<[u8]>,
    read: impl Fn(&std::path::Path) -> Result<T, manygrad::io::Error>,
) -> Result<T, String> {
    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    read(file.path()).map_err(|error| error.to_string())
}

fn table(bytes: impl AsRef<[u8]>) -> Result<Table, String> {
    with_file(bytes, |path| Table::read(path, &["x".into(), "y".into()], &["well".into()]))
}

fn numbers(text: &str) -> Result<ArrayD<f64>, String> {
    with_file(text, |path| read_value(path.to_str().unwrap(), Pages::Last).map(|loaded| loaded.view().to_f64()))
}

#[test]
fn every_dialect_gives_the_clean_table() {
    let clean = "well,x,y\nA1,1,0.5\nµ2,2,\nA1,3,-1500.25\n";
    let texts = [
        clean.to_owned(),
        clean.replace(',', ";").replace('.', ","),
        clean.replace(',', "\t").replace('.', ","),
        clean.replace(',', " , ").replace('-', "−"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', ",,\n\n,,,,\n"),
        clean.replace("well,x,y", "Well,X,\"Y\""),
        clean.replace("2,\n", "2,NA\n"),
        clean.replace("2,\n", "2,#N/A\n"),
        clean.replace("2,\n", "2,nan\n").replace(',', "   "),
        format!("\u{feff}{}", clean.trim_end()),
        format!("Plate 7; run 2, by x\nexported,2024,1\n\n# {clean}"),
        "sep=;\nnote;y;x;well\n\"a;\nb\";0,5;1;A1\n1.5 mM;;2;µ2\n;-1500,25;3;A1".to_owned(),
    ];
    let units = || [0xfeff].into_iter().chain(clean.encode_utf16());
    let wide = [units().flat_map(u16::to_le_bytes).collect(), units().flat_map(u16::to_be_bytes).collect()];
    for bytes in texts.map(String::into_bytes).into_iter().chain(wide) {
        let shown = String::from_utf8_lossy(&bytes);
        let table = table(&bytes).unwrap_or_else(|error| panic!("{shown:?}: {error}"));
        assert_eq!(
            format!("{:?}", [&table.numbers["x"], &table.numbers["y"]]),
            "[[1.0, 2.0, 3.0], [0.5, NaN, -1500.25]]",
            "{shown:?}"
        );
        assert_eq!(table.labels["well"].names, ["A1", "µ2"], "{shown:?}");
        assert_eq!(table.labels["well"].codes, [0, 1, 0]);
    }
}

#[test]
fn doubt_names_the_line_and_the_value() {
    for (text, words) in [
        ("x\ty\n\n1\t1,234\n", "line 3: `1,234` may mean 1.234 or 1234"),
        ("x;y\r\n1;999\r\n2;1.234\r\n", "line 3: `1.234` may mean"),
        ("x;y\n1;1.25\n2;0,5\n", "line 3: `0,5` has a comma, but `1.25` on line 2"),
        ("x,y\n1,2\n\n\n3,4 mV\n", "line 5: `4 mV` in column 2 is not a number"),
        ("x,y\n1,\"1,234.5\"\n", "line 2: `1,234.5`"),
        ("x,y,z\n1,2,3\n4,5", "line 3: a row of 2 where 3"),
        ("x,y\n1,2\n1,5,2,5\n", "line 3: a row of 4 where 2"),
        ("x,y,note\n1,2,\"open\n3,4,b\n", "inside quotes"),
        ("x,y,y\n1,2,3\n", "columns 2 and 3"),
        ("well,x\nA1,1\nA2,2\nTotal,3\n", "line 4: the last row looks like the total"),
        ("x,y\ns,mV\n1,2\n", "line of units"),
        ("well,x\nA1,1\n,2\nA2,3\n,4\n", "`well` is empty under each of its labels"),
        ("", "empty"),
    ] {
        let message = table(text).unwrap_err();
        assert!(message.contains(words), "{text:?}: {message}");
    }
    assert_eq!(table("well,x\ntotal,1\nfree,2\ntotal,3\n").unwrap().rows, 3);
    assert_eq!(table("well,x\nA1,1\nA1,2\n,3\n,4\n").unwrap().labels["well"].names, ["A1", ""]);
    assert_eq!(table("well,x\nA\u{a0}1,1\nA 1,2\nA 1\u{a0},3\n").unwrap().labels["well"].names, ["A 1"]);
    assert!(table(b"well,x\n\xb5,1\n").unwrap_err().contains("line 2: a label is not in UTF-8"));
}

#[test]
fn case_tells_names_apart_only_when_it_must() {
    assert_eq!(table("X,x\n1,2\n").unwrap().numbers["x"], [2.0]);
    let both = with_file("t\n1\n", |path| Table::read(path, &["T".into(), "t".into()], &[])).unwrap();
    assert_eq!(both.numbers.keys().collect::<Vec<_>>(), ["t"]);
    assert_eq!(table("x\n0,5\n2\n").unwrap().numbers["x"], [0.5, 2.0]);
}

#[test]
fn arrays_skip_headings_and_keep_their_shape() {
    let grid = Ok(array![[1.0, 2.5], [3.0, 4.0]].into_dyn());
    for text in [
        "1,2.5\n3,4",
        "Title\na,b\n1,2.5\n3,4\n",
        "1;2,5;\n;;\n3;4;\n",
        ",a,b\n0,1,2.5\n1,3,4\n",
        "# a b\n1 2.5\n3  4\n",
        "well,a,b,note\nA1,1,2.5,ok\nA2,3,4,late\n",
    ] {
        assert_eq!(numbers(text), grid, "{text:?}");
    }
    for text in ["1,2,3", "time\n1\n2\n\n3\n", "Run 7\n\"\"\ntime\n1\n2\n3\n", "Run 7\n1\n2\n3\n"] {
        assert_eq!(numbers(text), Ok(array![1.0, 2.0, 3.0].into_dyn()), "{text:?}");
    }
    assert!(numbers("x\n1\n\"\"\n3\n").unwrap()[1].is_nan());
    for (text, words) in [
        ("1,2x\n3,4\n", "line 1: `2x`"),
        ("#DIV/0!,2\n3,4\n", "line 1: `#DIV/0!`"),
        ("<0.5\n3\n", "line 1: `<0.5`"),
        ("time\nabout 1\n2\n3\n", "line 2: `about 1` may be a header or a value"),
        ("well,0,5\nA1,1,2\n", "column 1 holds text"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1: a row of 2"),
        ("x\n0,5\n1,5\n", "one number or two"),
    ] {
        let message = numbers(text).unwrap_err();
        assert!(message.contains(words), "{text:?}: {message}");
    }
}

#[test]
fn the_column_numbers_that_pandas_writes_are_never_data() {
    assert_eq!(numbers(",0,1\n0,5,6\n1,7,8\n"), Ok(array![[5.0, 6.0], [7.0, 8.0]].into_dyn()));
    assert_eq!(numbers(",0\n0,5\n1,7\n"), Ok(array![5.0, 7.0].into_dyn()));
    assert!(numbers("0,1,2\n5,6,7\n").unwrap_err().contains("line 1: `0,1,2…` may be"));
    assert_eq!(numbers("0,1,2\n"), Ok(array![0.0, 1.0, 2.0].into_dyn()));
}

#[test]
fn random_text_gives_columns_of_one_length_or_an_error() {
    let pieces = [",", ",", ";", "\t", " ", "\n", "\n", "\r", "\"", "1", "2.5", "x", "y", "well", "NA", "#", "é"];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let text: String = (0..random.usize(..14)).map(|_| random.choice(pieces).unwrap()).collect();
        assert!(numbers(&text).ok().is_none_or(|array| array.ndim() <= 2), "{text:?}");
        if let Ok(table) = table(&text) {
            assert!(table.numbers.values().all(|column| column.len() == table.rows), "{text:?}");
        }
    }
}
