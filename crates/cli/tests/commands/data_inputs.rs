//! What the `data` commands and `eval` accept as input, and what they report about it.

use std::fs;
use std::path::Path;
use std::process::Command;

use nnue_data::{Dataset, Outcome};
use tempfile::tempdir;

use crate::support::background::BackgroundProcess;
use crate::support::training::{SAMPLE, assert_same_bytes, create_command};
use crate::support::{FENS, get_stderr, get_stdout, save_net, synthetic_net};

const GAMES: &[u8] = include_bytes!("../../../data/tests/fixtures/corner-cases.binpack");
const PGN: &str = "1. e4 {+0.22/9} e5 {-M4/9} 1-0\n";
const LINE: &str = "4k3/8/8/8/8/8/4P3/4K3 w - - 0 1 | 40 | 0.5\n";

/// Runs a shell script in which `$0` is the binary under test.
fn run_script(directory: &Path, script: &str) -> assert_cmd::Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_nnue-cli")]);
    command.current_dir(directory);
    command.into()
}

fn read_scores(path: &Path) -> Vec<i16> {
    let dataset = Dataset::open([path]).unwrap();
    dataset.entries().map(|entry| entry.unwrap().score).collect()
}

#[test]
fn standard_input_and_named_pipes_are_read_in_any_format() {
    let directory = tempdir().unwrap();
    let path = directory.path();
    fs::write(path.join("a.binpack"), GAMES).unwrap();
    for name in ["b.binpack", "b.plain.xz", "b.bin.bz2"] {
        get_stdout(&mut create_command(path, &format!("data convert a.binpack {name}")));
        let mut command = create_command(path, "data convert - c.binpack --overwrite");
        get_stdout(command.write_stdin(fs::read(path.join(name)).unwrap()));
        assert_same_bytes(path, "a.binpack", "c.binpack");
    }
    let script = "mkfifo pipe; cat b.plain.xz > pipe & \"$0\" data convert pipe:plain d.binpack";
    get_stdout(&mut run_script(path, script));
    assert_same_bytes(path, "a.binpack", "d.binpack");

    let script = "\"$0\" data convert - a.binpack --overwrite < a.binpack";
    assert!(get_stderr(&mut run_script(path, script), 1).contains("also an input"));
    let train = "train - --l1 8 --batch-size 64 --epoch-size 64 --max-epochs 1 --no-filters";
    get_stdout(create_command(path, train).write_stdin(GAMES));
}

#[test]
fn a_long_pipe_is_streamed_without_a_temporary_file() {
    let directory = tempdir().unwrap();
    let block = format!("{LINE}#{}\n", "x".repeat(1 << 16));
    let mut command = create_command(directory.path(), "data stats --json -- -:bullet-text");
    command.env("TMPDIR", "missing").write_stdin(block.repeat(600));
    let stats: serde_json::Value = serde_json::from_str(&get_stdout(&mut command)).unwrap();
    assert_eq!(stats["positions"], 600);
    assert_eq!(stats["bytes"], 600 * block.len());
}

