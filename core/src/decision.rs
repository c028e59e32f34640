//! What the engine makes of one request.

use alloc::borrow::{Cow, ToOwned};
use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::a2a::{Dialect, ListParameters, Operation};
use crate::ledger::MAX_ID_BYTES;
use crate::mcp::Method;
use crate::refusal::{Reason, Refusal};
use crate::role::Role;

crate::named_enum! {
    /// The protocol of a request.
    Protocol {
        /// Agent2Agent.
        A2a = "a2a",
        /// The Model Context Protocol.
        Mcp = "mcp",
    }
}

crate::named_enum! {
    /// How a request is carried over HTTP.
    Binding {
        /// JSON-RPC.
        JsonRpc = "jsonrpc",
        /// A2A's HTTP+JSON.
        Rest = "rest",
        /// A plain `GET` of a document that describes the resource, such as its Agent Card.
        Discovery = "discovery",
    }
}

crate::named_enum! {
    /// The shape of a JSON-RPC message.
    MessageKind {
        /// A call with an `id`.
        Request = "request",
        /// A call without one.
        Notification = "notification",
        /// A result or an error.
        Response = "response",
        /// An array.
        Batch = "batch",
    }
}

crate::named_enum! {
    /// A group of related methods.
    Family {
        /// Sending messages.
        Message = "message",
        /// Reading, listing, following and cancelling tasks.
        Task = "task",
        /// Managing webhooks.
        PushNotification = "push_notification",
        /// Reading the Agent Card.
        AgentCard = "agent_card",
        /// Listing and calling MCP tools.
        Tool = "tool",
        /// Listing and getting MCP prompts.
        Prompt = "prompt",
        /// Listing, reading and watching MCP resources.
        Resource = "resource",
        /// Completing an argument.
        Completion = "completion",
        /// Setting the server's log level.
        Logging = "logging",
        /// MCP notifications, and subscribing to them.
        Notification = "notification",
        /// Discovering a server, and opening, checking, listening to and ending a session.
        Lifecycle = "lifecycle",
        /// A method from `extra_methods`.
        Extension = "extension",
    }
}

/// What a request is, and whether it is valid. It borrows from the body.
///
/// Valid does not mean authorized: only an [`Exchange`](crate::Exchange) knows the caller and checks owners.
#[derive(Clone, Debug, Default)]
pub struct Decision<'a> {
    pub(crate) refusal: Option<Refusal>,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) binding: Option<Binding>,
    pub(crate) kind: Option<MessageKind>,
    pub(crate) family: Option<Family>,
    pub(crate) streaming: bool,
    pub(crate) version: Option<&'static str>,
    pub(crate) method: Option<Cow<'a, str>>,
    pub(crate) original_method: Option<Cow<'a, str>>,
    pub(crate) id: Option<Cow<'a, [u8]>>,
    pub(crate) task_id: Option<Cow<'a, str>>,
    pub(crate) context_id: Option<Cow<'a, str>>,
    pub(crate) name: Option<Cow<'a, str>>,

    pub(crate) action: Action,
    pub(crate) operation: Option<&'static Operation>,
    pub(crate) mcp_method: Option<&'static Method>,
    pub(crate) dialect: Dialect,
    /// As JSON text.
    pub(crate) message_id: Option<Cow<'a, [u8]>>,
    rare: Option<Box<Rare>>,
}

/// What few requests have. It is kept apart so that the rest are cheap to make and move.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rare {
    pub attributes: Vec<(Arc<str>, String)>,
    pub other_tasks: Vec<String>,
    pub tenant: Option<String>,
    pub list: ListParameters,
    pub page_token: Option<String>,
    pub request_state: Option<String>,
    pub requested_version: Option<String>,
    pub requested_in_body: bool,
    pub metadata: Option<String>,
    pub filter_state: Option<String>,
}

/// What a request means to an intermediary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Action {
    /// May start a task and use a new context.
    Send,
    /// Reads one task, so it can be tried on several replicas.
    Read,
    /// Opens a stream that only listens.
    Listen,
    List,
    /// A notification or an answer, which is only acknowledged.
    Tell,
    /// Ends a session.
    Close,
    #[default]
    Other,
}

const MAX_OTHER_TASKS: usize = 1000;

impl<'a> Decision<'a> {
    pub(crate) fn rare(&self) -> &Rare {
        static NONE: Rare = Rare {
            attributes: Vec::new(),
            other_tasks: Vec::new(),
            tenant: None,
            list: ListParameters::NONE,
            page_token: None,
            request_state: None,
            requested_version: None,
            requested_in_body: false,
            metadata: None,
            filter_state: None,
        };
        self.rare.as_deref().unwrap_or(&NONE)
    }

