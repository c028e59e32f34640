//! Who is shown an operation.

use agentwicket_core::config::AdminGateway;

use super::View;
use crate::catalog::Catalog;

pub struct Audience<'a> {
    catalog: &'a Catalog,
    gateways: Vec<AdminGateway>,
}

impl<'a> Audience<'a> {
    pub fn of(catalog: &'a Catalog) -> Self {
        Self { catalog, gateways: catalog.gateways() }
    }

    /// The listings that show what a caller of `tenant` did with `resource`.
    ///
    /// A published resource has one gateway. One in the config file serves every tenant, and each sees its own
    /// callers' use of it. A request for that which names no caller could be any tenant's, so it is shown only where
    /// there is just one.
    pub fn views(&self, tenant: Option<&str>, resource: Option<&str>) -> Vec<View> {
        let published = resource.and_then(|id| self.catalog.entry(id));
        let is_shown = |gateway: &&AdminGateway| match (&published, tenant) {
            (Some(entry), _) if !entry.record.is_of(gateway) => false,
            (_, Some(tenant)) => tenant == gateway.tenant,
            (Some(_), None) => true,
            (None, None) => self.gateways.iter().all(|other| other.tenant == gateway.tenant),
        };
        let views = self.gateways.iter().filter(is_shown).flat_map(|AdminGateway { id, tenant, .. }| {
            let scopes = [None].into_iter().chain(resource.map(|name| Some(name.to_owned())));
            scopes.map(|resource| View { tenant: tenant.clone(), gateway: id.clone(), resource })
        });
        views.collect()
    }
}
