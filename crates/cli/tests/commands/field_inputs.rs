//! Small files in the shape of those that other programs write, and the entries that they hold.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{get_stdout, nnue_cli};

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/field-inputs");

fn list_strings(values: &Value) -> Vec<String> {
    let to_string = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    values.as_array().unwrap().iter().map(to_string).collect()
}

#[test]
fn each_file_converts_to_its_expected_entries() {
    let (inputs, outputs) = (Path::new(DIRECTORY), tempfile::tempdir().unwrap());
    let cases = fs::read(inputs.join("expected.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&cases).unwrap();
    assert_eq!(cases.len(), 23);
    for case in &cases {
        let file = case["file"].as_str().unwrap();
        let output = outputs.path().join(format!("{file}.plain"));
        let mut command = nnue_cli();
        command.args(["data", "convert"]).arg(inputs.join(file)).arg(&output);
        get_stdout(command.args(list_strings(&case["args"])));
        let text = fs::read_to_string(output).unwrap();
        for key in ["score", "result", "ply", "move"] {
            let values = text.lines().filter_map(|line| line.strip_prefix(key));
            let actual: Vec<_> = values.map(str::trim).collect();
            if let Some(expected) = case.get(key) {
                assert_eq!(actual, list_strings(expected), "{file}: {key}");
            }
        }
    }
}
