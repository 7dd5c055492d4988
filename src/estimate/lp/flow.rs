//! Solves the LP as the dual of a minimum-cost flow, with the network simplex method.
//!
//! Every constraint of the LP is a difference of two variables, so they are node potentials:
//!
//! - Time node j, for j in `0..=K`, has potential `X[j]`. Node K is the sink, at zero.
//! - Run i has potential `-debt[i]`. It supplies `1 - alpha`, and has an arc to each time node j
//!   that costs `-S[i][j]`.
//! - The arc from time k to k + 1 has a convex cost. A unit costs the ladder's lowest level at
//!   first, and the next level up each time the flow passes one of the ladder's slopes.
//!
//! A spanning tree fixes the potentials: across a tree arc they differ by its cost. Any other arc
//! rests at a kink of its cost, which for a run's arc means no flow. A pivot finds an arc whose
//! cycle gains, and pushes flow round it past as many kinks as still pay. These long steps are
//! what a general solver lacks: it would pivot once for each of the N x K kinks.
//!
//! Flows are integers on a coarse grid, and each node supplies one extra fine unit. A tree arc
//! carries the fine units of the subtree behind it, so it never rests on a kink. Every pivot thus
//! lowers the cost strictly, which rules out cycling and breaks ties the same way every time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::LinearProgram;

type Flow = i128;

/// The grid's spacing in fine units: more than there can be nodes.
const GRID: Flow = 1 << 32;

fn on_grid(amount: f64) -> Flow {
    (amount * (1u64 << 60) as f64) as Flow * GRID
}

#[derive(Clone, Copy, Debug)]
struct Arc {
    /// A time node, for the arc to the next one, or a run's node.
    from: usize,
    to: usize,
    flow: Flow,
    /// The ladder level that a time arc's flow is in or, off the tree, at the top of.
    rung: usize,
}

/// An arc of a cycle, and whether the push follows its direction.
#[derive(Clone, Copy, Debug)]
struct Leg {
    arc: usize,
    forward: bool,
}

struct Network {
    sink: usize,
    levels: Vec<Vec<u64>>,
    /// For each time arc, the flows at which its cost rises to the next level.
    kinks: Vec<Vec<Flow>>,
    remaining: Vec<Vec<i64>>,
    tree: Vec<Arc>,
    /// The time arcs that are not in the tree.
    resting: Vec<Arc>,
    potential: Vec<i64>,
    /// For each node, its depth and the tree arc towards the sink.
    above: Vec<(usize, usize)>,
    /// The run at which the search for a gain goes on.
    next_run: usize,
}

pub(super) fn solve(program: &LinearProgram) -> Vec<u64> {
    let mut network = Network::new(program);
    loop {
        network.hang_tree();
        let Some((gain, arc, forward)) = network.take_entering() else { break };
        network.pivot(gain, arc, forward);
    }
    network.potential[..=network.sink].windows(2).map(|x| (x[0] - x[1]) as u64).collect()
}

impl Network {
    /// Starts with every run sending its supply straight to the sink.
    fn new(program: &LinearProgram) -> Self {
        let (sink, runs) = (program.intervals(), program.demand.len());
        let (levels, kinks): (Vec<_>, Vec<Vec<_>>) = (program.ladders().into_iter())
            .map(|ladder| (ladder.levels, ladder.slopes.into_iter().map(on_grid).collect()))
            .unzip();
        let times = (0..sink).map(|k| {
            let flow = k as Flow + 1;
            Arc { from: k, to: k + 1, flow, rung: kinks[k].partition_point(|kink| *kink < flow) }
        });
        let flow = on_grid(1.0 - program.alpha) + 1;
        let supplies = (0..runs).map(|run| Arc { from: sink + 1 + run, to: sink, flow, rung: 0 });
        Self {
            sink,
            tree: times.chain(supplies).collect(),
            levels,
            kinks,
            remaining: program.remaining(),
            resting: Vec::new(),
            potential: vec![0; sink + 1 + runs],
            above: vec![(0, 0); sink + 1 + runs],
            next_run: 0,
        }
    }

    fn cost(&self, arc: &Arc) -> i64 {
        match arc.from.checked_sub(self.sink + 1) {
            Some(run) => -self.remaining[run][arc.to],
            None => self.levels[arc.from][arc.rung] as i64,
        }
    }

