//! Drives the real binary, as a user would: by its command line and over HTTP.

mod api;
mod commands;
mod estimates;
mod hadoop;
mod harness;
mod imports;
mod main_job;
