//! Inflates a reply that was compressed although the upstream was asked not to.

use alloc::vec;
use alloc::vec::Vec;
use core::fmt;

use bytes::{Buf, Bytes};
use zlib_rs::{Inflate, InflateFlush, Status};

use super::Fetched;

/// Output comes in pieces of this size, so that limits are checked long before a small input fills the memory.
const PIECE_BYTES: usize = 64 << 10;
/// zlib's setting for a 32 KiB window and either a gzip or a zlib header.
const GZIP_OR_ZLIB: u8 = 32 + 15;

pub(super) struct Inflater {
    stream: Inflate,
    input: Bytes,
    finished: bool,
}

pub(super) struct Corrupt;

impl Inflater {
    pub fn new(coding: &[u8]) -> Option<Self> {
        let is_known =
            [b"gzip".as_slice(), b"x-gzip", b"deflate"].iter().any(|known| coding.eq_ignore_ascii_case(known));
        is_known.then(|| Self { stream: Inflate::new(true, GZIP_OR_ZLIB), input: Bytes::new(), finished: true })
    }

    /// Takes more input, once `next` has used up the last.
    pub fn push(&mut self, input: Bytes) {
        self.input = input;
    }

    /// Whether the input so far is a whole stream.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// The next piece of output, or `None` if more input is needed.
    pub fn next(&mut self) -> Result<Option<Bytes>, Corrupt> {
        let mut piece = vec![0; PIECE_BYTES];
        while !(self.finished && self.input.is_empty()) {
            if self.finished && self.stream.total_in() > 0 {
                // A gzip file may have several members.
                self.stream = Inflate::new(true, GZIP_OR_ZLIB);
            }
            let before = (self.stream.total_in(), self.stream.total_out());
            let status = self.stream.decompress(&self.input, &mut piece, InflateFlush::NoFlush).map_err(|_| Corrupt)?;
            let (used, made) = (self.stream.total_in() - before.0, self.stream.total_out() - before.1);
            self.input.advance(self.input.len().min(used as usize));
            self.finished = status == Status::StreamEnd;
            if made > 0 {
                piece.truncate(made as usize);
                return Ok(Some(piece.into()));
            }
            if used == 0 {
                break;
            }
        }
        Ok(None)
    }
}

impl fmt::Debug for Inflater {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Inflater").finish_non_exhaustive()
    }
}

/// The plain body of a fetched response, unless it is corrupt or inflates past `limit`.
pub(super) fn inflate_whole(response: &Fetched, limit: usize) -> Option<Bytes> {
    let Some(coding) = response.encoding.as_deref().filter(|coding| !coding.eq_ignore_ascii_case("identity")) else {
        return Some(response.body.clone());
    };
    let (mut inflater, mut plain) = (Inflater::new(coding.trim().as_bytes())?, Vec::new());
    inflater.push(response.body.clone());
    while let Some(piece) = inflater.next().ok()? {
        plain.extend_from_slice(&piece);
        if plain.len() > limit {
            return None;
        }
    }
    inflater.is_finished().then(|| plain.into())
}
