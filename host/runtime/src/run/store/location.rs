//! Reads the `state` setting.

use std::path::PathBuf;

use agentwicket_core::config::Secret;
use agentwicket_core::ledger::MemoryLedger;
use redis::io::tcp::TcpSettings;
use redis::{Client, IntoConnectionInfo};

use crate::{Settings, SettingsError};

const DEFAULT: &str = "sqlite:agentwicket.db";

pub(super) enum Location {
    Memory { capacity: usize },
    Sqlite(PathBuf),
    Valkey(Box<Client>),
}

impl Location {
    pub fn of(settings: &Settings) -> Result<Self, SettingsError> {
        let config = settings.config()?;
        let state = config.state.as_ref().map_or(DEFAULT, Secret::expose).trim();
        let refuse = |message: &str| settings.error(&["state"], message);
        let (scheme, rest) = state.split_once(':').unwrap_or((state, ""));
        match &*scheme.to_ascii_lowercase() {
            "memory" if rest.is_empty() => {
                Ok(Self::Memory { capacity: config.max_records.unwrap_or(MemoryLedger::DEFAULT_CAPACITY) })
            }
            // Other programs disagree on whether `sqlite:///a.db` is relative or absolute.
            "sqlite" if rest.is_empty() || rest.starts_with("//") || rest == ":memory:" => Err(refuse(
                "expected a path after `sqlite:`, as in sqlite:agentwicket.db or sqlite:/data/agentwicket.db",
            )),
            "sqlite" => std::path::absolute(settings.resolve(rest))
                .map(Self::Sqlite)
                .map_err(|error| settings.error(&["state"], error)),
            "redis" | "rediss" | "valkey" | "valkeys" => {
                client(state).map(Box::new).map(Self::Valkey).ok_or_else(|| {
                    refuse(
                        "expected redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or the same with rediss://; \
                     percent-encode any / ? # or % in the password",
                    )
                })
            }
            _ => Err(refuse("expected sqlite:FILE, memory, redis://HOST or rediss://HOST")),
        }
    }
}

fn client(url: &str) -> Option<Client> {
    // With one of these in a password, its first half would be taken for the address.
    let info = url.into_connection_info().ok().filter(|_| !url.contains(['?', '#']))?;
    Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true))).ok()
}
