//! Ranks waste by pipeline, user and queue.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::backtest::{self, PipelineScores};
use super::recommendations::{RecommendOptions, advice_by_step};
use super::request::Query;
use super::use_case::Method::Get;
use super::use_case::{Endpoint, Route, Success, UseCase};
use crate::estimate::{Model, Options};
use crate::export::line_to_change;
use crate::model::time::{DAY, Duration, Timestamp};
use crate::model::{Millis, invalid};
use crate::service::{Error, Result, Rights, Service};
use crate::sizing::savings::{Owner, PipelineWaste, ResourceHours, Waste, WasteTally};
use crate::sizing::{self, Prices, SizingSettings};
use crate::store::RunCursor;
use crate::words::{count, length, percent};

pub(super) const USE_CASES: &[&dyn Endpoint] = &[&SAVINGS];

/// Backtesting estimates is slow, so only the pipelines with most room under their peaks get one,
/// and only of their newest runs.
const SHAPED_PIPELINES: usize = 50;
const SHAPED_RUNS: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
pub(crate) struct SavingsOptions {
    /// Count the runs submitted from this time on (default: the first)
    #[arg(long, value_name = "TIME")]
    #[param(inline)]
    pub from: Option<Timestamp>,
    /// Count the runs submitted before this time (default: all)
    #[arg(long, value_name = "TIME")]
    #[param(inline)]
    pub to: Option<Timestamp>,
    /// Count the runs of so long before --to or now, like 30d
    #[arg(long, value_name = "DURATION", conflicts_with = "from")]
    #[param(inline)]
    pub period: Option<Duration>,
    /// How many rows each ranking has (default: 20)
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// The highest chance of a kill that recommended memory may have (default: 0.05)
    #[arg(long, value_name = "P")]
    pub kill_risk: Option<f64>,
}

