//! Finds the columns of sacct's text, and cuts its lines into rows and cells.

use std::collections::HashSet;
use std::ops::Range;

use csv::StringRecord;

use super::align::{Aligner, MISFIT};
use super::columns::{CellKind, ID, SacctColumns};
use crate::ingest::error::{SkippedLine, UnreadableLog};
use crate::ingest::table::{DELIMITERS, first_lines, split};

/// A row stops taking further lines at this size, so that a stray one cannot swallow the file.
const MAX_ROW_BYTES: usize = 64 * 1024;

enum Separation {
    /// A bar, or whatever was given to `sacct --delimiter`.
    Delimiter(String),
    /// The characters under each run of dashes.
    Widths(Vec<Range<usize>>),
    /// Fixed width without its header, where only blanks show the columns.
    Blanks,
}

pub(super) struct SacctLayout {
    pub columns: SacctColumns,
    /// The lines up to and including the header.
    pub header_lines: u64,
    separation: Separation,
    seen_labels: HashSet<(usize, String)>,
}

pub(super) fn resembles(head: &[u8]) -> bool {
    let headless = |(_, line): (usize, &[u8])| {
        line.first().is_some_and(u8::is_ascii_digit) && memchr::memchr_iter(b'|', line).count() >= 3
    };
    SacctLayout::from_header(head).is_some() || first_lines(head).take(1).any(headless)
}

/// A job may be named `jobid`, but its row has figures too. A pasted command line has the same
/// names as a header, but also has `sacct`.
fn is_header(cells: &[String]) -> bool {
    let is_id = |cell: &String| ID.iter().any(|id| id.eq_ignore_ascii_case(cell.trim()));
    let is_name = |cell: &String| {
        !cell.trim_start().starts_with(|c: char| c.is_ascii_digit()) && !cell.contains("sacct")
    };
    cells.len() > 1 && cells.iter().any(is_id) && cells.iter().all(is_name)
}

/// Whether a line only frames the table, or is empty.
fn is_frame(cells: &[String]) -> bool {
    cells.iter().all(|cell| cell.trim().bytes().all(|byte| byte == b'-')) || is_header(cells)
}

/// The punctuation after a line's first word.
fn first_punctuation(line: &str) -> &str {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_+.".contains(c));
    &rest[..rest.find(|c: char| c.is_alphanumeric() || " \"".contains(c)).unwrap_or(rest.len())]
}

impl SacctLayout {
    pub fn find(head: &[u8], columns: Option<&str>) -> Result<Self, UnreadableLog> {
        let layout = Self::from_header(head).or_else(|| Some(Self::headless(head, columns?)));
        let mut layout = layout.ok_or(UnreadableLog::new(
            "it looks like sacct output without a header; name its columns with --columns, as they \
             were given to sacct",
        ))?;
        for line in String::from_utf8_lossy(head).lines().take(1000) {
            let cells = layout.pieces(line);
            let mut pairs = layout.columns.all.iter().zip(&cells);
            if cells.len() == layout.columns.all.len()
                && pairs.all(|((_, kind), cell)| kind.admits(cell))
            {
                let is_label = |(at, cell): &(usize, String)| {
                    layout.columns.all[*at].1 == CellKind::Label && !cell.is_empty()
                };
                layout.seen_labels.extend(cells.into_iter().enumerate().filter(is_label));
            }
        }
        Ok(layout)
    }

    fn new(names: &[impl AsRef<str>], separation: Separation, header_lines: u64) -> Self {
        let columns = SacctColumns::new(names, !matches!(separation, Separation::Delimiter(_)));
        Self { columns, header_lines, separation, seen_labels: HashSet::new() }
    }

