//! The times for which we have a pipeline's logs. Outside them, a run's absence means nothing.

use std::ops::Range;

use super::Millis;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Coverage {
    /// In order. No two overlap or touch.
    pub spans: Vec<Range<Millis>>,
    /// Its source has shown jobs that were still running. Other sources show a job only once it
    /// has ended, so there a run that is absent may be under way.
    pub shows_running: bool,
    /// A watched source has delivered it, so more logs will come unasked.
    pub is_watched: bool,
}

impl Coverage {
    /// Sorts spans, and joins those that overlap or touch.
    pub fn merged(mut spans: Vec<Range<Millis>>) -> Vec<Range<Millis>> {
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        spans
    }
}
