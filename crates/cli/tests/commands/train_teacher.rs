//! `train --teacher`, and the starting loss of a fine-tune.

use std::fs;
use std::path::Path;

use nnue_data::{Dataset, Entry};
use tempfile::{TempDir, tempdir};

use crate::support::training::{
    assert_same_bytes, assert_same_runs, create_command, read_metrics, read_sample, run_until_stopped,
    train_headerless, write_entries,
};
use crate::support::{get_stderr, get_stdout, save_net, synthetic_net};

/// With `games.bin`, the teacher `net.nnue`, and its scores in `taught.bin`. The records of that format have a fixed
/// size, so that the loader reads both files in the same order.
fn create_fixture() -> TempDir {
    let directory = tempdir().unwrap();
    write_entries(&directory.path().join("games.bin"), &read_sample(0..4000));
    save_net(&synthetic_net("sfnnv5,l1=32", 1), directory.path());
    get_stdout(&mut create_command(
        directory.path(),
        "data relabel games.bin taught.bin --net net.nnue --keep unscored",
    ));
    directory
}

fn list_losses(run: &Path) -> Vec<(f64, Option<f64>)> {
    read_metrics(run).iter().map(|line| (line.train_loss, line.val_loss)).collect()
}

#[test]
fn a_teacher_equals_relabeled_data() {
    let directory = create_fixture();
    let directory = directory.path();
    let run = |name: &str, flags: &str| {
        let common = "--no-filters --quiet-filtered --lambda 0.7 --validation-split 0.2 --max-epochs 2";
        get_stderr(&mut train_headerless(directory, &format!("{flags} {common} --out {name}")), 0)
    };
    let assert_same_training = |first: &str, second: &str| {
        assert_same_bytes(directory, &format!("{first}/last.bin"), &format!("{second}/last.bin"));
        assert_eq!(list_losses(&directory.join(first)), list_losses(&directory.join(second)));
    };
    let log = run("taught", "games.bin --teacher net.nnue");
    assert!(log.contains("a pawn is 361 by default for its architecture and pawn-value is 100"), "{log}");
    run("relabeled", "taught.bin");
    assert_same_training("taught", "relabeled");

    let log = run("converted", "games.bin --teacher net.nnue --teacher-pawn-value 250");
    assert!(!log.contains("not rescaled"), "{log}");
    run("rescaled", "taught.bin:pawn-value=250");
    assert_same_training("converted", "rescaled");

    run("disabled", "games.bin --teacher net.nnue --teacher-weight 0");
    run("plain", "games.bin");
    assert_same_training("disabled", "plain");
    assert_ne!(list_losses(&directory.join("plain")), list_losses(&directory.join("taught")));

    // Scores that differ from the teacher's by 400 mix to ones that differ by 100.
    let taught: Vec<_> = Dataset::open([directory.join("taught.bin")]).unwrap().entries().map(Result::unwrap).collect();
    for (name, offset) in [("far.bin", 400), ("near.bin", 100)] {
        let shift = |entry: &Entry| match entry.score {
            nnue_data::NO_SCORE => *entry,
            score => Entry { score: score + offset, ..*entry },
        };
        write_entries(&directory.join(name), &Vec::from_iter(taught.iter().map(shift)));
    }
    run("mixed", "far.bin --teacher net.nnue --teacher-weight 0.75");
    run("premixed", "near.bin");
    assert_same_training("mixed", "premixed");
}

#[test]
fn a_taught_run_resumes_exactly_and_detects_a_changed_teacher() {
    let directory = create_fixture();
    let directory = directory.path();
    let start =
        |flags: &str| train_headerless(directory, &format!("games.bin --teacher net.nnue --max-epochs 3 {flags}"));
    get_stdout(&mut start("--out whole --threads 1"));
    run_until_stopped(&mut start("--out parts --threads 3 --max-time 00:00:00:00"));

    let teacher = fs::read(directory.join("net.nnue")).unwrap();
    save_net(&synthetic_net("sfnnv5,l1=32", 2), directory);
    let error = get_stderr(&mut create_command(directory, "train --resume parts"), 2);
    assert!(error.contains("net.nnue has changed"), "{error}");
    let line = "train --resume-from-checkpoint parts/last.safetensors --out branch";
    let log = get_stderr(&mut create_command(directory, line), 0);
    assert!(log.contains("net.nnue has changed since the checkpoint"), "{log}");
    let log = get_stderr(&mut create_command(directory, "validate whole --data games.bin"), 0);
    assert!(log.contains("net.nnue has changed since the run"), "{log}");

    fs::write(directory.join("net.nnue"), teacher).unwrap();
    get_stdout(&mut create_command(directory, "train --resume parts --threads 2"));
    assert_same_runs(directory, "whole", "parts");
}

#[test]
fn invalid_teacher_settings_are_rejected_before_training() {
    let directory = create_fixture();
    for (flags, code, expected) in [
        ("--teacher missing.nnue", 1, "cannot load the teacher: "),
        ("--teacher games.bin", 1, "cannot load the teacher: "),
        ("--teacher-weight 0.5", 2, "need a teacher"),
        ("--teacher net.nnue --teacher-weight 2", 2, "teacher-weight is 2"),
    ] {
        let error = get_stderr(&mut train_headerless(directory.path(), &format!("games.bin --out run {flags}")), code);
        assert!(error.contains(expected) && !error.contains("--config"), "{error}");
        assert!(!directory.path().join("run").exists());
    }
}

#[test]
fn a_fine_tune_reports_its_starting_loss_and_trains_as_without_it() {
    let directory = create_fixture();
    let directory = directory.path();
    let run = |flags: &str| get_stderr(&mut train_headerless(directory, &format!("games.bin {flags}")), 0);
    let log = run("--out base --validation-datasets taught.bin");
    assert!(!log.contains("Starting loss"), "{log}");
    let base_loss = read_metrics(&directory.join("base"))[0].val_loss.unwrap();
    let log = run("--out validated --resume-from-model base --validation-datasets taught.bin");
    assert!(log.contains(&format!("Starting loss {base_loss:.6} on the validation data")), "{log}");

    // With one step in an epoch, the training loss is that of the first batch.
    let log = run("--out single --resume-from-model base --epoch-size 64");
    let first_loss = read_metrics(&directory.join("single"))[0].train_loss;
    assert!(log.contains(&format!("Starting loss {first_loss:.6} on the first training batch")), "{log}");

    // A fine-tune of the initial weights takes the same steps as a run that measures no starting loss.
    run("--out initial --max-epochs 0");
    run("--out batch --resume-from-model initial");
    run("--out files --resume-from-model initial --validation-datasets taught.bin");
    for name in ["batch", "files"] {
        assert_same_bytes(directory, "base/last.bin", &format!("{name}/last.bin"));
        assert_eq!(list_losses(&directory.join(name))[0].0, list_losses(&directory.join("base"))[0].0);
    }
}
