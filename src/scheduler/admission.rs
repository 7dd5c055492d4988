//! Whether a queue and its nodes could ever take a request.

use super::nodes::Locality;
use super::queues::Share;
use super::{Queue, ROOT, Request, Scheduler};
use crate::model::Resources;

/// Why a request could never start.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unfit {
    #[error("there is no queue {queue:?}; the queues are {}", known.join(", "))]
    UnknownQueue { queue: String, known: Vec<String> },
    #[error("queue {0:?} has queues below it; use one of those")]
    NotALeaf(String),
    #[error("queue {queue:?} may not use nodes labelled {label:?}, or there are none")]
    Label { queue: String, label: String },
    #[error("no node that it may use has an agent to run its command; start `skyline agent`")]
    NoAgent,
    #[error(
        "no node of its partition is one of its hosts or in one of its racks; see `skyline nodes`"
    )]
    Places,
    #[error("even when empty, the nodes it may use cannot hold {containers} × ({size})")]
    Nodes { containers: u64, size: Resources },
    #[error("{containers} × ({size}) is more than the maximum of queue {queue:?}, {maximum}")]
    Maximum { containers: u64, size: Resources, queue: String, maximum: Resources },
}

impl Scheduler {
    /// The queue for a caller who names none: the only leaf, or else the one named `default`.
    pub fn default_queue(&self) -> &str {
        let mut leaves = self.leaves();
        leaves.next().filter(|_| leaves.next().is_none()).unwrap_or("default")
    }

    pub fn check_queue(&self, queue: &str, label: Option<&str>) -> Result<(), Unfit> {
        match self.queues.share(queue, label) {
            Some(share) if self.queues.shares[share].is_leaf => Ok(()),
            Some(_) => Err(Unfit::NotALeaf(queue.into())),
            None if queue == ROOT || self.cluster.queues.contains_key(queue) => {
                Err(Unfit::Label { queue: queue.into(), label: label.unwrap_or_default().into() })
            }
            None => Err(Unfit::UnknownQueue {
                queue: queue.into(),
                known: self.leaves().map(String::from).collect(),
            }),
        }
    }

    /// Whether a request could start on the nodes that are known, were they all up and empty.
    pub fn check_nodes(&self, queue: &str, request: &Request) -> Result<(), Unfit> {
        let (share, containers) = (self.share_for(queue, request)?, request.least());
        if !self.nodes.could_hold(share.partition, request, containers) {
            let any_size = Request { resources: Resources::default(), ..request.clone() };
            let none = |request: &Request| {
                self.nodes.suitable(share.partition, request, Locality::Anywhere).next().is_none()
            };
            return Err(
                if request.is_strict() && none(&Request { command: None, ..any_size.clone() }) {
                    Unfit::Places
                } else if request.command.is_some() && none(&any_size) {
                    Unfit::NoAgent
                } else {
                    Unfit::Nodes { containers, size: request.resources.clone() }
                },
            );
        }
        Ok(())
    }

    /// The same, and within its queue's maximum.
    pub fn check(&self, queue: &str, request: &Request) -> Result<(), Unfit> {
        self.check_nodes(queue, request)?;
        let (share, containers, size) =
            (self.share_for(queue, request)?, request.least(), &request.resources);
        let maximum = self.queues.partitions[share.partition].potential.scaled(share.fractions.1);
        if size.count_in(&maximum) < containers {
            return Err(Unfit::Maximum {
                containers,
                size: size.clone(),
                queue: queue.into(),
                maximum,
            });
        }
        Ok(())
    }

    /// How many of a request's containers the nodes could hold at once, were they empty.
    pub fn width(&self, request: &Request) -> u64 {
        let partition = self.queues.partition(request.label.as_deref()).unwrap_or_default();
        let nodes = self.nodes.suitable(partition, request, Locality::Anywhere);
        nodes.map(|at| request.resources.count_in(self.nodes[at].capacity())).sum()
    }

    /// Each reservable queue, in each partition that it may use, with its fraction of that.
    pub fn reservable(&self) -> impl Iterator<Item = (&str, &Option<String>, f64, &Queue)> {
        self.queues.shares.iter().filter(|share| share.settings.reservable).map(|share| {
            let label = &self.queues.partitions[share.partition].label;
            (share.queue.as_str(), label, share.fractions.0, &share.settings)
        })
    }
    fn share_for(&self, queue: &str, request: &Request) -> Result<&Share, Unfit> {
        let label = request.label.as_deref();
        self.check_queue(queue, label)?;
        Ok(&self.queues.shares[self.queues.share(queue, label).unwrap_or_default()])
    }

    fn leaves(&self) -> impl Iterator<Item = &str> {
        let shares = self.queues.shares.iter().take_while(|share| share.partition == 0);
        shares.filter(|share| share.is_leaf).map(|share| share.queue.as_str())
    }
}
