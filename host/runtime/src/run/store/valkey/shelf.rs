//! Published resources on Valkey or Redis.

use redis::{Client, FromRedisValue, Script};

use super::connection::Connection;
use crate::run::store::StoreError;
use crate::run::store::shelf::{Changes, LOG_LENGTH, Version, Write, Written};

const TEXTS: &str = "agentwicket:1:shelf:texts";
const KEYS: [&str; 4] = [TEXTS, "agentwicket:1:shelf:claims", "agentwicket:1:shelf:marks", "agentwicket:1:shelf:ids"];
/// The server does nothing else while it answers, and resources can be large.
const PAGE: usize = 50;

#[derive(Debug)]
pub struct Shelf {
    connection: Connection,
    script: Script,
}

impl Shelf {
    pub async fn open(client: Client) -> Result<Self, StoreError> {
        Ok(Self { connection: Connection::open(client).await?, script: Script::new(include_str!("shelf.lua")) })
    }

    pub async fn changes(&self, mark: &str) -> Result<Changes, StoreError> {
        let (mark, ids, is_whole) = self.call(&["changes", mark]).await?;
        Ok(Changes { mark, ids, is_whole })
    }

    pub async fn read(&self, ids: &[String]) -> Result<Vec<Option<String>>, StoreError> {
        let mut texts = Vec::new();
        for page in ids.chunks(PAGE) {
            let read = |mut open| async move { redis::cmd("HMGET").arg(TEXTS).arg(page).query_async(&mut open).await };
            texts.extend::<Vec<Option<String>>>(self.connection.send(read).await?);
        }
        Ok(texts)
    }

    pub async fn write(&self, write: &Write, mark: &str) -> Result<Written, StoreError> {
        let [before, after] = [&write.before, &write.after].map(|it| it.as_ref().map_or("", |it: &Version| &it.text));
        let (log_length, old_count) = (LOG_LENGTH.to_string(), write.old_claims().len().to_string());
        let mut arguments = vec!["write", mark, &write.id, before, after, &log_length, &old_count];
        arguments.extend(write.old_claims().iter().chain(write.new_claims()).map(String::as_str));
        Ok(match self.call::<i64>(&arguments).await? {
            0 => Written::Done,
            ..0 => Written::Stale,
            place => Written::Taken(place as usize - 1),
        })
    }

    async fn call<T: FromRedisValue>(&self, arguments: &[&str]) -> Result<T, StoreError> {
        let call = |mut open| async move { self.script.key(&KEYS).arg(arguments).invoke_async(&mut open).await };
        self.connection.send(call).await
    }
}
