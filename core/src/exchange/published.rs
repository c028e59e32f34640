//! What only a published resource does: it hides from other tenants, and answers for its own card.

use alloc::string::ToString;

use bytes::Bytes;

use super::{Exchange, Step};
use crate::a2a::{etag, generate_card, is_current};
use crate::config::Publication;
use crate::http::HeaderEdit;
use crate::identity::Caller;
use crate::refusal::{Refusal, unknown_path};

impl Exchange {
    /// To another tenant there is no such resource, and so its operators learn nothing of that tenant's callers.
    pub(super) fn check_tenancy(&mut self, caller: &Caller) -> Result<(), Refusal> {
        if self.policy.tenancy.as_ref().is_some_and(|tenancy| tenancy.tenant != caller.tenant()) {
            (self.has_resource, self.decision) = (false, Default::default());
            return Err(unknown_path());
        }
        Ok(())
    }

    pub(super) fn answer_with_card(&mut self, agent: &Publication) -> Step {
        let url = self.site_url().unwrap_or_default() + &self.policy.prefix;
        let card = generate_card(&self.policy, agent, &url).to_string();
        let etag = etag(card.as_bytes());
        let is_known = is_current(self.inbound.if_none_match.as_deref(), &etag);
        self.inbound.response_headers.extend([
            HeaderEdit::set("content-type", "application/json"),
            HeaderEdit::set("cache-control", "public, max-age=300"),
            HeaderEdit::set("etag", etag),
            HeaderEdit::set("vary", "origin"),
        ]);
        if is_known { self.reply(304, Bytes::new()) } else { self.reply(200, card.into()) }
    }
}
