//! Query parameters and queue names, as YARN reads them.

use std::collections::BTreeMap;
use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::{FromRequest, HttpRequest};
use serde::de::DeserializeOwned;

use super::replies::RemoteException;
use crate::http::problem::Problem;
use crate::scheduler::QueueMetrics;
use crate::service::{Result, Service};

/// Each may be given several times, which adds to it.
const LISTS: [&str; 3] = ["states", "applicationTypes", "applicationTags"];
/// For these, an empty value is not the same as none.
const MAY_BE_EMPTY: [&str; 2] = ["queue", "name"];

/// An empty parameter counts as left out, and of a repeated one the first counts.
pub(super) struct Parameters<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Parameters<T> {
    type Error = RemoteException;
    type Future = Ready<Result<Self, RemoteException>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(read(request.query_string()).map(Self).map_err(RemoteException::from))
    }
}

fn read<T: DeserializeOwned>(query: &str) -> Result<T, Problem> {
    let given: Vec<(String, String)> =
        serde_urlencoded::from_str(query).map_err(Problem::invalid)?;
    let mut kept = BTreeMap::<String, String>::new();
    for (name, value) in given {
        match kept.get_mut(&name) {
            _ if value.is_empty() && !MAY_BE_EMPTY.contains(&name.as_str()) => {}
            Some(list) if LISTS.contains(&name.as_str()) => *list += &format!(",{value}"),
            Some(_) => {}
            None => _ = kept.insert(name, value),
        }
    }
    let tidied = serde_urlencoded::to_string(kept).map_err(Problem::invalid)?;
    serde_urlencoded::from_str(&tidied).map_err(Problem::invalid)
}

/// Such as `root.prod.etl`.
pub(super) fn queue_path(own: &QueueMetrics, all: &[QueueMetrics]) -> String {
    match all.iter().find(|other| own.parent.as_ref() == Some(&other.queue)) {
        Some(parent) => format!("{}.{}", queue_path(parent, all), own.queue),
        None => own.queue.clone(),
    }
}

/// Our name for the queue that has this name or this path, if there is one.
pub(super) fn find_queue(service: &Service, name_or_path: &str) -> Result<Option<String>> {
    let all = service.engine.read(|engine| engine.scheduler().metrics())?;
    let by_path = || {
        let mut likely = all.iter().filter(|one| name_or_path.ends_with(&one.queue));
        likely.find(|one| queue_path(one, &all) == name_or_path)
    };
    let found = all.iter().find(|one| one.queue == name_or_path).or_else(by_path);
    Ok(found.map(|one| one.queue.clone()))
}
