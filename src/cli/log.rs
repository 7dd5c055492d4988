//! Sets up the log, which goes to standard error.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

const QUEUED_LINES: usize = 10_000;

/// A server also says what it does, and must not stall if nobody reads that.
pub(super) fn start(is_server: bool) {
    let (own_level, writer) = match is_server {
        true => (Level::INFO, BoxMakeWriter::new(Arc::new(Queued::start()))),
        false => (Level::WARN, BoxMakeWriter::new(io::stderr)),
    };
    let levels = Targets::new().with_default(Level::WARN).with_target("skyline", own_level);
    let format = tracing_subscriber::fmt().with_target(false).log_internal_errors(false);
    format.with_writer(writer).finish().with(levels).init();
}

/// Hands each line to a thread of its own, or drops it if that is far behind.
struct Queued(SyncSender<Vec<u8>>);

impl Queued {
    fn start() -> Self {
        let (sender, lines) = mpsc::sync_channel::<Vec<u8>>(QUEUED_LINES);
        std::thread::spawn(move || lines.iter().for_each(|line| _ = io::stderr().write_all(&line)));
        Self(sender)
    }
}

impl Write for &Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        _ = self.0.try_send(line.into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
