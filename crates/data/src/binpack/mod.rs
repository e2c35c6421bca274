//! Stockfish's `.binpack` format.
//!
//! A file is a series of *chunks* of about 1 MiB that decode independently. A chunk is a series of
//! *chains*: a 32-byte *stem* holds one whole entry, and each further entry is a few bits that
//! choose a move and change the score.
//!
//! ```
//! use nnue_data::binpack::{Reader, Writer};
//! use nnue_data::{Entry, Outcome};
//! use nnue_features::{Move, MoveKind, Position, Square};
//!
//! let mv = Move::new(Square::E2, Square::E4, MoveKind::Ordinary);
//! let entry = Entry { position: Position::START, mv, score: 40, ply: 0, result: Outcome::Win };
//! let mut bytes = Vec::new();
//! let mut writer = Writer::new(&mut bytes);
//! writer.write(&entry)?;
//! writer.finish()?;
//!
//! let entries: Vec<Entry> = Reader::new("example", &bytes[..]).collect::<Result<_, _>>()?;
//! assert_eq!(entries, [entry]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bit_reader;
pub(crate) mod chunk;
mod coding;
mod decode;
mod plain_moves;
mod reader;
mod stem;
mod writer;

use nnue_features::{BitBoard, Position};

pub(crate) use decode::decode;
pub use reader::Reader;
pub(crate) use stem::may_start_chain;
pub use writer::Writer;

/// The castling rights that standard chess can express.
pub(crate) fn standard_castling_rooks(position: &Position) -> BitBoard {
    stem::Corners::standard(position).all()
}
