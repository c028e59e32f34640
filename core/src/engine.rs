//! Compiled settings, and the stateless short cut through them.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::a2a;
use crate::config::{Config, ConfigError, Place, Published, Resource, host_key};
use crate::decision::Decision;
use crate::directory::{Directory, Prepared};
use crate::http::{Headers, RequestHead};
use crate::json::Scanner;
use crate::mcp::METADATA_PATH;
use crate::policy::{Policy, Site};
use crate::protocol::Opening;
use crate::refusal::{Refusal, unknown_path};
use crate::topology::Replica;
use crate::url::{Url, under};

/// Compiled settings. Clones share them, and publishing on one leaves the others as they are.
#[derive(Clone, Debug)]
pub struct Engine {
    first: Arc<Policy>,
    by_prefix: Arc<BTreeMap<String, Arc<Policy>>>,
    directory: Arc<Directory>,
}

impl Engine {
    /// Checks and compiles settings.
    ///
    /// # Errors
    ///
    /// If a setting is out of range or at odds with another.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let site = Arc::new(Site::compile(config)?);
        let (mut by_prefix, mut names) = (BTreeMap::new(), BTreeSet::new());
        let mut compile = |place: &Place, settings: &Resource| {
            let policy = Arc::new(Policy::compile(&site, place, settings)?);
            place
                .key("name")
                .require(names.insert(policy.name.clone()), "another resource has this name; give each its own")?;
            if let Some(other) = by_prefix.insert(policy.prefix.clone(), policy.clone()) {
                return Err(place
                    .key("path")
                    .error(format!("`{}` is at this path too; give each its own", other.name)));
            }
            Ok(policy)
        };
        let policies = Place::ROOT.each("resources", &config.resources, &mut compile)?;
        let first = policies.into_iter().next().map_or_else(|| compile(&Place::ROOT, &Resource::default()), Ok)?;
        let publishes = !config.published.is_empty() || config.admin.iter().any(|it| !it.gateways.is_empty());
        if config.resources.is_empty() && publishes {
            by_prefix.clear();
        }
        let mut engine = Self { first, by_prefix: Arc::new(by_prefix), directory: Arc::default() };
        Place::ROOT.each("published", &config.published, |place, published| {
            let prepared = engine.prepare_at(&place.key("resource"), published)?;
            let is_new = !engine.directory.clashes_with(&prepared);
            place.require(is_new, "another resource has this id or discovery_host; give each its own")?;
            engine.publish(prepared);
            Ok(())
        })?;
        Ok(engine)
    }

    /// Checks and compiles a resource for [`publish`](Self::publish), on this engine or a clone of it.
    ///
    /// # Errors
    ///
    /// If a field is out of range or at odds with the engine's settings. The path starts at the resource's fields.
    pub fn prepare(&self, published: &Published) -> Result<Prepared, ConfigError> {
        self.prepare_at(&Place::ROOT, published)
    }

    /// Adds a resource, or replaces the one with its ID. Exchanges that have begun keep the settings that they began
    /// with. Unless a clone shares the published resources, the cost hardly grows with their number.
    pub fn publish(&mut self, prepared: Prepared) {
        Arc::make_mut(&mut self.directory).insert(prepared);
    }

    /// Removes a published resource.
    pub fn withdraw(&mut self, id: &str) {
        Arc::make_mut(&mut self.directory).remove(id);
    }

    fn prepare_at(&self, place: &Place, published: &Published) -> Result<Prepared, ConfigError> {
        let prepared = Prepared::compile(&self.first.site, place, published)?;
        let is_free = self.by_prefix.values().all(|policy| *policy.name != *published.id);
        place.require(is_free, "a resource of the config has this one's id as its name")?;
        let own_host = self.first.site.public_origin.as_deref().and_then(Url::parse).map(|url| host_key(&url.host));
        let takes_card = self.only(false).is_some()
            && own_host.is_some_and(|own| published.resource.discovery_host.as_deref().map(host_key) == Some(own));
        place.key("discovery_host").require(!takes_card, "the card of the config's own agent is at this host")?;
        Ok(prepared)
    }

    /// Reads and compiles settings from JSON text.
    ///
    /// # Errors
    ///
    /// As [`Config::from_json`] and [`Engine::new`].
    pub fn from_json(text: &str) -> Result<Self, ConfigError> {
        Self::new(&Config::from_json(text)?)
    }

    /// The settings of each resource, and the replicas that they list by URL.
    pub fn resources(&self) -> impl Iterator<Item = (&Resource, Vec<Replica>)> {
        self.by_prefix.values().map(|policy| policy.listing()).chain(self.directory.all().map(Prepared::resource))
    }

    /// Classifies and validates one whole request. With no head, the body is judged alone, as a JSON-RPC call to the
    /// first resource in whichever version has its method.
    ///
    /// No card is fetched, so a target is judged by `rpc_path` and `rest_path` as they are configured.
    #[inline]
    pub fn inspect<'a>(&self, head: Option<&RequestHead<'_>>, body: &'a [u8]) -> Decision<'a> {
        let mut decision = Decision::default();
        self.inspect_into(head, body, &mut decision);
        decision
    }

    /// Fills the decision in the caller's own frame, which saves copying it there.
    #[inline(never)]
    fn inspect_into<'a>(&self, head: Option<&RequestHead<'_>>, body: &'a [u8], decision: &mut Decision<'a>) {
        if let Err(refusal) = self.judge(head, body, decision) {
            decision.refusal = Some(refusal);
        }
    }

    #[inline(always)]
    fn judge<'a>(
        &self,
        head: Option<&RequestHead<'_>>,
        body: &'a [u8],
        decision: &mut Decision<'a>,
    ) -> Result<(), Refusal> {
        let (policy, opening) = match head {
            None => (&self.first, Opening::for_body_alone(&self.first, decision)),
            Some(head) if head.target.is_empty() => {
                (&self.first, Opening::without_card(&self.first, head, None, decision)?)
            }
            Some(head) => {
                let (policy, suffix) = self.resource_at(head).ok_or_else(unknown_path)?;
                (policy, Opening::without_card(policy, head, Some(suffix), decision)?)
            }
        };
        if !opening.skips_body() && body.len() > policy.settings.max_request_bytes {
            return Err(Refusal::too_large(policy.settings.max_request_bytes));
        }
        let mut scanner = Scanner::new(&policy.limits);
        let (document, scanned) = scanner.scan(opening.schema(policy), body);
        opening.judge(policy, &document, scanned, decision)
    }

    /// The resource that a request is for, and the rest of the path. A published one comes first, and then the one
    /// with the longest prefix.
    pub(crate) fn resource_at<'p>(&self, head: &RequestHead<'p>) -> Option<(&Arc<Policy>, &'p str)> {
        let path = head.path();
        if let Some((published, suffix)) = self.directory.at_path(path) {
            return Some((published.served()?, suffix));
        }
        if let Some(prefix) = under(path, METADATA_PATH) {
            if let Some((published, "" | "/")) = self.directory.at_path(prefix) {
                return Some((published.served().filter(|policy| policy.mcp.is_some())?, METADATA_PATH));
            }
            let named = self.by_prefix.get(prefix.trim_end_matches('/')).filter(|policy| policy.mcp.is_some());
            return Some((named.or_else(|| self.only(true).filter(|_| prefix.is_empty()))?, METADATA_PATH));
        }
        // Clients that are given a base URL look for the card at its origin.
        if a2a::is_card_path(path) {
            let host = Headers(head.headers).one("host").ok().flatten();
            if let Some(published) = host.and_then(|host| self.directory.at_host(host)) {
                return Some((published.served()?, path));
            }
            if let Some(policy) = self.only(false) {
                return Some((policy, path));
            }
        }
        let ends = core::iter::once(path.len()).chain(path.rmatch_indices('/').map(|(slash, _)| slash));
        let mut splits = ends.filter_map(|end| path.split_at_checked(end));
        splits.find_map(|(prefix, suffix)| Some((self.by_prefix.get(prefix)?, suffix)))
    }

    /// The config's resource of one protocol, if it has just one.
    fn only(&self, is_mcp: bool) -> Option<&Arc<Policy>> {
        let mut of_kind = self.by_prefix.values().filter(|policy| policy.mcp.is_some() == is_mcp);
        of_kind.next().filter(|_| of_kind.next().is_none())
    }

    pub(crate) fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.by_prefix.values()
    }

    pub(crate) fn first(&self) -> &Arc<Policy> {
        &self.first
    }
}
