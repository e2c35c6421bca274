//! Growing weights into a larger model, for random architectures of both families.

use std::collections::BTreeMap;
use std::fs;

use nnue_eval::{AccumulatorStack, Evaluator, Position};
use nnue_model::{FloatModel, Model, Source};
use nnue_quant::WeightRange;
use nnue_sparse_kernels::Tensor;
use nnue_train::{Recipe, Stage};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// Each value of a setting can grow into every later one.
type GrowthChain = (&'static str, Vec<String>);

fn chain(key: &'static str, values: &str) -> GrowthChain {
    (key, values.split_whitespace().map(str::to_owned).collect())
}

fn parse_stage(text: &str) -> Stage {
    Recipe::default().with_toml(&text.replace(';', "\n"), "".as_ref()).unwrap().last_stage().unwrap()
}

fn generate_weights(model: &Model, rng: &mut Xoshiro256PlusPlus) -> FloatModel {
    let mut weights = FloatModel::zeros(model);
    for tensor in model.tensors() {
        let range = match tensor {
            Tensor::Table(_) => -0.06..0.06,
            Tensor::TransformerBias | Tensor::Bias(_) => 0.1..0.7,
            _ => -0.3..0.3,
        };
        weights.tensor_mut(tensor).fill_with(|| rng.random_range(range.clone()));
    }
    weights
}

fn compute_raw_outputs(weights: &dyn Source) -> Vec<[i32; 2]> {
    let model = weights.model();
    let evaluator = Evaluator::from_any(model.export(weights).unwrap().network, model.own_sets()).unwrap();
    let evaluate = |fen: &str| {
        let evaluation = AccumulatorStack::new(&evaluator, &fen.parse::<Position>().unwrap()).evaluate();
        [evaluation.psqt, evaluation.positional]
    };
    include_str!("../../eval/tests/fixtures/positions.fen").lines().map(evaluate).collect()
}

/// Grows random weights through each of `recipes` in turn, and checks that the outputs stay the same.
fn assert_growth_is_exact(recipes: &[String], rng: &mut Xoshiro256PlusPlus) {
    let model = parse_stage(&recipes[0]).resolve_model(None).unwrap_or_else(|error| panic!("{error}, in {recipes:?}"));
    let mut weights = generate_weights(&model, rng);
    let expected = compute_raw_outputs(&weights);
    assert!(expected.iter().any(|outputs| outputs[1] != expected[0][1]), "{recipes:?} gives a constant");
    for recipe in &recipes[1..] {
        let grown = parse_stage(recipe).grow_weights(&weights.model().clone(), Box::new(weights));
        let grown = grown.unwrap_or_else(|error| panic!("{error}, in {recipes:?}"));
        weights = FloatModel::new(grown.model(), &grown).unwrap();
        assert!(compute_raw_outputs(&weights) == expected, "{recipes:?} differs at {recipe}");
    }
}

/// Three recipes, each of which has the same or a later value of every chain.
fn sample_recipes(base: &str, chains: &[GrowthChain], rng: &mut Xoshiro256PlusPlus) -> Vec<String> {
    let mut recipes = vec![base.to_owned(); 3];
    for (key, values) in chains {
        let mut indices = [(); 3].map(|()| rng.random_range(0..values.len()));
        indices.sort_unstable();
        recipes.iter_mut().zip(indices).for_each(|(recipe, index)| *recipe += &format!(";{key}={}", values[index]));
    }
    recipes
}

#[test]
fn stockfish_nets_keep_their_outputs() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let features = [
        "'HalfKP' 'HalfKP^'",
        "'HalfKAv2' 'HalfKAv2^' 'HalfKA^'",
        "'HalfKAv2_hm^' 'HalfKAv2_hm'",
        "'HalfKAv2_hm^' 'PP_3Wide+HalfKAv2_hm^' 'Full_Threats+PP_3Wide+HalfKAv2_hm^'",
        "'K32Q2' 'K32Q2^' 'PP_3Wide+K32H3^'",
    ];
    for (index, architecture) in
        ["sfnnv1", "sfnnv2", "sfnnv4", "sfnnv5", "sfnnv16", "sfnnv18"].repeat(3).iter().enumerate()
    {
        let blocks = chain("features", features[[0, 1, 2, 2, 3, 4][index % 6]]);
        let chains = [
            chain("l1", "8 16 24"),
            chain("l2", "4 5 9"),
            chain("l3", "3 8 9"),
            chain("layer-stacks", "1 2 8"),
            chain("psqt-buckets", if *architecture == "sfnnv1" { "0" } else { "0 1 4 8" }),
            chain("stack-keys", "'piececount' 'piececount:anyqueen' 'queen:piececount:manyoffi'"),
            chain("hierarchical-factors", "false true"),
            blocks,
        ];
        let name_blocks = |recipe: String| {
            let (rest, features) = recipe.rsplit_once(";features=").unwrap();
            let blocks = features.trim_matches('\'').replace('^', "");
            format!("arch='{architecture},features={blocks}';features={features}{rest}")
        };
        let recipes: Vec<_> = sample_recipes("", &chains, &mut rng).into_iter().map(name_blocks).collect();
        assert_growth_is_exact(&recipes, &mut rng);
    }
}

