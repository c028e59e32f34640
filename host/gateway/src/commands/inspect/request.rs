//! Reads a request as people paste one, which is rarely how it was on the wire.

use std::borrow::Cow;

use anyhow::{Context, bail};
use httparse::Status;
use hyper::header::{CONTENT_LENGTH, HeaderName, HeaderValue, TRANSFER_ENCODING};
use hyper::{HeaderMap, Uri};

use crate::proxy::headers;

/// As many as the gateway takes.
const MAX_HEADERS: usize = 100;

pub struct Request<'a> {
    /// `None` if the input is a body alone.
    pub head: Option<Head>,
    pub body: Cow<'a, [u8]>,
    /// What was read otherwise than it is written.
    pub notes: Vec<String>,
    /// Where each piece of the body starts: in the body, and in the input.
    pieces: Vec<(usize, usize)>,
}

pub struct Head {
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
}

impl<'a> Request<'a> {
    /// Input that is not whole is past every limit, so its framing does not matter.
    pub fn parse(input: &'a [u8], is_whole: bool) -> anyhow::Result<Self> {
        let text = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input).trim_ascii_start();
        let (first_line, rest) = split_line(text);
        let Some((method, target)) = request_line(first_line) else {
            return Ok(Self { head: None, body: input.into(), notes: Vec::new(), pieces: Vec::new() });
        };
        let (mut headers, body) = read_headers(rest)?;
        let body = if body.trim_ascii().is_empty() { &[] } else { body };
        let pieces = vec![(0, input.len() - body.len())];
        let mut request = Self { head: None, body: body.into(), notes: Vec::new(), pieces };
        if is_whole {
            request.read_framing(&headers, input.len(), body)?;
        }
        headers::remove_hop_by_hop(&mut headers);
        Ok(Self { head: Some(Head { method, target, headers }), ..request })
    }

    pub fn place_in_input(&self, offset: usize) -> usize {
        let piece = self.pieces.iter().rfind(|(in_body, _)| *in_body <= offset);
        piece.map_or(offset, |(in_body, in_input)| in_input + (offset - in_body))
    }

    fn read_framing(&mut self, headers: &HeaderMap, input_len: usize, body: &[u8]) -> anyhow::Result<()> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if text(TRANSFER_ENCODING).is_some_and(|coding| coding.to_ascii_lowercase().ends_with("chunked")) {
            if chunk_size(body).is_some() {
                return self.join_chunks(input_len, body);
            }
            self.notes.push("the head says chunked, but the body is not in chunks; it was read as it stands".into());
        } else if let Some(stated) = text(CONTENT_LENGTH).and_then(|length| length.parse::<usize>().ok()) {
            let actual = body.len();
            if !(body.trim_ascii_end().len()..=actual).contains(&stated) {
                self.notes.push(format!("Content-Length says {stated} bytes, but {actual} follow; all were read"));
            }
        }
        Ok(())
    }

    fn join_chunks(&mut self, input_len: usize, mut rest: &[u8]) -> anyhow::Result<()> {
        let mut body = Vec::new();
        self.pieces.clear();
        while !rest.trim_ascii().is_empty() {
            let number = self.pieces.len() + 1;
            let mismatch =
                || format!("chunk {number} is not as long as it says; mend its size, or paste the body whole");
            let (size, data) = chunk_size(rest).with_context(mismatch)?;
            if size == 0 {
                break;
            }
            let (chunk, after) = data.split_at_checked(size).with_context(mismatch)?;
            let (leftover, next) = split_line(after);
            anyhow::ensure!(leftover.is_empty(), mismatch());
            self.pieces.push((body.len(), input_len - data.len()));
            body.extend_from_slice(chunk);
            rest = next;
        }
        self.body = body.into();
        Ok(())
    }
}

/// The first line without its end, and the rest.
fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = text.splitn(2, |&byte| byte == b'\n');
    (parts.next().unwrap_or_default().trim_ascii_end(), parts.next().unwrap_or_default())
}

/// The version may be any or none, and the target a whole URL, as browsers and `.http` files write them.
fn request_line(line: &[u8]) -> Option<(String, String)> {
    let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
    let method = words.next().filter(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()))?;
    let url: Uri = words.next()?.parse().ok()?;
    let target = url.query().map_or(url.path().into(), |query| format!("{}?{query}", url.path()));
    target.starts_with('/').then(|| (method.into(), target))
}

/// The headers, and what follows the empty line. That line may be missing when nothing follows.
fn read_headers(text: &[u8]) -> anyhow::Result<(HeaderMap, &[u8])> {
    let (mut headers, mut rest) = (HeaderMap::new(), text);
    for number in 1..=MAX_HEADERS + 1 {
        let (line, next) = split_line(rest);
        if line.is_empty() {
            return Ok((headers, next));
        }
        let (whole, mut slot) = ([line, b"\n\n"].concat(), [httparse::EMPTY_HEADER]);
        let Ok(Status::Complete((_, [header]))) = httparse::parse_headers(&whole, &mut slot) else {
            bail!("header {number} is not `Name: value`; an empty line must come between the headers and the body");
        };
        headers.append(HeaderName::try_from(header.name)?, HeaderValue::from_bytes(header.value)?);
        rest = next;
    }
    bail!("the request has more than {MAX_HEADERS} headers")
}

fn chunk_size(text: &[u8]) -> Option<(usize, &[u8])> {
    let (line, rest) = split_line(text);
    let digits = str::from_utf8(line).ok()?.split(';').next()?;
    Some((usize::from_str_radix(digits, 16).ok()?, rest))
}
