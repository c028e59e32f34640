//! How each of the core's types corresponds to its WIT type, in both directions.
//!
//! The guest and the wasmtime host both compile this file, each against its own generated `crate::wit`.

use std::borrow::Cow;
use std::sync::Arc;

use agentwicket_core::config::Segment;
use agentwicket_core::ledger::{Answer, Consult, Entry, Key, Kind, Lifetime, ListedTask, Operation};
use agentwicket_core::{
    Admission, Affinity, Binding, Bytes, Caller, ConfigError, Decision, Event, Family, Fetched, Forward, Header,
    HeaderEdit, Identity, Lane, MessageKind, Outcome, Owner, Protocol, Reason, Refusal, Replica, RequestHead,
    ResponseHead, Step, Summary,
};

use crate::wit;

/// Becomes the same value on the other side of the component's boundary.
pub trait Cross<T> {
    /// `None` if the other side has no such value, as with a name that only a later version knows.
    fn cross(self) -> Option<T>;
}

macro_rules! one_way {
    ($($from:ty => $to:ty, |$value:pat_param| $body:expr;)*) => {$(
        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes, reason = "only events need it")]
        impl<'a> Cross<$to> for $from {
            #[inline]
            #[allow(unreachable_patterns, reason = "only some enums can have cases that are not listed")]
            fn cross(self) -> Option<$to> {
                let $value = self;
                Some($body)
            }
        }
    )*};
}

macro_rules! by_into {
    ($($core:ty = $wit:ty),*) => {
        one_way! { $($core => $wit, |value| (*value).into(); $wit => $core, |value| value.into();)* }
    };
}

macro_rules! unchanged {
    ($($type:ty),*) => { one_way! { $($type => $type, |value| value;)* } };
}

macro_rules! by_name {
    ($($name:ident),*) => {
        one_way! { $($name => String, |value| value.as_str().into(); String => $name, |name| $name::from_name(&name)?;)* }
    };
}

macro_rules! records {
    ($($name:ident { $($field:ident),* $(,)? })*) => {$(
        one_way! {
            $name => wit::$name, |value| wit::$name { $($field: value.$field.cross()?),* };
            wit::$name => $name, |value| $name { $($field: value.$field.cross()?),* };
        }
    )*};
}

/// A case is `Unit`, `Tuple(value)`, `Struct[only_field]` or `Struct { fields } as WitRecord`.
macro_rules! variants {
    ($($name:ident $(<$life:lifetime>)? {
        $($case:ident $(($value:ident))? $([$only:ident])? $({ $($field:ident),* } as $record:ident)?),* $(,)?
    })*) => {$(
        one_way! {
            $name$(<$life>)? => wit::$name, |value| match value {
                $($name::$case $(($value))? $({ $only })? $({ $($field),* })? => wit::$name::$case
                    $(($value.cross()?))? $(($only.cross()?))? $((wit::$record { $($field: $field.cross()?),* }))?,)*
                _ => return None,
            };
            wit::$name => $name$(<$life>)?, |value| match value {
                $(wit::$name::$case $(($value))? $(($only))? $((wit::$record { $($field),* }))? => $name::$case
                    $(($value.cross()?))? $({ $only: $only.cross()? })? $({ $($field: $field.cross()?),* })?,)*
                _ => return None,
            };
        }
    )*};
}

macro_rules! enums {
    ($($name:ident { $($case:ident),* })*) => {
        variants! { $($name { $($case),* })* }
        $(const _: () = assert!($name::ALL.len() == [$($name::$case),*].len(), "add the new case to the WIT enum");)*
    };
}

