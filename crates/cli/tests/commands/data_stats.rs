use std::fs;

use nnue_data::Entry;
use nnue_data::binpack::{Reader, Writer};
use serde_json::Value;

use crate::support::{get_stderr, get_stdout, nnue_cli};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/sample.binpack");

fn get_stats(arguments: &[&str]) -> Value {
    let output = get_stdout(nnue_cli().args(["data", "stats", "--json"]).args(arguments));
    serde_json::from_str(&output).unwrap()
}

#[test]
fn the_sample_is_valid_and_small() {
    let output = nnue_cli().args(["data", "stats", SAMPLE]).assert().success().stderr("");
    assert!(String::from_utf8_lossy(&output.get_output().stdout).contains("positions  720016"));
    assert!(fs::metadata(SAMPLE).unwrap().len() <= 2_000_000);
}

#[test]
fn files_are_added_and_every_position_is_accounted_for() {
    let stats = get_stats(&[SAMPLE, SAMPLE]);
    assert_eq!(stats["positions"], 2 * 720_016);
    let dropped = stats["filters"]["dropped"].as_object().unwrap().values();
    let total: u64 = dropped.chain([&stats["filters"]["kept"]]).map(|count| count.as_u64().unwrap()).sum();
    assert_eq!(stats["positions"], total);
}

#[test]
fn filter_flags_choose_the_filters() {
    let in_use = |flags: &str| {
        let stats = get_stats(&[&[SAMPLE], &flags.split(' ').collect::<Vec<_>>()[..]].concat());
        let mut names: Vec<_> = stats["filters"]["dropped"].as_object().unwrap().keys().cloned().collect();
        names.sort();
        names.join(" ")
    };
    assert_eq!(in_use("--no-filters"), "no_score");
    assert_eq!(in_use("--no-smart-fen-skipping --no_wld_filtered --soft-early-fen-skipping -1"), "no_score");
    assert_eq!(in_use("--no-filters --simple_eval_skipping=100"), "no_score simple_eval");
    assert_eq!(in_use("--no-filters --no-filtered --filtered"), "capture_or_check no_score");
    let message = get_stderr(nnue_cli().args(["data", "stats", SAMPLE, "--ply-y1", "-1"]), 2);
    assert!(message.contains("ply-y1 is -1"), "{message}");
}

#[test]
fn a_file_with_scores_from_the_wrong_point_of_view_is_reported() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("flipped.binpack");
    let mut writer = Writer::new(fs::File::create(&path).unwrap());
    for entry in Reader::open(SAMPLE).unwrap().take(5000).map(Result::unwrap) {
        writer.write(&Entry { score: -entry.score, ..entry }).unwrap();
    }
    writer.finish().unwrap();
    let message = get_stderr(nnue_cli().args(["data", "stats", SAMPLE]).arg(&path), 0);
    assert!(
        message.contains("flipped.binpack: scores and results disagree") && !message.contains("sample"),
        "{message}"
    );
}

#[test]
fn a_truncated_file_is_reported() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("cut.binpack");
    fs::write(&path, &fs::read(SAMPLE).unwrap()[..500_000]).unwrap();
    let message = get_stderr(nnue_cli().args(["data", "stats"]).arg(&path), 1);
    assert!(message.contains("cut.binpack, offset 0") && message.contains("cut off"), "{message}");
}
