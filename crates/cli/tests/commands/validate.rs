//! `validate`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use nnue_data::{Dataset, Entry, NO_SCORE};
use nnue_eval::Reference;
use nnue_format::{AnyNetwork, Network, Part, ValuesMut};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::support::training::{create_command, read_metrics, read_sample, write_entries};
use crate::support::{get_stderr, get_stdout, save_net, synthetic_net};

const TINY: &str = "--l1 8 --batch-size 64 --epoch-size 192 --max-epochs 2 --lr 0.01";

fn create_fixture() -> TempDir {
    let (directory, entries) = (tempdir().unwrap(), read_sample(0..14_000));
    write_entries(&directory.path().join("a.binpack"), &entries[..10_000]);
    write_entries(&directory.path().join("b.binpack"), &entries[10_000..]);
    directory
}

fn run_validate(directory: &Path, flags: &str) -> Value {
    serde_json::from_str(&get_stdout(&mut create_command(directory, &format!("validate {flags} --json")))).unwrap()
}

#[track_caller]
fn assert_near(actual: &Value, expected: f64, tolerance: f64) {
    assert!((actual.as_f64().unwrap() - expected).abs() <= tolerance * expected.abs(), "{actual} is not {expected}");
}

#[test]
fn a_loss_on_the_runs_training_data_is_labeled() {
    let directory = create_fixture();
    let directory = directory.path();
    get_stdout(&mut create_command(
        directory,
        &format!("train a.binpack {TINY} --inputs 768 --validation-split 0.3 --out run"),
    ));
    for (flags, expected) in
        [("", false), ("--data b.binpack", false), ("--data a.binpack", true), ("--validation-split 0.6", true)]
    {
        let log = get_stderr(&mut create_command(directory, &format!("validate run {flags}")), 0);
        assert_eq!(log.contains("memorization"), expected, "{flags}: {log}");
    }
}

#[test]
fn the_loss_is_that_of_the_runs_own_validation() {
    let directory = create_fixture();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=32", 1), directory);
    let cases = [
        "--arch sfnnv5 --validation-datasets b.binpack",
        "--inputs 768 --validation-datasets b.binpack",
        "--arch sfnnv5 --validation-split 0.3 --start-lambda 0.9 --end-lambda 0.4 --w1 3 --qp-asymmetry 0.2",
        "--inputs 768 --l2 16 --output-buckets 4 --validation-split 0.3 --validation-size 1000 --teacher net.nnue",
        "--inputs 768 --validation-datasets b.binpack b.binpack:unit=cp --validation-size 500 --pawn-value 200 \
         --file-settings {path-contains='/b.',out-scaling=200,min-ply=30}",
    ];
    for (index, flags) in cases.into_iter().enumerate() {
        let log =
            get_stderr(&mut create_command(directory, &format!("train a.binpack {TINY} --out run{index} {flags}")), 0);
        let expected = read_metrics(&directory.join(format!("run{index}")))[1].val_loss.unwrap();
        let mut lines = vec![format!("run{index}")];
        match index {
            0 => lines.push("run0/last.nnue --data b.binpack".to_owned()),
            1 => lines.push("run1/last.bin --data b.binpack".to_owned()),
            2 => lines.push("run2/last.nnue --config run2/config.toml".to_owned()),
            3 => lines.push("run3 --data a.binpack --validation-split 0.3 --limit 1024".to_owned()),
            _ => {}
        }
        for line in lines {
            let net = &run_validate(directory, &line)["nets"][0];
            assert_near(&net["loss"], expected, 1e-9);
            let count = indicatif::HumanCount(net["positions"].as_u64().unwrap());
            assert!(log.contains(&format!("Validation on {count} positions")), "{line}: {count}: {log}");
        }
    }
}

