//! Times, numbers and sizes as people and spreadsheets write them in tables.
//!
//! `01/02/2024` and `1,500` can each be read in two ways. A cell that has only one reading, such as
//! `13/02/2024` or `0,5`, settles the question for its file. Rows that come before such a cell wait
//! for it, and if there is none the file is refused.

use std::sync::LazyLock;

use chrono::NaiveDate;
use csv::StringRecord;
use regex::Regex;

use super::Refused;
use super::findings::Findings;
use super::lines::quoted;
use super::options::{DateOrder, Decimal, ReadOptions};
use crate::model::Millis;
use crate::model::time::{HOUR, INSTANTS, MINUTE, SECOND, Zone};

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

static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern!(
        r"(?ix-u) (?:T|,?\s+(?:at\s+)?) (?<h>\d{1,2}) : (?<m>\d\d) (?: : (?<s>\d\d) (?:[.,](?<f>\d+))? )?
          \s* (?<half>[ap]\.?m\.?)? \s* (?<utc>Z|UTC|GMT)? \s* (?:(?<sign>[+-]) (?<oh>\d\d) :? (?<om>\d\d)?)? $"
    )
});
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Epoch seconds from here on would lie past the year 5000, so they are milliseconds.
const EPOCH_MILLIS_FROM: f64 = 1e11;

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

    /// Epoch seconds or milliseconds, or a date. In a repeated hour, the reading nearest to `near`.
    pub fn time(&mut self, column: &str, cell: &str, near: Millis) -> Result<Millis, CellError> {
        let bad = |why: &str| CellError::Bad(format!("{column} is {}, {why}", quoted(cell)));
        let time = if let Some(wall) = compact(cell) {
            self.zone.instant(wall, near)
        } else if cell.contains(['e', 'E']) && cell.replace(',', ".").parse::<f64>().is_ok() {
            let digits = cell
                .bytes()
                .take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'))
                .filter(u8::is_ascii_digit);
            if digits.count() < 10 {
                return Err(bad(
                    "which a spreadsheet has rounded; format the column as whole numbers",
                ));
            }
            epoch(self.number(column, cell)?)
        } else {
            match self.number(column, cell) {
                Ok(number) => epoch(number),
                Err(CellError::Bad(_)) => self.date_time(column, cell, near)?.ok_or_else(|| {
                    bad("which is neither epoch seconds nor a date like 2024-01-31 02:00:00")
                })?,
                Err(ambiguous) => return Err(ambiguous),
            }
        };
        if INSTANTS.contains(&time) { Ok(time) } else { Err(bad("outside the years 1970 to 8999")) }
    }

    fn date_time(
        &mut self,
        column: &str,
        cell: &str,
        near: Millis,
    ) -> Result<Option<Millis>, CellError> {
        let cell = cell.replace(['\u{a0}', '\u{202f}'], " ");
        let Some(clock) = CLOCK.captures(&cell) else {
            return Ok(self.midnight(column, &cell)?.map(|wall| self.zone.instant(wall, near)));
        };
        let Some(midnight) = self.midnight(column, &cell[..clock.get_match().start()])? else {
            return Ok(None);
        };
        let part = |name| clock.name(name).map_or(0, |digits| digits.as_str().parse().unwrap_or(0));
        let hour = match clock.name("half").map(|half| half.as_str().starts_with(['p', 'P'])) {
            Some(afternoon) if (1..=12).contains(&part("h")) => {
                part("h") % 12 + 12 * Millis::from(afternoon)
            }
            Some(_) => return Ok(None),
            None => part("h"),
        };
        if hour > 23 || part("m") > 59 || part("s") > 60 || part("oh") > 23 {
            return Ok(None);
        }
        let millis = clock
            .name("f")
            .map_or(0, |digits| format!("{:0<3.3}", digits.as_str()).parse().unwrap_or(0));
        let wall = midnight + hour * HOUR + part("m") * MINUTE + part("s") * SECOND + millis;
        let offset = part("oh") * HOUR + part("om") * MINUTE;
        Ok(Some(match clock.name("sign").map(|sign| sign.as_str()) {
            Some("-") => wall + offset,
            None if clock.name("utc").is_none() => self.zone.instant(wall, near),
            _ => wall - offset,
        }))
    }

    fn midnight(&mut self, column: &str, date: &str) -> Result<Option<Millis>, CellError> {
        if date.contains(':') {
            return Ok(None);
        }
        let (mut numbers, mut month) = (Vec::new(), None);
        for word in date.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            let word = word.to_lowercase();
            let names = |name: &&str| word.len() >= 3 && name.starts_with(&word);
            let digits = ["st", "nd", "rd", "th"]
                .iter()
                .find_map(|end| word.strip_suffix(end))
                .unwrap_or(&word);
            match (digits.parse::<u32>(), MONTHS.iter().position(names)) {
                (Ok(number), _) => numbers.push(number),
                (_, Some(index)) => month = Some(index as u32 + 1),
                _ if WEEKDAYS.iter().any(names) => {}
                _ => return Ok(None),
            }
        }
        let (year, month, day) = match (&numbers[..], month) {
            (&[year, day], Some(month)) if year > 99 => (year, month, day),
            (&[day, year], Some(month)) => (year, month, day),
            (&[year, month, day], None) if year > 99 => (year, month, day),
            (&[_, _, year], None) if year < 100 && date.contains('-') && !self.order_given => {
                let reason = "where the year could come first or last; write it with four digits, or give --date-order if it is last";
                return Err(CellError::Ambiguous(format!(
                    "{column} is {}, {reason}",
                    quoted(date)
                )));
            }
            (&[first, second, year], None) => match self.order_of(column, date, first, second)? {
                DateOrder::Dmy => (year, second, first),
                DateOrder::Mdy => (year, first, second),
            },
            _ => return Ok(None),
        };
        let year = match year {
            0..70 => year + 2000,
            70..100 => year + 1900,
            _ => year.min(9999),
        };
        let date = NaiveDate::from_ymd_opt(year as i32, month, day);
        Ok(date.map(|date| date.and_time(chrono::NaiveTime::MIN).and_utc().timestamp_millis()))
    }

    fn order_of(
        &mut self,
        column: &str,
        date: &str,
        first: u32,
        second: u32,
    ) -> Result<DateOrder, CellError> {
        let evident = match (first, second) {
            (13..=31, ..=12) => Some(DateOrder::Dmy),
            (..=12, 13..=31) => Some(DateOrder::Mdy),
            // Nobody writes the month first with dots.
            _ => date.contains('.').then_some(DateOrder::Dmy),
        };
        self.date_order = self.date_order.or(evident);
        let either = (first == second || first > 12).then_some(DateOrder::Dmy);
        self.date_order.or(either).ok_or_else(|| {
            CellError::Ambiguous(format!(
                "{column} is {}, where either the day or the month could come first; say which \
                 with --date-order dmy or --date-order mdy",
                quoted(date)
            ))
        })
    }

    /// A number that is not negative, with any grouping of thousands and either decimal mark.
    pub fn number(&mut self, column: &str, cell: &str) -> Result<f64, CellError> {
        if let Ok(whole) = cell.parse::<u64>() {
            return Ok(whole as f64);
        }
        let bad = || {
            CellError::Bad(format!("{column} is {}; expected a number, zero or more", quoted(cell)))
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

pub(super) const MB: f64 = (1 << 20) as f64;

/// The bytes in one `k`, `MB`, `Gi`, `TiB` and so on.
pub(super) fn size_unit(suffix: &str) -> Option<f64> {
    let suffix = suffix.to_ascii_lowercase();
    let prefix = suffix.strip_suffix("bytes").or(suffix.strip_suffix('b')).unwrap_or(&suffix);
    let power = ["", "k", "m", "g", "t", "p"]
        .iter()
        .position(|unit| *unit == prefix.trim_end_matches('i'))?;
    Some(1024f64.powi(power as i32))
}

/// `20240131020000`, or without the seconds. As epochs, these would lie centuries away or in 1976.
fn compact(cell: &str) -> Option<Millis> {
    let format = match cell.len() {
        12 => "%Y%m%d%H%M",
        14 => "%Y%m%d%H%M%S",
        15 => "%Y%m%dT%H%M%S",
        _ => return None,
    };
    let time = chrono::NaiveDateTime::parse_from_str(cell, format)
        .ok()
        .filter(|_| cell.starts_with("20"))?;
    Some(time.and_utc().timestamp_millis())
}

fn epoch(number: f64) -> Millis {
    (if number < EPOCH_MILLIS_FROM { number * 1000.0 } else { number }).round() as Millis
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    fn cells() -> Cells {
        Cells::new(&ReadOptions::default(), b';')
    }

    #[test]
    fn the_usual_spellings_of_a_time_agree() {
        for spelling in [
            "1706709600",
            "1706709600000",
            "20240131140000",
            "202401311400",
            "1706709600.0",
            "1706709600,000",
            "1,706,709,600",
            "1.706709600E+09",
            "2024-01-31T14:00:00Z",
            "2024-01-31 14:00",
            "2024/1/31 14:00:00.000",
            "2024-01-31T15:00:00+01:00",
            "2024-01-31 09:00:00 -0500",
            "2024-01-31 14:00:00 UTC",
            "31.01.2024 14:00",
            "31/01/24 14:00:00",
            "1/31/2024 2:00\u{202f}PM",
            "31-Jan-2024 14:00",
            "January 31st, 2024 at 2:00 pm",
            "Wed, 31 Jan 2024 14:00:00 GMT",
        ] {
            assert_eq!(
                cells().time("start", spelling, 0),
                Ok(at("2024-01-31T14:00:00Z")),
                "{spelling}"
            );
        }
    }

    #[test]
    fn what_is_no_time_is_refused() {
        for cell in [
            "",
            "soon",
            "14:00",
            "01:02:03",
            "2024-02-30",
            "2024-01-31 25:00",
            "2024-01-31 14:00 CET",
            "1.70671E+09",
            "-5",
            "NaN",
        ] {
            assert!(matches!(cells().time("start", cell, 0), Err(CellError::Bad(_))), "{cell}");
        }
    }

    #[test]
    fn one_clear_cell_settles_the_ambiguous_ones() {
        let mut cells = cells();
        assert!(matches!(cells.time("start", "01/02/2024", 0), Err(CellError::Ambiguous(_))));
        assert!(matches!(cells.number("vcores", "1,500"), Err(CellError::Ambiguous(_))));
        cells.time("start", "13/02/2024", 0).unwrap();
        cells.number("vcores", "0,5").unwrap();
        assert_eq!(cells.time("start", "01/02/2024", 0), Ok(at("2024-02-01T00:00:00Z")));
        assert_eq!((cells.number("", "1,500"), cells.number("", "1.500")), (Ok(1.5), Ok(1500.0)));
        assert!(matches!(cells.time("start", "02/13/2024", 0), Err(CellError::Bad(_))));
    }

    #[test]
    fn the_usual_spellings_of_a_size_agree() {
        for spelling in [
            "1536", "1536.0", "1 536", "1'536", "1536M", "1536 MB", "1,5 GB", "1.5g", "1.5Gi",
            "1572864K",
        ] {
            assert_eq!(cells().bytes("memory_mb", spelling, MB), Ok(1536.0 * MB), "{spelling}");
        }
    }
}
