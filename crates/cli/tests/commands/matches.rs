//! `nnue-cli match`. The engine here is a shell script that plays fixed moves.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::support::training::{create_command, train};
use crate::support::{get_stderr, get_stdout, save_net, synthetic_net};

/// With a rook against pawns, White mates with a1a8 if it is `Strong` or its net says `strong`,
/// and otherwise both sides shuffle. `GO` and `LOAD` run first on a search and on a new net. In the
/// probe searches before a match, which have depth 3, every net gives a score of its own.
const ENGINE: &str = r#"
while read -r word rest; do echo "$word $rest" >>commands; case $word in
    uci) printf '%s\n' 'id name Mock' 'option name EvalFile type string' \
        'option name Strong type check' 'option name Use NNUE type check' \
        'option name UCI_Chess960 type check' 'option name Hash type spin min 1 max 64' uciok;;
    isready) echo readyok;;
    ucinewgame) ((++game));;
    setoption) case $rest in
        *EvalFile*) net=${rest#*value }; grep -qs strong "$net" && strong=1
            bonus=$(($(cat "$net" 2>&- | cksum | cut -d" " -f1) % 99991)); eval "$LOAD";;
        *Strong*true) strong=1;;
    esac;;
    position) set -- $rest; side=$3; plies=$(($# > 8 ? $# - 8 : 0));;
    go) move=; score="cp $((strong ? 31 : -12))"; eval "$GO"
        [[ $rest = "depth 3" ]] && score="cp $((bonus))"
        shuffle=(a1b1 g8h8 b1a1 h8g8)
        [[ $strong && $side$plies = w0 && ! $move ]] && move=a1a8 score='mate 1'
        echo "info depth 7 score $score"; echo "bestmove ${move:-${shuffle[plies % 4]}}";;
    quit) exit;;
esac; done"#;

/// Four openings, as an editor may save them.
const BOOK: &str = "\u{FEFF}# rooks\r\n6k1/5ppp/8/8/8/8/8/R6K w - -\r\n\r\n\
    6k1/5ppp/8/8/8/8/8/R5K1 w - - id \"two\";\r\n6k1/5ppp/8/8/8/8/8/R4K2 w\r\n6k1/5ppp/8/8/8/8/8/R3K3 w\r\n";

pub(crate) fn create_match_directory() -> TempDir {
    let directory = tempdir().unwrap();
    for (name, text) in [("engine", ENGINE), ("book.epd", BOOK), ("good.net", "strong"), ("poor.net", "weak")] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    directory
}

pub(crate) fn create_match_command(directory: &TempDir, line: &str) -> Command {
    let line = format!("match {line} --engine bash --engine-arg engine --book book.epd");
    create_command(directory.path(), &line)
}

pub(crate) fn get_json(command: &mut Command) -> Value {
    serde_json::from_str(&get_stdout(command.arg("--json"))).unwrap()
}

fn get_results(report: &Value) -> [u64; 3] {
    ["wins", "draws", "losses"].map(|key| report[key].as_u64().unwrap())
}

pub(crate) fn read_file(directory: &TempDir, name: impl AsRef<Path>) -> String {
    fs::read_to_string(directory.path().join(name)).unwrap()
}

#[track_caller]
pub(crate) fn assert_contains_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

#[test]
fn results_are_those_of_a() {
    let directory = create_match_directory();
    let report = get_json(&mut create_match_command(&directory, "good.net poor.net"));
    assert_eq!(get_results(&report), [4, 4, 0]);
    assert_eq!(report["pentanomial"], json!([0, 0, 0, 4, 0]));
    assert_eq!(report["endings"], json!({"checkmate": 4, "repetition": 4}));
    assert_eq!(report["elo"].as_f64().unwrap().round(), 191.0);

    let text =
        get_stdout(&mut create_match_command(&directory, "--option-b strong=TRUE --games 4 --depth 2 --nodes-b 9"));
    assert_contains_all(&text, &["A won 0, drew 2, lost 2", "-190.8", "(Mock, strong=TRUE, 9 nodes)"]);
    assert_contains_all(&read_file(&directory, "commands"), &["go nodes 5000\n", "go depth 2\n", "go nodes 9\n"]);
}

