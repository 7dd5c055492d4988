//! Picks the runs that speak for the next one, and brings them up to date.
//!
//! In order: scale to a given input size, keep the same kind of day, keep the newest, and then drop
//! what came before a lasting change or else allow for steady growth. Only runs that show their
//! whole demand decide any of this.

use std::collections::{BTreeMap, BTreeSet};

use super::statistics::{Line, mean, quantile};
use super::{EstimateError, Settings};
use crate::model::time::{DAY, weekday};
use crate::model::{Millis, Resource, Run, Span, Status, Steps};

/// A difference of less than this share, in logs, is not worth acting on.
const MATERIAL: f64 = 0.15;
/// How many standard errors make a difference real.
const SIGNIFICANT: f64 = 4.0;
/// The runs that show a change to be lasting.
const RUNS_TO_CHANGE: usize = 3;

/// The ways in which a run can grow.
const DIMENSIONS: [fn(&Run) -> f64; 3] = [log_length, log_width, log_memory];

#[derive(Debug, Default)]
pub(super) struct Relevant {
    /// Oldest first.
    pub whole: Vec<Run>,
    /// Failed, killed or incomplete: they show a lower bound.
    pub partial: Vec<Run>,
    pub notes: Vec<String>,
    /// Why the confidence cannot be claimed, if the question goes beyond the history.
    pub doubt: Option<String>,
}

impl Relevant {
    /// The newest runs, with nothing else done to them.
    pub fn newest(history: &[Run], settings: &Settings) -> Result<Self, EstimateError> {
        let mut relevant = Self::split(history);
        relevant.keep_newest(settings.last);
        relevant.enough(settings)
    }

    /// The newest runs, scaled to the input size, on the same kind of day as `weekday`.
    pub fn alike(
        history: &[Run],
        weekday: Option<usize>,
        settings: &Settings,
    ) -> Result<Self, EstimateError> {
        let mut relevant = Self::split(history);
        if let Some(bytes) = settings.input_bytes {
            relevant.scale_to_input(bytes, settings.min_runs)?;
        }
        relevant.keep_kind_of_day(weekday, settings.min_runs);
        relevant.keep_newest(settings.last);
        relevant.enough(settings)
    }

    /// Allows for a lasting change, or else for steady growth.
    pub fn with_drift(mut self, settings: &Settings) -> Result<Self, EstimateError> {
        if let Some(count) =
            runs_since_change(&self.whole).filter(|count| *count >= settings.min_runs)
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
        let (whole, partial) =
            usable.cloned().map(Run::unhindered).partition(|run| run.status() == Status::Succeeded);
        Self { whole, partial, ..Self::default() }
    }

    fn enough(self, settings: &Settings) -> Result<Self, EstimateError> {
        match self.whole.len() {
            found if found < settings.min_runs => {
                Err(EstimateError::TooFewRuns { found, needed: settings.min_runs })
            }
            _ => Ok(self),
        }
    }

    fn retain(&mut self, keep: impl Fn(&Run) -> bool) {
        self.whole.retain(&keep);
        self.partial.retain(&keep);
    }

    fn keep_newest(&mut self, count: usize) {
        self.whole.drain(..self.whole.len().saturating_sub(count));
        let since = self.whole.first().map_or(0, Run::submit_ms);
        self.partial.retain(|run| run.submit_ms() >= since);
    }

    /// The weekend is whichever of Friday to Monday's pairs of days stands out most, which finds it
    /// in any time zone.
    fn keep_kind_of_day(&mut self, day: Option<usize>, min_runs: usize) {
        let mut days = BTreeMap::<Millis, Vec<f64>>::new();
        self.whole.iter().for_each(|run| {
            days.entry(run.submit_ms() / DAY * DAY).or_default().push(log_work(run))
        });
        let in_pair = |first: usize, day: usize| (day + 7 - first) % 7 < 2;
        let contrast = |first: usize| {
            let points: Vec<_> = days
                .iter()
                .map(|(day, work)| (f64::from(in_pair(first, weekday(*day))), mean(work)))
                .collect();
            let weekend_days = points.iter().filter(|(weekend, _)| *weekend > 0.0).count();
            let line = Line::fit(&points)
                .filter(|line| line.slope.abs() > MATERIAL && line.significance > SIGNIFICANT)?;
            (weekend_days.min(points.len() - weekend_days) >= 3)
                .then_some((line.significance, first))
        };
        let Some(((_, first), day)) =
            (4..7).filter_map(contrast).max_by(|a, b| a.0.total_cmp(&b.0)).zip(day)
        else {
            return;
        };
        let alike = |run: &Run| in_pair(first, weekday(run.submit_ms())) == in_pair(first, day);
        if self.whole.iter().filter(|run| alike(run)).count() >= min_runs {
            self.retain(alike);
            let kind = if in_pair(first, day) { "a weekend" } else { "a weekday" };
            self.notes.push(format!("weekdays and weekends differ, and this is for {kind}"));
        }
    }

