//! What a throttled application would have held, had it never had to wait.
//!
//! Estimates learn from this and not from what it was given. Otherwise they would learn their own
//! reservations, and a job that outgrew its booking would never get a larger one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Application, Ask};
use crate::model::{Millis, Span};

/// Replays each ask from the moment it was made. `lengths` has, for each ask, how long its
/// containers were held, apart from those that were taken away. `width` is how many of an ask's
/// containers there could ever be at once.
pub(crate) fn unthrottled_spans(
    application: &Application,
    lengths: Vec<Vec<Millis>>,
    width: impl Fn(&Ask) -> u64,
) -> Vec<Span> {
    let (Some(start), Some((finish, _))) = (application.start_ms, application.finish) else {
        return Vec::new();
    };
    let mut spans = Vec::new();
    for (ask, lengths) in application.asks.iter().zip(lengths) {
        let (from, size) = (ask.asked_ms.max(start), &ask.request.resources);
        let width = width(ask).clamp(1, ask.request.containers);
        // A container that it never got was wanted to the end, as far as there could be room.
        let unserved = ask.waiting.min(width.saturating_sub(lengths.len() as u64));
        let until = ask.request.duration_ms.map_or(finish, |duration| finish.min(from + duration));
        spans.push(Span { when: from..until.max(from), size: size.clone(), count: unserved });

        let mut lanes: BinaryHeap<_> = (0..width).map(|_| Reverse(from)).collect();
        for length in lengths {
            let Reverse(free) = lanes.pop().unwrap_or(Reverse(from));
            lanes.push(Reverse(free + length));
            spans.push(Span { when: free..free + length, size: size.clone(), count: 1 });
        }
    }
    spans
}
