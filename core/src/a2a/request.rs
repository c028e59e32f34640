//! Judges an A2A request: first its head, then what the scanner found in its body.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::endpoints::Endpoint;
use super::operations::{Dialect, EXTENSION, Operation};
use super::rest::{self, Route};
use super::version;
use crate::config::A2aVersion;
use crate::decision::{Action, Binding, Decision, Family, MessageKind, Protocol};
use crate::http::{Headers, RequestHead, query_pairs};
use crate::json::{self, Document, Kind, Need, Problem, ScanError, Schema, Scope, Value};
use crate::jsonrpc;
use crate::labels;
use crate::policy::Policy;
use crate::refusal::{Reason, Refusal};
use crate::role::Role;

pub(super) const MEDIA_TYPES: [&str; 2] = ["application/json", "application/a2a+json"];

/// What the head settled. A JSON-RPC call hears of its faults only once the body has shown the `id` to echo.
#[derive(Debug)]
pub(crate) struct Opening {
    binding: Binding,
    /// `None` when there is no head, so that the method's name decides.
    version: Option<Result<A2aVersion, Refusal>>,
    body_type: Result<(), Refusal>,
}

impl Opening {
    #[inline(always)]
    pub fn for_body_alone(decision: &mut Decision<'_>) -> Self {
        (decision.protocol, decision.binding) = (Some(Protocol::A2a), Some(Binding::JsonRpc));
        Self { binding: Binding::JsonRpc, version: None, body_type: Ok(()) }
    }

    pub fn for_call(policy: &Policy, head: &RequestHead<'_>, decision: &mut Decision<'_>) -> Self {
        // Someone who inspects a body need not pass every header.
        let body_type = Headers(head.headers).require_json(&MEDIA_TYPES, head.target.is_empty());
        Self { version: Some(version::stated(policy, head)), body_type, ..Self::for_body_alone(decision) }
    }

    pub fn new(
        policy: &Policy,
        endpoint: &Endpoint<'_>,
        head: &RequestHead<'_>,
        decision: &mut Decision<'_>,
    ) -> Result<Self, Refusal> {
        let opening = Self { binding: endpoint.binding(), ..Self::for_call(policy, head, decision) };
        Self::classify(endpoint, decision);
        match (endpoint, head.method) {
            (Endpoint::Rpc(_), "POST") | (Endpoint::Card, "GET" | "HEAD") => {}
            (Endpoint::Rest { routes, .. }, method) => {
                opening.read_rest_head(policy, rest::choose(routes, method)?, head, decision)?
            }
            _ => return Err(Refusal::new(Reason::MethodNotAllowed, format!("this path takes {}", endpoint.methods()))),
        }
        Ok(opening)
    }

    /// Notes what the path alone says, which is enough to word a refusal.
    pub fn classify(endpoint: &Endpoint<'_>, decision: &mut Decision<'_>) {
        (decision.protocol, decision.binding) = (Some(Protocol::A2a), Some(endpoint.binding()));
        match endpoint {
            Endpoint::Rpc(_) => {}
            Endpoint::Card => decision.family = Some(Family::AgentCard),
            Endpoint::Rest { routes, .. } => decision.dialect = routes.first().map(|it| it.dialect).unwrap_or_default(),
        }
    }

    pub fn stated_version(&self) -> Option<A2aVersion> {
        self.version.as_ref()?.as_ref().ok().copied()
    }