/// Compiles a net into the mock engine, as the checksum that its probe searches report.
const BUILD: &str = r#"{ echo '#!/usr/bin/env bash'; grep -qs strong {net} && echo strong=1
    echo "bonus=$(cksum <{net} | cut -c-4)"; cat engine; } >{exe} && chmod +x '{exe}'"#;

fn create_build_command(directory: &TempDir, line: &str, build: &str) -> Command {
    let temporary_directory = directory.path().join("a b'\"$(false);*");
    fs::create_dir_all(&temporary_directory).unwrap();
    let mut command = create_command(directory.path(), &format!("match {line} --book book.epd"));
    command.args(["--build", build]).env("TMPDIR", temporary_directory);
    command
}

#[test]
fn nets_are_compiled_into_engines() {
    let directory = create_match_directory();
    let report = get_json(&mut create_build_command(&directory, "good.net poor.net --pgn games.pgn", BUILD));
    assert_eq!((get_results(&report), &report["a"]), ([4, 4, 0], &json!("good.net")));
    assert_contains_all(
        &read_file(&directory, "games.pgn"),
        &["[White \"Mock (good.net)\"]\n[Black \"Mock (poor.net)\"]"],
    );
    assert!(!read_file(&directory, "commands").contains("EvalFile"));

    for (line, build, code, message) in [
        ("good.net poor.net", "make {net}", 2, "must contain {exe}"),
        ("good.net poor.net", "echo no rule for {net} {exe}; false", 1, "no rule for"),
        ("good.net poor.net", ": {net} {exe}", 1, "wrote no file"),
        ("good.net poor.net", &format!("{} # {{net}}", BUILD.replace("{net}", "good.net")), 1, "same executable"),
        ("good.net default", BUILD, 2, "pass --engine"),
        ("good.net poor.net --pgn games.pgn --resume", &format!("{BUILD};"), 2, "--build was"),
    ] {
        assert_contains_all(&get_stderr(&mut create_build_command(&directory, line, build), code), &[message]);
    }
}

#[test]
fn a_headerless_run_is_ranked_by_building_or_loading_its_nets() {
    let directory = create_match_directory();
    get_stdout(&mut train(directory.path(), "--inputs 768 --out run --network-save-period 1"));
    for mut command in
        [create_build_command(&directory, "run --games 2", BUILD), create_match_command(&directory, "run --games 2")]
    {
        let report = get_json(&mut command);
        assert_eq!(report["opponent"], "run/last.safetensors");
        assert_eq!(report["ranking"].as_array().unwrap().len(), 2, "{report}");
    }
}

#[test]
fn b_may_be_another_program_or_the_classical_evaluation() {
    let directory = create_match_directory();
    fs::write(directory.path().join("other"), format!("strong=1; {ENGINE}")).unwrap();
    let report = get_json(&mut create_match_command(&directory, "--engine-b bash --engine-arg-b other"));
    assert_eq!(get_results(&report), [0, 4, 4]);

    get_stdout(&mut create_match_command(&directory, "good.net classical --games 2"));
    assert_contains_all(&read_file(&directory, "commands"), &["Use NNUE value true", "Use NNUE value false"]);
}

#[test]
fn a_perfect_score_by_adjudication_is_valid_json() {
    let directory = create_match_directory();
    let mut command = create_match_command(&directory, "--option-a Strong=true --win-score 12 --win-plies 2");
    let report = get_json(command.env("GO", "((plies)) || move=a1b1"));
    assert_eq!(get_results(&report), [8, 0, 0]);
    assert_eq!(report["endings"], json!({"adjudicated win": 8}));
    assert!(report["elo"].as_f64().unwrap() > 500.0);
    assert!(report["elo_error"].is_null() && report["elo_interval"][0].is_f64());
}

