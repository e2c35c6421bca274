//! The limits of a Stockfish architecture.

use crate::spec::{PieceCountBuckets, StackKey};
use crate::validate::{ValidationResult, check_l1, check_range, require};
use crate::{Activation, Architecture, ArchitectureError, Block, Head};

fn check_weight_scale(name: &'static str, scale: i32) -> ValidationResult {
    let condition = (1..=4096).contains(&scale) && scale.count_ones() == 1;
    require(condition, name, scale.into(), "a power of two up to 4096")
}

pub(crate) fn find_violated_block_rule(blocks: &[Block]) -> Option<&'static str> {
    if blocks.is_empty() || blocks.len() > Architecture::MAX_BLOCKS {
        Some("a net has one to four blocks")
    } else if (1..blocks.len()).any(|i| blocks[..i].contains(&blocks[i])) {
        Some("a block may appear only once")
    } else if blocks.contains(&Block::FullThreatsV10) && blocks != [Block::FullThreatsV10, Block::HalfKaV2Hm] {
        Some("the threats of Stockfish 18 go with HalfKAv2_hm alone, and before it")
    } else {
        None
    }
}

impl Architecture {
    /// The maximum number of feature blocks in a net.
    pub const MAX_BLOCKS: usize = 4;
    /// L1 is a multiple of this.
    pub const L1_STEP: usize = 8;
    /// The largest L1.
    pub const MAX_L1: usize = 8192;
    /// The largest L2 and L3.
    pub const MAX_HIDDEN: usize = 256;
    /// The maximum number of piece-count buckets, for stacks and for PSQT values.
    pub const MAX_BUCKETS: usize = 32;

    /// Checks the limits above, and that every activation fits 0 to 127.
    ///
    /// # Errors
    ///
    /// Returns an error for the first limit that is violated.
    pub fn validate(&self) -> Result<(), ArchitectureError> {
        if let Some(rule) = find_violated_block_rule(&self.blocks) {
            return Err(ArchitectureError::Blocks { names: self.feature_names(), rule });
        }
        check_l1(self.l1)?;
        let min_l2 = if self.head == Head::Concat { 2 } else { 1 };
        check_range("L2", self.l2, min_l2..=Self::MAX_HIDDEN)?;
        check_range("L3", self.l3, 1..=Self::MAX_HIDDEN)?;
        self.validate_stacks()?;
        check_range("the number of PSQT buckets", self.psqt_buckets, 0..=Self::MAX_BUCKETS)?;
        self.validate_activation()?;
        self.validate_scales()
    }

    fn validate_stacks(&self) -> ValidationResult {
        const COUNT_NAME: &str = "the number of layer stacks";
        let Some(selector) = &self.stack_selector else {
            return check_range(COUNT_NAME, self.stacks, 1..=Self::MAX_BUCKETS);
        };
        let expected = format_args!("{}, which the stack keys and the stack table give", selector.stack_count());
        require(self.stacks == selector.stack_count(), COUNT_NAME, self.stacks as i64, expected)?;
        if let Some(count) = self.piece_count_buckets() {
            check_range("the number of piece-count buckets", count, 1..=Self::MAX_BUCKETS)?;
            if !selector.keys().contains(&StackKey::PieceCount(PieceCountBuckets::proportional(count))) {
                let rule = "the piece-count buckets of a Stockfish net must be (pieces - 1) * count / 32";
                return Err(ArchitectureError::Rule(rule.to_owned()));
            }
        }
        if *self != self.clone().with_stack_selector(selector.clone()) {
            let rule = "stack_selector must be None if the piece count alone selects the stack";
            return Err(ArchitectureError::Rule(rule.to_owned()));
        }
        Ok(())
    }

    fn validate_activation(&self) -> ValidationResult {
        const MAX_NAME: &str = "the transformer's largest activation";
        match self.activation {
            Activation::Clipped { max } => check_range(MAX_NAME, max, 1..=127),
            Activation::Pairwise { max, shift } => {
                check_range(MAX_NAME, max, 1..=255)?;
                check_range("the pairwise product's shift", shift, 0..=15)?;
                check_range("the largest input of fc0", (max * max) >> shift, 1..=127)
            }
        }
    }

    fn validate_scales(&self) -> ValidationResult {
        let scales = &self.scales;
        check_range("the scale of the transformer weights", scales.transformer, 1..=i16::MAX.into())?;
        check_range("the scale of the hidden activations", scales.hidden, 1..=4096)?;
        check_range("the largest hidden activation", scales.hidden_max, 1..=127)?;
        check_range("the squared activation's shift", scales.square_shift, 0..=12)?;
        check_range("the largest dense weight", scales.dense_weight_max, 1..=127)?;
        check_range("the score scale", scales.score, 1..=32_768)?;
        check_range("the output scale", scales.output, 1..=1024)?;
        check_weight_scale("the scale of the fc0 weights", scales.fc0_weight)?;
        check_weight_scale("the scale of the fc1 weights", scales.fc1_weight)?;
        const FC2: &str = "the scale of the fc2 weights";
        match (self.head, scales.fc2_weight) {
            (Head::Concat, scale) => check_weight_scale(FC2, scale.unwrap_or(0)),
            (_, Some(scale)) => require(false, FC2, scale.into(), "left unset for this head"),
            (_, None) => Ok(()),
        }
    }
}
