//! Disks, databases, clocks and clients that go wrong. Each gives a clear error and loses nothing.

use std::io::{Write, read_to_string};
use std::net::TcpStream;
use std::os::unix::fs::FileExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{CLUSTER, Server, Site, booking, each, eventually, history, slots};

fn request() -> Value {
    booking("etl", "2998-01-01T00:00:00Z", "2998-01-02T00:00:00Z")
}

fn pipelines(server: &Server) -> Value {
    each(&server.get("pipelines")["items"], "pipeline")
}

fn with_history() -> Site {
    let site = Site::new();
    site.write("etl.csv", history("etl", 1));
    site.text(&["import", "etl.csv"]);
    site
}

#[test]
fn a_disk_that_takes_no_more_refuses_changes_and_keeps_the_rest() {
    let site = with_history();
    let server = site.serve_after("ulimit -f 1000");
    let work = json!({"name": "x".repeat(1000), "requests": slots(1)});
    let replies = std::iter::repeat_with(|| server.post("applications", &work)).take(1000);
    let (accepted, (_, problem)) = replies.enumerate().find(|(_, reply)| reply.0 != 201).unwrap();
    assert!(accepted > 0 && problem["detail"].as_str().unwrap().contains("full"), "{problem}");
    assert_eq!(server.get("queues/root")["applications"]["running"], accepted.min(8));
    assert_eq!(pipelines(&server), json!(["etl"]));
    drop(server);
    assert_eq!(site.json(&["applications"]).as_array().unwrap().len(), accepted);
}

#[test]
fn a_read_only_database_is_read_and_never_served() {
    let site = with_history();
    // Permissions do not bind root, but this byte of SQLite's header binds everybody.
    let file = std::fs::File::options().write(true).open(site.path("skyline.db")).unwrap();
    file.write_at(&[3], 18).unwrap();
    for command in [&["exclude", "etl", "1"][..], &["serve", "--listen", "127.0.0.1:0"]] {
        assert!(site.error(command).contains("read-only"), "{command:?}");
    }
    site.text(&["backup", "copy.db"]);
    assert_eq!(site.json(&["pipelines", "--db", "copy.db"])[0]["runs"], 3);
}

#[test]
fn a_locked_database_is_a_503_until_it_is_let_go() {
    let site = with_history();
    let (server, other) = (site.serve(&[]), site.sqlite());
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (status, problem) = server.post("reservations", &request());
    assert_eq!((status, &problem["code"]), (503, &json!("database_locked")));
    assert_eq!(pipelines(&server), json!(["etl"]));
    assert_eq!(each(&server.get("nodes")["items"], "name"), json!(["worker-1", "worker-2"]));
    assert_eq!(server.get("plan")["booking_count"], 0);
    drop(other);
    assert_eq!(server.create("reservations", &request()), 1);
}

#[test]
fn a_damaged_database_is_left_untouched_until_it_is_restored() {
    let site = with_history();
    site.text(&["backup", "good.db"]);
    let page = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size
                WHERE name = 'jobs'";
    let at: u32 = site.sqlite().query_row(page, [], |row| row.get(0)).unwrap();
    let mut bytes = std::fs::read(site.path("skyline.db")).unwrap();
    bytes[at as usize..][..100].fill(0xFF);
    site.write("skyline.db", &bytes);
    for command in [&["runs"][..], &["serve", "--listen", "127.0.0.1:0"], &["backup", "bad.db"]] {
        assert!(site.error(command).contains("it is damaged"), "{command:?}");
    }
    assert!(!site.path("bad.db").exists());
    let replaced = site.json(&["restore", "good.db"])["replaced"].take();
    assert_eq!(std::fs::read(replaced.as_str().unwrap()).unwrap(), bytes);
    assert_eq!(site.json(&["runs"]).as_array().unwrap().len(), 3);
}

