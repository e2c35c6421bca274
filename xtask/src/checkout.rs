//! Checks that a checkout is the same on every platform, and that each package is complete.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process;

const LICENSE_FILES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

pub(crate) fn check() -> Result<()> {
    let listing = process::output(Command::new("git").args(["ls-files", "-z"]))?;
    let paths: Vec<_> = listing.split_terminator('\0').map(PathBuf::from).collect();
    check_files(Path::new("."), &paths)
}

fn check_files(root: &Path, paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        let name = path.display();
        ensure!(!root.join(path).is_symlink(), "{name} is a symbolic link, which Git for Windows checks out as text");
        if path.ends_with("Cargo.toml") && !path.starts_with("xtask") {
            for license in LICENSE_FILES {
                let expected = fs::read(root.join(license)).with_context(|| format!("cannot read {license}"))?;
                let copy = path.with_file_name(license);
                let is_equal = fs::read(root.join(&copy)).is_ok_and(|actual| actual == expected);
                ensure!(is_equal, "{} must be a copy of the top-level {license}", copy.display());
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_or_changed_licenses_and_symbolic_links_are_rejected() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        let check_path = |path: &str| check_files(root, &[path.into()]).map_err(|error| error.to_string());
        fs::create_dir(root.join("package")).unwrap();
        LICENSE_FILES.iter().for_each(|license| fs::write(root.join(license), license).unwrap());
        assert!(check_path("package/Cargo.toml").unwrap_err().contains("LICENSE-APACHE"));
        LICENSE_FILES.iter().for_each(|license| fs::write(root.join("package").join(license), license).unwrap());
        assert_eq!(check_path("package/Cargo.toml"), Ok(()));
        fs::write(root.join("LICENSE-MIT"), "changed").unwrap();
        assert!(check_path("package/Cargo.toml").unwrap_err().contains("LICENSE-MIT"));
        #[cfg(unix)]
        {
            std::os::unix::fs::symlink("package", root.join("link")).unwrap();
            assert!(check_path("link").unwrap_err().contains("symbolic link"));
        }
    }
}
