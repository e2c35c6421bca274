//! What distinguishes one recipe from another: its hash, and the values of its settings.

use std::path::{Path, PathBuf};

use nnue_data::strip_source_settings;
use sha2::{Digest, Sha256};
use toml::Value as Toml;

use super::value::Value;
use super::{Recipe, SavingSettings, SettingKind, Stage};
use crate::digest::format_hex;
use crate::provenance::HASH_DIGITS;

impl Recipe {
    /// For each stage, the hash of its settings and those of the stages before it.
    ///
    /// Paths count by their file names, so a hash does not depend on the machine. Defaults are omitted, so a release
    /// that adds a key changes no hash. The saving settings are omitted too, since they change no weight.
    pub(crate) fn compute_stage_hashes(&self) -> Vec<String> {
        let settings = Stage::groups().into_iter().flat_map(|group| group.settings);
        let path_settings = settings.filter(|setting| matches!(setting.kind, SettingKind::File | SettingKind::Files));
        let path_keys: Vec<_> = path_settings.map(|setting| setting.key).collect();
        let saving_keys: Vec<_> = SavingSettings::group().settings.into_iter().map(|setting| setting.key).collect();
        let (defaults, mut hasher) = (Stage::default().entries(), Sha256::new());
        let hash_stage = |stage: &Stage| {
            let mut entries: Vec<_> = stage.entries().into_iter().zip(&defaults).collect();
            entries.retain(|(entry, default)| entry != *default && !saving_keys.contains(&entry.key));
            entries.sort_by(|a, b| a.0.key.cmp(&b.0.key));
            hasher.update("[[stage]]\n");
            for (entry, _) in entries {
                let value = entry.value.map(|value| match path_keys.contains(&entry.key) {
                    true => strip_directories(&value),
                    false => value,
                });
                hasher.update(format!("{}={}\n", entry.key, value.map(|value| value.to_string()).unwrap_or_default()));
            }
            format_hex(&hasher.clone().finalize())[..HASH_DIGITS].to_owned()
        };
        self.stages.iter().map(hash_stage).collect()
    }

    /// Each key with its value in each stage, or `None` where it is unset.
    pub(crate) fn list_setting_values(&self) -> Vec<(String, Vec<Option<Toml>>)> {
        let mut stages = self.stages.iter().map(Stage::entries);
        let first_entries = stages.next().unwrap_or_default().into_iter();
        let mut settings: Vec<_> = first_entries.map(|entry| (entry.key, vec![entry.value])).collect();
        for entries in stages {
            settings.iter_mut().zip(entries).for_each(|((_, values), entry)| values.push(entry.value));
        }
        settings
    }
}

/// The file name of each path in `value`, with the settings that follow it.
fn strip_directories(value: &Toml) -> Toml {
    let strip_directory = |argument: &PathBuf| {
        let path = strip_source_settings(argument);
        let source_settings = &argument.to_string_lossy()[path.to_string_lossy().len()..];
        format!("{}{source_settings}", path.file_name().unwrap_or_default().display())
    };
    let arguments = Vec::<PathBuf>::read(value, Path::new(""));
    arguments.map_or_else(|_| value.clone(), |arguments| Vec::from_iter(arguments.iter().map(strip_directory)).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_hashes(text: &str) -> Vec<String> {
        Recipe::default().with_toml(&text.replace(';', "\n"), Path::new("")).unwrap().compute_stage_hashes()
    }

    #[test]
    fn the_hash_covers_only_what_decides_the_weights() {
        let hash = compute_hashes("data=['a/x.binpack:2', 'a/new/:share=0.5'];lr=0.1");
        let moved = "data=['b/x.binpack:2', 'b/new:share=0.5'];lr=0.1;threads=3;save-top-k=1;seed=42";
        assert_eq!(compute_hashes(moved), hash);
        for text in [
            "data=['a/y.binpack:2', 'a/new/:share=0.5'];lr=0.1",
            "data=['a/x.binpack:3', 'a/new/:share=0.5'];lr=0.1",
            "data=['a/x.binpack:2', 'a/old/:share=0.5'];lr=0.1",
            "data=['a/x.binpack:2', 'a/new/:share=0.5'];lr=0.2",
            "data=['a/x.binpack:2', 'a/new/:share=0.5'];lr=0.1;min-ply=3",
        ] {
            assert_ne!(compute_hashes(text), hash, "{text}");
        }
    }

    #[test]
    fn a_stage_is_hashed_with_earlier_stages_only() {
        let [first, second] = ["0.1", "0.2"].map(|lr| compute_hashes(&format!("[[stage]];lr={lr};[[stage]];lr=0.3")));
        assert_eq!(first[..1], compute_hashes("lr=0.1"));
        assert_ne!(first[1], second[1]);
        // printf '[[stage]]\nlr=0.1\n' | sha256sum
        assert_eq!(first[0], "f4f9b9471d13");
    }
}
