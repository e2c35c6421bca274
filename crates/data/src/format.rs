//! The file formats, and their properties.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::Compression;

/// Binpack stores the ply of a chain's first entry in 14 bits.
pub(crate) const MAX_BINPACK_PLY: u16 = (1 << 14) - 1;

/// A file format for entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Stockfish's chains of moves.
    Binpack,
    /// Games with a score for each move.
    Viri,
    /// bullet's 32-byte records, seen by the side to move.
    Bullet,
    /// Stockfish's 40-byte records.
    Bin,
    /// Stockfish's text, six lines an entry.
    Plain,
    /// Lines of `FEN | score | result`.
    BulletText,
    /// Games with scores in their comments. It cannot be written.
    Pgn,
    /// One FEN or EPD a line, perhaps with a result and a score. It is written without them.
    Fens,
    /// marlinflow's 32-byte records.
    Marlin,
    /// A table with a column of FENs. It cannot be written.
    Csv,
    /// The JSON lines of Lichess's evaluation database. It cannot be written.
    LichessEvals,
}

impl Format {
    /// Every format, the least likely to be mistaken for another first.
    pub const ALL: [Self; 11] = [
        Self::Binpack,
        Self::Viri,
        Self::Bullet,
        Self::Bin,
        Self::Marlin,
        Self::Plain,
        Self::BulletText,
        Self::Csv,
        Self::LichessEvals,
        Self::Pgn,
        Self::Fens,
    ];

    /// Its name in flags, recipes and messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Binpack => "binpack",
            Self::Viri => "viriformat",
            Self::Bullet => "bulletformat",
            Self::Bin => "bin",
            Self::Plain => "plain",
            Self::BulletText => "bullet-text",
            Self::Pgn => "pgn",
            Self::Fens => "fens",
            Self::Marlin => "marlinformat",
            Self::Csv => "csv",
            Self::LichessEvals => "lichess-evals",
        }
    }

    /// The extensions that stand for it, the canonical one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Binpack => &["binpack"],
            Self::Viri => &["vf", "viri"],
            Self::Bullet => &["bf", "data", "bullet"],
            Self::Bin => &["bin"],
            Self::Plain => &["plain"],
            Self::BulletText => &["txt", "text"],
            Self::Pgn => &["pgn"],
            Self::Fens => &["fen", "epd", "fens", "sfens", "book"],
            Self::Marlin => &["marlin"],
            Self::Csv => &["csv", "tsv"],
            Self::LichessEvals => &["jsonl", "ndjson"],
        }
    }

    /// The format that a file's extension names, in any letter case and before that of any
    /// [`Compression`].
    pub fn from_path(path: &Path) -> Option<Self> {
        Self::ALL.into_iter().find(|format| has_inner_extension(path, format.extensions()))
    }

    /// Whether it records moves, and plies that can be trusted.
    pub fn has_moves_and_plies(self) -> bool {
        matches!(self, Self::Binpack | Self::Viri | Self::Bin | Self::Plain | Self::Pgn)
    }

    /// Whether it is written with scores and results.
    pub fn has_labels(self) -> bool {
        self != Self::Fens
    }

    /// Whether a [`Writer`](crate::Writer) exists for it.
    pub fn is_writable(self) -> bool {
        !matches!(self, Self::Pgn | Self::Csv | Self::LichessEvals)
    }

    /// Whether it is made of lines of text.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Plain | Self::Pgn) || self.has_one_entry_per_line()
    }

    pub(crate) fn has_one_entry_per_line(self) -> bool {
        matches!(self, Self::BulletText | Self::Csv | Self::LichessEvals | Self::Fens)
    }

    /// About how many of its bytes hold as many entries as one byte of binpack.
    ///
    /// Work is measured in such *units*, so that it is alike for all formats.
    pub(crate) fn bytes_per_unit(self) -> u64 {
        match self {
            Self::Binpack => 1,
            Self::Viri => 2,
            Self::Bullet | Self::Marlin => 13,
            Self::Bin | Self::Pgn => 16,
            Self::BulletText | Self::Fens | Self::Csv => 25,
            Self::LichessEvals => 250,
            Self::Plain => 39,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A name that no [`Format`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected one of {}", Format::ALL.map(Format::name).join(", "))]
pub struct UnknownFormat;

impl FromStr for Format {
    type Err = UnknownFormat;

    /// Takes a name or an extension.
    fn from_str(text: &str) -> Result<Self, UnknownFormat> {
        let name = text.replace('_', "-").to_ascii_lowercase();
        let is_named = |format: &Self| format.name() == name || format.extensions().contains(&&*name);
        Self::ALL.into_iter().find(is_named).ok_or(UnknownFormat)
    }
}

/// Whether `path` has one of `extensions`, in any letter case and before that of any compression.
pub(crate) fn has_inner_extension(path: &Path, extensions: &[&str]) -> bool {
    let path = match Compression::from_path(path) {
        Some(_) => path.file_stem().unwrap_or_default().as_ref(),
        None => path,
    };
    let actual = path.extension().unwrap_or_default();
    extensions.iter().any(|name| actual.eq_ignore_ascii_case(name))
}
