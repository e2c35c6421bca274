//! The files of nnue-pytorch 5441e7a: stack tables, stack factors, hierarchical factors and AdamW's state.

use nnue_format::Preset;
use nnue_model::{FloatModel, Source};
use nnue_pytorch_import::StackOptions;
use nnue_sparse_kernels::Tensor;

use crate::torch::Torch;
use crate::{import, import_checkpoint, open, read_values};

/// A model with the default keys and factors, in which raw stacks 0 and 1 use stack 2.
fn create_default_model(blocks: &[usize]) -> Torch {
    let table: Vec<i64> = (0..192).map(|raw| raw.max(2)).collect();
    Torch::with_stack_table(blocks, &table, &[32, 3, 2])
}

fn create_hierarchical_model() -> Torch {
    let mut torch = create_default_model(&[59808, 4560, 73728]);
    for (block, name, rows) in [
        (0, "from", 4920),
        (0, "to", 4920),
        (0, "rel", 1952),
        (1, "fileinv", 210),
        (2, "king", 24576),
        (2, "block", 2304),
    ] {
        torch.set(&format!("input.features.{block}.virtual_{name}_weight"), &[rows, 8]);
    }
    torch
}

fn describe_stacks(weights: &FloatModel) -> (String, String) {
    let architecture = weights.model().architecture().as_stockfish().unwrap();
    (
        architecture.without_stack_table().notation(),
        weights.model().stack_factors().format(&architecture.get_stack_selector()),
    )
}

#[test]
fn hierarchical_model_maps_to_the_expected_rows() {
    let weights = import_checkpoint(&create_hierarchical_model()).unwrap();
    assert_eq!(weights.model().feature_names(), "Full_Threats_v19^^+PP_3Wide_v19^^+K32H3^^");
    assert_eq!(
        describe_stacks(&weights),
        ("sfnnv20,l1=8,l2=4,l3=4".into(), "piececount+queen:pawnhalf:manyoffi".into())
    );
    assert_eq!(weights.model().architecture().as_stockfish().unwrap().stacks, 190);
    for (tensor, index, key, row, column) in [
        (Tensor::Table(0), 8 * (59808 + 4920 + 7), "input.features.0.virtual_to_weight", 7, 0),
        // In king bucket 1 of state 2, the own king is on g8.
        (Tensor::Table(2), 8 * (704 * 65 + 640 + 62), "input.features.2.weight", 768 * 65 + 640 + 62, 0),
        (Tensor::Table(2), 8 * (704 * 65 + 640 + 5), "input.features.2.weight", 768 * 65 + 704 + 5, 0),
        (Tensor::Table(2), 8 * (67584 + 768 + 24576 + 1), "input.features.2.virtual_block_weight", 1, 0),
        (Tensor::GroupWeight(1), 8 * (4 * 32 + 5) + 3, "layer_stacks.l2.group_factor_w.1", 5, 3),
        (Tensor::GroupBias(0), 4 * 35 + 6, "layer_stacks.l1.group_factor_b.2", 0, 6),
        (Tensor::Bias(2), 189, "layer_stacks.output.linear.bias", 0, 189),
    ] {
        assert_eq!(weights.tensor(tensor)[index], Torch::value(key, row, column), "{key}");
    }
}

#[test]
fn models_without_a_stack_table_have_the_keys_of_their_piece_block() {
    for (rows, stack_count, preset) in
        [(24576, 8, Preset::Sfnnv17), (49152, 32, Preset::Sfnnv18), (73728, 32, Preset::Sfnnv19)]
    {
        let mut torch = Torch::with_stack_table(&[59808, 4560, rows], &Vec::from_iter(0..stack_count), &[]);
        torch.1.clear();
        assert_eq!(describe_stacks(&import_checkpoint(&torch).unwrap()).0, format!("{preset},l1=8,l2=4,l3=4"));
    }
}

#[test]
fn custom_keys_and_factors_come_from_options_or_a_whole_model() {
    let mut torch = Torch::with_stack_table(&[4560], &[0, 1, 2, 3, 4, 4], &[5, 2]);
    let open_checkpoint = |keys: Option<&str>, factors: Option<&str>| {
        let options = StackOptions { keys: keys.map(Into::into), factors: factors.map(Into::into) };
        open(&torch.file(&torch.checkpoint(&[])), &options, read_values)
    };
    let keys = "manyoffi:pawnhalf";
    let weights = open_checkpoint(Some(keys), Some("pawnhalf+manyoffi:manyoffi"));
    for (keys, factors, expected) in [
        (None, None, "has 6 entries"),
        (Some("pawns"), None, "unknown stack key"),
        (Some(keys), None, "not among the stack keys"),
        (Some(keys), Some("manyoffi"), "has 2 stack factors"),
        (Some(keys), Some("pawnhalf:manyoffi"), "group_factor_w.0 has the shape"),
    ] {
        let error = open_checkpoint(keys, factors).unwrap_err();
        assert!(error.contains(expected) && error.contains("--ls-keys"), "{error}");
    }
    torch.1.insert("layer_stacks.l1.group_map_0".into(), vec![0, 2, 4, 1, 3]);
    torch.1.insert("layer_stacks.l1.group_map_1".into(), vec![0, 0, 0, 1, 1]);
    assert!(import(&torch.file(&torch.whole_model_with_keys(keys))).unwrap() == weights.unwrap());
}

