//! Whether the containers that are booked at one time fit on the nodes, and not only in their sum.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::Shape;
use super::load::Load;
use crate::model::{Millis, Resources, StepFunction};

/// How many there are of each size, of nodes or of containers.
pub(super) type Counts = BTreeMap<Resources, u64>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Packing {
    pub nodes: Counts,
    /// How many nodes of each size are under maintenance.
    pub away: BTreeMap<Resources, StepFunction<u64>>,
    pub total: Resources,
    booked: BTreeMap<Resources, Load<u64>>,
}

/// A time at which some containers find no node.
pub(super) struct PackingConflict {
    pub when: Range<Millis>,
    pub size: Resources,
    pub unplaced: u64,
}

impl Packing {
    pub fn apply_load(&mut self, shape: &Shape, start: Millis, oldest_kept: Millis, add: bool) {
        for containers in &shape.containers {
            let load = self.booked.entry(containers.size.clone()).or_default();
            load.apply_load(&containers.counts, start, oldest_kept, add);
            if load.is_empty() {
                self.booked.remove(&containers.size);
            }
        }
    }

    pub fn forget_before(&mut self, oldest_kept: Millis) {
        self.booked.values_mut().for_each(|load| load.forget_before(oldest_kept));
        self.booked.retain(|_, load| !load.is_empty());
    }

    /// The first part of a shape, from `from` on, that does not pack beside what is booked, with
    /// the shape's own containers at that time.
    pub fn first_conflict(
        &self,
        shape: &Shape,
        start: Millis,
        from: Millis,
    ) -> Option<(PackingConflict, Counts)> {
        let most = |when: &Range<Millis>| -> Counts {
            let own = when.start - start..when.end - start;
            shape
                .containers
                .iter()
                .map(|c| (c.size.clone(), c.counts.window_max(own.clone())))
                .collect()
        };
        let whole = from.max(start)..start + shape.length();
        if shape.containers.is_empty()
            || whole.is_empty()
            || self.unplaced(&whole, &most(&whole)).is_none()
        {
            return None;
        }
        let points =
            shape.containers.iter().flat_map(|c| c.counts.points()).map(|(at, _)| start + at);
        edges(&whole, points).windows(2).find_map(|pair| {
            let own = Some(most(&(pair[0]..pair[1])))
                .filter(|own| own.values().any(|count| *count > 0))?;
            Some((self.first_conflicts(pair[0]..pair[1], &own, 1).pop()?, own))
        })
    }

    /// The times within `window` at which what is booked, with `more`, does not pack.
    pub fn conflicts(&self, window: Range<Millis>, more: &Counts) -> Vec<PackingConflict> {
        self.first_conflicts(window, more, usize::MAX)
    }

    /// The first time within `window` at which what is booked does not pack.
    pub fn first_unpacked(&self, window: Range<Millis>) -> Option<Range<Millis>> {
        self.first_conflicts(window, &Counts::new(), 1).pop().map(|conflict| conflict.when)
    }

    fn first_conflicts(
        &self,
        window: Range<Millis>,
        more: &Counts,
        most: usize,
    ) -> Vec<PackingConflict> {
        let mut found = Vec::new();
        if self.unplaced(&window, more).is_some() {
            let booked = self
                .booked
                .values()
                .flat_map(|load| load.changes(window.clone()))
                .map(|(at, _)| *at);
            let away = self.away.values().flat_map(StepFunction::points).map(|(at, _)| *at);
            self.search(&edges(&window, booked.chain(away)), more, most, &mut found);
        }
        found
    }

    /// A stretch whose peaks pack together needs no closer look, so most are dismissed whole.
    fn search(
        &self,
        edges: &[Millis],
        more: &Counts,
        most: usize,
        found: &mut Vec<PackingConflict>,
    ) {
        if found.len() == most {
            return;
        }
        let when = edges[0]..edges[edges.len() - 1];
        match self.unplaced(&when, more) {
            None => {}
            Some((size, unplaced)) if edges.len() <= 2 => {
                found.push(PackingConflict { when, size, unplaced })
            }
            Some(_) => {
                self.search(&edges[..=edges.len() / 2], more, most, found);
                self.search(&edges[edges.len() / 2..], more, most, found);
            }
        }
    }

    /// Packs the most that there is of each size within `when`: largest first, each on the first
    /// node with room. Equal nodes are handled together. Returns the first that are left over.
    fn unplaced(&self, when: &Range<Millis>, more: &Counts) -> Option<(Resources, u64)> {
        let booked = self.booked.iter().map(|(size, load)| (size, load.max(when.clone())));
        let mut containers: Vec<_> =
            booked.chain(more.iter().map(|(size, count)| (size, *count))).collect();
        containers.retain(|(_, count)| *count > 0);
        containers
            .sort_by_key(|(size, _)| (Reverse(size.dominant_share(&self.total).to_bits()), *size));

        let present = |(size, count): (&Resources, &u64)| {
            let away = self.away.get(size).map_or(0, |away| away.window_max(when.clone()));
            (size.clone(), count - away)
        };
        let mut rooms: Vec<_> = self.nodes.iter().map(present).collect();
        for equal in containers.chunk_by(|a, b| a.0 == b.0) {
            let (size, mut left) = (equal[0].0, equal.iter().map(|(_, count)| count).sum::<u64>());
            let mut at = 0;
            while left > 0 {
                let Some((room, nodes)) = rooms.get_mut(at) else {
                    return Some((size.clone(), left));
                };
                let each = size.count_in(room).min(left);
                let filled = left.checked_div(each).unwrap_or(0).min(*nodes);
                if filled > 0 {
                    let rest = room.minus(&size.map(|amount| amount * each));
                    (*nodes, left) = (*nodes - filled, left - filled * each);
                    rooms.insert(at, (rest, filled));
                }
                at += 1;
            }
        }
        None
    }
}

/// The ends of `window` and the `times` between them, in order.
fn edges(window: &Range<Millis>, times: impl Iterator<Item = Millis>) -> Vec<Millis> {
    let mut edges: Vec<_> =
        times.filter(|at| window.contains(at)).chain([window.start, window.end]).collect();
    edges.sort_unstable();
    edges.dedup();
    edges
}
