//! Waiting asks, in lines of their own kind.
//!
//! What stops the first ask of a line nearly always stops the rest, so a pass costs as much as
//! there are kinds of waiting work, however long the lines grow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::queues::{AccountIx, ShareIx};
use super::{AskId, Order, Scheduler};
use crate::model::{ApplicationId, BookingId, Resources};

/// All that decides whether an ask has room, apart from its duration and how long it has waited.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    pub share: ShareIx,
    account: AccountIx,
    booking: Option<BookingId>,
    pub size: Resources,
    least: u64,
    needs_agent: bool,
    strict: bool,
    hosts: BTreeSet<String>,
    racks: BTreeSet<String>,
}

/// An application's place in its queue. The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub priority: Reverse<i32>,
    /// The bits of its dominant share in a fair queue, and otherwise zero.
    pub share: u64,
    pub application: ApplicationId,
}

/// A place in a line: an application's turn, and one of its asks.
pub(super) type Cursor = (Turn, usize);

impl Scheduler {
    /// The first ask in a line that is at `from` or behind it.
    pub(super) fn next_in_line(&self, kind: &Kind, from: Cursor) -> Option<Cursor> {
        self.lines.get(kind)?.range(from.0..).find_map(|turn| {
            let first = if *turn == from.0 { from.1 } else { 0 };
            let asks = &self.applications[&turn.application].waiting[kind];
            asks.range(first..).next().map(|index| (*turn, *index))
        })
    }

    /// Every ask in a line, in order.
    pub(super) fn line(&self, kind: &Kind) -> impl Iterator<Item = AskId> {
        self.lines.get(kind).into_iter().flatten().flat_map(move |turn| {
            let asks = &self.applications[&turn.application].waiting[kind];
            asks.iter().map(|index| AskId { application: turn.application, index: *index })
        })
    }

    /// The only way to change how many containers an ask waits for.
    pub(super) fn set_waiting(&mut self, id: AskId, count: u64) {
        let ask = &mut self.live(id.application).application.asks[id.index];
        let before = std::mem::replace(&mut ask.waiting, count);
        if before == 0 || count == 0 || ask.request.gang {
            self.leave_line(id);
            self.join_line(id);
        }
    }

    pub(super) fn join_line(&mut self, id: AskId) {
        let live = self.applications.get_mut(&id.application).expect("it is live");
        let (ask, progress) = (&live.application.asks[id.index], &mut live.progress[id.index]);
        if ask.waiting == 0 {
            return;
        }
        let kind = Arc::new(Kind {
            share: progress.share,
            account: progress.account,
            booking: live.application.booking,
            size: ask.request.resources.clone(),
            least: ask.least(),
            needs_agent: ask.request.command.is_some(),
            strict: ask.request.is_strict(),
            hosts: ask.request.hosts.clone(),
            racks: ask.request.racks.clone(),
        });
        self.queues.count_waiting(progress.account, 1);
        self.lines.entry(kind.clone()).or_default().insert(live.turn);
        live.waiting.entry(kind.clone()).or_default().insert(id.index);
        progress.kind = Some(kind);
    }

    pub(super) fn leave_line(&mut self, id: AskId) {
        let live = self.applications.get_mut(&id.application).expect("it is live");
        let progress = &mut live.progress[id.index];
        let Some(kind) = progress.kind.take() else { return };
        progress.waits = Default::default();
        self.queues.count_waiting(progress.account, -1);
        if remove(&mut live.waiting, &kind, &id.index) {
            remove(&mut self.lines, &kind, &live.turn);
        }
    }

    /// Moves an application to the place that its holdings give it.
    pub(super) fn retake_turn(&mut self, id: ApplicationId) {
        let live = self.applications.get_mut(&id).expect("it is live");
        let share = &self.queues.shares[self.queues.accounts[live.account].share];
        if share.settings.order == Order::Fair {
            let whole = &self.queues.partitions[share.partition].potential;
            let turn = Turn { share: live.used.dominant_share(whole).to_bits(), ..live.turn };
            for kind in live.waiting.keys() {
                let line = self.lines.get_mut(kind).expect("it waits there");
                line.remove(&live.turn);
                line.insert(turn);
            }
            live.turn = turn;
        }
    }
}

/// Takes a member out of one of a map's sets. Returns whether that emptied the set, which then
/// goes.
fn remove<T: Ord>(sets: &mut BTreeMap<Arc<Kind>, BTreeSet<T>>, kind: &Kind, member: &T) -> bool {
    let emptied = sets.get_mut(kind).is_some_and(|set| set.remove(member) && set.is_empty());
    if emptied {
        sets.remove(kind);
    }
    if sets.is_empty() {
        // An emptied map keeps its root, which is most of a running application's memory.
        sets.clear();
    }
    emptied
}
