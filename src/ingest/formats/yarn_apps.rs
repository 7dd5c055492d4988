//! The JSON of a ResourceManager's `/ws/v1/cluster/apps`.
//!
//! It gives each application's totals and no containers, so a job's skyline is flat: its mean
//! allocation, as containers of about one vcore.

use serde::Deserialize;

use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog, quoted};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::{details, diagnostics, json_list};
use crate::model::{Attempt, Job, JobError, Millis, Resource, Resources, Span, Status};

pub(super) const FORMAT: LogFormat = LogFormat::new(
    "yarn-apps",
    "YARN's JSON list of applications",
    Recognition::Signature(
        r#"\A \s* ( \{ \s* "apps" \s* : \s* (null | \{ \s* (\} | "app"))
                  | \[ \s* \{ \s* "id" \s* : \s* "application_ (?s:.*) "finalStatus" )"#,
    ),
    Exactness::SUMMARY,
    read,
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedApplication {
    id: String,
    name: Option<String>,
    user: Option<String>,
    queue: Option<String>,
    state: String,
    final_status: Option<String>,
    diagnostics: Option<String>,
    /// When it was submitted.
    started_time: Millis,
    /// When its master was launched. Older versions do not say.
    launch_time: Option<Millis>,
    finished_time: Option<Millis>,
    elapsed_time: Option<Millis>,
    memory_seconds: Option<u64>,
    vcore_seconds: Option<u64>,
}

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    findings.warn(
        "this list has totals and no containers, so each job's skyline is flat at its mean and \
         hides its peak; import the ResourceManager's log for the real shapes",
    );
    json_list::each(
        log.stream,
        &["apps", "app"],
        findings,
        |listed: ListedApplication, findings| {
            let job = listed.into_job()?;
            findings.job(&job.id.clone(), job)
        },
    )
}

impl ListedApplication {
    fn into_job(self) -> Result<Job, SkippedLine> {
        let (memory, vcores) = self.memory_seconds.zip(self.vcore_seconds).ok_or_else(|| {
            format!("{} has no memorySeconds or no vcoreSeconds", quoted(&self.id))
        })?;
        let status = match (self.state.as_str(), self.final_status.as_deref()) {
            ("KILLED", _) | ("FINISHED", Some("KILLED")) => Status::Killed,
            ("FAILED", _) | ("FINISHED", Some("FAILED")) => Status::Failed,
            ("FINISHED", _) => Status::Succeeded,
            _ => Status::Incomplete,
        };
        let known = |time: Option<Millis>| time.filter(|time| *time > 0);
        let so_far = || self.started_time.saturating_add(self.elapsed_time.unwrap_or(0));
        let end = known(self.finished_time).unwrap_or_else(so_far);
        let start = known(self.launch_time).unwrap_or(self.started_time).min(end);

        let seconds = (end.abs_diff(start) as f64 / 1000.0).max(1.0);
        let count = (vcores as f64 / seconds).round().max(1.0);
        let each = |kind: Resource, total: u64| {
            kind.amount_of(total as f64 / seconds / count).map_err(|_| JobError::TooLarge)
        };
        let size = Resources::new(each(Resource::Memory, memory)?, each(Resource::Vcores, vcores)?);
        let explained =
            self.diagnostics.filter(|_| matches!(status, Status::Failed | Status::Killed));
        let cause = explained.and_then(|text| diagnostics::cause(text.as_bytes()));
        let mut job = Job {
            id: self.id,
            name: self.name,
            user: self.user,
            queue: self.queue,
            source: FORMAT.source(),
            attempts: Attempt { status, cause, ..Attempt::default() }.into(),
            submit_ms: self.started_time,
            finish_ms: end,
            ..Job::default()
        };
        job.note(details::LACKS, "containers, so its skyline is flat at its mean");
        Ok(job.holding([Span { when: start..end, size, count: count as u64 }])?)
    }
}
