//! `nnue-cli match` with Stockfish 15.1.

use assert_cmd::Command;
use serde_json::Value;

use crate::paths::{debian_stockfish, engines_file};
use crate::support::training::create_command;
use crate::support::{get_stderr, get_stdout, save_net, synthetic_net};

/// `NET` is the engine's official net.
fn play(line: &str) -> Command {
    let line = format!("match {}", line.replace("NET", "nn-ad9b42354671.nnue"));
    let mut command = create_command(&engines_file("nets"), &line);
    command.arg("--engine").arg(debian_stockfish());
    command
}

fn get_json(command: &mut Command) -> Value {
    serde_json::from_str(&get_stdout(command.arg("--json"))).unwrap()
}

#[test]
#[ignore = "needs NNUE_ENGINES_DIR"]
fn a_net_against_itself_has_zero_elo() {
    let report = get_json(&mut play("NET NET --games 8 --nodes 300"));
    assert_eq!((&report["elo"], &report["pentanomial"][2]), (&0.0.into(), &4.into()));

    // A few nodes more make the games diverge.
    let report = get_json(&mut play("NET NET --games 60 --nodes 300 --nodes-b 310"));
    let [elo, error] = ["elo", "elo_error"].map(|key| report[key].as_f64().unwrap());
    assert!(report["pentanomial"][2].as_u64().unwrap() < 30, "{report}");
    assert!(elo.abs() <= error, "{report}");
}

#[test]
#[ignore = "needs NNUE_ENGINES_DIR"]
fn a_deeper_search_wins_at_chess960_and_its_games_read_back() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = play("NET classical --games 10 --depth 5 --depth-b 1 --chess960");
    let report = get_json(command.arg("--pgn").arg(directory.path().join("games.pgn")));
    assert!(report["elo"].as_f64().unwrap() > 200.0, "{report}");

    let pgn = std::fs::read_to_string(directory.path().join("games.pgn")).unwrap();
    assert!(pgn.contains("O-O"));
    let scores = pgn.split('{').filter(|rest| rest.starts_with(['+', '-']));
    let stats = get_json(&mut create_command(directory.path(), "data stats games.pgn"));
    assert_eq!(stats["positions"], scores.count());
}

#[test]
#[ignore = "needs NNUE_ENGINES_DIR"]
fn a_net_for_another_release_is_not_scored() {
    let directory = tempfile::tempdir().unwrap();
    for (architecture, flags, expected) in [
        ("sfnnv5,l1=16", "", "Stockfish 15.1 plays sfnnv5"),
        ("sfnnv4", "--arch sfnnv4", "does not evaluate as this net does"),
    ] {
        let net = save_net(&synthetic_net(architecture, 1), directory.path());
        let message = get_stderr(play(flags).arg(net), 1);
        assert!(message.contains(expected), "{message}");
    }
    let message = get_stderr(&mut play("--option-a EvalFile=missing.nnue"), 1);
    assert!(message.contains("A (default) cannot play"), "{message}");
}
