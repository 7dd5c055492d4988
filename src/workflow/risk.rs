//! The chance that a run which is not over will miss its deadline.
//!
//! Each recent run is a scenario for the rest of this one, which keeps steps that are slow together
//! slow together. A step that has already lasted a while takes its time from the runs in which it
//! lasted longer still, and beyond the longest of those from a heavy tail.

use super::paths::{log, significant_slope};
use super::timeline::{StepDurations, StepTimes, Timeline};
use super::{Occurrence, PastRun, Workflow, quantile};
use crate::model::{Millis, Status};
use crate::words::length;

/// A warning is raised once this share of scenarios miss. A run is looked at many times, so far more
/// than the rest of the warnings are false.
const RAISE_AT: f64 = 0.95;
/// It is cleared only well below that, so that it does not flap.
const CLEAR_BELOW: f64 = 0.5;
/// Fewer complete runs than this give no forecast.
const MIN_RUNS: usize = 3;
/// Once a time has set a record, its excess over the median grows `x` times with a chance of `x` to
/// minus this power.
const TAIL_POWER: f64 = 2.0;

/// What is known of an occurrence.
pub(crate) struct Situation<'a> {
    pub occurrence: &'a Occurrence,
    /// `None` if no run has been seen.
    pub timeline: Option<&'a Timeline>,
    pub known_until: Millis,
    /// Without this, the logs show a job only once it has ended.
    pub shows_running: bool,
    /// How long after their occurrences' arrivals recent runs were submitted.
    pub arrival_delays: &'a [Millis],
    /// The pipeline upstream that is expected to end last, and when.
    pub upstream: Option<&'a (String, Millis)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Risk {
    pub chance: f64,
    /// The median of when it will end, if any step that has failed is tried again at once.
    pub end_ms: Millis,
    /// What is furthest behind a usual run.
    pub cause: String,
}

/// The past lengths of something, in order.
struct Lengths(Vec<Millis>);

/// The past lengths of what a step may be in the middle of.
struct StepLengths {
    /// From ready to started, and to ended.
    until_start: Lengths,
    total: Lengths,
    work: Lengths,
    usual: StepDurations,
    input_power: f64,
}

impl Risk {
    pub fn warrants_warning(&self, is_warned_of: bool) -> bool {
        self.chance >= if is_warned_of { CLEAR_BELOW } else { RAISE_AT }
    }
}

impl Workflow {
    /// `None` if there are too few runs to go by.
    pub fn risk(&self, situation: &Situation) -> Option<Risk> {
        if self.past.len() < MIN_RUNS {
            return None;
        }
        let Situation { occurrence, timeline, known_until, shows_running, .. } = *situation;
        let seen = |step: usize| timeline.and_then(|own| own.step(&self.steps[step].name));
        let lengths: Vec<_> = (0..self.steps.len()).map(|step| self.lengths(step)).collect();
        let slowdown = self.slowdown(timeline);
        let delays = Lengths::new(situation.arrival_delays.iter().copied());
        let upstream_ms = situation.upstream.map_or(0, |(_, end)| *end);
        let end_in = |(index, run): (usize, &PastRun)| {
            let rank = (index as f64 + 0.5) / self.past.len() as f64;
            let waited =
                if shows_running { known_until - occurrence.arrival_ms } else { Millis::MIN };
            let submit_ms = timeline.map_or_else(
                || (occurrence.arrival_ms + delays.beyond(waited, rank)).max(upstream_ms),
                |timeline| timeline.submit_ms,
            );
            let slowdown = slowdown(run);
            let ends = self.ends(submit_ms, |step, ready| match (seen(step), run.steps[step]) {
                (Some(times), _) if times.status == Status::Succeeded => times.end_ms,
                (None, None) => ready,
                (None, _) if self.usual.is_day_off(&self.steps[step].name, submit_ms) => ready,
                (times, past) => {
                    let past = past.unwrap_or(lengths[step].usual);
                    lengths[step].end(situation, times, ready, past, slowdown)
                }
            });
            ends.into_iter().fold(submit_ms, Millis::max)
        };
        let ends: Vec<_> = self.past.iter().enumerate().map(end_in).collect();
        let late = ends.iter().filter(|end| **end > occurrence.deadline_ms).count();
        // Nothing says that anybody will try a failed step again.
        let has_failed = timeline.is_some_and(|own| own.failed_step().is_some());
        Some(Risk {
            chance: if has_failed { 1.0 } else { late as f64 / ends.len() as f64 },
            end_ms: quantile(ends, 0.5),
            cause: self.cause(situation, quantile(delays.0, 0.5)),
        })
    }

    fn lengths(&self, step: usize) -> StepLengths {
        let past: Vec<_> = self.past_of(step).collect();
        StepLengths {
            until_start: Lengths::new(past.iter().map(|one| one.gap + one.wait)),
            total: Lengths::new(past.iter().map(|one| one.total())),
            work: Lengths::new(past.iter().map(|one| one.work)),
            usual: StepDurations::median(&past),
            input_power: self.input_power(step),
        }
    }

