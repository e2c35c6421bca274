//! Opening one file: resolving its description, and checking its start and end.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::point_of_view::SignAgreement;
use super::settings::SourceSettings;
use super::{Chunk, ChunkFinder, Content, InputFile, OpenOptions};
use crate::error::DecodeError;
use crate::formats::{Anomaly, Decoder};
use crate::sink::Collector;
use crate::{Compression, Entry, Error, Format, FormatError, NO_SCORE, Outcome};
use crate::{PointOfView, SourceDescription, binpack};

/// The entries decoded to tell the binary formats apart.
const PROBED_ENTRIES: usize = 64;
const TAIL_BYTES: u64 = 4096;
const MAGIC_BYTES: u64 = 6;

impl InputFile {
    pub(super) fn open(
        name: String,
        content: Content,
        settings: &SourceSettings,
        options: &OpenOptions,
    ) -> Result<Self, Error> {
        let mut source = Self::with_default_description(name, content, settings)?;
        // A pipe has no extension, so detect the format from the content.
        if source.content.is_pipe()
            && settings.format.or(Format::from_path(source.name.as_ref())).is_none()
            && let Some(format) = source.detect_format()
        {
            source.set_format(format);
        }
        if source.has_utf16_bom && source.format.is_text() {
            source.decompressed_size = source.decompressed_size.div_ceil(2);
        }
        source.decoder.explicit_score_pov = settings.score_pov;
        source.decoder.final_positions_only = options.final_positions_only;
        // An explicit `max-damage` also allows damage at the start and the end.
        let checks_ends = settings.max_damage.is_none_or(|limit| limit == 0.0);
        let checked = source.infer_dialect().and_then(|()| match checks_ends {
            true => source.check_ends(),
            false => Ok(()),
        });
        checked.map_err(|error| source.to_format_mismatch_error(error))?;
        source.apply_settings(settings)?;
        source.inspect_labels(settings, options)?;
        Ok(source)
    }

    /// Whether the first chunk of a text file has no entry, and does not start like another format.
    pub(super) fn is_unrelated_text(path: &Path) -> bool {
        let content = Content::open(path, false).map_err(|error| Error::io("", error));
        let name = path.display().to_string();
        match content.and_then(|content| Self::with_default_description(name, content, &Default::default())) {
            Ok(source) => {
                let sample = source.read_sample();
                sample.is_ok_and(|entries| entries.is_empty()) && source.detect_format().is_none()
            }
            Err(Error::Damaged { damage, .. }) => *damage == FormatError::Empty,
            Err(_) => false,
        }
    }

    /// A source with its format's default description.
    fn with_default_description(name: String, content: Content, settings: &SourceSettings) -> Result<Self, Error> {
        let (content, path) = (Arc::new(content), Path::new(&name));
        let to_io_error = |error| Error::io(&name, error);
        let read_magic = |compression| {
            let mut magic = Vec::new();
            let input = content.open_decompressed(compression)?;
            input.take(MAGIC_BYTES).read_to_end(&mut magic)?;
            Ok(magic)
        };
        let size = content.size().map_err(to_io_error)?;
        let compression = match settings.compression {
            Some(explicit) => explicit,
            None if content.is_pipe() => Compression::from_magic(&read_magic(None).map_err(to_io_error)?),
            None => Compression::from_path(path),
        };
        let decompressed_size = match compression {
            Some(compression) if size > 0 => content.estimate_decompressed_size(compression).map_err(to_io_error)?,
            _ => size,
        };
        if decompressed_size == 0 {
            return Err(FormatError::Empty.into_error(&name, 0));
        }
        let magic = read_magic(compression).map_err(to_io_error)?;
        let format = settings.format.or(Format::from_path(path)).unwrap_or(Format::Binpack);
        Ok(Self {
            name,
            description: SourceDescription { compression, ..SourceDescription::from_format(format) },
            size,
            decompressed_size,
            has_utf16_bom: matches!(magic[..], [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]),
            decoder: Decoder::new(format),
            score_scale: 1.0,
            ignores_results: false,
            filters: None,
            share: None,
            filter_settings: settings.filter_settings.clone(),
            content,
            fingerprint: Arc::default(),
            anomalies: Arc::default(),
        })
    }

    fn set_format(&mut self, format: Format) {
        self.decoder = Decoder::new(format);
        self.description =
            SourceDescription { compression: self.compression, ..SourceDescription::from_format(format) };
    }

