//! Runs that are killed or signaled, or that hit disk or data errors.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tempfile::tempdir;

use crate::support::background::BackgroundProcess;
use crate::support::training::{SAMPLE, SCHEDULES, assert_same_runs, create_command, read_saved_state, train};
use crate::support::{get_stderr, get_stdout};

#[test]
fn twenty_kills_change_no_byte() {
    let directory = tempdir().unwrap();
    let (directory, run) = (directory.path(), directory.path().join("killed"));
    // Six segments, and more than one shuffle buffer reads.
    fs::write(directory.join("games.binpack"), fs::read(SAMPLE).unwrap().repeat(3)).unwrap();
    let write_recipe = |epochs: u64| {
        let recipe = format!(
            "data = 'games.binpack'\ninputs = '768'\nl1 = 256\nbatch-size = 256\nepoch-size = 768\n\
             optimizer-name = 'rangerlite'\nlr-schedule = 'step'\nnetwork-save-period = 2\n\
             save-top-k = 2\n[[stage]]\nmax-epochs = 3\n[[stage]]\nmax-epochs = 2\n\
             [[stage]]\nmax-epochs = 2\ndata = ['games.binpack', '{SAMPLE}']\n\
             [[stage]]\nmax-epochs = {epochs}\nswa-start-epoch = 2\n"
        );
        fs::write(directory.join("r.toml"), recipe).unwrap();
    };
    let command = |flags: &str| {
        let line = format!("train --config r.toml {SCHEDULES} --no-wld-filtered {flags}");
        create_command(directory, &line)
    };
    write_recipe(1_000_000);
    let (mut random, mut kills_during_save) = (Xoshiro256PlusPlus::seed_from_u64(1), 0);
    let pending = run.join(".pending.safetensors");
    let mut resumed_stages = std::collections::BTreeSet::new();
    for kill in 0..20 {
        let (before, threads) = (read_saved_state(&run), 1 + kill % 3);
        resumed_stages.extend(before.as_ref().map(|state| state.stage));
        let leftover = pending.metadata().and_then(|file| file.modified()).ok();
        let is_saving = || pending.metadata().and_then(|file| file.modified()).is_ok_and(|t| Some(t) != leftover);
        let mut child = BackgroundProcess::start(&command(&format!("--resume killed --threads {threads}")));
        match kill % 4 {
            0 => child.wait_until(|| run.join("config.toml").exists()),
            1 => child.wait_until(is_saving),
            _ => child.wait_until(|| read_saved_state(&run) != before),
        }
        let max_delay_micros = if kill % 4 == 1 { 500 } else { 20_000 };
        sleep(Duration::from_micros(random.random_range(0..max_delay_micros)));
        drop(child);
        kills_during_save += u32::from(is_saving());
    }
    assert!(resumed_stages.len() > 1, "the kills hit only stages {resumed_stages:?}");
    assert!(kills_during_save >= 2, "only {kills_during_save} kills hit a save");

    write_recipe(read_saved_state(&run).unwrap().epochs + 2);
    get_stdout(&mut command("--resume killed"));
    get_stdout(&mut command("--out uninterrupted --threads 4"));
    assert_same_runs(directory, "uninterrupted", "killed");
    assert!(!pending.exists());
}

