//! Our CSV: one row for each group of equal containers.
//!
//! Rows with the same pipeline, run and job form one job, wherever in the file they are.

mod header;
mod jobs;
mod position;

use std::io::{self, Read};

use csv::{ByteRecord, StringRecord};

use self::header::CsvHeader;
use self::jobs::{CsvJobs, CsvRow};
use self::position::LineCounter;
use crate::ingest::cells::{CellError, Cells, MB, RowReader};
use crate::ingest::collector::Findings;
use crate::ingest::error::{SkippedLine, UnreadableLog, quoted};
use crate::ingest::format::{Exactness, LogFormat, OpenLog, Recognition};
use crate::model::time::DAY;
use crate::model::{Cause, Millis, Resource, Resources, RunId, Status};

const MAX_CONTAINERS: f64 = 1e7;

/// A spreadsheet's day numbers for the years 1982 to 2064, as they look when read as seconds.
const DAY_NUMBERS: std::ops::Range<Millis> = 30_000_000..60_000_000;

pub(super) const FORMAT: LogFormat = LogFormat::new(
    "csv",
    "a CSV",
    Recognition::Resemblance(|head, _| header::resembles(head)),
    Exactness::UNKNOWN,
    read,
);

fn read(log: OpenLog, findings: &mut Findings) -> Result<(), UnreadableLog> {
    let header = CsvHeader::find(log.head)?;
    let title = &log.head[..header.offset];
    io::copy(&mut log.stream.take(title.len() as u64), &mut io::sink())?;
    let mut cells = Cells::new(log.settings, header.delimiter);
    let mut table = CsvReader::new(header);
    let mut lines_before = memchr::memchr_iter(b'\n', title).count() as u64;
    let mut swallowed = table.read_rows(log.stream, &mut lines_before, &mut cells, findings)?;
    while let Some(rest) = swallowed {
        swallowed = table.read_rows(&mut &rest[..], &mut lines_before, &mut cells, findings)?;
    }
    cells.finish(&mut table, findings)?;

    Ok(table.jobs.report(&FORMAT.source(), findings)?)
}

struct CsvReader {
    header: CsvHeader,
    /// Further columns, and whether each holds a resource. Its first value decides.
    others: Vec<(usize, Resource, Option<bool>)>,
    jobs: CsvJobs,
}

impl CsvReader {
    fn new(header: CsvHeader) -> Self {
        let other =
            |(column, name)| (column, Resource::from_key(name), (name == "gpu").then_some(true));
        let others = header.others().take(Resources::MAX_KINDS - 2).map(other).collect();
        Self { header, others, jobs: CsvJobs::new() }
    }

    /// Reads to the end. A quote that is never closed swallows the rest of the file into one cell;
    /// that text is then returned, to be read again.
    fn read_rows(
        &mut self,
        stream: &mut dyn Read,
        lines_before: &mut u64,
        cells: &mut Cells,
        findings: &mut Findings,
    ) -> Result<Option<Vec<u8>>, UnreadableLog> {
        let mut reader = (csv::ReaderBuilder::new().delimiter(self.header.delimiter))
            .terminator(csv::Terminator::CRLF)
            .has_headers(false)
            .flexible(true)
            .from_reader(LineCounter::new(stream));
        let mut record = ByteRecord::new();
        loop {
            match reader.read_byte_record(&mut record) {
                Ok(true) => {}
                Ok(false) => return Ok(None),
                Err(error) => return findings.broke_off(error.into()).map(|()| None),
            }
            let inner_breaks = memchr::memchr_iter(b'\n', record.as_slice()).count() as u64;
            let end = reader.position().byte();
            let unclosed = reader.get_ref().ended_without_quote();
            let ends_in_break = unclosed && record.as_slice().ends_with(b"\n");
            findings.line =
                *lines_before + reader.get_mut().line_before(end) + u64::from(ends_in_break)
                    - inner_breaks;
            let last = record.iter().next_back().unwrap_or_default();
            if let Some(line_end) = memchr::memchr(b'\n', last).filter(|_| unclosed) {
                findings.skip("a quote is never closed");
                *lines_before = findings.line;
                return Ok(Some(last[line_end + 1..].to_vec()));
            }
            let delimiters = |cell: &[u8]| memchr::memchr_iter(self.header.delimiter, cell).count();
            let holds_rows = inner_breaks > 0
                && record.iter().any(|cell| {
                    cell.contains(&b'\n') && delimiters(cell) + 1 >= self.header.cells.len()
                });
            let outcome = match StringRecord::from_byte_record(record.clone()) {
                _ if holds_rows => Err("a quote is not closed on its line".into()),
                Ok(row) => cells.offer(&row, self, findings),
                Err(_) => Err("the row is not UTF-8; save the file as \"CSV UTF-8\"".into()),
            };
            match outcome {
                Ok(()) => {}
                Err(reason) if inner_breaks == 0 => findings.skip(reason),
                Err(reason) => findings.skip(format!(
                    "{reason} (a quote joins the next {inner_breaks} lines \
                     to this one, so they are left out too)"
                )),
            }
        }
    }

