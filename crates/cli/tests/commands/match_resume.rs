//! Matches that are stopped, killed and resumed.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::matches::{assert_contains_all, create_match_command, create_match_directory, get_json, read_file};
use crate::support::background::{BackgroundProcess, send_signals, wait_until};
use crate::support::training::train;
use crate::support::{get_stderr, get_stdout};

const PLAYERS: &str = "good.net poor.net --concurrency 1";

/// Starts a match whose engine hangs once the shell `condition` holds, in a child process as
/// behind a wrapper script. The file `hanging` then holds that child's process id.
fn start_until_hanging(directory: &TempDir, line: &str, condition: &str) -> BackgroundProcess {
    let marker = directory.path().join("hanging");
    let _ = fs::remove_file(&marker);
    let mut command = create_match_command(directory, line);
    let hang = format!("if {condition}; then sleep 600 & echo $! >pid; mv pid hanging; wait; fi");
    command.env("GO", hang).args(["--json", "--timeout", "600"]);
    let mut child = BackgroundProcess::start(command.env("TMPDIR", directory.path()));
    child.wait_until(|| marker.exists());
    child
}

fn list_file_names(directory: &TempDir) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.collect()
}

fn wait_until_hanging_process_is_gone(directory: &TempDir) {
    let id = read_file(directory, "hanging");
    wait_until(|| {
        let mut ps = std::process::Command::new("ps");
        let state = ps.args(["-o", "stat=", "-p", id.trim()]).output().unwrap().stdout;
        matches!(state.trim_ascii(), [] | [b'Z', ..])
    });
}

#[test]
fn a_signal_prints_the_result_so_far_and_resume_completes_it() {
    for signals in ["INT", "INT INT", "TERM", "HUP", "USR1", "USR2", "XCPU"] {
        let directory = create_match_directory();
        let exit = start_until_hanging(&directory, PLAYERS, "((game == 5))").stop_with(signals);
        assert_eq!(exit.code, Some(3), "{signals}: {}", exit.stderr);
        assert_contains_all(&exit.stderr, &["--resume"]);
        let partial: Value = exit.stdout.parse().unwrap();
        assert_eq!((&partial["games"], &partial["stopped"]), (&4.into(), &true.into()));
        wait_until_hanging_process_is_gone(&directory);

        let mut resume = create_match_command(&directory, &format!("{PLAYERS} --resume"));
        let resumed = get_json(resume.env("GO", "echo $game >last-game"));
        assert_eq!(read_file(&directory, "last-game"), "4\n");
        assert_eq!(resumed, get_json(&mut create_match_command(&directory, PLAYERS)));
        let names = list_file_names(&directory);
        assert!(!names.iter().any(|name| name.contains("resume")), "{names:?}");
        assert_contains_all(&get_stderr(&mut resume, 1), &["no match with these"]);
    }
}

#[test]
fn a_stopped_or_killed_match_resumes_to_the_same_pgn() {
    let directory = create_match_directory();
    let expected = get_json(&mut create_match_command(&directory, &format!("{PLAYERS} --pgn whole.pgn")));
    let line = format!("{PLAYERS} --pgn games.pgn --overwrite --resume");
    let exit = start_until_hanging(&directory, &line, "((game == 3))").stop_with("TERM");
    assert_eq!(exit.code, Some(3));

    let mut child = start_until_hanging(&directory, &line, "((game == 5))");
    child.wait_until(|| read_file(&directory, "games.pgn").contains("[Round \"3\"]"));
    assert_contains_all(&get_stderr(&mut create_match_command(&directory, &line), 1), &["another process is writing"]);
    assert_eq!(child.stop_with("KILL").code, None);
    send_signals(read_file(&directory, "hanging").trim().parse().unwrap(), "TERM");

    // The second time there is nothing left to play.
    for _ in 0..2 {
        assert_eq!(get_json(&mut create_match_command(&directory, &line)), expected);
        assert_eq!(read_file(&directory, "games.pgn"), read_file(&directory, "whole.pgn"));
    }
}

#[test]
fn resume_adds_games_but_rejects_other_changes() {
    let directory = create_match_directory();
    get_stdout(&mut create_match_command(&directory, &format!("{PLAYERS} --pgn games.pgn --games 2")));
    let resume = |flags| create_match_command(&directory, &format!("{PLAYERS} --pgn games.pgn --resume {flags}"));
    assert_eq!(get_json(&mut resume("--games 4"))["games"], 4);
    let pgn = read_file(&directory, "games.pgn");
    for (flags, expected) in [("--nodes 9", "limits was \"5000 nodes\""), ("--option Hash=2", "--option was")] {
        assert_contains_all(&get_stderr(&mut resume(flags), 2), &[expected]);
    }
    for edited in [pgn.replace("Round", "round"), format!("{pgn}[Event \"Mine\"]")] {
        fs::write(directory.path().join("games.pgn"), &edited).unwrap();
        assert_contains_all(&get_stderr(&mut resume(""), 1), &["games.pgn has changed"]);
        assert_eq!(read_file(&directory, "games.pgn"), edited);
    }
    fs::write(directory.path().join("good.net"), "stronger").unwrap();
    assert_contains_all(&get_stderr(&mut resume(""), 2), &["A was \"good.net (SHA-256"]);
    fs::write(directory.path().join("games.pgn.resume.json"), "{").unwrap();
    assert_contains_all(&get_stderr(&mut resume(""), 1), &["expected the resume file"]);
}

#[test]
fn omitting_resume_keeps_the_longer_match() {
    let directory = create_match_directory();
    start_until_hanging(&directory, PLAYERS, "((game == 7))").stop_with("INT");
    start_until_hanging(&directory, PLAYERS, "((game == 3))").stop_with("INT");
    let log = get_stderr(&mut create_match_command(&directory, &format!("{PLAYERS} --resume")), 0);
    assert_contains_all(&log, &["resuming after 6 games"]);
}

#[test]
fn a_stopped_ranking_leaves_no_exported_net_and_resumes() {
    let directory = create_match_directory();
    let flags = "--out run --max-epochs 3 --network-save-period 1";
    get_stdout(&mut train(directory.path(), flags));
    let line = "run good.net --games 4 --concurrency 1 --no-check";
    // This is the third game of the second checkpoint.
    let condition = "((game == 3 && plies == 0)) && echo >>count && (($(wc -l <count) == 2))";
    let child = start_until_hanging(&directory, line, condition);
    let count_hidden_files = || list_file_names(&directory).iter().filter(|name| name.starts_with('.')).count();
    assert!(count_hidden_files() > 0);
    let exit = child.stop_with("INT");
    assert_eq!((exit.code, count_hidden_files()), (Some(3), 0));
    let partial: Value = exit.stdout.parse().unwrap();
    let rows = partial["ranking"].as_array().unwrap();
    assert_eq!(rows.iter().map(|row| row["games"].as_u64().unwrap()).sum::<u64>(), 6);

    let resumed = get_json(&mut create_match_command(&directory, &format!("{line} --resume")));
    assert_eq!(resumed, get_json(&mut create_match_command(&directory, line)));
}
