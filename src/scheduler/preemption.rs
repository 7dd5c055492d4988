//! Chooses the containers that make way for reserved work.

use std::collections::{BTreeMap, BTreeSet};

use super::{Container, Guarantees, Request, Scheduler};
use crate::model::{ContainerId, Resources};

impl Scheduler {
    /// The containers to end so that `wanted` of `request` fit, or as many of them as can.
    ///
    /// The youngest go first, since they lose the least work. None is taken unless that makes room
    /// for a whole container, or for a whole gang.
    pub(super) fn victims(
        &self,
        request: &Request,
        wanted: u64,
        guarantees: &Guarantees,
    ) -> BTreeSet<ContainerId> {
        let size = &request.resources;
        let mut missing = wanted - self.nodes.find_room(request, wanted).len() as u64;
        if missing == 0 {
            return BTreeSet::new();
        }
        // For each node: the room left once it is filled, and who else could leave it.
        let mut nodes: BTreeMap<&str, (Resources, Vec<&Container>)> =
            (self.nodes.candidates(request))
                .map(|node| (node.name.as_str(), (leftover(&node.free, size), Vec::new())))
                .collect();
        let mut victims = Vec::new();
        for container in self.unguaranteed(guarantees) {
            let Some((room, leaving)) = nodes.get_mut(container.node.as_str()) else { continue };
            *room = room.plus(&container.resources);
            leaving.push(container);
            if !size.fits_in(room) {
                continue;
            }
            let gained = size.count_in(room).min(missing);
            for candidate in std::mem::take(leaving) {
                let without = room.minus(&candidate.resources);
                if candidate.resources.fits_in(room) && size.count_in(&without) >= gained {
                    *room = without;
                    leaving.push(candidate);
                } else {
                    victims.push(candidate);
                }
            }
            // Those spared stay on offer, so their room counts towards the next container.
            *room = leaving.iter().fold(leftover(room, size), |room, c| room.plus(&c.resources));
            missing -= gained;
            if missing == 0 {
                break;
            }
        }
        if request.gang && missing > 0 {
            return BTreeSet::new();
        }
        self.with_their_gangs(&victims)
    }

    /// Containers that no reservation covers at this moment, youngest first.
    fn unguaranteed<'a>(
        &'a self,
        guarantees: &'a Guarantees,
    ) -> impl Iterator<Item = &'a Container> {
        let mut reserved = self.reserved.clone();
        self.containers.values().rev().filter(move |container| {
            let reservation = self.applications[&container.application].application.reservation;
            let covered =
                reservation.and_then(|id| Some((guarantees.get(&id)?, reserved.get_mut(&id)?)));
            let Some((guarantee, (_, held))) = covered else { return true };
            let over = !held.fits_in(&guarantee.now);
            if over {
                *held = held.minus(&container.resources);
            }
            over
        })
    }

    fn with_their_gangs(&self, victims: &[&Container]) -> BTreeSet<ContainerId> {
        let gangs: BTreeSet<_> = (victims.iter().filter(|victim| self.request(victim).gang))
            .map(|victim| (victim.application, victim.ask))
            .collect();
        let members = gangs.into_iter().flat_map(|(application, ask)| {
            let held = self.applications[&application].containers.iter().copied();
            held.filter(move |id| self.containers[id].ask == ask)
        });
        members.chain(victims.iter().map(|victim| victim.id)).collect()
    }
}

/// What remains of `room` after as many containers of `size` as fit.
fn leftover(room: &Resources, size: &Resources) -> Resources {
    room.minus(&size.times(size.count_in(room)).unwrap_or_default())
}
