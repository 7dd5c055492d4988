//! Gives containers on nodes to the applications that wait for them.
//!
//! Commands only change the books. [`Scheduler::schedule`] then makes one pass, after which nothing
//! that waits could start:
//!
//! 1. [`reserved`] work gets what is booked for it.
//! 2. [`preemption`] ends the containers whose notice is up, and starts what they made way for.
//! 3. Large asks that have [`holds`] try their room.
//! 4. [`allocation`] serves the queues, asking [`offer`] what each ask may have.
//! 5. Queues that are [`starved`] give notice to borrowers.
//!
//! No node ever has containers beyond its capacity. Every lasting change is reported as an
//! [`Event`], from which the state can be restored. Holds and timers start afresh.

mod admission;
mod allocation;
mod application;
mod books;
mod cluster;
mod explain;
mod fit;
mod holds;
mod lines;
mod membership;
mod metrics;
mod nodes;
mod offer;
mod preemption;
mod queues;
mod reserved;
mod restore;
mod starved;
mod unhindered;
mod victims;
mod visited;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use admission::Unfit;
pub(crate) use application::{
    Application, ApplicationState, Ask, Container, Exit, Failure, MAX_CONTAINERS, MAX_PLACES,
    MAX_REQUESTS, Outcome, Request, Submission,
};
pub(crate) use cluster::{Cluster, DEFAULT_RACK, NodeGroup, Order, Queue, ROOT, Timing};
pub(crate) use explain::{Reason, Waiting};
pub(crate) use membership::{Assignment, Ending, JoinError, NodeState, NodeView};
pub(crate) use metrics::{Metrics, PartitionMetrics, QueueMetrics};
pub(crate) use nodes::{NodeRecord, NodeSpec};
pub(crate) use unhindered::unhindered;

use self::lines::{Kind, Turn};
use self::nodes::NodeIx;
use self::queues::{AccountIx, ShareIx};
use crate::model::{ApplicationId, BookingId, ContainerId, Millis, Resources};

type PartitionIx = usize;