#[test]
fn a_second_server_on_the_same_file_names_the_first() {
    let site = with_history();
    let server = site.serve(&[]);
    std::os::unix::fs::symlink("skyline.db", site.path("link.db")).unwrap();
    let error = site.error(&["serve", "--listen", "127.0.0.1:0", "--db", "link.db"]);
    assert!(error.contains(&server.url), "{error}");
    assert_eq!(server.create("reservations", &request()), 1);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_clock_that_steps_back_stops_new_work_and_loses_none() {
    let site = with_history();
    let set = |offset: &str| {
        site.write("next", offset);
        std::fs::rename(site.path("next"), site.path("clock")).unwrap();
    };
    set("+0");
    let faked = "export LD_PRELOAD='/usr/$LIB/faketime/libfaketimeMT.so.1' FAKETIME_NO_CACHE=1 \
                 FAKETIME_TIMESTAMP_FILE=clock FAKETIME_DONT_FAKE_MONOTONIC=1";
    let server = site.serve_after(faked);
    let daily = json!({"pipeline": "etl", "estimate": {"model": "lp"}, "repeat": {"every": "1d"}});
    server.create("reservations", &daily);
    let work = json!({"name": "x", "requests": slots(1)});
    let [first, second] = [(); 2].map(|()| server.create("applications", &work));
    let before = server.get("reservations/1/occurrences");

    set("-2d");
    for (path, body) in [("reservations", &daily), ("applications", &work)] {
        let (status, problem) = server.post(path, body);
        assert_eq!((status, &problem["code"]), (503, &json!("clock_behind")));
    }
    assert_eq!(server.post(&format!("applications/{first}/finish"), &json!({})).0, 200);
    set("+0");
    server.create("applications", &work);

    drop(server);
    set("-2d");
    let server = site.serve_after(faked);
    let starts = |list: &Value| each(&list["items"], "start");
    assert_eq!(starts(&server.get("reservations/1/occurrences")), starts(&before));
    let (_, ended) = server.post(&format!("applications/{second}/finish"), &json!({}));
    assert_eq!(ended["state"], "succeeded");
    server.create("applications", &work);
    assert!(server.log().contains("the clock was ahead"));
}

#[test]
fn an_upload_that_stalls_or_drops_imports_nothing() {
    let site = Site::new();
    site.write("cluster.toml", format!("stall_timeout = \"200ms\"\n{CLUSTER}"));
    let (server, log) = (site.serve(&[]), history("etl", 1));
    drop(server.begin("logs", log.len() + 1, &log));
    for (path, start) in [("logs", log.as_str()), ("reservations", "{")] {
        let reply = read_to_string(server.begin(path, start.len() + 1, start)).unwrap();
        assert!(reply.starts_with("HTTP/1.1 408") && reply.contains("stalled"), "{reply}");
    }
    assert_eq!(pipelines(&server), json!([]));
}

#[test]
fn a_kill_during_an_upload_leaves_no_temporary_file() {
    let site = Site::new();
    std::fs::create_dir(site.path("spool")).unwrap();
    let server = site.serve_after("export TMPDIR=spool");
    // This is more than a socket holds, so some of it has been spooled once it is all sent.
    let _upload = server.begin("logs", 1 << 30, &"\n".repeat(64 << 20));
    drop(server);
    assert_eq!(site.path("spool").read_dir().unwrap().count(), 0);
}

#[test]
fn sigterm_finishes_what_was_accepted() {
    let site = Site::new();
    let (server, log) = (site.serve(&[]), history("etl", 1));
    let mut upload = server.begin("logs", log.len(), &log[..10]);
    server.process.signal(Signal::SIGTERM);
    let address = server.url.trim_start_matches("http://");
    eventually("it stops listening", || TcpStream::connect(address).is_err());
    upload.write_all(&log.as_bytes()[10..]).unwrap();
    assert!(read_to_string(upload).unwrap().starts_with("HTTP/1.1 200"));
    assert_eq!(server.process.output().0, 0);
    assert_eq!(site.json(&["pipelines"])[0]["runs"], 3);
}

#[test]
fn a_closed_standard_error_stops_nothing() {
    let site = Site::new();
    site.write("etl.csv", history("etl", 1) + "a bad line\n");
    let (_, closed) = std::io::pipe().unwrap();
    assert!(site.command(&["import", "etl.csv"]).stderr(closed).output().unwrap().status.success());
}

#[test]
fn a_server_logs_what_an_operator_needs_and_shows_how_its_engine_is_doing() {
    let site = Site::new();
    let server = site.serve_after("ulimit -Sn 64");
    let idle = |_| TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let _more_than_the_soft_limit: Vec<_> = (0..100).map(idle).collect();
    server.upload(history("etl", 8));
    server.create("reservations", &request());
    site.text(&["drain", "worker-1"]);
    eventually("it is repaired", || server.text("/metrics").contains("engine_repairing 0"));
    let metrics = server.text("/metrics");
    // Following the estimate may have been a third command by now.
    let count = |line: &str| line.strip_prefix("skyline_engine_queue_seconds_count ")?.parse().ok();
    assert!(matches!(metrics.lines().find_map(count), Some(2u32 | 3)), "{metrics}");
    for series in ["commit_seconds_bucket", "accounting_mismatches 0"] {
        assert!(metrics.contains(&format!("skyline_engine_{series}")), "{series}");
    }
    assert_eq!(server.get("/healthz")["status"], "ok");
    let log = server.log();
    for line in ["2 nodes, 1 queues", "3 jobs added", "\"worker-1\" is draining", "1 dropped"] {
        assert!(log.contains(line), "{line} is not in {log}");
    }
}

#[test]
fn a_server_that_cannot_commit_says_so_at_healthz_and_recovers() {
    let site = Site::new();
    let server = site.serve(&[]);
    let rename =
        |from, to| site.sqlite().execute_batch(&format!("ALTER TABLE {from} RENAME TO {to}"));
    rename("applications", "hidden").unwrap();
    assert!(server.post("applications", &json!({"name": "x", "requests": slots(1)})).0 >= 500);
    assert_eq!(server.page("/healthz", &[]).status(), 503);
    rename("hidden", "applications").unwrap();
    eventually("it is healthy", || server.page("/healthz", &[]).status() == 200);
}
