//! A common interface to Stockfish and headerless nets.

use std::fmt;

use crate::headerless::{self, Inputs};
use crate::{Architecture, Layer, Network, NetworkSpec, Part, Values, ValuesMut};

/// The architecture of a net of either family.
#[derive(Clone, Debug, PartialEq)]
pub enum AnyArchitecture {
    /// The format of a `.nnue` file.
    Stockfish(Architecture),
    /// Tensors without a header, for another engine.
    Headerless(headerless::Architecture),
}

/// Runs the same code on either family's value.
macro_rules! match_family {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            Self::Stockfish($inner) => $body,
            Self::Headerless($inner) => $body,
        }
    };
}

impl AnyArchitecture {
    /// The architecture, if it is of Stockfish's family.
    pub fn as_stockfish(&self) -> Option<&Architecture> {
        match self {
            Self::Stockfish(architecture) => Some(architecture),
            Self::Headerless(_) => None,
        }
    }

    /// The arithmetic of this architecture, which must be [valid](Self::validate).
    pub fn to_spec(&self) -> NetworkSpec {
        match_family!(self, a => a.to_spec())
    }

    /// The same architecture with other stack keys or another stack table.
    #[must_use]
    pub fn with_stack_selector(self, selector: crate::spec::LayerStackSelector) -> Self {
        match_family!(self, a => a.with_stack_selector(selector).into())
    }

    /// Checks the architecture's limits.
    ///
    /// # Errors
    ///
    /// Returns an error for the first limit or rule that is violated.
    pub fn validate(&self) -> Result<(), crate::ArchitectureError> {
        match_family!(self, a => a.validate())
    }

    /// The blocks of inputs, each of which has a table.
    pub fn inputs(&self) -> Vec<Inputs> {
        match self {
            Self::Stockfish(a) => a.blocks.iter().copied().map(Inputs::Block).collect(),
            Self::Headerless(a) => a.inputs.clone(),
        }
    }

    /// The blocks, if a feature string such as `HalfKAv2_hm^` names this architecture's inputs.
    pub fn list_named_blocks(&self) -> Option<&[crate::Block]> {
        self.as_stockfish().map(|architecture| &architecture.blocks[..])
    }

    /// The architecture for display, with its bucket counts where they differ from the default.
    pub fn format_with_buckets(&self) -> String {
        let get_counts = |architecture: &Architecture| (architecture.stacks, architecture.psqt_buckets);
        let is_custom = |a: &&Architecture| get_counts(a) != get_counts(&Architecture::for_blocks(&a.blocks));
        match self.as_stockfish().filter(is_custom).map(get_counts) {
            Some((stacks, buckets)) => format!("{self} with {stacks} stacks and {buckets} PSQT buckets"),
            None => self.to_string(),
        }
    }

    /// The blocks' names joined with `+`.
    pub fn feature_names(&self) -> String {
        match_family!(self, a => a.feature_names())
    }

    /// The width of one perspective's accumulator.
    pub fn l1(&self) -> usize {
        match_family!(self, a => a.l1)
    }

    /// PSQT values per row.
    pub fn psqt_buckets(&self) -> usize {
        match_family!(self, a => a.psqt_buckets)
    }

    /// The dense layers.
    pub fn layers(&self) -> Vec<Layer> {
        match_family!(self, a => a.layers().to_vec())
    }

    /// The score that a float output of 1 represents.
    pub fn score_scale(&self) -> i32 {
        match_family!(self, a => a.scales.score)
    }

    /// The size of an uncompressed file without a description.
    pub fn raw_file_len(&self) -> u64 {
        match self {
            Self::Stockfish(architecture) => architecture.raw_file_len(),
            Self::Headerless(architecture) => architecture.file_len(),
        }
    }

    /// Every tensor.
    pub fn parts(&self) -> Vec<Part> {
        Part::all(self.inputs().len(), self.layers().len(), self.psqt_buckets())
    }

