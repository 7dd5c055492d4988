//! The web console, and the reports.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{CLUSTER, Site, booking, fixture, history, slots};

const MARKUP: &str = "</title></svg><script>alert('&amp;')</script>";

#[test]
#[ignore = "needs Chromium, its driver, and Python's selenium"]
fn a_browser_uploads_reads_the_estimate_books_it_and_finds_it_in_the_plan() {
    let (site, runs) = (Site::new(), fixture("history.csv"));
    site.write("odd.csv", history(MARKUP, 1) + "etl,4,x,y,1,1,1\n");
    site.text(&["import", &runs, "--db", "reports.db"]);
    for (command, which) in [("simulate", "--load=0.1"), ("backtest", "nightly-etl")] {
        site.text(&[command, which, "--db", "reports.db", "--report", &format!("{command}.html")]);
    }
    let server = site.start(&["serve", "--config", &fixture("cluster.toml")]);
    let files = ["odd.csv", "simulate.html", "backtest.html"].map(|name| site.path(name));
    browse(
        "main_path",
        json!({"url": server.url, "history": runs, "name": MARKUP, "files": files}),
    );
}

#[test]
#[ignore = "needs Chromium, its driver, and Python's selenium"]
fn a_browser_sees_what_needs_attention_keeps_its_place_and_notices_trouble() {
    let site = Site::new();
    site.write("cluster.toml", format!("require_tokens = true\n{CLUSTER}"));
    let server = site.serve(&[]);
    // Its last run was killed for memory, and the one before ended after the deadline.
    let today = jiff::Timestamp::now().as_second() / 86_400;
    let row = |days_ago: i64| {
        let start = (today - days_ago) * 86_400;
        let (end, ending) = match days_ago {
            1 => (start + 60, "failed,out_of_memory"),
            2 => (start + 7200, "ok,"),
            _ => (start + 60, "ok,"),
        };
        format!("scoring,{days_ago},{start},{end},1024,1,{ending}\n")
    };
    let rows: String = (1..12).map(row).collect();
    site.write(
        "scoring.csv",
        format!("pipeline,run,start,end,memory_mb,vcores,status,cause\n{rows}"),
    );
    site.text(&["import", "scoring.csv", &fixture("nightly.csv")]);
    site.text(&["deadline", "scoring", "--cron", "0 0 * * *", "--by", "01:00"]);
    let token = |user| site.text(&["tokens", "create", user, "--role", "admin"]).trim().to_owned();
    let tokens = ["first", "second"].map(token);
    browse(
        "operator_day",
        json!({"url": server.url, "pid": server.process.id(), "tokens": tokens}),
    );
}

fn browse(scenario: &str, settings: Value) {
    let script = format!("{}/tests/browser/{scenario}.py", env!("CARGO_MANIFEST_DIR"));
    let mut python = Command::new("python3");
    python.args(["-B", &script, &settings.to_string()]).env("no_proxy", "*");
    assert!(python.status().unwrap().success());
}

#[test]
fn names_stay_text_on_every_page_and_nothing_comes_from_elsewhere() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history(MARKUP, 1));
    let mut request = booking(MARKUP, "2998-01-01T00:00:00Z", "2998-01-02T00:00:00Z");
    request["user"] = MARKUP.into();
    server.create("reservations", &request);
    server.create("applications", &json!({"name": MARKUP, "user": MARKUP, "requests": slots(9)}));
    site.text(&["simulate", "--deadline", "1s", "--report", "report.html"]);

    let name = serde_urlencoded::to_string([("name", MARKUP)]).unwrap();
    let (pipeline, backtest) = (format!("/pipeline?{name}"), format!("/backtest?{name}"));
    let missing = format!("{pipeline}x");
    for path in [
        "/",
        &pipeline,
        &missing,
        "/plan?day=2998-01-01",
        "/reservations/1",
        "/reservations",
        "/queues",
        "/applications",
    ] {
        let page = server.page(path, &[]);
        let policy = page.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        assert!(page.body().contains("&lt;/svg&gt;&lt;script&gt;"), "{path}: {}", page.body());
        assert_eq!(page.body().matches("<script").count(), 1, "{path}");
    }
    assert!(server.text(&backtest).contains("nothing to predict"));
    let report = std::fs::read_to_string(site.path("report.html")).unwrap();
    assert!(report.contains("Peak rectangles") && !report.contains(MARKUP));
    assert!(
        report.contains("the history in")
            && report.contains("--deadline 1s")
            && !report.contains("0 of 0")
    );
    assert!(!report.contains("src=") && !report.contains("href=\"/"));
}
