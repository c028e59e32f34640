//! The scanner against serde_json, against itself at every split, and at every SIMD level.

use std::prelude::rust_2024::*;
use std::{format, vec};

use fearless_simd::Level;
use proptest::prelude::*;
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::*;
use crate::testing::{json_text, seeded};

const LIMITS: Limits = Limits::new(100, usize::MAX);
const PATHS: [&str; 6] = ["a", "a.b", "a.b.a", "b", "taskId", "b.taskId"];

fn levels() -> Vec<Level> {
    let best = Level::new();
    let mut levels = vec![Level::fallback(), best];
    #[cfg(target_arch = "x86_64")]
    {
        levels.extend(best.as_sse2().map(Level::Sse2));
        levels.extend(best.as_sse4_2().map(Level::Sse4_2));
        levels.extend(best.as_avx2().map(Level::Avx2));
    }
    levels.dedup_by_key(|level| core::mem::discriminant(level));
    levels
}

fn extracting() -> Schema<usize> {
    let mut schema = Schema::new();
    for (role, path) in PATHS.iter().enumerate() {
        schema.extract(ANY_SCOPE, &path.parse().unwrap(), role).unwrap();
    }
    schema
}

/// The same paths, with the root and `b` defined by a protocol.
fn defining() -> Schema<usize> {
    let mut schema = extracting();
    schema.define(1, &"b".parse().unwrap(), Kinds::OBJECT, Need::Optional, None).unwrap();
    schema.define(1, &"b.taskId".parse().unwrap(), Kinds::STRING, Need::Filled, Some(5)).unwrap();
    schema
}

#[derive(Debug, PartialEq)]
struct Outcome {
    result: Result<(), ScanError>,
    values: Vec<Option<Vec<u8>>>,
    flaw: Option<(String, usize)>,
}

fn outcome(document: &Document<'_, '_, usize>, result: Result<(), ScanError>) -> Outcome {
    Outcome {
        result,
        values: (0..PATHS.len()).map(|role| document.last(1, role).map(|value| value.raw.to_vec())).collect(),
        flaw: document.flaw(1).filter(|_| result.is_ok()).map(|flaw| (document.explain(flaw), flaw.offset)),
    }
}

fn whole(schema: &Schema<usize>, limits: &Limits, level: Level, text: &[u8]) -> Outcome {
    let mut scanner = Scanner::at_level(limits, level);
    let (document, result) = scanner.scan(schema, text);
    outcome(&document, result)
}

fn in_chunks<'a>(schema: &Schema<usize>, limits: &Limits, chunks: impl IntoIterator<Item = &'a [u8]>) -> Outcome {
    let mut scanner = Scanner::new(limits);
    let fed = chunks.into_iter().try_for_each(|chunk| scanner.feed(schema, chunk));
    let result = fed.and_then(|()| scanner.finish());
    outcome(&scanner.document(schema), result)
}

/// Scans whole and byte by byte, which must agree.
fn scan(limits: &Limits, text: impl AsRef<[u8]>) -> Outcome {
    let found = whole(&defining(), limits, Level::new(), text.as_ref());
    assert_eq!(found, in_chunks(&defining(), limits, text.as_ref().chunks(1)));
    found
}

fn problem(limits: &Limits, text: impl AsRef<[u8]>) -> Option<(Problem, usize)> {
    scan(limits, text).result.err().map(|error| (error.problem, error.offset))
}

/// Skipping a value checks neither UTF-8 nor surrogate pairs, and sets no bound on numbers, which is our rule too.
fn serde_accepts(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
}

