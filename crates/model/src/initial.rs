//! The weights that training starts from.

use nnue_features::{FeatureSet, Owner};
use nnue_format::spec::Initialization;
use nnue_sparse_kernels::{Pooling, Tensor};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{Error, Model, Source};

/// Pawn to king, in the units of scores.
const PIECE_VALUES: [f32; 6] = [126.0, 781.0, 825.0, 1276.0, 2538.0, 0.0];

/// At the scale 127 the weights start as -1, 0 or 1, and every product would be shifted to zero.
/// With this bias, quantization-aware training converges as fast as float training, and both faster
/// than without it.
const COARSE_PRODUCT_BIAS: f32 = 0.25;

/// Random initial weights. Each row has its own generator, so threads do not change them.
///
/// With [`Initialization::Uniform`], weights and biases are uniform within `±1 / sqrt(inputs)`, and equal in
/// all buckets. PSQT weights are piece values. Virtual rows, factorizers and the output's bias are
/// zero. Before products at the scale 127, the bias is raised.
///
/// With [`Initialization::HeNormal`], weights are normal with the standard deviation `sqrt(2 / inputs)`, and all
/// else is zero.
pub struct Initial<'a> {
    model: &'a Model,
    seed: u64,
}

impl<'a> Initial<'a> {
    /// The weights of `model` for one seed.
    pub fn new(model: &'a Model, seed: u64) -> Self {
        Self { model, seed }
    }

    fn write_uniform_row(&self, tensor: Tensor, row: usize, out: &mut [f32]) {
        let topology = &self.model.shapes;
        let outputs = |layer| topology.stack.dense(layer).outputs;
        match tensor {
            _ if row >= topology.count_real_rows(tensor) => out.fill(0.0),
            Tensor::SharedWeight | Tensor::SharedBias | Tensor::GroupWeight(_) | Tensor::GroupBias(_) => out.fill(0.0),
            Tensor::Bias(layer) if layer == topology.stack.hidden.len() => out.fill(0.0),
            Tensor::Psqt(table) => out.fill(self.get_material_value(table, row)),
            Tensor::Table(_) => self.fill_uniform(tensor, row, topology.count_real_rows(tensor), out),
            Tensor::TransformerBias => {
                let transformer = &topology.transformer;
                self.fill_uniform(tensor, 0, transformer.rows(), out);
                if matches!(transformer.pooling, Pooling::Product { .. }) && transformer.scale < 128.0 {
                    out.iter_mut().for_each(|bias| *bias += COARSE_PRODUCT_BIAS);
                }
            }
            Tensor::Weight(layer) => {
                self.fill_uniform(tensor, row % outputs(layer), topology.count_inputs(layer), out);
            }
            Tensor::Bias(layer) => {
                for bucket in out.chunks_mut(outputs(layer)) {
                    self.fill_uniform(tensor, 0, topology.count_inputs(layer), bucket);
                }
            }
        }
    }

    fn write_normal_row(&self, tensor: Tensor, row: usize, out: &mut [f32]) {
        let topology = &self.model.shapes;
        let inputs = match (tensor, topology.transformer.pooling) {
            _ if row >= topology.count_real_rows(tensor) => return out.fill(0.0),
            // Products of small values would all be shifted to zero.
            (Tensor::Table(_), Pooling::Square { shift: 1.. } | Pooling::Product { .. }) => {
                self.model.features.max_active()
            }
            (Tensor::Table(_), _) => topology.transformer.rows(),
            (Tensor::Weight(layer), _) => topology.count_inputs(layer),
            _ => return out.fill(0.0),
        };
        let (mut rng, deviation) = (self.create_rng(tensor, row), (2.0 / inputs as f32).sqrt());
        let [min, max] = topology.limits(tensor).map_or([f32::MIN, f32::MAX], |limits| {
            [limits.min, limits.max].map(|limit| limit / topology.scale(tensor))
        });
        out.fill_with(|| (deviation * rng.sample::<f32, _>(StandardNormal)).clamp(min, max));
    }

    fn create_rng(&self, tensor: Tensor, row: usize) -> Xoshiro256PlusPlus {
        let name_hash = tensor
            .to_string()
            .bytes()
            .fold(self.seed, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3));
        Xoshiro256PlusPlus::seed_from_u64(name_hash.wrapping_add((row as u64) << 32))
    }

    fn fill_uniform(&self, tensor: Tensor, row: usize, inputs: usize, out: &mut [f32]) {
        let mut rng = self.create_rng(tensor, row);
        let bound = (inputs as f32).sqrt().recip();
        out.fill_with(|| bound * (2.0 * rng.random::<f32>() - 1.0));
    }

    fn get_material_value(&self, table: usize, row: usize) -> f32 {
        let set = self.model.features.feature_sets().nth(table);
        let value = match set.and_then(|set| FeatureSet::material(set, row as u32)) {
            Some((Owner::Own, piece)) => PIECE_VALUES[piece as usize],
            Some((Owner::Enemy, piece)) => -PIECE_VALUES[piece as usize],
            None => 0.0,
        };
        value / self.model.shapes.score_scale
    }
}

impl Source for Initial<'_> {
    fn model(&self) -> &Model {
        self.model
    }

    fn read(&self, tensor: Tensor, first_row: usize, out: &mut [f32]) -> Result<(), Error> {
        let [_, columns] = self.model.shape(tensor);
        for (row, out) in (first_row..).zip(out.chunks_exact_mut(columns)) {
            match self.model.network_spec().initialization {
                Initialization::Uniform => self.write_uniform_row(tensor, row, out),
                Initialization::HeNormal => self.write_normal_row(tensor, row, out),
            }
        }
        Ok(())
    }
}
