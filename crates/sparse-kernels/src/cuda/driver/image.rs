//! The compiled kernels, and which of them a device takes.

use cust::error::CudaResult;
use cust::module::Module;

use crate::cuda::{CudaError, Version};

// `TOOLKIT`, `CUBINS` in rising order, and `PTX`.
include!(concat!(env!("OUT_DIR"), "/images.rs"));

/// The lowest compute capability that `PTX` can be compiled for.
const PTX_CAPABILITY: Version = Version(9, 0);

pub(super) enum Image {
    /// Machine code, which any driver of the toolkit's major version loads.
    Cubin(&'static [u8]),
    /// For later cards. The driver compiles it, and must be as new as the toolkit.
    Ptx,
}

impl Image {
    pub(super) fn select(name: &str, capability: Version, driver: Version) -> Result<Self, CudaError> {
        let runs = |(target, _): &&(Version, _)| target.0 == capability.0 && target.1 <= capability.1;
        let (image, toolkit) = match CUBINS.iter().rfind(runs) {
            Some((_, cubin)) => (Self::Cubin(cubin), Version(TOOLKIT.0, 0)),
            None if capability >= PTX_CAPABILITY => (Self::Ptx, TOOLKIT),
            None => {
                let name = name.to_owned();
                return Err(CudaError::OldDevice { name, capability });
            }
        };
        match driver < toolkit {
            true => Err(CudaError::OldDriver { driver, toolkit }),
            false => Ok(image),
        }
    }

    pub(super) fn load(&self) -> CudaResult<Module> {
        match self {
            Self::Cubin(cubin) => Module::from_cubin(cubin, &[]),
            Self::Ptx => Module::from_ptx(PTX, &[]),
        }
    }
}
