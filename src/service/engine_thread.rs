//! The thread that drives the engine.
//!
//! It takes the commands that are waiting, runs them in one transaction, and replies after the
//! commit. It also wakes by itself whenever the engine has timed work.
//!
//! The engine in memory is always the one on disk. If a commit fails, or another process has
//! committed meanwhile, it is dropped and loaded again. Readers see it only between transactions.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use super::{Caller, Config, Error, Result, audit, feedback};
use crate::clock::Clock;
use crate::engine::{Command, Engine, EngineError, Reply};
use crate::model::Millis;
use crate::scheduler::Cluster;
use crate::store::{AuditedChange, Store, Tx};

const QUEUE_LENGTH: usize = 4096;
const BATCH: usize = 512;
/// How soon to try again when timed work could not be committed.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A wait for the database that is this long may have kept heartbeats from being heard.
const STALL: Millis = 500;
/// How long a reader waits for timed work that is overdue, as it is during an import.
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(200);

pub(crate) struct EngineThread {
    shared: Arc<SharedEngine>,
    /// The thread starts on first use, so that commands about history never touch the plan.
    queue: OnceLock<SyncSender<Task>>,
    /// Held by the one reader that waits for overdue work, so that readers cannot fill the queue.
    catching_up: Mutex<()>,
}

/// What the thread and its callers both see.
struct SharedEngine {
    store: Arc<Store>,
    config: Config,
    clock: Clock,
    committed: Mutex<Option<Committed>>,
    /// When the engine next has timed work. It is in the past while there is no engine.
    due_ms: AtomicI64,
}

struct Committed {
    engine: Engine,
    /// The database's count of engine commits, which shows whether another process has made one.
    revision: i64,
}

struct Task {
    /// Without one, the task only waits for timed work to be done.
    command: Option<(Command, Option<AuditedChange>)>,
    reply: SyncSender<Result<Reply>>,
}

impl EngineThread {
    pub(super) fn new(store: Arc<Store>, config: Config, clock: Clock) -> Self {
        let (committed, due_ms) = (Mutex::default(), AtomicI64::new(0));
        let shared = Arc::new(SharedEngine { store, config, clock, committed, due_ms });
        Self { shared, queue: OnceLock::new(), catching_up: Mutex::default() }
    }

    /// Returns once the command's changes are committed, with its entry in the audit log.
    pub fn execute(&self, by: &Caller, command: Command) -> Result<Reply> {
        let entry = audit::draft(by, &command);
        self.send(Some((command, entry)))?.recv().map_err(|_| stopped())?
    }

    /// Looks at the engine as it was last committed.
    pub fn read<T>(&self, look: impl FnOnce(&Engine) -> T) -> Result<T> {
        self.catch_up()?;
        loop {
            if let Some(Committed { engine, .. }) = &mut *self.shared.lock() {
                let now = self.shared.clock.now();
                // Before the next timed work, moving the time on changes nothing that is stored.
                if engine.next_wake().is_none_or(|due| now < due) {
                    engine.advance(now);
                }
                return Ok(look(engine));
            }
            self.load()?;
        }
    }

    /// Call it before reading bookings or applications from the store, so that those whose time is
    /// up have ended. It does nothing unless the engine has timed work that is overdue.
    pub fn catch_up(&self) -> Result<()> {
        if self.queue.get().is_none() {
            return self.load();
        }
        if self.shared.due_ms.load(Ordering::Acquire) <= self.shared.clock.now()
            && let Ok(_turn) = self.catching_up.try_lock()
        {
            _ = self.send(None).map(|done| done.recv_timeout(CATCH_UP_TIMEOUT));
        }
        Ok(())
    }

    fn load(&self) -> Result<()> {
        self.send(None)?.recv().map_err(|_| stopped())?.map(drop)
    }

    fn send(
        &self,
        command: Option<(Command, Option<AuditedChange>)>,
    ) -> Result<Receiver<Result<Reply>>> {
        let queue = self.queue.get_or_init(|| {
            let ((queue, tasks), shared) = (mpsc::sync_channel(QUEUE_LENGTH), self.shared.clone());
            std::thread::spawn(move || shared.work(&tasks));
            queue
        });
        let (reply, replied) = mpsc::sync_channel(1);
        match queue.try_send(Task { command, reply }) {
            Ok(()) => Ok(replied),
            Err(TrySendError::Full(_)) => Err(Error::Busy),
            Err(TrySendError::Disconnected(_)) => Err(stopped()),
        }
    }
}

