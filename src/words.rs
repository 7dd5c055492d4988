//! Figures as people read them, in the terminal and on pages.

use crate::model::Millis;
use crate::model::time::{Duration, HOUR, MINUTE, SECOND};

/// A duration, to the precision that matters at its size.
pub(crate) fn length(millis: Millis) -> String {
    let units = [(HOUR, MINUTE), (SECOND, SECOND)];
    let unit = units.into_iter().find(|(from, _)| millis >= *from).map_or(1, |(_, unit)| unit);
    Duration((millis + unit / 2) / unit * unit).to_string()
}

pub(crate) fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).round() / 10.0 + 0.0)
}

/// A server's address as people type it, ready for a path.
pub(crate) fn base_url(typed: &str) -> String {
    let scheme = if typed.contains("://") { "" } else { "http://" };
    format!("{scheme}{}", typed.trim_end_matches('/'))
}

/// Text from a log or a user, with the characters that would command a terminal spelled out.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] })
        .collect()
}

/// Such as `+5m` or `-20s`.
pub(crate) fn signed_length(millis: Millis) -> String {
    format!("{}{}", if millis < 0 { "-" } else { "+" }, length(millis.abs()))
}
