//! The flags of the commands that use temporary files for what does not fit in memory.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct SpillFlags {
    /// Memory for reading and holding positions; the rest go to temporary files
    #[arg(long, value_name = "MIB", default_value = "1024")]
    memory: NonZeroU32,
    /// Where the temporary files go [default: the output's directory]
    #[arg(long, value_name = "DIR")]
    temp_dir: Option<PathBuf>,
}

impl SpillFlags {
    pub(super) fn get_memory_bytes(&self) -> usize {
        (self.memory.get() as usize).saturating_mul(1 << 20)
    }

    pub(super) fn get_directory<'a>(&'a self, output: &'a Path) -> &'a Path {
        let output_directory = output.parent().filter(|&parent| parent != "");
        self.temp_dir.as_deref().or(output_directory).unwrap_or(Path::new("."))
    }
}
