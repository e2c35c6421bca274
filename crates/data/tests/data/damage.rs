//! The loader on damage that opening a file does not find.

use std::fs;
use std::path::Path;

use nnue_data::{DataPosition, Dataset, Entry, Error, FormatError, Loader};

use crate::support::{copy_entries, encode, encode_binpack, generate_numbered_games, unfiltered_options};

const BATCH: usize = 100_000;

fn start(directory: &Path, position: Option<&DataPosition>) -> Loader<Vec<Entry>> {
    let dataset = Dataset::open([format!("{}:max-damage=0", directory.display())]).unwrap();
    Loader::start(&dataset, &unfiltered_options(BATCH), position, copy_entries).unwrap()
}

#[test]
fn damage_in_the_middle_is_located_after_every_batch_before_it() {
    let chunk = encode_binpack(&generate_numbered_games(0..500, 60));
    let (valid, damage_offset) = (chunk.repeat(60), 45 * chunk.len());
    let [repaired, damaged] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for directory in [&repaired, &damaged] {
        fs::write(directory.path().join("a.binpack"), chunk.repeat(20)).unwrap();
    }
    fs::write(repaired.path().join("b.binpack"), &valid).unwrap();

    // A chunk's header is read when its round is planned, and a chain on another thread.
    for offset in [damage_offset, damage_offset + 8] {
        let (path, mut bytes) = (damaged.path().join("b.binpack"), valid.clone());
        bytes[offset..offset + 8].fill(0xFF);
        fs::write(&path, bytes).unwrap();
        let [mut loader, mut uninterrupted] = [&damaged, &repaired].map(|directory| {
            let dataset = Dataset::open([directory.path()]).unwrap();
            let position = DataPosition::start_in_file_order(&dataset).unwrap();
            start(directory.path(), Some(&position))
        });
        let mut delivered = 0;
        let error = loop {
            match loader.next_batch() {
                Ok(batch) => assert!(batch == uninterrupted.next_batch().unwrap()),
                Err(error) => break error.to_string(),
            }
            delivered += BATCH as u64;
        };
        let located = format!("{}, offset {offset}: ", path.display());
        assert!(error.starts_with(&located), "{error}");
        assert!(matches!(loader.next_batch(), Err(Error::Stopped)));

        // Too little is left of the valid rounds for one more batch.
        assert!(delivered > 0 && loader.filter_counts().kept() - delivered < BATCH as u64);
        let mut resumed = start(repaired.path(), Some(&loader.position()));
        assert!(resumed.next_batch().unwrap() == uninterrupted.next_batch().unwrap());
    }
}

#[test]
fn damage_to_a_compressed_file_is_located_too() {
    let entries = generate_numbered_games(0..100, 60);
    let stream_bytes = encode("a.bf", &entries).0.len() as u64;
    for name in ["a.bf.gz", "a.bf.zst"] {
        let chunk = encode(name, &entries).0;
        let mut bytes = chunk.repeat(40);
        bytes[30 * chunk.len()] ^= 0xFF;
        let dataset = Dataset::from_bytes(name, bytes).unwrap();
        let mut loader = Loader::start(&dataset, &unfiltered_options(BATCH), None, copy_entries).unwrap();
        let error = (0..9).find_map(|_| loader.next_batch().err()).unwrap();
        let Error::Damaged { offset, damage, .. } = &error else {
            panic!("{error}");
        };
        assert!(matches!(**damage, FormatError::Compressed(_)), "{error}");
        assert!((28 * stream_bytes..=30 * stream_bytes).contains(offset));
        assert!(error.to_string().starts_with(name), "{error}");
    }
}

#[test]
fn an_out_of_range_saved_position_is_rejected() {
    for (name, offset) in [("a.bf", "chunk"), ("a.vf.zst", "next")] {
        let dataset = Dataset::from_bytes(name, encode(name, &generate_numbered_games(0..9, 9)).0).unwrap();
        let start = |position| Loader::start(&dataset, &unfiltered_options(1), position, copy_entries);
        let mut saved = serde_json::to_value(start(None).unwrap().position()).unwrap();
        saved["round"]["files"][0][offset] = u64::MAX.into();
        let saved = serde_json::from_value(saved).unwrap();
        assert!(matches!(start(Some(&saved)), Err(Error::DatasetMismatch { .. })));
    }
}
