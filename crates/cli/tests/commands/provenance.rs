//! The recipe hash, the step and the parent that a net records.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::get_stdout;
use crate::support::training::{SAMPLE, assert_same_bytes, create_command, run_json, run_until_stopped, train};

fn read_provenance(directory: &Path, net: &str) -> Value {
    run_json(directory, &format!("inspect {net}"))["provenance"].take()
}

#[test]
fn a_net_records_its_recipe_step_and_parent_through_resumes_stages_and_conversions() {
    for (flags, extension) in [("--arch sfnnv5", "nnue"), ("--inputs 768", "bin")] {
        let directory = tempdir().unwrap();
        let directory = directory.path();
        get_stdout(&mut train(directory, &format!("{flags} --out base")));
        let parent = format!("base/last.{extension}");
        let base = run_json(directory, &format!("inspect {parent}"));
        assert_eq!([&base["provenance"]["step"], &base["provenance"]["parent"]], [&json!(6), &Value::Null]);

        fs::write(directory.join("stages.toml"), "[[stage]]\n[[stage]]\nlambda = 0.5").unwrap();
        let tuning = format!("--config stages.toml --resume-from-model {parent} --out tuned --max-time 0");
        run_until_stopped(&mut train(directory, &tuning));
        fs::remove_dir_all(directory.join("base")).unwrap();
        run_json(directory, "train --resume tuned");
        let expected = read_provenance(directory, "tuned");
        let digits = &base["sha256"].as_str().unwrap()[..12];
        assert_eq!(expected["parent"], json!({"name": parent, "sha256": digits}));
        assert_eq!(expected["step"], 12);
        assert_ne!(expected["recipe_hash"], base["provenance"]["recipe_hash"]);

        run_json(directory, "serialize tuned floats.safetensors");
        run_json(directory, &format!("serialize floats.safetensors a.{extension}"));
        run_json(directory, &format!("serialize a.{extension} b.{extension}"));
        for net in ["tuned/last", "b"] {
            assert_eq!(read_provenance(directory, &format!("{net}.{extension}")), expected, "{net}");
        }
        run_json(directory, "grow tuned wide.safetensors --l1 16");
        assert_eq!(read_provenance(directory, "wide.safetensors")["parent"]["name"], "tuned/last.safetensors");
        let text = get_stdout(&mut create_command(directory, &format!("inspect b.{extension}")));
        assert!(text.contains(&format!("parent        {parent}, whose SHA-256 starts with {digits}\n")), "{text}");
    }
}

#[test]
fn the_net_does_not_depend_on_directories_or_threads_and_an_explicit_description_wins() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    fs::copy(SAMPLE, directory.join("sample.binpack")).unwrap();
    get_stdout(&mut train(directory, "--out a --threads 1 --device cpu"));
    run_json(directory, "train sample.binpack --config a/config.toml --out other/b --threads 2 --save-top-k 1");
    assert_same_bytes(directory, "a/last.nnue", "other/b/last.nnue");

    run_json(directory, "serialize a named.nnue --description mine");
    let report = run_json(directory, "inspect named.nnue");
    assert_eq!([&report["description"], &report["provenance"]], [&json!("mine"), &Value::Null]);
}
