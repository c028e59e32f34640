//! What each field of a published resource may be.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use super::{Publication, host_key};
use crate::config::{ConfigError, Place, ResourceKind, Secret};
use crate::policy::plain_url;

pub const NAME_CHARS: RangeInclusive<usize> = 1..=120;
pub const MAX_TEXT_CHARS: usize = 1000;
pub const URL_CHARS: RangeInclusive<usize> = 8..=2048;
pub const MAX_TOKEN_CHARS: usize = 8192;
pub const MAX_VERSION_CHARS: usize = 80;
pub const MAX_ITEMS: usize = 50;
pub const MAX_PATTERNS: usize = 500;
const MAX_CHOICES: usize = 5000;
pub const MAX_SKILLS: usize = 100;
pub const MAX_SAMPLES: usize = 20;
pub const REQUEST_BYTES: RangeInclusive<i64> = 1024..=4_194_304;
pub const RESPONSE_BYTES: RangeInclusive<i64> = 1024..=16_777_216;
pub const TIMEOUT_SECONDS: RangeInclusive<f64> = 0.1..=300.0;
pub const QUOTA: RangeInclusive<i64> = 1..=100_000;
pub const CONCURRENCY: RangeInclusive<i64> = 1..=1000;

impl Publication {
    /// What is out of range. What native settings share with these is checked when they are compiled.
    pub(crate) fn faults(&self, place: &Place) -> Vec<ConfigError> {
        let mut faults = Faults::default();
        faults.text(&place.key("name"), &self.name, NAME_CHARS);
        faults.text(&place.key("description"), &self.description, 0..=MAX_TEXT_CHARS);
        faults.text(&place.key("agent_version"), &self.agent_version, 0..=MAX_VERSION_CHARS);
        let token = self.upstream_bearer_token.as_ref().map_or("", Secret::expose);
        faults.text(&place.key("upstream_bearer_token"), token, 0..=MAX_TOKEN_CHARS);
        faults.number(&place.key("max_request_bytes"), self.max_request_bytes, REQUEST_BYTES);
        faults.number(&place.key("max_response_bytes"), self.max_response_bytes, RESPONSE_BYTES);
        faults.number(&place.key("timeout_seconds"), self.timeout_seconds, TIMEOUT_SECONDS);
        faults.number(&place.key("quota_requests_per_minute"), self.quota_requests_per_minute, QUOTA);
        faults.number(&place.key("max_concurrency"), self.max_concurrency, CONCURRENCY);
        for (key, list, most) in [
            ("required_scopes", &self.required_scopes, MAX_ITEMS),
            ("allowed_origins", &self.allowed_origins, MAX_ITEMS),
            ("webhook_allowlist", &self.webhook_allowlist, MAX_ITEMS),
            ("tool_allowlist", &self.tool_allowlist, MAX_PATTERNS),
            ("resource_allowlist", &self.resource_allowlist, MAX_PATTERNS),
            ("prompt_allowlist", &self.prompt_allowlist, MAX_PATTERNS),
        ] {
            faults.texts(&place.key(key), list, most);
        }
        self.check_rules(&place.key("tool_rules"), &mut faults);
        faults.count(&place.key("a2a_versions"), self.a2a_versions.len(), 2);
        let labels = place.key("labels");
        faults.count(&labels, self.labels.len(), MAX_ITEMS);
        let fits = |(name, value): (&String, &String)| {
            NAME_CHARS.contains(&name.chars().count()) && value.chars().count() <= MAX_TEXT_CHARS
        };
        let too_long = "a name must have 1 to 120 characters, and a value at most 1000";
        faults.note(labels.require(self.labels.iter().all(fits), too_long));
        self.check_upstreams(place, &mut faults);
        self.check_card(place, &mut faults);
        faults.0
    }

    /// Every rule may apply to one call, so it is their sum that is bounded.
    fn check_rules(&self, place: &Place, faults: &mut Faults) {
        faults.count(place, self.tool_rules.len(), MAX_PATTERNS);
        let (mut conditions, mut choices) = (0, 0);
        for (index, rule) in self.tool_rules.iter().enumerate().take(MAX_PATTERNS) {
            faults.texts(&place.index(index).key("required_scopes"), &rule.required_scopes, MAX_ITEMS);
            for condition in rule.arguments.values() {
                conditions += 1;
                choices += condition.one_of.as_ref().map_or(0, Vec::len);
            }
        }
        let too_many = "may have at most 500 conditions and 5000 one_of values in all";
        faults.note(place.require(conditions <= MAX_PATTERNS && choices <= MAX_CHOICES, too_many));
    }

