//! nnue-pytorch's files.
//!
//! An input that starts with `PK` is a file. Any other is a pickle, and joins the storages of a
//! small model in an archive, since a change inside an archive would only break its checksum.

#[path = "../../../crates/pytorch/tests/import/torch.rs"]
mod torch;

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use nnue_pytorch_import::TorchFile;
use torch::Torch;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::support::{check_weights, create_temporary_file};
use crate::{CheckResult, Target};

/// The weights of a file that opens can be read and exported.
pub const PYTORCH: Target = Target {
    name: "pytorch",
    check,
    seeds,
    words: "( t R b u e s a } ] ) 0 1 N Q q\0 h\0 K\0 K\x01 J\0\0\0\0 _modules _parameters _buffers ls_keys params",
};

fn create_model() -> Torch {
    Torch::with_block_tables(&[4560], 8)
}

fn create_keyed_model() -> Torch {
    Torch::with_stack_table(&[4560], &[187; 192], &[])
}

static STORAGES: LazyLock<Vec<u8>> = LazyLock::new(|| torch::archive(create_model().storages()));

fn with_storages(pickle: &[u8]) -> Vec<u8> {
    let mut zip = ZipWriter::new_append(Cursor::new(STORAGES.clone())).unwrap();
    zip.start_file(torch::PICKLE, SimpleFileOptions::default()).unwrap();
    zip.write_all(pickle).unwrap();
    zip.finish().unwrap().into_inner()
}

fn check(input: &[u8]) -> CheckResult {
    let file = match input {
        [b'P', b'K', ..] => create_temporary_file(input, 0),
        _ => create_temporary_file(&with_storages(input), 0),
    };
    let file = TorchFile::open(file.path())?;
    if let Ok(state) = file.load_adamw_state() {
        check_weights(&state.first_moment)?;
    }
    check_weights(&file)
}

fn seeds() -> Vec<Vec<u8>> {
    // Rows that all share one offset let a small file describe a model of nnue-pytorch 024b206.
    let (single_table, mut stored) = (Torch::with_single_table(22528, 8), Torch::with_single_table(22528, 8));
    let mut pickle = single_table.checkpoint(&[]);
    for (key, shape) in &single_table.0 {
        if let [_, columns] = shape[..] {
            stored.set(key, &[1, columns]);
        }
    }
    let last_stride = b"J\x01\0\0\0t\x89";
    for offset in 5..pickle.len() {
        if pickle[offset..].starts_with(last_stride) && pickle[offset - 5] == b'J' {
            pickle[offset - 4..offset].fill(0);
        }
    }
    let more = b"\x8C\x05epochM\x2C\x01\x8C\x02lr]q\0G\0\0\0\0\0\0\0\0a\x8A\x01\x07h\0";
    let mut seeds = vec![create_model().checkpoint(more), create_model().whole_model(), stored.file(&pickle)];
    let keyed = create_keyed_model();
    let dense = ["l1.factorized_linear", "l1.linear", "l2.linear", "output.linear"].into_iter();
    let dense = dense.flat_map(|layer| ["weight", "bias"].map(|kind| format!("layer_stacks.{layer}.{kind}")));
    let parameters = ["input.features.0.weight", "input.bias"].map(str::to_owned).into_iter().chain(dense).collect();
    let pickles =
        [keyed.checkpoint_with_adamw(&[parameters]), keyed.whole_model_with_keys("piececount:queen:pawnhalf:manyoffi")];
    seeds.extend(pickles.map(|pickle| keyed.file(&pickle)));
    seeds
}
