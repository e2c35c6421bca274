//! The output of `data generate`: a file that grows by whole games and is valid between saves.
//!
//! Chunk boundaries depend only on the games, so save times do not affect the file. The last chunk is saved
//! repeatedly. Each version is the previous one with more games at its end and, in binpack, a new length in its
//! header. A compressed stream cannot grow, so in a compressed file every save ends a chunk.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nnue_data::{Compression, ConversionLosses, Entry, Format, Writer};

use crate::output::{self, Output};

const SAVE_INTERVAL: Duration = Duration::from_secs(5);
/// A chunk ends with the game that reaches this count, which takes about 400 kB.
const CHUNK_ENTRY_COUNT: usize = 1 << 17;

pub(super) struct GameFile<'a> {
    output: &'a Output,
    format: Format,
    compression: Option<Compression>,
    /// `None` before the first save, which replaces any old file.
    file: Option<File>,
    last_save: Instant,
    chunk: Chunk,
    /// This and `earlier_losses` cover the chunks before `chunk`.
    earlier_game_count: usize,
    earlier_losses: ConversionLosses,
}

#[derive(Default)]
struct Chunk {
    offset: u64,
    entries: Vec<Entry>,
    /// The index in `entries` after each game.
    game_ends: Vec<usize>,
    saved_game_count: usize,
    saved_bytes: Vec<u8>,
    saved_losses: ConversionLosses,
}

impl<'a> GameFile<'a> {
    pub(super) fn new(output: &'a Output, format: Format) -> Self {
        Self {
            output,
            format,
            compression: Compression::from_path(output.path()),
            file: None,
            last_save: Instant::now(),
            chunk: Chunk::default(),
            earlier_game_count: 0,
            earlier_losses: ConversionLosses::default(),
        }
    }

    pub(super) fn add(&mut self, game: &[Entry]) -> Result<()> {
        self.chunk.entries.extend_from_slice(game);
        self.chunk.game_ends.push(self.chunk.entries.len());
        let is_full = self.chunk.entries.len() >= CHUNK_ENTRY_COUNT;
        if is_full || self.last_save.elapsed() >= SAVE_INTERVAL {
            self.save()?;
        }
        if is_full {
            self.start_next_chunk();
        }
        Ok(())
    }

    /// Starts a chunk after the saved bytes, with the games that are not yet saved.
    fn start_next_chunk(&mut self) {
        (self.earlier_game_count, self.earlier_losses) = (self.saved_game_count(), self.losses());
        let (saved_ends, unsaved_ends) = self.chunk.game_ends.split_at(self.chunk.saved_game_count);
        let saved_entry_count = saved_ends.last().copied().unwrap_or(0);
        self.chunk = Chunk {
            offset: self.chunk.offset + self.chunk.saved_bytes.len() as u64,
            entries: self.chunk.entries[saved_entry_count..].to_vec(),
            game_ends: unsaved_ends.iter().map(|end| end - saved_entry_count).collect(),
            ..Chunk::default()
        };
    }

    /// Saves all games. If that fails, as on a full disk, it saves as many as fit.
    pub(super) fn save(&mut self) -> Result<()> {
        self.last_save = Instant::now();
        let mut step = self.chunk.game_ends.len() - self.chunk.saved_game_count;
        if step == 0 {
            return Ok(());
        }
        let result = self.save_games(self.chunk.game_ends.len());
        while result.is_err() && step > 1 && self.chunk.saved_game_count < self.chunk.game_ends.len() {
            step = step.div_ceil(2);
            let game_count = (self.chunk.saved_game_count + step).min(self.chunk.game_ends.len());
            // The first error is the one to report.
            let _ = self.save_games(game_count);
        }
        result
    }

    /// Whether the next save replaces a file that was there before this command.
    pub(super) fn would_replace(&self) -> bool {
        self.file.is_none() && self.output.destination().exists()
    }

    pub(super) fn saved_game_count(&self) -> usize {
        self.earlier_game_count + self.chunk.saved_game_count
    }

    /// What the format could not keep of the saved games.
    pub(super) fn losses(&self) -> ConversionLosses {
        let mut losses = self.earlier_losses;
        losses += self.chunk.saved_losses;
        losses
    }

