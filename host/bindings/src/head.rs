//! Request heads, gathered from a language's values.

use agentwicket_core::{Header, RequestHead};
use smallvec::SmallVec;

use crate::Error;

/// Header lines, in two buffers however many there are.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct HeaderLines {
    names: String,
    values: Vec<u8>,
    /// Where each line's name and value end.
    ends: SmallVec<[(usize, usize); 12]>,
}

impl HeaderLines {
    /// Adds a line. HTTP/2's `:authority` becomes `host`, and its other pseudo-headers are left out.
    pub fn push(&mut self, name: &str, value: &[u8]) {
        let name = if name == ":authority" { "host" } else { name };
        if name.starts_with(':') {
            return;
        }
        if self.ends.is_empty() {
            self.names.reserve(256);
            self.values.reserve(512);
        }
        self.names.push_str(name);
        self.values.extend_from_slice(value);
        self.ends.push((self.names.len(), self.values.len()));
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.lines().iter().any(|(given, _)| given.eq_ignore_ascii_case(name))
    }

    /// The lines as the core takes them.
    pub fn lines(&self) -> SmallVec<[Header<'_>; 12]> {
        let mut starts = (0, 0);
        let lines = self.ends.iter().map(|&ends| {
            let starts = std::mem::replace(&mut starts, ends);
            (&self.names[starts.0..ends.0], &self.values[starts.1..ends.1])
        });
        lines.collect()
    }
}

/// Values may be credentials, so only names are shown.
impl std::fmt::Debug for HeaderLines {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_list().entries(self.lines().iter().map(|(name, _)| name)).finish()
    }
}

/// As much of a request's head as the caller gave.
#[derive(Clone, Copy, Debug, Default)]
pub struct Head<'a> {
    method: Option<&'a str>,
    target: Option<&'a str>,
    headers: Option<&'a HeaderLines>,
}

impl<'a> Head<'a> {
    /// The method defaults to `POST`. With no target, the head is that of a call to the first resource.
    ///
    /// # Errors
    ///
    /// If there is another method but no target, since it could not be judged.
    pub fn new(
        method: Option<&'a str>,
        target: Option<&'a str>,
        headers: Option<&'a HeaderLines>,
    ) -> Result<Self, Error> {
        match (method, target) {
            (_, Some("")) => Err(Error("the target is empty; give the path and query, such as /".into())),
            (Some(method), None) if method != RequestHead::call(&[]).method => {
                Err(Error("a method other than POST needs a target: the request's path and query".into()))
            }
            _ => Ok(Self { method, target, headers }),
        }
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.target.is_none() && self.headers.is_none()
    }

    pub(crate) fn with<T>(&self, use_head: impl FnOnce(RequestHead<'_>) -> T) -> T {
        let lines = self.headers.map(HeaderLines::lines).unwrap_or_default();
        let call = RequestHead::call(&lines);
        let (method, target) = (self.method.unwrap_or(call.method), self.target.unwrap_or(call.target));
        use_head(RequestHead { method, target, ..call })
    }
}