/// Valid JSON with up to two bytes replaced, added or removed.
fn damaged_text() -> impl Strategy<Value = Vec<u8>> {
    let byte = prop::sample::select(b"\"\\{}[],: \n\t0159-+.eEutfnal/x\0\x1f\x7f\x80\xc3\xed\xf0\xff".to_vec());
    let edits = prop::collection::vec((any::<prop::sample::Index>(), byte, 0..3u8), 0..3);
    (json_text(), edits).prop_map(|(text, edits)| {
        let mut bytes = text.into_bytes();
        for (index, byte, edit) in edits {
            let at = index.index(bytes.len());
            match edit {
                0 => bytes[at] = byte,
                1 if bytes.len() > 1 => drop(bytes.remove(at)),
                _ => bytes.insert(at, byte),
            }
        }
        bytes
    })
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn agrees_with_serde_json_on_validity_at_every_level(text in damaged_text()) {
        let schema = defining();
        let scalar = whole(&schema, &LIMITS, Level::fallback(), &text);
        prop_assert_eq!(scalar.result.is_ok(), serde_accepts(&text));
        prop_assert_eq!(&in_chunks(&schema, &LIMITS, text.chunks(1)), &scalar);
        for level in levels() {
            prop_assert_eq!(&whole(&schema, &LIMITS, level, &text), &scalar);
        }
    }

    #[test]
    fn agrees_with_serde_json_on_values(text in json_text()) {
        let found = whole(&extracting(), &LIMITS, Level::new(), text.as_bytes());
        let tree: Json = serde_json::from_str(&text).unwrap();
        for (path, raw) in PATHS.iter().zip(found.values) {
            let expected = path.split('.').try_fold(&tree, |value, key| value.get(key));
            let value: Option<Json> = raw.map(|raw| serde_json::from_slice(&raw).unwrap());
            prop_assert_eq!(value.as_ref(), expected, "{}", path);
        }
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn every_split_gives_the_same_result(text in damaged_text()) {
        let schema = defining();
        let expected = whole(&schema, &LIMITS, Level::new(), &text);
        for at in 0..=text.len() {
            let (head, tail) = text.split_at(at);
            prop_assert_eq!(&in_chunks(&schema, &LIMITS, [head, tail]), &expected, "split at {}", at);
        }
    }
}

/// The skim sees only what follows a comma and has 72 bytes after it, so short texts are set in such a place.
#[test]
fn the_skim_agrees_with_serde_json_on_every_short_run_of_tokens() {
    let structure: &[&str] = &["{", "}", "[", "]", ",", ":", "\"k\"", "1", " "];
    let scalars: &[&str] = &["0", "7", "-", "+", ".", "e", "null", "\"", ","];
    let padding = " ".repeat(80);
    let schema = Schema::<usize>::new();
    for (tokens, before, after) in
        [(structure, "[0,", ",0]"), (structure, "{\"k\":0,", ",\"k\":0}"), (scalars, "[0,", ",0]")]
    {
        let mut runs = vec![String::new()];
        for _ in 0..5 {
            runs = runs.iter().flat_map(|run| tokens.iter().map(move |token| format!("{run}{token}"))).collect();
            for run in &runs {
                let text = format!("[{before}{run}{after}{padding}]");
                let accepted = Scanner::new(&LIMITS).scan(&schema, text.as_bytes()).1.is_ok();
                assert_eq!(accepted, serde_accepts(text.as_bytes()), "{text}");
            }
        }
    }
}

#[test]
fn escapes_are_checked_at_every_place_in_a_block() {
    for piece in [r"\\", r"\\\\\\", r#"\""#, r#"\\""#, r"\u12aF", r"\u12aG", r"\u12", r"\x", r"\\\q", "\\é", "é", "\n"]
    {
        for lead in 0..200 {
            let text = format!("[\"\\n{}{piece}{}\"]", "x".repeat(lead), "y".repeat(150));
            assert_eq!(scan(&LIMITS, &text).result.is_ok(), serde_accepts(text.as_bytes()), "{text}");
        }
    }
}

#[test]
fn a_stop_is_found_anywhere_in_a_long_string() {
    for at in 1..700 {
        let mut text = format!("\"{}\"", "x".repeat(700)).into_bytes();
        for (byte, expected) in [(0x1f, Problem::Control), (0xff, Problem::Utf8)] {
            text[at] = byte;
            for level in levels() {
                let result = whole(&Schema::new(), &LIMITS, level, &text).result;
                assert_eq!(result, Err(ScanError { problem: expected, offset: at }));
            }
        }
    }
}

#[test]
fn a_bom_is_allowed_only_at_the_start() {
    assert_eq!(scan(&LIMITS, "\u{feff}{\"a\":1}").values[0].as_deref(), Some(&b"1"[..]));
    assert!(matches!(problem(&LIMITS, " \u{feff}{}"), Some((Problem::Unexpected { .. }, 1))));
    assert!(matches!(problem(&LIMITS, "\u{feff}\u{feff}{}"), Some((Problem::Unexpected { .. }, 3))));
}

#[test]
fn half_a_surrogate_pair_is_refused_only_in_a_protocol_key() {
    assert_eq!(scan(&LIMITS, r#"{"a":{"\ud800":"\udc00"}}"#).flaw, None);
    assert_eq!(scan(&LIMITS, r#"{"\ud800":1}"#).flaw, Some(("a key in the body has half a surrogate pair".into(), 1)));
}

#[test]
fn keys_collide_after_unescaping_and_folding() {
    for (first, second) in [("taskId", "task_id"), ("taskId", r"task\u0049d"), ("x_y", "XY"), ("sk", "ſ\u{212a}")] {
        let (message, _) = scan(&LIMITS, format!(r#"{{"b":{{"{first}":"1","z":0,"{second}":"2"}}}}"#)).flaw.unwrap();
        assert!(message.starts_with("two keys in b are the same"), "{first} {second}: {message}");
    }
    assert_eq!(scan(&LIMITS, r#"{"a":{"k":1,"k":2,"K":3},"x":{"y":1},"y":1}"#).flaw, None);
}

#[test]
fn the_snake_case_alias_is_read_and_other_spellings_are_flagged() {
    assert_eq!(scan(&LIMITS, r#"{"b":{"task_id":"T"}}"#).values[5].as_deref(), Some(&b"\"T\""[..]));
    for near in ["TaskId", "taskid", "task_Id", "taſkId"] {
        let (message, offset) = scan(&LIMITS, format!(r#"{{"b":{{"{near}":"T"}}}}"#)).flaw.unwrap();
        assert!(message.starts_with("a key is nearly b.taskId"), "{message}");
        assert_eq!(offset, 6);
    }
}

#[test]
fn depth_is_limited_exactly_and_kinds_are_remembered_past_64_levels() {
    let nested = |levels: usize| {
        let opens: String = (0..levels).map(|level| if level % 3 == 0 { r#"{"x":0,"y":"# } else { "[0," }).collect();
        let closes: String = (0..levels).rev().map(|level| if level % 3 == 0 { "}" } else { "]" }).collect();
        format!("{opens}0{closes}{}", " ".repeat(80))
    };
    for limit in [20, 63, 64, 65, 128, 300] {
        let limits = Limits::new(limit, usize::MAX);
        assert_eq!(problem(&limits, nested(limit as usize)), None);
        assert!(matches!(problem(&limits, nested(limit as usize + 1)), Some((Problem::TooDeep(_), _))));
    }
}

#[test]
fn values_and_characters_are_limited_exactly() {
    let limits = Limits { values: Some(4), key_chars: Some(2), string_chars: Some(3), ..LIMITS };
    assert_eq!(problem(&limits, r#"{"é\n":["\ud83d\udce6é\u0041",null]}"#), None);
    assert_eq!(problem(&limits, "[1,2,3,4]"), Some((Problem::TooManyValues(4), 7)));
    assert_eq!(problem(&limits, r#"{"abc":1}"#), Some((Problem::KeyTooLong(2), 5)));
    assert_eq!(problem(&limits, r#""ab\né""#), Some((Problem::StringTooLong(3), 7)));
}

#[test]
fn copies_are_bounded() {
    let text = format!(r#"{{"a":"{}"}}"#, "x".repeat(2000));
    let found = in_chunks(&extracting(), &Limits::new(10, 1000), text.as_bytes().chunks(100));
    assert_eq!(found.result.unwrap_err().problem, Problem::TooMuchToTrack);
}
