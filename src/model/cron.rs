//! Cron lines, in the five fields of Vixie cron or the six or seven of Spring and Quartz.
//!
//! The dialects disagree about the two day fields:
//!
//! ```text
//!          Sunday is   with both day fields given, a day must match
//! Vixie    0 or 7      either, or both if one of them begins with `*`
//! Spring   0 or 7      both
//! Quartz   1           (not allowed: one of them must be `?`)
//! ```
//!
//! A longer line is translated as it is read, so a [`Cron`] always prints in Vixie's numbering. A
//! `+` before the days of the week is croner's way to say that both day fields must match.

use std::fmt;
use std::str::FromStr;

use croner::parser::{CronParser, FixedTimeRule};
use utoipa::ToSchema;

use super::time::{SECOND, Zone, serde_as_text};
use super::{InvalidInput, Millis, invalid};

/// Five fields, read as Vixie cron reads them, or the six or seven of Spring and Quartz. When
/// clocks change, a fixed time that is skipped comes at the end of the gap, and one that is
/// repeated comes once.
#[derive(Clone, Debug, PartialEq, ToSchema)]
#[schema(value_type = String, example = "0 2 * * *")]
pub(crate) struct Cron(Box<croner::Cron>);

impl Cron {
    /// Reads a line from a database of format 1, where a day field like `*/2` was an alternative to
    /// the other day field. The result has the same dates, and prints as a line that keeps them.
    pub fn from_format_1(text: &str) -> Result<Self, InvalidInput> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [minute, hour, day, month, weekday]
                if !is_any(day) && !is_any(weekday) && !weekday.starts_with('+') =>
            {
                let day = day.replace(['*', '?'], "1-31");
                let weekday = weekday.replace(['*', '?'], "0-7");
                format!("{minute} {hour} {day} {month} {weekday}").parse()
            }
            _ => text.parse(),
        }
    }

    /// The first time that the line names, at `time` or later.
    pub(super) fn next(&self, time: Millis, zone: &Zone) -> Option<Millis> {
        // croner searches for what comes after a whole second.
        let before = jiff::Timestamp::from_second((time - 1).div_euclid(SECOND)).ok()?;
        let next = self.0.find_next_occurrence(&before.to_zoned_datetime(zone.0.clone()), false);
        Some(next.ok()?.timestamp().as_millisecond())
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

impl FromStr for Cron {
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        parse(text).map(|cron| Self(Box::new(cron))).map_err(|cause| {
            invalid!("{text:?} is not a cron line of five fields, like \"0 2 * * *\": {cause}")
        })
    }
}

serde_as_text!(Cron);

fn parse(text: &str) -> Result<croner::Cron, InvalidInput> {
    let fields: Vec<_> = text.split_whitespace().collect();
    let (line, match_both) = match fields[..] {
        [nickname] if nickname.starts_with('@') => (nickname.into(), false),
        [_, _, day, _, weekday] => {
            if weekday.split(',').any(is_open_step) {
                return Err("programs differ on where a step through the week ends; \
                            give a range, like 1-5/2"
                    .into());
            }
            let is_star_step = |field: &str| field.starts_with(['*', '?']) && !is_any(field);
            (text.into(), is_star_step(day) || is_star_step(weekday))
        }
        [_, _, _, _, _, _] | [_, _, _, _, _, _, _] => (translate(&fields)?, false),
        _ => return Err(invalid!("it has {}", fields.len())),
    };
    // "Sloppy" ranges are steps from a single number, like `0/6`.
    let parser = CronParser::builder().sloppy_ranges(true).dom_and_dow(match_both);
    let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build();
    parser.parse(&line).map_err(InvalidInput::new)
}

/// Whether a day field leaves the choice of day to the other one.
fn is_any(field: &str) -> bool {
    matches!(field.split(',').next(), Some("*" | "?"))
}

