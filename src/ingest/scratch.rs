//! Rows that a reader must come back to, kept in a temporary file once they are many.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;

const MEMORY_BYTES: usize = 1 << 20;
/// Small, since rows may be read back in any order.
const READ_BYTES: usize = 2048;

pub(super) struct ScratchWriter {
    file: BufWriter<SpooledTempFile>,
    length: u64,
    line: Vec<u8>,
    /// The first failure, which is reported when the rows are read back.
    outcome: io::Result<()>,
}

impl ScratchWriter {
    pub fn new() -> Self {
        let file = BufWriter::new(SpooledTempFile::new(MEMORY_BYTES));
        Self { file, length: 0, line: Vec::new(), outcome: Ok(()) }
    }

    /// Returns the offset by which to read it back.
    pub fn push(&mut self, row: &impl Serialize) -> u64 {
        self.line.clear();
        let encoded = serde_json::to_writer(&mut self.line, row).map_err(io::Error::from);
        self.line.push(b'\n');
        if self.outcome.is_ok() {
            self.outcome = encoded.and_then(|()| self.file.write_all(&self.line));
        }
        self.length += self.line.len() as u64;
        self.length - self.line.len() as u64
    }

    pub fn into_reader(self) -> io::Result<ScratchReader> {
        let file = self.outcome.and_then(|()| Ok(self.file.into_inner()?));
        let mut file = file.map_err(|error| {
            io::Error::other(format!("a temporary file could not be written: {error}"))
        })?;
        file.rewind()?;
        let file = BufReader::with_capacity(READ_BYTES, file);
        Ok(ScratchReader { file, position: 0, line: String::new() })
    }
}

pub(super) struct ScratchReader {
    file: BufReader<SpooledTempFile>,
    position: u64,
    line: String,
}

impl ScratchReader {
    pub fn get<T: DeserializeOwned>(&mut self, offset: u64) -> io::Result<T> {
        self.file.seek_relative(offset as i64 - self.position as i64)?;
        self.line.clear();
        self.position = offset + self.file.read_line(&mut self.line)? as u64;
        Ok(serde_json::from_str(&self.line)?)
    }
}