#[test]
fn the_pgn_reads_back_and_does_not_depend_on_concurrency() {
    let directory = create_match_directory();
    fs::rename(directory.path().join("good.net"), directory.path().join("a\"]\n.net")).unwrap();
    let write = |line| {
        let mut command = create_match_command(&directory, line);
        command.args(["a\"]\n.net", "poor.net"]);
        command
    };
    get_stdout(&mut write("--pgn one.pgn --concurrency 1"));
    assert_contains_all(&get_stderr(&mut write("--pgn one.pgn"), 1), &["--overwrite"]);
    get_stdout(&mut write("--pgn three.pgn --concurrency 3"));
    let pgn = read_file(&directory, "one.pgn");
    assert_eq!(pgn, read_file(&directory, "three.pgn"));
    assert_contains_all(&pgn, &["[Round \"4\"]", "\n\n1. Ra8# {+M1/7} {checkmate} 1-0\n", "Kh8 {+0.31/7}"]);

    get_stdout(&mut create_command(directory.path(), "data convert one.pgn one.binpack"));
    let entries = nnue_data::binpack::Reader::open(directory.path().join("one.binpack")).unwrap();
    let labels = entries.map(Result::unwrap).map(|entry| (entry.score, entry.result as i8));
    let pair = [vec![(31999, 1)], [(-12, 0), (31, 0)].repeat(4)].concat();
    assert_eq!(labels.collect::<Vec<_>>(), pair.repeat(4));
}

#[test]
fn a_chess960_book_castles_as_king_takes_rook() {
    let directory = create_match_directory();
    fs::write(directory.path().join("book.epd"), "6k1/5ppp/8/8/8/8/8/RK6 w A -").unwrap();
    let mut command = create_match_command(&directory, "--max-plies 2 --pgn games.pgn");
    get_stdout(command.env("GO", "((plies)) || move=b1a1"));
    assert_contains_all(&read_file(&directory, "commands"), &["UCI_Chess960 value true", "RK6 w A - 0 1 moves b1a1\n"]);
    assert_contains_all(&read_file(&directory, "games.pgn"), &["[Variant \"Chess960\"]", "1. O-O-O"]);
}

#[test]
fn a_clock_is_shown_and_enforced() {
    let directory = create_match_directory();
    let mut command =
        create_match_command(&directory, "--option-b Strong=true --tc 40/900+2 --tc-b 0.01 --time-margin 0 --games 2");
    let report = get_json(command.env("GO", "((strong)) && sleep 0.02"));
    assert_eq!((get_results(&report), &report["time_losses"]), ([2, 0, 0], &json!([0, 2])));
    assert_contains_all(&report["warnings"].to_string(), &["on time"]);
    let go = "go wtime 900000 btime 10 winc 2000 binc 0 movestogo 40\n";
    assert_contains_all(&read_file(&directory, "commands"), &[go]);
}

#[test]
fn a_sequential_test_stops_when_it_is_decided() {
    let directory = create_match_directory();
    let run = |line: &str, code: i32| {
        let output = create_match_command(&directory, line).assert().code(code).get_output().clone();
        String::from_utf8(output.stdout).unwrap()
    };
    for (players, verdict, code) in [("good.net poor.net", "passed", 0), ("poor.net good.net", "failed", 4)] {
        let line = format!("{players} --sprt -50,50 --games 1000 --json");
        let report: Value = run(&line, code).parse().unwrap();
        assert_eq!(report["sprt"]["result"], verdict);
        assert!(report["games"].as_u64().unwrap() < 40, "{report}");
        assert_contains_all(&report["warnings"].to_string(), &["only 4 openings"]);
    }
    let text = run("good.net --sprt 0,5 --logistic", 5);
    assert_contains_all(&text, &["undecided: LLR", "logistic Elo [0, 5]"]);
}

