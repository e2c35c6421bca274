//! `data convert`, `data shuffle`, and the other commands on what they write.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::support::training::{SAMPLE, assert_same_bytes, create_command};
use crate::support::{get_stderr, get_stdout, save_net, synthetic_net};

const GAMES: &[u8] = include_bytes!("../../../data/tests/fixtures/corner-cases.binpack");

fn create_directory_with_games() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.binpack"), GAMES).unwrap();
    directory
}

/// Returns stderr.
fn run(directory: &TempDir, line: &str, code: i32) -> String {
    get_stderr(&mut create_command(directory.path(), line), code)
}

fn get_stats(directory: &Path, arguments: &str) -> serde_json::Value {
    let line = format!("data stats --json {arguments}");
    serde_json::from_str(&get_stdout(&mut create_command(directory, &line))).unwrap()
}

#[test]
fn conversions_concatenate_inputs_and_report_losses() {
    let directory = create_directory_with_games();
    for step in ["a.binpack b.PLAIN.gz", "b.PLAIN.gz c --output-format bin", "c d.binpack --format bin"] {
        assert_eq!(run(&directory, &format!("data convert {step}"), 0), "");
    }
    assert_same_bytes(directory.path(), "a.binpack", "d.binpack");
    let losses = run(&directory, "data convert a.binpack c:bin e.bf", 0);
    assert!(losses.contains("lost their move") && losses.contains("lost their castling"), "{losses}");
    let [before, after] = ["a.binpack a.binpack", "e.bf"].map(|files| get_stats(directory.path(), files));
    assert_eq!(before["scores"], after["scores"]);
    assert!(run(&directory, "data convert e.bf f.vf", 0).contains("no moves or plies"));
}

#[test]
fn only_the_requested_filters_apply() {
    let directory = create_directory_with_games();
    let report = run(&directory, "data convert a.binpack b.bin --no-filters --filtered --min-ply 20", 0);
    assert!(report.contains("min ply") && !report.contains("piece count"), "{report}");
    let flags = "--no-filters --filtered --min-ply 20 --no-pc-filtered --no-placeholder-filtered";
    let expected = get_stats(directory.path(), &format!("a.binpack {flags}"));
    assert_eq!(get_stats(directory.path(), "b.bin")["positions"], expected["filters"]["kept"]);
    assert!(run(&directory, "data convert a.binpack c.bin --default-filters", 0).contains("unlikely result"));
}

#[test]
fn no_file_is_lost_or_left_half_written() {
    let directory = create_directory_with_games();
    run(&directory, "data convert a.binpack b.txt", 0);
    let text = fs::read_to_string(directory.path().join("b.txt")).unwrap();
    fs::write(directory.path().join("bad.txt"), format!("{text}oops")).unwrap();
    let last_line = format!("bad.txt, line {}:", text.lines().count() + 1);
    for (line, code, expected) in [
        ("convert a.binpack ./a.binpack --overwrite", 1, "also an input"),
        ("shuffle . b.txt --overwrite", 1, "also an input"),
        ("convert a.binpack b.txt", 1, "--overwrite"),
        ("convert bad.txt:max-damage=0 b.txt --overwrite", 1, &last_line),
        ("convert a.binpack b.txt --overwrite --min-ply 60000", 1, "no position is left"),
        ("convert a.binpack - --output-format plain", 1, "name a file"),
        ("convert a.binpack:binpak c.bf", 1, "viriformat"),
        ("generate c.binpack --engine no-such-engine", 1, "not on the PATH"),
        ("convert a.binpack c.pgn", 2, "not written"),
        ("convert a.binpack c.dat", 2, "--output-format"),
        ("convert a.binpack c.bf --format nonsense", 2, "viriformat"),
    ] {
        let message = run(&directory, &format!("data {line}"), code);
        assert!(message.contains(expected), "{line}: {message}");
    }
    assert_eq!(fs::read_to_string(directory.path().join("b.txt")).unwrap(), text);
    assert_eq!(fs::read(directory.path().join("a.binpack")).unwrap(), GAMES);
    assert_eq!(directory.path().read_dir().unwrap().count(), 3);
}

#[test]
fn a_shuffle_larger_than_its_memory_is_the_same_shuffle() {
    let directory = create_directory_with_games();
    fs::copy(SAMPLE, directory.path().join("s.binpack")).unwrap();
    run(&directory, "data shuffle s.binpack whole.bf --seed 3", 0);
    run(&directory, "data shuffle s.binpack parts.bf --seed 3 --memory 1", 0);
    assert_same_bytes(directory.path(), "whole.bf", "parts.bf");
    let [before, after] = ["s.binpack", "parts.bf"].map(|file| get_stats(directory.path(), file));
    for key in ["positions", "scores", "results", "piece_counts"] {
        assert_eq!(before[key], after[key]);
    }
}

#[test]
fn other_commands_take_every_format() {
    let directory = create_directory_with_games();
    fs::create_dir(directory.path().join("more")).unwrap();
    run(&directory, "data convert a.binpack more/b.bf.zst", 0);
    run(&directory, "data convert a.binpack v.binpack --output-format viriformat", 0);
    let train = "train --l1 8 --batch-size 64 --epoch-size 64 --max-epochs 1";
    assert!(run(&directory, &format!("{train} v.binpack"), 1).contains("--format viriformat"));
    run(&directory, &format!("{train} v.binpack --format viriformat"), 0);
    let log = run(&directory, &format!("{train} a.binpack more:2 v.binpack:vf --min-ply 16"), 0);
    assert!(log.contains("bulletformat has no moves or plies"), "{log}");

    save_net(&synthetic_net("sfnnv5,l1=32", 1), directory.path());
    run(&directory, "inspect net.nnue --data more/b.bf.zst", 0);
    run(&directory, "serialize net.nnue b.nnue --ft-optimize --ft-optimize-data more --ft-optimize-count 100", 0);
}

#[cfg(unix)]
#[test]
fn a_link_is_never_replaced() {
    let directory = create_directory_with_games();
    let path = |name| directory.path().join(name);
    let _socket = std::os::unix::net::UnixListener::bind(path("socket")).unwrap();
    fs::write(path("old"), "old").unwrap();
    for (target, link, code) in
        [("old", "to-file.binpack", 0), ("socket", "to-socket.binpack", 1), ("nothing", "to-nothing.binpack", 1)]
    {
        std::os::unix::fs::symlink(target, path(link)).unwrap();
        run(&directory, &format!("data convert a.binpack {link} --overwrite"), code);
        assert!(path(link).is_symlink(), "{link}");
    }
    assert_same_bytes(directory.path(), "a.binpack", "old");
    let line = "data generate to-socket.binpack --engine none --overwrite";
    assert!(run(&directory, line, 1).contains("not a regular file"));
}
