//! Runs a command on the cluster as if it ran here: its output, its status, and Ctrl-C.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGPIPE, SIGTERM};

use super::client::{Client, REPLY_TIMEOUT};
use super::link::Link;
use super::options::Global;
use super::output::{Closed, Printer, print, printable};
use super::work::{DEFAULT_SIZE, WorkArguments};
use crate::api::agents::{MAX_OUTPUT_BYTES, OutputChunk};
use crate::api::applications::{
    After, ApplicationView, EXPLAIN, Explanation, FINISH, Finish, GET_APPLICATION, READ_OUTPUT,
    SUBMIT,
};
use crate::api::{Json, PageQuery, Path, Query};
use crate::model::{ApplicationId, InvalidInput, Resource, Stream};
use crate::scheduler::{ApplicationState, Outcome, Reason};

const POLL: Duration = Duration::from_millis(100);
/// A wait that is shorter than this is not worth explaining.
const EXPLAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct RunArguments {
    /// The application's name (default: the pipeline's, or the program's)
    #[arg(long)]
    name: Option<String>,
    /// Add a variable to the command's environment; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Print the application, and do not wait for it
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    work: WorkArguments,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub(super) fn run(global: &Global, arguments: RunArguments, out: Printer) -> Result<ExitCode> {
    let RunArguments { name, env, detach, mut work, command } = arguments;
    let client = Client::find(global, REPLY_TIMEOUT)?;
    work.size_like_reservation(&client)?;
    let name = name.or(work.pipeline.clone()).unwrap_or_else(|| command[0].clone());
    let mut submission = work.into_submission(name);
    let request = &mut submission.requests[0];
    if request.resources.get(&Resource::Memory) == 0 {
        request.resources =
            request.resources.clone().with(&Resource::Memory, DEFAULT_SIZE.get(&Resource::Memory));
    }
    request.directory = std::env::current_dir()?.into_os_string().into_string().ok();
    (request.command, request.env) = (Some(command), BTreeMap::from_iter(env));

    let signal = Arc::new(AtomicUsize::new(0));
    for number in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
    }
    let submitted = client.call(&SUBMIT, Json(submission))?;
    if detach {
        return out.one(&submitted, super::cluster::application).map(|()| ExitCode::SUCCESS);
    }
    let id = submitted.id;
    match (submitted.reservation, submitted.pipeline) {
        (Some(booked), _) => say!("skyline: application {id} runs in reservation {booked}"),
        (None, Some(name)) => {
            say!("skyline: {name:?} has no open reservation for this user, so it runs without")
        }
        (None, None) => {}
    }

    let mut link = Link::new(global);
    let mut follower = Follower::new(id, out);
    let stop = || signal.load(Ordering::Relaxed) > 0;
    let followed = follower.follow(&mut link, stop);
    let Ok(Some(ended)) = followed else {
        // Nobody is listening any more, so the command is stopped, as it would be in a shell.
        let kill = (Path(id), Json(Finish { status: Outcome::Killed }));
        let killed = link.attempt(|client| client.call(&FINISH, kill));
        if matches!(killed, Ok(None)) {
            say!("skyline: application {id} may still run; end it with `skyline finish {id}`");
        }
        let number = match followed {
            Err(error) if error.is::<Closed>() => SIGPIPE as u8,
            followed => followed.map(|_| signal.load(Ordering::Relaxed) as u8)?,
        };
        return Ok(ExitCode::from(128 + number));
    };
    if out.json {
        out.one(&ended, |_| String::new())?;
    }
    Ok(match (&ended.failure, ended.state) {
        (_, ApplicationState::Succeeded) => ExitCode::SUCCESS,
        (Some(failure), _) => {
            say!("skyline: {}", printable(&failure.detail));
            ExitCode::from(u8::try_from(failure.exit_code).unwrap_or(1))
        }
        (None, _) => {
            say!("skyline: application {id} was ended from elsewhere");
            ExitCode::FAILURE
        }
    })
}

/// Prints what an application's commands have printed, and with `follow` until it ends.
pub(super) fn output(global: &Global, id: ApplicationId, follow: bool, out: Printer) -> Result<()> {
    let client = Client::find(global, REPLY_TIMEOUT)?;
    let mut follower = Follower::new(id, out);
    follower.print_output(&client)?;
    if follow {
        follower.follow(&mut Link::new(global), || false)?;
    }
    let application = client.call(&GET_APPLICATION, Path(id))?;
    if out.json { out.one(&application, |_| String::new()) } else { Ok(()) }
}

struct Follower {
    id: ApplicationId,
    out: Printer,
    /// The last chunk of output that was printed.
    after: i64,
    explained: (Instant, Option<Reason>),
}

impl Follower {
    fn new(id: ApplicationId, out: Printer) -> Self {
        Self { id, out, after: 0, explained: (Instant::now(), None) }
    }

    /// Returns the application once it has ended, or nothing if told to stop first.
    fn follow(
        &mut self,
        link: &mut Link,
        stop: impl Fn() -> bool,
    ) -> Result<Option<ApplicationView>> {
        while !stop() {
            let application = link.attempt(|client| self.poll(client))?;
            if application.as_ref().is_some_and(|application| application.finished.is_some()) {
                return Ok(application);
            }
            std::thread::sleep(POLL);
        }
        Ok(None)
    }

    fn poll(&mut self, client: &Client) -> Result<ApplicationView> {
        // The state is read first: the output of an application that has ended is whole.
        let application = client.call(&GET_APPLICATION, Path(self.id))?;
        self.print_output(client)?;
        if application.waiting > 0 && self.explained.0.elapsed() > EXPLAIN_AFTER {
            let Explanation { waiting, .. } = client.call(&EXPLAIN, Path(self.id))?;
            let reason = waiting.first().map(|first| first.reason);
            if let Some(first) = waiting.first().filter(|_| reason != self.explained.1) {
                say!("skyline: waiting: {}", printable(&first.detail));
            }
            self.explained = (Instant::now(), reason);
        }
        Ok(application)
    }

    fn print_output(&mut self, client: &Client) -> Result<()> {
        loop {
            let (after, page) = (After { after: Some(self.after) }, PageQuery::default());
            let page = client.call(&READ_OUTPUT, (Path(self.id), Query(after), Query(page)))?;
            for OutputChunk { id, container, stream, base64, truncated } in page.items {
                match stream {
                    Stream::Stdout if !self.out.json => print(&base64.0)?,
                    _ => std::io::stderr().write_all(&base64.0).map_err(Closed::or_other)?,
                }
                if truncated {
                    let mib = MAX_OUTPUT_BYTES >> 20;
                    say!("\nskyline: container {container} has more than {mib} MiB, on its node");
                }
                self.after = id;
            }
            if page.next.is_none() {
                return Ok(());
            }
        }
    }
}

fn variable(text: &str) -> Result<(String, String), InvalidInput> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected NAME=VALUE".into())
}