    fn size(
        &mut self,
        row: &StringRecord,
        cells: &mut Cells,
        findings: &mut Findings,
    ) -> Result<Resources, CellError> {
        let cell = |name| cell(&self.header, row, name).unwrap_or_default();
        let memory = cells.bytes("memory_mb", cell("memory_mb"), self.header.memory_unit);
        let vcores = match cell("vcores").strip_suffix('m') {
            Some(thousandths) => cells.number("vcores", thousandths)? / 1000.0,
            None => cells.number("vcores", cell("vcores"))?,
        };
        let memory_mb = memory? / MB;
        if memory_mb.fract() != 0.0 && memory_mb < 100.0 {
            findings.warn(
                "some containers have only a few MB and a fraction; if 2.048 \
                 means 2048, give --decimal comma",
            );
        }
        let mut size = Resources::new(
            Resource::Memory.amount_of(memory_mb).map_err(SkippedLine::new)?,
            Resource::Vcores.amount_of(vcores).map_err(SkippedLine::new)?,
        );
        for (column, resource, counted) in &mut self.others {
            let Some(value) = row.get(*column).and_then(filled) else { continue };
            let name = resource.key();
            let is_resource = *counted.get_or_insert_with(|| {
                let whole = !describes_job(name)
                    && value.parse::<f64>().is_ok_and(|number| resource.amount_of(number).is_ok());
                findings.warn(match whole {
                    true => format!(
                        "column {} is read as a resource that each container needs",
                        quoted(name)
                    ),
                    false => format!("column {} is ignored", quoted(name)),
                });
                whole
            });
            if is_resource {
                size = size.with(
                    resource,
                    resource.amount_of(cells.number(name, value)?).map_err(SkippedLine::new)?,
                );
            }
        }
        if size == Resources::default() {
            return Err("memory_mb and vcores are both zero".to_owned().into());
        }
        Ok(size)
    }
}

impl RowReader for CsvReader {
    fn row(
        &mut self,
        row: &StringRecord,
        cells: &mut Cells,
        findings: &mut Findings,
    ) -> Result<(), CellError> {
        let expected = self.header.cells.len();
        let written = || row.iter().map(|cell| cell.trim().trim_start_matches('\u{feff}'));
        if written().all(str::is_empty) || written().eq(&self.header.cells) {
            return Ok(());
        }
        // A row may stop short only of columns that can be left out without changing its meaning.
        let needed =
            self.header.names.iter().rposition(|name| header::REQUIRED.contains(&name.as_str()));
        if Some(row.len()) <= needed || written().skip(expected).any(|cell| !cell.is_empty()) {
            return Err(
                format!("the row has {} cells, and the header has {expected}", row.len()).into()
            );
        }
        if row.len() < expected {
            findings
                .warn("some rows are shorter than the header, and their last cells count as empty");
        }
        let size = self.size(row, cells, findings);
        let cell = |name| cell(&self.header, row, name);
        let required = |name| cell(name).ok_or_else(|| format!("{name} is empty"));
        let name = |name| {
            self.header.column(name).and_then(|column| row.get(column)).unwrap_or_default().trim()
        };
        let run = RunId::new(name("pipeline"), name("run")).map_err(SkippedLine::new)?;

        // Every time is read before any failure counts, since one may settle how to read another.
        let start = cells.time("start", required("start")?, 0);
        let near = *start.as_ref().unwrap_or(&0);
        let submit = cell("submit").map(|submit| cells.time("submit", submit, near)).transpose();
        let mut end = cells.time("end", required("end")?, near);
        if end.as_ref().is_ok_and(|end| *end < near) {
            end = cells.time("end", required("end")?, Millis::MAX);
        }
        let (start, submit, end, size) = (start?, submit?, end?, size?);
        if end < start {
            return Err(format!("end, {}, is before start", quoted(required("end")?)).into());
        }
        if DAY_NUMBERS.contains(&start)
            && required("start")?.contains(['.', ','])
            && end - start < 2000
        {
            let reason =
                "looks like a spreadsheet's day number; format the column as a date and time";
            return Err(format!("start, {}, {reason}", quoted(required("start")?)).into());
        }
        if start < 365 * DAY {
            findings.warn("some times are in 1970, because bare numbers are read as epoch seconds");
        }
        let count =
            cell("containers").map_or(Ok(1.0), |count| cells.number("containers", count))?;
        if count.fract() != 0.0 || count > MAX_CONTAINERS {
            return Err(format!(
                "containers is {count}; expected a whole number up to {MAX_CONTAINERS}"
            )
            .into());
        }
        let job = Some(name("job")).filter(|job| !job.is_empty()).unwrap_or(&run.run).to_owned();
        let mb = |peak| cells.bytes("peak_memory_mb", peak, self.header.peak_memory_unit);
        let peak = cell("peak_memory_mb").map(mb).transpose()?;
        let peak_mb =
            peak.map(|bytes| Resource::Memory.amount_of(bytes / MB).map_err(SkippedLine::new));
        let cpu_seconds =
            cell("cpu_seconds").map(|cpu| cells.number("cpu_seconds", cpu)).transpose()?;
        // Tools write zero for what they did not measure.
        let used = [peak_mb.transpose()?, cpu_seconds.map(|each| (each * count * 1000.0) as u64)]
            .map(|amount| amount.filter(|amount| *amount > 0));
        let row = CsvRow {
            used,
            line: findings.line,
            job: [run.pipeline, run.run, job],
            times: [submit.unwrap_or(start), start, end],
            containers: (count as u64, size),
            ending: ending(cell("status"), cell("cause"), findings)?,
            after: self.header.column("after").map(|_| names_in(cell("after").unwrap_or_default())),
            gang: cell("gang").map_or(Ok(false), flag)?,
            input_bytes: cell("input_bytes")
                .map(|bytes| cells.bytes("input_bytes", bytes, 1.0))
                .transpose()?,
            labels: ["name", "user", "queue"].map(|name| cell(name).map(String::from)),
        };
        self.jobs.add(&row);
        Ok(())
    }
}

