//! Skyline learns what each recurring job needs over time, and books that capacity ahead of its
//! next run.
//!
//! The product is the `skyline` binary and its HTTP API. The library is only that command line, as
//! [`main`], so that everything behind it stays free to change.

#![deny(missing_docs)]
#![forbid(unsafe_code)]

/// Like `eprintln!`, which would panic if nobody reads standard error any more.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write;
        _ = writeln!(std::io::stderr(), $($text)*);
    }};
}

mod agent;
mod api;
mod apply;
#[cfg(feature = "benchmarks")]
#[doc(hidden)]
pub mod benchmarks;
mod cli;
mod clock;
mod console;
mod engine;
mod estimate;
mod export;
mod grouping;
mod http;
mod ingest;
mod machine;
mod model;
mod outbound;
mod plan;
mod scheduler;
mod service;
mod simulate;
mod sizing;
mod store;
#[cfg(any(test, feature = "benchmarks"))]
#[cfg_attr(not(test), expect(dead_code, reason = "the benchmarks use only some of the builders"))]
mod testing;
mod watch;
mod words;
mod workflow;

pub use cli::main;
