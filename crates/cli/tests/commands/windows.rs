//! What differs on Windows: console events, wildcards, drive letters, locks, open files and `cmd`.

#![allow(unsafe_code, reason = "console events have no safe interface")]

use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle, RawHandle};
use std::path::Path;
use std::{env, fs, io, mem, ptr};

use serde_json::Value;
use tempfile::tempdir;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Threading::{
    CreateRemoteThread, INFINITE, LPTHREAD_START_ROUTINE, OpenProcess, PROCESS_ALL_ACCESS, TerminateProcess,
    WaitForSingleObject,
};
use windows_sys::{s, w};

use crate::support::background::BackgroundProcess;
use crate::support::training::{
    assert_same_bytes, create_command, read_sample, read_saved_state, train_headerless, write_entries,
};
use crate::support::{get_stderr, get_stdout};

/// Delivers `event` to a child as its console would, and to no other process: on a new thread that runs
/// `CtrlRoutine`. After a close event, the child is killed when that thread ends.
fn send_console_event(child: &BackgroundProcess, event: u32) {
    let to_owned = |handle: RawHandle| {
        assert!(!handle.is_null(), "{}", io::Error::last_os_error());
        // SAFETY: the handle is new.
        unsafe { OwnedHandle::from_raw_handle(handle) }
    };
    // SAFETY: the handles are open. `CtrlRoutine` is a thread's start routine that takes the event, and a system
    // library has the same address in every process.
    unsafe {
        let routine: LPTHREAD_START_ROUTINE =
            mem::transmute(GetProcAddress(GetModuleHandleW(w!("kernelbase.dll")), s!("CtrlRoutine")));
        assert!(routine.is_some());
        let owner = to_owned(OpenProcess(PROCESS_ALL_ACCESS, 0, child.id()));
        let (process, argument) = (owner.as_raw_handle(), ptr::without_provenance(event as usize));
        let thread = to_owned(CreateRemoteThread(process, ptr::null(), 0, routine, argument, 0, ptr::null_mut()));
        WaitForSingleObject(thread.as_raw_handle(), INFINITE);
        if event == CTRL_CLOSE_EVENT {
            TerminateProcess(process, 1);
        }
    }
}

fn create_data_directory() -> tempfile::TempDir {
    let directory = tempdir().unwrap();
    write_entries(&directory.path().join("a.binpack"), &read_sample(0..300));
    directory
}

fn count_positions(directory: &Path, arguments: &[&str]) -> u64 {
    get_stdout(create_command(directory, "data convert --overwrite").args(arguments).arg("all.bin"));
    nnue_data::Dataset::open([directory.join("all.bin")]).unwrap().entries().count() as u64
}

#[test]
fn console_events_stop_with_a_checkpoint_that_resumes_and_serializes() {
    for event in [CTRL_CLOSE_EVENT, CTRL_C_EVENT, CTRL_BREAK_EVENT] {
        let directory = create_data_directory();
        let (directory, run) = (directory.path(), directory.path().join("a&b"));
        let train =
            |flags: &str| train_headerless(directory, &format!("*.binpack --no-filters --lr-schedule step {flags}"));
        let mut child = BackgroundProcess::start(&train("--max-epochs 1e6 --out a&b"));
        child.wait_until(|| fs::metadata(run.join("metrics.jsonl")).is_ok_and(|file| file.len() > 0));
        assert!(get_stderr(&mut train("--out a&b"), 1).contains("another run"));
        send_console_event(&child, event);
        let exit = child.wait_for_exit();
        assert!(exit.stderr.contains("stopped early"), "event {event}: {}", exit.stderr);
        assert!(exit.stdout.contains("nnue-cli train --resume \"a&b\"\n"), "{}", exit.stdout);
        let epochs = read_saved_state(&run).unwrap().epochs + 2;
        // After a close, the exit races with the kill, so only the checkpoint is certain.
        if event != CTRL_CLOSE_EVENT {
            assert_eq!(exit.code, Some(3), "event {event}");
            continue;
        }
        get_stdout(&mut create_command(directory, &format!("train --resume a&b --max-epochs {epochs}")));
        get_stdout(&mut train(&format!("--max-epochs {epochs} --out uninterrupted")));
        get_stdout(&mut create_command(directory, "serialize a&b/last.safetensors net.bin"));
        assert_same_bytes(directory, "net.bin", "uninterrupted/last.bin");
    }
}

