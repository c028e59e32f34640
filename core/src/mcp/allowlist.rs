//! Which tools, prompts and resources a caller may see and use.

use alloc::string::String;
use alloc::vec::Vec;

use crate::config::{self, ConfigError, Place};
use crate::pattern::Pattern;
use crate::url::has_dot_segments;

/// What starts a URI's query or its fragment.
pub(super) const PATH_ENDS: [char; 2] = ['?', '#'];

#[derive(Debug)]
pub(crate) struct Allowlists {
    pub tools: Allowlist,
    pub prompts: Allowlist,
    resources: Allowlist,
    /// Those of `resources` that may spell out a query or a fragment.
    queries: Allowlist,
}

#[derive(Debug)]
pub(crate) struct Allowlist {
    patterns: Vec<Pattern>,
    allows_all: bool,
}

impl Allowlists {
    pub(super) fn compile(place: &Place, settings: &config::Resource) -> Result<Self, ConfigError> {
        let list = |key, texts: &[String]| {
            let patterns = place.each(key, texts, |place, text| text.parse().map_err(|error| place.error(error)))?;
            Ok(Allowlist { patterns, allows_all: texts.iter().any(|text| text == "*") })
        };
        let mut queries = settings.resource_allowlist.clone();
        queries.retain(|text| text.contains(PATH_ENDS));
        Ok(Self {
            tools: list("tool_allowlist", &settings.tool_allowlist)?,
            prompts: list("prompt_allowlist", &settings.prompt_allowlist)?,
            resources: list("resource_allowlist", &settings.resource_allowlist)?,
            queries: list("resource_allowlist", &queries)?,
        })
    }

    /// A template is matched as the text that it is, braces and all.
    pub fn allows_uri(&self, uri: &str) -> bool {
        // `secret.key#.md` fits `*.md`, and a server that looks only at the path opens `secret.key`.
        let allows_path = |(path, _)| self.resources.allows(path) || self.queries.allows(uri);
        self.resources.allows_all
            || is_stable_uri(uri) && self.resources.allows(uri) && uri.split_once(PATH_ENDS).is_none_or(allows_path)
    }

    pub fn hides_nothing(&self) -> bool {
        self.tools.allows_all && self.prompts.allows_all && self.resources.allows_all
    }
}

impl Allowlist {
    pub fn allows(&self, name: &str) -> bool {
        self.allows_all || self.patterns.iter().any(|pattern| pattern.matches(name))
    }
}

/// Whether a server will look a URI up as it is written. Some resolve dot segments, trim white space, undo needless
/// escapes and lower the scheme first, after a pattern has matched what they started from.
pub(super) fn is_stable_uri(uri: &str) -> bool {
    let scheme = uri.split_once(':').map_or("", |(scheme, _)| scheme);
    let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
    // Common encoders escape `~`, so that one has to be let through.
    let escapes_plain_byte = uri.match_indices('%').any(|(at, _)| {
        let escape = uri.as_bytes().get(at..at + 3).unwrap_or_default();
        percent_encoding::percent_decode(escape)
            .next()
            .is_some_and(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it))
    });
    !uri.contains(char::is_whitespace)
        && !escapes_plain_byte
        && !decoded.contains(|letter: char| letter.is_control() || letter == '\\')
        && !scheme.contains(|letter: char| letter.is_ascii_uppercase())
        && !decoded.split([':', '?', '#']).any(has_dot_segments)
}
