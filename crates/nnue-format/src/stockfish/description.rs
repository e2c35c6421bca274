//! The free text in a file's header, and the architecture tag that may end it.
//!
//! Hash words do not encode the head, the scales or the stack keys. If detection would infer them incorrectly, the
//! writer appends ` [architecture NOTATION]`, which the reader strips.

use crate::error::STOCKFISH_18_MAX_DESCRIPTION_BYTES;
use crate::{Architecture, Preset, WriteError};

const TAG_START: &[u8] = b" [architecture ";

/// The description before its tag, and the notation in the tag.
pub(crate) fn split_tag(description: &[u8]) -> Option<(&[u8], &str)> {
    let unclosed = description.strip_suffix(b"]")?;
    let start = unclosed.windows(TAG_START.len()).rposition(|window| window == TAG_START)?;
    let notation = str::from_utf8(&unclosed[start + TAG_START.len()..]).ok()?;
    // Bracketed text that does not start with a preset name is not a tag.
    notation.split(',').next()?.parse::<Preset>().ok()?;
    Some((&description[..start], notation))
}

pub(crate) fn append_tag(description: &[u8], architecture: &Architecture) -> Vec<u8> {
    [description, TAG_START, architecture.without_stored_stack_table().notation().as_bytes(), b"]"].concat()
}

impl Architecture {
    /// Checks that a description can be written, as [`Network::write`](crate::Network::write) does.
    ///
    /// Stockfish 18 aborts on more than 256 bytes, so that is the limit for any net whose header
    /// it accepts.
    ///
    /// # Errors
    ///
    /// Returns [`WriteError::DescriptionTooLong`] if `description` exceeds the limit.
    pub fn check_description(&self, description: &[u8]) -> Result<(), WriteError> {
        let is_stockfish_18_header = Preset::ALL
            .into_iter()
            .any(|preset| preset.releases().contains(&"18") && preset.architecture().header() == self.header());
        let limit = if is_stockfish_18_header { STOCKFISH_18_MAX_DESCRIPTION_BYTES } else { u32::MAX as usize };
        match description.len() {
            len if len > limit => Err(WriteError::DescriptionTooLong { len, limit }),
            _ => Ok(()),
        }
    }
}
