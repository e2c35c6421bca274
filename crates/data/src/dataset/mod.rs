//! The files that a run reads.

mod adjustment;
mod anomalies;
mod boundaries;
mod chunk;
mod chunk_finder;
mod content;
mod counting;
mod file_cache;
mod filters;
mod fingerprint;
mod interleave;
mod listing;
mod opening;
mod pipe;
mod point_of_view;
mod read_ahead;
mod reading;
mod settings;
mod shares;
mod source;
mod tasks;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, mem};

pub(crate) use chunk::Chunk;
pub(crate) use chunk_finder::{ChunkFinder, MIN_TASK_UNITS};
use content::Content;
pub use content::open_text;
use listing::Listing;
pub use read_ahead::ReadAhead;
pub use settings::strip_source_settings;
use settings::{Share, SourceSettings};
pub(crate) use source::InputFile;
pub(crate) use tasks::Task;

use crate::{Error, Format, ScoreUnit, SourceDescription};

/// Files of any [`Format`], or bytes in memory, that are read as one. Cloning is cheap.
#[derive(Clone)]
pub struct Dataset {
    sources: Arc<[InputFile]>,
    /// What the listings of directories skipped, until it is reported.
    listing_warnings: Arc<Mutex<Vec<String>>>,
}

/// One file of a [`Dataset`].
#[derive(Clone, Copy, Debug)]
pub struct DataFile<'a> {
    /// Its name in messages.
    pub name: &'a str,
    /// `None` for a pipe, and for bytes in memory.
    pub path: Option<&'a Path>,
    /// Its format.
    pub format: Format,
    /// Its unit, point of view, fields and weight.
    pub description: SourceDescription,
    /// The factor that turns its stored scores into those of its entries.
    pub score_scale: f64,
}

/// How [`Dataset::open_with`] opens files.
#[derive(Clone, Copy, Debug, Default)]
pub struct OpenOptions {
    /// The format of the paths that do not state their own. It overrides their extensions.
    pub format: Option<Format>,
    /// The data will be read once and in order, so a pipe needs no copy in a temporary file.
    pub single_pass: bool,
    /// Accept a file whose point of view is unknown or contradicted by its content.
    pub allow_unverified_labels: bool,
    /// Read a PGN game as one entry, its final position, as in an opening book.
    pub final_positions_only: bool,
}