/// Every amount is a sum over the runs from `from` to `to`. None is extrapolated.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Savings {
    /// The first submission that was counted. Null if there was none.
    pub from: Option<Timestamp>,
    /// The last end.
    pub to: Option<Timestamp>,
    pub prices: Option<Prices>,
    /// The highest chance of a kill that right-sizing allowed.
    pub kill_risk: f64,
    pub total: SavingsRow,
    pub pipelines: Ranking,
    pub users: Ranking,
    pub queues: Ranking,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Ranking {
    /// Most waste first.
    pub rows: Vec<SavingsRow>,
    /// How many more there are. The total counts them.
    pub left_out: usize,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct SavingsRow {
    /// Null for jobs whose log names no user or queue, and for the total.
    pub name: Option<String>,
    #[serde(flatten)]
    pub waste: Waste,
    /// What right-sizing, shape and failures come to, if there are prices.
    pub cost: Option<f64>,
    /// The pipeline with most of this waste.
    pub pipeline: Option<String>,
    /// What that pipeline should ask for, in its cluster's terms. Null if nothing should change.
    pub change: Option<String>,
}

pub(crate) const SAVINGS: UseCase<Query<SavingsOptions>, Savings> = UseCase {
    name: "savings",
    route: Route(Get, "/savings"),
    rights: Rights::READ,
    about: "Rank waste by pipeline, user and queue\n\n\
            Each past run is sized from the runs before it, and the retries that this would have \
            caused are taken off.",
    reply: Success::Ok("What right-sizing and booking shapes would have saved, and failures burnt"),
    run: |service, _, Query(options)| savings(service, &options),
};

type Found = BTreeMap<String, PipelineWaste>;

impl SavingsRow {
    /// The change, with its pipeline where that is not the row's own name.
    pub fn line(&self) -> String {
        match (&self.pipeline, &self.change) {
            (Some(pipeline), Some(change)) if self.pipeline != self.name => {
                format!("{pipeline}: {change}")
            }
            (_, change) => change.clone().unwrap_or_default(),
        }
    }
}

impl SavingsOptions {
    pub const MAX_ROWS: usize = 10_000;

    fn period(&self, now: Millis) -> Result<Range<Millis>> {
        let to = self.to.map(|to| to.0);
        let from = match (self.from, self.period) {
            (Some(_), Some(_)) => {
                return Err(Error::Invalid("give from or period, not both".into()));
            }
            (_, Some(period)) => to.unwrap_or(now) - period.0,
            (from, None) => from.map_or(0, |from| from.0),
        };
        let period = from..to.unwrap_or(Millis::MAX);
        if period.is_empty() {
            Err(Error::Invalid("the period ends before it begins".into()))
        } else {
            Ok(period)
        }
    }
}

fn savings(service: &Service, options: &SavingsOptions) -> Result<Savings> {
    let top = options.top.unwrap_or(20);
    let most = SavingsOptions::MAX_ROWS;
    if !(1..=most).contains(&top) {
        return Err(Error::Invalid(invalid!("top is {top}; expected 1 to {most}")));
    }
    let period = options.period(service.clock.now())?;
    let settings =
        RecommendOptions { input_bytes: None, kill_risk: options.kill_risk }.settings(service)?;
    let names: Vec<_> =
        service.store.read(|tx| tx.versions())?.into_iter().map(|(name, _)| name).collect();
    let tallies =
        service.estimator.solve_each(&names, |name| tally(service, name, &period, &settings));
    let mut found = Found::new();
    for (name, waste) in names.into_iter().zip(tallies) {
        found.extend(Some((name, waste?)).filter(|(_, waste)| waste.span.is_some()));
    }

    let prices = service.config.prices;
    let weights = prices.unwrap_or(Prices::FOR_RANKING);
    let untested = add_shapes(service, &mut found, &weights)?;
    let rank = |name_of| rank(&found, name_of, prices, top);
    let mut rankings = [
        rank(|pipeline, _| Some(pipeline)),
        rank(|_, (user, _)| user.as_deref()),
        rank(|_, (_, queue)| queue.as_deref()),
    ];
    add_changes(service, &mut rankings, &settings)?;
    let total = rank(|_, _| None).rows.pop().unwrap_or_default();

    let spans = found.values().filter_map(|waste| waste.span.clone());
    let span = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    let [pipelines, users, queues] = rankings;
    Ok(Savings {
        from: span.as_ref().map(|span| Timestamp(span.start)),
        to: span.as_ref().map(|span| Timestamp(span.end)),
        prices,
        kill_risk: settings.kill_risk,
        warnings: warnings(span, &total.waste, &weights, untested),
        total: SavingsRow { pipeline: None, ..total },
        pipelines,
        users,
        queues,
    })
}

/// Reads a page of runs at a time, so that a long history is never held.
fn tally(
    service: &Service,
    pipeline: &str,
    period: &Range<Millis>,
    settings: &SizingSettings,
) -> Result<PipelineWaste> {
    service.store.read(|tx| {
        let (mut tally, mut next) = (None, Some(RunCursor::default()));
        while let Some(cursor) = next {
            let mut runs = tx.runs(Some(pipeline), &cursor, sizing::RECENT_RUNS + 1)?;
            let beyond = runs.split_off(runs.len().min(sizing::RECENT_RUNS));
            next = beyond.first().filter(|run| run.submit_ms() < period.end).map(RunCursor::from);
            let tally =
                tally.get_or_insert_with(|| WasteTally::new(&runs, period.clone(), settings));
            runs.iter().filter(|run| !run.excluded).for_each(|run| tally.add(run));
        }
        Ok(tally.map(WasteTally::finish).unwrap_or_default())
    })
}

/// Fills in what booking the shape saves. Returns how many shaped pipelines were not backtested.
fn add_shapes(service: &Service, found: &mut Found, weights: &Prices) -> Result<usize> {
    let room = |waste: &PipelineWaste| weights.cost(waste.under_the_peak);
    let mut shaped: Vec<_> = found
        .iter()
        .filter(|(_, waste)| room(waste) > 0.05 * weights.cost(waste.allocated()))
        .collect();
    shaped.sort_by(|a, b| room(b.1).total_cmp(&room(a.1)));
    let untested = shaped.len().saturating_sub(SHAPED_PIPELINES);
    let names = shaped.into_iter().take(SHAPED_PIPELINES).map(|(name, _)| name.clone()).collect();

    let options =
        Options { model: Some(Model::Auto), right_size: Some(false), ..Options::default() };
    let settings = service.estimator.settings(&options)?;
    for PipelineScores { pipeline, scores } in
        backtest::score(service, names, SHAPED_RUNS, &settings)?.0
    {
        let ours = &scores.rules[0];
        let saved_over_allocated = ours.reserved_over_used * ours.saving / (1.0 - ours.saving);
        found.entry(pipeline).and_modify(|waste| waste.save_by_shape(saved_over_allocated));
    }
    Ok(untested)
}

fn rank<'a>(
    found: &'a Found,
    name_of: fn(&'a str, &'a Owner) -> Option<&'a str>,
    prices: Option<Prices>,
    top: usize,
) -> Ranking {
    let weigh = |hours: ResourceHours| prices.unwrap_or(Prices::FOR_RANKING).cost(hours);
    let order = |a: &Waste, b: &Waste| {
        let by = |of: fn(&Waste) -> ResourceHours| weigh(of(a)).total_cmp(&weigh(of(b)));
        by(Waste::avoidable).then(by(|waste| waste.allocated))
    };
    let mut parts = BTreeMap::<_, BTreeMap<_, Waste>>::new();
    for (pipeline, own) in found {
        for (owner, waste) in &own.by_owner {
            *parts.entry(name_of(pipeline, owner)).or_default().entry(pipeline).or_default() +=
                *waste;
        }
    }
    let row = |(name, by_pipeline): (Option<&str>, BTreeMap<&String, Waste>)| {
        let mut waste = Waste::default();
        by_pipeline.values().for_each(|part| waste += *part);
        let worst = by_pipeline.into_iter().max_by(|a, b| order(&a.1, &b.1));
        SavingsRow {
            name: name.map(Into::into),
            waste,
            cost: prices.map(|prices| prices.cost(waste.avoidable())),
            pipeline: worst.map(|(pipeline, _)| pipeline.clone()),
            change: None,
        }
    };
    let mut rows: Vec<_> = parts.into_iter().map(row).collect();
    rows.sort_by(|a, b| order(&b.waste, &a.waste));
    let left_out = rows.drain(top.min(rows.len())..).count();
    Ranking { rows, left_out }
}

