//! The words that every other part shares: resources, skylines, jobs, runs and ids.
//!
//! Time is whole milliseconds and amounts are integers, so every operation here is exact.

mod attempt;
mod coverage;
mod cron;
mod ids;
mod invalid;
mod job;
mod limits;
pub(crate) mod mapreduce;
pub(crate) mod nextflow;
mod recurrence;
mod resources;
mod role;
mod run;
mod schedule;
mod skyline;
pub(crate) mod slurm;
pub(crate) mod spark;
mod stream;
mod sums;
pub(crate) mod time;

pub(crate) use attempt::{Attempt, Attempts, Cause, JvmMemory, MeasuredUse, Status};
pub(crate) use coverage::Coverage;
pub(crate) use cron::Cron;
pub(crate) use ids::{
    ApplicationId, BookingId, ContainerId, MaintenanceId, ReservationId, TokenId, check_name,
};
pub(crate) use invalid::{InvalidInput, invalid};
pub(crate) use job::{Containers, Job, JobError, Source, Span};
pub(crate) use limits::BookingLimits;
pub(crate) use recurrence::{Pattern, Recurrence, TimeOfDay, Window};
pub(crate) use resources::{Resource, Resources};
pub(crate) use role::Role;
pub(crate) use run::{Run, RunId};
pub(crate) use schedule::Schedule;
pub(crate) use skyline::{Amount, Skyline, SkylineError, StepFunction};
pub(crate) use stream::Stream;
pub(crate) use sums::Sums;

/// A duration, or an instant counted from the Unix epoch, in milliseconds.
pub(crate) type Millis = i64;

/// An enum as JSON spells it.
pub(crate) fn word(value: impl serde::Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(word)) => word,
        _ => String::new(),
    }
}
