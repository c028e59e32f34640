//! An engine with its ledger, credential checks and limits, for a program that has an event loop of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentwicket_core::config::Auth;
use agentwicket_core::{Caller, Identity, MOUNT_HEADER, Outcome, Reason, Replica, RequestHead, Triage};
use agentwicket_runtime::{Authenticator, Decider, Native, Runtime, Settings, SettingsError, Store};
use parking_lot::Mutex;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use crate::process::{PerProcess, worker};
use crate::{Doorbell, Error, HeaderLines, Passage};

/// The issuer of the callers that an app names. It is part of each owner in the ledger, so it must never change.
const APP_ISSUER: &str = "app";
const DEFAULT_TENANT: &str = "default";

/// Where a guard stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Inside the app that it guards.
    Middleware,
    /// In a proxy, before the config's `upstreams`.
    Gateway,
}

/// It starts no thread and opens no ledger before its first request, so a server may make it and then fork.
#[derive(Debug)]
pub struct Guard {
    pub(crate) role: Role,
    settings: Settings,
    engine: Native,
    resources: Vec<String>,
    running: PerProcess<Running>,
    counts: Mutex<BTreeMap<(Outcome, Option<Reason>), u64>>,
}

#[derive(Debug)]
pub(crate) struct Running {
    pub worker: Arc<Handle>,
    runtime: OnceCell<Arc<Runtime>>,
}

impl Guard {
    /// `identifies` says that the program names each caller itself.
    ///
    /// # Errors
    ///
    /// If the settings cannot be used, or there is not exactly one way to identify callers.
    pub fn new(mut settings: Settings, role: Role, identifies: bool) -> Result<Arc<Self>, SettingsError> {
        settings.lower()?;
        let config = settings.config()?;
        let refuse = |message| Err(settings.error(&["auth"], message));
        match (&config.auth, identifies) {
            (None | Some(Auth::External), false) => {
                return refuse(
                    "nothing identifies callers; give jwt or api_keys, pass `identify`, or write `auth: none`",
                );
            }
            (None | Some(Auth::External), true) => settings.document["auth"] = "external".into(),
            (Some(_), true) => return refuse("`identify` is given too; remove one, or write `auth: external`"),
            (Some(_), false) => {}
        }
        settings.document["embedded"] = (role == Role::Middleware).into();
        // With a gateway's admin API, a file that lists no resource would guard none.
        settings.document["admin"] = serde_json::Value::Null;
        let engine = settings.engine()?;
        Store::check(&settings)?;
        Authenticator::new(&settings)?;
        Ok(Arc::new(Self {
            role,
            resources: engine.resources().map(|(resource, _)| resource.name.clone()).collect(),
            engine: Native::new(engine),
            settings,
            running: PerProcess::new(),
            counts: Mutex::default(),
        }))
    }

    /// Starts on a request, or gives `None` if it is the app's own. `mount` is the start of `target` that the app's
    /// routes do not see.
    ///
    /// # Errors
    ///
    /// If the process cannot start a thread.
    pub fn open(
        self: &Arc<Self>,
        bell: &Arc<Doorbell>,
        [method, target, mount]: [&str; 3],
        mut headers: HeaderLines,
    ) -> Result<Option<Passage>, Error> {
        if !mount.is_empty() || headers.has(MOUNT_HEADER) {
            headers.push(MOUNT_HEADER, mount.as_bytes());
        }
        let triage = self.engine.triage(&RequestHead { method, target, headers: &headers.lines() });
        if triage == Triage::App {
            return Ok(None);
        }
        let running = self.running.get(|| Ok(Running { worker: worker()?, runtime: OnceCell::new() }))?;
        let mut passage = Passage::new(self.clone(), running, bell, method.into(), target.into(), headers);
        if triage == Triage::Stray {
            passage.identify(Identity::Anonymous);
        }
        Ok(Some(passage))
    }

    /// Replaces a resource's replicas.
    ///
    /// # Errors
    ///
    /// If no resource has this name.
    pub fn set_replicas(&self, resource: &str, replicas: Vec<Replica>) -> Result<(), Error> {
        if !self.resources.iter().any(|name| name == resource) {
            return Err(Error::no_resource(resource, &self.resources));
        }
        self.engine.set_replicas(resource, replicas);
        Ok(())
    }

    /// The guarded requests that have ended in this process, in all and by outcome and reason, as JSON text.
    pub fn counters_json(&self) -> String {
        let (mut outcomes, mut reasons) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
        for (&(outcome, reason), count) in &*self.counts.lock() {
            *outcomes.entry(outcome).or_default() += count;
            reason.into_iter().for_each(|reason| *reasons.entry(reason).or_default() += count);
        }
        json!({"requests": outcomes.values().sum::<u64>(), "outcomes": outcomes, "reasons": reasons}).to_string()
    }

    pub(crate) fn count(&self, outcome: Outcome, reason: Option<Reason>) {
        *self.counts.lock().entry((outcome, reason)).or_default() += 1;
    }

    /// If it cannot start, the next request tries again.
    pub(crate) async fn runtime<'a>(&self, running: &'a Running) -> Result<&'a Arc<Runtime>, Error> {
        let start = || async {
            let (settings, engine) = (self.settings.clone(), self.engine.clone());
            let starting = running.worker.spawn(async move { Runtime::start(&settings, Box::new(engine)).await });
            starting.await.map_err(|cause| cause.to_string())?.map_err(|cause| cause.to_string())
        };
        running.runtime.get_or_try_init(start).await.map_err(Error)
    }
}

/// The caller that an app's `identify` named. An empty subject is nobody, not one caller that many share.
pub fn app_caller(issuer: Option<String>, tenant: Option<String>, subject: String, scopes: Vec<String>) -> Identity {
    if subject.is_empty() {
        return Identity::Anonymous;
    }
    let (issuer, tenant) = (issuer.unwrap_or(APP_ISSUER.into()), tenant.unwrap_or(DEFAULT_TENANT.into()));
    Identity::Verified(Caller::new(issuer, tenant, subject).with_scopes(scopes).into())
}
