//! What the engine's thread does: one turn after another.
//!
//! A turn takes the commands that are waiting, runs them in one transaction, and replies after the
//! commit. The thread also wakes by itself whenever the engine has timed work.
//!
//! The engine in memory is always the one on disk. If a turn fails or panics, if another process has
//! committed meanwhile, or if the clock was put back, it is dropped and loaded again. Readers see it
//! only between turns.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::listener::{Listener, Place};
use super::reports::Reports;
use super::vitals::Vitals;
use super::{Config, Error, Result, audit, dependencies, feedback};
use crate::clock::Clock;
use crate::engine::{Changes, Command, Engine, EngineError, Reply, Snapshot};
use crate::model::Millis;
use crate::plan::Slice;
use crate::scheduler::Cluster;
use crate::store::{AuditedChange, Store, Tx};

const BATCH: usize = 512;
/// How soon to try again when a turn has failed.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How long a server's turn works on the plan's backlog.
const SLICE: Millis = 20;
/// Lets readers in between two slices.
const PAUSE: Duration = Duration::from_millis(1);
/// A server logs a turn that takes longer.
const SLOW: Duration = Duration::from_millis(100);

/// What the thread and its callers both see.
pub(super) struct SharedEngine {
    store: Arc<Store>,
    config: Config,
    pub clock: Clock,
    pub listener: Listener,
    pub vitals: Vitals,
    committed: Mutex<Option<Committed>>,
    /// When the engine next has timed work. It is in the past while there is no engine.
    due_ms: AtomicI64,
    /// The time that the engine has been moved on to.
    reached_ms: AtomicI64,
    slicing: Arc<Slicing>,
}

/// Only a server works in slices. A command without one must finish its work before it exits.
#[derive(Default)]
struct Slicing {
    is_serving: AtomicBool,
    /// The monotonic time of this turn's first step, so that every turn makes one.
    began_ms: Mutex<Option<Millis>>,
}

pub(super) struct Committed {
    pub engine: Engine,
    /// The database's count of engine commits, which shows whether another process has made one.
    revision: i64,
    /// The engine's time when the listener's was zero, had it been listening ever since.
    listening_from_ms: Millis,
}

pub(super) struct Task {
    /// Without one, the task only waits for timed work to be done.
    pub work: Option<Work>,
    pub queued: Instant,
    pub reply: SyncSender<Result<Reply>>,
}

pub(super) struct Work {
    pub command: Command,
    pub entry: Option<AuditedChange>,
    /// A heartbeat's. They are stored first, so output is whole when its application has ended.
    pub reports: Reports,
    pub _place: Option<Place>,
}

/// The tasks of one turn.
#[derive(Default)]
struct Batch {
    work: Vec<Work>,
    /// One for each of `work`.
    callers: Vec<(Instant, SyncSender<Result<Reply>>)>,
    waiters: Vec<SyncSender<Result<Reply>>>,
}

impl Batch {
    fn add(&mut self, Task { work, queued, reply }: Task) {
        match work {
            Some(work) => {
                self.work.push(work);
                self.callers.push((queued, reply));
            }
            None => self.waiters.push(reply),
        }
    }

    fn fill(&mut self, tasks: &Receiver<Task>) {
        tasks.try_iter().take(BATCH).for_each(|task| self.add(task));
    }

    fn reply(self, replies: impl Iterator<Item = Result<Reply>>) {
        let all = self.callers.into_iter().map(|(_, caller)| caller).chain(self.waiters);
        all.zip(replies).for_each(|(caller, reply)| _ = caller.send(reply));
    }
}

impl Committed {
    /// Tells the engine how much of the time until `now` it could not have heard any agent.
    pub fn set_listened(&mut self, listener: &Listener, now: Millis) {
        self.engine.set_unheard(now - self.listening_from_ms - listener.now());
    }
}

