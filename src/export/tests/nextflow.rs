use super::*;
use crate::model::time::MINUTE;
use crate::model::{Attempt, Job, MeasuredUse, Span, Status};
use crate::sizing::{ContainerAdvice, ContainerSize, StepAdvice};

/// A task that had four CPUs and an hour.
fn task(memory_mb: u64) -> Job {
    let size = Resources::new(memory_mb, 4000);
    let used = vec![MeasuredUse { size: size.clone(), ..MeasuredUse::default() }];
    let job = Job {
        source: String::from("nextflow").into(),
        attempts: Attempt { used, time_limit_ms: Some(HOUR), ..Attempt::default() }.into(),
        launch: [("cpus".into(), "4".into())].into(),
        ..Job::default()
    };
    job.holding([Span { when: 0..MINUTE, size, count: 1 }]).unwrap()
}

/// A process that asks for 8192 MB, and is advised 500 MB, 1.2 CPUs and ten minutes.
fn process(name: &str) -> StepAdvice {
    let size = |memory_mb, vcores, time_ms| ContainerSize {
        memory_mb: Some(memory_mb),
        vcores: Some(vcores),
        time_ms: Some(time_ms),
        ..ContainerSize::default()
    };
    let mut advice = ContainerAdvice {
        requested: size(8192, 4.0, HOUR),
        recommended: size(500, 1.2, 10 * MINUTE),
        ..ContainerAdvice::default()
    };
    advice.evidence.measured_runs = 1;
    StepAdvice { name: name.into(), runs: vec![vec![task(8192)]], containers: vec![advice] }
}

fn translate(steps: Vec<StepAdvice>, right_size: bool) -> Result<Translation, InvalidInput> {
    export_steps("nextflow", steps, right_size)
}

#[test]
fn a_ladder_climbs_to_what_the_process_had_and_only_then_past_it() {
    let found = translate(vec![process("RNA:ALIGN")], true).unwrap();
    assert_eq!(
        found.text,
        "process {
    withName: 'RNA:ALIGN' {
        memory = { task.attempt == 1 ? 500.MB : task.attempt == 2 ? 1000.MB : task.attempt == 3 ? 8192.MB : 16384.MB }
        time = { task.attempt == 1 ? 10.min : task.attempt == 2 ? 20.min : task.attempt == 3 ? 60.min : 120.min }
        cpus = 2
        errorStrategy = { task.attempt <= 3 ? 'retry' : 'terminate' }
        maxRetries = 3
    }
}"
    );
    assert_eq!(found.settings[0].present.as_deref(), Some("8192 MB"));
}

#[test]
fn without_right_sizing_only_a_kill_changes_a_process() {
    let mut killed = process("BIG");
    killed.containers[0].evidence.memory_kills = 1;
    killed.containers[0].recommended.memory_mb = Some(12_000);
    assert_eq!(
        translate(vec![process("FINE"), killed], false).unwrap().text,
        "process {
    withName: 'BIG' {
        memory = { task.attempt == 1 ? 12000.MB : 24000.MB }
    }
}"
    );
}

#[test]
fn a_failure_that_was_ignored_is_still_ignored() {
    let mut step = process("FLAKY");
    step.runs[0][0].attempts.last.status = Status::Failed;
    let unknown = translate(vec![step.clone()], true).unwrap();
    assert!(!unknown.text.contains("FLAKY") && unknown.losses[0].contains("error_action"));
    step.runs[0][0].launch.insert("error_action".into(), "IGNORE".into());
    assert!(translate(vec![step.clone()], true).unwrap().text.contains("'retry' : 'ignore'"));
    assert_eq!(memory_ladder(step), "500 MB, then 1000 MB, then 8192 MB");
}

fn memory_ladder(step: StepAdvice) -> String {
    translate(vec![step], true).unwrap().settings.remove(0).ours.unwrap()
}

/// A task that failed for no known cause at each of these sizes but the last.
fn retried(sizes: &[u64], status: Status) -> Job {
    let failed = |mb: &u64| Attempt { status: Status::Failed, ..task(*mb).attempts.last };
    let mut job = task(sizes[0]);
    job.attempts.earlier = sizes.iter().map(failed).collect();
    job.attempts.last = Attempt { status, ..job.attempts.earlier.pop().unwrap() };
    job.launch.insert("error_action".into(), "TERMINATE".into());
    job
}

#[test]
fn a_size_at_which_most_tasks_failed_is_not_offered_again() {
    let after = |newest: Vec<Job>| {
        let mut step = process("JAVA");
        step.runs.insert(0, newest);
        memory_ladder(step)
    };
    let needed_more = || retried(&[500, 1000], Status::Succeeded);
    let usual = "500 MB, then 1000 MB, then 8192 MB, then 16384 MB";
    assert_eq!(after(vec![needed_more(), task(500)]), usual);
    assert_eq!(
        after(vec![needed_more(), needed_more(), task(500)]),
        "1000 MB, then 2000 MB, then 8192 MB, then 16384 MB"
    );
    // A broken task says nothing about memory.
    assert_eq!(after(vec![retried(&[500, 1000, 8192, 16_384], Status::Failed)]), usual);
}

#[test]
fn a_tiny_task_keeps_room_for_what_runs_it() {
    let mut step = process("ECHO");
    step.containers[0].recommended.memory_mb = Some(32);
    assert!(memory_ladder(step).starts_with("256 MB, then 512 MB"));
}

#[test]
fn a_ladder_is_taller_where_the_trace_does_not_show_the_memory() {
    let mut step = StepAdvice { runs: vec![vec![task(0)]], ..process("A") };
    step.containers[0].requested.memory_mb = None;
    assert!(translate(vec![step.clone()], true).unwrap().losses[0].contains("add memory"));
    assert_eq!(memory_ladder(step), "500 MB, then 1000 MB, then 2000 MB, then 4000 MB");
}

#[test]
fn a_process_is_left_alone_if_a_selector_would_harm_it_or_another() {
    let mut dynamic = process("SORT");
    dynamic.runs[0].push(task(1024));
    let found = translate(vec![process("TRIM"), process("QC:TRIM"), dynamic], true).unwrap();
    assert_eq!(found.text.matches("withName").count(), 1);
    assert!(found.text.contains("'QC:TRIM'"));
    assert!(
        found.losses[0].contains("also match QC:TRIM") && found.losses[1].contains("each task")
    );
}

#[test]
fn a_name_stays_text_in_the_regular_expression_and_in_groovy() {
    let text = translate(vec![process("!a.*'\\é")], true).unwrap().text;
    assert!(text.contains(r"withName: '\\x{21}a\\x{2e}\\x{2a}\\x{27}\\x{5c}\\x{e9}' {"), "{text}");
}

#[test]
fn a_history_without_traces_is_refused() {
    let from_csv = StepAdvice { runs: vec![vec![Job::default()]], ..process("A") };
    assert!(translate(vec![from_csv], true).unwrap_err().to_string().contains("trace files"));
}

#[test]
fn savings_show_the_directives_that_change_or_say_that_the_export_will_not() {
    let line = line_to_change(vec![process("ALIGN"), process("SORT")]).unwrap();
    assert!(line.starts_with("ALIGN: memory = { task.attempt == 1 ? 500.MB : "), "{line}");
    assert!(line.contains("; cpus = 2") && line.ends_with(" (and 1 more)"), "{line}");

    let mut failing = process("NOTIFY");
    failing.runs[0][0].attempts.last.status = Status::Failed;
    let line = line_to_change(vec![failing]).unwrap();
    assert_eq!(line, "memory_mb=500,vcores=1.2 (by hand; its export says why)");
}
