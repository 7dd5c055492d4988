//! The thread that owns the engine.
//!
//! It takes the commands that are waiting, runs them in one transaction, and replies after the
//! commit. If the commit fails, or another process has committed meanwhile, the engine in memory is
//! dropped and loaded again from disk, so the two never disagree.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::time::Duration;

use super::{Config, Error, Result, applications, now};
use crate::engine::Engine;
use crate::store::{Store, Tx};

const QUEUE_LENGTH: usize = 4096;
const BATCH: usize = 512;
/// How soon to try again when a timed step could not be committed.
const RETRY: Duration = Duration::from_secs(1);

type Command = Box<dyn FnOnce(&mut Engine) + Send>;

struct Task {
    command: Command,
    committed: SyncSender<Result<()>>,
}

pub(super) struct Driver(SyncSender<Task>);

struct Worker {
    store: Arc<Store>,
    config: Config,
    /// With the engine revision that it matches.
    loaded: Option<(Engine, i64)>,
}

impl Driver {
    pub fn start(store: Arc<Store>, config: Config) -> Self {
        let (sender, tasks) = mpsc::sync_channel(QUEUE_LENGTH);
        std::thread::spawn(move || Worker { store, config, loaded: None }.work(&tasks));
        Self(sender)
    }

    pub fn run<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T> {
        let stopped = || Error::Storage("the scheduler has stopped; restart the server".into());
        let ((answer, answered), (committed, commit)) =
            (mpsc::sync_channel(1), mpsc::sync_channel(1));
        let command = Box::new(move |engine: &mut Engine| drop(answer.send(command(engine))));
        self.0.try_send(Task { command, committed }).map_err(|error| match error {
            TrySendError::Full(_) => Error::Busy,
            TrySendError::Disconnected(_) => stopped(),
        })?;
        commit.recv().map_err(|_| stopped())??;
        answered.recv().map_err(|_| stopped())
    }
}

impl Worker {
    fn work(mut self, tasks: &Receiver<Task>) {
        let mut patience = Duration::MAX;
        loop {
            let first = match tasks.recv_timeout(patience) {
                Ok(task) => Some(task),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let batch = first.into_iter().chain(tasks.try_iter().take(BATCH));
            let (commands, callers): (Vec<_>, Vec<_>) =
                batch.map(|task| (task.command, task.committed)).unzip();
            let outcome = self.commit(commands);
            if let (Err(error), []) = (&outcome, &callers[..]) {
                tracing::error!("{error}");
            }
            for caller in callers {
                drop(caller.send(outcome.clone()));
            }
            patience = match self.loaded.as_ref().map(|(engine, _)| engine.next_wake()) {
                Some(Some(wake)) => Duration::from_millis((wake - now()).max(0) as u64),
                Some(None) => Duration::MAX,
                None => RETRY,
            };
        }
    }

    fn commit(&mut self, commands: Vec<Command>) -> Result<()> {
        let loaded = self.loaded.take();
        self.loaded = Some(self.store.write(|tx| {
            let revision = tx.engine_revision()?;
            let mut engine = match loaded {
                Some((engine, known)) if known == revision => engine,
                _ => load(tx, &self.config)?,
            };
            engine.advance(now());
            commands.into_iter().for_each(|command| command(&mut engine));
            let changes = engine.take_changes();
            let revision = tx.save_changes(&changes)?;
            applications::record_finished(tx, &engine, &changes.events)?;
            Ok::<_, Error>((engine, revision))
        })?);
        Ok(())
    }
}

/// A command without a cluster in its config goes on with the one that the database last had.
fn load(tx: &Tx, config: &Config) -> Result<Engine> {
    let remembered = tx.cluster()?.filter(|_| !config.decides_cluster);
    let cluster = remembered.unwrap_or_else(|| config.cluster());
    let now = now();
    let engine =
        Engine::restore(&cluster, tx.snapshot(now)?, now).map_err(Error::ClusterTooSmall)?;
    tx.set_cluster(&cluster)?;
    Ok(engine)
}
