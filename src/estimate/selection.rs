//! Picks the past runs that resemble the next one, and scales them to it.
//!
//! The steps are, in order:
//!
//! 1. Scale each run to the next one's input size, if that is given.
//! 2. Keep only weekdays or only weekends, if they differ.
//! 3. Keep the newest runs.
//! 4. Drop the runs from before a lasting change or, if there is none, scale for steady growth.
//!
//! Only successful runs decide any of this, since the others may have stopped early.

use std::collections::{BTreeMap, BTreeSet};

use super::statistics::{Regression, mean, quantile};
use super::tuning::{
    MIN_DAYS_OF_EACH_KIND, MIN_EFFECT, MIN_RUNS_FOR_CHANGE, MIN_RUNS_FOR_GROWTH, MIN_T_STATISTIC,
    OUTLIER_SHARE,
};
use super::{EstimateError, Settings};
use crate::model::time::{DAY, weekday};
use crate::model::{Millis, Resource, Run, Span, StepFunction};

/// The ways in which a run can grow.
const SIZE_MEASURES: [fn(&Run) -> f64; 3] = [log_length, log_width, log_memory];

#[derive(Debug, Default)]
pub(super) struct SelectedRuns {
    /// Oldest first.
    pub succeeded: Vec<Run>,
    /// Failed, killed or incomplete: their demand is only a lower bound.
    pub unsuccessful: Vec<Run>,
    pub notes: Vec<String>,
    /// Why the confidence cannot be claimed, if the input size goes beyond what the runs show.
    pub warning: Option<String>,
}

impl SelectedRuns {
    /// The newest runs, with nothing else done to them.
    pub fn newest(history: &[Run], settings: &Settings) -> Result<Self, EstimateError> {
        let mut selected = Self::split(history);
        selected.keep_newest(settings.last);
        selected.check_count(settings)
    }

    /// The newest runs, scaled to the input size, on the same kind of day as `weekday`.
    pub fn comparable(
        history: &[Run],
        weekday: Option<usize>,
        settings: &Settings,
    ) -> Result<Self, EstimateError> {
        let mut selected = Self::split(history);
        if let Some(bytes) = settings.input_bytes {
            selected.scale_to_input(bytes, settings.min_runs)?;
        }
        selected.keep_kind_of_day(weekday, settings.min_runs);
        selected.keep_newest(settings.last);
        selected.check_count(settings)
    }

    /// Allows for a lasting change, or else for steady growth.
    pub fn adjusted_for_trend(mut self, settings: &Settings) -> Result<Self, EstimateError> {
        if let Some(count) =
            runs_since_change(&self.succeeded).filter(|count| *count >= settings.min_runs)
        {
            self.keep_newest(count);
            self.notes
                .push(format!("the job changed {count} runs ago, so earlier runs are left out"));
        } else if settings.input_bytes.is_none() {
            self.allow_for_growth()?;
        }
        Ok(self)
    }

    fn split(history: &[Run]) -> Self {
        let usable = history.iter().filter(|run| !run.excluded && run.spans().next().is_some());
        let (succeeded, unsuccessful) =
            usable.cloned().map(Run::unthrottled).partition(Run::is_whole);
        Self { succeeded, unsuccessful, ..Self::default() }
    }

    fn check_count(self, settings: &Settings) -> Result<Self, EstimateError> {
        match self.succeeded.len() {
            found if found < settings.min_runs => {
                Err(EstimateError::TooFewRuns { found, needed: settings.min_runs })
            }
            _ => Ok(self),
        }
    }

    fn retain(&mut self, keep: impl Fn(&Run) -> bool) {
        self.succeeded.retain(&keep);
        self.unsuccessful.retain(&keep);
    }

    fn keep_newest(&mut self, count: usize) {
        self.succeeded.drain(..self.succeeded.len().saturating_sub(count));
        let since = self.succeeded.first().map_or(0, Run::submit_ms);
        self.unsuccessful.retain(|run| run.submit_ms() >= since);
    }

