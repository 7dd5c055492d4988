//! A Nextflow trace file: a header, and a row for each attempt of each task of one run.
//!
//! The user chooses the fields, the separator, and whether amounts are raw or for people to read.

mod layout;
mod row;
mod run;

use csv::StringRecord;

use self::layout::Layout;
use self::row::TraceRow;
use crate::ingest::cells::{CellError, Cells, RowReader};
use crate::ingest::collector::Findings;
use crate::ingest::error::UnreadableLog;
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::ingest::lines;
use crate::model::nextflow;

pub(super) const FORMAT: LogFormat = LogFormat::new(
    nextflow::SOURCE,
    "a Nextflow trace",
    Recognition::Resemblance(|head, _| layout::resembles(head)),
    Exactness::APPLICATION,
    read,
);

/// Of a row with a script, no more than this is kept while its end is looked for.
const MAX_ROW_BYTES: usize = 16 << 20;

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let layout = Layout::find(log.head)?;
    check_fields(&layout, findings)?;
    // Nextflow writes a decimal point whatever the separator is, as files with commas do.
    let mut cells = Cells::new(log.settings, b',');
    let mut trace = Trace { layout: &layout, rows: Vec::new() };
    // Traces that were concatenated each have their header.
    let mut header_lines = Vec::new();
    // The first line of the row that is being read, and its text so far.
    let mut open: Option<(u64, String)> = None;
    lines::each(log.stream, findings, |line, findings| {
        let line = String::from_utf8_lossy(line);
        if layout.is_header(&line) {
            header_lines.push(findings.line);
            trace.offer(open.take(), &mut cells, findings);
        } else if let Some((_, text)) = open.as_mut().filter(|_| layout.continues_row(&line)) {
            if text.len() < MAX_ROW_BYTES {
                text.extend(["\n", &line]);
            }
        } else if !header_lines.is_empty() {
            trace.offer(open.replace((findings.line, line.into())), &mut cells, findings);
        }
        Ok(())
    })?;
    trace.offer(open, &mut cells, findings);
    cells.finish(&mut trace, findings)?;

    let mut rows = trace.rows;
    rows.sort_by_key(|row| row.line);
    for header_line in header_lines.into_iter().rev() {
        let own = rows.split_off(rows.partition_point(|row| row.line < header_line));
        run::report(own, log.settings.workflow.as_deref(), findings);
    }
    Ok(())
}

fn check_fields(layout: &Layout, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let count = |fields: &[&str]| fields.iter().filter(|field| layout.has(field)).count();
    let has_times = match count(&["submit", "start", "complete"]) {
        0 => false,
        _ if layout.has("realtime") => true,
        1 => layout.has("duration") && !layout.has("start"),
        _ => layout.has("complete") || layout.has("duration"),
    };
    if count(&["name", "process"]) == 0 {
        return Err(UnreadableLog::new("it names no processes; add name to trace.fields"));
    } else if !has_times {
        return Err(UnreadableLog::new(
            "it does not say when its tasks ran; add submit, duration and realtime to trace.fields",
        ));
    }
    if count(&["cpus", "memory"]) < 2 {
        findings.warn(
            "without the fields cpus and memory, a task counts as allocated 1 vcore and 0 MB; add \
             cpus, memory, time, attempt and error_action to trace.fields",
        );
    }
    Ok(())
}

struct Trace<'a> {
    layout: &'a Layout,
    rows: Vec<TraceRow>,
}

impl Trace<'_> {
    /// Takes a row's text, with the number of its first line.
    fn offer(&mut self, row: Option<(u64, String)>, cells: &mut Cells, findings: &mut Findings) {
        let Some((line, text)) = row else { return };
        let reached = std::mem::replace(&mut findings.line, line);
        let outcome = self.layout.split(&text).and_then(|row| cells.offer(&row, self, findings));
        if let Err(reason) = outcome {
            findings.skip(reason);
        }
        findings.line = reached;
    }
}

impl RowReader for Trace<'_> {
    fn row(
        &mut self,
        row: &StringRecord,
        cells: &mut Cells,
        findings: &mut Findings,
    ) -> Result<(), CellError> {
        if row.iter().any(|cell| !cell.trim().is_empty()) {
            let near = self.rows.last().and_then(|row| row.submit_ms).unwrap_or(0);
            self.rows.push(TraceRow::read(row, self.layout, cells, findings.line, near)?);
        }
        Ok(())
    }
}
