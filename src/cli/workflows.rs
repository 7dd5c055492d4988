//! The commands about steps, dependencies and deadlines, and what they show.

use anyhow::Result;
use serde_json::json;

use super::backend::Backend;
use super::output::{Listed, Printer, printable, table, time};
use crate::api::booking::Repeat;
use crate::api::deadlines::{
    DeadlineRecord, DeadlineView, DueView, GET_DEADLINE, LIST_DEADLINES, REMOVE_DEADLINE,
    SET_DEADLINE, WhichRecord,
};
use crate::api::delays::{DelayView, EXPLAIN_DELAY, WhichRun};
use crate::api::dependencies::{
    After, DependenciesView, GET_DEPENDENCIES, RESET_DEPENDENCIES, SET_DEPENDENCIES, Suggestion,
};
use crate::api::steps::{
    CHANGE_STEP, GET_STEPS, RESET_STEP, SET_STEP, StepChange, StepView, StepsView,
};
use crate::api::{Json, Path, Query};
use crate::model::{Millis, Recurrence, Window, word};
use crate::words::{count, length, percent, signed_length};
use crate::workflow::{DelayPart, LinkEvidence};

#[derive(clap::Subcommand)]
pub(super) enum WorkflowCommand {
    /// Show a pipeline's steps, with their order, slack and critical path
    Steps { pipeline: String },
    /// Show the pipelines that one depends on, and those that its history suggests
    Dependencies { pipeline: String },
    /// Say what a pipeline, or one of its steps, comes after
    #[command(group = clap::ArgGroup::new("what").required(true))]
    #[command(after_help = "Examples:
  skyline depend publish --after nightly-etl
  skyline depend nightly-etl --step join --after orders --after customers")]
    Depend {
        pipeline: String,
        /// Correct this step. Without it, --after names other pipelines
        #[arg(long)]
        step: Option<String>,
        /// What it waits for; may be repeated, and replaces what was said or learnt before
        #[arg(long, value_name = "NAME", group = "what")]
        after: Vec<String>,
        /// It waits for nothing
        #[arg(long, group = "what")]
        nothing: bool,
        /// Go back to what the config, the logs and the history say
        #[arg(long, group = "what")]
        undo: bool,
    },
    /// Say that a run is complete without some step, such as one that has been removed
    Optional {
        pipeline: String,
        step: String,
        /// Go by the history again
        #[arg(long)]
        undo: bool,
    },
    /// Set when a pipeline is due, without booking anything
    #[command(group = clap::ArgGroup::new("due").required(true).args(["by", "within", "remove"]))]
    #[command(after_help = "Examples:
  skyline deadline nightly-etl --by 06:00          # it arrives on its detected schedule
  skyline deadline scoring --cron '15 * * * *' --within 30m")]
    Deadline {
        pipeline: String,
        #[command(flatten)]
        repeat: Repeat,
        /// Remove its deadline
        #[arg(long)]
        remove: bool,
    },
    /// Show each pipeline's record against its deadline, or one pipeline's occurrences
    Deadlines {
        pipeline: Option<String>,
        #[command(flatten)]
        which: WhichRecord,
    },
    /// Split a run's delay against a usual run into its causes
    Why {
        pipeline: String,
        /// (default: the newest that was late or failed, or else the newest)
        run: Option<String>,
    },
}

