//! One nightly pipeline through a month, with the estimator in the loop.

use super::feedback::job;
use super::*;
use crate::estimate::{self, Calibration, Options};
use crate::model::time::{DAY, HOUR, Timestamp};
use crate::model::{Recurrence, Run, RunId, Window};
use crate::plan::{Definition, Demand, Maintenance, PlanEventKind, Timing};
use crate::testing::{at, once, repeating, run};

const RACKS: &str = "nodes = [
    { name = 'a', count = 2, rack = '/a', resources = { memory_mb = 4096, vcores = 4 } },
    { name = 'b', count = 2, rack = '/b', resources = { memory_mb = 4096, vcores = 4 } },
]";

fn estimated(history: &[Run]) -> Demand {
    let settings = Options::default().settings().unwrap();
    let estimate = estimate::estimate(history, &settings, &Calibration::default()).unwrap();
    Demand::whole(&estimate.skyline, estimate.container_sizes).unwrap()
}

/// It arrives at 02:00 London time and is due at 06:00. Other work always wants the whole cluster.
/// It grows from day 8, clocks go forward on day 14, and a rack is lost from day 20 to day 25.
#[test]
fn a_nightly_pipeline_meets_every_deadline_through_growth_a_clock_change_and_a_lost_rack() {
    let first_day = at("2027-03-14T00:00:00Z");
    let mut history: Vec<_> = (-10..0)
        .map(|day| run(first_day + day * DAY + 2 * HOUR, &[(1800, 4), (1800, 1)]))
        .collect();
    let mut world = World::with(RACKS);
    world.until_ms(first_day);
    world.submit(request(16));

    let mut nightly = repeating(estimated(&history), "0 2 * * *", "Europe/London", HOUR);
    let by_six = Some(Window::By("06:00".parse().unwrap()));
    nightly.timing =
        Timing::Repeats(Recurrence { window: by_six, ..nightly.recurrence().unwrap().clone() });
    let nightly = world
        .book(Definition { priority: 1, sizing: crate::testing::following(), ..nightly })
        .unwrap();
    // A rival for the same hours, which needs more than one rack.
    let rival = repeating(
        Demand::whole(&shape(&[(3600, 9)]), vec![slots(1)]).unwrap(),
        "0 1 * * *",
        "UTC",
        4 * HOUR,
    );
    let rival = world.book(Definition { pipeline: None, ..rival }).unwrap();

    for day in 0..31 {
        let midnight = first_day + day * DAY;
        world.until_ms(midnight);
        if day == 20 || day == 25 {
            ["b-1", "b-2"].iter().for_each(|node| world.engine.drain(node, day == 20).unwrap());
            world.settle();
        } else if day == 17 {
            world.restart();
        }
        let arrival = midnight + if day < 14 { 2 * HOUR } else { HOUR };
        world.until_ms(arrival);
        let (width, minutes) = if day < 8 { (4, 30) } else { (6, 30 + day) };

        let of_pipeline = Submission { pipeline: Some("etl".into()), ..Submission::default() };
        let id = world.try_submit(of_pipeline, timed(width - 1, 60 * minutes)).unwrap();
        world.engine.ask(id, vec![timed(1, 120 * minutes)]).unwrap();
        world.settle();
        world.until_ms(arrival + 4 * HOUR);

        let application = &world.applications[&id];
        let booking = &world.bookings[&application.booking.unwrap()];
        assert_eq!(
            (booking.id.reservation, booking.window.clone()),
            (nightly, arrival..arrival + 4 * HOUR)
        );
        assert!(application.finish.is_some() && !booking.late, "day {day}: {application:?}");
        assert_eq!(booking.end_ms(), application.finish.unwrap().0, "the rest is freed");

        let id_of_run = RunId::new("etl", day.to_string()).unwrap();
        history.push(Run { id: id_of_run, excluded: false, jobs: vec![job(&world, id)] });
        world.engine.follow(nightly, estimated(&history).into()).unwrap();
        world.settle();
    }

    let ahead: Vec<_> = world.engine.calendar.bookings_of(nightly).collect();
    assert!(
        ahead.len() == 35
            && ahead.iter().all(|booking| slots(6).fits_in(&booking.shape.skyline.peak()))
    );
    let days_of = |id, kind| -> BTreeSet<_> {
        let told =
            world.plan_events.iter().filter(|told| told.reservation == id && told.kind == kind);
        told.map(|told| (told.at.0 - first_day) / DAY).collect()
    };
    assert!(
        days_of(nightly, PlanEventKind::Extended).contains(&8)
            && !days_of(nightly, PlanEventKind::Resized).is_empty()
    );
    assert!(days_of(nightly, PlanEventKind::Dropped).is_empty());
    assert_eq!(days_of(rival, PlanEventKind::Dropped).first(), Some(&20));
    assert_eq!(days_of(rival, PlanEventKind::Restored), [25].into());
}

#[test]
fn nodes_in_a_maintenance_window_take_no_work_and_are_expected_back() {
    let mut world = World::with(RACKS);
    let wide = Demand::whole(&shape(&[(10, 16)]), vec![slots(1)]).unwrap();
    let booking = world.book(once(wide, 100..1000)).unwrap();
    let (start, end, racks) =
        (Timestamp(50 * SECOND), Timestamp(200 * SECOND), ["/b".into()].into());
    world
        .engine
        .add_maintenance(Maintenance { start, end, racks, nodes: [].into(), reason: None })
        .unwrap();
    world.until(50);
    world.engine.drain("b-1", true).unwrap();
    let work = world.submit(request(16));
    assert_eq!((world.start_second(booking), world.held([work])), (200, [8]));
    world.engine.drain("b-1", false).unwrap();
    world.settle();
    world.until(200);
    assert_eq!(world.held([work]), [16]);
    assert!(world.plan_events.iter().all(|told| !told.kind.is_warning()));
}
