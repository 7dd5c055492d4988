//! The pages that cover all pipelines.

use std::sync::{Mutex, PoisonError};

use actix_web::get;
use actix_web::web::{self, ServiceConfig};

use super::replies::{PageReply, show};
use crate::api::deadlines::{self, LIST_DEADLINES, WhichRecord};
use crate::api::savings::{SAVINGS, Savings, SavingsOptions};
use crate::api::{PageQuery, Query};
use crate::console::attention::Attention;
use crate::console::pipelines::{self, PipelineListQuery};
use crate::console::{Viewer, import, savings, workflow};
use crate::http::state::Shared;
use crate::service::Caller;

const LARGEST_SAVINGS: usize = 5;
const DEADLINES_PER_PAGE: usize = 50;

/// Those of the first page, with the revision of the history that they are from. They can take
/// seconds, so they are worked out once for all who ask.
#[derive(Default)]
pub(in crate::http) struct LargestSavings(Mutex<Option<(i64, Savings)>>);

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service((home, records, all_savings, largest_savings));
}

#[get("/")]
async fn home(state: Shared, viewer: Viewer, query: web::Query<PipelineListQuery>) -> PageReply {
    show(&state, viewer, move |service, viewer| {
        let found = service.summariser.summaries()?;
        if found.all.is_empty() {
            return Ok(import::page(true, None, viewer));
        }
        let attention = Attention {
            deadlines: deadlines::alerts(service)?,
            troubled_bookings: service.store.read(|tx| tx.count_troubled_bookings())?,
        };
        Ok(pipelines::page(found, &attention, &query, &viewer.zone, service.clock.now()))
    })
    .await
}

#[get("/deadlines")]
async fn records(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    page: web::Query<PageQuery>,
) -> PageReply {
    let page = PageQuery { limit: Some(DEADLINES_PER_PAGE), ..page.into_inner() };
    show(&state, viewer, move |service, viewer| {
        let found =
            LIST_DEADLINES.call(service, &by, (Query(WhichRecord::default()), Query(page)))?;
        Ok(workflow::page(&found, &viewer.zone))
    })
    .await
}

#[get("/savings")]
async fn all_savings(
    state: Shared,
    by: Caller,
    viewer: Viewer,
    web::Query(options): web::Query<SavingsOptions>,
) -> PageReply {
    show(&state, viewer, move |service, viewer| {
        Ok(savings::page(&SAVINGS.call(service, &by, Query(options))?, &viewer.zone, true))
    })
    .await
}

#[get("/savings/largest")]
async fn largest_savings(state: Shared, by: Caller, viewer: Viewer) -> PageReply {
    let shared = state.clone();
    show(&state, viewer, move |service, viewer| {
        let mut known = shared.largest_savings.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (revision, _) = service.store.read(|tx| tx.history_size())?;
        let options = SavingsOptions { top: Some(LARGEST_SAVINGS), ..SavingsOptions::default() };
        let found = match known.take().filter(|(of, _)| *of == revision) {
            Some((_, found)) => found,
            None => SAVINGS.call(service, &by, Query(options))?,
        };
        Ok(savings::largest(&known.insert((revision, found)).1, &viewer.zone))
    })
    .await
}
