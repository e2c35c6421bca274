//! `serialize --ft-perm` and `--ft-optimize`.

use std::fs;
use std::path::Path;

use nnue_format::{Network, Preset};
use tempfile::tempdir;

use crate::import::Torch;
use crate::support::training::{SAMPLE, assert_same_bytes, create_command, train};
use crate::support::{FENS, get_stderr, get_stdout, save_net, synthetic_net};

fn run(directory: &Path, line: &str) -> String {
    get_stdout(create_command(directory, line).write_stdin(FENS))
}

fn save_npy(directory: &Path, order: &[i64]) {
    let shape = order.len();
    let header = format!("{{'descr': '<i8', 'fortran_order': False, 'shape': ({shape},), }}");
    let mut bytes = [&b"\x93NUMPY\x01\0\x76\0"[..], format!("{header:117}\n").as_bytes()].concat();
    bytes.extend(order.iter().flat_map(|index| index.to_le_bytes()));
    fs::write(directory.join("order.npy"), bytes).unwrap();
}

/// Permutes a source directly, by way of a net and by way of floats.
fn assert_permuting_changes_no_evaluation(directory: &Path, source: &str) {
    run(directory, &format!("serialize --overwrite {source} plain.nnue --description d"));
    let plain = Network::load(directory.join("plain.nnue")).unwrap();
    let len = plain.architecture().to_spec().transformer.outputs() as i64;
    save_npy(directory, &Vec::from_iter((0..len).map(|i| (5 * i + 3) % len)));
    for line in [
        &format!("{source} direct.nnue --description d --ft-perm order.npy"),
        "plain.nnue by-net.nnue --ft_perm order.npy",
        &format!("{source} floats.safetensors --ft-perm order.npy"),
        "floats.safetensors by-floats.nnue --description d",
    ] {
        run(directory, &format!("serialize --overwrite {line}"));
    }
    assert_same_bytes(directory, "direct.nnue", "by-net.nnue");
    assert_same_bytes(directory, "direct.nnue", "by-floats.nnue");
    assert!(Network::load(directory.join("direct.nnue")).unwrap() != plain);
    let rows = run(directory, "eval direct.nnue");
    assert!(rows == run(directory, &format!("eval {source}")), "{}", plain.architecture());
}

#[test]
fn permuting_changes_no_evaluation_in_any_architecture() {
    use Preset::{Sfnnv1, Sfnnv2, Sfnnv3, Sfnnv4, Sfnnv5, Sfnnv9, Sfnnv10, Sfnnv16};
    let directory = tempdir().unwrap();
    for preset in [Sfnnv1, Sfnnv2, Sfnnv3, Sfnnv4, Sfnnv5, Sfnnv9, Sfnnv10, Sfnnv16] {
        save_net(&synthetic_net(&format!("{preset},l1=24"), 1), directory.path());
        assert_permuting_changes_no_evaluation(directory.path(), "net.nnue");
    }
}

#[test]
fn permuting_a_factorized_checkpoint_changes_no_evaluation() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--out . --l1 16 --lr 0.03"));
    assert_permuting_changes_no_evaluation(directory, "last.safetensors");
    for torch in [Torch::with_single_table(23296, 16), Torch::with_block_tables(&[4560, 24576], 16)] {
        fs::write(directory.join("a.ckpt"), torch.file(&torch.checkpoint(&[]))).unwrap();
        assert_permuting_changes_no_evaluation(directory, "a.ckpt");
    }
}

#[test]
fn optimizing_raises_the_zero_group_fraction_and_preserves_evaluations() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    fs::copy(SAMPLE, directory.join("a.binpack")).unwrap();
    let flags = "--ft-optimize --ft-optimize-data a.binpack --ft-optimize-count 500";
    let measure_zero_groups = |net: &str| {
        let json = run(directory, &format!("inspect {net} --json --data a.binpack --positions 2000"));
        let report: serde_json::Value = serde_json::from_str(&json).unwrap();
        report["activity"]["zero_group_share"].as_f64().unwrap()
    };
    for architecture in ["sfnnv3,l1=32", "sfnnv16,l1=64"] {
        save_net(&synthetic_net(architecture, 1), directory);
        let report = run(directory, &format!("serialize --overwrite net.nnue a.nnue --description d {flags}"));
        assert!(report.contains("% -> "), "{report}");
        assert!(measure_zero_groups("a.nnue") > measure_zero_groups("net.nnue") + 0.01);
        assert!(run(directory, "eval a.nnue") == run(directory, "eval net.nnue"));

        run(directory, &format!("serialize --overwrite net.nnue a.safetensors {flags}"));
        run(directory, "serialize --overwrite a.safetensors b.nnue --description d");
        assert_same_bytes(directory, "a.nnue", "b.nnue");

        // A search on one position cannot improve on that.
        let poor = flags.replace("500", "1");
        assert!(run(directory, &format!("serialize --overwrite a.nnue b.nnue {poor}")).contains("the order stays"));
        assert_same_bytes(directory, "a.nnue", "b.nnue");
    }
}

#[test]
fn invalid_permutations_and_flags_are_rejected() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=8", 1), directory);
    let optimize = "--ft-optimize --ft-optimize-data net.nnue";
    for (order, flags, code, message) in [
        (&[0, 1, 1, 3][..], "--ft-perm order.npy", 1, "order.npy: entry 2 is 1"),
        (&[1, 0], "--ft-perm order.npy", 1, "needs 4"),
        (&[], "--ft-perm absent.npy", 1, "absent.npy: "),
        (&[], "--ft-perm net.nnue", 1, "net.nnue: expected a"),
        (&[], optimize, 1, "BINP"),
        (&[], "--ft-optimize", 2, "--ft-optimize-data"),
        (&[], "--ft-optimize-data a.binpack", 2, "required"),
        (&[], &format!("{optimize} --ft-optimize-count 0"), 2, "250000"),
        (&[], &format!("{optimize} --ft-perm order.npy"), 2, "cannot be used"),
    ] {
        save_npy(directory, order);
        let error = get_stderr(&mut create_command(directory, &format!("serialize net.nnue a.nnue {flags}")), code);
        assert!(error.contains(message), "{flags}: {error}");
        assert!(!directory.join("a.nnue").exists());
    }
}
