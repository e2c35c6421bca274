//! The shared and group tensors that are added to each stack's own weights and biases.

use crate::quantization::add;
use crate::{Factors, Tensor, Topology};

/// Values whose group sum is kept on the stack.
const BLOCK_LEN: usize = 512;

/// The values that are added to one dense weight or bias. See [`Topology::get_factorizers`].
#[derive(Clone, Copy, Debug)]
pub struct Factorizers<'a> {
    factors: &'a Factors,
    stack_len: usize,
    shared: &'a [f32],
    groups: &'a [f32],
}

impl Topology {
    /// The tensor that is added to each stack of `tensor`.
    pub fn get_shared_tensor(&self, tensor: Tensor) -> Option<Tensor> {
        match tensor {
            Tensor::Weight(0) if self.stack.shared => Some(Tensor::SharedWeight),
            Tensor::Bias(0) if self.stack.shared => Some(Tensor::SharedBias),
            _ => None,
        }
    }

    /// The tensor of the groups that [`Stack::factors`](crate::Stack::factors) adds to the stacks of `tensor`.
    pub fn get_group_tensor(&self, tensor: Tensor) -> Option<Tensor> {
        match tensor {
            _ if self.stack.factors.count() == 0 => None,
            Tensor::Weight(layer) => Some(Tensor::GroupWeight(layer)),
            Tensor::Bias(layer) => Some(Tensor::GroupBias(layer)),
            _ => None,
        }
    }

    /// The shared and the group tensor of `tensor`, as far as it has them.
    pub fn list_factorizer_tensors(&self, tensor: Tensor) -> impl Iterator<Item = Tensor> + use<> {
        [self.get_shared_tensor(tensor), self.get_group_tensor(tensor)].into_iter().flatten()
    }

    /// The factorizers of `tensor`, or `None` if it has none. `get_values` returns all values of each of
    /// [`Self::list_factorizer_tensors`].
    pub fn get_factorizers<'a>(
        &'a self,
        tensor: Tensor,
        get_values: impl Fn(Tensor) -> &'a [f32],
    ) -> Option<Factorizers<'a>> {
        self.list_factorizer_tensors(tensor).next()?;
        Some(Factorizers {
            factors: &self.stack.factors,
            stack_len: self.len(tensor) / self.stack.buckets,
            shared: self.get_shared_tensor(tensor).map_or(&[], &get_values),
            groups: self.get_group_tensor(tensor).map_or(&[], &get_values),
        })
    }
}

impl Factorizers<'_> {
    /// Adds to `values`, which start at element `offset` of their tensor. Each becomes `(own + shared) + (the sum of
    /// its stack's groups, in list order)`: the engine's integers depend on that order, which is nnue-pytorch's.
    #[inline(always)]
    pub fn add_to(&self, mut offset: usize, mut values: &mut [f32]) {
        while !values.is_empty() {
            let (stack, start) = (offset / self.stack_len, offset % self.stack_len);
            let len = values.len().min(self.stack_len - start).min(BLOCK_LEN);
            let block = values.split_off_mut(..len).unwrap_or_default();
            if !self.shared.is_empty() {
                add(block, &self.shared[start..]);
            }
            if !self.groups.is_empty() {
                let mut sums = [0.0; BLOCK_LEN];
                for &group in self.factors.get_virtual_rows(stack) {
                    add(&mut sums[..len], &self.groups[group as usize * self.stack_len + start..]);
                }
                add(block, &sums);
            }
            offset += len;
        }
    }
}
