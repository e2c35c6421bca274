//! The contents of a checkpoint, and what happens to a damaged one.

use std::collections::BTreeSet;
use std::fs;

use nnue_train::Checkpoint;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use safetensors::SafeTensors;
use tempfile::tempdir;

use crate::support::training::{assert_same_bytes, assert_same_runs, assert_same_weights, create_command, train};
use crate::support::{get_stderr, get_stdout};

fn find_offset(bytes: &[u8], text: &str) -> usize {
    bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap()
}

/// Turns a file into one of version 1, whose bytes a test can change.
pub(crate) fn remove_checksums(bytes: &mut [u8]) {
    for (old, new) in [(r#""version":"2""#, r#""version":"1""#), (r#""checksum""#, r#""disabled""#)] {
        let offset = find_offset(bytes, old);
        bytes[offset..][..new.len()].copy_from_slice(new.as_bytes());
    }
}

#[test]
fn corruption_is_rejected_and_the_newest_intact_checkpoint_is_reported() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    for run in ["a", "b"] {
        get_stdout(&mut train(
            directory,
            &format!("--out {run} --inputs 768 --l1 16 --max-epochs 5 --network-save-period 2"),
        ));
    }
    let (path, newest) = (directory.join("b/last.safetensors"), "b/checkpoints/stage-0-epoch-0003.safetensors");
    let intact = fs::read(&path).unwrap();
    let assert_rejected = |bytes: &[u8], line: &str, expected: &str| {
        fs::write(&path, bytes).unwrap();
        let error = get_stderr(&mut create_command(directory, line), 1);
        assert!(error.contains(&format!("newest intact checkpoint is {expected}")), "{error}");
        error
    };
    let flip_bit = |offset: usize, bit: u8| {
        let mut bytes = intact.clone();
        bytes[offset] ^= 1 << bit;
        bytes
    };
    let data_start = 8 + u64::from_le_bytes(*intact.first_chunk().unwrap()) as usize;
    let mut zeroed = intact.clone();
    zeroed[data_start + 1000..][..32 << 10].fill(0);
    for bytes in [zeroed, flip_bit(find_offset(&intact, "lr = 0.001") + 9, 1)] {
        for line in ["train --resume b", "serialize b/last.safetensors net.bin"] {
            assert!(assert_rejected(&bytes, line, newest).contains("checksum"));
        }
    }
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for range in [0..data_start, data_start..intact.len()] {
        for _ in 0..40 {
            let bytes = flip_bit(random.random_range(range.clone()), random.random_range(0..8));
            assert_rejected(&bytes, "train --resume b", newest);
        }
    }

    // Corrupt optimizer tensors do not affect the weights, and a corrupt candidate is skipped.
    let (damaged, older) = (flip_bit(intact.len() - 1, 0), "b/checkpoints/stage-0-epoch-0001.safetensors");
    fs::write(directory.join(newest), &damaged).unwrap();
    assert_rejected(&damaged, "train --resume b", older);
    get_stdout(&mut create_command(directory, "serialize b/last.safetensors net.bin"));
    assert_same_bytes(directory, "a/last.bin", "net.bin");
    get_stdout(&mut create_command(directory, &format!("train --resume-from-checkpoint {older} --out b")));
    assert_same_runs(directory, "a", "b");
}

#[test]
fn the_checksums_are_as_documented() {
    let directory = tempdir().unwrap();
    // Several threads verify these 46 MB of weights.
    get_stdout(&mut train(directory.path(), "--out . --arch sfnnv5 --l1 512 --max-epochs 0 --optimizer-name adamw"));
    let path = directory.path().join("last.safetensors");
    Checkpoint::open(&path).unwrap();
    let mut bytes = fs::read(path).unwrap();
    let (header_length, header) = SafeTensors::read_metadata(&bytes).unwrap();
    let digits_offset = find_offset(&bytes, r#""checksum":""#) + 12;
    bytes[digits_offset..][..8].fill(b'0');
    let (weights, optimizer) = bytes.split_at(8 + header_length + header.data_len() / 3);
    for (key, part) in [("checksum", weights), ("optimizer_checksum", optimizer)] {
        assert_eq!(header.metadata().as_ref().unwrap()[key], format!("{:08x}", crc32c::crc32c(part)));
    }
}

#[test]
fn only_the_buffers_that_the_optimizer_uses_are_stored() {
    for (flags, expected) in [
        ("adamw", "momentum variance"),
        ("schedulefree", "momentum variance weights"),
        ("ranger21", "averaged even_momentum momentum variance"),
        ("rangerlite", "even_momentum momentum variance weights"),
        ("rangerlite --no-pnm-active --lookahead-steps 0", "momentum variance"),
    ] {
        let directory = tempdir().unwrap();
        get_stdout(&mut train(directory.path(), &format!("--out . --inputs 768 --optimizer-name {flags}")));
        let bytes = fs::read(directory.path().join("last.safetensors")).unwrap();
        let tensors = SafeTensors::deserialize(&bytes).unwrap();
        let names = tensors.names().into_iter();
        let buffers: BTreeSet<_> =
            names.filter_map(|name| name.strip_prefix("optimizer.")?.split('.').next()).collect();
        assert_eq!(Vec::from_iter(buffers).join(" "), expected, "{flags}");
    }
}

#[test]
fn lookahead_that_is_switched_on_starts_from_the_current_weights() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--out a --lr 0.03 --lookahead-steps 0 --no-pnm-active"));
    let line = "train --resume-from-checkpoint a/last.safetensors --out b --lookahead-steps 5 --pnm-active";
    get_stdout(&mut create_command(directory, line));
    assert_same_weights(directory, "a/last.nnue", "b/last.nnue");
}
