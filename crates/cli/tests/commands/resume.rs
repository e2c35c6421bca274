//! Runs that stop and resume, and runs of several stages.

use std::fs;
use std::path::Path;

use nnue_train::RunFolder;
use tempfile::tempdir;

use crate::support::training::{
    SAMPLE, SCHEDULES, assert_same_bytes, assert_same_runs, create_command, read_metrics, run_until_stopped, train,
};
use crate::support::{get_stderr, get_stdout};

fn resume(directory: &Path, run: &str, flags: &str) -> String {
    let line = format!("train --resume {run} {flags}");
    get_stdout(&mut create_command(directory, &line))
}

#[test]
fn resuming_with_another_thread_count_is_exact() {
    for optimizer in [
        "--one-cycle-steps 10",
        "--no-pnm-active --no-qat",
        "--optimizer-name ranger21 --swa-start-epoch 1",
        "--optimizer-name schedulefree --warmup-steps 8",
        "--optimizer-name adamw",
    ] {
        let directory = tempdir().unwrap();
        let (directory, flags) = (directory.path(), format!("{SCHEDULES} {optimizer}"));
        get_stdout(&mut train(directory, &format!("{flags} --out a --max-epochs 4 --threads 2")));
        get_stdout(&mut train(directory, &format!("{flags} --out b --threads 1")));
        resume(directory, "b", "--max-epochs 4 --threads 3");
        assert_same_runs(directory, "a", "b");
    }
}

#[test]
fn a_time_limit_stops_in_mid_epoch_and_loses_nothing() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, &format!("{SCHEDULES} --out a")));
    let stopped = run_until_stopped(&mut train(directory, &format!("{SCHEDULES} --out b --max-time 0")));
    assert!(stopped.contains("--resume b"), "{stopped}");
    assert_eq!(read_metrics(&directory.join("b"))[0].step, 1);
    run_until_stopped(&mut create_command(directory, "train --resume b --max-time 0"));
    resume(directory, "b", "");
    assert_same_runs(directory, "a", "b");
}

#[test]
fn divergence_fails_and_preserves_the_last_valid_checkpoint() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--out good"));
    get_stdout(&mut train(directory, "--out bad"));
    let (overflow, one_step) = ("--lr 1 --ft-weight-decay 1e38", "--epoch-size 64 --lookahead-steps 1");
    // With one step in an epoch, the weights diverge before any loss shows it.
    for (flags, message) in [
        (overflow.to_owned(), "diverged in step"),
        (format!("{overflow} {one_step}"), "not a finite number"),
        (format!("--lr 1 --bias-weight-decay 1e16 {one_step}"), "does not fit 32 bits"),
    ] {
        let line = format!("train --resume-from-checkpoint bad/last.safetensors --out bad --max-epochs 9 {flags}");
        let error = get_stderr(&mut create_command(directory, &line), 1);
        assert!(error.contains(message), "{error}");
        assert_same_bytes(directory, "good/last.safetensors", "bad/last.safetensors");
        assert_same_bytes(directory, "good/last.nnue", "bad/last.nnue");
    }
}

