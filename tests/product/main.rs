//! Drives the real binary, as a user would: by its command line and over HTTP.

mod agents;
mod api;
mod cluster;
mod clusters;
mod commands;
mod console;
mod estimates;
mod extracts;
mod hadoop;
mod harness;
mod imports;
mod main_job;
mod reservations;
mod simulate;
