//! Splits a `text/event-stream` by the WHATWG rules, wherever its chunks happen to end.

use alloc::vec::Vec;

/// What the bytes that were just read amount to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Piece<'a> {
    /// Nothing yet.
    None,
    /// A leading byte order mark, which ends here.
    Bom,
    /// The next part of the event's data. Data lines come joined by LF.
    Data(&'a [u8]),
    /// A place between events: after a blank line, or after a comment that is in no event.
    Boundary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// This many bytes of a leading byte order mark have been seen.
    Start(usize),
    LineStart,
    /// This many bytes of the field name `data` have been seen.
    Name(usize),
    /// After `data:`, where one space is dropped.
    Colon,
    Data,
    /// In a comment, or in a field that is not `data`.
    Skipped,
}

#[derive(Debug)]
pub(crate) struct Splitter {
    state: State,
    after_cr: bool,
    in_event: bool,
    has_data: bool,
}

const BOM: &[u8] = "\u{feff}".as_bytes();
const DATA: &[u8] = b"data";

impl Splitter {
    pub fn new() -> Self {
        Self { state: State::Start(0), after_cr: false, in_event: false, has_data: false }
    }

    /// Reads from the front of `input`, and returns how many bytes it used and what they were.
    pub fn next<'a>(&mut self, input: &'a [u8]) -> (usize, Piece<'a>) {
        let mut pos = 0;
        while let Some(&byte) = input.get(pos) {
            if core::mem::take(&mut self.after_cr) && byte == b'\n' {
                pos += 1;
                // Some clients wait for the byte after a CR, so an event's last LF must not be held back.
                if !self.in_event {
                    return (pos, Piece::Boundary);
                }
                continue;
            }
            let ends_line = matches!(byte, b'\r' | b'\n');
            match self.state {
                State::Start(seen) if BOM.get(seen) == Some(&byte) => {
                    pos += 1;
                    self.state = State::Start(seen + 1);
                    if seen + 1 == BOM.len() {
                        // Once the relay has dropped this mark, a client would drop the next and read on.
                        self.state = State::Start(0);
                        return (pos, Piece::Bom);
                    }
                }
                State::Start(0) => self.state = State::LineStart,
                State::Start(_) => (self.state, self.in_event) = (State::Skipped, true),
                State::Name(seen) if seen == DATA.len() && (byte == b':' || ends_line) => {
                    pos += usize::from(!ends_line);
                    self.state = State::Colon;
                    if core::mem::replace(&mut self.has_data, true) {
                        return (pos, Piece::Data(b"\n"));
                    }
                }
                _ if ends_line => {
                    let is_crlf = byte == b'\r' && input.get(pos + 1) == Some(&b'\n');
                    pos += 1 + usize::from(is_crlf);
                    self.after_cr = byte == b'\r' && !is_crlf;
                    if core::mem::replace(&mut self.state, State::LineStart) == State::LineStart {
                        (self.in_event, self.has_data) = (false, false);
                    }
                    if !self.in_event {
                        return (pos, Piece::Boundary);
                    }
                }
                State::LineStart if byte == b':' => self.state = State::Skipped,
                State::LineStart => (self.state, self.in_event) = (State::Name(0), true),
                State::Name(seen) if DATA.get(seen) == Some(&byte) => {
                    (self.state, pos) = (State::Name(seen + 1), pos + 1)
                }
                State::Name(_) => self.state = State::Skipped,
                State::Colon => (self.state, pos) = (State::Data, pos + usize::from(byte == b' ')),
                State::Data | State::Skipped => {
                    let rest = input.get(pos..).unwrap_or_default();
                    let line =
                        rest.get(..memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len())).unwrap_or_default();
                    pos += line.len();
                    if self.state == State::Data {
                        return (pos, Piece::Data(line));
                    }
                }
            }
        }
        (pos, Piece::None)
    }
}

/// A whole event, taken apart so that it can be written anew.
pub(crate) struct Event<'a> {
    /// Each line, its field's name and its value.
    lines: Vec<(&'a [u8], &'a [u8], &'a [u8])>,
}

