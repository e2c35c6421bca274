//! The license texts of the packages that are linked into the program.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result, ensure};

use crate::metadata::{self, Package};
use crate::process::{self, cargo};

const INTRODUCTION: &str = "nnue-cli contains the following packages, under the licenses shown. It also contains the Rust \
    standard library,\ncopyright The Rust Project Contributors, under the terms in LICENSE-MIT or LICENSE-APACHE.\n";
const LICENSE_FILE_PREFIXES: [&str; 5] = ["COPYING", "COPYRIGHT", "LICENSE", "NOTICE", "UNLICENSE"];

/// `selection` is Cargo's arguments for the program's package and features.
pub(super) fn generate(selection: &[&str]) -> Result<String> {
    let tree = process::output(cargo().args(["tree", "--edges=normal", "--prefix=none"]).args(selection))?;
    let linked: BTreeSet<_> = tree.lines().filter_map(parse_tree_line).collect();
    let mut packages = metadata::list_packages(&["--locked", "--all-features"])?;
    packages.retain(|package| linked.contains(&(&*package.name, &*package.version)));
    ensure!(packages.len() == linked.len(), "cargo metadata lacks packages that cargo tree lists");
    packages.retain(|package| package.source.is_some());
    format_notices(&packages)
}

/// The name and the version in a line such as `serde v1.0.0 (*)`.
fn parse_tree_line(line: &str) -> Option<(&str, &str)> {
    let mut words = line.split(' ');
    Some((words.next()?, words.next()?.strip_prefix('v')?))
}

/// Gives each distinct text once, below the packages that have it.
fn format_notices(packages: &[Package]) -> Result<String> {
    let mut headings_by_text = BTreeMap::<String, String>::new();
    for package in packages {
        let license = package.license.as_deref().with_context(|| format!("{} names no license", package.name))?;
        for text in read_license_texts(package, license)? {
            *headings_by_text.entry(text).or_default() +=
                &format!("{} {} ({license})\n", package.name, package.version);
        }
    }
    let rule = "=".repeat(80);
    let mut sections: Vec<_> =
        headings_by_text.iter().map(|(text, headings)| format!("\n{rule}\n{headings}{rule}\n\n{text}\n")).collect();
    sections.sort();
    Ok(INTRODUCTION.to_owned() + &sections.concat())
}

fn read_license_texts(package: &Package, license: &str) -> Result<BTreeSet<String>> {
    let mut texts = BTreeSet::new();
    for entry in fs::read_dir(package.manifest_path.parent().context("the manifest has no directory")?)? {
        let entry = entry?;
        let file_name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.path().is_file() && LICENSE_FILE_PREFIXES.iter().any(|prefix| file_name.starts_with(prefix)) {
            texts.insert(String::from_utf8_lossy(&fs::read(entry.path())?).trim_end().replace("\r\n", "\n"));
        }
    }
    if texts.is_empty() {
        let name = &package.name;
        ensure!(["MIT", "MIT OR Apache-2.0"].contains(&license), "{name} is under {license}, but has no license file");
        let holders = match package.authors.is_empty() {
            true => format!("the authors of {name}"),
            false => package.authors.join(", "),
        };
        texts.insert(format!(
            "Copyright {holders}.\nThe package has no license file. Its terms are those in LICENSE-MIT."
        ));
    }
    Ok(texts)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn create_package(root: &Path, name: &str, license: &str, files: &[(&str, &str)]) -> Package {
        let directory = root.join(name);
        fs::create_dir(&directory).unwrap();
        files.iter().for_each(|(file_name, text)| fs::write(directory.join(file_name), text).unwrap());
        Package {
            name: name.into(),
            version: "1.0.0".into(),
            authors: vec!["An Author".into()],
            license: Some(license.into()),
            source: None,
            manifest_path: directory.join("Cargo.toml"),
            dependencies: Vec::new(),
        }
    }

    #[test]
    fn every_package_is_listed_and_equal_texts_appear_once() {
        let root = tempfile::tempdir().unwrap();
        let notices = format_notices(&[
            create_package(root.path(), "a", "Zlib", &[("LICENSE", "shared terms\n"), ("README.md", "usage")]),
            create_package(root.path(), "b", "Zlib", &[("license.md", "shared terms\r\n"), ("NOTICE", "credit")]),
            create_package(root.path(), "c", "MIT", &[]),
        ]);
        let notices = notices.unwrap();
        assert_eq!(["shared terms", "credit", "usage"].map(|text| notices.matches(text).count()), [1, 1, 0]);
        assert!(notices.contains("a 1.0.0 (Zlib)\nb 1.0.0 (Zlib)\n") && notices.contains("Copyright An Author."));
    }

    #[test]
    fn a_missing_text_that_the_archive_does_not_supply_is_an_error() {
        let root = tempfile::tempdir().unwrap();
        let error = format_notices(&[create_package(root.path(), "a", "BSD-3-Clause", &[])]).unwrap_err();
        assert_eq!(error.to_string(), "a is under BSD-3-Clause, but has no license file");
    }
}
