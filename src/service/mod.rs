//! Each use case, once. The command line and the HTTP routes both call these methods.
//!
//! Every method blocks its caller. Parsing and solving run on pools of their own, and the engine on
//! its own thread, so no kind of work can hold up another.

mod agents;
mod applications;
mod audit;
mod backtest;
mod backup;
mod booking;
mod calendar;
mod calibration;
mod caller;
mod clock;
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
mod retention;
mod summaries;
mod tokens;
mod upkeep;

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

pub(crate) use agents::{
    Bytes, ContainerKey, Heartbeat, MAX_CHUNK_BYTES, MAX_OUTPUT_BYTES, Order, Orders, OutputChunk,
    Printed, Report,
};
pub(crate) use applications::{
    ApplicationView, ContainerRecord, Explanation, Finish, LiveApplication, MoreRequests,
    WhichApplications,
};
pub(crate) use audit::WhichChanges;
pub(crate) use backtest::{Backtest, BacktestOptions};
pub(crate) use backup::{back_up, restore};
pub(crate) use booking::{Repeat, ReservationRequest};
pub(crate) use calendar::{
    EventView, MaintenanceView, PlanEntry, PlanView, WhichEvents, WhichPlan,
};
pub(crate) use caller::Caller;
pub(crate) use clock::now;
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
pub(crate) use retention::{Pruned, Retention};
pub(crate) use summaries::{Summaries, Summary};
pub(crate) use tokens::{NewToken, TokenRequest};

use crate::engine::{Engine, Refusal};
use crate::store::Store;
pub(crate) use crate::store::{ApplicationFilter, AuditEntry, Delivery, Role, Stream, Token};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What is to be added to the audit log.
type Audit = Vec<AuditEntry>;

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

    /// Checks the whole database, and starts the engine.
    pub fn prepare_to_serve(&self) -> Result<()> {
        self.store.prepare_to_serve()?;
        self.store.read(|tx| tx.last_notice_ms())?.into_iter().for_each(clock::warn_if_future);
        self.start_engine()
    }

    /// Brings stored applications up to the present, and keeps them there from now on.
    fn start_engine(&self) -> Result<()> {
        if self.driver.get().is_some() { Ok(()) } else { self.query(|_| ()) }
    }

    fn driver(&self) -> &driver::Driver {
        self.driver.get_or_init(|| driver::Driver::start(self.store.clone(), self.config.clone()))
    }

    fn query<T>(&self, read: impl FnOnce(&Engine) -> T) -> Result<T> {
        self.driver().query(read)
    }

    /// Runs a command on the engine. It returns once the changes are committed, with whatever the
    /// command has added to the audit log.
    fn command<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Engine, &mut Audit) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T> {
        self.command_then(command, |_, outcome| outcome)
    }

    /// Runs a command whose entry in the audit log is known beforehand.
    fn change(
        &self,
        entry: AuditEntry,
        command: impl FnOnce(&mut Engine) -> Result<(), Refusal> + Send + 'static,
    ) -> Result<()> {
        self.command(|engine, audit| command(engine).map(|()| audit.push(entry)))
    }

    /// Runs a command, and reads from the engine once that has started what it can.
    fn command_then<C: 'static, T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Engine, &mut Audit) -> Result<C, Refusal> + Send + 'static,
        read: impl FnOnce(&Engine, C) -> T + Send + 'static,
    ) -> Result<T> {
        let read = |engine: &Engine, outcome: Result<C, _>| outcome.map(|done| read(engine, done));
        Ok(self.driver().run(command, read)??)
    }
}
