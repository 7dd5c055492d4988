//! Kills the server, or cuts its power, at seeded moments of mixed work. `SKYLINE_KILLS` says how
//! many times.
//!
//! Each database starts in the oldest format, with work in it, and its upgrade is killed first.
//!
//! Each piece of work has a name of its own and goes through steps. After a kill, it must be there
//! once and whole, at the last step that was acknowledged or at the one that was under way. Each
//! event must reach a webhook at least once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Sender, channel};

use nix::sys::signal::Signal;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::harness::{Server, Site, eventually, slots};
use crate::{formats, power, watching};

const CLUSTER: &str = r#"
nodes = [{ name = "worker", count = 8, resources = { memory_mb = 1048576, vcores = 1024 } }]
queues.batch = { capacity = 100, reservable = true }
"#;
const RUNS: usize = 40;
const OCCURRENCES: usize = 5;
/// A new database after this many keeps the checks quick.
const KILLS_PER_DATABASE: usize = 10;

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// Uploaded.
    Import,
    /// Booked, and cancelled.
    Booking,
    /// Given three containers, one released, and finished.
    Allocation,
}

impl Kind {
    /// The request for a step, or `None` after the last. `made` is the reply to the first.
    fn request(
        self,
        name: &str,
        step: usize,
        made: &Value,
    ) -> Option<(&'static str, String, String)> {
        let id = &made["id"];
        Some(match (self, step) {
            (Self::Import, 0) => {
                let rows = (0..RUNS).map(|run| format!("{name},{run},{run}000,{run}100,1024,1\n"));
                let header = "pipeline,run,start,end,memory_mb,vcores\n".to_string();
                ("POST", "logs".into(), rows.fold(header, |all, row| all + &row))
            }
            (Self::Booking, 0) => {
                let stage =
                    json!({"containers": 1, "resources": {"vcores": 1}, "duration_ms": 1000});
                let repeat = json!({"every": "1d", "until": "2998-01-05T12:00:00Z"});
                let request = json!({
                    "name": name,
                    "key": name,
                    "arrival": "2998-01-01T00:00:00Z",
                    "repeat": repeat,
                    "stages": [stage],
                });
                ("POST", "reservations".into(), request.to_string())
            }
            (Self::Booking, 1) => ("DELETE", format!("reservations/{id}"), String::new()),
            (Self::Allocation, 0) => {
                let request = json!({"name": name, "pipeline": name, "requests": slots(3)});
                ("POST", "applications".into(), request.to_string())
            }
            (Self::Allocation, 1) => {
                let container = &made["containers"][0]["id"];
                ("DELETE", format!("applications/{id}/containers/{container}"), String::new())
            }
            (Self::Allocation, 2) => ("POST", format!("applications/{id}/finish"), "{}".into()),
            _ => return None,
        })
    }
}

/// For each piece of work, how many of its steps were acknowledged.
type Steps = BTreeMap<String, usize>;

/// Works until the server is gone. Its last piece had one more step under way.
fn work(server: &Server, kind: Kind, prefix: &str, replies: Sender<()>) -> (Steps, String) {
    let mut done = Steps::new();
    for number in 0.. {
        let (name, mut made) = (format!("{prefix}-{number}"), Value::Null);
        // Some are left at each step.
        for step in 0..=number % 3 {
            let Some((method, path, body)) = kind.request(&name, step, &made) else { break };
            let Ok(reply) = server.request(method, &path, &[], body.as_bytes()) else {
                return (done, name);
            };
            assert!(reply.status().is_success(), "{path}: {}", reply.body());
            if step == 0 {
                made = serde_json::from_str(reply.body()).unwrap();
            }
            done.insert(name.clone(), step + 1);
            replies.send(()).unwrap();
        }
    }
    unreachable!()
}

/// The steps that the server has, each of which must be whole. What the database began with is
/// left out.
fn found(site: &Site, server: &Server) -> Steps {
    let list = |arguments: &[&str]| site.json(arguments).as_array().unwrap().clone();
    let name = |item: &Value, key: &str| item[key].as_str().unwrap().to_owned();
    let runs: BTreeMap<_, _> = list(&["pipelines"])
        .iter()
        .map(|one| (name(one, "pipeline"), one["runs"].clone()))
        .collect();
    let (mut steps, mut held) = (Steps::new(), 0);
    let mut add = |name: String, step| assert_eq!(steps.insert(name, step), None, "it is doubled");
    for (name, runs) in runs.iter().filter(|(name, _)| name.starts_with("Import")) {
        assert_eq!(runs, RUNS, "{name}");
        add(name.clone(), 1);
    }
    let is_new = |item: &Value, kind: Kind| {
        item["name"].as_str().is_some_and(|name| name.starts_with(&format!("{kind:?}")))
    };
    for one in list(&["reservations", "--all"]).iter().filter(|one| is_new(one, Kind::Booking)) {
        let cancelled = one["state"] == "cancelled";
        let open = server.get(&format!("reservations/{}/occurrences", one["id"]))["items"].take();
        assert_eq!(
            open.as_array().unwrap().len(),
            if cancelled { 0 } else { OCCURRENCES },
            "{one}"
        );
        add(name(one, "name"), 1 + usize::from(cancelled));
    }
    for one in list(&["applications"]) {
        let (name, containers) = (name(&one, "name"), one["containers"].as_array().unwrap().len());
        held += containers;
        if !is_new(&one, Kind::Allocation) {
            continue;
        }
        let step = match (one["state"].as_str().unwrap(), containers, runs.get(&name)) {
            ("running", 3, None) => 1,
            ("running", 2, None) => 2,
            ("succeeded", 0, Some(runs)) if runs == 1 => 3,
            _ => panic!("half applied: {one}"),
        };
        add(name, step);
    }
    assert_eq!(server.get("queues/root")["allocated"]["containers"], held);
    steps
}

