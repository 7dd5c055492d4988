//! Each use case, once. The command line and the HTTP routes both call these methods.
//!
//! Every method blocks its caller. Parsing and solving run on pools of their own, and the engine on
//! its own thread, so no kind of work can hold up another.

mod agents;
mod applications;
mod backtest;
mod booking;
mod calendar;
mod calibration;
mod cluster;
mod config;
mod driver;
mod error;
mod estimates;
mod exports;
mod feedback;
mod following;
mod history;
mod import;
mod lock;
mod merge;
mod page;
mod records;
mod reservations;
mod summaries;
mod tokens;

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use rayon::{ThreadPool, ThreadPoolBuilder};

pub(crate) use agents::{
    Bytes, ContainerKey, Heartbeat, MAX_CHUNK_BYTES, MAX_OUTPUT_BYTES, Order, Orders, OutputChunk,
    Printed, Report,
};
pub(crate) use applications::{
    ApplicationView, ContainerRecord, Explanation, Finish, LiveApplication, MoreRequests,
    WhichApplications,
};
pub(crate) use backtest::{Backtest, BacktestOptions};
pub(crate) use booking::{Repeat, ReservationRequest};
pub(crate) use calendar::{
    EventView, MaintenanceView, PlanEntry, PlanView, WhichEvents, WhichPlan,
};
pub(crate) use cluster::{NodeChange, Overview, Reloaded};
pub(crate) use config::{Config, read_text};
pub(crate) use error::Error;
pub(crate) use estimates::{EstimateEntry, EstimateView};
pub(crate) use exports::{Deliveries, WhatToExport, WhichDeliveries};
pub(crate) use history::{PipelineView, RunChange, RunView, ScheduleOptions};
pub(crate) use import::{ImportOptions, ImportReport, PipelineCount, Regroup, RegroupReport};
pub(crate) use lock::{DatabaseLock, beside};
pub(crate) use page::{Page, PageQuery};
pub(crate) use records::{OccurrenceState, OccurrenceView, Record, Verdict};
pub(crate) use reservations::{
    OccurrenceChange, ReservationView, WhichOccurrences, WhichReservations,
};
pub(crate) use summaries::{Summaries, Summary};

use crate::engine::{Engine, Refusal};
use crate::model::Millis;
use crate::store::Store;
pub(crate) use crate::store::{ApplicationFilter, Delivery, Stream};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) struct Service {
    store: Arc<Store>,
    config: Config,
    /// Started on first use, so that commands about history never touch the plan.
    driver: OnceLock<driver::Driver>,
    parsers: ThreadPool,
    solvers: ThreadPool,
    /// Held while a pipeline is estimated, so that simultaneous requests solve once.
    solving: [Mutex<()>; 32],
    calibrating: Mutex<()>,
    /// Each piece of bulk work holds a clone. While there is any, calibrations may lag.
    bulk_work: Arc<()>,
    summaries: summaries::Cache,
}

impl Service {
    pub fn open(database: &Path, config: Config) -> Result<Self> {
        let pool = |name: &'static str| {
            let pool = ThreadPoolBuilder::new().thread_name(move |index| format!("{name}-{index}"));
            pool.build().map_err(std::io::Error::other)
        };
        let store = Store::open(database)
            .map_err(|error| Error::Storage(format!("{}: {error}", database.display())))?;
        Ok(Self {
            store: Arc::new(store),
            config,
            driver: OnceLock::new(),
            parsers: pool("parser")?,
            solvers: pool("solver")?,
            solving: Default::default(),
            calibrating: Mutex::default(),
            bulk_work: Arc::default(),
            summaries: Default::default(),
        })
    }

    /// Brings stored applications up to the present, and keeps them there from now on.
    pub fn start_engine(&self) -> Result<()> {
        if self.driver.get().is_some() { Ok(()) } else { self.command(|_| Ok(())) }
    }

    /// Runs a command on the engine, and returns once its changes are committed.
    fn command<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Engine) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T> {
        self.command_then(command, |_, outcome| outcome)
    }

    /// Asks the engine something, once it is up to date.
    fn query<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Engine) -> T + Send + 'static,
    ) -> Result<T> {
        self.command_then(|_| Ok(()), |engine, ()| read(engine))
    }

    /// Runs a command, and reads from the engine once that has started what it can.
    fn command_then<C: 'static, T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Engine) -> Result<C, Refusal> + Send + 'static,
        read: impl FnOnce(&Engine, C) -> T + Send + 'static,
    ) -> Result<T> {
        let start = || driver::Driver::start(self.store.clone(), self.config.clone());
        let read = |engine: &Engine, outcome: Result<C, _>| outcome.map(|done| read(engine, done));
        Ok(self.driver.get_or_init(start).run(command, read)??)
    }
}

/// The only reading of the clock.
pub(crate) fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}
