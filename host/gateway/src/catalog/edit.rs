//! Creates, changes and deletes published resources.

use std::sync::Arc;
use std::time::SystemTime;

use agentwicket_core::ConfigError;
use agentwicket_core::config::{AdminGateway, Publication, Secret};
use agentwicket_runtime::shelf::{Write, Written};
use futures_util::future::join_all;
use serde_json::{Map, Value, json};

use super::record::UNIQUE_FIELDS;
use super::{Catalog, Entry, Record};

const TOKEN: &str = "upstream_bearer_token";
const UPSTREAM_FIELDS: [&str; 2] = ["upstream_url", "upstreams"];

#[derive(Debug)]
pub enum EditError {
    NotFound,
    Invalid(Vec<ConfigError>),
    /// Another resource has the same value in this field.
    Taken(&'static str),
    Unavailable(anyhow::Error),
}

impl From<ConfigError> for EditError {
    fn from(error: ConfigError) -> Self {
        Self::Invalid(vec![error])
    }
}

impl From<anyhow::Error> for EditError {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(error)
    }
}

impl Catalog {
    /// A resource as the store has it now.
    pub async fn find(&self, gateway: &AdminGateway, id: &str) -> Result<Arc<Entry>, EditError> {
        self.refresh().await?;
        self.entry(id).filter(|entry| entry.record.is_of(gateway)).ok_or(EditError::NotFound)
    }

    pub async fn create(&self, gateway: &AdminGateway, fields: Map<String, Value>) -> Result<Arc<Entry>, EditError> {
        let mut record = Record::new(gateway, Publication::read(fields).map_err(EditError::Invalid)?, now_ms());
        let token = record.resource.upstream_bearer_token.take();
        self.check(&record, token.clone(), None).await?;
        record.sealed_token = self.seal(&record, token)?;
        self.write(&record.id, None, Some(&record)).await?;
        self.find(gateway, &record.id).await
    }

    /// Each of `fields` replaces the stored one. If someone else changes the resource meanwhile, both changes stand.
    pub async fn patch(
        &self,
        gateway: &AdminGateway,
        id: &str,
        fields: Map<String, Value>,
    ) -> Result<Arc<Entry>, EditError> {
        loop {
            let before = self.find(gateway, id).await?;
            let after = self.patched(&before.record, &fields).await?;
            if self.write(id, Some(&before), Some(&after)).await? {
                return self.find(gateway, id).await;
            }
        }
    }

    pub async fn delete(&self, gateway: &AdminGateway, id: &str) -> Result<(), EditError> {
        while !self.write(id, Some(&*self.find(gateway, id).await?), None).await? {}
        Ok(self.refresh().await?)
    }

    /// Encrypts with the first key whatever another key has encrypted, so that the other can be retired.
    pub async fn reseal(&self) {
        let mut count = 0;
        for gateway in self.gateways() {
            for entry in self.entries(&gateway) {
                match self.reseal_one(&gateway, entry).await {
                    Ok(was_needed) => count += usize::from(was_needed),
                    Err(EditError::NotFound) => {}
                    Err(error) => {
                        return tracing::error!("keep the old encryption keys, since they are still in use: {error:?}");
                    }
                }
            }
        }
        if count > 0 {
            tracing::info!("upstream tokens that were moved to the first encryption key: {count}");
        }
    }

    async fn reseal_one(&self, gateway: &AdminGateway, mut entry: Arc<Entry>) -> Result<bool, EditError> {
        while let Some(opened) = entry.record.unseal(&self.base().keys).filter(|opened| !opened.is_current) {
            let mut record = entry.record.clone();
            record.sealed_token = self.seal(&record, Some(opened.token))?;
            let is_written = self.write(&record.id, Some(&entry), Some(&record)).await?;
            entry = self.find(gateway, &record.id).await?;
            if is_written {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn patched(&self, before: &Record, fields: &Map<String, Value>) -> Result<Record, EditError> {
        let mut merged = json!(before.resource).as_object().cloned().unwrap_or_default();
        if fields.get("kind").is_some_and(|kind| *kind != json!(before.resource.kind)) {
            return Err(ConfigError::new(&["kind"], "this cannot be changed; create another resource").into());
        }
        let is_given = |value: &Value| !value.is_null() && *value != json!([]);
        if UPSTREAM_FIELDS.iter().any(|key| fields.get(*key).is_some_and(is_given)) {
            merged.retain(|key, _| !UPSTREAM_FIELDS.contains(&&**key));
        }
        merged.extend(fields.clone());
        let mut after = before.clone();
        (after.resource, after.updated_ms) = (Publication::read(merged).map_err(EditError::Invalid)?, now_ms());
        let token = after.resource.upstream_bearer_token.take();
        self.check(&after, token.clone(), Some(before)).await?;
        if fields.contains_key(TOKEN) {
            after.sealed_token = self.seal(&after, token)?;
        } else if after.origins() != before.origins() {
            // Whoever may edit a resource must not be able to have its token sent to a server of their own.
            let kept = before.unseal(&self.base().keys).filter(|_| after.origins().is_subset(&before.origins()));
            after.sealed_token = self.seal(&after, kept.map(|opened| opened.token))?;
        }
        Ok(after)
    }

    /// Only new upstreams are looked up, so that a resource can be paused whatever has become of its name.
    async fn check(&self, record: &Record, token: Option<Secret>, before: Option<&Record>) -> Result<(), EditError> {
        self.base().engine.prepare(&record.published(token))?;
        let is_known = |url: &str| before.is_some_and(|it| it.resource.upstream_urls().any(|(_, known)| known == url));
        let checks = record.resource.upstream_urls().filter(|(_, url)| !is_known(url)).map(|(field, url)| async move {
            self.fleet.check_published(url).await.err().map(|why| ConfigError::new(&[&field], why))
        });
        let faults: Vec<ConfigError> = join_all(checks.collect::<Vec<_>>()).await.into_iter().flatten().collect();
        if faults.is_empty() { Ok(()) } else { Err(EditError::Invalid(faults)) }
    }

    fn seal(&self, record: &Record, token: Option<Secret>) -> Result<Option<String>, ConfigError> {
        let no_key = || {
            let message = "gateways that share a Valkey need a shared key for tokens; set admin.encryption_keys";
            ConfigError::new(&[TOKEN], message)
        };
        token.map(|token| record.seal(&self.base().keys, &token).ok_or_else(no_key)).transpose()
    }

    /// Returns false if the resource is no longer as `before`.
    async fn write(&self, id: &str, before: Option<&Entry>, after: Option<&Record>) -> Result<bool, EditError> {
        let write = Write { id: id.into(), before: before.map(Entry::version), after: after.map(Record::version) };
        match self.shelf.write(write).await.map_err(anyhow::Error::from)? {
            Written::Done => Ok(true),
            Written::Stale => {
                // Everything is read again, in case the store was changed by hand and so has not logged it.
                self.mark.lock().await.clear();
                Ok(false)
            }
            Written::Taken(index) => Err(EditError::Taken(UNIQUE_FIELDS[index])),
        }
    }
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}
