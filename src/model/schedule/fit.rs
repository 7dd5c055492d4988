//! Scores how well a proposed schedule fits the runs, and chooses the one that is in force.
//!
//! The score, called *evidence*, is the natural logarithm of how much likelier the runs are under
//! the schedule than if they came at random at the same mean rate. With `n` runs a mean of `g`
//! apart, of which `h` are regular and `e` are extra, and `m` missed due times, it is
//!
//! ```text
//! h * ln(g / w)                               regular runs fall in a narrow window
//! + e * ln(e / n)                             extra runs come at random, at a lower rate
//! + h * ln(h / (h + m)) + m * ln(m / (h + m)) each due time is kept or missed, like a biased coin
//! - free_times * ln(range / w) - cost         what the schedule was free to choose
//! ```
//!
//! The window `w` is twice the mean error, as for a Laplace distribution. The last line is what
//! stops a schedule from having a time for every run. Its `cost` is minus the logarithm of how
//! common such a choice is judged to be: "every day" costs nothing, and "Tuesday and Friday" a lot.

use super::days::Weekdays;
use super::period::{self, FixedPeriod};
use super::timetable::Timetable;
use super::{quantile, search};
use crate::model::Millis;
use crate::model::time::{DAY, MINUTE, SECOND, Zone};

const MIN_RUNS: usize = 5;
/// The share of runs that must be regular, and of due times that must have a run.
const MIN_SHARE: f64 = 0.7;
/// The evidence that a fixed period needs.
const PERIOD_EVIDENCE: f64 = 4.0;
/// A timetable needs more, because far more of them are tried.
const TIMETABLE_EVIDENCE: f64 = 10.0;
/// A fit to only the newest runs needs this much on top, since it leaves the rest unexplained.
const PARTIAL_EVIDENCE: f64 = 8.0;
/// A schedule with this much less evidence than the best is still a rival to it.
const RIVAL_MARGIN: f64 = 2.0;
/// How many due times of a rival are compared with those of the best.
const RIVAL_HORIZON: usize = 8;
/// The evidence that it takes to say that a schedule has changed.
const CHANGE_EVIDENCE: f64 = 4.0;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cadence {
    Period(FixedPeriod),
    Timetable(Timetable),
}

impl Cadence {
    pub fn due_after(&self, instant: Millis, zone: &Zone) -> Option<Millis> {
        match self {
            Self::Period(period) => period.due_after(instant, zone),
            Self::Timetable(timetable) => timetable.due_after(instant, zone),
        }
    }

    pub fn weekdays(&self, zone: &Zone) -> Weekdays {
        match self {
            Self::Period(period) => period.weekdays(zone),
            Self::Timetable(timetable) => timetable.weekdays(),
        }
    }

    pub fn describe(&self, zone: &Zone) -> String {
        match self {
            Self::Period(period) => period.describe(zone),
            Self::Timetable(timetable) => timetable.describe(zone),
        }
    }
}

/// A run that came at a due time.
#[derive(Clone, Copy)]
pub(super) struct Regular {
    /// Its place among the runs that were fitted.
    pub index: usize,
    /// The due times that were missed since the last such run.
    pub missed_before: usize,
    /// How late it was.
    pub error: Millis,
}

/// A schedule, and how a pipeline's newest runs keep to it.
pub(super) struct ScheduleFit {
    pub cadence: Cadence,
    /// How many runs were fitted.
    pub runs: usize,
    pub regular: Vec<Regular>,
    /// The largest error that a regular run may have.
    pub tolerance: Millis,
    /// Whether each error is measured from the run before, and not from a fixed time.
    pub errors_are_gaps: bool,
    /// How many times were chosen to suit the runs, each from a stretch as long as `range`.
    pub free_times: usize,
    pub range: Millis,
    pub cost: f64,
    /// Another schedule that fits about as well, and agrees on the next run but not on later ones.
    pub rival: Option<Cadence>,
}

/// The log-likelihood of so many tosses of a coin, with the bias that suits them best.
fn coin(heads: usize, tails: usize) -> f64 {
    log_share(heads, heads + tails) + log_share(tails, heads + tails)
}

fn log_share(part: usize, whole: usize) -> f64 {
    if part == 0 { 0.0 } else { part as f64 * (part as f64 / whole as f64).ln() }
}

