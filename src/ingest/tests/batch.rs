//! sacct's JSON, PBS and Grid Engine.

use serde_json::{Value, json};

use super::*;

/// What every form of sacct's output must agree on.
fn essentials(job: &Job) -> impl PartialEq + std::fmt::Debug + use<> {
    let job = job.clone();
    (job.identity, job.name, job.attempts, job.submit_ms, job.start_ms, job.containers)
}

fn assert_reads_like_the_table(json: impl AsRef<[u8]>) {
    let read = |log: &[u8]| read_one(log).clean().iter().map(essentials).collect::<Vec<_>>();
    assert_eq!(read(json.as_ref()), read(&fixture("batch/sacct.txt")));
}

#[test]
fn sacct_json_of_every_version_reads_like_the_table() {
    /// Before 23.02, numbers are bare or null and a state is one word.
    fn make_old(value: &mut Value) {
        match value {
            Value::Object(keys) if keys.contains_key("set") => {
                *value = if keys["set"] == true { keys["number"].clone() } else { Value::Null };
            }
            Value::Object(keys) => keys.values_mut().for_each(make_old),
            Value::Array(words) if words.first().is_some_and(Value::is_string) => {
                *value = words[0].clone();
            }
            Value::Array(items) => items.iter_mut().for_each(make_old),
            Value::String(id) if id == "41.0" => *value = json!({"job_id": 41, "step_id": 0}),
            _ => {}
        }
    }
    let new = text("batch/sacct.json");
    let mut old: Value = serde_json::from_str(&new).unwrap();
    make_old(&mut old);
    assert_reads_like_the_table(&new);
    assert_reads_like_the_table(format!("{:#}", json!({"meta": {}, "jobs": old["jobs"]})));
    assert_reads_like_the_table(old["jobs"].to_string());
    let each_alone = old["jobs"].as_array().unwrap().iter().map(|job| json!({"jobs": [job]}));
    assert_reads_like_the_table(each_alone.map(|one| format!("{one}\n")).collect::<String>());
    assert_eq!(read_one(old.to_string()).clean(), read_one(&new).clean());
}

