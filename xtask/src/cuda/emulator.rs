//! Builds the emulators of `libcuda.so.1` and `libnccl.so.2`, whose sources are in `xtask/emulator`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, path};

use anyhow::Result;

use super::{DEVICES, find_toolkit};
use crate::process;

fn create_compile_command(output: &Path) -> Command {
    let mut compiler = Command::new("g++");
    compiler.args("-std=c++17 -O2 -g1 -Wall -Wextra -shared -fPIC -o".split(' ')).arg(output);
    compiler
}

/// Returns the directory to put in `LD_LIBRARY_PATH`.
pub(super) fn build() -> Result<PathBuf> {
    let directory = path::absolute("target/emulator")?;
    fs::create_dir_all(&directory)?;
    let driver = directory.join("libcuda.so.1");
    let toolkit = find_toolkit()?.join("targets/x86_64-linux");
    let headers = toolkit.join("include");
    // NVIDIA's stub under the driver's name, as users may load it by mistake.
    fs::create_dir_all(directory.join("stub"))?;
    fs::copy(toolkit.join("lib/stubs/libcuda.so"), directory.join("stub/libcuda.so.1"))?;
    let sources = ["device", "graph", "grid", "memory", "module", "stream"];
    process::run(
        create_compile_command(&driver)
            .args(sources.map(|name| format!("xtask/emulator/driver/{name}.cpp")))
            .args(["-fno-semantic-interposition", "-Wl,-soname,libcuda.so.1", "-I"])
            .arg(&headers),
    )?;
    process::run(
        create_compile_command(&directory.join("libnccl.so.2"))
            .args(["xtask/emulator/nccl/nccl.cpp", "-I"])
            .args([&headers, &driver]),
    )?;
    for (_, tier) in DEVICES {
        process::run(
            create_compile_command(&directory.join(format!("sm_{tier}.so")))
                .arg(format!("-D__CUDA_ARCH__={tier}0"))
                .args(["-Ixtask/emulator/device", "-include", "prelude.h"])
                // What nvcc does or allows.
                .args(["-march=native", "-ffp-contract=fast", "-fno-strict-aliasing"])
                .args(["-Wno-unknown-pragmas", "-Wno-class-memaccess"])
                // Detects what would fault on a GPU, or silently give wrong results.
                .args(["-fsanitize=alignment,bounds-strict", "-fno-sanitize-recover"])
                // Nothing but shared memory in .bss, and none of it shared between the tiers.
                .args(["-nostartfiles", "-fvisibility=hidden"])
                .args(["-x", "c++", "kernels/module.cu", "-x", "none"])
                .arg(&driver),
        )?;
    }
    Ok(directory)
}
