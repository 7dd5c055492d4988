//! Every use case, each declared once as a [`UseCase`]: its route, rights, request and reply, and
//! what it does.
//!
//! The server's routes, the OpenAPI document, and the command line's local and remote calls all
//! follow from those declarations. To add one, declare it in its area's file and list it in that
//! file's `USE_CASES`.

pub(crate) mod agents;
pub(crate) mod applications;
pub(crate) mod backtest;
pub(crate) mod booking;
pub(crate) mod calendar;
pub(crate) mod cluster;
pub(crate) mod deadlines;
pub(crate) mod delays;
pub(crate) mod dependencies;
pub(crate) mod estimates;
pub(crate) mod exports;
pub(crate) mod history;
mod idempotency;
pub(crate) mod logs;
pub(crate) mod occurrences;
pub(crate) mod operations;
mod page;
pub(crate) mod recommendations;
mod repeat;
pub(crate) mod request;
pub(crate) mod reservations;
pub(crate) mod savings;
pub(crate) mod sources;
pub(crate) mod steps;
#[cfg(test)]
pub(crate) mod tests;
mod use_case;

pub(crate) use page::{Page, PageQuery};
pub(crate) use request::{DryRun, Json, Path, Query};
pub(crate) use use_case::{Endpoint, Method, Response, Route, UseCase};

/// Each with the OpenAPI tag of its area.
pub(crate) fn endpoints() -> impl Iterator<Item = (&'static str, &'static dyn Endpoint)> {
    let areas = [
        ("history", logs::USE_CASES),
        ("history", history::USE_CASES),
        ("history", sources::USE_CASES),
        ("estimates", estimates::USE_CASES),
        ("estimates", backtest::USE_CASES),
        ("right-sizing", recommendations::USE_CASES),
        ("right-sizing", savings::USE_CASES),
        ("workflows", steps::USE_CASES),
        ("workflows", dependencies::USE_CASES),
        ("deadlines", deadlines::USE_CASES),
        ("deadlines", delays::USE_CASES),
        ("exports", exports::USE_CASES),
        ("reservations", booking::USE_CASES),
        ("reservations", reservations::USE_CASES),
        ("reservations", calendar::USE_CASES),
        ("applications", applications::USE_CASES),
        ("cluster", cluster::USE_CASES),
        ("cluster", agents::USE_CASES),
        ("operations", operations::USE_CASES),
    ];
    areas.into_iter().flat_map(|(tag, all)| all.iter().map(move |endpoint| (tag, *endpoint)))
}
