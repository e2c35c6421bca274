//! The commands that are timed.

/// A name, a recipe with `; ` between its lines, and flags of `nnue-cli bench`. A quoted value may be a
/// placeholder, as in [`COMMANDS`].
#[rustfmt::skip]
pub(super) const TRAINING: &[(&str, &str, &str)] = &[
    ("small", "arch = 'small'", ""),
    ("sfnnv1", "arch = 'sfnnv1'", ""),
    ("sfnnv2", "arch = 'sfnnv2'", ""),
    ("sfnnv3", "arch = 'sfnnv3'", ""),
    ("sfnnv4", "arch = 'sfnnv4'", ""),
    ("sfnnv5", "arch = 'sfnnv5'", ""),
    ("sfnnv6", "arch = 'sfnnv6'", ""),
    ("sfnnv7", "arch = 'sfnnv7'", ""),
    ("sfnnv8", "arch = 'sfnnv8'", ""),
    ("sfnnv9", "arch = 'sfnnv9'", ""),
    ("sfnnv10", "arch = 'sfnnv10'", ""),
    ("sfnnv16", "arch = 'sfnnv16'", ""),
    ("sfnnv20", "arch = 'sfnnv20'", "--batch-size 16384"),
    ("768x128", "inputs = '768'; l1 = 128", ""),
    ("768x512", "inputs = '768'; l1 = 512", ""),
    ("768x1024", "inputs = '768'; l1 = 1024", ""),
    ("varied/l1-256", "arch = 'sfnnv5'; l1 = 256", ""),
    ("varied/l1-512", "arch = 'sfnnv5'; l1 = 512", ""),
    ("varied/batch-1024", "arch = 'sfnnv5'", "--batch-size 1024"),
    ("varied/batch-131072", "arch = 'sfnnv5'", "--batch-size 131072"),
    ("varied/adamw", "arch = 'sfnnv5'; optimizer-name = 'adamw'", ""),
    ("varied/ranger21", "arch = 'sfnnv5'; optimizer-name = 'ranger21'", ""),
    ("varied/schedulefree", "arch = 'sfnnv5'; optimizer-name = 'schedulefree'", ""),
    ("varied/no-qat", "arch = 'sfnnv5'; qat = false", ""),
    ("varied/filters", "arch = 'sfnnv5'", "--filters"),
    ("varied/teacher", "arch = 'sfnnv5'; teacher = 'NET:sfnnv5'", ""),
    ("varied/768x128-teacher", "inputs = '768'; l1 = 128; teacher = 'NET:sfnnv5'", ""),
    ("varied/avx2", "arch = 'sfnnv5'", "--device cpu:avx2"),
    ("varied/one-thread", "arch = 'sfnnv5'", "--threads 1"),
];

/// A name and a command. Upper-case words are placeholders for files and counts, and a command with `DATA`, `FENS`,
/// `RUNS` or `COUNT` is also timed on ten times the input.
#[rustfmt::skip]
pub(super) const COMMANDS: &[(&str, &str)] = &[
    ("start", "--version"),
    ("serialize", "serialize CHECKPOINT:sfnnv9 OUT:out.nnue --overwrite"),
    ("import", "serialize NET:sfnnv9 OUT:out.safetensors --overwrite"),
    ("ft-optimize", "serialize NET:sfnnv5 OUT:out.nnue --ft-optimize --ft-optimize-data DATA --ft-optimize-count COUNT:10000 --overwrite"),
    ("resume-and-save", "train --resume RUN:sfnnv9"),
    ("dry-run", "train DATA --arch sfnnv9 --dry-run"),
    ("runs", "runs RUNS:100 --chart OUT:runs.svg --overwrite"),
    ("inspect", "inspect NET:sfnnv9"),
    ("visualize", "visualize NET:sfnnv9 --out OUT:pictures"),
    ("eval", "eval NET:sfnnv5 FENS"),
    ("validate", "validate NET:sfnnv5 --data DATA --no-filters"),
    ("validate-pair", "validate NET:small NET:sfnnv5 --data DATA --no-filters --worst 1000"),
    ("data-stats", "data stats DATA"),
    ("data-convert", "data convert DATA OUT:out.bf --overwrite"),
    ("data-shuffle", "data shuffle DATA OUT:out.bf --overwrite"),
    ("data-dedup", "data dedup DATA OUT:out.binpack --overwrite"),
    ("data-dedup-spilled", "data dedup DATA OUT:out.binpack --memory 4 --overwrite"),
    ("data-split", "data split DATA OUT:out.binpack --held-out OUT:held-out.binpack --overwrite"),
    ("data-interleave", "data interleave DATA DATA OUT:out.binpack --overwrite"),
    ("data-relabel", "data relabel DATA OUT:out.binpack --net NET:sfnnv5 --overwrite"),
    ("data-generate", "data generate OUT:out.binpack --net NET:sfnnv5 --positions COUNT:50000 --seed 42 --overwrite"),
];
