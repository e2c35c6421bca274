//! `nnue-cli grow`, and runs that grow their starting weights.

use std::fs;
use std::path::Path;

use nnue_sparse_kernels::Tensor;

use crate::support::training::{SAMPLE, assert_same_bytes, create_command, read_tensor, train};
use crate::support::{FENS, get_stderr, get_stdout};

fn evaluate(directory: &Path, net: &str) -> String {
    get_stdout(create_command(directory, &format!("eval {net}")).write_stdin(FENS))
}

/// The value columns of `eval`, without the stack's number.
fn list_values(directory: &Path, net: &str) -> Vec<String> {
    evaluate(directory, net).lines().map(|row| row.split('\t').take(3).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn grown_nets_evaluate_as_before_whichever_way_they_grow() {
    for (flags, net, growth) in [
        ("--arch sfnnv5", "small/last.nnue", "--l1 16 --l2 20 --l3 40 --layer-stacks 16"),
        ("--inputs 768", "small/last.bin", "--l1 16 --output-buckets 8"),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let directory = directory.path();
        train(directory, &format!("{flags} --lr 0.02 --out small")).assert().success();
        let expected = list_values(directory, net);
        for source in [net, "small"] {
            let line = format!("grow {source} large.safetensors {growth} --overwrite --json");
            let report: serde_json::Value =
                serde_json::from_str(&get_stdout(&mut create_command(directory, &line))).unwrap();
            assert!(report["target"]["parameters"].as_u64() > report["source"]["parameters"].as_u64());
            assert_eq!(list_values(directory, "large.safetensors"), expected, "{source}");

            fs::remove_dir_all(directory.join("resumed")).ok();
            let resume = format!("{flags} {growth} --resume-from-model {source} --max-epochs 0 --out resumed");
            assert!(get_stderr(&mut train(directory, &resume), 0).contains("grow into"));
            assert_eq!(list_values(directory, "resumed"), expected, "{source}");
        }
    }
}

#[test]
fn a_later_stage_grows_and_resumes_and_its_new_neurons_learn() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let recipe = format!(
        "data = {SAMPLE:?}\ninputs = '768'\nbatch-size = 256\nepoch-size = 5120\nlr = 0.003\nmax-epochs = 1\n\
         [[stage]]\nl1 = 16\nl2 = 4\nl3 = 4\n[[stage]]\nl1 = 32\nl2 = 8\nl3 = 8\n"
    );
    fs::write(directory.join("recipe.toml"), &recipe).unwrap();
    fs::write(directory.join("untrained.toml"), recipe + "max-epochs = 0\n").unwrap();
    create_command(directory, "train --config recipe.toml --out run").assert().success();
    create_command(directory, "train --config untrained.toml --out untrained").assert().success();
    create_command(directory, "serialize run net.bin --config recipe.toml").assert().success();
    assert_same_bytes(directory, "net.bin", "run/last.bin");

    let [before, after] = ["untrained", "run"].map(|run| directory.join(run).join("last.safetensors"));
    // A column is a neuron of the layer before. Of the dense layers, only the old neurons' rows are compared.
    for (tensor, row_count, column_count) in
        [(Tensor::Table(0), 768, 32), (Tensor::Weight(0), 4, 32), (Tensor::Weight(1), 4, 8), (Tensor::Weight(2), 1, 8)]
    {
        let [old, new] = [&before, &after].map(|path| read_tensor(path, tensor));
        let get_changes = |column: usize| -> Vec<f32> {
            (0..row_count).map(|row| row * column_count + column).map(|index| new[index] - old[index]).collect()
        };
        // The old neurons come first in each half of the accumulator, and in each perspective's products.
        let half_len = if tensor == Tensor::Weight(1) || tensor == Tensor::Weight(2) { 8 } else { 16 };
        let new_columns = (0..column_count).filter(|column| column % half_len >= half_len / 2);
        let changes: Vec<_> = new_columns.map(get_changes).collect();
        // Weight decay alone would move a weight far less.
        let has_learned = |changes: &Vec<f32>| changes.iter().any(|change| change.abs() > 2e-3);
        assert!(changes.iter().all(has_learned), "{tensor} has a dead neuron");
        assert!(
            (1..changes.len()).all(|index| !changes[..index].contains(&changes[index])),
            "{tensor} has tied neurons"
        );
    }

    let line = "train --resume-from-checkpoint run/checkpoints/stage-0-last.safetensors --out resumed";
    create_command(directory, line).assert().success();
    assert_same_bytes(directory, "resumed/last.bin", "run/last.bin");
}

#[test]
fn rejects_inexact_growth_and_unsafe_targets() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    train(directory, "--inputs 768 --out run").assert().success();
    for (line, expected) in [
        ("grow run new.safetensors --l2 8", "the number of dense layers would change. To learn from the old net"),
        ("grow run new.safetensors", "is the source's own architecture"),
        ("grow run new.bin --l1 16", "expected a name that ends in .safetensors"),
        ("grow run/last.bin run/last.safetensors --l1 16 --overwrite", "optimizer state would be lost"),
    ] {
        let message = get_stderr(&mut create_command(directory, line), 2);
        assert!(message.contains(expected), "{line}: {message}");
    }
    let message = get_stderr(&mut train(directory, "--inputs 768 --l2 8 --resume-from-model run/last.bin"), 2);
    assert!(message.contains("--teacher"), "{message}");
    assert!(!directory.join("new.safetensors").exists());
}
