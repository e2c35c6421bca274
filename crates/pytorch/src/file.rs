//! An open file, as a source of float weights and of AdamW's moments.

use std::fmt;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use nnue_model::{Model, Source};
use nnue_sparse_kernels::Tensor;

use crate::archive::Archive;
use crate::layout::Layout;
use crate::optimizer::PickledState;
use crate::pickle::Pickle;
use crate::stacks::{StackOptions, Stacks};
use crate::tensors::Tensors;
use crate::values::ValueIndex;
use crate::{Error, ImportErrorKind};

/// A `.ckpt` or `.pt` file of nnue-pytorch. Its weights stay in the file until they are read.
pub struct TorchFile {
    archive: Arc<OpenArchive>,
    values: ValueIndex,
}

/// What the weights and the moments of one file share.
struct OpenArchive {
    path: PathBuf,
    file: Mutex<File>,
    layout: Layout,
}

/// The state of PyTorch's AdamW in a `.ckpt`.
#[derive(Debug)]
#[non_exhaustive]
pub struct AdamWState {
    /// The number of finished optimizer steps.
    pub step_count: u64,
    /// The number of finished epochs.
    pub epoch_count: u64,
    /// The moving average of the gradient, in the tensors of the model and without bias correction.
    pub first_moment: TorchFile,
    /// The moving average of the squared gradient, likewise.
    pub second_moment: TorchFile,
}

impl TorchFile {
    /// Infers the model, and checks the shape and checksum of each of its tensors.
    ///
    /// # Errors
    ///
    /// Returns an error if `path` cannot be read, is damaged, or does not hold a supported model.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::open_with(path, &StackOptions::default())
    }

    /// As [`open`](Self::open), for a `.ckpt` whose stack keys or stack factors are not nnue-pytorch's defaults.
    ///
    /// # Errors
    ///
    /// Also returns an error if `options` does not fit the file's tensors.
    pub fn open_with(path: &Path, options: &StackOptions) -> Result<Self, Error> {
        Self::open_and_index(path, options).map_err(|kind| Error { path: path.to_owned(), kind })
    }

    fn open_and_index(path: &Path, options: &StackOptions) -> Result<Self, ImportErrorKind> {
        // Opening a named pipe could block, and an archive is read from its end.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("a PyTorch file cannot be a pipe or directory").into());
        }
        let file = File::open(path)?;
        let mut archive = Archive::open(&file)?;
        let bytes = archive.read_pickle()?;
        let (pickle, root) = Pickle::parse(&bytes)?;
        let tensors = Tensors::find(&pickle, root);
        let stacks = Stacks::infer(&mut archive, &tensors, options)?;
        let layout = Layout::infer(&tensors, stacks)?;
        let values = ValueIndex::new(&mut archive, &layout, &tensors)?;
        Ok(Self { archive: Arc::new(OpenArchive { path: path.to_owned(), file: Mutex::new(file), layout }), values })
    }

    /// Locates the optimizer's state, and checks the shape and checksum of each of its tensors.
    ///
    /// # Errors
    ///
    /// Returns an error if the file has no state of AdamW, as a `.pt` has not, or that state is damaged.
    pub fn load_adamw_state(&self) -> Result<AdamWState, Error> {
        self.index_adamw_state().map_err(|kind| Error { path: self.archive.path.clone(), kind })
    }

    fn index_adamw_state(&self) -> Result<AdamWState, ImportErrorKind> {
        let OpenArchive { file, layout, .. } = &*self.archive;
        let file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut archive = Archive::open(&file)?;
        let bytes = archive.read_pickle()?;
        let (pickle, root) = Pickle::parse(&bytes)?;
        let PickledState { step_count, epoch_count, moments } =
            PickledState::find(&pickle, root, layout, &Tensors::find(&pickle, root))?;
        let [first_moment, second_moment] = moments.each_ref().map(|tensors| {
            ValueIndex::new(&mut archive, layout, tensors).map(|values| Self { archive: self.archive.clone(), values })
        });
        Ok(AdamWState { step_count, epoch_count, first_moment: first_moment?, second_moment: second_moment? })
    }
}

impl Source for TorchFile {
    fn model(&self) -> &Model {
        &self.archive.layout.model
    }

    fn read(&self, tensor: Tensor, first_row: usize, out: &mut [f32]) -> Result<(), nnue_model::Error> {
        let start = first_row * self.model().shape(tensor)[1];
        self.values
            .read(&self.archive.file, tensor, start, out)
            .map_err(|cause| nnue_model::Error::Read { tensor, cause })
    }
}

impl fmt::Debug for TorchFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TorchFile").field("model", self.model()).finish_non_exhaustive()
    }
}
