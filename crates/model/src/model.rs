//! An architecture as it is trained.

use std::fmt;
use std::sync::Arc;

use nnue_features::{CustomFeatureSets, Factors, FeatureSet, FeatureSpec, Features};
use nnue_format::headerless::{self, Inputs};
use nnue_format::{AnyArchitecture, Architecture, NetworkSpec, Part};
use nnue_quant::{Quantiser, WeightRange, check_scales};
use nnue_sparse_kernels::{Precision, Tensor, Topology};

use crate::topology::Lowering;
use crate::{Error, StackFactors};

/// An architecture and its virtual rows: everything about a float model but its weights.
#[derive(Clone)]
pub struct Model {
    architecture: AnyArchitecture,
    network_spec: NetworkSpec,
    inputs: ModelInputs,
    stack_factors: StackFactors,
    range: WeightRange,
    pub(crate) features: Arc<Features>,
    pub(crate) shapes: Topology,
}

/// What determines the feature sets, besides the architecture's blocks.
#[derive(Clone)]
struct ModelInputs {
    /// A feature string, in which each block has its own setting.
    spec: Option<FeatureSpec>,
    factors: Factors,
    own_sets: CustomFeatureSets,
}

impl Model {
    /// `spec` names the architecture's blocks, and says which of them have virtual rows.
    ///
    /// # Errors
    ///
    /// Returns an error if `architecture` is invalid, its scales overflow, or `spec` names other blocks.
    pub fn new(architecture: Architecture, spec: FeatureSpec, range: WeightRange) -> Result<Self, Error> {
        let inputs = ModelInputs { factors: spec.factors(), spec: Some(spec), own_sets: CustomFeatureSets::default() };
        Self::from_inputs(architecture.into(), inputs, range)
    }

    fn from_inputs(architecture: AnyArchitecture, inputs: ModelInputs, range: WeightRange) -> Result<Self, Error> {
        architecture.validate()?;
        let network_spec = architecture.to_spec();
        check_scales(&network_spec)?;
        let features = match &inputs.spec {
            Some(spec) if spec.blocks().into_iter().map(Inputs::Block).ne(network_spec.blocks.iter().cloned()) => {
                return Err(Error::Features { architecture: architecture.to_string(), features: spec.to_string() });
            }
            Some(spec) => Features::from(spec),
            None => Features::from_inputs(&network_spec.blocks, inputs.factors, &inputs.own_sets)?,
        };
        let shapes = Lowering { spec: &network_spec, features: &features, range }.build_topology();
        Ok(Self {
            architecture,
            network_spec,
            inputs,
            stack_factors: StackFactors::default(),
            range,
            features: Arc::new(features),
            shapes,
        })
    }

    /// A model of either family without virtual rows.
    ///
    /// # Errors
    ///
    /// Returns an error if `architecture` is invalid, or `own_sets` lacks a feature set.
    pub fn unfactorized(
        architecture: AnyArchitecture,
        own_sets: CustomFeatureSets,
        range: WeightRange,
    ) -> Result<Self, Error> {
        let spec = architecture.list_named_blocks().map(|blocks| FeatureSpec::new(blocks, Factors::Off));
        Self::from_inputs(architecture, ModelInputs { spec, factors: Factors::Off, own_sets }, range)
    }

    /// The default model: virtual rows for every block that has some.
    ///
    /// # Errors
    ///
    /// Returns an error if `architecture` is invalid or its scales overflow.
    pub fn factorised(architecture: Architecture) -> Result<Self, Error> {
        let spec = FeatureSpec::new(&architecture.blocks, Factors::On);
        Self::new(architecture, spec, WeightRange::Usual)
    }

    /// A model for another engine. `factors` applies to the built-in inputs that have some.
    ///
    /// # Errors
    ///
    /// Returns an error if `architecture` is invalid or unsupported, or `own_sets` lacks a feature set.
    pub fn headerless(
        architecture: headerless::Architecture,
        factors: Factors,
        own_sets: CustomFeatureSets,
        range: WeightRange,
    ) -> Result<Self, Error> {
        Self::from_inputs(architecture.into(), ModelInputs { spec: None, factors, own_sets }, range)
    }

    /// The same factors, with another architecture of the same inputs and other clip limits.
    ///
    /// # Errors
    ///
    /// Returns an error if `architecture` is invalid, or of another family or other feature blocks.
    pub fn with_architecture(&self, architecture: AnyArchitecture, range: WeightRange) -> Result<Self, Error> {
        if architecture.list_named_blocks().is_some() != self.inputs.spec.is_some() {
            return Err(Error::Mismatch { actual: self.to_string(), expected: architecture.to_string() });
        }
        Self::from_inputs(architecture, self.inputs.clone(), range)?.with_stack_factors(self.stack_factors.clone())
    }

