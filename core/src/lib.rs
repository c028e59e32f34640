//! One engine that classifies, validates, authorizes and routes A2A and MCP traffic.
//!
//! The crate is `no_std`. It has no socket, clock, lock or source of randomness: a host brings those and does what
//! the engine asks. [`Engine::inspect`] judges one request on its own; an [`Exchange`] carries a request and its
//! response through routing and ownership.
//!
//! ```
//! use agentwicket_core::{Engine, Reason};
//!
//! let engine = Engine::from_json("{}")?;
//! let decision = engine.inspect(None, br#"{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"id":"t1"}}"#);
//! assert_eq!((decision.method(), decision.task_id()), (Some("GetTask"), Some("t1")));
//!
//! let decision = engine.inspect(None, br#"{"jsonrpc":"2.0","id":1,"method":"GetTask","params":{"id":"a","ID":"b"}}"#);
//! assert_eq!(decision.refusal().map(|refusal| refusal.reason), Some(Reason::AmbiguousKey));
//! # Ok::<(), agentwicket_core::ConfigError>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]
#![warn(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unreachable, clippy::unwrap_used)]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod a2a;
pub mod config;
mod decision;
mod directory;
mod engine;
mod exchange;
mod http;
mod identity;
mod json;
mod jsonrpc;
mod labels;
pub mod ledger;
mod mcp;
mod pattern;
mod policy;
mod protocol;
mod refusal;
mod role;
mod routes;
mod spelling;
mod sse;
#[cfg(test)]
mod testing;
mod topology;
mod url;
mod usage;

pub use bytes::Bytes;
pub use config::{Config, ConfigError};
pub use decision::{Binding, Decision, Family, MessageKind, Protocol};
pub use directory::Prepared;
pub use engine::Engine;
pub use exchange::{
    Admission, Affinity, Event, Exchange, Fetched, Forward, Lane, MOUNT_HEADER, Outcome, ResponseHead, Start, Step,
    Summary, Triage,
};
pub use http::{Header, HeaderEdit, RequestHead};
pub use identity::{API_KEY_HEADER, Caller, Identity, Owner};
pub use refusal::{Reason, Refusal};
pub use topology::{Replica, Topology};
pub use url::is_public_address;

/// Declares a public enum whose variants have stable names, for logs, metrics and bindings.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Deserialize, serde::Serialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            /// Every variant, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The stable name.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The variant with this stable name.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.as_str() == name)
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                out.pad(self.as_str())
            }
        }
    };
}
use named_enum;