fn audited_changes(site: &Site) -> usize {
    let entries = site.json(&["audit"]);
    entries.as_array().unwrap().iter().filter(|entry| entry["action"] != "create-token").count()
}

#[test]
fn what_was_acknowledged_is_there_once_and_whole_after_each_kill() {
    crash_repeatedly(|site| site.serve(&[]), |_, _| 0);
}

#[test]
#[cfg(target_os = "linux")]
fn what_was_acknowledged_is_there_once_and_whole_after_each_loss_of_power() {
    let preload = format!("export LD_PRELOAD='{}'", power::SHIM.display());
    crash_repeatedly(|site| site.serve_after(&preload), power::cut);
}

#[derive(Debug, Default, derive_more::AddAssign)]
struct Totals {
    upgrades_killed: usize,
    servers_killed: usize,
    acknowledged_changes: usize,
    changes_only_committed: usize,
    sectors_lost: usize,
}

/// `damage` follows each kill, and returns how many sectors it lost.
fn crash_repeatedly(serve: impl Fn(&Site) -> Server + Sync, damage: fn(&Site, u64) -> usize) {
    let kills = std::env::var("SKYLINE_KILLS").map_or(5, |kills| kills.parse().unwrap());
    let seeds: Vec<u64> = (0..kills).collect();
    let each = seeds.par_chunks(KILLS_PER_DATABASE).map(|seeds| crash_one(seeds, &serve, damage));
    let mut totals = Totals::default();
    each.collect::<Vec<_>>().into_iter().for_each(|one| totals += one);
    println!("{totals:?}");
    assert!(totals.acknowledged_changes > 0);
}

/// Kills the upgrade of one database, and then its server once for each seed.
fn crash_one(
    seeds: &[u64],
    serve: impl Fn(&Site) -> Server,
    damage: fn(&Site, u64) -> usize,
) -> Totals {
    let (site, mut totals) = (formats::site_of_format(1), Totals::default());
    let (url, receiver) = watching::receiver();
    receiver.lock().unwrap().0 = 200;
    let webhook = format!("webhooks = [{{ url = '{url}', events = ['booked', 'cancelled'] }}]");
    site.write("cluster.toml", format!("{CLUSTER}{webhook}"));
    if cfg!(target_os = "linux") {
        totals.upgrades_killed += usize::from(formats::kill_during_upgrade(&site, seeds[0]));
        totals.sectors_lost += damage(&site, seeds[0]);
    }

    let (mut server, mut expected) = (serve(&site), Steps::new());
    let audited_before = audited_changes(&site);
    for &seed in seeds {
        let outcomes = work_until_killed(server, seed);
        totals.servers_killed += 1;
        totals.sectors_lost += damage(&site, seed);
        server = serve(&site);
        let found = found(&site, &server);
        for (done, under_way) in outcomes {
            totals.acknowledged_changes += done.values().sum::<usize>();
            expected.extend(done);
            let next = expected.get(&under_way).unwrap_or(&0) + 1;
            if found.get(&under_way) == Some(&next) {
                expected.insert(under_way, next);
                totals.changes_only_committed += 1;
            }
        }
        assert_eq!(found, expected, "seed {seed}");
        let audited = audited_changes(&site) - audited_before;
        assert_eq!(audited, found.values().sum::<usize>(), "the audit log, with seed {seed}");
    }

    let booked = expected.iter().filter(|(name, _)| name.starts_with("Booking"));
    let events: usize = booked.map(|(_, steps)| steps).sum();
    eventually("every event is delivered", || {
        let bodies = &receiver.lock().unwrap().1;
        bodies.iter().map(|body| body["id"].as_i64()).collect::<BTreeSet<_>>().len() == events
    });
    totals
}

/// Six clients work until the server has given a seeded number of replies.
fn work_until_killed(server: Server, seed: u64) -> Vec<(Steps, String)> {
    let (server, (sender, replies)) = (&server, channel());
    std::thread::scope(|scope| {
        let kinds = [Kind::Import, Kind::Booking, Kind::Allocation].repeat(2);
        let start = move |(n, kind): (usize, Kind)| {
            let sender = sender.clone();
            scope.spawn(move || work(server, kind, &format!("{kind:?}-{seed}-{n}"), sender))
        };
        let clients: Vec<_> = kinds.into_iter().enumerate().map(start).collect();
        replies.iter().take(fastrand::Rng::with_seed(seed).usize(..150)).for_each(drop);
        server.process.signal(Signal::SIGKILL);
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    })
}
