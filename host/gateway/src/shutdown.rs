//! How a gateway stops.

use std::io;
use std::time::Duration;

use agentwicket_core::Lane;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

/// Streams that are still open get this much of the grace period to reach the end of an event.
const LAST_MOMENT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Serving,
    /// No new connections. Streams that only listen end, since their clients can listen again elsewhere.
    Draining,
    /// Every stream ends.
    Ending,
}

#[derive(Debug)]
pub struct Shutdown {
    stage: watch::Sender<Stage>,
    grace: Duration,
}

impl Shutdown {
    pub fn new(grace: Duration) -> Self {
        Self { stage: watch::Sender::new(Stage::Serving), grace }
    }

    pub fn has_begun(&self) -> bool {
        *self.stage.borrow() > Stage::Serving
    }

    /// Waits until a stream in `lane` should end.
    pub async fn reached(&self, lane: Option<Lane>) {
        let last = if lane == Some(Lane::Listen) { Stage::Draining } else { Stage::Ending };
        self.stage.subscribe().wait_for(|stage| *stage >= last).await.ok();
    }

    /// Goes through the stages until `idle` completes or the grace period is over. Returns whether it completed.
    pub async fn drain(&self, idle: impl Future<Output = ()>) -> bool {
        let stages = async {
            self.stage.send_replace(Stage::Draining);
            sleep(self.grace - LAST_MOMENT.min(self.grace / 2)).await;
            self.stage.send_replace(Stage::Ending);
            std::future::pending().await
        };
        timeout(self.grace, async {
            tokio::select! {
                () = idle => {}
                () = stages => {}
            }
        })
        .await
        .is_ok()
    }
}

/// Completes at SIGTERM or Ctrl-C. It listens from this call on, not from its first poll.
#[cfg(unix)]
pub fn signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Completes at Ctrl-C.
#[cfg(windows)]
pub fn signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
