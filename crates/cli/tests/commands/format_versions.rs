//! Checkpoints and recipes as each format version wrote them. The fixtures never change: a new
//! version adds a directory.
//!
//! Each is a run on the built-in sample that was stopped within an epoch. The hash of the net that it
//! exported and the metrics of the uninterrupted run are the expected values.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};
use tempfile::tempdir;

use crate::support::get_stdout;
use crate::support::training::{create_command, read_metrics};

fn assert_resumes(fixture: &str, net: &str, hash: u32, flags: &str) {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let (stored, run) = (stored.join(fixture), tempdir().unwrap());
    let run = run.path();
    let mut decoder = GzDecoder::new(File::open(stored.join("last.safetensors.gz")).unwrap());
    let mut checkpoint = File::create(run.join("last.safetensors")).unwrap();
    io::copy(&mut decoder, &mut checkpoint).unwrap();
    fs::copy(stored.join("config.toml"), run.join("config.toml")).unwrap();

    let line = format!("serialize last.safetensors {net}");
    get_stdout(&mut create_command(run, &line));
    let digest = Sha256::digest(fs::read(run.join(net)).unwrap());
    assert_eq!(u32::from_be_bytes(*digest.first_chunk().unwrap()), hash);

    get_stdout(&mut create_command(run, &format!("train --resume . --config config.toml {flags}")));
    let (resumed, uninterrupted) = (read_metrics(run), read_metrics(&stored));
    assert_eq!(resumed.len(), 3);
    for (actual, expected) in resumed.iter().rev().zip(uninterrupted.iter().rev()) {
        let exact = |m: &nnue_train::Metrics| (m.stage, m.epoch, m.step, m.positions);
        assert_eq!(exact(actual), exact(expected));
        // Instruction sets and system libraries round differently.
        let close = |a: f64, b: f64| (a / b - 1.0).abs() <= 1e-3;
        assert!(
            close(actual.lr, expected.lr)
                && close(actual.lambda, expected.lambda)
                && close(actual.train_loss, expected.train_loss)
                && close(actual.val_loss.unwrap(), expected.val_loss.unwrap()),
            "{actual:?} is not {expected:?}"
        );
    }
}

#[test]
fn version_1_of_a_stockfish_net_resumes() {
    assert_resumes("version-1/stockfish", "net.nnue", 0x06f6_fc47, "");
}

#[test]
fn version_1_of_a_headerless_net_resumes() {
    // As `--no-filters` sets it on a repeated command line; the stored recipe lacks the key.
    let flags = "--tree-sample-accept 1";
    assert_resumes("version-1/headerless", "net.bin", 0xfbff_9f40, flags);
}

#[test]
fn version_2_of_a_stockfish_net_resumes() {
    assert_resumes("version-2/stockfish", "net.nnue", 0xb0f8_b09b, "");
}

#[test]
fn version_2_of_a_headerless_net_resumes() {
    assert_resumes("version-2/headerless", "net.bin", 0xf405_08fb, "");
}
