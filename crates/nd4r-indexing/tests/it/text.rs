use nd4r_indexing::{Index, Layout, MAX_INDEX_TEXT, idx};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::seeded;

#[test]
fn text_and_macro_agree() {
    let (n, rows) = (4usize, [1usize, 0]);
    let cases: [(&str, Index); 12] = [
        ("10:90, ::-1, 0", idx![10..90, ..;-1, 0]),
        (" : , :: , None:None:None , ", idx![.., .., ..,]),
        ("..., np.newaxis, Ellipsis, None", idx![..., None, ..., None]),
        ("1:-1, :4, 4:, 8:1:-3", idx![1..-1, ..n, n.., 8..1;-3]),
        ("1:3, 1:, 3::-1, :-2", idx![1..=2, 1..=-1, 3..=0;-1, ..=-3]),
        ("[[0], [1]], [1, 0], [1, 0]", idx![[[0], [1]], &rows[..], rows.to_vec()]),
        ("[True, False], True", idx![[true, false], true]),
        ("((1, None))", idx![1, None]),
        ("(1, 2),", idx![[1, 2]]),
        ("()", idx![]),
        ("-(+3), --1_000, (2):", idx![-3, 1000, 2..]),
        ("-99999999999999999999:99999999999999999999", idx![i64::MIN..i64::MAX]),
    ];
    for (text, index) in cases {
        assert_eq!(text.parse(), Ok(index), "{text}");
    }
}

#[test]
fn bad_text_says_where() {
    for (text, at) in [
        ("", 1),
        (",", 1),
        ("1,,2", 3),
        ("1 2", 3),
        ("1:2:3:4", 6),
        ("1.5", 1),
        ("[1, 2", 6),
        ("[[1], 2]", 7),
        ("[1, [2]]", 5),
        ("[None]", 2),
        ("(1:2)", 3),
        ("[1]:", 1),
        ("-None", 2),
        ("0, é", 4),
    ] {
        let message = text.parse::<Index>().unwrap_err().to_string();
        assert!(message.starts_with(&format!("bad index at character {at}: expected")), "{text}: {message}");
    }
}

#[test]
fn depth_and_length_are_limited() {
    let nested = |depth| format!("{}0{}", "[".repeat(depth), "]".repeat(depth)).parse::<Index>();
    assert!(nested(32).is_ok() && nested(33).is_err() && nested(100_000).is_err());
    assert!("0,".repeat(MAX_INDEX_TEXT).parse::<Index>().is_err());
}

#[test]
fn a_stored_array_must_fill_its_shape() {
    let stored = r#"[{"Array": {"shape": [3], "values": {"Integers": [1]}}}]"#;
    assert!(serde_json::from_str::<Index>(stored).is_err());
    assert!(serde_json::from_str::<Index>(&stored.replace('3', "1")).is_ok());
}

const TOKENS: &[&str] = &[
    "0",
    "1",
    "-",
    "9223372036854775808",
    ":",
    ":",
    ",",
    ",",
    "[",
    "]",
    "(",
    ")",
    "[0]",
    "True",
    "None",
    "...",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 10_000, ..seeded() })]

    #[test]
    fn whatever_parses_prints_stores_and_applies(tokens in vec(select(TOKENS), 0..8)) {
        if let Ok(index) = tokens.concat().parse::<Index>() {
            prop_assert_eq!(&index.to_string().parse::<Index>()?, &index);
            prop_assert_eq!(&serde_json::from_str::<Index>(&serde_json::to_string(&index)?)?, &index);
            if let Ok((picked, shape)) = index.select(&[0; 6], &Layout::contiguous(&[2, 3])?) {
                prop_assert_eq!(picked.len(), shape.iter().product::<usize>());
            }
        }
    }
}
