//! Takes what is hidden out of a message, at every place where the protocol puts a name or a URI.
//!
//! It goes by the message's shape and not by the request's method, since a result can also arrive on a resumed `GET`.
//! Keys are compared folded: Go ignores their letter case, and Python's models also take them in snake case.

use alloc::collections::BTreeSet;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde_json::value::RawValue;

use super::allowlist::Allowlists;
use super::methods::Revision;
use crate::json::{Edit, Members, folded};

pub(crate) struct Filter<'a> {
    pub allowed: &'a Allowlists,
    /// Whether the revision has cache scopes.
    pub is_stateless: bool,
    /// Whether callers are told apart, so that nothing may be cached for all of them.
    pub has_callers: bool,
    /// For a list of tasks: the IDs that are the caller's, and what stands in for the server's cursor.
    pub own_tasks: Option<(&'a [String], &'a str)>,
}

const LISTS: [&str; 4] = ["tools", "prompts", "resources", "resourceTemplates"];
const PRIVATE: &str = "\"private\"";

impl Filter<'_> {
    /// Whether a client's answer to the server names something hidden.
    pub(super) fn refuses_answer(&self, result: &RawValue) -> bool {
        let edit = Edit::members(result, |key, content| match spells(key, "content") {
            true if !is_form(content) => self.blocks(content, &mut BTreeSet::new()),
            _ => Edit::Keep,
        });
        edit != Edit::Keep
    }

    /// Edits a JSON-RPC message from the server.
    pub fn message(&self, message: &Members<'_>) -> Edit {
        let method = message.string("method");
        let is_allowed =
            |params: &RawValue| Edit::object(params, |it| Edit::keep_if(self.has_allowed_uri(&it))) == Edit::Keep;
        if method.as_deref() == Some("notifications/resources/updated") {
            return Edit::keep_if(message.get("params").is_some_and(is_allowed));
        }
        message.edit(|key, value| match (key, method.as_deref()) {
            ("result", _) | ("params", Some("notifications/tasks")) => self.result(value, true),
            ("params", Some("sampling/createMessage")) => self.sampling(value),
            ("params", Some("notifications/subscriptions/acknowledged")) => {
                at(value, &["notifications", "resourceSubscriptions"], &|uris| Edit::items(uris, |uri| self.uri(uri)))
            }
            _ => Edit::Keep,
        })
    }

    /// A task embeds its outcome, but that outcome embeds nothing more.
    fn result(&self, result: &RawValue, may_embed: bool) -> Edit {
        Edit::object(result, |result| {
            let has = |name| values(&result, name).next().is_some();
            let is_list = LISTS.into_iter().any(has);
            let is_private = is_list || self.has_callers || has("contents") && !self.allowed.hides_nothing();
            let added = (self.is_stateless && is_list && !has("cacheScope")).then_some("\"cacheScope\":\"private\"");
            result.edit_and_add(added, |key, value| match &*folded(key) {
                "tools" => Edit::items(value, |tool| self.tool(tool)),
                "prompts" => {
                    keep_items(value, |prompt| all_strings(prompt, "name", |name| self.allowed.prompts.allows(name)))
                }
                "resources" | "contents" => keep_items(value, |resource| self.has_allowed_uri(resource)),
                "resourcetemplates" => {
                    keep_items(value, |it| all_strings(it, "uriTemplate", |uri| self.allowed.allows_uri(uri)))
                }
                "content" => self.blocks(value, &mut BTreeSet::new()),
                "messages" => self.messages(value),
                "result" if may_embed => self.result(value, false),
                "inputrequests" if may_embed => {
                    Edit::members(value, |_, call| at(call, &["params"], &|params| self.sampling(params)))
                }
                "cachescope" if is_private && value.get() != PRIVATE => Edit::Replace(PRIVATE.into()),
                "supportedversions" => {
                    Edit::items(value, |version| Edit::keep_if(is_string(version, |it| Revision::parse(it).is_some())))
                }
                _ => self.task_page(key, value),
            })
        })
    }

    fn task_page(&self, key: &str, value: &RawValue) -> Edit {
        match (&*folded(key), self.own_tasks) {
            ("tasks", Some((own, _))) => {
                keep_items(value, |task| all_strings(task, "taskId", |id| own.binary_search(&id.into()).is_ok()))
            }
            ("nextcursor", Some((_, cursor))) if value.get() != "null" => {
                Edit::Replace(serde_json::Value::from(cursor).to_string())
            }
            _ => Edit::Keep,
        }
    }

    fn tool(&self, tool: &RawValue) -> Edit {
        Edit::object(tool, |tool| {
            if !all_strings(&tool, "name", |name| self.allowed.tools.allows(name)) {
                return Edit::Drop;
            }
            // The Apps extension points a tool at a resource, in one of two spellings.
            let in_meta = |key: &str, value| match key {
                "ui" => at(value, &["resourceUri"], &|uri| self.uri(uri)),
                "ui/resourceUri" => self.uri(value),
                _ => Edit::Keep,
            };
            tool.edit(|key, meta| if spells(key, "_meta") { Edit::members(meta, in_meta) } else { Edit::Keep })
        })
    }

    fn sampling(&self, params: &RawValue) -> Edit {
        Edit::members(params, |key, value| match &*folded(key) {
            "tools" => Edit::items(value, |tool| self.tool(tool)),
            "messages" => self.messages(value),
            _ => Edit::Keep,
        })
    }

    /// A message with nothing left in it goes too.
    fn messages(&self, messages: &RawValue) -> Edit {
        let mut hidden_uses = BTreeSet::new();
        Edit::items(messages, |message| {
            let mut is_empty = false;
            let edit = Edit::members(message, |key, content| {
                let edit = if spells(key, "content") { self.blocks(content, &mut hidden_uses) } else { Edit::Keep };
                is_empty |= edit == Edit::Drop || matches!(&edit, Edit::Replace(text) if text == "[]");
                edit
            });
            if is_empty { Edit::Drop } else { edit }
        })
    }

    /// One content block or a list of them. `hidden_uses` gathers the IDs of dropped tool uses, whose results go too.
    fn blocks(&self, content: &RawValue, hidden_uses: &mut BTreeSet<String>) -> Edit {
        let mut edit_block = |block: &RawValue| {
            Edit::object(block, |block| {
                // Some readers infer a missing `type` from the other members.
                let is_tool_use = has_type(&block, "tool_use") || values(&block, "input").next().is_some();
                if is_tool_use && !all_strings(&block, "name", |name| self.allowed.tools.allows(name)) {
                    hidden_uses.extend(block.string("id"));
                    return Edit::Drop;
                }
                if !self.shows(&block) || block.string("toolUseId").is_some_and(|id| hidden_uses.contains(&id)) {
                    return Edit::Drop;
                }
                block.edit(|key, inner| match spells(key, "content") {
                    true => keep_items(inner, |inner| self.shows(inner)),
                    false => Edit::Keep,
                })
            })
        };
        if content.get().starts_with('[') { Edit::items(content, edit_block) } else { edit_block(content) }
    }

    /// Whether a content block links to no hidden resource and embeds none.
    fn shows(&self, block: &Members<'_>) -> bool {
        (values(block, "uri").next().is_none() || self.has_allowed_uri(block))
            && values(block, "resource")
                .all(|resource| Edit::object(resource, |it| Edit::keep_if(self.has_allowed_uri(&it))) == Edit::Keep)
    }

    fn has_allowed_uri(&self, object: &Members<'_>) -> bool {
        all_strings(object, "uri", |uri| self.allowed.allows_uri(uri))
    }

    fn uri(&self, uri: &RawValue) -> Edit {
        Edit::keep_if(is_string(uri, |uri| self.allowed.allows_uri(uri)))
    }
}

