//! Keeps the record of watched sources, and says when one goes quiet or comes back.
//!
//! The polling is in [`crate::watch`], and may run in another process. Nothing here names a folder
//! or a command, so no request can make a server read or run anything.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Caller, Error, Result, Service};
use crate::model::time::{Duration, MINUTE, Timestamp};
use crate::model::{Millis, ReservationId, check_name};
use crate::plan::{PlanEvent, PlanEventKind};
use crate::store::{CoveredSpan, SourceRow, Tx};
use crate::words::length;

/// It bounds the labels of `/metrics`.
pub(super) const MAX_SOURCES: usize = 100;
const MAX_ERROR_BYTES: usize = 500;
/// How long a server that has just started gives the watchers to reach it.
const GRACE_AT_START: Millis = 5 * MINUTE;

/// What one poll of a source came to.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Poll {
    /// When it began, by the server's clock.
    pub at: Timestamp,
    /// It showed the source to be alive: a command succeeded, or a folder had news of a job.
    pub heard: bool,
    /// The time for which all the source's logs have now been imported.
    pub covered: Option<LoggedTime>,
    /// Why it failed.
    pub error: Option<String>,
}

/// A stretch of time that some logs cover.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LoggedTime {
    pub from: Timestamp,
    pub to: Timestamp,
    /// They had jobs that were still running.
    #[serde(default)]
    pub shows_running: bool,
}

pub(crate) fn is_quiet(source: &SourceRow, now: Millis) -> bool {
    now - source.heard_ms.unwrap_or(source.added_ms) > source.quiet_after_ms
}

pub(crate) fn find(tx: &Tx, name: &str) -> Result<SourceRow> {
    tx.source(name)?.ok_or_else(|| Error::UnknownSource(name.into()))
}

/// Adds a source, or sets how long the one of that name may be silent.
pub(crate) fn announce(
    Service { store, clock, .. }: &Service,
    by: &Caller,
    name: String,
    quiet_after: Duration,
) -> Result<SourceRow> {
    check_name("source", &name)?;
    let known = store.read(|tx| tx.source(&name))?;
    if let Some(known) = known.filter(|known| known.quiet_after_ms == quiet_after.0) {
        return Ok(known);
    }
    store.write(|tx| {
        let known = tx.source(&name)?;
        if known.is_none() && tx.sources()?.len() >= MAX_SOURCES {
            return Err(Error::invalid(format!(
                "there are {MAX_SOURCES} sources, which is the limit; forget one first"
            )));
        }
        let subject = format!("source {name:?}, quiet after {quiet_after}");
        tx.audit_hourly(clock.now(), &by.did("watch", subject))?;
        let new = || SourceRow { name, added_ms: clock.now(), ..SourceRow::default() };
        let source = SourceRow { quiet_after_ms: quiet_after.0, ..known.unwrap_or_else(new) };
        Ok(SourceRow { id: tx.save_source(&source)?, ..source })
    })
}

pub(crate) fn record(service: &Service, by: &Caller, name: &str, poll: Poll) -> Result<SourceRow> {
    let now = service.clock.now();
    let at = poll.at.0.min(now);
    service.store.write(|tx| {
        let mut source = find(tx, name)?;
        source.polled_ms = Some(at);
        source.error = poll.error.map(|why| why[..why.floor_char_boundary(MAX_ERROR_BYTES)].into());
        if poll.heard {
            source.heard_ms = Some(at);
        }
        if let Some(LoggedTime { from, to, shows_running }) = poll.covered {
            tx.cover_source(
                source.id,
                &CoveredSpan { when: from.0..to.0.min(now), shows_running },
            )?;
            tx.audit_hourly(now, &by.did("poll", format!("source {name:?}")))?;
        }
        save_and_tell(tx, &mut source, now)?;
        Ok(source)
    })
}

pub(crate) fn forget(
    Service { store, clock, .. }: &Service,
    by: &Caller,
    name: &str,
) -> Result<()> {
    store.write(|tx| {
        tx.remove_source(find(tx, name)?.id)?;
        Ok(tx.audit(clock.now(), &by.did("forget-source", format!("source {name:?}")))?)
    })
}

/// A watcher that has died records nothing, so a server looks for itself.
pub(crate) fn notice_quiet(service: &Service, serving_since: Millis) -> Result<()> {
    let now = service.clock.now();
    for source in service.store.read(|tx| tx.sources())? {
        let had_time = now - serving_since > source.quiet_after_ms.min(GRACE_AT_START);
        if had_time && !source.said_quiet && is_quiet(&source, now) {
            service.store.write(|tx| {
                tx.source(&source.name)?
                    .map_or(Ok(()), |mut now_as| save_and_tell(tx, &mut now_as, now))
            })?;
        }
    }
    Ok(())
}

/// Raises an event if the last one about the source is no longer true.
fn save_and_tell(tx: &Tx, source: &mut SourceRow, now: Millis) -> Result<()> {
    let (quiet, name) = (is_quiet(source, now), &source.name);
    if quiet != source.said_quiet {
        let (kind, detail) = match quiet {
            true => (PlanEventKind::SourceQuiet, describe_silence(source, now)),
            false => (PlanEventKind::SourceBack, format!("source {name:?} delivers logs again")),
        };
        tracing::warn!("{detail}");
        let (at, reservation, occurrences) = (Timestamp(now), ReservationId::NONE, Vec::new());
        tx.save_plan_event(&PlanEvent {
            at,
            kind,
            reservation,
            pipeline: None,
            occurrences,
            detail,
        })?;
    }
    source.said_quiet = quiet;
    Ok(tx.save_source(source).map(drop)?)
}

fn describe_silence(source: &SourceRow, now: Millis) -> String {
    let silent = length(now - source.heard_ms.unwrap_or(source.added_ms));
    let is_polled = source.polled_ms.is_some_and(|at| now - at <= source.quiet_after_ms / 2);
    let why = match &source.error {
        _ if !is_polled => "no poll has reported lately",
        Some(error) => error,
        None => "it has no new jobs",
    };
    format!(
        "source {:?} has been quiet for {silent}, so runs since are unknown: {why}",
        source.name
    )
}
