//! The command line, and the database behind it.

use serde_json::{Value, json};

use crate::harness::{Site, each, fixture, history};

/// Without the times at which things were done.
fn timeless(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) => items.iter_mut().for_each(|item| *item = timeless(item.take())),
        Value::Object(fields) => fields.retain(|key, _| key != "accepted" && key != "at"),
        _ => {}
    }
    value
}

#[test]
fn a_command_does_the_same_on_a_database_and_on_a_server() {
    const NAME: &str = "a/b %2F?c=#é <i>";
    let window = ["--arrival", "2998-01-01T00:00:00Z", "--deadline", "2998-01-02T00:00:00Z"];
    let logs = fixture("logs");
    let script: [&[&str]; _] = [
        &["import", "odd.csv", &logs, "--rule", "^(?<pipeline>fo)ld$", "--timezone", "+01:00"],
        &["rules"],
        &["regroup", "--no-rules"],
        &["replace-run", NAME, "x/y", &fixture("logs/native.txt")],
        &["runs"],
        &["delete-run", NAME, "x/y"],
        &["runs", NAME],
        &["pipelines", "--timezone", "Asia/Tokyo"],
        &["estimate", NAME, "--interval", "90s", "--model", "lp"],
        &["estimate", "--all"],
        &["pin", NAME, "--confidence", "0.8"],
        &["exclude", NAME, "1"],
        &["pin", NAME, "--undo"],
        &["backtest", "--runs", "3"],
        &[&["reserve", NAME, "--placement", "latest"], &window[..]].concat(),
        &[&["reserve", NAME, "--replace", "1", "--every", "2d"], &window[..]].concat(),
        &["skip", "1", "2"],
        &[
            "move",
            "1",
            "3",
            "--arrival",
            "2998-01-02T00:00:00Z",
            "--deadline",
            "2998-01-03T00:00:00Z",
        ],
        &["maintenance", "add", "--start", window[1], "--end", window[3], "--node", "worker-1"],
        &["maintenance"],
        &["plan", "--from", window[1]],
        &["maintenance", "remove", "1"],
        &["occurrences", "1"],
        &["reservations", "1"],
        &["cancel", "1"],
        &["events"],
        &["drain", "worker-2"],
        &["queues"],
        &["reservations", "--all"],
        &["nodes"],
    ];
    let (local, remote) = (Site::new(), Site::new());
    for site in [&local, &remote] {
        site.write("odd.csv", history(NAME, 2));
    }
    let server = remote.serve(&["--db", "served.db"]);
    for command in script {
        let expected = local.json(&[command, &["--config", "cluster.toml"]].concat());
        let served = remote.json(&[command, &["--server", &server.url]].concat());
        assert_eq!(timeless(served), timeless(expected), "{command:?}");
    }
    assert_eq!(
        remote.error(&["runs", "nope", "--server", &server.url]),
        local.error(&["runs", "nope"])
    );
}

#[test]
fn a_command_on_a_served_database_goes_to_its_server() {
    let site = Site::new();
    let server = site.serve(&[]);
    let id = site.json(&["submit", "shell", "--containers", "3"])["id"].clone();
    assert_eq!(server.held(&id), 3);
    assert!(site.text(&["applications", "1"]).contains("worker-1  3           3 GiB, 3 vcores"));
    assert!(
        site.error(&["serve", "--listen", "127.0.0.1:0"])
            .contains(&format!("the server at {} already has", server.url))
    );

    drop(server);
    assert_eq!(each(&site.json(&["applications"]), "state"), json!(["running"]));
    assert_eq!(site.json(&["finish", "1", "--status", "failed"])["state"], "failed");
}

#[test]
fn a_database_that_is_newer_or_foreign_is_refused_untouched() {
    let site = Site::new();
    site.json(&["regroup"]);
    let edit = |name, sql| {
        rusqlite::Connection::open(site.path(name)).unwrap().execute_batch(sql).unwrap()
    };
    edit("skyline.db", "PRAGMA user_version = 999");
    edit("foreign.db", "CREATE TABLE recipes (name)");
    for (name, cause) in [
        ("skyline.db", "a newer Skyline"),
        ("foreign.db", "other program"),
        ("cluster.toml", "not a database"),
    ] {
        let before = std::fs::read(site.path(name)).unwrap();
        assert!(site.error(&["--db", name, "runs"]).contains(cause), "{name}");
        assert_eq!(std::fs::read(site.path(name)).unwrap(), before);
    }
}

#[test]
fn a_config_error_names_its_cause() {
    let site = Site::new();
    for (config, cause) in [
        ("[queues.a]\ncapacity = 100\nreserveable = true", "line 3"),
        ("[queues.a]\ncapacity = 60\n[queues.b]\ncapacity = 60", "add up to 120"),
        (
            "[[nodes]]\nname = 'n'\nresources = { memory = 1024, vcores = 1 }",
            "needs memory_mb and vcores",
        ),
        ("[estimates]\nalpha = 7", "alpha is 7"),
    ] {
        site.write("bad.toml", format!("\u{feff}{}", config.replace('\n', "\r\n")));
        let error = site.error(&["nodes", "--config", "bad.toml"]);
        assert!(error.contains("bad.toml") && error.contains(cause), "{error}");
    }
}

#[test]
fn names_from_logs_cannot_command_the_terminal() {
    let site = Site::new();
    site.write("evil.csv", history("\x1b[2Jetl", 1));
    for command in
        [&["import", "evil.csv"][..], &["pipelines"], &["runs"], &["estimate", "\x1b[2Jetl"]]
    {
        let text = site.text(command);
        assert!(text.contains("\\u{1b}[2Jetl") && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn a_command_that_only_reads_says_when_there_is_no_database_and_makes_none() {
    let site = Site::new();
    site.write("runs.csv", history("etl", 2));
    for (command, status, json) in [
        ("pipelines", 0, "[]\n"),
        ("estimate --all", 0, "[]\n"),
        ("reservations", 0, "[]\n"),
        ("estimate etl", 1, ""),
        ("output 1", 1, ""),
    ] {
        let arguments: Vec<_> = command.split(' ').chain(["--db", "typo.db", "--json"]).collect();
        let done = site.command(&arguments).output().unwrap();
        assert_eq!(
            (done.status.code(), &*done.stdout),
            (Some(status), json.as_bytes()),
            "{command}"
        );
        assert!(String::from_utf8(done.stderr).unwrap().contains("typo.db"), "{command}");
    }
    assert_eq!(site.json(&["import", "runs.csv", "--dry-run", "--db", "typo.db"])["added"], 3);
    assert_eq!(std::fs::read_dir(site.path("")).unwrap().count(), 2);
}

#[test]
fn replacing_a_reservation_keeps_the_flags_that_are_not_repeated() {
    let site = Site::new();
    let reserve = |more: &str| {
        let command = format!("reserve --stage duration=1m,memory_mb=64 --deadline {more}");
        let booked = site.json(&command.split(' ').collect::<Vec<_>>());
        ["name", "priority", "placement"].map(|key| booked[key].to_string()).join(" ")
    };
    assert_eq!(reserve("1h --name load --priority 7 --placement latest"), r#""load" 7 "latest""#);
    assert_eq!(reserve("2h --replace 1"), r#""load" 7 "latest""#);
    assert_eq!(reserve("2h --replace 1 --priority 0"), r#""load" 0 "latest""#);
}
