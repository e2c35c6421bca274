//! The behavior of `nnue-cli train` with read-only, empty and slow data.

use std::fs;

use tempfile::tempdir;

use crate::support::training::{SAMPLE, create_command, read_metrics, train};
use crate::support::{get_stderr, get_stdout};

const TINY: &str = "train --l1 8 --batch-size 64 --epoch-size 64 --max-epochs 1";

#[test]
fn read_only_data_is_trained_on_and_not_modified() {
    let (directory, data) = (tempdir().unwrap(), tempdir().unwrap());
    let path = data.path().join("games.binpack");
    fs::copy(SAMPLE, &path).unwrap();
    let mut permissions = fs::metadata(&path).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();
    get_stdout(create_command(directory.path(), TINY).arg(data.path()));
    // Permissions do not restrict root.
    assert!(fs::read(&path).unwrap() == fs::read(SAMPLE).unwrap());
    assert_eq!(fs::read_dir(data.path()).unwrap().count(), 1);
}

#[test]
fn data_without_a_position_is_an_error_with_its_cause() {
    let directory = tempdir().unwrap();
    fs::create_dir(directory.path().join("nothing")).unwrap();
    fs::write(directory.path().join("empty.binpack"), b"").unwrap();
    fs::write(directory.path().join("blank.txt"), b"\n\n# none\n").unwrap();
    for (data, message) in [
        ("empty.binpack", "empty.binpack, offset 0: the file is empty"),
        ("blank.txt", "blank.txt has no games"),
        ("nothing", "the directory has no files"),
    ] {
        let error = get_stderr(create_command(directory.path(), TINY).arg(data), 1);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_data_loader_bottleneck_is_reported() {
    let directory = tempdir().unwrap();
    // Each step takes a million entries to decode, and 64 to train on.
    let flags = "--out run --random-fen-skipping 64000 --num-workers 1 --epoch-size 1280 \
                 --max-epochs 1 --inputs 768";
    let log = get_stderr(&mut train(directory.path(), flags), 0);
    assert!(log.contains("the device waited on data"), "{log}");
    assert!(read_metrics(&directory.path().join("run"))[0].data_wait_share > 0.25);
}
