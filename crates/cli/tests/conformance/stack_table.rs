//! The stack table that nnue-pytorch 5441e7a counts from the same file.

use std::collections::BTreeSet;

use nnue_model::Source;
use nnue_train::Checkpoint;
use tempfile::tempdir;

use crate::paths::conformance_file;
use crate::support::get_stdout;
use crate::support::training::create_command;

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn the_stack_table_of_small_binpack_is_that_of_nnue_pytorch() {
    let (directory, data) = (tempdir().unwrap(), conformance_file("data/small.binpack"));
    let count_table = |min_count: u64| {
        // The relative path is found beside the training file.
        let line = format!(
            "train --arch sfnnv20 --l1 16 --max-epochs 0 --ls-remap-data small.binpack --ls-remap-min {min_count} --out {min_count}"
        );
        get_stdout(create_command(directory.path(), &line).arg(&data));
        let checkpoint = Checkpoint::open(&directory.path().join(format!("{min_count}/last.safetensors"))).unwrap();
        checkpoint.model().network_spec().stack_selector.to_table().into_iter().map(u64::from).collect::<Vec<_>>()
    };
    assert_eq!(BTreeSet::from_iter(count_table(1)).len(), 85);
    let table = count_table(50);
    assert_eq!(BTreeSet::from_iter(&table).len(), 74);
    assert_eq!(table.iter().sum::<u64>(), 18_036);
    assert_eq!((0..).zip(table).map(|(stack, target)| stack * target).sum::<u64>(), 2_292_129);
}
