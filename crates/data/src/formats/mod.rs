//! The decoders and encoders of the file formats.
//!
//! Every format is a series of independently decodable items: chunks, games, records or lines. So all
//! formats are split, decoded in parallel and resumed in the same way.

mod anomaly;
mod bin;
mod bullet;
mod csv;
mod decode;
mod emitter;
mod epd;
mod lichess;
mod lines;
mod losses;
mod marlin;
mod nibbles;
mod pgn;
mod plain;
mod recovery;
mod score;
mod text;
pub(crate) mod viri;
mod writer;

pub(crate) use anomaly::{Anomaly, AnomalyKind, Cause};
pub(crate) use decode::Decoder;
pub use epd::parse_epd;
pub use losses::{ConversionLosses, Loss};
pub use writer::Writer;
