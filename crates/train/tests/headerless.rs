//! Recipes for headerless nets.

#[path = "headerless/engines.rs"]
mod engines;
#[path = "headerless/forward_pass.rs"]
mod forward_pass;

use nnue_sparse_kernels::{AdamW, Method, Precision, Tensor};
use nnue_train::{Recipe, RecipeError, Stage};

/// Applies recipes, whose lines end in `;`, in order.
fn parse_stage(texts: &[&str]) -> Result<Stage, RecipeError> {
    let mut recipe = Recipe::default();
    for text in texts {
        recipe = recipe.with_toml(&text.replace(';', "\n"), "".as_ref())?;
    }
    let written = Recipe::default().with_toml(&recipe.to_toml(), "".as_ref());
    assert_eq!(written?, recipe);
    recipe.last_stage()
}

#[test]
fn inputs_alone_select_the_headerless_defaults() {
    let stage = parse_stage(&["inputs=768"]).unwrap();
    let optimizer = stage.optimizer.optimizer();
    assert_eq!(optimizer.method, Method::AdamW(AdamW { bias_correction: false, ..AdamW::default() }));
    assert_eq!(optimizer.max_gradient_norm, None);
    assert_eq!(stage.optimizer.bias_weight_decay, 0.01);
    let loss = stage.loss.loss(400.0);
    assert_eq!((loss.exponent, loss.remap), (2.0, None));
    assert_eq!((loss.score.offset, loss.evaluation.scaling), (0.0, 400.0));
    assert!(stage.filters.quiet_filtered && !stage.filters.wld_filtered);
    let model = stage.resolve_model(None).unwrap();
    assert_eq!(model.to_string(), "(768 -> 128)x2 -> 1, SCReLU");
}

#[test]
fn explicit_settings_override_the_headerless_defaults() {
    let chosen = "optimizer-name='rangerlite';lr=0.5;no-filters=true;start-wdl=0.25";
    for texts in [[chosen, "inputs=768"], ["inputs=768", chosen]] {
        let stage = parse_stage(&texts).unwrap();
        assert!(!matches!(stage.optimizer.optimizer().method, Method::AdamW(_)));
        assert_eq!((stage.compute_learning_rate(0, 0), stage.compute_lambda(0)), (0.5, 0.75));
        assert_eq!(stage.filters, nnue_data::Filters::NONE);
        assert_eq!(stage.data.max_epochs, 40);
    }
}

#[test]
fn a_factorizer_halves_the_clip_limit_and_a_symmetric_map_is_mirrored() {
    let model = |map: Vec<usize>, more: &str| {
        let stage = parse_stage(&[&format!("inputs=768;qa=100;king-buckets={map:?};{more}")]);
        stage.unwrap().resolve_model(None).unwrap()
    };
    let ranks = |files: usize| (0..8 * files).map(|square| square / files).collect();
    assert_eq!(model(ranks(8), "mirrored=true"), model(ranks(4), ""));
    let offset_map = (0..64).map(|square| square / 8 + 8 * (square % 8 / 4)).collect();
    assert_eq!(model(offset_map, "mirrored=true"), model(ranks(4), ""));
    for (more, rows, limit) in [("", 9 * 768, 99.0), ("factoriser=false", 8 * 768, 198.0)] {
        let topology = model(ranks(4), more).topology(Precision::QUANTISED);
        assert_eq!(topology.shape(Tensor::Table(0))[0], rows);
        assert_eq!(topology.limits(Tensor::Table(0)).unwrap().max, limit);
    }
}

#[test]
fn invalid_recipes_give_descriptive_errors() {
    for (text, message) in [
        ("activation='crelu'", "needs inputs too"),
        ("inputs='786'", "unknown inputs \"786\""),
        ("inputs='768+768'", "twice"),
        ("inputs=768;arch='sfnnv5'", "do not apply"),
        ("inputs=768;king-buckets=[0,1]", "64, or 32"),
        ("inputs=768;l1=100", "multiple of 8"),
        ("inputs=768;l3=8", "l3 needs l2"),
        ("inputs=768;output-buckets=0", "from 1 to 32"),
        ("inputs=768;ft-shift=9", "0 unless"),
        ("inputs=768;wdl=0.1;lambda=0.2", "only one"),
        ("inputs=768;tensor-order=['ft.bias']", "each of ft.0.weight,"),
        ("inputs=768;tensors.fc1.bias.type='i8'", "no tensor fc1.bias"),
        ("inputs=768;tensors.fc0.bias.type='u8'", "i8, i16, i32 or f32"),
        ("inputs=768;tensors.fc0.bias.scale=64", "at the scale 16320"),
        ("inputs=768;qb=9;tensors.fc0.weight.scale=8", "at the scale 9"),
        ("inputs=768;l2=8;layout='single-layer'", "needs a scale"),
        ("inputs=768;[tensors];lr=1", "expected entries like"),
        ("inputs='768+clock'", "need clock-buckets"),
        ("inputs='clock';clock-buckets=[9,9]", "must ascend"),
        ("inputs=768;clock-buckets=[9]", "need clock among"),
        ("inputs='threats';threat-victims='NP,-,-,-,-,-'", "six lists in that order"),
        ("inputs='HalfKP';rotated=true", "cannot be rotated"),
        ("inputs=768;l2=8;l3-activation='dual'", "need two hidden layers"),
        ("inputs=768;l2=8;l3=9;output-inputs='h2+h1'", "h1 has 8 values and h2 has 9"),
        ("inputs=768;output-bucket-table=[0,1]", "needs 33 numbers"),
        ("inputs=768;header='4e4'", "two hexadecimal digits"),
        ("inputs=768;header='4e4e';header-size=1", "from 2 to"),
        ("inputs=768;bucket-padding=1;tensors.fc0.weight.transpose=true", "cannot be transposed whole"),
        ("inputs=768;l2=6;tensors.fc1.weight.transpose='fours'", "multiple of 4"),
        ("inputs=768;l2=8;integer-head.fc1.weight-scale=64", "from fc0 on"),
        (
            "inputs=768;l2=8;[integer-head];fc0={bias-scale=16384,activation-scale=4096};fc1={weight-scale=64,input-shift=1}",
            "has no shift",
        ),
        ("inputs=768;l2=8;[integer-head];fc0={};fc1={}", "needs a weight-scale or a bias-scale"),
        (
            "inputs=768;l2=8;[integer-head];fc0={weight-scale=64,bias-scale=4096};fc1.weight-scale=64",
            "sum of products has",
        ),
        (
            "inputs=768;l2=8;[integer-head];fc0={weight-scale=64,activation-scale=100};fc1.weight-scale=64",
            "no shift converts",
        ),
        (
            "inputs=768;l2=8;hidden-activation='gated';[integer-head];fc0.weight-scale=64;fc1.weight-scale=64",
            "needs floats",
        ),
    ] {
        let model = parse_stage(&[text]).and_then(|stage| stage.resolve_model(None));
        let error = model.unwrap_err().to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}
