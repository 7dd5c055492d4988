//! Drives the real binary, as a user would: by its command line and over HTTP.

mod access;
mod agents;
mod api;
mod cluster;
mod clusters;
mod commands;
mod console;
mod crashes;
mod estimates;
mod extracts;
mod faults;
mod formats;
mod hadoop;
mod harness;
mod imports;
mod limits;
mod main_job;
mod operations;
mod reservations;
mod simulate;
