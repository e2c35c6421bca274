//! A Stockfish architecture as a [`NetworkSpec`].

use crate::headerless::Inputs;
use crate::spec::{
    AccumulatorActivation, ActivationBranch, ActivationFunction, Arithmetic, ClipRule, DenseLayerSpec,
    FeatureTransformerSpec, Initialization, LayerInputs, NetworkSpec, OutputSpec, PieceCountBuckets, SkipConnection,
    TensorSpec,
};
use crate::{Activation, Architecture, Head, Part, Storage, ValueType};

impl Architecture {
    /// The arithmetic of this architecture, which must be [valid](Self::validate).
    pub fn to_spec(&self) -> NetworkSpec {
        let parts = Part::all(self.blocks.len(), 3, self.psqt_buckets);
        NetworkSpec {
            blocks: self.blocks.iter().copied().map(Inputs::Block).collect(),
            transformer: FeatureTransformerSpec {
                width: self.l1,
                scale: self.scales.transformer,
                max: self.activation.max(),
                activation: match self.activation {
                    Activation::Clipped { .. } => AccumulatorActivation::Identity,
                    Activation::Pairwise { shift, .. } => AccumulatorActivation::Pairwise { shift },
                },
                accumulation: self.accumulation,
            },
            stack_selector: self.get_stack_selector(),
            psqt: (self.psqt_buckets > 0).then(|| PieceCountBuckets::proportional(self.psqt_buckets)),
            layers: self.describe_layers(),
            output: OutputSpec {
                skip: match self.head {
                    Head::Plain => SkipConnection::None,
                    Head::Skip | Head::Squared => SkipConnection::Neuron,
                    Head::Concat => SkipConnection::Difference,
                },
                raw_scale: self.scales.raw_output(),
                score_scale: self.scales.score,
                value_rule: self.value_rule,
            },
            tensors: parts.into_iter().map(|part| self.describe_tensor(part)).collect(),
            initialization: Initialization::Uniform,
            has_fc0_factorizer: true,
        }
    }

    fn describe_layers(&self) -> Vec<DenseLayerSpec> {
        let [fc0, fc1, fc2] = self.layers();
        let describe_hidden = |layer, neurons, has_squares: bool| {
            let branch = |function, shift: u32| ActivationBranch {
                function,
                shift: shift as i32,
                max: self.scales.hidden_max.into(),
            };
            let spec = DenseLayerSpec::new(&layer, Arithmetic::Integer);
            let squares = branch(ActivationFunction::Square, 2 * layer.shift + self.scales.square_shift);
            let branches = has_squares.then_some(squares).into_iter();
            let activation = branches.chain([branch(ActivationFunction::Relu, layer.shift)]).collect();
            DenseLayerSpec { neurons, activation, ..spec }
        };
        let source = if self.head == Head::Concat { LayerInputs::Concatenated } else { LayerInputs::Previous };
        vec![
            describe_hidden(fc0, self.l2, matches!(self.head, Head::Squared | Head::Concat)),
            describe_hidden(fc1, self.l3, self.head == Head::Concat),
            DenseLayerSpec { source, ..DenseLayerSpec::new(&fc2, Arithmetic::Integer) },
        ]
    }

    fn describe_tensor(&self, part: Part) -> TensorSpec {
        let (value_type, clip) = match part {
            Part::Table(table) if self.blocks[table].storage() == Storage::I8 => {
                (ValueType::I8, ClipRule::Stored(self.blocks[table].weight_limits()))
            }
            Part::Table(_) | Part::TransformerBias => (ValueType::I16, ClipRule::Saturate),
            Part::LayerWeights(_) => (ValueType::I8, ClipRule::Stored(self.scales.dense_weight_limits())),
            Part::Psqt(_) | Part::LayerBias(_) => (ValueType::I32, ClipRule::None),
        };
        TensorSpec { part, value_type, stored_scale: self.stored_scale(part), clip }
    }
}
