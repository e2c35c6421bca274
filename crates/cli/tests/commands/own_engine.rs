//! Headerless nets: training, layouts, and the other commands on them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use nnue_eval::{AccumulatorStack, Evaluator, Position, SimdLevel};
use nnue_format::AnyNetwork;
use nnue_format::spec::Arithmetic;
use nnue_model::Source;
use nnue_sparse_kernels::{Backend, Batch, Buffer, Cpu, Precision};
use nnue_train::Checkpoint;
use serde_json::Value;

use crate::docs_loader::{self, Board};
use crate::support::training::{SAMPLE, assert_same_bytes, create_command, read_metrics};
use crate::support::{FENS, get_stderr, get_stdout};

const SHORT: &str = "--batch-size 256 --epoch-size 1024 --max-epochs 2 --lr 0.01 --lr-warmup-steps 0";

fn read_example_recipe(name: &str) -> String {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/recipes");
    fs::read_to_string(directory.join(name).with_extension("toml")).unwrap()
}

/// Trains `recipe`, whose lines may end in `;`, in `directory/out`.
fn train(directory: &Path, recipe: &str, out: &str, flags: &str) -> assert_cmd::Command {
    let lines = recipe.lines().filter(|line| !line.starts_with('#'));
    let text = lines.collect::<Vec<_>>().join("\n").replace(';', "\n");
    fs::write(directory.join("recipe.toml"), text).unwrap();
    let line = format!("train --config recipe.toml --out {out} {SHORT} --l1 32 {flags}");
    let mut command = create_command(directory, &line);
    command.arg(SAMPLE);
    command
}

/// The rows that `eval` prints for [`FENS`].
fn evaluate_fens(directory: &Path, arguments: &str) -> Vec<[i64; 3]> {
    let table = get_stdout(create_command(directory, &format!("eval {arguments}")).write_stdin(FENS));
    let row = |row: &str| {
        let mut numbers = row.split('\t').map(|number| number.parse().unwrap());
        [(); 3].map(|()| numbers.next().unwrap())
    };
    table.lines().skip(1).map(row).collect()
}

/// The forward pass of training, `eval` on the net, and incremental updates at each SIMD level agree.
fn assert_training_matches_eval(run: &Path) {
    let checkpoint = Checkpoint::open(&run.join("last.safetensors")).unwrap();
    let model = checkpoint.model();
    let mut backend = Cpu::new(model.topology(Precision::QUANTISED), 1).unwrap();
    model.load(&checkpoint, &mut backend, &[Buffer::Weights]).unwrap();
    let positions: Vec<Position> = FENS.lines().map(|fen| fen.parse().unwrap()).collect();
    let (mut batch, mut batcher) = (Batch::default(), model.batcher());
    positions.iter().for_each(|position| batcher.push(&mut batch, position, 0.0, 0.5));
    let trained = backend.evaluate(&batch, Buffer::Weights).unwrap();
    let evaluated = evaluate_fens(run, "last.bin");
    assert_eq!(evaluated.len(), positions.len());
    // Float sums in another order may fall on the other side of a whole raw unit.
    let tolerance = i64::from(model.network_spec().layers[0].arithmetic != Arithmetic::Integer);
    for (trained, &[psqt, positional, _]) in trained.iter().zip(&evaluated) {
        assert_eq!(trained.psqt as i64, psqt, "{model}");
        let difference = trained.positional as i64 - positional;
        assert!(difference.abs() <= tolerance, "{model}: off by {difference}");
    }
    let distinct: BTreeSet<_> = evaluated.iter().map(|row| row[2]).collect();
    assert!(distinct.len() > 32, "{model} has too few distinct evaluations");

    let AnyNetwork::Headerless(network) = model.export(&checkpoint).unwrap().network else {
        panic!("{model} has a header")
    };
    for level in SimdLevel::available() {
        let evaluator = Evaluator::headerless(network.clone(), model.own_sets()).unwrap();
        let evaluator = evaluator.with_simd_level(level);
        let mut stack = AccumulatorStack::new(&evaluator, &Position::START);
        for (position, row) in positions.iter().zip(&evaluated) {
            stack.push(position);
            assert_eq!(i64::from(stack.evaluate().value), row[2], "{model}, {level}");
        }
    }
}

