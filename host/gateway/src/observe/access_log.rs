//! Writes records as lines of JSON, on a thread of its own so that a stalled pipe or disk holds up no request.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentwicket_runtime::{Settings, SettingsError};
use prometheus::IntCounter;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::record::{self, Operation, Private};

/// Records past this much are counted and dropped.
const MAX_WAITING_BYTES: u32 = 32 << 20;

#[derive(Clone, Debug)]
pub enum Destination {
    Stdout,
    Stderr,
    File(PathBuf),
}

#[derive(Debug)]
pub struct AccessLog {
    queue: mpsc::UnboundedSender<(Vec<u8>, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    lost: IntCounter,
}

impl Destination {
    pub fn of(settings: &Settings, text: &str) -> Result<Self, SettingsError> {
        let refuse = |message| Err(settings.error(&["access_log"], message));
        match &*text.trim().to_ascii_lowercase() {
            "stdout" | "-" => Ok(Self::Stdout),
            "stderr" => Ok(Self::Stderr),
            "" | "true" | "false" | "on" | "off" | "none" | "json" => {
                refuse("expected stdout, stderr or the path of a file; for no access log, leave this out")
            }
            _ => Ok(Self::File(settings.resolve(text))),
        }
    }

    /// A file is opened each time, so it can be rotated by renaming it.
    fn write(&self, lines: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout => io::stdout().write_all(lines),
            Self::Stderr => io::stderr().write_all(lines),
            Self::File(path) => open(path)?.write_all(lines),
        }
    }
}

impl AccessLog {
    pub fn start(destination: Destination, lost: IntCounter) -> io::Result<Self> {
        destination.write(b"")?;
        let (queue, mut waiting) = mpsc::unbounded_channel::<(Vec<u8>, _)>();
        let log = Self { queue, room: Arc::new(Semaphore::new(MAX_WAITING_BYTES as usize)), lost: lost.clone() };
        std::thread::Builder::new().name("access-log".into()).spawn(move || {
            let (mut lines, mut is_failing) = (Vec::new(), false);
            while let Some((records, _room)) = waiting.blocking_recv() {
                let count = format(&records, &mut lines);
                let written = destination.write(&lines);
                if let Err(error) = &written {
                    lost.inc_by(count);
                    if !is_failing {
                        tracing::error!("the access log cannot be written: {error}");
                    }
                }
                is_failing = written.is_err();
            }
        })?;
        Ok(log)
    }

    /// `records` holds `count` pairs of an [`Operation`] and its [`Private`] part.
    pub fn send(&self, records: &[u8], count: u64) {
        let room = self.room.clone().try_acquire_many_owned(records.len().try_into().unwrap_or(u32::MAX));
        if room.ok().and_then(|room| self.queue.send((records.into(), room)).ok()).is_none() {
            self.lost.inc_by(count);
        }
    }

    /// Waits until everything that was sent has been written.
    pub async fn written(&self) {
        self.room.acquire_many(MAX_WAITING_BYTES).await.ok();
    }
}

fn format(records: &[u8], lines: &mut Vec<u8>) -> u64 {
    lines.clear();
    let mut count = 0;
    for (operation, private) in record::read::<(Operation<'_>, Private<'_>)>(records) {
        let start = lines.len();
        serde_json::to_writer(&mut *lines, &private.beside(operation)).ok();
        // An attribute is the client's own JSON, which may have line breaks between its tokens.
        for byte in &mut lines[start..] {
            *byte = if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte };
        }
        lines.push(b'\n');
        count += 1;
    }
    count
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o640);
    options.append(true).create(true).open(path)
}
