//! The totals of what was skipped in one file, over any number of passes and threads.

use std::collections::BTreeMap;

use crate::formats::{Anomaly, AnomalyKind};

const MAX_EXAMPLES: usize = 5;

/// The anomalies of one kind.
#[derive(Clone, Default)]
pub(super) struct Total {
    pub(super) count: u64,
    pub(super) bytes: u64,
    /// The details of the first few, by offset.
    pub(super) examples: BTreeMap<u64, String>,
    reported_count: u64,
}

#[derive(Default)]
pub(super) struct AnomalyLog {
    totals: BTreeMap<AnomalyKind, Total>,
    /// By the start of a chunk: the offset before which its anomalies have been counted.
    counted_offsets: BTreeMap<u64, u64>,
}

impl AnomalyLog {
    /// Counts those anomalies of a chunk that no earlier pass has found.
    pub(super) fn record(&mut self, chunk_start: u64, anomalies: &[Anomaly]) {
        let counted_offset = self.counted_offsets.entry(chunk_start).or_default();
        let first_new_offset = *counted_offset;
        for anomaly in anomalies {
            if anomaly.offset < first_new_offset {
                continue;
            }
            *counted_offset = (*counted_offset).max(anomaly.offset + 1);
            let total = self.totals.entry(anomaly.cause.kind()).or_default();
            total.count += 1;
            total.bytes += anomaly.skipped_bytes;
            let last_example = total.examples.keys().nth(MAX_EXAMPLES - 1);
            if last_example.is_none_or(|&offset| anomaly.offset < offset) {
                let detail = anomaly.cause.to_string();
                total.examples.insert(anomaly.offset, detail);
            }
            if total.examples.len() > MAX_EXAMPLES {
                total.examples.pop_last();
            }
        }
    }

    pub(super) fn damaged_bytes(&self) -> u64 {
        let total = self.totals.get(&AnomalyKind::FormatError);
        total.map_or(0, |total| total.bytes)
    }

    /// The totals that have grown since the last call.
    pub(super) fn take_changed(&mut self) -> Vec<(AnomalyKind, Total)> {
        let totals = self.totals.iter_mut();
        let changed = totals.filter(|(_, total)| total.count > total.reported_count);
        changed
            .map(|(&kind, total)| {
                total.reported_count = total.count;
                (kind, total.clone())
            })
            .collect()
    }
}
