//! Compression codecs, which apply to any format.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

/// The same as zstd's limit on its window. `xz -9` needs 65 MiB.
const MAX_XZ_MEMORY_BYTES: u64 = 129 << 20;
/// Its dictionary of 4 MiB exceeds the buffers that are compressed.
const XZ_PRESET: u32 = 3;

/// A compression codec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.zst` or `.zstd`
    Zstd,
    /// `.bz2`
    Bzip2,
    /// `.xz`
    Xz,
}

impl Compression {
    /// Every codec.
    pub const ALL: [Self; 4] = [Self::Gzip, Self::Zstd, Self::Bzip2, Self::Xz];

    /// The extensions that stand for it, the canonical one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Gzip => &["gz", "gzip"],
            Self::Zstd => &["zst", "zstd"],
            Self::Bzip2 => &["bz2", "bzip2"],
            Self::Xz => &["xz"],
        }
    }

    /// The codec for the last extension of `path`.
    pub fn from_path(path: &Path) -> Option<Self> {
        Self::from_name(path.extension()?.to_str()?)
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let is_named = |codec: &Self| codec.extensions().contains(&&*name);
        Self::ALL.into_iter().find(is_named)
    }

    /// The codec whose magic number starts `bytes`, for input that has no extension.
    pub fn from_magic(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1F, 0x8B, 8, 0..0x20, ..] => Some(Self::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    /// Decompresses every stream of `input`, one after another.
    pub(crate) fn decompress<'a>(self, input: impl BufRead + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(GzipMembers(Some(flate2::bufread::GzDecoder::new(input)))),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => {
                use liblzma::stream::{CONCATENATED, Stream};
                let stream = Stream::new_stream_decoder(MAX_XZ_MEMORY_BYTES, CONCATENATED)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
        })
    }

    /// Compresses `bytes` into one complete stream. Streams of the same codec can be concatenated.
    ///
    /// # Errors
    ///
    /// If the encoder fails.
    pub fn compress(self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(bytes)?;
                encoder.finish()
            }
            Self::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                compressor.include_checksum(true)?;
                compressor.compress(bytes)
            }
            Self::Bzip2 => {
                let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(bytes)?;
                encoder.finish()
            }
            Self::Xz => liblzma::encode_all(bytes, XZ_PRESET),
        }
    }
}

/// `MultiGzDecoder`, except that zeros may follow a member, as they may for `gunzip`.
struct GzipMembers<R>(Option<flate2::bufread::GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let has_next_member = skip_zeros(member.get_mut())?;
            let finished = self.0.take().filter(|_| has_next_member);
            self.0 = finished.map(|member| flate2::bufread::GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// Returns whether anything follows the zeros.
fn skip_zeros(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = input.fill_buf()?;
        match bytes.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zero_count => input.consume(zero_count),
        }
    }
}