    #[inline(always)]
    pub fn schema<'p>(&self, policy: &'p Policy) -> &'p Schema<Role> {
        if self.binding == Binding::JsonRpc { &policy.schemas.rpc_request } else { &policy.schemas.rest_request }
    }

    /// Judges the body. `scanned` tells how the scan ended; after an error, `document` has what came before it.
    #[inline(always)]
    pub fn judge<'t>(
        &self,
        policy: &Policy,
        document: &Document<'_, 't, Role>,
        scanned: Result<(), ScanError>,
        decision: &mut Decision<'t>,
    ) -> Result<(), Refusal> {
        let scope = match self.binding {
            Binding::JsonRpc => self.read_call(policy, document, scanned, decision)?,
            _ if scanned == Err(ScanError { problem: Problem::Truncated, offset: 0 }) => {
                return check_bodiless(decision);
            }
            _ => {
                let not_wanted = || Refusal::new(Reason::InvalidEnvelope, "this request takes no body").at(0);
                let operation = decision.operation.ok_or_else(not_wanted)?;
                self.body_type.as_ref().map_err(Refusal::clone)?;
                scanned?;
                operation.scope(decision.dialect)
            }
        };
        read_params(policy, document, scope, decision)
    }

    /// Reads a JSON-RPC envelope, and returns the scope in which to judge its parameters.
    #[inline(always)]
    fn read_call<'t>(
        &self,
        policy: &Policy,
        document: &Document<'_, 't, Role>,
        scanned: Result<(), ScanError>,
        decision: &mut Decision<'t>,
    ) -> Result<Scope, Refusal> {
        jsonrpc::read_id(document, decision);
        self.body_type.as_ref().map_err(Refusal::clone)?;
        scanned?;
        let not_a_call = || Refusal::new(Reason::InvalidEnvelope, "the body is a response, not a call").at(0);
        let method = jsonrpc::check_envelope(document, decision)?.ok_or_else(not_a_call)?;
        let used = read_method(policy, method, self.stated_version(), decision);
        if decision.kind == Some(MessageKind::Notification) {
            return Err(Refusal::new(Reason::MissingId, "a call must have an id: A2A has no notifications").at(0));
        }
        if let Some(Err(refusal)) = &self.version {
            return Err(refusal.clone());
        }
        let unknown =
            || Refusal::new(Reason::UnknownMethod, "the method is not in A2A or in extra_methods").at(method.offset);
        let operation = used.ok_or_else(unknown)?;
        let used = decision.dialect.version();
        version::check(policy, self.stated_version().unwrap_or(used), used)
            .map_err(|refusal| refusal.at(method.offset))?;
        Ok(operation.scope(decision.dialect))
    }

    fn read_rest_head(
        &self,
        policy: &Policy,
        route: Route<'_>,
        head: &RequestHead<'_>,
        decision: &mut Decision<'_>,
    ) -> Result<(), Refusal> {
        let operation = describe(route.operation, route.dialect, decision);
        decision.kind = Some(MessageKind::Request);
        let used = route.dialect.version();
        match self.version.clone().unwrap_or(Ok(used))? {
            A2aVersion::V1_0 if used == A2aVersion::V0_3 => {
                return Err(rest::ambiguous("a path under /v1 is A2A 0.3, but A2A-Version is 1.0"));
            }
            stated => version::check(policy, stated, used)?,
        }
        let (tenant, task) = route.names()?;
        for (role, text) in [(Role::Tenant, tenant), (Role::Task, task)] {
            text.map_or(Ok(()), |text| take_text(policy, role, text.into(), decision))?;
        }

        // Some query parsers read `id[]` and `id[0]` as `id`.
        let fold = |name: &str| json::folded(name.split('[').next().unwrap_or(name));
        let mut names = Vec::new();
        for (name, text) in query_pairs(head.query()) {
            let folded = fold(&name);
            let field = operation.params(route.dialect).iter().find(|field| fold(field.name) == folded);
            if let Some((field, role)) = field.and_then(|field| Some((field, field.role?))) {
                if name != field.name && name != json::snake_case(field.name) {
                    return Err(Refusal::new(
                        Reason::AmbiguousKey,
                        format!("a query parameter is nearly {}", field.name),
                    ));
                }
                take_text(policy, role, text.into(), decision)?;
            }
            names.push(folded);
        }
        names.sort_unstable();
        if names.array_windows().any(|[name, next]| name == next) {
            return Err(Refusal::new(Reason::AmbiguousKey, "a query parameter is given twice"));
        }
        Ok(())
    }
}

/// Describes the method in the decision. `None` if it is unknown.
#[inline(always)]
pub(super) fn read_method<'t>(
    policy: &Policy,
    method: Value<'t>,
    stated: Option<A2aVersion>,
    decision: &mut Decision<'t>,
) -> Option<&'static Operation> {
    let Some((operation, dialect, name)) = method.unquoted().and_then(Operation::named) else {
        return read_unusual_method(policy, method, stated, decision);
    };
    decision.original_method = Some(name.into());
    Some(describe(operation, dialect, decision))
}

/// Reads the parameters into the decision, and then judges them.
#[inline(always)]
pub(super) fn read_params<'t>(
    policy: &Policy,
    document: &Document<'_, 't, Role>,
    scope: Scope,
    decision: &mut Decision<'t>,
) -> Result<(), Refusal> {
    let mut result = Ok(());
    document.each(
        scope,
        #[inline(always)]
        |role, value| {
            if let Err(refusal) = take_value(policy, role, value, decision)
                && result.as_ref().err().is_none_or(|earlier| gravity(&refusal) < gravity(earlier))
            {
                // Keeping the gravest, rather than the first, makes it independent of the order of keys.
                result = Err(refusal.at(value.offset));
            }
        },
    );
    jsonrpc::read_attributes(policy, document, scope, decision);
    if let Err(flaw) = jsonrpc::check_flaws(document, scope)
        && result.as_ref().err().is_none_or(|earlier| gravity(&flaw) <= gravity(earlier))
    {
        result = Err(flaw);
    }
    if policy.settings.metadata.is_some() && !result.as_ref().is_err_and(has_two_readings) {
        match &policy.extraction {
            Some(extraction) => extraction.write(policy, document, decision),
            None => labels::write_metadata(policy, decision, None),
        }
    }
    result
}

