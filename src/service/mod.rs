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
mod engine_thread;
mod error;
mod estimator;
mod feedback;
pub(crate) mod following;
pub(crate) mod importer;
mod lock;
mod merge;
pub(crate) mod names;
mod parts;
pub(crate) mod regrouping;
pub(crate) mod retention;
pub(crate) mod schedules;
pub(crate) mod summaries;
pub(crate) mod tokens;
pub(crate) mod upkeep;

pub(crate) use caller::{Caller, Rights};
pub(crate) use config::{Config, Retention, read_text};
pub(crate) use error::{Error, Result};
pub(crate) use lock::{DatabaseLock, beside};
pub(crate) use parts::Service;
