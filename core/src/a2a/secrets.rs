//! Keeps webhook tokens and credentials out of extracted values, unless a configured path names them.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec::Vec;

use serde_json::value::RawValue;

use crate::json::{Edit, Path, Segment, folded};

const WEBHOOKS: [&str; 8] = [
    "params",
    "params.pushNotificationConfig",
    "params.config.pushNotificationConfig",
    "params.configuration.taskPushNotificationConfig",
    "params.configuration.pushNotificationConfig",
    "params.configuration.pushNotification",
    "result",
    "result.pushNotificationConfig",
];
const REDACTED: &str = "\"[redacted]\"";

/// The paths to redact.
#[derive(Debug)]
pub(crate) struct Secrets(Vec<Path>);

impl Secrets {
    pub fn except(named: &[Path]) -> Self {
        let webhooks = WEBHOOKS.iter().filter_map(|path| path.parse::<Path>().ok());
        let secrets = webhooks.flat_map(|webhook| {
            let authentication = webhook.join("authentication");
            [
                Some(webhook.join("token")),
                (!named.contains(&authentication)).then(|| authentication.join("credentials")),
            ]
        });
        Self(secrets.flatten().filter(|secret| !named.contains(secret)).collect())
    }

    /// The JSON text that was found at `path`, without the secrets in it.
    pub fn redacted<'t>(&self, path: &Path, text: &'t [u8]) -> Cow<'t, str> {
        let text = String::from_utf8_lossy(text);
        let within: Vec<&[Segment]> =
            self.0.iter().filter_map(|secret| secret.segments().strip_prefix(path.segments())).collect();
        if within.is_empty() {
            return text;
        }
        match serde_json::from_str(&text).map_or(Edit::Drop, |value| redact(value, &within)) {
            Edit::Keep => text,
            Edit::Drop => REDACTED.into(),
            Edit::Replace(text) => text.into(),
        }
    }
}

/// Keys are compared folded, so that no spelling of a secret is missed.
fn redact(value: &RawValue, secrets: &[&[Segment]]) -> Edit {
    if secrets.iter().any(|path| path.is_empty()) {
        return Edit::Replace(REDACTED.into());
    }
    Edit::members(value, |key, member| {
        let key = folded(key);
        let is_key = |segment: &Segment| matches!(segment, Segment::Key(name) if folded(name) == key);
        let deeper: Vec<_> = secrets
            .iter()
            .filter_map(|path| path.split_first().filter(|(first, _)| is_key(first)))
            .map(|it| it.1)
            .collect();
        if deeper.is_empty() { Edit::Keep } else { redact(member, &deeper) }
    })
}
