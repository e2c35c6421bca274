//! The sparse linear layer against dense products.

mod support;

use nnue_sparse_kernels::{SimdLevel, SparseInput, SparseLinear};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::linear::{Case, assert_close};

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_path_matches_dense_products(
        inputs in 1..200_usize,
        outputs in prop_oneof![1..40_usize, 250..350_usize],
        batch in 0..150_usize,
        active in 0..33_usize,
        padding in 1..9_usize,
    ) {
        let case = Case::new(inputs, outputs, batch, active, padding);
        let [white, black] = &case.perspectives;
        let (forward, backward) = ([0, 1].map(|side| case.dense_forward(side)), [1, 2].map(|sides| case.dense_backward(sides)));
        let tuned = SimdLevel::available().into_iter().map(|simd| SparseLinear::with_simd(inputs, outputs, simd));
        for layer in tuned.chain([SparseLinear::reference(inputs, outputs)]) {
            let [mut stm_output, mut nstm_output] = [(); 2].map(|()| vec![f32::NAN; batch * outputs]);
            layer.forward(&case.weight, &case.bias, [(white.input(), &mut stm_output), (black.input(), &mut nstm_output)]).unwrap();
            assert_close(&stm_output, &forward[0]);
            assert_close(&nstm_output, &forward[1]);

            let (mut d_weight, mut d_bias) = (vec![f32::NAN; inputs * outputs], vec![f32::NAN; outputs]);
            layer.backward([(white.input(), &white.d_output)], &mut d_weight, &mut d_bias).unwrap();
            assert_close(&d_weight, &backward[0][0]);
            assert_close(&d_bias, &backward[0][1]);
            layer.backward([(white.input(), &white.d_output), (black.input(), &black.d_output)], &mut d_weight, &mut d_bias).unwrap();
            assert_close(&d_weight, &backward[1][0]);
            assert_close(&d_bias, &backward[1][1]);
        }
    }
}

#[test]
fn invalid_arguments_are_rejected() {
    let get_error_message = |indices: &[i32], width, outputs: usize| {
        let input = SparseInput { indices, values: &[1.0; 2], width };
        let result = SparseLinear::new(3, 2).forward(&[0.0; 6], &[0.0; 2], [(input, &mut vec![0.0; outputs])]);
        result.unwrap_err().to_string()
    };
    assert_eq!(get_error_message(&[0, 3], 2, 2), "index 3 is neither -1 nor one of the layer's 3 inputs");
    assert!(get_error_message(&[0, -2], 2, 2).starts_with("index -2"));
    assert_eq!(get_error_message(&[0, 1], 2, 4), "the output has 4 values, expected 2");
    assert_eq!(get_error_message(&[0, 1], 3, 2), "the index matrix has 2 values, expected 3");
    assert_eq!(get_error_message(&[0], 1, 2), "the value matrix has 2 values, expected 1");
    assert!(get_error_message(&[0, 1], 0, 2).contains("at least one entry"));
}