    fn read_first_chunk(&self) -> Result<(Chunk, Vec<u8>), Error> {
        let (chunk, mut buffer) = (ChunkFinder::default().find_chunk(self, 0)?, Vec::new());
        let bytes = self.read_chunk(&chunk, chunk.payload.start, &mut buffer)?;
        let bytes = bytes.to_vec();
        Ok((chunk, bytes))
    }

    /// Finds what later chunks do not repeat: the columns of CSV, and the sign convention of PGN.
    fn infer_dialect(&mut self) -> Result<(), Error> {
        if matches!(self.format, Format::Csv | Format::Pgn) {
            let (_, bytes) = self.read_first_chunk()?;
            let inferred = self.decoder.infer_dialect(&bytes, &mut self.description);
            inferred.map_err(|DecodeError(index, damage)| self.locate(index as u64, damage))?;
        }
        Ok(())
    }

    fn check_ends(&self) -> Result<(), Error> {
        if self.format == Format::Binpack && !self.is_sequential() {
            return binpack::chunk::check_ends(self.content.open_raw(0), &self.name, self.size);
        }
        let (has_entries, skipped_damage) = self.probe()?;
        if let Some(error) = skipped_damage.filter(|_| !has_entries) {
            return Err(error);
        }
        if !self.is_sequential() {
            let mut tail = Vec::new();
            self.read(self.size.saturating_sub(TAIL_BYTES), self.size, &mut tail)?;
            if !self.format.can_end(self.size, &tail) {
                let trailing_bytes = self.size % self.format.record_bytes().unwrap_or(1);
                return Err(self.locate(self.size - trailing_bytes, FormatError::IncompleteItem));
            }
        }
        Ok(())
    }

    /// Decodes the start of the file. Returns whether that has any entry, and the first bad PGN
    /// game before it. Damage in another format is an error.
    fn probe(&self) -> Result<(bool, Option<Error>), Error> {
        let (chunk, bytes) = self.read_first_chunk()?;
        if let Some(damage) = chunk.header_damage {
            return Err(self.locate(0, FormatError::clone(&damage)));
        }
        // A text's first entry determines its format.
        let entry_count = if self.format.is_text() { 0 } else { PROBED_ENTRIES };
        let (mut first, mut anomalies) = (Collector::with_min_count(entry_count), Vec::new());
        let start = chunk.payload.start;
        let consumed_bytes = self
            .decoder
            .decode(&bytes, start, &mut first, &mut anomalies)
            .map_err(|DecodeError(index, damage)| self.locate(start + index as u64, damage))?;
        let skipped = anomalies.into_iter().find_map(Anomaly::into_damage);
        Ok((
            consumed_bytes < bytes.len() || !first.entries.is_empty(),
            skipped.map(|(offset, damage)| self.locate(offset, damage)),
        ))
    }

    fn starts_like(&self, format: Format) -> bool {
        let mut source = self.clone();
        source.set_format(format);
        let probed = source.infer_dialect().and_then(|()| source.probe());
        matches!(probed, Ok((true, None)))
    }

    fn detect_format(&self) -> Option<Format> {
        Format::ALL.into_iter().find(|&format| self.starts_like(format))
    }

    /// Replaces the error if the file starts like another format.
    fn to_format_mismatch_error(&self, error: Error) -> Error {
        // A row with a bad label still starts with a FEN, and reading only that would drop the rest.
        let has_labels = || {
            let separator = match self.format {
                Format::BulletText => b'|',
                Format::Csv => b',',
                _ => return false,
            };
            self.read_first_chunk().is_ok_and(|(_, bytes)| bytes.contains(&separator))
        };
        match self.detect_format() {
            Some(Format::Fens) if has_labels() => error,
            Some(likely) if !self.starts_like(self.format) => Error::FormatMismatch {
                name: self.name.clone(),
                expected: self.format,
                likely,
                cause: (self.format.is_text() && likely.is_text()).then(|| Box::new(error)),
            },
            _ => error,
        }
    }

