//! `train` under mpirun, on the CPU. `cargo xtask mpi-test` runs this.
#![cfg(target_os = "linux")]

mod support;

use std::fs;
use std::path::Path;

use support::background::{BackgroundProcess, send_signals, wait_until};
use support::mpirun::mpirun;
use support::training::{
    SAMPLE, SCHEDULES, assert_same_bytes, assert_same_runs, create_command, read_metrics, read_saved_state,
};
use support::{get_stderr, get_stdout, save_net, synthetic_net};
use tempfile::tempdir;

const UNBOUNDED_RUN_FLAGS: &str = "--epoch-size 1e12 --out run";

fn train(directory: &Path, flags: &str) -> assert_cmd::Command {
    support::training::train(directory, &format!("--device cpu {flags}"))
}

fn run_on_two_ranks(command: &assert_cmd::Command) -> assert_cmd::Command {
    mpirun(&[command, command])
}

/// Other batches would differ by tens of percent.
const FLOAT_TOLERANCE: f64 = 1e-4;
/// A difference in the last bit can round a weight to another integer, which is measurable in a net this
/// small.
const ROUNDED_TOLERANCE: f64 = 5e-3;

fn assert_metrics_match(directory: &Path, run: &str, single: &str, tolerance: f64) {
    let [actual, expected] = [run, single].map(|run| read_metrics(&directory.join(run)));
    assert!(!actual.is_empty() && actual.len() == expected.len());
    for (actual, expected) in actual.iter().zip(&expected) {
        let [schedule, expected_schedule] =
            [actual, expected].map(|m| (m.stage, m.epoch, m.step, m.positions, m.lr, m.lambda));
        assert_eq!(schedule, expected_schedule);
        let [losses, expected_losses] = [actual, expected].map(|m| [m.train_loss, m.val_loss.unwrap()]);
        for (actual, expected) in losses.into_iter().zip(expected_losses) {
            let error = (actual / expected - 1.0).abs();
            assert!(error <= tolerance, "{run}: {actual}, expected {expected}");
        }
    }
}

fn read_process_id(directory: &Path, rank: usize) -> u32 {
    let id = fs::read_to_string(directory.join(format!("pid-{rank}")));
    id.unwrap().trim().parse().unwrap()
}

fn start_unbounded_run(directory: &Path) -> BackgroundProcess {
    let mut running = BackgroundProcess::start(&run_on_two_ranks(&train(directory, UNBOUNDED_RUN_FLAGS)));
    running.wait_until(|| directory.join("run/config.toml").exists());
    running
}

#[test]
fn multiple_ranks_match_a_single_rank_and_only_rank_0_reports() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let stages = "[[stage]]\n[[stage]]\nswa-start-epoch = 0\nbatch-size = 50\n";
    fs::write(directory.join("r.toml"), stages).unwrap();
    let flags = format!(
        "{SCHEDULES} --config r.toml --arch sfnnv5 --l1 32 --w1 2 --epoch-size 400 \
         --validation-split 0.2 --validation-size 200"
    );
    for (ranks, precision, tolerance) in [(2, "", ROUNDED_TOLERANCE), (3, "--no-qat", FLOAT_TOLERANCE)] {
        let (flags, single) = (format!("{flags} {precision}"), format!("one-for-{ranks}"));
        get_stdout(&mut train(directory, &format!("{flags} --out {single}")));
        // Without --out, so that each rank could take a directory.
        let assertion = mpirun(&vec![&train(directory, &flags); ranks]).assert().success();
        let output = assertion.get_output();
        let text = String::from_utf8([&output.stderr[..], &output.stdout].concat()).unwrap();
        let device = format!("the first of {ranks} ranks");
        for (part, count) in [(&*device, 2), ("epoch   1", 2), ("Checkpoint  ", 1)] {
            assert_eq!(text.matches(part).count(), count, "{part}: {text}");
        }
        assert_metrics_match(directory, &format!("runs/00{}", ranks - 1), &single, tolerance);
        assert_eq!(fs::read_dir(directory.join("runs")).unwrap().count(), ranks - 1);
    }
}

#[test]
fn multiple_ranks_train_on_a_teachers_scores_as_a_single_rank_does() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=32", 1), directory);
    let start = |flags| train(directory, &format!("--inputs 768 --no-qat --validation-size 64 {flags}"));
    get_stdout(&mut start("--out plain"));
    get_stdout(&mut start("--teacher net.nnue --out one"));
    get_stdout(&mut run_on_two_ranks(&start("--teacher net.nnue --out two")));
    assert_metrics_match(directory, "two", "one", FLOAT_TOLERANCE);
    let [plain, taught] = ["plain", "two"].map(|run| read_metrics(&directory.join(run))[0].train_loss);
    assert!((taught / plain - 1.0).abs() > 100.0 * FLOAT_TOLERANCE, "{taught} and {plain}");
}

