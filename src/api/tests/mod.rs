//! Use cases on a real database and a clock that the test sets.

mod airflow;
mod coverage;
mod deadlines;
mod declarations;
mod grouping;
mod growth;
mod liveness;
mod reservations;
mod runs;
mod scheduling;
mod service;
mod workflows;

pub(crate) use service::TestService;