/// Whether any label could say something else than the backend will read.
pub(super) fn has_two_readings(refusal: &Refusal) -> bool {
    matches!(refusal.reason, Reason::AmbiguousKey | Reason::ConflictingIds)
}

/// The least is reported. A fault that `checks: envelope` lets pass must not hide one that it does not.
fn gravity(refusal: &Refusal) -> (bool, Reason) {
    (!has_two_readings(refusal), refusal.reason)
}

#[inline(always)]
fn describe(operation: &'static Operation, dialect: Dialect, decision: &mut Decision<'_>) -> &'static Operation {
    decision.operation = Some(operation);
    decision.action = operation.action;
    decision.dialect = dialect;
    decision.method = Some(operation.name.into());
    decision.family = Some(operation.family);
    decision.streaming = operation.streaming;
    decision.version = Some(dialect.version().as_str());
    operation
}

/// A method that is written with escapes, or is an alias or an extension's, or is unknown.
#[cold]
fn read_unusual_method<'t>(
    policy: &Policy,
    method: Value<'t>,
    stated: Option<A2aVersion>,
    decision: &mut Decision<'t>,
) -> Option<&'static Operation> {
    let name = method.as_str()?;
    decision.original_method = Some(name.clone());
    if let Some((operation, dialect, _)) = Operation::named(name.as_bytes()) {
        return Some(describe(operation, dialect, decision));
    }
    if let Some((operation, ..)) =
        policy.settings.method_aliases.get(&*name).and_then(|it| Operation::named(it.as_bytes()))
    {
        let is_legacy = stated.map_or(name.contains('/'), |stated| stated == A2aVersion::V0_3);
        // An operation that 0.3 lacks has only its 1.0 parameters.
        let dialect = if is_legacy && operation.legacy_name.is_some() { Dialect::LegacyRpc } else { Dialect::Current };
        return Some(describe(operation, dialect, decision));
    }
    policy.settings.extra_methods.iter().find(|extra| **extra == name)?;
    let version = stated.or(policy.settings.a2a_versions.last().copied());
    describe(
        &EXTENSION,
        if version == Some(A2aVersion::V0_3) { Dialect::LegacyRpc } else { Dialect::Current },
        decision,
    );
    decision.method = Some(name);
    Some(&EXTENSION)
}

fn check_bodiless(decision: &Decision<'_>) -> Result<(), Refusal> {
    let fields = decision.operation.map(|operation| operation.params(decision.dialect)).unwrap_or_default();
    let in_path = |name: &str| matches!(name, "id" | "taskId");
    let needed = fields.iter().find(|field| field.need != Need::Optional && !in_path(field.name));
    needed.map_or(Ok(()), |field| {
        Err(Refusal::new(Reason::InvalidParams, format!("a body with {} is required", field.name)))
    })
}

#[inline(always)]
fn take_value<'t>(policy: &Policy, role: Role, value: Value<'t>, decision: &mut Decision<'t>) -> Result<(), Refusal> {
    match (role, value.kind) {
        (Role::MessageId, Kind::String) => decision.message_id = Some(value.raw.into()),
        (Role::ListParameter(_), Kind::Number | Kind::Bool) => {
            return take_text(policy, role, String::from_utf8_lossy(value.raw), decision);
        }
        (Role::Attribute(_) | Role::Envelope, _) => {}
        (_, Kind::String) => {
            let not_unicode = || Refusal::new(Reason::InvalidParams, "an ID or URL has half a surrogate pair");
            return take_text(policy, role, value.as_str().ok_or_else(not_unicode)?, decision);
        }
        // `null` means unset, and any other kind is among the document's flaws.
        _ => {}
    }
    Ok(())
}

/// Takes a parameter from the body, the path or the query.
#[inline(always)]
fn take_text<'t>(policy: &Policy, role: Role, text: Cow<'t, str>, decision: &mut Decision<'t>) -> Result<(), Refusal> {
    match role {
        _ if text.is_empty() => Ok(()),
        Role::TaskName => {
            let malformed = || Refusal::new(Reason::InvalidParams, "a resource name must start with tasks/{id}");
            decision.take_id(Role::Task, String::from(task_of_name(&text).ok_or_else(malformed)?).into())
        }
        Role::Webhook => policy.webhooks.check(&text),
        Role::ListParameter(index) if decision.action == Action::List => {
            decision.rare_mut().list.set(index, text.into_owned());
            Ok(())
        }
        _ => decision.take_id(role, text),
    }
}

/// The task in `tasks/{id}` or `tasks/{id}/pushNotificationConfigs/{config}`.
pub(super) fn task_of_name(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("tasks/")?;
    let (task, under) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let config =
        under.strip_prefix("/pushNotificationConfigs").map(|config| config.strip_prefix('/').unwrap_or(config));
    (!task.is_empty() && (under.is_empty() || config.is_some_and(|config| !config.contains('/')))).then_some(task)
}
