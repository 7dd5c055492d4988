//! A server, agents and real processes.
//!
//! Commands note their starts in a file and then wait for another to appear, so nothing here
//! depends on how long anything takes.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{Process, Server, Site, booking, each, eventually, history};

const CONFIG: &str = "queues.batch = { capacity = 100, reservable = true }";

impl Site {
    fn with_agents(config: &str, names: &[&str]) -> (Self, Server, Vec<Process>) {
        let site = Self::new();
        site.write("cluster.toml", format!("{CONFIG}\n{config}"));
        let server = site.serve(&[]);
        let agents = names.iter().map(|name| site.agent(name)).collect();
        eventually("the agents join", || {
            each(&server.get("nodes")["items"], "name") == json!(names)
        });
        (site, server, agents)
    }

    /// One with room for one container of the default size.
    fn agent(&self, name: &str) -> Process {
        self.spawn(&["agent", "--name", name, "--resources", "memory_mb=1024,vcores=1"])
    }

    /// Runs a script that appends to `<name>.starts`, and ends once there is a `<name>.go`.
    fn gated(&self, name: &str, flags: &[&str]) -> Process {
        let script = format!(
            "trap 'echo warned >> {name}.starts; exit' TERM; echo started >> {name}.starts; \
             echo before; until [ -e {name}.go ]; do sleep 0.02; done; echo after"
        );
        self.spawn(&[&["run", "--name", name], flags, &["--", "sh", "-c", &script]].concat())
    }

    fn await_starts(&self, name: &str, expected: &str) {
        eventually(&format!("{name}: {expected}"), || self.starts(name) == expected);
    }

