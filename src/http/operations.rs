//! Tokens, the audit log, and pruning.

use actix_web::web::{Json, Path, Query, ServiceConfig};
use actix_web::{HttpResponse, delete, get, post};

use super::query::Mode;
use super::{Problem, Reply, Shared, call};
use crate::model::TokenId;
use crate::service::{
    AuditEntry, Caller, NewToken, Page, PageQuery, Pruned, Retention, Token, TokenRequest,
    WhichChanges,
};

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((create_token, list_tokens, revoke_token, audit, prune));
}

/// Create a token
#[utoipa::path(
    tag = "operations",
    security(("token" = [])),
    responses((status = 201, description = "With its secret", body = NewToken)),
)]
#[post("/tokens")]
async fn create_token(
    state: Shared,
    by: Caller,
    body: Json<TokenRequest>,
) -> Result<HttpResponse, Problem> {
    let created = call(&state, move |service| service.create_token(&by, body.0)).await?;
    Ok(HttpResponse::Created().json(created))
}

/// List tokens
#[utoipa::path(
    tag = "operations",
    security(("token" = [])),
    params(PageQuery),
    responses((status = 200, description = "In order of id", body = Page<Token>)),
)]
#[get("/tokens")]
async fn list_tokens(state: Shared, by: Caller, page: Query<PageQuery>) -> Reply<Page<Token>> {
    call(&state, move |service| service.tokens(&by, &page)).await.map(Json)
}

/// Revoke a token
#[utoipa::path(
    tag = "operations",
    security(("token" = [])),
    params(("id" = TokenId, Path)),
    responses((status = 204, description = "It works no more")),
)]
#[delete("/tokens/{id}")]
async fn revoke_token(
    state: Shared,
    by: Caller,
    id: Path<TokenId>,
) -> Result<HttpResponse, Problem> {
    call(&state, move |service| service.revoke_token(&by, *id)).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// List who changed what
#[utoipa::path(
    tag = "operations",
    params(WhichChanges, PageQuery),
    responses((status = 200, description = "Oldest first", body = Page<AuditEntry>)),
)]
#[get("/audit")]
async fn audit(
    state: Shared,
    by: Caller,
    which: Query<WhichChanges>,
    page: Query<PageQuery>,
) -> Reply<Page<AuditEntry>> {
    call(&state, move |service| service.audit(&by, &which, &page)).await.map(Json)
}

/// Delete what has grown old
///
/// With no ages in the body, it goes by those in the server's config.
#[utoipa::path(
    tag = "operations",
    params(Mode),
    responses((status = 200, description = "How much there was", body = Pruned)),
)]
#[post("/prune")]
async fn prune(
    state: Shared,
    by: Caller,
    mode: Query<Mode>,
    ages: Json<Retention>,
) -> Reply<Pruned> {
    call(&state, move |service| service.prune(&by, ages.0, mode.dry_run)).await.map(Json)
}
