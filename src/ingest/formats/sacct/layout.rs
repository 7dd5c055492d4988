//! Finds the columns of sacct's output, and cuts its lines into cells.

use std::ops::Range;

use csv::StringRecord;

use crate::ingest::error::{SkippedLine, UnreadableLog};
use crate::ingest::table::{DELIMITERS, first_lines, split};

/// Gives everything that we use.
pub(super) const COMMAND: &str = "sacct --allusers --allocations --parsable2 --starttime now-30days \
    --format JobID,JobName,User,Partition,State,Submit,Start,End,Elapsed,AllocTRES,Comment";

enum Cut {
    Delimiter(u8),
    /// The characters under each run of dashes.
    Widths(Vec<Range<usize>>),
    /// Fixed width without its header, where only blanks show the columns.
    Blanks,
}

pub(super) struct SacctLayout {
    /// In lower case.
    names: Vec<String>,
    cut: Cut,
    /// The lines up to and including the header.
    pub header_lines: u64,
}

pub(super) fn resembles(head: &[u8]) -> bool {
    let headless = |(_, line): (usize, &[u8])| {
        line.first().is_some_and(u8::is_ascii_digit) && memchr::memchr_iter(b'|', line).count() >= 3
    };
    SacctLayout::from_header(head).is_some() || first_lines(head).take(1).any(headless)
}

fn is_id(name: &str) -> bool {
    name.eq_ignore_ascii_case("jobid") || name.eq_ignore_ascii_case("jobidraw")
}

impl SacctLayout {
    pub fn find(head: &[u8], columns: Option<&str>) -> Result<Self, UnreadableLog> {
        if let Some(layout) = Self::from_header(head) {
            return Ok(layout);
        }
        let columns = columns.ok_or(UnreadableLog::new(
            "it looks like sacct output without a header; name its columns with --columns, as they \
             were given to sacct --format",
        ))?;
        let names: Vec<_> = columns
            .split(',')
            .map(|name| name.split('%').next().unwrap_or(name).trim().to_lowercase())
            .collect();
        let splits = |delimiter: &u8| {
            let enough = if *delimiter == b'|' { 1 } else { names.len() - 1 };
            first_lines(head)
                .any(|(_, line)| memchr::memchr_iter(*delimiter, line).count() >= enough)
        };
        let cut = DELIMITERS.into_iter().find(splits).map_or(Cut::Blanks, Cut::Delimiter);
        Ok(Self { names, cut, header_lines: 0 })
    }

    fn from_header(head: &[u8]) -> Option<Self> {
        let lines: Vec<_> = first_lines(head).collect();
        lines.iter().enumerate().find_map(|(index, (offset, line))| {
            let delimited = DELIMITERS
                .into_iter()
                .map(|delimiter| (split(line, delimiter), Cut::Delimiter(delimiter)));
            let dashes = lines
                .get(index + 1)
                .filter(|(_, next)| next.iter().all(|byte| b"- ".contains(byte)));
            let words =
                String::from_utf8_lossy(line).split_whitespace().map(String::from).collect();
            let aligned =
                (words, dashes.map_or(Cut::Blanks, |(_, dashes)| Cut::Widths(widths(dashes))));
            // A pasted command line has the same names, but is no header.
            let is_header = |names: &[String]| {
                names.len() > 1
                    && names.iter().any(|name| is_id(name))
                    && !names.iter().any(|name| name.contains("sacct"))
            };
            let (names, cut) = delimited.chain([aligned]).find(|(names, _)| is_header(names))?;
            let header_lines = memchr::memchr_iter(b'\n', &head[..*offset]).count() as u64 + 1;
            Some(Self {
                names: names.iter().map(|name| name.to_lowercase()).collect(),
                cut,
                header_lines,
            })
        })
    }

    pub fn delimiter(&self) -> u8 {
        if let Cut::Delimiter(delimiter) = self.cut { delimiter } else { b'|' }
    }

    pub fn is_fixed_width(&self) -> bool {
        !matches!(self.cut, Cut::Delimiter(_))
    }

    /// The first of some alternative columns that there is.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        names
            .iter()
            .find_map(|name| self.names.iter().position(|other| other.eq_ignore_ascii_case(name)))
    }

    /// Extra cells come from a delimiter that ends the line or, since sacct does not quote, from
    /// one in free text. The right reading leaves times where the times should be.
    fn without_extras(&self, cells: &[String]) -> Option<Vec<String>> {
        let (row, extras) = cells.split_at(self.names.len());
        let trimmed = extras.iter().all(String::is_empty).then(|| row.to_vec());
        let join_at = |at: usize| {
            let mut cells = cells.to_vec();
            let joined =
                cells.drain(at..=at + cells.len() - self.names.len()).collect::<Vec<_>>().join("|");
            cells.insert(at, joined);
            cells
        };
        let is_sound = |cells: &Vec<String>| {
            let mut times = ["Submit", "Start", "End", "Elapsed"]
                .into_iter()
                .filter_map(|name| self.column(&[name]));
            let is_time = |cell: &str| {
                matches!(cell, "" | "Unknown" | "None")
                    || cell.starts_with(|c: char| c.is_ascii_digit())
            };
            times.all(|at| is_time(cells[at].trim()))
        };
        let free_text = ["SubmitLine", "Comment", "JobName"]
            .into_iter()
            .filter_map(|name| self.column(&[name]));
        trimmed.into_iter().chain(free_text.map(join_at)).find(is_sound)
    }

    /// A line's cells, or `None` for a line that only frames the table.
    pub fn cells(&self, line: &str) -> Result<Option<StringRecord>, SkippedLine> {
        let mut cells: Vec<String> = match &self.cut {
            Cut::Delimiter(delimiter) if *delimiter != b'|' || line.starts_with('"') => {
                split(line.as_bytes(), *delimiter)
            }
            Cut::Delimiter(_) => line.split('|').map(String::from).collect(),
            // sacct pads by bytes.
            Cut::Widths(widths) => {
                let cell = |at: &Range<usize>| {
                    line.as_bytes().get(at.start..at.end.min(line.len())).unwrap_or_default()
                };
                widths.iter().map(|at| String::from_utf8_lossy(cell(at)).into()).collect()
            }
            Cut::Blanks => line
                .replace("CANCELLED by ", "CANCELLED_by_")
                .split_whitespace()
                .map(String::from)
                .collect(),
        };
        let frames = |cell: &String| cell.trim().bytes().all(|byte| byte == b'-');
        if cells.iter().all(frames) || cells.iter().any(|cell| is_id(cell.trim())) {
            return Ok(None);
        }
        let expected = self.names.len();
        if cells.len() > expected && !self.is_fixed_width() {
            cells = self.without_extras(&cells).unwrap_or(cells);
        }
        let is_step =
            self.column(&["JobID"]).and_then(|at| cells.get(at)).is_some_and(|id| id.contains('.'));
        match cells.len() {
            count if count == expected => Ok(Some(cells.iter().map(|cell| cell.trim()).collect())),
            _ if is_step => Ok(None),
            count if self.is_fixed_width() => Err(format!(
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
