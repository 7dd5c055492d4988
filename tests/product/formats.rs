//! Databases that released versions wrote. Every later version must open them whole.

use std::fs::File;

use serde_json::Value;

use crate::harness::{Server, Site, fixture, slots};

/// A later version may add fields, and nothing else.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, at: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().for_each(|(key, old)| assert_keeps(old, &new[key], &format!("{at}.{key}")));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_keeps(old, new, at));
        }
        _ => assert_eq!(old, new, "{at}"),
    }
}

fn open(format: u32, kind: &str) -> impl std::io::Read {
    let file = File::open(fixture(&format!("formats/database-{format}.{kind}.gz"))).unwrap();
    flate2::read::GzDecoder::new(file)
}

pub fn site_of_format(format: u32) -> Site {
    let site = Site::new();
    let mut database = File::create(site.path("skyline.db")).unwrap();
    std::io::copy(&mut open(format, "db"), &mut database).unwrap();
    site
}

/// Serves a released database, and checks that it gives the replies that were saved with it.
fn answers_as_it_did(format: u32) -> (Site, Server) {
    let site = site_of_format(format);
    let saved: Value = serde_json::from_reader(open(format, "json")).unwrap();
    site.write("cluster.toml", saved["config"].as_str().unwrap());
    let bearer = format!("Bearer {}", saved["token"].as_str().unwrap());
    site.write("skyline.db.token", &bearer["Bearer ".len()..]);
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
    std::fs::set_permissions(site.path("skyline.db.token"), private).unwrap();

    let server = site.serve(&[]);
    let replies = saved["replies"].as_object().unwrap();
    assert!(replies.len() > 10);
    for (route, old) in replies {
        assert_keeps(old, &server.send("GET", route, &[("authorization", &bearer)], b"").1, route);
    }
    (site, server)
}

/// Kills an upgrade at a seeded write, on Linux. Returns false if it had ended by then.
pub fn kill_during_upgrade(site: &Site, seed: u64) -> bool {
    std::fs::copy(site.path("skyline.db"), site.path("skyline.db.synced")).unwrap();
    let write = fastrand::Rng::with_seed(seed).u32(1..100).to_string();
    let mut command = site.command(&["rules"]);
    command.env("LD_PRELOAD", &*crate::power::SHIM).env("CUT_AT_WRITE", write);
    !command.output().unwrap().status.success()
}

fn number(site: &Site, query: &str) -> i64 {
    site.sqlite().query_row(query, [], |row| row.get(0)).unwrap()
}

#[test]
fn an_upgrade_that_stops_half_way_leaves_format_1_whole() {
    let site = site_of_format(1);
    // The migration has made tables and changed rows by the time that it trips over this.
    site.sqlite().execute_batch("ALTER TABLE tokens ADD COLUMN nodes TEXT").unwrap();
    assert!(site.error(&["pipelines"]).contains("duplicate column"));
    assert_eq!(number(&site, "PRAGMA user_version"), 1);
    assert_eq!(number(&site, "SELECT count(*) FROM sqlite_schema WHERE name = 'job_extras'"), 0);
    assert_eq!(number(&site, "SELECT count(definition -> 'sizing') FROM reservations"), 0);

    site.sqlite().execute_batch("ALTER TABLE tokens DROP COLUMN nodes").unwrap();
    let commands = [(); 4].map(|()| site.spawn(&["rules"]));
    assert_eq!(commands.map(|command| command.output().0), [0; 4], "they race to upgrade it");
    let migrations = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations")).unwrap();
    assert_eq!(number(&site, "PRAGMA user_version"), migrations.count() as i64);
}

