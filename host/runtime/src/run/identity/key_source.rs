//! The file or URL that an issuer's keys come from.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use super::key_set::{self, KeySet};
use crate::Settings;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_KEY_SET_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(super) enum Source {
    File(PathBuf),
    Url(Uri, Agent),
}

impl Source {
    pub fn new(settings: &Settings, jwks: &str) -> Result<Self, String> {
        if !jwks.contains("://") {
            return Ok(Self::File(settings.resolve(jwks)));
        }
        let url: Uri = jwks.parse().map_err(|_| "expected a file, or a URL that starts with https://")?;
        let host = url.host().unwrap_or_default();
        let is_loopback = host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = Agent::config_builder().timeout_global(Some(FETCH_TIMEOUT)).max_idle_connections(0);
        let config = if is_loopback { config.proxy(None) } else { config };
        let config = match url.scheme_str() {
            Some("https") => config.https_only(true).tls_config(tls.build()),
            Some("http") if is_loopback => config.max_redirects(0),
            _ => return Err("keys could be swapped on the way; use https://, a file, or http:// on loopback".into()),
        };
        Ok(Self::Url(url, config.build().new_agent()))
    }

    /// It blocks.
    pub fn read(&self) -> Result<KeySet, String> {
        match self {
            Self::File(path) => {
                let text = std::fs::read(path).map_err(|error| format!("the file cannot be read: {error}"))?;
                key_set::parse(&text, true)
            }
            Self::Url(url, agent) => {
                let response = agent.get(url).call();
                let text = response.and_then(|it| it.into_body().with_config().limit(MAX_KEY_SET_BYTES).read_to_vec());
                key_set::parse(&text.map_err(|error| error.to_string())?, false)
            }
        }
    }

    /// The least time between two readings, however many tokens ask for one.
    pub fn cooldown(&self) -> Duration {
        match self {
            Self::File(_) => Duration::from_millis(100),
            Self::Url(..) => Duration::from_secs(2),
        }
    }

    /// The time after which the keys are read unasked, so that one that was withdrawn stops working.
    pub fn interval(&self) -> Duration {
        match self {
            Self::File(_) => Duration::from_secs(1),
            Self::Url(..) => Duration::from_secs(60),
        }
    }
}