    /// The display name of `part`.
    pub fn format_tensor_name(&self, part: Part) -> String {
        match part {
            Part::Table(table) => format!("{} weights", self.inputs()[table]),
            Part::Psqt(table) => format!("{} psqt", self.inputs()[table]),
            Part::TransformerBias => "transformer bias".to_owned(),
            Part::LayerWeights(layer) => format!("fc{layer} weights"),
            Part::LayerBias(layer) => format!("fc{layer} bias"),
        }
    }

    /// Whether `other` has the same inputs, and tensors of the same dimensions.
    pub fn has_same_shapes(&self, other: &Self) -> bool {
        let (spec, other) = (self.to_spec(), other.to_spec());
        let has_same_dimensions = |&part: &Part| spec.get_dimensions(part) == other.get_dimensions(part);
        spec.blocks == other.blocks && spec.parts() == other.parts() && spec.parts().iter().all(has_same_dimensions)
    }

    /// The stored value that represents 1.0.
    pub fn scale(&self, part: Part) -> f64 {
        match_family!(self, a => a.stored_scale(part))
    }
}

impl fmt::Display for AnyArchitecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match_family!(self, a => a.fmt(f))
    }
}

/// A net of either family.
#[derive(Clone, Debug, PartialEq)]
pub enum AnyNetwork {
    /// The format of a `.nnue` file.
    Stockfish(Network),
    /// Tensors without a header, for another engine.
    Headerless(headerless::Network),
}

impl AnyNetwork {
    /// A net of zeros.
    ///
    /// # Errors
    ///
    /// Returns an error if `architecture` is invalid.
    pub fn zeroed(architecture: AnyArchitecture) -> Result<Self, crate::ArchitectureError> {
        match architecture {
            AnyArchitecture::Stockfish(a) => Network::zeroed(a).map(Self::Stockfish),
            AnyArchitecture::Headerless(a) => headerless::Network::zeroed(a).map(Self::Headerless),
        }
    }

    /// The net, if it is of Stockfish's family.
    pub fn into_stockfish(self) -> Option<Network> {
        match self {
            Self::Stockfish(network) => Some(network),
            Self::Headerless(_) => None,
        }
    }

    /// The free text in the file's header, if there is a header.
    pub fn description(&self) -> &[u8] {
        match self {
            Self::Stockfish(network) => network.description(),
            Self::Headerless(_) => &[],
        }
    }

    /// A copy of the architecture.
    pub fn architecture(&self) -> AnyArchitecture {
        match_family!(self, network => network.architecture().clone().into())
    }

    /// The arithmetic of the net.
    pub fn to_spec(&self) -> NetworkSpec {
        match_family!(self, network => network.architecture().to_spec())
    }

    /// Converts each tensor to the type that an engine computes with, as
    /// [`headerless::Network::into_compute_types`] does. Stockfish's files already hold those types.
    pub fn into_compute_types(self) -> Self {
        match self {
            Self::Stockfish(_) => self,
            Self::Headerless(network) => network.into_compute_types().into(),
        }
    }

    /// The values of one of the architecture's [parts](AnyArchitecture::parts).
    pub fn values(&self, part: Part) -> Values<'_> {
        match_family!(self, network => network.values(part))
    }

    /// Calls `write` to modify the values of `part`.
    pub fn fill<R>(&mut self, part: Part, write: impl FnOnce(ValuesMut<'_>) -> R) -> R {
        match self {
            Self::Stockfish(network) => network.fill(part, write),
            Self::Headerless(network) => write(network.values_mut(part)),
        }
    }
}

macro_rules! impl_from_family {
    ($($any:ident::$variant:ident($inner:ty)),*) => {$(
        impl From<$inner> for $any {
            fn from(inner: $inner) -> Self {
                Self::$variant(inner)
            }
        }
    )*};
}
impl_from_family!(
    AnyArchitecture::Stockfish(Architecture),
    AnyArchitecture::Headerless(headerless::Architecture),
    AnyNetwork::Stockfish(Network),
    AnyNetwork::Headerless(headerless::Network)
);
