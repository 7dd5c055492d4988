//! Takes a queue's guarantee back from those that borrowed it.

use super::allocation::Starved;
use super::holds::Hold;
use super::offer::total;
use super::preemption::Cause;
use super::queues::ShareIx;
use super::victims::Survey;
use super::{AskId, Scheduler};
use crate::model::Resources;
use crate::model::time::SECOND;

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
    pub(super) fn clear_for_starved(&mut self, starved: Starved) {
        let (now, timing) = (self.now, self.cluster.timing);
        let before = std::mem::take(&mut self.starved_ms);
        for (share, lines) in starved {
            let mut since = before.get(&share).copied().unwrap_or(now);
            if now >= since + timing.starvation_timeout.0 {
                self.drop_holds_in_the_way(share);
                let mut survey = Survey::new(self, now + timing.preemption_grace.0);

                for kind in lines {
                    for id in self.line(&kind).collect::<Vec<_>>() {
                        let owed = self.owed_by_queue(id);
                        let promised = self.ask_of(id).1.promised;
                        if self.clear(&mut survey, id, Cause::Starved, owed) + promised == 0 {
                            break;
                        }
                    }
                }
                // A survey visits every container, so one that fell short is not repeated at once.
                since = now + (SECOND - timing.starvation_timeout.0).max(0);
            }
            self.starved_ms.insert(share, since);
            self.pass_at(since + timing.starvation_timeout.0);
        }
    }

    /// Another queue's hold gives way if it is for borrowed room. The starved queue's own does only
    /// if there are borrowers to take from, or its small asks would just overtake its large one.
    fn drop_holds_in_the_way(&mut self, starved: ShareIx) {
        let shares = &self.queues.shares;
        let rival =
            |at: ShareIx| at != starved && shares[at].partition == shares[starved].partition;
        let borrows =
            |at: ShareIx, more| !shares[at].used.plus(&more).fits_in(&shares[at].guaranteed);
        let in_the_way = |(at, hold): (&ShareIx, &Hold)| {
            let size = &self.ask_of(hold.ask).0.request.resources;
            let unwanted = match *at == starved {
                true => (0..shares.len())
                    .any(|at| shares[at].is_leaf && rival(at) && borrows(at, Resources::default())),
                false => rival(*at) && borrows(*at, size.map(|amount| amount * total(&hold.spots))),
            };
            unwanted.then_some(hold.ask)
        };
        let asks: Vec<_> = self.holds.iter().filter_map(in_the_way).collect();
        if !asks.is_empty() {
            self.drop_holds(|ask, _| asks.contains(&ask));
            self.reconsider();
        }
    }
}
