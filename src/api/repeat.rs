//! How a request says when something repeats, and when each time it is due.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::time::{Duration, Timestamp, Zone};
use crate::model::{Cron, Pattern, Recurrence, TimeOfDay, Window};
use crate::service::{Error, Result, Service, schedules};

/// With neither `cron` nor `every`, it is the schedule that was detected for the pipeline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Repeat {
    /// Arrive at these times, like "0 2 * * *"
    #[arg(long, value_name = "LINE", conflicts_with = "every")]
    pub cron: Option<Cron>,
    /// Arrive at this fixed period, like 6h, counted from the first arrival
    #[arg(long, value_name = "DURATION")]
    pub every: Option<Duration>,
    /// The zone of the clock times, like Europe/London (default: UTC, or a detected schedule's own)
    #[arg(long, value_name = "ZONE")]
    pub timezone: Option<Zone>,
    /// Each is due at this time of day, like 06:00 (default: when the next arrives)
    #[arg(long, value_name = "HH:MM", conflicts_with = "within")]
    pub by: Option<TimeOfDay>,
    /// Each is due this long after it arrives
    #[arg(long, value_name = "DURATION")]
    pub within: Option<Duration>,
    /// No arrival after this time
    #[arg(long, value_name = "TIME")]
    pub until: Option<Timestamp>,
}

impl Repeat {
    /// Nothing arrives before `from`. A detected schedule may add warnings.
    pub(super) fn recurrence(
        self,
        service: &Service,
        pipeline: Option<&str>,
        from: Timestamp,
        warnings: &mut Vec<String>,
    ) -> Result<Recurrence> {
        let Self { cron, every, timezone: zone, by, within, until } = self;
        let window = match (within, by) {
            (Some(_), Some(_)) => return Err(Error::invalid("give either by or within, not both")),
            _ => within.map(Window::Within).or(by.map(Window::By)),
        };
        let ((pattern, from), timezone) = match (cron, every, pipeline) {
            (Some(cron), None, _) => ((Pattern::Cron(cron), from), zone.unwrap_or(Zone::UTC)),
            (None, Some(period), _) => ((Pattern::Every(period), from), zone.unwrap_or(Zone::UTC)),
            (None, None, Some(pipeline)) => {
                let schedule = service.store.read(|tx| {
                    tx.revision(pipeline)?
                        .ok_or_else(|| Error::UnknownPipeline(pipeline.into()))?;
                    schedules::detect(tx, pipeline, zone.as_ref(), service.clock.now())
                });
                let schedule = schedule?.ok_or_else(|| {
                    Error::invalid(format!(
                        "{pipeline:?} has no schedule to go by; give cron or every"
                    ))
                })?;
                let stopped = schedule.not_seen_since;
                warnings.extend(
                    stopped.map(|last| format!("{pipeline:?} has not been seen since {last}")),
                );
                warnings.extend(
                    schedule.doubt.iter().map(|why| format!("the schedule is unsure: {why}")),
                );
                (schedule.pattern(from.0), schedule.timezone)
            }
            _ => return Err(Error::invalid("to repeat, it needs either cron or every")),
        };
        Ok(Recurrence { pattern, timezone, window, from, until })
    }
}
