//! Chess training data: formats, filters and a parallel loader.
//!
//! A [`Loader`] reads a [`Dataset`] of any [`Format`]s, drops entries by its [`Filters`],
//! shuffles the rest and runs your batch builder on its threads. Its batches do not depend on the
//! number of threads, and it resumes exactly from a [`DataPosition`]. To convert data, pass what
//! [`Dataset::read_all`] gives to a [`Writer`], by way of a [`Shuffler`] if you like.
//!
//! ```
//! use nnue_data::{Dataset, Entry, Filters, Loader, LoaderOptions};
//! # use nnue_features::{Move, Position};
//! # let mut bytes = Vec::new();
//! # let mut writer = nnue_data::binpack::Writer::new(&mut bytes);
//! # for score in 0..100 {
//! #     let (position, result) = (Position::START, nnue_data::Outcome::Draw);
//! #     writer.write(&Entry { position, mv: Move::NONE, score, ply: 0, result })?;
//! # }
//! # writer.finish()?;
//!
//! let dataset = Dataset::from_bytes("example", bytes)?; // or Dataset::open(paths)
//! let options = LoaderOptions { batch_size: 8, filters: Filters::NONE, ..Default::default() };
//! let scores = |entries: &[Entry], batch: &mut Vec<i16>| {
//!     batch.clear();
//!     batch.extend(entries.iter().map(|entry| entry.score));
//! };
//! let mut loader = Loader::start(&dataset, &options, None, scores)?;
//! assert_eq!(loader.next_batch()?.len(), 8);
//!
//! let mut resumed = Loader::start(&dataset, &options, Some(&loader.position()), scores)?;
//! assert_eq!(resumed.next_batch()?, loader.next_batch()?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod binpack;
mod compression;
mod dataset;
mod dedup;
mod description;
mod entry;
mod error;
mod filter;
mod format;
mod formats;
mod games;
mod hyperloglog;
mod loader;
mod select;
mod shuffle;
mod sink;
mod spill;
mod stats;

use rand::{Rng as _, SeedableRng};

pub use compression::Compression;
pub use dataset::{DataFile, Dataset, OpenOptions, ReadAhead, open_text, strip_source_settings};
pub use dedup::{DuplicateFilter, DuplicateFinder};
pub use description::{PointOfView, ScoreUnit, SourceDescription};
pub use entry::{
    Entry, MATE, MAX_EVALUATION, NO_SCORE, Outcome, TREE_SAMPLE_PLY, clamp_evaluation, mate_score, rescale_score,
};
pub use error::{Error, FormatError, WriteError};
pub use filter::{
    Filter, FilterCounts, FilterOption, FilterOptionKind, Filters, ParseFilterError, wld_keep_probability,
};
pub use format::{Format, UnknownFormat};
pub use formats::{ConversionLosses, Loss, Writer, parse_epd};
pub use games::GameGrouper;
pub use hyperloglog::HyperLogLog;
pub use loader::{
    DataPosition, GameSlice, Loader, LoaderOptions, MAX_PREFETCH_BATCHES, PositionCounts, SHUFFLE_BUFFER_ENTRIES,
    SourceSurvey, Split, StreamOptions,
};
pub use shuffle::Shuffler;
pub use stats::Stats;

type Rng = rand_xoshiro::Xoshiro256PlusPlus;

/// A well-mixed number that depends on all of `parts` and their order.
#[inline]
fn mix_seed(parts: &[u64]) -> u64 {
    parts.iter().fold(0, |seed, part| rand_xoshiro::SplitMix64::seed_from_u64(seed ^ part).next_u64())
}
