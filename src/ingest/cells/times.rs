//! Epochs and dates.

use std::sync::LazyLock;

use chrono::NaiveDate;
use regex::Regex;

use super::conventions::{CellError, Cells};
use crate::ingest::error::quoted;
use crate::ingest::settings::DateOrder;
use crate::model::Millis;
use crate::model::time::{HOUR, INSTANTS, MINUTE, SECOND};

static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern!(
        r"(?ix-u) (?:T|,?\s+(?:at\s+)?) (?<h>\d{1,2}) : (?<m>\d\d)
        (?: : (?<s>\d\d) (?:[.,](?<f>\d+))? )?
          \s* (?<half>[ap]\.?m\.?)? \s* (?<utc>Z|UTC|GMT)?
        \s* (?:(?<sign>[+-]) (?<oh>\d\d) :? (?<om>\d\d)?)? $"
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
    /// Epoch seconds or milliseconds, or a date. In a repeated hour, the reading nearest to `near`.
    pub fn time(&mut self, column: &str, cell: &str, near: Millis) -> Result<Millis, CellError> {
        let bad = |why: &str| CellError::from(format!("{column} is {}, {why}", quoted(cell)));
        let time = if let Some(wall) = standard(cell).or_else(|| compact(cell)) {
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
                let reason = "where the year could come first or last; write it with four \
                     digits, or give --date-order if it is last";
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
}

/// `2024-01-31T02:00:00`. Most logs have millions of these, so they bypass the general rules.
fn standard(cell: &str) -> Option<Millis> {
    let &[_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _] =
        cell.as_bytes()
    else {
        return None;
    };
    let number = |from: usize, to: usize| cell.get(from..to)?.parse::<u32>().ok();
    let year = number(0, 4).filter(|year| *year > 99)?;
    let date = NaiveDate::from_ymd_opt(year as i32, number(5, 7)?, number(8, 10)?)?;
    let time = date.and_hms_opt(number(11, 13)?, number(14, 16)?, number(17, 19)?)?;
    Some(time.and_utc().timestamp_millis())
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
