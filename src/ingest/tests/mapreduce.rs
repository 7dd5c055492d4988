//! What Hadoop 3.4.1 logged of jobs that succeeded, ran out of memory and timed out.

use super::*;
use crate::model::{JvmMemory, MeasuredUse};

const SUCCEEDED: u32 = 2;
const HEAP_EXHAUSTED: u32 = 3;
const CONTAINER_KILLED: u32 = 4;

/// `settings` are lines of `key=value`, beside Hadoop 3's defaults.
fn job(number: u32, settings: &str) -> Job {
    let defaults = "mapreduce.job.heap.memory-mb.ratio=0.8\nmapreduce.map.memory.mb=-1";
    let property = |line: &str| {
        let (name, value) = line.split_once('=').unwrap();
        format!("<property><name>{name}</name><value>{value}</value></property>")
    };
    let properties: String = defaults.lines().chain(settings.lines()).map(property).collect();
    let conf = format!("<configuration>{properties}</configuration>");
    let id = format!("job_1798538719325_000{number}");
    let (history, conf_name) = (format!("{id}.jhist"), format!("{id}_conf.xml"));
    let log = fixture(&format!("mapreduce/{history}"));
    read_files(&[(&history, &log), (&conf_name, conf.as_bytes())], &ReadOptions::default())
        .clean()
        .remove(0)
}

fn used<'a>(job: &'a Job, role: &str) -> &'a MeasuredUse {
    job.attempts.last.used.iter().find(|used| used.role.as_deref() == Some(role)).unwrap()
}

fn map_jvm(job: &Job) -> Option<JvmMemory> {
    used(job, "map").jvm.clone()
}

#[test]
fn counters_give_each_kind_of_task_its_peak_and_cpu_time() {
    let job = job(SUCCEEDED, "");
    let measures = |role| (used(&job, role).peak_memory_mb, used(&job, role).cpu_ms);
    assert_eq!(measures("map"), (Some(165), Some(250)));
    assert_eq!(measures("reduce"), (Some(164), Some(160)));
    assert_eq!(measures("master"), (None, None));
    let JvmMemory { heap_mb, overhead_mb, peak_heap_mb, .. } = map_jvm(&job).unwrap();
    assert_eq!((heap_mb, overhead_mb, peak_heap_mb), (820, 204, Some(165)));
}

#[test]
fn a_full_heap_is_told_from_a_killed_container() {
    let signs = |job: Job| {
        assert_eq!(endings(&job), [(Status::Failed, Some(Cause::OutOfMemory))]);
        let jvm = map_jvm(&job).unwrap();
        (jvm.heap_mb, jvm.heap_exhausted, used(&job, "map").out_of_memory)
    };
    assert_eq!(signs(job(HEAP_EXHAUSTED, "mapreduce.map.memory.mb=300")), (240, true, false));
    let settings = "mapreduce.map.memory.mb=384\nmapreduce.map.java.opts=-Xmx380m";
    assert_eq!(signs(job(CONTAINER_KILLED, settings)), (380, false, true));
}

#[test]
fn a_heap_and_a_container_follow_from_each_other_as_in_hadoop() {
    for (settings, memory_mb, heap_mb) in [
        ("mapreduce.map.java.opts=-Xmx1g -Xmx2G", 2560, Some(2048)),
        ("mapred.child.java.opts=-Xmx409600k", 500, Some(400)),
        ("mapred.child.java.opts=-Xmx4g\nmapreduce.map.java.opts=-server", 1024, Some(820)),
        ("mapreduce.map.java.opts=${opts}", 1024, None),
        ("mapreduce.map.java.opts=-Xmx99999999999999t", 1024, None),
        ("mapreduce.map.java.opts=-Xmx2g\nmapreduce.map.memory.mb=1024", 1024, None),
    ] {
        let job = job(HEAP_EXHAUSTED, settings);
        let found = used(&job, "map").size.get(&Resource::Memory);
        let heap = map_jvm(&job).map(|jvm| jvm.heap_mb);
        assert_eq!((found, heap), (memory_mb, heap_mb), "{settings}");
    }
}

#[test]
fn java_options_are_kept_only_if_they_can_hold_no_secret() {
    let key = "mapreduce.map.java.opts";
    let harmless = "-Xmx600m -XX:+UseG1GC -XX:NewRatio=8 -Djava.net.preferIPv4Stack=true";
    assert_eq!(job(SUCCEEDED, &format!("{key}={harmless}")).launch[key], harmless);
    for secret in ["-Dpassword=swordfish", "-Dpin=1234", "-XX:OnError=swordfish"] {
        let job = job(SUCCEEDED, &format!("{key}={harmless} {secret}"));
        assert_eq!((job.launch.get(key), map_jvm(&job).unwrap().heap_mb), (None, 600));
    }
}

#[test]
fn the_resource_manager_tells_of_a_killed_master_and_of_a_lifetime() {
    let log = text("mapreduce/resourcemanager.log");
    let jobs = read_one(&log).clean();
    let named = |name: &str| jobs.iter().find(|job| job.name.as_deref() == Some(name)).unwrap();
    assert_eq!(endings(named("am")), [(Status::Failed, Some(Cause::OutOfMemory)); 2]);
    assert!(used(named("am"), "master").out_of_memory);
    assert_eq!(endings(named("timeout")), [(Status::Killed, Some(Cause::Timeout))]);
    assert_eq!(endings(named("pmem")), [(Status::Failed, None)]);

    // Until its summary, the log names only the reservation's own queue.
    let running = &read_one(&log[..log.find("appId=").unwrap()]).jobs[0];
    assert_eq!((&running.queue, named("overrun").queue.as_deref()), (&None, Some("root.batch")));
}
