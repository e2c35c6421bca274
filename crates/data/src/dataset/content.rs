//! The bytes of a file, as stored and decompressed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::file_cache::{CachedFile, read_at};
use super::pipe::{self, StreamedPipe};
use crate::{Compression, Error};

const BUFFER_BYTES: usize = 1 << 17;
/// The decompressed bytes from which the compression ratio is estimated.
const SAMPLE_BYTES: u64 = 2 << 20;

pub(super) enum Content {
    File(CachedFile),
    SpooledPipe(Arc<File>),
    StreamedPipe(StreamedPipe),
    Memory(Box<dyn AsRef<[u8]> + Send + Sync>),
}

impl Content {
    /// `single_pass` promises that the content is read once, from start to end.
    pub(super) fn open(path: &Path, single_pass: bool) -> io::Result<Self> {
        Ok(match (pipe::is_pipe(path), single_pass) {
            (false, _) => Self::File(CachedFile::new(path.to_owned())),
            (true, false) => Self::SpooledPipe(pipe::spool_pipe(path)?),
            (true, true) => Self::StreamedPipe(StreamedPipe::open(path)?),
        })
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::File(file) => Some(file.path()),
            _ => None,
        }
    }

    pub(super) fn is_pipe(&self) -> bool {
        matches!(self, Self::SpooledPipe(_) | Self::StreamedPipe(_))
    }

    /// Whether [`Content::size`] is only a lower bound.
    pub(super) fn has_unknown_size(&self) -> bool {
        matches!(self, Self::StreamedPipe(pipe) if pipe.has_tail())
    }

    pub(super) fn size(&self) -> io::Result<u64> {
        Ok(match self {
            Self::File(file) => file.get_handle()?.metadata()?.len(),
            Self::SpooledPipe(file) => file.metadata()?.len(),
            Self::StreamedPipe(pipe) => pipe.head().len() as u64,
            Self::Memory(bytes) => (**bytes).as_ref().len() as u64,
        })
    }

    pub(super) fn open_raw(self: &Arc<Self>, offset: u64) -> RawReader {
        let content = self.clone();
        RawReader { content, offset }
    }

    /// Opens a decompressing reader at offset 0.
    pub(super) fn open_decompressed(
        self: &Arc<Self>,
        compression: Option<Compression>,
    ) -> io::Result<Box<dyn Read + Send>> {
        decompress(compression, self.open_raw(0))
    }

    /// The decompressed size: exact up to [`SAMPLE_BYTES`], otherwise an estimate.
    pub(super) fn estimate_decompressed_size(self: &Arc<Self>, compression: Compression) -> io::Result<u64> {
        let consumed = AtomicU64::new(0);
        let input =
            CountingReader { input: BufReader::with_capacity(BUFFER_BYTES, self.open_raw(0)), consumed: &consumed };
        let mut output = compression.decompress(input)?;
        let mut skip = |length| io::copy(&mut output.by_ref().take(length), &mut io::sink());
        let mut decompressed_bytes = skip(SAMPLE_BYTES)?;
        let sample_bytes = consumed.load(Ordering::Relaxed);
        // bzip2 consumes a whole block before it yields the block's first byte.
        while compression == Compression::Bzip2
            && consumed.load(Ordering::Relaxed) == sample_bytes
            && let length @ 1.. = skip(4096)?
        {
            decompressed_bytes += length;
        }
        Ok((u128::from(self.size()?) * u128::from(decompressed_bytes) / u128::from(sample_bytes.max(1))) as u64)
    }
}

fn decompress(compression: Option<Compression>, input: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    let input = BufReader::with_capacity(BUFFER_BYTES, input);
    match compression {
        None => Ok(Box::new(input)),
        Some(compression) => compression.decompress(input),
    }
}

/// Turns UTF-16 with a byte-order mark into UTF-8, and passes anything else through.
pub(super) fn transcode(input: Box<dyn Read + Send>) -> Box<dyn Read + Send> {
    let mut builder = DecodeReaderBytesBuilder::new();
    Box::new(builder.utf8_passthru(true).strip_bom(true).build(input))
}

/// Opens a text file or a pipe, decompressed as its extension says and with UTF-16 turned into
/// UTF-8. `-` is standard input. A read returns as soon as a pipe has any bytes.
///
/// # Errors
///
/// [`Error::Io`] if `path` cannot be opened.
pub fn open_text(path: &Path) -> Result<Box<dyn Read + Send>, Error> {
    pipe::open_reader(path)
        .and_then(|input| decompress(Compression::from_path(path), input))
        .map(transcode)
        .map_err(|error| Error::io(&path.display().to_string(), error))
}

struct CountingReader<'a, R> {
    input: R,
    consumed: &'a AtomicU64,
}

impl<R: Read> Read for CountingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.consumed.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

impl<R: BufRead> BufRead for CountingReader<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.input.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.consumed.fetch_add(length as u64, Ordering::Relaxed);
        self.input.consume(length);
    }
}

/// Reads the bytes as they are stored.
pub(super) struct RawReader {
    content: Arc<Content>,
    offset: u64,
}

impl Read for RawReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = match &*self.content {
            Content::File(file) => read_at(&*file.get_handle()?, buffer, self.offset)?,
            Content::SpooledPipe(file) => read_at(file, buffer, self.offset)?,
            Content::StreamedPipe(pipe) => pipe.read_at(buffer, self.offset)?,
            Content::Memory(bytes) => {
                let rest = (**bytes).as_ref().get(self.offset as usize..);
                rest.unwrap_or_default().read(buffer)?
            }
        };
        self.offset += length as u64;
        Ok(length)
    }
}

impl Seek for RawReader {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(offset) = position else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        self.offset = offset;
        Ok(offset)
    }
}