/// Whether an entry is a step with a start and no end, like `1/2`.
fn is_open_step(entry: &str) -> bool {
    entry.split_once('/').is_some_and(|(range, _)| !range.contains(['-', '*', '?']))
}

/// A line of Spring or Quartz in Vixie's terms. Its second stays in front unless it is zero.
fn translate(fields: &[&str]) -> Result<String, InvalidInput> {
    let [second, minute, hour, day, month, weekday] = std::array::from_fn(|index| fields[index]);
    if hour == "?" || month == "?" {
        return Err("it seems to end with a year, as on AWS; leave the year out, and name any \
                    days of the week, like MON-FRI"
            .into());
    }
    if fields.get(6).is_some_and(|year| *year != "*") {
        return Err(
            "it is limited to some years; leave them out, and give an end with until".into()
        );
    }
    let second = match second.parse::<u8>() {
        Ok(0) => String::new(),
        Ok(second) => format!("{second} "),
        Err(_) => {
            return Err("a longer line begins with the second, which must be one number; \
                        to repeat within a minute, give a fixed period"
                .into());
        }
    };
    let weekday = match fields.len() {
        7 => renumber_quartz_weekdays(weekday)?,
        _ => weekday.into(),
    };
    // Quartz requires a `?` and has no day 0, so a line that breaks either rule is Spring's.
    let days = || weekday.split([',', '-']).map(|entry| entry.split('#').next().unwrap_or(entry));
    let is_numbered = days().any(|day| day.starts_with(|c: char| c.is_ascii_digit()));
    let could_be_either = fields.len() == 6 && day == "?" && !days().any(|day| day == "0");
    if (is_numbered && could_be_either) || weekday.contains('/') {
        return Err(invalid!(
            "Spring and Quartz number the days of the week differently (1 is Monday in Spring and \
             Sunday in Quartz), so {:?} is ambiguous; name the days, like MON-FRI",
            fields[5]
        ));
    }
    let both = if is_any(day) || is_any(&weekday) || weekday.starts_with('+') { "" } else { "+" };
    Ok(format!("{second}{minute} {hour} {day} {month} {both}{weekday}").replace('?', "*"))
}