#[test]
fn the_first_two_example_recipes_learn_and_evaluate_as_trained() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["1-simple", "2-output-buckets"] {
        let flags = "--max-epochs 8 --validation-size 256";
        get_stdout(&mut train(directory.path(), &read_example_recipe(name), name, flags));
        let run = directory.path().join(name);
        assert_training_matches_eval(&run);
        let epochs = read_metrics(&run);
        assert!(epochs[7].train_loss < epochs[0].train_loss, "{epochs:?}");
    }
}

#[test]
fn every_engine_recipe_evaluates_as_trained_and_is_restored_from_its_net() {
    let directory = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/recipes/engines")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        // Pawnocchio's order of inputs needs a multiple of 64.
        let flags = if name == "pawnocchio" { "--l1 64 --max-epochs 1" } else { "--l1 16 --max-epochs 1" };
        get_stdout(&mut train(directory.path(), &fs::read_to_string(&path).unwrap(), name, flags));
        assert_training_matches_eval(&directory.path().join(name));

        let line =
            format!("train --resume-from-model {name}/last.bin --out {name}-2 {SHORT} --max-epochs 1 --epoch-size 256");
        get_stdout(create_command(directory.path(), &line).arg(SAMPLE));
        let [expected, actual] =
            ["", "-2"].map(|suffix| fs::read_to_string(directory.path().join(format!("{name}{suffix}/last.bin.txt"))));
        // The last line records the run.
        let [expected, actual] =
            [expected, actual].map(|text| text.unwrap().trim_end().rsplit_once('\n').unwrap().0.to_owned());
        assert_eq!(actual, expected);
    }
}

#[test]
fn a_loader_from_the_docs_matches_eval_in_every_bucket() {
    let directory = tempfile::tempdir().unwrap();
    let boards: Vec<_> = FENS.lines().map(Board::from_fen).collect();
    let buckets: BTreeSet<_> = boards.iter().map(Board::output_bucket).collect();
    let perspectives: BTreeSet<_> = boards
        .iter()
        .flat_map(|b| [b.get_perspective(0), b.get_perspective(1)])
        .map(|(flip, bucket)| (flip & 7, bucket))
        .collect();
    assert_eq!((buckets.len(), perspectives.len()), (docs_loader::OUTPUT_BUCKETS, 20));

    for name in ["3-king-buckets", "4-multi-layer"] {
        let flags = format!("--l1 {}", docs_loader::N);
        get_stdout(&mut train(directory.path(), &read_example_recipe(name), name, &flags));
        let run = directory.path().join(name);
        assert_training_matches_eval(&run);
        let bytes = fs::read(run.join("last.bin")).unwrap();
        let loaded: Vec<i64> = match name {
            "3-king-buckets" => boards.iter().map(docs_loader::load_single_layer(&bytes)).collect(),
            _ => boards.iter().map(docs_loader::load_multi_layer(&bytes)).collect(),
        };
        let rows = evaluate_fens(&run, "last.bin --config config.toml");
        assert_eq!(loaded, rows.iter().map(|row| row[2]).collect::<Vec<_>>());
        let description = fs::read_to_string(run.join("last.bin.txt")).unwrap();
        let size = format!("LAYOUT: {} bytes", bytes.len());
        assert!(description.contains(&size) && description.contains(" - 2) / 4"));
    }
}

