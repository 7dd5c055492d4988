//! The parts that hold a running Skyline's state. The use cases in [`crate::api`] are made of them.
//!
//! Every call blocks its caller. Parsing and solving run on pools of their own, and the engine on
//! its own thread, so no kind of work can hold up another.

mod audit;
pub(crate) mod backup;
mod bulk_work;
mod calibration;
mod caller;
mod config;
pub(crate) mod deadlines;
pub(crate) mod dependencies;
mod engine_thread;
mod engine_turns;
mod error;
mod estimator;
mod extent;
mod failed_runs;
mod feedback;
pub(crate) mod following;
pub(crate) mod importer;
mod listener;
mod lock;
mod merge;
pub(crate) mod monitor;
pub(crate) mod names;
pub(crate) mod observed;
mod parts;
pub(crate) mod profiles;
pub(crate) mod regrouping;
mod reports;
pub(crate) mod retention;
pub(crate) mod schedules;
mod source_settings;
pub(crate) mod sources;
mod standings;
pub(crate) mod summaries;
pub(crate) mod tokens;
pub(crate) mod upkeep;
mod vitals;
pub(crate) mod webhooks;

pub(crate) use caller::{Caller, Rights};
pub(crate) use config::{Config, Retention, read_text};
pub(crate) use engine_thread::Heard;
pub(crate) use error::{Error, Result};
pub(crate) use lock::{DatabaseLock, beside};
pub(crate) use parts::Service;
pub(crate) use reports::Reports;
pub(crate) use source_settings::SourceSettings;
