//! What the console's pages say, without a browser.

use regex::Regex;
use serde_json::{Value, json};

use crate::harness::{CLUSTER, Server, Site, booking, each, eventually, fixture, history, slots};

const TOKYO: [(&str, &str); 1] = [("cookie", "skyline_zone=Asia/Tokyo")];
const ONCE: &str = "arrival=2998-01-01T09:00&deadline=2998-01-01T11:00";

fn with_etl(slots: u64) -> (Site, Server) {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(history("etl", slots));
    (site, server)
}

fn send(server: &Server, fields: &str) -> String {
    server.form("/pipeline?name=etl", &TOKYO, fields).into_body()
}

fn hourly(from: &str) -> Value {
    let stage = json!({"containers": 8, "resources": {"memory_mb": 1024, "vcores": 1}, "duration_ms": 3_000_000});
    json!({"name": "busy", "stages": [stage], "arrival": from, "repeat": {"every": "1h"}})
}

#[test]
fn a_form_that_is_sent_again_books_once_in_the_viewers_zone_until_that_is_cancelled() {
    let (_site, server) = with_etl(1);
    let book = || send(&server, &format!("{ONCE}&book=true"));
    book();
    assert!(book().contains("already booked") && send(&server, ONCE).contains("already booked"));
    let booked = || server.get("reservations")["items"].take();
    assert_eq!(each(&booked(), "arrival"), json!(["2998-01-01T00:00:00Z"]));

    let says_booked = |id| server.text(&format!("/plan?booked={id}")).contains("Booked on");
    assert!(says_booked(1) && !says_booked(999));
    server.delete("reservations/1");
    book();
    assert!(!says_booked(1) && each(&booked(), "id") == json!([2]));
}

#[test]
fn a_detected_schedule_is_booked_in_its_own_zone() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(std::fs::read(fixture("nightly.csv")).unwrap());
    site.write("cluster.toml", std::fs::read(fixture("cluster.toml")).unwrap());
    site.text(&["reload"]);
    let reply = server.form("/pipeline?name=report", &TOKYO, "when=schedule&due=15:00&book=true");
    assert_eq!(reply.status(), 303, "{}", reply.body());
    let repeat = server.get("reservations/1")["repeat"].take();
    assert_eq!((&repeat["timezone"], &repeat["by"]), (&json!("UTC"), &json!("06:00")));
}

#[test]
fn the_times_that_a_refusal_suggests_are_accepted() {
    let (_site, server) = with_etl(1);
    let stage = json!({"containers": 8, "resources": {"memory_mb": 1024, "vcores": 1}, "duration_ms": 7_212_345});
    let window = ["2998-01-01T00:00:00Z", "2998-01-01T02:00:12.345Z"];
    server.create(
        "reservations",
        &json!({"stages": [stage], "arrival": window[0], "deadline": window[1]}),
    );
    let refusal = send(&server, ONCE);
    let suggested =
        Regex::new(r"<time>1 Jan 2998, (\S+)</time> to <time>1 Jan 2998, (\S+)</time>").unwrap();
    let (_, [start, end]) = suggested.captures(&refusal).unwrap().extract();
    let fields = format!("arrival=2998-01-01T{start}&deadline=2998-01-01T{end}");
    assert!(send(&server, &fields).contains("It fits"));
}

#[test]
fn a_preview_names_the_nights_that_do_not_fit() {
    let (_site, server) = with_etl(1);
    let [start, end] = [48, 72].map(|hours| {
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours)).to_string()
    });
    server.create("maintenance", &json!({"start": start, "end": end, "reason": "new disks"}));
    let preview = send(&server, "when=cron&cron=0+2+*+*+*&due=2h");
    assert!(
        preview.contains("not every run fits") && preview.contains("during maintenance"),
        "{preview}"
    );
    let week = server.text("/plan?week=true");
    assert!(week.contains("new disks") && week.contains("All nodes"));
}

