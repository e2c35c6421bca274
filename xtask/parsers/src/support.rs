//! Helpers that several checks share.

use std::io::Write;

use nnue_features::Position;
use nnue_model::Source;
use tempfile::NamedTempFile;

use crate::{CheckResult, Rejection};

/// The size limit of a file or net. Larger ones may be valid, but slow down fuzzing.
pub(crate) const MAX_BYTES: u64 = 2 << 20;

/// Checks call this for an input that would be too slow to check.
pub(crate) fn reject_too_large() -> Rejection {
    Rejection("too large to check".to_owned())
}

/// Positions for the first and the last bucket, with either side to move.
pub(crate) fn get_test_positions() -> [Position; 2] {
    let ending = "8/5k2/1p6/1P6/8/8/2K5/8 b - -".parse().unwrap();
    [Position::START, ending]
}

/// A file of `bytes` and then `zeros` zeros, for parsers that take a path.
pub(crate) fn create_temporary_file(bytes: &[u8], zeros: u64) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file.as_file().set_len(bytes.len() as u64 + zeros).unwrap();
    file
}

/// Every tensor of an open file can be read, and exporting it does not panic.
pub(crate) fn check_weights(source: &dyn Source) -> CheckResult {
    let model = source.model();
    for tensor in model.tensors() {
        let [rows, columns] = model.shape(tensor);
        let last_row = source.read(tensor, rows - 1, &mut vec![0.0; columns]);
        last_row.unwrap();
    }
    if model.architecture().raw_file_len() > MAX_BYTES {
        return Err(reject_too_large());
    }
    model.export(source)?;
    Ok(())
}
