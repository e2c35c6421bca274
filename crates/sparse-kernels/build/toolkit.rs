//! Finds the CUDA toolkit. `xtask` includes this file too.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

/// The variables that name a toolkit's root, in order of precedence.
pub(crate) const ROOT_VARIABLES: [&str; 3] = ["CUDA_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH"];

/// The first nvcc of: a root that a variable names, `PATH`, and the standard directories.
pub(crate) fn find_nvcc(get_variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let split = |name| env::split_paths(&get_variable(name).unwrap_or_default()).collect::<Vec<_>>();
    let named = ROOT_VARIABLES.into_iter().flat_map(split);
    let standard = ["/usr/local/cuda/bin", "/opt/cuda/bin"].map(PathBuf::from);
    named
        .map(|root| root.join("bin"))
        .chain(split("PATH"))
        .chain(standard)
        .map(|directory| directory.join(format!("nvcc{}", env::consts::EXE_SUFFIX)))
        .find(|nvcc| nvcc.is_absolute() && nvcc.is_file())
}
