//! Numbers and sizes.

use super::conventions::{CellError, Cells};
use crate::ingest::error::quoted;
use crate::ingest::settings::Decimal;

impl Cells {
    /// A number that is not negative, with any grouping of thousands and either decimal mark.
    pub fn number(&mut self, column: &str, cell: &str) -> Result<f64, CellError> {
        if let Ok(whole) = cell.parse::<u64>() {
            return Ok(whole as f64);
        }
        let bad = || {
            CellError::from(format!(
                "{column} is {}; expected a number, zero or more",
                quoted(cell)
            ))
        };
        let (mantissa, exponent) = cell.split_at(cell.find(['e', 'E']).unwrap_or(cell.len()));
        let grouped = |digits: &str| {
            let mut groups = digits.split(['.', ',', ' ', '\'', '’', '_', '\u{a0}', '\u{202f}']);
            let first = groups
                .next()
                .is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
            (first && groups.all(|group| group.len() == 3))
                .then(|| digits.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', ""))
        };
        let reading = |mark: char| {
            let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
            let whole = grouped(whole).unwrap_or_else(|| whole.into());
            let number = format!("{whole}.{fraction}{exponent}").parse::<f64>().ok();
            number.filter(|number| number.is_finite() && *number >= 0.0)
        };
        let (number, shown) = match (reading('.'), reading(','), self.decimal) {
            (None, None, _) => return Err(bad()),
            (Some(point), None, _) => (point, Some(Decimal::Point)),
            (None, Some(comma), _) => (comma, Some(Decimal::Comma)),
            (Some(point), Some(comma), _) if point == comma => (point, None),
            (Some(number), _, Some(Decimal::Point)) | (_, Some(number), Some(Decimal::Comma)) => {
                (number, None)
            }
            (Some(point), Some(comma), None) => {
                return Err(CellError::Ambiguous(format!(
                    "{column} is {}, which could be {point} or {comma}; name the decimal mark with \
                     --decimal point or --decimal comma",
                    quoted(cell)
                )));
            }
        };
        self.decimal = self.decimal.or(shown);
        Ok(number)
    }

    /// A size in bytes, where a bare number counts in `unit`. As in Hadoop, Spark and Slurm, `G`,
    /// `GB` and `GiB` all mean 2^30.
    pub fn bytes(&mut self, column: &str, cell: &str, unit: f64) -> Result<f64, CellError> {
        let number = cell.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let scale =
            if number.len() == cell.len() { Some(unit) } else { size_unit(&cell[number.len()..]) };
        match scale.filter(|_| !number.is_empty()) {
            Some(scale) => Ok(self.number(column, number.trim_end())? * scale),
            None => {
                Err(format!("{column} is {}; expected a size, like 2048 or 2 GiB", quoted(cell))
                    .into())
            }
        }
    }
}

pub(in crate::ingest) const MB: f64 = (1 << 20) as f64;

/// The bytes in one `k`, `MB`, `Gi`, `TiB` and so on.
pub(in crate::ingest) fn size_unit(suffix: &str) -> Option<f64> {
    let suffix = suffix.to_ascii_lowercase();
    let prefix = suffix.strip_suffix("bytes").or(suffix.strip_suffix('b')).unwrap_or(&suffix);
    let power = ["", "k", "m", "g", "t", "p"]
        .iter()
        .position(|unit| *unit == prefix.trim_end_matches('i'))?;
    Some(1024f64.powi(power as i32))
}
