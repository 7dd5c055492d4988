//! Finds dates, times, and the ids that hold one. They never name a pipeline.

use std::sync::LazyLock;

use regex::Regex;

/// Stands where a date was, until the separators around it are tidied.
pub(super) const GAP: &str = "\0";

pub(super) const MONTH: &str = "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?\
    |aug(ust)?|sep(tember|t)?|oct(ober)?|nov(ember)?|dec(ember)?)";
pub(super) const WEEKDAY: &str =
    "((mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun)";
pub(super) const UUID: &str = "[0-9a-fA-F]{8}([-_][0-9a-fA-F]{4}){3}[-_][0-9a-fA-F]{12}";
const ZONE: &str = r"(Z | [+]\d\d[-_:]?\d\d | -\d\d:\d\d | \x20?(utc|gmt|[ecmp][sd]t|ces?t))";

/// A UUID or a hash is matched too, so that no date is found inside one.
static DATE: LazyLock<Regex> = lazy_regex!(&{
    let (year, gap) = (r"(19|20)\d\d", r"[-_.\x20]");
    let day = r"([12]\d|3[01]|0?[1-9])(st|nd|rd|th)?";
    format!(
        r"(?ix-u)
          {UUID} | [0-9a-f]{{20,}}
        | (application|job)_\d{{13}}_\d+
        | \d{{7}}-\d{{15}}-oozie-\w+-[WCB] (@\d+)?
        | {WEEKDAY} \s {MONTH} \s+ \d\d? \s \d\d:\d\d:\d\d \s ([a-z]+\s)? {year}
        | ((scheduled|manual|backfill|(dataset|asset)_triggered)(__|-))? ({WEEKDAY} ,? {gap})?
          ( {year} [-_./] \d\d? [-_./] \d\d? | \d\d? [-_./] \d\d? [-_./] {year}
          | {year} [01]\d [0-3]\d \d* | \d\d [-/] \d\d [-/] \d\d
          | {day} {gap}? {MONTH} ,? {gap}? {year} | {MONTH} ({gap} {day} ,?)? {gap}? {year}
          | {year} {gap}? {MONTH} ({gap}? {day})?
          | \d\d {MONTH} (\d\d)? | \d\d - {MONTH} - \d\d | {MONTH} ({gap}? [0-3]\d | \x20+ {day}) )
        | {year} \. [0-3]\d\d | {year} [-_] (0[1-9]|1[0-2])
        | {year} [-_]? (W\d\d|Q[1-4]) | (?-i:Q[1-4]) \x20 {year}
        | {year} (?u:年) \d\d? (?u:月) (\d\d? (?u:日))?
        | \d\d:\d\d(:\d\d)?"
    )
});
/// A time that follows a date. Two digits alone may number a shard, so they are left to `words`.
static TIME: LazyLock<Regex> = lazy_regex!(&format!(
    r"(?ix-u) ^ ( [T_\x20-] ([01]\d|2[0-3]) ([-_:.h]?[0-5]\d){{1,2}} | T\d\d | [_\x20-]\d\dh )
      ([.,]\d+)? (\x20?[ap]m)? {ZONE}? ($|[\x00-/:-@\[-`{{-\x7f])"
));

/// The name with a [`GAP`] for each date. One that is joined to a word just disappears.
pub(super) fn mark(name: &str) -> String {
    replace(name, |before, after| {
        let joined =
            before.ends_with(char::is_alphabetic) || after.starts_with(char::is_alphabetic);
        if joined { "" } else { GAP }
    })
}

/// Replaces each date by what `with` makes of the text before it and after it.
pub(super) fn replace(text: &str, with: impl Fn(&str, &str) -> &'static str) -> String {
    let mut replaced = String::with_capacity(text.len());
    let (mut copied, mut from) = (0, 0);
    while let Some(found) = DATE.find_at(text, from) {
        let (start, mut end) = (found.start(), found.end());
        if is_hex_id(found.as_str()) {
            from = end;
        } else if takes_year_of_next_date(found.as_str(), &text[end..])
            || splits_word(text, start)
            || splits_word(text, end)
            || is_in_hash(text, start)
        {
            from = start + 1;
        } else {
            if let Some(time) = TIME.find(&text[end..]) {
                end += time.as_str().trim_end_matches(|c: char| !c.is_ascii_alphanumeric()).len();
            }
            replaced.push_str(&text[copied..start]);
            replaced.push_str(with(&text[..start], &text[end..]));
            (copied, from) = (end, end);
        }
    }
    replaced + &text[copied..]
}

/// In `tile_10_20_2026-01-05`, the date is not `10_20_2026`.
fn takes_year_of_next_date(found: &str, after: &str) -> bool {
    let ends_in_year = found.rsplit_once(['_', '.', ' ']).is_some_and(|(_, last)| last.len() == 4);
    ends_in_year && matches!(after.as_bytes(), [b'-', b'0' | b'1', _, b'-', b'0'..=b'3', ..])
}

fn is_hex_id(found: &str) -> bool {
    found.len() >= 20 && found.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-_".contains(&byte))
}

/// Whether `at` is between two digits or two letters, apart from a hump as in `SalesJan2024`.
fn splits_word(text: &str, at: usize) -> bool {
    match (text.as_bytes()[..at].last(), text.as_bytes().get(at)) {
        (Some(b'0'..=b'9'), Some(b'0'..=b'9')) => true,
        (Some(b'a'..=b'z'), Some(b'A'..=b'Z')) => false,
        (Some(before), Some(after)) => before.is_ascii_alphabetic() && after.is_ascii_alphabetic(),
        _ => false,
    }
}

/// Whether the word around `at` changes between letters and digits more often than a dated one.
fn is_in_hash(text: &str, at: usize) -> bool {
    let (before, after) = text.as_bytes().split_at(at);
    let length = |side: &mut dyn Iterator<Item = &u8>| {
        side.take(20).take_while(|byte| byte.is_ascii_hexdigit()).count()
    };
    let word = &text[at - length(&mut before.iter().rev())..at + length(&mut after.iter())];
    let bytes = word.as_bytes();
    bytes.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count() > 2
}
