//! Makes another cluster's reservations match our bookings.
//!
//! Whose a reservation is shows in its name, so nothing is doubled or wrongly touched even if the
//! record of earlier runs is lost. That record serves only to notice what changed in between.

mod resource_manager;
mod slurm;
#[cfg(test)]
mod tests;
mod yarn;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use serde::Serialize;
use sha2::{Digest, Sha256};

pub(crate) use slurm::Slurm;
pub(crate) use yarn::Yarn;

use crate::api::exports::Deliveries;
use crate::clock::Clock;
use crate::export::{Slot, Subject};
use crate::model::time::Timestamp;
use crate::model::{InvalidInput, ReservationId};
use crate::store::Delivery;

/// A cluster that takes reservations.
pub(crate) trait ExternalCluster {
    type Spec: PartialEq + Serialize;

    /// Stands for it in the record.
    fn key(&self) -> Result<String>;
    fn spec(&self, subject: &Subject, slot: &Slot) -> Result<Self::Spec, InvalidInput>;
    /// Whether what it has is as good as what we want, which may leave it some choices.
    fn satisfies(&self, found: &Self::Spec, wanted: &Self::Spec, _now: Timestamp) -> bool {
        found == wanted
    }
    /// What a job needs to run in one of its reservations.
    fn admission(&self) -> Admission {
        Admission::default()
    }
    /// Those that are not over, whoever made them.
    fn list(&self, now: Timestamp) -> Result<Vec<ExternalReservation<Self::Spec>>>;
    fn create(&self, name: &str, spec: &Self::Spec, now: Timestamp) -> Result<()>;
    fn update(
        &self,
        old: &ExternalReservation<Self::Spec>,
        spec: &Self::Spec,
        now: Timestamp,
    ) -> Result<()>;
    fn delete(&self, old: &ExternalReservation<Self::Spec>) -> Result<()>;
}

/// How a cluster lets jobs into its reservations.
#[derive(Default)]
pub(crate) struct Admission {
    /// The queue that a job must name together with a reservation's id.
    pub queue: Option<String>,
    /// Why naming a reservation would harm a job, if it would.
    pub obstacle: Option<String>,
    pub warnings: Vec<String>,
}

/// A reservation in the other cluster.
pub(crate) struct ExternalReservation<S> {
    pub name: String,
    pub id: Option<String>,
    pub start: Timestamp,
    pub end: Timestamp,
    pub spec: S,
}

impl<S: Serialize> ExternalReservation<S> {
    pub fn delivery(&self, admission: &Admission) -> Delivery {
        Delivery {
            name: self.name.clone(),
            id: self.id.clone(),
            start: self.start,
            end: self.end,
            digest: self.digest(),
            queue: admission.queue.clone(),
            obstacle: admission.obstacle.clone(),
        }
    }

    fn digest(&self) -> String {
        hex::encode(&Sha256::digest(serde_json::to_vec(&self.spec).unwrap_or_default())[..8])
    }

