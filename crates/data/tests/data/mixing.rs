//! The loader on formats other than binpack.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use nnue_data::{Dataset, Entry, Error, Filters, Loader, LoaderOptions, Split};

use crate::support::{copy_entries, encode, generate_numbered_games, load_first_batch, unfiltered_options};

/// Writes copies of 200 games, with scores from `1000 * index`.
fn write(directory: &Path, name: &str, index: i16, copies: usize) {
    let games = generate_numbered_games(1000 * index..1000 * index + 200, 60);
    fs::write(directory.join(name), encode(name, &games).0.repeat(copies)).unwrap();
}

fn create_dataset(name: &str, entries: &[Entry]) -> Dataset {
    Dataset::from_bytes(name, encode(name, entries).0).unwrap()
}

#[test]
fn a_mix_depends_on_neither_threads_nor_interruptions() {
    let directory = tempfile::tempdir().unwrap();
    let files = [("a.vf", 60), ("b.bf.zst", 8), ("c.binpack.gz", 40), ("d.plain.zst", 2), ("e.txt", 2), ("f.bin", 3)];
    (0..).zip(files).for_each(|(index, (name, copies))| write(directory.path(), name, index, copies));
    fs::write(directory.path().join("g.pgn"), crate::text::PGN.repeat(900)).unwrap();
    // The numbered scores have one sign for both sides, so their point of view must be stated.
    let paths = files.iter().map(|&(name, _)| name.replace(".txt", ".txt:score-pov=white"));
    let dataset = Dataset::open(paths.chain(["g.pgn".to_owned()]).map(|name| directory.path().join(name))).unwrap();
    let start = |threads: usize, position: Option<&_>| {
        let threads = threads.try_into().unwrap();
        let options = LoaderOptions { threads, ..unfiltered_options(700_000) };
        Loader::start(&dataset, &options, position, copy_entries).unwrap()
    };
    let (mut uninterrupted, mut saved) = (start(1, None), None);
    for threads in [3, 2, 1, 4] {
        let mut resumed = start(threads, saved.as_ref());
        assert!(resumed.next_batch().unwrap() == uninterrupted.next_batch().unwrap());
        saved = Some(resumed.position());
    }
}

#[test]
fn batch_fractions_follow_sizes_and_weights_in_every_format() {
    let directory = tempfile::tempdir().unwrap();
    let names = ["a.binpack", "b.bf", "c.vf.zst", "d.bin"];
    (0..).zip(names).for_each(|(index, name)| write(directory.path(), name, index, 10));
    fs::rename(directory.path().join("b.bf"), directory.path().join("b.bin")).unwrap();
    let paths = ["a.binpack", "b.bin:bulletformat:4", "c.vf.zst:2.5", "d.bin:0.5"];
    let dataset = Dataset::open(paths.map(|path| directory.path().join(path))).unwrap();
    let batch = load_first_batch(&dataset, &unfiltered_options(50_000)).unwrap();
    for (index, weight) in (0..).zip([1.0, 4.0, 2.5, 0.5]) {
        let count = batch.iter().filter(|entry| entry.score / 1000 == index).count();
        assert!((count as f64 / 50_000.0 - weight / 8.0).abs() < 0.015, "{index}: {count}");
    }
    for weight in ["0", "-1", "nan"] {
        let opened = Dataset::open([directory.path().join(format!("d.bin:{weight}"))]);
        assert!(matches!(opened, Err(Error::Option { .. })));
    }
}

#[test]
fn a_pass_has_every_entry_and_a_split_keeps_games_whole() {
    let entries = generate_numbered_games(0..900, 100);
    for name in ["a.vf", "a.bf", "a.bin", "a.plain", "a.txt", "a.bf.zst"] {
        let dataset = create_dataset(name, &entries);
        let games = |split| {
            let options = LoaderOptions { split, ..unfiltered_options(entries.len()) };
            let batch = load_first_batch(&dataset, &options).unwrap();
            batch.iter().map(|entry| entry.score).collect::<HashSet<_>>()
        };
        let (training, validation) = (games(Split::Training(0.2)), games(Split::Validation(0.2)));
        assert!(training.is_disjoint(&validation), "{name}");
        assert!((120..230).contains(&validation.len()), "{name}: {}", validation.len());
        assert_eq!(games(Split::All).len(), 900);
    }
}

