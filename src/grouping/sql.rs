//! Names that are SQL, as Hive gives its jobs. Queries are compared without their literals.

use std::sync::LazyLock;

use regex::Regex;

use super::words::ParsedName;
use super::{checksum, dates};

static SQL: LazyLock<Regex> = lazy_regex!(
    r"(?isx) ^\s* (--[^\n]*?\s+ | /\*.*?\*/\s*)*
      ( select \s .* (\s from \s | \.\.\.) | from \s .* \s (select|insert) \s
      | insert \s+ (into|overwrite) \s | delete \s+ from \s | update \s .* \s set \s
      | merge \s+ into \s | with \s .* \s as \s* \(
      | (create|alter|drop|analyze) \s+ (or\s+replace\s+)? (\w+\s+)? (table|view) \s )"
);
static LITERALS: LazyLock<Regex> = lazy_regex!(&{
    let literal = r"('[^']*('|$)|-?\b\d+(\.\d+)?\b)";
    // Double quotes hold a name, except where something is compared with them.
    format!(r#"{literal}(\s*,\s*{literal})*|(?<compared>[=<>]\s*)"[^"]*("|$)"#)
});
static QUOTED: LazyLock<Regex> = lazy_regex!("'[^']*'");
/// A hash or a long number that ends an identifier, as in the name of a temporary table.
static TABLE_ID: LazyLock<Regex> = lazy_regex!(r"_[0-9a-f]{8,}(?-u:\b)");
static TABLE: LazyLock<Regex> =
    lazy_regex!(r"(?i)(^|\s)(into\s+table|table|view|into|from|update)\s+\S+");
static HIVE_STAGE: LazyLock<Regex> = lazy_regex!(r"\s*\(Stage-\d+\)$");

/// The query with `?` for each literal, or `None` if the name is no query.
///
/// One id follows it, made of its quoted words such as `'GB'` and the ids in its tables' names. The
/// history shows whether that recurs.
pub(super) fn parse(name: &str) -> Option<ParsedName> {
    if !SQL.is_match(name) {
        return None;
    }
    let undated = dates::mark(name);
    let quoted =
        QUOTED.find_iter(&undated).filter(|text| text.as_str().contains(char::is_alphabetic));
    let words: String =
        quoted.chain(TABLE_ID.find_iter(&undated)).map(|text| text.as_str()).collect();
    let id = (!words.is_empty() && !name.contains("...")).then(|| checksum(&words));
    Some(ParsedName::of_query(template(name), id))
}

/// Whether the query was cut short before it named any table.
pub(super) fn is_cut_before_table(template: &str) -> bool {
    let start = template.split_once("...").map(|(start, _)| start);
    start.is_some_and(|start| SQL.is_match(template) && !TABLE.is_match(start))
}

fn template(name: &str) -> String {
    let (query, stage) = name.split_at(without_stage(name).len());
    let query = query.split_whitespace().collect::<Vec<_>>().join(" ");
    let without_literals = |sql: &str| {
        let sql = dates::replace(&LITERALS.replace_all(sql, "${compared}?"), |_, _| "?");
        TABLE_ID.replace_all(&sql, "_?").into_owned()
    };
    // Hive keeps a query's start and its last word. Where it cuts depends on the literals' lengths,
    // so only what comes before the first literal, or before the last piece of a word, is stable.
    let Some((start, last_word)) = query.split_once("...") else {
        return without_literals(&query) + stage;
    };
    let start = without_literals(start);
    // A piece of the first table's name stays even so, or every table would be one pipeline.
    let ends_in_table = TABLE.find(&start).is_some_and(|table| table.end() == start.len());
    let may_move = last_word.contains(char::is_numeric) && !ends_in_table;
    let stable = start.find('?').or(start.rfind(' ').filter(|_| may_move));
    let is_literal = last_word.contains(|c: char| c.is_numeric() || c == '\'' || c == '"');
    let last_word = if is_literal { "" } else { last_word };
    format!("{}...{last_word}{stage}", &start[..stable.unwrap_or(start.len())])
}

/// The name without Hive's `(Stage-1)`, which tells apart the jobs of one query.
pub(super) fn without_stage(name: &str) -> &str {
    HIVE_STAGE.find(name).map_or(name, |stage| &name[..stage.start()])
}
