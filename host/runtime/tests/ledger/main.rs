//! The three stores, through `Store`. The Valkey tests start `valkey-server` or `redis-server`.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod contract;
mod journal;
mod rig;
mod shelf;
mod sqlite;
mod transfer;
mod valkey;
