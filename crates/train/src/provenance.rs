//! What a net records about its training: the recipe's hash, the step and the parent net.
//!
//! The record is one line, which is the description of a `.nnue`, the last line of a layout description, and the
//! `description` in a checkpoint's metadata.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::digest::compute_file_digest;
use crate::run_files::CONFIG;

/// The description of a net that is exported from float weights, before its provenance.
pub(crate) const DEFAULT_DESCRIPTION: &str = "Network trained with nnue-cli.";
/// As many as in the names of Stockfish's nets.
pub(crate) const HASH_DIGITS: usize = 12;
/// Stockfish 18 limits the whole description to 256 bytes.
const MAX_NAME_BYTES: usize = 48;

/// Where a net's weights come from. It is displayed as the net's description.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Provenance {
    /// Identifies the settings of the stages that trained the net.
    pub recipe_hash: Option<String>,
    /// The steps of those stages.
    pub step: Option<u64>,
    /// The net from which the weights were derived.
    pub parent: Option<ParentNet>,
}

/// The file from which training or growing started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ParentNet {
    /// The end of the file's name, after that of its directory if that is a run's.
    pub name: String,
    /// The first digits of the file's SHA-256; `None` if it could not be read twice, as a pipe cannot.
    pub sha256: Option<String>,
}

impl ParentNet {
    /// Names and hashes the file at `path`.
    pub fn from_file(path: &Path) -> Self {
        let run_directory = path.parent().filter(|directory| directory.join(CONFIG).exists());
        let names = [run_directory.and_then(Path::file_name), path.file_name()];
        let name = Vec::from_iter(names.into_iter().flatten().map(|name| name.to_string_lossy())).join("/");
        let name = name.replace(|c: char| c.is_whitespace() || c.is_control() || c == '@', "_");
        let digest = path.is_file().then(|| compute_file_digest(path).ok()).flatten();
        Self {
            name: name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..].to_owned(),
            sha256: digest.map(|digest| digest[..HASH_DIGITS].to_owned()),
        }
    }
}

impl Provenance {
    /// The provenance in a line of `description`; `None` if no line records one.
    pub fn parse(description: &str) -> Option<Self> {
        let fields = description.lines().find_map(|line| line.strip_prefix(DEFAULT_DESCRIPTION))?;
        let find_value = |key: &str| fields.split_whitespace().find_map(|field| field.strip_prefix(key));
        let parse_parent = |text: &str| {
            let (name, sha256) = text.split_once('@').unzip();
            ParentNet { name: name.unwrap_or(text).to_owned(), sha256: sha256.map(str::to_owned) }
        };
        let provenance = Self {
            recipe_hash: find_value("recipe=").map(str::to_owned),
            step: find_value("step=").and_then(|step| step.parse().ok()),
            parent: find_value("parent=").map(parse_parent),
        };
        Some(provenance).filter(|provenance| *provenance != Self::default())
    }
}

impl fmt::Display for ParentNet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.sha256.iter().try_for_each(|digits| write!(f, "@{digits}"))
    }
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(DEFAULT_DESCRIPTION)?;
        self.recipe_hash.iter().try_for_each(|hash| write!(f, " recipe={hash}"))?;
        self.step.iter().try_for_each(|step| write!(f, " step={step}"))?;
        self.parent.iter().try_for_each(|parent| write!(f, " parent={parent}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_file_name_gives_a_short_description_that_parses() {
        let directory = tempfile::tempdir().unwrap();
        let long_name = "é".repeat(100) + "x";
        for (file_name, expected) in [("a step=9@b.nnue", "a_step=9_b.nnue"), (&long_name, &long_name[154..])] {
            let path = directory.path().join(file_name);
            std::fs::write(&path, "abc").unwrap();
            let parent = ParentNet::from_file(&path);
            assert_eq!(parent, ParentNet { name: expected.to_owned(), sha256: Some("ba7816bf8f01".to_owned()) });
            let provenance = Provenance { parent: Some(parent), ..Provenance::default() };
            assert_eq!(Provenance::parse(&format!("first line\r\n{provenance}\r\n")), Some(provenance));
        }
        assert_eq!(Provenance::parse(DEFAULT_DESCRIPTION), None);
        assert_eq!(Provenance::parse("step=3"), None);
    }
}
