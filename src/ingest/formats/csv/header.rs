//! Finds the CSV's header, and what each column means.

use crate::ingest::cells::{MB, size_unit};
use crate::ingest::error::{UnreadableLog, quoted};
use crate::ingest::table::{DELIMITERS, first_lines, split};

pub(super) const REQUIRED: [&str; 6] = ["pipeline", "run", "start", "end", "memory_mb", "vcores"];
const OPTIONAL: [&str; 13] = [
    "job",
    "after",
    "submit",
    "containers",
    "status",
    "cause",
    "peak_memory_mb",
    "cpu_seconds",
    "gang",
    "input_bytes",
    "name",
    "user",
    "queue",
];

#[derive(Debug)]
pub(super) struct CsvHeader {
    /// Where its line begins.
    pub offset: usize,
    pub delimiter: u8,
    /// As written, to recognise it when files were concatenated.
    pub cells: Vec<String>,
    /// In our spelling.
    pub names: Vec<String>,
    /// The bytes in one unit of the memory column, and of the peak memory column.
    pub memory_unit: f64,
    pub peak_memory_unit: f64,
}

/// Whether there is a header, even one that lacks columns.
pub(super) fn resembles(head: &[u8]) -> bool {
    closest(head).is_some_and(|header| {
        header.column("pipeline").is_some() || header.column("vcores").is_some()
    })
}

fn closest(head: &[u8]) -> Option<CsvHeader> {
    let headers = first_lines(head).flat_map(|(offset, line)| {
        DELIMITERS.map(|delimiter| CsvHeader::new(offset, delimiter, split(line, delimiter)))
    });
    headers.filter(|header| header.missing().len() <= 4).min_by_key(|header| header.missing().len())
}

impl CsvHeader {
    pub fn find(head: &[u8]) -> Result<Self, UnreadableLog> {
        let header = closest(head).ok_or_else(|| {
            UnreadableLog::new(format!("it has no header with {}", REQUIRED.join(",")))
        })?;
        if !header.missing().is_empty() {
            return Err(UnreadableLog::new(format!(
                "the header lacks {}",
                header.missing().join(", ")
            )));
        }
        let repeats = |(index, name): &(usize, &String)| {
            !name.is_empty() && header.column(name) != Some(*index)
        };
        match header.names.iter().enumerate().find(repeats) {
            Some((_, name)) => {
                Err(UnreadableLog::new(format!("the header has two columns for {}", quoted(name))))
            }
            None => Ok(header),
        }
    }

    fn new(offset: usize, delimiter: u8, cells: Vec<String>) -> Self {
        let (mut memory_unit, mut peak_memory_unit) = (MB, MB);
        let mut name = |cell: &String| {
            let words = cell.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            let words: Vec<_> = words.map(str::to_lowercase).collect();
            let joined = words.concat();
            let unit_after = |name| {
                size_unit(
                    Some(joined.strip_prefix(name)?).filter(|unit| !unit.is_empty()).unwrap_or("m"),
                )
            };
            let (unit, peak_unit) = (unit_after("memory"), unit_after("peakmemory"));
            memory_unit = unit.unwrap_or(memory_unit);
            peak_memory_unit = peak_unit.unwrap_or(peak_memory_unit);
            match joined.as_str() {
                _ if unit.is_some() => "memory_mb".into(),
                _ if peak_unit.is_some() => "peak_memory_mb".into(),
                "cpuseconds" => "cpu_seconds".into(),
                "inputbytes" => "input_bytes".into(),
                "vcores" | "vcore" => "vcores".into(),
                "dependson" | "dependencies" | "upstream" => "after".into(),
                "gpus" => "gpu".into(),
                "starttime" | "endtime" | "submittime" => joined.trim_end_matches("time").into(),
                "pipelineid" | "runid" | "jobid" => joined.trim_end_matches("id").into(),
                _ => words.join("_"),
            }
        };
        let names = cells.iter().map(&mut name).collect();
        Self { offset, delimiter, cells, names, memory_unit, peak_memory_unit }
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|other| other == name)
    }

    /// The columns that are not ours, and so may be further resources.
    pub fn others(&self) -> impl Iterator<Item = (usize, &str)> {
        let ours =
            |name: &str| name.is_empty() || REQUIRED.contains(&name) || OPTIONAL.contains(&name);
        self.names.iter().map(String::as_str).enumerate().filter(move |(_, name)| !ours(name))
    }

    fn missing(&self) -> Vec<&'static str> {
        REQUIRED.into_iter().filter(|name| self.column(name).is_none()).collect()
    }
}
