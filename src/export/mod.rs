//! Puts an estimate or a booking in another system's terms, and says what that loses.

mod change;
mod exporter;
mod mapreduce;
mod nextflow;
pub(crate) mod slurm;
mod spark;
mod subject;
mod target;
#[cfg(test)]
mod tests;
pub(crate) mod yarn;

pub(crate) use change::{line_to_change, lines_to_change};
pub(crate) use exporter::{Booked, Circumstances, Setting};
pub(crate) use subject::{Slot, Subject, plain, quoted, vcores};
pub(crate) use target::{Export, Target};
