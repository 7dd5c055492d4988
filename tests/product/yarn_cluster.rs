//! MapReduce jobs on the real YARN of `tests/yarn.sh`, from their logs to their bookings.

use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::clusters::{apply, stdout};
use crate::harness::{Site, each};

/// The cluster, as our plan sees it.
pub const CLUSTER: &str = "[[nodes]]\nname = 'localhost'\n\
    resources = { memory_mb = 32768, vcores = 32 }\n\
    [queues.default]\ncapacity = 50\n[queues.batch]\ncapacity = 50\nreservable = true";

/// One test has it at a time, since each job starts several JVMs.
pub struct Hadoop {
    pub active: String,
    standby: String,
    folder: String,
    _turn: MutexGuard<'static, ()>,
}

/// Sends a request as root, and returns the status and the body as JSON or else null.
pub fn request(url: &str, route: &str, body: Option<&Value>) -> (u16, Value) {
    let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
    let agent = ureq::Agent::from(config.proxy(None).build());
    let url = format!("{url}/ws/v1/cluster/{route}");
    let mut reply = match body {
        Some(body) => agent
            .post(url)
            .query("user.name", "root")
            .header("accept", "application/json")
            .send_json(body),
        None => {
            agent.get(url).query("user.name", "root").header("accept", "application/json").call()
        }
    }
    .unwrap();
    (reply.status().as_u16(), reply.body_mut().read_json().unwrap_or_default())
}

#[track_caller]
fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < Duration::from_secs(300), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(250));
    }
}

impl Hadoop {
    pub fn get() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let [active, standby, folder] = ["YARN_ACTIVE", "YARN_STANDBY", "YARN_FOLDER"]
            .map(|name| std::env::var(name).expect("run this through tests/yarn.sh"));
        Self { active, standby, folder, _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) }
    }

    fn reply(&self, route: &str) -> Value {
        let (status, reply) = request(&self.active, route, None);
        assert_eq!(status, 200, "{route}: {reply}");
        reply
    }

    /// `options` is as a shell reads it.
    fn submit(&self, name: &str, options: &str) -> Child {
        let line = format!("exec \"$0\"/run-job -Dmapreduce.job.name={name} {options}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &line, &self.folder]).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().unwrap()
    }

    fn newest(&self, name: &str) -> Value {
        let mut listing = self.reply(&format!("apps?name={name}"));
        let all = listing["apps"]["app"].as_array_mut().map(std::mem::take).unwrap_or_default();
        all.into_iter().max_by_key(|app| app["startedTime"].as_i64()).unwrap_or_default()
    }

    /// Waits until the log has all of the job, and returns its final status.
    fn finish(&self, name: &str, mut client: Child) -> Value {
        wait_until("the client ends", || client.try_wait().unwrap().is_some());
        let summary =
            format!("appId={}", self.newest(name)["id"].as_str().expect("it was submitted"));
        wait_until("it is summarised", || self.log().contains(&summary));
        self.newest(name)["finalStatus"].take()
    }

    pub fn run(&self, name: &str, options: &str) -> Value {
        self.finish(name, self.submit(name, options))
    }

    fn log(&self) -> String {
        std::fs::read_to_string(format!("{}/resourcemanager.log", self.folder)).unwrap()
    }

    fn import(&self, site: &Site) {
        let [log, history] =
            ["resourcemanager.log", "history"].map(|name| format!("{}/{name}", self.folder));
        site.text(&["import", &log, &history]);
    }

    /// The memory that the scheduler lets a reservation's jobs have, once it has a share.
    fn usable_memory(&self, reservation: &str) -> Option<u64> {
        let reply = self.reply("scheduler");
        let child = |queue: &Value, name: &str| {
            let all = queue["queues"]["queue"].as_array()?;
            all.iter().find(|child| child["queueName"] == name).cloned()
        };
        let queue = child(&child(&reply["scheduler"]["schedulerInfo"], "batch")?, reservation)?;
        let partition = &queue["capacities"]["queueCapacitiesByPartition"][0];
        partition["effectiveMaxResource"]["memory"].as_u64().filter(|_| queue["capacity"] != 0.0)
    }

    fn update_node(&self) {
        let node = self.reply("nodes")["nodes"]["node"][0]["id"].take();
        let mut rmadmin = Command::new(format!("{}/rmadmin", self.folder));
        stdout(rmadmin.args(["-updateNodeResource", node.as_str().unwrap(), "32768", "32"]));
    }
}

