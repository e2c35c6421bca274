//! The zip archive around a pickle and its storages.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;

use zip::read::ZipFile;
use zip::{CompressionMethod, ZipArchive};

use crate::ImportErrorKind;

/// Real pickles, which hold no tensor data, have about 10 kB, and up to 2 MiB more for the count of unique positions.
const MAX_PICKLE_BYTES: u64 = 4 << 20;

pub(crate) struct Archive<'a> {
    zip: ZipArchive<&'a File>,
    /// The root directory, which may have any name, with its trailing slash.
    directory: String,
    verified_ranges: HashMap<String, Range<u64>>,
}

impl<'a> Archive<'a> {
    pub(crate) fn open(file: &'a File) -> Result<Self, ImportErrorKind> {
        let zip = ZipArchive::new(file).map_err(|error| ImportErrorKind::Archive(error.to_string()))?;
        let directory = zip
            .file_names()
            .flatten()
            .find_map(|name| Some(format!("{}/", name.strip_suffix("/data.pkl")?)))
            .ok_or(ImportErrorKind::NoPickle)?;
        Ok(Self { zip, directory, verified_ranges: HashMap::new() })
    }

    pub(crate) fn read_pickle(&mut self) -> Result<Vec<u8>, ImportErrorKind> {
        const NAME: &str = "data.pkl";
        let (entry, mut bytes) = (self.open_entry(NAME)?, Vec::new());
        if entry.size() > MAX_PICKLE_BYTES {
            return Err(new_entry_error(NAME, "is over 4 MiB, which no model's is"));
        }
        entry.take(MAX_PICKLE_BYTES + 1).read_to_end(&mut bytes).map_err(to_damaged_entry_error(NAME))?;
        Ok(bytes)
    }

    /// The byte range of a storage in the file. Its checksum is verified here, as later reads are partial.
    pub(crate) fn locate_storage(&mut self, key: &str) -> Result<Range<u64>, ImportErrorKind> {
        let name = format!("data/{key}");
        if let Some(range) = self.verified_ranges.get(&name) {
            return Ok(range.clone());
        }
        let entry = self.open_entry(&name)?;
        let start = entry.data_start().ok_or_else(|| new_entry_error(&name, "has no data"))?;
        let mut reader = BufReader::with_capacity(1 << 18, entry);
        let len = io::copy(&mut reader, &mut io::sink()).map_err(to_damaged_entry_error(&name))?;
        drop(reader);
        self.verified_ranges.insert(name, start..start + len);
        Ok(start..start + len)
    }

    /// Up to `len` bytes of a storage from `offset` on, after verifying its checksum.
    pub(crate) fn read_storage(&mut self, key: &str, offset: u64, len: u64) -> Result<Vec<u8>, ImportErrorKind> {
        self.locate_storage(key)?;
        let (mut entry, mut bytes) = (self.open_entry(&format!("data/{key}"))?, Vec::new());
        io::copy(&mut entry.by_ref().take(offset), &mut io::sink())?;
        entry.take(len).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn open_entry(&mut self, name: &str) -> Result<ZipFile<'_, &'a File>, ImportErrorKind> {
        let index = self
            .zip
            .index_for_name(&format!("{}{name}", self.directory))
            .ok_or_else(|| new_entry_error(name, "is missing"))?;
        let method = self.zip.by_index_raw(index).map_err(to_damaged_entry_error(name))?.compression();
        if method != CompressionMethod::Stored {
            return Err(new_entry_error(name, "has been compressed"));
        }
        self.zip.by_index(index).map_err(to_damaged_entry_error(name))
    }
}

fn new_entry_error(name: &str, reason: impl ToString) -> ImportErrorKind {
    ImportErrorKind::Entry { name: name.to_owned(), reason: reason.to_string() }
}

fn to_damaged_entry_error<E: std::error::Error>(name: &str) -> impl Fn(E) -> ImportErrorKind {
    move |error| new_entry_error(name, format_args!("is damaged ({error})"))
}
