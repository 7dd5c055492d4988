//! What the readers of tables share, for finding a header and its delimiter.

/// What a table may be delimited with.
pub(super) const DELIMITERS: [u8; 4] = *b"|\t;,";

/// The first lines of a log that are not blank, with their offsets. A header may follow a title.
pub(super) fn first_lines(head: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines =
        head.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).scan(0, |offset, line| {
            *offset += line.len();
            Some((*offset - line.len(), line.trim_ascii_end()))
        });
    lines.filter(|(_, line)| !line.is_empty()).take(50)
}

/// Splits one line as a spreadsheet would.
pub(super) fn split(line: &[u8], delimiter: u8) -> Vec<String> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).from_reader(line);
    let record = reader.byte_records().next().and_then(Result::ok).unwrap_or_default();
    record.iter().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect()
}
