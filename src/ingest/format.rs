//! What a log format declares about itself, and what its reader is given.

use std::io::BufRead;

use super::collector::Findings;
use super::error::UnreadableLog;
use super::input::Input;
use super::settings::ReaderSettings;
use crate::model::{Job, Millis, Source};

type ReadLog = fn(OpenLog, &mut Findings) -> Result<(), UnreadableLog>;

pub(super) struct LogFormat {
    /// The value of `--format`, and the `source` of the jobs that are read from it.
    pub name: &'static str,
    /// Completes the sentence "it is ...", in messages and in help.
    pub description: &'static str,
    pub recognition: Recognition,
    pub read: ReadLog,
    pub exactness: Exactness,
    /// Each attempt of a job has a record of its own, whose key is `ID@SUBMISSION`.
    pub record_per_attempt: bool,
    /// Given a log's file name, the name of a second file that its reader wants.
    pub companion: fn(&str) -> Option<String>,
    /// Given a file name, its place in a log that is split over several files.
    pub rolled_part: fn(&str) -> Option<RolledPart>,
    /// Given a stored job and a new record of it, the job that both make, where each has only a part.
    pub combine: fn(&Job, &Job) -> Option<Job>,
}

impl LogFormat {
    /// A format whose every log is a single file.
    pub const fn new(
        name: &'static str,
        description: &'static str,
        recognition: Recognition,
        exactness: Exactness,
        read: ReadLog,
    ) -> Self {
        Self {
            name,
            description,
            recognition,
            read,
            exactness,
            record_per_attempt: false,
            companion: |_| None,
            rolled_part: |_| None,
            combine: |_, _| None,
        }
    }

    pub const fn source(&self) -> Source {
        Source::new(self.name)
    }
}

/// How a format is told from the first bytes of a log.
pub(super) enum Recognition {
    /// A regular expression that only this format matches. Spaces in it are ignored, `^` is the
    /// start of any line, and `\A` is the start of the log.
    Signature(&'static str),
    /// A looser test, such as for a table's header. It is tried only if no signature matches.
    Resemblance(fn(&[u8], &ReaderSettings) -> bool),
}

/// How closely a format's records show what a job was allocated. Where two formats describe one
/// job, the record with the higher number is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Exactness(u8);

impl Exactness {
    /// Written or converted by a user, so nothing is known about how it was measured.
    pub const UNKNOWN: Self = Self(0);
    /// Totals or rounded figures, from which a shape has to be guessed.
    pub const SUMMARY: Self = Self(10);
    /// A batch system's record of each job's size, start and end.
    pub const ACCOUNTING: Self = Self(20);
    /// The same, with times that need no zone.
    pub const ACCOUNTING_IN_EPOCHS: Self = Self(25);
    /// An application's own log, which misses the time that containers take to start and stop.
    pub const APPLICATION: Self = Self(30);
    /// A resource manager's record of each container's life, without each one's size.
    pub const CONTAINER_TIMES: Self = Self(40);
    /// A resource manager's record of each container's life and size.
    pub const CONTAINERS: Self = Self(50);
    /// The job ran in our own scheduler.
    pub const OWN_SCHEDULER: Self = Self(u8::MAX);
}

/// One file of a log that was rolled over into several.
pub(super) struct RolledPart {
    /// The same for every file of the log.
    pub log: String,
    /// Files are read in ascending order of the number, and then of the text.
    pub position: (u64, String),
}

/// A log that is ready to read.
pub(super) struct OpenLog<'a> {
    /// Its first bytes. `stream` still begins with them.
    pub head: &'a [u8],
    pub stream: &'a mut dyn BufRead,
    /// The files that `stream` joins, in order.
    pub parts: &'a [Input],
    pub companion: Option<&'a Input>,
    pub settings: &'a ReaderSettings,
    /// How long one value of a native log lasts.
    pub native_interval: Millis,
}
