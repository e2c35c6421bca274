//! Deserialization of nets.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use super::description::split_tag;
use super::detect::{detect, detect_transformer};
use super::hash::Header;
use super::reader::{Extent, NetReader, new_damaged_error};
use super::section::Section;
use super::stack_table::StoredStackTable;
use crate::error::STOCKFISH_18_MAX_DESCRIPTION_BYTES;
use crate::{
    Architecture, DetectedFileType, Encoding, FeatureTable, Layout, LoadError, Network, ReadError, WeightsMut,
};

/// The number of leading bytes used to detect the file type.
const PREFIX_LEN: u64 = 256;

impl Network {
    /// Reads the file at `path`, and detects its architecture.
    ///
    /// ```no_run
    /// let net = nnue_format::Network::load("nn-5af11540bbfe.nnue")?;
    /// println!("{}", net.architecture());
    /// # Ok::<(), nnue_format::LoadError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns an error if `path` cannot be read or is not a valid net.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        Ok(NetFile::open(path, None)?.network)
    }

    /// Reads a file in memory, such as one from `include_bytes!`; it need not be aligned.
    ///
    /// # Errors
    ///
    /// Returns an error if `bytes` is not a valid net.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ReadError> {
        Ok(NetFile::from_bytes(bytes, None)?.network)
    }

    /// Reads a stream to its end. Unlike [`load`](Self::load), this keeps the whole file in memory
    /// until the net is built, since detection looks at its last bytes.
    ///
    /// # Errors
    ///
    /// Returns an error if reading fails or the stream is not a valid net.
    pub fn from_reader(reader: impl Read) -> Result<Self, ReadError> {
        Ok(NetFile::from_reader(reader, None)?.network)
    }
}

/// A net, and how its file stored it.
///
/// Each constructor takes an optional architecture that overrides the detected one. It must match
/// the file's hash words and length. A stack table in the file replaces that of the architecture.
///
/// ```
/// use nnue_format::{Encoding, NetFile, Network, Preset};
///
/// let bytes = Network::zeroed(Preset::Sfnnv5.architecture())?.to_bytes(Encoding::Raw)?;
/// assert_eq!(NetFile::from_bytes(&bytes, None)?.releases(), ["15.1"]);
/// let as_sfnnv4 = NetFile::from_bytes(&bytes, Some(&Preset::Sfnnv4.architecture()))?;
/// assert_eq!(as_sfnnv4.releases(), ["15"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NetFile {
    /// The net.
    pub network: Network,
    /// How its transformer was stored.
    pub encoding: Encoding,
    description_len: usize,
}

impl NetFile {
    /// Reads the file at `path`, which may be a pipe.
    ///
    /// # Errors
    ///
    /// Returns an error if `path` cannot be read, is not a valid net or does not match `architecture`.
    pub fn open(path: impl AsRef<Path>, architecture: Option<&Architecture>) -> Result<Self, LoadError> {
        let read = || {
            let mut file = File::open(&path)?;
            if file.metadata()?.is_file() {
                read_net_file(&mut NetReader::new(&mut file)?, architecture)
            } else {
                Self::from_reader(file, architecture)
            }
        };
        read().map_err(|reason| LoadError { path: path.as_ref().to_owned(), reason })
    }

    /// Reads a file in memory.
    ///
    /// # Errors
    ///
    /// Returns an error if `bytes` is not a valid net or does not match `architecture`.
    pub fn from_bytes(bytes: &[u8], architecture: Option<&Architecture>) -> Result<Self, ReadError> {
        read_net_file(&mut NetReader::new(&mut Cursor::new(bytes))?, architecture)
    }

    /// Reads a stream to its end.
    ///
    /// # Errors
    ///
    /// Returns an error if reading fails, or the stream is not a valid net or does not match `architecture`.
    pub fn from_reader(mut reader: impl Read, architecture: Option<&Architecture>) -> Result<Self, ReadError> {
        let mut bytes = Vec::new();
        reader.by_ref().take(PREFIX_LEN).read_to_end(&mut bytes)?;
        parse_version(&bytes)?;
        // No net is this long, so an endless stream ends in an error.
        io::copy(&mut reader.take(1 << 32), &mut bytes)?;
        Self::from_bytes(&bytes, architecture)
    }

    /// The Stockfish releases that load this file and evaluate it correctly.
    pub fn releases(&self) -> Vec<&'static str> {
        let aborts = |release| release == "18" && self.description_len > STOCKFISH_18_MAX_DESCRIPTION_BYTES;
        let releases = self.network.architecture().releases(self.encoding);
        releases.iter().copied().filter(|&release| !aborts(release)).collect()
    }
}

