//! The ways in which web frameworks may read one path.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;

use percent_encoding::percent_decode_str;

/// No endpoint is this deep, so the rest of a path cannot matter.
const MAX_SEGMENTS: usize = 64;

/// Each framework does some of these before it routes, in this order.
const TIDYINGS: [fn(&str) -> String; 6] = [
    |path| path.split(';').next().unwrap_or_default().into(),
    without_authority,
    |path| percent_decode_str(path).decode_utf8_lossy().into(),
    |path| path.replace('\\', "/"),
    |path| path.split('/').filter(|segment| !segment.is_empty()).flat_map(|segment| ["/", segment]).collect(),
    without_dot_segments,
];

/// A path as its segments, with every difference that some router ignores taken out.
pub(crate) fn fold(path: &str) -> Vec<String> {
    let segments = path.split('/').filter_map(|segment| {
        let decoded = percent_decode_str(segment).decode_utf8_lossy();
        let name = decoded.split(';').next()?.trim_matches(|it: char| it.is_whitespace() || it.is_control());
        (!name.is_empty()).then(|| name.to_lowercase())
    });
    segments.take(MAX_SEGMENTS).collect()
}

/// Every path that some framework would take this one for, folded. A plain path has one.
pub(crate) fn readings(path: &str) -> BTreeSet<Vec<String>> {
    let mut spellings = BTreeSet::from([String::from(path)]);
    for tidy in TIDYINGS {
        let tidied: Vec<String> = spellings.iter().map(|spelling| tidy(spelling)).collect();
        spellings.extend(tidied);
    }
    spellings.iter().map(|spelling| fold(spelling)).collect()
}

/// A target may be a whole URL, and URL parsers take `//name` for a host.
fn without_authority(path: &str) -> String {
    const SLASHES: [char; 2] = ['/', '\\'];
    let rest = if path.starts_with(SLASHES) { path } else { path.split_once(':').map_or(path, |(_, rest)| rest) };
    let authority = rest.trim_start_matches(SLASHES);
    if rest.len() - authority.len() < 2 {
        return rest.into();
    }
    authority.trim_start_matches(|it| !SLASHES.contains(&it)).into()
}

fn without_dot_segments(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(usize::from(path.starts_with('/'))) {
        let mut bytes = percent_decode_str(segment).take_while(|&byte| byte != b';');
        match [bytes.next(), bytes.next(), bytes.next()] {
            [Some(b'.'), None, _] => {}
            [Some(b'.'), Some(b'.'), None] => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    kept.into_iter().flat_map(|segment| ["/", segment]).collect()
}
