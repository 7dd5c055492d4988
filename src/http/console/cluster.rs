//! The pages of queues, nodes and applications.

use actix_web::get;
use actix_web::guard::GuardContext;
use actix_web::web::{self, ServiceConfig};

use super::replies::{PageReply, accepts_pages, go_to, show};
use crate::api::cluster::{LIST_NODES, overview};
use crate::api::{self, PageQuery, Query};
use crate::console::applications::{self, ApplicationQuery, PER_PAGE};
use crate::console::{Viewer, cluster};
use crate::http::state::Shared;
use crate::service::Caller;
use crate::store::ApplicationFilter;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((cluster_for_browsers, queues, nodes, search));
}

/// Programs find YARN's reply at this address.
#[get("/cluster", guard = "is_browser")]
async fn cluster_for_browsers() -> PageReply {
    go_to("/queues".into())
}

fn is_browser(context: &GuardContext) -> bool {
    accepts_pages(context.head())
}

#[get("/queues")]
async fn queues(state: Shared, viewer: Viewer) -> PageReply {
    show(&state, viewer, |service, viewer| {
        let live = api::applications::live(service, PER_PAGE)?;
        Ok(cluster::page(&overview(service)?, &live, &viewer.zone, service.clock.now()))
    })
    .await
}

#[get("/nodes")]
async fn nodes(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    web::Query(page): web::Query<PageQuery>,
) -> PageReply {
    show(&state, viewer, move |service, _| {
        Ok(cluster::nodes(&LIST_NODES.call(service, &by, Query(page))?))
    })
    .await
}

#[get("/applications")]
async fn search(state: Shared, viewer: Viewer, query: web::Query<ApplicationQuery>) -> PageReply {
    show(&state, viewer, move |service, viewer| {
        let search = Some(query.search.trim().to_owned()).filter(|text| !text.is_empty());
        let filter = ApplicationFilter { search, before: query.before, ..Default::default() };
        let found = api::applications::search(service, &filter, PER_PAGE + 1)?;
        Ok(applications::page(&found, &query, &viewer.zone, service.clock.now()))
    })
    .await
}