    /// Derives `potential` and `above` from the tree, by peeling leaves and putting them back.
    fn hang_tree(&mut self) {
        // The XOR of a node's remaining arcs is its only arc once it has become a leaf.
        let mut links = vec![(0, 0); self.potential.len()];
        for (index, arc) in self.tree.iter().enumerate() {
            for node in [arc.from, arc.to] {
                links[node] = (links[node].0 + 1, links[node].1 ^ index);
            }
        }
        let mut peeled = Vec::with_capacity(self.tree.len());
        for mut node in 0..links.len() {
            while node != self.sink && links[node].0 == 1 {
                let index = links[node].1;
                let parent = self.tree[index].from + self.tree[index].to - node;
                peeled.push((node, index, parent));
                links[node].0 = 0;
                links[parent] = (links[parent].0 - 1, links[parent].1 ^ index);
                node = parent;
            }
        }
        for (node, index, parent) in peeled.into_iter().rev() {
            let arc = &self.tree[index];
            let rise = if arc.from == node { self.cost(arc) } else { -self.cost(arc) };
            self.potential[node] = self.potential[parent] + rise;
            self.above[node] = (self.above[parent].0 + 1, index);
        }
    }

    /// An arc off the tree whose cycle gains, with the gain per unit and the direction to push.
    fn take_entering(&mut self) -> Option<(i64, Arc, bool)> {
        let moves = self.resting.iter().enumerate().flat_map(|(index, arc)| {
            let level = self.potential[arc.from] - self.potential[arc.to];
            let ladder = &self.levels[arc.from][arc.rung..];
            [(level - ladder[1] as i64, index, true), (ladder[0] as i64 - level, index, false)]
        });
        if let Some((gain, index, forward)) = moves.max().filter(|(gain, ..)| *gain > 0) {
            let mut arc = self.resting.swap_remove(index);
            arc.rung += usize::from(forward);
            return Some((gain, arc, forward));
        }
        for _ in 0..self.remaining.len() {
            let run = self.next_run;
            self.next_run = (run + 1) % self.remaining.len();
            let from = self.sink + 1 + run;
            let debts = self.remaining[run].iter().zip(&self.potential).map(|(s, x)| s - x);
            let (to, debt) = debts.enumerate().max_by_key(|(_, debt)| *debt)?;
            let gain = debt + self.potential[from];
            if gain > 0 {
                return Some((gain, Arc { from, to, flow: 0, rung: 0 }, true));
            }
        }
        None
    }

    /// The cycle that the newest arc closes, in the direction of the push.
    fn cycle(&self, forward: bool) -> Vec<Leg> {
        let entering = self.tree.len() - 1;
        let Arc { from, to, .. } = self.tree[entering];
        let mut legs = vec![Leg { arc: entering, forward }];
        // The push climbs the tree from its head, and comes down it to its tail.
        let (mut head, mut tail) = if forward { (to, from) } else { (from, to) };
        while head != tail {
            let climbing = self.above[head].0 >= self.above[tail].0;
            let node = if climbing { &mut head } else { &mut tail };
            let index = self.above[*node].1;
            let arc = &self.tree[index];
            legs.push(Leg { arc: index, forward: (arc.from == *node) == climbing });
            *node = arc.from + arc.to - *node;
        }
        legs
    }

    /// The push at which a leg meets its next kink, and the gain per unit that passing it costs.
    fn next_kink(&self, leg: Leg) -> Option<(Flow, i64)> {
        let arc = &self.tree[leg.arc];
        if arc.from > self.sink {
            return (!leg.forward).then_some((arc.flow, i64::MAX));
        }
        let kink = if leg.forward { arc.rung } else { arc.rung.checked_sub(1)? };
        let push = (self.kinks[arc.from].get(kink)? - arc.flow).abs();
        let levels = &self.levels[arc.from];
        Some((push, (levels[kink + 1] - levels[kink]) as i64))
    }

    /// Pushes flow round the cycle until the gain is spent. The arc that spends it leaves the tree.
    fn pivot(&mut self, mut gain: i64, entering: Arc, forward: bool) {
        self.tree.push(entering);
        let legs = self.cycle(forward);
        let ahead = |network: &Self, index: usize| {
            network.next_kink(legs[index]).map(|(push, loss)| Reverse((push, loss, index)))
        };
        let mut kinks: BinaryHeap<_> = (0..legs.len()).filter_map(|leg| ahead(self, leg)).collect();
        let (push, leaving) = loop {
            let Reverse((push, loss, index)) =
                kinks.pop().expect("the LP is feasible, so no cycle gains for ever");
            let leg = legs[index];
            if loss >= gain {
                break (push, leg);
            }
            gain -= loss;
            let arc = &mut self.tree[leg.arc];
            arc.rung = if leg.forward { arc.rung + 1 } else { arc.rung - 1 };
            kinks.extend(ahead(self, index));
        };
        for leg in &legs {
            self.tree[leg.arc].flow += if leg.forward { push } else { -push };
        }
        let arc = self.tree.swap_remove(leaving.arc);
        if arc.from < self.sink {
            self.resting.push(Arc { rung: arc.rung - usize::from(!leaving.forward), ..arc });
        }
    }
}