#[test]
fn an_engine_that_crashes_or_hangs_loses_that_game_and_is_restarted() {
    for (script, cause) in [
        ("echo out of memory >&2; exit 3", "out of memory"),
        ("continue", "did not answer \"go nodes 5000\" within 2s"),
    ] {
        let directory = create_match_directory();
        let flags = "--option-b Strong=true --timeout 2 --concurrency 1 --pgn games.pgn --json";
        let mut command = create_match_command(&directory, flags);
        let go = format!("if ((strong && game == 3)) && mkdir failed 2>&-; then {script}; fi");
        let output = command.env("GO", go).assert().success().get_output().clone();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(get_results(&report), [1, 3, 4]);
        assert_eq!(report["engine_failures"], json!([0, 1]));
        assert_eq!(report["endings"]["engine failure"], 1);
        let log = String::from_utf8_lossy(&output.stderr);
        assert_contains_all(&log, &["B (default) loses game 3", cause]);
        assert_contains_all(&read_file(&directory, "games.pgn"), &["{engine failure} 1-0", "abandoned"]);
    }
}

#[test]
fn an_illegal_move_or_constant_crashes_end_the_match() {
    for (condition, script, expected, game_count) in [
        ("game == 3", "move=g8g6", "B (default) failed: in game 3: Mock played the illegal move", 2),
        ("1", "exit", "in most of 4 games: that of A (default) in 0, and that of B (default) in 4", 4),
    ] {
        let directory = create_match_directory();
        let flags = "--option-b Strong=true --concurrency 1 --pgn games.pgn --no-check";
        let mut command = create_match_command(&directory, flags);
        command.env("GO", format!("if ((strong && {condition})); then {script}; fi"));
        assert_contains_all(&get_stderr(&mut command, 1), &["before the failure: +", expected]);
        assert_eq!(read_file(&directory, "games.pgn").matches("[Event").count(), game_count);
    }
}

#[test]
fn castling_rights_are_file_letters_whenever_chess960_is_on() {
    for (flags, rights) in [("", "KQq"), ("--chess960", "HAa"), ("--option uci_chess960=TRUE", "HAa")] {
        let directory = create_match_directory();
        fs::write(directory.path().join("book.epd"), "r3k3/8/8/8/8/8/8/R3K2R w KQq -").unwrap();
        get_stdout(&mut create_match_command(&directory, &format!("--max-plies 1 {flags}")));
        assert_contains_all(&read_file(&directory, "commands"), &[&format!("R3K2R w {rights} - 0 1")]);
    }
}

#[test]
fn the_pgn_never_replaces_an_input() {
    let directory = create_match_directory();
    for input in ["book.epd", "./good.net", "engine"] {
        let expected = read_file(&directory, input);
        let mut command = create_match_command(&directory, &format!("good.net --pgn {input} --overwrite"));
        assert_contains_all(&get_stderr(&mut command, 1), &["is also an input"]);
        assert_eq!(read_file(&directory, input), expected);
    }
    let line = "match --engine bash --book book.epd:fen --pgn book.epd --overwrite";
    let message = get_stderr(&mut create_command(directory.path(), line), 1);
    assert_contains_all(&message, &["is also an input"]);
}

#[test]
fn the_engines_built_in_net_is_not_taken_for_an_ignored_one() {
    let directory = create_match_directory();
    save_net(&synthetic_net("sfnnv5,l1=8", 1), directory.path());
    let mut command = create_match_command(&directory, "net.nnue --games 2");
    get_stdout(command.env("LOAD", "cmp -s $net net.nnue && bonus="));
    assert_contains_all(&get_stderr(command.env("LOAD", "bonus="), 1), &["is not using it"]);
}

#[test]
fn a_net_that_is_not_loaded_is_reported() {
    let directory = create_match_directory();
    for (variable, script) in [
        ("LOAD", "echo info string Failed to open it"),
        ("GO", "[[ $net ]] && echo info string Failed to open it && exit"),
    ] {
        let message = get_stderr(create_match_command(&directory, "default good.net").env(variable, script), 1);
        assert_contains_all(&message, &["B (good.net) cannot play", "Failed to open it"]);
    }
    let mut with_option = create_match_command(&directory, "--option-a EvalFile=gone --games 2");
    let with_option = get_json(with_option.env("LOAD", "echo Cannot open it"));
    assert_contains_all(&with_option["warnings"].to_string(), &["A (default)", "Cannot open it"]);
    let ignore_net = "strong= bonus=";
    let message = get_stderr(create_match_command(&directory, "good.net").env("LOAD", ignore_net), 1);
    assert_contains_all(&message, &["A (good.net) cannot play", "is not using it"]);
    let ignored = get_json(create_match_command(&directory, "good.net --no-check").env("LOAD", ignore_net));
    assert_contains_all(&ignored["warnings"].to_string(), &["one player"]);
    assert_eq!(get_json(&mut create_match_command(&directory, "good.net"))["warnings"], json!([]));
}