/// For each container size in MB, how many a pipeline's newest job held for the longest time. YARN
/// may hand a master a spare one, which goes back at once.
fn shape(site: &Site, pipeline: &str) -> Vec<(u64, u64)> {
    let runs = site.json(&["runs", pipeline]);
    let newest = runs.as_array().unwrap().iter().max_by_key(|run| run["submit_ms"].as_i64());
    let usual = |held: &Value| {
        let points: Vec<(u64, u64)> = serde_json::from_value(held["counts"].clone()).unwrap();
        let steps = points.windows(2).filter(|pair| pair[0].1 > 0);
        let longest = steps.max_by_key(|pair| pair[1].0 - pair[0].0).unwrap();
        (held["size"]["memory_mb"].as_u64().unwrap(), longest[0].1)
    };
    newest.unwrap()["jobs"][0]["containers"].as_array().unwrap().iter().map(usual).collect()
}

fn ours(export: &Value, setting: &str) -> Value {
    let mut settings = export["settings"].as_array().unwrap().iter();
    settings.find(|one| one["name"] == setting).unwrap()["ours"].clone()
}

#[test]
#[ignore = "needs tests/yarn.sh"]
fn a_job_is_right_sized_booked_and_run_in_its_reservation() {
    let (hadoop, site) = (Hadoop::get(), Site::new());
    site.write("cluster.toml", CLUSTER);
    // It fails without its system property, and its reduce starts after both maps.
    let own = "-Dmapreduce.map.memory.mb=4096 -Dsample.property=needed -Dsample.seconds=10 \
               -Dmapreduce.map.java.opts='-Xmx3g -Dneeded=true' -Dsample.heap.mb=100 \
               -Dmapreduce.job.reduce.slowstart.completedmaps=1 -Dmapreduce.map.speculative=false";
    for _ in 0..3 {
        assert_eq!(hadoop.run("etl", own), "SUCCEEDED");
    }
    hadoop.import(&site);
    assert_eq!(shape(&site, "etl"), [(768, 1), (1024, 1), (4096, 2)]);
    let job = &site.json(&["runs", "etl"])[0]["jobs"][0];
    assert!(job["source"] == "yarn-rm" && job["peak_memory_mb"].as_u64() > Some(100), "{job}");
    assert_eq!(site.json(&["export", "mapreduce", "etl"])["arguments"], json!([]));
    let first = site.json(&["export", "mapreduce", "etl", "--right-size"]);
    let map_mb: u64 = ours(&first, "mapreduce.map.memory.mb").as_str().unwrap().parse().unwrap();
    assert!(map_mb <= 2048, "{first}");
    let savings = site.text(&["savings"]);
    assert!(savings.contains("-Dmapreduce.map.java.opts='-Dneeded=true -Xmx"), "{savings}");

    // The window is no longer than the job, so YARN has one place for it.
    let estimate = site.json(&["estimate", "etl", "--right-size"]);
    let length_ms = estimate["skyline"].as_array().unwrap().last().unwrap()["at_ms"].as_i64();
    let arrival = Timestamp::now().as_second() + 10;
    let [from, to] = [arrival, arrival + length_ms.unwrap() / 1000 + 1]
        .map(|second| Timestamp::from_second(second).unwrap().to_string());
    let booking = ["--arrival", &from, "--deadline", &to, "--queue", "batch", "--right-size"];
    site.text(&[&["reserve", "etl", "--config", "cluster.toml"], &booking[..]].concat());

    let target = ["yarn", &hadoop.standby, &hadoop.active, "--into", "batch"];
    let (status, made, changes) = apply(&site, &target);
    assert_eq!((status, made), (0, vec!["create".into()]), "{changes}");
    let reservation = changes[0]["id"].as_str().unwrap();
    let withheld = site.json(&["export", "mapreduce", "--reservation", "1"]);
    assert_eq!(withheld["arguments"], first["arguments"]);
    assert!(withheld["losses"].to_string().contains("-updateNodeResource"), "{withheld}");
    assert_eq!(apply(&site, &[&target[..], &["--nodes-are-updated"]].concat()).1, ["keep"]);

    wait_until("the reservation begins", || hadoop.usable_memory(reservation).is_some());
    let line = site.text(&["export", "mapreduce", "--reservation", "1"]);
    let client = hadoop.submit("etl", &format!("{own} {line}"));
    wait_until("it is accepted", || hadoop.newest("etl")["state"] == "ACCEPTED");
    assert_eq!(hadoop.usable_memory(reservation), Some(0), "Hadoop no longer needs the update");
    hadoop.update_node();
    assert_eq!(hadoop.finish("etl", client), "SUCCEEDED");
    assert!(hadoop.log().contains(&format!("in queue: {reservation}")), "{line}");

    hadoop.import(&site);
    let mut expected = vec![(768, 1), (1024, 1), (map_mb, 2)];
    expected.sort_unstable();
    assert_eq!(shape(&site, "etl"), expected);
    let second = site.json(&["export", "mapreduce", "etl", "--right-size"]);
    assert_eq!(second["arguments"], first["arguments"]);
    assert_eq!(each(&site.json(&["runs", "etl"]), "status"), json!(vec!["succeeded"; 4]));
}