/// Halves the output layer and the PSQT values of `net`, so that they cannot overflow, and multiplies them by `factor`.
fn scale_net(net: Network, factor: i8) -> Network {
    let spec = net.architecture().to_spec();
    let mut any = AnyNetwork::from(net);
    let last_layer = spec.layers.len() - 1;
    for part in spec.parts() {
        if matches!(part, Part::Psqt(_))
            || [Part::LayerWeights(last_layer), Part::LayerBias(last_layer)].contains(&part)
        {
            any.fill(part, |values| match values {
                ValuesMut::I8(values) => values.iter_mut().for_each(|value| *value = *value / 2 * factor),
                ValuesMut::I32(values) => values.iter_mut().for_each(|value| *value = *value / 2 * i32::from(factor)),
                other => panic!("unexpected type {other:?}"),
            });
        }
    }
    any.into_stockfish().unwrap()
}

fn save_nets(directory: &Path, nets: &[Network]) {
    for (index, net) in nets.iter().enumerate() {
        fs::rename(save_net(net, directory), directory.join(format!("{index}.nnue"))).unwrap();
    }
}

/// The squared error of the sigmoid loss with a lambda of 0.5, by the plain evaluator.
fn compute_error(reference: &Reference<'_>, entry: &Entry) -> f64 {
    let sigmoid = |value: f64| 1.0 / (1.0 + (-value / 600.0).exp());
    let evaluation = reference.evaluate(&entry.position);
    let target = 0.5 * sigmoid(entry.score.into()) + 0.5 * f64::from(entry.result.points());
    (sigmoid(f64::from(evaluation.psqt + evaluation.positional) / 16.0) - target).powi(2)
}

#[test]
fn groups_intervals_and_worst_positions_match_a_direct_computation() {
    let directory = create_fixture();
    let directory = directory.path();
    let nets = [1, 2].map(|seed| synthetic_net("sfnnv5,l1=32", seed));
    save_nets(directory, &nets);
    let flags =
        "0.nnue 1.nnue --data a.binpack b.binpack --no-filters --loss-name sigmoid --pow-exp 2 --wdl 0.5 --worst 7";
    let report = run_validate(directory, &format!("{flags} --threads 1"));
    assert_eq!(report, run_validate(directory, &format!("{flags} --threads 3")));

    let references = nets.each_ref().map(Reference::new);
    let (mut games, mut groups, mut errors) = (Vec::new(), BTreeMap::new(), Vec::new());
    for name in ["a.binpack", "b.binpack"] {
        let dataset = Dataset::open([directory.join(name)]).unwrap();
        let entries: Vec<_> = dataset.entries().map(Result::unwrap).filter(|entry| entry.score != NO_SCORE).collect();
        for game in entries.chunk_by(|earlier, later| later.ply > earlier.ply) {
            let mut difference = 0.0;
            for entry in game {
                let [baseline, error] = references.each_ref().map(|reference| compute_error(reference, entry));
                let (piece_count, file_index) = (entry.position.piece_count(), u32::from(name == "b.binpack"));
                for key in
                    [("by_piece_count", piece_count), ("by_stack", (piece_count - 1) / 4), ("by_file", file_index)]
                {
                    groups.entry(key).or_insert_with(Vec::new).push([error, error - baseline]);
                }
                errors.push(error);
                difference += error - baseline;
            }
            games.push((difference, game.len() as f64));
        }
    }
    let (net, position_count, game_count) = (&report["nets"][1], errors.len() as f64, games.len() as f64);
    assert_eq!([&net["positions"], &report["games"]], [errors.len(), games.len()]);
    assert_near(&net["loss"], errors.iter().sum::<f64>() / position_count, 1e-5);
    let mean = games.iter().map(|game| game.0).sum::<f64>() / position_count;
    let squares: f64 = games.iter().map(|(difference, len)| (difference - mean * len).powi(2)).sum();
    let standard_error = (squares * game_count / (game_count - 1.0)).sqrt() / position_count;
    assert_near(&net["difference"]["mean"], mean, 1e-4);
    // Student's t for about a hundred games.
    let margin = net["difference"]["interval"][1].as_f64().unwrap() - mean;
    assert_near(&margin.into(), 1.98 * standard_error, 0.01);

    let actual_groups =
        ["by_file", "by_piece_count", "by_stack"].map(|key| net[key].as_array().unwrap().clone()).concat();
    assert_eq!(actual_groups.len(), groups.len());
    for (actual, ((_, index), samples)) in actual_groups.iter().zip(groups) {
        assert!(actual.get("pieces").or(actual.get("stack")).is_none_or(|name| name == index), "{actual}");
        assert_eq!(actual["positions"], samples.len());
        let [loss, difference] =
            [0, 1].map(|field| samples.iter().map(|s| s[field]).sum::<f64>() / samples.len() as f64);
        assert_near(&actual["loss"], loss, 1e-4);
        assert_near(&actual["difference"]["mean"], difference, 1e-3);
    }

    errors.sort_by(|left, right| right.total_cmp(left));
    assert_eq!(report["worst"].as_array().unwrap().len(), 7);
    for (actual, &expected) in report["worst"].as_array().unwrap().iter().zip(&errors) {
        assert_near(&actual["loss"], expected, 1e-5);
        let position = actual["fen"].as_str().unwrap().parse().unwrap();
        assert_eq!(actual["evaluations"], Value::from_iter(references.iter().map(|net| net.evaluate(&position).value)));
    }
}

