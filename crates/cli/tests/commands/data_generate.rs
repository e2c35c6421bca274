//! The engines here are shell scripts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use assert_cmd::Command;
use nnue_data::Outcome::{Loss, Win};
use nnue_data::binpack::Reader;
use tempfile::TempDir;

use crate::support::background::{BackgroundProcess, run_after_shell_setup, send_signals};
use crate::support::training::create_command;
use crate::support::{get_stderr, get_stdout, nnue_cli, save_net, synthetic_net};

/// Plays the fool's mate, one move for each `go`.
const FOOLS_MATE: &str = "case $((ply++)) in
    0) echo info score cp 10; echo bestmove f2f3;;
    1) echo info score cp 50; echo bestmove e7e5;;
    2) echo info score cp -50; echo bestmove g2g4;;
    3) echo info score mate 1; echo bestmove d8h4;;
esac";

struct Fixture(TempDir);

impl Fixture {
    /// `go` is the shell code that answers that command.
    fn new(go: &str) -> Self {
        let fixture = Self(tempfile::tempdir().unwrap());
        let script = format!(
            "#!/usr/bin/env bash
            while read -r word rest; do case $word in
                uci) printf 'id name Stockfish '${{RELEASE:-16}}'\\r\\noption name Hash type spin\\r\\nuciok\\r\\n';;
                isready) echo readyok;;
                ucinewgame) ply=0; ((++game));;
                go) {go};;
                quit) exit;;
            esac; done"
        );
        // Another process writes the script: a descriptor that was open for writing here could be
        // inherited by a parallel test's child, and would keep the script from being run.
        Command::new("tee").arg(fixture.path("engine")).write_stdin(script).assert().success();
        fs::set_permissions(fixture.path("engine"), fs::Permissions::from_mode(0o755)).unwrap();
        fixture
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn generate(&self, flags: &str) -> Command {
        let mut command = nnue_cli();
        command.current_dir(&self.0).args("data generate out.binpack --engine ./engine --random-plies 0".split(' '));
        command.args(flags.split(' '));
        command
    }

    /// The engine must create the file `hanging`.
    fn start_until_hanging(&self, command: &Command) -> BackgroundProcess {
        let mut child = BackgroundProcess::start(command);
        child.wait_until(|| self.path("hanging").exists());
        child
    }

    fn read_entries(&self) -> Vec<nnue_data::Entry> {
        Reader::open(self.path("out.binpack")).unwrap().map(Result::unwrap).collect()
    }
}

#[test]
fn scores_are_converted_and_results_are_for_the_side_to_move() {
    let fixture = Fixture::new(FOOLS_MATE);
    let report = get_stdout(&mut fixture.generate("--positions 9 --concurrency 2 --option hash=1"));
    assert!(report.contains("12 positions of 3 games") && report.contains("lost 3"), "{report}");
    let labels: Vec<_> = fixture.read_entries().iter().map(|entry| (entry.ply, entry.score, entry.result)).collect();
    assert_eq!(labels, [(0, 33, Loss), (1, 164, Win), (2, -164, Loss), (3, 31999, Win)].repeat(3));
}

#[test]
fn a_book_is_exhausted_before_an_opening_repeats() {
    let fixture = Fixture::new("echo info score cp 90; echo bestmove a2a3");
    let book = (1..8).map(|gap| format!("4k3/8/8/8/8/8/P7/{gap}K{} w - -\n", "1".repeat(7 - gap)));
    fs::write(fixture.path("book.epd"), book.collect::<String>()).unwrap();
    let warns = |games| {
        let flags = format!("--book book.epd --games {games} --win-score 50 --win-plies 1 --overwrite");
        get_stderr(&mut fixture.generate(&flags), 0).contains("repeat an earlier opening")
    };
    assert!(!warns(7) && warns(8));
}

#[test]
fn scores_adjudicate() {
    let fixture = Fixture::new(FOOLS_MATE);
    get_stdout(&mut fixture.generate("--games 1 --win-score 50 --win-plies 2 --pawn-value 100"));
    let labels: Vec<_> = fixture.read_entries().iter().map(|entry| (entry.score, entry.result)).collect();
    assert_eq!(labels, [(10, Loss), (50, Win), (-50, Loss)]);
}

#[test]
fn a_third_repetition_is_a_draw() {
    let fixture = Fixture::new("moves=(g1f3 g8f6 f3g1 f6g8); echo info score cp 20; echo bestmove ${moves[ply++ % 4]}");
    assert!(get_stdout(&mut fixture.generate("--games 1")).contains("8 positions of 1 games"));
    assert!(fixture.read_entries().iter().all(|entry| entry.result.points() == 0.5));
}

#[test]
fn a_failing_engine_is_reported_and_leaves_the_old_file() {
    for (go, expected) in [
        ("echo out of memory >&2; exit 3", "out of memory"),
        ("true", "did not answer \"go nodes 5000\" within 1s"),
        ("while true; do echo info; done", "did not answer"),
        ("echo info score cp 0; echo bestmove e2e5", "illegal move \"e2e5\" in rnbqkbnr/"),
        ("echo bestmove e2e4", "; raise --nodes or --depth"),
    ] {
        let fixture = Fixture::new(go);
        fs::write(fixture.path("out.binpack"), "old").unwrap();
        let message = get_stderr(&mut fixture.generate("--games 1 --timeout 1 --overwrite"), 1);
        assert!(message.contains(expected), "{message}");
        assert_eq!(fs::read(fixture.path("out.binpack")).unwrap(), b"old");
        assert_eq!(fs::read_dir(&fixture.0).unwrap().count(), 2);
    }
}

