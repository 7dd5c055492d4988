use super::*;
use crate::export::slurm::{Partition, SlurmLimits, SlurmReservation};
use crate::model::time::{Duration, MINUTE};
use crate::model::{Job, Source, Span};
use crate::sizing::{ContainerAdvice, ContainerSize, StepAdvice};
use crate::testing::{shape, slots};

/// A step that ran in Slurm on nodes of 8 CPUs and 16 GB, with a limit of an hour, and for which
/// nothing is recommended to change. `launch` is a list of `NAME=VALUE`.
fn step(nodes: u64, launch: &str) -> StepAdvice {
    let pairs = launch.split_whitespace().filter_map(|pair| pair.split_once('='));
    let mut job = Job {
        id: "7".into(),
        name: Some("etl".into()),
        source: Source::new("sacct"),
        launch: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
        ..Job::default()
    };
    job.note("script", "etl.sh");
    let held = Span { when: 0..MINUTE, size: Resources::new(16_384, 8000), count: nodes };
    let requested = ContainerSize {
        memory_mb: Some(16_384),
        vcores: Some(8.0),
        time_ms: Some(HOUR),
        ..ContainerSize::default()
    };
    let advice =
        ContainerAdvice { recommended: requested.clone(), requested, ..ContainerAdvice::default() };
    let runs = vec![vec![job.holding([held]).unwrap()]; 2];
    StepAdvice { name: "etl".into(), runs, containers: vec![advice] }
}

fn advised(mut step: StepAdvice, memory_mb: u64, vcores: f64) -> StepAdvice {
    let recommended = &mut step.containers[0].recommended;
    (recommended.memory_mb, recommended.vcores) = (Some(memory_mb), Some(vcores));
    step
}

fn each_job(mut step: StepAdvice, change: impl Fn(&mut Job)) -> StepAdvice {
    step.runs.iter_mut().flatten().for_each(change);
    step
}

fn target() -> Target {
    clap::ValueEnum::from_str("slurm", false).unwrap()
}

fn translate(circumstances: Circumstances) -> Translation {
    let unbooked = Subject { slot: None, ..subject(shape(&[(60, 8)]), vec![slots(8)]) };
    target().export(&unbooked, circumstances).unwrap().translation
}

fn sbatch(step: StepAdvice) -> Translation {
    target().advise(step, false).unwrap()
}

/// Its options, apart from the name and the time limit.
fn options(step: StepAdvice) -> String {
    let mut all = sbatch(step).arguments;
    all.retain(|option| !option.starts_with("--job-name=") && !option.starts_with("--time="));
    all.join(" ")
}

#[test]
fn a_shape_is_repeated_from_the_command_line_and_never_worked_out() {
    let from_script = sbatch(step(2, "NTasks=16 ReqCPUS=16 ReqNodes=2 ReqMem=32G"));
    assert_eq!(from_script.text, "sbatch --job-name=etl --time=60 job.sh");
    let given =
        "--nodes=2 --ntasks=16 --mem=16G --gres=gpu:1 --exclusive= --partition=gpu --wrap=x";
    assert_eq!(
        options(step(2, given)),
        "--nodes=2 --ntasks=16 --mem=16G --gres=gpu:1 --exclusive --partition=gpu"
    );
}

#[test]
fn a_name_or_an_array_that_varies_is_left_to_the_user() {
    assert_eq!(options(step(1, "--array=0-9")), "--array=0-9");
    let mut varied = step(1, "--array=0-9");
    varied.runs[0] = step(1, "--array=3,7").runs.remove(0);
    varied.runs[0][0].name = Some("etl-0302".into());
    let found = sbatch(varied);
    assert_eq!(found.arguments, ["--time=60"]);
    assert!(found.losses.concat().contains("--array varies"));
}

