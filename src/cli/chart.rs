//! Draws a skyline in the terminal.

use super::output::printable;
use super::tables::length;
use crate::model::{Millis, Resource, Skyline};

const COLUMNS: Millis = 60;
const ROWS: u64 = 7;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Charts the first resource that the skyline has. A column shows the most that its stretch of
/// time holds, so no peak is hidden.
pub(super) fn chart(skyline: &Skyline) -> String {
    let end = skyline.span().end;
    let (resource, peak) = skyline.peak().iter().next().unwrap_or((Resource::Memory, 1));
    let height = |column: Millis| {
        let from = end * column / COLUMNS;
        let most = skyline.window_max(from..(end * (column + 1) / COLUMNS).max(from + 1));
        (most.get(&resource) * ROWS * 8).div_ceil(peak)
    };
    let heights: Vec<_> = (0..COLUMNS).map(height).collect();
    let top = printable(&resource.describe(peak));
    let margin = top.chars().count();

    let row = |row: u64| {
        let bars: String = heights
            .iter()
            .map(|height| EIGHTHS[height.saturating_sub(row * 8).min(8) as usize])
            .collect();
        let (label, axis) = if row == ROWS - 1 { (top.as_str(), '┤') } else { ("", '│') };
        format!("{label:>margin$} {axis}{}", bars.trim_end())
    };
    let width = COLUMNS as usize;
    let axis = format!(
        "{:>margin$} └{}\n{:margin$}  0{:>rest$}",
        0,
        "─".repeat(width),
        "",
        length(end),
        rest = width - 1
    );
    (0..ROWS).rev().map(row).chain([axis]).collect::<Vec<_>>().join("\n")
}
