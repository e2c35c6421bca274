//! `nnue-cli inspect`.

use std::fs;
use std::path::Path;

use nnue_format::{Encoding, Network, Preset, WeightsMut};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::{FENS, get_stdout, nnue_cli, save_net, synthetic_net};

fn inspect(net: &Path) -> assert_cmd::Command {
    let mut command = nnue_cli();
    command.arg("inspect").arg(net);
    command
}

fn get_json(command: &mut assert_cmd::Command) -> Value {
    serde_json::from_str(&get_stdout(command.arg("--json"))).unwrap()
}

#[test]
fn describes_a_preset() {
    let directory = tempdir().unwrap();
    let net = synthetic_net("small", 1);
    let path = save_net(&net, directory.path());
    let report = get_json(&mut inspect(&path));
    assert_eq!(report["architecture"], "small");
    assert_eq!(report["releases"], json!(["16.1", "17", "17.1", "18"]));
    assert_eq!(report["description"], "synthetic small seed 1");
    assert_eq!(report["sha256"], "1f33e71830317cfdaf1e1bfa1f60a73f8d8cf42f8b32f391bbd069b174001380");
    assert!((report["compression_ratio"].as_f64().unwrap() - 6_514_790.0 / 3_311_316.0).abs() < 1e-9);
    let bias = &report["tensors"][1];
    assert_eq!(bias["min"], *net.bias().iter().min().unwrap());
    assert_eq!(bias["counts"].as_array().unwrap().iter().flat_map(Value::as_u64).sum::<u64>(), 128);

    fs::write(&path, net.to_bytes(Encoding::Raw).unwrap()).unwrap();
    assert_eq!(get_json(&mut inspect(&path))["releases"], json!([]));
    assert!(get_stdout(&mut inspect(&path)).contains("converts it for 16.1"));
}

#[test]
fn works_on_every_architecture_at_other_widths() {
    let directory = tempdir().unwrap();
    let fens = directory.path().join("positions.FEN");
    fs::write(&fens, FENS).unwrap();
    for preset in Preset::ALL {
        let net = synthetic_net(&format!("{preset},l1=32"), 1);
        let path = save_net(&net, directory.path());
        let report = get_json(inspect(&path).arg("--data").arg(&fens).args(["--positions", "700"]));
        assert_eq!(report["architecture"], "custom");
        assert_eq!(report["notation"], net.architecture().without_stack_table().notation());
        assert_eq!(report["activity"]["positions"], 700);
        let text = get_stdout(inspect(&path).arg("--data").arg(&fens));
        assert!(text.contains("L1 32") && text.contains("fc2 weights") && text.contains("dead"));
    }
}

#[test]
fn reports_a_column_that_can_overflow() {
    let directory = tempdir().unwrap();
    let mut net = Network::zeroed("sfnnv5,l1=32".parse().unwrap()).unwrap();
    let mut inspect_with = |rows: &mut dyn Iterator<Item = usize>| {
        let WeightsMut::I16(weights) = net.tables_mut()[0].weights_mut() else { unreachable!() };
        weights.fill(0);
        rows.for_each(|row| weights[row * 32 + 5] = 1100);
        let path = save_net(&net, directory.path());
        (get_json(&mut inspect(&path))["accumulator"].clone(), get_stdout(&mut inspect(&path)))
    };

    let (bounds, text) = inspect_with(&mut (0..22528));
    assert_eq!((&bounds["pieces"], &bounds["overflow_possible"]), (&json!([0, 35200]), &json!(true)));
    assert!(text.contains("overflow is possible in 1 column"), "{text}");

    // Rows of one square are never active together.
    let (bounds, text) = inspect_with(&mut (0..22528).step_by(64));
    assert_eq!((&bounds["pieces"], &bounds["overflow_possible"]), (&json!([0, 1100]), &json!(false)));
    assert!(text.contains("cannot overflow"), "{text}");
}

#[test]
fn counts_dead_neurons_and_zeros() {
    let directory = tempdir().unwrap();
    let mut net = Network::zeroed("small,l1=32".parse().unwrap()).unwrap();
    for column in [0, 16, 1, 17, 9, 25] {
        net.bias_mut()[column] = 100;
    }
    let [fc0, fc1, _] = &mut net.stacks_mut()[2];
    // A negative output still feeds its square.
    fc0.bias_mut()[..2].copy_from_slice(&[5000, -5000]);
    fc1.bias_mut()[30..].copy_from_slice(&[5000, -5000]);
    let path = save_net(&net, directory.path());

    let activity = &get_json(inspect(&path).args(["--data", "-"]).write_stdin(FENS))["activity"];
    assert_eq!(activity["zero_share"], 13.0 / 16.0);
    assert_eq!(activity["zero_group_share"], 0.5);
    let expected = json!([
        { "name": "transformer", "dead": 13, "neurons": 16 },
        { "name": "fc0", "dead": 118, "neurons": 120 },
        { "name": "fc1", "dead": 255, "neurons": 256 },
    ]);
    assert_eq!(activity["layers"], expected);
}

#[test]
fn control_characters_in_a_description_are_escaped() {
    let directory = tempdir().unwrap();
    let mut net = synthetic_net("small,l1=8", 1);
    net.set_description(&b"a\x1b[2J\nb\xFF"[..]);
    let text = get_stdout(&mut inspect(&save_net(&net, directory.path())));
    assert!(text.contains("a\\u{1b}[2J\\nb\u{FFFD}"), "{text}");
}

#[test]
fn each_tensor_takes_one_line_unless_histograms_are_requested() {
    let directory = tempdir().unwrap();
    let path = save_net(&synthetic_net("small", 1), directory.path());
    let text = get_stdout(&mut inspect(&path));
    assert!(text.lines().count() < 25 && text.contains("fc2 weights"), "{text}");
    assert!(get_stdout(inspect(&path).arg("--histograms")).lines().count() > 100);
}
