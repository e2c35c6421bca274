//! The description beside a headerless net, and what `inspect` and `eval` make of such nets.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::support::training::{assert_same_bytes, create_command, train};
use crate::support::{FENS, get_stderr, get_stdout};

fn run(directory: &Path, line: &str) -> String {
    get_stdout(create_command(directory, line).write_stdin(FENS))
}

fn copy_squared_relu_fixture() -> TempDir {
    let directory = tempdir().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/squared-relu");
    for entry in fs::read_dir(fixture).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), directory.path().join(entry.file_name())).unwrap();
    }
    directory
}

#[test]
fn the_description_replaces_the_recipe_and_a_contradiction_is_rejected() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let flags = "--inputs 768 --l1 32 --activation crelu --eval-scale 300 --lr 0.05 --out run";
    get_stdout(&mut train(directory, flags));
    let expected = run(directory, "eval run/last.safetensors");
    assert_eq!(run(directory, "eval run/last.bin"), expected);
    assert_eq!(run(directory, "eval run/last.bin --config run/config.toml"), expected);

    run(directory, "serialize run/last.bin floats.safetensors");
    run(directory, "serialize floats.safetensors again.bin");
    get_stdout(&mut train(directory, "--resume-from-model again.bin --l1 32 --max-epochs 0 --out tuned"));
    assert_same_bytes(directory, "run/last.bin", "tuned/last.bin");
    let [original, tuned] = ["run", "tuned"].map(|run| {
        let text = fs::read_to_string(directory.join(run).join("last.bin.txt")).unwrap();
        // The last line is the provenance.
        text.trim_end().rsplit_once('\n').unwrap().0.to_owned()
    });
    assert_eq!(original, tuned);

    fs::write(directory.join("screlu.toml"), "inputs='768'\nl1=32\neval-scale=300").unwrap();
    for (line, stated) in [
        ("eval run/last.bin --config screlu.toml", "-> 1, CReLU"),
        ("match run/last.bin --config screlu.toml --engine sh --engine-arg engine", "-> 1, CReLU"),
        ("serialize run/last.bin other.bin --eval-scale 400", "* 300 /"),
    ] {
        fs::write(directory.join("engine"), "echo uciok; cat >/dev/null").unwrap();
        let error = get_stderr(&mut create_command(directory, line), 1);
        assert!(error.contains("run/last.bin.txt: ") && error.contains(stated), "{error}");
    }

    let description = fs::read_to_string(directory.join("again.bin.txt")).unwrap();
    let utf16 = format!("\u{FEFF}{}", description.replace('\n', "\r\n"));
    let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(directory.join("again.bin.txt"), utf16).unwrap();
    assert_eq!(run(directory, "eval again.bin"), expected);
    fs::write(directory.join("again.bin.txt"), description.replace("CReLU", "ReLU")).unwrap();
    let error = get_stderr(&mut create_command(directory, "eval again.bin"), 1);
    assert!(error.contains("again.bin.txt: the description of the net is damaged"), "{error}");
    fs::write(directory.join("again.bin.txt"), "Trained in May").unwrap();
    let error = get_stderr(&mut create_command(directory, "eval again.bin"), 1);
    assert!(error.contains("give its recipe with --config"), "{error}");
    assert_eq!(run(directory, "eval again.bin --config run/config.toml"), expected);
}

#[test]
fn a_squared_relu_net_is_evaluated_exactly() {
    let directory = copy_squared_relu_fixture();
    let directory = directory.path();
    let expected = fs::read_to_string(directory.join("squared-relu.tsv")).unwrap();
    let line = "eval squared-relu.bin squared-relu.fen --config squared-relu.toml";
    assert_eq!(run(directory, line), expected);

    run(directory, "serialize squared-relu.bin floats.safetensors --config squared-relu.toml");
    run(directory, "serialize floats.safetensors again.bin");
    assert_eq!(run(directory, "eval again.bin squared-relu.fen"), expected);
    let report = run(directory, "inspect again.bin --data squared-relu.fen");
    assert!(report.contains("max(acc[i], 0) * max(acc[i], 0)"), "{report}");
    run(directory, "visualize again.bin --out pictures");
}

#[test]
fn inspect_reports_output_weights_that_overflow_a_16_bit_product() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    fs::write(directory.join("net.toml"), "inputs='768'\nl1=8").unwrap();
    for (weights, range, count, verdict) in
        [([-128, 128], [-32640, 32640], 0, "fits i16"), ([-129, 129], [-32895, 32895], 2, "overflows i16 for 2 ")]
    {
        let mut values = vec![0_i16; 769 * 8 + 16 + 1];
        values[769 * 8..][..2].copy_from_slice(&weights);
        let bytes: Vec<_> = values.into_iter().flat_map(i16::to_le_bytes).collect();
        fs::write(directory.join("net.bin"), bytes).unwrap();
        assert!(run(directory, "inspect net.bin --config net.toml").contains(verdict));
        let report: Value = run(directory, "inspect net.bin --config net.toml --json").parse().unwrap();
        let expected = json!({"range": range, "weights_at_risk": count, "overflow_possible": count > 0});
        assert_eq!(report["output_product"], expected);
    }
}
