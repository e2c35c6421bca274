//! The stack table that follows the description in a file of [`Layout::StackTable`](crate::Layout::StackTable).

use super::reader::{NetReader, new_damaged_error};
use super::section::{STACK_TABLE_HEADER_BYTES, compute_stack_table_len};
use crate::spec::LayerStackSelector;
use crate::{Architecture, ReadError};

/// The table's first word, and its contribution to the file hash.
pub(crate) const STACK_TABLE_HASH: u32 = 0x5A7A_B1E5;
const SECTION: &str = "the stack table";

/// A file's stack table. It is validated only when the stack keys are known.
pub(crate) struct StoredStackTable {
    offset: u64,
    stack_count: u32,
    entries: Vec<u16>,
}

pub(crate) fn serialize_stack_table(selector: &LayerStackSelector) -> Vec<u8> {
    let header = [STACK_TABLE_HASH, selector.raw_count() as u32, selector.stack_count() as u32];
    let entries = selector.to_table().into_iter().flat_map(u16::to_le_bytes);
    header.into_iter().flat_map(u32::to_le_bytes).chain(entries).collect()
}

impl StoredStackTable {
    /// Reads the table at `offset`, if one starts there.
    pub(crate) fn read(reader: &mut NetReader<'_>, offset: u64) -> Result<Option<Self>, ReadError> {
        if reader.read_u32(offset, "the header")? != STACK_TABLE_HASH {
            return Ok(None);
        }
        let raw_count = reader.read_u32(offset + 4, SECTION)?;
        let stack_count = reader.read_u32(offset + 8, SECTION)?;
        reader.check_len(offset + compute_stack_table_len(raw_count.into()), SECTION)?;
        let mut entries = vec![0; raw_count as usize];
        reader.read_raw(offset + STACK_TABLE_HEADER_BYTES, &mut entries, SECTION)?;
        Ok(Some(Self { offset, stack_count, entries }))
    }

    /// The offset after the table.
    pub(crate) fn end(&self) -> u64 {
        self.offset + compute_stack_table_len(self.entries.len() as u64)
    }

    /// Replaces the stack table of `architecture` with this one.
    pub(crate) fn apply_to(&self, architecture: Architecture) -> Result<Architecture, ReadError> {
        let selector = architecture.get_stack_selector();
        if selector.raw_count() != self.entries.len() {
            return Err(ReadError::UnknownStackKeys { expected: selector.raw_count(), actual: self.entries.len() });
        }
        let selector = selector.with_table(&self.entries).map_err(|error| {
            new_damaged_error(
                SECTION,
                self.offset + STACK_TABLE_HEADER_BYTES,
                format!("only stored stacks, but {error}"),
            )
        })?;
        if selector.stack_count() != self.stack_count as usize {
            let expected = format!("the stack count {}, not {}", selector.stack_count(), self.stack_count);
            return Err(new_damaged_error(SECTION, self.offset + 8, expected));
        }
        Ok(architecture.with_stack_selector(selector))
    }
}
