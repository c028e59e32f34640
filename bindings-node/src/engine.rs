//! The engine and its exchanges.

use agentwicket_bindings::{self as bindings, Head, Options, Settings, SettingsError, settings_from_json};
use napi::bindgen_prelude::{BigInt, Either, Env, Function, FunctionCallContext, JsValue, Null};
use napi::{Result, Status};
use napi_derive::napi;

use crate::decision::{Decision, Packer};
use crate::invalid;
use crate::steps::{Caller, Event, Identity, Replica, Step};
use crate::values::{HeaderList, time};

/// Why a config cannot be used.
#[napi(object, use_nullable = true, object_from_js = false)]
#[derive(Debug)]
pub struct ConfigProblem {
    pub text: String,
    pub file: Option<String>,
    pub line: Option<i64>,
    pub field: Option<String>,
}

impl From<SettingsError> for ConfigProblem {
    fn from(error: SettingsError) -> Self {
        Self {
            text: error.to_string(),
            file: error.file.map(|file| file.display().to_string()),
            line: error.line.and_then(|line| line.try_into().ok()),
            field: error.field,
        }
    }
}

/// A replica, as it is given.
#[napi(object, object_to_js = false)]
#[derive(Debug)]
pub struct ReplicaOptions {
    /// Its base URL.
    pub url: String,
    /// What routes call it. The default is its URL.
    pub name: Option<String>,
    /// The `ip:port` to connect to, where that is not found by resolving the URL's host.
    pub address: Option<Either<String, Null>>,
    /// Whether it takes new work. The default is true.
    pub healthy: Option<bool>,
    /// Whether it gets new work only when no other healthy replica can. The default is false.
    pub standby: Option<bool>,
}

impl From<ReplicaOptions> for bindings::core::Replica {
    fn from(options: ReplicaOptions) -> Self {
        let mut replica = Self::new(&options.url);
        replica.name = options.name.map_or(replica.name, Into::into);
        replica.address = if let Some(Either::A(address)) = options.address { Some(address) } else { None };
        replica.healthy = options.healthy.unwrap_or(replica.healthy);
        replica.standby = options.standby.unwrap_or(replica.standby);
        replica
    }
}

/// What an exchange starts from, besides its head.
#[napi(object, object_to_js = false)]
#[derive(Debug)]
pub struct BeginOptions {
    /// What the host made of the request's credentials. The default is that none were sent.
    pub identity: Option<Identity>,
    /// Whether the host can take `fetch` steps, and more than one `forward`. The default is true.
    pub can_fetch: Option<bool>,
    /// Milliseconds since the Unix epoch. The default is the system's clock.
    pub now_ms: Option<i64>,
    /// 128 unguessable bits. The default is fresh from the system.
    pub entropy: Option<BigInt>,
}

pub(crate) fn settings(source: &str, is_path: bool) -> std::result::Result<Settings, SettingsError> {
    if is_path { Settings::load(source.as_ref()) } else { settings_from_json(source) }
}

/// Compiles a config from its JSON text, or from the file at a path.
#[napi]
pub fn compile(source: String, is_path: bool) -> Either<Engine, ConfigProblem> {
    match settings(&source, is_path).and_then(|settings| bindings::Engine::new(&settings)) {
        Ok(engine) => Either::A(Engine { engine }),
        Err(error) => Either::B(error.into()),
    }
}

#[napi]
#[derive(Debug)]
pub struct Engine {
    engine: bindings::Engine,
}

#[napi]
impl Engine {
    /// `inspect` as a closure, which is called without the checks that a method's receiver needs.
    #[napi(ts_return_type = "(body: Uint8Array, headers?: string, method?: string, target?: string) => string | Whole")]
    pub fn inspector<'env>(&self, env: &'env Env) -> Result<Function<'env, (), napi::sys::napi_value>> {
        let (engine, packer) = (self.engine.clone(), Packer::default());
        env.create_function_from_closure("inspect", move |call: FunctionCallContext<'_>| {
            let decision = if call.length() == 1 {
                engine.inspect(&Head::default(), call.get::<&[u8]>(0)?)
            } else {
                let headers: Option<HeaderList> = call.get(1)?;
                let (method, target): (Option<String>, Option<String>) = (call.get(2)?, call.get(3)?);
                let head = Head::new(method.as_deref(), target.as_deref(), headers.as_ref().map(|headers| &headers.0));
                engine.inspect(&head.map_err(invalid)?, call.get::<&[u8]>(0)?)
            };
            packer.pack(call.env, &decision).map(|value| value.raw())
        })
    }

    #[napi]
    pub fn begin(
        &self,
        method: String,
        target: String,
        #[napi(ts_arg_type = "string")] headers: HeaderList,
        options: BeginOptions,
    ) -> Result<(Exchange, Step)> {
        let head = Head::new(Some(&method), Some(&target), Some(&headers.0)).map_err(invalid)?;
        let entropy = options.entropy.map(|entropy| match entropy.get_u128() {
            (false, bits, true) => Ok(bits),
            _ => Err(napi::Error::new(Status::InvalidArg, "entropy must be an unsigned 128-bit number")),
        });
        let options = Options {
            identity: options.identity.map(Into::into).unwrap_or_default(),
            now_ms: time(options.now_ms)?,
            entropy: entropy.transpose()?,
            can_fetch: options.can_fetch.unwrap_or(true),
        };
        let (exchange, step) = self.engine.begin(&head, options).map_err(invalid)?;
        Ok((Exchange { exchange }, step.try_into().map_err(invalid)?))
    }

    #[napi]
    pub fn resources(&self) -> Vec<String> {
        self.engine.resources()
    }

    #[napi]
    pub fn configured_replicas(&self, resource: String) -> Result<Vec<Replica>> {
        Ok(self.engine.configured_replicas(&resource).map_err(invalid)?.into_iter().map(Into::into).collect())
    }

    #[napi]
    pub fn set_replicas(&self, resource: String, replicas: Vec<ReplicaOptions>) -> Result<()> {
        self.engine.set_replicas(&resource, replicas.into_iter().map(Into::into).collect()).map_err(invalid)
    }
}

#[napi]
#[derive(Debug)]
pub struct Exchange {
    exchange: bindings::Exchange,
}

#[napi]
impl Exchange {
    #[napi]
    pub fn advance(&mut self, event: Event, now_ms: Option<i64>) -> Result<Step> {
        let now_ms = time(now_ms)?;
        event.with(|event| self.exchange.advance(event, now_ms)).try_into().map_err(invalid)
    }

    #[napi]
    pub fn decision(&self) -> Decision {
        self.exchange.decision().into()
    }

    #[napi]
    pub fn resource(&self) -> Option<String> {
        self.exchange.resource().map(Into::into)
    }

    #[napi]
    pub fn caller(&self) -> Option<Caller> {
        self.exchange.caller().map(|caller| Caller::from(&**caller))
    }

    #[napi]
    pub fn held_bytes(&self) -> f64 {
        self.exchange.held_bytes() as f64
    }

    #[napi]
    pub fn summary_json(&self) -> String {
        self.exchange.summary_json()
    }
}