    fn starts(&self, name: &str) -> String {
        let text = std::fs::read_to_string(self.path(&format!("{name}.starts")));
        text.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn run(&self, flags: &[&str], script: &str) -> (Option<i32>, Vec<u8>, String) {
        let output = self
            .command(&[&["run"], flags, &["--", "sh", "-c", script]].concat())
            .output()
            .unwrap();
        (output.status.code(), output.stdout, String::from_utf8(output.stderr).unwrap())
    }
}

fn exits(server: &Server, application: u32) -> Value {
    each(&server.get(&format!("applications/{application}/containers"))["items"], "exit")
}

#[test]
fn work_survives_preemption_and_the_killing_of_an_agent_and_the_server() {
    let (site, server, mut agents) = Site::with_agents("", &["one", "two"]);
    let old = site.gated("old", &[]);
    site.await_starts("old", "started");
    let young = site.gated("young", &[]);
    site.await_starts("young", "started");

    server.upload(history("etl", 1));
    let reservation = server
        .create("reservations", &booking("etl", "2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z"));
    let etl = site.gated("etl", &["--pipeline", "etl"]);
    site.await_starts("etl", "started");
    assert_eq!(
        (site.starts("young"), exits(&server, 2)),
        ("started warned".into(), json!(["preempted"]))
    );

    // One command ends while its agent and the server are both down, and another runs on.
    drop((agents.remove(0), server));
    site.write("old.go", "");
    let server = site.serve(&[]);
    agents.push(site.agent("one"));
    assert_eq!(old.output(), (0, "before\nafter\n".into()));
    site.await_starts("young", "started warned started");

    site.write("etl.go", "");
    site.write("young.go", "");
    assert_eq!(etl.output(), (0, "before\nafter\n".into()));
    assert_eq!(young.output(), (0, "before\nbefore\nafter\n".into()));
    assert_eq!(["old", "etl"].map(|name| site.starts(name)), ["started"; 2]);
    assert_eq!(
        [1, 2].map(|id| exits(&server, id)),
        [json!(["released"]), json!(["preempted", "released"])]
    );
    assert_eq!(server.get("queues/root")["allocated"]["containers"], 0);
    let run = server.get(&format!("pipelines/etl/runs/reservation-{reservation}"));
    assert!(
        run["status"] == "succeeded" && run["jobs"][0]["details"]["peak_memory_mb"].is_string()
    );
}

#[test]
fn the_work_of_an_agent_that_stays_away_is_stopped_and_run_elsewhere() {
    let (site, server, mut agents) =
        Site::with_agents("scheduler.node_timeout = '3s'", &["one", "two"]);
    let script = "echo $$ >> work.starts; until [ -e work.go ]; do sleep 0.02; done";
    let work = site.spawn(&["run", "--host", "one", "--", "sh", "-c", script]);
    eventually("it starts", || !site.starts("work").is_empty());
    let first = nix::unistd::Pid::from_raw(site.starts("work").parse().unwrap());
    drop(agents.remove(0));
    eventually("it starts again", || site.starts("work").contains(' '));
    eventually("the first one is gone", || nix::sys::signal::kill(first, None).is_err());
    assert_eq!(server.get("nodes/one")["state"], "lost");

    agents.push(site.agent("one"));
    eventually("the node returns", || server.get("nodes/one")["state"] == "active");
    site.write("work.go", "");
    assert_eq!((work.output().0, exits(&server, 1)), (0, json!(["lost", "released"])));
}

#[test]
fn run_passes_on_bytes_status_and_surroundings() {
    let (site, _server, _agents) = Site::with_agents("", &["one"]);
    let (status, stdout, stderr) = site
        .run(&["--env", "WORD=$(a b)"], r#"printf '\377%s' "$WORD"; ls cluster.toml >&2; exit 7"#);
    assert_eq!((status, &*stdout), (Some(7), &b"\xff$(a b)"[..]));
    assert!(stderr.contains("cluster.toml\n") && stderr.contains("status 7"), "{stderr}");

    let (_, stdout, _) =
        site.run(&["--containers", "2"], "echo $SKYLINE_INDEX; head -c 3000000 /dev/zero");
    assert_eq!(
        (stdout.len(), &stdout[..2], &stdout[3_000_002..][..2]),
        (6_000_004, &b"0\n"[..], &b"1\n"[..])
    );
    assert_eq!(site.text(&["output", "2"]).into_bytes(), stdout);

    let missing = site.command(&["run", "--", "./no-such-program"]).stderr(Stdio::null()).status();
    assert_eq!(missing.unwrap().code(), Some(127));
}

#[test]
fn a_command_that_outgrows_its_memory_or_its_time_is_stopped() {
    let (site, server, _agents) = Site::with_agents("", &["one"]);
    // `tail` must keep the whole of a line, and this one does not end.
    let hog = "(head -c 100000000 /dev/zero; sleep 600) | timeout 600 tail -n 1";
    let (status, _, stderr) = site.run(&["--resources", "memory_mb=50,vcores=1"], hog);
    assert!(status == Some(137) && stderr.contains("of its 50 MB"), "{stderr}");
    let container = &server.get("applications/1/containers")["items"][0];
    assert!(
        container["exit"] == "out_of_memory" && container["peak_memory_mb"].as_u64() > Some(50)
    );

    site.run(&["--duration", "1ms"], "sleep 600");
    assert_eq!(exits(&server, 2), json!(["timed_out"]));
}

#[test]
fn a_command_that_keeps_killing_its_supervisor_fails_and_leaves_nothing_running() {
    let (site, server, _agents) = Site::with_agents("", &["one"]);
    let (status, ..) = site.run(&[], "echo $$ >> work.starts; kill -9 $PPID; exec sleep 600");
    assert_eq!((status, exits(&server, 1)), (Some(1), json!(vec!["lost"; 6])));
    let mut system = sysinfo::System::new().unwrap();
    eventually("they are all gone", || {
        system.refresh_processes(sysinfo::ProcessesToUpdate::All, true);
        let status = |pid: &str| system.process(pid.parse().unwrap()).map(sysinfo::Process::status);
        site.starts("work")
            .split(' ')
            .filter_map(status)
            .all(|status| status == sysinfo::ProcessStatus::Zombie)
    });
}

#[test]
fn interrupting_run_stops_its_command() {
    let (site, server, _agents) = Site::with_agents("", &["one"]);
    let work = site.gated("work", &[]);
    site.await_starts("work", "started");
    work.signal(Signal::SIGINT);
    assert_eq!((work.output().0, &server.get("applications/1")["state"]), (130, &json!("killed")));
    site.await_starts("work", "started warned");
}

#[test]
fn commands_need_the_token_that_only_the_servers_owner_can_read() {
    let (site, server, _agents) = Site::with_agents("", &["one"]);
    let file = site.path("skyline.db.token");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let token = format!("Bearer {}", std::fs::read_to_string(&file).unwrap().trim());

    let requests = json!([{"containers": 1, "resources": {"memory_mb": 64}, "command": ["true"]}]);
    let node = json!({"name": "x", "rack": "/", "capacity": {"memory_mb": 1, "vcores": 1}});
    for (method, path, body) in [
        ("POST", "applications", json!({"name": "x", "requests": requests}).to_string()),
        ("POST", "applications/1/requests", json!({"requests": requests}).to_string()),
        (
            "POST",
            "heartbeats",
            json!({"agent": "x", "node": node, "output": [], "ended": []}).to_string(),
        ),
        ("GET", "applications/1/output", String::new()),
    ] {
        let status = |headers: &[_]| server.send(method, path, headers, body.as_bytes()).0;
        assert_eq!([status(&[]), status(&[("authorization", "Bearer guess")])], [401; 2], "{path}");
        assert_ne!(status(&[("authorization", &token)]), 401, "{path}");
    }

    drop(server);
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o644)).unwrap();
    let leaked =
        site.serve(&[]).send("GET", "applications/1/output", &[("authorization", &token)], b"");
    assert_eq!(leaked.0, 401, "a token that others could read is replaced");
}

