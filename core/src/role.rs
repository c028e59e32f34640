//! What a captured value is for.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A member of a request's envelope, which is found by its pin.
    Envelope,
    Version,
    Id,
    Method,
    Result,
    Error,
    ErrorCode,

    /// The task that a message is about.
    Task,
    /// The same, written as a resource name: `tasks/{id}` and what is under it.
    TaskName,
    /// A task that is only referred to.
    OtherTask,
    Context,
    State,
    Tenant,
    MessageId,
    Webhook,
    /// The start of the next item of a list.
    Item,
    /// A parameter of `ListTasks`, by its place in the table.
    ListParameter(u8),

    Tool,
    Prompt,
    Uri,
    /// A URI that is one of several.
    OtherUri,
    Arguments,
    /// The MCP revision that `initialize` offers or agrees on.
    Revision,
    /// The MCP revision that a stateless request states.
    StatedRevision,
    Capabilities,
    /// A task that a message mentions in passing.
    RelatedTask,
    /// A client's answer to the server, and a map of them.
    Answer,
    Answers,
    PageToken,
    /// What a stateless call carries from one round trip to the next.
    RequestState,
    ResultType,
    /// Something with names or URIs in it that may have to be hidden.
    Names,

    /// What an upstream reports of its own work.
    Usage,
    /// A configured attribute, by its place in the config.
    Attribute(u16),
}
