//! The whole path on a generated history: import, right-size, explain a delay, estimate, reserve, run.

use std::net::TcpListener;

use anyhow::{Context, Result};
use serde_json::json;

use super::options::Global;
use super::output::Printer;
use super::serve::{DEFAULT_ADDRESS, Server};
use super::{cluster, estimates, history, recommend, reservations, workflows};
use crate::api::applications::SUBMIT;
use crate::api::booking::{KeyHeader, RESERVE, Repeat, ReservationRequest};
use crate::api::deadlines::SET_DEADLINE;
use crate::api::delays::{EXPLAIN_DELAY, WhichRun};
use crate::api::estimates::GET_ESTIMATE;
use crate::api::history::{LIST_RUNS, RunView};
use crate::api::logs::{IMPORT_LOGS, NewRules};
use crate::api::recommendations::{GET_RECOMMENDATION, RecommendOptions};
use crate::api::steps::GET_STEPS;
use crate::api::{DryRun, Json, PageQuery, Path, Query};
use crate::estimate::Options;
use crate::ingest::Input;
use crate::model::time::{HOUR, Timestamp};
use crate::scheduler::{Request, Submission};
use crate::service::{Caller, Config};
use crate::words;

const HISTORY: &[u8] = include_bytes!("../../fixtures/history.csv");
const NIGHTLY: &[u8] = include_bytes!("../../fixtures/nightly.csv");
const CLUSTER: &str = include_str!("../../fixtures/cluster.toml");
const PIPELINE: &str = "clickstream-rollup";
const OVERSIZED: &str = "report";
const WORKFLOW: &str = "sales";

pub(super) fn run(global: &Global, listen: Option<String>, out: Printer) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let database = global.db.clone().unwrap_or_else(|| scratch.path().join("demo.db"));
    let listen = listen
        .or_else(|| TcpListener::bind(DEFAULT_ADDRESS).is_err().then(|| "127.0.0.1:0".into()));
    let server = Server::open(&database, Config::parse(CLUSTER)?, listen)?;
    let (service, url, by) = (&server.service, &server.url, &Caller::local());

    let logs =
        vec![Input::bundled("history.csv", HISTORY), Input::bundled("nightly.csv", NIGHTLY)].into();
    let imported = IMPORT_LOGS.call(service, by, (logs, NewRules(Vec::new())))?;
    let oversized = (Path(OVERSIZED.into()), Query(RecommendOptions::default()));
    let recommendation = GET_RECOMMENDATION.call(service, by, oversized)?;
    let workflow = || Path(WORKFLOW.to_owned());
    let due = Repeat { by: Some("04:15".parse()?), ..Repeat::default() };
    SET_DEADLINE.call(service, by, (workflow(), Json(due)))?;
    let chain = GET_STEPS.call(service, by, workflow())?;
    let delay = EXPLAIN_DELAY.call(service, by, (workflow(), Query(WhichRun::default())))?;
    let pipeline = || Path(PIPELINE.to_owned());
    let estimate = GET_ESTIMATE.call(service, by, (pipeline(), Query(Options::default())))?;
    let request = ReservationRequest {
        pipeline: Some(PIPELINE.into()),
        deadline: Some(Timestamp(service.clock.now() + HOUR)),
        ..ReservationRequest::default()
    };
    let reservation =
        RESERVE.call(service, by, (DryRun(false), Json(request), KeyHeader::default()))?;
    let past = LIST_RUNS.call(service, by, (pipeline(), Query(PageQuery::default())))?.items;
    let past = past.first().context("the bundled history has no runs")?;
    let submission = Submission {
        name: PIPELINE.into(),
        reservation: reservation.id,
        requests: like(past),
        ..Submission::default()
    };
    let application = SUBMIT.call(service, by, Json(submission))?;

    let program = std::env::args().next().unwrap_or_else(|| "skyline".into());
    let steps = json!({
        "url": url,
        "import": imported,
        "recommendation": recommendation,
        "steps": chain,
        "delay": delay,
        "estimate": estimate,
        "reservation": reservation,
        "application": application,
    });
    out.one(&steps, |_| {
        format!(
            "1. Import a generated history\n\n{}\n\n\
             2. Right-size a job that asks for too much\n\n{}\n\n\
             3. Give a workflow a deadline, and see why it was missed one night\n\n{}\n\n{}\n\n\
             4. Estimate the next run of one pipeline\n\n{}\n\n\
             5. Book the estimate\n\n{}\n\n\
             6. Run an application in the booking\n\n{}\n\n\
             It ends by itself in about {}, and then becomes a run in the history.\n\n\
             7. Try these in another terminal, or open the console at {url}\n\n  \
             export SKYLINE_SERVER={url}\n  \
             {program} applications {}\n  \
             {program} savings\n  \
             {program} estimate nightly-etl\n  \
             {program} reserve nightly-etl --repeat --by 06:00\n  \
             {program} plan\n  \
             curl {url}/api/v1/pipelines/model-training/estimate\n\n\
             Ctrl-C stops the server.",
            history::import_summary(&imported),
            recommend::show(&recommendation),
            workflows::steps(&chain),
            workflows::delay(&delay),
            estimates::estimate(&estimate),
            reservations::reserved(&reservation, false),
            cluster::application(&application),
            words::length(past.skyline.span().end),
            application.id,
        )
    })?;
    server.run(None)
}

/// Requests that repeat a run whose containers all start together: one for each drop in a count.
fn like(run: &RunView) -> Vec<Request> {
    let sizes = run.jobs.iter().flat_map(|view| &view.job.containers);
    let requests = sizes.flat_map(|held| {
        held.counts.points().windows(2).map(|pair| Request {
            containers: pair[0].1.saturating_sub(pair[1].1),
            resources: held.size.clone(),
            duration_ms: Some(pair[1].0),
            ..Request::default()
        })
    });
    requests.filter(|request| request.containers > 0).collect()
}