#[test]
fn a_reservation_whose_first_runs_have_no_room_is_shown_to_go_on_and_every_list_pages() {
    let (_site, server) = with_etl(1);
    let window = json!({"start": "2998-01-01T00:00:00Z", "end": "2998-01-02T01:00:00Z"});
    server.create("reservations", &hourly("2998-01-01T00:00:00Z"));
    server.create("maintenance", &window);
    eventually("it is repaired", || server.text("/metrics").contains("engine_repairing 0"));
    let page = server.text("/reservations/1");
    assert!(page.contains(">repeats<") && page.contains("Next page"), "{page}");
    let plan = server.text("/plan?day=2998-01-01&week=true");
    assert!(
        plan.contains("25 <span class=\"badge bad\">dropped") && plan.contains("143 <span"),
        "{plan}"
    );
    assert!(plan.contains("GiB from 1 Jan 2998, 07:00:00") && plan.contains(">5 more<"), "{plan}");
    assert!(page.contains("Export for the run of") && page.contains("2998-01-02T01:00"), "{page}");
    assert!(server.text("/").contains("25 bookings"));

    let refusal = server.form("/reservations/1/occurrences/1", &[], "skipped=false");
    assert!(refusal.status() == 409 && refusal.body().contains("To come"));
    let skipped = server.form("/reservations/1/occurrences/30?cursor=21", &[], "skipped=true");
    assert_eq!(skipped.headers()["location"], "/reservations/1?cursor=21#occurrences");
}

#[test]
fn a_run_in_progress_cannot_be_skipped_and_is_found_by_a_search() {
    let (_site, server) = with_etl(1);
    let stage = json!({"containers": 1, "resources": {"memory_mb": 1024, "vcores": 1}, "duration_ms": 600_000});
    let due = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1)).to_string();
    server.create("reservations", &json!({"stages": [stage], "deadline": due}));
    assert!(server.text("/reservations/1").contains(">Skip<"));
    server
        .create("applications", &json!({"name": "Rollup", "reservation": 1, "requests": slots(1)}));
    server.create("applications", &json!({"name": "other", "requests": slots(1)}));
    assert!(!server.text("/reservations/1").contains(">Skip<"));
    let found = server.text("/applications?search=rollu");
    assert!(found.contains("Rollup") && !found.contains(">other<"));
}

#[test]
fn a_run_in_progress_elsewhere_cannot_be_skipped_and_its_queue_is_not_swapped_silently() {
    let (_site, server) = with_etl(1);
    let now = jiff::Timestamp::now();
    let due = (now + jiff::SignedDuration::from_hours(3)).to_string();
    server.create("reservations", &json!({"pipeline": "etl", "deadline": due}));
    assert!(server.text("/reservations/1").contains(">Skip<"));
    let start = jiff::Timestamp::now().as_millisecond();
    server.upload(format!(
        "pipeline,run,start,end,memory_mb,vcores,status,queue\n\
         etl,now,{start},{},1024,1,incomplete,adhoc\n",
        start + 1
    ));
    assert!(!server.text("/reservations/1").contains(">Skip<"));
    assert!(server.text("/pipeline?name=etl").contains("queue adhoc, which cannot be booked"));
}

#[test]
fn a_booking_that_maintenance_cut_short_says_so() {
    let (_site, server) = with_etl(1);
    let window = json!({"start": "2998-01-01T00:40:00Z", "end": "2998-01-01T12:00:00Z"});
    server.create("maintenance", &window);
    let mut request = booking("etl", "2998-01-01T00:00:00Z", "2998-01-01T02:00:00Z");
    request["or_less"] = true.into();
    server.create("reservations", &request);
    let why = "Only the first 30m of the 1h that it needs has room, with maintenance in its window";
    assert!(server.text("/plan").contains(why));
}

#[test]
fn only_active_nodes_count_as_allocated() {
    let (site, server) = with_etl(1);
    server.create("applications", &json!({"name": "x", "requests": slots(6)}));
    site.text(&["drain", "worker-1"]);
    assert!(server.text("/queues").contains("50%</strong><span>of the 4 GiB of the active nodes"));
}

