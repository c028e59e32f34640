//! Which webhook URLs an agent may be given. Only their text is judged: the agent resolves and calls them.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use crate::config::{self, ConfigError, Place};
use crate::pattern::Pattern;
use crate::refusal::{Reason, Refusal};
use crate::url::{self, Url};

#[derive(Debug)]
pub(crate) struct Webhooks {
    public: bool,
    allowlist: Vec<Allowed>,
}

/// Each part of a URL is matched on its own, so that a `*` in the host cannot reach into the path.
#[derive(Debug)]
struct Allowed {
    scheme: String,
    host: Pattern,
    /// `None` is the scheme's own port.
    port: Option<Pattern>,
    path: Pattern,
}

impl Webhooks {
    pub fn compile(place: &Place, settings: &config::Resource) -> Result<Self, ConfigError> {
        let allowlist = place.each("webhook_allowlist", &settings.webhook_allowlist, |place, text| {
            Allowed::parse(text)
                .ok_or_else(|| place.error("expected a URL pattern, such as http://hooks.internal:*/a2a/*"))
        })?;
        Ok(Self { public: settings.public_webhooks, allowlist })
    }

    pub fn check(&self, text: &str) -> Result<(), Refusal> {
        let allowed = Url::parse(text).filter(|url| !url.has_userinfo && url.has_plain_host()).is_some_and(|url| {
            self.public && url.scheme == "https" && url.has_public_host()
                || self.allowlist.iter().any(|it| it.matches(&url))
        });
        let message = match self.public {
            true => "a webhook URL must be public HTTPS with no user name, or match webhook_allowlist",
            false => "a webhook URL must match webhook_allowlist",
        };
        if allowed { Ok(()) } else { Err(Refusal::new(Reason::WebhookNotAllowed, message)) }
    }
}

impl Allowed {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let scheme = Some(scheme.to_ascii_lowercase()).filter(|scheme| matches!(&**scheme, "http" | "https"))?;
        let (authority, path) = rest.find('/').map_or((rest, "*"), |slash| rest.split_at(slash));
        let split = authority.rsplit_once(':').filter(|(_, port)| !port.contains(']'));
        let (host, port) = split.map_or((authority, None), |(host, port)| (host, Some(port)));
        // Any other brackets are a set of characters.
        let ipv6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).filter(|host| host.contains(':'));
        Some(Self {
            scheme,
            host: Some(ipv6.unwrap_or(host)).filter(|host| !host.is_empty())?.to_ascii_lowercase().parse().ok()?,
            port: port.map(str::parse).transpose().ok()?,
            path: path.parse().ok()?,
        })
    }

    fn matches(&self, url: &Url) -> bool {
        let port = url.port_or_default();
        // A pattern such as `10.0.*` is meant for addresses, and must not match the name `10.0.example.com`.
        let host_fits = url.address.is_some() || !self.host.is_numeric();
        url.scheme == self.scheme
            && host_fits
            && self.host.matches(url.host.trim_matches(['[', ']']))
            && self.port.as_ref().map_or(port == url.default_port(), |pattern| pattern.matches(&port.to_string()))
            && self.path.matches(if url.path.is_empty() { "/" } else { &url.path })
            && !url::has_dot_segments(&url.path)
    }
}
