//! Puts an estimate or a booking in another system's terms, and says what that loses.

mod exporter;
pub(crate) mod slurm;
mod spark;
mod subject;
mod target;
#[cfg(test)]
mod tests;
pub(crate) mod yarn;

pub(crate) use exporter::Circumstances;
pub(crate) use subject::{Slot, Subject, plain, vcores};
pub(crate) use target::{Export, Target};
