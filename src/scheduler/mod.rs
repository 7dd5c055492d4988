//! Gives containers on nodes to the applications that wait for them.
//!
//! An application makes requests. An *ask* is one request together with how many of its containers
//! are still to come. Commands only record what has happened, and [`Scheduler::schedule`] then
//! starts whatever can start. Every lasting change is reported as an [`Event`], from which the
//! state can be restored.
//!
//! | Module | Job |
//! |---|---|
//! | [`state`] | owns the nodes, queues, applications, containers, waiting asks and guarantees |
//! | [`pass`] | decides what starts and what is preempted; owns the holds and preemptions |
//! | [`agents`], [`membership`] | which agents are alive, and so which nodes there should be |
//! | [`admission`], [`explain`], [`metrics`], [`recount`] | answer questions, and change nothing |
//! | [`facade`] | the [`Scheduler`], which passes each command to the parts that it concerns |

mod admission;
mod agents;
mod application;
mod cluster;
mod explain;
mod facade;
mod membership;
mod metrics;
mod node;
mod pass;
mod recount;
mod state;
mod unthrottled;
mod urgency;

use std::ops::Range;

pub(crate) use admission::Unfit;
pub(crate) use agents::{Assignment, Ending};
pub(crate) use application::{
    Application, ApplicationState, Ask, Container, Exit, Failure, InvalidRequest, MAX_CONTAINERS,
    MAX_PLACES, MAX_REQUESTS, Outcome, Request, Submission,
};
pub(crate) use cluster::{Cluster, DEFAULT_RACK, NodeGroup, Queue, QueueOrder, ROOT, Timeouts};
pub(crate) use explain::{Reason, Waiting};
pub(crate) use facade::Scheduler;
pub(crate) use membership::JoinError;
pub(crate) use metrics::{Metrics, PartitionMetrics, QueueMetrics};
pub(crate) use node::{NodeRecord, NodeSpec, NodeState, NodeView};
pub(crate) use unthrottled::unthrottled_spans;

use crate::model::{ApplicationId, ContainerId, Millis, Resources};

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