#[test]
fn a_checkpoint_rejects_another_model_or_optimizer() {
    let directory = tempdir().unwrap();
    get_stdout(&mut train(directory.path(), "--out run"));
    for (flags, message) in [
        ("--l1 16", "L1 16"),
        ("--features HalfKAv2_hm", "the features HalfKAv2_hm^, not"),
        ("--optimizer-name ranger21", "the optimizer rangerlite, not"),
    ] {
        let line = format!("train --resume-from-checkpoint run/last.safetensors {flags}");
        let error = get_stderr(&mut create_command(directory.path(), &line), 2);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn one_command_line_starts_a_run_and_continues_it() {
    let directory = tempdir().unwrap();
    let (directory, flags) = (directory.path(), format!("{SCHEDULES} --arch sfnnv4"));
    get_stdout(&mut train(directory, &format!("{flags} --out a")));
    // Each job takes one of the six steps, and the seventh finds the run finished.
    for code in [3, 3, 3, 3, 3, 0, 0] {
        let flags = format!("{flags} --out b --max-time 0 --resume");
        get_stderr(&mut train(directory, &flags), code);
    }
    assert_same_runs(directory, "a", "b");
}

#[test]
fn resuming_reports_conflicting_settings() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let write = |name, text| fs::write(directory.join(name), text).unwrap();
    write("r.toml", "[[stage]]\ngamma = 0.5\n[[stage]]\n");
    write("edited.toml", "[[stage]]\ngamma = 0.25\n[[stage]]\n");
    write("shorter.toml", "gamma = 0.5");
    get_stdout(&mut train(directory, "--config r.toml --out run"));
    let before = fs::read(directory.join("run/config.toml")).unwrap();
    for (flags, message) in [
        ("--resume run --lr 0.5", "lr 0.000875 -> 0.5"),
        ("--resume run --seed 1", "seed 42 -> 1"),
        ("--resume run --filtered", "filtered false -> true"),
        ("--resume run --l1 16", "L1 16"),
        ("--resume run --config edited.toml", "gamma 0.5 -> 0.25"),
        ("--resume run --config shorter.toml", "stages 2 -> 1"),
        ("--resume run --out other", "--out names another"),
        ("--resume run/last.safetensors", "--resume-from-checkpoint"),
        ("--resume", "--resume DIR"),
    ] {
        let error = get_stderr(&mut train(directory, flags), 2);
        assert!(error.contains(message), "{flags}: {error}");
    }
    assert_eq!(fs::read(directory.join("run/config.toml")).unwrap(), before);
    let mistyped = &mut create_command(directory, "train --resume rum");
    assert!(get_stderr(mistyped, 1).contains("no run to resume in rum"));
}

#[test]
fn without_its_last_checkpoint_a_run_falls_back_to_the_newest_one() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    for run in ["a", "b"] {
        let flags = format!("--out {run} --max-epochs 3 --network-save-period 2");
        get_stdout(&mut train(directory, &flags));
    }
    let remove = |name| fs::remove_file(directory.join("b").join(name)).unwrap();
    let resume_run = |code| get_stderr(&mut create_command(directory, "train --resume b"), code);
    remove("last.safetensors");
    assert!(!resume_run(0).contains("epoch   1"));
    assert_same_runs(directory, "a", "b");

    remove("last.safetensors");
    remove("checkpoints/stage-0-epoch-0001.safetensors");
    assert!(resume_run(1).contains("last.nnue already exists"));
    remove("last.nnue");
    assert!(resume_run(0).contains("starts from its first step"));
    assert_same_runs(directory, "a", "b");
}

#[test]
fn two_runs_cannot_share_a_directory() {
    let directory = tempdir().unwrap();
    let _held = RunFolder::at(directory.path(), None).unwrap();
    for flags in ["--out .", "--resume ."] {
        assert!(get_stderr(&mut train(directory.path(), flags), 1).contains("another run is using"));
    }
}

#[test]
fn stages_follow_one_another_and_resume() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    fs::create_dir(directory.join("recipes")).unwrap();
    fs::copy(SAMPLE, directory.join("games.binpack")).unwrap();
    let recipe = "data = '../games.binpack'\nl1 = 8\nbatch_size = 64\nepoch-size = 128\n\
        max-epochs = 1\nno-filters = true\nnetwork-save-period = 1\n\
        [[stage]]\nqat = false\n\
        [[stage]]\nlr = 0.01\noptimizer-name = 'ranger21'\n\
        [[stage]]\nstart-from = 'checkpoint'\nmax-epochs = 3\nlr = 0.02\noptimizer-name = 'ranger21'\n";
    fs::write(directory.join("recipes/r.toml"), recipe).unwrap();
    let run = |flags: &str| {
        let line = format!("train --config recipes/r.toml --gamma 0.5 {flags}");
        get_stdout(&mut create_command(directory, &line))
    };
    run("--out a");
    let lines = read_metrics(&directory.join("a"));
    let lines: Vec<_> = lines.iter().map(|m| (m.stage, m.epoch, m.step, m.lr)).collect();
    let expected = [(0, 0, 2, 8.75e-4), (1, 0, 2, 0.01), (2, 1, 4, 0.01), (2, 2, 6, 0.005)];
    assert_eq!(lines, expected);

    get_stdout(&mut create_command(directory, "train --config a/config.toml --out b"));
    assert_same_runs(directory, "a", "b");
    for checkpoint in ["stage-0-epoch-0000", "stage-2-epoch-0001"] {
        run(&format!("--out b --resume-from-checkpoint b/checkpoints/{checkpoint}.safetensors"));
        assert_same_runs(directory, "a", "b");
    }
}

