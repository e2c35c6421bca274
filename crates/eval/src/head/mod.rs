//! The forward pass from accumulators to the positional output.

mod bytes;
mod first_layer;
mod general;
mod integers;
mod number;
mod readout;

use std::borrow::Cow;

use nnue_format::spec::Arithmetic;
use nnue_format::{AnyNetwork, NetworkSpec};

use crate::SimdLevel;
use bytes::{ByteActivations, ByteHead};
use general::{GeneralActivations, GeneralHead};

/// A net's dense layers, in the fastest form that can express them.
pub(crate) enum Head {
    Bytes(ByteHead),
    Integer(GeneralHead<i32>),
    Float(GeneralHead<f32>),
}

/// The layers' outputs for one position.
pub struct Activations(Buffers);

enum Buffers {
    Bytes(ByteActivations),
    Integer(GeneralActivations<i32>),
    Float(GeneralActivations<f32>),
}

impl Activations {
    /// The transformer's output, saturated at 255: the side to move's half, then the other.
    pub fn transformer(&self) -> Cow<'_, [u8]> {
        match &self.0 {
            Buffers::Bytes(buffers) => buffers.transformer().into(),
            Buffers::Integer(buffers) => buffers.input.to_bytes(),
            Buffers::Float(buffers) => buffers.input.to_bytes(),
        }
    }

    /// Whether any activation of `neuron` in the hidden layer `layer` was nonzero.
    pub fn is_active(&self, layer: usize, neuron: usize) -> bool {
        match &self.0 {
            Buffers::Bytes(buffers) => buffers.is_active(layer, neuron),
            Buffers::Integer(buffers) => buffers.is_active(layer, neuron),
            Buffers::Float(buffers) => buffers.is_active(layer, neuron),
        }
    }
}

impl Head {
    /// `network` must be in its compute types.
    pub(crate) fn new(spec: &NetworkSpec, network: &AnyNetwork) -> Self {
        match (ByteHead::new(spec, network), spec.layers[0].arithmetic) {
            (Some(head), _) => Self::Bytes(head),
            (None, Arithmetic::Integer) => Self::Integer(GeneralHead::new(spec, network)),
            (None, _) => Self::Float(GeneralHead::new(spec, network)),
        }
    }

    pub(crate) fn new_activations(&self) -> Activations {
        Activations(match self {
            Self::Bytes(head) => Buffers::Bytes(head.new_activations()),
            Self::Integer(head) => Buffers::Integer(head.new_activations()),
            Self::Float(head) => Buffers::Float(head.new_activations()),
        })
    }

    /// Returns the positional output. `accumulators` are the side to move's and then the other side's.
    #[inline]
    pub(crate) fn forward(
        &self,
        level: SimdLevel,
        stack: usize,
        accumulators: [&[i16]; 2],
        activations: &mut Activations,
    ) -> i32 {
        match (self, &mut activations.0) {
            (Self::Bytes(head), Buffers::Bytes(buffers)) => head.forward(level, stack, accumulators, buffers),
            (Self::Integer(head), Buffers::Integer(buffers)) => head.forward(level, stack, accumulators, buffers),
            (Self::Float(head), Buffers::Float(buffers)) => head.forward(level, stack, accumulators, buffers),
            _ => unreachable!("the activations were created by this head"),
        }
    }
}