    /// Keeps the runs on the same kind of day as `day`, if weekends differ from weekdays.
    ///
    /// Days are in UTC, where a local weekend may fall a day earlier or later. So the weekend is
    /// taken to be the pair of days, from Friday to Monday, that differs most from the rest.
    fn keep_kind_of_day(&mut self, day: Option<usize>, min_runs: usize) {
        let mut days = BTreeMap::<Millis, Vec<f64>>::new();
        self.succeeded.iter().for_each(|run| {
            days.entry(run.submit_ms() / DAY * DAY).or_default().push(log_work(run))
        });
        let in_pair = |first: usize, day: usize| (day + 7 - first) % 7 < 2;
        let contrast = |first: usize| {
            let points: Vec<_> = days
                .iter()
                .map(|(day, work)| (f64::from(in_pair(first, weekday(*day))), mean(work)))
                .collect();
            let weekend_days = points.iter().filter(|(weekend, _)| *weekend > 0.0).count();
            let line = Regression::fit(&points).filter(|line| {
                line.slope.abs() > MIN_EFFECT && line.t_statistic > MIN_T_STATISTIC
            })?;
            (weekend_days.min(points.len() - weekend_days) >= MIN_DAYS_OF_EACH_KIND)
                .then_some((line.t_statistic, first))
        };
        let Some(((_, first), day)) =
            (4..7).filter_map(contrast).max_by(|a, b| a.0.total_cmp(&b.0)).zip(day)
        else {
            return;
        };
        let alike = |run: &Run| in_pair(first, weekday(run.submit_ms())) == in_pair(first, day);
        if self.succeeded.iter().filter(|run| alike(run)).count() >= min_runs {
            self.retain(alike);
            let kind = if in_pair(first, day) { "a weekend" } else { "a weekday" };
            self.notes.push(format!("weekdays and weekends differ, and this is for {kind}"));
        }
    }

    /// Fits a power law from input size to each of the [`SIZE_MEASURES`], and scales by it.
    fn scale_to_input(&mut self, bytes: f64, min_runs: usize) -> Result<(), EstimateError> {
        let unsized_newest =
            self.succeeded.iter().rev().take_while(|run| input(run).is_none()).count();
        self.retain(|run| input(run).is_some());
        if self.succeeded.len() < min_runs {
            return Err(EstimateError::TooFewInputs {
                found: self.succeeded.len(),
                needed: min_runs,
            });
        }
        let sizes = || self.succeeded.iter().filter_map(input);
        let (least, most) = (quantile(sizes(), 0.0), quantile(sizes(), 1.0));
        if !(least..=most).contains(&bytes) {
            self.warning = Some(format!(
                "{bytes} input bytes is outside the {least} to {most} that were seen"
            ));
        } else if unsized_newest >= MIN_RUNS_FOR_CHANGE {
            self.warning = Some(format!(
                "the newest {unsized_newest} runs have no input size, and are left out"
            ));
        }
        let log_input = |run: &Run| input(run).unwrap_or(bytes).ln();
        let power = |measure| {
            self.regress(log_input, measure).map_or(0.0, |line| line.slope.clamp(0.0, 2.0))
        };
        // If the inputs hardly vary there is nothing to fit, so length is taken to be proportional.
        let powers = if (most / least).ln() < MIN_EFFECT {
            [1.0, 0.0, 0.0]
        } else {
            SIZE_MEASURES.map(power)
        };
        self.scale(|run| bytes.ln() - log_input(run), powers)
    }

    /// Scales runs up to the next one if they keep close to a rising line. Extrapolating from
    /// scattered runs would only add area.
    fn allow_for_growth(&mut self) -> Result<(), EstimateError> {
        let times: Vec<_> = self.succeeded.iter().map(Run::submit_ms).collect();
        let age = |run: &Run| {
            (times.len() - times.partition_point(|time| *time < run.submit_ms())) as f64
        };
        let is_steady = |line: &Regression| {
            times.len() >= MIN_RUNS_FOR_GROWTH
                && line.t_statistic > MIN_T_STATISTIC
                && line.residual < MIN_EFFECT
        };
        let growth = |measure| {
            self.regress(|run| -age(run), measure)
                .filter(is_steady)
                .map_or(0.0, |line| line.slope.max(0.0))
        };
        let rates = SIZE_MEASURES.map(growth);
        let percent = 100.0 * rates.iter().sum::<f64>().exp_m1();
        if percent > 0.0 {
            self.notes.push(format!("the job grows by {percent:.1}% a run, which is allowed for"));
            self.scale(age, rates)?;
        }
        Ok(())
    }

    fn regress(&self, x: impl Fn(&Run) -> f64, y: fn(&Run) -> f64) -> Option<Regression> {
        Regression::fit(&self.succeeded.iter().map(|run| (x(run), y(run))).collect::<Vec<_>>())
    }

