//! The tasks of one pass over a data set in file order.

use super::{Chunk, Dataset, InputFile};
use crate::filter::{FileFilters, FilterPipeline, FilterState};
use crate::sink::{Collector, RunVisitor, Sink};
use crate::{Entry, Error, mix_seed};

/// Consecutive chunks of one file, which decode independently of all others.
pub(crate) struct Task<'a> {
    pub(crate) file: usize,
    pub(crate) source: &'a InputFile,
    pub(crate) chunks: Vec<Chunk>,
    /// The state from which its filters start.
    filter_state: FilterState,
}

impl Task<'_> {
    /// `buffer` is memory to reuse.
    pub(crate) fn decode(&self, buffer: &mut Vec<u8>, sink: &mut impl Sink) -> Result<(), Error> {
        self.chunks.iter().try_for_each(|chunk| self.source.decode(chunk, chunk.payload.start, buffer, sink).map(drop))
    }

    /// `reused_buffer` is memory to reuse.
    pub(crate) fn decode_entries(&self, reused_buffer: Vec<Entry>) -> Result<Vec<Entry>, Error> {
        let mut collector = Collector::with_min_count(usize::MAX);
        collector.entries = reused_buffer;
        collector.entries.clear();
        self.decode(&mut Vec::new(), &mut collector)?;
        Ok(collector.entries)
    }

    /// Gives all entries to `visit`, in runs that stay in cache.
    pub(crate) fn visit_entries(&self, buffer: &mut Vec<u8>, mut visit: impl FnMut(&[Entry])) -> Result<(), Error> {
        let mut visitor = RunVisitor::new(&mut visit);
        self.decode(buffer, &mut visitor)?;
        visitor.flush();
        Ok(())
    }

    pub(crate) fn start_pipeline<'f>(&self, filters: &'f FileFilters, seed: u64) -> FilterPipeline<'f> {
        let mut pipeline = FilterPipeline::new(filters, self.filter_state.clone());
        pipeline.start_range(self.file, self.source, mix_seed(&[seed, self.file as u64, self.chunks[0].start]));
        pipeline
    }

    pub(crate) fn stored_bytes(&self) -> u64 {
        self.source.stored_bytes(&self.chunks)
    }
}

impl Dataset {
    /// The tasks of all files, in order.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = Result<Task<'_>, Error>> + Send {
        (0..self.sources().len()).flat_map(|file| self.file_tasks(file, None))
    }

    /// The tasks of one file, for reading with `filters`.
    ///
    /// A piece-count filter without a history keeps too many entries. So it first runs once over the file's first
    /// task, and every task starts from the resulting state, as those of a loader do from the previous round's.
    pub(crate) fn file_tasks<'a>(
        &'a self,
        file: usize,
        filters: Option<&'a FileFilters>,
    ) -> impl Iterator<Item = Result<Task<'a>, Error>> + Send {
        let source = &self.sources()[file];
        let (mut warm_up_filters, mut state) =
            (filters.filter(|filters| filters.is_adaptive(file)), FilterState::default());
        source.tasks().map(move |chunks| {
            let mut task = Task { file, source, chunks: chunks?, filter_state: state.clone() };
            if let Some(filters) = warm_up_filters.take() {
                let mut pipeline = task.start_pipeline(filters, 0);
                task.visit_entries(&mut Vec::new(), |entries| pipeline.apply_filters(entries, |_| {}))?;
                state = pipeline.state;
                task.filter_state = state.clone();
            }
            Ok(task)
        })
    }
}
