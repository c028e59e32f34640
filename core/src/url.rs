//! Absolute HTTP URLs, read strictly by RFC 3986 so that no laxer reader can find another host in them.

use alloc::format;
use alloc::string::String;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fluent_uri::Iri;
use fluent_uri::component::Host;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Url {
    /// In lower case, as is `host`.
    pub scheme: String,
    /// An IPv6 address keeps its brackets.
    pub host: String,
    pub address: Option<IpAddr>,
    pub port: Option<u16>,
    pub path: String,
    pub has_userinfo: bool,
    pub has_query_or_fragment: bool,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let url = Iri::parse(text).ok()?;
        let authority = url.authority().filter(|authority| !authority.host().is_empty())?;
        let address = match authority.host_parsed() {
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
            _ => None,
        };
        Some(Self {
            scheme: url.scheme().as_str().to_ascii_lowercase(),
            host: authority.host().to_ascii_lowercase(),
            address,
            port: authority.port_to_u16().ok()?,
            path: url.path().as_str().into(),
            has_userinfo: authority.has_userinfo(),
            has_query_or_fragment: url.has_query() || url.has_fragment(),
        })
    }

    pub fn is_http(&self) -> bool {
        matches!(&*self.scheme, "http" | "https")
    }

    pub fn port_or_default(&self) -> u16 {
        self.port.unwrap_or(self.default_port())
    }

    /// The URL as a browser writes it in `Origin`.
    pub fn origin(&self) -> String {
        match self.port.filter(|&port| port != self.default_port()) {
            Some(port) => format!("{}://{}:{port}", self.scheme, self.host),
            None => format!("{}://{}", self.scheme, self.host),
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.address.map_or(self.host == "localhost", |address| address.is_loopback())
    }

    /// Whether the text names a public host. What a name resolves to is not known here.
    pub fn has_public_host(&self) -> bool {
        const LOCAL_ZONES: [&str; 9] =
            ["localhost", "local", "localdomain", "internal", "intranet", "lan", "home", "arpa", "svc"];
        if let Some(address) = self.address {
            return is_public_address(address);
        }
        let name = self.host.strip_suffix('.').unwrap_or(&self.host);
        // Resolvers take `0x7f.1` and `2130706433` for addresses.
        self.has_plain_host()
            && name.rsplit_once('.').is_some_and(|(_, zone)| {
                zone.starts_with(|first: char| first.is_ascii_alphabetic()) && !LOCAL_ZONES.contains(&zone)
            })
    }

    /// Whether all URL readers find this same host. Some map `%31` and `①` to digits, or end a host at `;` or `／`.
    pub fn has_plain_host(&self) -> bool {
        self.address.is_some() || self.host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    }

    pub fn default_port(&self) -> u16 {
        if self.scheme.ends_with("https") { 443 } else { 80 }
    }
}

/// What follows `prefix` in `path`, if the prefix ends at a segment boundary. `prefix` has no trailing slash.
pub(crate) fn under<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether a server that tidies paths could end up somewhere else than the text suggests.
pub(crate) fn has_dot_segments(path: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    decoded.split(['/', '\\']).any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
}

/// Whether an address is globally reachable by IANA's special-purpose registries, and carries no IPv4 address that
/// is not.
pub fn is_public_address(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !matches!(
        address.octets(),
        [0 | 10 | 127 | 224.., ..]
            | [100, 64..=127, ..]
            // Azure's platform address, which serves host metadata.
            | [168, 63, 129, 16]
            | [169, 254, ..]
            | [172, 16..=31, ..]
            | [192, 0, 0 | 2, _]
            | [192, 88, 99, _]
            | [192, 168, ..]
            | [198, 18 | 19, ..]
            | [198, 51, 100, _]
            | [203, 0, 113, _]
    )
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_public_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // IPv4-mapped, NAT64 and 6to4.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            embedded(high, low)
        }
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}
