//! The times that the logs cover: by imports for each pipeline, and by polls for each source.

use std::ops::Range;

use rusqlite::params;

use super::{Result, Tx};
use crate::model::{Coverage, Millis};

/// For each pipeline or source. Older ones are forgotten, which only makes their time unknown.
const MAX_SPANS: usize = 1000;

/// A time that some logs cover.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CoveredSpan {
    pub when: Range<Millis>,
    /// They had jobs that were still running.
    pub shows_running: bool,
}

/// Whose spans they are, by row.
#[derive(Clone, Copy)]
pub(super) enum SpanOwner {
    Pipeline(i64),
    Source(i64),
}

impl SpanOwner {
    /// The start of the names of its table and its column, and its row.
    fn parts(self) -> (&'static str, i64) {
        match self {
            Self::Pipeline(row) => ("pipeline", row),
            Self::Source(row) => ("source", row),
        }
    }
}

impl Tx<'_> {
    /// Empty for a pipeline that does not exist.
    pub fn coverage(&self, pipeline: &str) -> Result<Coverage> {
        let Some(row) = self.pipeline_row(pipeline)? else { return Ok(Coverage::default()) };
        let mut spans = self.spans(SpanOwner::Pipeline(row))?;
        let mut shows_running = spans.last().is_some_and(|newest| newest.shows_running);
        let sql = "SELECT source_id FROM pipeline_sources WHERE pipeline_id = ?";
        let sources = self.all(sql, [row], |row| row.get(0))?;
        for source in &sources {
            let polled = self.spans(SpanOwner::Source(*source))?;
            shows_running |= polled.iter().any(|span| span.shows_running);
            spans.extend(polled);
        }
        let spans = Coverage::merged(spans.into_iter().map(|span| span.when).collect());
        Ok(Coverage { spans, shows_running, is_watched: !sources.is_empty() })
    }

    pub fn cover_pipeline(&self, pipeline: &str, span: &CoveredSpan) -> Result<()> {
        let row = self.pipeline_row(pipeline)?;
        row.map_or(Ok(()), |row| self.add_span(SpanOwner::Pipeline(row), span))
    }

    /// For a pipeline that has taken jobs from another: the same logs brought them.
    pub fn share_coverage(&self, from: &str, to: &str) -> Result<()> {
        let (Some(from), Some(to)) = (self.pipeline_row(from)?, self.pipeline_row(to)?) else {
            return Ok(());
        };
        for span in self.spans(SpanOwner::Pipeline(from))? {
            self.add_span(SpanOwner::Pipeline(to), &span)?;
        }
        let sql = "INSERT OR IGNORE INTO pipeline_sources (pipeline_id, source_id)
                   SELECT ?2, source_id FROM pipeline_sources WHERE pipeline_id = ?1";
        self.execute(sql, [from, to]).map(drop)
    }

    /// Oldest first.
    pub(super) fn spans(&self, owner: SpanOwner) -> Result<Vec<CoveredSpan>> {
        let (kind, row) = owner.parts();
        let sql = format!(
            "SELECT start_ms, end_ms, shows_running FROM {kind}_spans WHERE {kind}_id = ?
             ORDER BY end_ms"
        );
        self.all(&sql, [row], span_from)
    }

    /// Joins it to the spans that it overlaps or touches.
    pub(super) fn add_span(&self, owner: SpanOwner, span: &CoveredSpan) -> Result<()> {
        let (CoveredSpan { mut when, mut shows_running }, (kind, row)) =
            (span.clone(), owner.parts());
        if when.is_empty() {
            return Ok(());
        }
        let sql = format!(
            "DELETE FROM {kind}_spans WHERE {kind}_id = ? AND end_ms >= ? AND start_ms <= ?
             RETURNING start_ms, end_ms, shows_running"
        );
        for old in self.all(&sql, [row, when.start, when.end], span_from)? {
            when = when.start.min(old.when.start)..when.end.max(old.when.end);
            shows_running |= old.shows_running;
        }
        let sql = format!(
            "INSERT INTO {kind}_spans ({kind}_id, start_ms, end_ms, shows_running)
             VALUES (?, ?, ?, ?)"
        );
        self.execute(&sql, params![row, when.start, when.end, shows_running])?;
        let sql = format!(
            "DELETE FROM {kind}_spans WHERE {kind}_id = ?1 AND end_ms <= (
                 SELECT end_ms FROM {kind}_spans WHERE {kind}_id = ?1
                 ORDER BY end_ms DESC LIMIT 1 OFFSET {MAX_SPANS})"
        );
        self.execute(&sql, [row]).map(drop)
    }

    fn pipeline_row(&self, name: &str) -> Result<Option<i64>> {
        self.first("SELECT id FROM pipelines WHERE name = ?", [name], |row| row.get(0))
    }
}

fn span_from(row: &rusqlite::Row) -> rusqlite::Result<CoveredSpan> {
    let (start, end, shows_running) = row.try_into()?;
    Ok(CoveredSpan { when: start..end, shows_running })
}
