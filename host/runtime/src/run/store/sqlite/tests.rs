//! What needs a hand on the connection. The rest is tested through `Store`, in `tests/ledger`.

use agentwicket_core::ledger::{Entry, Key, Kind, Lifetime};

use super::*;

fn consult(operation: Operation) -> Consult {
    Consult { resource: "agent".into(), owner: None, operations: vec![operation] }
}

fn key(id: usize) -> Key {
    Key { kind: Kind::Task, id: id.to_string() }
}

fn record(id: usize, lifetime: Lifetime) -> Consult {
    consult(Operation::Record(Entry { key: key(id), replica: "a".into(), data: None, lifetime }))
}

fn total(table: &mut Table) -> u64 {
    let list = consult(Operation::ListTasks { context: None, after: None, limit: 0 });
    let [Answer::Tasks { total, .. }] = table.write(|table| table.consult(&list, 0)).unwrap()[..] else { panic!() };
    total
}

#[tokio::test]
async fn a_full_disk_fails_writes_and_new_work_until_there_is_room() {
    let folder = tempfile::tempdir().unwrap();
    let sqlite = Sqlite::open(folder.path().join("ledger.db")).await.unwrap();
    let limit_pages = |pages: u32| sqlite.shared.table.lock().connection.pragma_update(None, "max_page_count", pages);
    limit_pages(12).unwrap();
    let mut stored = 0;
    let error = loop {
        match sqlite.consult(record(stored, Lifetime::Forever), 0).await {
            Ok(_) => stored += 1,
            Err(error) => break error,
        }
    };
    assert!(error.to_string().contains("disk is full"), "{error}");
    assert!(sqlite.consult(consult(Operation::CheckRoom), 0).await.is_err());
    let look_up = |id| sqlite.consult(consult(Operation::Lookup(key(id))), 0);
    assert!(matches!(look_up(stored - 1).await.unwrap()[..], [Answer::Found { .. }]));
    assert_eq!(look_up(stored).await.unwrap(), [Answer::Missing]);
    assert_eq!(total(&mut sqlite.shared.table.lock()), stored as u64);

    limit_pages(10_000).unwrap();
    assert_eq!(sqlite.consult(consult(Operation::CheckRoom), 0).await.unwrap(), [Answer::Done]);
    assert_eq!(sqlite.consult(record(stored, Lifetime::Forever), 0).await.unwrap(), [Answer::Done]);
}

#[test]
fn a_failed_transaction_leaves_the_index_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let mut table = Table::new(file::open(&folder.path().join("ledger.db")).unwrap()).unwrap();
    table.write(|table| table.consult(&record(0, Lifetime::Forever), 0)).unwrap();
    let failed = table.write(|table| {
        table.consult(&consult(Operation::Forget(key(0))), 0)?;
        (1..3).try_for_each(|id| table.consult(&record(id, Lifetime::Forever), 0).map(drop))?;
        table.execute("SELECT nothing FROM nowhere", [])
    });
    assert!(failed.is_err());
    assert_eq!(total(&mut table), 1);
    let answers = table.write(|table| table.consult(&consult(Operation::Lookup(key(0))), 0)).unwrap();
    assert!(matches!(answers[..], [Answer::Found { .. }]));
}

#[test]
fn purging_empties_the_file_and_every_index_even_one_that_fell_behind() {
    let folder = tempfile::tempdir().unwrap();
    let [mut writer, mut follower, mut sleeper] =
        [(); 3].map(|()| Table::new(file::open(&folder.path().join("ledger.db")).unwrap()).unwrap());
    let lifetime = |id| if id % 100 == 0 { Lifetime::Forever } else { Lifetime::Idle(1) };
    writer.write(|table| (0..2000).try_for_each(|id| table.consult(&record(id, lifetime(id)), 0).map(drop))).unwrap();
    assert!(!writer.purge(999).unwrap());
    assert_eq!([total(&mut follower), total(&mut sleeper)], [2000; 2]);
    while writer.purge(1000).unwrap() {
        follower.refresh().unwrap();
    }
    assert_eq!([total(&mut writer), total(&mut follower), total(&mut sleeper)], [20; 3]);
    let rows = |sql| writer.connection.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    assert_eq!([rows("SELECT count(*) FROM records"), rows("SELECT count(*) FROM changes")], [20, 500]);
}
