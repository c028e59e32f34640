//! Takes a user out of the stored operations. What they did is still counted.

use std::collections::{BTreeSet, HashSet};

use agentwicket_runtime::journal::{Batch, Journal};
use anyhow::ensure;

use super::View;
use super::record::{self, FORMAT, Operation};

const PAGE_RECORDS: u32 = 4096;

/// The tenants in which operations name this principal.
pub async fn tenants_of(journal: &Journal, principal: &str) -> anyhow::Result<BTreeSet<String>> {
    let mut tenants = BTreeSet::new();
    walk(journal, async |_, batch| {
        let theirs = record::read_stored::<Operation<'_>>(&batch.bytes).filter(|it| it.is_by(principal));
        tenants.extend(theirs.filter_map(|it| it.facts.tenant_id).map(String::from));
        Ok(())
    })
    .await?;
    Ok(tenants)
}

/// Returns how many operations named the user.
pub async fn anonymize(journal: &Journal, tenant: &str, principal: &str) -> anyhow::Result<usize> {
    // An operation is stored once for each listing that shows it.
    let mut changed = HashSet::new();
    loop {
        let mut is_done = true;
        walk(journal, async |series, batch| {
            let mut bytes = vec![FORMAT];
            for mut operation in record::read_stored::<Operation<'_>>(&batch.bytes) {
                if operation.facts.tenant_id == Some(tenant) && operation.is_by(principal) {
                    operation.anonymize();
                    changed.insert(operation.id);
                }
                record::write(&operation, &mut bytes);
            }
            // Another user may be being erased from the same batch.
            is_done &= journal.rewrite(series, batch, bytes.into()).await?;
            Ok(())
        })
        .await?;
        if is_done {
            return Ok(changed.len());
        }
    }
}

async fn walk(journal: &Journal, mut visit: impl AsyncFnMut(&str, Batch) -> anyhow::Result<()>) -> anyhow::Result<()> {
    for series in journal.series().await?.iter().filter(|series| View::is_of_operations(series)) {
        let mut below = None;
        loop {
            let batches = journal.read(series, below, PAGE_RECORDS).await?;
            let Some(oldest) = batches.last() else { break };
            below = Some(oldest.position);
            for batch in batches {
                ensure!(
                    batch.bytes.first() == Some(&FORMAT),
                    "some operations have a newer format; upgrade agentwicket"
                );
                visit(series, batch).await?;
            }
        }
    }
    Ok(())
}