    /// Replaces the stack factors, of which a new model has none.
    ///
    /// # Errors
    ///
    /// Returns [`Error::StackFactors`] if a factor is empty or repeated, or names a key that the net lacks.
    pub fn with_stack_factors(mut self, factors: StackFactors) -> Result<Self, Error> {
        factors.validate(&self.network_spec.stack_selector)?;
        self.shapes.stack.factors = factors.to_lists(&self.network_spec.stack_selector);
        self.stack_factors = factors;
        Ok(self)
    }

    /// The stack factors.
    pub fn stack_factors(&self) -> &StackFactors {
        &self.stack_factors
    }

    /// The feature sets, with their virtual rows.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The arithmetic of the exported net.
    pub fn network_spec(&self) -> &NetworkSpec {
        &self.network_spec
    }

    /// The architecture of the exported net.
    pub fn architecture(&self) -> &AnyArchitecture {
        &self.architecture
    }

    /// The feature string, in Stockfish's family.
    pub fn spec(&self) -> Option<&FeatureSpec> {
        self.inputs.spec.as_ref()
    }

    /// Whether built-in inputs have their virtual rows.
    pub fn factors(&self) -> Factors {
        self.inputs.factors
    }

    /// The custom feature sets.
    pub fn own_sets(&self) -> &CustomFeatureSets {
        &self.inputs.own_sets
    }

    /// The inputs joined with `+`, with a `^` on each that has virtual rows.
    pub fn feature_names(&self) -> String {
        if let Some(spec) = &self.inputs.spec {
            return spec.to_string();
        }
        let name = |(inputs, set): (Inputs, &dyn FeatureSet)| match (set.virtual_rows(), self.inputs.factors) {
            (0, _) => inputs.to_string(),
            (_, Factors::Hierarchical) => format!("{inputs}^^"),
            _ => format!("{inputs}^"),
        };
        let blocks = self.architecture.inputs().into_iter().zip(self.features.feature_sets());
        blocks.map(name).collect::<Vec<_>>().join("+")
    }

    /// The range that weights are clipped to.
    pub fn range(&self) -> WeightRange {
        self.range
    }

    /// Checks that the backends can train this model exactly.
    ///
    /// # Errors
    ///
    /// Returns an error that names the violated constraint of the kernels.
    pub fn check_trainable(&self) -> Result<(), Error> {
        Ok(self.shapes.validate()?)
    }

    /// The topology that a backend is built from.
    pub fn topology(&self, precision: Precision) -> Topology {
        Topology { precision, ..self.shapes.clone() }
    }

    /// Every tensor.
    pub fn tensors(&self) -> Vec<Tensor> {
        self.shapes.tensors()
    }

    /// The rows and columns of a tensor.
    pub fn shape(&self, tensor: Tensor) -> [usize; 2] {
        self.shapes.shape(tensor)
    }

    /// The number of values in a tensor.
    pub fn len(&self, tensor: Tensor) -> usize {
        self.shapes.len(tensor)
    }

    /// Checks that the weights of `other` are compatible with this model. Scales and the file's
    /// layout may differ, and so may their factors.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Mismatch`] if the inputs, shapes, activations or stack selections differ.
    pub fn check_compatible(&self, other: &Self) -> Result<(), Error> {
        if self.network_spec.has_same_structure(&other.network_spec) {
            return Ok(());
        }
        let (mut actual, expected) = (other.to_string(), self.to_string());
        if actual == expected {
            actual += " with another king-bucket map, other stack keys or another stack table";
        }
        Err(Error::Mismatch { actual, expected })
    }

    pub(crate) fn quantizer(&self, part: Part) -> Quantiser {
        Lowering { spec: &self.network_spec, features: &self.features, range: self.range }.get_limits(part).quantizer
    }

    fn comparison_key(&self) -> impl PartialEq + fmt::Debug {
        (&self.architecture, self.feature_names(), &self.stack_factors, self.range)
    }
}

/// The tensor of the net that a trained tensor becomes. Factorizers are added to others.
pub(crate) fn to_part(tensor: Tensor) -> Option<Part> {
    match tensor {
        Tensor::Table(table) => Some(Part::Table(table)),
        Tensor::Psqt(table) => Some(Part::Psqt(table)),
        Tensor::TransformerBias => Some(Part::TransformerBias),
        Tensor::SharedWeight | Tensor::SharedBias | Tensor::GroupWeight(_) | Tensor::GroupBias(_) => None,
        Tensor::Weight(layer) => Some(Part::LayerWeights(layer)),
        Tensor::Bias(layer) => Some(Part::LayerBias(layer)),
    }
}

/// The trained tensor that becomes `part`.
pub(crate) fn to_tensor(part: Part) -> Tensor {
    match part {
        Part::Table(table) => Tensor::Table(table),
        Part::Psqt(table) => Tensor::Psqt(table),
        Part::TransformerBias => Tensor::TransformerBias,
        Part::LayerWeights(layer) => Tensor::Weight(layer),
        Part::LayerBias(layer) => Tensor::Bias(layer),
    }
}

impl PartialEq for Model {
    fn eq(&self, other: &Self) -> bool {
        self.comparison_key() == other.comparison_key()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.comparison_key()).finish()
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.architecture.format_with_buckets())
    }
}
