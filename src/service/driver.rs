//! The thread that owns the engine.
//!
//! It takes the commands that are waiting, runs them in one transaction, and replies after the
//! commit. If the commit fails, or another process has committed meanwhile, the engine in memory is
//! dropped and loaded again from disk, so the two never disagree. Between transactions, anybody may
//! read it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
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
/// How long a reader waits for the engine to be brought up to date.
const PATIENCE: Duration = Duration::from_millis(200);

/// It returns what to read from the engine once the whole batch has settled.
type Command = Box<dyn FnOnce(&mut Engine, &mut Audit) -> Box<dyn FnOnce(&Engine)> + Send>;

struct Task {
    command: Command,
    committed: SyncSender<Result<()>>,
}

/// The engine as it was last committed, with the engine revision that it matches.
#[derive(Default)]
struct Loaded(Mutex<Option<(Engine, i64)>>);

impl Loaded {
    fn lock(&self) -> MutexGuard<'_, Option<(Engine, i64)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Driver {
    tasks: SyncSender<Task>,
    loaded: Arc<Loaded>,
}

struct Worker {
    store: Arc<Store>,
    config: Config,
    loaded: Arc<Loaded>,
}

impl Driver {
    pub fn start(store: Arc<Store>, config: Config) -> Self {
        let ((sender, tasks), loaded) = (mpsc::sync_channel(QUEUE_LENGTH), Arc::default());
        let worker = Worker { store, config, loaded: Arc::clone(&loaded) };
        std::thread::spawn(move || worker.work(&tasks));
        Self { tasks: sender, loaded }
    }

    pub fn run<C: 'static, T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Engine, &mut Audit) -> C + Send + 'static,
        read: impl FnOnce(&Engine, C) -> T + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = mpsc::sync_channel(1);
        let commit = self.send(Box::new(move |engine, audit| {
            let outcome = command(engine, audit);
            Box::new(move |engine| drop(answer.send(read(engine, outcome))))
        }))?;
        commit.recv().map_err(|_| stopped())??;
        answered.recv().map_err(|_| stopped())
    }

    /// While something else has the database, such as an import, it answers from the last commit.
    pub fn query<T>(&self, read: impl FnOnce(&Engine) -> T) -> Result<T> {
        _ = self.send(Box::new(|_, _| Box::new(|_| ())))?.recv_timeout(PATIENCE);
        loop {
            if let Some((engine, _)) = &*self.loaded.lock() {
                return Ok(read(engine));
            }
            self.run(|_, _| (), |_, ()| ())?;
        }
    }

    fn send(&self, command: Command) -> Result<Receiver<Result<()>>> {
        let (committed, commit) = mpsc::sync_channel(1);
        match self.tasks.try_send(Task { command, committed }) {
            Ok(()) => Ok(commit),
            Err(TrySendError::Full(_)) => Err(Error::Busy),
            Err(TrySendError::Disconnected(_)) => Err(stopped()),
        }
    }
}

fn stopped() -> Error {
    Error::Storage("the scheduler has stopped; restart the server".into())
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
            patience = match self.loaded.lock().as_ref().map(|(engine, _)| engine.next_wake()) {
                _ if outcome.is_err() => RETRY,
                Some(Some(wake)) => Duration::from_millis((wake - now()).max(0) as u64),
                _ => Duration::MAX,
            };
        }
    }

    fn commit(&mut self, commands: Vec<Command>) -> Result<()> {
        let asked = now();
        let (mut loaded, committed) = self.store.write(|tx| {
            let (mut loaded, revision) = (self.loaded.lock(), tx.engine_revision()?);
            let mut engine = match loaded.take() {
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
            Ok::<_, Error>((loaded, (engine, revision)))
        })?;
        *loaded = Some(committed);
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
