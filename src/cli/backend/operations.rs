//! Tokens, the audit log, and pruning.

use anyhow::Result;

use super::Backend::{self, Local, Remote};
use crate::cli::client::Route;
use crate::model::TokenId;
use crate::service::{
    AuditEntry, Caller, NewToken, Page, PageQuery, Pruned, Retention, Token, TokenRequest,
    WhichChanges,
};

impl Backend {
    pub fn create_token(&self, request: TokenRequest) -> Result<NewToken> {
        match self {
            Local { service, .. } => Ok(service.create_token(&Caller::local(), request)?),
            Remote(client) => client.send("POST", Route::new(["tokens"]), &request),
        }
    }

    pub fn tokens(&self, page: &PageQuery) -> Result<Page<Token>> {
        match self {
            Local { service, .. } => Ok(service.tokens(&Caller::local(), page)?),
            Remote(client) => client.get(Route::new(["tokens"]).query(page)),
        }
    }

    pub fn revoke_token(&self, id: TokenId) -> Result<()> {
        match self {
            Local { service, .. } => Ok(service.revoke_token(&Caller::local(), id)?),
            Remote(client) => client.delete(Route::new(["tokens", &id.to_string()])),
        }
    }

    pub fn audit(&self, which: &WhichChanges, page: &PageQuery) -> Result<Page<AuditEntry>> {
        match self {
            Local { service, .. } => Ok(service.audit(&Caller::local(), which, page)?),
            Remote(client) => client.get(Route::new(["audit"]).query(which).query(page)),
        }
    }

    pub fn prune(&self, ages: Retention, dry_run: bool) -> Result<Pruned> {
        match self {
            Local { service, .. } => Ok(service.prune(&Caller::local(), ages, dry_run)?),
            Remote(client) => {
                client.send("POST", Route::new(["prune"]).query(&[("dry_run", dry_run)]), &ages)
            }
        }
    }
}