/// For a partition's label and a window: each moment at which a booking rises, with all that is
/// booked then, in order of time.
pub(crate) type Rises<'a> = &'a dyn Fn(Option<&str>, Range<Millis>) -> Vec<(Millis, Resources)>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Event {
    /// It was submitted, started, was throttled or ended. Its asks are reported apart.
    Application(Application),
    Asked {
        application: ApplicationId,
        index: usize,
        ask: Ask,
    },
    Started(Container),
    /// It was given notice of preemption, or the notice was withdrawn.
    Noticed {
        container: ContainerId,
        preempt_ms: Option<Millis>,
    },
    Ended {
        container: ContainerId,
        at: Millis,
        exit: Exit,
    },
    Node(NodeRecord),
    NodeRemoved(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AskId {
    application: ApplicationId,
    index: usize,
}

/// An application that has not ended.
#[derive(Debug)]
struct Live {
    application: Application,
    /// One for each ask.
    progress: Vec<Progress>,
    /// Where it counts as an application: in the partition of its first request.
    account: AccountIx,
    turn: Turn,
    waiting: BTreeMap<Arc<Kind>, BTreeSet<usize>>,
    containers: BTreeSet<ContainerId>,
    used: Resources,
}

#[derive(Debug, Default)]
struct Progress {
    account: AccountIx,
    share: ShareIx,
    partition: PartitionIx,
    /// Its line, while it waits.
    kind: Option<Arc<Kind>>,
    /// How many of its waiting containers preemption is making room for.
    promised: u64,
    /// How many of its containers agents have reported lost.
    losses: u64,
    waits: Waits,
}

/// When an ask first had to wait for each of these reasons.
#[derive(Clone, Copy, Debug, Default)]
struct Waits {
    locality: Option<Millis>,
    rise: Option<Millis>,
    overtaken: Option<Millis>,
    /// When room that it is owed last could not be cleared.
    clearing: Option<Millis>,
}

/// A live container.
#[derive(Debug)]
struct Placed {
    container: Container,
    request: Arc<Request>,
    node: NodeIx,
    account: AccountIx,
    booking: Option<BookingId>,
}

impl Placed {
    /// Its ask, if that is a gang.
    fn gang(&self) -> Option<AskId> {
        let Container { application, ask, .. } = self.container;
        self.request.gang.then_some(AskId { application, index: ask })
    }

    /// When its duration is up.
    fn due_ms(&self) -> Option<Millis> {
        Some(self.container.start_ms + self.request.duration_ms?)
    }

    /// When the books end it. A command ends only when its agent says so.
    fn expires_ms(&self) -> Option<Millis> {
        self.due_ms().filter(|_| self.request.command.is_none())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Scheduler {
    now: Millis,
    cluster: Cluster,
    nodes: nodes::Nodes,
    /// When each agent that is not lost was last heard.
    heard: BTreeSet<(Millis, NodeIx)>,
    queues: queues::Queues,
    /// This and `containers` are looked up many times for each placement. No choice may depend on
    /// their order.
    applications: FxHashMap<ApplicationId, Box<Live>>,
    lines: BTreeMap<Arc<Kind>, BTreeSet<Turn>>,
    containers: FxHashMap<ContainerId, Box<Placed>>,
    /// Containers with a duration, by when it is up: those without a command, and those with one.
    due: [BTreeSet<(Millis, ContainerId)>; 2],
    /// The bookings that have live applications.
    bookings: BTreeMap<BookingId, reserved::Booked>,
    holds: BTreeMap<holds::Slot, holds::Hold>,
    /// Oldest first.
    clearings: Vec<preemption::Clearing>,
    noticed: BTreeSet<ContainerId>,
    /// Since when each starved leaf has been denied room within its guarantee.
    starved_ms: BTreeMap<ShareIx, Millis>,
    /// When another pass could start something, if nothing else happens.
    next_pass: Option<Millis>,
    /// The capacity has changed since [`Self::take_resized`].
    resized: bool,
    last_container: ContainerId,
    events: Vec<Event>,
}

impl Scheduler {
    /// Moves time on, and ends the containers whose time is up.
    pub fn advance(&mut self, now: Millis) {
        self.now = now;
        while let Some(&(due, container)) = self.due[0].first().filter(|(due, _)| *due <= now) {
            self.release(container, due);
        }
    }

    /// Starts whatever may start. It costs nothing unless something has changed.
    pub fn schedule(&mut self, rises: Rises) {
        while self.next_pass.take_if(|at| *at <= self.now).is_some() {
            self.serve_bookings();
            self.serve_clearings();
            self.clear_for_bookings();
            self.serve_holds(rises);
            let starved = self.serve_queues(rises);
            self.clear_for_starved(starved, rises);
        }
    }

    /// Asks for a pass, because something has changed that may let work start.
    pub fn reconsider(&mut self) {
        self.pass_at(self.now);
    }

    /// When there is next something to do, if no command comes.
    pub fn next_wake(&self) -> Option<Millis> {
        let expiry = self.due[0].first().map(|(due, _)| *due);
        let silence = self.heard.first().map(|(at, _)| at + self.cluster.timing.node_timeout.0);
        [self.next_pass, expiry, silence].into_iter().flatten().min()
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn take_resized(&mut self) -> bool {
        std::mem::take(&mut self.resized)
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn application(&self, id: ApplicationId) -> Option<&Application> {
        self.applications.get(&id).map(|live| &live.application)
    }

    /// The live containers of an application.
    pub fn containers_of(&self, id: ApplicationId) -> impl Iterator<Item = &Container> {
        let ids = self.applications.get(&id).into_iter().flat_map(|live| &live.containers);
        ids.map(|id| &self.containers[id].container)
    }

    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.containers.get(&id).map(|placed| &placed.container)
    }

    fn pass_at(&mut self, at: Millis) {
        self.next_pass = Some(self.next_pass.map_or(at, |sooner| sooner.min(at)));
    }

    fn live(&mut self, id: ApplicationId) -> &mut Live {
        self.applications.get_mut(&id).expect("containers and asks belong to live applications")
    }

    fn ask_of(&self, id: AskId) -> (&Ask, &Progress) {
        let live = &self.applications[&id.application];
        (&live.application.asks[id.index], &live.progress[id.index])
    }

    fn progress(&mut self, id: AskId) -> &mut Progress {
        &mut self.live(id.application).progress[id.index]
    }
}