fn add_changes(
    service: &Service,
    rankings: &mut [Ranking],
    settings: &SizingSettings,
) -> Result<()> {
    let rows = rankings.iter().flat_map(|ranking| &ranking.rows);
    let mut names: Vec<_> = rows.filter_map(|row| row.pipeline.clone()).collect();
    names.sort();
    names.dedup();
    let lines = service.estimator.solve_each(&names, |name| {
        advice_by_step(service, name, settings).map(|(_, steps)| line_to_change(steps))
    });
    let lines = lines.into_iter().collect::<Result<Vec<_>>>()?;
    for row in rankings.iter_mut().flat_map(|ranking| &mut ranking.rows) {
        let place = row.pipeline.as_ref().and_then(|name| names.binary_search(name).ok());
        row.change = place.and_then(|place| lines[place].clone());
    }
    Ok(())
}

fn warnings(
    span: Option<Range<Millis>>,
    total: &Waste,
    weights: &Prices,
    untested: usize,
) -> Vec<String> {
    let Some(span) = span else { return vec!["no run was submitted in that period".into()] };
    let unmeasured = 1.0 - weights.cost(total.measured) / weights.cost(total.allocated);
    let warnings = [
        (span.end - span.start < DAY).then(|| {
            format!("the runs cover only {}, so these figures may not be typical of a day", length(span.end - span.start))
        }),
        (unmeasured > 0.05).then(|| {
            format!(
                "the logs measure no use for {} of what was allocated, so what right-sizing would save there is unknown",
                percent(unmeasured)
            )
        }),
        (untested > 0).then(|| {
            format!("what booking the shape saves is left out for {}", count(untested, "smaller pipeline"))
        }),
    ];
    warnings.into_iter().flatten().collect()
}
