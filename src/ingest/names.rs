//! Takes out of a job's name whatever changes from run to run.
//!
//! Merging two different jobs spoils both estimates, while splitting one only delays it. So a
//! number that is part of a word (`tpch_q12`) or that numbers a part (`shard 3`) stays.

use std::sync::LazyLock;

use regex::Regex;

static SQL: LazyLock<Regex> = LazyLock::new(|| {
    pattern!(
        r"(?isx) ^\s* (--[^\n]*?\s+ | /\*.*?\*/\s*)*
          ( select \s .* (\s from \s | \.\.\.) | from \s .* \s (select|insert) \s
          | insert \s+ (into|overwrite) \s | delete \s+ from \s | update \s .* \s set \s
          | merge \s+ into \s | with \s .* \s as \s* \(
          | (create|alter|drop|analyze) \s+ (\w+\s+)? (table|view) \s )"
    )
});
static SQL_LITERALS: LazyLock<Regex> = LazyLock::new(|| {
    let literal = r"('[^']*('|$)|-?\b\d+(\.\d+)?\b)";
    // Double quotes hold a name, except where something is compared with them.
    pattern!(&format!(r#"{literal}(\s*,\s*{literal})*|(?<compared>[=<>]\s*)"[^"]*("|$)"#))
});
static HIVE_STAGE: LazyLock<Regex> = LazyLock::new(|| pattern!(r"\s*\(Stage-\d+\)$"));

/// Ids and times that span several words.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    let month = r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?
        |oct(ober)?|nov(ember)?|dec(ember)?)";
    let (year, gap) = (r"(19|20)\d\d", r"[-_\x20]");
    pattern!(&format!(
        r"(?ix-u)
          [0-9a-f]{{8}} ([-_][0-9a-f]{{4}}){{3}} [-_][0-9a-f]{{12}}
        | (application|job)_\d{{13}}_\d+
        | \d{{7}}-\d{{15}}-oozie-\w+-[WCB] (@\d+)?
        | \b(mon|tue|wed|thu|fri|sat|sun) \s {month} \s+ \d\d? \s \d\d:\d\d:\d\d \s [a-z]+ \s {year}
        | ((scheduled|manual|backfill|(dataset|asset)_triggered)__)?
          ( {year} [-_./] \d\d? [-_./] \d\d? | \d\d? [-_./] \d\d? [-_./] {year}
          | {year} [01]\d [0-3]\d \d* | \d\d [-/] \d\d [-/] \d\d
          | \d\d? {gap}? {month} {gap}? {year}
          | (?<before>^|[-_.\x20]) {month} ({gap} \d\d? ,?)? {gap}? {year} )
          ( [T_\x20-] \d\d ([-_:.]?\d\d){{0,2}} (\.\d+)? (Z|\+\d\d:?\d\d)? )?
        | {year} [-_] (0[1-9]|1[0-2]|W\d\d) | \d\d:\d\d(:\d\d)?"
    ))
});
static WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern!(r"\d+(\.\d+)+|[\p{Alphabetic}\p{M}\d\x00]+"));

/// After these, a number tells different work apart.
const NUMBERED_PARTS: &[&str] = &[
    "q",
    "query",
    "stage",
    "step",
    "phase",
    "part",
    "partition",
    "shard",
    "tier",
    "level",
    "top",
    "v",
    "version",
    "sf",
    "scale",
    "region",
    "zone",
    "tenant",
    "customer",
    "model",
    "tpch",
    "tpcds",
    "h",
    "ds",
    "east",
    "west",
    "north",
    "south",
    "central",
    "northeast",
    "southeast",
    "chr",
    "store",
    "site",
    "node",
    "fold",
    "resnet",
];
/// After these, a number counts runs.
const COUNTERS: &[&str] = &[
    "run",
    "build",
    "attempt",
    "try",
    "retry",
    "id",
    "exec",
    "execution",
    "job",
    "hour",
    "hr",
    "day",
    "week",
];

/// Stands for something taken out, until the separators around it are tidied.
const GAP: &str = "\0";

/// The name without its variable parts. It is empty if there is nothing else.
pub(super) fn template(name: &str) -> String {
    if !SQL.is_match(name) {
        return plain_template(name);
    }
    let stage = HIVE_STAGE.find(name).map_or("", |stage| stage.as_str());
    let query = name[..name.len() - stage.len()].split_whitespace().collect::<Vec<_>>().join(" ");
    let without_literals = |sql: &str| {
        STAMP.replace_all(&SQL_LITERALS.replace_all(sql, "${compared}?"), "?").into_owned()
    };
    // Hive keeps a query's start and its last word. Where it cuts depends on the literals' lengths,
    // so only what comes before the first literal, or before the last piece of a word, is stable.
    let Some((start, last_word)) = query.split_once("...") else {
        return without_literals(&query) + stage;
    };
    let start = without_literals(start);
    let stable =
        start.find('?').or(start.rfind(' ').filter(|_| last_word.contains(char::is_numeric)));
    let last_word = if last_word.contains(|c: char| c.is_numeric() || c == '\'' || c == '"') {
        ""
    } else {
        last_word
    };
    format!("{}...{last_word}{stage}", &start[..stable.unwrap_or(start.len())])
}

