//! The entries of a loader's single pass, with each game's entries still together.

use super::options::LoaderOptions;
use super::pool::{ThreadPool, Threads};
use super::position::DataPosition;
use super::round::ShuffleBufferReader;
use super::shuffle_buffer::ShuffleBuffer;
use crate::{Dataset, Entry, Error, FilterCounts, NO_SCORE};

/// Kept entries of one file, in the order of the file.
#[derive(Clone, Copy, Debug)]
pub struct GameSlice<'a> {
    /// The index in [`Dataset::files`].
    pub file_index: usize,
    /// The entries.
    pub entries: &'a [Entry],
    has_plies: bool,
}

impl<'a> GameSlice<'a> {
    /// The entries of each game. Consecutive games that the filters have left indistinguishable count as one.
    pub fn iter_games(self) -> impl Iterator<Item = &'a [Entry]> {
        self.entries.chunk_by(move |earlier, later| later.may_share_game(earlier, self.has_plies))
    }

    /// Splits it between games, into slices of which all but the last have at least `min_len` entries.
    pub fn split_between_games(mut self, min_len: usize) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let last_index = min_len.max(1).min(self.entries.len()).checked_sub(1)?;
            let last_game = Self { entries: &self.entries[last_index..], ..self }.iter_games().next()?;
            let entries = self.entries.split_off(..last_index + last_game.len())?;
            Some(Self { entries, ..self })
        })
    }
}

impl Dataset {
    /// Gives `visit` the first `max_count` entries of [`Loader::start_single_pass`](super::Loader::start_single_pass),
    /// but unshuffled, about a million at a time. `options.batch_size` has no effect.
    ///
    /// Returns what the filters did in all that was decoded, which can be more than `max_count` entries.
    ///
    /// # Errors
    ///
    /// As [`Loader::start`](super::Loader::start), or if `visit` fails.
    pub fn read_single_pass<E: From<Error>>(
        &self,
        options: &LoaderOptions,
        start_at: Option<&DataPosition>,
        max_count: u64,
        mut visit: impl FnMut(&[GameSlice<'_>]) -> Result<(), E>,
    ) -> Result<FilterCounts, E> {
        let dataset = &self.resolve_shares(&options.filters)?;
        let (start, mut used) = DataPosition::resolve_start(start_at, dataset, options.seed)?;
        let mut reader = ShuffleBufferReader::new(dataset, options, start, true)?;
        let (pool, handles) = ThreadPool::start(options.threads)?;
        let threads = Threads { pool, handles };
        let (mut remaining_count, mut counts) = (max_count, FilterCounts::default());
        while remaining_count > 0 {
            let mut buffer = match reader.next(&threads.pool) {
                Err(Error::EndOfData) => break,
                buffer => buffer?,
            };
            let start = std::mem::take(&mut used).min(buffer.len());
            let count = remaining_count.min((buffer.len() - start) as u64);
            (remaining_count, counts) = (remaining_count - count, buffer.counts);
            visit(&select_slices(&mut buffer, start..start + count as usize, dataset))?;
        }
        Ok(counts)
    }
}

/// The entries that the shuffled order has at the indices `selected`. The others are overwritten.
fn select_slices<'a>(
    buffer: &'a mut ShuffleBuffer,
    selected: std::ops::Range<usize>,
    dataset: &Dataset,
) -> Vec<GameSlice<'a>> {
    let is_whole = selected.len() == buffer.len();
    // No kept entry has this score, so it can mark those to remove.
    for &(part, index) in buffer.order[..selected.start].iter().chain(&buffer.order[selected.end..]) {
        buffer.parts[part as usize][index as usize].score = NO_SCORE;
    }
    let mut slices = Vec::new();
    for (part, layout) in buffer.parts.iter_mut().zip(&buffer.layouts) {
        let mut remaining = &mut part[..];
        for (file_index, len) in layout.iter_runs() {
            let entries = remaining.split_off_mut(..len).expect("a layout describes its part");
            let entries = if is_whole { entries } else { remove_unscored(entries) };
            slices.push(GameSlice { file_index, entries, has_plies: dataset.sources()[file_index].has_plies });
        }
    }
    slices
}

fn remove_unscored(entries: &mut [Entry]) -> &[Entry] {
    let mut len = 0;
    for index in 0..entries.len() {
        entries[len] = entries[index];
        len += usize::from(entries[index].score != NO_SCORE);
    }
    &entries[..len]
}