unchanged!(bool, i32, u16, u32, u64, String, (String, f64), (String, String));
by_into!(Arc<str> = String, Cow<'static, str> = String, Bytes = Vec<u8>);
by_name!(Family, Kind, Reason);

enums! {
    Affinity { New, Hit, Miss, Moved }
    Binding { JsonRpc, Rest, Discovery }
    Lane { Call, Listen }
    MessageKind { Request, Notification, Response, Batch }
    Outcome { Ok, Refused, UpstreamError, Failed, ClientClosed, Drained, Bypassed }
    Protocol { A2a, Mcp }
}

records! {
    Admission { resource, lane, limit }
    ConfigError { path, message }
    Consult { resource, owner, operations }
    Entry { key, replica, data, lifetime }
    Fetched { status, encoding, body }
    Forward { replica, target, method, headers, body, timeout_ms }
    HeaderEdit { name, value }
    Key { kind, id }
    ListedTask { id, replica }
    ResponseHead { status, relayed, headers }
    Summary {
        resource, protocol, binding, version, method, family, tenant, principal, task_id, context_id, task_state,
        replica, affinity, outcome, status, reason, message, would_refuse, error_code, request_bytes, response_bytes,
        events, first_event_ms, duration_ms, usage, attributes,
    }
}

variants! {
    Answer {
        Done, Missing, Found { replica, data } as OwnRecord, Foreign[replica], Full, OverQuota,
        Tasks { tasks, total } as TaskPage,
    }
    // The two events that borrow are converted by the side that owns what they borrow.
    Event<'a> {
        RequestEnd, Admitted, Busy, Consulted(answers), LedgerFailed, Unreachable, ResponseChunk(chunk), ResponseEnd,
        UpstreamFailed, Fetched(responses), Sent, TimedOut, ClientLeft, Draining, Overloaded,
    }
    Identity { Anonymous, Rejected(why), Unavailable, Verified(caller) }
    Lifetime { Idle(seconds), Fixed(seconds), Forever }
    Operation {
        Count { caller, limit } as Quota, CheckRoom, Lookup(key), Claim(entry), Record(entry), Forget(key),
        ListTasks { context, after, limit } as TaskQuery,
    }
    Segment { Key(key), Index(index) }
    Step {
        ReadRequest[timeout_ms], Admit(admission), Consult(consult), Forward(forward), ReadResponse[timeout_ms],
        Fetch { requests, max_bytes } as Fetch, Reply { head, body } as Reply, Respond(head), Emit(bytes), Bypass,
        Finish[complete],
    }
}

one_way! {
    usize => u64, |size| size as u64;
    u64 => usize, |size| size.try_into().ok()?;
    u128 => wit::Entropy, |bits| ((bits >> 64) as u64, bits as u64);
    wit::Entropy => u128, |(high, low)| u128::from(high) << 64 | u128::from(low);
    Owner => String, |owner| owner.as_str().into();
    String => Owner, |text| Owner::from_stored(&text);
    &str => String, |text| text.into();
    // The one borrowed string that comes out of the engine is the HTTP method of a request that it built.
    String => &'static str, |name| ["GET", "POST", "PUT", "PATCH", "DELETE"].into_iter().find(|known| *known == name)?;

    Arc<Replica> => wit::Replica, |replica| {
        let Replica { name, url, address, healthy, standby, .. } = Arc::unwrap_or_clone(replica);
        wit::Replica { name: name.cross()?, url, address, healthy, standby }
    };
    wit::Replica => Arc<Replica>, |wit::Replica { name, url, address, healthy, standby }| {
        let mut replica = Replica::new(&url);
        (replica.name, replica.address, replica.healthy, replica.standby) = (name.into(), address, healthy, standby);
        replica.into()
    };
    Arc<Caller> => wit::Caller, |caller| wit::Caller {
        issuer: caller.issuer().into(),
        tenant: caller.tenant().into(),
        subject: caller.subject().into(),
        scopes: caller.scopes().into(),
        roles: caller.roles().into(),
    };
    wit::Caller => Arc<Caller>, |wit::Caller { issuer, tenant, subject, scopes, roles }| {
        Caller::new(issuer, tenant, subject).with_scopes(scopes).with_roles(roles).into()
    };

    &[Header<'_>] => Vec<wit::Header>, |lines| lines.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    &RequestHead<'_> => wit::RequestHead, |head| {
        wit::RequestHead { method: head.method.into(), target: head.target.into(), headers: head.headers.cross()? }
    };
    &Refusal => wit::Refusal, |refusal| wit::Refusal {
        reason: refusal.reason.cross()?,
        code: refusal.reason.code(),
        status: refusal.reason.status(),
        message: refusal.message.as_ref().into(),
        offset: refusal.offset.cross()?,
    };
    &Decision<'_> => wit::Decision, |decision| wit::Decision {
        valid: decision.valid(),
        refusal: decision.refusal().cross()?,
        protocol: decision.protocol().cross()?,
        binding: decision.binding().cross()?,
        kind: decision.kind().cross()?,
        method: decision.method().cross()?,
        original_method: decision.original_method().cross()?,
        family: decision.family().cross()?,
        streaming: decision.streaming(),
        version: decision.version().cross()?,
        request_id: decision.request_id().cross()?,
        name: decision.name().cross()?,
        task_id: decision.task_id().cross()?,
        context_id: decision.context_id().cross()?,
        attributes: decision.attributes().map(|(name, value)| (name.into(), value.into())).collect(),
        metadata: decision.metadata().cross()?,
        filter_state: decision.filter_state().cross()?,
    };
}

impl<A: Cross<B>, B> Cross<Option<B>> for Option<A> {
    #[inline]
    fn cross(self) -> Option<Option<B>> {
        self.map_or(Some(None), |value| value.cross().map(Some))
    }
}

impl<A: Cross<B>, B> Cross<Vec<B>> for Vec<A> {
    fn cross(self) -> Option<Vec<B>> {
        self.into_iter().map(Cross::cross).collect()
    }
}