#[test]
fn a_browser_gets_errors_as_pages_and_a_program_as_problems() {
    let (_site, server) = with_etl(1);
    for (path, status) in
        [("/nope", 404), ("/pipeline", 400), ("/reservations/abc", 404), ("/?sort=zz", 400)]
    {
        let page = server.page(path, &[("accept", "text/html,*/*")]);
        assert!(
            page.status() == status && page.body().contains("aria-label=\"Sections\""),
            "{path}"
        );
        assert_eq!(server.page(path, &[]).headers()["content-type"], "application/problem+json");
    }
    assert_eq!(
        server.page("/cluster", &[("accept", "text/html")]).headers()["location"],
        "/queues"
    );
    assert!(server.get("/cluster")["clusterInfo"].is_object());
    let ambiguous =
        b"pipeline,run,start,end,memory_mb,vcores\na,1,01/02/2024 10:00,01/02/2024 11:00,1,1\n";
    let refusal = server.request("POST", "/import", &[], ambiguous).unwrap().into_body();
    assert!(refusal.contains("“Date order”") && !refusal.contains("--date-order"), "{refusal}");
}

#[test]
fn a_reader_is_named_and_offered_no_change() {
    let site = Site::new();
    site.write("cluster.toml", format!("require_tokens = true\n{CLUSTER}"));
    site.write("etl.csv", history("etl", 1));
    let server = site.serve(&[]);
    site.text(&["import", "etl.csv"]);
    site.text(&["reserve", "etl", "--deadline", "1d"]);
    let bearer =
        format!("Bearer {}", site.text(&["tokens", "create", "viewer", "--role", "read"]).trim());
    for path in ["/pipeline?name=etl", "/plan?week=true", "/reservations/1", "/grouping", "/import"]
    {
        let page = server.page(path, &[("authorization", &bearer)]).into_body();
        assert!(page.contains("viewer (read)") && page.contains("Sign out"), "{path}");
        assert!(
            !page.contains("<button class=\"small")
                && !page.contains("primary\"")
                && !page.contains(">Cancel"),
            "{path}"
        );
    }
}

#[test]
fn regrouping_is_previewed_before_it_is_done() {
    let site = Site::new();
    let server = site.serve(&[]);
    server.upload(std::fs::read(fixture("batch/sacct.txt")).unwrap());
    let names = || each(&server.get("pipelines")["items"], "pipeline");
    let (before, rules) =
        (names(), serde_urlencoded::to_string([("rules", "^(?<pipeline>.)")]).unwrap());
    assert!(
        server.form("/grouping", &[], &rules).body().contains("would move") && names() == before
    );
    assert!(server.form("/grouping", &[], "rules=(%3Fkept").body().contains(">(?kept</textarea>"));
    server.form("/grouping", &[], &format!("{rules}&apply=true"));
    assert_ne!(names(), before);
}

#[test]
fn a_pipelines_page_has_a_line_for_each_step_and_can_use_the_recommended_sizes() {
    let site = Site::new();
    site.text(&["import", &fixture("nightly.csv")]);
    let server = site.serve(&[]);
    assert_eq!(server.text("/pipeline?name=sales").matches("memory_mb=").count(), 5);
    let asks_for_less = |path| server.text(path).contains("--mem=5952M");
    assert!(asks_for_less("/pipeline?name=report&right_size=true"));
    assert!(!asks_for_less("/pipeline?name=report"));
}

#[test]
fn the_form_starts_from_the_pipelines_deadline_and_a_later_one_is_warned_of() {
    let (site, server) = with_etl(1);
    site.text(&["import", &fixture("nightly.csv")]);
    site.text(&["deadline", "sales", "--by", "04:15"]);
    let page = server.page("/pipeline?name=sales", &TOKYO).into_body();
    assert!(page.contains(r#"name="due" value="13:15""#) && page.contains("T13:15:00"));
    assert!(page.contains("daily at 02:00 UTC (11:00 in Asia/Tokyo)"));
    assert!(page.contains("by 04:15 UTC (13:15 in Asia/Tokyo)"));

    site.text(&["deadline", "etl", "--cron", "0 0 * * *", "--by", "01:30"]);
    let warns = |fields| send(&server, fields).contains("own deadline of 1 Jan 2998, 10:30");
    assert!(warns(ONCE) && !warns("arrival=2998-01-01T09:00&deadline=2998-01-01T10:30"));
}

#[test]
fn a_refusal_does_not_name_the_preview_as_its_own_competitor() {
    let (_site, server) = with_etl(1);
    let refusal = send(&server, "when=cron&cron=*+*+*+*+*&due=2h&placement=earliest");
    assert!(refusal.contains("Its own occurrences overlap") && !refusal.contains("has that room"));
}
