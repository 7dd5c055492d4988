//! Finds the first of many nodes with room for a container, without looking at each.

use std::ops::Range;

use crate::model::{Amount, Resources};

/// A binary tree in an array. Each entry has the most room of each resource on any node below it,
/// so a search passes over every subtree that is short of something.
#[derive(Debug, Default)]
pub(super) struct FitTree(Vec<Resources>);

impl FitTree {
    pub fn new(rooms: impl ExactSizeIterator<Item = Resources>) -> Self {
        let leaves = rooms.len().next_power_of_two();
        let mut tree = vec![Resources::default(); leaves];
        tree.extend(rooms);
        tree.resize(2 * leaves, Resources::default());
        for at in (1..leaves).rev() {
            tree[at] = tree[2 * at].upper(&tree[2 * at + 1]);
        }
        Self(tree)
    }

    pub fn get(&self, position: usize) -> &Resources {
        &self.0[self.leaves() + position]
    }

    pub fn set(&mut self, position: usize, mut room: Resources) {
        let mut at = self.leaves() + position;
        while at > 0 && self.0[at] != room {
            let above = room.upper(&self.0[at ^ 1]);
            self.0[at] = std::mem::replace(&mut room, above);
            at /= 2;
        }
    }

    /// The positions within `range` that have room for `size`, in order.
    pub fn fitting(&self, range: Range<usize>, size: &Resources) -> impl Iterator<Item = usize> {
        let mut rest = range;
        std::iter::from_fn(move || {
            let found = self.first(1, 0..self.leaves(), &rest, size)?;
            rest.start = found + 1;
            Some(found)
        })
    }

    fn leaves(&self) -> usize {
        self.0.len() / 2
    }

    fn first(
        &self,
        at: usize,
        below: Range<usize>,
        range: &Range<usize>,
        size: &Resources,
    ) -> Option<usize> {
        if below.start.max(range.start) >= below.end.min(range.end) || !size.fits_in(&self.0[at]) {
            return None;
        } else if below.len() == 1 {
            return Some(below.start);
        }
        let middle = below.start.midpoint(below.end);
        (self.first(2 * at, below.start..middle, range, size))
            .or_else(|| self.first(2 * at + 1, middle..below.end, range, size))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn amounts() -> impl Strategy<Value = Resources> {
        (1..6u64, 1..6u64).prop_map(|(memory, cores)| Resources::new(memory, cores))
    }

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn the_tree_finds_what_a_scan_finds(
            mut rooms in prop::collection::vec(amounts(), 1..20),
            changes in prop::collection::vec((0..20usize, 0..20usize, amounts(), amounts()), 1..20),
        ) {
            let mut tree = FitTree::new(rooms.iter().cloned());
            for (at, from, room, size) in changes {
                let (at, range) = (at % rooms.len(), from..rooms.len());
                rooms[at] = room.clone();
                tree.set(at, room);
                let scanned: Vec<_> = range.clone().filter(|at| size.fits_in(&rooms[*at])).collect();
                prop_assert_eq!(tree.fitting(range, &size).collect::<Vec<_>>(), scanned);
            }
        }
    }
}
