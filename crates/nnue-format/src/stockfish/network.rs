//! A net's integer tensors, in file order and 64-byte aligned.

use crate::{Architecture, ArchitectureError, Block, Layer, Storage, Tensor};

/// A quantized net. Its tensors always have the shapes that its architecture gives.
///
/// To build one, start from zeros and fill the tensors in place:
///
/// ```
/// use nnue_format::{Network, Preset, WeightsMut};
///
/// let mut net = Network::zeroed(Preset::Small.architecture())?;
/// net.bias_mut().fill(64);
/// if let WeightsMut::I16(weights) = net.tables_mut()[0].weights_mut() {
///     weights[..128].fill(3);
/// }
/// let [_, _, fc2] = &mut net.stacks_mut()[7];
/// fc2.row_mut(0).fill(-1);
/// # Ok::<(), nnue_format::ArchitectureError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Network {
    architecture: Architecture,
    description: Vec<u8>,
    bias: Tensor<i16>,
    tables: Vec<FeatureTable>,
    stacks: Vec<[Dense; 3]>,
}

impl Network {
    /// A net of zeros with an empty description.
    ///
    /// # Errors
    ///
    /// Returns an error if `architecture` is invalid.
    pub fn zeroed(architecture: Architecture) -> Result<Self, ArchitectureError> {
        architecture.validate()?;
        let table = |&block| FeatureTable::zeroed(block, &architecture);
        let stack = architecture.layers().map(|layer| Dense::zeroed(&layer));
        Ok(Self {
            description: Vec::new(),
            bias: Tensor::zeroed(architecture.l1),
            tables: architecture.blocks.iter().map(table).collect(),
            stacks: vec![stack; architecture.stacks],
            architecture,
        })
    }

    /// The architecture.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// The free text in the file's header, which need not be UTF-8.
    pub fn description(&self) -> &[u8] {
        &self.description
    }

    /// Replaces the description.
    pub fn set_description(&mut self, description: impl Into<Vec<u8>>) {
        self.description = description.into();
    }

    /// The transformer's bias, `[l1]`.
    pub fn bias(&self) -> &[i16] {
        &self.bias
    }

    /// The transformer's bias, mutably.
    pub fn bias_mut(&mut self) -> &mut [i16] {
        &mut self.bias
    }

    /// One table for each block of the architecture.
    pub fn tables(&self) -> &[FeatureTable] {
        &self.tables
    }

    /// The tables, mutably.
    pub fn tables_mut(&mut self) -> &mut [FeatureTable] {
        &mut self.tables
    }

    /// fc0, fc1 and fc2 of each stack.
    pub fn stacks(&self) -> &[[Dense; 3]] {
        &self.stacks
    }

    /// The stacks, mutably.
    pub fn stacks_mut(&mut self) -> &mut [[Dense; 3]] {
        &mut self.stacks
    }
}

/// The transformer's rows for one feature block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FeatureTable {
    block: Block,
    weights: OwnedWeights,
    psqt: Tensor<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum OwnedWeights {
    I8(Tensor<i8>),
    I16(Tensor<i16>),
}

/// A table's weights, `[rows][l1]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weights<'a> {
    /// Weights of a block with [`Storage::I8`].
    I8(&'a [i8]),
    /// Weights of a block with [`Storage::I16`].
    I16(&'a [i16]),
}

/// A table's weights, `[rows][l1]`, mutably.
#[derive(Debug)]
pub enum WeightsMut<'a> {
    /// Weights of a block with [`Storage::I8`].
    I8(&'a mut [i8]),
    /// Weights of a block with [`Storage::I16`].
    I16(&'a mut [i16]),
}

impl FeatureTable {
    fn zeroed(block: Block, architecture: &Architecture) -> Self {
        let len = block.rows() * architecture.l1;
        let weights = match block.storage() {
            Storage::I8 => OwnedWeights::I8(Tensor::zeroed(len)),
            Storage::I16 => OwnedWeights::I16(Tensor::zeroed(len)),
        };
        Self { block, weights, psqt: Tensor::zeroed(block.rows() * architecture.psqt_buckets) }
    }

    /// The block whose features index this table.
    pub fn block(&self) -> Block {
        self.block
    }

    /// The weights.
    pub fn weights(&self) -> Weights<'_> {
        match &self.weights {
            OwnedWeights::I8(weights) => Weights::I8(weights),
            OwnedWeights::I16(weights) => Weights::I16(weights),
        }
    }

    /// The weights, mutably.
    pub fn weights_mut(&mut self) -> WeightsMut<'_> {
        match &mut self.weights {
            OwnedWeights::I8(weights) => WeightsMut::I8(weights),
            OwnedWeights::I16(weights) => WeightsMut::I16(weights),
        }
    }

    /// The PSQT values, `[rows][psqt_buckets]`.
    pub fn psqt(&self) -> &[i32] {
        &self.psqt
    }

    /// The PSQT values, mutably.
    pub fn psqt_mut(&mut self) -> &mut [i32] {
        &mut self.psqt
    }
}

/// One dense layer of one stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dense {
    inputs: usize,
    padded_inputs: usize,
    bias: Tensor<i32>,
    weights: Tensor<i8>,
}

impl Dense {
    fn zeroed(layer: &Layer) -> Self {
        Self {
            inputs: layer.inputs,
            padded_inputs: layer.padded_inputs(),
            bias: Tensor::zeroed(layer.outputs),
            weights: Tensor::zeroed(layer.outputs * layer.padded_inputs()),
        }
    }

    /// The bias, `[outputs]`.
    pub fn bias(&self) -> &[i32] {
        &self.bias
    }

    /// The bias, mutably.
    pub fn bias_mut(&mut self) -> &mut [i32] {
        &mut self.bias
    }

    /// The weights of one output, without padding. Panics if there is no such output.
    pub fn row(&self, output: usize) -> &[i8] {
        &self.weights[output * self.padded_inputs..][..self.inputs]
    }

    /// The weights of one output, mutably. Panics if there is no such output.
    pub fn row_mut(&mut self, output: usize) -> &mut [i8] {
        &mut self.weights[output * self.padded_inputs..][..self.inputs]
    }

    /// The weights of each output in turn, without padding.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[i8]> {
        self.weights.chunks_exact(self.padded_inputs).map(|row| &row[..self.inputs])
    }

    /// The weights as in a file, `[outputs][padded inputs]`. Padding is not always zero.
    pub fn padded_weights(&self) -> &[i8] {
        &self.weights
    }

    /// The weights as in a file, mutably.
    pub fn padded_weights_mut(&mut self) -> &mut [i8] {
        &mut self.weights
    }
}