impl SharedEngine {
    pub fn new(store: Arc<Store>, config: Config, clock: Clock) -> Self {
        Self {
            listener: Listener::new(clock.clone()),
            vitals: Vitals::new(clock.clone()),
            committed: Mutex::default(),
            due_ms: AtomicI64::default(),
            reached_ms: AtomicI64::default(),
            slicing: Arc::default(),
            store,
            config,
            clock,
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Option<Committed>> {
        self.committed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin_serving(&self) {
        self.slicing.is_serving.store(true, Ordering::Relaxed);
    }

    /// Whether timed work is overdue, or the clock was put back.
    pub fn needs_a_turn(&self) -> bool {
        let quiet = self.reached_ms.load(Ordering::Acquire)..self.due_ms.load(Ordering::Acquire);
        !quiet.contains(&self.clock.now())
    }

    /// Before the next timed work, moving the time on changes nothing that is stored.
    pub fn advance_for_reader(&self, engine: &mut Engine) {
        let now = self.clock.now();
        if engine.next_wake().is_none_or(|due| now < due) {
            engine.advance(now);
            self.reached_ms.store(engine.now(), Ordering::Release);
        }
    }

    pub fn work(&self, tasks: &Receiver<Task>) {
        let (mut sleep, mut has_committed) = (Duration::MAX, false);
        loop {
            let mut batch = Batch::default();
            match tasks.recv_timeout(sleep) {
                Ok(task) => batch.add(task),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.vitals.on_wait_for_writer();
            let turn = AssertUnwindSafe(|| self.take_turn(&mut batch, tasks, has_committed));
            let outcome = catch_unwind(turn).unwrap_or_else(|_| {
                self.vitals.panics.fetch_add(1, Ordering::Relaxed);
                Err(Error::Storage("the scheduler met a bug, and was loaded again".into()))
            });
            self.vitals.on_turn_ended(outcome.is_err());
            match outcome {
                Ok(replies) => {
                    let done = std::iter::repeat_with(|| Ok(Reply::Done));
                    batch.reply(replies.into_iter().chain(done));
                    let until_due = self.due_ms.load(Ordering::Acquire) - self.clock.now();
                    (sleep, has_committed) = (Duration::from_millis(until_due.max(0) as u64), true);
                    if sleep.is_zero() {
                        std::thread::sleep(PAUSE);
                    }
                }
                Err(error) => {
                    // Those that came while it waited for the lock need not each wait as long.
                    if matches!(error, Error::Locked(_)) {
                        batch.fill(tasks);
                    }
                    if batch.callers.is_empty() && batch.waiters.is_empty() {
                        tracing::error!("{error}");
                    }
                    batch.reply(std::iter::repeat_with(|| Err(error.clone())));
                    sleep = RETRY_AFTER;
                }
            }
        }
    }

    fn take_turn(
        &self,
        batch: &mut Batch,
        tasks: &Receiver<Task>,
        has_committed: bool,
    ) -> Result<Vec<Result<Reply>>> {
        let (mut began, mut first_action) = (Instant::now(), None);
        let (mut slot, committed, (replies, changes)) = self.store.write(|tx| {
            self.vitals.on_turn_begun();
            batch.fill(tasks);
            let mut slot = self.lock();
            began = Instant::now();
            for (queued, _) in &batch.callers {
                self.vitals.queue_seconds.observe((began - *queued).as_secs_f64());
            }
            first_action =
                batch.work.iter().find_map(|work| Some(work.entry.as_ref()?.action.to_string()));
            let mut committed = self.up_to_date(tx, slot.take(), has_committed)?;
            let outcome = run(tx, &mut committed, std::mem::take(&mut batch.work))?;
            Ok::<_, Error>((slot, committed, outcome))
        })?;
        let engine = &committed.engine;
        self.due_ms.store(engine.next_wake().unwrap_or(Millis::MAX), Ordering::Release);
        self.reached_ms.store(engine.now(), Ordering::Release);
        let has_backlog = engine.calendar().has_backlog();
        *slot = Some(committed);
        drop(slot);

        let took = began.elapsed();
        self.vitals.commit_seconds.observe(took.as_secs_f64());
        if self.slicing.is_serving.load(Ordering::Relaxed) {
            self.vitals.log(&changes, has_backlog);
            if took > SLOW {
                let what = first_action.unwrap_or("timed work or heartbeats".into());
                let (ms, count) = (took.as_millis(), batch.callers.len());
                tracing::warn!("the engine took {ms} ms over {count} commands, with {what}");
            }
        }
        Ok(replies.into_iter().map(|reply| reply.map_err(Error::from)).collect())
    }

    /// The engine as it is on disk, moved on to this moment.
    fn up_to_date(
        &self,
        tx: &Tx,
        last: Option<Committed>,
        has_committed: bool,
    ) -> Result<Committed> {
        self.slicing.began_ms.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (now, revision) = (self.clock.now(), tx.engine_revision()?);
        let mut committed = match last {
            Some(last) if last.revision == revision && last.engine.now() <= now => last,
            _ => Committed {
                engine: self.restore(tx, has_committed, now)?,
                revision,
                listening_from_ms: now - self.listener.now(),
            },
        };
        committed.engine.advance(now);
        committed.set_listened(&self.listener, now);
        Ok(committed)
    }

    fn restore(&self, tx: &Tx, has_committed: bool, now: Millis) -> Result<Engine> {
        let cluster = match tx.cluster()? {
            // After our first commit the database has our cluster, and follows every reload.
            Some(remembered) if has_committed || !self.config.decides_cluster => remembered,
            remembered => self.configured_cluster(tx, remembered)?,
        };
        tx.set_cluster(&cluster)?;
        let stored = tx.snapshot(&cluster, dependencies::links(tx, &self.config)?, now)?;
        let snapshot = Snapshot { slice: self.slice(), ..stored };
        Engine::restore(cluster, snapshot, now).map_err(|error| match error {
            EngineError::InUse(by) => Error::QueueInUse(by),
            error => error.into(),
        })
    }

    fn slice(&self) -> Slice {
        let (slicing, clock) = (self.slicing.clone(), self.clock.clone());
        Slice::until(move || {
            let mut began = slicing.began_ms.lock().unwrap_or_else(PoisonError::into_inner);
            let now = clock.monotonic();
            slicing.is_serving.load(Ordering::Relaxed) && now - *began.get_or_insert(now) > SLICE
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

type Outcome = (Vec<Result<Reply, EngineError>>, Changes);

/// Runs commands, and stores all that follows from them.
fn run(tx: &Tx, committed: &mut Committed, work: Vec<Work>) -> Result<Outcome> {
    let (mut commands, mut drafts) = (Vec::new(), Vec::new());
    for Work { command, entry, reports, .. } in work {
        if let Command::Heartbeat { node, .. } = &command {
            reports.store(tx, &node.name)?;
        }
        commands.push(command);
        drafts.push(entry);
    }
    let (replies, changes) = committed.engine.run(commands);
    committed.revision = tx.save_changes(&changes)?;
    let entries = drafts.into_iter().zip(&replies);
    for entry in entries.filter_map(|(draft, reply)| audit::complete(draft?, reply.as_ref().ok()?))
    {
        tx.audit(committed.engine.now(), &entry)?;
    }
    feedback::record_finished(tx, &committed.engine, &changes.events)?;
    Ok((replies, changes))
}
