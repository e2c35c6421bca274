//! Benchmark results.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The result of one benchmark.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Measurement {
    pub(super) seconds: f64,
    /// The number of positions or other items processed, if counted.
    pub(super) items: Option<f64>,
    /// The peak memory use of a command, in bytes.
    pub(super) memory: Option<u64>,
}

pub(super) type Measurements = BTreeMap<String, Measurement>;