impl<'a> Event<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let lines = text.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty()).map(|line| {
            let (name, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
            (line, name, value.strip_prefix(b": ").or(value.strip_prefix(b":")).unwrap_or(value))
        });
        Self { lines: lines.collect() }
    }

    pub fn is_message(&self) -> bool {
        self.values(b"event").next_back().is_none_or(|name| name.is_empty() || name == b"message")
    }

    pub fn data(&self) -> Vec<u8> {
        self.values(DATA).collect::<Vec<_>>().join(&b'\n')
    }

    /// The event with other data, or with none, so that clients take its `id` and deliver nothing.
    pub fn with_data(&self, data: Option<&[u8]>) -> Vec<u8> {
        // An unknown field could come to stand first in the stream, where a byte order mark is no part of its name.
        let is_kept = |name: &[u8]| matches!(name, b"" | b"event" | b"id" | b"retry");
        let others = self.lines.iter().filter(|(_, name, _)| is_kept(name)).map(|(line, ..)| [b"", *line, b"\n"]);
        let data =
            data.into_iter().flat_map(|data| data.split(|&byte| byte == b'\n')).map(|line| [b"data: ", line, b"\n"]);
        others.chain(data).flatten().chain([b"\n".as_slice()]).collect::<Vec<_>>().concat()
    }

    fn values(&self, field: &'static [u8]) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        self.lines.iter().filter(move |(_, name, _)| *name == field).map(|(.., value)| *value)
    }
}

/// Whether a line of an event ends in a CR alone. A CR at the very end may yet get its LF.
pub(crate) fn has_lone_cr(event: &[u8]) -> bool {
    memchr::memchr_iter(b'\r', event).any(|at| event.get(at + 1).is_some_and(|&next| next != b'\n'))
}

#[cfg(test)]
mod tests {
    use std::prelude::rust_2024::*;

    use proptest::prelude::*;

    use super::*;

    /// The data of each event that has any.
    fn events<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
        let (mut splitter, mut data, mut events) = (Splitter::new(), Vec::new(), Vec::new());
        for mut chunk in chunks {
            while !chunk.is_empty() {
                let (used, piece) = splitter.next(chunk);
                match piece {
                    Piece::Data(bytes) => data.extend_from_slice(bytes),
                    Piece::Boundary if !data.is_empty() => events.push(core::mem::take(&mut data)),
                    _ => {}
                }
                chunk = &chunk[used..];
            }
        }
        events
    }

    /// The same, line by line from the whole text, as the standard describes it, but for any number of marks.
    fn by_the_standard(stream: &str) -> Vec<Vec<u8>> {
        let stream = stream.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let (mut data, mut events) = (Vec::new(), Vec::new());
        for line in stream.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            match line.split_once(':').unwrap_or((line, "")) {
                _ if line.is_empty() => events.push(core::mem::take(&mut data).join("\n").into_bytes()),
                ("data", value) => data.push(value.strip_prefix(' ').unwrap_or(value)),
                _ => {}
            }
        }
        events.into_iter().filter(|data| !data.is_empty()).collect()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn agrees_with_the_standard_at_every_split(parts in prop::collection::vec(prop::sample::select(&[
            "data", "data:", "data: ", "\ndata: é", "Data:", "dat", "id: 1", ":", " ", "x", "\u{feff}", "\n", "\n\n", "\r", "\r\n",
        ][..]), 0..16)) {
            let stream = parts.concat();
            let expected = by_the_standard(&stream);
            prop_assert_eq!(&events(stream.as_bytes().chunks(1)), &expected);
            for at in 0..=stream.len() {
                let (head, tail) = stream.as_bytes().split_at(at);
                prop_assert_eq!(&events([head, tail]), &expected);
            }
        }
    }

    #[test]
    fn a_comment_is_a_boundary_only_between_events() {
        assert_eq!(Splitter::new().next(b": ping\r\nrest"), (8, Piece::Boundary));
        assert_eq!(Splitter::new().next(b"id: 1\n: ping\n"), (13, Piece::None));
    }
}
