//! Checks the sums that the state keeps up against the containers that they are sums of.

use std::collections::BTreeMap;

use super::state::ClusterState;
use crate::model::Resources;

/// Each difference, in words. There is none unless the scheduler has a bug.
pub(super) fn mismatches(state: &ClusterState) -> Vec<String> {
    let (queues, mut found) = (state.queues(), Vec::new());
    let mut compare = |kind: &str, name: &dyn std::fmt::Debug, kept: &Resources, sum: Resources| {
        if *kept != sum {
            found.push(format!("{kind} {name:?} counts {kept}, and its containers have {sum}"));
        }
    };
    let (mut by_node, mut by_account, mut by_queue) =
        (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for live in state.applications().iter() {
        let own = || state.containers_of(live.application.id);
        for container in own() {
            add(&mut by_node, container.node, container.size());
            add(&mut by_account, container.account, container.size());
            let lineage = queues.lineage(queues[container.account].queue);
            lineage.for_each(|queue| add(&mut by_queue, queue, container.size()));
        }
        let sum = own().map(|container| container.size()).sum();
        compare("application", &live.application.id.0, &live.used, sum);
    }
    for (id, account) in queues.accounts() {
        compare("user", &account.user, &account.used, by_account.remove(&id).unwrap_or_default());
    }
    for (id, queue) in queues.iter() {
        compare("queue", &queue.name, &queue.used, by_queue.remove(&id).unwrap_or_default());
    }
    for (id, node) in state.nodes().iter() {
        compare("node", &node.name, &node.used, by_node.remove(&id).unwrap_or_default());
    }
    let overfilled = state.nodes().iter().filter(|(_, node)| !node.used.fits_in(node.capacity()));
    found.extend(overfilled.map(|(_, node)| format!("node {:?} is overfilled", node.name)));
    found
}

fn add<K: Ord>(sums: &mut BTreeMap<K, Resources>, key: K, size: &Resources) {
    let sum = sums.entry(key).or_default();
    *sum = sum.plus(size);
}
