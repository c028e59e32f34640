//! Generators shared by the property tests.

use std::format;
use std::prelude::rust_2024::*;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A fixed seed and `cases` cases, unless `PROPTEST_RNG_SEED` and `PROPTEST_CASES` ask for others.
pub fn seeded(cases: u32) -> ProptestConfig {
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() };
    proptest::test_runner::contextualize_config(config)
}

/// Valid JSON as text, with repeated keys, escapes, white space and values long enough to fill several blocks.
pub fn json_text() -> impl Strategy<Value = String> {
    let pick = |options: &'static [&'static str]| prop::sample::select(options);
    let space = move || pick(&["", "", "", "", " ", "\n    ", "\r\n\t"]);
    let key = move || pick(&["a", "a", "b", "b", r"\u0062", "taskId", "task_id", "TASKID", "", "é", "other,key"]);
    let piece = pick(&[
        "x",
        "plain text, with {brackets} [and] colons: ",
        r"\n",
        r"\\",
        r#"\""#,
        r"\/",
        r"\b\f\r\t",
        r"\u00e9",
        r"\ud83d\udce6",
        "é",
        "订单",
        "📦",
        " ",
        "0",
    ]);
    let scalar = prop_oneof![
        pick(&[
            "true",
            "false",
            "null",
            "0",
            "-0",
            "7",
            "-12",
            "0.5",
            "1e9",
            "-1.25E-7",
            "2e+10",
            "12345678901234567890.5"
        ])
        .prop_map(String::from),
        prop::collection::vec(piece.clone(), 0..3).prop_map(|pieces| format!("\"{}\"", pieces.concat())),
        prop::collection::vec(piece, 0..20).prop_map(|pieces| format!("\"{}\"", pieces.concat())),
    ];
    let object = move |value: BoxedStrategy<String>| {
        let member = (space(), key(), space(), space(), value, space())
            .prop_map(|(lead, key, gap, after, value, tail)| format!("{lead}\"{key}\"{gap}:{after}{value}{tail}"));
        prop::collection::vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(",")))
    };
    let value = scalar.prop_recursive(4, 40, 5, move |inner| {
        let item = (space(), inner.clone(), space()).prop_map(|(lead, value, tail)| format!("{lead}{value}{tail}"));
        let array = prop::collection::vec(item, 0..7).prop_map(|items| format!("[{}]", items.join(",")));
        prop_oneof![array, object(inner)]
    });
    let value = value.boxed();
    prop_oneof![1 => value.clone(), 4 => object(value)]
}
