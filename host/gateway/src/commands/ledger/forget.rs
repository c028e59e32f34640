//! Erases one user. It reads everything first, so that it never erases a namesake's records.

use agentwicket_core::Owner;
use agentwicket_core::ledger::{Consult, Operation};
use agentwicket_runtime::journal::Journal;
use agentwicket_runtime::{Record, Store};
use anyhow::{Context, ensure};
use futures_util::future::try_join_all;

use super::{Progress, now_ms};
use crate::observe::erasure;

pub async fn run(
    store: &Store,
    journal: &Journal,
    [issuer, tenant]: [Option<String>; 2],
    principal: &str,
) -> anyhow::Result<()> {
    let owner = find_owner(store, [issuer.as_deref(), tenant.as_deref(), Some(principal)]).await?;
    let owners_tenant = owner.as_ref().and_then(|owner| owner.parts().into_iter().nth(1));
    let mut tenants = erasure::tenants_of(journal, principal).await?;
    // Operations name no issuer, so only the ledger can say which tenant is meant by one.
    let chosen = tenant.or_else(|| issuer.and(owners_tenant.clone()));
    tenants.retain(|tenant| chosen.as_ref().is_none_or(|chosen| chosen == tenant));
    tenants.extend(owners_tenant);
    ensure!(tenants.len() < 2, "the tenants {tenants:?} have this name, so nothing was erased; choose with --tenant");
    let tenant = tenants.first().context("the ledger has no record of this principal")?;

    let operations = erasure::anonymize(journal, tenant, principal).await?;
    let records = match owner {
        Some(owner) => erase_records(store, owner).await?,
        None => 0,
    };
    eprintln!("erased {records} records, and the user's name from {operations} operations");
    Ok(())
}

/// `wanted` is the issuer, tenant and principal.
async fn find_owner(store: &Store, wanted: [Option<&str>; 3]) -> anyhow::Result<Option<Owner>> {
    let is_wanted = |parts: Vec<String>| {
        parts.len() == 3 && parts.iter().zip(wanted).all(|(part, wanted)| wanted.is_none_or(|it| it == part))
    };
    let (mut scan, mut progress, mut user) = (store.scan(None, now_ms())?, Progress::new("searched"), None);
    while let Some(records) = scan.next_page().await? {
        progress.add(records.len());
        for owner in records.into_iter().filter_map(|record| record.owner).filter(|owner| is_wanted(owner.parts())) {
            let first = user.get_or_insert_with(|| owner.clone());
            ensure!(
                *first == owner,
                "both {} and {} have this name, so nothing was erased; choose with --issuer or --tenant",
                first.as_str(),
                owner.as_str()
            );
        }
    }
    Ok(user)
}

async fn erase_records(store: &Store, user: Owner) -> anyhow::Result<usize> {
    let (mut scan, mut progress) = (store.scan(None, now_ms())?, Progress::new("erased"));
    while let Some(mut records) = scan.next_page().await? {
        records.retain(|record| record.owner.as_ref() == Some(&user));
        progress.add(records.len());
        let erase = |Record { resource, owner, entry, .. }| {
            store.consult(Consult { resource, owner, operations: vec![Operation::Forget(entry.key)] }, now_ms())
        };
        try_join_all(records.into_iter().map(erase)).await?;
    }
    Ok(progress.count)
}
