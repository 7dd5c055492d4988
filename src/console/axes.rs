//! Where a chart's ticks go, and what they say.

use std::ops::Range;

use crate::model::time::{DAY, HOUR, MINUTE, SECOND, Zone};
use crate::model::{Millis, Resource};
use crate::words::length;

const MOST_TICKS: Millis = 8;

#[derive(Clone)]
pub(super) enum TimeAxis<'a> {
    /// From a run's first container, for so long.
    Elapsed(Millis),
    Clock(Range<Millis>, &'a Zone),
}

impl TimeAxis<'_> {
    pub fn range(&self) -> Range<Millis> {
        match self {
            Self::Elapsed(end) => 0..(*end).max(1),
            Self::Clock(range, _) => range.start..range.end.max(range.start + 1),
        }
    }

    pub fn title(&self) -> String {
        match self {
            Self::Elapsed(_) => format!("{} since the first container", unit(self.step()).1),
            Self::Clock(_, zone) => format!("Time ({zone})"),
        }
    }

    pub fn ticks(&self) -> Vec<(Millis, String)> {
        let (Range { start, end }, step) = (self.range(), self.step());
        let Self::Clock(_, zone) = self else {
            let tick = |n: Millis| (n * step, (n * step / unit(step).0).to_string());
            return (0..=end / step).map(tick).collect();
        };
        let tick = |wall: Millis| {
            let at = zone.instant(wall, start);
            let pattern = match step {
                _ if step > 7 * DAY => "%-d %b %y",
                _ if step > DAY => "%-d %b",
                _ if wall % DAY == 0 => "%a %-d",
                MINUTE.. => "%H:%M",
                _ => "%H:%M:%S",
            };
            (at, zone.format(at, pattern))
        };
        let walls = (zone.wall(start) / step..=zone.wall(end) / step).map(|n| n * step);
        walls.map(tick).filter(|(at, _)| (start..=end).contains(at)).collect()
    }

    pub fn describe(&self, when: &Range<Millis>) -> String {
        match self {
            Self::Elapsed(_) => format!("{} to {}", length(when.start), length(when.end)),
            Self::Clock(_, zone) => {
                let [from, to] = [when.start, when.end].map(|at| zone.format(at, "%a %-d %b"));
                let to = if to == from { String::new() } else { to + " " };
                let [start, end] = [when.start, when.end].map(|at| zone.format(at, "%H:%M"));
                format!("{from} {start} to {to}{end}")
            }
        }
    }

    fn step(&self) -> Millis {
        let minutes = [1, 2, 5, 10, 15, 30];
        let round = [1, 10, 100].into_iter().flat_map(|ms| [ms, 2 * ms, 5 * ms]);
        let mut steps =
            (round.chain(minutes.map(|n| n * SECOND)).chain(minutes.map(|n| n * MINUTE)))
                .chain([1, 2, 3, 6, 12].map(|n| n * HOUR))
                .chain([1, 2, 7, 14].map(|n| n * DAY))
                .chain((0..).map(|doublings| (30 * DAY) << doublings));
        let Range { start, end } = self.range();
        steps.find(|step| (end - start) / step <= MOST_TICKS).unwrap_or(DAY)
    }
}

fn unit(step: Millis) -> (Millis, &'static str) {
    let units = [(DAY, "Days"), (HOUR, "Hours"), (MINUTE, "Minutes"), (SECOND, "Seconds")];
    units.into_iter().find(|(unit, _)| step >= *unit).unwrap_or((1, "Milliseconds"))
}

/// An amount, from zero to a round figure at or above a peak.
pub(super) struct AmountAxis {
    pub title: String,
    pub top: f64,
    pub ticks: Vec<(f64, String)>,
}

impl AmountAxis {
    pub fn new(resource: &Resource, peak: u64) -> Self {
        let (unit, title) = match resource {
            Resource::Memory if peak >= 2 << 20 => (1 << 20, "Memory (TiB)"),
            Resource::Memory if peak >= 2 << 10 => (1 << 10, "Memory (GiB)"),
            Resource::Memory => (1, "Memory (MiB)"),
            Resource::Vcores => (1000, "CPU (vcores)"),
            named => (1, named.key()),
        };
        let unit = f64::from(unit);
        let least = (peak as f64 / 5.0).max(1.0) / unit;
        let power = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|n| n * power).into_iter().find(|step| *step >= least);
        let step = step.unwrap_or(10.0 * power);
        let count = (peak as f64 / unit / step).ceil().max(1.0) as u32;
        let tick = |n| {
            let value = f64::from(n) * step;
            (value * unit, ((value * 1000.0).round() / 1000.0).to_string())
        };
        let top = f64::from(count) * step * unit;
        Self { title: title.into(), top, ticks: (0..=count).map(tick).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    fn labels<T>(ticks: Vec<(T, String)>) -> String {
        ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn ticks_are_round_in_human_units() {
        let memory = AmountAxis::new(&Resource::Memory, 24_576);
        assert_eq!(
            (&*memory.title, labels(memory.ticks)),
            ("Memory (GiB)", "0|5|10|15|20|25".into())
        );
        assert_eq!(labels(AmountAxis::new(&Resource::from_key("gpu"), 2).ticks), "0|1|2");
        assert_eq!(labels(AmountAxis::new(&Resource::Vcores, 300).ticks), "0|0.1|0.2|0.3");
        assert_eq!(labels(TimeAxis::Elapsed(50 * MINUTE).ticks()), "0|10|20|30|40|50");
    }

    #[test]
    fn a_day_on_which_the_clocks_change_has_local_ticks() {
        let london = "Europe/London".parse().unwrap();
        let day = at("2025-03-30T00:00:00Z")..at("2025-03-30T23:00:00Z");
        let ticks = TimeAxis::Clock(day.clone(), &london).ticks();
        assert_eq!(ticks[1].0, day.start + 2 * HOUR);
        assert_eq!(labels(ticks), "Sun 30|03:00|06:00|09:00|12:00|15:00|18:00|21:00|Mon 31");
    }
}
