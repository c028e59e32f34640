//! A connection to the ledger's file for work that must not wait for the ledger's own.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::task::spawn_blocking;

use super::{file, stopped};
use crate::run::store::StoreError;

#[derive(Debug)]
pub struct Link {
    pub path: PathBuf,
    connection: Arc<Mutex<Connection>>,
}

impl Link {
    pub async fn open(path: PathBuf) -> Result<Self, StoreError> {
        let open = move || match file::open(&path) {
            Ok(connection) => Ok(Self { path, connection: Arc::new(connection.into()) }),
            Err(error) => Err(StoreError(format!("{}: {error}", path.display()))),
        };
        spawn_blocking(open).await.map_err(|_| stopped())?
    }

    /// Runs `job` with the connection, off the event loop.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let connection = self.connection.clone();
        let result = spawn_blocking(move || job(&mut connection.lock())).await.map_err(|_| stopped())?;
        result.map_err(|error| StoreError(format!("{}: {}", self.path.display(), file::Problem::from(error))))
    }
}
