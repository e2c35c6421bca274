//! `nnue-cli serialize`, and the other commands on checkpoints.

use std::fs;
use std::path::Path;

use nnue_format::{Encoding, NetFile};
use nnue_model::{FloatModel, Model, Source};
use nnue_sparse_kernels::Tensor;
use nnue_train::{Checkpoint, save_weights};
use sha2::{Digest, Sha256};
use tempfile::tempdir;

use crate::support::training::{assert_same_bytes, assert_training_matches_eval, create_command, train};
use crate::support::{FENS, get_stderr, get_stdout, save_net, synthetic_net};

fn run(directory: &Path, line: &str) -> String {
    get_stdout(create_command(directory, line).write_stdin(FENS))
}

/// Saves zeros, but for the first value of one tensor.
fn save_floats(directory: &Path, tensor: Tensor, value: f32) {
    let model = Model::factorised("sfnnv10,l1=8".parse().unwrap()).unwrap();
    let mut weights = FloatModel::zeros(&model);
    weights.tensor_mut(tensor)[0] = value;
    save_weights(&directory.join("floats.safetensors"), &model, &weights).unwrap();
}

#[test]
fn every_command_treats_a_checkpoint_as_its_exported_net() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--out . --lr 0.03"));
    let report =
        run(directory, "serialize last.safetensors a.nnue --features HalfKAv2_hm^ --l1 8 --lr 1 --no-wld-filtered");
    assert!(report.contains("fc0 weights") && report.contains('█'), "{report}");
    assert!(report.lines().count() < 24, "{report}");
    assert_same_bytes(directory, "last.nnue", "a.nnue");
    run(directory, "serialize . from-directory.nnue");
    assert_same_bytes(directory, "last.nnue", "from-directory.nnue");
    assert!(run(directory, "eval last.safetensors") == run(directory, "eval last.nnue"));
    assert!(run(directory, "inspect last.safetensors").contains("HalfKAv2_hm, L1 8"));

    let bytes = fs::read(directory.join("last.safetensors")).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(tensors.tensor("ft.0.weight").unwrap().shape(), [23296, 8]);
}

#[test]
fn a_net_round_trips_through_other_encodings_and_floats() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_net(&synthetic_net("small", 1), directory);
    let raw = &mut create_command(directory, "serialize net.nnue raw.nnue --ft_compression none");
    assert!(get_stderr(raw, 0).contains("will reject"));
    assert_eq!(NetFile::open(directory.join("raw.nnue"), None).unwrap().encoding, Encoding::Raw);
    run(directory, "serialize raw.nnue back.nnue");
    assert_same_bytes(directory, "net.nnue", "back.nnue");

    run(directory, "serialize net.nnue floats.safetensors");
    run(directory, "serialize floats.safetensors a.nnue --description text");
    run(directory, "serialize net.nnue b.nnue --description text");
    assert_same_bytes(directory, "a.nnue", "b.nnue");
    let resume = &mut train(directory, "--resume-from-checkpoint floats.safetensors");
    assert!(get_stderr(resume, 1).contains("no optimizer state"));
}

#[test]
fn a_threats_only_net_round_trips_through_floats() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv16,features=Full_Threats,l1=8", 1), directory);
    run(directory, "serialize net.nnue floats.safetensors");
    assert!(run(directory, "eval floats.safetensors") == run(directory, "eval net.nnue"));
}

#[test]
fn out_sha_names_the_net_by_its_digest() {
    let directory = tempdir().unwrap();
    let net = save_net(&synthetic_net("sfnnv5,l1=8", 1), directory.path());
    let digest = Sha256::digest(fs::read(net).unwrap());
    let digits = u64::from_be_bytes(digest[..8].try_into().unwrap()) >> 16;
    for (subdirectory, target) in [("a", "a"), ("b", "b/any.nnue")] {
        fs::create_dir(directory.path().join(subdirectory)).unwrap();
        run(directory.path(), &format!("serialize net.nnue {target} --out-sha"));
        assert_same_bytes(directory.path(), "net.nnue", &format!("{subdirectory}/nn-{digits:012x}.nnue"));
        assert_eq!(fs::read_dir(directory.path().join(subdirectory)).unwrap().count(), 1);
    }
}

