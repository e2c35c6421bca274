//! Serialization of nets.

use std::io::{self, Write};

use bytemuck::Pod;

use super::description::{append_tag, split_tag};
use super::detect::is_detectable;
use super::leb128;
use super::section::Section;
use super::stack_table::serialize_stack_table;
use crate::endian::swap_if_big_endian;
use crate::{Encoding, FeatureTable, Layout, Network, Weights, WriteError};

/// Values are encoded through a buffer that stays in the cache.
const VALUES_PER_WRITE: usize = 1 << 17;

impl Network {
    /// Writes the net's file; [`Architecture::encoding`](crate::Architecture::encoding) gives the
    /// encoding that its engine accepts. The writer need not be buffered.
    ///
    /// The description is written as it is, unless a reader could not detect the architecture.
    /// Then a short tag that names it is appended, which reading removes again.
    ///
    /// # Errors
    ///
    /// Returns an error if the description is too long or `writer` fails.
    pub fn write(&self, mut writer: impl Write, encoding: Encoding) -> Result<(), WriteError> {
        self.write_to(&mut writer, encoding)
    }

    /// The bytes that [`write`](Self::write) writes.
    ///
    /// # Errors
    ///
    /// Returns [`WriteError::DescriptionTooLong`] if the description exceeds the limit.
    pub fn to_bytes(&self, encoding: Encoding) -> Result<Vec<u8>, WriteError> {
        let mut bytes = Vec::with_capacity(self.architecture().raw_file_len() as usize + 1024);
        self.write_to(&mut bytes, encoding)?;
        Ok(bytes)
    }

    fn write_to(&self, writer: &mut dyn Write, encoding: Encoding) -> Result<(), WriteError> {
        let architecture = self.architecture();
        let stacks = self.serialize_stacks()?;
        let mut description = self.description().to_vec();
        // A description that ends like a tag would be parsed as one.
        if !is_detectable(architecture, &stacks) || split_tag(&description).is_some() {
            description = append_tag(&description, architecture);
        }
        architecture.check_description(&description)?;

        let version = architecture.layout.version();
        write_raw(writer, &[version, architecture.file_hash(), description.len() as u32])?;
        writer.write_all(&description)?;
        if architecture.layout == Layout::StackTable {
            writer.write_all(&serialize_stack_table(&architecture.get_stack_selector()))?;
        }
        write_raw(writer, &[architecture.transformer_hash()])?;
        for section in architecture.sections() {
            match section {
                Section::Bias => write_values(writer, &[self.bias()], encoding)?,
                Section::Weights(block) => match self.tables()[block].weights() {
                    Weights::I8(weights) => write_raw(writer, weights)?,
                    Weights::I16(weights) => write_values(writer, &[weights], encoding)?,
                },
                Section::Psqt(blocks) => {
                    let slices: Vec<_> = self.tables()[blocks].iter().map(FeatureTable::psqt).collect();
                    write_values(writer, &slices, encoding)?;
                }
            }
        }
        writer.write_all(&stacks)?;
        Ok(writer.flush()?)
    }

    fn serialize_stacks(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for stack in self.stacks() {
            write_raw(&mut bytes, &[self.architecture().stack_hash()])?;
            for layer in stack {
                write_raw(&mut bytes, layer.bias())?;
                write_raw(&mut bytes, layer.padded_weights())?;
            }
        }
        Ok(bytes)
    }
}

fn write_raw<T: Pod>(writer: &mut dyn Write, values: &[T]) -> io::Result<()> {
    if cfg!(target_endian = "little") {
        return writer.write_all(bytemuck::cast_slice(values));
    }
    let mut swapped = bytemuck::cast_slice(values).to_vec();
    swap_if_big_endian(&mut swapped, size_of::<T>());
    writer.write_all(&swapped)
}

/// Writes `slices` as one tensor.
fn write_values<T: leb128::Value>(writer: &mut dyn Write, slices: &[&[T]], encoding: Encoding) -> io::Result<()> {
    if encoding == Encoding::Raw {
        return slices.iter().try_for_each(|slice| write_raw(writer, slice));
    }
    // The largest table within an architecture's limits takes 1.3 GB.
    let len = slices.iter().map(|slice| leb128::encoded_len(slice)).sum::<u64>() as u32;
    writer.write_all(leb128::MAGIC)?;
    write_raw(writer, &[len])?;
    let mut buffer = Vec::new();
    for values in slices.iter().flat_map(|slice| slice.chunks(VALUES_PER_WRITE)) {
        buffer.clear();
        leb128::encode(values, &mut buffer);
        writer.write_all(&buffer)?;
    }
    Ok(())
}