    /// Multiplies each of a run's [`SIZE_MEASURES`] by `exp(rate * distance)`.
    fn scale(
        &mut self,
        distance: impl Fn(&Run) -> f64,
        rates: [f64; 3],
    ) -> Result<(), EstimateError> {
        for run in self.succeeded.iter_mut().chain(&mut self.unsuccessful) {
            let (origin, [time, width, memory]) =
                (run.start_ms(), rates.map(|rate| (rate * distance(run)).exp()));
            let at = |millis: Millis| {
                origin.saturating_add(((millis - origin) as f64 * time).ceil() as Millis)
            };
            let times = |amount: u64, factor: f64| {
                ((amount as f64 * factor).round() as u64).max(amount.min(1))
            };
            let scaled = |Span { when, size, count }| Span {
                when: at(when.start)..at(when.end).max(at(when.start).saturating_add(1)),
                count: times(count, width),
                size: size
                    .clone()
                    .with(&Resource::Memory, times(size.get(&Resource::Memory), memory)),
            };
            for job in &mut run.jobs {
                *job =
                    job.clone().holding(job.spans().map(scaled)).map_err(EstimateError::Scaled)?;
            }
        }
        Ok(())
    }
}

/// How many runs have come since a lasting change, in length or in the area of any resource.
///
/// The newer runs must all be above the older ones, or all below, by a gap that is wider than their
/// own range. Of several such changes, the widest gap wins.
fn runs_since_change(runs: &[Run]) -> Option<usize> {
    let resources: BTreeSet<_> = runs
        .iter()
        .flat_map(Run::spans)
        .flat_map(|span| span.size.iter().collect::<Vec<_>>())
        .map(|(resource, _)| resource)
        .collect();
    let areas =
        resources.iter().map(|resource| runs.iter().map(|run| log_area(run, resource)).collect());
    let series: Vec<Vec<_>> = areas.chain([runs.iter().map(log_length).collect()]).collect();
    let (low, high) = (OUTLIER_SHARE, 1.0 - OUTLIER_SHARE);
    let gap = |series: &Vec<f64>, count: usize| {
        let (old, new) = series.split_at(runs.len() - count);
        let at_quantile = |values: &[f64], share| quantile(values.iter().copied(), share);
        // The run just before the change is never ignored as an outlier: that would date it late.
        let before = old[old.len() - 1];
        let rise = at_quantile(new, 0.0) - at_quantile(old, high).max(before);
        let fall = at_quantile(old, low).min(before) - at_quantile(new, 1.0);
        let gap = rise.max(fall);
        (gap > MIN_EFFECT && gap > at_quantile(new, high) - at_quantile(new, low))
            .then_some((gap, count))
    };
    let series = &series;
    let counts = MIN_RUNS_FOR_CHANGE..runs.len().saturating_sub(MIN_RUNS_FOR_CHANGE - 1);
    let gaps = counts.flat_map(|count| series.iter().filter_map(move |series| gap(series, count)));
    gaps.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, count)| count)
}

fn input(run: &Run) -> Option<f64> {
    run.jobs
        .iter()
        .filter_map(|job| job.input_bytes)
        .reduce(|a, b| a + b)
        .filter(|bytes| *bytes > 0.0)
}

fn log_length(run: &Run) -> f64 {
    ((run.end_ms() - run.start_ms()) as f64).ln()
}

/// The most containers at once.
fn log_width(run: &Run) -> f64 {
    let counts = StepFunction::from_intervals(run.spans().map(|span| (span.when, span.count)));
    (counts.map_or(1, |counts| counts.peak()) as f64).ln()
}

/// The largest container's memory.
fn log_memory(run: &Run) -> f64 {
    (run.spans().map(|span| span.size.get(&Resource::Memory)).fold(1, u64::max) as f64).ln()
}

fn log_area(run: &Run, resource: &Resource) -> f64 {
    let area = |span: Span| {
        span.size.get(resource) as f64
            * span.count as f64
            * (span.when.end - span.when.start) as f64
    };
    run.spans().map(area).sum::<f64>().max(1.0).ln()
}

/// The mean of the log areas of memory and vcores.
fn log_work(run: &Run) -> f64 {
    f64::midpoint(log_area(run, &Resource::Memory), log_area(run, &Resource::Vcores))
}