#[test]
fn scores_are_rescaled_only_on_request_and_their_unit_is_printed() {
    let directory = tempdir().unwrap();
    let path = directory.path();
    fs::write(path.join("a.pgn"), PGN).unwrap();
    let output = create_command(path, "data convert a.pgn a.bin").unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).ends_with("with scores in centipawns\n"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("a.bin:unit=cp"));
    assert_eq!(read_scores(&path.join("a.bin")), [22, -31996]);

    let line = "data convert a.pgn a.bin:unit=cp b.bin --pawn-value 361";
    assert!(get_stdout(&mut create_command(path, line)).contains("rescaled to units of 361 per pawn"));
    assert_eq!(read_scores(&path.join("b.bin")), [79, -31996, 79, -31996]);
    for (arguments, expected) in
        [("a.pgn b.bin c.bin", "pass --pawn-value"), ("b.bin c.bin --pawn-value 208", ":unit=cp")]
    {
        let message = get_stderr(&mut create_command(path, &format!("data convert {arguments}")), 2);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_zeroed_block_of_a_large_binpack_is_skipped_and_the_output_is_valid() {
    let directory = tempdir().unwrap();
    let path = directory.path();
    let mut bytes = fs::read(SAMPLE).unwrap().repeat(3);
    bytes[2_500_000..][..4096].fill(0);
    fs::write(path.join("a.binpack"), bytes).unwrap();
    let message = get_stderr(&mut create_command(path, "data convert a.binpack b.binpack"), 0);
    assert!(message.contains("a.binpack: skipped 1 damaged section"), "{message}");
    assert!(message.contains("offset 2499") || message.contains("offset 2500"), "{message}");
    let stats = get_stdout(&mut create_command(path, "data stats --json b.binpack:max-damage=0"));
    let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
    let lost_count = 3 * 720_016 - stats["positions"].as_u64().unwrap();
    assert!((1000..2500).contains(&lost_count), "{lost_count}");
}

#[test]
fn a_weight_keeps_that_fraction() {
    let directory = tempdir().unwrap();
    let path = directory.path();
    fs::write(path.join("a.txt"), LINE.repeat(5000)).unwrap();
    get_stdout(&mut create_command(path, "data convert a.txt:0.1 b.bf"));
    assert!((420..580).contains(&read_scores(&path.join("b.bf")).len()));
    assert!(get_stderr(&mut create_command(path, "data convert a.txt:2 c.bf"), 1).contains("at most 1"));
}

#[test]
fn a_relabeled_list_has_no_results_and_never_replaces_its_teacher() {
    let directory = tempdir().unwrap();
    let path = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=32", 1), path);
    fs::write(path.join("a.fen"), FENS).unwrap();
    let relabel = |output| create_command(path, &format!("data relabel --net net.nnue a.fen {output}"));
    get_stdout(&mut relabel("a.binpack"));
    let dataset = Dataset::open([path.join("a.binpack")]).unwrap();
    let results: Vec<_> = dataset.entries().map(|entry| entry.unwrap().result).collect();
    assert_eq!(results, [Outcome::Unknown; 1000]);
    assert!(get_stderr(&mut relabel("a.bf"), 0).contains("1000 positions have no result"));
    let message = get_stderr(&mut relabel("net.nnue --output-format bin --overwrite"), 1);
    assert!(message.contains("also an input"), "{message}");
}

#[test]
fn eval_reads_training_data_and_compressed_or_utf16_lists() {
    let directory = tempdir().unwrap();
    let path = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=32", 1), path);
    fs::write(path.join("a.binpack"), GAMES).unwrap();
    for name in ["a.fen", "a.epd.gz"] {
        get_stdout(&mut create_command(path, &format!("data convert a.binpack {name}")));
    }
    let text = format!("\u{FEFF}{}", fs::read_to_string(path.join("a.fen")).unwrap());
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(path.join("utf16.txt"), utf16).unwrap();
    let eval = |name| get_stdout(&mut create_command(path, &format!("eval net.nnue {name}")));
    let expected = eval("a.fen");
    assert_eq!(expected.lines().count(), 861);
    for name in ["a.binpack", "a.epd.gz", "utf16.txt"] {
        assert!(eval(name) == expected, "{name}");
    }
}

#[test]
fn a_stop_signal_ends_a_conversion_with_nothing_written() {
    let (nets, directory) = (tempdir().unwrap(), tempdir().unwrap());
    let net = save_net(&synthetic_net("sfnnv5,l1=32", 1), nets.path());
    let relabel = format!("relabel --net {}", net.display());
    for (name, signal) in [("convert", "INT"), ("shuffle", "TERM"), (&relabel, "USR1")] {
        let mut command = create_command(directory.path(), &format!("data {name}"));
        // Far more than can be read before the signal arrives.
        command.args(vec![format!("{SAMPLE}:0.001"); 1000]).arg("out.bin");
        let mut running = BackgroundProcess::start(&command);
        running.wait_until(|| directory.path().join(".out.bin.lock").exists());
        assert_eq!(running.stop_with(signal).code, Some(3), "{name}");
        assert_eq!(directory.path().read_dir().unwrap().count(), 0, "{name}");
    }
}

#[test]
fn the_help_of_a_conversion_calls_no_filter_the_default() {
    for command in ["convert", "shuffle", "relabel"] {
        let help = get_stdout(&mut create_command(Path::new("."), &format!("data {command} -h")));
        let filters = help.split_once("Filters:").unwrap().1;
        assert!(filters.contains("[in training: "), "{help}");
        assert!(!filters.contains("the default") && !filters.contains("[default"), "{help}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_decompression_bomb_is_rejected_or_streamed_within_500_mb() {
    use nnue_data::Compression;

    const STREAM_BYTES: usize = 4 << 20;
    let directory = tempdir().unwrap();
    let path = directory.path();
    let convert = |name: &str, bytes: Vec<u8>, code| {
        fs::write(path.join(name), bytes).unwrap();
        let script = format!("ulimit -v 488000; exec \"$0\" data convert {name} out.bin --overwrite");
        let mut command = run_script(path, &script);
        // Address space counts against the limit, and each thread's arena reserves 64 MiB of it.
        command.env("RAYON_NUM_THREADS", "2").env("MALLOC_ARENA_MAX", "1");
        get_stderr(&mut command, code)
    };
    for compression in [Compression::Bzip2, Compression::Xz] {
        let extension = compression.extensions()[0];
        let compress = |bytes: &[u8]| compression.compress(bytes).unwrap();
        let zeros = compress(&vec![0; STREAM_BYTES]).repeat(2048);
        for format in ["binpack", "marlin", "pgn", "csv", "jsonl"] {
            let name = format!("bomb.{format}.{extension}");
            assert!(convert(&name, zeros.clone(), 1).contains(&name));
        }
        let comments = format!("{}\n", "#".repeat(1 << 16)).repeat(STREAM_BYTES >> 16);
        let stream = compress(format!("{LINE}{comments}").as_bytes());
        convert(&format!("long.txt.{extension}"), stream.repeat(130), 0);
        assert_eq!(read_scores(&path.join("out.bin")).len(), 130);
    }
}