fn cell<'a>(header: &CsvHeader, row: &'a StringRecord, name: &str) -> Option<&'a str> {
    filled(row.get(header.column(name)?)?)
}

/// Whether a column's name shows that its numbers are facts about the job, and no resource.
fn describes_job(column: &str) -> bool {
    const WORDS: &[&str] = &[
        "id", "index", "unnamed", "row", "number", "duration", "elapsed", "runtime", "seconds",
        "ms", "time", "wait", "exit", "code", "cost", "price", "priority", "attempt", "attempts",
        "retries", "year", "month", "day", "version", "bytes", "records", "rows", "nodes",
    ];
    column.split('_').any(|word| WORDS.contains(&word))
}

fn filled(cell: &str) -> Option<&str> {
    let cell = cell.trim();
    let blanks = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\N"];
    (!blanks.iter().any(|blank| cell.eq_ignore_ascii_case(blank))).then_some(cell)
}

fn names_in(list: &str) -> Vec<String> {
    list.split([',', ';', '|']).filter_map(filled).map(String::from).collect()
}

/// A row with a cause and no status did not succeed.
fn ending(
    status_cell: Option<&str>,
    cause_cell: Option<&str>,
    findings: &mut Findings,
) -> Result<(Status, Option<Cause>), SkippedLine> {
    let known = cause_cell.or(status_cell).and_then(cause);
    if cause_cell.is_some() && known.is_none() {
        findings.warn(
            "causes other than out_of_memory, timeout, preempted and node_failure are ignored, so \
             without a status those rows count as succeeded",
        );
    }
    let (implied, cause) = known.unzip();
    let status = status_cell.map_or(Ok(implied.unwrap_or(Status::Succeeded)), status)?;
    Ok((status, cause.filter(|_| status != Status::Succeeded)))
}

/// A cause as we, Slurm or Kubernetes spell it, with the status that it implies.
fn cause(cell: &str) -> Option<(Status, Cause)> {
    let letters: String = cell.chars().filter(|c| c.is_alphanumeric()).collect();
    Some(match letters.to_lowercase().as_str() {
        "outofmemory" | "oom" | "oomkilled" => (Status::Failed, Cause::OutOfMemory),
        "nodefailure" | "nodefail" => (Status::Failed, Cause::NodeFailure),
        "timeout" | "timedout" | "deadlineexceeded" => (Status::Killed, Cause::Timeout),
        "preempted" => (Status::Killed, Cause::Preempted),
        _ => return None,
    })
}

fn status(cell: &str) -> Result<Status, SkippedLine> {
    if let Some((implied, _)) = cause(cell) {
        return Ok(implied);
    }
    Ok(match cell.to_lowercase().as_str() {
        "succeeded" | "success" | "successful" | "completed" | "finished" | "ok" => {
            Status::Succeeded
        }
        "failed" | "failure" | "error" => Status::Failed,
        "killed" | "cancelled" | "canceled" => Status::Killed,
        "incomplete" | "running" => Status::Incomplete,
        _ => {
            return Err(format!(
                "status is {}; expected succeeded, failed, killed or incomplete",
                quoted(cell)
            )
            .into());
        }
    })
}

fn flag(cell: &str) -> Result<bool, SkippedLine> {
    match cell.to_lowercase().as_str() {
        "true" | "yes" | "y" | "t" | "1" => Ok(true),
        "false" | "no" | "n" | "f" | "0" => Ok(false),
        _ => Err(format!("gang is {}; expected true or false", quoted(cell)).into()),
    }
}
