//! Keeps reservations as large as their pipelines' estimates.

use serde::{Deserialize, Serialize};

use super::{Error, Result, Service, now};
use crate::engine::Refusal;
use crate::estimate::{Estimate, Options};
use crate::model::ReservationId;
use crate::model::time::{DAY, Timestamp, weekday};
use crate::plan::{Demand, Denial, Need, Timing};

/// How a reservation's need is worked out. It is stored with the reservation.
#[derive(Serialize, Deserialize)]
pub(super) struct Source {
    pub estimate: Options,
    pub jobs: Option<u32>,
}

impl Service {
    /// Gives a new estimate to each reservation whose pipeline has changed. What was last given is
    /// in the database, so nothing is missed across a restart, however the history was changed.
    pub fn follow_estimates(&self) -> Result<()> {
        for (id, revision) in self.store.read(|tx| tx.stale_followers())? {
            let followed = match self.follow(id) {
                Err(Error::Refused(Refusal::Denied(Denial::Over(_)))) => None,
                // Without an estimate, what is booked is the best that is known.
                Ok(())
                | Err(Error::NoEstimate { .. } | Error::UnknownPipeline(_) | Error::Invalid(_)) => {
                    Some(revision)
                }
                Err(error) => return Err(error),
            };
            self.store.write(|tx| tx.set_followed(id, followed))?;
        }
        Ok(())
    }

    /// Weekends may differ from weekdays, so a recurring reservation gets an estimate for each day.
    pub(super) fn estimated_need(
        &self,
        pipeline: &str,
        source: &Source,
        timing: &Timing,
    ) -> Result<Need> {
        let demand = |at| {
            let options = Options {
                at: source.estimate.at.or(Some(Timestamp(at))),
                ..source.estimate.clone()
            };
            let Estimate { skyline, container_sizes, .. } =
                self.estimate(pipeline, &options)?.estimate;
            Demand::whole(&skyline, container_sizes).map_err(Error::Invalid)
        };
        let (first, days) = match timing {
            Timing::Once { arrival_ms, .. } => (now().max(*arrival_ms), 1),
            Timing::Repeats(_) => (0, 7),
        };
        let mut need = Need::from(demand(first)?);
        for at in (1..days).map(|day| first + day * DAY) {
            need.on_days
                .extend(Some((weekday(at), demand(at)?)).filter(|(_, own)| *own != need.usual));
        }
        need.jobs = match source.jobs {
            Some(jobs) => jobs,
            None => self.store.read(|tx| tx.most_jobs(pipeline, Need::RECENT_RUNS))?.max(1),
        };
        Ok(need)
    }

    fn follow(&self, id: ReservationId) -> Result<()> {
        let definition = self
            .command(move |engine, _| Ok(engine.calendar().reservation(id)?.definition.clone()))?;
        let source =
            definition.follows.clone().and_then(|source| serde_json::from_value(source).ok());
        let Some((pipeline, source)) = definition.pipeline.as_ref().zip(source) else {
            return Ok(());
        };
        let need = self.estimated_need(pipeline, &source, &definition.timing)?;
        self.command(move |engine, _| {
            match engine.calendar().reservation(id)?.definition == definition {
                true => engine.follow(id, need),
                // It was updated meanwhile, with an estimate that is at least as new.
                false => Ok(()),
            }
        })
    }
}
