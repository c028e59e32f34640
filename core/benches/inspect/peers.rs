//! The quickest way to read the same fields with serde_json and with sonic-rs. They borrow a few fields and skip the
//! rest, and check neither keys nor types elsewhere.

#![expect(dead_code, reason = "the fields are read by nothing but the optimiser's barrier")]

use std::borrow::Cow;
use std::hint::black_box;

use serde::Deserialize;

#[derive(Clone, Copy)]
pub enum Peer {
    Serde,
    Sonic,
}

impl Peer {
    #[inline(always)]
    pub fn read<'a, T: Deserialize<'a>>(self, text: &'a [u8]) {
        let value: Option<T> = match self {
            Self::Serde => serde_json::from_slice(text).ok(),
            Self::Sonic => sonic_rs::from_slice(text).ok(),
        };
        assert!(black_box(value).is_some());
    }
}

#[derive(Deserialize)]
pub struct Call<'a> {
    jsonrpc: &'a str,
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    method: Cow<'a, str>,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    id: Option<&'a str>,
    #[serde(borrow)]
    message: Option<Ids<'a>>,
}

#[derive(Deserialize)]
pub struct Response<'a> {
    #[serde(borrow)]
    result: Wrapper<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wrapper<'a> {
    #[serde(borrow)]
    task: Option<Task<'a>>,
    #[serde(borrow)]
    artifact_update: Option<Ids<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Task<'a> {
    id: &'a str,
    context_id: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ids<'a> {
    task_id: Option<&'a str>,
    context_id: Option<&'a str>,
}
