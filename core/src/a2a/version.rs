//! Version negotiation (section 3.6).

use alloc::format;
use alloc::vec::Vec;

use crate::config::A2aVersion;
use crate::http::{Headers, RequestHead, query_pairs};
use crate::policy::Policy;
use crate::refusal::{Reason, Refusal};

pub(crate) const VERSION_HEADER: &str = "a2a-version";

/// The version that a request states, in its header or its query. With neither it is 0.3.
pub(super) fn stated(policy: &Policy, head: &RequestHead<'_>) -> Result<A2aVersion, Refusal> {
    let parse =
        |text: &str| A2aVersion::parse(text).ok_or_else(|| unsupported(policy, "this A2A-Version is not served"));
    let mut version =
        Headers(head.headers).one(VERSION_HEADER)?.filter(|text| !text.is_empty()).map(parse).transpose()?;
    for (_, text) in
        query_pairs(head.query()).filter(|(name, text)| name.eq_ignore_ascii_case(VERSION_HEADER) && !text.is_empty())
    {
        let from_query = parse(&text)?;
        if *version.get_or_insert(from_query) != from_query {
            return Err(Refusal::new(
                Reason::UnsupportedVersion,
                "the header and the query state different A2A versions",
            ));
        }
    }
    Ok(version.unwrap_or(A2aVersion::V0_3))
}

/// Checks that a request written in version `used` may be served when `stated` was asked for.
#[inline(always)]
pub(super) fn check(policy: &Policy, stated: A2aVersion, used: A2aVersion) -> Result<(), Refusal> {
    match (stated, used) {
        (A2aVersion::V0_3, A2aVersion::V1_0) => Err(unsupported(
            policy,
            "this operation is in A2A 1.0, but without the header A2A-Version: 1.0 a request is 0.3",
        )),
        _ if !policy.settings.a2a_versions.contains(&stated) => {
            Err(unsupported(policy, &format!("A2A {} is not served", stated.as_str())))
        }
        (A2aVersion::V1_0, A2aVersion::V0_3) => {
            Err(Refusal::new(Reason::MethodNotInVersion, "this method is in A2A 0.3, but A2A-Version is 1.0"))
        }
        _ => Ok(()),
    }
}

#[cold]
fn unsupported(policy: &Policy, cause: &str) -> Refusal {
    let served: Vec<_> = policy.settings.a2a_versions.iter().map(|version| version.as_str()).collect();
    Refusal::new(Reason::UnsupportedVersion, format!("{cause}; supported versions: {}", served.join(", ")))
}