    /// Saves the first `game_count` games of the chunk. A failure leaves the file as it was.
    fn save_games(&mut self, game_count: usize) -> Result<()> {
        let write_error = || output::format_write_error(self.output.path());
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, self.format, self.compression)?;
        writer.write(&self.chunk.entries[..self.chunk.game_ends[game_count - 1]]).with_context(write_error)?;
        let losses = writer.finish().with_context(write_error)?;
        match &mut self.file {
            Some(file) => self.chunk.extend(file, &bytes).with_context(write_error)?,
            None => self.file = Some(self.output.replace_and_open(&bytes)?),
        }
        self.chunk.saved_game_count = game_count;
        self.chunk.saved_bytes = bytes;
        self.chunk.saved_losses = losses;
        if self.compression.is_some() {
            self.start_next_chunk();
        }
        Ok(())
    }
}

impl Chunk {
    /// Writes a longer version over the saved one, or restores that on a failure.
    fn extend(&self, file: &mut File, bytes: &[u8]) -> io::Result<()> {
        let (head, tail) = bytes.split_at(self.saved_bytes.len());
        let saved_end = self.offset + head.len() as u64;
        // The header must not count bytes that are not yet written, so the tail goes first. A
        // network file system reports a full disk only at the sync.
        let result = write_at(file, saved_end, tail)
            .and_then(|()| write_at(file, self.offset, head))
            .and_then(|()| file.sync_data());
        if result.is_err() {
            file.set_len(saved_end)?;
            write_at(file, self.offset, &self.saved_bytes)?;
        }
        result
    }
}

fn write_at(file: &mut File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use nnue_data::binpack::Reader;

    use super::*;

    #[test]
    fn every_save_is_a_whole_binpack_and_save_times_change_no_byte() {
        let directory = tempfile::tempdir().unwrap();
        let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/sample.binpack");
        let read_entries = |path: &std::path::Path, max_count| -> Vec<Entry> {
            let entries = Reader::open(path).unwrap().take(max_count);
            entries.map(Result::unwrap).collect()
        };
        let entries = read_entries(sample.as_ref(), 2 * CHUNK_ENTRY_COUNT + 999);
        let games: Vec<_> = entries.chunk_by(|a, b| a.ply + 1 == b.ply).collect();
        let [frequent, rare] = [500, usize::MAX].map(|games_per_save| {
            let path = directory.path().join(format!("{games_per_save}.binpack"));
            let output = Output::reserve(&path, false, [sample]).unwrap();
            let (mut file, mut entry_count) = (GameFile::new(&output, Format::Binpack), 0);
            for (game_count, game) in (1..).zip(&games) {
                file.add(game).unwrap();
                entry_count += game.len();
                if game_count % games_per_save == 0 || game_count == games.len() {
                    file.save().unwrap();
                    assert_eq!(file.saved_game_count(), game_count);
                    assert!(read_entries(&path, usize::MAX) == entries[..entry_count]);
                }
            }
            fs::read(&path).unwrap()
        });
        assert!(frequent == rare);
    }

    #[test]
    fn every_save_in_every_format_has_the_entries_of_a_conversion() {
        let directory = tempfile::tempdir().unwrap();
        let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/sample.binpack");
        let entries: Vec<_> = Reader::open(sample).unwrap().take(400).map(Result::unwrap).collect();
        let decode = |name: &str, bytes: Vec<u8>| -> Vec<Entry> {
            nnue_data::Dataset::from_bytes(name, bytes).unwrap().entries().map(Result::unwrap).collect()
        };
        for format in Format::ALL.into_iter().filter(|format| format.is_writable()) {
            let plain_name = format!("a.{}", format.extensions()[0]);
            for name in [plain_name.clone(), format!("{plain_name}.zst")] {
                let output = Output::reserve(&directory.path().join(&name), false, [sample]).unwrap();
                let (mut file, mut entry_count) = (GameFile::new(&output, format), 0);
                for game in entries.chunk_by(|a, b| a.ply + 1 == b.ply) {
                    file.add(game).and_then(|()| file.save()).unwrap();
                    entry_count += game.len();
                    let mut expected = Vec::new();
                    let mut writer = Writer::new(&mut expected, format, None).unwrap();
                    writer.write(&entries[..entry_count]).unwrap();
                    assert_eq!(file.losses(), writer.finish().unwrap());
                    assert!(decode(&name, fs::read(output.path()).unwrap()) == decode(&plain_name, expected), "{name}");
                }
            }
        }
    }
}
