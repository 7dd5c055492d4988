//! Pipelines, runs and imports as people read them.

use anyhow::Result;

use super::output::{Listed, Output, printable, table, time, warn_of};
use crate::api::history::{PipelineView, RunView};
use crate::model::word;
use crate::service::importer::{ImportReport, PipelineCount, RegroupReport};
use crate::words::{count, length};

pub(super) const NO_HISTORY: &str = "There is no history yet. Add some with `skyline import PATH`.";

impl Listed for PipelineView {
    const HEADER: &[&str] = &["PIPELINE", "RUNS", "LAST RUN", "SCHEDULE", "JITTER", "NEXT RUN"];
    const NONE: &str = NO_HISTORY;

    fn row(&self) -> Vec<String> {
        let schedule = self
            .schedule
            .iter()
            .flat_map(|s| [s.description.clone(), length(s.jitter_ms), time(s.next.0)]);
        [self.pipeline.clone(), self.runs.to_string(), time(self.last_submit_ms)]
            .into_iter()
            .chain(schedule)
            .collect()
    }
}

impl Listed for RunView {
    const HEADER: &[&str] = &["PIPELINE", "RUN", "STATUS", "SUBMITTED", "JOBS", "LENGTH", "PEAK"];
    const NONE: &str = NO_HISTORY;

    fn row(&self) -> Vec<String> {
        vec![
            self.pipeline.clone(),
            self.run.clone(),
            word(self.status) + if self.excluded { " (excluded)" } else { "" },
            time(self.submit_ms),
            self.jobs.len().to_string(),
            length(self.skyline.span().end),
            self.skyline.peak().to_string(),
        ]
    }
}

/// A dry run is for looking at, so it lists more.
fn pipeline_counts(pipelines: &[PipelineCount], dry_run: bool) -> String {
    let shown = pipelines.len().min(if dry_run { usize::MAX } else { 10 });
    let named = pipelines.iter().any(|p| p.example.is_some());
    let header = &["PIPELINE", "RUNS", "JOBS", "A JOB'S NAME"][..if named { 4 } else { 3 }];
    let rows = pipelines[..shown].iter().map(|p| {
        [p.pipeline.clone(), p.runs.to_string(), p.jobs.to_string()]
            .into_iter()
            .chain(p.example.clone())
            .collect()
    });
    let more =
        if shown < pipelines.len() { "\n... and more; see `skyline pipelines`." } else { "" };
    if shown == 0 { String::new() } else { format!("{}{more}\n\n", table(header, rows)) }
}

pub(super) fn imported(report: &ImportReport, out: Output) -> Result<()> {
    warn_of(&report.reasons, &report.warnings);
    out.one(report, import_summary)
}

pub(super) fn import_summary(report: &ImportReport) -> String {
    let ImportReport { dry_run, added, updated, unchanged, skipped, .. } = report;
    format!(
        "{}{} added, {updated} updated, {unchanged} unchanged; {skipped} skipped.{}",
        pipeline_counts(&report.pipelines, *dry_run),
        count(*added, "job"),
        if *dry_run { " This was a dry run: nothing was stored." } else { "" },
    )
}

pub(super) fn regrouped(report: &RegroupReport) -> String {
    let verb = if report.dry_run { "would move" } else { "moved" };
    format!(
        "{}{} {verb}.",
        pipeline_counts(&report.pipelines, report.dry_run),
        count(report.moved, "job")
    )
}

pub(super) fn rules(rules: &[String]) -> String {
    match rules {
        [] => "There are no rules, so jobs are grouped by their names.".into(),
        _ => rules.iter().map(|rule| printable(rule)).collect::<Vec<_>>().join("\n"),
    }
}
