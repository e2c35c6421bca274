//! Runs the main job with an unpacked program: train, generate data, train on it, serialize and evaluate.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process;

const TRAINING_FLAGS: &str = "--l1 16 --batch-size 128 --epoch-size 512 --max-epochs 1 --validation-size 128 --seed 1";
const POSITIONS: &str = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1\n4k3/8/8/8/8/8/4P3/3QK3 b - - 0 40\n";

/// `has_cuda` is whether `program` must have the CUDA backend.
pub(super) fn run(program: &Path, working_directory: &Path, has_cuda: bool) -> Result<()> {
    let create_command = |arguments: &str| {
        let mut command = Command::new(program);
        command.current_dir(working_directory).args(arguments.split(' '));
        // `cargo run` adds the build's library directories, which a user does not have.
        command.env_remove("LD_LIBRARY_PATH").env_remove("DYLD_FALLBACK_LIBRARY_PATH");
        command
    };
    let get_stdout = |arguments: &str| process::output(&mut create_command(arguments));

    let version = get_stdout("--version")?;
    ensure!(version.contains(env!("CARGO_PKG_VERSION")), "unexpected version: {version}");
    get_stdout(&format!("train --arch sfnnv5 {TRAINING_FLAGS} --out teacher"))?;
    get_stdout("data generate games.binpack --net teacher/last.nnue --positions 3000 --seed 1")?;
    get_stdout(&format!("train games.binpack --arch sfnnv5 {TRAINING_FLAGS} --out student"))?;
    get_stdout("serialize student/last.safetensors net.nnue")?;
    fs::write(working_directory.join("positions.fen"), POSITIONS)?;
    let actual = get_stdout("eval net.nnue positions.fen")?;
    let expected = get_stdout("eval student/last.nnue positions.fen")?;
    ensure!(actual.lines().count() == 1 + POSITIONS.lines().count(), "expected a row for each position:\n{actual}");
    ensure!(actual == expected, "the serialized net gives\n{actual}but the run's net gives\n{expected}");

    let output = create_command(&format!("train --device cuda:99 {TRAINING_FLAGS} --out gpu")).output()?;
    let message = String::from_utf8_lossy(&output.stderr);
    let expected_cause = if has_cuda { "cannot train on a GPU" } else { "this build has no CUDA backend" };
    ensure!(message.contains(expected_cause), "--device cuda:99 gave `{message}`, expected `{expected_cause}`");
    Ok(())
}