#[test]
#[ignore = "needs tests/yarn.sh"]
fn a_job_that_ran_out_of_heap_succeeds_with_our_options() {
    let (hadoop, site) = (Hadoop::get(), Site::new());
    let own = "-Dmapreduce.map.memory.mb=512 -Dmapreduce.map.java.opts=-Xmx256m -Dsample.maps=1 \
               -Dsample.heap.mb=260 -Dmapreduce.map.maxattempts=1 -Dmapreduce.job.reduces=0";
    assert_eq!(hadoop.run("hungry", own), "FAILED");
    hadoop.import(&site);
    let line = site.text(&["export", "mapreduce", "hungry"]);
    // The heap doubles, and the container is rounded up to a multiple of the size that YARN gave.
    assert_eq!(line, "-Dmapreduce.map.memory.mb=1024 -Dmapreduce.map.java.opts=-Xmx512m\n");
    assert_eq!(hadoop.run("hungry", &format!("{own} {line}")), "SUCCEEDED");
    hadoop.import(&site);
    assert_eq!(site.text(&["export", "mapreduce", "hungry"]), line);
}

#[test]
#[ignore = "needs tests/yarn.sh"]
fn bookings_are_made_from_now_moved_and_withdrawn_through_the_active_resource_manager() {
    let (hadoop, site) = (Hadoop::get(), Site::new());
    site.write("cluster.toml", CLUSTER);
    let book = |more: &[&str]| {
        let stage = "containers=2,duration=10m,memory_mb=1024,vcores=1";
        let what = ["reserve", "--config", "cluster.toml", "--queue", "batch", "--stage", stage];
        site.text(&[&what[..], more].concat())
    };
    book(&["--arrival", "2020-01-01T00:00:00Z", "--deadline", "1h"]);
    book(&["--arrival", "2h", "--deadline", "3h"]);
    let refusal = site.error(&["apply", "yarn", &hadoop.standby, "--into", "batch"]);
    assert!(refusal.contains(&format!("points to {}", hadoop.active)), "{refusal}");

    let target = ["yarn", &hadoop.standby, &hadoop.active, "--into", "batch"];
    let before = Timestamp::now().as_second();
    let (_, made, changes) = apply(&site, &target);
    assert_eq!(made, ["create"; 2], "{changes}");
    let start: Timestamp = changes[0]["start"].as_str().unwrap().parse().unwrap();
    assert!(start.as_second() >= before, "{changes}");
    assert_eq!(apply(&site, &target).1, ["keep"; 2]);
    book(&["--replace", "2", "--arrival", "4h", "--deadline", "5h"]);
    assert_eq!(apply(&site, &target).1, ["update", "keep"]);
    assert_eq!(apply(&site, &[&target[..], &["--withdraw"]].concat()).1, ["delete"; 2]);
    assert_eq!(apply(&site, &[&target[..], &["--withdraw"]].concat()).1, [""; 0]);
}
