//! Reading, overriding and writing recipes.

use nnue_sparse_kernels::{Precision, Rounding};
use nnue_train::{Recipe, RecipeError, Stage};

/// Applies recipes, whose lines end in `;`, in order.
fn parse_recipes(texts: &[&str]) -> Result<Recipe, RecipeError> {
    let apply = |recipe: Recipe, text: &&str| recipe.with_toml(&text.replace(';', "\n"), "/in".as_ref());
    texts.iter().try_fold(Recipe::default(), apply)
}

fn parse_stage(texts: &[&str]) -> Stage {
    parse_recipes(texts).unwrap().stages.remove(0)
}

#[test]
fn a_recipe_round_trips_through_toml() {
    let stages = "seed=9223372036854775807;data=['a','/b'];lr=0.1;pc-filtered=false;\
        [[stage]];swa-start-epoch=3;arch='sfnnv5,l1=64';[[stage]];[[stage]];lr=0.2;no-filters=true";
    let lists = "[[file-settings]];path-contains='a';max-score=9;wld-offset=50;[[stage]];[[stage]];lr=0.2;\
        [[stage.parameter-groups]];parameters='ft.*';frozen=true;[[stage.parameter-groups]];parameters='*';lr-mult=2";
    let [stages, lists] = [stages, lists].map(|text| parse_recipes(&[text]).unwrap());
    for recipe in [Recipe::default(), Recipe::quick_start(), stages, lists] {
        assert_eq!(parse_recipes(&[&recipe.to_toml()]).unwrap(), recipe);
    }
}

#[test]
fn keys_and_values_accept_alternative_spellings() {
    let plain = "epoch-size=100000;pnm-active=false;filtered=false;lr=1.0;optimizer-name='schedulefree'";
    let loose = "\u{feff}Epoch_Size=1e5\r;no_pnm_active=true;no-smart-fen-skipping=true;lr=1;\
        optimizer_name='Schedule-Free';batch-size=-1;save-top-k=-1";
    assert_eq!(parse_stage(&[loose]), parse_stage(&[plain]));
}

#[test]
fn invalid_recipes_give_descriptive_errors() {
    for (text, message) in [
        ("max_epoch=3", "did you mean `max-epochs`?"),
        ("[[stage]];[[stage]];gama=1", "stage 1: unknown key `gama`; did you mean `gamma`?"),
        ("[[stages]];lr=1", "did you mean `stage`?"),
        ("[stage];lr=1", "[[stage]]"),
        ("[loss];pow-exp=2", "at the top"),
        ("out='x'", "give --out on the command line"),
        ("[[stage]];threads=2", "above the first"),
        ("max-epochs=1;max_epochs=2", "twice"),
        ("max-epochs=1.5", "max-epochs is 1.5: expected a whole number"),
        ("random-fen-skipping=-3", "random-fen-skipping is -3"),
        ("lr=0,001", "line 1"),
        ("no-lr=true", "lr is false"),
    ] {
        let error = parse_recipes(&[text]).unwrap_err().to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn a_later_override_resets_conflicting_keys() {
    assert_eq!(parse_stage(&["start-lambda=1;end-lambda=0", "lambda=0.25"]).compute_lambda(0), 0.25);
    assert_eq!(parse_stage(&["lambda=0.25;start-lambda=0.5"]).compute_lambda(0), 0.5);
    assert!(parse_stage(&["arch='sfnnv16';features='HalfKP'", "lr=0.1"]).resolve_model(None).is_err());
    let validation = parse_stage(&["validation-split=0.1", "validation-data='v'"]).validation;
    assert_eq!((validation.validation_split, validation.validation_datasets.len()), (0.0, 1));
}

#[test]
fn features_select_a_preset_and_widths_adjust_it() {
    for (texts, expected, spec) in [
        (&[""][..], "sfnnv9", "HalfKAv2_hm^"),
        (&["features='HalfKP'"], "sfnnv1", "HalfKP"),
        (&["features='HalfKAv2^'"], "sfnnv2", "HalfKAv2^"),
        (&["features='HalfKAv2_hm';l1=1024"], "sfnnv5", "HalfKAv2_hm"),
        (&["l1=1536;l2=15"], "sfnnv6", "HalfKAv2_hm^"),
        (&["arch='sfnnv5';l1=128"], "small", "HalfKAv2_hm^"),
        (&["features='Full_Threats^'"], "sfnnv10", "Full_Threats_v10+HalfKAv2_hm^"),
        (&["arch='sfnnv4'", "features='HalfKAv2_hm'"], "sfnnv4", "HalfKAv2_hm"),
        (&["arch='sfnnv4'", "features='HalfKP^'"], "sfnnv1", "HalfKP^"),
        (&["features='HalfKP'", "arch='sfnnv16'"], "sfnnv16", "Full_Threats+PP_3Wide+HalfKAv2_hm^"),
    ] {
        let model = parse_stage(texts).resolve_model(None).unwrap();
        assert_eq!(model.architecture().as_stockfish().unwrap().preset_name(), Some(expected));
        assert_eq!(model.feature_names(), spec);
    }
}

#[test]
fn the_default_scales_of_nnue_pytorch_are_those_of_sfnnv16() {
    let text = "features='Full_Threats+PP_3Wide+HalfKAv2_hm^';l1=1024;l2=32;l3=32;nnue2score=600;\
        weight-scale-out=16;weight-scale-l1=128;weight-scale-l2=64;weight-scale-l-out=128;\
        ft-quantized-one=256;ft-quantized-max=255;hidden-quantized-one=128;hidden-quantized-max=127;\
        weight-quantized-max-hidden=127;inference-l0-division-factor=512;\
        inference-sqr-crelu-division-factor=128";
    let model = parse_stage(&[text]).resolve_model(None).unwrap();
    assert_eq!(model.architecture().as_stockfish().unwrap().preset_name(), Some("sfnnv16"));
}

#[test]
fn the_defaults_are_the_kernels_and_qat_can_be_switched_off_in_parts() {
    let default = Stage::default();
    assert_eq!(default.loss.loss(600.0), Default::default());
    assert_eq!(default.optimizer.optimizer(), Default::default());
    assert_eq!(default.quantization.precision(), Precision::QUANTISED);
    assert_eq!(parse_stage(&["no-qat=true"]).quantization.precision(), Precision::FLOAT);
    let half = parse_stage(&["use-fake-act-quantization=false"]).quantization.precision();
    assert_eq!((half.weights, half.activations), (Rounding::Engine, Rounding::None));
}

#[test]
fn filters_take_counts_with_an_exponent() {
    let filters = parse_stage(&["max-score=1e4;pc-y1=1.0;ply-y1=0.125"]).filters;
    assert_eq!((filters.max_score, filters.pc_y1, filters.ply_y1), (10_000, 1.0, 0.125));
    assert!(parse_recipes(&["max-score=1.5"]).is_err());
}

#[test]
fn aliases_from_other_trainers_are_accepted() {
    assert_eq!(parse_stage(&["epochs=3;learning_rate=0.5"]), parse_stage(&["max-epochs=3;lr=0.5"]));
}

#[test]
fn layer_stacks_need_the_piece_count_key() {
    for family in ["inputs='768'", "arch='sfnnv5';l1=8"] {
        let resolve =
            |keys| parse_stage(&[&format!("{family};layer-stacks=4;stack-keys='{keys}'")]).resolve_model(None);
        assert_eq!(resolve("piececount:queen").unwrap().network_spec().stack_selector.stack_count(), 16);
        assert!(resolve("queen").unwrap_err().to_string().contains("piececount"));
    }
}
