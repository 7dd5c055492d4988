//! What is booked when, and where more fits.
//!
//! The [`Calendar`] has the reservations and their bookings. It enters each booking in the plan of
//! its queue, within a [`partition`]. From the present on, no plan holds more than its capacity in
//! any resource, and the containers that are booked at any moment pack onto the nodes. While a
//! repair is under way, that holds as far as the repair has got.

mod average;
mod calendar;
mod demand;
mod event;
mod load;
mod maintenance;
mod no_room;
mod packing;
mod partition;
mod placement;
mod pooling;
mod reservation;
mod shape;
mod stages;
mod steps;

pub(crate) use calendar::{
    Accepted, BookingCounts, Calendar, CalendarError, CalendarRecords, Links, PlanExcerpt, Slice,
    StateCounts, StepProgress,
};
pub(crate) use demand::{Demand, Interpreter, Stage, merged_upward};
pub(crate) use event::{PlanEvent, PlanEventKind};
pub(crate) use maintenance::{Maintenance, MaintenanceIndex};
pub(crate) use no_room::{Competitor, Limit, NoPlace, NoRoom, Shortfall};
pub(crate) use partition::Supply;
pub(crate) use placement::Placement;
pub(crate) use reservation::{
    Booking, BookingStatus, Definition, IdempotencyKey, Need, Reservation, Sizing, Timing,
};
pub(crate) use shape::{PlacedStep, Shape};
pub(crate) use steps::StepDemand;

#[cfg(test)]
mod tests;
