//! The web console, and the reports.

use std::process::Command;

use serde_json::json;

use crate::harness::{Site, booking, fixture, history, slots};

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
    let mut python = Command::new("python3");
    python.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser.py"), &server.url, &runs]);
    python.arg(site.path("odd.csv")).arg(MARKUP);
    python.args(["simulate.html", "backtest.html"].map(|report| site.path(report)));
    assert!(python.env("no_proxy", "*").status().unwrap().success());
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
    for path in ["/", &pipeline, &missing, "/plan?day=2998-01-01", "/reservations/1", "/queues"] {
        let page = server.page(path, &[]);
        let policy = page.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        assert!(page.body().contains("&lt;/svg&gt;&lt;script&gt;"), "{path}: {}", page.body());
        assert_eq!(page.body().matches("<script").count(), 1, "{path}");
    }
    assert!(server.text(&backtest).contains("nothing to predict"));
    let report = std::fs::read_to_string(site.path("report.html")).unwrap();
    assert!(report.contains("Peak rectangles") && !report.contains(MARKUP));
    assert!(!report.contains("src=") && !report.contains("href=\"/"));
}

#[test]
fn a_form_that_is_sent_twice_books_once_in_the_viewers_zone() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", 1));
    let form = "arrival=2998-01-01T09:00&deadline=2998-01-02T09:00&nonce=1&book=true";
    for _ in 0..2 {
        let reply =
            server.form("/pipeline?name=etl", &[("cookie", "skyline_zone=Asia/Tokyo")], form);
        assert_eq!(reply.status(), 303, "{}", reply.body());
    }
    let booked = server.get("reservations")["items"].take();
    assert_eq!(crate::harness::each(&booked, "arrival"), json!(["2998-01-01T00:00:00Z"]));
}
