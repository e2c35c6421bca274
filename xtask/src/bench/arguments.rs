//! The arguments of `cargo xtask bench`.

use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Run only the rows whose names start with one of these, such as `train/sfnnv5` or `nnue-data`
    pub(super) only: Vec<String>,
    /// The binpack that the commands, and the library calls behind them, read
    #[arg(long, value_name = "FILE", default_value = "crates/cli/assets/sample.binpack")]
    pub(super) data: PathBuf,
    /// Save the figures as JSON
    #[arg(long, value_name = "FILE")]
    pub(super) save: Option<PathBuf>,
    /// Compare with saved figures
    #[arg(long, value_name = "FILE")]
    pub(super) baseline: Option<PathBuf>,
}

impl Arguments {
    pub(super) fn is_selected(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|prefix| name.starts_with(prefix))
    }
}
