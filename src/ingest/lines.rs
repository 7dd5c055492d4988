//! Walks a log line by line, copying only the lines that straddle two reads.

use std::io::BufRead;
use std::ops::Range;

use regex::bytes::Regex;

use super::collector::Findings;
use super::error::{SkippedLine, UnreadableLog};

/// Calls `read` on each line that is not blank, and reports the lines that it fails on.
///
/// If the stream breaks off, the lines before the break stand and the broken one is dropped.
pub(super) fn each(
    stream: &mut dyn BufRead,
    findings: &mut Findings,
    mut read: impl FnMut(&[u8], &mut Findings) -> Result<(), SkippedLine>,
) -> Result<(), UnreadableLog> {
    let mut visit = |line: &[u8], findings: &mut Findings| {
        findings.line += 1;
        if !line.iter().all(u8::is_ascii_whitespace)
            && let Err(reason) = read(line, findings)
        {
            findings.skip(reason);
        }
    };
    let (mut carried, mut last_byte) = (Vec::new(), 0);
    loop {
        let chunk = match stream.fill_buf() {
            Ok([]) => break,
            Ok(chunk) => chunk,
            Err(error) => return findings.broke_off(error),
        };
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', chunk) {
            let before = end.checked_sub(1).map_or(last_byte, |before| chunk[before]);
            if (before, chunk[end]) == (b'\r', b'\n') {
                // The carriage return has ended this line already.
            } else if carried.is_empty() {
                visit(&chunk[start..end], findings);
            } else {
                carried.extend_from_slice(&chunk[start..end]);
                visit(&carried, findings);
                carried.clear();
            }
            start = end + 1;
        }
        carried.extend_from_slice(&chunk[start..]);
        let length = chunk.len();
        last_byte = chunk[length - 1];
        stream.consume(length);
    }
    visit(&carried, findings);
    Ok(())
}

/// Like [`each`], but only for the lines that `pattern` is found in, and with where it was found.
///
/// Many lines are searched at once, as grep does, so the other lines cost next to nothing.
pub(super) fn each_matching(
    stream: &mut dyn BufRead,
    pattern: &Regex,
    findings: &mut Findings,
    mut read: impl FnMut(&[u8], Range<usize>, &mut Findings) -> Result<(), SkippedLine>,
) -> Result<(), UnreadableLog> {
    let mut search = |lines: &[u8], line_end: u8, findings: &mut Findings| {
        let count = |bytes: &[u8]| memchr::memchr_iter(line_end, bytes).count() as u64;
        let (before, mut at) = (findings.line, 0);
        while let Some(found) = pattern.find_at(lines, at) {
            let start = memchr::memrchr2(b'\n', b'\r', &lines[at..found.start()]);
            let start = start.map_or(at, |end| at + end + 1);
            let rest = memchr::memchr2(b'\n', b'\r', &lines[found.end()..]);
            at = rest.map_or(lines.len(), |length| found.end() + length);
            let within = found.start() - start..found.end() - start;
            if let Err(reason) = read(&lines[start..at], within, findings) {
                findings.line = before + count(&lines[..start]) + 1;
                findings.skip(reason);
            }
        }
        findings.line = before + count(lines);
    };
    let (mut carried, mut line_end) = (Vec::new(), b'\r');
    loop {
        let chunk = match stream.fill_buf() {
            Ok([]) => break,
            Ok(chunk) => chunk,
            Err(error) => return findings.broke_off(error),
        };
        // A carriage return ends a line by itself only in a file that has no line feeds.
        if line_end == b'\r' && memchr::memchr(b'\n', chunk).is_some() {
            line_end = b'\n';
        }
        let mut rest = chunk;
        if let Some((first, last)) =
            memchr::memchr(line_end, chunk).zip(memchr::memrchr(line_end, chunk))
        {
            carried.extend_from_slice(&chunk[..=first]);
            search(&carried, line_end, findings);
            search(&chunk[first + 1..=last], line_end, findings);
            carried.clear();
            rest = &chunk[last + 1..];
        }
        carried.extend_from_slice(rest);
        let length = chunk.len();
        stream.consume(length);
    }
    search(&carried, line_end, findings);
    Ok(())
}

/// The line as text, for formats that hold names.
pub(super) fn text(line: &[u8]) -> Result<&str, SkippedLine> {
    str::from_utf8(line).map_err(|_| "the line is not UTF-8; save the file as UTF-8".into())
}
