//! Times, numbers and sizes as people and spreadsheets write them in tables.
//!
//! `01/02/2024` and `1,500` can each be read in two ways. A cell that has only one reading, such as
//! `13/02/2024` or `0,5`, settles the question for its file. Rows that come before such a cell wait
//! for it, and if there is none the file is refused.

mod numbers;
mod times;

use csv::StringRecord;

pub(super) use numbers::{MB, size_unit};

use super::Refused;
use super::findings::Findings;
use super::options::{DateOrder, Decimal, ReadOptions};
use crate::model::time::Zone;

#[derive(Debug, PartialEq)]
pub(super) enum CellError {
    Bad(String),
    Ambiguous(String),
}

impl From<String> for CellError {
    fn from(reason: String) -> Self {
        Self::Bad(reason)
    }
}

/// Reads one table's cells, and learns its conventions from them.
pub(super) struct Cells {
    zone: Zone,
    date_order: Option<DateOrder>,
    order_given: bool,
    decimal: Option<Decimal>,
    /// Rows with an ambiguous cell, and their lines.
    waiting: Vec<(u64, StringRecord)>,
}

/// Makes jobs from a table's rows.
pub(super) trait RowReader {
    /// Must change nothing unless it succeeds, since an ambiguous row comes again.
    fn row(
        &mut self,
        row: &StringRecord,
        cells: &mut Cells,
        findings: &mut Findings,
    ) -> Result<(), CellError>;
}

impl Cells {
    pub fn new(options: &ReadOptions, delimiter: u8) -> Self {
        Self {
            zone: options.timezone.clone().unwrap_or(Zone::UTC),
            date_order: options.date_order,
            order_given: options.date_order.is_some(),
            // Where the comma is the decimal mark, spreadsheets separate with semicolons.
            decimal: options.decimal.or(matches!(delimiter, b',' | b'|').then_some(Decimal::Point)),
            waiting: Vec::new(),
        }
    }

    /// Gives a row to `reader`, now or once its conventions are known.
    pub fn offer(
        &mut self,
        row: &StringRecord,
        reader: &mut impl RowReader,
        findings: &mut Findings,
    ) -> Result<(), String> {
        match reader.row(row, self, findings) {
            Ok(()) => {}
            Err(CellError::Bad(reason)) => return Err(reason),
            Err(CellError::Ambiguous(_)) => self.waiting.push((findings.line, row.clone())),
        }
        Ok(())
    }

    pub fn finish(
        mut self,
        reader: &mut impl RowReader,
        findings: &mut Findings,
    ) -> Result<(), Refused> {
        for (line, row) in std::mem::take(&mut self.waiting) {
            findings.line = line;
            match reader.row(&row, &mut self, findings) {
                Ok(()) => {}
                Err(CellError::Bad(reason)) => findings.skip(reason),
                Err(CellError::Ambiguous(reason)) => {
                    return Err(format!("line {line}: {reason}").into());
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
