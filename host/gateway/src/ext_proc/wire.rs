//! Heads between Envoy's messages and hyper's types.

use envoy_types::pb::envoy::config::core::v3 as envoy;
use envoy_types::pb::envoy::service::ext_proc::v3::HeaderMutation;
use envoy_types::pb::google::protobuf::BoolValue;
use hyper::header::{HOST, HeaderMap, HeaderName, HeaderValue};

/// Envoy sets these itself, and needs them.
const ENVOYS_OWN: [&str; 3] = ["x-envoy-", "x-forwarded-proto", "x-forwarded-client-cert"];

/// A head as Envoy has it.
#[derive(Debug, Default)]
pub struct Head {
    pub headers: HeaderMap,
    pseudo: Vec<envoy::HeaderValue>,
}

impl Head {
    /// `None` if a line is not valid HTTP. To leave it out would hide it from the engine but not from the replica.
    pub fn new(lines: Option<envoy::HeaderMap>) -> Option<Self> {
        let mut head = Self::default();
        for mut line in lines.unwrap_or_default().headers {
            if line.raw_value.is_empty() {
                line.raw_value = std::mem::take(&mut line.value).into();
            }
            if line.key.starts_with(':') {
                head.pseudo.push(line);
            } else {
                let (name, value) = (HeaderName::try_from(line.key).ok()?, HeaderValue::try_from(line.raw_value).ok()?);
                head.headers.try_append(name, value).ok()?;
            }
        }
        Some(head)
    }

    pub fn pseudo(&self, name: &str) -> Option<&[u8]> {
        self.pseudo.iter().find(|line| line.key == name).map(|line| &*line.raw_value)
    }

    /// What turns this head into one with these `pseudo` headers and `headers`.
    pub fn mutation(&self, pseudo: &[(&str, &[u8])], headers: &HeaderMap) -> HeaderMutation {
        let is_ours = |name: &&HeaderName| *name != HOST && !ENVOYS_OWN.iter().any(|it| name.as_str().starts_with(it));
        let changed_pseudo = pseudo.iter().filter(|(name, value)| self.pseudo(name) != Some(value));
        let mut set_headers: Vec<_> = changed_pseudo.map(|(name, value)| line(name, value, false)).collect();
        for name in headers.keys().filter(is_ours).filter(|&it| headers.get_all(it) != self.headers.get_all(it)) {
            let values = headers.get_all(name).iter().enumerate();
            set_headers.extend(values.map(|(index, value)| line(name.as_str(), value.as_bytes(), index > 0)));
        }
        let removed = self.headers.keys().filter(is_ours).filter(|&name| !headers.contains_key(name));
        HeaderMutation { set_headers, remove_headers: removed.map(HeaderName::to_string).collect() }
    }
}

#[expect(deprecated, reason = "Envoy's ext_proc filter reads `append`, and not the field that replaces it")]
fn line(name: &str, value: &[u8], append: bool) -> envoy::HeaderValueOption {
    envoy::HeaderValueOption {
        header: Some(envoy::HeaderValue { key: name.into(), raw_value: value.into(), ..Default::default() }),
        append: Some(BoolValue { value: append }),
        ..Default::default()
    }
}