    pub(crate) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    /// Takes an ID from the body, the path or the query. An empty one is unset, and other roles are passed over.
    #[inline(always)]
    pub(crate) fn take_id(&mut self, role: Role, id: Cow<'a, str>) -> Result<(), Refusal> {
        let invalid = |message: &'static str| Err(Refusal::new(Reason::InvalidParams, message));
        let conflict =
            |what| Err(Refusal::new(Reason::ConflictingIds, format!("the path, query and body name different {what}")));
        let differs = |earlier: Option<&str>| earlier.is_some_and(|earlier| earlier != id);
        match role {
            _ if id.is_empty() => {}
            _ if id.len() > MAX_ID_BYTES => return invalid("an ID is longer than the limit of 4096 bytes"),
            Role::Task if differs(self.task_id()) => return conflict("tasks"),
            Role::Task => self.task_id = Some(id),
            Role::Context if differs(self.context_id()) => return conflict("contexts"),
            Role::Context => self.context_id = Some(id),
            Role::Tenant if differs(self.rare().tenant.as_deref()) => return conflict("tenants"),
            Role::Tenant => self.rare_mut().tenant = Some(id.into_owned()),
            Role::OtherTask if self.rare().other_tasks.len() >= MAX_OTHER_TASKS => {
                return invalid("more tasks are referred to than the limit of 1000");
            }
            Role::OtherTask => self.rare_mut().other_tasks.push(id.into_owned()),
            _ => {}
        }
        Ok(())
    }
}

impl Decision<'_> {
    /// Whether nothing is wrong with the request.
    pub fn valid(&self) -> bool {
        self.refusal.is_none()
    }

    /// What is wrong with it.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// The protocol of the resource that it is for.
    pub fn protocol(&self) -> Option<Protocol> {
        self.protocol
    }

    /// How it is carried.
    pub fn binding(&self) -> Option<Binding> {
        self.binding
    }

    /// The method. For A2A it is the 1.0 name, in every version and binding. `None` if the method is unknown.
    pub fn method(&self) -> Option<&str> {
        self.method.as_deref()
    }

    /// The JSON-RPC method as the client wrote it.
    pub fn original_method(&self) -> Option<&str> {
        self.original_method.as_deref()
    }

    /// The method's group.
    pub fn family(&self) -> Option<Family> {
        self.family
    }

    /// The shape of the message.
    pub fn kind(&self) -> Option<MessageKind> {
        self.kind
    }

    /// Whether the method answers with a stream.
    pub fn streaming(&self) -> bool {
        self.streaming
    }

    /// The protocol's version, such as `1.0`.
    pub fn version(&self) -> Option<&'static str> {
        self.version
    }

    /// The JSON-RPC `id` as JSON text, exactly as it was written.
    pub fn request_id(&self) -> Option<&str> {
        core::str::from_utf8(self.id.as_deref()?).ok()
    }

    /// The task that the request is about.
    pub fn task_id(&self) -> Option<&str> {
        self.task_id.as_deref()
    }

    /// The context that the request is about.
    pub fn context_id(&self) -> Option<&str> {
        self.context_id.as_deref()
    }

    /// The MCP tool, prompt or resource URI that the request is about.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The configured `attributes` that the request has: each name, and the value as JSON text.
    pub fn attributes(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.rare().attributes.iter().map(|(name, value)| (&**name, &**value))
    }

    /// What the resource's `metadata` settings say about the call, as a JSON object.
    pub fn metadata(&self) -> Option<&str> {
        self.rare().metadata.as_deref()
    }

    /// The second output of those settings, as a JSON object.
    pub fn filter_state(&self) -> Option<&str> {
        self.rare().filter_state.as_deref()
    }

    /// A decision that no longer borrows from the body.
    pub fn into_owned(self) -> Decision<'static> {
        fn own<T: ToOwned + ?Sized>(value: Option<Cow<'_, T>>) -> Option<Cow<'static, T>> {
            value.map(|value| Cow::Owned(value.into_owned()))
        }
        // A known method's names are in the table, so they need no copy.
        let names = self.operation.map_or([self.mcp_method.map(|method| method.name), None], Operation::names);
        let name = |name: Option<Cow<'_, str>>| {
            names
                .into_iter()
                .flatten()
                .find(|known| name.as_deref() == Some(known))
                .map(Cow::Borrowed)
                .or_else(|| own(name))
        };
        Decision {
            refusal: self.refusal,
            protocol: self.protocol,
            binding: self.binding,
            kind: self.kind,
            family: self.family,
            streaming: self.streaming,
            version: self.version,
            method: name(self.method),
            original_method: name(self.original_method),
            id: own(self.id),
            task_id: own(self.task_id),
            context_id: own(self.context_id),
            name: own(self.name),
            action: self.action,
            operation: self.operation,
            mcp_method: self.mcp_method,
            dialect: self.dialect,
            message_id: own(self.message_id),
            rare: self.rare,
        }
    }
}