#[test]
#[cfg(target_os = "linux")]
fn an_upgrade_that_loses_power_at_any_write_leaves_one_format_or_the_other_whole() {
    let cuts = std::env::var("SKYLINE_KILLS").map_or(8, |cuts| cuts.parse().unwrap());
    let whole = site_of_format(1);
    let (runs, newest) = (whole.json(&["runs"]), number(&whole, "PRAGMA user_version"));
    let mut left = std::collections::BTreeMap::<_, u32>::new();
    for seed in 0..cuts {
        let site = site_of_format(1);
        let was_cut = kill_during_upgrade(&site, seed);
        crate::power::cut(&site, seed);
        let format = number(&site, "PRAGMA user_version");
        assert!([1, newest].contains(&format), "seed {seed}");
        assert_eq!(number(&site, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
        assert_eq!(site.json(&["runs"]), runs, "seed {seed}");
        *left.entry(format).or_default() += u32::from(was_cut);
    }
    println!("the upgrades that were cut, by the format that they left: {left:?}");
    assert!(left[&1] > 0);
}

#[test]
fn an_upgrade_recovers_the_confidence_that_a_reservation_had_from_its_config() {
    let site = site_of_format(1);
    let as_if_configured =
        "UPDATE estimates SET settings = json_set(settings, '$.confidence', 0.999)";
    site.sqlite().execute_batch(as_if_configured).unwrap();
    site.json(&["rules"]);
    let confident = "SELECT count(*) FROM reservations
                     WHERE follows AND definition ->> '$.sizing.options.confidence' = 0.999";
    assert!(number(&site, confident) > 0);
}

#[test]
fn an_upgrade_recovers_it_for_a_reservation_that_does_not_follow_its_estimate() {
    let site = site_of_format(1);
    let as_if_fixed = "UPDATE estimates SET settings = json_set(settings, '$.confidence', 0.999);
        UPDATE reservations SET follows = 0, definition = json_set(definition, '$.follows', NULL)";
    site.sqlite().execute_batch(as_if_fixed).unwrap();
    site.json(&["reservations"]);
    let confident = "SELECT count(*) FROM reservations WHERE definition ->> '$.sizing.options.confidence' = 0.999";
    assert!(number(&site, confident) > 0);
}

#[test]
fn an_upgrade_keeps_the_dates_of_cron_lines_and_zones_that_are_now_read_differently() {
    let site = site_of_format(1);
    let as_typed = "UPDATE reservations SET definition = json_replace(definition,
                        '$.timing.repeats.cron', '0 2 */2 * 1', '$.timing.repeats.timezone', 'UTC1')";
    site.sqlite().execute_batch(as_typed).unwrap();
    site.json(&["rules"]);
    let respelled = "SELECT count(*) FROM reservations
                     WHERE definition ->> '$.timing.repeats.cron' = '0 2 1-31/2 * 1'";
    assert!(number(&site, respelled) > 0);
}

#[test]
fn a_database_of_format_7_answers_as_it_did_and_goes_on() {
    let (site, server) = answers_as_it_did(7);
    assert_eq!(site.json(&["import", &fixture("nightly.csv")])["added"], 0);
    assert_eq!(site.json(&["finish", "5"])["state"], "succeeded");
    assert_eq!(server.delete("reservations/5"), 204);
}

#[test]
fn a_database_of_format_1_answers_as_it_did_and_goes_on() {
    let (site, server) = answers_as_it_did(1);
    // Its logs now yield more, such as peaks, but no job is doubled, moved or changed.
    let import = || site.json(&["import", &fixture("logs"), &fixture("spark/events")]);
    let mut before = site.json(&["runs"]);
    let runs = before.as_array_mut().unwrap().iter_mut();
    for job in runs.flat_map(|run| run["jobs"].as_array_mut().unwrap()) {
        let job = job.as_object_mut().unwrap();
        job.remove("grouped_by");
        job.retain(|key, value| key != "peak_memory_mb" || !value.is_null());
    }
    assert_eq!(import()["added"], 0);
    assert_keeps(&before, &site.json(&["runs"]), "runs");
    assert_eq!(import()["updated"], 0);
    assert_eq!(site.json(&["finish", "3"])["state"], "succeeded");
    let next =
        server.create("applications", &serde_json::json!({"name": "x", "requests": slots(1)}));
    assert_eq!(next, 5);
    assert_eq!(server.delete("reservations/2"), 204);
}
