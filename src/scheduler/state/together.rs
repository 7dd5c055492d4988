//! Applications whose first requests start all at once or not at all.
//!
//! Until such an application starts, none of its own asks waits in a queue. One *joint ask* stands
//! for them, as a single container of their whole size. So limits and guarantees need know nothing of
//! this. Only whatever chooses nodes looks at its *members*, the real asks.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{AskId, AskView, ClusterState, LocalityLevel, Placements, total};
use crate::model::{ApplicationId, Resources};
use crate::scheduler::{Ask, Request};

/// The order in which to choose nodes for requests: those that have the least choice come first.
pub(crate) fn hardest_first(request: &Request, capacity: &Resources) -> impl Ord + use<> {
    let share = request.resources.dominant_share(capacity);
    Reverse((request.is_strict(), request.command.is_some(), share.to_bits()))
}

/// A request for one container as large as all of theirs, and for as long as the longest.
pub(crate) fn joint_request<'a>(members: impl Iterator<Item = &'a Request> + Clone) -> Request {
    let room = |one: &Request| one.resources.map(|each| each.saturating_mul(one.containers));
    let mut durations = members.clone().map(|one| one.duration_ms);
    Request {
        containers: 1,
        resources: members.clone().map(room).sum(),
        duration_ms: durations.try_fold(0, |longest, own| Some(own?.max(longest))),
        label: members.clone().find_map(|one| one.label.clone()),
        ..Request::default()
    }
}

impl ClusterState {
    /// The members of a joint ask, hardest first. Any other ask is its own only member.
    pub fn members<'a>(&'a self, ask: AskView<'a>) -> Vec<AskView<'a>> {
        if !ask.id.is_joint() {
            return vec![ask];
        }
        let application = ask.id.application;
        let indexes = 0..self.applications[application].application.together;
        let members = indexes.map(|index| self.ask(AskId { application, index }));
        let mut members: Vec<_> =
            members.map(|one| AskView { least: one.waiting, ..one }).collect();
        let capacity = &self.queues[ask.partition].capacity.known;
        members.sort_by_key(|member| hardest_first(member.request, capacity));
        members
    }

    /// Free room for up to `count` containers of an ask, if there is enough for it to start. A joint
    /// ask takes the nearest room at any `level`.
    pub fn find_room(&self, ask: AskView, level: LocalityLevel, count: u64) -> Option<Placements> {
        if !ask.id.is_joint() {
            let nodes = self.nodes.find_room(ask.partition, ask.request, level, count);
            return (total(&nodes) >= ask.least).then(|| vec![(ask.id, nodes)]);
        }
        let members = Some(self.members(ask)).filter(|_| count > 0)?;
        let requests = members.iter().map(|member| &**member.request);
        let nodes = self.nodes.find_room_together(ask.partition, requests)?;
        Some(members.iter().map(|member| member.id).zip(nodes).collect())
    }

    /// Has the joint ask wait, if the application's first requests are still to start together.
    pub(super) fn wait_together(&mut self, id: ApplicationId) {
        let application = &self.applications[id].application;
        if application.waits_together() {
            let members = application.asks[..application.together].iter();
            let request = Arc::new(joint_request(members.map(|ask| &*ask.request)));
            let ask =
                Ask { request, asked_ms: application.submit_ms, waiting: 1, again: Vec::new() };
            self.applications.set_joint_ask(id, ask);
            self.start_waiting(AskId::joint(id));
        }
    }

    /// For an application that is just starting: from now on, its asks wait one by one.
    pub(super) fn wait_apart(&mut self, id: ApplicationId) {
        if self.applications.end_joint_ask(id) {
            self.stop_waiting(AskId::joint(id));
            let indexes = 0..self.applications[id].application.asks.len();
            indexes.for_each(|index| self.start_waiting(AskId { application: id, index }));
            self.request_pass(self.now);
        }
    }
}
