//! Gives the content of files: decompressed, as UTF-8 where they are text, and within limits.

use std::io::{self, BufReader, ErrorKind, Read};

use super::input::Input;

/// Spark puts a whole query plan on one line, which reaches tens of megabytes.
const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_DECOMPRESSED_BYTES: u64 = 64 << 30;

/// Begins a binary MapReduce history, which must not be decoded as text.
pub(super) const AVRO_BINARY: &[u8] = b"Avro-Binary";
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// Spark writes blocks of 32 KiB.
const MAX_SNAPPY_BLOCK: usize = 32 << 20;

type ByteStream<'a> = Box<dyn Read + 'a>;

/// The parts' contents, one after another.
pub(super) fn open<'a>(parts: &'a [Input], progress: &'a (dyn Fn(u64) + Sync)) -> ByteStream<'a> {
    Box::new(concatenate(parts.iter().enumerate().map(move |(index, part)| {
        let line_break: &[u8] = if index == 0 { b"" } else { b"\n" };
        let content = decode(decompress(Box::new(Counted(part.open()?, progress)))?)?;
        Ok(Box::new(line_break.chain(content)) as ByteStream)
    })))
}

/// One stream from many, each of which is opened when its turn comes.
pub(crate) fn concatenate<'a>(
    streams: impl Iterator<Item = io::Result<ByteStream<'a>>>,
) -> impl Read {
    Joined { current: Box::new(io::empty()), rest: streams }
}

/// Whether an error means that a limit was passed, and not that the file is damaged.
pub(super) fn is_over_limit(error: &io::Error) -> bool {
    error.kind() == ErrorKind::FileTooLarge
}

/// The first bytes of a stream, and the stream as it was.
fn peek(mut stream: ByteStream) -> io::Result<(Vec<u8>, ByteStream)> {
    let mut magic = Vec::new();
    stream.by_ref().take(16).read_to_end(&mut magic)?;
    Ok((magic.clone(), Box::new(io::Cursor::new(magic).chain(stream))))
}

fn decompress(raw: ByteStream) -> io::Result<ByteStream> {
    let (magic, raw) = peek(raw)?;
    let unsupported = |kind| Err(io::Error::other(format!("it is {kind}; unpack it first")));
    Ok(match &magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(raw)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::new(raw)?),
        _ if magic.starts_with(b"LZ4Block") => {
            Box::new(Lz4(lz4_java_wrc::Lz4BlockInput::new(BufReader::new(raw))))
        }
        _ if magic.starts_with(XERIAL_MAGIC) => {
            Box::new(Xerial { framed: BufReader::new(raw), block: io::Cursor::default() })
        }
        [b'P', b'K', 3, 4, ..] => {
            return unsupported("a zip archive or a spreadsheet (save that as CSV)");
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => return unsupported("compressed with bzip2"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => return unsupported("compressed with xz"),
        [0x04, 0x22, 0x4d, 0x18, ..] => {
            return unsupported("in the LZ4 frame format, which Spark does not write");
        }
        _ => raw,
    })
}

fn decode(content: ByteStream) -> io::Result<ByteStream> {
    let (magic, content) = peek(content)?;
    if magic.starts_with(AVRO_BINARY) {
        return Ok(Box::new(Limited { content, total: 0, line: None }));
    }
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(content);
    Ok(Box::new(Limited { content: Box::new(text), total: 0, line: Some(0) }))
}

struct Counted<'a, R>(R, &'a (dyn Fn(u64) + Sync));

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| (self.1)(*count as u64))
    }
}

struct Joined<'a, I> {
    current: ByteStream<'a>,
    rest: I,
}

impl<'a, I: Iterator<Item = io::Result<ByteStream<'a>>>> Read for Joined<'a, I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.current.read(buffer)? {
                0 if !buffer.is_empty() => match self.rest.next() {
                    Some(next) => self.current = next?,
                    None => return Ok(0),
                },
                count => return Ok(count),
            }
        }
    }
}

struct Limited<'a> {
    content: ByteStream<'a>,
    total: u64,
    /// The length of the current line so far, if the content is text.
    line: Option<usize>,
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        self.total += count as u64;
        self.line = self.line.map(|length| {
            memchr::memrchr2(b'\n', b'\r', &buffer[..count])
                .map_or(length + count, |end| count - end - 1)
        });
        let over = |what: String| Err(io::Error::new(ErrorKind::FileTooLarge, what));
        if self.line.is_some_and(|length| length > MAX_LINE_BYTES) {
            over(format!("a line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20))
        } else if self.total > MAX_DECOMPRESSED_BYTES {
            over(format!("it holds more than the limit of {} GiB", MAX_DECOMPRESSED_BYTES >> 30))
        } else {
            Ok(count)
        }
    }
}

/// The decoder reports the end of each lz4-java stream as the end of the file. A second read
/// tells the two apart.
struct Lz4<R>(R);

impl<R: Read> Read for Lz4<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 => self.0.read(buffer),
            count => Ok(count),
        }
    }
}

/// snappy-java's framing: a 16-byte header, then raw snappy blocks behind big-endian lengths.
struct Xerial<R> {
    framed: BufReader<R>,
    block: io::Cursor<Vec<u8>>,
}

impl<R: Read> Read for Xerial<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use io::BufRead;
        while self.block.fill_buf()?.is_empty() && !self.framed.fill_buf()?.is_empty() {
            let mut length = [0; 4];
            self.framed.read_exact(&mut length)?;
            if XERIAL_MAGIC.starts_with(&length) {
                self.framed.read_exact(&mut [0; 12])?;
                continue;
            }
            let length = (u32::from_be_bytes(length) as usize).min(MAX_SNAPPY_BLOCK);
            let mut packed = vec![0; length];
            self.framed.read_exact(&mut packed)?;
            if snap::raw::decompress_len(&packed)? > MAX_SNAPPY_BLOCK {
                return Err(io::Error::other("a snappy block is too large"));
            }
            self.block = io::Cursor::new(snap::raw::Decoder::new().decompress_vec(&packed)?);
        }
        self.block.read(buffer)
    }
}