#[test]
fn every_architecture_option_evaluates_as_trained() {
    let directory = tempfile::tempdir().unwrap();
    let map: Vec<_> = (0..64).map(|square| square / 16 + square % 2).collect();
    for (index, recipe) in [
        "inputs=768;activation='relu';output-buckets=3;psqt-buckets=5",
        &format!("inputs=768;activation='crelu';king-buckets={map:?};factoriser=false"),
        "inputs=768;activation='pairwise';qa=181;qb=128;eval-scale=173;weight-clip=0.1",
        "inputs='768+Full_Threats+PP_3Wide';mirrored=true;l2=8;tensors.ft.1.weight.type='i8'",
        "inputs=768;activation='crelu';l2=5;l3=7;hidden-activation='relu';psqt-buckets=1",
        "inputs=768;activation='screlu';ft-shift=8;l2=16;hidden-activation='crelu'",
        "inputs=768;activation='crelu';l2=8;hidden-activation='sqrrelu'",
        "inputs=768;activation='sqrrelu'",
        "inputs=768;activation='sqrrelu';l2=8",
        "inputs='HalfKAv2_hm';tensors.ft.weight.type='f32';tensors.fc0.bias.type='f32'",
    ]
    .into_iter()
    .enumerate()
    {
        let out = index.to_string();
        get_stdout(&mut train(directory.path(), recipe, &out, "--max-epochs 4"));
        assert_training_matches_eval(&directory.path().join(out));
    }
}

#[test]
fn another_layout_moves_the_bytes_and_keeps_the_values() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let net = "inputs=768\nl1=32\noutput-buckets=3\n";
    get_stdout(&mut train(directory, net, "run", ""));
    let layout = "tensor-order=['fc0.bias','fc0.weight','ft.bias','ft.weight']\npadding=1\n\
        [tensors]\nfc0.weight={type='i8',transpose=true}\n'fc0.bias'={type='i32'}\n\
        ft.bias={type='f32',scale=2}\nft.0.weight.transpose=true";
    fs::write(directory.join("other.toml"), [net, layout].concat()).unwrap();
    for line in [
        "serialize run/last.safetensors other.bin --config other.toml",
        "serialize other.bin floats.safetensors --config other.toml",
        "serialize floats.safetensors again.bin",
        "serialize floats.safetensors default.bin --config recipe.toml",
    ] {
        get_stdout(&mut create_command(directory, line));
    }
    assert_same_bytes(directory, "other.bin", "again.bin");
    assert_same_bytes(directory, "run/last.bin", "default.bin");
    let expected = evaluate_fens(directory, "run/last.safetensors");
    assert_eq!(evaluate_fens(directory, "other.bin --config other.toml"), expected);

    let [default, other] = ["default.bin", "other.bin"].map(|f| fs::read(directory.join(f)).unwrap());
    let (table, fc0) = (3 * 4 + 3 * 64 + 32 * 4, 2 * (768 * 32 + 32));
    assert_eq!(other.len(), table + 2 * 768 * 32);
    for (bucket, input) in (0..3).flat_map(|bucket| (0..64).map(move |input| (bucket, input))) {
        let low_byte = default[fc0 + 2 * (64 * bucket + input)];
        assert_eq!(other[12 + 3 * input + bucket], low_byte);
    }
    for (row, neuron) in (0..768).flat_map(|row| (0..32).map(move |neuron| (row, neuron))) {
        let moved = &other[table + 2 * (768 * neuron + row)..][..2];
        assert_eq!(moved, &default[2 * (32 * row + neuron)..][..2]);
    }
}