    fn headless(head: &[u8], columns: &str) -> Self {
        let names: Vec<_> =
            columns.split(',').map(|name| name.split('%').next().unwrap_or(name).trim()).collect();
        let lines: Vec<_> =
            first_lines(head).map(|(_, line)| String::from_utf8_lossy(line)).collect();
        // An empty second cell doubles the delimiter, so each prefix of the punctuation is tried.
        let after_id = lines.first().filter(|_| names[0].to_lowercase().starts_with("jobid"));
        let after_id = after_id.map_or("", |line| first_punctuation(line));
        let chosen = (1..=after_id.len().min(16)).rev().filter_map(|end| after_id.get(..end));
        let usual = DELIMITERS.map(|delimiter| char::from(delimiter).to_string());
        let splits = |delimiter: &String| {
            let enough = if delimiter == "|" { 1 } else { names.len() - 1 };
            lines.iter().any(|line| line.matches(delimiter.as_str()).count() >= enough)
        };
        let delimiter = chosen.map(String::from).chain(usual).find(splits);
        Self::new(&names, delimiter.map_or(Separation::Blanks, Separation::Delimiter), 0)
    }

    fn from_header(head: &[u8]) -> Option<Self> {
        let lines: Vec<_> = first_lines(head).collect();
        lines.iter().enumerate().find_map(|(index, (offset, line))| {
            let text = String::from_utf8_lossy(line);
            let chosen = Some(first_punctuation(&text)).filter(|found| !found.is_empty());
            let chosen = chosen
                .map(|found| {
                    (text.split(found).map(String::from).collect::<Vec<_>>(), found.into())
                })
                .filter(|(names, _)| names.concat().chars().all(char::is_alphanumeric));
            let usual =
                DELIMITERS.into_iter().map(|one| (split(line, one), char::from(one).into()));
            let delimited = (chosen.into_iter().chain(usual))
                .map(|(names, delimiter)| (names, Separation::Delimiter(delimiter)));
            let dashes = lines
                .get(index + 1)
                .filter(|(_, next)| next.iter().all(|byte| b"- ".contains(byte)));
            let aligned = (
                text.split_whitespace().map(String::from).collect(),
                dashes.map_or(Separation::Blanks, |(_, dashes)| Separation::Widths(widths(dashes))),
            );
            let (names, separation) =
                delimited.chain([aligned]).find(|(names, _)| is_header(names))?;
            // Lines may end in a carriage return alone.
            let breaks = |byte| memchr::memchr_iter(byte, &head[..*offset]).count() as u64;
            Some(Self::new(&names, separation, breaks(b'\n').max(breaks(b'\r')) + 1))
        })
    }

    /// The delimiter, as far as it shows whether a spreadsheet saved the file.
    pub fn delimiter(&self) -> u8 {
        match &self.separation {
            Separation::Delimiter(one) if matches!(one.as_str(), ";" | "\t") => one.as_bytes()[0],
            _ => b'|',
        }
    }

    /// Whether `line` is more of `row`, after a line break in a name or comment.
    pub fn continues(&self, row: &str, line: &str) -> bool {
        let Separation::Delimiter(delimiter) = &self.separation else { return false };
        let (all, id) = (&self.columns.all, ID.iter().find_map(|id| self.columns.position(id)));
        let count = |text: &str| text.matches(delimiter.as_str()).count() + 1;
        let has_id = |text: &str| {
            let cell = id.and_then(|at| text.split(delimiter.as_str()).nth(at));
            cell.is_some_and(|cell| CellKind::Id.admits(cell.trim_matches(['"', ' '])))
                && text.contains(delimiter.as_str())
        };
        let is_text =
            |column: Option<&(_, CellKind)>| column.is_some_and(|c| c.1 == CellKind::Text);
        let cost =
            |text: &str| self.align(&self.pieces(text)).map_or(MISFIT, |best| best.0.min(MISFIT));
        let (is_full, begins_row) = (count(line) >= all.len(), has_id(line));
        if begins_row && count(row) < all.len() && has_id(row) {
            let alone = cost(line);
            cost(&format!("{row}\n{line}")) < alone
                || (alone == MISFIT && self.is_shifted(&self.pieces(line)))
        } else if is_full && begins_row {
            is_text(all.first()) && count(row) == 1
        } else if row.len() > MAX_ROW_BYTES || line.starts_with("sacct:") {
            false
        } else if cost(row) < MISFIT {
            is_text(all.last()) && !is_full && !begins_row && !is_header(&self.pieces(line))
        } else {
            !begins_row && (id != Some(0) || has_id(row)) && !(is_full && count(row) >= all.len())
        }
    }

