//! TensorBoard's event files: checksummed records, each a protobuf `Event`.

use std::time::{Duration, SystemTime};

use crate::Metrics;

/// The name and the first records of a new file. They tell TensorBoard to forget what earlier
/// files hold from `first_step` on.
pub(crate) fn encode_file_header(first_step: u64) -> (String, Vec<u8>) {
    const FILE_VERSION: u8 = 3;
    const SESSION_LOG: u8 = 7;
    const STATUS_IS_START: [u8; 2] = [1 << 3, 1];
    // TensorBoard reads a directory's files in the order of their names.
    let time = get_unix_time();
    let (seconds, nanos) = (time.as_secs(), time.subsec_nanos());
    let records = [
        encode_record(0, &encode_field(FILE_VERSION, b"brain.Event:2")),
        encode_record(first_step, &encode_field(SESSION_LOG, &STATUS_IS_START)),
    ];
    let name = format!("events.out.tfevents.{seconds}.{nanos:09}");
    (name, records.concat())
}

/// The record of an epoch that ended at `step`.
pub(crate) fn encode_scalars(metrics: &Metrics, step: u64) -> Vec<u8> {
    const SUMMARY: u8 = 5;
    const VALUE: u8 = 1;
    const TAG: u8 = 1;
    const SIMPLE_VALUE: [u8; 1] = [2 << 3 | 5];
    let values = [
        ("train_loss", Some(metrics.train_loss)),
        ("val_loss", metrics.val_loss),
        ("lr", Some(metrics.lr)),
        ("lambda", Some(metrics.lambda)),
        ("positions_per_second", Some(metrics.positions_per_second)),
        ("data_wait_share", Some(metrics.data_wait_share)),
        ("unique_positions", metrics.position_counts.map(|counts| counts.unique as f64)),
    ];
    let encode = |(tag, value): (&str, Option<f64>)| {
        let (tag, value) = (encode_field(TAG, tag.as_bytes()), (value? as f32).to_le_bytes());
        Some(encode_field(VALUE, &[&tag[..], &SIMPLE_VALUE, &value].concat()))
    };
    let summary: Vec<u8> = values.into_iter().filter_map(encode).flatten().collect();
    encode_record(step, &encode_field(SUMMARY, &summary))
}

fn encode_record(step: u64, content: &[u8]) -> Vec<u8> {
    const WALL_TIME: [u8; 1] = [1 << 3 | 1];
    const STEP: [u8; 1] = [2 << 3];
    let time = get_unix_time().as_secs_f64().to_le_bytes();
    let event = [&WALL_TIME[..], &time, &STEP, &encode_varint(step), content].concat();
    let length = (event.len() as u64).to_le_bytes();
    [&length[..], &compute_masked_crc(&length), &event, &compute_masked_crc(&event)].concat()
}

fn compute_masked_crc(bytes: &[u8]) -> [u8; 4] {
    let rotated = crc32c::crc32c(bytes).rotate_right(15);
    rotated.wrapping_add(0xa282_ead8).to_le_bytes()
}

/// A string or a nested message.
fn encode_field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2][..], &encode_varint(bytes.len() as u64), bytes].concat()
}

fn encode_varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn get_unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
