//! Pipelines, runs and imports as people read them.

use anyhow::Result;

use super::output::{Listed, Printer, printable, table, time, warn_of};
use crate::api::history::{PipelineView, RunView};
use crate::model::word;
use crate::service::importer::{ImportReport, PipelineCount, RegroupReport};
use crate::service::regrouping::JobsMoved;
use crate::words::{count, length};

const SHOWN: usize = 10;

pub(super) const NO_HISTORY: &str = "There is no history yet. Add some with `skyline import PATH`.";

impl Listed for PipelineView {
    const HEADER: &[&str] = &["PIPELINE", "RUNS", "LAST RUN", "SCHEDULE", "JITTER", "NEXT RUN", ""];
    const NONE: &str = NO_HISTORY;

    fn row(&self) -> Vec<String> {
        let schedule = self.schedule.iter().flat_map(|schedule| {
            let next = match schedule.not_seen_since {
                Some(last) => format!("not seen since {}", time(last.0)),
                None => time(schedule.next.0),
            };
            let unsure = schedule.doubt.as_ref().map(|why| format!("unsure: {why}"));
            [
                schedule.description.clone(),
                length(schedule.jitter_ms),
                next,
                unsure.unwrap_or_default(),
            ]
        });
        [self.pipeline.clone(), self.runs.to_string(), time(self.last_submit_ms)]
            .into_iter()
            .chain(schedule)
            .collect()
    }
}

impl Listed for RunView {
    const HEADER: &[&str] =
        &["PIPELINE", "RUN", "STATUS", "SUBMITTED", "JOBS", "LENGTH", "PEAK", "GROUPED BY"];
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
            self.jobs[0].grouped_by.map(word).unwrap_or_default().replace('_', " "),
        ]
    }
}

/// A dry run is for looking at, so it lists more.
fn pipeline_counts(pipelines: &[PipelineCount], dry_run: bool) -> String {
    let shown = pipelines.len().min(if dry_run { usize::MAX } else { SHOWN });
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

fn moves(moves: &[JobsMoved], dry_run: bool) -> String {
    let shown = moves.len().min(if dry_run { usize::MAX } else { SHOWN });
    let rows = moves[..shown].iter().map(|JobsMoved { from, to, jobs, reason }| {
        vec![from.clone(), to.clone(), jobs.to_string(), reason.sentence().into()]
    });
    let more = if shown < moves.len() { "\n... and more, which --json lists." } else { "" };
    if shown == 0 {
        String::new()
    } else {
        format!("{}{more}\n\n", table(&["FROM", "TO", "JOBS", "WHY"], rows))
    }
}

pub(super) fn imported(report: &ImportReport, out: Printer) -> Result<()> {
    warn_of(&report.reasons, &report.warnings);
    out.one(report, import_summary)
}

pub(super) fn import_summary(report: &ImportReport) -> String {
    let ImportReport { dry_run, added, updated, unchanged, skipped, .. } = report;
    let regrouped = match report.regrouped {
        0 => String::new(),
        jobs => format!(" {} regrouped; old names still answer.", count(jobs, "earlier job")),
    };
    format!(
        "{}{}{} added, {updated} updated, {unchanged} unchanged; {skipped} skipped.{regrouped}{}",
        pipeline_counts(&report.pipelines, *dry_run),
        moves(&report.moves, *dry_run),
        count(*added, "job"),
        if *dry_run { " This was a dry run: nothing was stored." } else { "" },
    )
}

pub(super) fn regrouped(report: &RegroupReport) -> String {
    let verb = if report.dry_run { "would move" } else { "moved" };
    let kept = match report.kept {
        0 => String::new(),
        jobs => format!(
            " Booked or pinned pipelines keep {} that belong elsewhere.",
            count(jobs, "job")
        ),
    };
    format!(
        "{}{}{} {verb}.{kept}",
        pipeline_counts(&report.pipelines, report.dry_run),
        moves(&report.moves, report.dry_run),
        count(report.moved, "job")
    )
}

pub(super) fn rules(rules: &[String]) -> String {
    match rules {
        [] => "There are no rules, so jobs are grouped by their names.".into(),
        _ => rules.iter().map(|rule| printable(rule)).collect::<Vec<_>>().join("\n"),
    }
}
