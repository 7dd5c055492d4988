//! When each run is due.

use std::str::FromStr;

use super::workload::LoggedRun;
use crate::model::time::Zone;
use crate::model::{InvalidInput, Millis, Schedule, Window, invalid};

/// A relative deadline is measured on this many runs, which have none themselves.
const FIRST_RUNS: usize = 10;
const DEFAULT: DeadlineRule = DeadlineRule::Times(2.0);

#[derive(Clone, Copy, Debug, PartialEq)]
enum DeadlineRule {
    Window(Window),
    /// A multiple of the longest of the first runs.
    Times(f64),
}

/// `PIPELINE=DUE`, or just `DUE` for every pipeline.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Deadline {
    pub(super) pipeline: Option<String>,
    due: DeadlineRule,
}

impl FromStr for Deadline {
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        let (pipeline, due) =
            text.rsplit_once('=').map_or((None, text), |(name, due)| (Some(name.into()), due));
        let times = due.strip_suffix('x').and_then(|times| times.parse().ok());
        let due = (times.filter(|times| (1.0..=1000.0).contains(times)).map(DeadlineRule::Times))
            .or(due.parse().ok().map(|clock| DeadlineRule::Window(Window::By(clock))))
            .or(due.parse().ok().map(|length| DeadlineRule::Window(Window::Within(length))))
            .ok_or(invalid!(
                "{due:?} is not a length like 4h, a time of day like 06:00, or from 1x to 1000x"
            ))?;
        Ok(Self { pipeline, due })
    }
}

/// For the runs of one pipeline, in order of submission.
pub(super) fn deadlines(
    works: &[LoggedRun],
    given: &[Deadline],
    zone: &Zone,
) -> Vec<Option<Millis>> {
    let due_for = |name| given.iter().rfind(|one| one.pipeline.as_ref() == name).map(|one| one.due);
    let due = if given.is_empty() {
        let newest = &works[works.len().saturating_sub(Schedule::RUNS)..];
        let submissions: Vec<_> = newest.iter().map(|work| work.submit_ms).collect();
        Schedule::detect(&submissions, zone, 0).map(|_| DEFAULT)
    } else {
        due_for(Some(&works[0].run.id.pipeline)).or(due_for(None))
    };
    let longest = works.iter().take(FIRST_RUNS).map(|work| work.length).max().unwrap_or(0);
    let deadline = |(earlier, work): (usize, &LoggedRun)| match due? {
        DeadlineRule::Window(window) => Some(window.end(work.submit_ms, zone)),
        DeadlineRule::Times(_) if earlier < FIRST_RUNS => None,
        DeadlineRule::Times(times) => Some(work.submit_ms + (longest as f64 * times) as Millis),
    };
    works.iter().enumerate().map(deadline).collect()
}
