//! Tokens, the audit log, pruning, and the state of webhooks.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::page::{Page, PageQuery};
use super::request::{DryRun, Json, Path, Query};
use super::use_case::Method::{Delete, Get, Post};
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::model::time::Duration;
use crate::model::{Role, TokenId, check_name};
use crate::service::retention::{self, Pruned};
use crate::service::tokens::{self, NewToken};
use crate::service::webhooks::{self, WebhookView};
use crate::service::{Error, Retention, Rights, Service};
use crate::store::{AuditEntry, Token};

pub(super) const USE_CASES: &[&dyn Endpoint] =
    &[&CREATE_TOKEN, &LIST_TOKENS, &REVOKE_TOKEN, &LIST_AUDIT, &PRUNE, &LIST_WEBHOOKS];

#[derive(Debug, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub(crate) struct TokenRequest {
    /// Whose it is. What it books and submits belongs to this user
    pub user: String,
    /// What it may do
    #[arg(long, value_enum)]
    pub role: Role,
    /// Let an agent's token speak only for this node; may be repeated (default: for any)
    #[arg(long = "node", value_name = "NAME")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams, clap::Args)]
pub(crate) struct WhichChanges {
    /// Only those that were made with this user's tokens
    #[arg(long)]
    pub user: Option<String>,
    /// Only those since so long ago, like 7d
    #[arg(long, value_name = "DURATION")]
    #[param(inline)]
    pub since: Option<Duration>,
}

pub(crate) const CREATE_TOKEN: UseCase<Json<TokenRequest>, NewToken> = UseCase {
    name: "create_token",
    route: Route(Post, "/tokens"),
    rights: Rights::ADMIN.with_token(),
    about: "Create a token",
    reply: Success::Created {
        about: "With its secret",
        otherwise: None,
        id: |new| Some(new.token.id.0),
    },
    run: |service, by, Json(TokenRequest { user, role, nodes })| {
        check_name("user", &user)?;
        nodes.iter().try_for_each(|node| check_name("node", node))?;
        if role != Role::Agent && !nodes.is_empty() {
            return Err(Error::invalid("only a token with the agent role can be bound to nodes"));
        }
        tokens::issue(service, by, Some(user), role, nodes.into_iter().collect())
    },
};

pub(crate) const LIST_TOKENS: UseCase<Query<PageQuery>, Page<Token>> = UseCase {
    name: "list_tokens",
    route: Route(Get, "/tokens"),
    rights: Rights::ADMIN.with_token(),
    about: "List tokens",
    reply: Success::Ok("In order of id"),
    run: |service, _, Query(page)| {
        let fetch = |from, limit| Ok(service.store.read(|tx| tx.tokens(from, limit))?);
        page.fetch(|token: &Token| token.id, fetch)
    },
};

pub(crate) const REVOKE_TOKEN: UseCase<Path<TokenId>, ()> = UseCase {
    name: "revoke_token",
    route: Route(Delete, "/tokens/{id}"),
    rights: Rights::ADMIN.with_token(),
    about: "Revoke a token",
    reply: Success::NoContent("It works no more"),
    run: |Service { store, clock, .. }, by, Path(id)| {
        store.write(|tx| match tx.revoke_token(id, clock.now())? {
            true => Ok(tx.audit(clock.now(), &by.did("revoke-token", format!("token {id}")))?),
            false => Err(Error::UnknownToken(id)),
        })
    },
};

pub(crate) const LIST_AUDIT: UseCase<(Query<WhichChanges>, Query<PageQuery>), Page<AuditEntry>> =
    UseCase {
        name: "audit",
        route: Route(Get, "/audit"),
        rights: Rights::ADMIN,
        about: "List who changed what",
        reply: Success::Ok("Oldest first"),
        run: |Service { store, clock, .. }, _, (Query(which), Query(page))| {
            let (since, user) =
                (which.since.map_or(0, |ago| clock.now() - ago.0), which.user.as_deref());
            let fetch =
                |from, limit| Ok(store.read(|tx| tx.audit_entries(from, since, user, limit))?);
            page.fetch(|entry: &AuditEntry| entry.id, fetch)
        },
    };

pub(crate) const PRUNE: UseCase<(DryRun, Json<Retention>), Pruned> = UseCase {
    name: "prune",
    route: Route(Post, "/prune"),
    rights: Rights::ADMIN,
    about: "Delete what has grown old\n\n\
            With no ages in the body, it goes by those in the server's config.",
    reply: Success::Ok("How much there was"),
    run: |service, by, (DryRun(dry_run), Json(ages))| {
        let ages = ages.or(service.config.retention);
        if ages == Retention::default() {
            return Err(Error::invalid("give an age to prune at, or [retention] in the config"));
        }
        retention::prune(service, by, ages, dry_run)
    },
};

pub(crate) const LIST_WEBHOOKS: UseCase<(), Page<WebhookView>> = UseCase {
    name: "list_webhooks",
    route: Route(Get, "/webhooks"),
    rights: Rights::READ,
    about: "List the webhooks\n\nOnly the config file names them, and no reply has their addresses.",
    reply: Success::Ok("In the order of the config"),
    run: |service, _, ()| Ok(Page { items: webhooks::all(service)?, next: None }),
};
