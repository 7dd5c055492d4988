//! The plans of the queues that share some nodes, and every limit on what they may hold.

use std::collections::BTreeMap;
use std::ops::Range;

use super::load::Load;
use super::no_room::NoPlace;
use super::packing::{Packing, PackingConflict};
use super::placement::{Placeable, Placed};
use super::pooling::{Pool, without};
use super::{Definition, Demand, Limit, Placement, Shape, Shortfall, average};
use crate::model::time::{Duration, SECOND};
use crate::model::{Amount, BookingLimits, Millis, Resources, Skyline, StepFunction};

/// How often a search starts again after finding room whose containers do not pack.
const REPACKINGS: usize = 16;

/// In how many steps a search moves past one window of an average limit.
const AVERAGE_STEPS: Millis = 24;

/// How many changes of load a repair looks at in one step.
const STRETCH: usize = 64;

/// What a partition has to offer.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Supply {
    /// How many nodes there are of each size.
    pub nodes: BTreeMap<Resources, u64>,
    /// How many of those are under maintenance, over time.
    pub away: BTreeMap<Resources, StepFunction<u64>>,
    /// Each reservable queue's fraction of them.
    pub queues: BTreeMap<String, (f64, BookingLimits)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Plan {
    pub capacity: Resources,
    /// The part of the capacity that maintenance takes out.
    pub closed: Skyline,
    pub load: Load<Resources>,
    /// By user. Reservations without one have the empty name.
    users: BTreeMap<String, Load<Resources>>,
    limits: BookingLimits,
    pool: Pool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Partition {
    pub supply: Supply,
    pub plans: BTreeMap<String, Plan>,
    packing: Packing,
    /// How many bookings rise at each time.
    rises: BTreeMap<Millis, u32>,
}

impl Partition {
    /// A plan whose queue is gone stays, with no capacity.
    pub fn set_supply(&mut self, supply: Supply) {
        let all = |(size, count): (&Resources, &u64)| size.map(|amount| amount * count);
        let total = supply.nodes.iter().map(all).sum::<Resources>();
        let away = supply.away.iter().map(|(size, away)| away.map(|count| all((size, count))));
        let away = Skyline::sum(away.collect()).expect("no more is away than there is");
        supply.queues.keys().for_each(|queue| _ = self.plans.entry(queue.clone()).or_default());
        for (queue, plan) in &mut self.plans {
            let (fraction, limits) = supply.queues.get(queue).copied().unwrap_or_default();
            (plan.capacity, plan.limits) = (total.scaled(fraction), limits);
            plan.closed = away.map(|away| plan.capacity.minus(&total.minus(away).scaled(fraction)));
        }
        (self.packing.nodes, self.packing.away) = (supply.nodes.clone(), supply.away.clone());
        (self.packing.total, self.supply) = (total, supply);
    }

    /// Adds a shape to the load, or with `add` false takes it away. Nothing before `oldest_kept` is kept.
    pub fn apply_load(
        &mut self,
        owner: &Definition,
        shape: &Shape,
        start: Millis,
        oldest_kept: Millis,
        add: bool,
    ) {
        let plan = self.plans.get_mut(&owner.queue).expect("a reservation has a plan");
        plan.load.apply_load(&shape.skyline, start, oldest_kept, add);
        let user = plan.users.entry(owner.user().into()).or_default();
        user.apply_load(&shape.skyline, start, oldest_kept, add);
        if user.is_empty() {
            plan.users.remove(owner.user());
        }
        plan.pool.apply_load(shape, start, oldest_kept, add);
        // A margin that is shared has no nodes of its own.
        let own =
            (!shape.margin.is_empty()).then(|| shape.with(without(&shape.skyline, &shape.margin)));
        self.packing.apply_load(own.as_ref().unwrap_or(shape), start, oldest_kept, add);

        let mut before = &Resources::default();
        for (at, level) in shape.skyline.points() {
            if !level.fits_in(std::mem::replace(&mut before, level)) && start + at >= oldest_kept {
                let count = self.rises.entry(start + at).or_default();
                *count = if add { *count + 1 } else { *count - 1 };
                if *count == 0 {
                    self.rises.remove(&(start + at));
                }
            }
        }
    }

    pub fn forget_before(&mut self, oldest_kept: Millis) {
        for plan in self.plans.values_mut() {
            plan.users
                .values_mut()
                .chain([&mut plan.load])
                .for_each(|load| load.forget_before(oldest_kept));
            plan.users.retain(|_, load| !load.is_empty());
            plan.pool.forget_before(oldest_kept);
        }
        self.packing.forget_before(oldest_kept);
        self.rises = self.rises.split_off(&oldest_kept);
    }

    /// Each moment within `window` at which a booking rises, with all that is booked then.
    pub fn rises(&self, window: Range<Millis>) -> impl Iterator<Item = (Millis, Resources)> {
        self.rises.range(window).map(|(at, _)| {
            (*at, self.plans.values().map(|plan| plan.load.at(*at)).sum::<Resources>())
        })
    }

    /// Finds a place for a demand within every limit. If there is none, the miss is that of the
    /// first alternative, where it comes closest.
    pub fn place(
        &self,
        owner: &Definition,
        demand: &Demand,
        window: Range<Millis>,
        placement: Placement,
    ) -> Result<Placed, NoPlace> {
        let available = Duration((window.end - window.start).max(0));
        let mut first_miss = None;
        for work in
            Placeable::choices(demand, &self.packing.nodes).into_iter().filter(|_| available.0 > 0)
        {
            match self.place_within_average(owner, work, window.clone(), placement) {
                Ok(placed) => return Ok(placed),
                Err(_) if work.has_too_many_waves(&self.plans[&owner.queue].capacity) => {
                    first_miss = first_miss.or(Some(NoPlace::Waves));
                }
                Err(shortfall) => first_miss = first_miss.or(shortfall.map(NoPlace::Short)),
            }
        }
        Err(first_miss.unwrap_or(NoPlace::Window { needed: demand.shortest(), available }))
    }

    /// Whether a shape that was taken out has room again, from `from` on. Users' limits are not checked:
    /// they decide what is accepted, but are no reason to go back on it.
    pub fn still_fits(
        &self,
        owner: &Definition,
        shape: &Shape,
        start: Millis,
        from: Millis,
    ) -> bool {
        let plan = &self.plans[&owner.queue];
        let (load, rest) = (
            plan.taken(from.max(start)..start + shape.length()),
            shape.skyline.clipped(from - start..Millis::MAX),
        );
        Shortfall::worst(Limit::Capacity, &load, &rest, start, &plan.capacity).is_none()
            && self.packing.first_conflict(shape, start, from).is_none()
    }

    /// A quick test that a demand passes if it can be placed. It looks only at the queue's capacity.
    pub fn may_fit(&self, owner: &Definition, demand: &Demand, window: Range<Millis>) -> bool {
        let plan = &self.plans[&owner.queue];
        let load = plan.taken(window.clone());
        let fits = |work: Placeable| {
            work.place(&load, window.clone(), &plan.capacity, Placement::Earliest).is_some()
        };
        !window.is_empty() && Placeable::choices(demand, &self.packing.nodes).into_iter().any(fits)
    }

    /// The time from `from` in which the load changes a few times. `None` if nothing more is booked.
    pub fn next_stretch(&self, from: Millis) -> Option<Range<Millis>> {
        let loads = || self.plans.values().map(|plan| &plan.load);
        let last = loads().filter_map(Load::end).max().filter(|last| *last > from)?;
        let ends = loads().filter_map(|load| load.changes(from..last).nth(STRETCH));
        Some(from..ends.map(|(at, _)| *at).fold(last, Millis::min))
    }

    pub fn is_overbooked(&self, window: Range<Millis>) -> bool {
        !window.is_empty()
            && (self.plans.values().any(|plan| plan.first_excess(window.clone()).is_some())
                || self.packing.first_unpacked(window).is_some())
    }

    /// The first time within `window` at which more is booked than there is room for.
    pub fn first_overbooked(&self, window: Range<Millis>) -> Option<Range<Millis>> {
        let excesses = self.plans.values().filter_map(|plan| plan.first_excess(window.clone()));
        excesses.chain(self.packing.first_unpacked(window.clone())).min_by_key(|when| when.start)
    }

    /// The search knows nothing of the user's average. So while that is what stops it, the window
    /// gives up a little more of the side that the search favours.
    fn place_within_average(
        &self,
        owner: &Definition,
        work: Placeable,
        mut window: Range<Millis>,
        placement: Placement,
    ) -> Result<Placed, Option<Box<Shortfall>>> {
        let first = self.place_work(owner, work, window.clone(), placement);
        if !matches!(&first, Err(Some(short)) if short.limit == Limit::UserAverage) {
            return first;
        }
        let step =
            (self.plans[&owner.queue].limits.window.0 / AVERAGE_STEPS / SECOND).max(1) * SECOND;
        let tries = (0..4 * AVERAGE_STEPS).map_while(|_| {
            if placement == Placement::Latest {
                window.end -= step
            } else {
                window.start += step
            }
            (!window.is_empty()).then(|| self.place_work(owner, work, window.clone(), placement))
        });
        tries.flatten().next().map_or(first, Ok)
    }

    /// The error is `None` if the window is too short, whatever the room.
    fn place_work(
        &self,
        owner: &Definition,
        work: Placeable,
        window: Range<Millis>,
        placement: Placement,
    ) -> Result<Placed, Option<Box<Shortfall>>> {
        let plan = &self.plans[&owner.queue];
        let mut load = plan.taken(window.clone());
        // Every other limit is put to the search as load that leaves only as much room.
        let own = plan.own(owner, window.clone());
        if let Some((own, limit)) = &own {
            let mut leaving = Skyline::constant(window.clone(), plan.capacity.minus(limit));
            leaving.add_steps(&own.map(|own| own.lower(limit))).expect("it is within the capacity");
            load.raise_to(&leaving);
        }
        let mut unpacked = None;
        for _ in 0..REPACKINGS {
            let Some((start, shape)) = work.place(&load, window.clone(), &plan.capacity, placement)
            else {
                break;
            };
            let Some((crowding, containers)) =
                self.packing.first_conflict(&shape, start, window.start)
            else {
                return plan
                    .over_average(owner, &shape.skyline, start)
                    .map_or(Ok((start, shape)), |short| Err(Some(short.into())));
            };
            let level = shape.skyline.at(crowding.when.start - start);
            let full: Resources =
                plan.capacity.iter().filter(|(kind, _)| level.get(kind) > 0).collect();
            let conflicts = self.packing.conflicts(window.clone(), &containers);
            let leaving =
                conflicts.iter().map(|at| (at.when.clone(), full.minus(&packable(&level, at))));
            load.raise_to(&Skyline::from_intervals(leaving).expect("the intervals do not overlap"));
            unpacked.get_or_insert_with(|| {
                let room = packable(&level, &crowding);
                let (resource, needed) = (level
                    .iter()
                    .filter(|(kind, needed)| room.get(kind) < *needed))
                .max_by_key(|(kind, _)| {
                    (crowding.size.get(kind) as f64 / plan.capacity.get(kind) as f64).to_bits()
                })
                .expect("some is cut");
                Shortfall::new(Limit::Nodes, &resource, crowding.when, needed, room.get(&resource))
            });
        }
        let nearest = || {
            let (start, shape) = work.nearest_miss(&load, window.clone(), &plan.capacity)?;
            let closed =
                plan.closed.window_max(start..start + shape.length()) != Resources::default();
            let limit = if closed { Limit::Maintenance } else { Limit::Capacity };
            Shortfall::worst(
                limit,
                &plan.taken(window.clone()),
                &shape.skyline,
                start,
                &plan.capacity,
            )
            .or_else(|| {
                own.as_ref().and_then(|(own, most)| {
                    Shortfall::worst(Limit::User, own, &shape.skyline, start, most)
                })
            })
        };
        Err(unpacked.or_else(nearest).map(Box::new))
    }
}

/// How much of `level` might pack: it less the containers that were left over. If those need none
/// of its resources, then none of it.
fn packable(
    level: &Resources,
    PackingConflict { size, unplaced, .. }: &PackingConflict,
) -> Resources {
    Some(level.minus(&size.map(|each| each.saturating_mul(*unplaced))))
        .filter(|less| less != level)
        .unwrap_or_default()
}

impl Plan {
    /// What is booked or closed, less the margins that may be booked again.
    fn taken(&self, window: Range<Millis>) -> Skyline {
        let mut taken = self.load.window(window.clone());
        if let Some(confidence) = self.limits.shared_margin {
            let spare = self.pool.spare(window.clone(), confidence);
            taken.remove_steps(&spare).expect("margins are part of what is booked");
        }
        if !self.closed.is_empty() && taken.add_steps(&self.closed.clipped(window.clone())).is_err()
        {
            taken.raise_to(&self.closed.clipped(window));
        }
        taken
    }

    fn first_excess(&self, window: Range<Millis>) -> Option<Range<Millis>> {
        let taken = self.taken(window);
        taken.steps().find(|(_, taken)| !taken.fits_in(&self.capacity)).map(|(when, _)| when)
    }

    /// What a user has booked, and the most that they may at a time, if there is such a limit.
    fn own(&self, owner: &Definition, window: Range<Millis>) -> Option<(Skyline, Resources)> {
        let limit = self.capacity.scaled(self.limits.instantaneous? / 100.0);
        Some((
            self.users.get(owner.user()).map(|own| own.window(window)).unwrap_or_default(),
            limit,
        ))
    }

    fn over_average(
        &self,
        owner: &Definition,
        shape: &Skyline,
        start: Millis,
    ) -> Option<Shortfall> {
        let (limit, length) =
            (self.capacity.scaled(self.limits.average? / 100.0), self.limits.window.0);
        let new = shape.shifted(start).ok()?;
        let near = new.span().start - length..new.span().end + length;
        let old = self.users.get(owner.user()).map(|own| own.window(near)).unwrap_or_default();
        average::excess(&old, &new, &limit, length)
    }
}
