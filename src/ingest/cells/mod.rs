//! Times, numbers and sizes as people and spreadsheets write them in tables.
//!
//! `01/02/2024` and `1,500` can each be read in two ways. A cell that has only one reading, such as
//! `13/02/2024` or `0,5`, settles the question for its file. Rows that come before such a cell wait
//! for it, and if there is none the file is refused.

mod conventions;
mod numbers;
mod times;

pub(super) use conventions::{CellError, Cells, RowReader};
pub(super) use numbers::{MB, size_unit};

#[cfg(test)]
mod tests;