/// Replaces Quartz's numbers for the days of the week with names. The 2 of `6#2` is not a day.
fn renumber_quartz_weekdays(field: &str) -> Result<String, InvalidInput> {
    const NAMES: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
    let (mut named, mut is_day) = (String::new(), true);
    for character in field.chars() {
        match character.to_digit(10).filter(|_| is_day) {
            Some(day @ 1..=7) => named.push_str(NAMES[day as usize - 1]),
            Some(_) => return Err("Quartz's days of the week are 1 (Sunday) to 7".into()),
            None => named.push(character),
        }
        is_day = !matches!(character, '#' | '/');
    }
    Ok(named)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::Timestamp;
    use crate::testing::at;

    /// The first times from Friday 1 January 2027.
    fn times(cron: &Cron, count: usize) -> Vec<Millis> {
        let next = |time| cron.next(time, &Zone::UTC);
        std::iter::successors(next(at("2027-01-01T00:00:00Z")), |last| next(last + 1))
            .take(count)
            .collect()
    }

    fn first_three(line: &str) -> String {
        let times = times(&line.parse().unwrap(), 3);
        let short = times.iter().map(|time| Timestamp(*time).to_string()[5..16].replace('T', " "));
        short.collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_step_may_start_from_a_number() {
        assert_eq!(first_three("0 0/6 * * *"), "01-01 00:00, 01-01 06:00, 01-01 12:00");
        assert_eq!(first_three("5/30 2 * * *"), "01-01 02:05, 01-01 02:35, 01-02 02:05");
    }

    #[test]
    fn both_day_fields_must_match_if_one_begins_with_a_star() {
        assert_eq!(first_three("0 0 */2 * 1"), "01-11 00:00, 01-25 00:00, 02-01 00:00");
        assert_eq!(first_three("0 0 1-7 * */7"), "01-03 00:00, 02-07 00:00, 03-07 00:00");
        assert_eq!(first_three("0 0 */2 * *"), "01-01 00:00, 01-03 00:00, 01-05 00:00");
        assert_eq!(first_three("0 0 1-31/2 * 1"), "01-01 00:00, 01-03 00:00, 01-04 00:00");
    }

    #[test]
    fn lines_of_spring_and_quartz_print_in_a_form_that_reads_back_the_same() {
        for (given, printed) in [
            ("0 0 2 * * *", "0 2 * * *"),
            ("0 0 0/6 * * ?", "0 0/6 * * *"),
            ("0 15 10 ? * MON-FRI", "15 10 * * 1-5"),
            ("0 15 10 ? * sat-sun", "15 10 * * 6-7"),
            ("0 0 2 * * 1-5", "0 2 * * 1-5"),
            ("0 0 2 ? * 0,6", "0 2 * * 0,6"),
            ("0 0 2 ? * MON#1", "0 2 * * 1#1"),
            ("0 0 2 L * ?", "0 2 L * *"),
            ("0 0 2 1-7 * MON", "0 2 1-7 * +1"),
            ("0 0 2 ? * 2-6 *", "0 2 * * 1-5"),
            ("0 0 2 ? * 6#3 *", "0 2 * * 5#3"),
            ("0 0 2 ? * 6L *", "0 2 * * 5L"),
            ("30 0 2 ? * 2 *", "30 0 2 * * 1"),
            ("30 0 2 1-7 * MON", "30 0 2 1-7 * +1"),
            ("@daily", "0 0 * * *"),
        ] {
            let cron: Cron = given.parse().unwrap();
            assert_eq!(cron.to_string(), printed);
            assert_eq!(printed.parse(), Ok(cron), "{given}");
        }
        assert_eq!(first_three("0 0 2 1-7 * MON"), "01-04 02:00, 02-01 02:00, 03-01 02:00");
        assert_eq!(times(&"30 0 2 * * ?".parse().unwrap(), 1), [at("2027-01-01T02:00:30Z")]);
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (line, cause) in [
            ("0 0 2 ? * 2-6", "Monday in Spring and Sunday in Quartz"),
            ("0 0 2 ? * 6#3", "ambiguous"),
            ("0 0 2 * * */2", "ambiguous"),
            ("0 0 2 ? * 0 *", "1 (Sunday) to 7"),
            ("0 2 * * 1/2", "give a range"),
            ("0 2 * * ? *", "AWS"),
            ("0 2 ? * MON *", "AWS"),
            ("0 0 2 * * ? 2030", "years"),
            ("*/10 * * * * *", "fixed period"),
            ("0 2 * *", "it has 4"),
            ("", "it has 0"),
        ] {
            let refusal = line.parse::<Cron>().unwrap_err();
            assert!(refusal.to_string().contains(cause), "{refusal}");
        }
    }

    #[test]
    fn a_line_of_format_1_keeps_its_dates() {
        let format_1 = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        for day in ["*", "?", "*/2", "?/3", "*/10,15", "15,*/10", "*,5", "5,*", "1-7", "L"] {
            for weekday in ["*", "?", "*/2", "*/7", "1,*/3", "1", "+1", "+*/2", "5#2", "1-5/2"] {
                let old =
                    Cron(Box::new(format_1.parse(&format!("0 2 {day} * {weekday}")).unwrap()));
                let stored = Cron::from_format_1(&old.to_string()).unwrap().to_string();
                assert_eq!(times(&stored.parse().unwrap(), 40), times(&old, 40), "{old}");
            }
        }
        assert_eq!(Cron::from_format_1("0 2 */2 * 1").unwrap().to_string(), "0 2 1-31/2 * 1");
        assert_eq!(Cron::from_format_1("0 2 */2 * *").unwrap().to_string(), "0 2 */2 * *");
    }
}
