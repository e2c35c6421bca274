//! A Stockfish net's tensors by their identifiers.

use std::borrow::Cow;

use crate::{Network, Part, Values, ValuesMut, Weights, WeightsMut};

impl Network {
    /// The values of one tensor, without padding. Those of dense layers are copied.
    pub fn values(&self, part: Part) -> Values<'_> {
        match part {
            Part::Table(table) => match self.tables()[table].weights() {
                Weights::I8(weights) => Values::I8(weights.into()),
                Weights::I16(weights) => Values::I16(weights.into()),
            },
            Part::Psqt(table) => Values::I32(self.tables()[table].psqt().into()),
            Part::TransformerBias => Values::I16(self.bias().into()),
            Part::LayerWeights(layer) => Values::I8(Cow::Owned(self.collect_weights(layer))),
            Part::LayerBias(layer) => Values::I32(Cow::Owned(self.collect_biases(layer))),
        }
    }

    fn collect_weights(&self, layer: usize) -> Vec<i8> {
        self.stacks().iter().flat_map(|stack| stack[layer].rows()).collect::<Vec<_>>().concat()
    }

    fn collect_biases(&self, layer: usize) -> Vec<i32> {
        self.stacks().iter().flat_map(|stack| stack[layer].bias()).copied().collect()
    }

    /// Calls `write` to modify the values of `part`.
    pub fn fill<R>(&mut self, part: Part, write: impl FnOnce(ValuesMut<'_>) -> R) -> R {
        let layers = self.architecture().layers();
        match part {
            Part::Table(table) => write(match self.tables_mut()[table].weights_mut() {
                WeightsMut::I8(weights) => ValuesMut::I8(weights),
                WeightsMut::I16(weights) => ValuesMut::I16(weights),
            }),
            Part::Psqt(table) => write(ValuesMut::I32(self.tables_mut()[table].psqt_mut())),
            Part::TransformerBias => write(ValuesMut::I16(self.bias_mut())),
            Part::LayerWeights(layer) => {
                let (inputs, outputs) = (layers[layer].inputs, layers[layer].outputs);
                let mut weights = self.collect_weights(layer);
                let result = write(ValuesMut::I8(&mut weights));
                for (index, row) in weights.chunks(inputs).enumerate() {
                    let dense = &mut self.stacks_mut()[index / outputs][layer];
                    dense.row_mut(index % outputs).copy_from_slice(row);
                }
                result
            }
            Part::LayerBias(layer) => {
                let mut biases = self.collect_biases(layer);
                let result = write(ValuesMut::I32(&mut biases));
                let biases = biases.chunks(layers[layer].outputs);
                for (stack, bias) in self.stacks_mut().iter_mut().zip(biases) {
                    stack[layer].bias_mut().copy_from_slice(bias);
                }
                result
            }
        }
    }
}
