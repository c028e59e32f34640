//! What the fuzz targets share. They reach the engine only through its public API.

mod events;
mod owners;
mod rig;
mod script;

pub use events::{ServerEvent, read_events};
pub use owners::Owners;
pub use rig::{Call, Rig, Seen};
pub use script::read_calls;