#[test]
fn memory_is_written_in_the_way_that_the_job_asks_for_it() {
    for (launch, expected) in [
        ("MinMemoryNode=16384", "--mem=4096M"),
        ("MinMemoryCPU=2048", "--mem-per-cpu=512M"),
        // With --hint=nomultithread, memory is counted on half of the allocated CPUs.
        ("MinMemoryCPU=4096 --mem-per-cpu=4G", "--mem-per-cpu=1024M"),
        ("MemPerTres=8192 --mem-per-gpu=8G", "--mem-per-gpu=2048M"),
        ("MinMemoryNode=0 --mem=0", "--mem=0"),
        ("MinMemoryNode=16384 --exclusive=", "--exclusive"),
        ("MinMemoryNode=16384 StepMemory=own", ""),
        // The script or the partition gave it the whole node.
        ("MinMemoryNode=16384 ReqCPUS=1", ""),
        ("MinMemoryNode=16384 ReqCPUS=1.0", ""),
    ] {
        assert_eq!(options(advised(step(1, launch), 4096, 8.0)), expected, "{launch}");
    }
    let unknown = sbatch(advised(step(1, ""), 4096, 8.0));
    assert!(unknown.text.contains("--mem=4096M"));
    assert!(unknown.losses.concat().contains("--mem-per-cpu=512M instead"));
    assert_eq!(options(advised(step(1, "StepMemory=own"), 32_768, 8.0)), "--mem=32768M");
}

#[test]
fn unknown_memory_and_a_heterogeneous_jobs_are_not_written() {
    let mut unknown = advised(step(1, ""), 4096, 8.0);
    unknown.containers[0].requested.memory_mb = None;
    assert_eq!(options(unknown), "");
    let parts = each_job(step(1, ""), |job| job.id = "7+0".into());
    assert_eq!(options(advised(parts, 4096, 8.0)), "");
}

#[test]
fn a_raise_is_kept_where_the_log_cannot_show_that_the_script_has_it() {
    let mut raised = step(1, "MinMemoryNode=16384");
    raised.containers[0].evidence.memory_kills = 1;
    assert_eq!(options(raised.clone()), "");
    assert_eq!(options(each_job(raised, |job| job.details.clear())), "--mem=16384M");
}

#[test]
fn cpus_are_lowered_only_when_they_are_threads_and_take_no_memory_with_them() {
    let threads = step(1, "--cpus-per-task=8 ReqCPUS=8 MinMemoryCPU=2048");
    assert_eq!(options(advised(threads, 16_384, 2.0)), "--cpus-per-task=2 --mem-per-cpu=8192M");
    let one_task = step(1, "NumTasks=1 ReqCPUS=8 MinMemoryNode=16384");
    assert_eq!(options(advised(one_task, 16_384, 2.0)), "--cpus-per-task=2 --mem=16384M");

    let perhaps_by_cpu = sbatch(advised(step(1, "NumTasks=1 ReqCPUS=8"), 4096, 2.0));
    assert!(perhaps_by_cpu.losses.concat().contains("--mem-per-cpu=2048M instead"));

    for launch in ["ReqCPUS=8", "ReqCPUS=8 NumTasks=8", "ReqCPUS=7 NumTasks=1"] {
        let mut perhaps_tasks = step(1, launch);
        perhaps_tasks.containers[0].used.vcores = Some(1.2);
        let found = target().advise(perhaps_tasks, true).unwrap();
        assert!(found.losses[0].contains("2 of its 8"));
        assert_eq!(options(advised(step(1, launch), 16_384, 2.0)), "");
    }
}

#[test]
fn a_time_limit_is_lowered_only_when_right_sizing() {
    let limits = |launch, had| {
        let mut quick = step(1, launch);
        quick.containers[0].requested.time_ms = had;
        quick.containers[0].recommended.time_ms = Some(10 * MINUTE);
        [false, true].map(|right_size| {
            let found = target().advise(quick.clone(), right_size).unwrap();
            found.arguments[1..].concat()
        })
    };
    assert_eq!(limits("Timelimit=01:00:00", Some(HOUR)), ["--time=60", "--time=10"]);
    assert_eq!(limits("Timelimit=UNLIMITED", None), ["", "--time=10"]);
    assert_eq!(limits("", None), ["--time=10", "--time=10"]);
}

