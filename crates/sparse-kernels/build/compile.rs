//! Runs nvcc: one PTX file for each tier of instructions, and from those a cubin for each family of cards.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use crate::{assertions, toolkit};

/// Each tier with its cubins. 8.0 adds `bf16` on tensor cores, and 9.0 vector atomics. A cubin
/// also runs on higher minor versions.
const TIERS: [(u32, &[u32]); 3] = [(75, &[75]), (80, &[80, 86]), (90, &[90, 100, 120])];
const MIN_VERSION: (u32, u32) = (12, 1);

struct Compiler {
    nvcc: PathBuf,
    output_directory: PathBuf,
}

/// Leaves `images.rs` in `OUT_DIR`, which `src/cuda/driver/image.rs` includes.
pub(crate) fn compile_kernels() -> Result<(), String> {
    println!("cargo::rerun-if-changed={}", nnue_cuda_sources::DIRECTORY);
    for variable in toolkit::ROOT_VARIABLES {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let compiler = Compiler {
        nvcc: toolkit::find_nvcc(|name| env::var_os(name)).ok_or(
            "the `cuda` feature needs nvcc, which is not in CUDA_LIBRARY_PATH, CUDA_HOME, CUDA_PATH or PATH; \
             install the CUDA toolkit",
        )?,
        output_directory: env::var_os("OUT_DIR").expect("Cargo sets it").into(),
    };
    let (major, minor) = compiler.read_version()?;
    let source = compiler.write("checked_module.cu", &assertions::generate_checked_module())?;
    let supported = compiler.run(Command::new(&compiler.nvcc).arg("--list-gpu-code"))?;

    let compile_tier = |&(tier, capabilities): &(u32, &[u32])| {
        let ptx = compiler.compile(&source, &format!("compute_{tier}"), "ptx")?;
        let mut entries = String::new();
        for capability in capabilities {
            let target = format!("sm_{capability}");
            if supported.lines().any(|line| line.trim() == target) {
                let cubin = compiler.compile(&ptx, &target, "cubin")?;
                let version = format!("Version({}, {})", capability / 10, capability % 10);
                entries += &format!("({version}, include_bytes!({cubin:?})),\n");
            }
        }
        Ok::<_, String>(entries)
    };
    // Clippy runs the build script a second time, in its own directory, and produces no program.
    let cubins: String = if cfg!(clippy) {
        compiler.write("compute_90.ptx", "")?;
        String::new()
    } else {
        thread::scope(|scope| {
            let threads = TIERS.each_ref().map(|tier| scope.spawn(|| compile_tier(tier)));
            let results = threads.into_iter().map(|thread| thread.join().expect("compiling does not panic"));
            results.collect::<Result<_, _>>()
        })?
    };
    let images = format!(
        "const TOOLKIT: Version = Version({major}, {minor});\n\
         static CUBINS: &[(Version, &[u8])] = &[\n{cubins}];\n\
         static PTX: &str = include_str!({:?});\n",
        compiler.output_directory.join("compute_90.ptx")
    );
    compiler.write("images.rs", &images).map(drop)
}

impl Compiler {
    fn read_version(&self) -> Result<(u32, u32), String> {
        let text = self.run(Command::new(&self.nvcc).arg("--version"))?;
        let parse = || {
            let (major, minor) = text.split_once("release ")?.1.split_once(',')?.0.split_once('.')?;
            Some((major.parse().ok()?, minor.parse().ok()?))
        };
        parse().filter(|&version| version >= MIN_VERSION).ok_or_else(|| {
            let (nvcc, (major, minor)) = (self.nvcc.display(), MIN_VERSION);
            format!("the kernels need CUDA {major}.{minor} or newer, but {nvcc} says:\n{text}")
        })
    }

    fn compile(&self, source: &Path, target: &str, format: &str) -> Result<PathBuf, String> {
        let output = self.output_directory.join(format!("{target}.{format}"));
        let mut command = Command::new(&self.nvcc);
        command.args([&format!("--{format}"), &format!("-arch={target}"), "--std=c++17"]);
        command.args(["-I", nnue_cuda_sources::DIRECTORY]);
        self.run(command.arg(source).arg("-o").arg(&output))?;
        Ok(output)
    }

    fn run(&self, command: &mut Command) -> Result<String, String> {
        let output = command.output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        match output.status.success() {
            true => Ok(stdout.into()),
            false => Err(format!("{command:?} failed ({}):\n{stdout}{stderr}", output.status)),
        }
    }

    fn write(&self, name: &str, text: &str) -> Result<PathBuf, String> {
        let path = self.output_directory.join(name);
        fs::write(&path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(path)
    }
}
