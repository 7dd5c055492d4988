//! Skylines as SVG, one figure for each resource.
//!
//! Labels are placed in percentages and only the lines are stretched, so text keeps its size on
//! any screen.

use std::fmt::Write;
use std::ops::Range;

use maud::{Markup, html};

use super::axes::{AmountAxis, TimeAxis};
use super::parts::{legend, position};
use crate::model::{Amount, Millis, Resource, Resources, Skyline};

/// The width and height of the space that lines are drawn in.
const SIDE: f64 = 1000.0;
/// More points than this are thinned out.
const MOST_POINTS: usize = 600;
const HOVER_COLUMNS: Millis = 96;
/// A limit is left above the chart if all else is below this share of it.
const FAR_BELOW: u64 = 10;

pub(super) struct Layer {
    label: String,
    class: String,
    /// What is drawn, and what is read out: they differ in a stack.
    lines: Vec<Skyline>,
    values: Vec<Skyline>,
}

impl Layer {
    pub fn new(label: impl Into<String>, class: &str, lines: Vec<Skyline>) -> Self {
        Self { label: label.into(), class: class.into(), values: lines.clone(), lines }
    }

    /// The first is at the bottom.
    pub fn stack(parts: impl IntoIterator<Item = (String, String, Skyline)>) -> Vec<Self> {
        let mut sum = Skyline::default();
        let stacked = parts.into_iter().map(|(label, class, own)| {
            sum.add_steps(&own).unwrap_or_else(|_| sum.raise_to(&own));
            // Where it adds nothing, its outline would colour the layer below.
            let held = own.steps().filter(|(_, level)| **level != Resources::default());
            let line = Skyline::sum(held.map(|(when, _)| sum.clipped(when)).collect());
            let line = line.unwrap_or_default();
            Self { label, class, lines: vec![line], values: vec![own] }
        });
        let mut layers: Vec<_> = stacked.filter(|layer| !layer.values[0].is_empty()).collect();
        layers.reverse();
        layers
    }

    fn most(&self, when: &Range<Millis>, resource: &Resource) -> u64 {
        self.values.iter().map(|own| own.window_max(when.clone()).get(resource)).max().unwrap_or(0)
    }
}

pub(super) struct Chart<'a> {
    pub axis: TimeAxis<'a>,
    /// Later ones are drawn over earlier ones.
    pub layers: Vec<Layer>,
    pub capacity: Option<Skyline>,
    pub now: Option<Millis>,
}

impl Chart<'_> {
    /// Past runs in grey, with their estimate over them.
    pub fn of_runs(runs: Vec<Skyline>, estimate: Option<&Skyline>) -> Self {
        let end = runs.iter().chain(estimate).map(|own| own.span().end).max().unwrap_or(0);
        let estimate = estimate.map(|own| Layer::new("Estimate", "estimate", vec![own.clone()]));
        let layers = [Layer::new("Past runs", "run", runs)].into_iter().chain(estimate);
        let axis = TimeAxis::Elapsed(end + end / 50);
        Self { axis, layers: layers.collect(), capacity: None, now: None }
    }

    pub fn draw(&self) -> Markup {
        let range = self.axis.range();
        let peak_of = |line: &Skyline| line.window_max(range.clone());
        let lines = self.layers.iter().flat_map(|layer| &layer.lines);
        let peak = lines.fold(Resources::default(), |most, line| most.upper(&peak_of(line)));
        let capacity = self.capacity.as_ref().map(peak_of).unwrap_or_default();
        let shown = if peak == Resources::default() { &capacity } else { &peak };
        let entries = self.layers.iter().rev().map(|layer| (&*layer.class, &*layer.label));
        html! {
            div.charts {
                @for (resource, _) in shown.iter() {
                    (self.figure(&resource, peak.get(&resource), capacity.get(&resource)))
                }
            }
            (legend(entries.chain(self.capacity.as_ref().map(|_| ("limit", "Capacity")))))
        }
    }

    fn figure(&self, resource: &Resource, peak: u64, capacity: u64) -> Markup {
        let in_view = peak == 0 || capacity / FAR_BELOW <= peak;
        let amounts = AmountAxis::new(resource, if in_view { peak.max(capacity) } else { peak });
        let range = self.axis.range();
        let x = |at: Millis| position((at - range.start) as f64 / (range.end - range.start) as f64);
        let path = |line| outline(line, resource, &range, amounts.top, MOST_POINTS);
        let summary = format!(
            "{}, peaking at {}. Arrow keys read the values.",
            amounts.title,
            resource.describe(peak)
        );
        html! {
            figure.chart {
                figcaption {
                    (amounts.title)
                    @if !in_view {
                        span.muted { " · the capacity is " (resource.describe(capacity)) }
                    }
                }
                svg tabindex="0" role="img" aria-label=(summary) {
                    @for (amount, label) in &amounts.ticks {
                        @let y = position(1.0 - amount / amounts.top);
                        line.grid x2="100%" y1=(y) y2=(y) {}
                        text.amount x="-8" y=(y) { (label) }
                    }
                    g.times {
                        @for (at, label) in self.axis.ticks() {
                            text x=(x(at)) y="100%" dy="18" { (label) }
                        }
                    }
                    svg viewBox="0 0 1000 1000" preserveAspectRatio="none" {
                        @for layer in &self.layers {
                            @for line in &layer.lines { path class=(layer.class) d=(path(line)) {} }
                        }
                        @if let Some(line) = self.capacity.as_ref().filter(|_| in_view) {
                            path.limit d=(ceiling(line, resource, &range, amounts.top)) {}
                        }
                    }
                    @if let Some(now) = self.now.filter(|now| range.contains(now)) {
                        line.now x1=(x(now)) x2=(x(now)) y2="100%" {}
                        text x=(x(now)) y="-5" { "now" }
                    }
                    g.columns {
                        @for when in columns(&range) {
                            rect x=(x(when.start)) width=(x(range.start + when.end - when.start))
                                height="100%" { title { (self.values(&when, resource)) } }
                        }
                    }
                }
                p.axis { (self.axis.title()) }
                output aria-live="polite" {}
            }
        }
    }

    /// The most of each layer within a column, and the range of the capacity.
    fn values(&self, when: &Range<Millis>, resource: &Resource) -> String {
        let layers = self.layers.iter().rev().map(|layer| (layer, layer.most(when, resource)));
        let layers = (layers.filter(|(_, most)| *most > 0))
            .map(|(layer, most)| format!("{}: {}", layer.label, resource.describe(most)));
        let capacity = self.capacity.iter().map(|own| {
            let [least, most] = [own.window_min(when.clone()), own.window_max(when.clone())]
                .map(|level| resource.describe(level.get(resource)));
            if least == most {
                format!("Capacity: {most}")
            } else {
                format!("Capacity: between {least} and {most}")
            }
        });
        layers
            .chain(capacity)
            .fold(self.axis.describe(when), |text, line| format!("{text}\n{line}"))
    }
}

