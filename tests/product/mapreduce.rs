//! `skyline export mapreduce`, from histories that Hadoop wrote.

use serde_json::{Value, json};

use crate::harness::{Site, each, fixture};

/// Each has the name that its job was given, and a number.
const SUCCEEDED: (&str, u32) = ("overrun", 2);
const HEAP_EXHAUSTED: (&str, u32) = ("heap", 3);
const CONTAINER_KILLED: (&str, u32) = ("pmem", 4);

/// Imports a job's history with a conf of these settings, and exports its pipeline.
fn export((pipeline, number): (&str, u32), settings: &[&str], flags: &[&str]) -> Value {
    let (site, id) = (Site::new(), format!("job_1798538719325_000{number}"));
    let history = std::fs::read(fixture(&format!("mapreduce/{id}.jhist"))).unwrap();
    site.write(&format!("done/{id}.jhist"), history);
    let defaults = ["mapreduce.job.heap.memory-mb.ratio=0.8", "mapreduce.map.cpu.vcores=1"];
    let property = |setting: &&str| {
        let (name, value) = setting.split_once('=').unwrap();
        format!("<property><name>{name}</name><value>{value}</value></property>")
    };
    let properties: String = defaults.iter().chain(settings).map(property).collect();
    site.write(
        &format!("done/{id}_conf.xml"),
        format!("<configuration>{properties}</configuration>"),
    );
    site.text(&["import", "done"]);
    let [export, for_yarn] = ["mapreduce", "yarn"]
        .map(|target| site.json(&[&["export", target, pipeline], flags].concat()));
    assert_eq!(export["arguments"], for_yarn["arguments"]);
    export
}

fn for_maps(export: &Value) -> Vec<&str> {
    let all = export["arguments"].as_array().unwrap().iter().map(|one| one.as_str().unwrap());
    all.filter_map(|argument| argument.strip_prefix("-Dmapreduce.map.")).collect()
}

#[test]
fn a_job_that_works_is_shown_and_left_alone() {
    let export = export(SUCCEEDED, &["mapreduce.map.java.opts=-Xmx900m"], &[]);
    assert_eq!((&export["arguments"], &export["enforced"]), (&json!([]), &json!(false)));
    let present = each(&export["settings"], "present");
    assert_eq!(present.as_array().unwrap()[..4], ["1024", "-Xmx900m", "1024", "-Xmx820m"]);
}

#[test]
fn a_kill_raises_the_part_that_ran_out_and_keeps_the_other_options() {
    let settings = ["mapreduce.map.memory.mb=384", "mapreduce.map.java.opts=-Xmx256m -XX:+UseG1GC"];
    let heap = export(HEAP_EXHAUSTED, &settings, &[]);
    assert_eq!(for_maps(&heap), ["memory.mb=640", "java.opts=-XX:+UseG1GC -Xmx512m"]);
    let line = "-Dmapreduce.map.memory.mb=640 -Dmapreduce.map.java.opts='-XX:+UseG1GC -Xmx512m'";
    assert_eq!(heap["text"], line);
    let container = export(CONTAINER_KILLED, &settings, &[]);
    assert_eq!(for_maps(&container), ["memory.mb=512", "java.opts=-XX:+UseG1GC -Xmx256m"]);
}

#[test]
fn a_raise_stops_at_the_most_that_yarn_allocates() {
    let settings = ["mapreduce.map.memory.mb=5120", "yarn.scheduler.maximum-allocation-mb=8192"];
    let export = export(HEAP_EXHAUSTED, &settings, &[]);
    assert_eq!(for_maps(&export), ["memory.mb=8192", "java.opts=-Xmx7168m"]);
    assert!(export["losses"].to_string().contains("from 9216 MB"), "{export}");
}

#[test]
fn options_that_were_not_kept_are_never_replaced() {
    let settings = ["mapreduce.map.memory.mb=384", "mapreduce.map.java.opts=-Xmx256m -Dkey=secret"];
    let export = export(HEAP_EXHAUSTED, &settings, &[]);
    assert_eq!(for_maps(&export), ["memory.mb=640"]);
    assert!(export["losses"].to_string().contains("a heap of 512 MB"), "{export}");
}

#[test]
fn a_heap_stays_in_a_container_that_stays_and_its_other_options_can_hold_it_there() {
    let right_sized = |options: &str| {
        export(SUCCEEDED, &[&format!("mapreduce.map.java.opts={options}")], &["--right-size"])
    };
    let same = ["memory.mb=1024", "java.opts=-Xmx1000m"];
    assert_eq!(for_maps(&right_sized("-Xmx1000m")), same);
    for (options, written) in [
        ("-Xms1000m -Xmx1000m", &["memory.mb=1024", "java.opts=-Xms1000m -Xmx1000m"][..]),
        ("-Xmx1000m -Dkey=secret", &[]),
    ] {
        let export = right_sized(options);
        assert_eq!(for_maps(&export), written);
        assert!(export["losses"].to_string().contains("each map used at most 165 of 1024 MB"));
    }
}