#[test]
fn unknown_tensors_and_invalid_tables_are_rejected() {
    let mut torch = create_default_model(&[4560]);
    torch.set("layer_stacks.l3.linear.weight", &[4, 4]);
    assert!(import_checkpoint(&torch).unwrap_err().contains("unknown tensor layer_stacks.l3.linear.weight"));
    for (value, expected) in [(-1, "64-bit indices"), (1, "maps 0 to 1")] {
        torch.1.get_mut("layer_stacks.stack_fallback").unwrap()[0] = value;
        assert!(import_checkpoint(&torch).unwrap_err().contains(expected), "{value}");
    }
}

#[test]
fn moments_are_matched_to_their_weights_under_any_grouping() {
    let prefix =
        |prefix: &str, names: &str| -> Vec<_> { names.split(' ').map(|name| format!("{prefix}{name}")).collect() };
    let (features, dense) = (|names| prefix("input.features.", names), |names| prefix("layer_stacks.", names));
    let groups = |kind: &str| -> Vec<_> {
        let format_keys =
            |layer| (0..3).map(move |factor| format!("layer_stacks.{layer}.group_factor_{kind}.{factor}"));
        ["l1", "l2", "output"].into_iter().flat_map(format_keys).collect()
    };
    let transformer_bias = vec!["input.bias".to_owned()];
    let factorizer_weights = [dense("l1.factorized_linear.weight"), groups("w")].concat();
    let own_weights = dense("l1.linear.weight l2.linear.weight output.linear.weight");
    let biases = dense("l1.factorized_linear.bias l1.linear.bias l2.linear.bias output.linear.bias");
    let without_decay = dense(
        "l1.factorized_linear.bias l1.linear.weight l1.linear.bias l2.linear.weight l2.linear.bias \
         output.linear.weight output.linear.bias",
    );
    // The groups of nnue-pytorch's defaults, of equal learning rates, and of the first stage of Stockfish's recipe.
    let default_groups = vec![
        features("1.weight 2.virtual_weight"),
        [transformer_bias.clone(), without_decay, groups("b")].concat(),
        factorizer_weights.clone(),
        features("2.weight"),
        features("0.weight"),
    ];
    let all_biases = [transformer_bias, biases, groups("b")].concat();
    let equal_rate_groups = vec![
        [features("0.weight 1.weight 2.weight 2.virtual_weight"), own_weights.clone()].concat(),
        all_biases.clone(),
        factorizer_weights.clone(),
    ];
    let hierarchical_groups = vec![
        [features("1.weight"), own_weights].concat(),
        all_biases,
        factorizer_weights,
        features("2.weight"),
        features("0.weight"),
        features("2.virtual_weight"),
        features("1.virtual_fileinv_weight 2.virtual_king_weight 2.virtual_block_weight"),
        features("0.virtual_from_weight 0.virtual_to_weight 0.virtual_rel_weight"),
    ];
    let (flat, hierarchical) = (create_default_model(&[59808, 4560, 73728]), create_hierarchical_model());
    for (torch, groups) in
        [(&flat, &default_groups), (&flat, &equal_rate_groups), (&hierarchical, &hierarchical_groups)]
    {
        let bytes = torch.file(&torch.checkpoint_with_adamw(groups));
        let check = open(&bytes, &StackOptions::default(), |file| {
            let (state, weights) = (file.load_adamw_state().unwrap(), read_values(file));
            assert_eq!((state.step_count, state.epoch_count), (300, 3));
            assert!(read_values(state.first_moment) == weights && read_values(state.second_moment) == weights);
        });
        check.unwrap();
    }
    for (pickle, expected) in
        [(flat.checkpoint(&[]), "no state"), (flat.checkpoint_with_adamw(&default_groups[1..]), "parameter orders")]
    {
        let error = open(&flat.file(&pickle), &StackOptions::default(), |file| file.load_adamw_state().unwrap_err());
        assert!(error.unwrap().to_string().contains(expected), "{expected}");
    }
}
