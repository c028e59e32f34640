//! What the gateway serves: the config's resources and the published ones, and the way that changes reach the engine.
//!
//! Every change goes through the store, even this process's own. So all processes of a fleet take the same path.

mod edit;
mod keys;
mod record;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use agentwicket_core::config::{AdminGateway, Published};
use agentwicket_core::{Engine, Prepared};
use agentwicket_runtime::Settings;
use agentwicket_runtime::shelf::{Shelf, Version};
use anyhow::bail;
pub use edit::EditError;
pub use keys::Keys;
use parking_lot::RwLock;
pub use record::{Record, UNIQUE_FIELDS};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::decider::Maker;
use crate::upstream::{Fleet, Lookups};

/// How often the store is asked for the changes of other processes.
const POLL: Duration = Duration::from_millis(500);
/// How long a change waits for the first addresses of a `dns+` upstream. One slow name must not hold up the others.
const FIRST_LOOKUP: Duration = Duration::from_millis(500);
const LOST_TOKEN: &str = "no encryption key opens its upstream token; restore the key, or set the token again";

pub struct Catalog {
    shelf: Shelf,
    maker: Maker,
    fleet: Arc<Fleet>,
    /// The last mark of the store that is in force. Whoever changes `state` holds this lock.
    mark: tokio::sync::Mutex<String>,
    state: RwLock<State>,
}

struct State {
    base: Arc<Base>,
    /// By ID, including those of gateways that this process does not serve.
    entries: BTreeMap<String, Arc<Entry>>,
}

/// What comes from the config.
struct Base {
    settings: Settings,
    /// It has no published resources.
    engine: Engine,
    gateways: Vec<AdminGateway>,
    keys: Keys,
}

/// A stored resource, and what this process made of it.
pub struct Entry {
    pub record: Record,
    text: String,
    compiled: Option<(Published, Prepared)>,
    /// Why it is not served.
    pub problem: Option<String>,
}

impl Catalog {
    /// Opens the store, and puts what it has in force.
    pub async fn start(settings: Settings, maker: Maker, fleet: Arc<Fleet>) -> anyhow::Result<Arc<Self>> {
        let has_admin = settings.config()?.admin.is_some();
        let shelf = if has_admin { Shelf::open(&settings).await? } else { Shelf::in_memory() };
        let base = Arc::new(Base::new(settings, &shelf)?);
        let state = State { base: base.clone(), entries: BTreeMap::new() }.into();
        let catalog = Arc::new(Self { shelf, maker, fleet, mark: Default::default(), state });
        catalog.install(base, BTreeMap::new()).await?.await?;
        catalog.refresh().await?;
        catalog.reseal().await;
        tokio::spawn(follow_store(Arc::downgrade(&catalog)));
        Ok(catalog)
    }

    /// Puts other settings in force, or fails and changes nothing.
    pub async fn reload(&self, settings: Settings) -> anyhow::Result<Lookups> {
        let base = Arc::new(Base::new(settings, &self.shelf)?);
        // While the store is down, what was last read from it will do.
        self.refresh().await.ok();
        let _turn = self.mark.lock().await;
        let (old, fresh) = (self.state.read().entries.clone(), base.clone());
        let compile_all = move || {
            let recompiled = old.into_iter().map(|(id, old)| {
                let entry = fresh.entry(old.record.clone(), old.text.clone());
                if let (Some(problem), None, Some(_)) = (&entry.problem, &old.problem, &old.compiled) {
                    bail!("the published resource {id} could no longer be served: {problem}");
                }
                Ok((id, Arc::new(entry)))
            });
            recompiled.collect::<anyhow::Result<_>>()
        };
        self.install(base, spawn_blocking(compile_all).await??).await
    }

    /// Takes in what has been written to the store.
    pub async fn refresh(&self) -> anyhow::Result<()> {
        let mut mark = self.mark.lock().await;
        let changes = self.shelf.changes(&mark).await?;
        let mut ids = BTreeSet::from_iter(changes.ids);
        if changes.is_whole {
            ids.extend(self.state.read().entries.keys().cloned());
        }
        let ids = Vec::from_iter(ids);
        let texts = self.shelf.read(&ids).await?;
        let is_new = |(id, text): &(String, Option<String>)| {
            self.state.read().entries.get(id).map(|entry| &entry.text) != text.as_ref()
        };
        let changed: Vec<_> = ids.into_iter().zip(texts).filter(is_new).collect();
        let lookups = if changed.is_empty() { None } else { Some(self.apply(changed).await?) };
        *mark = changes.mark;
        drop(mark);
        if let Some(lookups) = lookups {
            timeout(FIRST_LOOKUP, lookups).await.ok();
        }
        Ok(())
    }

    pub fn gateways(&self) -> Vec<AdminGateway> {
        self.base().gateways.clone()
    }

    /// A published resource of any gateway, as of the last refresh.
    pub fn entry(&self, id: &str) -> Option<Arc<Entry>> {
        self.state.read().entries.get(id).cloned()
    }

