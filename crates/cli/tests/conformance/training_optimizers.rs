//! The optimizers alone against nnue-pytorch's. Its small tensors are embedded as submatrices.

use nnue_format::{Architecture, Preset};
use nnue_model::Model;
use nnue_sparse_kernels::{
    Buffer, Factors, Lookahead, Method, Optimizer, ParameterGroup, ParameterSelector, Parameters, Precision, Progress,
    Reference, Tensor, Topology,
};

use crate::peer_tensors::{DENSE_TENSORS, TestVectors, assert_within, compute_absolute_errors};

/// Five matrices of 3 by 5 and five biases of 4.
const PEER_PARAMETERS: f32 = 95.0;

fn create_topology() -> Topology {
    let architecture = Architecture { l1: 8, ..Preset::Sfnnv3.architecture() };
    let model = Model::factorised(architecture).unwrap();
    let mut topology = model.topology(Precision::FLOAT);
    let table = &mut topology.transformer.tables[0];
    (table.rows, table.factors) = (3, Factors::default());
    topology.stack.hidden.iter_mut().for_each(|layer| layer.dense.limits = None);
    topology.stack.output.limits = None;
    topology
}

fn check_optimizer(variant: &str, method: Method, decay: f32) {
    let (vectors, topology) = (TestVectors::open("optimizers"), create_topology());
    let transformer = [("input.weight", Tensor::Table(0)), ("input.bias", Tensor::TransformerBias)];
    let tensors = || transformer.into_iter().chain(DENSE_TENSORS);
    let get_submatrix_indices = |tensor| -> Vec<usize> {
        match topology.shape(tensor) {
            [1, _] => (0..4).collect(),
            [_, columns] => (0..15).map(|i| i / 5 * columns + i % 5).collect(),
        }
    };
    let embed_parameters = |prefix: &str, step: usize| {
        let mut parameters = Parameters::zeros(&topology);
        for (name, tensor) in tensors() {
            let (indices, values) = (get_submatrix_indices(tensor), vectors.floats(&format!("{prefix}.{name}")));
            for (&index, &value) in indices.iter().zip(&values[step * indices.len()..]) {
                parameters[tensor][index] = value;
            }
        }
        parameters
    };

    // Decay is divided by the root mean variance, which our zeros dilute.
    let decay = decay * (PEER_PARAMETERS / topology.parameter_count() as f32).sqrt();
    let weights = [ParameterSelector::Tables, ParameterSelector::DenseWeights, ParameterSelector::FactorizerWeights];
    let groups = weights.into_iter().map(|selector| (selector, ParameterGroup::from_weight_decay(decay))).collect();
    let optimizer = Optimizer { method, groups, max_gradient_norm: None, ..Optimizer::default() };
    let mut backend = Reference::new(topology.clone()).unwrap();
    for buffer in optimizer.weight_buffers() {
        *backend.buffer(buffer) = embed_parameters("init", 0);
    }
    let mut optimizer_state = Progress::default();
    for step in 0..12 {
        let update = optimizer.advance(&mut optimizer_state, 0.25);
        backend.apply_gradients(&embed_parameters("grad", step), &update);
        for (tensor, expected) in embed_parameters(variant, step) {
            let actual = backend.buffer(Buffer::Weights)[tensor].iter().copied();
            let label = format!("{variant}, step {step}, {tensor}");
            assert_within(&label, &compute_absolute_errors(actual, &expected), 6e-7);
        }
    }
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn every_variant_matches() {
    let ranger_lite =
        |pnm_momentum| Method::RangerLite { pnm_momentum, lookahead: Lookahead::default(), stable_weight_decay: true };
    check_optimizer("ranger21", Method::Ranger21, 0.0);
    check_optimizer("rangerlite", ranger_lite(Some(1.0)), 0.0);
    check_optimizer("rangerlite_decay", ranger_lite(Some(1.0)), 0.01);
    check_optimizer("rangerlite_no_pnm", ranger_lite(None), 0.0);
}
