//! Agent Cards (sections 4.4 and 8): reading their interfaces, and rewriting them to describe the gateway.
//!
//! A card may have the fields of 1.0, of 0.3, or of both, and each set is rewritten.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde_json::{Map, Value, json};
use siphasher::sip128::SipHasher13;

use super::endpoints::Endpoints;
use crate::config::A2aVersion;
use crate::decision::Binding;
use crate::identity::API_KEY_HEADER;
use crate::json::object;
use crate::policy::Policy;
use crate::topology::Replica;
use crate::url::{self, Url, under};

const CURRENT: &str = "supportedInterfaces";
const ADDITIONAL: &str = "additionalInterfaces";
const PREFERRED: &str = "preferredTransport";

pub(super) struct Interface {
    /// The list that it is in. `None` is the card's own `url`.
    list: Option<&'static str>,
    entry: Map<String, Value>,
    /// `None` for a binding that cannot be policed, such as gRPC.
    pub binding: Option<Binding>,
    /// Relative to the upstream's URL. `None` if it is somewhere else.
    pub path: Option<String>,
    pub tenant: Option<String>,
    version: Option<A2aVersion>,
    url: Option<Url>,
}

/// The interfaces of a card that came from `replica`.
pub(super) fn interfaces(policy: &Policy, replica: &Replica, card: &Value) -> Vec<Interface> {
    let Some(card) = card.as_object().map(camel_case_keys) else { return Vec::new() };
    let listed = [CURRENT, ADDITIONAL].into_iter().flat_map(|list| {
        let entries = card.get(list).and_then(Value::as_array).into_iter().flatten();
        entries.filter_map(Value::as_object).map(move |entry| (Some(list), camel_case_keys(entry)))
    });
    let own = card.get("url").map(|url| {
        let transport = card.get(PREFERRED).cloned().unwrap_or("JSONRPC".into());
        (None, object([("url".into(), url.clone()), ("transport".into(), transport)]))
    });
    let mut interfaces: Vec<_> =
        own.into_iter().chain(listed).map(|(list, entry)| Interface::new(list, entry)).collect();

    // A card often names a host that is not the upstream's, such as localhost, so hosts are compared only with each
    // other. An interface on another one than the main interface is on another server.
    let upstream_port = Url::parse(&replica.url).map(|url| url.port_or_default());
    let urls = interfaces.iter().filter(|it| it.binding.is_some()).filter_map(|it| it.url.as_ref());
    let main = urls.min_by_key(|url| Some(url.port_or_default()) != upstream_port).map(Url::origin);
    let public = policy.public_base().and_then(|base| Url::parse(&base));
    for interface in &mut interfaces {
        let Some(url) = interface.url.as_ref().filter(|url| !url::has_dot_segments(&url.path)) else { continue };
        let already_public =
            public.as_ref().filter(|it| it.origin() == url.origin()).and_then(|it| under(&url.path, &it.path));
        let upstream = under(&url.path, replica.path().trim_end_matches('/')).filter(|_| Some(url.origin()) == main);
        // An app's card may leave out the app's mount, or reach the app by several names.
        let in_app = [replica.path(), &policy.prefix].into_iter().find_map(|base| under(&url.path, base));
        let in_app = in_app.filter(|_| policy.site.embedded);
        interface.path = already_public.or(upstream).or(in_app).map(String::from);
    }
    interfaces
}

impl Interface {
    fn new(list: Option<&'static str>, entry: Map<String, Value>) -> Self {
        let text = |key| entry.get(key).and_then(Value::as_str);
        let binding = match text("protocolBinding").or(text("transport")).map(str::to_ascii_uppercase).as_deref() {
            Some("JSONRPC") => Some(Binding::JsonRpc),
            Some("HTTP+JSON") => Some(Binding::Rest),
            _ => None,
        };
        let version = match text("protocolVersion") {
            _ if list != Some(CURRENT) => Some(A2aVersion::V0_3),
            None | Some("") => Some(A2aVersion::V1_0),
            Some(version) => A2aVersion::parse(version),
        };
        let url = text("url").and_then(Url::parse).filter(Url::is_http);
        let tenant = text("tenant").filter(|tenant| !tenant.is_empty()).map(String::from);
        Self { list, binding, version, url, tenant, path: None, entry }
    }

    /// Points the interface at the gateway, or gives `None` if the gateway does not serve it.
    fn published(
        mut self,
        policy: &Policy,
        endpoints: &Endpoints,
        base: Option<&str>,
        card_has_paths: bool,
    ) -> Option<Self> {
        self.version.filter(|version| policy.settings.a2a_versions.contains(version))?;
        let (served, configured) = match self.binding? {
            Binding::Rest => (&endpoints.rest, &policy.settings.rest_path),
            _ => (&endpoints.rpc, &policy.settings.rpc_path),
        };
        let own = self.path.as_ref().filter(|path| served.contains(path));
        let path = own.or(served.first().filter(|_| configured.is_some() || !card_has_paths))?;
        if let Some(base) = base {
            self.entry.insert("url".into(), [base, path].concat().into());
        }
        Some(self)
    }
}

