//! One record as one line of JSON.

use agentwicket_core::Owner;
use agentwicket_core::config::{Ownership, Resource};
use agentwicket_core::ledger::{Entry, Key, Kind, Lifetime};
use agentwicket_runtime::{Import, Record};
use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;
/// The end of the year 9999.
const LATEST_MS: u64 = 253_402_300_799_999;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
pub struct Line {
    version: u32,
    resource: String,
    kind: Option<Kind>,
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<String>,
    /// It may be null but not absent, so that no record is ownerless by mistake.
    #[serde(deserialize_with = "Option::deserialize")]
    owner: Option<Who>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replica: Option<String>,
    #[serde(default, with = "kept")]
    lifetime: Option<Lifetime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_ms: Option<u64>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object with issuer, tenant and principal")]
struct Who {
    #[serde(skip_serializing_if = "Option::is_none")]
    issuer: Option<String>,
    tenant: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    principal: Option<String>,
}

impl Line {
    pub fn of(Record { resource, owner, entry, expires_ms }: Record) -> anyhow::Result<Self> {
        let who = |owner: Owner| match &*owner.parts() {
            [tenant] => Ok(Who { issuer: None, tenant: tenant.clone(), principal: None }),
            [issuer, tenant, principal] => {
                Ok(Who { issuer: Some(issuer.clone()), tenant: tenant.clone(), principal: Some(principal.clone()) })
            }
            _ => bail!("the owner of {:?} is not readable", entry.key.id),
        };
        let data = entry.data.as_deref().map(String::from);
        let (context, data) = if entry.key.kind == Kind::Task { (data, None) } else { (None, data) };
        Ok(Self {
            version: VERSION,
            resource: resource.to_string(),
            kind: Some(entry.key.kind),
            owner: owner.map(who).transpose()?,
            id: entry.key.id,
            context,
            data,
            replica: Some(entry.replica.to_string()).filter(|replica| !replica.is_empty()),
            lifetime: Some(entry.lifetime),
            expires_ms,
        })
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let parsed = serde_json::from_str::<Self>(text);
        // Another version may have other fields, and then the version is the cause.
        let version = match &parsed {
            Ok(line) => Some(line.version.into()),
            Err(_) => serde_json::from_str::<serde_json::Value>(text).ok().and_then(|line| line["version"].as_u64()),
        };
        if let Some(version) = version.filter(|version| *version != u64::from(VERSION)) {
            bail!("this line has version {version}, but this agentwicket reads version {VERSION}");
        }
        parsed.map_err(|error| anyhow::anyhow!(error.to_string().replace(" at line 1 column ", " at column ")))
    }

    /// The record of the task's context, if it has an owner, and the line's own record. A line with no lifetime was
    /// written by hand, and is completed from `resources`.
    pub fn into_imports(mut self, resources: &[Resource], now_ms: u64) -> anyhow::Result<(Option<Import>, Import)> {
        // As in A2A, an empty ID is none.
        self.context.take_if(|context| context.is_empty());
        let (kind, is_seed) = (self.kind.unwrap_or(Kind::Task), self.lifetime.is_none());
        let settings = resources.iter().find(|resource| resource.name == self.resource);
        ensure!(
            !is_seed || settings.is_some() || resources.is_empty(),
            "the config has no resource {:?}",
            self.resource
        );
        ensure!(!is_seed || !self.id.is_empty(), "`id` is empty");
        ensure!(kind == Kind::Task || self.context.is_none(), "only a task has a `context`");
        ensure!(kind != Kind::Task || self.data.is_none(), "a task has a `context`, not `data`");
        ensure!(self.expires_ms.is_none_or(|it| it <= LATEST_MS), "`expires_ms` is too large to be milliseconds");
        let ownership = settings.filter(|_| is_seed).map(|settings| settings.ownership);
        let owner = self.owner.map(|who| who.into_owner(ownership)).transpose()?;

        let default_lifetime = |kind| {
            let (retention, route) = settings.map_or_else(
                || (Resource::default().retention, Resource::default().route_ttl_seconds),
                |settings| (settings.retention.clone(), settings.route_ttl_seconds),
            );
            let seconds = match kind {
                Kind::Task | Kind::Context if owner.is_none() => Some(route),
                Kind::Task => retention.task_seconds,
                Kind::Context => retention.context_seconds,
                _ => bail!("a {kind} needs a `lifetime`"),
            };
            Ok(seconds.map_or(Lifetime::Forever, Lifetime::Idle))
        };
        let record = |kind, id, data: Option<String>, lifetime: Lifetime| Record {
            resource: self.resource.as_str().into(),
            owner: owner.clone(),
            entry: Entry {
                key: Key { kind, id },
                replica: self.replica.as_deref().unwrap_or_default().into(),
                data: data.map(Into::into),
                lifetime,
            },
            expires_ms: lifetime.expiry(now_ms),
        };
        let context = match self.context.clone().filter(|_| owner.is_some()) {
            Some(id) => Some(record(Kind::Context, id, None, default_lifetime(Kind::Context)?)),
            None => None,
        };
        let lifetime = self.lifetime.map_or_else(|| default_lifetime(kind), Ok)?;
        ensure!(lifetime != Lifetime::Forever || self.expires_ms.is_none(), "what is kept forever has no `expires_ms`");
        let mut own = record(kind, self.id, self.context.or(self.data), lifetime);
        own.expires_ms = self.expires_ms.or(own.expires_ms);
        Ok((context.map(|record| Import { record, is_fallback: true }), Import { record: own, is_fallback: false }))
    }
}

impl Who {
    fn into_owner(self, ownership: Option<Ownership>) -> anyhow::Result<Owner> {
        match (self.issuer, self.principal, ownership) {
            (_, _, Some(Ownership::Tenant)) | (None, None, None) => Ok(Owner::tenant(&self.tenant)),
            (issuer, principal, _) => Ok(Owner::caller(
                &issuer.context("the owner needs an `issuer`: that of its tokens, or \"api-key\"")?,
                &self.tenant,
                &principal.context("the owner needs a `principal`")?,
            )),
        }
    }
}

/// A lifetime as `"forever"`, `{"idle_seconds": N}` or `{"fixed_seconds": N}`.
mod kept {
    use agentwicket_core::ledger::Lifetime;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize, Serialize)]
    #[serde(rename_all = "snake_case")]
    enum Kept {
        IdleSeconds(u32),
        FixedSeconds(u32),
        Forever,
    }

    pub fn serialize<S: Serializer>(lifetime: &Option<Lifetime>, output: S) -> Result<S::Ok, S::Error> {
        let kept = lifetime.map(|lifetime| match lifetime {
            Lifetime::Idle(seconds) => Kept::IdleSeconds(seconds),
            Lifetime::Fixed(seconds) => Kept::FixedSeconds(seconds),
            Lifetime::Forever => Kept::Forever,
        });
        kept.serialize(output)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Lifetime>, D::Error> {
        Ok(Option::deserialize(input)?.map(|kept| match kept {
            Kept::IdleSeconds(seconds) => Lifetime::Idle(seconds),
            Kept::FixedSeconds(seconds) => Lifetime::Fixed(seconds),
            Kept::Forever => Lifetime::Forever,
        }))
    }
}