pub(super) fn run(backend: &Backend, command: WorkflowCommand, out: Printer) -> Result<()> {
    match command {
        WorkflowCommand::Steps { pipeline } => {
            out.one(&backend.call(&GET_STEPS, Path(pipeline))?, steps)
        }
        WorkflowCommand::Dependencies { pipeline } => {
            out.one(&backend.call(&GET_DEPENDENCIES, Path(pipeline))?, dependencies)
        }
        WorkflowCommand::Depend { pipeline, step, after, undo, .. } => {
            let (pipeline, after) = (Path(pipeline), Json(After { after }));
            match (step.map(Path), undo) {
                (Some(step), false) => {
                    out.one(&backend.call(&SET_STEP, (pipeline, step, after))?, steps)
                }
                (Some(step), true) => out.one(&backend.call(&RESET_STEP, (pipeline, step))?, steps),
                (None, false) => {
                    out.one(&backend.call(&SET_DEPENDENCIES, (pipeline, after))?, dependencies)
                }
                (None, true) => {
                    out.one(&backend.call(&RESET_DEPENDENCIES, pipeline)?, dependencies)
                }
            }
        }
        WorkflowCommand::Optional { pipeline, step, undo } => {
            let change = Json(StepChange { optional: !undo });
            out.one(&backend.call(&CHANGE_STEP, (Path(pipeline), Path(step), change))?, steps)
        }
        WorkflowCommand::Deadline { pipeline, remove: true, .. } => {
            backend.call(&REMOVE_DEADLINE, Path(pipeline.clone()))?;
            out.one(&json!({"removed": pipeline}), |_| "It has no deadline of its own now.".into())
        }
        WorkflowCommand::Deadline { pipeline, repeat, .. } => {
            let set = backend.call(&SET_DEADLINE, (Path(pipeline), Json(repeat)))?;
            set.warnings.iter().for_each(|warning| say!("warning: {}", printable(warning)));
            out.one(&set, summary)
        }
        WorkflowCommand::Deadlines { pipeline: Some(pipeline), which } => {
            let found = backend.call(&GET_DEADLINE, (Path(pipeline), Query(which)))?;
            found.warnings.iter().for_each(|warning| say!("warning: {}", printable(warning)));
            out.one(&found, record)
        }
        WorkflowCommand::Deadlines { pipeline: None, which } => {
            out.list(|page| backend.call(&LIST_DEADLINES, (Query(which.clone()), page)))
        }
        WorkflowCommand::Why { pipeline, run } => out
            .one(&backend.call(&EXPLAIN_DELAY, (Path(pipeline), Query(WhichRun { run })))?, delay),
    }
}

fn lines(all: impl IntoIterator<Item = String>) -> String {
    all.into_iter().map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}

pub(super) fn steps(view: &StepsView) -> String {
    let StepsView { runs, length_ms, steps, critical_path, deadline, warnings, .. } = view;
    let row = |step: &StepView| {
        let times = [step.start_ms.max(0), step.length_ms, step.slack_ms].map(length);
        let name =
            if step.usual { step.step.clone() } else { format!("{} (sometimes)", step.step) };
        let latest =
            step.latest_start.map_or(format!("{} before", length(step.lead_ms)), |at| time(at.0));
        let times = times.into_iter().chain([latest]).filter(|_| *runs > 0);
        [name, step.after.join(", "), word(step.basis)].into_iter().chain(times).collect()
    };
    let header = ["STEP", "AFTER", "FROM", "STARTS", "TAKES", "SLACK", "LATEST START"];
    let mut notes = vec![match runs {
        0 => "No recent run is complete, so there are no times.".into(),
        _ => format!(
            "A usual run takes {}, going by {}. Its critical path is {}.",
            length(*length_ms),
            count(*runs, "run"),
            critical_path.join(" > ")
        ),
    }];
    notes.extend(
        deadline.map(|at| format!("The latest starts are for the deadline at {}.", time(at.0))),
    );
    notes.extend(warnings.iter().map(|warning| format!("Warning: {warning}.")));
    format!("{}\n\n{}", table(&header, steps.iter().map(row)), lines(notes))
}

fn dependencies(
    DependenciesView { pipeline, after, before, suggestions }: &DependenciesView,
) -> String {
    let suggested = |Suggestion { pipeline: other, evidence }: &Suggestion| {
        let LinkEvidence { runs, followed, stated, lag_ms, lag_spread_ms, upstream_spread_ms } =
            *evidence;
        match stated {
            0 => format!(
                "It may depend on {other}: {followed} of {runs} runs came about {} after that ended. \
                 The lag varied by {}, while that pipeline's length varied by {}.",
                length(lag_ms),
                length(lag_spread_ms),
                length(upstream_spread_ms)
            ),
            _ => format!(
                "It may depend on {other}: {stated} of {runs} runs name a job of that as a dependency."
            ),
        }
    };
    let mut all = vec![match &after[..] {
        [] => format!("{pipeline} is not confirmed to depend on any pipeline."),
        _ => format!("{pipeline} comes after {}.", after.join(", ")),
    }];
    all.extend((!before.is_empty()).then(|| format!("It comes before {}.", before.join(", "))));
    all.extend(suggestions.iter().map(suggested));
    all.extend(
        (!suggestions.is_empty())
            .then(|| "Confirm with `skyline depend PIPELINE --after OTHER`.".into()),
    );
    lines(all)
}

