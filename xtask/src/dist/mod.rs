//! `cargo xtask dist`

mod notices;
mod smoke_test;

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::artifacts::BuildArtifacts;
use crate::{cuda, process};

/// The files and directories of the repository that an archive holds, under the same paths so that links stay valid.
const DOCUMENTS: [&str; 6] =
    ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", ".github/CONTRIBUTING.md", "docs"];
/// Each shell, with the file name under which it looks for completions.
const COMPLETIONS: [(&str, &str); 5] = [
    ("bash", "nnue-cli.bash"),
    ("elvish", "nnue-cli.elv"),
    ("fish", "nnue-cli.fish"),
    ("powershell", "_nnue-cli.ps1"),
    ("zsh", "_nnue-cli"),
];
/// Without this, a Windows build needs the Visual C++ redistributable.
const STATIC_C_RUNTIME: &str = r#"target.'cfg(target_env = "msvc")'.rustflags = ["-Ctarget-feature=+crt-static"]"#;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The directory for the archive and its checksum, relative to the repository
    #[arg(long, value_name = "DIR", default_value = "target/dist")]
    out: PathBuf,
    /// Leave out the CUDA backend, which a Linux archive has by default
    #[arg(long)]
    no_cuda: bool,
}

pub(crate) fn run(Arguments { out, no_cuda }: &Arguments) -> Result<()> {
    let has_cuda = cfg!(target_os = "linux") && !no_cuda;
    if has_cuda {
        cuda::find_toolkit().context("an archive with CUDA needs the toolkit; --no-cuda makes one without")?;
    }
    let mut selection = vec!["--locked", "--package=nnue-cli"];
    selection.extend(has_cuda.then_some("--features=cuda"));
    let mut build = process::cargo();
    build.args(["build", "--release", "--config", STATIC_C_RUNTIME]).args(&selection);
    let artifacts = BuildArtifacts::collect(&mut build)?;
    let program = artifacts.find_program()?;
    if has_cuda {
        cuda::build::check_driver_symbols(program)?;
    }

    let host = process::output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let name = format!("nnue-cli-{}-{}", env!("CARGO_PKG_VERSION"), host.trim());
    let program_name = format!("nnue-cli{EXE_SUFFIX}");
    let staging_directory = tempfile::tempdir()?;
    let root = staging_directory.path().join(&name);
    copy_file(program, &root.join(&program_name))?;
    for document in DOCUMENTS {
        copy_documents(Path::new(document), &root)?;
    }
    write_completions(program, &root.join("completions"))?;
    fs::write(root.join("THIRD-PARTY-NOTICES.txt"), notices::generate(&selection)?)?;

    let archive_name = format!("{name}.{}", if cfg!(windows) { "zip" } else { "tar.gz" });
    let staged_archive = staging_directory.path().join(&archive_name);
    process::run(create_tar_command(&staging_directory).args(["-caf", &archive_name, &name]))?;
    let user_directory = tempfile::tempdir()?;
    process::run(create_tar_command(&user_directory).arg("-xf").arg(&staged_archive))?;
    smoke_test::run(&user_directory.path().join(&name).join(&program_name), user_directory.path(), has_cuda)?;

    let archive = path::absolute(out.join(&archive_name))?;
    copy_file(&staged_archive, &archive)?;
    fs::write(archive.with_added_extension("sha256"), format_checksum(&fs::read(&archive)?, &archive_name))?;
    println!("{}", archive.display());
    Ok(())
}

fn copy_file(source: &Path, destination: &Path) -> Result<()> {
    fs::create_dir_all(destination.parent().context("the destination has no parent directory")?)?;
    fs::copy(source, destination)
        .with_context(|| format!("cannot copy {} to {}", source.display(), destination.display()))?;
    Ok(())
}

/// Copies a file, or the documents below a directory, to the same relative path below `root`.
fn copy_documents(source: &Path, root: &Path) -> Result<()> {
    if !source.is_dir() {
        return copy_file(source, &root.join(source));
    }
    for entry in fs::read_dir(source)? {
        let path = entry?.path();
        if path.is_dir() || is_document(&path) {
            copy_documents(&path, root)?;
        }
    }
    Ok(())
}

/// `docs/` is also the package that exports the recipes, whose own files are no documents.
fn is_document(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension != "rs") && !path.ends_with("Cargo.toml")
}

fn write_completions(program: &Path, directory: &Path) -> Result<()> {
    fs::create_dir(directory)?;
    for (shell, file_name) in COMPLETIONS {
        fs::write(directory.join(file_name), process::output(Command::new(program).args(["completions", shell]))?)?;
    }
    Ok(())
}

fn create_tar_command(working_directory: impl AsRef<Path>) -> Command {
    // Git for Windows puts GNU tar first in PATH, which cannot write zip files.
    let windows_tar = std::env::var_os("SystemRoot").map(|root| Path::new(&root).join("System32/tar.exe"));
    let mut command = Command::new(windows_tar.filter(|_| cfg!(windows)).unwrap_or("tar".into()));
    // Otherwise macOS adds a file of extended attributes for each entry.
    command.current_dir(working_directory).env("COPYFILE_DISABLE", "1");
    command
}

/// A line for `sha256sum --check`.
fn format_checksum(contents: &[u8], file_name: &str) -> String {
    let digest: String = Sha256::digest(contents).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{digest}  {file_name}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksums_have_the_format_of_sha256sum() {
        let expected = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  a.zip\n";
        assert_eq!(format_checksum(b"abc", "a.zip"), expected);
    }

    #[test]
    fn pages_images_and_recipes_are_documents_but_package_files_are_not() {
        for path in ["docs/nets.md", "docs/images/weights.png", "docs/recipes/stockfish.toml"] {
            assert!(is_document(Path::new(path)), "{path}");
        }
        for path in ["docs/Cargo.toml", "docs/lib.rs", "docs/LICENSE-MIT"] {
            assert!(!is_document(Path::new(path)), "{path}");
        }
    }
}
