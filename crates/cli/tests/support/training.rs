//! Helpers for tests that train.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use nnue_model::Source;
use nnue_sparse_kernels::{Backend, Batch, Buffer, Cpu, Precision};
use nnue_train::{Checkpoint, Metrics};

use super::{FENS, get_stdout, nnue_cli};

pub(crate) const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/sample.binpack");

/// `nnue-cli` with the words of `line`, in `directory`.
pub(crate) fn create_command(directory: &Path, line: &str) -> Command {
    let mut command = nnue_cli();
    command.current_dir(directory).args(line.split_whitespace());
    command
}

/// Runs `line` with `--json` in `directory`. It must succeed.
pub(crate) fn run_json(directory: &Path, line: &str) -> serde_json::Value {
    get_stdout(create_command(directory, line).arg("--json")).parse().unwrap()
}

/// Trains a tiny net on the sample, in epochs of 3 steps, unless `flags` say otherwise.
pub(crate) fn train(directory: &Path, flags: &str) -> Command {
    let mut command = create_command(directory, "train");
    let tiny = "--l1 8 --batch-size 64 --epoch-size 192 --max-epochs 2 --no-filters";
    command.arg(SAMPLE).args(tiny.split(' '));
    command.args(flags.split_whitespace());
    command
}

pub(crate) fn read_metrics(run: &Path) -> Vec<Metrics> {
    let text = fs::read_to_string(run.join("metrics.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub(crate) fn assert_same_bytes(directory: &Path, first: &str, second: &str) {
    let [a, b] = [first, second].map(|name| fs::read(directory.join(name)).unwrap());
    assert!(a == b, "{first} and {second} differ");
}

/// As [`assert_same_bytes`] for two `.nnue` files, apart from their descriptions, which record how they were trained.
#[track_caller]
pub(crate) fn assert_same_weights(directory: &Path, first: &str, second: &str) {
    let [a, b] = [first, second].map(|name| {
        let mut bytes = fs::read(directory.join(name)).unwrap();
        let description_len = u32::from_le_bytes(bytes.as_chunks().0[2]) as usize;
        bytes.drain(8..12 + description_len);
        bytes
    });
    assert!(a == b, "the weights of {first} and {second} differ");
}

/// Checks that the quantization-aware forward pass on a run's checkpoint gives the integers that
/// `eval` gives for its net.
pub(crate) fn assert_training_matches_eval(run: &Path) {
    let checkpoint = Checkpoint::open(&run.join("last.safetensors")).unwrap();
    let model = checkpoint.model();
    let mut backend = Cpu::new(model.topology(Precision::QUANTISED), 0).unwrap();
    model.load(&checkpoint, &mut backend, &[Buffer::Weights]).unwrap();
    let (mut batch, mut batcher) = (Batch::default(), model.batcher());
    for fen in FENS.lines() {
        batcher.push(&mut batch, &fen.parse().unwrap(), 0.0, 0.5);
    }
    let outputs = backend.evaluate(&batch, Buffer::Weights).unwrap();
    let rows = get_stdout(create_command(run, "eval last.nnue").write_stdin(FENS));
    let evaluated: Vec<Vec<f64>> =
        rows.lines().skip(1).map(|row| row.split('\t').take(2).map(|n| n.parse().unwrap()).collect()).collect();
    let trained: Vec<_> = outputs.iter().map(|o| vec![o.psqt, o.positional]).collect();
    assert!(trained == evaluated, "{model}");
    let distinct: std::collections::BTreeSet<_> = evaluated.iter().map(|row| row[1] as i32).collect();
    assert!(distinct.len() > 32, "{model} has too few distinct evaluations");
}

pub(crate) fn read_saved_state(run: &Path) -> Option<nnue_train::State> {
    let checkpoint = Checkpoint::open(&run.join("last.safetensors")).ok()?;
    Some(checkpoint.training().unwrap().1.clone())
}

/// Epochs of 3 steps end between lookahead syncs, and on both momentum buffers.
pub(crate) const SCHEDULES: &str = "--lr 0.01 --start-lambda 0.9 --end-lambda 0.5 --lambda-schedule-steps 12 \
    --jitter-lambda-batch 0.05 --jitter-decay-lambda-batch 0.9 --jitter-lambda-sample 0.05 \
    --dense-weight-decay 1e-5 --ft-weight-decay 1e-6 --filtered --wld-filtered";

pub(crate) fn assert_same_runs(directory: &Path, first: &str, second: &str) {
    let headerless = directory.join(first).join("last.bin").exists();
    let net = if headerless { "last.bin" } else { "last.nnue" };
    for file in ["last.safetensors", net, "config.toml"] {
        assert_same_bytes(directory, &format!("{first}/{file}"), &format!("{second}/{file}"));
    }
    let [a, b] = [first, second].map(|run| -> Vec<_> {
        let lines = read_metrics(&directory.join(run)).into_iter();
        lines.map(|m| (m.stage, m.epoch, m.step, m.lr, m.lambda, m.train_loss)).collect()
    });
    assert_eq!(a, b);
}

/// Runs a command that must stop early, and returns its stdout.
pub(crate) fn run_until_stopped(command: &mut Command) -> String {
    String::from_utf8_lossy(&command.assert().code(3).get_output().stdout).into_owned()
}

/// The smallest net, on the data that `flags` name.
pub(crate) fn train_headerless(directory: &Path, flags: &str) -> Command {
    let tiny = "--inputs 768 --l1 8 --batch-size 64 --epoch-size 192 --max-epochs 1";
    create_command(directory, &format!("train {tiny} {flags}"))
}

/// The entries of the built-in sample with indices in `range`.
pub(crate) fn read_sample(range: std::ops::Range<usize>) -> Vec<nnue_data::Entry> {
    let dataset = nnue_data::Dataset::open([SAMPLE]).unwrap();
    dataset.entries().take(range.end).skip(range.start).map(Result::unwrap).collect()
}

/// Writes `entries` in the format of the extension of `path`.
pub(crate) fn write_entries(path: &Path, entries: &[nnue_data::Entry]) {
    let (mut bytes, format) = (Vec::new(), nnue_data::Format::from_path(path).unwrap());
    let mut writer = nnue_data::Writer::new(&mut bytes, format, None).unwrap();
    writer.write(entries).unwrap();
    writer.finish().unwrap();
    fs::write(path, bytes).unwrap();
}

/// One tensor of the weights in the checkpoint at `path`.
pub(crate) fn read_tensor(path: &Path, tensor: nnue_sparse_kernels::Tensor) -> Vec<f32> {
    let checkpoint = Checkpoint::open(path).unwrap();
    let mut values = vec![0.0; checkpoint.model().len(tensor)];
    checkpoint.read(tensor, 0, &mut values).unwrap();
    values
}
