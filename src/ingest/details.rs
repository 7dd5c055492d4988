//! Keys of a job's `details` that more than one reader writes.

use crate::model::{Job, Millis};

/// The id that all the tasks of an array, or all the parts of a heterogeneous job, share.
pub(super) const ARRAY: &str = "array";
/// The script or main class that the job ran.
pub(super) const SCRIPT: &str = "script";
/// The job's working folder.
pub(super) const DIRECTORY: &str = "directory";
/// What the record lacks, so that its skyline is partly a guess. It never replaces a record of the
/// same source that lacks nothing.
pub(super) const LACKS: &str = "lacks";
/// What the job's status was inferred from, where its log states none.
pub(super) const STATUS_FROM: &str = "status_from";
/// When a job was submitted, if it was held back and `submit_ms` is when it became eligible.
pub(super) const SUBMITTED_MS: &str = "submitted_ms";

/// These describe one record of a job, so they are never copied to another record.
pub(super) const OF_ONE_RECORD: [&str; 3] = [LACKS, STATUS_FROM, SUBMITTED_MS];

/// When a job was submitted, even if it could not run until later.
pub(super) fn submitted_ms(job: &Job) -> Millis {
    let noted = job.details.get(SUBMITTED_MS).and_then(|time| time.parse().ok());
    noted.filter(|time| (0..job.submit_ms).contains(time)).unwrap_or(job.submit_ms)
}

/// Makes `eligible` the job's arrival, if it lies between the submission and the start.
pub(super) fn arrive_when_eligible(job: &mut Job, eligible: Option<Millis>, start: Millis) {
    if let Some(eligible) = eligible.filter(|time| job.submit_ms < *time && *time <= start) {
        job.note(SUBMITTED_MS, &job.submit_ms.to_string());
        job.submit_ms = eligible;
    }
}