#[test]
fn ply_filters_are_skipped_for_formats_without_plies() {
    let entries = generate_numbered_games(0..100, 10);
    let filters = Filters {
        filtered: false,
        pc_filtered: Some(false),
        early_fen_skipping: 50,
        min_ply: 16,
        ..Filters::default()
    };
    for name in ["a.bf", "a.txt"] {
        let dataset = create_dataset(name, &entries);
        let counts = dataset.read_all(Some(&filters), 0, |_, _| Ok::<_, Error>(())).unwrap();
        assert_eq!(counts.kept(), 1000);
        assert!(dataset.get_filter_warnings(&filters)[0].contains("min ply"));
        assert!(dataset.get_filter_warnings(&Filters::NONE).is_empty());
    }
    assert!(create_dataset("a.vf", &entries).get_filter_warnings(&filters).is_empty());
    let list = load_first_batch(&create_dataset("a.epd", &entries), &unfiltered_options(1));
    assert!(matches!(list, Err(Error::Unlabeled { .. })));
}

#[test]
fn shares_are_fractions_of_the_kept_entries_and_other_files_get_the_rest() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path();
    fs::create_dir(path.join("group")).unwrap();
    let files = [("a.binpack", 1), ("group/b.bf", 2), ("group/c.vf", 6), ("d.bin", 2), ("e.vf", 2)];
    (0..).zip(files).for_each(|(index, (name, copies))| write(path, name, index, copies));
    let open = |arguments: &[&str]| Dataset::open(arguments.iter().map(|argument| path.join(argument)));
    let dataset = open(&["a.binpack:share=0.3:min-ply=30", "group:share=0.4", "d.bin", "e.vf:2"]).unwrap();

    let mut converted = Vec::new();
    let collect = |entries: &[Entry], _| {
        converted.extend_from_slice(entries);
        Ok::<_, Error>(())
    };
    dataset.read_weighted(None, 0, collect).unwrap();
    let batch = load_first_batch(&dataset, &unfiltered_options(200_000)).unwrap();
    let surveys = dataset.survey(&Filters::NONE).unwrap();
    for (index, expected) in (0..).zip([0.3, 0.1, 0.3, 0.1, 0.2]) {
        assert!((surveys[index as usize].batch_fraction - expected).abs() < 0.005, "{surveys:?}");
        for (entries, tolerance) in [(&batch, 0.01), (&converted, 0.06)] {
            let count = entries.iter().filter(|entry| entry.score / 1000 == index).count();
            assert!((count as f64 / entries.len() as f64 - expected).abs() < tolerance, "{index}: {count}");
        }
    }
    for invalid in
        [&["a.binpack:share=0.6", "d.bin:share=0.6"][..], &["a.binpack:share=1", "d.bin"], &["d.bin:2:share=1"]]
    {
        assert!(open(invalid).err().unwrap().to_string().contains("share"), "{invalid:?}");
    }
}

#[test]
fn interleaving_keeps_games_whole_and_in_order_and_spreads_each_file_evenly() {
    let directory = tempfile::tempdir().unwrap();
    let files = [("a.binpack", 8), ("b.bin", 4), ("c.vf.zst", 1)];
    (0..).zip(files).for_each(|(index, (name, copies))| write(directory.path(), name, index, copies));
    let dataset = Dataset::open(files.map(|(name, _)| directory.path().join(name))).unwrap();
    let interleave = |filters: Option<&Filters>, seed| {
        let (mut output, mut byte_count) = (Vec::new(), 0);
        let collect = |entries: &[Entry], bytes| {
            output.extend_from_slice(entries);
            byte_count += bytes;
            Ok::<_, Error>(())
        };
        let counts = dataset.read_interleaved(filters, seed, collect).unwrap();
        assert_eq!(byte_count, dataset.size());
        (output, counts)
    };
    let (output, _) = interleave(None, 1);
    let concatenated: Vec<_> = dataset.entries().map(Result::unwrap).collect();
    let mut by_file = output.clone();
    by_file.sort_by_key(|entry| entry.score / 1000);
    assert!(by_file == concatenated);
    assert_eq!(output.chunk_by(|a, b| a.score == b.score && a.ply + 1 == b.ply).count(), 13 * 200);
    for part in output.chunks(output.len().div_ceil(10)) {
        for (index, (_, copies)) in (0..).zip(files) {
            let fraction = part.iter().filter(|entry| entry.score / 1000 == index).count() as f64 / part.len() as f64;
            assert!((fraction - copies as f64 / 13.0).abs() < 0.02, "{index}: {fraction}");
        }
    }
    assert!(interleave(None, 1).0 == output && interleave(None, 2).0 != output);

    let (filtered, counts) = interleave(Some(&Filters { min_ply: 20, ..Filters::NONE }), 1);
    let expected_count = concatenated.iter().filter(|entry| entry.ply >= 20).count();
    assert_eq!(
        [counts.seen(), counts.kept(), filtered.len() as u64],
        [output.len(), expected_count, expected_count].map(|count| count as u64)
    );
}