    /// What has happened to it since it was `last` seen, if anything has.
    fn drift(&self, last: &Delivery) -> Option<String> {
        let what = if last.digest != self.digest() {
            "changed"
        } else if (&last.id, last.start, last.end) != (&self.id, self.start, self.end) {
            "moved"
        } else {
            return None;
        };
        Some(format!("it was {what} there, and had been from {} to {}", last.start, last.end))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Delete,
    Update,
    Create,
    Keep,
}

impl Action {
    /// Each makes room for the next.
    fn turn(self) -> u8 {
        match self {
            Self::Delete => 0,
            Self::Update => 1,
            Self::Create => 2,
            Self::Keep => 3,
        }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Change {
    pub action: Action,
    pub name: String,
    /// Null for one that we no longer have.
    pub title: Option<String>,
    /// The cluster's own id for it, if it gives one.
    pub id: Option<String>,
    /// Where the cluster has it, or until then where we do.
    pub start: Timestamp,
    pub end: Timestamp,
    /// What happened to it there since it was last looked at.
    pub drift: Option<String>,
    /// Why the cluster would not do it.
    pub refusal: Option<String>,
}

/// A change, with what it takes to make it.
pub(crate) struct PlannedChange<'a, S> {
    pub change: Change,
    old: Option<&'a ExternalReservation<S>>,
    new: Option<S>,
}

/// Which of our bookings a run is about.
pub(crate) struct Scope {
    /// Only the bookings of these are touched, if they are given.
    pub reservations: Option<BTreeSet<ReservationId>>,
    /// Those that arrive later are kept up to date, but not made.
    pub horizon: Timestamp,
}

/// What to do about each of our bookings, and each reservation there that has our prefix. One that
/// has begun there is never updated.
pub(crate) fn difference<'a, C: ExternalCluster>(
    cluster: &C,
    ours: &Deliveries,
    found: &'a [ExternalReservation<C::Spec>],
    Scope { reservations, horizon }: Scope,
    now: Timestamp,
) -> Vec<PlannedChange<'a, C::Spec>> {
    let last: BTreeMap<_, _> = ours.delivered.iter().map(|one| (&one.name, one)).collect();
    let slots = ours.booked.iter().filter_map(|subject| Some((subject, subject.slot.as_ref()?)));
    let mut booked: BTreeMap<_, _> =
        slots.map(|(subject, slot)| (&slot.name, (subject, slot))).collect();
    // A name is the prefix, the reservation and the occurrence.
    let in_scope = |name: &str| {
        let Some(rest) = name.strip_prefix(&ours.prefix) else { return false };
        let id = rest.split('-').next().and_then(|id| id.parse().ok());
        reservations.as_ref().is_none_or(|only| id.is_some_and(|id| only.contains(&id)))
    };
    let mut steps = Vec::new();
    // Of two with one name, as simultaneous runs can leave, the second finds no booking.
    for old in found.iter().filter(|old| in_scope(&old.name)) {
        let own = booked.remove(&old.name);
        let new = own.map(|(subject, slot)| cluster.spec(subject, slot));
        let action = match &new {
            None => Action::Delete,
            Some(_) if old.start <= now => Action::Keep,
            Some(Ok(new)) if cluster.satisfies(&old.spec, new, now) => Action::Keep,
            Some(_) => Action::Update,
        };
        let drift = last.get(&old.name).and_then(|last| old.drift(last));
        let (name, id, start, end) = (old.name.clone(), old.id.clone(), old.start, old.end);
        let (start, end) = own.filter(|_| action == Action::Update).map_or((start, end), placed);
        let title = own.map(|(subject, _)| subject.title.clone());
        let refusal = new.as_ref().and_then(|new| new.as_ref().err().map(ToString::to_string));
        let change = Change { action, name, title, id, start, end, drift, refusal };
        steps.push(PlannedChange { change, old: Some(old), new: new.and_then(Result::ok) });
    }
    for (subject, slot) in booked.into_values().filter(|(_, slot)| in_scope(&slot.name)) {
        let (last, (start, end)) = (last.get(&slot.name), placed((subject, slot)));
        // One that has had its time there is gone for that reason.
        let spent = end <= now || last.is_some_and(|last| last.end <= now);
        if !spent && (last.is_some() || slot.arrival <= horizon) {
            let new = cluster.spec(subject, slot);
            let change = Change {
                action: Action::Create,
                name: slot.name.clone(),
                title: Some(subject.title.clone()),
                id: None,
                start,
                end,
                drift: last.map(|_| "it was removed there".into()),
                refusal: new.as_ref().err().map(ToString::to_string),
            };
            steps.push(PlannedChange { change, old: None, new: new.ok() });
        }
    }
    steps.sort_by_key(|step| (step.change.action.turn(), step.change.start));
    steps
}

fn placed((subject, slot): (&Subject, &Slot)) -> (Timestamp, Timestamp) {
    (slot.start, Timestamp(slot.start.0 + subject.skyline.span().end))
}

/// A refusal is noted, and stops only what would then be booked twice.
pub(crate) fn take<C: ExternalCluster>(
    cluster: &C,
    steps: &mut [PlannedChange<C::Spec>],
    clock: &Clock,
) {
    let reservation = |name: &str| name.rsplit_once('-').map(|(head, _)| head.to_owned());
    let mut undeleted: Vec<&ExternalReservation<_>> = Vec::new();
    for PlannedChange { change, old, new } in steps {
        let doubles = |old: &&&ExternalReservation<_>| {
            (old.start < change.end && change.start < old.end)
                && reservation(&old.name) == reservation(&change.name)
        };
        let now = Timestamp(clock.now());
        let done = match (change.action, *old, new) {
            (Action::Delete, Some(old), _) => {
                cluster.delete(old).inspect_err(|_| undeleted.push(old))
            }
            (Action::Update, Some(old), Some(new)) => cluster.update(old, new, now),
            (Action::Create, _, Some(new)) => match undeleted.iter().find(doubles) {
                Some(old) => Err(anyhow!("it replaces {}, which is still there", old.name)),
                None => cluster.create(&change.name, new, now),
            },
            _ => continue,
        };
        change.refusal = done.err().map(|error| format!("{error:#}"));
    }
}
