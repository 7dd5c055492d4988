//! Prunes what has grown old.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::config::Retention;
use super::{Caller, Error, Result, Service};
use crate::estimate::Options;
use crate::model::Millis;
use crate::model::time::Duration;
use crate::store::Aged;

/// How many of each were deleted, or in a dry run would be.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Pruned {
    pub dry_run: bool,
    pub runs: usize,
    pub applications: usize,
    pub reservations: usize,
    pub events: usize,
    pub audit: usize,
}

pub(crate) fn prune(
    service: &Service,
    by: &Caller,
    ages: Retention,
    dry_run: bool,
) -> Result<Pruned> {
    ages.check()?;
    let followed = service.store.read(|tx| tx.longest_history_followed())?;
    let kept = service.estimator.settings(&Options::default())?.last.max(followed);
    let now = service.clock.surely_passed();
    let applications_before = ages.applications.map_or(0, |age| now - age.0);
    let prune = |kind, age: Option<Duration>| {
        age.map_or(Ok(0), |age| prune_kind(service, by, kind, now - age.0, dry_run))
    };
    Ok(Pruned {
        dry_run,
        runs: prune(Aged::Runs { kept }, ages.runs)?,
        applications: prune(Aged::Applications, ages.applications)?,
        reservations: prune(Aged::Reservations { applications_before }, ages.reservations)?,
        events: prune(Aged::Events, ages.reservations)?,
        audit: prune(Aged::Audit, ages.audit)?,
    })
}

/// A reader does the searching, and each batch is a short transaction of its own.
fn prune_kind(
    Service { store, clock, .. }: &Service,
    by: &Caller,
    kind: Aged,
    before: Millis,
    dry_run: bool,
) -> Result<usize> {
    let (mut after, mut total) = (0, 0);
    loop {
        let ids = store.read(|tx| tx.aged(kind, before, after))?;
        let Some(last) = ids.last() else { return Ok(total) };
        after = *last;
        total += match dry_run {
            true => ids.len(),
            false => store.write(|tx| {
                let deleted = tx.delete_aged(kind, before, &ids)?;
                let subject = format!("{deleted} of the {}", kind.table());
                tx.audit(clock.now(), &by.did("prune", subject))?;
                Ok::<_, Error>(deleted)
            })?,
        };
    }
}