#[test]
fn a_run_resumes_exactly_on_as_many_ranks_and_closely_on_others() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let start = |flags| train(directory, &format!("{SCHEDULES} --validation-size 64 {flags}"));
    let resume = |run| create_command(directory, &format!("train --device cpu --resume {run}"));
    get_stdout(&mut run_on_two_ranks(&start("--out uninterrupted")));

    // Only one rank reaches its time limit.
    let ranks = [&start("--out two"), &start("--out two --max-time 00:00:00:00")];
    assert!(support::training::run_until_stopped(&mut mpirun(&ranks)).contains("Stopped at the time limit"));
    assert_eq!(read_saved_state(&directory.join("two")).unwrap().steps, 1);
    fs::create_dir(directory.join("one")).unwrap();
    let [from, to] = ["two", "one"].map(|run| directory.join(run).join("last.safetensors"));
    fs::copy(from, to).unwrap();

    get_stdout(&mut run_on_two_ranks(resume("two").args(["--threads", "3"])));
    assert_same_runs(directory, "two", "uninterrupted");
    get_stdout(&mut resume("one"));
    assert_metrics_match(directory, "one", "uninterrupted", ROUNDED_TOLERANCE);
}

#[test]
fn a_signal_to_one_rank_or_to_mpirun_stops_all_with_a_checkpoint() {
    for to_mpirun in [false, true] {
        let directory = tempdir().unwrap();
        let running = start_unbounded_run(directory.path());
        match to_mpirun {
            true => send_signals(running.id(), "USR1"),
            false => send_signals(read_process_id(directory.path(), 1), "TERM"),
        }
        assert_eq!(running.wait_for_exit().code, Some(3));
        assert!(read_saved_state(&directory.path().join("run")).unwrap().steps > 0);
    }
}

#[test]
fn if_one_rank_dies_the_other_exits() {
    for (killed_rank, other) in [(0, 1), (1, 0)] {
        let directory = tempdir().unwrap();
        let running = start_unbounded_run(directory.path());
        send_signals(read_process_id(directory.path(), killed_rank), "KILL");
        assert_eq!(running.wait_for_exit().code, Some(128 + 9));
        // It may have yet to be reaped, but then it has no command line.
        let line = format!("/proc/{}/cmdline", read_process_id(directory.path(), other));
        wait_until(|| fs::read(&line).unwrap_or_default().is_empty());
    }
}

#[test]
fn an_error_on_any_rank_stops_all_with_one_message() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    for (flags, only_second, code, expected) in [
        ("--lr 1 --ft-weight-decay 1e38", "", 1, "diverged in step"),
        ("--batch-size 1", "", 1, "at least the number of ranks"),
        ("--gpus x", "", 2, "--gpus expects"),
        ("", "--config missing.toml", 1, "rank 1: missing.toml"),
        ("", "--seed 7", 1, "rank 1 does not have the recipe of rank 0"),
    ] {
        let ranks = ["", only_second].map(|rank_flags| train(directory, &format!("{flags} {rank_flags}")));
        let error = get_stderr(&mut mpirun(&ranks.each_ref()), code);
        assert_eq!(error.matches("error: ").count(), 1, "{error}");
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_full_disk_stops_all_ranks_and_preserves_the_last_checkpoint() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--out run"));
    fs::copy(directory.join("run/last.safetensors"), directory.join("before")).unwrap();
    std::os::unix::fs::symlink("/dev/full", directory.join("run/.pending.safetensors")).unwrap();
    let resume_run = create_command(directory, "train --device cpu --resume run --max-epochs 1e9");
    let error = get_stderr(&mut run_on_two_ranks(&resume_run), 1);
    assert!(error.contains("No space left"), "{error}");
    assert_same_bytes(directory, "before", "run/last.safetensors");
}

#[test]
fn damaged_data_is_reported_after_a_checkpoint() {
    let directory = tempdir().unwrap();
    let (directory, sample) = (directory.path(), fs::read(SAMPLE).unwrap());
    let mut games = sample.repeat(6);
    // Within a chunk, so that only the rank that decodes it can know, and beyond what start-up reads.
    games[6_500_000..][..40_000].fill(0);
    fs::write(directory.join("games.binpack"), games).unwrap();
    let line = "train games.binpack --device cpu --inputs 768 --l1 8 --no-filters --out run";
    let error = get_stderr(&mut run_on_two_ranks(&create_command(directory, line)), 1);
    let steps = read_saved_state(&directory.join("run")).expect(&error).steps;
    for part in [format!("saved a checkpoint at step {steps}"), "games.binpack, offset 6500014".to_owned()] {
        assert_eq!(error.matches(&part).count(), 1, "{error}");
    }
}
