//! The activations of a headerless net.

use crate::spec::ActivationFunction;

/// An activation, in units where it saturates at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Activation {
    /// `max(a, 0)`.
    ReLU,
    /// `clamp(a, 0, 1)`.
    CReLU,
    /// `clamp(a, 0, 1)^2`.
    SCReLU,
    /// `clamp(a, 0, 1) * clamp(b, 0, 1)`, with `b` half the width after `a`. For accumulators only.
    Pairwise,
    /// `max(a, 0)^2`.
    SqrReLU,
    /// `clamp(a, 0, 1)` of every neuron, then `min(a^2, 1)` of every neuron. For hidden layers only.
    Dual,
    /// `a * clamp(a + 3, 0, 6) / 6`. For hidden layers in floats only.
    HardSwish,
    /// The hard-swish of `a`, times a second output of the same neuron. For hidden layers in floats only.
    Gated,
}

impl Activation {
    /// Every activation.
    pub const ALL: [Self; 8] = [
        Self::ReLU,
        Self::CReLU,
        Self::SCReLU,
        Self::Pairwise,
        Self::SqrReLU,
        Self::Dual,
        Self::HardSwish,
        Self::Gated,
    ];

    /// Whether it multiplies two values of an accumulator.
    pub const fn multiplies(self) -> bool {
        matches!(self, Self::SCReLU | Self::Pairwise | Self::SqrReLU)
    }

    /// Whether it clamps its input at 1 as well as at 0.
    pub const fn saturates(self) -> bool {
        matches!(self, Self::CReLU | Self::SCReLU | Self::Pairwise | Self::Dual)
    }

    /// Whether it can follow the accumulators.
    pub const fn applies_to_accumulators(self) -> bool {
        !matches!(self, Self::Dual | Self::HardSwish | Self::Gated)
    }

    /// The function of each branch, after a hidden layer.
    pub(super) const fn functions(self) -> &'static [ActivationFunction] {
        use ActivationFunction::{GatedHardSwish, HardSwish, Relu, Square, SquaredRelu};
        match self {
            Self::ReLU | Self::CReLU => &[Relu],
            Self::SCReLU | Self::SqrReLU | Self::Pairwise => &[SquaredRelu],
            Self::Dual => &[Relu, Square],
            Self::HardSwish => &[HardSwish],
            Self::Gated => &[GatedHardSwish],
        }
    }

    /// How many outputs of a hidden layer one neuron has.
    pub(super) const fn outputs_per_neuron(self) -> usize {
        if matches!(self, Self::Gated) { 2 } else { 1 }
    }
}
