//! Tells where in its file a CSV row lies. The csv crate's own line count is off after a blank line
//! or a CRLF, and it closes a dangling quote without a word.

use std::collections::VecDeque;
use std::io::{self, Read};

pub(super) struct LineCounter<R> {
    stream: R,
    read: u64,
    /// The offsets of the last bytes of lines that are read but not yet passed.
    ahead: VecDeque<u64>,
    passed: u64,
    last_byte: u8,
    ended: bool,
}

impl<R> LineCounter<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, read: 0, ahead: VecDeque::new(), passed: 0, last_byte: 0, ended: false }
    }

    /// The line of the byte before `offset`, which never goes down.
    pub fn line_before(&mut self, offset: u64) -> u64 {
        while self.ahead.pop_front_if(|feed| *feed + 1 < offset).is_some() {
            self.passed += 1;
        }
        self.passed + 1
    }

    /// Whether the last row ran into the end of the file, and no quote closed it there.
    pub fn ended_without_quote(&self) -> bool {
        self.ended && self.last_byte != b'"'
    }
}

impl<R: Read> Read for LineCounter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        for at in memchr::memchr2_iter(b'\n', b'\r', &buffer[..count]) {
            let before = at.checked_sub(1).map_or(self.last_byte, |before| buffer[before]);
            if (before, buffer[at]) == (b'\r', b'\n') {
                self.ahead.pop_back();
            }
            self.ahead.push_back(self.read + at as u64);
        }
        self.read += count as u64;
        match buffer[..count].last() {
            Some(byte) => self.last_byte = *byte,
            None => self.ended = true,
        }
        Ok(count)
    }
}
