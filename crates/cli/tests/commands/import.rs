//! The commands on files of nnue-pytorch.

#[allow(dead_code, reason = "the importer's own tests use the rest")]
#[path = "../../../pytorch/tests/import/torch.rs"]
mod torch;

use std::fs;

use tempfile::tempdir;

use crate::support::training::{assert_same_bytes, assert_same_weights, create_command, train};
use crate::support::{FENS, get_stderr, get_stdout};
pub(crate) use torch::Torch;

#[test]
fn every_command_accepts_both_checkpoint_versions() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let (single_table, block_tables) =
        (Torch::with_single_table(23296, 8), Torch::with_block_tables(&[4560, 24576], 8));
    fs::write(directory.join("a.ckpt"), single_table.file(&single_table.checkpoint(&[]))).unwrap();
    fs::write(directory.join("b.pt"), block_tables.file(&block_tables.whole_model())).unwrap();
    let run = |line: String| get_stdout(create_command(directory, &line).write_stdin(FENS));
    for (file, head) in [("a.ckpt", "squared head"), ("b.pt", "concat head")] {
        assert!(run(format!("serialize --overwrite {file} net.nnue")).contains(head));
        assert!(run("inspect net.nnue".into()).contains("description   Network trained with nnue-cli.\n"));
        assert!(run(format!("inspect {file}")).contains(head));
        assert!(run(format!("eval {file}")) == run("eval net.nnue".into()));

        run(format!("serialize --overwrite {file} floats.safetensors"));
        run("serialize --overwrite floats.safetensors again.nnue".into());
        assert_same_bytes(directory, "net.nnue", "again.nnue");

        let flags = format!("--resume-from-model {file} --out {file}.run --max-epochs 0");
        get_stdout(&mut train(directory, &flags));
        assert_same_weights(directory, "net.nnue", &format!("{file}.run/last.nnue"));
    }
    let resume = &mut train(directory, "--resume-from-checkpoint a.ckpt");
    assert!(get_stderr(resume, 1).contains("--resume-from-model"));
}

#[test]
fn a_truncated_checkpoint_writes_nothing() {
    let directory = tempdir().unwrap();
    let torch = Torch::with_single_table(22528, 8);
    fs::write(directory.path().join("a.ckpt"), &torch.file(&torch.checkpoint(&[]))[..9999]).unwrap();
    let error = get_stderr(&mut create_command(directory.path(), "serialize a.ckpt a.nnue"), 1);
    assert!(error.contains("a.ckpt: ") && error.contains("cut off"), "{error}");
    assert!(!directory.path().join("a.nnue").exists());
}