    /// A gateway's resources as of the last refresh, oldest first.
    pub fn entries(&self, gateway: &AdminGateway) -> Vec<Arc<Entry>> {
        let mut entries: Vec<_> =
            self.state.read().entries.values().filter(|it| it.record.is_of(gateway)).cloned().collect();
        entries.sort_by_key(|entry| entry.record.created_ms);
        entries
    }

    fn base(&self) -> Arc<Base> {
        self.state.read().base.clone()
    }

    /// Changes only the resources that are named, where the engine allows that.
    async fn apply(&self, texts: Vec<(String, Option<String>)>) -> anyhow::Result<Lookups> {
        let base = self.base();
        let compile = move |(id, text): (String, Option<String>)| {
            let entry = text.and_then(|text| base.read(&id, text));
            (id, entry.map(Arc::new))
        };
        let changed: Vec<_> = spawn_blocking(move || texts.into_iter().map(compile).collect()).await?;
        let update = |entries: &mut BTreeMap<_, _>| {
            for (id, entry) in changed.iter().cloned() {
                match entry {
                    Some(entry) => entries.insert(id, entry),
                    None => entries.remove(&id),
                };
            }
        };
        if !matches!(self.maker, Maker::Native) {
            let mut entries = self.state.read().entries.clone();
            update(&mut entries);
            return self.install(self.base(), entries).await;
        }
        let prepared = changed.iter().map(|(id, entry)| (&**id, entry.as_deref().and_then(Entry::prepared)));
        let resources = prepared.clone().filter_map(|(_, prepared)| prepared.map(Prepared::resource));
        let gone: Vec<&str> = prepared.clone().filter(|(_, it)| it.is_none()).map(|(id, _)| id).collect();
        update(&mut self.state.write().entries);
        Ok(self.fleet.change(resources, Some(&gone), |running| {
            let Some(native) = running.native() else { return };
            prepared.for_each(|(id, prepared)| native.republish(id, prepared.cloned()));
        }))
    }

    /// Makes a new engine, and puts it in force.
    async fn install(&self, base: Arc<Base>, entries: BTreeMap<String, Arc<Entry>>) -> anyhow::Result<Lookups> {
        let (mut engine, mut published) = (base.engine.clone(), Vec::new());
        for (source, prepared) in entries.values().filter_map(|entry| entry.compiled.clone()) {
            engine.publish(prepared);
            published.push(source);
        }
        let (maker, copy, settings) = (self.maker.clone(), engine.clone(), base.settings.clone());
        let mut other = spawn_blocking(move || maker.make(copy, &settings, &published)).await??;
        *self.state.write() = State { base, entries };
        Ok(self.fleet.change(engine.resources(), None, |running| std::mem::swap(running, &mut other)))
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Catalog").finish_non_exhaustive()
    }
}

impl Base {
    fn new(settings: Settings, shelf: &Shelf) -> anyhow::Result<Self> {
        let gateways = settings.config()?.admin.unwrap_or_default().gateways;
        let keys = if gateways.is_empty() { Keys::stated(&settings) } else { Keys::open(&settings, shelf.reach()) }?;
        Ok(Self { engine: settings.engine()?, gateways, keys, settings })
    }

    fn read(&self, id: &str, text: String) -> Option<Entry> {
        let entry = Record::parse(&text).map(|record| self.entry(record, text));
        if let Some(problem) = entry.as_ref().map_or_else(Some, |entry| entry.problem.as_ref()) {
            tracing::error!("the published resource {id} is not served: {problem}");
        }
        entry.ok()
    }

    fn entry(&self, record: Record, text: String) -> Entry {
        if !self.gateways.iter().any(|gateway| record.is_of(gateway)) {
            return Entry { record, text, compiled: None, problem: None };
        }
        let token = record.unseal(&self.keys).map(|opened| opened.token);
        let is_lost = record.sealed_token.is_some() && token.is_none();
        let mut published = record.published(token);
        published.resource.enabled &= !is_lost;
        let (compiled, problem) = match self.engine.prepare(&published) {
            Ok(prepared) => (Some((published, prepared)), is_lost.then(|| LOST_TOKEN.into())),
            Err(error) => (None, Some(error.to_string())),
        };
        Entry { record, text, compiled, problem }
    }
}

impl Entry {
    /// Where clients reach it.
    pub fn url(&self) -> Option<String> {
        self.prepared().map(Prepared::url)
    }

    fn prepared(&self) -> Option<&Prepared> {
        self.compiled.as_ref().map(|(_, prepared)| prepared)
    }

    fn version(&self) -> Version {
        Version { text: self.text.clone(), claims: self.record.claims() }
    }
}

async fn follow_store(catalog: Weak<Catalog>) {
    let mut was_failing = false;
    loop {
        sleep(POLL).await;
        let Some(catalog) = catalog.upgrade() else { return };
        if catalog.base().gateways.is_empty() {
            continue;
        }
        let result = catalog.refresh().await;
        if let (Err(error), false) = (&result, was_failing) {
            tracing::warn!("published resources stay as they are until their changes can be read: {error:#}");
        }
        was_failing = result.is_err();
    }
}
