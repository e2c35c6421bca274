//! `nnue-cli check`. The engine here is a shell script that asks `nnue-cli eval`.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use nnue_format::Preset;
use tempfile::{TempDir, tempdir};

use crate::support::random_net::save_random_net;
use crate::support::training::{create_command, train};
use crate::support::{get_stderr, get_stdout, save_net, synthetic_net};

/// `LOAD` is the code that takes `EvalFile`, `FLAGS` go to `eval`, and `SHOW` prints a value.
const ENGINE: &str = r#"
net=default.nnue
while read -r word rest; do case $word in
    uci) printf 'id name Mock\noption name EvalFile type string\nuciok\n';;
    isready) echo readyok;;
    setoption) eval "${LOAD:-net=\${rest#*value \}}";;
    position) fen=${rest#fen };;
    eval)
        if [ -z "$started" ]; then
            started=1; rm -f fens rows; mkfifo fens rows
            "$NNUE_CLI" eval "$net" $FLAGS <fens >rows &
            exec 3>fens 4<rows; read -r header <&4
        fi
        echo "$fen" >&3; read -r psqt positional value <&4
        eval "${SHOW:-echo \$value}";;
esac; done"#;

fn check(directory: &Path, line: &str) -> Command {
    let mut command = create_command(directory, &format!("check {line} --positions 60 --engine sh"));
    command.args(["--engine-arg", "-c", "--engine-arg", ENGINE]);
    command.env("NNUE_CLI", env!("CARGO_BIN_EXE_nnue-cli"));
    command
}

fn create_directory_with_net(architecture: &str) -> TempDir {
    let directory = tempdir().unwrap();
    save_net(&synthetic_net(architecture, 1), directory.path());
    directory
}

#[track_caller]
fn assert_fails(command: &mut Command, cause: &str) {
    let message = get_stderr(command, 1);
    assert!(message.contains(cause), "{message}");
}

#[test]
fn the_json_report_has_the_counts_and_the_failures() {
    let directory = create_directory_with_net("sfnnv5,l1=16");
    for (show, code, mismatch_count) in [("echo $value", 0, 0), ("echo $((value + 7))", 1, 60)] {
        let result = check(directory.path(), "net.nnue --json").env("SHOW", show).assert().code(code);
        let report: serde_json::Value = serde_json::from_slice(&result.get_output().stdout).unwrap();
        assert_eq!([&report["evaluations"]["compared"], &report["evaluations"]["mismatches"]], [60, mismatch_count]);
        assert_eq!(report["passed"], code == 0);
        assert_eq!(report["failures"].as_array().unwrap().len(), code as usize);
    }
}

#[test]
fn works_on_every_architecture() {
    for preset in Preset::ALL {
        let directory = create_directory_with_net(&format!("{preset},l1=16"));
        let report = get_stdout(&mut check(directory.path(), "net.nnue"));
        assert!(report.contains("60 of 60 agree exactly"), "{report}");
    }
}

#[test]
fn each_mismatch_cause_is_reported() {
    let directory = create_directory_with_net("sfnnv4,l1=32");
    let directory = directory.path();
    fs::copy(create_directory_with_net("sfnnv5,l1=16").path().join("net.nnue"), directory.join("default.nnue"))
        .unwrap();
    for (variable, value, cause) in [
        ("FLAGS", "--arch sfnnv5,l1=32", "the net has the skip head, and the engine the squared head"),
        ("LOAD", ":", "kept its default net"),
        ("LOAD", "exit 1", "refused the file"),
        ("SHOW", "echo ERROR: the file was not loaded", "refused the file"),
        ("SHOW", "echo $((2 * value))", "about 2.000 times ours"),
        ("SHOW", "echo $((value + ((count += 1) == 9)))", "differs on 1 of the positions"),
        ("SHOW", "echo $((psqt / 16 + 500))", "evaluations are not this net's"),
        ("SHOW", "echo Unknown command", "printed no evaluation"),
    ] {
        assert_fails(check(directory, "net.nnue").env(variable, value), cause);
    }
    assert_fails(&mut check(directory, "net.nnue --embedded"), "own net is not this one");
    assert_fails(check(directory, "net.nnue --timeout 1").env("SHOW", "read -r a; read -r b"), "did not answer");
}

/// The net of `fixtures/test_engine.rs`.
const TEST_ENGINE_RECIPE: &str = "inputs = '768'\nl1 = 16\noutput-buckets = 4
king-buckets = [0,0,1,1, 2,2,2,2, 3,3,3,3, 3,3,3,3, 3,3,3,3, 3,3,3,3, 3,3,3,3, 3,3,3,3]";

