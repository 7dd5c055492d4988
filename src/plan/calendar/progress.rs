//! Moves the steps of a booking as its run goes on.

use std::collections::BTreeMap;

use super::Calendar;
use super::runs::MIN_EXTENSION;
use crate::model::time::Timestamp;
use crate::model::{BookingId, Millis, Skyline};
use crate::plan::{
    Booking, BookingStatus, Demand, PlacedStep, Placement, PlanEventKind, Shape, StepDemand, steps,
};

/// A step that has started.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepProgress {
    pub start_ms: Millis,
    /// `None` until it has succeeded.
    pub end_ms: Option<Millis>,
}

impl Calendar {
    /// Places what is left of a booking's steps again, as early as they fit. Those after a late step
    /// move back, and those after a quick one forward. What would pass the deadline is cut off.
    /// There is an event for each tenth of its length that it falls behind.
    pub fn follow_progress(&mut self, id: BookingId, progress: &BTreeMap<String, StepProgress>) {
        let Some(booking) = self.bookings.get(&id) else { return };
        let owner = self.definition(id);
        let Demand::Steps(all) = owner.need.at(booking.window.start) else { return };
        let has_begun = all.iter().any(|step| progress.contains_key(&step.name));
        if booking.status != BookingStatus::Placed || self.now < booking.window.start || !has_begun
        {
            return;
        }
        let left: Vec<_> = all.iter().map(|step| self.what_is_left(step, all, progress)).collect();
        let old = self.take_out(id);
        let window = self.now..old.window.end + steps::shortest(&left);
        let rest = Demand::Steps(left.into());
        let placed =
            self.partitions[&owner.label].place(&owner, &rest, window, Placement::Earliest);
        let Ok((rest_start, rest)) = placed else { return self.put_in(old) };

        let start_ms = old.start_ms.min(rest_start);
        let step = |placed: &PlacedStep| {
            let [start, end] = [placed.when.start, placed.when.end].map(|at| rest_start + at);
            let known = progress.get(&placed.name);
            let (start, end) =
                known.map_or((start, end), |own| (own.start_ms, own.end_ms.unwrap_or(end)));
            PlacedStep { name: placed.name.clone(), when: start - start_ms..end - start_ms }
        };
        let parts = [
            (&*old.shape, old.start_ms - start_ms, 0..self.now - old.start_ms),
            (&*rest, rest_start - start_ms, 0..old.window.end - rest_start),
        ];
        let shape = Shape::sum(parts.into_iter(), rest.steps.iter().map(step).collect());
        let new = Booking { joined: true, start_ms, shape: shape.into(), ..old.clone() };
        if new == old {
            return self.put_in(old);
        }
        let (began, length) =
            (progress.values().map(|own| own.start_ms).min(), steps::shortest(all).max(1));
        let tenths_late = |booking: &Booking| {
            (booking.end_ms() - began.unwrap_or(start_ms) - length).max(0) * 10 / length
        };
        let is_later = tenths_late(&new) > tenths_late(&old);
        if is_later {
            self.emit_for(PlanEventKind::Moved, id, || {
                format!("its run is behind, so its steps now end at {}", Timestamp(new.end_ms()))
            });
        }
        self.free(old.window.clone());
        self.save(Booking { extended: old.extended || is_later, ..new });
    }

    /// A step that has outrun its length keeps its peak for a tenth as long again.
    fn what_is_left(
        &self,
        step: &StepDemand,
        all: &[StepDemand],
        progress: &BTreeMap<String, StepProgress>,
    ) -> StepDemand {
        let Some(own) = progress.get(&step.name) else {
            let ends = step.after.iter().map(|before| progress.get(&all[*before].name)?.end_ms);
            let waited = ends.map(|end| end.map_or(0, |end| self.now - end)).min().unwrap_or(0);
            return StepDemand { delay_ms: (step.delay_ms - waited).max(0), ..step.clone() };
        };
        let elapsed = (self.now - own.start_ms).max(0);
        let (length_ms, shape) = if own.end_ms.is_some() {
            (0, Shape::default())
        } else if elapsed < step.length_ms {
            let rest = [(&step.shape, -elapsed, elapsed..step.length_ms)];
            (step.length_ms - elapsed, Shape::sum(rest.into_iter(), Vec::new()))
        } else {
            let more = MIN_EXTENSION.max(step.length_ms / 10);
            (more, step.shape.with(Skyline::constant(0..more, step.shape.skyline.peak())))
        };
        let name = step.name.clone();
        StepDemand { name, after: Vec::new(), delay_ms: 0, length_ms, shape, has_begun: true }
    }
}
