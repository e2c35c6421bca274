//! Chunk headers.

use std::io::{self, Read, Seek, SeekFrom};

use crate::{Error, FormatError};

pub(super) const MAGIC: &[u8; 4] = b"BINP";
pub(crate) const HEADER_BYTES: u64 = 8;
/// Writers start a new chunk once the payload has this size.
pub(super) const TARGET_CHUNK_BYTES: usize = 1 << 20;
const MAX_CHUNK_BYTES: u32 = 100 << 20;

/// Reads the header of the chunk at `offset`, the current position of `input`. Returns the payload
/// length, or `None` at the end of the input.
pub(crate) fn read_header(input: impl Read, name: &str, offset: u64) -> Result<Option<u64>, Error> {
    let mut header = Vec::with_capacity(HEADER_BYTES as usize);
    input.take(HEADER_BYTES).read_to_end(&mut header).map_err(|error| Error::io(name, error))?;
    let (magic, length) = header.split_at(header.len().min(MAGIC.len()));
    let damage = match length.try_into().map(u32::from_le_bytes) {
        _ if header.is_empty() && offset > 0 => return Ok(None),
        _ if header.is_empty() => FormatError::Empty,
        _ if !MAGIC.starts_with(magic) => FormatError::Magic(header),
        Ok(length @ ..=MAX_CHUNK_BYTES) => return Ok(Some(length.into())),
        Ok(length) => FormatError::ChunkTooLong(length),
        Err(_) => FormatError::Truncated { required_bytes: HEADER_BYTES, remaining_bytes: header.len() as u64 },
    };
    Err(damage.into_error(name, offset))
}

/// The index and payload length of each valid header in `bytes`.
fn find_headers(bytes: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    memchr::memmem::find_iter(bytes, MAGIC).filter_map(|index| {
        let length = u32::from_le_bytes(*bytes[index + MAGIC.len()..].first_chunk()?);
        (length <= MAX_CHUNK_BYTES).then_some((index, length as usize))
    })
}

/// The index of the first valid header in `bytes`.
pub(crate) fn find_header(bytes: &[u8]) -> Option<usize> {
    find_headers(bytes).next().map(|(index, _)| index)
}

/// The end offset of the chunk at `offset`, in a file of `size` bytes.
pub(crate) fn find_chunk_end(mut file: impl Read + Seek, name: &str, size: u64, offset: u64) -> Result<u64, Error> {
    file.seek(SeekFrom::Start(offset)).map_err(|error| Error::io(name, error))?;
    let length =
        read_header(file, name, offset)?.ok_or_else(|| Error::io(name, io::ErrorKind::UnexpectedEof.into()))?;
    let (required_bytes, remaining_bytes) = (HEADER_BYTES + length, size.saturating_sub(offset));
    if required_bytes > remaining_bytes {
        return Err(FormatError::Truncated { required_bytes, remaining_bytes }.into_error(name, offset));
    }
    Ok(offset + required_bytes)
}

/// Checks the first and the last chunk header. A valid file needs two reads.
pub(crate) fn check_ends(mut file: impl Read + Seek, name: &str, size: u64) -> Result<(), Error> {
    let mut offset = find_chunk_end(&mut file, name, size, 0)?;
    if offset == size || ends_with_chunk(&mut file, size).map_err(|error| Error::io(name, error))? {
        return Ok(());
    }
    // The file is damaged or its last chunk is unusually large. Walk all headers to find out which.
    while offset < size {
        offset = find_chunk_end(&mut file, name, size, offset)?;
    }
    Ok(())
}

fn ends_with_chunk(mut file: impl Read + Seek, size: u64) -> io::Result<bool> {
    let mut tail = vec![0; size.min(TARGET_CHUNK_BYTES as u64 * 17 / 16) as usize];
    file.seek(SeekFrom::Start(size - tail.len() as u64))?;
    file.read_exact(&mut tail)?;
    Ok(find_headers(&tail).any(|(index, length)| index + HEADER_BYTES as usize + length == tail.len()))
}