fn stopped() -> Error {
    Error::Storage("the scheduler has stopped; restart the server".into())
}

impl SharedEngine {
    fn lock(&self) -> MutexGuard<'_, Option<Committed>> {
        self.committed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, tasks: &Receiver<Task>) {
        let (mut sleep, mut has_committed) = (Duration::MAX, false);
        loop {
            let first = match tasks.recv_timeout(sleep) {
                Ok(task) => Some(task),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let (mut commands, mut callers, mut waiters) = (Vec::new(), Vec::new(), Vec::new());
            for Task { command, reply } in first.into_iter().chain(tasks.try_iter().take(BATCH)) {
                if command.is_some() { &mut callers } else { &mut waiters }.push(reply);
                commands.extend(command);
            }
            // Each caller has its command's reply, and the waiters come after them.
            callers.append(&mut waiters);
            match self.commit(commands, has_committed) {
                Ok(replies) => {
                    let replies =
                        replies.into_iter().chain(std::iter::repeat_with(|| Ok(Reply::Done)));
                    callers.iter().zip(replies).for_each(|(caller, reply)| _ = caller.send(reply));
                    let until_due = self.due_ms.load(Ordering::Acquire) - self.clock.now();
                    (sleep, has_committed) = (Duration::from_millis(until_due.max(0) as u64), true);
                }
                Err(error) => {
                    if callers.is_empty() {
                        tracing::error!("{error}");
                    }
                    callers.iter().for_each(|caller| _ = caller.send(Err(error.clone())));
                    sleep = RETRY_AFTER;
                }
            }
        }
    }

    fn commit(
        &self,
        commands: Vec<(Command, Option<AuditedChange>)>,
        has_committed: bool,
    ) -> Result<Vec<Result<Reply>>> {
        let (commands, drafts): (Vec<_>, Vec<_>) = commands.into_iter().unzip();
        let asked = self.clock.now();
        let (mut slot, committed, replies) = self.store.write(|tx| {
            let (mut slot, revision) = (self.lock(), tx.engine_revision()?);
            let mut engine = match slot.take() {
                Some(last) if last.revision == revision => last.engine,
                _ => self.restore(tx, has_committed)?,
            };
            engine.advance(self.clock.now());
            if engine.now() - asked > STALL {
                engine.reset_heartbeats();
            }
            let (replies, changes) = engine.run(commands);
            let revision = tx.save_changes(&changes)?;
            let entries = drafts.into_iter().zip(&replies);
            for entry in
                entries.filter_map(|(draft, reply)| audit::complete(draft?, reply.as_ref().ok()?))
            {
                tx.audit(engine.now(), &entry)?;
            }
            feedback::record_finished(tx, &engine, &changes.events)?;
            Ok::<_, Error>((slot, Committed { engine, revision }, replies))
        })?;
        self.due_ms.store(committed.engine.next_wake().unwrap_or(Millis::MAX), Ordering::Release);
        *slot = Some(committed);
        Ok(replies.into_iter().map(|reply| reply.map_err(Error::from)).collect())
    }

    fn restore(&self, tx: &Tx, has_committed: bool) -> Result<Engine> {
        let cluster = match tx.cluster()? {
            // After our first commit the database has our cluster, and follows every reload.
            Some(remembered) if has_committed || !self.config.decides_cluster => remembered,
            remembered => self.configured_cluster(tx, remembered)?,
        };
        let now = self.clock.now();
        tx.set_cluster(&cluster)?;
        let snapshot = tx.snapshot(&cluster, now)?;
        Engine::restore(cluster, snapshot, now).map_err(|error| match error {
            EngineError::InUse(by) => Error::QueueInUse(by),
            error => error.into(),
        })
    }

    /// A server that is started without its config must not replan bookings onto one machine.
    fn configured_cluster(&self, tx: &Tx, remembered: Option<Cluster>) -> Result<Cluster> {
        let configured = self.config.cluster();
        let has_no_config = self.config.paths.is_empty() && configured.stand_in;
        match remembered.filter(|remembered| has_no_config && !remembered.stand_in) {
            Some(Cluster { nodes, .. }) if tx.has_open_reservations()? => {
                tracing::warn!("there is no --config, so the nodes that were booked on are kept");
                Ok(Cluster { nodes, stand_in: false, ..configured })
            }
            _ => Ok(configured),
        }
    }
}
