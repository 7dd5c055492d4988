//! Walks a log line by line, copying only the lines that straddle two reads.

use std::io::BufRead;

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

/// The line as text, for formats that hold names.
pub(super) fn text(line: &[u8]) -> Result<&str, SkippedLine> {
    str::from_utf8(line).map_err(|_| "the line is not UTF-8; save the file as UTF-8".into())
}
