//! Training curves, for the commands that draw them.

use std::path::Path;

use nnue_plot::{Epoch, Run};
use nnue_train::Metrics;

/// The curves of the run at `path`.
pub(crate) fn build_curves(path: &Path, epochs: &[Metrics]) -> Run {
    let to_epoch = |metrics: &Metrics| {
        let Metrics { positions, train_loss, val_loss, lr, lambda, positions_per_second, .. } = *metrics;
        Epoch { positions, train_loss, val_loss, lr, lambda, positions_per_second }
    };
    Run { name: path.display().to_string(), epochs: epochs.iter().map(to_epoch).collect() }
}
