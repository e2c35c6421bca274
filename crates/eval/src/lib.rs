//! Integer NNUE evaluation, bit-exact with Stockfish.
//!
//! An [`Evaluator`] holds a net laid out for this CPU's vector instructions; all threads share one.
//! Each thread has an [`AccumulatorStack`], which follows its search and updates only what a move
//! changed. [`Reference`] is the same arithmetic in scalar code, as a specification and for tests.
//! [`Evaluator::headerless`] takes the nets of other engines, and
//! [`Evaluator::from_any`] those of either family. [`AccumulatorBounds`], [`ProductBounds`] and
//! [`ActivationStatistics`] analyze a net for overflow and sparsity.
//!
//! ```
//! use nnue_eval::{AccumulatorStack, Evaluator, Position};
//! use nnue_format::{Network, Preset};
//!
//! // An engine would use `Network::load` or `Network::from_bytes`.
//! let mut network = Network::zeroed(Preset::Small.architecture())?;
//! network.stacks_mut()[7][2].bias_mut()[0] = 160;
//! let evaluator = Evaluator::new(network);
//!
//! let mut stack = AccumulatorStack::new(&evaluator, &Position::START);
//! stack.push(&"rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq -".parse()?);
//! assert_eq!(stack.evaluate().value, 10);
//! stack.pop();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod accumulator;
mod accumulator_bounds;
mod cache;
mod evaluator;
mod head;
mod kernels;
mod product_bounds;
mod reference;
mod sparsity;
mod stack;
mod updater;

pub use accumulator_bounds::AccumulatorBounds;
pub use evaluator::Evaluator;
pub use head::Activations;
pub use kernels::SimdLevel;
pub use nnue_features::Position;
pub use product_bounds::ProductBounds;
pub use reference::{NetInputs, Reference};
pub use sparsity::{ActivationStatistics, ActivationSummary, DeadNeurons};
pub use stack::AccumulatorStack;

/// The evaluation of a position, for the side to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evaluation {
    /// The raw output of the PSQT weights.
    pub psqt: i32,
    /// The raw output of the dense layers.
    pub positional: i32,
    /// Both together in the engine's internal units, before any scaling by its search.
    pub value: i32,
}

impl Evaluation {
    /// From each perspective's PSQT sum, the side to move's first.
    #[inline]
    fn new(spec: &nnue_format::NetworkSpec, sums: [i32; 2], positional: i32) -> Self {
        let psqt = sums[0].wrapping_sub(sums[1]) / 2;
        Self { psqt, positional, value: spec.output.compute_value(psqt, positional) }
    }
}