#[test]
fn out_of_range_weights_are_reported() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_floats(directory, Tensor::Table(0), 0.6);
    assert!(run(directory, "serialize --overwrite floats.safetensors a.nnue").contains("1 in ft.0.weight"));
    save_floats(directory, Tensor::SharedWeight, -3.0);
    assert!(run(directory, "serialize --overwrite floats.safetensors a.nnue").contains("8 in fc0.weight"));
    save_floats(directory, Tensor::Table(1), 130.0);
    assert!(run(directory, "serialize --overwrite floats.safetensors a.nnue").contains("1 in ft.1.weight"));
    fs::copy(directory.join("a.nnue"), directory.join("b.nnue")).unwrap();

    save_floats(directory, Tensor::Psqt(1), 1e6);
    let error = get_stderr(&mut create_command(directory, "serialize --overwrite floats.safetensors a.nnue"), 1);
    assert!(error.contains("floats.safetensors: the tensor ft.1.psqt holds 1000000"), "{error}");
    let mut bytes = fs::read(directory.join("floats.safetensors")).unwrap();
    crate::checkpoints::remove_checksums(&mut bytes);
    let values = bytes.as_chunks_mut().0;
    *values.iter_mut().rfind(|value| **value == 1e6f32.to_le_bytes()).unwrap() = f32::NAN.to_le_bytes();
    fs::write(directory.join("floats.safetensors"), bytes).unwrap();
    let error = get_stderr(&mut create_command(directory, "serialize --overwrite floats.safetensors a.nnue"), 1);
    assert!(error.contains("ft.1.psqt holds NaN"), "{error}");
    assert_same_bytes(directory, "a.nnue", "b.nnue");
}

#[test]
fn a_run_at_a_huge_rate_exports_in_mid_epoch() {
    let directory = tempdir().unwrap();
    let flags = "--out . --arch sfnnv16 --psqt-buckets 0 --lr 1 --ft-weight-decay 1000 \
                 --optimizer-name ranger21 --max-time 0";
    get_stderr(&mut train(directory.path(), flags), 3);
    assert!(run(directory.path(), "serialize last.safetensors a.nnue").contains("in ft.2.weight"));
    assert_same_bytes(directory.path(), "last.nnue", "a.nnue");
}

#[test]
fn invalid_targets_and_flags_are_rejected() {
    let directory = tempdir().unwrap();
    get_stdout(&mut train(directory.path(), "--out . --arch small --l1 128 --max-epochs 0"));
    let long = format!("last.safetensors a.nnue --description {}", "x".repeat(257));
    for (arguments, message) in [
        ("last.nnue a.pt", ".safetensors"),
        ("last.nnue a.net", ".nnue, .bin or .safetensors"),
        ("last.nnue a.bin", "ends in .nnue"),
        ("last.nnue last.safetensors", "optimizer state"),
        ("last.nnue a.safetensors --out-sha", "for a .nnue target"),
        ("last.safetensors a.nnue --arch sfnnv5", "do not fit sfnnv5"),
        (&long, "256"),
    ] {
        let error = get_stderr(&mut create_command(directory.path(), &format!("serialize {arguments}")), 2);
        assert!(error.contains(message), "{arguments}: {error}");
    }
}

#[test]
fn size_estimate_matches_the_written_net() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv19,l1=8", 1), directory);
    let report = run(directory, "serialize net.nnue a.nnue --compression none --description abc --histogram");
    assert!(report.contains("K32H3 weights: i8 [67584, 8]"), "{report}");
    let size = fs::metadata(directory.join("a.nnue")).unwrap().len();
    let estimate = run(directory, "serialize --estimate-size --arch sfnnv19 --l1 8 --description abc");
    assert!(estimate.contains(&format!(" {size} bytes")), "{estimate}");
    assert!(run(directory, "serialize --estimate-size --arch sfnnv20").contains(" 141881244 bytes"));
    for line in ["serialize net.nnue", "serialize --estimate-size net.nnue b.nnue"] {
        get_stderr(&mut create_command(directory, line), 2);
    }
}

/// Adds values of up to 0.6 to one in 17 of the tables' and groups' factors, so that many sums exceed 127 / 256 or 127 / 128.
fn enlarge_factors(checkpoint_path: &Path) {
    let checkpoint = Checkpoint::open(checkpoint_path).unwrap();
    let model = checkpoint.model();
    let mut weights = FloatModel::new(model, &checkpoint).unwrap();
    let architecture = model.architecture().as_stockfish().unwrap();
    let tables = architecture
        .blocks
        .iter()
        .enumerate()
        .map(|(index, block)| (Tensor::Table(index), block.rows() * architecture.l1));
    for (tensor, first_factor) in tables.chain((0..3).map(|layer| (Tensor::GroupWeight(layer), 0))) {
        for (index, value) in weights.tensor_mut(tensor)[first_factor..].iter_mut().step_by(17).enumerate() {
            *value += (index * 7919 % 121) as f32 / 100.0 - 0.6;
        }
    }
    save_weights(checkpoint_path, model, &weights).unwrap();
}

#[test]
fn factors_that_sum_beyond_8_bits_are_clamped_as_in_training() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--out . --arch sfnnv20 --ft-hier-factors --max-epochs 1"));
    enlarge_factors(&directory.join("last.safetensors"));
    let report = run(directory, "serialize last.safetensors last.nnue --overwrite");
    for tensor in ["ft.0.weight", "ft.1.weight", "ft.2.weight", "fc0.weight"] {
        assert!(report.contains(&format!(" in {tensor}")), "{report}");
    }
    assert_training_matches_eval(directory);
}
