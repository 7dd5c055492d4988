//! Puts the parts together.

use std::path::Path;
use std::sync::Arc;

use super::bulk_work::BulkWork;
use super::engine_thread::EngineThread;
use super::estimator::Estimator;
use super::importer::Importer;
use super::monitor::Monitor;
use super::profiles::Profiles;
use super::summaries::Summariser;
use super::{Config, Error, Result, webhooks};
use crate::clock::{Clock, LARGE_STEP};
use crate::model::time::Timestamp;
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
    pub monitor: Monitor,
    pub profiles: Profiles,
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
            monitor: Monitor::default(),
            profiles: Profiles::default(),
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
        if let Some(seen) = last_event_ms.filter(|seen| *seen > self.clock.now() + LARGE_STEP) {
            tracing::warn!(
                "the plan has seen the time {}. If the clock was ahead then, the bookings that it \
                 ended early are now restored",
                Timestamp(seen)
            );
        }
        webhooks::register(self)?;
        self.engine.begin_serving()
    }

    /// While time stands still for long, new work would be booked and started at the wrong times.
    pub fn check_clock(&self) -> Result<()> {
        let behind = self.clock.stepped_back();
        if behind > LARGE_STEP { Err(Error::ClockBehind(behind)) } else { Ok(()) }
    }
}