fn spells(key: &str, name: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = u8> {
        text.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    if key.is_ascii() { letters(key).eq(letters(name)) } else { letters(&folded(key)).eq(letters(name)) }
}

/// Whether there is a member with this name, and each one is a string that passes `test`.
fn all_strings(object: &Members<'_>, name: &str, test: impl Fn(&str) -> bool) -> bool {
    let mut values = values(object, name).peekable();
    values.peek().is_some() && values.all(|value| is_string(value, &test))
}

/// The values of the members with this name, in any spelling.
fn values<'a>(object: &Members<'a>, name: &str) -> impl Iterator<Item = &'a RawValue> {
    object.0.iter().filter(move |(key, _)| spells(key, name)).map(|(_, value)| *value)
}

fn has_type(block: &Members<'_>, wanted: &str) -> bool {
    values(block, "type").any(|found| is_string(found, |found| found == wanted))
}

/// Whether an answer's `content` is what a user filled in, where a field may well be called `uri`. A form is flat.
fn is_form(content: &RawValue) -> bool {
    let is_object = |value: &RawValue| value.get().starts_with('{');
    let has_objects = |value: &RawValue| {
        serde_json::from_str(value.get()).is_ok_and(|items: Vec<&RawValue>| items.into_iter().any(is_object))
    };
    serde_json::from_str(content.get()).is_ok_and(|fields: Members<'_>| {
        !has_type(&fields, "tool_use")
            && !has_type(&fields, "resource_link")
            && !fields.0.iter().any(|&(_, value)| is_object(value) || has_objects(value))
    })
}

fn is_string(value: &RawValue, test: impl Fn(&str) -> bool) -> bool {
    serde_json::from_str(value.get()).is_ok_and(|text: String| test(&text))
}

/// Keeps the items that are objects and pass `test`.
fn keep_items(array: &RawValue, test: impl Fn(&Members<'_>) -> bool) -> Edit {
    Edit::items(array, |item| Edit::keep_if(serde_json::from_str(item.get()).is_ok_and(|item| test(&item))))
}

/// Edits the value that `keys` lead to.
fn at(value: &RawValue, keys: &[&str], edit: &dyn Fn(&RawValue) -> Edit) -> Edit {
    let Some((first, rest)) = keys.split_first() else { return edit(value) };
    Edit::members(value, |key, member| if spells(key, first) { at(member, rest, edit) } else { Edit::Keep })
}
