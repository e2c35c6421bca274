//! Skipping damage in the binary formats and in text.

use nnue_data::{Dataset, Entry};

use crate::support::{decode, decode_error, decode_with_warnings, encode, generate_numbered_games};

const ZEROED_BYTES: usize = 4096;

/// The number of entries of `original` that are missing from `recovered`, which has no others.
fn count_lost_entries(original: &[Entry], recovered: &[Entry]) -> usize {
    let mut remaining = original.iter();
    let is_subsequence = recovered.iter().all(|entry| remaining.any(|other| other == entry));
    assert!(is_subsequence, "an entry was made up");
    original.len() - recovered.len()
}

#[test]
fn a_zeroed_block_skips_only_adjacent_entries() {
    let games = generate_numbered_games(-100..100, 60);
    for name in ["a.binpack", "a.vf", "a.bf", "a.bin", "a.marlin", "a.plain", "a.txt"] {
        let chunk = encode(name, &games).0;
        let valid = chunk.repeat(3);
        let original = decode(name, &valid).unwrap();
        let max_lost_count = 2 * (ZEROED_BYTES * games.len() / chunk.len() + 60);
        // The first block covers the header of a binpack chunk.
        for start in [chunk.len() - 1000, chunk.len() + 5001, chunk.len() + 9002] {
            let mut bytes = valid.clone();
            bytes[start..][..ZEROED_BYTES].fill(0);
            let (entries, warnings) = decode_with_warnings(&format!("{name}:max-damage=0.5"), bytes);
            let lost_count = count_lost_entries(&original, &entries);
            assert!((1..max_lost_count).contains(&lost_count), "{name}: {lost_count}");
            assert!(warnings.starts_with(&format!("{name}: skipped ")), "{warnings}");
        }
    }
}

#[test]
fn a_damaged_header_is_skipped_in_a_compressed_binpack_too() {
    let games = generate_numbered_games(1..50, 40);
    let chunk = encode("a.binpack", &games).0;
    let mut bytes = chunk.repeat(9);
    bytes[chunk.len()] = b'X';
    let compressed = zstd::encode_all(&bytes[..], 1).unwrap();
    for (name, bytes) in [("a.binpack", bytes), ("a.binpack.zst", compressed)] {
        let (entries, warnings) = decode_with_warnings(name, bytes);
        assert_eq!(entries.len(), 9 * games.len());
        let expected = format!("(8 bytes)\n  offset {}: expected a chunk", chunk.len());
        assert!(warnings.contains(&expected), "{warnings}");
    }
}

#[test]
fn over_a_thousandth_of_a_file_is_an_error_unless_a_setting_allows_it() {
    let record = encode("a.bf", &generate_numbered_games(1..2, 1)).0;
    let damage = |count: usize| {
        let mut bytes = record.repeat(2000);
        bytes[3200..][..32 * count].fill(0);
        bytes
    };
    // The record before the damage is skipped too.
    assert_eq!(decode("a.bf", damage(1)).unwrap().len(), 1998);
    let message = decode_error("a.bf", damage(2));
    assert!(message.starts_with("a.bf, offset 3200: "), "{message}");
    assert!(message.contains("0.1%") && message.contains(":max-damage="), "{message}");
    assert_eq!(decode("a.bf:max-damage=0.002", damage(2)).unwrap().len(), 1997);
}

#[test]
fn damage_is_counted_and_reported_once_over_many_passes() {
    let mut bytes = encode("a.bf", &generate_numbered_games(1..2, 1)).0.repeat(2000);
    bytes[3200..][..32].fill(0);
    let dataset = Dataset::from_bytes("a.bf", bytes).unwrap();
    for pass in 0..4 {
        assert_eq!(dataset.entries().map(Result::unwrap).count(), 1998);
        assert_eq!(dataset.take_warnings().len(), usize::from(pass == 0));
    }
}

#[test]
fn a_truncated_file_is_read_with_explicit_max_damage() {
    let games = generate_numbered_games(1..50, 40);
    for name in ["a.binpack", "a.vf", "a.bin", "a.plain"] {
        let mut bytes = encode(name, &games).0;
        let original = decode(name, &bytes).unwrap();
        bytes.truncate(bytes.len() - 6);
        assert!(decode_error(name, &bytes).contains("cut off"));
        let (entries, warnings) = decode_with_warnings(&format!("{name}:max-damage=0.1"), bytes);
        assert!((1..=40).contains(&count_lost_entries(&original, &entries)), "{name}");
        assert!(warnings.contains("skipped"), "{warnings}");
    }
}

#[test]
fn viriformat_extension_records_are_skipped_in_every_chunk() {
    let games = generate_numbered_games(1..50, 40);
    let chunk = encode("a.vf", &games).0;
    let make_extension = |payload: &[u8]| {
        let length = (payload.len() as u16).to_le_bytes();
        [&[0; 8][..], &[7, 0], &length, payload, &[0; 4]].concat()
    };
    let [empty, odd] = [make_extension(&[]), make_extension(&[0; 4001])];
    let bytes = [&odd[..], &chunk, &empty, &odd].concat().repeat(50);
    let expected = decode("a.vf", chunk).unwrap().repeat(50);
    assert!(decode("a.vf:max-damage=0", bytes).unwrap() == expected);
}
