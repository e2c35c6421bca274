//! Validation excludes training positions, and can be interrupted.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use nnue_data::{Dataset, Entry, Filters, Loader, LoaderOptions, Split};
use nnue_train::ValidationData;
use tempfile::tempdir;

use crate::support::training::{SAMPLE, assert_same_bytes, read_metrics, read_sample, train_headerless, write_entries};
use crate::support::{get_stderr, get_stdout};

fn parse_position_count(log: &str) -> usize {
    let count = log.split_once("Validation on ").expect(log).1.split(' ').next();
    count.unwrap().replace(',', "").parse().unwrap()
}

/// The held-out entries whose position no training game has.
fn count_unseen_entries(path: &Path, fraction: f64) -> usize {
    let read_hashes = |split| {
        let options = LoaderOptions { split, batch_size: 1 << 22, filters: Filters::NONE, ..LoaderOptions::default() };
        let hash =
            |entries: &[Entry], hashes: &mut Vec<u64>| hashes.extend(entries.iter().map(Entry::compute_position_hash));
        let (ranks, dataset) = (nnue_ranks::Ranks::single_process(), Dataset::open([path]).unwrap());
        let mut loader = Loader::start_single_pass(&ranks, &dataset, &options, None, hash).unwrap();
        loader.next_batch().unwrap().clone()
    };
    let trained: HashSet<_> = read_hashes(Split::Training(fraction)).into_iter().collect();
    read_hashes(Split::Validation(fraction)).iter().filter(|hash| !trained.contains(hash)).count()
}

#[test]
fn no_position_of_the_training_games_is_validated_on() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let entries = read_sample(0..20_000);
    write_entries(&directory.join("twice.binpack"), &entries.repeat(2));
    write_entries(&directory.join("twice.bf"), &entries.repeat(2));
    let mut command =
        crate::support::training::create_command(directory, "data shuffle twice.binpack shuffled.binpack --seed 1");
    get_stdout(&mut command);
    for name in ["twice.binpack", "twice.bf", "shuffled.binpack"] {
        let log =
            get_stderr(&mut train_headerless(directory, &format!("{name} --no-filters --validation-split 0.2")), 0);
        let count = parse_position_count(&log);
        assert_eq!(count, count_unseen_entries(&directory.join(name), 0.2), "{name}");
        assert!((3000..11_000).contains(&count), "{name}: {count}");
        assert_eq!(log.contains("optimistic"), name == "shuffled.binpack", "{log}");
    }
}

#[test]
fn a_tiny_split_is_read_once_and_counted() {
    let directory = tempdir().unwrap();
    let flags = format!("{SAMPLE} --out run --no-filters --max-epochs 2 --validation-split 0.0005");
    let log = get_stderr(&mut train_headerless(directory.path(), &flags), 0);
    assert_eq!(parse_position_count(&log), count_unseen_entries(SAMPLE.as_ref(), 0.0005));
    assert!(read_metrics(&directory.path().join("run")).iter().all(|line| line.val_loss.is_some()));
    let error = get_stderr(&mut train_headerless(directory.path(), &format!("{SAMPLE} --validation-split 1e-9")), 1);
    assert!(error.contains("no games for validation"), "{error}");
}

#[test]
fn validation_files_are_excluded_from_training_or_labeled() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    fs::create_dir_all(directory.join("data/held")).unwrap();
    write_entries(&directory.join("data/a.binpack"), &read_sample(0..5000));
    write_entries(&directory.join("data/held/b.binpack"), &read_sample(5000..7000));
    let run = |name: &str, flags: &str| {
        let log = get_stderr(&mut train_headerless(directory, &format!("--out {name} {flags}")), 0);
        (log, read_metrics(&directory.join(name))[0].val_data)
    };
    run("apart", "data/a.binpack");
    let (log, label) = run("nested", "data --validation-datasets data/held");
    assert!(log.contains("b.binpack: excluded from training"), "{log}");
    assert_eq!(label, Some(ValidationData::Files));
    assert_same_bytes(directory, "apart/last.bin", "nested/last.bin");

    fs::copy(directory.join("data/a.binpack"), directory.join("copy.binpack")).unwrap();
    assert_eq!(run("same", "data/a.binpack --validation-datasets copy.binpack").1, Some(ValidationData::Training));

    fs::write(directory.join("r.toml"), "[[stage]]\n[[stage]]\nvalidation-split = 0.2\n").unwrap();
    let (log, _) = run("later", "data --config r.toml");
    assert!(log.contains("stage 0 trains on validation data of stage 1"), "{log}");
}

#[test]
fn a_long_validation_follows_a_save_and_can_be_interrupted() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use nnue_sparse_kernels::Reference;
    use nnue_train::{Checkpoint, Plan, Recipe, RunFolder, StopReason};

    let directory = tempdir().unwrap();
    let directory = directory.path();
    // A thousand passes over the sample, which no machine validates within the grace period.
    let recipe = format!(
        "data = '{SAMPLE}'\ninputs = '768'\nl1 = 8\nbatch-size = 64\nepoch-size = 64\nmax-epochs = 2\n\
         validation-size = 1e12\nvalidation-datasets = {:?}",
        vec![SAMPLE; 1000]
    );
    let recipe = Recipe::default().with_toml(&recipe, directory).unwrap();
    let (run, stop) = (RunFolder::at(&directory.join("run"), None).unwrap(), Arc::new(AtomicBool::new(false)));
    let plan = Plan::new(recipe, None, None).unwrap().with_stop_flag(stop.clone());
    let result = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !run.last_checkpoint().exists() && !stop.load(Ordering::SeqCst) {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            stop.store(true, Ordering::SeqCst);
        });
        let result = plan.run(&run, &mut |topology, _| Ok(Box::new(Reference::new(topology)?)), &mut |_| {});
        stop.store(true, Ordering::SeqCst);
        result
    });
    assert_eq!(result.unwrap().stop_reason, StopReason::Interrupted);
    let state = Checkpoint::open(&run.last_checkpoint()).unwrap().state().cloned().unwrap();
    assert_eq!((state.steps, state.epochs), (1, 0));
    drop(run);

    // The epoch is validated on resuming, and takes no further step.
    let line =
        "train --resume-from-checkpoint run/last.safetensors --out run --validation-size 64 --validation-split 0";
    get_stdout(&mut crate::support::training::create_command(directory, line));
    let lines = read_metrics(&directory.join("run"));
    assert_eq!(Vec::from_iter(lines.iter().map(|line| (line.step, line.val_loss.is_some()))), [(1, true), (2, true)]);
}
