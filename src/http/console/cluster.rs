//! The page of queues, nodes and live applications.

use actix_web::get;

use super::replies::{PageReply, Viewer};
use crate::api::applications;
use crate::api::cluster::overview;
use crate::console::cluster;
use crate::http::state::Shared;

/// `/cluster` is YARN's.
#[get("/queues")]
pub(super) async fn show(state: Shared, viewer: Viewer) -> PageReply {
    let zone = viewer.0.clone();
    let page = state.run(move |service| {
        let live = applications::live(service, cluster::APPLICATIONS)?;
        Ok(cluster::page(&overview(service)?, &live, &zone, service.clock.now()))
    });
    viewer.show(page.await?)
}
