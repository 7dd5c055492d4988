//! Estimates and backtests as people read them.

use anyhow::Result;

use super::backend::Backend;
use super::chart::chart;
use super::history::NO_HISTORY;
use super::output::{Listed, printable, table};
use crate::api::backtest::Backtest;
use crate::api::estimates::{EstimateEntry, EstimateView, GET_ESTIMATE};
use crate::api::history::LIST_RUNS;
use crate::api::{PageQuery, Path, Query};
use crate::console::{HtmlPage, reports};
use crate::estimate::backtest::{Scores, WARM_UP_RUNS};
use crate::estimate::{Estimate, Evidence, Model, OnTimeRecord, Options};
use crate::model::Resources;
use crate::words::{count, length, percent};

const CHARTED: usize = 6;

fn record(OnTimeRecord { runs, on_time }: OnTimeRecord) -> String {
    format!("{on_time} of {runs}")
}

impl Listed for EstimateEntry {
    const HEADER: &[&str] =
        &["PIPELINE", "RUNS", "MODEL", "CONFIDENCE", "WITHIN", "SAVING", "LENGTH", "PEAK"];
    const NONE: &str = NO_HISTORY;

    fn row(&self) -> Vec<String> {
        let EstimateView { pipeline, estimate } = match self {
            Self::Made(view) => &**view,
            Self::Missing { pipeline, reason, .. } => {
                return [pipeline, "", "", "", "", "", "", reason].map(String::from).into();
            }
        };
        vec![
            pipeline.clone(),
            estimate.evidence.runs.len().to_string(),
            if estimate.pinned { "pinned".into() } else { estimate.model.to_string() },
            estimate.confidence.map_or("none".into(), percent),
            record(estimate.evidence.unseen),
            percent(estimate.evidence.saving),
            length(estimate.skyline.span().end),
            estimate.skyline.peak().to_string(),
        ]
    }
}

pub(super) fn estimate(EstimateView { pipeline, estimate }: &EstimateView) -> String {
    let Estimate {
        skyline,
        container_sizes,
        model,
        confidence,
        max_slowdown,
        evidence,
        notes,
        warnings,
        pinned,
        ..
    } = estimate;
    let Evidence { runs, unseen, pooled, reserved_over_used, saving } = evidence;
    let sizes: Vec<_> = container_sizes.iter().map(Resources::to_string).collect();
    let promise = |share| {
        format!("{} of runs end within it, slowed by at most {max_slowdown} times", percent(share))
    };
    let pooled = if pooled.runs > 0 {
        format!(", and {} at this length of history in any pipeline", record(*pooled))
    } else {
        String::new()
    };
    let saving = match *model == Model::Rectangle {
        true => String::new(),
        false => format!(", and {} less than a peak rectangle", percent(*saving)),
    };
    let facts = [
        ("Promise", confidence.map(promise)),
        (
            "Pinned",
            pinned.then(|| {
                "it follows neither history nor options; `skyline pin --undo` frees it".into()
            }),
        ),
        ("Model", Some(format!("{model}, from {}", count(runs.len(), "run")))),
        (
            "Within it",
            (unseen.runs > 0).then(|| format!("{} unseen runs here{pooled}", record(*unseen))),
        ),
        ("Cost", Some(format!("{reserved_over_used:.2} times what a run is allocated{saving}"))),
        ("Containers", Some(sizes.join("; "))),
    ];
    let remarks = notes
        .iter()
        .map(|note| ("Note", note))
        .chain(warnings.iter().map(|warning| ("Warning", warning)));
    let lines =
        facts.iter().filter_map(|(label, fact)| Some((*label, fact.as_ref()?))).chain(remarks);
    let lines: Vec<_> =
        lines.map(|(label, text)| format!("{label:<11} {}", printable(text))).collect();
    let title = printable(&format!(
        "{pipeline}: {}, peaking at {}",
        length(skyline.span().end),
        skyline.peak()
    ));
    format!("{title}\n\n{}\n\n{}", chart(skyline), lines.join("\n"))
}

pub(super) fn backtest(Backtest { confidence, total, pipelines, .. }: &Backtest) -> String {
    if total.runs == 0 {
        return format!(
            "No run has {WARM_UP_RUNS} successful runs before it, so there is nothing to predict."
        );
    }
    let figures = |scores: &Scores, rule: usize| {
        let score = &scores.rules[rule];
        [percent(score.on_time), format!("{:.2}", score.reserved_over_used), percent(score.saving)]
    };
    let each = pipelines.iter().map(|one| {
        [one.pipeline.clone(), one.scores.runs.to_string()]
            .into_iter()
            .chain(figures(&one.scores, 0))
            .collect()
    });
    let each = match pipelines.len() {
        1 => String::new(),
        _ => table(&["PIPELINE", "RUNS", "WITHIN", "RESERVED/ALLOCATED", "SAVING"], each) + "\n\n",
    };
    let rules = total.rules.iter().enumerate().map(|(index, score)| {
        [score.rule.clone()].into_iter().chain(figures(total, index)).collect()
    });
    let models: Vec<_> =
        total.models.iter().map(|(model, runs)| format!("{model} for {runs}")).collect();
    format!(
        "{each}{} of {}, each predicted from those before it at a confidence of {}:\n\n\
         {}\n\nModels chosen: {}.",
        count(total.runs, "run"),
        count(pipelines.len(), "pipeline"),
        percent(*confidence),
        table(&["RULE", "WITHIN", "RESERVED/ALLOCATED", "SAVING"], rules),
        models.join(", "),
    )
}

/// With a chart of each of the pipelines that were predicted most often.
pub(super) fn report(backend: &Backend, found: &Backtest, options: &Options) -> Result<HtmlPage> {
    let mut pipelines: Vec<_> = found.pipelines.iter().collect();
    pipelines.sort_by_key(|one| std::cmp::Reverse(one.scores.runs));
    let example = |pipeline: &str| {
        let name = || Path(pipeline.to_owned());
        let Estimate { skyline, evidence, .. } =
            backend.call(&GET_ESTIMATE, (name(), Query(options.clone())))?.estimate;
        let mut runs = Vec::new();
        PageQuery::each(
            |page| backend.call(&LIST_RUNS, (name(), Query(page))),
            |page| {
                let used = page.into_iter().filter(|run| evidence.runs.contains(&run.run));
                runs.extend(used.map(|run| run.skyline));
                Ok(())
            },
        )?;
        Ok((pipeline.into(), runs, skyline))
    };
    let examples = pipelines.iter().take(CHARTED).map(|one| example(&one.pipeline));
    Ok(reports::backtest(found, examples.collect::<Result<_>>()?))
}