    fn scale_to_input(&mut self, bytes: f64, min_runs: usize) -> Result<(), EstimateError> {
        let unsized_newest = self.whole.iter().rev().take_while(|run| input(run).is_none()).count();
        self.retain(|run| input(run).is_some());
        if self.whole.len() < min_runs {
            return Err(EstimateError::TooFewInputs { found: self.whole.len(), needed: min_runs });
        }
        let sizes = || self.whole.iter().filter_map(input);
        let (least, most) = (quantile(sizes(), 0.0), quantile(sizes(), 1.0));
        if !(least..=most).contains(&bytes) {
            self.doubt = Some(format!(
                "{bytes} input bytes is outside the {least} to {most} that were seen"
            ));
        } else if unsized_newest >= RUNS_TO_CHANGE {
            self.doubt = Some(format!(
                "the newest {unsized_newest} runs have no input size, and are left out"
            ));
        }
        let log_input = |run: &Run| input(run).unwrap_or(bytes).ln();
        let power =
            |measure| self.line(log_input, measure).map_or(0.0, |line| line.slope.clamp(0.0, 2.0));
        // Inputs that hardly vary teach nothing, and then time is taken to follow the input.
        let powers =
            if (most / least).ln() < MATERIAL { [1.0, 0.0, 0.0] } else { DIMENSIONS.map(power) };
        self.scale(|run| bytes.ln() - log_input(run), powers)
    }

    /// Only runs that keep close to a line count as growing: projecting noise is costly.
    fn allow_for_growth(&mut self) -> Result<(), EstimateError> {
        let times: Vec<_> = self.whole.iter().map(Run::submit_ms).collect();
        let age = |run: &Run| {
            (times.len() - times.partition_point(|time| *time < run.submit_ms())) as f64
        };
        let is_steady = |line: &Line| {
            times.len() >= 8 && line.significance > SIGNIFICANT && line.scatter < MATERIAL
        };
        let growth = |measure| {
            self.line(|run| -age(run), measure)
                .filter(is_steady)
                .map_or(0.0, |line| line.slope.max(0.0))
        };
        let rates = DIMENSIONS.map(growth);
        let percent = 100.0 * rates.iter().sum::<f64>().exp_m1();
        if percent > 0.0 {
            self.notes.push(format!("the job grows by {percent:.1}% a run, which is allowed for"));
            self.scale(age, rates)?;
        }
        Ok(())
    }

    fn line(&self, x: impl Fn(&Run) -> f64, y: fn(&Run) -> f64) -> Option<Line> {
        Line::fit(&self.whole.iter().map(|run| (x(run), y(run))).collect::<Vec<_>>())
    }

    /// Multiplies each of a run's [`DIMENSIONS`] by `exp(rate * distance)`.
    fn scale(
        &mut self,
        distance: impl Fn(&Run) -> f64,
        rates: [f64; 3],
    ) -> Result<(), EstimateError> {
        for run in self.whole.iter_mut().chain(&mut self.partial) {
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

/// How many of the newest runs lie clear of those before them, and close to each other.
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
    let gap = |series: &Vec<f64>, count: usize| {
        let (old, new) = series.split_at(runs.len() - count);
        let edge = |values: &[f64], share| quantile(values.iter().copied(), share);
        // The run just before must belong with the old ones, however many outliers those have.
        let before = old[old.len() - 1];
        let rise = edge(new, 0.0) - edge(old, 0.9).max(before);
        let fall = edge(old, 0.1).min(before) - edge(new, 1.0);
        let gap = rise.max(fall);
        (gap > MATERIAL && gap > edge(new, 0.9) - edge(new, 0.1)).then_some((gap, count))
    };
    let series = &series;
    let counts = RUNS_TO_CHANGE..runs.len().saturating_sub(2);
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
    let counts = Steps::from_intervals(run.spans().map(|span| (span.when, span.count)));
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

fn log_work(run: &Run) -> f64 {
    f64::midpoint(log_area(run, &Resource::Memory), log_area(run, &Resource::Vcores))
}