    /// How many times slower than a past run the rest will be, going by the steps that are done.
    fn slowdown(&self, timeline: Option<&Timeline>) -> impl Fn(&PastRun) -> f64 {
        let work_if_done = |name: &str| {
            let times = timeline?.step(name).filter(|times| times.status == Status::Succeeded)?;
            Some(times.since(times.submit_ms)?.work)
        };
        let done: Vec<_> = self.steps.iter().map(|step| work_if_done(&step.name)).collect();
        let so_far = log(done.iter().flatten().sum());
        let work = move |run: &PastRun, is_done: bool| {
            let steps = run.steps.iter().zip(&done).filter(|(_, done)| done.is_some() == is_done);
            log(steps.filter_map(|(past, _)| past.map(|past| past.work)).sum())
        };
        let points: Vec<_> =
            self.past.iter().map(|run| (work(run, true), work(run, false))).collect();
        let power = significant_slope(&points).min(1.0);
        move |run| ((so_far - work(run, true)) * power).exp()
    }

    fn cause(&self, situation: &Situation, usual_delay: Millis) -> String {
        let Situation { occurrence, known_until, .. } = *situation;
        let usual_submit = occurrence.arrival_ms + usual_delay;
        let too_tight = (0, format!("a usual run takes {}", length(self.usual_length())));
        let Some(timeline) = situation.timeline else {
            if let Some((name, end)) =
                situation.upstream.filter(|(_, end)| *end > usual_submit.max(known_until))
            {
                return format!(
                    "it depends on {name:?}, which needs about {} more",
                    length(end - known_until)
                );
            }
            return match known_until - usual_submit {
                late if late > 0 => {
                    format!("no run has started, {} after the usual time", length(late))
                }
                _ => too_tight.1,
            };
        };
        let late = timeline.submit_ms - usual_submit;
        let mut causes =
            vec![too_tight, (late, format!("it arrived {} late", length(late.max(0))))];
        let usual = self.usual_durations();
        self.ends(timeline.submit_ms, |step, ready| {
            let (name, usual) = (&self.steps[step].name, usual[step]);
            let times = timeline.step(name);
            let is_done = times.is_some_and(|times| times.status == Status::Succeeded);
            let end = times.filter(|_| is_done).map_or(known_until, |times| times.end_ms);
            let start = times.and_then(|times| times.start_ms).unwrap_or(known_until);
            let last_start = times.and_then(|times| times.last_start_ms).unwrap_or(end);
            let is_expected = times.is_some() || self.usual.contains(name);
            let parts = [
                (start - ready - usual.gap - usual.wait, "has waited", " longer than usual"),
                (last_start - start - usual.retries, "has lost", " to retries"),
                (end - last_start - usual.work, "has run", " longer than usual"),
            ];
            causes.extend(parts.into_iter().filter(|(over, ..)| is_expected && *over > 0).map(
                |(over, verb, rest)| (over, format!("step {name:?} {verb} {}{rest}", length(over))),
            ));
            if is_expected { end } else { ready }
        });
        causes.extend(
            timeline.failed_step().map(|name| (Millis::MAX, format!("step {name:?} has failed"))),
        );
        causes.into_iter().rev().max_by_key(|(over, _)| *over).unwrap_or_default().1
    }
}

impl StepLengths {
    /// When a step that is not done ends, in the scenario where it once took `past`.
    fn end(
        &self,
        Situation { known_until: now, shows_running, .. }: &Situation,
        times: Option<&StepTimes>,
        ready: Millis,
        past: StepDurations,
        slowdown: f64,
    ) -> Millis {
        let input = times.and_then(|times| times.input_bytes).zip(past.input_bytes);
        let slowdown = input.map_or(slowdown, |(own, past)| (own / past).powf(self.input_power));
        let scaled = |time: Millis, by: f64| (time as f64 * by.clamp(1e-3, 1e3)) as Millis;
        let rest = past.retries + scaled(past.work, slowdown);
        let running_since = times.filter(|times| !times.has_failed()).and_then(|t| t.last_start_ms);
        match running_since {
            Some(start) => {
                let work = self.work.at_least(scaled(now - start, 1.0 / slowdown), past.work);
                start + scaled(work, slowdown)
            }
            None if *shows_running || times.is_some() => {
                ready + self.until_start.at_least(now - ready, past.gap + past.wait) + rest
            }
            None => {
                let total = self.total.at_least(now - ready, past.total());
                ready + total.max(past.gap + past.wait + rest)
            }
        }
    }
}

impl Lengths {
    fn new(lengths: impl Iterator<Item = Millis>) -> Self {
        let mut lengths: Vec<_> = lengths.collect();
        lengths.sort_unstable();
        Self(lengths)
    }

    /// What a past length becomes once `elapsed` has gone by: the one of the same rank among those
    /// that are still possible.
    fn at_least(&self, elapsed: Millis, past: Millis) -> Millis {
        let [below, up_to] =
            [past - 1, past].map(|most| self.0.partition_point(|one| *one <= most));
        self.beyond(elapsed, (below + up_to) as f64 / 2.0 / self.0.len().max(1) as f64)
    }

    /// The length at a `rank` from 0 to 1, of those that are at least `elapsed`. Once some are ruled
    /// out, a new record is as likely as each that is left.
    fn beyond(&self, elapsed: Millis, rank: f64) -> Millis {
        let possible = &self.0[self.0.partition_point(|one| *one < elapsed)..];
        let record = usize::from(possible.len() < self.0.len() || possible.is_empty());
        let place = rank.min(0.999) * (possible.len() + record) as f64;
        possible.get(place as usize).copied().unwrap_or_else(|| {
            let median = self.0.get(self.0.len() / 2).copied().unwrap_or(0);
            let excess = self.0.last().map_or(0, |longest| *longest).max(elapsed) - median;
            median + (excess as f64 * (1.0 - place.fract()).powf(-1.0 / TAIL_POWER)) as Millis
        })
    }
}
