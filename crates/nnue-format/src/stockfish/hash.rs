//! The words by which an engine recognizes a file.

use super::stack_table::STACK_TABLE_HASH;
use crate::{Architecture, Block, Layout};

/// The layout and hashes in a file's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) layout: Layout,
    pub(crate) transformer_hash: u32,
    pub(crate) stack_hash: u32,
}

impl Layout {
    const ALL: [Self; 4] = [Self::Original, Self::PsqtLast, Self::PerBlock, Self::StackTable];

    /// The layout of a file with this version word, and with or without a stack table.
    pub(crate) fn identify(version: u32, has_stack_table: bool) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|&layout| layout.version() == version && (layout == Self::StackTable) == has_stack_table)
    }

    /// The layout's contribution to the file hash.
    pub(crate) const fn hash(self) -> u32 {
        if matches!(self, Self::StackTable) { STACK_TABLE_HASH } else { 0 }
    }

    /// The first word of a file.
    pub const fn version(self) -> u32 {
        match self {
            Self::Original => 0x7AF3_2F16,
            Self::PsqtLast => 0x7AF3_2F20,
            Self::PerBlock | Self::StackTable => 0x6A44_8AFA,
        }
    }
}

pub(crate) fn feature_hash(blocks: &[Block]) -> u32 {
    match blocks {
        // Stockfish 18 omits its piece block from the hash.
        [threats @ Block::FullThreatsV10, Block::HalfKaV2Hm] => threats.hash(),
        _ => blocks.iter().fold(0, |hash: u32, block| hash.rotate_left(1) ^ block.hash()),
    }
}

pub(crate) fn stack_hash(l1: usize, fc0_outputs: usize, fc1_outputs: usize) -> u32 {
    let affine = |hash: u32, outputs: usize| (0xCC03_DAE4 + outputs as u32) ^ hash.rotate_right(1);
    let relu = |hash: u32| hash.wrapping_add(0x538D_24C7);
    let input = 0xEC42_E90D ^ (2 * l1 as u32);
    affine(relu(affine(relu(affine(input, fc0_outputs)), fc1_outputs)), 1)
}

impl Architecture {
    pub(crate) fn header(&self) -> Header {
        Header { layout: self.layout, transformer_hash: self.transformer_hash(), stack_hash: self.stack_hash() }
    }

    /// The word before the transformer's tensors.
    pub fn transformer_hash(&self) -> u32 {
        feature_hash(&self.blocks) ^ (2 * self.l1 as u32)
    }

    /// The word before each stack.
    pub fn stack_hash(&self) -> u32 {
        stack_hash(self.l1, self.l2 + self.head.extra_outputs(), self.l3)
    }

    /// The second word of a file.
    pub fn file_hash(&self) -> u32 {
        self.layout.hash() ^ self.transformer_hash() ^ self.stack_hash()
    }
}