#[test]
fn an_agent_that_starts_before_its_server_waits_for_it() {
    let site = Site::new();
    let _agent = site.agent("early");
    let server = site.serve(&[]);
    eventually("it joins", || server.send("GET", "nodes/early", &[], b"").0 == 200);
}

#[test]
fn the_memory_and_cpu_time_of_a_whole_process_tree_reach_the_history() {
    let (site, server, _agents) = Site::with_agents("", &["one"]);
    // The kernel stops the loop after a second of CPU time. Its parent never waits for it, and the
    // two processes that hold 40 MB each are left running.
    let script = "for each in 1 2; do
            ((head -c 40000000 /dev/zero; touch $each.full; sleep 600) | tail -n 1 &)
        done
        ((sh -c 'ulimit -t 1; while :; do :; done'; touch spent; sleep 600) &)
        until [ -e 1.full -a -e 2.full -a -e spent ]; do sleep 0.1; done; sleep 1";
    assert_eq!(site.run(&["--pipeline", "tree"], script).0, Some(0));
    let container = &server.get("applications/1/containers")["items"][0];
    let used = &site.json(&["runs", "tree"])[0]["jobs"][0]["attempts"][0]["used"][0];
    for (measure, expected) in [("peak_memory_mb", 76..200), ("cpu_ms", 950..5000)] {
        assert!(expected.contains(&used[measure].as_u64().unwrap()), "{used}");
        assert_eq!(used[measure], container[measure]);
    }

    let hog = "(head -c 100000000 /dev/zero; sleep 600) | tail -n 1";
    site.run(&["--pipeline", "hog", "--resources", "memory_mb=50,vcores=1"], hog);
    let attempt = &site.json(&["runs", "hog"])[0]["jobs"][0]["attempts"][0];
    assert!(attempt["cause"] == "out_of_memory" && attempt["used"][0]["out_of_memory"] == true);
}
