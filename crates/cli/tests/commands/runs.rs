//! `nnue-cli runs`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::training::{create_command, read_metrics, run_json, run_until_stopped, train};
use crate::support::{get_stderr, get_stdout};

fn copy_run(directory: &Path, source: &str, destination: &str) {
    fs::create_dir_all(directory.join(destination)).unwrap();
    for name in ["config.toml", "metrics.jsonl", "last.safetensors"] {
        fs::copy(directory.join(source).join(name), directory.join(destination).join(name)).unwrap();
    }
}

fn collect_key(report: &Value, key: &str) -> Value {
    report["runs"].as_array().unwrap().iter().map(|run| run[key].clone()).collect()
}

#[test]
fn the_table_has_final_results_and_only_the_settings_that_differ() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let stages = "[[stage]]\n[[stage]]\nlr = 0.002\n";
    fs::write(directory.join("stages.toml"), format!("lr = 0.001\n{stages}")).unwrap();
    let flags = "--inputs 768 --validation-size 64";
    get_stdout(&mut train(directory, &format!("{flags} --out runs/a --lr 0.01 --threads 1")));
    get_stdout(&mut train(directory, &format!("{flags} --out runs/nested/b --config stages.toml")));
    run_until_stopped(&mut train(directory, &format!("{flags} --out runs/stopped --lr 0.01 --max-time 0")));

    let report = run_json(directory, "runs runs runs/a");
    assert_eq!(collect_key(&report, "status"), json!(["finished", "finished", "unfinished"]));
    assert_eq!(collect_key(&report, "steps"), json!([6, 12, 1]));
    assert_eq!(collect_key(&report, "positions"), json!([384, 768, 64]));
    let settings = json!([{"lr": 0.01}, {"lr": {"stages": [0.001, 0.002]}}, {"lr": 0.01}]);
    assert_eq!(collect_key(&report, "settings"), settings);
    let metrics = read_metrics(&directory.join("runs/nested/b")).pop().unwrap();
    let run = &report["runs"][1];
    assert_eq!([&run["train_loss"], &run["val_loss"]], [metrics.train_loss, metrics.val_loss.unwrap()]);
    assert_eq!(run["provenance"]["step"], 12);

    let table = get_stdout(&mut create_command(directory, "runs runs"));
    let rows: Vec<_> = table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    assert_eq!(rows[0], "run status steps loss validation positions/s lr");
    let results = format!("finished 2/2 12 {:.6} *{:.6} ", metrics.train_loss, metrics.val_loss.unwrap());
    assert!(rows[2].contains(&results) && rows[2].ends_with(" 0.001 > 0.002"), "{table}");

    // The many keys in which the two kinds of nets differ share a column.
    get_stdout(&mut train(directory, "--out runs/stockfish --arch sfnnv5"));
    let table = get_stdout(&mut create_command(directory, "runs runs"));
    assert!(table.lines().next().unwrap().len() < 120 && table.contains(" inputs=768 "), "{table}");
}

#[test]
fn damaged_runs_are_listed_with_what_is_intact() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--inputs 768 --out runs/0"));
    let metrics = fs::read_to_string(directory.join("runs/0/metrics.jsonl")).unwrap();
    for (run, name, contents) in [
        ("runs/1", "metrics.jsonl", format!("{metrics}{{\"stage\":0,\"ep")),
        ("runs/2", "metrics.jsonl", format!("{}\n{metrics}", "\0".repeat(100_000))),
        ("runs/3", "config.toml", "lr = [".to_owned()),
        ("runs/4", "last.safetensors", "truncated".to_owned()),
    ] {
        copy_run(directory, "runs/0", run);
        fs::write(directory.join(run).join(name), contents).unwrap();
    }
    fs::create_dir(directory.join("runs/5")).unwrap();
    fs::write(directory.join("runs/5/metrics.jsonl"), "").unwrap();

    let report = run_json(directory, "runs runs --chart losses.svg");
    let statuses = json!(["finished", "finished", "damaged", "damaged", "damaged", "unfinished"]);
    assert_eq!(collect_key(&report, "status"), statuses);
    assert_eq!(collect_key(&report, "steps"), json!([6, 6, 6, 6, 6, null]));
    assert_eq!(collect_key(&report, "settings"), json!(vec![json!({}); 6]));
    let warnings = get_stderr(&mut create_command(directory, "runs runs"), 0);
    for expected in ["2: metrics.jsonl: line 1 ", "3: config.toml: ", "4: last.safetensors: "] {
        assert!(warnings.contains(expected), "{warnings}");
    }

    fs::create_dir(directory.join("empty")).unwrap();
    for (line, code, expected) in [
        ("runs empty", 1, "there is no run"),
        ("runs runs missing", 1, "cannot list missing"),
        ("runs runs --chart losses.svg", 1, "--overwrite"),
        ("runs runs --chart losses.png", 2, ".svg"),
    ] {
        let error = get_stderr(&mut create_command(directory, line), code);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_chart_names_the_ten_best_of_many_runs() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    get_stdout(&mut train(directory, "--inputs 768 --out template"));
    for index in 0..12 {
        let run = format!("runs/r&{index:02}");
        copy_run(directory, "template", &run);
        let mut metrics = read_metrics(&directory.join(&run)).pop().unwrap();
        metrics.val_loss = Some(1.0 / f64::from(index + 1));
        fs::write(directory.join(run).join("metrics.jsonl"), json!(metrics).to_string()).unwrap();
    }
    get_stdout(&mut create_command(directory, "runs runs --chart losses.svg"));
    let svg = fs::read_to_string(directory.join("losses.svg")).unwrap();
    let named: Vec<_> = (0..12).filter(|index| svg.contains(&format!("r&amp;{index:02}<"))).collect();
    assert_eq!(named, Vec::from_iter(2..12));
    assert_eq!(svg.matches("<polyline").count(), 24);
}