#[test]
fn planted_bugs_are_named_and_a_correct_engine_passes() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_random_net(TEST_ENGINE_RECIPE, &directory.join("net.bin"));
    fs::write(directory.join("engine.rs"), include_str!("../fixtures/test_engine.rs")).unwrap();
    let check_test_engine = |flags: &str, pattern: &str, bug: &str| {
        let mut command =
            create_command(directory, &format!("check net.bin --positions 300 --eval-command static {flags}"));
        command.args(["--eval-pattern", pattern]).env("BUG", bug);
        command
    };
    let build = "EVALFILE={net} rustc --edition 2021 engine.rs && cp engine {exe}";
    let report = get_stdout(check_test_engine("", "raw: {value}", "").args(["--build", build]));
    assert!(report.contains("built with the net") && report.contains("300 of 300 agree exactly"), "{report}");

    for (bug, flags, diagnosis) in [
        ("flip", "", "wrong flip: Black's accumulator must use `square ^ 56`, but the engine does not flip the pieces"),
        ("king-flip", "", "wrong king map: the engine looks up Black's king without flipping"),
        ("king-map", "", "takes the king bucket 0 instead of 1 on c1"),
        ("bucket", "", "wrong bucket: the engine takes the output bucket 1 instead of 0 with 9 pieces, 2 instead of 1"),
        ("perspective", "", "wrong perspective order: the engine takes White's accumulator first"),
        ("perspective", "--fit-scaling", "wrong perspective order"),
        ("transposition", "", "wrong transposition: the engine reads fc0.weight as [input][bucket][output], but"),
        ("scale", "", "wrong scale: the engine's numbers are about 0.8"),
        ("material", "", "on purpose, pass --fit-scaling"),
        ("white", "", "pass --white-pov"),
        ("", "--white-pov", "leave out --white-pov"),
    ] {
        let mut command = check_test_engine(&format!("--engine ./engine {flags}"), "raw: {value}", bug);
        assert_fails(&mut command, diagnosis);
    }
    for (bug, flags, pattern) in [
        ("material", "--fit-scaling", "{value} cp"),
        ("white", "--white-pov", "{value} cp"),
        ("", "--pawn-value 250", "{value} pawns"),
    ] {
        let report = get_stdout(&mut check_test_engine(&format!("--engine ./engine {flags}"), pattern, bug));
        assert!(report.contains("300 of 300 agree"), "{report}");
    }
    assert_fails(&mut check_test_engine("--engine ./engine", "Eval: {value}", ""), "its last line was \"raw: ");
}

#[test]
fn a_headerless_net_is_loaded_through_an_option() {
    let directory = tempdir().unwrap();
    get_stdout(&mut train(directory.path(), "--inputs 768 --l2 8 --out run"));
    for net in ["run/last.bin", "run/last.safetensors"] {
        let report = get_stdout(&mut check(directory.path(), net));
        assert!(report.contains("given the net as EvalFile") && report.contains("60 of 60 agree within 1"), "{report}");
    }
}

#[test]
fn positions_may_come_from_a_file() {
    let directory = create_directory_with_net("small,l1=8");
    let directory = directory.path();
    let (legal, in_check, illegal) =
        ("4k3/8/8/8/8/8/8/R3K3 w Q -", "4k3/8/8/8/8/8/8/r3K3 w - -", "R3k3/8/8/8/8/8/8/4K3 w - -");
    let from = |fens: String| {
        let mut command = check(directory, "net.nnue --fens -");
        command.write_stdin(fens);
        command
    };
    let report = get_stdout(&mut from(format!("{in_check}\r\n{legal}\r\n{illegal}\r\n")));
    assert!(report.contains("2 skipped") && report.contains("1 of 1 agree"), "{report}");
    assert_fails(&mut from(in_check.to_owned()), "found none");
}

#[test]
fn a_file_name_that_uci_cannot_encode_is_supported() {
    let directory = create_directory_with_net("small,l1=8");
    let name = "two  spaces\nquit.nnue";
    fs::rename(directory.path().join("net.nnue"), directory.path().join(name)).unwrap();
    get_stdout(check(directory.path(), "").arg(name));
}

#[test]
fn a_wrong_scale_is_detected_although_the_engine_agrees() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let recipe = "--out run --arch sfnnv5 --l1 32 --batch-size 1024 --epoch-size 300000 --lr 0.004";
    get_stdout(&mut train(directory, recipe));
    get_stdout(&mut create_command(directory, "serialize run/last.safetensors wide.nnue --ft-quantized-one 255"));

    let report = get_stdout(&mut check(directory, "run/last.safetensors"));
    assert!(report.contains("internal units on average"), "{report}");
    get_stdout(&mut check(directory, "run/last.nnue"));
    get_stdout(&mut check(directory, "run/last.nnue --source run/last.safetensors"));
    assert!(get_stdout(&mut check(directory, "wide.nnue --no-scale-test")).contains("60 of 60 agree"));
    assert_fails(&mut check(directory, "wide.nnue"), "seems to be quantized at 255");
    assert_fails(&mut check(directory, "wide.nnue --source run/last.safetensors"), "quantized at about 25");
}

#[test]
fn a_run_directory_resolves_to_its_checkpoint() {
    let directory = tempdir().unwrap();
    get_stdout(&mut train(directory.path(), "--out run"));
    for line in ["run", "run/last.nnue --source run"] {
        let report = get_stdout(&mut check(directory.path(), line));
        assert!(report.contains("quantizing"), "{report}");
    }
}
