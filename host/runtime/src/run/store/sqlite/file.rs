//! Opens the file, and brings its schema up to date.

use std::fs::OpenOptions;
use std::io;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

/// "awkt"
const APPLICATION_ID: i32 = 0x6177_6b74;
/// Each brings the schema from one version to the next. Add to the end, and change none that has been released.
const MIGRATIONS: &[&str] =
    &[include_str!("schema_1.sql"), include_str!("schema_journal.sql"), include_str!("schema_shelf.sql")];
/// A lock is tried about every millisecond. SQLite's own pauses grow, which starves a process beside a busy one.
const LOCK_TRIES: i32 = 2000;

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("this file is not an agentwicket ledger, and was left as it is; name another")]
    Foreign,
    #[error(
        "this ledger has version {0} and was left as it is; upgrade agentwicket, which knows versions up to {known}",
        known = MIGRATIONS.len()
    )]
    Newer(usize),
    #[error("this ledger is corrupt; restore it from a backup")]
    Corrupt,
    #[error("cannot be created: {0}")]
    Create(#[from] io::Error),
    #[error(transparent)]
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::Foreign,
            Some(ErrorCode::DatabaseCorrupt) => Self::Corrupt,
            _ => Self::Sqlite(error),
        }
    }
}

pub(super) fn open(path: &Path) -> Result<Connection, Problem> {
    create(path)?;
    let mut connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(64);
    // Closing would otherwise fold another program's log into its file.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let found = version(&connection)?;
    if found == 0 {
        // SQLite takes a file of one byte for an empty one.
        if path.metadata()?.len() == 1 {
            return Err(Problem::Foreign);
        }
        #[cfg(unix)]
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    }
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    use_log(&connection)?;
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
         PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864",
    )?;
    if found < MIGRATIONS.len() {
        migrate(&mut connection)?;
    }
    Ok(connection)
}

/// SQLite gives its side files the permissions of this one.
fn create(path: &Path) -> io::Result<()> {
    // Closing a file drops every lock that the process holds on it, so no other thread may have opened it yet.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock();
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// The schema's version, which is 0 for an empty file.
fn version(connection: &Connection) -> Result<usize, Problem> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    match connection.query_row(query, [], |row| <(i32, i32, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, version @ 1.., _) if version as usize > MIGRATIONS.len() => {
            Err(Problem::Newer(version as usize))
        }
        (APPLICATION_ID, version @ 1.., _) => Ok(version as usize),
        _ => Err(Problem::Foreign),
    }
}

/// When two processes switch at once, one fails without its busy handler being asked.
fn use_log(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = std::time::Instant::now() + Duration::from_secs(10);
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && std::time::Instant::now() < deadline =>
            {
                wait_for_lock(0);
            }
            result => return result,
        }
    }
}

fn migrate(connection: &mut Connection) -> Result<(), Problem> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have got here first.
    for migration in MIGRATIONS.iter().skip(version(&transaction)?) {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i32)?;
    Ok(transaction.commit()?)
}

fn wait_for_lock(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if tries < 10 { 100 } else { 1000 }));
    tries < LOCK_TRIES
}
