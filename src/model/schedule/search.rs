//! Proposes timetables for a pipeline's runs.
//!
//! Laid on one 24-hour dial, the runs of a timetable form a cluster at each of its times. How wide
//! the clusters are is not known, so several tolerances are tried. Their centres are proposed as
//! they are, and also moved onto an even grid, as in "every hour from 08:00 to 18:00". Each list of
//! times is then tried with the days of the week or month on which it had runs.

use std::collections::BTreeSet;

use super::days::{DueDays, EVERY_DAY, MONDAY_TO_FRIDAY};
use super::fit::{Cadence, Regular, ScheduleFit};
use super::timetable::{Timetable, from_longest_pause};
use super::{WEEK, gaps, periods, quantile};
use crate::model::Millis;
use crate::model::time::{DAY, HOUR, MINUTE, SECOND, weekday, whole_seconds};

/// How far a run may be from its due time.
const TOLERANCES: [Millis; 7] =
    [10 * SECOND, 30 * SECOND, 90 * SECOND, 5 * MINUTE, 15 * MINUTE, 45 * MINUTE, 2 * HOUR];
/// The most days for each run that are worth walking through. A quarterly job has 92.
const MAX_DAYS_PER_RUN: Millis = 150;

/// Runs at about the same time of day.
#[derive(Clone, Copy)]
struct TimeCluster {
    centre: Millis,
    /// The standard error of the centre.
    uncertainty: f64,
    runs: usize,
}

/// A proposed list of times of day. The last two fields are those of [`ScheduleFit`].
struct DailyTimes {
    times: Vec<Millis>,
    free_times: usize,
    cost: f64,
}

/// A run that is within the tolerance of one of the proposed times, on some day.
struct NearRun {
    index: usize,
    day: i64,
    /// Which of the times it is near.
    slot: usize,
    error: Millis,
}

/// A fit for each timetable that is worth scoring. `walls` are in order.
pub(super) fn fits(walls: &[Millis]) -> Vec<ScheduleFit> {
    let span = walls[walls.len() - 1] - walls[0];
    if span < DAY || span / DAY > MAX_DAYS_PER_RUN * walls.len() as Millis {
        return Vec::new();
    }
    let mut dial: Vec<_> = walls.iter().map(|wall| wall.rem_euclid(DAY)).collect();
    dial.sort_unstable();
    let dial = from_longest_pause(&dial);

    let mut fits: Vec<ScheduleFit> = Vec::new();
    for tolerance in TOLERANCES {
        // A wider tolerance is of use only if it takes in more runs, by over one in a hundred.
        let explained = fits.iter().map(|fit| fit.regular.len() * 101 / 100).max().unwrap_or(0);
        if explained >= walls.len() {
            break;
        }
        let all = clusters(&dial, tolerance);
        let busiest = all.iter().map(|cluster| cluster.runs).max().unwrap_or(0);
        let at_least = |runs| all.iter().copied().filter(|c| c.runs >= runs).collect::<Vec<_>>();
        let main = at_least((2 * busiest).div_ceil(5));
        // A time that comes once a week has a seventh of the runs of a daily one.
        let with_rare = at_least(3.max(busiest / 10));
        let covered = main.iter().map(|cluster| cluster.runs).sum::<usize>();

        if 2 * covered < walls.len() || covered <= explained {
            continue;
        }
        let mut proposals = on_grid(&main);
        proposals.push(as_found(&main));
        if with_rare.len() > main.len() {
            proposals.push(as_found(&with_rare));
        }
        // Times that are on a grid are proposed more than once, and first at the lowest cost.
        proposals.dedup_by(|a, b| a.times == b.times);
        fits.extend(proposals.iter().flat_map(|daily| daily.fits(walls, tolerance)));
    }
    fits
}

/// The fullest stretches of the dial, of twice the tolerance, that hold at least two runs.
fn clusters(dial: &[Millis], tolerance: Millis) -> Vec<TimeCluster> {
    let mut end = 0;
    let count_from = |start: usize| {
        while end < dial.len() && dial[end] <= dial[start] + 2 * tolerance {
            end += 1;
        }
        end - start
    };
    let counts: Vec<_> = (0..dial.len()).map(count_from).collect();
    let (mut clusters, mut start) = (Vec::new(), 0);
    while let Some(&runs) = counts.get(start) {
        if let Some(fuller) = (start..start + runs).find(|index| counts[*index] > runs) {
            start = fuller;
            continue;
        }
        if runs >= 2 {
            let times = &dial[start..start + runs];
            let centre = times[(runs - 1) / 2].midpoint(times[runs / 2]);
            let scatter = times.iter().map(|time| (time - centre).abs()).sum::<Millis>() as f64;
            // The standard error of a median is about 1.5 mean deviations over the root of n.
            let uncertainty = 1.5 * scatter / (runs - 1) as f64 / (runs as f64).sqrt();
            clusters.push(TimeCluster { centre, uncertainty, runs });
        }
        start += runs;
    }
    clusters
}