/// The version word, and its layout for a file without a stack table.
fn parse_version(prefix: &[u8]) -> Result<(u32, Layout), ReadError> {
    let version = prefix.first_chunk().copied().map(u32::from_le_bytes);
    version
        .and_then(|version| Some((version, Layout::identify(version, false)?)))
        .ok_or_else(|| ReadError::WrongFileType(DetectedFileType::detect(prefix)))
}

fn read_net_file(reader: &mut NetReader<'_>, requested: Option<&Architecture>) -> Result<NetFile, ReadError> {
    const HEADER: &str = "the header";
    let (version, layout) = parse_version(&reader.read_bytes(0..reader.len.min(PREFIX_LEN), HEADER)?)?;
    let file_hash = reader.read_u32(4, HEADER)?;
    let description_end = 12 + u64::from(reader.read_u32(8, HEADER)?);
    let description = reader.read_bytes(12..description_end, "the description")?;
    let (layout, stack_table) = match Layout::identify(version, true) {
        Some(table_layout) => match StoredStackTable::read(reader, description_end)? {
            Some(table) => (table_layout, Some(table)),
            None => (layout, None),
        },
        None => (layout, None),
    };
    let hash_offset = stack_table.as_ref().map_or(description_end, StoredStackTable::end);
    let transformer_hash = reader.read_u32(hash_offset, HEADER)?;
    let header = Header { layout, transformer_hash, stack_hash: file_hash ^ transformer_hash ^ layout.hash() };
    let start = hash_offset + 4;
    let encoding = reader.detect_encoding(start, "the transformer's bias")?;

    let add_stack_table = |architecture| match &stack_table {
        Some(table) => table.apply_to(architecture),
        None => Ok(architecture),
    };
    let tag = split_tag(&description);
    let mut detect_architecture = || match tag.map(|tag| tag.1.parse::<Architecture>()).transpose()? {
        Some(tagged) if tagged.header() == header => add_stack_table(tagged),
        // Other tools may copy a tagged description to a net of another shape.
        _ => {
            let transformer = add_stack_table(detect_transformer(header)?)?;
            detect(reader, transformer, header, encoding, start)
        }
    };
    let architecture = match requested {
        None => detect_architecture()?,
        Some(requested) => {
            requested.validate()?;
            if requested.header() != header {
                let detected = detect_architecture().ok().map(Box::new);
                return Err(ReadError::WrongArchitecture { requested: requested.clone().into(), detected });
            }
            add_stack_table(requested.clone())?
        }
    };

    // Lengths are checked first, so that a short file cannot cause a large allocation.
    let extents = reader.locate_sections(&architecture, encoding, start)?;
    let stacks_start = extents.last().map_or(start, |extent| extent.bytes.end);
    let end = stacks_start + (architecture.stacks * architecture.stack_len()) as u64;
    reader.check_len(end, "the stacks")?;
    if end < reader.len {
        return Err(ReadError::TrailingBytes { end, len: reader.len });
    }

    let mut network = Network::zeroed(architecture)?;
    network.set_description(tag.map_or(&description[..], |tag| tag.0));
    read_stacks(reader, &mut network, stacks_start)?;
    extents.iter().try_for_each(|extent| read_section(reader, &mut network, extent))?;
    Ok(NetFile { network, encoding, description_len: description.len() })
}

fn read_section(reader: &mut NetReader<'_>, network: &mut Network, extent: &Extent) -> Result<(), ReadError> {
    match &extent.section {
        Section::Bias => reader.read_values(extent, vec![network.bias_mut()]),
        Section::Weights(block) => match network.tables_mut()[*block].weights_mut() {
            WeightsMut::I16(weights) => reader.read_values(extent, vec![weights]),
            WeightsMut::I8(weights) => reader.read_raw(extent.bytes.start, weights, &extent.name).map(drop),
        },
        Section::Psqt(blocks) => {
            let tables = network.tables_mut()[blocks.clone()].iter_mut();
            reader.read_values(extent, tables.map(FeatureTable::psqt_mut).collect())
        }
    }
}

fn read_stacks(reader: &mut NetReader<'_>, network: &mut Network, mut offset: u64) -> Result<(), ReadError> {
    let expected = network.architecture().stack_hash();
    for (index, stack) in network.stacks_mut().iter_mut().enumerate() {
        let name = format!("stack {index}");
        let actual = reader.read_u32(offset, &name)?;
        if actual != expected {
            return Err(new_damaged_error(&name, offset, format!("the hash {expected:08X}, not {actual:08X}")));
        }
        offset += 4;
        for layer in stack {
            offset = reader.read_raw(offset, layer.bias_mut(), &name)?;
            offset = reader.read_raw(offset, layer.padded_weights_mut(), &name)?;
        }
    }
    Ok(())
}
