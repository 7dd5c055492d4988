//! The thread that owns the engine.
//!
//! It takes the commands that are waiting, runs them in one transaction, and replies after the
//! commit. If the commit fails, or another process has committed meanwhile, the engine in memory is
//! dropped and loaded again from disk, so the two never disagree.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::time::Duration;

use super::{Audit, Config, Error, Result, feedback, now};
use crate::engine::Engine;
use crate::model::Millis;
use crate::store::{Store, Tx};

const QUEUE_LENGTH: usize = 4096;
const BATCH: usize = 512;
/// How soon to try again when a timed step could not be committed.
const RETRY: Duration = Duration::from_secs(1);

/// A wait for the database that is this long may have kept heartbeats from being heard.
const STALL: Millis = 500;

/// It returns what to read from the engine once the whole batch has settled.
type Command = Box<dyn FnOnce(&mut Engine, &mut Audit) -> Box<dyn FnOnce(&Engine)> + Send>;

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

    pub fn run<C: 'static, T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Engine, &mut Audit) -> C + Send + 'static,
        read: impl FnOnce(&Engine, C) -> T + Send + 'static,
    ) -> Result<T> {
        let stopped = || Error::Storage("the scheduler has stopped; restart the server".into());
        let ((answer, answered), (committed, commit)) =
            (mpsc::sync_channel(1), mpsc::sync_channel(1));
        let command: Command = Box::new(move |engine, audit| {
            let outcome = command(engine, audit);
            Box::new(move |engine| drop(answer.send(read(engine, outcome))))
        });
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
        let (loaded, asked) = (self.loaded.take(), now());
        self.loaded = Some(self.store.write(|tx| {
            let revision = tx.engine_revision()?;
            let mut engine = match loaded {
                Some((engine, known)) if known == revision => engine,
                _ => load(tx, &self.config)?,
            };
            engine.advance(now());
            if engine.now() - asked > STALL {
                engine.excuse_silence();
            }
            let mut audit = Audit::new();
            let reads: Vec<_> =
                commands.into_iter().map(|command| command(&mut engine, &mut audit)).collect();
            let changes = engine.settle();
            reads.into_iter().for_each(|read| read(&engine));
            let revision = tx.save_changes(&changes)?;
            audit.iter().try_for_each(|entry| tx.audit(entry))?;
            feedback::record_finished(tx, &engine, &changes.events)?;
            Ok::<_, Error>((engine, revision))
        })?);
        // The database has the cluster now, and follows any reload.
        self.config.decides_cluster = false;
        Ok(())
    }
}

/// A command without a cluster in its config goes on with the one that the database last had.
fn load(tx: &Tx, config: &Config) -> Result<Engine> {
    let remembered = tx.cluster()?.filter(|_| !config.decides_cluster);
    let cluster = remembered.unwrap_or_else(|| config.cluster());
    let now = now();
    tx.set_cluster(&cluster)?;
    let snapshot = tx.snapshot(&cluster, now)?;
    Engine::restore(cluster, snapshot, now).map_err(Error::QueueInUse)
}
