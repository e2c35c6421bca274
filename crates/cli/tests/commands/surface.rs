//! Pins what users and their programs depend on: flags, recipe keys, JSON keys, checkpoint keys,
//! and the bytes of seeded runs. After an intended change, `NNUE_UPDATE_SURFACE=1` rewrites the
//! files in `fixtures/surface`, and the changelog gets the upgrade step.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::tempdir;

use crate::support::training::{SAMPLE, create_command, train};
use crate::support::{get_stdout, nnue_cli};

/// A Stockfish net, and a headerless one with every optional part.
const NETS: [(&str, &str); 2] = [
    ("stockfish", "--arch sfnnv5"),
    ("headerless", "--inputs 768 --mirrored --l2 16 --l3 32 --output-buckets 8 --psqt-buckets 2"),
];

#[track_caller]
fn assert_pinned(name: &str, lines: impl IntoIterator<Item = String>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/surface/{name}.txt"));
    let actual: BTreeSet<String> = lines.into_iter().collect();
    if std::env::var_os("NNUE_UPDATE_SURFACE").is_some() {
        fs::write(&path, actual.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    }
    let expected: BTreeSet<String> = fs::read_to_string(&path).unwrap().lines().map(String::from).collect();
    let [removed, added] = [&expected - &actual, &actual - &expected];
    assert!(!actual.is_empty(), "{name} is empty");
    assert!(removed.is_empty() && added.is_empty(), "{name} lost {removed:#?} and gained {added:#?}");
}

/// The path of each leaf.
fn collect_key_paths(prefix: &str, value: &Value, paths: &mut Vec<String>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, field) in fields {
                collect_key_paths(&format!("{prefix}.{key}"), field, paths);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().for_each(|item| collect_key_paths(&format!("{prefix}[]"), item, paths));
        }
        _ => paths.push(prefix.to_owned()),
    }
}

/// Each argument of a command and of its subcommands, without the prose that explains it.
fn collect_arguments(command: &str, lines: &mut Vec<String>) {
    let help = get_stdout(nnue_cli().args(command.split_whitespace()).arg("--help"));
    let mut section = "";
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let (indent, text) = (line.len() - line.trim_start().len(), line.trim());
        match (indent, section) {
            (0, _) => section = text,
            (2, "Commands:") if !text.starts_with("help ") => {
                collect_arguments(&format!("{command} {}", text.split(' ').next().unwrap()), lines);
            }
            (2 | 6, _) if text.starts_with(['-', '[', '<']) => {
                lines.push(format!("nnue-cli{command} {}", text.split("  ").next().unwrap()));
            }
            _ => {}
        }
    }
}

#[test]
fn arguments_are_unchanged() {
    let mut lines = Vec::new();
    collect_arguments("", &mut lines);
    assert_pinned("arguments", lines);
}

#[test]
fn recipe_keys_and_their_defaults_are_unchanged() {
    let mut lines = Vec::new();
    for (name, flags) in NETS {
        let directory = tempdir().unwrap();
        get_stdout(&mut train(directory.path(), &format!("{flags} --out run")));
        let recipe: toml::Table =
            fs::read_to_string(directory.path().join("run/config.toml")).unwrap().parse().unwrap();
        let settings = recipe.iter().map(|(key, value)| format!("{name}: {key} = {value}"));
        // The data's path depends on the checkout.
        lines.extend(settings.filter(|line| !line.contains("sample.binpack")));
    }
    assert_pinned("recipe-keys", lines);
}

#[test]
fn json_and_checkpoint_keys_are_unchanged() {
    let (mut json_keys, mut checkpoint_keys) = (Vec::new(), Vec::new());
    let directory = tempdir().unwrap();
    let run_json = |line: &str| get_stdout(&mut create_command(directory.path(), line)).parse::<Value>().unwrap();
    for (name, flags) in NETS {
        get_stdout(&mut train(directory.path(), &format!("{flags} --validation-size 64 --out {name}")));
        let run = directory.path().join(name);
        for line in fs::read_to_string(run.join("metrics.jsonl")).unwrap().lines() {
            collect_key_paths("metrics", &line.parse().unwrap(), &mut json_keys);
        }
        collect_key_paths(&format!("inspect {name}"), &run_json(&format!("inspect {name} --json")), &mut json_keys);

        let bytes = fs::read(run.join("last.safetensors")).unwrap();
        let (_, header) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
        checkpoint_keys.extend(header.tensors().into_keys().map(|tensor| format!("{name}: tensor {tensor}")));
        for (key, text) in header.metadata().iter().flatten() {
            collect_key_paths(&format!("{name}: {key}"), &text.parse().unwrap_or(Value::Null), &mut checkpoint_keys);
        }
    }
    fs::copy(SAMPLE, directory.path().join("games.binpack")).unwrap();
    collect_key_paths("data stats", &run_json("data stats games.binpack --json"), &mut json_keys);
    let bench = "bench 768x32 --device cpu --seconds 0 --batch-size 64 --json";
    collect_key_paths("bench", &run_json(bench), &mut json_keys);
    assert_pinned("json-keys", json_keys);
    assert_pinned("checkpoint-keys", checkpoint_keys);
}

#[cfg(unix)]
#[test]
fn json_keys_of_a_match_are_unchanged() {
    use crate::matches::{create_match_command, create_match_directory, get_json};
    let (directory, mut keys) = (create_match_directory(), Vec::new());
    collect_key_paths(
        "match",
        &get_json(&mut create_match_command(&directory, "good.net poor.net --games 4")),
        &mut keys,
    );
    assert_pinned("match-keys", keys);
}

/// Float results depend on the instruction set and on the C library's `exp`.
#[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu", not(target_feature = "fma")))]
#[test]
fn seeded_runs_give_the_same_weights() {
    use sha2::{Digest, Sha256};
    let runs = [
        "--arch sfnnv1",
        "--arch sfnnv5 --filtered --wld-filtered --pc-filtered --jitter-lambda-sample 0.05",
        "--arch sfnnv16 --optimizer-name ranger21",
        "--arch sfnnv5 --optimizer-name schedulefree --no-qat",
        "--inputs 768",
        NETS[1].1,
    ];
    let hash_run = |flags| {
        let directory = tempdir().unwrap();
        get_stdout(&mut train(directory.path(), &format!("{flags} --seed 7 --device cpu:baseline --out run")));
        let bytes = fs::read(directory.path().join("run/last.safetensors")).unwrap();
        // The header holds the data's path.
        let (header_length, _) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
        let digest = Sha256::digest(&bytes[8 + header_length..]);
        format!("{flags}: {}", digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    };
    assert_pinned("run-hashes", runs.map(hash_run));
}
