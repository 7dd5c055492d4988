//! Puts the parts together.

use std::path::Path;
use std::sync::Arc;

use super::bulk_work::BulkWork;
use super::engine_thread::EngineThread;
use super::estimator::Estimator;
use super::importer::Importer;
use super::summaries::Summariser;
use super::{Config, Error, Result};
use crate::clock::Clock;
use crate::model::time::{MINUTE, Timestamp};
use crate::store::Store;

/// Each part keeps its state to itself, and shares only the store and the clock.
pub(crate) struct Service {
    pub store: Arc<Store>,
    pub clock: Clock,
    pub config: Config,
    pub engine: EngineThread,
    pub estimator: Arc<Estimator>,
    pub importer: Importer,
    pub summariser: Arc<Summariser>,
}

impl Service {
    pub fn open(database: &Path, config: Config, clock: Clock) -> Result<Self> {
        let store = Store::open(database)
            .map_err(|error| Error::Storage(format!("{}: {error}", database.display())))?;
        let (store, bulk_work) = (Arc::new(store), Arc::new(BulkWork::default()));
        let estimator = Arc::new(Estimator::new(store.clone(), &config, bulk_work.clone())?);
        Ok(Self {
            engine: EngineThread::new(store.clone(), config.clone(), clock.clone()),
            importer: Importer::new(store.clone(), &config, clock.clone(), bulk_work)?,
            summariser: Arc::new(Summariser::new(store.clone(), estimator.clone(), clock.clone())),
            estimator,
            store,
            clock,
            config,
        })
    }

    /// Checks the whole database, and starts the engine.
    pub fn prepare_to_serve(&self) -> Result<()> {
        self.store.prepare_to_serve()?;
        let last_event_ms = self.store.read(|tx| tx.last_event_ms())?;
        if let Some(seen) = last_event_ms.filter(|seen| *seen > self.clock.now() + MINUTE) {
            tracing::warn!(
                "the plan has seen the time {}. If the clock was ahead then, bookings before it \
                 have ended; restore a backup, or cancel those reservations and make them again",
                Timestamp(seen)
            );
        }
        self.engine.catch_up()
    }

    /// While time stands still for long, new work would be booked and started at the wrong times.
    pub fn check_clock(&self) -> Result<()> {
        let behind = self.clock.stepped_back();
        if behind > MINUTE { Err(Error::ClockBehind(behind)) } else { Ok(()) }
    }
}
