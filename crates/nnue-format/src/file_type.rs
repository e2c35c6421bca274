//! File type detection for files that are not nets.

use std::fmt;

/// The advice that ends the message for a damaged file.
pub(crate) const DOWNLOAD_HINT: &str = "download or export it again";

/// The type of a file that is not a net, detected from its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DetectedFileType {
    /// An empty file.
    Empty,
    /// A file that starts with zeros only.
    Zeros,
    /// A web page.
    Html,
    /// The placeholder that Git LFS keeps in a repository.
    GitLfsPointer,
    /// A compressed file, with the name of its format.
    Compressed(&'static str),
    /// A zip archive, as PyTorch checkpoints also are.
    Zip,
    /// Training data.
    Binpack,
    /// Float tensors.
    Safetensors,
    /// An executable.
    Executable,
    /// Any other text.
    Text,
    /// An unknown type, with the word at the offset of a net's version.
    Unknown(u32),
}

impl DetectedFileType {
    /// Detects the type from `prefix`, the first bytes of a file.
    pub fn detect(prefix: &[u8]) -> Self {
        let text = prefix.strip_prefix("\u{feff}".as_bytes()).unwrap_or(prefix).trim_ascii_start();
        let is_text = prefix.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
        match prefix {
            [] => Self::Empty,
            [0x1F, 0x8B, ..] => Self::Compressed("gzip"),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Self::Compressed("zstd"),
            [0xFD, b'7', b'z', b'X', b'Z', ..] => Self::Compressed("xz"),
            [b'7', b'z', 0xBC, 0xAF, ..] => Self::Compressed("7z"),
            [b'B', b'Z', b'h', ..] => Self::Compressed("bzip2"),
            [b'P', b'K', 3 | 5, 4 | 6, ..] => Self::Zip,
            [b'B', b'I', b'N', b'P', ..] => Self::Binpack,
            [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => Self::Safetensors,
            [0x7F, b'E', b'L', b'F', ..] | [b'M', b'Z', 0x78 | 0x90, 0, ..] => Self::Executable,
            _ if prefix.iter().all(|&byte| byte == 0) => Self::Zeros,
            _ if text.starts_with(b"version https://git-lfs") => Self::GitLfsPointer,
            _ if is_text && text.starts_with(b"<") => Self::Html,
            _ if is_text => Self::Text,
            _ => Self::Unknown(prefix.iter().take(4).rfold(0, |word, &b| word << 8 | u32::from(b))),
        }
    }
}

impl fmt::Display for DetectedFileType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => write!(f, "it is empty; {DOWNLOAD_HINT}"),
            Self::Zeros => write!(f, "it starts with nothing but zeros; {DOWNLOAD_HINT}"),
            Self::Html => f.write_str("it seems to be an HTML page, as a failed download leaves; fetch the net itself"),
            Self::GitLfsPointer => f.write_str("it seems to be a Git LFS pointer; run `git lfs pull`"),
            Self::Compressed(format) => {
                write!(f, "it seems to be compressed with {format}; unpack it first")
            }
            Self::Zip => {
                f.write_str("it seems to be a zip archive or a PyTorch checkpoint; unpack or convert it first")
            }
            Self::Binpack => f.write_str("it seems to be binpack training data; give a net instead"),
            Self::Safetensors => f.write_str("it seems to be a safetensors checkpoint; export a net from it first"),
            Self::Executable => f.write_str("it seems to be a program; give a net instead"),
            Self::Text => f.write_str("it seems to be text; give a net instead"),
            Self::Unknown(word) => {
                write!(f, "byte 0 holds {word:08X}, not a version word; it may be another engine's net")
            }
        }
    }
}
