//! `nnue-cli train --dry-run`.

use std::fs;

use tempfile::tempdir;

use crate::support::training::{
    assert_same_bytes, create_command, read_sample, run_json, run_until_stopped, train, train_headerless, write_entries,
};
use crate::support::{get_stderr, get_stdout};

#[test]
fn a_dry_run_predicts_the_run_and_writes_nothing() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    write_entries(&directory.join("a.binpack"), &read_sample(0..3000));
    write_entries(&directory.join("b.bin"), &read_sample(3000..4000));
    let recipe = "data = ['a.binpack', 'b.bin:3']\ninputs = '768'\nl1 = 64\nbatch-size = 500\nepoch-size = 6000\n\
                  no-filters = true\n[[stage]]\nmax-epochs = 2\n[[stage]]\nmax-epochs = 3\nstart-from = 'checkpoint'";
    fs::write(directory.join("recipe.toml"), recipe).unwrap();
    let report = run_json(directory, "train --config recipe.toml --device cpu --dry-run");
    let text = get_stdout(&mut create_command(directory, "train --config recipe.toml --out new/run --dry-run"));
    assert_eq!(directory.read_dir().unwrap().count(), 3);

    assert_eq!([&report["stages"][0]["steps"], &report["stages"][1]["steps"]], [24, 12]);
    assert_eq!(report["recipe"]["stage"][1]["max-epochs"], 3);
    for (file, expected_passes) in [(0, 2.0), (1, 6.0)] {
        let [share, passes] = ["share", "passes"].map(|key| report["stages"][0]["files"][file][key].as_f64().unwrap());
        assert!((share - 0.5).abs() < 0.02 && (passes / expected_passes - 1.0).abs() < 0.05, "{share}, {passes}");
    }

    fs::write(directory.join("resolved.toml"), &text).unwrap();
    run_json(directory, "train --config recipe.toml --out first");
    run_json(directory, "train --config resolved.toml --out second");
    assert!(text.starts_with(&fs::read_to_string(directory.join("first/config.toml")).unwrap()));
    assert_same_bytes(directory, "first/last.bin", "second/last.bin");
    // A checkpoint holds the state and a short header.
    let checkpoint_bytes = directory.join("first/last.safetensors").metadata().unwrap().len();
    let state_bytes = report["stages"][0]["memory"]["state_bytes"].as_u64().unwrap();
    assert!((state_bytes..state_bytes + 10_000).contains(&checkpoint_bytes), "{state_bytes}, {checkpoint_bytes}");
}

#[test]
fn a_dry_run_counts_the_remaining_steps_and_leaves_a_run_in_place() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    run_until_stopped(&mut train(directory, "--inputs 768 --out run --max-time 0 --network-save-period 1"));
    assert_eq!(run_json(directory, "train --resume run --dry-run")["stages"][0]["steps"], 5);
    run_json(directory, "train --resume run");
    assert_eq!(run_json(directory, "train --resume run --dry-run")["stages"][0]["steps"], 0);
    let line = "train --resume-from-checkpoint run/checkpoints/stage-0-epoch-0000.safetensors --out run --dry-run";
    assert_eq!(run_json(directory, line)["stages"][0]["steps"], 3);
    assert!(!directory.join("run/abandoned").exists());
}

#[test]
fn a_dry_run_has_the_errors_and_warnings_of_a_start() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    write_entries(&directory.join("a.binpack"), &read_sample(0..300));
    get_stdout(&mut train_headerless(directory, "a.binpack --out run"));
    fs::create_dir(directory.join("locked")).unwrap();
    let lock = fs::File::create(directory.join("locked/.lock")).unwrap();
    lock.lock().unwrap();
    for (flags, code) in [
        ("missing.binpack", 1),
        ("a.binpack --lr 5", 2),
        ("a.binpack --min-ply 5000", 1),
        ("a.binpack --validation-split 1e-9", 1),
        ("a.binpack --resume-from-model missing.bin", 1),
        ("a.binpack --out run", 1),
        ("a.binpack --out locked", 1),
        ("a.binpack --out a.binpack/run", 1),
        ("a.binpack --resume run --lr 0.5", 2),
    ] {
        let [dry, real] = ["--dry-run", ""].map(|mode| {
            let log = get_stderr(&mut train_headerless(directory, &format!("{flags} {mode}")), code);
            let error = &log[log.find("error: ").unwrap()..];
            // The system's error and the counts of a sample may follow.
            error.split(": ").take(2).collect::<Vec<_>>().join(": ")
        });
        assert_eq!(dry, real, "{flags}");
    }
    for (mode, code) in [("--dry-run", 0), ("--max-time 0", 3)] {
        let log = get_stderr(&mut train_headerless(directory, &format!("a.binpack --max-epochs 1000 {mode}")), code);
        assert!(log.contains(" passes over ") && log.contains("overfit"), "{log}");
    }
}
