//! The errors of the CUDA backend.

use std::fmt;

/// A CUDA version or a compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub i32, pub i32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// A GPU cannot be used, or has failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CudaError {
    /// The driver's library cannot be loaded.
    #[error("no NVIDIA driver is installed ({0})")]
    NoDriver(String),
    /// The library that was loaded is the toolkit's stub, which exists only to link against.
    #[error(
        "libcuda.so.1 is NVIDIA's stub library and not a driver (code 34); \
         install the driver, and remove the toolkit's `stubs` directory from LD_LIBRARY_PATH"
    )]
    StubDriver,
    /// The driver is too old to have this function.
    #[error("the NVIDIA driver is too old: it lacks {0}; install a newer one")]
    MissingFunction(&'static str),
    /// There is no device with this number.
    #[error(
        "there is no CUDA device {ordinal}: the driver sees {count}; \
         check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    )]
    NoDevice {
        /// The requested device.
        ordinal: usize,
        /// How many there are.
        count: usize,
    },
    /// The driver cannot load the kernels.
    #[error(
        "the NVIDIA driver supports CUDA {driver}, but this program needs CUDA {toolkit} for this GPU; \
         install a newer driver, or build with an older toolkit"
    )]
    OldDriver {
        /// The newest version that the driver supports.
        driver: Version,
        /// The oldest version that loads the kernels.
        toolkit: Version,
    },
    /// The GPU has no integer tensor cores.
    #[error("{name} has compute capability {capability}, but 7.5 (GeForce RTX 20) or newer is needed")]
    OldDevice {
        /// The GPU.
        name: String,
        /// Its compute capability.
        capability: Version,
    },
    /// The GPU has too little free memory.
    #[error(
        "{} MB of GPU memory are needed, but {} MB are free; \
         use a smaller batch or network, or stop other programs on the GPU",
        needed.div_ceil(1_000_000), free / 1_000_000
    )]
    Memory {
        /// In bytes.
        needed: usize,
        /// In bytes.
        free: usize,
    },
    /// The GPU and the CPU disagree on a test step.
    #[error(
        "{device} does not compute what the CPU computes, so it cannot be trusted to train; \
         update its driver, and report this if it stays\n{}",
        differences.join("\n")
    )]
    Mismatch {
        /// The GPU.
        device: String,
        /// One line per quantity that differs.
        differences: Vec<String>,
    },
    /// The library that connects GPUs is missing.
    #[error(
        "several GPUs need NCCL 2, which cannot be loaded ({0}); install it, or add its directory to LD_LIBRARY_PATH"
    )]
    NoNccl(String),
    /// A call into NCCL failed.
    #[error("NCCL failed to {action}: {reason}; with NCCL_DEBUG=WARN it says more")]
    Nccl {
        /// The operation that failed.
        action: &'static str,
        /// NCCL's error message.
        reason: String,
    },
    /// A call into the driver failed.
    #[error("the CUDA driver failed to {action}: {reason} (code {code}){}", get_advice(*code))]
    Driver {
        /// The operation that failed.
        action: String,
        /// The driver's error message.
        reason: String,
        /// The driver's `CUresult`.
        code: u32,
    },
    /// A launch choice is unknown, or not possible for this GPU and network.
    #[error("invalid launch choice: {0}")]
    LaunchChoice(String),
}

impl CudaError {
    /// Whether the machine has no GPU that could be made to work: no driver, no device, or too old a one.
    pub fn is_gpu_unavailable(&self) -> bool {
        matches!(self, Self::NoDriver(_) | Self::StubDriver | Self::NoDevice { count: 0, .. } | Self::OldDevice { .. })
    }
}

/// For the codes whose cause lies in the machine's set-up.
fn get_advice(code: u32) -> &'static str {
    match code {
        35 | 222 => "; the driver is older than this program's CUDA toolkit, so update it",
        46 => "; another process holds the GPU in exclusive mode, or its compute mode is prohibited: see `nvidia-smi`",
        221 => "; this GPU needs the driver's PTX compiler, libnvidia-ptxjitcompiler, which is not installed",
        223 => "; this GPU needs the driver's PTX compiler, which CUDA_DISABLE_PTX_JIT turns off",
        802 => "; on a machine with NVSwitch, start nvidia-fabricmanager",
        803 => "; the driver's library and its kernel module differ in version, as after an upgrade: reboot",
        804 => "; remove CUDA's forward-compatibility libraries from LD_LIBRARY_PATH, since this GPU cannot use them",
        _ => "",
    }
}
