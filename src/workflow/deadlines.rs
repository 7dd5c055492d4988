//! When each occurrence of a pipeline is due: by its own deadline, or by one downstream of it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::model::time::{HOUR, MINUTE};
use crate::model::{Millis, Recurrence, Run};

/// Any run may come a tenth of the time since the last arrival early, but no more than this.
const TOLERANCE: Millis = 5 * MINUTE;
/// A lone run may come an eighth of that time early, but no more than this.
const MOST_EARLY: Millis = 3 * HOUR;
/// How far to look for an arrival that is due. A frequent pipeline may feed a rare one.
const ARRIVALS_AHEAD: usize = 400;

/// One time that a pipeline is due.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Occurrence {
    pub arrival_ms: Millis,
    pub deadline_ms: Millis,
    /// The runs that are submitted within this time are its runs, but for one that is plainly early.
    pub submissions: Range<Millis>,
    /// When the occurrence before it arrived.
    pub previous_ms: Option<Millis>,
    /// The pipeline that needs it by then, if that is sooner than any deadline of its own.
    pub needed_by: Option<String>,
}

pub(crate) struct TimedPipeline {
    /// When it arrives, and if `has_own_deadline` when it is due.
    pub recurrence: Recurrence,
    pub has_own_deadline: bool,
    /// How long before its deadline it has to be submitted.
    pub lead_ms: Millis,
    pub downstream: Vec<String>,
}

/// Some pipelines, with all that are downstream of them. Their links have no cycle.
#[derive(Default)]
pub(crate) struct Deadlines(pub BTreeMap<String, TimedPipeline>);

/// A deadline, and the downstream pipeline that it is for.
type Due<'a> = Option<(Millis, Option<&'a str>)>;

impl Occurrence {
    /// Its runs are those submitted from a little before its arrival until as long before the next
    /// one. With no recurrence, they may come as long after the deadline as the window lasts.
    pub fn new(window: Range<Millis>, recurrence: Option<&Recurrence>) -> Self {
        let length = window.end - window.start;
        let earliest = |arrival: Millis| {
            let before = recurrence.and_then(|recurrence| recurrence.previous(arrival));
            arrival - TOLERANCE.min(before.map_or(length, |before| arrival - before) / 10)
        };
        let next = recurrence.and_then(|recurrence| recurrence.next(window.start + 1));
        Self {
            submissions: earliest(window.start)..next.map_or(window.end + length, earliest),
            previous_ms: recurrence.and_then(|recurrence| recurrence.previous(window.start)),
            arrival_ms: window.start,
            deadline_ms: window.end,
            needed_by: None,
        }
    }

    /// The one whose `submissions` have some time.
    pub fn of_run(submit_ms: Millis, recurrence: &Recurrence) -> Option<Self> {
        let arrivals = [recurrence.next(submit_ms), recurrence.previous(submit_ms)];
        (arrivals.into_iter().flatten())
            .map(|arrival| Self::new(arrival..recurrence.deadline(arrival), Some(recurrence)))
            .find(|occurrence| occurrence.submissions.contains(&submit_ms))
    }

    /// The time whose runs have to be at hand in order to tell which are its own.
    pub fn span(&self) -> Range<Millis> {
        self.submissions.start..self.submissions.end + (self.deadline_ms - self.arrival_ms)
    }

    /// The places of its runs in a history that is oldest first.
    pub fn runs(&self, history: &[Run]) -> Range<usize> {
        let (Range { start, end }, window) =
            (&self.submissions, self.deadline_ms - self.arrival_ms);
        let next = first_run(history, *end, window, self.previous_ms.map(|_| self.arrival_ms));
        first_run(history, *start, window, self.previous_ms).min(next)..next
    }
}

/// The place of the first run for an occurrence that takes runs `from` some time. If none came in
/// its `window`, that may be a lone run shortly before, which the `previous` occurrence did not need.
fn first_run(history: &[Run], from: Millis, window: Millis, previous: Option<Millis>) -> usize {
    let first = history.partition_point(|run| run.submit_ms() < from);
    let has_its_own = history.get(first).is_some_and(|run| run.submit_ms() < from + window);
    let ([.., other, last], Some(previous), false) = (&history[..first], previous, has_its_own)
    else {
        return first;
    };
    let early = MOST_EARLY.min((from - previous) / 8);
    let is_early = last.submit_ms() >= from - early
        && (previous - early..last.submit_ms() - early).contains(&other.submit_ms());
    first - usize::from(is_early)
}

