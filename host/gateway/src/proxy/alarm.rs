//! One timer for all of a call's waits.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

/// Moving a timer later takes no lock, and work that is ready needs none at all. A fresh `timeout` for each chunk
/// costs as much as reading the chunk does.
#[derive(Default)]
pub struct Alarm(Option<Pin<Box<Sleep>>>);

impl Alarm {
    /// `None` if `work` takes longer than `patience`.
    pub async fn within<T>(&mut self, mut patience: Option<Duration>, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut is_set) = (pin!(work), false);
        poll_fn(|context| {
            if let Poll::Ready(done) = work.as_mut().poll(context) {
                return Poll::Ready(Some(done));
            }
            if let Some(deadline) = patience.take().and_then(|patience| Instant::now().checked_add(patience)) {
                self.0.get_or_insert_with(|| Box::pin(sleep_until(deadline))).as_mut().reset(deadline);
                is_set = true;
            }
            match &mut self.0 {
                Some(sleep) if is_set => sleep.as_mut().poll(context).map(|()| None),
                _ => Poll::Pending,
            }
        })
        .await
    }
}
