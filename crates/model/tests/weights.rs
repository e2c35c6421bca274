//! Coalescing, importing and quantizing float weights.

mod packed;

use nnue_features::{Factors, FeatureSpec};
use nnue_format::{Architecture, Part, Weights};
use nnue_model::{DequantizedWeights, FloatModel, Initial, Model, StackFactors};
use nnue_quant::WeightRange;
use nnue_sparse_kernels::Tensor;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

fn build_model(architecture: &str) -> Model {
    Model::factorised(architecture.parse().unwrap()).unwrap()
}

fn generate_random_weights(model: &Model) -> FloatModel {
    let (mut weights, mut random) = (FloatModel::zeros(model), Xoshiro256PlusPlus::seed_from_u64(1));
    for tensor in model.tensors() {
        weights.tensor_mut(tensor).fill_with(|| random.random_range(-0.4..0.4));
    }
    weights
}

#[test]
fn coalescing_and_importing_preserve_the_net() {
    for architecture in ["sfnnv1,l1=8", "sfnnv2,l1=8", "sfnnv16,l1=8"] {
        let model = build_model(architecture);
        let mut weights = generate_random_weights(&model);
        let net = model.export(&weights).unwrap().network;

        weights.coalesce();
        let table = Tensor::Table(model.architecture().inputs().len() - 1);
        assert!(weights.tensor(table).ends_with(&[0.0; 704 * 8]));
        assert!(model.export(&weights).unwrap().network == net);

        let extended = FloatModel::new(&model, &DequantizedWeights::new(net.clone()).unwrap()).unwrap();
        assert!(model.export(&extended).unwrap().network == net);
    }
}

#[test]
fn a_real_row_is_exported_with_its_virtual_row() {
    let model = build_model("sfnnv5,l1=8");
    let mut weights = FloatModel::zeros(&model);
    let table = weights.tensor_mut(Tensor::Table(0));
    (table[(704 + 12) * 8], table[(22528 + 12) * 8]) = (0.25, 1.0);
    let net = model.export(&weights).unwrap().network.into_stockfish().unwrap();
    let Weights::I16(table) = net.tables()[0].weights() else {
        panic!("piece weights have 16 bits");
    };
    assert_eq!([12, 13, 704 + 12].map(|row| table[row * 8]), [127, 0, 159]);
}

#[test]
fn initial_weights_depend_on_the_seed_and_psqt_equals_material() {
    let model = build_model("sfnnv5,l1=64");
    let initial = |seed| FloatModel::new(&model, &Initial::new(&model, seed)).unwrap();
    let weights = initial(1);
    assert!(weights == initial(1) && weights != initial(2));
    assert!(weights.tensor(Tensor::Table(0)).ends_with(&[0.0; 768 * 64]));
    let net = model.export(&weights).unwrap().network.into_stockfish().unwrap();
    let planes = [0, 1, 8, 10].map(|plane| net.tables()[0].psqt()[(64 * plane + 12) * 8]);
    assert_eq!(planes, [126 * 16, -126 * 16, 2538 * 16, 0]);
    assert!(net.stacks().iter().all(|stack| *stack == net.stacks()[0]));
}

#[test]
fn weights_of_another_shape_are_rejected() {
    let weights = FloatModel::zeros(&build_model("sfnnv4,l1=8"));
    assert!(build_model("sfnnv5,l1=8").export(&weights).is_err());
    assert!(FloatModel::new(&build_model("sfnnv4,l1=16"), &weights).is_err());
}

fn build_sfnnv20(hierarchical: bool, stack_factors: &str) -> Model {
    let architecture: Architecture = "sfnnv20,l1=8,l2=4,l3=4".parse().unwrap();
    let features = FeatureSpec::new(&architecture.blocks, Factors::On).with_hierarchical_factors(hierarchical);
    let model = Model::new(architecture, features, WeightRange::Usual).unwrap();
    let factors = StackFactors::parse(stack_factors, &model.network_spec().stack_selector).unwrap();
    model.with_stack_factors(factors).unwrap()
}

#[test]
fn a_stack_is_exported_with_its_groups() {
    let model = build_sfnnv20(false, "piececount+queen:pawnhalf:manyoffi");
    assert_eq!(model.stack_factors().list_group_ranges(&model.network_spec().stack_selector), [0..32, 32..35, 35..37]);
    let mut weights = FloatModel::zeros(&model);
    let groups = weights.tensor_mut(Tensor::GroupBias(2));
    (groups[31], groups[32], groups[36]) = (1.0, 0.5, 0.25);
    let biases = model.export(&weights).unwrap().network.values(Part::LayerBias(2)).to_floats(16384.0);
    assert_eq!([187, 186, 189, 0, 2].map(|stack| biases[stack]), [1.75, 1.5, 1.25, 0.5, 0.0]);

    assert!(StackFactors::parse("queen:king", &model.network_spec().stack_selector).is_err());
    for factors in [vec![vec![4]], vec![vec![]], vec![vec![1, 1]], vec![vec![1], vec![1]]] {
        assert!(model.clone().with_stack_factors(StackFactors(factors)).is_err());
    }
}

#[test]
fn refactoring_preserves_the_net_and_moves_means_into_the_factors() {
    let models = [(true, "piececount+queen:pawnhalf:manyoffi"), (false, "queen:manyoffi"), (true, "")];
    let models = models.map(|(hierarchical, factors)| build_sfnnv20(hierarchical, factors));
    let mut weights = generate_random_weights(&models[0]);
    let net = models[0].export(&weights).unwrap().network;
    for model in &models[1..] {
        weights = FloatModel::new(model, &weights).unwrap();
        assert!(model.export(&weights).unwrap().network == net);
        // The residuals of one weight over all stacks, and of one pawn's row over all buckets.
        let stack_sum: f32 = weights.tensor(Tensor::Weight(0)).iter().step_by(4 * 8).sum();
        let row_sum: f32 = weights.tensor(Tensor::Table(2))[12 * 8..67584 * 8].iter().step_by(704 * 8).sum();
        assert!(stack_sum.abs() < 1e-3 && row_sum.abs() < 1e-3, "{stack_sum} {row_sum}");
    }
}
