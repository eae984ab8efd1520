//! Tables as people save them, and as we write them.

use std::fs;

use tempfile::NamedTempFile;
use tensor::Ordered;
use tensor::io::{CsvReader, CsvWriter, Table};
use tensor::prelude::*;

use crate::recorded::{array, cases};

fn saved(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

/// An error has lost its path.
fn read_with<T: Ordered>(reader: CsvReader, bytes: impl AsRef<[u8]>) -> Result<Table<T>, String> {
    let file = saved(bytes);
    let prefix = format!("{}: ", file.path().display());
    reader.read(&file).map_err(|error| error.to_string().strip_prefix(&prefix).expect("it names the file").to_owned())
}

fn read<T: Ordered>(bytes: impl AsRef<[u8]>) -> Result<Table<T>, String> {
    read_with(CsvReader::new(), bytes)
}

#[test]
fn what_numpy_saved_reads_as_it_does_there() {
    for case in cases(include_str!("recorded/tables.jsonl")) {
        case.check(&[array(&read_csv::<f64>(saved(&case.function)).unwrap())], 0.0);
    }
}

#[test]
fn every_way_to_save_a_table_gives_the_same() {
    let clean = "t,x y,n\n0.5,-1234.25,3\n1.5,0.125,1200\n";
    let spelled = [
        "\"t\",\"x y\",\"n\"\n\"0.5\",\"-1234.25\",\"3\"\n\"1.5\",\"0.125\",\"1200\"\n",
        "t, \"x y\", n \n0.5, \"-1234.25\", 3\n 1.5 ,0.125, 1200",
        "t;x y;n\n0,5;-1234,25;3\n1,5;0,125;1200\n",
        "t;x y;n\n0,5;-1.234,25;3\n1,5;0,125;1.200\n",
        "t\tx y\tn\n0,5\t−1\u{a0}234,25\t3\n1,5\t1,25E-01\t1\u{202f}200\n",
        "t,x y,n\n\"0,5\",\"-1234,25\",3\n\"1,5\",\"0,125\",1200\n",
        "t,x y,n\n.5,\"-1,234.25\",+3\n1.5,0.125,\"1,200\"\n",
        "  t \"x y\"   n\n0.5  -1234.25    3 \n1.5     0.125 1200\n",
        ",,,\n,t,x y,n\n,0.5,-1234.25,3\n,1.5,0.125,1200\n",
    ];
    let mut texts = Vec::from(spelled.map(String::from));
    texts.extend([";", "\t", "|", ", "].map(|delimiter| clean.replace(',', delimiter)));
    texts.extend(["\n\n", "\n  \n", "\n,,\n", ",\n"].map(|end| clean.replace('\n', end)));
    let titles = [
        "Run 3\n",
        "Run 3,,\n,,\n",
        "Run; 3, by A, B, C\n\n",
        "Title\nRows,2\nDate,2024-01-31\n",
        "# a\n#\n# ",
        "sep=,\n",
    ];
    texts.extend(titles.map(|title| format!("{title}{clean}")));
    texts.extend([clean.to_owned(), format!("{clean}# the end\n")]);
    for text in texts.iter().flat_map(|text| ["\n", "\r\n", "\r"].map(|end| text.replace('\n', end))) {
        let marked = format!("\u{feff}{text}");
        let wide = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [text.as_bytes(), marked.as_bytes(), &wide] {
            let table = read::<f64>(bytes).unwrap_or_else(|error| panic!("{text:?}: {error}"));
            assert_eq!(table.values, tensor![[0.5, -1234.25, 3.0], [1.5, 0.125, 1200.0]], "{text:?}");
            assert_eq!(table.names, ["t", "x y", "n"], "{text:?}");
        }
    }
}

#[test]
fn small_tables() {
    let nan = f64::NAN;
    for (text, expected) in [
        ("1,2\n3,4\n", tensor![[1.0, 2.0], [3.0, 4.0]]),
        ("Title\n1,2\n3,4.5\n", tensor![[1.0, 2.0], [3.0, 4.5]]),
        ("Title\n\nx\n1.250\n2\n", tensor![[1.25], [2.0]]),
        ("Sensor 1\n1.5\n2\n", tensor![[1.5], [2.0]]),
        ("Note,1\n\na,b\n1,2\n", tensor![[1.0, 2.0]]),
        ("1,5;2,5\n", tensor![[1.5, 2.5]]),
        ("1,,\nNA,-inf,3\n", tensor![[1.0, nan, nan], [nan, f64::NEG_INFINITY, 3.0]]),
        ("a,b\nTRUE,\nfalse,\n", tensor![[1.0, nan], [0.0, nan]]),
        ("#,Na,inf\n1,2,3\n", tensor![[1.0, 2.0, 3.0]]),
        ("x\n\"\"\n1\n\"\"\n2\n\" \"\n\n", tensor![[nan], [1.0], [nan], [2.0], [nan]]),
        ("\"\"\r\n1\r\n", tensor![[nan], [1.0]]),
        ("\"\"\nx\n\"\"\n", tensor![[nan]]),
        ("x\r\r\n1\r\r\n2\r\r\n3\r\r\n", tensor![[1.0], [2.0], [3.0]]),
        ("a,b\n1,2\n\"\"\n3,4\n", tensor![[1.0, 2.0], [3.0, 4.0]]),
        ("a;b\n1 234,5;2 000\n", tensor![[1234.5, 2000.0]]),
        ("1 234\n5 678\n", tensor![[1.0, 234.0], [5.0, 678.0]]),
        ("1,,3,\n4,,6,\n", tensor![[1.0, nan, 3.0], [4.0, nan, 6.0]]),
        ("a,,b\n1,,3\n", tensor![[1.0, 3.0]]),
        ("1.234.567\t2\n", tensor![[1234567.0, 2.0]]),
        ("1.5D+01 -2.0D-01\n0 1\n", tensor![[15.0, -0.2], [0.0, 1.0]]),
        ("a,b\n1,2\n,\n3,4\n", tensor![[1.0, 2.0], [3.0, 4.0]]),
        (",\n1,\n3,4\n,\n", tensor![[1.0, nan], [3.0, 4.0]]),
        ("a;b;c\n", Tensor::zeros([0, 3])),
    ] {
        assert_close!(read::<f64>(text).unwrap_or_else(|error| panic!("{text:?}: {error}")).values, expected);
    }
}

#[test]
fn long_and_wide_tables() {
    let wide = format!("Title\n\n{}\n{}\n", "name;".repeat(20_000), "0,5;".repeat(20_000));
    assert_eq!(read::<f64>(wide).unwrap().values, Tensor::full([1, 20_000], 0.5));
    // The decimal mark shows only in the last row.
    let long = read::<f64>("1,250;2\n".repeat(3000) + "0,5;2\n").unwrap().values;
    assert_eq!((long.shape(), long[[0, 0]]), ([3001, 2], 1.25));
    // A margin takes no room in the rows that lack it.
    let margin = format!("1{}\n{}", ",".repeat(20_000), "2\n".repeat(2000));
    let bytes = allocation_counter::measure(|| assert_eq!(read::<f64>(&margin).unwrap().values.shape(), [2001, 1]));
    assert!(bytes.bytes_max < 10 << 20, "{bytes:?}");
}

#[test]
fn any_text_is_read_or_refused() {
    let pieces =
        ["1", "0", "234", ",", ";", "\t", " ", ".", "-", "e", "\"", "\n", "\r", "# ", "#", "a", "é", "'", "sep="];
    let (mut rng, mut read_well) = (fastrand::Rng::with_seed(0), 0);
    for _ in 0..3000 {
        let text = String::from_iter((0..rng.usize(..16)).map(|_| rng.choice(pieces).unwrap()));
        let reader = if rng.u8(..4) == 0 { CsvReader::new().header_rows(rng.usize(..3)) } else { CsvReader::new() };
        if let Ok(table) = read_with::<f64>(reader, &text) {
            assert!(table.names.is_empty() || table.names.len() == table.values.shape()[1], "{text:?}");
            read_well += 1;
        }
    }
    assert!(read_well > 100);
}

#[test]
fn what_is_wrong_or_ambiguous_names_its_line() {
    for (text, start) in [
        ("a,b\n1,2\n\n3\n", "line 4: the row has 1 cell, but line 1 has 2"),
        ("1,2\r3,4\r\r5,6,7\r", "line 4: the row has 3 cells, but line 1 has 2"),
        (
            "a,b\r\n1,2,3\r\n",
            "line 2: the row has 3 cells, but line 1 has 2; if that is a title, or its names do not line up, pass over it \
            with `CsvReader::skip_lines`",
        ),
        ("a;b\n1,5;2\n2,5\n", "line 3: the row has 1 cell, but line 1 has 2"),
        ("1,2,\n3,4\n5,6,7\n", "line 2: the row has 2 cells, but line 1 has 3"),
        ("\"a\nb\",c\n1,2\n3,x\n", "line 4, column 2 (\"c\"): \"x\" is not a number"),
        ("about 1,2\n3,4\n", "line 1, column 1: \"about 1\" is not a number; leave out"),
        ("a,b\n#DIV/0!,2\n3,4\n", "line 2, column 1 (\"a\"): \"#DIV/0!\" is not a number"),
        ("a,b\n1,2\na,b\n3,4\n", "line 3, column 1 (\"a\"): \"a\" is not a number"),
        ("a,b\n1,\"2\n3,4\n", "line 2: a quote is opened and not closed"),
        ("a;b\n1,234;5\n", "line 2, column 1 (\"a\"): \"1,234\" may have decimals or thousands"),
        ("a;b\n1.234;5\n", "line 2, column 1 (\"a\"): \"1.234\" may have decimals or thousands"),
        ("1.5;2\n1,5;2\n", "line 2, column 1: \"1,5\" has a decimal comma, but line 1 has a decimal point"),
        ("x\n1,5\n2,5\n", "line 2: this may be two numbers under a title, or one with a decimal comma"),
        ("a,b\nm,s\n1,2\n", "line 2: this row has no numbers, and either it or line 1 may be the header"),
        ("x\noops\n1\n", "line 2: this row has no numbers"),
        (",0,1\n0,5,6\n", "line 1: this may be numbers, or pandas' names"),
        ("1e999\n", "line 1, column 1: \"1e999\" does not fit f64"),
        ("some\nwords\n", "has no row of numbers up to line 2, which starts with \"words\""),
        ("a,b\n1,2\n,\n3,\n", "line 3: this may be a blank row, or one whose values are all missing"),
        ("a,b\n1,2\n,\n# paused\n3,\n", "line 3: this may be a blank row"),
        ("1 2 # first\n3 4\n", "line 1, column 3: \"#\" is not a number; a comment needs a line of its own"),
        ("1 2\n#paused\n", "line 2: the row has 1 cell, but line 1 has 2; a comment needs"),
        ("1 2\n#3 4\n", "line 2, column 1: \"#3\" is not a number; a comment needs"),
        ("1\t2\n3\t4\n5 6\n", "line 3: the row has 1 cell, but line 1 has 2; its cells may have another delimiter"),
        ("\n \n", "is empty"),
        ("PK\x03\x04\0\0", "is not text"),
    ] {
        let error = read::<f64>(text).expect_err(text);
        assert!(error.starts_with(start), "{text:?}: {error}");
    }
}

#[test]
fn options_settle_what_is_ambiguous() {
    let new = CsvReader::new;
    for (reader, text, expected) in [
        (new().decimal_comma(true), "1,234;1.234\n", tensor![[1.234, 1234.0]]),
        (new().decimal_comma(false), "1,234;1.234\n", tensor![[1234.0, 1.234]]),
        (new().decimal_comma(true), "x\n1,5\n2\n", tensor![[1.5], [2.0]]),
        (new().decimal_comma(false), "x\n1,5\n", tensor![[1.0, 5.0]]),
        (new().delimiter(b':'), "1:2\n", tensor![[1.0, 2.0]]),
        (new().header_rows(2), "a,b\nm,s\n1,2\n", tensor![[1.0, 2.0]]),
        (new().header_rows(1), ",0,1\n0,5,6\n", tensor![[0.0, 5.0, 6.0]]),
        (new().header_rows(0), ",0\n0,5\n", tensor![[f64::NAN, 0.0], [0.0, 5.0]]),
        (new().skip_lines(2), "\"2024\r\n7,7\r\n1,2\n", tensor![[1.0, 2.0]]),
        (new().columns(["B", "a"]), "a,city,b\n1,\"Ur, 5\",2\n3,New York,4\n", tensor![[2.0, 1.0], [4.0, 3.0]]),
        (new().skip_blank_lines(true), "x\n1\n2\n\n\"\"\n", tensor![[1.0], [2.0], [f64::NAN]]),
        (new().skip_blank_lines(false), "x\n\n1\n \n2\n\n", tensor![[f64::NAN], [1.0], [f64::NAN], [2.0]]),
        (new().skip_blank_lines(false), "\n1\n", tensor![[f64::NAN], [1.0]]),
        (new().columns_at([1]), "a,b,c\nx,1,\ny,NA,NA\nz,2,3\n", tensor![[1.0], [f64::NAN], [2.0]]),
        (new().skip_blank_lines(true), "a,b\n1,2\n,\n3,\n", tensor![[1.0, 2.0], [3.0, f64::NAN]]),
        (
            new().skip_blank_lines(false),
            "a,b\n1,2\n\n,\n3,4\n,\n",
            tensor![[1.0, 2.0], [f64::NAN, f64::NAN], [3.0, 4.0]],
        ),
        (new().columns_at([1]), "x,1\ny,2\n", tensor![[1.0], [2.0]]),
    ] {
        assert_close!(
            read_with::<f64>(reader, text).unwrap_or_else(|error| panic!("{text:?}: {error}")).values,
            expected
        );
    }
    let error = |reader, text| read_with::<f64>(reader, text).unwrap_err();
    assert_eq!(error(new().columns(["c"]), "a,b\n1,2\n"), r#"no column is called "c"; there are ["a", "b"]"#);
    assert_eq!(error(new().columns(["a"]), "a,a\n1,2\n"), r#"the columns at [0, 1] are all called "a""#);
    assert_eq!(error(new().columns_at([2]), "1,2\n"), "line 1: there is no column at 2, as the row has 2 cells");
    assert_eq!(error(new().encoding("morse"), "1\n"), r#"no encoding is called "morse""#);
}

#[test]
fn an_older_encoding_matters_only_to_names() {
    let bytes = b"H\xf6he;n\n1,5;2\n";
    assert_eq!(read_csv::<f64>(saved(bytes)).unwrap(), tensor![[1.5, 2.0]]);
    assert!(read::<f64>(bytes).unwrap_err().starts_with("line 1: the name \"H\u{fffd}he\" is not valid UTF-8"));
    let table = read_with::<f64>(CsvReader::new().encoding("windows-1252"), bytes).unwrap();
    assert_eq!(table.column("Höhe").unwrap(), tensor![1.5]);
}

#[test]
fn integers_are_exact_or_refused() {
    let text = "12.0,-1.20e3,9007199254740993.0,-0.0,\n";
    assert_eq!(read::<i64>(text).unwrap().values, tensor![[12, -1200, 9007199254740993, 0]]);
    for cell in ["256", "-1", "1.5", "1.0000000000000000000001", "NaN", "inf", "1e9999999999999999999"] {
        assert_eq!(read::<u8>(cell).unwrap_err(), format!("line 1, column 1: {cell:?} does not fit u8"));
    }
    assert!(read::<i64>("9223372036854775808").is_err() && read::<bool>("2").is_err());
    let message = "line 1, column 2: \"\" is no value, and u8 has no NaN; read it as floats";
    assert_eq!(read::<u8>("1,\n2,3\n").unwrap_err(), message);
    assert!(read::<u8>("1\n\"\"\n").unwrap_err().starts_with("line 2, column 1: \"\" is no value"));
}

#[test]
fn what_is_written_reads_back() {
    fn check<T: Ordered>(elements: [T; 4]) {
        let (file, x) = (saved(""), Tensor::from(elements).into_shape([2, 2]));
        write_csv(&file, &x.t()).unwrap();
        assert_eq!(format!("{:?}", read_csv::<T>(&file).unwrap().t().to_vec()), format!("{elements:?}"));
        write_csv(&file, &Tensor::from(elements)).unwrap();
        assert_eq!(format!("{:?}", read_csv::<T>(&file).unwrap().to_vec()), format!("{elements:?}"));
    }
    check([f64::NAN, -0.0, f64::MAX, 5e-324]);
    check([1.234, f64::NEG_INFINITY, 0.1 + 0.2, 1e16]);
    check([0.1, -65504.0, 6e-8, 1.0].map(f16::from_f32));
    check([i64::MIN, i64::MAX, 1, 234]);
    check([true, false, false, true]);
}

#[test]
fn names_stay_text_and_read_back() {
    let marked = [
        "=1+1", "+a", "-a", "@a", "\t=a", "\r=a", " =a", "'a", "''", "", "2024", "1/2", "inf", "TRUE", "NA", "SEPT2",
        "a ", "# a", "sep=;",
    ];
    let plain = ["a", "Höhe", "a,b", "a;1;2;3;b", "a\"", "a\n1,2", "x1", "market 2", "_a", "a'"];
    for name in marked.into_iter().chain(plain) {
        for names in [vec![name], vec![name, name], vec!["x", name]] {
            let (file, x) = (saved(""), Tensor::full([1, names.len()], 1i64));
            CsvWriter::new().names(&names).write(&file, &x).unwrap();
            let text = fs::read_to_string(&file).unwrap();
            let cell = format!("\"{}{}\"\n", if marked.contains(&name) { "'" } else { "" }, name.replace('"', "\"\""));
            assert!(text.contains(&cell), "{text:?}");
            let table = read::<i64>(&text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
            assert_eq!((table.names, table.values), (Vec::from_iter(names.iter().map(|name| name.to_string())), x));
        }
    }
}

#[test]
fn a_refused_write_leaves_the_old_file() {
    let (file, x) = (saved("old"), Tensor::full([1, 2], 1i64));
    let error = CsvWriter::new().names(["a"]).write(&file, &x).unwrap_err();
    assert!(error.to_string().ends_with(": 2 columns need as many names, not 1"), "{error}");
    let error = write_csv(&file, &x.unsqueeze(0)).unwrap_err();
    assert!(error.to_string().ends_with(": a table takes a vector or a matrix, not shape [1, 1, 2]"), "{error}");
    assert_eq!(fs::read_to_string(&file).unwrap(), "old");
}
