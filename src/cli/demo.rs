//! The whole path on a generated history: import, estimate, reserve, run.

use std::net::TcpListener;

use anyhow::{Context, Result};
use serde_json::json;

use super::arguments::Global;
use super::output::Output;
use super::serve::{DEFAULT_ADDRESS, Server};
use super::{cluster, estimates, reservations, tables};
use crate::estimate::Options;
use crate::ingest::Input;
use crate::model::time::{HOUR, Timestamp};
use crate::scheduler::{Request, Submission};
use crate::service::{Caller, Config, ImportOptions, PageQuery, ReservationRequest, RunView, now};
use crate::words;

const HISTORY: &[u8] = include_bytes!("../../fixtures/history.csv");
const CLUSTER: &str = include_str!("../../fixtures/cluster.toml");
const PIPELINE: &str = "clickstream-rollup";

pub(super) fn run(global: &Global, listen: Option<String>, out: Output) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let database = global.db.clone().unwrap_or_else(|| scratch.path().join("demo.db"));
    let listen = listen
        .or_else(|| TcpListener::bind(DEFAULT_ADDRESS).is_err().then(|| "127.0.0.1:0".into()));
    let server = Server::open(&database, Config::parse(CLUSTER)?, listen)?;
    let (service, url) = (&server.service, &server.url);

    let imported = service.import(
        &Caller::local(),
        vec![Input::bundled("history.csv", HISTORY)],
        &ImportOptions::default(),
        &|_| {},
    )?;
    let estimate = service.estimate(PIPELINE, &Options::default())?;
    let request = ReservationRequest {
        pipeline: Some(PIPELINE.into()),
        deadline: Some(Timestamp(now() + HOUR)),
        ..ReservationRequest::default()
    };
    let (reservation, _) = service.reserve(&Caller::local(), None, request, false)?;
    let past = service.runs(Some(PIPELINE), &PageQuery::default())?.items;
    let past = past.first().context("the bundled history has no runs")?;
    let application = service.submit(
        &Caller::local(),
        Submission {
            name: PIPELINE.into(),
            reservation: reservation.id,
            requests: like(past),
            ..Submission::default()
        },
    )?;

    let program = std::env::args().next().unwrap_or_else(|| "skyline".into());
    let steps = json!({
        "url": url,
        "import": imported,
        "estimate": estimate,
        "reservation": reservation,
        "application": application,
    });
    out.one(&steps, |_| {
        format!(
            "1. Import a generated history\n\n{}\n\n\
             2. Estimate the next run of one pipeline\n\n{}\n\n\
             3. Book the estimate\n\n{}\n\n\
             4. Run an application in the booking\n\n{}\n\n\
             It ends by itself in about {}, and then becomes a run in the history.\n\n\
             5. Try these in another terminal, or open the console at {url}\n\n  \
             export SKYLINE_SERVER={url}\n  \
             {program} applications {}\n  \
             {program} pipelines\n  \
             {program} estimate nightly-etl\n  \
             {program} reserve nightly-etl --repeat --by 06:00\n  \
             {program} plan\n  \
             curl {url}/api/v1/pipelines/model-training/estimate\n\n\
             Ctrl-C stops the server.",
            tables::imported(&imported),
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