impl ScheduleFit {
    /// The schedule that is in force, if the runs settle it. `runs` are distinct instants in order.
    pub fn current(runs: &[Millis], zone: &Zone) -> Option<Self> {
        let fit = Self::latest(runs, runs, zone)?;
        // If runs go on while their due times pass, it has moved to a time that is not yet clear.
        (fit.runs_astray(runs, zone) < 2).then_some(fit)
    }

    /// How many of the newest runs were extra while a due time was missed.
    pub fn runs_astray(&self, runs: &[Millis], zone: &Zone) -> usize {
        let trailing = self.trailing_extras();
        let last_on_time = runs[runs.len() - 1 - trailing];
        let due = self.due_after(last_on_time + 2 * self.tolerance, zone);
        due.take(trailing).take_while(|due| *due < runs[runs.len() - 1]).count()
    }

    /// Whether many of the extra runs come at one time of day, as those of another rule would.
    pub fn extras_recur(&self, runs: &[Millis], zone: &Zone) -> bool {
        let mut regular = self.regular.iter().map(|run| run.index).peekable();
        let fitted = runs[runs.len() - self.runs..].iter().enumerate();
        let extras = fitted.filter(|(index, _)| regular.next_if_eq(index).is_none());
        let mut times: Vec<_> = extras.map(|(_, run)| zone.wall(*run).rem_euclid(DAY)).collect();
        times.sort_unstable();
        let many = 3.max(times.len() / 3);
        times.windows(many).any(|near| near[many - 1] - near[0] <= 2 * MINUTE)
    }

    fn trailing_extras(&self) -> usize {
        self.regular.last().map_or(0, |last| self.runs - 1 - last.index)
    }

    /// The best fit to `runs`, which are the newest of `all`. If the schedule changed along the
    /// way, it is the fit to those since the change.
    fn latest(runs: &[Millis], all: &[Millis], zone: &Zone) -> Option<Self> {
        let span = |runs: &[Millis]| runs[runs.len() - 1] - runs[0];
        // A few regular hours at the end of a long history may be just one day's working hours.
        if runs.len() < MIN_RUNS || span(runs) < (2 * DAY).min(span(all) / 8) {
            return None;
        }
        let surplus = if runs.len() < all.len() { PARTIAL_EVIDENCE } else { 0.0 };
        let fits = Self::ranked(runs, zone, surplus);
        let Some((_, best)) = fits.first() else {
            return Self::latest(&runs[runs.len() / 2..], all, zone);
        };
        let newer = best.change_point().and_then(|start| Self::latest(&runs[start..], all, zone));
        let is_better = |new: &Self| {
            let since = runs.len() - new.runs;
            new.evidence(&runs[since..], 0) > best.evidence(runs, since) + CHANGE_EVIDENCE
        };
        newer.filter(is_better).or_else(|| Self::unless_disputed(fits, runs, zone))
    }

    /// The fits that have enough evidence and `surplus` more, with that evidence, best first.
    fn ranked(runs: &[Millis], zone: &Zone, surplus: f64) -> Vec<(f64, Self)> {
        let mut walls: Vec<_> = runs.iter().map(|run| zone.wall(*run)).collect();
        walls.sort_unstable();
        let fits = search::fits(&walls).into_iter().chain(period::fits(runs, &walls, zone));
        let mut fits: Vec<_> =
            fits.filter(Self::suffices).map(|fit| (fit.evidence(runs, 0), fit)).collect();
        fits.retain(|(evidence, fit)| {
            *evidence
                >= surplus + if fit.errors_are_gaps { PERIOD_EVIDENCE } else { TIMETABLE_EVIDENCE }
        });
        fits.sort_by(|a, b| b.0.total_cmp(&a.0));
        fits
    }

    /// The first of the ranked fits, unless a rival expects the next run at another time.
    fn unless_disputed(fits: Vec<(f64, Self)>, runs: &[Millis], zone: &Zone) -> Option<Self> {
        let newest = runs[runs.len() - 1];
        let mut fits = fits.into_iter();
        let (top, mut best) = fits.next()?;
        for (_, other) in fits.take_while(|(evidence, _)| *evidence > top - RIVAL_MARGIN) {
            let allowed = best.tolerance.max(other.tolerance);
            let pairs = best.due_after_run(newest, zone).zip(other.due_after_run(newest, zone));
            let first_dispute =
                pairs.take(RIVAL_HORIZON).position(|(a, b)| (a - b).abs() > allowed);
            match first_dispute {
                Some(0) => return None,
                Some(_) if best.rival.is_none() => best.rival = Some(other.cadence),
                _ => {}
            }
        }
        Some(best)
    }

