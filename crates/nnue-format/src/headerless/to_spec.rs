//! A headerless architecture as a [`NetworkSpec`].

use super::{Activation, Architecture, IntegerLayer};
use crate::Part;
use crate::spec::{
    Accumulation, AccumulatorActivation, ActivationBranch, Arithmetic, ClipRule, DenseLayerSpec,
    FeatureTransformerSpec, Initialization, NetworkSpec, OutputSpec, PieceCountBuckets, SkipConnection, TensorSpec,
    ValueRule,
};

impl Architecture {
    /// The arithmetic of this architecture, which must be [valid](Self::validate).
    pub fn to_spec(&self) -> NetworkSpec {
        let shift = self.scales.shift;
        NetworkSpec {
            blocks: self.inputs.clone(),
            transformer: FeatureTransformerSpec {
                width: self.l1,
                scale: self.scales.transformer,
                max: self.accumulator_max(),
                activation: match self.activation {
                    Activation::SCReLU | Activation::SqrReLU => AccumulatorActivation::Square { shift },
                    Activation::Pairwise => AccumulatorActivation::Pairwise { shift },
                    _ => AccumulatorActivation::Identity,
                },
                accumulation: Accumulation::Plain,
            },
            stack_selector: self.get_stack_selector(),
            psqt: (self.psqt_buckets > 0).then(|| PieceCountBuckets::equal_width(self.psqt_buckets)),
            layers: self.describe_layers(),
            output: OutputSpec {
                skip: SkipConnection::None,
                raw_scale: self.raw_output(),
                score_scale: self.scales.score,
                value_rule: ValueRule::DivideSum,
            },
            tensors: self.parts().into_iter().map(|part| self.describe_tensor(part)).collect(),
            initialization: Initialization::HeNormal,
            has_fc0_factorizer: false,
        }
    }

    pub(super) fn describe_layers(&self) -> Vec<DenseLayerSpec> {
        let layers = self.layers();
        if let [output] = &layers[..] {
            let spec = DenseLayerSpec::new(output, Arithmetic::Integer);
            return vec![DenseLayerSpec { product_divisor: self.divisor(), ..spec }];
        }
        let describe_layer = |(index, layer)| {
            let spec = match self.integer_head.get(index) {
                Some(&IntegerLayer { input_shift, product_shift, output_shift, .. }) => {
                    let unshifted = DenseLayerSpec::new(layer, Arithmetic::Integer);
                    DenseLayerSpec { input_shift, product_shift, output_shift, ..unshifted }
                }
                None if index == 0 => DenseLayerSpec::new(layer, Arithmetic::IntegerProducts),
                None => DenseLayerSpec::new(layer, Arithmetic::Float),
            };
            match self.hidden.get(index) {
                Some(&neurons) => DenseLayerSpec { neurons, activation: self.describe_activation(index), ..spec },
                None => DenseLayerSpec { source: self.output_inputs, ..spec },
            }
        };
        layers.iter().enumerate().map(describe_layer).collect()
    }

    fn describe_activation(&self, layer: usize) -> Vec<ActivationBranch> {
        let (activation, integer_layer) = (self.get_hidden_activation(layer), self.integer_head.get(layer));
        let describe_branch = |&function| ActivationBranch {
            function,
            shift: integer_layer.map_or(0, |layer| layer.compute_activation_shift(function).round() as i32),
            max: if activation.saturates() { self.get_input_scale(layer + 1) } else { f64::INFINITY },
        };
        activation.functions().iter().map(describe_branch).collect()
    }

    fn describe_tensor(&self, part: Part) -> TensorSpec {
        let stored = self.get_stored_tensor(part);
        TensorSpec {
            part,
            value_type: stored.value_type,
            stored_scale: self.stored_scale(part),
            clip: match part {
                Part::Psqt(_) => ClipRule::None,
                _ => ClipRule::Magnitude(stored.clip.unwrap_or(self.clip)),
            },
        }
    }
}