#[test]
fn headerless_nets_keep_their_outputs() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    for case in 0..40 {
        let map_len = *[32, 64].choose(&mut rng).unwrap();
        let format_map = |count: usize| format!("{:?}", Vec::from_iter((0..map_len).map(|king| king % count)));
        let mut chains = vec![
            chain("l1", "16 32 48"),
            chain("output-buckets", "1 2 8"),
            chain("psqt-buckets", "0 0 2 8"),
            chain("stack-keys", "'piececount' 'pawnhalf:piececount'"),
            chain("inputs", "'768' '768+PP_3Wide' 'PP_3Wide+768'"),
            ("king-buckets", [1, 1, 2, 4].map(format_map).to_vec()),
            chain("factoriser", ["false true", "true", "true false"][case % 3]),
        ];
        let base = match case % 4 {
            0 => format!("activation='{}'", ["screlu", "crelu", "pairwise"].choose(&mut rng).unwrap()),
            _ => {
                chains.extend([chain("l2", "4 8 16"), chain("l3", "4 8 16")]);
                let activation = ["crelu", "screlu", "dual", "gated"].choose(&mut rng).unwrap();
                format!("hidden-activation='{activation}'")
            }
        };
        assert_growth_is_exact(&sample_recipes(&base, &chains, &mut rng), &mut rng);
    }
}

#[test]
fn every_engine_recipe_grows_wider() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    let directory = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/recipes/engines")).unwrap();
    let texts: BTreeMap<_, _> = directory
        .map(|entry| entry.unwrap().path())
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect();
    assert!(texts.len() >= 12);
    for text in texts.values() {
        let with_width = |l1: u32| {
            let recipe = Recipe::default().with_toml(text, "".as_ref()).unwrap();
            recipe.with_toml(&format!("l1 = {l1}"), "".as_ref()).unwrap().to_toml()
        };
        assert_growth_is_exact(&[with_width(64), with_width(128)], &mut rng);
    }
}

#[test]
fn new_king_buckets_and_factors_clip_no_weight() {
    let map = format!("king-buckets={:?}", Vec::from_iter((0..64).map(|king| king % 2)));
    let unfactorized = format!("inputs=768;{map};factoriser=false");
    for (source, range) in [
        ("inputs=768", WeightRange::Usual),
        (&unfactorized, WeightRange::Usual),
        // As in a checkpoint that descends from a net with small weights.
        (&unfactorized, WeightRange::Holding([0.5; 3])),
    ] {
        let model = parse_stage(source).resolve_model(None).unwrap();
        let model = model.with_architecture(model.architecture().clone(), range).unwrap();
        let mut weights = FloatModel::zeros(&model);
        weights.tensor_mut(Tensor::Table(0)).fill(1.9);
        let grown = parse_stage(&format!("inputs=768;{map}")).grow_weights(&model, Box::new(weights)).unwrap();
        let topology = grown.model().topology(nnue_sparse_kernels::Precision::QUANTISED);
        let limit = topology.limits(Tensor::Table(0)).unwrap().max / topology.scale(Tensor::Table(0));
        let weights = FloatModel::new(grown.model(), &grown).unwrap();
        assert!(weights.tensor(Tensor::Table(0)).iter().all(|&weight| weight <= limit), "{source}");
    }
}

#[test]
fn inexact_growth_is_rejected_with_its_reason() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(4);
    for (source, target, expected) in [
        ("inputs=768;l1=32", "inputs=768;l1=16", "the accumulator would shrink from 32 to 16"),
        ("inputs=768", "inputs=768;activation='crelu'", "the accumulator's activation would change"),
        ("inputs=768", "inputs=768;l2=8", "the number of dense layers would change"),
        ("inputs=768", "inputs=768;qa=127", "the accumulator's scale would change"),
        ("inputs=768", "inputs=768;mirrored=true", "with the same mirroring"),
        ("inputs=768;l1=16", "inputs=768;l1=32;weight-clip=0.2", "the other limits of"),
        ("inputs='768+PP_3Wide'", "inputs=768", "the inputs PP_3Wide would be dropped"),
        ("inputs=768;output-buckets=2", "inputs=768;output-buckets=3", "the new layer stack 1 would serve"),
        ("inputs=768;psqt-buckets=1", "inputs=768", "the PSQT values would be dropped"),
        ("arch='sfnnv5';l1=8", "arch='sfnnv5';l1=8;l2=7", "fc0 would shrink from 15 to 7"),
        ("arch='sfnnv5';l1=8", "arch='sfnnv4';l1=16", "the activation of fc0 would change"),
    ] {
        let model = parse_stage(source).resolve_model(None).unwrap();
        let weights = Box::new(generate_weights(&model, &mut rng));
        let message = parse_stage(target).grow_weights(&model, weights).err().map(|error| error.to_string());
        assert!(message.as_ref().is_some_and(|message| message.contains(expected)), "{target}: {message:?}");
    }
}
