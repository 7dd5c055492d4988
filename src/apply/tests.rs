//! What is done to a cluster that is only a list, at times that the test sets.

use std::cell::RefCell;

use anyhow::{Result, bail};

use super::{Action, ExternalCluster, ExternalReservation, Scope, difference, take};
use crate::api::exports::Deliveries;
use crate::clock::Clock;
use crate::export::{Slot, Subject};
use crate::model::time::{HOUR, Timestamp};
use crate::model::{InvalidInput, Millis};
use crate::testing::shape;

/// Its reservations are nothing but their start. It notes what it is told, and the hour.
#[derive(Default)]
struct Notebook {
    told: RefCell<Vec<String>>,
    refuses_to_delete: bool,
}

impl ExternalCluster for Notebook {
    type Spec = Timestamp;

    fn key(&self) -> Result<String> {
        Ok("notebook".into())
    }

    fn spec(&self, _: &Subject, slot: &Slot) -> Result<Timestamp, InvalidInput> {
        Ok(slot.start)
    }

    fn list(&self, _: Timestamp) -> Result<Vec<ExternalReservation<Timestamp>>> {
        Ok(Vec::new())
    }

    fn create(&self, name: &str, _: &Timestamp, now: Timestamp) -> Result<()> {
        self.told.borrow_mut().push(format!("create {name} at {}", now.0 / HOUR));
        Ok(())
    }

    fn update(
        &self,
        old: &ExternalReservation<Timestamp>,
        _: &Timestamp,
        now: Timestamp,
    ) -> Result<()> {
        self.told.borrow_mut().push(format!("update {} at {}", old.name, now.0 / HOUR));
        Ok(())
    }

    fn delete(&self, old: &ExternalReservation<Timestamp>) -> Result<()> {
        if self.refuses_to_delete {
            bail!("it is in use");
        }
        self.told.borrow_mut().push(format!("delete {}", old.name));
        Ok(())
    }
}

/// Applies bookings of an hour to a cluster that has others, each by its name and starting hour.
/// The horizon is a day ahead. Returns the action and refusal of each change.
fn apply(
    cluster: &Notebook,
    ours: &[(&str, Millis)],
    theirs: &[(&str, Millis)],
    hour: Millis,
) -> Vec<(Action, Option<String>)> {
    let at = |hour| Timestamp(hour * HOUR);
    let booked = ours.iter().map(|&(name, hour)| Subject {
        title: "etl".into(),
        queue: "batch".into(),
        skyline: shape(&[(3600, 1)]),
        slot: Some(Slot {
            name: name.into(),
            arrival: at(hour),
            start: at(hour),
            deadline: at(hour + 2),
        }),
        ..Subject::default()
    });
    let ours = Deliveries {
        prefix: "ours-".into(),
        booked: booked.collect(),
        delivered: Vec::new(),
        elsewhere: Vec::new(),
    };
    let found = theirs.iter().map(|&(name, hour)| ExternalReservation {
        name: name.into(),
        id: None,
        start: at(hour),
        end: at(hour + 1),
        spec: at(hour),
    });
    let (found, scope) =
        (found.collect::<Vec<_>>(), Scope { reservations: None, horizon: at(hour + 24) });
    let mut steps = difference(cluster, &ours, &found, scope, at(hour));
    take(cluster, &mut steps, &Clock::new(move || hour * HOUR, || 0));
    steps.into_iter().map(|step| (step.change.action, step.change.refusal)).collect()
}

#[test]
fn room_is_freed_before_it_is_taken_and_other_peoples_reservations_are_left() {
    let cluster = Notebook::default();
    let theirs = [("ours-2-1", 9), ("ours-3-1", 20), ("someone", 5)];
    apply(&cluster, &[("ours-1-1", 5), ("ours-2-1", 8)], &theirs, 2);
    assert_eq!(
        cluster.told.take(),
        ["delete ours-3-1", "update ours-2-1 at 2", "create ours-1-1 at 2"]
    );
}

#[test]
fn only_what_is_still_to_end_and_within_the_horizon_is_made() {
    let cluster = Notebook::default();
    apply(&cluster, &[("ours-1-1", 5), ("ours-1-2", 29), ("ours-1-3", 53)], &[], 6);
    assert_eq!(cluster.told.take(), ["create ours-1-2 at 6"]);
}

#[test]
fn one_that_has_begun_there_is_not_moved() {
    let moved = |hour| apply(&Notebook::default(), &[("ours-1-1", 6)], &[("ours-1-1", 5)], hour);
    assert_eq!(moved(4), [(Action::Update, None)]);
    assert_eq!(moved(5), [(Action::Keep, None)]);
}

#[test]
fn a_replacement_is_not_made_beside_one_that_could_not_be_deleted() {
    let cluster = Notebook { refuses_to_delete: true, ..Notebook::default() };
    let changes = apply(&cluster, &[("ours-1-2", 5)], &[("ours-1-1", 5)], 0);
    assert!(changes[1].1.as_ref().is_some_and(|why| why.contains("still there")));
    assert!(cluster.told.take().is_empty());
}