impl Listed for DeadlineView {
    const HEADER: &[&str] =
        &["PIPELINE", "MET", "LATE", "FAILED", "MISSING", "UNKNOWN", "NEXT DEADLINE", "NOW"];
    const NONE: &str =
        "There are no deadlines. Set one with `skyline deadline PIPELINE --by 06:00`.";

    fn row(&self) -> Vec<String> {
        let DeadlineRecord { met, late, failed, missing, unknown } = self.record;
        let counts = [met, late, failed, missing, unknown].map(|count| count.to_string());
        let next = self
            .next
            .iter()
            .flat_map(|next| [time(next.deadline.0), standing(next).unwrap_or_default()]);
        [self.pipeline.clone()].into_iter().chain(counts).chain(next).collect()
    }
}

/// How an occurrence whose deadline is still to come stands, if anything is known.
fn standing(due: &DueView) -> Option<String> {
    let Some(risk) = &due.risk else { return due.detail.clone() };
    let (chance, end) = (percent(risk.chance), time(risk.expected_finish.0));
    Some(match risk.at_risk {
        true => format!("at risk ({chance}), expected at {end}: {}", risk.cause),
        false => format!("on track, expected at {end}"),
    })
}

fn summary(
    DeadlineView { pipeline, repeat, needed_by, record, next, .. }: &DeadlineView,
) -> String {
    let DeadlineRecord { met, late, failed, missing, unknown } = record;
    let own = repeat.iter().map(|repeat| {
        let due = match repeat.window {
            Some(Window::By(time)) => format!("by {time} {}", repeat.timezone),
            Some(Window::Within(length)) => format!("within {length}"),
            None => "when it next arrives".into(),
        };
        format!(
            "{pipeline} arrives {}, and is due {due}.",
            Recurrence { window: None, ..repeat.clone() }
        )
    });
    let derived = (!needed_by.is_empty())
        .then(|| format!("{pipeline} is due in time for {}.", needed_by.join(", ")));
    let record = format!(
        "Its record: {met} met, {late} late, {failed} failed, {missing} missing and {unknown} unknown."
    );
    let next = next.iter().map(|next| match (standing(next), &next.risk) {
        (Some(standing), Some(risk)) => format!(
            "The next deadline is {}. As of {}: {standing}.",
            time(next.deadline.0),
            time(risk.as_of.0)
        ),
        (Some(standing), None) => {
            format!("The next deadline is {}, and {standing}.", time(next.deadline.0))
        }
        (None, _) => format!("The next deadline is {}.", time(next.deadline.0)),
    });
    lines(own.chain(derived).chain([record]).chain(next))
}

fn record(view: &DeadlineView) -> String {
    let row = |due: &DueView| {
        let result = due.result.map_or("unknown".into(), word);
        let detail = due.detail.clone().unwrap_or("its logs are not here".into());
        vec![
            time(due.arrival.0),
            time(due.deadline.0),
            result,
            due.run.clone().unwrap_or_default(),
            detail,
        ]
    };
    let header = ["ARRIVAL", "DEADLINE", "RESULT", "RUN", ""];
    format!("{}\n\n{}", table(&header, view.occurrences.iter().map(row)), summary(view))
}

pub(super) fn delay(view: &DelayView) -> String {
    let DelayView { parts, notes, .. } = view;
    let row = |part: &DelayPart| {
        vec![
            signed_length(part.delay_ms),
            part.cause().into(),
            part.name.clone().unwrap_or_default(),
        ]
    };
    let whole: Millis = parts.iter().map(|part| part.delay_ms.abs()).sum();
    let (large, small): (Vec<_>, Vec<_>) =
        parts.iter().partition(|part| part.delay_ms.abs() > whole / 100);
    let rest = small.iter().map(|part| part.delay_ms).reduce(|a, b| a + b);
    let rest = rest.map(|rest| vec![signed_length(rest), "all smaller parts".into()]);
    let notes = notes.iter().map(|note| format!("\nNote: {}.", printable(note)));
    let rows = table(&["DELAY", "IN", "OF"], large.into_iter().map(row).chain(rest));
    let parts = if parts.is_empty() { String::new() } else { format!("\n\n{rows}") };
    format!("{}.{parts}{}", printable(&view.summary()), notes.collect::<String>())
}