/// The card as clients should see it. With no `base` its URLs stay. `None` if `text` is no card.
pub(crate) fn rewrite_card(
    policy: &Policy,
    endpoints: &Endpoints,
    replica: &Replica,
    base: Option<&str>,
    text: &[u8],
) -> Option<Vec<u8>> {
    let original: Value = serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)).ok()?;
    let interfaces = Some(interfaces(policy, replica, &original)).filter(|interfaces| !interfaces.is_empty())?;
    let card_has_paths = interfaces.iter().any(|interface| interface.binding.is_some() && interface.path.is_some());
    let published = interfaces.into_iter().filter_map(|it| it.published(policy, endpoints, base, card_has_paths));
    let published: Vec<Interface> = published.collect();

    let before = camel_case_keys(original.as_object()?);
    let mut card = before.clone();
    for list in [CURRENT, ADDITIONAL].into_iter().filter(|list| before.contains_key(*list)) {
        let entries = published.iter().filter(|interface| interface.list == Some(list));
        card.insert(list.into(), entries.map(|interface| Value::Object(interface.entry.clone())).collect());
    }
    if before.contains_key("url") {
        set_main_interface(&mut card, published.iter().find(|interface| interface.list != Some(CURRENT)));
    }
    advertise_credentials(policy, &mut card);
    if card == before {
        return Some(text.into());
    }
    // Any edit voids every signature.
    card.remove("signatures");
    serde_json::to_vec(&card).ok()
}

fn set_main_interface(card: &mut Map<String, Value>, main: Option<&Interface>) {
    let Some(main) = main else {
        card.retain(|key, _| !["url", PREFERRED, ADDITIONAL].contains(&&**key));
        return;
    };
    card.extend(main.entry.get("url").map(|url| ("url".into(), url.clone())));
    if main.list.is_some() {
        card.extend(main.entry.get("transport").map(|transport| (PREFERRED.into(), transport.clone())));
    }
}

/// Clients must satisfy the gateway. The agent's own schemes stay only where it is shown the caller's credential.
pub(super) fn advertise_credentials(policy: &Policy, card: &mut Map<String, Value>) {
    let mut schemes = Vec::new();
    if policy.site.takes_tokens {
        let current = json!({"httpAuthSecurityScheme": {"scheme": "Bearer", "bearerFormat": "JWT"}});
        schemes.push((
            "agentwicketBearer",
            current,
            json!({"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}),
        ));
    }
    if policy.site.takes_api_keys {
        let current = json!({"apiKeySecurityScheme": {"location": "header", "name": API_KEY_HEADER}});
        schemes.push(("agentwicketApiKey", current, json!({"type": "apiKey", "in": "header", "name": API_KEY_HEADER})));
    }
    if schemes.is_empty() {
        return;
    }
    if !policy.forwards_credentials() {
        let is_security = |key: &str| {
            matches!(key, "securitySchemes" | "security" | "securityRequirements" | "security_requirements")
        };
        card.retain(|key, _| !is_security(key));
        let skills = card.get_mut("skills").and_then(Value::as_array_mut).into_iter().flatten();
        skills.filter_map(Value::as_object_mut).for_each(|skill| skill.retain(|key, _| !is_security(key)));
    }
    let scopes = &policy.settings.required_scopes;
    for (name, current, legacy) in schemes {
        let dialects = [
            (CURRENT, current, "securityRequirements", json!({"schemes": {name: {"list": scopes}}})),
            ("url", legacy, "security", json!({name: scopes})),
        ];
        let mut scheme = Map::new();
        for (marker, fields, requirements, requirement) in dialects {
            if let (true, Value::Object(fields)) = (card.contains_key(marker), fields) {
                scheme.extend(fields);
                if let Some(list) = card.entry(requirements).or_insert(json!([])).as_array_mut() {
                    list.push(requirement);
                }
            }
        }
        if let Some(known) = card.entry("securitySchemes").or_insert(json!({})).as_object_mut() {
            known.insert(name.to_string(), scheme.into());
        }
    }
}

/// ProtoJSON readers take snake_case too, so a URL under such a key must not slip through.
fn camel_case_keys(object: &Map<String, Value>) -> Map<String, Value> {
    const ALIASES: [(&str, &str); 7] = [
        ("supported_interfaces", CURRENT),
        ("additional_interfaces", ADDITIONAL),
        ("preferred_transport", PREFERRED),
        ("protocol_binding", "protocolBinding"),
        ("protocol_version", "protocolVersion"),
        ("security_schemes", "securitySchemes"),
        ("security_requirements", "securityRequirements"),
    ];
    let mut object = object.clone();
    for (alias, name) in ALIASES {
        if let Some(value) = object.remove(alias) {
            object.entry(name).or_insert(value);
        }
    }
    object
}

pub(crate) fn etag(body: &[u8]) -> String {
    format!("\"{:032x}\"", SipHasher13::new().hash(body).as_u128())
}

/// Whether a client's `If-None-Match` names `etag`.
pub(crate) fn is_current(if_none_match: Option<&str>, etag: &str) -> bool {
    let asked = if_none_match.into_iter().flat_map(|tags| tags.split(','));
    asked.map(|tag| tag.trim().trim_start_matches("W/")).any(|tag| tag == etag || tag == "*")
}
