//! Takes a queue's guarantee back from those that borrowed it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::holds::{Hold, Slot};
use super::lines::Turn;
use super::offer::Wait;
use super::preemption::Cause;
use super::queues::ShareIx;
use super::victims::Survey;
use super::{AskId, Order, Rises, Scheduler};
use crate::model::Resources;
use crate::model::time::SECOND;

/// The most kinds of ask that one round clears room for, since each may take a look at every node.
const KINDS: usize = 200;

impl Scheduler {
    /// How many more of an ask's containers are within its queue's guarantee and its user's limit.
    pub(super) fn owed_by_queue(&self, id: AskId) -> u64 {
        let (ask, progress) = self.ask_of(id);
        let share = &self.queues.shares[progress.share];
        let room = share.guaranteed.minus(&share.used.plus(&share.promised));
        let allowed =
            self.queues.user_allowance(progress.account, &ask.request.resources, ask.least());
        let owed = self.fitting_unpromised(id, &room).min(allowed);
        if owed < ask.least() { 0 } else { owed }
    }

    /// Gives notice to borrowers, for each leaf that has been starved for the timeout.
    pub(super) fn clear_for_starved(&mut self, starved: BTreeSet<ShareIx>, rises: Rises) {
        let (now, timeout) = (self.now, self.cluster.timing.starvation_timeout.0);
        let before = std::mem::take(&mut self.starved_ms);
        for share in
            starved.into_iter().filter(|share| self.has_borrowers(*share)).collect::<Vec<_>>()
        {
            let mut since = before.get(&share).copied().unwrap_or(now);
            if now >= since + timeout {
                // A survey visits every container, so it is never repeated at once.
                let pause = if self.clear_for(share, rises) { SECOND } else { timeout.max(SECOND) };
                since = now + pause - timeout;
            }
            self.starved_ms.insert(share, since);
            self.pass_at(since + timeout);
        }
    }

    /// Whether another leaf of the partition is over its guarantee, or holds room to go over it.
    fn has_borrowers(&self, starved: ShareIx) -> bool {
        (0..self.queues.shares.len())
            .any(|at| self.queues.shares[at].is_leaf && self.borrows_beside(at, starved))
    }

    fn borrows_beside(&self, at: ShareIx, starved: ShareIx) -> bool {
        let share = &self.queues.shares[at];
        at != starved
            && share.partition == self.queues.shares[starved].partition
            && !share.used.plus(&share.held).fits_in(&share.guaranteed)
    }

    /// Returns whether it found any room to clear.
    fn clear_for(&mut self, share: ShareIx, rises: Rises) -> bool {
        let quotas = self.quotas(share, rises);
        let in_the_way = |((at, _), hold): (&Slot, &Hold)| {
            (*at == share || self.borrows_beside(*at, share)).then_some(hold.ask)
        };
        let asks: Vec<_> = self.holds.iter().filter_map(in_the_way).collect();
        if !asks.is_empty() {
            self.drop_holds_of(|ask| asks.contains(&ask));
            self.reconsider();
        }

        let mut survey = Survey::new(self, self.now + self.cluster.timing.preemption_grace.0);
        // For each kind so far, whether it may be worth another look.
        let (mut kinds, mut found) = (BTreeMap::new(), 0);
        for (id, quota) in quotas {
            let (kind, count) = (self.ask_of(id).1.kind.clone(), self.owed_by_queue(id).min(quota));
            if count > 0 && kinds.get(&kind).copied().unwrap_or(kinds.len() < KINDS) {
                let cleared = self.clear(&mut survey, id, Cause::Starved, count);
                kinds.insert(kind, cleared > 0);
                found += cleared;
            }
        }
        found > 0
    }

    /// Shares out what is left of a leaf's guarantee as the pass would, if the room were there.
    fn quotas(&self, leaf: ShareIx, rises: Rises) -> Vec<(AskId, u64)> {
        let share = &self.queues.shares[leaf];
        let whole = &self.queues.partitions[share.partition].potential;
        let lacks_room = |id: &AskId| {
            matches!(
                self.offer(*id, 1, rises),
                Err(Wait::NoRoom | Wait::QueueLimit(_) | Wait::Preemption)
            )
        };
        let lines = self
            .lines
            .keys()
            .filter(|kind| kind.share == leaf && self.line(kind).take(1).any(|id| lacks_room(&id)));
        let mut waiting = BTreeMap::<Turn, Vec<AskId>>::new();
        for id in lines.flat_map(|kind| self.line(kind)).filter(|id| self.owed_by_queue(*id) > 0) {
            waiting.entry(self.applications[&id.application].turn).or_default().push(id);
        }
        let entry = |(turn, mut asks): (Turn, Vec<AskId>)| {
            asks.sort_by_key(|id| Reverse(id.index));
            Reverse((turn, asks, self.applications[&turn.application].used.clone()))
        };
        let mut turns: BinaryHeap<_> = waiting.into_iter().map(entry).collect();

        let mut room = share.guaranteed.minus(&share.used.plus(&share.promised));
        let (mut order, mut quotas) = (Vec::new(), BTreeMap::<AskId, u64>::new());
        let mut by_user = BTreeMap::<_, Resources>::new();
        while let Some(Reverse((mut turn, mut asks, mut used))) = turns.pop() {
            let Some(&id) = asks.last() else { continue };
            let (ask, progress) = self.ask_of(id);
            let (size, given) = (&ask.request.resources, quotas.entry(id).or_default());
            let own = by_user.entry(progress.account).or_default();
            let allowed = self.queues.user_allowance(progress.account, size, ask.least());
            let allowed = size.count_in(&size.map(|each| each.saturating_mul(allowed)).minus(own));
            let mut count =
                size.count_in(&room).min(allowed).min(ask.waiting - progress.promised - *given);
            if count < ask.least() {
                asks.pop();
            } else {
                count = if share.settings.order == Order::Fair { ask.least() } else { count };
                order.extend((*given == 0).then_some(id));
                let amount = size.map(|each| each * count);
                (*given, *own, room, used) =
                    (*given + count, own.plus(&amount), room.minus(&amount), used.plus(&amount));
                if share.settings.order == Order::Fair {
                    turn.share = used.dominant_share(whole).to_bits();
                }
            }
            turns.push(Reverse((turn, asks, used)));
        }
        order.into_iter().map(|id| (id, quotas[&id])).collect()
    }
}
