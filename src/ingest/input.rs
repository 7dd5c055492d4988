//! A file to import, wherever its bytes come from.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

/// A file to import. Its name is for messages, and for telling which files belong together.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub name: String,
    data: InputBytes,
}

#[derive(Clone, Debug)]
enum InputBytes {
    File(PathBuf),
    Part(FilePart),
    Stdin,
    Bundled(&'static [u8]),
}

/// Some bytes of an open file. Many parts of one file can be read at the same time.
#[derive(Clone, Debug)]
struct FilePart {
    file: Arc<File>,
    unread: Range<u64>,
}

impl Read for FilePart {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = (self.unread.end - self.unread.start).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..most], self.unread.start)?;
        self.unread.start += count as u64;
        Ok(count)
    }
}

/// It differs whenever a file has been written or replaced, even by a copy that keeps its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileStamp {
    inode: u64,
    bytes: u64,
    changed: (i64, i64),
}

impl Input {
    pub fn file(name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), data: InputBytes::File(path.into()) }
    }

    pub fn part_of(name: String, file: Arc<File>, bytes: Range<u64>) -> Self {
        Self { name, data: InputBytes::Part(FilePart { file, unread: bytes }) }
    }

    pub fn bundled(name: &str, bytes: &'static [u8]) -> Self {
        Self { name: name.into(), data: InputBytes::Bundled(bytes) }
    }

    pub(super) fn standard_input() -> Self {
        Self { name: "standard input".into(), data: InputBytes::Stdin }
    }

    /// Its size, where that is known beforehand.
    pub fn bytes(&self) -> Option<u64> {
        match &self.data {
            InputBytes::File(path) => path.metadata().ok().map(|metadata| metadata.len()),
            InputBytes::Part(part) => Some(part.unread.end - part.unread.start),
            InputBytes::Stdin => None,
            InputBytes::Bundled(bytes) => Some(bytes.len() as u64),
        }
    }

    pub fn stamp(&self) -> io::Result<FileStamp> {
        let InputBytes::File(path) = &self.data else {
            return Err(io::Error::other("it is not a file"));
        };
        let found = path.metadata()?;
        let changed = (found.ctime(), found.ctime_nsec());
        Ok(FileStamp { inode: found.ino(), bytes: found.len(), changed })
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match &self.data {
            InputBytes::File(path) => Box::new(File::open(path)?),
            InputBytes::Part(part) => Box::new(part.clone()),
            InputBytes::Stdin => Box::new(io::stdin()),
            InputBytes::Bundled(bytes) => Box::new(*bytes),
        })
    }
}
