//! The counts that an agent or server reports about its own work, such as tokens used.

use alloc::string::String;
use alloc::vec::Vec;

use crate::json::{ANY_SCOPE, Members, Path, PathTooLarge, Schema};
use crate::role::Role;

const MAX_COUNTS: usize = 16;
const MAX_NAME_BYTES: usize = 64;
const MAX_BYTES: usize = 4096;

/// Has the schema capture `usage` in each of these objects under `parent`.
pub(crate) fn capture(schema: &mut Schema<Role>, parent: &Path, holders: &[&[&str]]) -> Result<(), PathTooLarge> {
    holders.iter().try_for_each(|keys| {
        let holder = keys.iter().fold(parent.clone(), |path, key| path.join(key));
        schema.extract(ANY_SCOPE, &holder.join("usage"), Role::Usage)
    })
}

/// The numbers in a `usage` object. Text is left out, as it could be payload.
pub(crate) fn read(text: &[u8]) -> Vec<(String, f64)> {
    let members = Some(text).filter(|text| text.len() <= MAX_BYTES).and_then(|text| serde_json::from_slice(text).ok());
    let is_name = |name: &str| {
        name.len() <= MAX_NAME_BYTES && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let members = members.into_iter().flat_map(|Members(members)| members).filter(|(name, _)| is_name(name));
    members.filter_map(|(name, value)| Some((name, serde_json::from_str(value.get()).ok()?))).take(MAX_COUNTS).collect()
}