#[test]
fn a_scaled_net_has_that_slope_and_an_equal_net_no_difference() {
    let directory = create_fixture();
    let directory = directory.path();
    // This head has no skip connection, so its output layer and PSQT values set the scale.
    save_nets(directory, &[1, 2].map(|factor| scale_net(synthetic_net("sfnnv3,l1=32", 1), factor)));
    let flags = "0.nnue 1.nnue 0.nnue --data a.binpack";
    let nets = &run_validate(directory, flags)["nets"];
    assert!(nets[0]["scale"].is_null() && nets[0]["difference"].is_null());
    for (net, factor) in [(&nets[1], 2.0), (&nets[2], 1.0)] {
        for (key, expected) in [("slope", factor), ("rms_ratio", factor), ("correlation", 1.0)] {
            assert_near(&net["scale"][key], expected, 1e-3);
        }
    }
    assert_eq!(nets[2]["difference"], serde_json::json!({"mean": 0.0, "interval": [0.0, 0.0]}));
    let text = get_stdout(&mut create_command(directory, &format!("validate {flags}")));
    for expected in ["100.0% larger: multiply them by 0.500", "still fit", "not significant", "\npieces ", "\nstack "] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn the_worst_positions_are_written_as_a_book_or_as_data() {
    let directory = create_fixture();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=32", 1), directory);
    let flags = "net.nnue --data b.binpack --worst 20 --worst-out";
    for name in ["hard.epd", "hard.binpack"] {
        let report = run_validate(directory, &format!("{flags} {name}"));
        assert_eq!(report["outputs"][0]["positions"], 20);
        let dataset = Dataset::open([directory.join(name)]).unwrap();
        let entries: Vec<_> = dataset.entries().map(Result::unwrap).collect();
        assert_eq!(entries.len(), 20);
        for (entry, expected) in entries.iter().zip(report["worst"].as_array().unwrap()) {
            assert_eq!(expected["fen"], entry.position.to_string());
            assert!(name == "hard.epd" || expected["score"] == entry.score);
        }
    }
    for (line, code, expected) in [
        (format!("{flags} hard.epd"), 1, "pass --overwrite"),
        (format!("{flags} b.binpack --overwrite"), 1, "is also an input"),
        (format!("{flags} hard.pgn"), 2, "pgn"),
        ("net.nnue --limit 5".to_owned(), 2, "give the files with --data"),
        ("net.nnue --data hard.epd".to_owned(), 1, "without scores"),
        ("net.nnue --data b.binpack --min-ply 9000".to_owned(), 1, "the filters dropped every position"),
        ("net.nnue --data b.binpack --validation-split 1e-9".to_owned(), 1, "no games for validation"),
        ("net.nnue --data b.binpack --lambda 2".to_owned(), 2, "lambda is 2"),
        ("net.nnue --data b.binpack --loss-name sigmoid --in-offset 1".to_owned(), 0, "does not use in-offset"),
    ] {
        let log = get_stderr(&mut create_command(directory, &format!("validate {line}")), code);
        assert!(log.contains(expected), "{line}: {log}");
    }
}
