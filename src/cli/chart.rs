//! Draws a skyline in the terminal.

use std::ops::Range;

use super::output::printable;
use crate::model::{Millis, Resource, Skyline};
use crate::words::length;

pub(super) const COLUMNS: usize = 60;
const ROWS: u64 = 7;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A label for the margin, and a line of the picture.
type Row = (String, String);

/// Charts the first resource that the skyline has.
pub(super) fn chart(skyline: &Skyline) -> String {
    let end = skyline.span().end;
    let (resource, peak) = skyline.peak().iter().next().unwrap_or((Resource::Memory, 1));
    let mut rows = bars(skyline, end, &resource, peak);
    rows.push((String::new(), format!(" 0{:>rest$}", length(end), rest = COLUMNS - 1)));
    labelled(&rows)
}

/// The stretch of time that each column stands for.
pub(super) fn columns(end: Millis) -> impl Iterator<Item = Range<Millis>> {
    let edge = move |column: usize| end * column as Millis / COLUMNS as Millis;
    (0..COLUMNS).map(move |column| edge(column)..edge(column + 1).max(edge(column) + 1))
}

/// One resource from 0 to `end`, with its axes. A column shows the most that its stretch of time
/// holds, so no peak is hidden.
pub(super) fn bars(skyline: &Skyline, end: Millis, resource: &Resource, top: u64) -> Vec<Row> {
    let height = |when| (skyline.window_max(when).get(resource) * ROWS * 8).div_ceil(top);
    let heights: Vec<_> = columns(end).map(height).collect();
    let row = |row: u64| {
        let bars =
            heights.iter().map(|height| EIGHTHS[height.saturating_sub(row * 8).min(8) as usize]);
        let (label, axis) = if row == ROWS - 1 {
            (printable(&resource.describe(top)), '┤')
        } else {
            (String::new(), '│')
        };
        (label, [axis].into_iter().chain(bars).collect())
    };
    (0..ROWS).rev().map(row).chain([("0".into(), format!("└{}", "─".repeat(COLUMNS)))]).collect()
}

pub(super) fn labelled(rows: &[Row]) -> String {
    let margin = rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0);
    let lines =
        rows.iter().map(|(label, line)| format!("{label:>margin$} {line}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}