    /// The due times that follow the newest run, leaving out one that it was a little early for.
    pub fn due_after_run(&self, newest: Millis, zone: &Zone) -> impl Iterator<Item = Millis> {
        let early = match self.trailing_extras() {
            0 => self.tolerance,
            _ => self.tolerance.min(self.jitter()),
        };
        self.due_after(newest + 2 * early, zone)
    }

    fn due_after(&self, instant: Millis, zone: &Zone) -> impl Iterator<Item = Millis> {
        let first = self.cadence.due_after(instant, zone);
        std::iter::successors(first, move |due| self.cadence.due_after(*due, zone))
    }

    pub fn missed(&self) -> usize {
        self.regular.iter().map(|run| run.missed_before).sum()
    }

    pub fn extra(&self) -> usize {
        self.runs - self.regular.len()
    }

    /// What nine in ten gaps between runs are within, of the gap between their due times.
    pub fn jitter(&self) -> Millis {
        let errors = self.regular.windows(2).map(|pair| {
            (pair[1].error - if self.errors_are_gaps { 0 } else { pair[0].error }).abs()
        });
        quantile(errors, 0.9)
    }

    /// Whether so many regular runs are enough, out of all the runs or all the due times.
    pub fn could_suffice(regular: usize, out_of: usize) -> bool {
        regular >= MIN_RUNS && regular as f64 >= MIN_SHARE * out_of as f64
    }

    pub fn suffices(&self) -> bool {
        let (regular, missed) = (self.regular.len(), self.missed());
        // A few runs line up by chance too often, unless they leave next to none out.
        regular >= MIN_RUNS + missed.min(2) + self.extra().min(2)
            && Self::could_suffice(regular, self.runs.max(regular + missed))
    }

    /// The evidence from those of the fitted `runs` that come from index `since` on.
    fn evidence(&self, runs: &[Millis], since: usize) -> f64 {
        let regular = &self.regular[self.regular.partition_point(|run| run.index < since)..];
        let (count, kept) = (runs.len() - since, regular.len());
        if kept <= self.free_times {
            return f64::NEG_INFINITY;
        }
        let mean_gap = (runs[runs.len() - 1] - runs[since]) as f64 / (count - 1) as f64;
        let missed = regular[1..].iter().map(|run| run.missed_before).sum();
        let errors = regular.iter().map(|run| run.error.abs()).sum::<Millis>() as f64;
        // Most logs count in whole seconds, so an error of less says nothing.
        let finest = (SECOND as f64).min(mean_gap / 100.0);
        let window = 2.0 * finest.max(errors / (kept - self.free_times) as f64);
        kept as f64 * (mean_gap / window).ln() + log_share(count - kept, count) + coin(kept, missed)
            - self.free_times as f64 * (self.range as f64 / window).ln()
            - self.cost
    }

    /// The index of the run from which missed and extra runs are clearly commoner than before.
    fn change_point(&self) -> Option<usize> {
        // An outage or a burst of retries is one event, however long it is.
        let faults_before = |pair: &[Regular]| {
            pair[1].missed_before.min(2) + (pair[1].index - pair[0].index - 1).min(2)
        };
        let trailing = self.trailing_extras();
        let faults: Vec<_> = self.regular.windows(2).map(faults_before).chain([trailing]).collect();
        let (kept, all_faults) = (self.regular.len(), faults.iter().sum::<usize>());
        let unchanged = coin(kept, all_faults);
        let (mut early_faults, mut best) = (0, (CHANGE_EVIDENCE, None));
        for (position, (run, faults_after)) in self.regular.iter().zip(faults).enumerate() {
            let (early, late, late_faults) =
                (position + 1, kept - position - 1, all_faults - early_faults);
            if faults_after > 0 && late_faults * early > early_faults * late {
                let evidence = coin(early, early_faults) + coin(late, late_faults) - unchanged;
                if evidence > best.0 {
                    best = (evidence, Some(run.index + 1));
                }
            }
            early_faults += faults_after;
        }
        best.1
    }
}
