//! `nnue-cli eval`, and how it and `inspect` reject files.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::tempdir;

use crate::support::training::train;
use crate::support::{FENS, get_stderr, get_stdout, nnue_cli, save_net, synthetic_net};

const SMALL_ROWS: &str = include_str!("../../../eval/tests/fixtures/synthetic/small-1.tsv");

fn take_small_rows(count: usize) -> String {
    SMALL_ROWS.split_inclusive('\n').take(1 + count).collect()
}

fn eval(net: &Path, fens: &str) -> assert_cmd::Command {
    let mut command = nnue_cli();
    command.arg("eval").arg(net).write_stdin(fens);
    command
}

#[test]
fn prints_the_engines_rows_in_order_on_any_number_of_threads() {
    let directory = tempdir().unwrap();
    let net = save_net(&synthetic_net("small", 1), directory.path());
    assert_eq!(get_stdout(&mut eval(&net, FENS)), SMALL_ROWS);

    let file = directory.path().join("many_positions.fen");
    fs::write(&file, FENS.repeat(25)).unwrap();
    let (header, rows) = SMALL_ROWS.split_at(take_small_rows(0).len());
    for threads in ["1", "3"] {
        let mut command = eval(&net, "");
        command.arg(&file).env("RAYON_NUM_THREADS", "3").args(["--threads", threads]);
        assert!(get_stdout(&mut command) == header.to_owned() + &rows.repeat(25));
    }
}

#[test]
fn bom_crlf_comments_and_epd_give_the_same_rows() {
    let directory = tempdir().unwrap();
    let net = save_net(&synthetic_net("small", 1), directory.path());
    let fens: Vec<&str> = FENS.lines().take(3).collect();
    let four_fields = fens[1].split(' ').take(4).collect::<Vec<_>>().join("  ");
    let list = format!("\u{FEFF}# mine\r\n{}\r\n\r\n  {four_fields} bm e4;\r\n{}", fens[0], fens[2]);
    assert_eq!(get_stdout(&mut eval(&net, &list)), take_small_rows(3));
    assert_eq!(get_stdout(&mut eval(&net, "")), take_small_rows(0));
    assert!(get_stderr(&mut eval(&net, &fens.join("\r")), 1).contains("LF or CRLF"));
}

#[test]
fn an_invalid_line_is_reported_after_the_rows_before_it() {
    let directory = tempdir().unwrap();
    let net = save_net(&synthetic_net("small", 1), directory.path());
    let list = format!("{FENS}\n8/8/8/8/8/8/8/8 w - -\n{FENS}");
    let output = eval(&net, &list).assert().code(1).stdout(SMALL_ROWS).get_output().clone();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("standard input, line 1002") && message.contains("kings"), "{message}");
    assert!(get_stderr(&mut eval(&net, &"x".repeat(100_000)), 1).contains("line 1"));
}

#[test]
fn arch_overrides_detection_where_the_header_allows() {
    let directory = tempdir().unwrap();
    let net = save_net(&synthetic_net("small", 1), directory.path());
    assert_eq!(get_stdout(eval(&net, FENS).args(["--arch", "SMALL"])), SMALL_ROWS);
    assert_ne!(get_stdout(eval(&net, FENS).args(["--arch", "small,head=skip"])), SMALL_ROWS);
    assert!(get_stderr(eval(&net, "").args(["--arch", "sfnnv5"]), 1).contains("holds small"));
    assert!(get_stderr(eval(&net, "").args(["--arch", "sfnnv99"]), 2).contains("sfnnv16"));
}

#[test]
fn invalid_nets_are_reported_with_path_and_cause() {
    let directory = tempdir().unwrap();
    let net = save_net(&synthetic_net("small", 1), directory.path());
    let whole = fs::read(&net).unwrap();
    let files = [(&whole[..1_000_000], "cut off"), (b"<!DOCTYPE html>\n<html>", "HTML"), (b"", "empty")];
    for (bytes, expected) in files {
        fs::write(&net, bytes).unwrap();
        for command in ["eval", "inspect", "visualize --out unused", "check --engine unused"] {
            let message = get_stderr(nnue_cli().args(command.split(' ')).arg(&net), 1);
            assert!(message.contains("net.nnue") && message.contains(expected), "{message}");
        }
    }
    assert!(get_stderr(nnue_cli().args(["eval", "missing.nnue"]), 1).contains("missing.nnue"));
}

fn start_eval(net: &Path) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nnue-cli"));
    command.arg("eval").arg(net).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

#[test]
fn answers_each_line_of_a_pipe_and_ends_quietly_when_it_closes() {
    let directory = tempdir().unwrap();
    let mut child = start_eval(&save_net(&synthetic_net("small", 1), directory.path()));
    let mut stdin = child.stdin.take().unwrap();
    let mut rows = BufReader::new(child.stdout.take().unwrap()).lines().skip(1);
    let mut fens = FENS.split_inclusive('\n');
    for expected in SMALL_ROWS.lines().skip(1).take(2) {
        stdin.write_all(fens.next().unwrap().as_bytes()).unwrap();
        assert_eq!(rows.next().unwrap().unwrap(), expected);
    }

    drop(rows);
    stdin.write_all(fens.next().unwrap().as_bytes()).unwrap();
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn accepts_a_run_directory_and_a_literal_fen() {
    let directory = tempdir().unwrap();
    get_stdout(&mut train(directory.path(), "--out run"));
    let (run, fen) = (directory.path().join("run"), FENS.lines().next().unwrap());
    let expected = get_stdout(&mut eval(&run.join("last.nnue"), fen));
    assert_eq!(expected.lines().count(), 2);
    assert_eq!(get_stdout(eval(&run, "").arg(fen)), expected);
}
