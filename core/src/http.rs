//! HTTP heads as hosts hand them over, and the changes that the engine asks for.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::refusal::{Reason, Refusal};

/// One header line: its name, in any letter case, and its value.
pub type Header<'a> = (&'a str, &'a [u8]);

/// The head of a request, without its hop-by-hop headers. HTTP/2's `:authority` goes in as `host`.
#[derive(Clone, Copy, Debug)]
pub struct RequestHead<'a> {
    /// The HTTP method.
    pub method: &'a str,
    /// The path and query, as sent.
    pub target: &'a str,
    /// Every header line.
    pub headers: &'a [Header<'a>],
}

impl<'a> RequestHead<'a> {
    /// A JSON-RPC call to the first resource, wherever its endpoint is. Only [`inspect`](crate::Engine::inspect)
    /// takes such a head.
    pub fn call(headers: &'a [Header<'a>]) -> Self {
        Self { method: "POST", target: "", headers }
    }

    pub(crate) fn path(&self) -> &'a str {
        self.target.split_once('?').map_or(self.target, |(path, _)| path)
    }

    pub(crate) fn query(&self) -> &'a str {
        self.target.split_once('?').map_or("", |(_, query)| query)
    }
}

/// Replaces every line of a header with one value, or with none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeaderEdit {
    /// The name, in lower case.
    pub name: Cow<'static, str>,
    /// The new value. `None` removes the header.
    pub value: Option<Cow<'static, str>>,
}

impl HeaderEdit {
    pub(crate) fn set(name: impl Into<Cow<'static, str>>, value: impl Into<Cow<'static, str>>) -> Self {
        Self { name: name.into(), value: Some(value.into()) }
    }

    pub(crate) fn remove(name: impl Into<Cow<'static, str>>) -> Self {
        Self { name: name.into(), value: None }
    }
}

/// Looks headers up by their lower-case names.
#[derive(Clone, Copy)]
pub(crate) struct Headers<'a>(pub &'a [Header<'a>]);

impl<'a> Headers<'a> {
    pub fn all(self, name: &'static str) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter(move |(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim_ascii())
    }

    /// The value of a header that we act on. Lines that disagree are refused, since servers differ in which they read.
    #[inline]
    pub fn one(self, name: &'static str) -> Result<Option<&'a str>, Refusal> {
        let mut values = self.all(name);
        let Some(first) = values.next() else { return Ok(None) };
        if values.any(|other| other != first) {
            return Err(Refusal::new(Reason::InvalidHeader, format!("the {name} header is given twice, differently")));
        }
        let not_text = |_| Refusal::new(Reason::InvalidHeader, format!("the {name} header is not UTF-8"));
        core::str::from_utf8(first).map(Some).map_err(not_text)
    }

    /// Whether the media type is `expected`, whatever its parameters and letter case.
    pub fn is_content_type(self, expected: &str) -> bool {
        let value = self.all("content-type").next().unwrap_or_default();
        let media_type = value.split(|&byte| byte == b';').next().unwrap_or_default();
        media_type.trim_ascii().eq_ignore_ascii_case(expected.as_bytes())
    }

    /// Whether `Accept` allows a media type. With no such header, anything is allowed.
    pub fn accepts(self, media_type: &str) -> bool {
        let allows = |range: &[u8]| {
            let range = range.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii();
            let wanted = range
                .strip_suffix(b"*")
                .map_or(Some(media_type.as_bytes()), |start| media_type.as_bytes().get(..start.len()));
            range == b"*/*"
                || wanted.is_some_and(|wanted| wanted.eq_ignore_ascii_case(range.strip_suffix(b"*").unwrap_or(range)))
        };
        let mut ranges = self.all("accept").flat_map(|value| value.split(|&byte| byte == b',')).peekable();
        ranges.peek().is_none() || ranges.any(allows)
    }

    /// The content codings, other than `identity`.
    pub fn encodings(self) -> impl Iterator<Item = &'a [u8]> {
        let codings = self.all("content-encoding").flat_map(|value| value.split(|&byte| byte == b','));
        codings.map(<[u8]>::trim_ascii).filter(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity"))
    }

    /// Refuses a body that is declared to be anything but plain UTF-8 JSON.
    pub fn require_json(self, media_types: &[&str], type_is_optional: bool) -> Result<(), Refusal> {
        if self.encodings().next().is_some() {
            return Err(Refusal::new(Reason::CompressedBody, "the body must not be compressed"));
        }
        let content_type = self.one("content-type")?;
        if content_type.is_none() && type_is_optional {
            return Ok(());
        }
        if !media_types.iter().any(|media_type| self.is_content_type(media_type)) {
            return Err(Refusal::new(Reason::UnsupportedContentType, "the Content-Type must be application/json"));
        }
        let parameters = content_type.unwrap_or_default().split(';').skip(1).filter_map(|it| it.split_once('='));
        let mut charsets = parameters.filter(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
        let is_utf8 = |charset: &str| ["utf-8", "utf8"].iter().any(|name| charset.eq_ignore_ascii_case(name));
        if charsets.any(|(_, charset)| !is_utf8(charset.trim().trim_matches('"'))) {
            return Err(Refusal::new(
                Reason::UnsupportedCharset,
                "the body must be UTF-8, but its charset says otherwise",
            ));
        }
        Ok(())
    }
}

/// A request head that outlives the host's call.
#[derive(Debug)]
pub(crate) struct OwnedHead {
    method: String,
    target: String,
    headers: Vec<(String, Vec<u8>)>,
}

impl OwnedHead {
    pub fn new(head: &RequestHead<'_>) -> Self {
        let headers = head.headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self { method: head.method.into(), target: head.target.into(), headers }
    }

    pub fn with<T>(&self, use_head: impl FnOnce(&RequestHead<'_>) -> T) -> T {
        let headers: Vec<Header<'_>> = self.headers.iter().map(|(name, value)| (&**name, &**value)).collect();
        use_head(&RequestHead { method: &self.method, target: &self.target, headers: &headers })
    }
}

/// The decoded names and values of a query string.
pub(crate) fn query_pairs(query: &str) -> impl Iterator<Item = (String, String)> {
    let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(move |(name, value)| (decode(name), decode(value)))
}

/// Text as one path segment or query value.
pub(crate) fn url_component(text: &str) -> Cow<'_, str> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).into()
}

/// Text as a header value. Anything but visible ASCII is percent-encoded, so no two texts give the same value.
pub(crate) fn header_value(text: &str) -> String {
    const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
    Cow::from(utf8_percent_encode(text, UNSAFE)).into_owned()
}