/// The roundest time that is within two standard errors, since people choose round times.
fn round_time(time: Millis, uncertainty: f64) -> Millis {
    let round = [HOUR, 15 * MINUTE, 5 * MINUTE, MINUTE].map(|unit| periods(time, unit).0 * unit);
    let is_near = |round: &Millis| round.abs_diff(time) as f64 <= 2.0 * uncertainty;
    round.into_iter().find(is_near).unwrap_or(whole_seconds(time))
}

impl DailyTimes {
    fn new(times: impl IntoIterator<Item = Millis>, free_times: usize, cost: f64) -> Self {
        let times: BTreeSet<_> = times.into_iter().map(|time| time.rem_euclid(DAY)).collect();
        Self { times: times.into_iter().collect(), free_times, cost }
    }

    /// A fit for each choice of days that these times could have.
    fn fits(&self, walls: &[Millis], tolerance: Millis) -> Vec<ScheduleFit> {
        let Some(near) = self.near_runs(walls, tolerance) else { return Vec::new() };
        let counts = attendance(&near, self.times.len());
        let mut timetables = with_shared_days(&self.times, &near, &counts);
        if walls[walls.len() - 1] - walls[0] >= 2 * WEEK - DAY {
            timetables.extend(with_own_days(&self.times, &counts));
        }
        let fit = |(mut timetable, cost_of_days): (Timetable, f64)| {
            let regular = match_runs(&timetable, &near);
            timetable.0.retain(|(_, days)| days.weekdays().contains(&true));
            ScheduleFit {
                cadence: Cadence::Timetable(timetable),
                runs: walls.len(),
                regular,
                tolerance,
                errors_are_gaps: false,
                free_times: self.free_times,
                range: DAY,
                cost: self.cost + cost_of_days,
                rival: None,
            }
        };
        timetables.into_iter().map(fit).filter(ScheduleFit::suffices).collect()
    }

    /// The run nearest to each time on each day. None if too few are near for any choice of days.
    fn near_runs(&self, walls: &[Millis], tolerance: Millis) -> Option<Vec<NearRun>> {
        let times = &self.times;
        let overnight = times[0] + DAY - times[times.len() - 1];
        let slots = (walls[walls.len() - 1] - walls[0]) / DAY * times.len() as Millis;
        // With times much closer than this, runs at any hour would be near one of them.
        let spacing = tolerance * if tolerance > 15 * MINUTE { 8 } else { 4 };
        if gaps(times).chain([overnight]).any(|gap| gap < spacing)
            || slots > MAX_DAYS_PER_RUN * walls.len() as Millis
        {
            return None;
        }
        let mut near: Vec<NearRun> = Vec::with_capacity(walls.len());
        for (index, wall) in walls.iter().enumerate() {
            let earliest = wall - tolerance;
            let slot = times.partition_point(|time| *time < earliest.rem_euclid(DAY));
            let day = earliest.div_euclid(DAY) + i64::from(slot == times.len());
            let slot = slot % times.len();
            let run = NearRun { index, day, slot, error: wall - day * DAY - times[slot] };
            match near.last_mut() {
                _ if run.error.abs() > tolerance => {}
                Some(last) if (last.day, last.slot) == (day, slot) => {
                    if run.error.abs() < last.error.abs() {
                        *last = run;
                    }
                }
                _ => near.push(run),
            }
        }
        ScheduleFit::could_suffice(near.len(), walls.len()).then_some(near)
    }
}

fn as_found(clusters: &[TimeCluster]) -> DailyTimes {
    let times = clusters.iter().map(|cluster| round_time(cluster.centre, cluster.uncertainty));
    // The same times could have been chosen in any order, which makes each list of them likelier.
    let orders: f64 = (1..=clusters.len()).map(|count| (count as f64).ln()).sum();
    DailyTimes::new(times, clusters.len(), -orders)
}

/// The clusters on an even grid: all day long, from the first to the last, and only where they are.
fn on_grid(clusters: &[TimeCluster]) -> Vec<DailyTimes> {
    if clusters.len() < 2 {
        return Vec::new();
    }
    let mut centres: Vec<_> = clusters.iter().map(|cluster| cluster.centre % DAY).collect();
    centres.sort_unstable();
    let centres = from_longest_pause(&centres);
    let usual = quantile(gaps(&centres), 0.4).max(MINUTE);
    let steps: Millis = gaps(&centres).map(|gap| periods(gap, usual).0).sum();
    let step = (centres[centres.len() - 1] - centres[0]) / steps.max(1);
    let unit = match step {
        _ if step > 110 * MINUTE => 30 * MINUTE,
        _ if step > 13 * MINUTE => 5 * MINUTE,
        _ => MINUTE,
    };
    let step = periods(step, unit).0.max(1) * unit;

    let places: Vec<_> = centres.iter().map(|centre| periods(centre - centres[0], step)).collect();
    let uncertainty = clusters.iter().map(|cluster| cluster.uncertainty).sum::<f64>()
        / (clusters.len() as f64).powf(1.5);
    let shift = places.iter().map(|(_, error)| error).sum::<Millis>() / places.len() as Millis;
    let first = round_time(centres[0] + shift, uncertainty);
    let grid = |places: &mut dyn Iterator<Item = Millis>, cost| {
        DailyTimes::new(places.map(|place| first + place * step), 1, cost)
    };

    let count = places[places.len() - 1].0 + 1;
    let mut proposals = Vec::new();
    if DAY % step == 0 && 2 * count > DAY / step {
        proposals.push(grid(&mut (0..DAY / step), 1.0));
    }
    if count * step < DAY {
        proposals.push(grid(&mut (0..count), 7.0));
    }
    if places.len() < count as usize {
        let cost = 7.0 + 4.0 * gaps(&centres).filter(|gap| 2 * gap > 3 * step).count() as f64;
        proposals.push(grid(&mut places.iter().map(|(place, _)| *place), cost));
    }
    proposals
}

