//! One scheduling pass: reserved work first, up to what is booked, and then everything else.

use std::collections::BTreeMap;

use super::{Application, Container, Event, Exit, Request, Scheduler};
use crate::model::{ApplicationId, Millis, ReservationId, Resources};

/// What an open reservation promises its applications.
#[derive(Clone, Debug)]
pub(crate) struct Guarantee {
    /// Its skyline at this moment, which is zero before its start.
    pub now: Resources,
    pub peak: Resources,
}

pub(crate) type Guarantees = BTreeMap<ReservationId, Guarantee>;

impl Scheduler {
    /// Starts every waiting container that may start. Applications of a reservation that is not
    /// among the `guarantees` are ordinary work.
    pub fn allocate(&mut self, now: Millis, guarantees: &Guarantees) {
        if !guarantees.is_empty() {
            self.serve_reserved(now, guarantees);
        }
        self.serve_unreserved(now, guarantees);
        self.waiting.retain(|(_, id)| self.applications[id].application.waiting() > 0);
    }

    fn serve_reserved(&mut self, now: Millis, guarantees: &Guarantees) {
        for (id, index) in self.open_asks() {
            let application = &self.applications[&id].application;
            let ask = &application.asks[index];
            let Some(reservation) = covering(application, &ask.request, guarantees) else {
                continue;
            };
            let room = guarantees[&reservation].now.minus(&self.reserved[&reservation].1);
            let wanted = ask.waiting.min(ask.request.resources.count_in(&room));
            if ask.request.gang && wanted < ask.waiting {
                continue;
            }
            for victim in self.victims(&ask.request, wanted, guarantees) {
                self.end(victim, now, Exit::Preempted);
            }
            self.try_start(id, index, wanted, now);
        }
    }

    fn serve_unreserved(&mut self, now: Millis, guarantees: &Guarantees) {
        // Room only shrinks during this loop, so each size remembers the fewest containers that
        // found none, and no request for as many looks again.
        let mut hopeless = BTreeMap::new();
        for (id, index) in self.open_asks() {
            let application = &self.applications[&id].application;
            let (request, wanted) =
                (&application.asks[index].request, application.asks[index].waiting);
            let least = if request.gang { wanted } else { 1 };
            if hopeless.get(&request.resources).is_some_and(|fewest| least >= *fewest)
                || covering(application, request, guarantees).is_some()
            {
                continue;
            }
            let unconstrained = request.relax_locality != Some(false);
            let size = request.resources.clone();
            if self.try_start(id, index, wanted, now) < wanted && unconstrained {
                hopeless.insert(size, least);
            }
        }
    }

    /// Each ask with containers waiting, by priority and then in the order of submission.
    fn open_asks(&self) -> Vec<(ApplicationId, usize)> {
        let asks = self.waiting.iter().flat_map(|(_, id)| {
            let asks = self.applications[id].application.asks.iter().enumerate();
            asks.filter(|(_, ask)| ask.waiting > 0).map(|(index, _)| (*id, index))
        });
        asks.collect()
    }

    /// Starts up to `wanted` containers, all or none for a gang, and returns how many.
    fn try_start(&mut self, id: ApplicationId, index: usize, wanted: u64, now: Millis) -> u64 {
        let request = &self.applications[&id].application.asks[index].request;
        let nodes = self.nodes.find_room(request, wanted);
        let count = nodes.len() as u64;
        if count == 0 || (request.gang && count < wanted) {
            return 0;
        }
        let size = request.resources.clone();

        let application = &mut self.live(id).application;
        application.asks[index].waiting -= count;
        match application.start_ms {
            Some(start) if now > start.max(application.asks[index].asked_ms) => {
                self.mark_throttled(id)
            }
            Some(_) => {}
            None => {
                application.start_ms = Some(now);
                let started = application.clone();
                self.events.push(Event::Application(started));
            }
        }
        for node in nodes {
            self.nodes.take(&node, &size);
            self.last_container.0 += 1;
            let container = Container {
                id: self.last_container,
                application: id,
                ask: index,
                node,
                resources: size.clone(),
                start_ms: now,
            };
            self.events.push(Event::Started(container.clone()));
            self.track(container);
        }
        count
    }
}

/// The reservation that a request is served from. A container or gang that outgrew the booking's
/// peak would wait in it for nothing, so it competes as ordinary work.
fn covering(
    application: &Application,
    request: &Request,
    guarantees: &Guarantees,
) -> Option<ReservationId> {
    let reservation = application.reservation?;
    request.least()?.fits_in(&guarantees.get(&reservation)?.peak).then_some(reservation)
}
