//! Reads the config again at SIGHUP. Either all of it takes effect, or none.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use agentwicket_runtime::{Settings, SettingsError};

use crate::commands::flags::Flags;
use crate::gateway::{Blueprint, Gateway};

/// The settings of what is opened or sized once.
const FIXED: [&[&str]; 9] = [
    &["listen"],
    &["state"],
    &["max_records"],
    &["max_memory_bytes"],
    &["client_idle_seconds"],
    &["shutdown_grace_seconds"],
    &["access_log"],
    &["admin", "listen"],
    &["admin", "operations_kept"],
];
/// What is in these may change, but not whether they are there.
const FIXED_PRESENCE: [&str; 2] = ["admin", "tls"];

/// Where the settings come from.
#[derive(Debug)]
pub struct Source {
    pub file: PathBuf,
    pub flags: Flags,
}

pub struct Reloader {
    pub source: Source,
    /// As they were read.
    pub settings: Settings,
    /// The `listen` that the engine is told of.
    pub listen: Option<String>,
}

impl Reloader {
    /// It listens from this call on.
    #[cfg(unix)]
    pub fn start(mut self, gateway: Arc<Gateway>) -> io::Result<()> {
        let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                match self.reload(&gateway).await {
                    Ok(()) => tracing::info!("reloaded {}", self.source.file.display()),
                    Err(error) => tracing::error!("not reloaded, so the old config stays in force: {error:#}"),
                }
            }
        });
        Ok(())
    }

    /// There is no such signal here.
    #[cfg(not(unix))]
    pub fn start(self, _: Arc<Gateway>) -> io::Result<()> {
        Ok(())
    }

    #[cfg_attr(not(unix), expect(dead_code, reason = "only a signal calls it"))]
    async fn reload(&mut self, gateway: &Gateway) -> anyhow::Result<()> {
        let settings = self.source.flags.apply(Some(&self.source.file))?;
        let blueprint = Blueprint::new(settings.clone())?;
        self.check_fixed(&settings)?;
        // Keys that have been fetched would otherwise be lost, perhaps while their issuer is down.
        let has_new_auth = settings.document["auth"] != self.settings.document["auth"];
        blueprint.replace(gateway, self.listen.clone(), has_new_auth).await?;
        self.settings = settings;
        Ok(())
    }

    fn check_fixed(&self, settings: &Settings) -> Result<(), SettingsError> {
        let documents = [&self.settings.document, &settings.document];
        let is_changed = |keys: &[&str]| {
            let [old, new] = documents.map(|document| keys.iter().fold(document, |value, key| &value[key]));
            old != new
        };
        let switched = FIXED_PRESENCE.iter().find(|key| documents[0][key].is_null() != documents[1][key].is_null());
        let changed = switched.map(std::slice::from_ref).or(FIXED.into_iter().find(|keys| is_changed(keys)));
        changed.map_or(Ok(()), |keys| Err(settings.error(keys, "this change needs a restart")))
    }
}
