//! The conventions of one table, and the rows that wait until they are known.

use csv::StringRecord;

use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog};
use crate::ingest::scratch::ScratchWriter;
use crate::ingest::settings::{DateOrder, Decimal, ReaderSettings};
use crate::model::time::Zone;

#[derive(Debug, PartialEq)]
pub(in crate::ingest) enum CellError {
    Bad(SkippedLine),
    /// It can be read in two ways, until another cell settles which.
    Ambiguous(String),
}

impl<R: Into<SkippedLine>> From<R> for CellError {
    fn from(reason: R) -> Self {
        Self::Bad(reason.into())
    }
}

/// Reads one table's cells, and learns its conventions from them.
pub(in crate::ingest) struct Cells {
    pub(super) zone: Zone,
    pub(super) date_order: Option<DateOrder>,
    pub(super) order_given: bool,
    pub(super) decimal: Option<Decimal>,
    /// Rows with an ambiguous cell, each with its line, and their offsets.
    waiting: (ScratchWriter, Vec<u64>),
}

/// Makes jobs from a table's rows.
pub(in crate::ingest) trait RowReader {
    /// Must change nothing unless it succeeds, since an ambiguous row comes again.
    fn row(
        &mut self,
        row: &StringRecord,
        cells: &mut Cells,
        findings: &mut Findings,
    ) -> Result<(), CellError>;
}

impl Cells {
    pub fn new(settings: &ReaderSettings, delimiter: u8) -> Self {
        Self {
            zone: settings.timezone.clone().unwrap_or(Zone::UTC),
            date_order: settings.date_order,
            order_given: settings.date_order.is_some(),
            // Where the comma is the decimal mark, spreadsheets separate with semicolons.
            decimal: settings
                .decimal
                .or(matches!(delimiter, b',' | b'|').then_some(Decimal::Point)),
            waiting: (ScratchWriter::new(), Vec::new()),
        }
    }

    /// Gives a row to `reader`, now or once its conventions are known.
    pub fn offer(
        &mut self,
        row: &StringRecord,
        reader: &mut impl RowReader,
        findings: &mut Findings,
    ) -> Result<(), SkippedLine> {
        match reader.row(row, self, findings) {
            Ok(()) => {}
            Err(CellError::Bad(reason)) => return Err(reason),
            Err(CellError::Ambiguous(_)) => {
                let (rows, offsets) = &mut self.waiting;
                offsets.push(rows.push(&(findings.line, row.iter().collect::<Vec<_>>())));
            }
        }
        Ok(())
    }

    pub fn finish(
        mut self,
        reader: &mut impl RowReader,
        findings: &mut Findings,
    ) -> Result<(), UnreadableLog> {
        let (rows, offsets) =
            std::mem::replace(&mut self.waiting, (ScratchWriter::new(), Vec::new()));
        let mut rows = rows.into_reader()?;
        for offset in offsets {
            let (line, row): (u64, Vec<String>) = rows.get(offset)?;
            findings.line = line;
            match reader.row(&row.into(), &mut self, findings) {
                Ok(()) => {}
                Err(CellError::Bad(reason)) => findings.skip(reason),
                Err(CellError::Ambiguous(reason)) => {
                    return Err(UnreadableLog::new(format!("line {line}: {reason}")));
                }
            }
        }
        Ok(())
    }
}
