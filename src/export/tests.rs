use proptest::prelude::*;

use super::exporter::Translation;
use super::*;
use crate::model::time::{HOUR, SECOND, Timestamp};
use crate::model::{InvalidInput, Resource, Resources, Skyline};
use crate::testing::{at, seeded, shape, slots};

fn subject(skyline: Skyline, container_sizes: Vec<Resources>) -> Subject {
    let start = Timestamp(at("2030-01-31T02:00:00Z"));
    let slot =
        Slot { name: "r".into(), arrival: start, start, deadline: Timestamp(start.0 + HOUR) };
    let (title, queue, user) = ("etl".into(), "batch".into(), Some("ops".into()));
    Subject { title, queue, user, skyline, container_sizes, undersized: false, slot: Some(slot) }
}

fn try_export(subject: &Subject, target: &str) -> Result<Translation, InvalidInput> {
    let target: Target = clap::ValueEnum::from_str(target, false).unwrap();
    let circumstances = Circumstances { now: Timestamp(0), booked_as: None };
    Ok(target.export(subject, circumstances)?.translation)
}

fn export(subject: &Subject, target: &str) -> Translation {
    try_export(subject, target).unwrap()
}

#[test]
fn slurm_is_not_told_to_kill_a_run_at_the_end_of_an_undersized_booking() {
    let whole = subject(shape(&[(3600, 2)]), vec![slots(1)]);
    assert!(export(&whole, "slurm").text.contains("--time="));
    let part = export(&Subject { undersized: true, ..whole }, "slurm");
    assert!(!part.text.contains("--time") && part.losses.concat().contains("undersized"));
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn yarns_stages_cover_the_skyline_in_containers_that_are_no_larger(
        steps in prop::collection::vec((1..4000i64, 0..5u64, 0..3u64), 1..700),
    ) {
        let sizes = [Resources::new(1500, 500), Resources::new(4096, 2000)];
        let mut now = 0;
        let levels = [(1, 1, 0)].iter().chain(&steps).map(|(millis, small, large)| {
            now += millis;
            (now - millis..now, sizes[0].map(|n| n * small).plus(&sizes[1].map(|n| n * large)))
        });
        let skyline = Skyline::from_intervals(levels).unwrap();
        let stages = yarn::YarnRequests::of(&skyline, &sizes, HOUR).reservation_request;
        let mut end = 0;
        for stage in &stages {
            let each = &stage.capability;
            let size = Resources::new(each.memory.0 as u64, each.vcores.0 as u64 * 1000);
            let needed = skyline.window_max(end..end + stage.duration.0);
            prop_assert!(needed.fits_in(&size.map(|n| n * stage.num_containers.0 as u64)));
            prop_assert!(size.fits_in(&sizes[1]) && stage.duration.0 % SECOND == 0);
            prop_assert_eq!(stage.min_concurrency, stage.num_containers);
            end += stage.duration.0;
        }
        prop_assert!(end >= skyline.span().end && stages.len() <= 1000);
    }
}

#[test]
fn slurm_gets_a_rectangle_and_is_told_what_that_costs() {
    let size = Resources::new(3072, 2000).with(&Resource::from_key("gpu"), 1);
    let skyline = shape(&[(60, 3), (121, 1)]).map(|level| size.map(|n| n * vcores(level)));
    let found = export(&subject(skyline, vec![size]), "slurm");
    assert_eq!(
        found.text,
        "TZ=UTC scontrol create reservation ReservationName=r StartTime=2030-01-31T02:00:00 \
         EndTime=2030-01-31T02:03:01 CoreCnt=6 Flags='FLEX,NO_HOLD_JOBS_AFTER' Users=ops\n\
         sbatch --job-name=etl --ntasks=3 --cpus-per-task=2 --mem-per-cpu=1536M --time=4 --gpus=3 \
         --reservation=r job.sh"
    );
    assert!(found.enforced && found.losses[0].contains("1.80 times"), "{:?}", found.losses);
}

#[test]
fn a_user_whom_slurm_would_misread_is_refused() {
    for user in ["-root", "a,b", "a b", "a\0"] {
        let odd = Subject { user: Some(user.into()), ..subject(shape(&[(1, 1)]), Vec::new()) };
        assert!(try_export(&odd, "slurm").unwrap_err().to_string().contains("cannot be a name"));
    }
}

#[test]
fn sparks_heap_and_overhead_add_up_to_the_container_and_the_driver_is_no_executor() {
    let (executor, driver) = (Resources::new(11_264, 4000), slots(2));
    let skyline = Skyline::constant(0..HOUR, executor.map(|n| n * 5).plus(&driver));
    let found = export(&subject(skyline, vec![executor, driver]), "spark");
    let expected = "spark.executor.memory=10240m spark.executor.memoryOverhead=1024m \
                    spark.executor.cores=4 spark.dynamicAllocation.enabled=true \
                    spark.dynamicAllocation.maxExecutors=5";
    assert_eq!((&*found.text.replace('\n', " "), found.enforced), (expected, false));

    let tiny = Resources::new(256, 500);
    let found = export(&subject(Skyline::constant(0..HOUR, tiny.clone()), vec![tiny]), "spark");
    assert!(found.text.contains("memory=450m") && found.losses.len() == 3, "{found:?}");
}