/// How long after its arrival the first run of each occurrence was submitted. `submissions` are
/// in order.
pub(crate) fn arrival_delays(
    submissions: impl Iterator<Item = Millis>,
    recurrence: &Recurrence,
) -> Vec<Millis> {
    let mut taken_until = Millis::MIN;
    let delay = |submit_ms| {
        let occurrence =
            (submit_ms >= taken_until).then(|| Occurrence::of_run(submit_ms, recurrence))??;
        taken_until = occurrence.submissions.end;
        Some(submit_ms - occurrence.arrival_ms)
    };
    submissions.filter_map(delay).collect()
}

impl Deadlines {
    /// Of a pipeline's newest `most` arrivals within some time, those that are due. Oldest first.
    pub fn occurrences(
        &self,
        pipeline: &str,
        within: Range<Millis>,
        most: usize,
    ) -> Vec<Occurrence> {
        let arrivals = self.arrivals(pipeline, within.end, Recurrence::previous);
        let arrivals = arrivals.take_while(|arrival| *arrival >= within.start).take(most);
        let mut all: Vec<_> = self.those_due(pipeline, arrivals).collect();
        all.reverse();
        all
    }

    /// The first whose deadline is still to come.
    pub fn next(&self, pipeline: &str, now: Millis) -> Option<Occurrence> {
        let open = self.arrivals(pipeline, now + 1, Recurrence::previous).take(1);
        let later = self.arrivals(pipeline, now, |recurrence, at| recurrence.next(at + 1));
        let mut all = self.those_due(pipeline, open.chain(later.take(ARRIVALS_AHEAD)));
        all.find(|occurrence| occurrence.deadline_ms > now)
    }

    /// The one that a run belongs to by the time of its submission, if that one is due.
    pub fn of_run(&self, pipeline: &str, submit_ms: Millis) -> Option<Occurrence> {
        let own = Occurrence::of_run(submit_ms, &self.0.get(pipeline)?.recurrence)?;
        self.those_due(pipeline, std::iter::once(own.arrival_ms)).next()
    }

    fn arrivals(
        &self,
        pipeline: &str,
        from: Millis,
        step: fn(&Recurrence, Millis) -> Option<Millis>,
    ) -> impl Iterator<Item = Millis> + use<'_> {
        let timed = self.0.get(pipeline);
        std::iter::successors(Some(from), move |at| step(&timed?.recurrence, *at)).skip(1)
    }

    fn those_due<'a>(
        &'a self,
        pipeline: &'a str,
        arrivals: impl Iterator<Item = Millis>,
    ) -> impl Iterator<Item = Occurrence> {
        let mut known = HashMap::new();
        arrivals.filter_map(move |arrival| {
            let (deadline, needed_by) = self.due(pipeline, arrival, &mut known)?;
            let occurrence = Occurrence::new(arrival..deadline, Some(&self.0[pipeline].recurrence));
            Some(Occurrence { needed_by: needed_by.map(String::from), ..occurrence })
        })
    }

    /// `known` keeps a graph with many paths from being walked once for each.
    fn due<'a>(
        &'a self,
        pipeline: &'a str,
        arrival: Millis,
        known: &mut HashMap<(&'a str, Millis), Due<'a>>,
    ) -> Due<'a> {
        if let Some(due) = known.get(&(pipeline, arrival)) {
            return *due;
        }
        let TimedPipeline { recurrence, has_own_deadline, downstream, .. } =
            self.0.get(pipeline)?;
        let is_in_force = *has_own_deadline && recurrence.until.is_none_or(|end| arrival <= end.0);
        let mut due = is_in_force.then(|| (recurrence.deadline(arrival), None));
        for (name, reader) in downstream.iter().filter_map(|name| self.0.get_key_value(name)) {
            let nearest = [reader.recurrence.previous(arrival), reader.recurrence.next(arrival)];
            for theirs in nearest.into_iter().flatten() {
                let Some((deadline, _)) = self.due(name, theirs, known) else { continue };
                if recurrence.feeding(theirs..deadline) == Some(arrival) {
                    let needed = ((deadline - reader.lead_ms).max(arrival), Some(name.as_str()));
                    due = Some(due.map_or(needed, |due| due.min(needed)));
                }
            }
        }
        known.insert((pipeline, arrival), due);
        due
    }
}
