//! Compiled settings, and the stateless short cut through them.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::a2a;
use crate::config::{Config, ConfigError, Place, Resource};
use crate::decision::Decision;
use crate::http::RequestHead;
use crate::json::Scanner;
use crate::mcp::METADATA_PATH;
use crate::policy::{Policy, Site};
use crate::protocol::Opening;
use crate::refusal::{Refusal, unknown_path};
use crate::topology::Replica;
use crate::url::under;

/// Compiled settings. An engine never changes, and clones share it.
#[derive(Clone, Debug)]
pub struct Engine {
    first: Arc<Policy>,
    by_prefix: Arc<BTreeMap<String, Arc<Policy>>>,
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
        Ok(Self { first, by_prefix: Arc::new(by_prefix) })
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
        let replicas = |policy: &Policy| policy.replicas.iter().map(|replica| Replica::clone(replica)).collect();
        self.by_prefix.values().map(move |policy| (&policy.settings, replicas(policy)))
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
                let (policy, suffix) = self.resource_at(head.path()).ok_or_else(unknown_path)?;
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

    /// The resource with the longest prefix of `path`, and the rest of the path.
    pub(crate) fn resource_at<'p>(&self, path: &'p str) -> Option<(&Arc<Policy>, &'p str)> {
        let only = |is_mcp: bool| {
            let mut of_kind = self.by_prefix.values().filter(|policy| policy.mcp.is_some() == is_mcp);
            of_kind.next().filter(|_| of_kind.next().is_none())
        };
        if let Some(prefix) = under(path, METADATA_PATH) {
            let named = self.by_prefix.get(prefix.trim_end_matches('/')).filter(|policy| policy.mcp.is_some());
            return Some((named.or_else(|| only(true).filter(|_| prefix.is_empty()))?, METADATA_PATH));
        }
        // Clients that are given a base URL look for the card at its origin.
        if a2a::is_card_path(path)
            && let Some(policy) = only(false)
        {
            return Some((policy, path));
        }
        let ends = core::iter::once(path.len()).chain(path.rmatch_indices('/').map(|(slash, _)| slash));
        let mut splits = ends.filter_map(|end| path.split_at_checked(end));
        splits.find_map(|(prefix, suffix)| Some((self.by_prefix.get(prefix)?, suffix)))
    }

    pub(crate) fn first(&self) -> &Arc<Policy> {
        &self.first
    }
}