    fn check_upstreams(&self, place: &Place, faults: &mut Faults) {
        let (single, list) = (place.key("upstream_url"), place.key("upstreams"));
        match &self.upstream_url {
            Some(_) if !self.upstreams.is_empty() => faults.0.push(list.error("give either this or upstream_url")),
            Some(url) => faults.url(&single, url, &[]),
            None => faults.note(single.require(!self.upstreams.is_empty(), "give the upstream's URL")),
        }
        faults.count(&list, self.upstreams.len(), MAX_ITEMS);
        for (index, upstream) in self.upstreams.iter().enumerate().take(MAX_ITEMS) {
            faults.url(&list.index(index), &upstream.url, &["dns+http", "dns+https"]);
            upstream.name.iter().for_each(|name| faults.text(&list.index(index).key("name"), name, NAME_CHARS));
        }
    }

    fn check_card(&self, place: &Place, faults: &mut Faults) {
        let (host, skills) = (place.key("discovery_host"), place.key("skills"));
        if self.kind != ResourceKind::A2aAgent {
            let misplaced = "this is for `kind: a2a_agent`; set that, or remove it";
            faults.note(host.require(self.discovery_host.is_none(), misplaced));
            faults.note(skills.require(self.skills.is_empty(), misplaced));
            return;
        }
        faults.note(host.require(
            self.discovery_host.as_deref().is_some_and(|name| is_host_name(&host_key(name))),
            "give a DNS host name such as agent.example.com, with no scheme, user, port or path",
        ));
        faults.note(skills.require(!self.skills.is_empty(), "an agent needs at least one skill"));
        faults.count(&skills, self.skills.len(), MAX_SKILLS);
        for (index, skill) in self.skills.iter().enumerate().take(MAX_SKILLS) {
            let place = skills.index(index);
            faults.text(&place.key("id"), &skill.id, NAME_CHARS);
            faults.text(&place.key("name"), &skill.name, NAME_CHARS);
            faults.text(&place.key("description"), &skill.description, 1..=MAX_TEXT_CHARS);
            faults.texts(&place.key("tags"), &skill.tags, MAX_ITEMS);
            faults.texts(&place.key("examples"), &skill.examples, MAX_SAMPLES);
            faults.texts(&place.key("input_modes"), &skill.input_modes, MAX_SAMPLES);
            faults.texts(&place.key("output_modes"), &skill.output_modes, MAX_SAMPLES);
        }
    }
}

/// RFC 1123 section 2.1, where a name that ends in a number is an address.
fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let is_number = |label: &str| label.bytes().all(|byte| byte.is_ascii_digit());
    name.len() <= 253 && name.split('.').all(is_label) && !name.rsplit('.').next().is_some_and(is_number)
}

#[derive(Default)]
struct Faults(Vec<ConfigError>);

impl Faults {
    fn note(&mut self, result: Result<(), ConfigError>) {
        self.0.extend(result.err());
    }

    fn text(&mut self, place: &Place, text: &str, chars: RangeInclusive<usize>) {
        let (least, most) = (*chars.start(), *chars.end());
        if !chars.contains(&text.chars().count()) {
            let range = if least == 0 { format!("at most {most}") } else { format!("{least} to {most}") };
            self.0.push(place.error(format_args!("must have {range} characters")));
        }
    }

    fn number<T: PartialOrd + core::fmt::Display>(&mut self, place: &Place, number: T, range: RangeInclusive<T>) {
        let (least, most) = (range.start(), range.end());
        self.note(place.require(range.contains(&number), format_args!("must be from {least} to {most}")));
    }

    fn count(&mut self, place: &Place, count: usize, most: usize) {
        self.note(place.require(count <= most, format_args!("must have at most {most} items")));
    }

    fn texts(&mut self, place: &Place, items: &[String], most: usize) {
        self.count(place, items.len(), most);
        for (index, item) in items.iter().enumerate().take(most) {
            self.text(&place.index(index), item, 0..=*URL_CHARS.end());
        }
    }

    fn url(&mut self, place: &Place, text: &str, more_schemes: &[&str]) {
        if !URL_CHARS.contains(&text.chars().count()) {
            return self.text(place, text, URL_CHARS);
        }
        let url = plain_url(place, text, more_schemes);
        self.note(url.and_then(|url| place.require(url.has_plain_host(), "write the host plainly, with no escapes")));
    }
}