impl Dataset {
    /// [`Dataset::open_with`] the default options.
    ///
    /// # Errors
    ///
    /// See [`Dataset::open_with`].
    pub fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        Self::open_as(paths, None)
    }

    /// [`Dataset::open_with`] a format that overrides the extensions.
    ///
    /// # Errors
    ///
    /// See [`Dataset::open_with`].
    pub fn open_as(paths: impl IntoIterator<Item = impl AsRef<Path>>, format: Option<Format>) -> Result<Self, Error> {
        let options = OpenOptions { format, ..OpenOptions::default() };
        Self::open_with(paths, &options)
    }

    /// Opens files, pipes, and the data files in directories. `-` is standard input. A path may end
    /// in `:FORMAT`, `:WEIGHT` and any `:KEY=VALUE` that states a field of its [`SourceDescription`] or of
    /// its [`Filters`](crate::Filters).
    ///
    /// This checks only the start and the end of a valid file, however large. Damage in between is
    /// skipped when it is reached; see [`Dataset::take_warnings`].
    ///
    /// # Errors
    ///
    /// If `paths` is empty, a setting is invalid, or a file is unreadable, malformed or has an unknown point of
    /// view.
    pub fn open_with(paths: impl IntoIterator<Item = impl AsRef<Path>>, options: &OpenOptions) -> Result<Self, Error> {
        let (mut sources, mut warnings) = (Vec::new(), Vec::new());
        for (path_index, argument) in paths.into_iter().enumerate() {
            let first_source = sources.len();
            let (path, mut settings) = SourceSettings::parse(argument.as_ref())?;
            settings.format = settings.format.or(options.format);
            if path.is_dir() {
                sources.extend(open_directory(path, &settings, options, &mut warnings)?);
            } else {
                sources.push(open_file(path, &settings, options)?);
            }
            for source in &mut sources[first_source..] {
                source.share = settings.share.map(|fraction| Share { path_index, fraction });
            }
        }
        if sources.is_empty() {
            return Err(Error::NoFiles);
        }
        let dataset = Self { sources: sources.into(), listing_warnings: Arc::new(Mutex::new(warnings)) };
        dataset.validate_shares().map(|()| dataset)
    }

    /// A file in memory, such as one from `include_bytes!`. `name` identifies it in errors. It is read
    /// as binpack unless `name` has another format's extension. Settings may follow `name`, as a
    /// path's.
    ///
    /// # Errors
    ///
    /// If a setting in `name` is invalid, or `bytes` is malformed or has an unknown point of view.
    pub fn from_bytes(name: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self, Error> {
        let (path, settings) = SourceSettings::parse(name.as_ref())?;
        let (name, content) = (path.display().to_string(), Content::Memory(Box::new(bytes)));
        let source = InputFile::open(name, content, &settings, &OpenOptions::default())?;
        Ok(Self { sources: Arc::new([source]), listing_warnings: Arc::default() })
    }

    /// The same files, with the scores of those that have a [`ScoreUnit::PawnValue`] converted so
    /// that a pawn scores `pawn_value`. Mate scores stay as they are.
    pub fn with_pawn_value(&self, pawn_value: f64) -> Self {
        let rescale = |source: &InputFile| InputFile {
            score_scale: match source.score_unit {
                ScoreUnit::Internal => 1.0,
                ScoreUnit::PawnValue(stored_value) => pawn_value / stored_value,
            },
            ..source.clone()
        };
        self.map_sources(rescale)
    }

    /// The files whose index `keep` accepts, or `None` if there are none.
    pub fn retain(&self, mut keep: impl FnMut(usize) -> bool) -> Option<Self> {
        let kept = self.sources.iter().enumerate().filter(|&(index, _)| keep(index));
        let sources: Arc<[InputFile]> = kept.map(|(_, source)| source.clone()).collect();
        (!sources.is_empty()).then(|| Self { sources, listing_warnings: self.listing_warnings.clone() })
    }

    /// Messages for the user on what has been skipped: directory entries, damage, games of other
    /// variants and unreadable scores. A message is repeated only when its total has grown.
    pub fn take_warnings(&self) -> Vec<String> {
        let listing_warnings = self.listing_warnings.lock();
        let mut warnings = mem::take(&mut *listing_warnings.unwrap_or_else(PoisonError::into_inner));
        warnings.extend(self.sources.iter().flat_map(InputFile::take_warnings));
        warnings
    }

    /// Whether [`Dataset::size`] is exact. It is not for a long pipe that is read in a single pass.
    pub fn has_known_size(&self) -> bool {
        !self.sources.iter().any(|source| source.content.has_unknown_size())
    }

    /// The size of all files together, in bytes.
    pub fn size(&self) -> u64 {
        self.sources.iter().map(|source| source.size).sum()
    }

    /// The files, in order.
    pub fn files(&self) -> impl ExactSizeIterator<Item = DataFile<'_>> {
        self.sources.iter().map(|source| DataFile {
            name: &source.name,
            path: source.content.path(),
            format: source.format,
            description: source.description,
            score_scale: source.score_scale,
        })
    }

    /// The first file's name and the number of others, for messages.
    pub fn names(&self) -> String {
        let first = &self.sources[0].name;
        match self.sources.len() - 1 {
            0 => first.clone(),
            other_count => format!("{first} and {other_count} more"),
        }
    }

    fn map_sources(&self, map: impl FnMut(&InputFile) -> InputFile) -> Self {
        Self { sources: self.sources.iter().map(map).collect(), listing_warnings: self.listing_warnings.clone() }
    }

    pub(crate) fn sources(&self) -> &[InputFile] {
        &self.sources
    }

    /// The approximate size of all entries in binpack bytes.
    pub(crate) fn unit_count(&self) -> u64 {
        self.sources.iter().map(InputFile::unit_count).sum()
    }
}

fn open_file(path: &Path, settings: &SourceSettings, options: &OpenOptions) -> Result<InputFile, Error> {
    let name = match path == "-" {
        true => "standard input".to_owned(),
        false => path.display().to_string(),
    };
    let content = Content::open(path, options.single_pass);
    let content = content.map_err(|error| Error::io(&name, error))?;
    InputFile::open(name, content, settings, options)
}

fn open_directory(
    directory: &Path,
    settings: &SourceSettings,
    options: &OpenOptions,
    warnings: &mut Vec<String>,
) -> Result<Vec<InputFile>, Error> {
    let to_io_error = |error| Error::io(&directory.display().to_string(), error);
    let mut listing = Listing::read(directory, settings.format).map_err(to_io_error)?;
    let mut sources = Vec::new();
    for path in mem::take(&mut listing.data_files) {
        match open_file(&path, settings, options) {
            Ok(source) => sources.push(source),
            Err(_) if listing::has_generic_extension(&path) && InputFile::is_unrelated_text(&path) => {
                listing.other_files.push(path);
            }
            Err(error) => return Err(error),
        }
    }
    let skipped = listing.describe_skipped();
    if sources.is_empty() {
        let problem = "the directory has no files with the extension of a data format; rename them or pass --format";
        let message = [&[problem.to_owned()], &skipped[..]].concat().join("; ");
        return Err(to_io_error(io::Error::other(message)));
    }
    warnings.extend(skipped);
    Ok(sources)
}