/// A skyline's shape alone, in its first resource.
pub(super) fn thumbnail(skyline: &Skyline) -> Markup {
    let peak = skyline.peak();
    let first = peak.iter().next();
    let path = first.map(|(kind, top)| outline(skyline, &kind, &skyline.span(), top as f64, 60));
    html! {
        svg.thumbnail viewBox="0 0 1000 1000" preserveAspectRatio="none" aria-hidden="true" {
            path.estimate d=[path] {}
        }
    }
}

fn columns(range: &Range<Millis>) -> impl Iterator<Item = Range<Millis>> {
    let edge = |n| range.start + (range.end - range.start) * n / HOVER_COLUMNS;
    (0..HOVER_COLUMNS).map(move |n| edge(n)..edge(n + 1)).filter(|when| !when.is_empty())
}

fn outline(
    line: &Skyline,
    resource: &Resource,
    range: &Range<Millis>,
    top: f64,
    most: usize,
) -> String {
    let line = line.clipped(range.clone()).thinned(most);
    let start = scaled(line.span().start.max(range.start), range);
    steps(format!("M{start} {SIDE}"), line.points(), resource, range, top)
}

/// A limit has no sides.
fn ceiling(line: &Skyline, resource: &Resource, range: &Range<Millis>, top: f64) -> String {
    let height = SIDE - SIDE * line.at(range.start).get(resource) as f64 / top;
    let within = line.points().iter().filter(|(at, _)| range.contains(at)).cloned();
    steps(format!("M0 {height:.0}"), &within.collect::<Vec<_>>(), resource, range, top) + "H1000"
}

fn steps(
    mut path: String,
    points: &[(Millis, Resources)],
    resource: &Resource,
    range: &Range<Millis>,
    top: f64,
) -> String {
    for (at, level) in points {
        let height = (SIDE * level.get(resource) as f64 / top).ceil();
        _ = write!(path, "H{}V{}", scaled(*at, range), SIDE - height);
    }
    path
}

fn scaled(at: Millis, range: &Range<Millis>) -> f64 {
    ((at - range.start) as f64 / (range.end - range.start) as f64 * SIDE * 10.0).round() / 10.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::shape;

    #[test]
    fn one_short_peak_among_many_points_is_drawn_and_read_out() {
        let mut steps = [(100, 1), (100, 2)].repeat(5000);
        steps.insert(7001, (1, 50));
        let drawn = Chart::of_runs(vec![shape(&steps)], None).draw().into_string();
        assert!(drawn.len() < 60_000, "{}", drawn.len());
        assert_eq!(drawn.matches("V0H").count(), 2, "it reaches the top of both figures");
        assert_eq!(drawn.matches("Past runs: 50 GiB").count(), 1);
    }

    #[test]
    fn a_capacity_that_changes_within_a_column_is_read_out_as_a_range() {
        let capacity = Some(shape(&[(1001, 8), (1001, 2)]));
        let chart = Chart { capacity, ..Chart::of_runs(vec![shape(&[(1001, 8), (999, 1)])], None) };
        assert!(chart.draw().into_string().contains("Capacity: between 2 GiB and 8 GiB"));
    }
}