#[test]
fn a_signal_stops_at_the_next_step_and_loses_nothing() {
    for signal in ["INT", "TERM", "HUP", "USR1", "USR2", "INT INT"] {
        let directory = tempdir().unwrap();
        let (directory, run) = (directory.path(), directory.path().join("b"));
        let flags = format!("{SCHEDULES} --epoch-size 1e12");
        let mut child = BackgroundProcess::start(&train(directory, &format!("{flags} --out b")));
        child.wait_until(|| run.join("config.toml").exists());
        let exit = child.stop_with(signal);
        assert_eq!(exit.code, Some(3), "{signal}: {}", exit.stderr);
        let steps = read_saved_state(&run).unwrap().steps;
        assert!(steps > 0);

        // The endless epoch is cut to a length that both runs reach.
        let size = format!("--max-epochs 1 --epoch-size {}", 64 * (steps + 2));
        let line = format!("train --resume-from-checkpoint b/last.safetensors --out b {size}");
        get_stdout(&mut create_command(directory, &line));
        get_stdout(&mut train(directory, &format!("{flags} {size} --out a")));
        assert_same_runs(directory, "a", "b");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_fails_and_preserves_the_last_checkpoint() {
    use crate::support::training::assert_same_bytes;

    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--out a"));
    get_stdout(&mut train(directory, "--out b"));
    std::os::unix::fs::symlink("/dev/full", directory.join("b/.pending.safetensors")).unwrap();
    let resume_run = |run| create_command(directory, &format!("train --resume {run} --max-epochs 3"));
    let error = get_stderr(&mut resume_run("b"), 1);
    assert!(error.contains("last.safetensors: No space left"), "{error}");
    assert_same_bytes(directory, "a/last.safetensors", "b/last.safetensors");
    assert_same_bytes(directory, "a/last.nnue", "b/last.nnue");

    get_stdout(&mut resume_run("a"));
    get_stdout(&mut resume_run("b"));
    assert_same_runs(directory, "a", "b");
}

#[test]
fn a_save_that_fails_in_the_background_ends_the_run() {
    let directory = tempdir().unwrap();
    get_stdout(&mut train(directory.path(), "--out a"));
    fs::write(directory.path().join("a/checkpoints"), "in the way").unwrap();
    let line = "train --resume a --max-epochs 1e9 --network-save-period 3";
    let error = get_stderr(&mut create_command(directory.path(), line), 1);
    assert!(error.contains("cannot write a/checkpoints"), "{error}");
    assert_eq!(read_saved_state(&directory.path().join("a")).unwrap().epochs, 2);
}

#[test]
fn damaged_data_is_skipped_up_to_a_limit_and_then_reported_after_a_checkpoint() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let intact = fs::read(SAMPLE).unwrap().repeat(6);
    let write_damaged = |byte_count: usize| {
        let mut bytes = intact.clone();
        bytes[DAMAGE_OFFSET..][..byte_count].fill(0);
        fs::write(directory.join("games.binpack"), bytes).unwrap();
    };
    // Where neither the startup scan, the first shuffle buffer nor the fingerprint reads.
    const DAMAGE_OFFSET: usize = 6_500_000;
    let train_past_damage = |run: &str| {
        let flags = "--inputs 768 --l1 8 --no-filters --max-epochs 1 --epoch-size 3e6";
        create_command(directory, &format!("train games.binpack {flags} --resume {run}"))
    };
    write_damaged(4096);
    let log = get_stderr(&mut train_past_damage("skipped"), 0);
    assert!(log.contains("games.binpack: skipped 1 damaged section"), "{log}");

    write_damaged(40_000);
    let error = get_stderr(&mut train_past_damage("b"), 1);
    let steps = read_saved_state(&directory.join("b")).expect(&error).steps;
    assert!(error.contains(&format!("saved a checkpoint at step {steps}")), "{error}");
    assert!(error.contains("games.binpack, offset") && error.contains("max-damage"), "{error}");

    fs::write(directory.join("games.binpack"), &intact).unwrap();
    get_stdout(&mut train_past_damage("b"));
    get_stdout(&mut train_past_damage("a"));
    assert_same_runs(directory, "a", "b");
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_rejects_a_multi_process_launch() {
    let directory = tempdir().unwrap();
    for variable in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        let error = get_stderr(train(directory.path(), "").env(variable, "2"), 1);
        assert!(error.contains("build with `--features mpi`"), "{error}");
    }
    assert!(!directory.path().join("runs").exists());
    get_stdout(train(directory.path(), "").env("OMPI_COMM_WORLD_SIZE", "1"));
}
