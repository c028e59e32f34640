//! The tables, compiled for the scanner.

use alloc::vec::Vec;

use super::operations::{Dialect, EXTENSION, OPERATIONS};
use super::reply::Shape;
use crate::json::{ANY_SCOPE, Field, Kinds, Need, Path, PathTooLarge, Schema};
use crate::jsonrpc;
use crate::role::Role;
use crate::usage;

#[derive(Debug)]
pub(crate) struct Schemas {
    pub rpc_request: Schema<Role>,
    pub(super) rest_request: Schema<Role>,
    pub(super) rpc_reply: Schema<Role>,
    pub(super) rest_reply: Schema<Role>,
}

impl Schemas {
    /// `attributes` are paths in a JSON-RPC request. Those under `params` apply to an HTTP+JSON body too.
    pub fn new(attributes: &[Path]) -> Result<Self, PathTooLarge> {
        let root = Path::default();
        let params = root.join("params");
        let (mut rpc_request, mut rest_request) = (jsonrpc::request_schema()?, Schema::new());
        rest_request.define(ANY_SCOPE, &root, Kinds::OBJECT, Need::Optional, None)?;
        for operation in &OPERATIONS {
            for dialect in [Dialect::Current, Dialect::LegacyRpc] {
                let (scope, fields) = (operation.scope(dialect), operation.params(dialect));
                let is_needed = fields.iter().any(|field| field.need != Need::Optional);
                let need = if is_needed { Need::Present } else { Need::Optional };
                rpc_request.add(scope, &root, &[Field::object("params", fields).need(need)])?;
            }
            for dialect in [Dialect::Current, Dialect::LegacyRest] {
                // The path carries the IDs.
                let in_path = |field: &Field<Role>| field.name == "id" || field.role == Some(Role::Task);
                let relax = |field: &Field<Role>| if in_path(field) { field.need(Need::Optional) } else { *field };
                let fields: Vec<_> = operation.params(dialect).iter().map(relax).collect();
                rest_request.add(operation.scope(dialect), &root, &fields)?;
            }
        }
        let extension = EXTENSION.scope(Dialect::Current) | EXTENSION.scope(Dialect::LegacyRpc);
        rpc_request.add(extension, &params, EXTENSION.params(Dialect::Current))?;
        for (index, path) in (0..).zip(attributes) {
            rpc_request.extract(ANY_SCOPE, path, Role::Attribute(index))?;
            if let Some(path) = path.strip_prefix(&params) {
                rest_request.extract(ANY_SCOPE, &path, Role::Attribute(index))?;
            }
        }

        let (mut rpc_reply, mut rest_reply) = (jsonrpc::response_schema()?, Schema::new());
        rest_reply.mark(ANY_SCOPE, &root, Role::Result)?;
        rest_reply.add(ANY_SCOPE, &root, &[Field::any("error").mark(Role::Error)])?;
        for shape in Shape::ALL {
            for fields in shape.fields() {
                rpc_reply.add(shape.scope(), &root.join("result"), fields)?;
                rest_reply.add(shape.scope(), &root, fields)?;
            }
        }
        let holders: [&[&str]; 5] =
            [&[], &["metadata"], &["task", "metadata"], &["message", "metadata"], &["statusUpdate", "metadata"]];
        usage::capture(&mut rpc_reply, &root.join("result"), &holders)?;
        usage::capture(&mut rest_reply, &root, &holders)?;
        Ok(Self { rpc_request, rest_request, rpc_reply, rest_reply })
    }
}
