//! The rule for output files, and commands that a signal stops with nothing to save.

use std::fs;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::time::Duration;

use assert_cmd::Command;
use tempfile::tempdir;

use crate::support::background::BackgroundProcess;
use crate::support::training::{SAMPLE, create_command, train};
use crate::support::{get_stderr, get_stdout, save_net, synthetic_net};

#[test]
fn symlinks_are_followed_and_pipes_are_rejected() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=8", 1), directory);
    get_stdout(&mut train(directory, "--inputs 768 --out run"));
    for (line, output) in [
        ("serialize net.nnue a.nnue", "a.nnue"),
        ("serialize net.nnue a.safetensors", "a.safetensors"),
        ("serialize run/last.safetensors a.bin", "a.bin"),
        ("serialize run/last.safetensors a.bin", "a.bin.txt"),
        ("visualize run/metrics.jsonl --out .", "runs-loss.svg"),
        ("visualize run/metrics.jsonl --out .", "index.html"),
    ] {
        let (path, real) = (directory.join(output), directory.join("real"));
        let mut command = create_command(directory, line);
        command.arg("--overwrite");
        command.timeout(Duration::from_secs(300));
        get_stdout(&mut command);
        let expected = fs::read(&path).unwrap();

        fs::write(&real, [&expected[..], b"old"].concat()).unwrap();
        fs::remove_file(&path).unwrap();
        symlink("real", &path).unwrap();
        get_stdout(&mut command);
        assert!(path.is_symlink(), "{output}");
        assert!(fs::read(&real).unwrap() == expected, "{output}");

        fs::remove_file(&real).unwrap();
        assert!(get_stderr(&mut command, 1).contains("not a regular file"));
        assert!(path.is_symlink(), "{output}");

        fs::remove_file(&path).unwrap();
        Command::new("mkfifo").arg(&path).assert().success();
        assert!(get_stderr(&mut command, 1).contains("not a regular file"));
        assert!(path.metadata().unwrap().file_type().is_fifo(), "{output}");
        fs::remove_file(&path).unwrap();
    }
}

#[test]
fn a_file_is_replaced_only_with_overwrite_and_an_input_never() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=8", 1), directory);
    get_stdout(&mut train(directory, "--inputs 768 --out run"));
    for (line, output) in [
        ("serialize net.nnue a.nnue", "a.nnue"),
        ("serialize net.nnue a.safetensors", "a.safetensors"),
        ("serialize run games.bin", "games.bin"),
        ("serialize run notes.bin", "notes.bin.txt"),
        ("visualize run/metrics.jsonl --out .", "index.html"),
        ("visualize run/metrics.jsonl --out .", "runs-loss.svg"),
    ] {
        fs::write(directory.join(output), "mine").unwrap();
        let mut command = create_command(directory, line);
        let error = get_stderr(&mut command, 1);
        assert!(error.contains(&format!("{output} exists")) && error.contains("--overwrite"), "{error}");
        assert_eq!(fs::read(directory.join(output)).unwrap(), b"mine");
        get_stdout(command.arg("--overwrite"));
        assert_ne!(fs::read(directory.join(output)).unwrap(), b"mine");
    }

    symlink("net.nnue", directory.join("link.nnue")).unwrap();
    fs::hard_link(directory.join("net.nnue"), directory.join("hard.binpack")).unwrap();
    for line in [
        "serialize net.nnue ./net.nnue",
        "serialize net.nnue link.nnue",
        "serialize games.bin games.bin",
        "data generate hard.binpack --net net.nnue",
    ] {
        let error = get_stderr(create_command(directory, line).arg("--overwrite"), 1);
        assert!(error.contains("is also an input"), "{line}: {error}");
    }
    for _ in 0..2 {
        get_stdout(&mut create_command(directory, "serialize net.nnue . --out-sha"));
    }
}

#[test]
fn a_signal_ends_a_blocked_command_and_leaves_nothing() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_net(&synthetic_net("sfnnv5,l1=8", 1), directory);
    fs::copy(SAMPLE, directory.join("old.nnue")).unwrap();
    fs::write(directory.join("engine"), "sleep 600").unwrap();
    let count_files = || fs::read_dir(directory).unwrap().count();
    for line in [
        "serialize net.nnue old.nnue --overwrite --ft-perm /dev/stdin",
        "check net.nnue --engine sh --engine-arg engine --timeout 600",
    ] {
        let mut child = BackgroundProcess::start(create_command(directory, line).env("TMPDIR", directory));
        child.wait_until(|| count_files() > 3);
        let exit = child.stop_with("TERM");
        assert_eq!((exit.code, count_files()), (Some(3), 3), "{line}: {}", exit.stderr);
    }
    assert!(fs::read(directory.join("old.nnue")).unwrap() == fs::read(SAMPLE).unwrap());
}
