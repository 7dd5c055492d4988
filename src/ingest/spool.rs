//! Where findings wait until the store takes them.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use tempfile::SpooledTempFile;

use super::finding::Finding;
use super::records::FindingRecord;
use super::report::LogReport;

const SPOOL_MEMORY_BYTES: usize = 8 << 20;

/// The findings of one import: in memory while they are few, and then in a temporary file.
pub(crate) struct Spool(Mutex<SpooledTempFile>);

impl Default for Spool {
    fn default() -> Self {
        Self(Mutex::new(SpooledTempFile::new(SPOOL_MEMORY_BYTES)))
    }
}

impl Spool {
    /// Adds a batch of [`FindingRecord`]s, and returns its offset and length.
    pub(super) fn append(&self, chunk: &[u8]) -> io::Result<(u64, usize)> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(chunk).map(|()| (offset, chunk.len()))
    }

    /// A log's findings, in batches.
    pub fn findings(&self, report: &LogReport) -> impl Iterator<Item = io::Result<Vec<Finding>>> {
        report.chunks.iter().map(|&(offset, length)| {
            let mut chunk = vec![0; length];
            let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut chunk)?;
            let chunk = str::from_utf8(&chunk).map_err(io::Error::other)?;
            let records = serde_json::Deserializer::from_str(chunk).into_iter::<FindingRecord>();
            records.map(|record| Ok(record?.into())).collect()
        })
    }
}
