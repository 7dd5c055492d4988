//! Lists the audit log.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{AuditEntry, Caller, Page, PageQuery, Result, Role, Service, now};
use crate::model::time::Duration;

#[derive(Debug, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
pub(crate) struct WhichChanges {
    /// Only those that were made with this user's tokens
    #[arg(long)]
    pub user: Option<String>,
    /// Only those since so long ago, like 7d
    #[arg(long, value_name = "DURATION")]
    #[param(inline)]
    pub since: Option<Duration>,
}

impl Service {
    /// Oldest first.
    pub fn audit(
        &self,
        by: &Caller,
        which: &WhichChanges,
        page: &PageQuery,
    ) -> Result<Page<AuditEntry>> {
        by.require(Role::Admin)?;
        let (since, user) = (which.since.map_or(0, |ago| now() - ago.0), which.user.as_deref());
        let fetch =
            |from, limit| Ok(self.store.read(|tx| tx.audit_entries(from, since, user, limit))?);
        page.fetch(|entry: &AuditEntry| entry.id, fetch)
    }
}
