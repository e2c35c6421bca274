//! The description of a file, and the settings that state it.

use std::fs;

use nnue_data::{Dataset, Entry, Error, Loss, NO_SCORE, Outcome, ScoreUnit};

use crate::support::{decode, decode_error, encode, generate_numbered_games, generate_varied_games};

#[test]
fn rescaling_changes_only_evaluations_of_a_known_unit() {
    let scores = [100, -33, 30_000, 31_995, NO_SCORE];
    let games = generate_numbered_games(0..1, 5).into_iter().zip(scores);
    let games: Vec<_> = games.map(|(entry, score)| Entry { score, ..entry }).collect();
    for (name, unit, expected) in [
        ("a.bin", ScoreUnit::Internal, scores),
        ("a.bin:unit=cp", ScoreUnit::CENTIPAWNS, [208, -69, 31_000, 31_995, NO_SCORE]),
        ("a.bin:pawn-value=416", ScoreUnit::PawnValue(416.0), [50, -17, 15_000, 31_995, NO_SCORE]),
    ] {
        let dataset = Dataset::from_bytes(name, encode("a.bin", &games).0).unwrap();
        assert_eq!(dataset.files().next().unwrap().description.score_unit, unit);
        let rescaled = dataset.with_pawn_value(208.0);
        let actual: Vec<_> = rescaled.entries().map(|entry| entry.unwrap().score).collect();
        assert_eq!(actual, expected, "{name}");
    }
}

#[test]
fn a_stated_point_of_view_negates_the_labels_of_black() {
    let bytes = encode("a.binpack", &generate_numbered_games(7..8, 2)).0;
    let entries = decode("a.binpack:score-pov=white:result_pov=White", bytes).unwrap();
    let labels: Vec<_> = entries.iter().map(|entry| (entry.score, entry.result)).collect();
    assert_eq!(labels, [(7, Outcome::Win), (-7, Outcome::Win)]);
}

#[test]
fn a_missing_result_is_kept_where_the_format_can_and_counted_elsewhere() {
    let bytes = encode("a.binpack", &generate_varied_games(1)).0;
    let entries = decode("a.binpack:results=no", &bytes).unwrap();
    assert!(entries.iter().all(|entry| entry.result == Outcome::Unknown));
    for name in ["a.binpack", "a.bin", "a.plain"] {
        assert!(decode(name, encode(name, &entries).0).unwrap() == entries, "{name}");
    }
    assert_eq!(encode("a.binpack", &entries).0.len(), bytes.len());
    for name in ["a.vf", "a.bf", "a.txt", "a.marlin"] {
        let (bytes, losses) = encode(name, &entries);
        assert_eq!(losses.of(Loss::NoResult), entries.len() as u64, "{name}");
        assert!(decode(name, bytes).unwrap().iter().all(|entry| entry.result == Outcome::Draw));
    }
}

#[test]
fn a_bad_setting_is_named_with_what_is_expected() {
    let bytes = encode("a.bf", &generate_varied_games(1)).0;
    for (settings, expected) in [
        ("pov=white", "expected one of the keys"),
        ("score-pov=black", "expected white or mover"),
        ("score-pov=white", "does not record the side to move"),
        ("pawn-value=0", "a number from 1 to 10000"),
        ("max-damage=nan", "a number from 0 to 1"),
        ("unit=cp:pawn-value=208", "only once"),
        ("compression=rar", "gzip, zstd, bzip2, xz or none"),
    ] {
        let message = decode_error(&format!("a.bf:{settings}"), &bytes);
        assert!(message.starts_with("a.bf, setting") && message.contains(expected), "{message}");
    }
}

#[test]
fn a_weight_below_one_keeps_that_fraction_of_whole_games() {
    let bytes = encode("a.bin", &generate_numbered_games(0..2000, 4)).0;
    let count_kept = |name| {
        let (dataset, mut count) = (Dataset::from_bytes(name, bytes.clone())?, 0);
        dataset.read_weighted(None, 1, |entries, _| {
            assert!(entries.chunks(4).all(|game| game[0].score == game[3].score));
            count += entries.len();
            Ok::<_, Error>(())
        })?;
        Ok::<_, Error>(count)
    };
    assert!((640..960).contains(&count_kept("a.bin:0.1").unwrap()));
    assert!(count_kept("a.bin:2").unwrap_err().to_string().contains("at most 1"));
}

#[test]
fn a_directory_gives_its_data_and_names_what_was_skipped() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    };
    let games = generate_varied_games(1);
    for name in ["a.binpack.xz", "b.vf.bz2", "c.txt"] {
        write(name, &encode(name, &games).0);
    }
    for name in ["README.txt", "notes.md", "losses.csv", ".hidden.bin"] {
        write(name, b"Games of 1 to 9 plies, for a test\n");
    }
    for name in ["config.toml", "metrics.jsonl", "last.bin"] {
        write(&format!("runs/001/{name}"), b"not data");
    }
    let dataset = Dataset::open([directory.path()]).unwrap();
    assert_eq!(dataset.entries().map(Result::unwrap).count(), 3 * games.len());
    let warnings = dataset.take_warnings().join("\n");
    for name in ["README.txt", "notes.md", "losses.csv", "001"] {
        assert!(warnings.contains(name), "{warnings}");
    }
    assert!(!warnings.contains(".hidden"), "{warnings}");

    write("d.txt", &[b"a bad first line\n", &encode("d.txt", &games).0[..]].concat());
    let message = Dataset::open([directory.path()]).err().unwrap().to_string();
    assert!(message.contains("d.txt, line 1"), "{message}");
}
