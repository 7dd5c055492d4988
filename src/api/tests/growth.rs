//! What a server keeps as time goes by.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::TestService;
use super::service::with;
use crate::api::Method;
use crate::engine::Command;
use crate::model::time::{DAY, HOUR, MINUTE, SECOND};
use crate::model::{Millis, Skyline};
use crate::service::upkeep::Upkeep;
use crate::service::{Caller, Config};
use crate::testing::slots;

fn number(test: &TestService, query: &str) -> i64 {
    test.sqlite().query_row(query, [], |row| row.get(0)).unwrap()
}

fn file_bytes(test: &TestService) -> i64 {
    number(test, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
}

fn hourly(more: Value) -> Value {
    with(json!({"repeat": {"every": "1h"}, "placement": "earliest"}), more)
}

/// It goes up and down every 100 ms.
fn comb(points: Millis) -> Skyline {
    let teeth = (0..points - 1).map(|at| (100 * at..100 * at + 100, slots(1 + at as u64 % 2)));
    Skyline::from_intervals(teeth).unwrap()
}

#[test]
fn a_large_shape_is_stored_once_and_goes_with_its_last_booking() {
    let test = TestService::new("retention.reservations = '35d'");
    let empty = file_bytes(&test);
    test.post("/reservations", hourly(json!({"skyline": comb(10_000)})));
    let stored =
        || ["bookings", "shapes"].map(|all| number(&test, &format!("SELECT count(*) FROM {all}")));
    assert_eq!(stored(), [40, 1], "so many points shorten the horizon");
    assert!(file_bytes(&test) - empty < 3 << 20);

    let smaller = hourly(json!({"skyline": comb(50), "repeat": {"every": "7d"}}));
    test.put("/reservations/1", smaller);
    assert_eq!(stored(), [6, 1]);
    let test = test.reopen(Config::parse("retention.reservations = '35d'").unwrap());
    assert_eq!(test.get("/reservations/1")["skyline"], json!(comb(50)));
    test.send(&Caller::local(), Method::Delete, "/reservations/1", Value::Null).unwrap();
    test.advance(100 * DAY);
    Upkeep::default().run_once(&test.service).unwrap();
    assert_eq!(number(&test, "SELECT count(*) FROM shapes"), 0);
}

#[test]
fn a_record_counts_every_occurrence_of_a_long_life() {
    let test = TestService::new("");
    test.post("/reservations", hourly(json!({"skyline": comb(2)})));
    test.advance(450 * HOUR);
    test.service.engine.load().unwrap();
    assert_eq!(test.get("/reservations/1")["record"]["unused"], 450);
}

/// Mixed work on a virtual clock, for `SKYLINE_SOAK_DAYS`. It prints a line for every 30 days.
#[test]
#[ignore = "a benchmark"]
fn soak() {
    let days: Millis = std::env::var("SKYLINE_SOAK_DAYS").map_or(3, |days| days.parse().unwrap());
    let test = TestService::new("[retention]\nruns = '35d'\napplications = '35d'\naudit = '35d'");
    test.service.prepare_to_serve().unwrap();
    let resources = json!({"memory_mb": 1024, "vcores": 1});
    let work = json!({"containers": 3, "resources": resources, "duration_ms": 20 * MINUTE});
    let pipelines = ["a", "b", "c"];
    for pipeline in pipelines {
        test.post("/reservations", hourly(json!({"pipeline": pipeline, "stages": [work]})));
    }
    let (mut upkeep, mut worst) = (Upkeep::default(), Duration::ZERO);
    println!("| Day | Worst wait | Memory | File |");
    for hour in 0..24 * days {
        let mut timed = |call: &dyn Fn()| {
            let started = Instant::now();
            call();
            worst = worst.max(started.elapsed());
        };
        let guest = json!({"name": "x", "user": format!("guest-{hour}"), "requests": [work]});
        let runs = pipelines.map(|own| json!({"name": own, "pipeline": own, "requests": [work]}));
        for body in runs.iter().chain([&guest]) {
            timed(&|| _ = test.post("/applications", body.clone()));
        }
        // Half the cluster is away for the last hour of each week.
        if hour > 0 && (hour + 1) % 168 <= 1 {
            let drain = Command::Drain { node: "worker-1".into(), draining: hour % 168 != 0 };
            timed(&|| _ = test.service.engine.execute(&Caller::local(), drain.clone()).unwrap());
        }
        for _ in 0..3 {
            test.advance(20 * MINUTE);
            timed(&|| test.service.engine.load().unwrap());
        }
        if hour % 24 < 23 {
            continue;
        }
        let (day, end) = (hour / 24 + 1, test.now() / SECOND);
        let row = |n| format!("logged-{n},{day},{},{end},1024,1\n", end - 600);
        let log: String = (0..20).map(row).collect();
        test.import(&format!("pipeline,run,start,end,memory_mb,vcores\n{log}"), Default::default());
        upkeep.run_once(&test.service).unwrap();
        assert_eq!(test.service.engine.read(|engine| engine.mismatches()).unwrap(), [""; 0]);
        if day % 30 == 0 || day == days {
            let (wait, file) = (std::mem::take(&mut worst).as_millis(), file_bytes(&test) >> 20);
            println!("| {day} | {wait} ms | {} MB | {file} MB |", resident_bytes() >> 20);
        }
    }
    let met = test.get("/reservations/1")["record"]["deadlines_met"].as_i64().unwrap();
    assert!(met >= 23 * days, "{met} deadlines were met");
}

fn resident_bytes() -> u64 {
    let (own, mut system) =
        (sysinfo::Pid::from_u32(std::process::id()), sysinfo::System::new().unwrap());
    let memory = sysinfo::ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&[own]), false, memory);
    system.process(own).unwrap().memory()
}
