//! Use cases on a real database and a clock that the test sets.

mod declarations;
mod grouping;
mod reservations;
mod runs;
mod service;

pub(crate) use service::TestService;