#[test]
fn a_raised_time_limit_stays_within_the_partitions() {
    let mut slow = step(1, "");
    slow.containers[0].used.time_ms = Some(HOUR);
    slow.containers[0].recommended.time_ms = Some(2 * HOUR);
    (slow.containers[0].evidence.timeouts, slow.containers[0].evidence.runs) = (1, 5);
    let raised = sbatch(slow.clone());
    let shown = raised.settings.iter().find(|setting| setting.name == "--time").unwrap().cells();
    let past = "Slurm kills the job; 0 of 5 recent runs took longer than ours; \
                the longest run took 1h; 1 timed out";
    assert_eq!(shown[1..], ["60", "120", past]);
    assert!(raised.losses.concat().contains("MaxTime"));

    let slurm = SlurmLimits { max_time: Some(Duration(90 * MINUTE)), ..SlurmLimits::default() };
    let held =
        translate(Circumstances { steps: vec![slow.clone()], slurm, ..Circumstances::default() });
    assert!(held.text.contains("--time=90 "));
    let at_limit =
        each_job(slow, |job| _ = job.launch.insert("Timelimit".into(), "Partition_Limit".into()));
    assert!(!sbatch(at_limit).text.contains("--time"));
}

#[test]
fn each_step_has_its_own_line_and_none_has_anothers_arguments() {
    let named = |name: &str, step| StepAdvice {
        name: name.into(),
        ..each_job(step, |job| job.name = Some(name.into()))
    };
    let steps = vec![named("align", step(2, "--nodes=2")), named("sum up", step(1, ""))];
    let found = translate(Circumstances { steps, ..Circumstances::default() });
    assert_eq!(
        found.text,
        "sbatch --job-name=align --nodes=2 --time=60 ./align.sh\n\
         sbatch --job-name='sum up' --time=60 ./sum_up.sh"
    );
    assert!(found.arguments.is_empty() && found.settings.iter().all(|one| one.step.is_some()));
}

#[test]
fn a_history_from_elsewhere_gives_no_shape() {
    let from_csv = |nodes| each_job(step(nodes, "--nodes=2"), |job| job.source = Source::default());
    assert_eq!(options(advised(from_csv(3), 4096, 8.0)), "");
    assert_eq!(options(advised(from_csv(1), 4096, 8.0)), "--mem=4096M");
}

#[test]
fn slurm_gets_a_rectangle_and_is_told_what_that_costs() {
    let falling = subject(shape(&[(60, 6), (121, 2)]), vec![slots(2)]);
    let partition = Some("cpu".into());
    let found = export(&Subject { job_nodes: Some(3), partition, ..falling }, "slurm");
    assert_eq!(
        found.text,
        "TZ=UTC scontrol create reservation ReservationName=r StartTime=2030-01-31T02:00:00 \
         EndTime=2030-01-31T02:03:01 PartitionName=cpu NodeCnt=3 CoreCnt=6 \
         Flags='FLEX,NO_HOLD_JOBS_AFTER' Users=ops\n\
         sbatch --reservation=r job.sh"
    );
    assert!(found.enforced && found.losses[0].contains("1.80 times"), "{:?}", found.losses);
}

#[test]
fn a_reservation_has_whole_cores_on_the_nodes_that_its_jobs_need() {
    let partition = Partition { name: None, cpus_per_core: 2, cores_per_node: Some(4) };
    // Containers, the CPUs of each, the nodes of one job, and then the cores and nodes reserved.
    for (count, cpus, job_nodes, expected) in [
        (1, 8, 1, (4, Some(1))),
        (2, 3, 2, (4, Some(2))),
        (5, 1, 1, (5, None)),
        (3, 6, 1, (9, Some(3))),
        (4, 2, 2, (4, Some(2))),
    ] {
        let subject = Subject {
            job_nodes: Some(job_nodes),
            ..subject(shape(&[(60, count * cpus)]), vec![slots(cpus)])
        };
        let slot = subject.slot.as_ref().unwrap();
        let made = SlurmReservation::new(&subject, slot, &partition, None).unwrap();
        assert_eq!((made.cores, made.nodes), expected, "{count} of {cpus}");
    }
}

#[test]
fn a_user_whom_slurm_would_misread_is_refused() {
    for user in ["-root", "a,b", "a b", "a\0"] {
        let odd = Subject { user: Some(user.into()), ..subject(shape(&[(1, 1)]), Vec::new()) };
        assert!(try_export(&odd, "slurm").unwrap_err().to_string().contains("cannot be a name"));
    }
}