#[test]
fn resuming_is_exact_and_fine_tuning_keeps_weights_beyond_the_clip_limits() {
    let directory = tempfile::tempdir().unwrap();
    let (directory, recipe) = (directory.path(), read_example_recipe("4-multi-layer"));
    let constant = "--gamma 1 --wdl 0.3";
    get_stdout(&mut train(directory, &recipe, "whole", constant));
    let half = format!("{constant} --max-epochs 1");
    get_stdout(&mut train(directory, &recipe, "half", &half));
    let line = "train --resume-from-checkpoint half/last.safetensors --out half --max-epochs 2";
    let log = get_stderr(&mut create_command(directory, line), 0);
    assert!(log.contains("checkpoint: max-epochs 1 -> 2\n"), "{log}");
    assert_same_bytes(directory, "whole/last.bin", "half/last.bin");

    let mut large = fs::read(directory.join("whole/last.bin")).unwrap();
    large[..2].copy_from_slice(&1234_i16.to_le_bytes());
    fs::write(directory.join("large.bin"), large).unwrap();
    let flags = "--resume-from-model large.bin --lr 0";
    get_stdout(&mut train(directory, &recipe, "tuned", flags));
    assert_same_bytes(directory, "large.bin", "tuned/last.bin");

    // A checkpoint brings its architecture along, and so the defaults that go with it.
    let line = "train --resume-from-model tuned/last.safetensors --out bare --max-epochs 0";
    get_stdout(create_command(directory, line).arg(SAMPLE));
    assert_same_bytes(directory, "large.bin", "bare/last.bin");
    let config = fs::read_to_string(directory.join("bare/config.toml")).unwrap();
    assert!(config.contains("\"adamw\"") && config.contains("min-ply = 16"));
}

#[test]
fn reordering_changes_no_evaluation_and_a_net_can_be_named_by_its_digest() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, &read_example_recipe("4-multi-layer"), "run", ""));
    let line = "serialize run/last.bin . --out-sha --ft-optimize --ft-optimize-count 500 --ft-optimize-data";
    let report = get_stdout(create_command(directory, line).arg(SAMPLE));
    assert!(report.contains("% -> "), "{report}");
    let name = report.split_whitespace().nth(1).unwrap();
    assert!(name.starts_with("./nn-") && name.ends_with(".bin"), "{report}");
    assert!(fs::read(directory.join(name)).unwrap() != fs::read(directory.join("run/last.bin")).unwrap());
    let evaluate = |net: &str| get_stdout(create_command(directory, &format!("eval {net}")).write_stdin(FENS));
    assert_eq!(evaluate(name), evaluate("run/last.bin"));
}

#[test]
fn other_commands_read_the_net_or_report_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, &read_example_recipe("4-multi-layer"), "run", ""));
    fs::write(directory.join("some.fen"), FENS).unwrap();
    let net = "run/last.bin --config run/config.toml";

    let line = format!("inspect {net} --data some.fen");
    assert!(get_stdout(&mut create_command(directory, &line)).contains("FORMULA"));
    let json = get_stdout(create_command(directory, &line).arg("--json"));
    let report: Value = json.parse().unwrap();
    assert_eq!(report["architecture"], "headerless");
    assert_eq!(report["features"], "768x10hm");
    assert_eq!(report["activity"]["layers"][2]["neurons"], 8 * 32);
    assert_eq!(report["tensors"][4]["type"], "f32");

    get_stdout(&mut create_command(directory, &format!("visualize {net} --out net")));
    get_stdout(&mut create_command(directory, "visualize run --out all"));
    for picture in ["net/net1-pieces-kings.svg", "all/net1-fc2.svg"] {
        assert!(directory.join(picture).exists(), "{picture}");
    }

    fs::copy(directory.join("run/last.bin"), directory.join("bare.bin")).unwrap();
    for (line, code, message) in [
        ("inspect bare.bin", 1, "give its recipe with --config"),
        ("inspect bare.bin --config recipe.toml", 1, "the recipe describes another net"),
        ("check bare.bin --engine x", 1, "--config"),
        ("serialize run/last.safetensors a.bin --description x", 2, "--description"),
        ("serialize run/last.safetensors a.bin --activation crelu --ft-shift 0", 2, "do not fit"),
    ] {
        let error = get_stderr(&mut create_command(directory, line), code);
        assert!(error.contains(message), "{line}: {error}");
    }
}
