//! The bodies that the gateway sends, in either direction.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use smallvec::SmallVec;
use tokio::sync::mpsc;

/// A shorter chunk is copied, because holding it would pin the whole buffer that it was read into.
const WORTH_SHARING: usize = 16 << 10;

type Chunks = SmallVec<[Bytes; 1]>;

#[derive(Debug)]
pub enum Outgoing {
    /// The chunks that are left, last first.
    Whole(Chunks),
    /// `None` ends the body. If the sender goes without saying so, the body is broken off.
    Stream(mpsc::Receiver<Option<Bytes>>),
    Relayed(Incoming),
}

impl From<Bytes> for Outgoing {
    fn from(bytes: Bytes) -> Self {
        Self::Whole(Some(bytes).filter(|bytes| !bytes.is_empty()).into_iter().collect())
    }
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Self::Whole(chunks) => Poll::Ready(chunks.pop().map(|chunk| Ok(Frame::data(chunk)))),
            Self::Stream(chunks) => chunks.poll_recv(context).map(|message| match message {
                Some(chunk) => chunk.map(|chunk| Ok(Frame::data(chunk))),
                None => Some(Err(io::ErrorKind::ConnectionAborted.into())),
            }),
            Self::Relayed(body) => Pin::new(body).poll_frame(context).map_err(io::Error::other),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(chunks) => SizeHint::with_exact(chunks.iter().map(|chunk| chunk.len() as u64).sum()),
            Self::Stream(_) => SizeHint::new(),
            Self::Relayed(body) => body.size_hint(),
        }
    }
}

/// A request's body, kept so that it can be sent to whichever replica is reached.
#[derive(Debug, Default)]
pub struct Kept {
    chunks: Chunks,
    tail: BytesMut,
}

impl Kept {
    pub fn push(&mut self, chunk: &Bytes) {
        if self.chunks.is_empty() || chunk.len() >= WORTH_SHARING {
            self.close_tail();
            self.chunks.push(chunk.clone());
        } else {
            self.tail.extend_from_slice(chunk);
        }
    }

    pub fn body(&mut self) -> Outgoing {
        self.close_tail();
        Outgoing::Whole(self.chunks.iter().rev().filter(|chunk| !chunk.is_empty()).cloned().collect())
    }

    fn close_tail(&mut self) {
        if !self.tail.is_empty() {
            self.chunks.push(std::mem::take(&mut self.tail).freeze());
        }
    }
}