#[test]
fn a_requeue_flag_outranks_its_base_state_and_a_cut_list_keeps_its_jobs() {
    let log = text("batch/sacct.json").replace(r#"["PREEMPTED"]"#, r#"["PENDING", "REQUEUED"]"#);
    let outcome = read_one(&log[..log.find("tiles").unwrap()]);
    assert_eq!((outcome.jobs.len(), outcome.jobs[0].status()), (2, Status::Killed));
    assert!(outcome.skipped[0].starts_with("4: the file is cut off"), "{outcome:?}");
}

#[test]
fn a_table_in_local_time_and_json_are_the_same_jobs() {
    let table = text("batch/sacct.txt").replace("T0", "T1");
    let json = read_one(fixture("batch/sacct.json")).clean();
    for options in [in_zone("+10:00"), ReadOptions::default()] {
        let table = read_files(&[("log", table.as_bytes())], &options).clean();
        let jobs = joined(table.into_iter().chain(json.clone()));
        assert_eq!((jobs.len(), endings(&jobs[0]).len()), (2, 2));
        assert_eq!(jobs[0].submit_ms, json[0].submit_ms);
    }
}

#[test]
fn pbs_gives_sizes_reruns_arrays_and_causes() {
    let jobs = joined(read_one(fixture("batch/pbs")).clean());
    let [rerun, torque_task, too_big, running] = &jobs[..] else { panic!("{jobs:?}") };
    assert_eq!(endings(rerun), [(Status::Killed, None), (Status::Succeeded, None)]);
    assert_eq!(sizes(rerun), ["2 x 16 GiB, 8 vcores, 1 gpu"]);
    assert_eq!(mb_seconds(rerun), 32_768 * 1200);
    assert_eq!(rerun.launch["select"], "2:ncpus=8:mem=16gb:ngpus=1");

    assert_eq!(sizes(torque_task), ["2 x 4 GiB, 4 vcores"]);
    assert_eq!(endings(torque_task), [(Status::Killed, Some(Cause::Timeout))]);
    assert_eq!(torque_task.name.as_deref(), Some("two words"));
    assert_eq!(torque_task.details["array"], "62");
    assert_eq!(torque_task.start_ms - torque_task.submit_ms, 5000);

    assert_eq!(endings(too_big), [(Status::Failed, Some(Cause::OutOfMemory))]);
    assert_eq!(running.status(), Status::Incomplete);
}

#[test]
fn a_pbs_job_that_ends_in_the_next_days_file_is_one_job() {
    let log = text("batch/pbs");
    let whole = joined(read_one(&log).clean());
    for (at, _) in log.match_indices("\n03").skip(1) {
        let (first, second) = log.as_bytes().split_at(at);
        for files in [[("a", first), ("b", second)], [("b", second), ("a", first)]] {
            assert_eq!(joined(read_files(&files, &ReadOptions::default()).clean()), whole);
        }
    }
}

#[test]
fn grid_engine_gives_sizes_reruns_arrays_and_causes() {
    let log = text("batch/grid-engine");
    let jobs = joined(read_one(&log).clean());
    let [rerun, parallel, task] = &jobs[..] else { panic!("{jobs:?}") };
    assert_eq!(endings(rerun), [(Status::Killed, None), (Status::Succeeded, None)]);
    assert_eq!(sizes(rerun), ["1 x 16 GiB, 4 vcores"]);
    assert_eq!(launch(rerun), ["h_rt=3600", "h_vmem=4G", "pe=smp 4"]);

    assert_eq!(mb_seconds(parallel), 8 * 1908 * 601);
    assert_eq!(endings(parallel), [(Status::Killed, Some(Cause::Timeout))]);

    assert_eq!((&*task.id, &*task.details["array"]), ("53.2", "53"));
    assert_eq!(endings(task), [(Status::Failed, Some(Cause::OutOfMemory))]);

    let in_millis = regex::Regex::new(r"\b17\d{8}\b").unwrap().replace_all(&log, "${0}000");
    assert_eq!(joined(read_one(&*in_millis).clean()), jobs);
}

/// The peak memory, CPU seconds and time limit in seconds of a log's only job.
fn measured(log: &str) -> (Option<u64>, Option<u64>, Option<i64>) {
    let job = read_one(log).clean().remove(0);
    let attempt = &job.attempts.last;
    let cpu_ms = attempt.used.iter().filter_map(|used| used.cpu_ms).reduce(|a, b| a + b);
    let limit = attempt.time_limit_ms.map(|ms| ms / SECOND);
    (job.attempts.peak_memory_mb(), cpu_ms.map(|ms| ms / 1000), limit)
}

#[test]
fn pbs_gives_a_peak_only_where_it_is_one_nodes_and_was_sampled() {
    let record = |hosts: &str, request: &str, seconds: i64, mem: &str| {
        measured(&format!(
            "03/22/2026 03:00:00;E;7.head;start=1774144800 end={} exec_host={hosts} Exit_status=0 \
             Resource_List.{request} Resource_List.walltime=02:00:00 resources_used.cput=100:00:30 \
             resources_used.mem={mem} resources_used.vmem=5gb",
            1_774_144_800 + seconds
        ))
    };
    let with_peak = |peak| (peak, Some(360_030), Some(7200));
    assert_eq!(record("a/0*4", "mem=16gb", 600, "2097152kb"), with_peak(Some(2048)));
    assert_eq!(record("a/0*4", "vmem=16gb", 600, "2097152kb"), with_peak(Some(5120)));
    assert_eq!(record("a/0*4+b/0*4", "ngpus=3", 600, "2097152kb"), with_peak(None));
    assert_eq!(record("a/0*4", "mem=16gb", 5, "900kb"), with_peak(None));
    assert_eq!(record("a/0*4", "mem=16gb", 600, "0kb"), with_peak(None));
}

#[test]
fn grid_engines_peak_is_of_the_kind_of_memory_that_was_requested() {
    let log = text("batch/grid-engine");
    let four_slots = log.lines().nth(3).unwrap();
    assert_eq!(measured(four_slots), (Some(954), Some(1), Some(3600)));
    let mut brief: Vec<_> = four_slots.split(':').collect();
    brief[10] = brief[9];
    assert_eq!(measured(&brief.join(":")).0, None);
    // The resident size is only that of its largest process.
    let resident = four_slots.replace("h_vmem", "mem_free");
    assert_eq!(measured(&resident).0, None);
    assert_eq!(measured(&resident.replace(":smp:4:", ":NONE:1:")).0, Some(9));
    assert_eq!(measured(&four_slots.replace(":smp:", ":mpi:")), (None, None, Some(3600)));

    // A site that accounts for what was reserved has measured nothing, and shows no kill.
    let reserved =
        four_slots.replace("1000000000.0", "17179869184.0").replace(":0:0:600:", ":0:1:600:");
    assert_eq!(measured(&reserved), (None, None, Some(3600)));
    assert_eq!(endings(&read_one(reserved).clean()[0]), [(Status::Failed, None)]);
}

#[test]
fn swf_has_means_for_each_processor() {
    let line = |seconds, cpu, kb, status| {
        format!("1 100 20 {seconds} 4 {cpu} {kb} 4 600 2097152 {status} 7 1 -1 1 -1 -1 -1")
    };
    assert_eq!(measured(&line(300, 250, 524_288, 1)), (Some(512), Some(1000), Some(600)));
    assert_eq!(measured(&line(300, -1, 0, 1)), (None, None, Some(600)));
    let cause = |seconds, status| endings(&read_one(line(seconds, -1, -1, status)).clean()[0])[0].1;
    assert_eq!([cause(605, 0), cause(300, 0), cause(605, 1)], [Some(Cause::Timeout), None, None]);
}
