//! Replaces `gpu.rs` in a build without the `cuda` feature.

use nnue_ranks::Ranks;
use nnue_sparse_kernels::{Backend, Topology};

pub(crate) enum Gpu {}

pub(super) fn can_fall_back_to_cpu(_: &anyhow::Error) -> bool {
    true
}

pub(super) fn can_deadlock_ranks(_: &anyhow::Error) -> bool {
    false
}

impl Gpu {
    pub(super) fn count() -> anyhow::Result<usize> {
        Ok(0)
    }

    pub(super) fn describe(&self) -> String {
        match *self {}
    }

    pub(super) fn open(_: u32, _: Option<&str>, _: bool) -> anyhow::Result<Self> {
        anyhow::bail!("this build has no CUDA backend; use --device cpu, or build with `--features cuda`")
    }

    pub(super) fn create_backend(&self, _: Topology, _: usize, _: &Ranks) -> anyhow::Result<Box<dyn Backend>> {
        match *self {}
    }
}