#[test]
fn games_before_a_crash_are_kept() {
    let fixture = Fixture::new(&format!("((game < 3)) || exit 1; {FOOLS_MATE}"));
    let message = get_stderr(&mut fixture.generate("--games 5 --concurrency 1"), 1);
    assert!(message.contains("2 whole games saved"), "{message}");
    assert_eq!(fixture.read_entries().len(), 8);
    assert!(get_stderr(&mut fixture.generate("--games 1"), 1).contains("--overwrite"));
}

#[test]
fn invalid_options_and_books_are_reported() {
    let fixture = Fixture::new("echo info score cp 1; echo bestmove e2e4");
    fs::write(fixture.path("book.epd"), "\u{FEFF}# openings\r\n\r\n8/8/8/8/8/8/8/K6k w - -\r\n8/8 w\r\n").unwrap();
    for (flags, expected) in [
        ("--option Hsah=1", "has no option \"Hsah\"; its options are: Hash"),
        ("--option Hash=1\nquit", "line break"),
        ("--book book.epd", "book.epd, line 4: not a FEN: expected a board"),
        ("--max-opening-score 0", "raise --max-opening-score"),
    ] {
        let message = get_stderr(&mut fixture.generate(flags), 1);
        assert!(message.contains(expected), "{message}");
    }
    fs::remove_file(fixture.path("engine")).unwrap();
    assert!(get_stderr(&mut fixture.generate("--games 1"), 1).contains("./engine could not be started"));
}

#[test]
fn a_signal_saves_every_finished_game() {
    for signals in ["INT", "INT INT", "TERM", "HUP", "USR1", "USR2"] {
        // The engine that moves first hangs there, so the other's games wait for that one.
        let fixture = Fixture::new(&format!(
            "mkdir first 2>&- && sleep 600; ((game == 4)) && touch hanging && sleep 600; {FOOLS_MATE}"
        ));
        fs::write(fixture.path("out.binpack"), "old").unwrap();
        let command = fixture.generate("--games 100 --concurrency 2 --timeout 600 --overwrite");
        let exit = fixture.start_until_hanging(&command).stop_with(signals);
        assert_eq!(exit.code, Some(3), "{signals}: {}", exit.stderr);
        assert!(exit.stderr.contains("3 whole games saved"), "{}", exit.stderr);
        assert_eq!(fixture.read_entries().len(), 12);
    }
}

#[test]
fn a_second_writer_is_rejected_and_nohup_is_respected() {
    let fixture = Fixture::new(&format!("touch hanging; until [ -e go ]; do sleep 0.01; done; {FOOLS_MATE}"));
    let command = fixture.generate("--games 1e6 --concurrency 1 --timeout 600");
    let mut child = fixture.start_until_hanging(&run_after_shell_setup("trap '' HUP", &command));
    let message = get_stderr(&mut fixture.generate("--games 1 --overwrite"), 1);
    assert!(message.contains("another process is writing"), "{message}");

    // The run continues after SIGHUP, and saves games as it does, which a kill then leaves intact.
    send_signals(child.id(), "HUP");
    fs::write(fixture.path("go"), "").unwrap();
    child.wait_until(|| fixture.path("out.binpack").exists());
    assert_eq!(child.stop_with("KILL").code, None);
    assert!(matches!(fixture.read_entries().len(), count @ 4.. if count % 4 == 0));
    get_stdout(&mut fixture.generate("--games 1 --overwrite"));
    assert!(!fixture.path(".out.binpack.lock").exists());
}

#[test]
fn a_full_disk_keeps_the_games_that_fit() {
    let fixture = Fixture::new(FOOLS_MATE);
    get_stdout(&mut fixture.generate("--games 1"));
    let game_bytes = fixture.path("out.binpack").metadata().unwrap().len() as usize - 8;
    let command = fixture.generate("--games 60 --overwrite");
    let mut command = run_after_shell_setup("trap '' XFSZ; ulimit -f 1", &command);
    let message = get_stderr(&mut command, 1);
    let game_count = (1024 - 8) / game_bytes;
    let expected = format!("{game_count} whole games saved in out.binpack: cannot write");
    assert!(message.contains(&expected), "{message}");
    assert_eq!(fixture.read_entries().len(), 4 * game_count);
}

#[test]
fn each_run_draws_a_seed_and_prints_it() {
    let directory = tempfile::tempdir().unwrap();
    save_net(&synthetic_net("sfnnv5,l1=8", 1), directory.path());
    let generate = |flags: &str| {
        let line = format!(
            "data generate a.binpack --net net.nnue --games 3 --max-plies 8 --max-opening-score 1e6 --overwrite {flags}"
        );
        let log = get_stderr(&mut create_command(directory.path(), &line), 0);
        (log, fs::read(directory.path().join("a.binpack")).unwrap())
    };
    let (log, games) = generate("");
    assert!(generate("").1 != games);
    let seed = log.strip_prefix("seed ").unwrap().split(';').next().unwrap();
    assert!(generate(&format!("--seed {seed}")).1 == games);
}

#[test]
fn recent_stockfish_scores_use_the_pawn_value_of_the_material() {
    let fixture = Fixture::new("echo info score cp 100; echo bestmove a2a3");
    let (full, endgame) = ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR", "4k3/8/8/8/8/8/P7/4K3");
    for (release, board, expected) in [
        ("16.1", full, 356),
        ("17", endgame, 391),
        ("17.1", full, 378),
        ("18", endgame, 388),
        ("19", full, 283),
        ("19", endgame, 344),
    ] {
        fs::write(fixture.path("book.epd"), format!("{board} w - -")).unwrap();
        let mut command = fixture.generate("--book book.epd --games 1 --max-plies 1 --overwrite");
        get_stdout(command.env("RELEASE", release));
        assert_eq!(fixture.read_entries()[0].score, expected, "Stockfish {release}");
    }
}
