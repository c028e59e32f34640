//! Who is shown an operation.

use super::View;
use crate::gateway::Gateway;

/// The listings that show what a caller of `tenant` did with `resource`.
///
/// A resource in the config file serves every tenant, and each sees its own callers' use of it. A request that names
/// no caller could be any tenant's, so it is shown only where there is just one.
pub fn views(gateway: &Gateway, tenant: Option<&str>, resource: Option<&str>) -> Vec<View> {
    let mut gateways = gateway.gateways();
    match tenant {
        Some(tenant) => gateways.retain(|it| it.tenant == tenant),
        None if gateways.iter().any(|it| it.tenant != gateways[0].tenant) => gateways.clear(),
        None => {}
    }
    let scopes = || [None].into_iter().chain(resource.map(|name| Some(name.to_owned())));
    let views = gateways
        .iter()
        .flat_map(|it| scopes().map(|resource| View { tenant: it.tenant.clone(), gateway: it.id.clone(), resource }));
    views.collect()
}