/// For each time and each day of the week: how often it had a run, and how often it came round.
fn attendance(near: &[NearRun], slots: usize) -> Vec<[(usize, usize); 7]> {
    let mut counts = vec![[(0, 0); 7]; slots];
    near.iter().for_each(|run| counts[run.slot][weekday(run.day * DAY)].0 += 1);
    let [first, last] = [&near[0], &near[near.len() - 1]].map(|run| (run.day, run.slot));
    for day in first.0..=last.0 {
        for slot in (0..slots).filter(|slot| (first..=last).contains(&(day, *slot))) {
            counts[slot][weekday(day * DAY)].1 += 1;
        }
    }
    counts
}

/// Whether these counts of [`attendance`], taken together, had a run at least half the time. A day
/// that has not come round yet is taken to be attended.
fn is_attended(counts: impl Iterator<Item = (usize, usize)>) -> bool {
    let (runs, chances) = total(counts);
    2 * runs >= chances
}

fn total(counts: impl Iterator<Item = (usize, usize)>) -> (usize, usize) {
    counts.fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1))
}

/// Timetables in which all the times have the same days, each with the cost of those days.
fn with_shared_days(
    times: &[Millis],
    near: &[NearRun],
    counts: &[[(usize, usize); 7]],
) -> Vec<(Timetable, f64)> {
    let attended = std::array::from_fn(|day| is_attended(counts.iter().map(|slot| slot[day])));
    let mut choices = BTreeSet::from([attended, EVERY_DAY].map(DueDays::Weekly));
    if !attended[5] || !attended[6] {
        choices.insert(DueDays::Weekly(MONDAY_TO_FRIDAY));
    }
    let comes_weekly = |day: usize| {
        let (runs, chances) = total(counts.iter().map(|slot| slot[day]));
        5 * runs > 4 * chances
    };
    if !(0..7).any(comes_weekly) {
        let ran: BTreeSet<_> = near.iter().map(|run| run.day).collect();
        // No choice of days helps if too many of the times were missed on the days that had runs.
        if ScheduleFit::could_suffice(near.len(), ran.len() * times.len()) {
            choices.extend(DueDays::monthly_candidates(&ran));
        }
    }
    choices.iter().map(|days| (Timetable::new(times.iter().copied(), days), days.cost())).collect()
}

/// The same for times that have different days, such as a later start at the weekend.
fn with_own_days(times: &[Millis], counts: &[[(usize, usize); 7]]) -> Vec<(Timetable, f64)> {
    // Days with the same number are judged together, so that a few missed runs decide nothing.
    let groupings = [[0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 0, 0, 1, 2], [0, 1, 2, 3, 4, 5, 6]];
    let timetable = |group: [u8; 7]| {
        let days_of = |slot: &[(usize, usize); 7]| {
            let alike = |day: usize| (0..7).filter(move |other| group[*other] == group[day]);
            DueDays::Weekly(std::array::from_fn(|day| {
                is_attended(alike(day).map(|other| slot[other]))
            }))
        };
        let days: Vec<_> = counts.iter().map(days_of).collect();
        let distinct: BTreeSet<_> = days.iter().collect();
        let cost = distinct.iter().map(|days| 2.0 + days.cost()).sum::<f64>()
            + times.len() as f64 * (distinct.len() as f64).ln();
        (distinct.len() > 1).then(|| (Timetable(times.iter().copied().zip(days).collect()), cost))
    };
    groupings.into_iter().filter_map(timetable).collect()
}

/// Walks through the due times to see which had a run.
fn match_runs(timetable: &Timetable, near: &[NearRun]) -> Vec<Regular> {
    let (mut regular, mut missed_before) = (Vec::with_capacity(near.len()), 0);
    let mut remaining = near.iter().peekable();
    for day in near[0].day..=near[near.len() - 1].day {
        for (slot, (_, days)) in timetable.0.iter().enumerate() {
            match remaining.next_if(|run| (run.day, run.slot) == (day, slot)) {
                _ if !days.contains(day) => {}
                Some(&NearRun { index, error, .. }) => {
                    regular.push(Regular { index, missed_before, error });
                    missed_before = 0;
                }
                None => missed_before += usize::from(!regular.is_empty()),
            }
        }
    }
    regular
}
