//! The server: our routes under `/api/v1`, Hadoop's under `/resourceestimator`, YARN's under
//! `/ws/v1/cluster`, Prometheus's `/metrics`, and the console.
//!
//! A handler only translates, and hands its work to a use case on a blocking thread.

mod access;
mod console;
mod endpoints;
mod hadoop;
mod load;
mod openapi;
mod problem;
mod prometheus;
mod server;
mod state;
mod upload;
mod yarn;

pub(crate) use problem::Problem;
pub(crate) use server::serve;
pub(crate) use state::ServerOptions;
