//! `--json` of the commands whose other tests read their text.

use std::fs;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::training::{create_command, read_metrics, run_json, run_until_stopped, train};
use crate::support::{FENS, get_stdout, save_net, synthetic_net};

#[test]
fn train_reports_its_files_and_why_it_stopped() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let stopped: Value = run_until_stopped(&mut train(directory, "--out run --max-time 0 --json")).parse().unwrap();
    assert_eq!([&stopped["stop_reason"], &stopped["metrics"]["step"]], [&json!("time-limit"), &json!(1)]);
    let finished = run_json(directory, "train --resume run");
    assert_eq!(finished["stop_reason"], "finished");
    assert_eq!(finished["metrics"], json!(read_metrics(&directory.join("run")).last()));
    assert!(["net", "checkpoint"].iter().all(|&key| directory.join(finished[key].as_str().unwrap()).is_file()));
}

#[test]
fn eval_has_the_values_of_its_rows() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=16", 1), directory);
    for fens in [FENS, "# none"] {
        let run = |line| get_stdout(create_command(directory, line).write_stdin(fens));
        let report: Value = run("eval net.nnue --json").parse().unwrap();
        let format_row = |row: &Value| format!("{}\t{}\t{}", row["psqt"], row["positional"], row["value"]);
        assert!(
            report["evaluations"].as_array().unwrap().iter().map(format_row).eq(run("eval net.nnue").lines().skip(1))
        );
    }
}

#[test]
fn serialize_visualize_and_generate_report_the_files_that_they_write() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=16", 1), directory);
    let get_size = |path: &Value| directory.join(path.as_str().unwrap()).metadata().unwrap().len();
    for (target, format) in [(". --out-sha", "leb128"), ("floats.safetensors", "floats")] {
        let report = run_json(directory, &format!("serialize net.nnue {target}"));
        assert_eq!([&report["size"], &report["format"]], [&json!(get_size(&report["path"])), &json!(format)]);
    }
    let report = run_json(directory, "serialize net.nnue a.nnue --description abc");
    assert_eq!(report["tensors"], run_json(directory, "inspect a.nnue")["tensors"]);
    let estimate = run_json(directory, "serialize --estimate-size --arch sfnnv5 --l1 16 --description abc");
    assert_eq!(estimate["size"], synthetic_net("sfnnv5,l1=16", 1).architecture().raw_file_len() + 3);

    let report = run_json(directory, "visualize net.nnue --out pictures");
    let figures = report["figures"].as_array().unwrap();
    assert!(figures.iter().chain([&report["page"]]).all(|path| get_size(path) > 0));
    assert_eq!(figures.len() + 1, directory.join("pictures").read_dir().unwrap().count());

    let report = run_json(directory, "data generate games.bin --net net.nnue --games 3 --seed 5");
    assert_eq!([&report["games"], &report["seed"]], [3, 5]);
    assert_eq!(report["results"].as_object().unwrap().values().map(|count| count.as_u64().unwrap()).sum::<u64>(), 3);
    // A record of this format takes 40 bytes.
    assert_eq!(report["outputs"][0]["positions"], get_size(&report["outputs"][0]["path"]) / 40);
}

#[test]
fn every_listed_recipe_has_the_settings_of_its_text() {
    let directory = tempdir().unwrap();
    let report = run_json(directory.path(), "recipe");
    let recipes = report["recipes"].as_array().unwrap();
    assert!(recipes.len() > 3);
    for recipe in recipes {
        let name = recipe["name"].as_str().unwrap();
        let text = fs::read_to_string(format!("{}/../../docs/recipes/{name}.toml", env!("CARGO_MANIFEST_DIR")));
        let expected: toml::Table = text.unwrap().parse().unwrap();
        assert_eq!(run_json(directory.path(), &format!("recipe {name}"))["recipe"], json!(expected));
    }
}