#[test]
fn invalid_arguments_are_reported() {
    let directory = create_match_directory();
    for (line, code, expected) in [
        ("missing.nnue", 1, "missing.nnue is no net"),
        ("--option-a Hsah=1", 1, "has no option \"Hsah\""),
        ("--option-b Hash=65", 1, "an integer from 1 to 64"),
        ("--option Strong=yes", 1, "true or false"),
        ("good.net --net-option Weights", 1, "has no option \"Weights\""),
        ("good.net --option evalfile=poor.net", 2, "would replace this net"),
        ("--games 3", 2, "even number"),
        ("--sprt 5,0", 2, "must be increasing"),
        ("--tc 1:30", 2, "10+0.1"),
        (".", 1, "holds no checkpoints"),
    ] {
        assert_contains_all(&get_stderr(&mut create_match_command(&directory, line), code), &[expected]);
    }
    for (book, expected) in [
        ("", "no positions"),
        ("7k/8/8/8/8/8/8/K7 w", "the game is over"),
        ("\n7k/8/8/8/8/8/8/K6R w", "line 2: the position cannot occur"),
    ] {
        fs::write(directory.path().join("book.epd"), book).unwrap();
        assert_contains_all(&get_stderr(&mut create_match_command(&directory, ""), 1), &[expected]);
    }
}

#[test]
fn a_run_directory_is_ranked() {
    let directory = create_match_directory();
    get_stdout(&mut train(directory.path(), "--out run --max-epochs 3 --network-save-period 1"));
    let best = "run/checkpoints/stage-0-epoch-0000.safetensors";
    get_stdout(&mut create_command(directory.path(), &format!("serialize {best} best.nnue")));
    let rank = |line| {
        let mut command = create_match_command(&directory, line);
        command.env("LOAD", "cmp -s $net best.nnue && strong=1");
        command
    };
    let report = get_json(&mut rank("run --games 2"));
    let rows = report["ranking"].as_array().unwrap();
    assert_eq!(report["opponent"], "run/last.safetensors");
    assert_eq!((rows.len(), &rows[0]["a"]), (3, &json!(best)), "{report:#}");
    assert_eq!(get_results(&rows[0]), [1, 1, 0]);

    let text = get_stdout(&mut rank("run good.net --games 2"));
    let lines: Vec<_> = text.lines().collect();
    assert!(lines.len() == 5 && lines[2].ends_with(best), "{text}");
}

#[test]
fn a_book_may_be_a_pgn_or_compressed() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/books");
    let final_positions = fs::read_to_string(fixtures.join("book.fen")).unwrap();
    let compressed_position = "r1bqkb1r/pp1p1ppp/n4n2/2p1p3/8/2NP4/PPPBPPPP/R2QKBNR w KQkq - 0 5";
    for (book, expected) in [("book.pgn", &*final_positions), ("book.epd.gz", compressed_position)] {
        let directory = create_match_directory();
        let line = "match --engine bash --engine-arg engine --max-plies 1 --no-check --pgn out.pgn --book";
        let mut command = create_command(directory.path(), line);
        command.env("GO", "[[ $side = w ]] && move=a2a3 || move=h7h6");
        get_stdout(command.arg(fixtures.join(book)));
        let pgn = read_file(&directory, "out.pgn");
        assert_eq!(pgn.matches("[FEN ").count(), 2 * expected.lines().count());
        for fen in expected.lines() {
            assert_eq!(pgn.matches(&format!("[FEN \"{fen}\"]")).count(), 2, "{pgn}");
        }
    }
}