    /// Whether a line that begins like an id is still the rest of a row, as when a name's second
    /// line is a number. It then has a time too early, or a stranger where a user should be.
    fn is_shifted(&self, pieces: &[String]) -> bool {
        let is_time =
            |cell: &String| cell.starts_with(char::is_numeric) && CellKind::Time.admits(cell);
        let Some(time) = (1..pieces.len()).find(|at| is_time(&pieces[*at])) else { return false };
        let kinds = || self.columns.all.iter().map(|(_, kind)| *kind).take(time + 1);
        let is_stranger = |(at, kind): (usize, CellKind)| {
            kind == CellKind::Label && !self.seen_labels.contains(&(at, pieces[at].clone()))
        };
        kinds().all(|kind| kind != CellKind::Time) || kinds().enumerate().any(is_stranger)
    }

    /// A row, cut wherever a cell could end.
    fn pieces(&self, row: &str) -> Vec<String> {
        match &self.separation {
            Separation::Delimiter(delimiter) => {
                // sacct never quotes, but a spreadsheet that saved its output does.
                let quoted = match delimiter.as_bytes() {
                    [b'|'] if row.starts_with('"') => split(row.as_bytes(), b'|'),
                    [one] if *one != b'|' && row.contains('"') => split(row.as_bytes(), *one),
                    _ => Vec::new(),
                };
                match quoted.len() >= self.columns.all.len() {
                    true => quoted,
                    false => row.split(delimiter.as_str()).map(String::from).collect(),
                }
            }
            // sacct pads by bytes.
            Separation::Widths(widths) => {
                let cell = |at: &Range<usize>| {
                    row.as_bytes().get(at.start..at.end.min(row.len())).unwrap_or_default()
                };
                widths.iter().map(|at| String::from_utf8_lossy(cell(at)).into()).collect()
            }
            Separation::Blanks => row
                .replace("CANCELLED by ", "CANCELLED_by_")
                .split_whitespace()
                .map(String::from)
                .collect(),
        }
    }

    /// The cheapest reading of a row, which may end in delimiters that the header does not.
    fn align(&self, pieces: &[String]) -> Option<(u32, Vec<String>)> {
        let Separation::Delimiter(delimiter) = &self.separation else { return None };
        let aligner = Aligner { columns: &self.columns, delimiter, seen: &self.seen_labels };
        let filled = pieces.iter().rposition(|piece| !piece.is_empty()).map_or(0, |last| last + 1);
        let trimmed = pieces.get(..filled.max(self.columns.all.len()))?;
        let readings = [pieces, trimmed].into_iter().filter_map(|pieces| aligner.align(pieces));
        readings.min_by_key(|(cost, _)| *cost)
    }

    /// A row's cells, or `None` for one that holds no job.
    pub fn cells(&self, row: &str) -> Result<Option<StringRecord>, SkippedLine> {
        let (mut cells, expected) = (self.pieces(row), self.columns.all.len());
        if is_frame(&cells) {
            return Ok(None);
        } else if cells.len() > expected {
            cells =
                self.align(&cells).filter(|(cost, _)| *cost < MISFIT).map_or(cells, |best| best.1);
        }
        let id = self.columns.position("JobID").and_then(|at| cells.get(at));
        match cells.len() {
            count if count == expected => Ok(Some(cells.iter().map(|cell| cell.trim()).collect())),
            _ if id.is_some_and(|id| id.contains('.') && CellKind::Id.admits(id)) => Ok(None),
            count if self.columns.cuts_values => Err(format!(
                "the line has {count} words for {expected} columns; run sacct with --parsable2"
            )
            .into()),
            count => Err(format!("the line has {count} cells for {expected} columns").into()),
        }
    }
}

fn widths(dashes: &[u8]) -> Vec<Range<usize>> {
    let runs = dashes.chunk_by(|a, b| a == b).scan(0, |at, run| {
        *at += run.len();
        Some((run[0] == b'-').then_some(*at - run.len()..*at))
    });
    runs.flatten().collect()
}
