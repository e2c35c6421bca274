//! The event files of a run, read as TensorBoard reads them.

use std::fs;
use std::path::Path;

use prost::Message;
use tempfile::tempdir;

use crate::support::get_stdout;
use crate::support::training::{create_command, read_metrics, train};

#[derive(Message)]
struct Event {
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, tag = "3")]
    file_version: String,
    #[prost(message, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, tag = "2")]
    simple_value: f32,
}

/// Takes `length` bytes, and verifies the checksum that follows them.
fn take_checked<'a>(bytes: &mut &'a [u8], length: usize) -> &'a [u8] {
    let (taken, sum) = bytes.split_off(..length + 4).unwrap().split_at(length);
    let sum = u32::from_le_bytes(sum.try_into().unwrap());
    let unmasked = sum.wrapping_sub(0xa282_ead8).rotate_left(15);
    assert_eq!(unmasked, crc32c::crc32c(taken));
    taken
}

fn read_scalars(run: &Path, tag: &str) -> Vec<(i64, f32)> {
    let files = fs::read_dir(run).unwrap().map(|file| file.unwrap().path());
    let mut files: Vec<_> = files.collect();
    files.retain(|file| file.to_string_lossy().contains("tfevents"));
    files.sort();
    let bytes: Vec<u8> = files.iter().flat_map(|f| fs::read(f).unwrap()).collect();
    let (mut rest, mut events) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        let length = u64::from_le_bytes(take_checked(&mut rest, 8).try_into().unwrap());
        events.push(Event::decode(take_checked(&mut rest, length as usize)).unwrap());
    }
    assert_eq!(events[0].file_version, "brain.Event:2");
    let point = |event: Event| {
        let value = event.summary?.values.into_iter().find(|v| v.tag == tag)?;
        Some((event.step, value.simple_value))
    };
    events.into_iter().filter_map(point).collect()
}

#[test]
fn scalars_continue_across_stages_and_resumes() {
    let directory = tempdir().unwrap();
    let (directory, run) = (directory.path(), directory.path().join("run"));
    fs::write(directory.join("r.toml"), "[[stage]]\n[[stage]]").unwrap();
    let flags = "--out run --config r.toml --epoch-size 3200 --validation-size 64 \
                 --check-val-every-n-epoch 2";
    get_stdout(&mut train(directory, flags));
    get_stdout(&mut create_command(directory, "train --resume run --max-epochs 3"));

    let lines = read_metrics(&run);
    let losses = lines.iter().map(|line| line.train_loss as f32);
    let expected: Vec<_> = [50, 100, 150, 200, 250].into_iter().zip(losses).collect();
    assert_eq!(read_scalars(&run, "train_loss"), expected);
    let validated = |step, line: usize| (step, lines[line].val_loss.unwrap() as f32);
    let expected = [validated(100, 1), validated(200, 3)];
    assert_eq!(read_scalars(&run, "val_loss"), expected);
}
