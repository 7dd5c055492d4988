//! How the rest of the process reaches the engine, which one thread owns.
//!
//! Commands wait in a bounded queue for one of the thread's [turns](super::engine_turns). Reads, and
//! heartbeats with nothing to store, need neither the queue nor the database's writer.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::engine_turns::{SharedEngine, Task, Work};
use super::reports::Reports;
use super::vitals::Vitals;
use super::{Caller, Config, Error, Result, audit};
use crate::clock::Clock;
use crate::engine::{Command, Engine, NodeWork, Reply};
use crate::scheduler::NodeSpec;
use crate::store::Store;

const QUEUE_LENGTH: usize = 4096;
/// How long a reader waits for timed work that is overdue, and a heartbeat for its reports to be
/// stored. Both take longer during an import.
const SHORT_WAIT: Duration = Duration::from_millis(200);

pub(crate) struct EngineThread {
    shared: Arc<SharedEngine>,
    /// The thread starts on first use, so that commands about history never touch the plan.
    queue: OnceLock<SyncSender<Task>>,
    /// Held by the one reader that waits for overdue work, so that readers cannot fill the queue.
    catching_up: Mutex<()>,
}

/// The answer to a heartbeat.
pub(crate) struct Heard {
    pub work: NodeWork,
    /// Its reports may not be stored yet, so they must come again.
    pub deferred: bool,
}

impl EngineThread {
    pub(super) fn new(store: Arc<Store>, config: Config, clock: Clock) -> Self {
        let shared = Arc::new(SharedEngine::new(store, config, clock));
        Self { shared, queue: OnceLock::new(), catching_up: Mutex::default() }
    }

    /// From now on, long work on the plan goes on between commands.
    pub(super) fn begin_serving(&self) -> Result<()> {
        self.shared.begin_serving();
        self.catch_up()
    }

    /// Returns once the command's changes are committed, with its entry in the audit log.
    pub fn execute(&self, by: &Caller, command: Command) -> Result<Reply> {
        let entry = audit::draft(by, &command);
        let work = Work { command, entry, reports: Reports::default(), _place: None };
        self.send(Some(work))?.recv().map_err(|_| stopped())?
    }

    /// A node that is known, and whose agent `resends` reports if asked, is never kept waiting.
    pub fn heartbeat(
        &self,
        node: NodeSpec,
        agent: String,
        reports: Reports,
        resends: bool,
    ) -> Result<Heard> {
        let SharedEngine { clock, listener, .. } = &*self.shared;
        let _waiting = listener.begin_heartbeat();
        let known = self.shared.lock().as_mut().and_then(|committed| {
            let now = clock.now();
            committed.set_listened(listener, now);
            committed.engine.hear(&node, &agent, now)
        });
        let (place, meanwhile) = match known {
            Some(work) if reports.is_empty() => return Ok(Heard { work, deferred: false }),
            Some(work) if resends => match listener.take_place(&node.name) {
                None => return Ok(Heard { work, deferred: true }),
                place => (place, Some(work)),
            },
            _ => (None, None),
        };
        let command = Command::Heartbeat { node, agent, ended: reports.ended.clone() };
        let replied = self.send(Some(Work { command, entry: None, reports, _place: place }))?;
        let patience = if meanwhile.is_some() { SHORT_WAIT } else { Duration::MAX };
        match (replied.recv_timeout(patience), meanwhile) {
            (Ok(reply), _) => {
                let Reply::Node(work) = reply? else { unreachable!("it answers with its node") };
                Ok(Heard { work, deferred: false })
            }
            (Err(RecvTimeoutError::Timeout), Some(work)) => Ok(Heard { work, deferred: true }),
            (Err(_), _) => Err(stopped()),
        }
    }

    /// A server calls it every [`TICK`](super::listener::TICK), or no agent's silence would count.
    pub fn listen(&self) {
        self.shared.listener.now();
    }

    pub fn vitals(&self) -> &Vitals {
        &self.shared.vitals
    }

    /// Checks the engine's sums against its containers and bookings.
    pub fn recount(&self) -> Result<()> {
        self.read(Engine::mismatches).map(|mismatches| self.vitals().on_recount(&mismatches))
    }

    /// Looks at the engine as it was last committed.
    pub fn read<T>(&self, look: impl FnOnce(&Engine) -> T) -> Result<T> {
        self.catch_up()?;
        loop {
            if let Some(committed) = &mut *self.shared.lock() {
                self.shared.advance_for_reader(&mut committed.engine);
                return Ok(look(&committed.engine));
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
        if self.shared.needs_a_turn()
            && let Ok(_turn) = self.catching_up.try_lock()
        {
            _ = self.send(None).map(|done| done.recv_timeout(SHORT_WAIT));
        }
        Ok(())
    }

    /// Waits for a turn, however long that takes.
    pub fn load(&self) -> Result<()> {
        self.send(None)?.recv().map_err(|_| stopped())?.map(drop)
    }

    fn send(&self, work: Option<Work>) -> Result<Receiver<Result<Reply>>> {
        let queue = self.queue.get_or_init(|| {
            let ((queue, tasks), shared) = (mpsc::sync_channel(QUEUE_LENGTH), self.shared.clone());
            std::thread::spawn(move || shared.work(&tasks));
            queue
        });
        let (reply, replied) = mpsc::sync_channel(1);
        match queue.try_send(Task { work, queued: Instant::now(), reply }) {
            Ok(()) => Ok(replied),
            Err(TrySendError::Full(_)) => Err(Error::Busy),
            Err(TrySendError::Disconnected(_)) => Err(stopped()),
        }
    }
}

fn stopped() -> Error {
    Error::Storage("the scheduler has stopped; restart the server".into())
}