    fn apply_settings(&mut self, settings: &SourceSettings) -> Result<(), Error> {
        let states_white = [settings.score_pov, settings.result_pov];
        let states_white = states_white.contains(&Some(PointOfView::White));
        let conflict = match self.format {
            Format::Bullet if states_white => Some(("pov=white", "the side to move")),
            Format::Bullet if settings.has_plies == Some(true) => Some(("plies=yes", "plies")),
            _ if settings.has_results == Some(true) && !self.has_results => Some(("results=yes", "results")),
            _ => None,
        };
        if let Some((setting, field)) = conflict {
            let expected = format!("this {} file does not record {field}", self.format);
            return Err(Error::from_setting(&self.name, setting, &expected));
        }
        self.ignores_results = settings.has_results == Some(false);
        let description = &mut self.description;
        *description = SourceDescription {
            score_unit: settings.score_unit.unwrap_or(description.score_unit),
            score_pov: settings.score_pov.or(description.score_pov),
            result_pov: settings.result_pov.unwrap_or(description.result_pov),
            has_results: settings.has_results.unwrap_or(description.has_results),
            has_plies: settings.has_plies.unwrap_or(description.has_plies),
            weight: settings.weight.unwrap_or(description.weight),
            max_damage: settings.max_damage.unwrap_or(description.max_damage),
            ..*description
        };
        Ok(())
    }

    /// The entries of the first chunk. Damage is skipped without being counted.
    fn read_sample(&self) -> Result<Vec<Entry>, Error> {
        let mut source = self.clone();
        (source.anomalies, source.description.max_damage) = (Arc::default(), 1.0);
        let chunk = ChunkFinder::default().find_chunk(&source, 0)?;
        let mut sample = Collector::with_min_count(usize::MAX);
        source.decode(&chunk, chunk.payload.start, &mut Vec::new(), &mut sample)?;
        Ok(sample.entries)
    }

    /// Finds which labels an EPD file has, and checks the point of view of the formats that
    /// programs write in either.
    fn inspect_labels(&mut self, settings: &SourceSettings, options: &OpenOptions) -> Result<(), Error> {
        let mut is_pov_known = !self.decoder.lacks_score_pov();
        if self.format.has_one_entry_per_line() {
            let entries = self.read_sample()?;
            if self.format == Format::Fens {
                self.description.has_scores = entries.iter().any(|entry| entry.score != NO_SCORE);
                self.description.has_results &= entries.iter().any(|entry| entry.result != Outcome::Unknown);
            }
            if !is_pov_known {
                let inferred = self.infer_score_pov()?;
                is_pov_known = inferred.is_some();
                (self.description.score_pov, self.decoder.explicit_score_pov) = (inferred, inferred);
            } else if !options.allow_unverified_labels {
                self.check_points_of_view(&entries, settings)?;
            }
        }
        if !is_pov_known && !options.allow_unverified_labels {
            let name = self.name.clone();
            return Err(Error::UnknownPointOfView { name });
        }
        Ok(())
    }

    /// From the first chunk, for a format whose decoder is given the point of view.
    fn infer_score_pov(&self) -> Result<Option<PointOfView>, Error> {
        let mut source = self.clone();
        source.decoder.explicit_score_pov = Some(PointOfView::SideToMove);
        let agreement = SignAgreement::measure(&source.read_sample()?);
        Ok(agreement.infer_score_pov(PointOfView::SideToMove))
    }

    fn check_points_of_view(&self, entries: &[Entry], settings: &SourceSettings) -> Result<(), Error> {
        let agreement = SignAgreement::measure(entries);
        let are_results_negated = agreement.are_results_negated() && settings.result_pov.is_none();
        let are_scores_negated = agreement.are_scores_negated() && settings.score_pov.is_none();
        let score_pov = match self.score_pov {
            Some(assumed) => assumed.opposite(),
            None if are_scores_negated => self.infer_score_pov()?.unwrap_or(PointOfView::SideToMove),
            None => PointOfView::SideToMove,
        };
        let result_pov = self.result_pov.opposite();
        let (labels, setting) = match (are_scores_negated, are_results_negated) {
            (false, false) => return Ok(()),
            (true, false) => ("scores", format!(":score-pov={score_pov}")),
            (false, true) => ("results", format!(":result-pov={result_pov}")),
            (true, true) => ("scores and results", format!(":score-pov={score_pov}:result-pov={result_pov}")),
        };
        let problem = format!(
            "its {labels} have the wrong sign when Black is to move; add {setting} to its path to state their point of view"
        );
        Err(Error::WrongPointOfView { name: self.name.clone(), problem: problem.into() })
    }
}