/// The name without Hive's `(Stage-1)`, which tells apart the jobs of one query.
pub(super) fn without_stage(name: &str) -> &str {
    HIVE_STAGE.find(name).map_or(name, |stage| &name[..stage.start()])
}

fn plain_template(name: &str) -> String {
    let stamped = STAMP.replace_all(name, format!("${{before}}{GAP}"));
    let words: Vec<_> = WORD.find_iter(&stamped).collect();
    let mut kept = String::new();
    let (mut end, mut after_gap) = (0, false);
    for (index, found) in words.iter().enumerate() {
        let before = index.checked_sub(1).map_or("", |index| words[index].as_str());
        let separator = &stamped[end..found.start()];
        let is_last = words[index + 1..].iter().all(|word| is_variable_wherever(word.as_str()));
        let word = steady_part(found.as_str(), before, separator, is_last, after_gap);
        // Of the separators around a gap, the one after it stays.
        if !word.is_empty() {
            let separator =
                if after_gap { separator.trim_start_matches([')', ']', '}']) } else { separator };
            kept.push_str(if kept.is_empty() && after_gap { "" } else { separator });
            kept.push_str(&word);
        }
        (end, after_gap) = (found.end(), word.is_empty());
    }
    let open = kept.matches(['(', '[', '{']).count() > kept.matches([')', ']', '}']).count();
    if !after_gap || open {
        kept.push_str(&stamped[end..]);
    }
    kept.trim().into()
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_variable_wherever(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_hash =
        word.len() >= 7 && digits > 0 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    word == GAP || is_hash || (is_number(word) && digits >= 4)
}

fn steady_part(
    word: &str,
    before: &str,
    separator: &str,
    is_last: bool,
    after_gap: bool,
) -> String {
    let among =
        |list: &[&str], word: &str| list.iter().any(|other| other.eq_ignore_ascii_case(word));
    let variable = match is_number(word) {
        true if among(NUMBERED_PARTS, before) && word.len() < 6 => false,
        true => is_last || word.len() >= 3 || among(COUNTERS, before) || separator.ends_with('#'),
        // Kubernetes ends a generated name with five characters from an alphabet without vowels.
        false => {
            let generated = word.len() == 5
                && word.bytes().all(|byte| b"bcdfghjklmnpqrstvwxz2456789".contains(&byte));
            let mixed = word.trim_end_matches(char::is_numeric).contains(char::is_numeric);
            is_variable_wherever(word)
                || (generated && is_last && separator == "-" && (after_gap || mixed))
        }
    };
    if variable {
        return String::new();
    }
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let counted = !stem.is_empty() && (word.len() - stem.len() >= 6 || among(COUNTERS, stem));
    (if counted { stem } else { word }).replace(GAP, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_changes_between_runs_is_taken_out() {
        for (name, expected) in [
            ("TaxiTrips_2025_06_27_00_24_44", "TaxiTrips"),
            ("etl-2024-01-05T02:00:00+00:00", "etl"),
            ("etl_20240105_load", "etl_load"),
            ("etl20240105", "etl"),
            ("2024-01-05 backup", "backup"),
            ("report 5 Jan 2024", "report"),
            ("report (2024-01-05)", "report"),
            ("export(eu, 2024-01-05)", "export(eu)"),
            ("billing-2024-01", "billing"),
            ("load_20240105.py", "load.py"),
            ("Scoring-17", "Scoring"),
            ("nightly #4 compile", "nightly compile"),
            ("train_run12", "train_run"),
            ("sync-0b0e4a52-58d4-4b5c-9f3a-0c1d2e3f4a5b", "sync"),
            ("deploy-9fceb02", "deploy"),
            ("cleanup-28391040-bcdfg", "cleanup"),
            ("sales.load scheduled__2024-01-05T00:00:00+00:00", "sales.load"),
            ("tpch_q12_20240105", "tpch_q12"),
            ("DELETE FROM t WHERE id = 17 (Stage-1)", "DELETE FROM t WHERE id = ? (Stage-1)"),
            ("select a from t2 where c in ('x', 'y')", "select a from t2 where c in (?)"),
            (
                "INSERT INTO t SELECT 5, a FROM ord...05'(Stage-2)",
                "INSERT INTO t SELECT ...(Stage-2)",
            ),
            ("20240105", ""),
            ("summary_01_2024", "summary"),
            ("decision_15 2024", "decision"),
            ("etl Mon Jan 15 02:00:01 UTC 2024", "etl"),
            ("etl_15-01-24", "etl"),
            ("sales_Jan2024", "sales"),
            ("dt=2024-01-15 hour=03 clicks", "dt hour clicks"),
            (
                "-- daily\nselect * from \"users\" where c = \"GB\"",
                "-- daily select * from \"users\" where c = ?",
            ),
        ] {
            assert_eq!(template(name), expected, "{name}");
        }
    }

    #[test]
    fn what_tells_work_apart_stays() {
        for name in [
            "tpch_q1",
            "tpch_q12",
            "query 12",
            "shard-3",
            "etl_v2",
            "s3-sync",
            "load 2 tables",
            "app-1.2.3.jar",
            "resnet50",
            "ingest-us-east-2",
            "chr_22",
            "TPC-H 12",
            "facade",
            "sha256",
            "übersicht (täglich)",
            "日次集計",
        ] {
            assert_eq!(template(name), name);
        }
    }
}
