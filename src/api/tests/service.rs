//! A service in a scratch folder, called as a client would call it.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api::logs::{IMPORT_LOGS, Logs, NewRules};
use crate::api::request::{Message, Part};
use crate::api::{Method, Route, UseCase, endpoints};
use crate::clock::Clock;
use crate::ingest::{Input, ReadOptions};
use crate::model::Millis;
use crate::model::time::{DAY, SECOND};
use crate::service::importer::ImportReport;
use crate::service::{Caller, Config, Result, Service, upkeep};
use crate::testing::at;

/// Eight slots of 1 GiB and one vcore.
const CLUSTER: &str = r#"
nodes = [{ name = "worker", count = 2, resources = { memory_mb = 4096, vcores = 4 } }]
queues.default = { capacity = 100, reservable = true }
"#;

pub(crate) struct TestService {
    pub service: Service,
    time: Arc<Time>,
    folder: TempDir,
}

#[derive(Default)]
struct Time {
    wall: AtomicI64,
    monotonic: AtomicI64,
    /// Runs in whichever thread next reads the wall clock.
    trap: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl TestService {
    /// Its clock stands at the start of 2030.
    pub fn new(more_config: &str) -> Self {
        let time = Arc::new(Time { wall: at("2030-01-01T00:00:00Z").into(), ..Time::default() });
        let config = Config::parse(&format!("{CLUSTER}{more_config}")).unwrap();
        Self::open(tempfile::tempdir().unwrap(), time, config)
    }

    /// As another process would open the same database.
    pub fn reopen(self, config: Config) -> Self {
        drop(self.service);
        Self::open(self.folder, self.time, config)
    }

    fn open(folder: TempDir, time: Arc<Time>, config: Config) -> Self {
        let (source, steady) = (time.clone(), time.clone());
        let wall = move || {
            let trap = source.trap.lock().unwrap().take();
            trap.into_iter().for_each(|trap| trap());
            source.wall.load(Ordering::Relaxed)
        };
        let clock = Clock::new(wall, move || steady.monotonic.load(Ordering::Relaxed));
        let service = Service::open(&folder.path().join("skyline.db"), config, clock).unwrap();
        Self { service, time, folder }
    }

    pub fn now(&self) -> Millis {
        self.service.clock.now()
    }

    pub fn advance(&self, by: Millis) {
        self.time.monotonic.fetch_add(by.max(0), Ordering::Relaxed);
        self.step_clock(by);
    }

    /// Changes the wall clock, while no time passes.
    pub fn step_clock(&self, by: Millis) {
        self.time.wall.fetch_add(by, Ordering::Relaxed);
    }

    pub fn on_next_clock_read(&self, trap: impl FnOnce() + Send + 'static) {
        *self.time.trap.lock().unwrap() = Some(Box::new(trap));
    }

    /// Does what a server does unasked.
    pub fn keep_up(&self) {
        upkeep::keep_up(&self.service).unwrap();
    }

    /// Opens the database behind the service's back.
    pub fn sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.folder.path().join("skyline.db")).unwrap()
    }

    #[track_caller]
    pub fn call<I: Part, O>(&self, use_case: &UseCase<I, O>, request: I) -> O {
        use_case.call(&self.service, &Caller::local(), request).unwrap()
    }

    /// Sends JSON to a path such as `/reservations/1`.
    pub fn send(&self, by: &Caller, method: Method, path: &str, body: Value) -> Result<Value> {
        let segments_for = |Route(own, template): Route| {
            let pairs = template.split('/').zip(path.split('/'));
            let (named, fixed): (Vec<_>, Vec<_>) = pairs.partition(|(own, _)| own.starts_with('{'));
            let same = template.matches('/').count() == path.matches('/').count()
                && fixed.iter().all(|(own, given)| own == given);
            (own == method && same)
                .then(|| named.iter().map(|(_, given)| given.to_string()).collect())
        };
        let found = endpoints().find_map(|(_, one)| Some((one, segments_for(one.route())?)));
        let (endpoint, segments) = found.expect("a use case has that route");
        let message =
            Message { segments, json: Some(body.to_string().into()), ..Message::default() };
        let reply = endpoint.accept(message)?(&self.service, by)?.json;
        Ok(reply.map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap()))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send(&Caller::local(), Method::Get, path, Value::Null).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.send(&Caller::local(), Method::Post, path, body).unwrap()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Value {
        self.send(&Caller::local(), Method::Put, path, body).unwrap()
    }

    /// Each event's kind and detail, but for those that only say that something was booked.
    pub fn news(&self) -> Vec<String> {
        self.keep_up();
        let line = |event: &Value| {
            format!("{}: {}", event["kind"].as_str().unwrap(), event["detail"].as_str().unwrap())
        };
        let events = self.get("/events")["items"].take();
        events
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["kind"] != "booked")
            .map(line)
            .collect()
    }

    /// Imports one run for each day, counted from 2030. Each step is its name, the minutes of the day
    /// at which it starts and ends, its memory in GiB and its status.
    pub fn import_days(
        &self,
        pipeline: &str,
        days: std::ops::Range<Millis>,
        steps: impl Fn(Millis) -> Vec<(&'static str, Millis, Millis, u64, &'static str)>,
    ) {
        let mut log = "pipeline,run,job,start,end,memory_mb,vcores,status\n".to_owned();
        for day in days {
            for (step, start, end, gib, status) in steps(day) {
                let time = |minute| (at("2030-01-01T00:00:00Z") + day * DAY) / SECOND + minute * 60;
                let (start, end, memory_mb) = (time(start), time(end), gib * 1024);
                log +=
                    &format!("{pipeline},day{day},{step},{start},{end},{memory_mb},1,{status}\n");
            }
        }
        self.import(&log, ReadOptions::default());
    }

    /// Daily runs of `etl` up to yesterday, each of two slots for some seconds.
    pub fn import_runs(&self, seconds: impl ExactSizeIterator<Item = Millis>) {
        let first = self.now() - seconds.len() as Millis * DAY;
        let rows = seconds.zip(0..).map(|(seconds, day)| {
            let start = (first + day * DAY) / SECOND;
            format!("etl,{day},{start},{},2,1024,1\n", start + seconds)
        });
        let header = "pipeline,run,start,end,containers,memory_mb,vcores\n";
        self.import(&(header.to_owned() + &rows.collect::<String>()), ReadOptions::default());
    }

    pub fn import(&self, log: &str, read: ReadOptions) -> ImportReport {
        let path = self.folder.path().join("log");
        std::fs::write(&path, log).unwrap();
        let logs = Logs { read, ..vec![Input::file("log", path)].into() };
        let report = self.call(&IMPORT_LOGS, (logs, NewRules(Vec::new())));
        self.keep_up();
        report
    }

    /// A request for one slot for a minute, in the first hour of 2030.
    pub fn short_reservation() -> Value {
        let stage = json!({"containers": 1, "resources": {"memory_mb": 1024, "vcores": 1}, "duration_ms": 60_000});
        json!({"stages": [stage], "placement": "earliest", "deadline": "2030-01-01T01:00:00Z"})
    }
}

/// `base` with the keys of `more`.
pub(super) fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}
