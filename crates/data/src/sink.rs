//! Where decoders put their entries.

use std::ops::ControlFlow;

use crate::Entry;

/// Takes entries in *chains*: runs that are stored as one item, either a game or a single record. Mark
/// the methods `#[inline(always)]`.
pub(crate) trait Sink {
    /// Announces the chain at a file offset, and may stop the decoder before it.
    /// `previous` is the last entry decoded in this call.
    fn begin_chain(&mut self, offset: u64, first: &Entry, previous: Option<&Entry>) -> ControlFlow<()>;

    fn push(&mut self, entry: &Entry);

    /// The vector to which [`Sink::push`] appends, if it does nothing else.
    fn get_buffer(&mut self) -> Option<&mut Vec<Entry>> {
        None
    }

    /// Drops the entries of the chain that was begun last, which has proved to be damaged.
    fn discard_chain(&mut self);
}

/// Keeps whole chains until it has `min_count` entries.
pub(crate) struct Collector {
    pub(crate) entries: Vec<Entry>,
    min_count: usize,
    /// The index of the current chain's first entry.
    chain_start: usize,
}

impl Collector {
    pub(crate) fn with_min_count(min_count: usize) -> Self {
        Self { entries: Vec::new(), min_count, chain_start: 0 }
    }
}

impl Sink for Collector {
    #[inline(always)]
    fn begin_chain(&mut self, _: u64, _: &Entry, _: Option<&Entry>) -> ControlFlow<()> {
        if self.entries.len() < self.min_count {
            self.chain_start = self.entries.len();
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    #[inline(always)]
    fn push(&mut self, entry: &Entry) {
        self.entries.push(*entry);
    }

    #[inline(always)]
    fn get_buffer(&mut self) -> Option<&mut Vec<Entry>> {
        Some(&mut self.entries)
    }

    fn discard_chain(&mut self) {
        self.entries.truncate(self.chain_start);
    }
}

/// Passes on runs of whole chains. The callback is dynamic so that the decoders are compiled for it once.
pub(crate) struct RunVisitor<'a> {
    collector: Collector,
    visit: &'a mut dyn FnMut(&[Entry]),
}

impl<'a> RunVisitor<'a> {
    /// Few enough entries to stay in the L1 cache.
    const MIN_RUN_LEN: usize = 192;

    pub(crate) fn new(visit: &'a mut dyn FnMut(&[Entry])) -> Self {
        Self { collector: Collector::with_min_count(usize::MAX), visit }
    }

    /// Passes on the entries so far.
    pub(crate) fn flush(&mut self) {
        (self.visit)(&self.collector.entries);
        self.collector.entries.clear();
    }
}

impl Sink for RunVisitor<'_> {
    #[inline(always)]
    fn begin_chain(&mut self, offset: u64, first: &Entry, previous: Option<&Entry>) -> ControlFlow<()> {
        if self.collector.entries.len() >= Self::MIN_RUN_LEN {
            self.flush();
        }
        self.collector.begin_chain(offset, first, previous)
    }

    #[inline(always)]
    fn push(&mut self, entry: &Entry) {
        self.collector.push(entry);
    }

    #[inline(always)]
    fn get_buffer(&mut self) -> Option<&mut Vec<Entry>> {
        Some(&mut self.collector.entries)
    }

    fn discard_chain(&mut self) {
        self.collector.discard_chain();
    }
}
