//! The lowering of a [`NetworkSpec`] to the kernels' topology.

use nnue_features::{FeatureSet, Features};
use nnue_format::spec::{AccumulatorActivation, SkipConnection};
use nnue_format::{NetworkSpec, Part};
use nnue_quant::{ClipTarget, RowKind, TensorLimits, WeightRange};
use nnue_sparse_kernels::{
    Clipping, Dense, Factors, Limits, Pooling, Precision, Skip, Stack, Table, Topology, Transformer,
};

use crate::hidden_layer::{build_hidden_layer, to_output_inputs};

/// Everything that determines a topology.
#[derive(Clone, Copy)]
pub(crate) struct Lowering<'a> {
    pub(crate) spec: &'a NetworkSpec,
    pub(crate) features: &'a Features,
    pub(crate) range: WeightRange,
}

impl Lowering<'_> {
    pub(crate) fn build_topology(self) -> Topology {
        Topology {
            transformer: self.build_transformer(),
            stack: self.build_stack(),
            output_scale: self.spec.output.raw_scale as f32,
            score_scale: self.spec.output.score_scale as f32,
            precision: Precision::QUANTISED,
        }
    }

    pub(crate) fn get_limits(self, part: Part) -> TensorLimits {
        let has_virtual_rows =
            |table| self.features.feature_sets().nth(table).is_some_and(|set| set.virtual_rows() > 0);
        let rows = match part {
            Part::Table(table) if has_virtual_rows(table) => RowKind::Factorized,
            _ => RowKind::Plain,
        };
        TensorLimits::new(self.spec, part, rows, self.range)
    }

    fn get_clip_limits(self, part: Part) -> Option<Limits> {
        self.get_limits(part).clip.map(|(min, max)| Limits { min, max })
    }

    fn build_transformer(self) -> Transformer {
        let transformer = &self.spec.transformer;
        Transformer {
            tables: self.features.feature_sets().enumerate().map(|(index, set)| self.build_table(index, set)).collect(),
            width: transformer.width,
            scale: transformer.scale as f32,
            max: transformer.max as u16,
            bias_limits: self.get_clip_limits(Part::TransformerBias),
            pooling: match transformer.activation {
                AccumulatorActivation::Identity => Pooling::None,
                AccumulatorActivation::Square { shift } => Pooling::Square { shift },
                AccumulatorActivation::Pairwise { shift } => Pooling::Product { shift },
            },
            psqt_buckets: self.spec.psqt_buckets(),
        }
    }

    fn build_table(self, index: usize, set: &dyn FeatureSet) -> Table {
        Table {
            rows: set.dimensions(),
            factors: match set.virtual_rows() {
                0 => Factors::default(),
                count => Factors::new(count, (0..set.dimensions() as u32).map(|row| set.factors(row))),
            },
            limits: self.get_clip_limits(Part::Table(index)),
            clipping: match self.get_limits(Part::Table(index)).target {
                ClipTarget::Sum => Clipping::SummedRow,
                _ => Clipping::EachRow,
            },
            band: set.rows_per_king_bucket().unwrap_or(set.dimensions()),
        }
    }

    fn build_stack(self) -> Stack {
        let hidden_count = self.spec.hidden_layers().len();
        let output = &self.spec.layers[hidden_count];
        let build_hidden = |index| build_hidden_layer(&self.spec.layers[index], self.build_dense(index));
        Stack {
            buckets: self.spec.stack_selector.stack_count(),
            shared: self.spec.has_fc0_factorizer,
            factors: Factors::default(),
            hidden: (0..hidden_count).map(build_hidden).collect(),
            output: self.build_dense(hidden_count),
            output_inputs: to_output_inputs(output.source),
            output_divisor: output.product_divisor as f32,
            skip: match self.spec.output.skip {
                SkipConnection::None => Skip::None,
                SkipConnection::Neuron => Skip::Neuron,
                SkipConnection::Difference => Skip::Difference,
            },
        }
    }

    fn build_dense(self, index: usize) -> Dense {
        let layer = &self.spec.layers[index];
        Dense {
            outputs: layer.outputs,
            weight_scale: layer.weight_scale as f32,
            bias_scale: layer.bias_scale as f32,
            limits: self.get_clip_limits(Part::LayerWeights(index)),
            bias_limits: self.get_clip_limits(Part::LayerBias(index)),
        }
    }
}
