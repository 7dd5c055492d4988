//! Scenarios on a virtual clock. The books are recounted from the events after every step.

mod bookings;
mod deadlines;
mod feedback;
mod month;
mod nodes;
mod placement;
mod queues;
mod random;
mod recount;
mod together;
mod topology;
mod world;

use std::collections::BTreeSet;

use self::world::{World, request, timed};
use super::*;
use crate::model::time::SECOND;
use crate::model::{Resources, Skyline};
use crate::plan::{CalendarError, Placement};
use crate::scheduler::{Exit, Outcome, Reason, Request, Submission, Unfit};
use crate::testing::{shape, slots};