#[test]
fn resuming_from_an_older_checkpoint_keeps_the_abandoned_branch_intact() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    for run in ["a", "b"] {
        get_stdout(&mut train(directory, &format!("--out {run} --max-epochs 4 --network-save-period 1")));
    }
    let line = "train --out b --resume-from-checkpoint b/checkpoints/stage-0-epoch-0001.safetensors \
                --lr 0.01 --max-epochs 3";
    assert!(get_stderr(&mut create_command(directory, line), 0).contains("b/abandoned/1"));
    assert_same_runs(directory, "a", "b/abandoned/1");
    let name = |run: &str, epoch: u32| format!("{run}/checkpoints/stage-0-epoch-000{epoch}.safetensors");
    for (run, epoch) in [("b", 0), ("b", 1), ("b/abandoned/1", 2), ("b/abandoned/1", 3)] {
        assert_same_bytes(directory, &name("a", epoch), &name(run, epoch));
    }
    assert!(!directory.join(name("b", 3)).exists());
    assert_eq!(read_metrics(&directory.join("b")).len(), 3);

    resume(directory, "a", "--max-epochs 5");
    resume(directory, "b/abandoned/1", "--max-epochs 5");
    assert_same_runs(directory, "a", "b/abandoned/1");
}

#[test]
fn an_appended_stage_keeps_the_results_of_the_one_before() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    for run in ["a", "b"] {
        get_stdout(&mut train(directory, &format!("--out {run} --network-save-period 5 --save-top-k 1")));
    }
    let recipe = fs::read_to_string(directory.join("b/config.toml")).unwrap();
    fs::write(directory.join("longer.toml"), recipe + "[[stage]]\n[[stage]]\nlr = 1e-4\n").unwrap();
    let log = get_stderr(&mut create_command(directory, "train --resume b --config longer.toml"), 0);
    assert!(log.contains("Stage    1 (number 2 of 2)"), "{log}");
    assert_same_bytes(directory, "a/last.nnue", "b/checkpoints/stage-0-last.nnue");
    let kept = nnue_train::Checkpoint::open(&directory.join("b/checkpoints/stage-0-last.safetensors")).unwrap();
    assert_eq!(kept.state().cloned(), crate::support::training::read_saved_state(&directory.join("a")));
}

#[test]
fn save_top_k_deletes_only_what_this_command_wrote() {
    let directory = tempdir().unwrap();
    get_stdout(&mut train(directory.path(), "--out . --max-epochs 3 --network-save-period 1"));
    resume(directory.path(), ".", "--max-epochs 6 --save-top-k 1");
    let exists =
        |epoch: &u32| directory.path().join(format!("checkpoints/stage-0-epoch-000{epoch}.safetensors")).exists();
    assert_eq!((0..6).filter(exists).collect::<Vec<_>>(), [0, 1, 2, 5]);
}

#[test]
fn stages_with_the_same_files_read_the_batches_of_one_long_stage() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    fs::write(directory.join("r.toml"), "[[stage]]\n".repeat(3)).unwrap();
    // With constant weights, a loss identifies its batches.
    get_stdout(&mut train(directory, "--lr 0 --out one --max-epochs 3"));
    get_stdout(&mut train(directory, "--lr 0 --out three --max-epochs 1 --config r.toml"));
    let [one, three] = ["one", "three"]
        .map(|run| -> Vec<_> { read_metrics(&directory.join(run)).iter().map(|line| line.train_loss).collect() });
    assert_eq!(one, three);
    assert!(one[0] != one[1] && one[1] != one[2]);
}

#[test]
fn replaced_data_is_rejected_unless_the_change_is_explicit() {
    use crate::support::training::{read_sample, train_headerless, write_entries};
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let write = |name, range| write_entries(&directory.join(name), &read_sample(range));
    write("games.bf", 0..3000);
    write("held.bf", 3000..4000);
    get_stdout(&mut train_headerless(directory, "games.bf --out run --validation-datasets held.bf"));
    let assert_rejected = |name| {
        let error = get_stderr(&mut create_command(directory, "train --resume run --max-epochs 2"), 2);
        assert!(error.contains(&format!("{name} has changed")), "{error}");
    };
    write("held.bf", 4000..5000);
    assert_rejected("held.bf");
    for range in [5000..7000, 5000..8000] {
        write("games.bf", range);
        assert_rejected("games.bf");
    }
    let line = "train --resume-from-checkpoint run/last.safetensors --out run --max-epochs 2";
    assert!(get_stderr(&mut create_command(directory, line), 0).contains("games.bf has changed"));
    // The same bytes in a new file are no change.
    write("games.bf", 5000..8000);
    resume(directory, "run", "--max-epochs 3");
}

