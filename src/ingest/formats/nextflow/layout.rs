//! Finds a trace's header, and splits its rows into cells.
//!
//! Nextflow joins cells with any text that the user chose, and escapes nothing. A tag may hold the
//! separator, and a script or an environment holds line breaks too. Such a row is split in the way
//! that leaves a number, a status or a name in each column that should have one.

use std::cmp::Reverse;
use std::sync::LazyLock;

use csv::StringRecord;
use regex::Regex;

use crate::ingest::error::{SkippedLine, UnreadableLog};
use crate::ingest::table::{first_lines, split};

/// A table with one of these columns comes from Nextflow, and not from a batch system or a user.
const TELLING: [&str; 8] =
    ["task_id", "hash", "native_id", "realtime", "%cpu", "peak_rss", "peak_vmem", "rchar"];
const MULTILINE: [&str; 2] = ["script", "env"];

pub(super) struct Layout {
    fields: Vec<String>,
    separator: String,
    /// A whole row, with a capture for each cell.
    row: Regex,
    /// The cells before the first that may hold line breaks, if there is such a one.
    row_start: Option<Regex>,
}

/// The fields and separator of a line that could be a header.
fn header(line: &[u8]) -> Option<(Vec<String>, String)> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| pattern!("%?[a-z_]+"));
    let line = str::from_utf8(line.trim_ascii_end()).ok()?.replace('"', "").to_lowercase();
    let mut names = FIELD.find_iter(&line);
    let gap = &line[names.next()?.end()..names.next()?.start()];
    let separator = Some(gap.trim_matches(' ')).filter(|bare| !bare.is_empty()).unwrap_or(gap);
    let fields: Vec<_> = line.split(separator).map(|field| field.trim().to_owned()).collect();
    // Columns that a user has added are passed over, but our own CSV is not a trace.
    let known = fields.iter().filter(|field| form(field).is_some()).count();
    (!separator.is_empty() && known >= 2 && fields.iter().all(|field| field != "pipeline"))
        .then(|| (fields, separator.into()))
}

pub(super) fn resembles(head: &[u8]) -> bool {
    let mut headers = first_lines(head).filter_map(|(_, line)| header(line));
    headers.any(|(fields, _)| fields.iter().any(|field| TELLING.contains(&field.as_str())))
}

/// What a field's cells look like, raw or for people, unless they are free text.
fn form(field: &str) -> Option<&'static str> {
    Some(match field {
        "task_id" | "exit" | "attempt" | "cpus" | "syscr" | "syscw" | "vol_ctxt" | "inv_ctxt" => {
            "-?[0-9]+"
        }
        "hash" => "[0-9a-f]{2}/[0-9a-f]+",
        "status" | "error_action" => "[A-Z]+",
        "process" => "[A-Za-z0-9_:$]+",
        "name" => r"[A-Za-z0-9_:$]+(?: \(.*?\))?",
        "submit" | "start" | "complete" => "[0-9-]+(?: [0-9]+:[0-9:.]+)?",
        "duration" | "realtime" | "time" => "[0-9.]+[a-z]*(?: [0-9]+[a-z]+)*",
        "%cpu" | "%mem" => "[0-9.]+%?",
        "memory" | "disk" | "rss" | "vmem" | "peak_rss" | "peak_vmem" | "rchar" | "wchar"
        | "read_bytes" | "write_bytes" => "[0-9.]+(?: [KMGTP]?B)?",
        _ => return None,
    })
}

impl Layout {
    pub fn find(head: &[u8]) -> Result<Self, UnreadableLog> {
        let headers = first_lines(head).filter_map(|(_, line)| header(line));
        let (fields, separator) = headers
            .min_by_key(|(fields, _)| Reverse(fields.len()))
            .ok_or_else(|| UnreadableLog::new("it has no header with Nextflow's trace fields"))?;
        let cell = |field: &String| match form(field) {
            Some(form) => format!("(-|{form})"),
            None if MULTILINE.contains(&field.as_str()) => "((?s:.*?))".into(),
            None => "(.*?)".into(),
        };
        let (cells, between): (Vec<_>, _) =
            (fields.iter().map(cell).collect(), format!(" *{} *", regex::escape(&separator)));
        let compile = |text: String| {
            Regex::new(&text).map_err(|_| UnreadableLog::new("its header has too many fields"))
        };
        let row_start = match fields.iter().position(|field| MULTILINE.contains(&field.as_str())) {
            None => None,
            Some(at) if fields[..at].iter().any(|field| form(field).is_some()) => {
                Some(compile(format!(r"\A{}{between}", cells[..at].join(&between)))?)
            }
            Some(at) => {
                return Err(UnreadableLog::new(format!(
                    "its rows cannot be told apart; move {} to the end of trace.fields",
                    fields[at]
                )));
            }
        };
        let row = compile(format!(r"\A{}\s*\z", cells.join(&between)))?;
        Ok(Self { fields, separator, row, row_start })
    }

    pub fn has(&self, field: &str) -> bool {
        self.fields.iter().any(|other| other == field)
    }

    /// A cell of a row, unless it is `-`, which stands for unknown.
    pub fn cell<'a>(&self, row: &'a StringRecord, field: &str) -> Option<&'a str> {
        let cell = row.get(self.fields.iter().position(|other| other == field)?)?.trim();
        (!matches!(cell, "" | "-")).then_some(cell)
    }

    pub fn is_header(&self, line: &str) -> bool {
        let line = line.trim_start_matches('\u{feff}');
        let start = line.trim_start_matches(['"', ' ']).get(..self.fields[0].len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(&self.fields[0]))
            && header(line.as_bytes()).is_some_and(|(fields, _)| fields == self.fields)
    }

    /// Whether a line goes on with the script or environment of the row before it.
    pub fn continues_row(&self, line: &str) -> bool {
        self.row_start.as_ref().is_some_and(|start| !start.is_match(line))
    }

    pub fn split(&self, text: &str) -> Result<StringRecord, SkippedLine> {
        let fits = |row: &StringRecord| row.len() == self.fields.len();
        // Only a spreadsheet puts cells in quotes.
        let unquoted = match self.separator.as_bytes() {
            &[separator] if text.contains('"') && self.row_start.is_none() => {
                Some(StringRecord::from(split(text.as_bytes(), separator))).filter(fits)
            }
            _ => None,
        };
        let plain = || Some(text.split(&self.separator).collect()).filter(fits);
        let by_form = || {
            let captures = self.row.captures(text)?;
            Some(captures.iter().skip(1).flatten().map(|cell| cell.as_str()).collect())
        };
        // The row is not quoted, since a script may hold a password.
        (unquoted.or_else(plain).or_else(by_form)).ok_or_else(|| {
            format!("the row does not fit the header's {} fields", self.fields.len()).into()
        })
    }
}
