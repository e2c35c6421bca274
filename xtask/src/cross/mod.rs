//! Linting and testing other platforms on an x86-64 Linux host.

pub(crate) mod arm;
pub(crate) mod windows;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process;

/// The directory that was given to `.ci/install-cross`.
const DIRECTORY_VARIABLE: &str = "NNUE_CROSS_DIR";
const STANDARD_LIBRARY_SOURCE: &str = "lib/rustlib/src/rust/library";
/// The `links` keys of the dependencies that compile C.
const C_LIBRARIES: [&str; 2] = ["lzma", "zstd"];
/// The packages that the quick tests build and the dev profile optimizes.
const QUICK_TEST_PACKAGES: [&str; 3] = ["nnue-eval", "nnue-features", "nnue-format"];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// After linting, run only a short subset of the tests
    #[arg(long)]
    quick: bool,
}

/// `cargo xtask macos-lint`
pub(crate) fn lint_macos() -> Result<()> {
    let mut target = Target::find("aarch64-apple-darwin")?;
    // A dependency of criterion compiles C, for which there is no cross compiler. Nothing is linked.
    for tool in ["CC", "AR"] {
        target.set_variable(&format!("{tool}_{}", target.tuple), "true");
    }
    target.lint(&[])
}

/// A target, and the environment in which Cargo builds and runs it.
struct Target {
    tuple: &'static str,
    /// Whether the standard library must be built from source.
    builds_std: bool,
    variables: Vec<(String, OsString)>,
}

impl Target {
    /// Uses the target's installed standard library, or else the source of one.
    fn find(tuple: &'static str) -> Result<Self> {
        let sysroot = PathBuf::from(process::output(Command::new("rustc").args(["--print", "sysroot"]))?.trim());
        let builds_std = !sysroot.join("lib/rustlib").join(tuple).join("lib").is_dir();
        let mut target = Self { tuple, builds_std, variables: Vec::new() };
        if builds_std {
            let roots = [sysroot].into_iter().chain(env::var_os(DIRECTORY_VARIABLE).map(PathBuf::from));
            let source = roots.map(|root| root.join(STANDARD_LIBRARY_SOURCE)).find(|source| source.is_dir());
            let source = source.with_context(|| {
                format!(
                    "found no standard library for {tuple}: run `rustup target add {tuple}`, \
                     or run `.ci/install-cross DIR` and set {DIRECTORY_VARIABLE}=DIR"
                )
            })?;
            target.set_variable("RUSTC_BOOTSTRAP", "1");
            target.set_variable("__CARGO_TESTS_ONLY_SRC_ROOT", std::path::absolute(source)?);
        }
        Ok(target)
    }

    fn set_variable(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    /// Sets `target.<tuple>.<key>` of Cargo's configuration.
    fn set_cargo_key(&mut self, key: &str, value: &str) {
        let name = format!("CARGO_TARGET_{}_{key}", self.tuple);
        self.set_variable(&name.replace('-', "_").to_uppercase(), value);
    }

    fn create_cargo_command(&self, subcommand: &str) -> Command {
        let mut cargo = process::cargo();
        cargo.args([subcommand, "--locked", "--target", self.tuple]);
        if self.builds_std {
            // With the workspace's features, every choice of packages reuses the same compiled dependencies.
            cargo.args(["-Zbuild-std", "-Zfeature-unification", "--config=resolver.feature-unification='workspace'"]);
        }
        cargo.arg("--target-dir").arg(get_cross_directory());
        cargo.args(["--config=profile.dev.opt-level=0", "--config=profile.dev.debug=false"]);
        cargo.envs(self.variables.iter().cloned());
        cargo
    }

    /// Runs clippy on every target of the workspace, with the extra compiler `flags`.
    fn lint(&self, flags: &[&str]) -> Result<()> {
        let mut clippy = self.create_cargo_command("clippy");
        // Nothing is linked, so an empty override replaces the build scripts that compile C.
        clippy.args(C_LIBRARIES.map(|library| format!("--config=target.{}.{library}.rustc-link-lib=[]", self.tuple)));
        process::run(clippy.args(["--workspace", "--all-targets", "--keep-going", "--", "--deny=warnings"]).args(flags))
    }

    /// Runs `cargo test` with the words of `line`. Only the full suite repays optimization.
    fn run_tests(&self, arguments: &Arguments, line: &str) -> Result<()> {
        let mut test = self.create_cargo_command("test");
        match arguments.quick {
            true => {
                test.args(QUICK_TEST_PACKAGES.map(|name| format!("--config=profile.dev.package.{name}.opt-level=0")))
            }
            false => test.arg("--config=profile.dev.package.nnue-data.opt-level=1"),
        };
        process::run(test.arg("--no-fail-fast").args(line.split_whitespace()))
    }

    /// The directory for this target's own files.
    fn get_output_directory(&self) -> Result<PathBuf> {
        Ok(std::path::absolute(get_cross_directory().join(self.tuple))?)
    }
}

/// Build scripts rerun when `RUSTC_BOOTSTRAP` changes, so in the host's directory its crates would be compiled again.
fn get_cross_directory() -> PathBuf {
    process::get_target_directory().join("cross")
}