#[test]
fn wildcards_are_expanded_and_keep_drive_letters_and_settings() {
    let temporary = tempdir().unwrap();
    let directory = temporary.path().join("[1] depth=9");
    fs::create_dir(&directory).unwrap();
    for (name, range) in [("a.binpack", 0..10), ("B.BINPACK", 10..30), (".c.binpack", 30..70), ("dd.binpack", 70..150)]
    {
        write_entries(&directory.join(name), &read_sample(range));
    }
    let absolute = |name: &str| format!(r"{}\{name}", directory.display());
    assert_eq!(count_positions(&directory, &["*.binpack"]), 110);
    assert_eq!(count_positions(&directory, &["?.binpack"]), 30);
    assert_eq!(count_positions(&directory, &[&absolute("?.binpack:format=binpack")]), 30);
    assert_eq!(count_positions(&directory, &[&format!(r"\\?\{}", absolute("a.binpack"))]), 10);
    let get_error = |argument: &str, code| get_stderr(create_command(&directory, "data stats").arg(argument), code);
    assert!(get_error("*.plain", 2).contains("*.plain: no file matches"));
    assert!(get_error(&absolute("missing.binpack:2"), 1).contains(&absolute("missing.binpack")));
    let stderr = get_stderr(&mut train_headerless(&directory, "a.binpack --resume-from-model ?.binpack"), 2);
    assert!(stderr.contains("--resume-from-model takes one path, but ?.binpack matches 2"), "{stderr}");

    let mut train = train_headerless(&directory, "--no-filters --out run --validation-datasets=?.binpack");
    get_stdout(train.arg(absolute("d*.binpack:weight=2")));
    let recipe: toml::Table = fs::read_to_string(directory.join("run/config.toml")).unwrap().parse().unwrap();
    assert_eq!(recipe["data"], vec![absolute("dd.binpack:weight=2")].into());
    assert_eq!(recipe["validation-datasets"].as_array().unwrap().len(), 2);
}

#[test]
fn a_second_writer_of_an_output_is_rejected() {
    let directory = create_data_directory();
    let directory = directory.path();
    let lock = fs::File::create(directory.join(".b.binpack.lock")).unwrap();
    lock.lock().unwrap();
    let stderr = get_stderr(&mut create_command(directory, "data convert a.binpack b.binpack"), 1);
    assert!(stderr.contains("another process is writing it"), "{stderr}");
}

#[test]
fn a_run_waits_for_a_program_that_has_its_net_open() {
    const FILE_SHARE_READ: u32 = 1;
    let directory = create_data_directory();
    let (directory, run) = (directory.path(), directory.path().join("run"));
    get_stdout(&mut train_headerless(directory, "a.binpack --no-filters --out run"));
    let old_net = fs::read(run.join("last.bin")).unwrap();
    let reader = fs::File::options().read(true).share_mode(FILE_SHARE_READ).open(run.join("last.bin")).unwrap();
    let mut child = BackgroundProcess::start(&create_command(directory, "train --resume run --max-epochs 2"));
    let is_written_net = |entry: io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let is_complete = fs::metadata(&path).is_ok_and(|file| file.len() == old_net.len() as u64);
        is_complete && path.file_name().unwrap().to_string_lossy().starts_with(".last.bin.")
    };
    child.wait_until(|| fs::read_dir(&run).unwrap().any(is_written_net));
    drop(reader);
    let exit = child.wait_for_exit();
    assert_eq!(exit.code, Some(0), "{}", exit.stderr);
    assert!(fs::read(run.join("last.bin")).unwrap() != old_net);
}

#[test]
fn a_match_builds_its_engines_with_cmd_and_plays() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let book = "6k1/5ppp/8/8/8/8/8/R6K w - -\r\n6k1/5ppp/8/8/8/8/8/R5K1 w - -\r\n";
    let build = "@set source=%~1\r\n@set target=%~2\r\n\
        @copy \"%source:/=\\%\" \"%target:/=\\%.net\"\r\n@copy \"%ENGINE%\" \"%target:/=\\%\"\r\n";
    for (name, text) in [("book.epd", book), ("good.net", "strong"), ("poor.net", "weak"), ("build.bat", build)] {
        fs::write(directory.join(name), text).unwrap();
    }
    let temporary = directory.join("temporary files");
    fs::create_dir(&temporary).unwrap();
    let mut command =
        create_command(directory, "match good.net poor.net --book book.epd --no-check --json --pgn a.pgn");
    command.args(["--build", r".\build.bat {net} {exe}"]).env("ENGINE", env::current_exe().unwrap());
    for argument in ["--exact", "windows::run_mock_engine", "--ignored", "--nocapture", "--quiet"] {
        command.args(["--engine-arg", argument]);
    }
    let report: Value = serde_json::from_str(&get_stdout(command.env("TMP", &temporary))).unwrap();
    assert_eq!(["wins", "draws", "losses"].map(|key| report[key].as_u64().unwrap()), [2, 2, 0]);
    assert_eq!(fs::read_to_string(directory.join("a.pgn")).unwrap().matches("Ra8#").count(), 2);
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

/// As White it mates with a1a8 if the net beside its executable says `strong`; otherwise it shuffles.
#[test]
#[ignore = "the engine process of the match test"]
fn run_mock_engine() {
    let net = fs::read(env::current_exe().unwrap().with_added_extension("net")).unwrap();
    let mut ply = 0;
    for line in io::stdin().lines().map(Result::unwrap) {
        match line.split(' ').next().unwrap() {
            "uci" => print!("id name Mock\r\nuciok\r\n"),
            "isready" => print!("readyok\r\n"),
            "position" => ply = line.split_once(" moves ").map_or(0, |(_, moves)| moves.split_whitespace().count()),
            "go" if net == b"strong" && ply == 0 => print!("info depth 1 score mate 1\r\nbestmove a1a8\r\n"),
            "go" => print!("info depth 1 score cp 0\r\nbestmove {}\r\n", ["a1b1", "g8h8", "b1a1", "h8g8"][ply % 4]),
            "quit" => break,
            _ => {}
        }
    }
}
