use super::*;
use crate::model::{Job, Status};
use crate::sizing::{ContainerAdvice, ContainerSize, StepAdvice};

/// An application on YARN that ran with these settings, and had some executors in each run.
fn application(launch: &[&str], executors: &[u64]) -> StepAdvice {
    let settings = launch.iter().map(|pair| pair.split_once('=').unwrap());
    let launch = settings.map(|(name, value)| (format!("spark.{name}"), value.into())).collect();
    let mut job = Job { launch, ..Job::default() };
    job.note("cluster_manager", "yarn");
    let run = |count: &u64| {
        job.note("most_executors", &count.to_string());
        vec![job.clone()]
    };
    let runs = executors.iter().map(run).collect();
    StepAdvice { name: "etl".into(), runs, containers: Vec::new() }
}

/// Adds the advice for a role, as the heap and overhead that it had and that it should have.
fn advised(mut step: StepAdvice, role: &str, had: [u64; 2], should: [u64; 2]) -> StepAdvice {
    let size = |[heap, overhead]: [u64; 2]| ContainerSize {
        heap_mb: Some(heap),
        overhead_mb: Some(overhead).filter(|mb| *mb > 0),
        ..ContainerSize::default()
    };
    step.containers.push(ContainerAdvice {
        role: Some(role.into()),
        requested: size(had),
        recommended: size(should),
        ..ContainerAdvice::default()
    });
    step
}

fn translate(steps: Vec<StepAdvice>) -> Translation {
    export_steps("spark", steps, false).unwrap()
}

/// The settings that are written, without their prefix.
fn written(step: StepAdvice) -> String {
    translate(vec![step]).arguments.join(" ").replace("--conf spark.", "")
}

#[test]
fn the_jobs_own_split_of_memory_is_repeated_and_never_redone() {
    let launch = [
        "executor.memory=4g",
        "executor.memoryOverhead=4096",
        "executor.pyspark.memory=2g",
        "memory.offHeap.size=1g",
    ];
    // YARN's rounding gave it more room than it asked for.
    let step = advised(application(&launch, &[2]), "executor", [4096, 5000], [4096, 5000]);
    let found = translate(vec![advised(step, "driver", [1024, 384], [1024, 384])]);
    assert_eq!(
        found.arguments,
        ["--conf", "spark.executor.memory=4g", "--conf", "spark.executor.memoryOverhead=4096"]
    );
    let driver = found.settings.iter().find(|one| one.name == "spark.driver.memory").unwrap();
    assert_eq!((driver.present.as_deref(), &driver.ours), (Some("1024m by default"), &None));
}

#[test]
fn each_part_changes_alone_and_a_smaller_heap_takes_no_overhead_with_it() {
    let change = |launch: &[&str], had, should| {
        written(advised(application(launch, &[1]), "executor", had, should))
    };
    let own = ["executor.memory=20g"];
    assert_eq!(
        change(&own, [20_480, 2048], [3000, 2048]),
        "executor.memory=3000m executor.memoryOverhead=2048m"
    );
    assert_eq!(change(&own, [20_480, 2048], [30_000, 2048]), "executor.memory=30000m");
    assert_eq!(
        change(&own, [20_480, 2048], [20_480, 4096]),
        "executor.memory=20g executor.memoryOverhead=4096m"
    );
    assert_eq!(
        change(&["yarn.executor.memoryOverhead=500"], [1024, 500], [1024, 900]),
        "yarn.executor.memoryOverhead=900m"
    );
    // A standalone cluster has no overhead, and Spark does not start with a tiny heap.
    assert_eq!(change(&own, [20_480, 0], [100, 0]), "executor.memory=512m");
}

#[test]
fn a_number_of_executors_needs_evidence_and_never_ratchets_down() {
    let count = |launch: &[&str], executors: &[u64]| written(application(launch, executors));
    let dynamic = "dynamicAllocation.enabled=true";
    assert_eq!(count(&[dynamic], &[3, 9, 4]), "dynamicAllocation.maxExecutors=9");
    assert_eq!(count(&[dynamic], &[3, 9]), "");
    assert_eq!(
        count(&[dynamic, "dynamicAllocation.maxExecutors=9"], &[3, 3, 3]),
        "dynamicAllocation.maxExecutors=9"
    );
    // A full cluster gave it fewer than it starts with.
    assert_eq!(
        count(&[dynamic, "dynamicAllocation.initialExecutors=10"], &[3, 3, 3]),
        "dynamicAllocation.maxExecutors=10"
    );
    assert_eq!(count(&["executor.instances=8"], &[5, 5, 5]), "executor.instances=8");
    assert_eq!([count(&[], &[4, 4, 4]), count(&[], &[1, 1, 1])], ["executor.instances=4", ""]);

    let mut cut_short = application(&[dynamic], &[3, 3, 3]);
    cut_short.runs[1][0].attempts = Status::Failed.into();
    assert_eq!(written(cut_short), "");
}

#[test]
fn nothing_is_written_where_one_list_of_settings_could_harm_a_job() {
    let known = || application(&["executor.instances=8"], &[8]);
    let from_csv = StepAdvice { runs: vec![vec![Job::default()]], ..known() };
    let mut unlike = known();
    unlike.runs[0].append(&mut application(&["executor.instances=2"], &[2]).runs[0]);
    for (steps, why) in [
        (Vec::new(), "event logs"),
        (vec![from_csv], "event logs"),
        (vec![unlike], "differ"),
        (vec![known(), known()], "steps"),
    ] {
        let found = translate(steps);
        assert!(found.arguments.is_empty() && found.losses[0].contains(why), "{found:?}");
    }
}

#[test]
fn a_setting_from_a_log_reaches_no_shell_unless_it_is_a_plain_amount() {
    assert_eq!(written(application(&["executor.instances=$(reboot) 2"], &[2, 2, 2])), "");
}

#[test]
fn savings_show_only_the_settings_that_change() {
    let step = application(&["executor.memory=8g", "executor.memoryOverhead=1g"], &[4, 4, 4]);
    let mut step = advised(step, "executor", [8192, 1024], [8192, 512]);
    step.containers[0].recommended.memory_mb = Some(8704);
    step.containers[0].requested.memory_mb = Some(9216);
    assert_eq!(line_to_change(vec![step]).unwrap(), "--conf spark.executor.memoryOverhead=512m");
}
