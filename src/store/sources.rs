//! The folders and commands that are watched, and the pipelines that each has delivered.

use rusqlite::{Row, params};

use super::coverage::{CoveredSpan, SpanOwner};
use super::{Result, Tx};
use crate::model::Millis;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SourceRow {
    pub id: i64,
    pub name: String,
    pub quiet_after_ms: Millis,
    pub added_ms: Millis,
    pub polled_ms: Option<Millis>,
    /// The last poll that showed it to be alive.
    pub heard_ms: Option<Millis>,
    /// Why the last poll failed.
    pub error: Option<String>,
    /// The last event about it said that it had gone quiet.
    pub said_quiet: bool,
}

const SELECT: &str = "SELECT id, name, quiet_after_ms, added_ms, polled_ms, heard_ms, error, \
    said_quiet FROM sources";

fn source_from(row: &Row) -> rusqlite::Result<SourceRow> {
    let (id, name, quiet_after_ms, added_ms, polled_ms, heard_ms, error, said_quiet) =
        row.try_into()?;
    Ok(SourceRow { id, name, quiet_after_ms, added_ms, polled_ms, heard_ms, error, said_quiet })
}

impl Tx<'_> {
    /// In order of name.
    pub fn sources(&self) -> Result<Vec<SourceRow>> {
        self.all(&format!("{SELECT} ORDER BY name"), [], source_from)
    }

    pub fn source(&self, name: &str) -> Result<Option<SourceRow>> {
        self.first(&format!("{SELECT} WHERE name = ?"), [name], source_from)
    }

    /// Adds it, or changes the one of its name. Returns its row.
    pub fn save_source(&self, source: &SourceRow) -> Result<i64> {
        let SourceRow { name, quiet_after_ms, added_ms, polled_ms, heard_ms, error, .. } = source;
        self.value(
            "INSERT INTO sources
                 (name, quiet_after_ms, added_ms, polled_ms, heard_ms, error, said_quiet)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT (name) DO UPDATE
                 SET (quiet_after_ms, polled_ms, heard_ms, error, said_quiet) = (?2, ?4, ?5, ?6, ?7)
             RETURNING id",
            params![name, quiet_after_ms, added_ms, polled_ms, heard_ms, error, source.said_quiet],
        )
    }

    /// Its pipelines keep the times that it has covered.
    pub fn remove_source(&self, source: i64) -> Result<()> {
        let spans = self.spans(SpanOwner::Source(source))?;
        let sql = "SELECT pipeline_id FROM pipeline_sources WHERE source_id = ?";
        for pipeline in self.all(sql, [source], |row| row.get(0))? {
            spans.iter().try_for_each(|span| self.add_span(SpanOwner::Pipeline(pipeline), span))?;
        }
        self.execute("DELETE FROM sources WHERE id = ?", [source]).map(drop)
    }

    /// From now on, whatever the source covers counts for the pipeline.
    pub fn note_delivery(&self, source: i64, pipeline: &str) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO pipeline_sources (pipeline_id, source_id)
                   SELECT id, ? FROM pipelines WHERE name = ?";
        self.execute(sql, params![source, pipeline]).map(drop)
    }

    pub fn cover_source(&self, source: i64, span: &CoveredSpan) -> Result<()> {
        self.add_span(SpanOwner::Source(source), span)
    }

    pub fn source_covered_until(&self, source: i64) -> Result<Option<Millis>> {
        self.value("SELECT max(end_ms) FROM source_spans WHERE source_id = ?", [source])
    }

    pub fn count_pipelines_of_source(&self, source: i64) -> Result<u32> {
        self.value("SELECT count(*) FROM pipeline_sources WHERE source_id = ?", [source])
    }
}
