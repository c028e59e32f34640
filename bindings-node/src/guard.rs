//! What the middleware is made of.

use std::sync::Arc;

use agentwicket_bindings::core::{Bytes, Event, Fetched};
use agentwicket_bindings::{self as bindings, Doorbell, Input, Role, app_caller};
use napi::Result;
use napi::bindgen_prelude::{Either, Function};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;

use crate::decision::Decision;
use crate::engine::{ConfigProblem, ReplicaOptions, settings};
use crate::invalid;
use crate::steps::{Caller, FetchedResponse, Step};
use crate::values::HeaderList;

/// A caller that the app has identified itself.
#[napi(object, object_to_js = false)]
#[derive(Debug)]
pub struct AppCaller {
    /// The caller's name.
    pub subject: String,
    /// The default is `default`.
    pub tenant: Option<String>,
    /// Who vouches for the caller. The default is `app`.
    pub issuer: Option<String>,
    /// What the caller may do with resources.
    pub scopes: Option<Vec<String>>,
}

/// `ring` is called when `takeReady` has tickets. It does not keep the process alive.
#[napi]
pub fn make_guard(
    source: String,
    is_path: bool,
    embedded: bool,
    identifies: bool,
    ring: Function<'_, (), ()>,
) -> Result<Either<Guard, ConfigProblem>> {
    let role = if embedded { Role::Middleware } else { Role::Gateway };
    let guard = match settings(&source, is_path).and_then(|it| bindings::Guard::new(it, role, identifies)) {
        Ok(guard) => guard,
        Err(error) => return Ok(Either::B(error.into())),
    };
    let ring = ring.build_threadsafe_function::<()>().weak::<true>().build()?;
    let bell = Doorbell::new(move || _ = ring.call((), ThreadsafeFunctionCallMode::NonBlocking));
    Ok(Either::A(Guard { guard, bell }))
}

#[napi]
#[derive(Debug)]
pub struct Guard {
    guard: Arc<bindings::Guard>,
    bell: Arc<Doorbell>,
}

#[napi]
impl Guard {
    #[napi]
    pub fn open(
        &self,
        method: String,
        target: String,
        mount: String,
        #[napi(ts_arg_type = "string")] headers: HeaderList,
    ) -> Result<Option<Passage>> {
        let passage = self.guard.open(&self.bell, [&method, &target, &mount], headers.0).map_err(failed)?;
        Ok(passage.map(|passage| Passage { passage }))
    }

    #[napi]
    pub fn take_ready(&self) -> Vec<u32> {
        self.bell.take()
    }

    #[napi]
    pub fn set_replicas(&self, resource: String, replicas: Vec<ReplicaOptions>) -> Result<()> {
        self.guard.set_replicas(&resource, replicas.into_iter().map(Into::into).collect()).map_err(invalid)
    }

    #[napi]
    pub fn counters_json(&self) -> String {
        self.guard.counters_json()
    }
}

#[napi]
#[derive(Debug)]
pub struct Passage {
    passage: bindings::Passage,
}

#[napi]
impl Passage {
    #[napi]
    pub fn needs_caller(&self) -> bool {
        self.passage.needs_caller()
    }

    #[napi]
    pub fn identify(&mut self, caller: AppCaller) {
        let AppCaller { subject, tenant, issuer, scopes } = caller;
        self.passage.identify(app_caller(issuer, tenant, subject, scopes.unwrap_or_default()));
    }

    #[napi]
    pub fn push_request(&mut self, chunk: &[u8], is_last: bool) {
        self.passage.push_request(Bytes::copy_from_slice(chunk), is_last);
    }

    #[napi]
    pub fn push_head(&mut self, status: u16, #[napi(ts_arg_type = "string")] headers: HeaderList) {
        self.passage.push(Input::ResponseHead(status, headers.0.into()));
    }

    #[napi]
    pub fn push_response(&mut self, chunk: &[u8], is_last: bool) {
        self.passage.push_response(Bytes::copy_from_slice(chunk), is_last);
    }

    #[napi]
    pub fn push_fetched(&mut self, responses: Vec<Option<FetchedResponse>>) {
        let responses = responses.into_iter().map(|response| response.map(Fetched::from));
        self.passage.push(Input::Event(Event::Fetched(responses.collect())));
    }

    #[napi]
    pub fn tell(&mut self, event: String) -> Result<()> {
        self.passage.tell(&event).map_err(invalid)
    }

    /// The next step, or the ticket to wait for.
    #[napi]
    pub fn poll(&mut self) -> Result<Either<Step, u32>> {
        Ok(match self.passage.poll().map_err(failed)? {
            Some(step) => Either::A(step.try_into().map_err(failed)?),
            None => Either::B(self.passage.ticket()),
        })
    }

    #[napi]
    pub fn take_report(&mut self) -> Option<String> {
        self.passage.take_report()
    }

    #[napi]
    pub fn decision(&self) -> Option<Decision> {
        self.passage.decision().map(Into::into)
    }

    #[napi]
    pub fn caller(&self) -> Option<Caller> {
        self.passage.caller().map(Into::into)
    }
}

fn failed(cause: bindings::Error) -> napi::Error {
    napi::Error::from_reason(cause.0)
}
