//! What tools need to know about a net's file, beyond its arithmetic.

use std::io::{self, Write};

use crate::stockfish::description::append_tag;
use crate::{AnyArchitecture, AnyNetwork, Encoding, Preset, WriteError};

/// The properties of the files of one architecture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileFormat {
    /// A preset's name, `custom` or `headerless`.
    pub name: &'static str,
    /// The architecture as text that parses to it, if it has such a notation. A stack table in the file is omitted.
    pub notation: Option<String>,
    /// The name of the head, if it has one.
    pub head: Option<&'static str>,
    /// `nnue` or `bin`.
    pub extension: &'static str,
    /// The encoding that the engine requires; `None` for a file without a header, which has no choice.
    pub encoding: Option<Encoding>,
    /// The Stockfish releases that load a file in that encoding.
    pub releases: &'static [&'static str],
    /// The range of commits of the unreleased Stockfish versions that load a file in that encoding.
    pub development_commits: Option<[&'static str; 2]>,
    /// The text that goes beside a file which does not describe itself.
    pub layout_description: Option<String>,
    /// The conventional score of a pawn: 208 in Stockfish's internal units, otherwise 100.
    pub pawn_value: u32,
}

impl AnyArchitecture {
    /// The properties of this architecture's files.
    pub fn describe_file(&self) -> FileFormat {
        match self {
            Self::Stockfish(architecture) => FileFormat {
                name: architecture.preset_name().unwrap_or("custom"),
                notation: Some(architecture.without_stored_stack_table().notation()),
                head: Some(architecture.head.name()),
                extension: "nnue",
                encoding: Some(architecture.encoding()),
                releases: architecture.releases(architecture.encoding()),
                development_commits: architecture.preset().and_then(Preset::development_commits),
                layout_description: None,
                pawn_value: 208,
            },
            Self::Headerless(architecture) => FileFormat {
                name: "headerless",
                notation: None,
                head: None,
                extension: "bin",
                encoding: None,
                releases: &[],
                development_commits: None,
                layout_description: Some(architecture.describe_layout().to_string()),
                pawn_value: 100,
            },
        }
    }

    /// Checks that the engine loads a header with `description`. A file without a header does not store it.
    ///
    /// # Errors
    ///
    /// Returns an error if `description` is too long.
    pub fn check_description(&self, description: &[u8]) -> Result<(), WriteError> {
        self.as_stockfish().map_or(Ok(()), |architecture| architecture.check_description(description))
    }

    /// Whether `description` can be written whatever the weights, which decide if an architecture tag follows it.
    pub fn fits_description(&self, description: &[u8]) -> bool {
        let tagged = self.as_stockfish().map(|architecture| append_tag(description, architecture));
        tagged.is_none_or(|tagged| self.check_description(&tagged).is_ok())
    }
}

impl AnyNetwork {
    /// Replaces the free text in the file's header, if there is a header.
    pub fn set_description(&mut self, description: &[u8]) {
        if let Self::Stockfish(network) = self {
            network.set_description(description);
        }
    }

    /// Writes the file. `encoding` overrides [that of its engine](FileFormat::encoding), where there is a choice.
    ///
    /// # Errors
    ///
    /// Returns an error if `writer` fails or the description is too long.
    pub fn write(&self, writer: impl Write, encoding: Option<Encoding>) -> io::Result<()> {
        match self {
            Self::Stockfish(network) => {
                network.write(writer, encoding.unwrap_or(network.architecture().encoding())).map_err(io::Error::other)
            }
            Self::Headerless(network) => network.write(writer),
        }
    }
}
