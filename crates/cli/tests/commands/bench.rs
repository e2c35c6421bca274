//! `nnue-cli bench`, and the choice of the device.

use serde_json::Value;

use crate::support::training::create_command;
use crate::support::{get_stderr, get_stdout};

const QUICK: &str = "--seconds 0 --batch-size 256 --device cpu --threads 1";

#[test]
fn json_has_a_row_for_each_net_and_no_file_is_written() {
    let directory = tempfile::tempdir().unwrap();
    let recipe = "arch = 'sfnnv5'\nl1 = 16\n[[stage]]\n[[stage]]\n";
    std::fs::write(directory.path().join("recipe.toml"), recipe).unwrap();
    let line = format!("bench 768x32 768x10-multi-layer recipe.toml --filters --packed-loader --json {QUICK}");
    let report: Value = get_stdout(&mut create_command(directory.path(), &line)).parse().unwrap();

    let rows = report["rows"].as_array().unwrap();
    let names: Vec<_> = rows.iter().map(|row| row["net"].as_str().unwrap()).collect();
    assert_eq!(names, ["768x32", "768x10-multi-layer", "recipe.toml"]);
    for row in rows {
        let [combined, device, loader] =
            ["", "device_", "loader_"].map(|prefix| row[format!("{prefix}positions_per_second")].as_f64().unwrap());
        assert!(combined > 0.0 && device > 0.0 && loader > 0.0, "{row}");
        assert_eq!(row["bottleneck"], if loader < device { "loader" } else { "device" });
        assert!(row["packed_loader_positions_per_second"].as_f64().unwrap() > 0.0, "{row}");
        assert_eq!(row["batch_size"], 256);
        let phases: Vec<_> = row["phase_milliseconds"].as_object().unwrap().keys().collect();
        assert_eq!(phases, ["backward", "dense", "forward", "sort"]);
    }
    assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn the_table_is_aligned_markdown() {
    let directory = tempfile::tempdir().unwrap();
    let text = get_stdout(&mut create_command(directory.path(), &format!("bench 768x32 {QUICK}")));
    let [title, "", heading, rule, row] = text.lines().collect::<Vec<_>>()[..] else {
        panic!("{text}");
    };
    assert!(title.contains("on the CPU") && title.contains("the built-in sample, without filters"), "{title}");
    assert!(heading.contains("| positions/s |") && row.starts_with("| 768x32 |"), "{text}");
    assert!(rule.chars().all(|character| "|-: ".contains(character)), "{rule}");
    assert_eq!([heading.len(), rule.len()], [row.len(); 2], "{text}");
}

#[test]
fn invalid_arguments_are_reported() {
    let directory = tempfile::tempdir().unwrap();
    for (flags, code, expected) in [
        ("sfnnv99", 2, "`sfnnv99` is neither a recipe file"),
        ("--seconds=-1", 2, "--seconds"),
        ("768x32 --data missing.binpack", 1, "missing.binpack"),
    ] {
        let error = get_stderr(&mut create_command(directory.path(), &format!("bench --device cpu {flags}")), code);
        assert!(error.contains(expected), "{error}");
    }
}

#[cfg(not(feature = "cuda"))]
#[test]
fn listing_gpus_without_one_is_an_error() {
    let directory = tempfile::tempdir().unwrap();
    for line in ["train --gpus 0,1", "train --gpus 0", "bench --gpus 0"] {
        let error = get_stderr(&mut create_command(directory.path(), line), 1);
        assert!(error.contains("this build has no CUDA backend"), "{error}");
    }
}