#[test]
fn extending_a_cosine_run_prints_the_rate_jump_and_a_stage_that_avoids_it() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    for run in ["a", "b"] {
        get_stdout(&mut train(directory, &format!("--out {run} --inputs 768 --max-epochs 4")));
    }
    let log = get_stderr(&mut create_command(directory, "train --resume a --max-epochs 8"), 0);
    let before_training = log.split_once("Network").unwrap().0;
    assert!(before_training.contains("jumps from 1.00e-5 to 4.71e-4"), "{log}");

    let recipe = fs::read_to_string(directory.join("b/config.toml")).unwrap();
    let stage = before_training.split_once("this stage:").unwrap().1;
    fs::write(directory.join("longer.toml"), format!("{recipe}[[stage]]\n{stage}")).unwrap();
    resume(directory, "b", "--config longer.toml");
    let rates: Vec<_> = read_metrics(&directory.join("b")).iter().map(|line| line.lr).collect();
    assert_eq!(rates[3..], [1e-5; 5]);
}

#[test]
fn a_run_below_its_data_directory_is_not_data() {
    for (output_flag, run) in [("", "runs/001"), ("--out .", ".")] {
        let directory = tempdir().unwrap();
        fs::copy(SAMPLE, directory.path().join("games.binpack")).unwrap();
        get_stdout(&mut crate::support::training::train_headerless(directory.path(), &format!(". {output_flag}")));
        resume(directory.path(), run, "--max-epochs 2");
        assert_eq!(read_metrics(&directory.path().join(run)).len(), 2);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_printed_command_resumes_a_run_with_any_name() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    let parent = tempdir().unwrap();
    let directory = parent.path().join(OsStr::from_bytes(b"caf\xe9"));
    let [data, run] = [&b"d\xe9j\xe0.binpack"[..], b"it's $HOME \xff"].map(OsStr::from_bytes);
    fs::create_dir(&directory).unwrap();
    fs::copy(SAMPLE, directory.join(data)).unwrap();
    let mut command = crate::support::training::train_headerless(&directory, "--max-time 0 --out");
    let stdout = command.args([run, data]).assert().code(3).get_output().stdout.clone();
    let hint = stdout.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap();
    let script = [b"\"$0\"", hint.strip_prefix(b"    nnue-cli").unwrap()].concat();
    let mut shell = assert_cmd::Command::new("sh");
    shell.current_dir(&directory).arg("-c").arg(OsStr::from_bytes(&script));
    get_stdout(shell.arg(env!("CARGO_BIN_EXE_nnue-cli")));
    assert_eq!(read_metrics(&directory.join(run))[0].step, 3);
}

#[test]
fn another_runs_checkpoint_does_not_overwrite_a_directory() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    for flags in ["--out a", "--out b", "--out wide --l1 16", "--out seeded --seed 7"] {
        get_stdout(&mut train(directory, flags));
    }
    for other in ["wide", "seeded"] {
        fs::copy(directory.join(other).join("last.safetensors"), directory.join("b/start.safetensors")).unwrap();
        let line = "train --out b --resume-from-checkpoint b/start.safetensors --max-epochs 3";
        assert!(get_stderr(&mut create_command(directory, line), 1).contains("already exists"));
        assert_same_bytes(directory, "a/last.safetensors", "b/last.safetensors");
    }
}

#[test]
fn non_finite_initial_weights_are_rejected_at_startup() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--out a"));
    get_stdout(&mut create_command(directory, "serialize a/last.nnue floats.safetensors"));
    let mut bytes = fs::read(directory.join("floats.safetensors")).unwrap();
    crate::checkpoints::remove_checksums(&mut bytes);
    *bytes.last_chunk_mut().unwrap() = f32::NAN.to_le_bytes();
    fs::write(directory.join("floats.safetensors"), bytes).unwrap();
    let error = get_stderr(&mut train(directory, "--out b --resume-from-model floats.safetensors"), 1);
    assert!(error.contains("holds NaN"), "{error}");
    get_stdout(&mut train(directory, "--out b"));
}
