//! The model, the optimizer and the loss that a stage's settings describe.

use nnue_features::{Factors, FeatureSpec};
use nnue_format::spec::StackKey;
use nnue_format::{Architecture, Preset};
use nnue_model::Model;
use nnue_sparse_kernels::{Loss, Optimizer};

use super::{EngineSettings, RecipeError, Stage};

impl Stage {
    /// The model that the stage trains. Unset settings are taken from `weights`, the model of the
    /// weights that it starts from, which must fit the result.
    ///
    /// # Errors
    ///
    /// If the settings describe no valid model, or one that is incompatible with `weights`.
    pub fn resolve_model(&self, weights: Option<&Model>) -> Result<Model, RecipeError> {
        let model = self.build_model(weights)?;
        weights.map_or(Ok(()), |weights| model.check_compatible(weights))?;
        Ok(model)
    }

    /// As [`resolve_model`](Self::resolve_model), whether or not `weights` fit the result.
    pub(crate) fn build_model(&self, weights: Option<&Model>) -> Result<Model, RecipeError> {
        let model = match (&self.engine.inputs, weights) {
            (Some(inputs), _) => self.build_headerless_model(inputs, weights)?,
            (None, Some(weights)) if weights.architecture().as_stockfish().is_none() => {
                let mut resolved = self.clone();
                resolved.inherit_model_settings(weights);
                return resolved.build_model(Some(weights));
            }
            (None, _) => self.build_stockfish_model(weights)?,
        };
        let model = self.stacks.apply_to(model, weights)?;
        let has_piece_count =
            model.network_spec().stack_selector.keys().iter().any(|key| matches!(key, StackKey::PieceCount(_)));
        if !has_piece_count && self.model.layer_stacks.is_some_and(|count| count > 1) {
            return Err(RecipeError::Conflict("layer-stacks counts the buckets of piececount, which stack-keys lacks"));
        }
        Ok(model)
    }

    /// Gives the unset settings of a headerless net the values of `model`, even if `inputs` is set.
    pub fn inherit_model_settings(&mut self, model: &Model) {
        let spec = model.network_spec();
        if model.architecture().as_stockfish().is_some() {
            return;
        }
        if spec.hidden_layers().is_empty() && self.model.l2.is_some_and(|width| width > 0) {
            // The scales and the layout of a net without hidden layers do not suit one with them.
            self.engine.fill_inputs(&spec.blocks);
        } else {
            self.fill_model_settings(model);
            // The table is inherited later, unless the keys change.
            let stack_table = self.stacks.stack_table.clone();
            self.stacks.fill(model);
            self.stacks.stack_table = stack_table;
        }
    }

    fn build_stockfish_model(&self, weights: Option<&Model>) -> Result<Model, RecipeError> {
        if self.engine != EngineSettings::default() {
            return Err(RecipeError::Conflict(
                "king-buckets, activation, qa and their like describe a headerless net, which \
                 needs inputs too, such as inputs = \"768\"",
            ));
        }
        let inherited = weights.and_then(|weights| weights.architecture().as_stockfish());
        let base = match (&self.model.arch, &self.model.features, inherited) {
            (Some(arch), _, _) | (None, None, Some(arch)) => arch.clone(),
            (None, Some(spec), Some(arch)) if arch.blocks == spec.blocks() => arch.clone(),
            (None, Some(spec), _) => Architecture::for_blocks(&spec.blocks()),
            (None, None, None) => Preset::Sfnnv9.architecture(),
        };
        let mut architecture = base.clone();
        self.model.apply_to(&mut architecture)?;
        self.scales.apply_to(&mut architecture)?;
        if architecture != base {
            architecture = architecture.canonical();
        }
        let spec = self
            .model
            .features
            .clone()
            .or(weights.and_then(Model::spec).cloned())
            .filter(|spec| self.model.features.is_some() || spec.blocks() == architecture.blocks)
            .unwrap_or_else(|| FeatureSpec::new(&architecture.blocks, Factors::On));
        let spec = self.stacks.hierarchical_factors.map_or(spec.clone(), |is_on| spec.with_hierarchical_factors(is_on));
        let range = weights.map(Model::range).unwrap_or_default();
        Ok(Model::new(architecture, spec, range)?)
    }

    /// The optimizer, with the parameter groups of `model`.
    ///
    /// # Errors
    ///
    /// If a name in `parameter-groups` matches nothing in `model`.
    pub fn build_optimizer(&self, model: &Model) -> Result<Optimizer, RecipeError> {
        let mut optimizer = self.optimizer.optimizer();
        if self.optimizer.table_clipping_interval == 0 {
            optimizer.table_clipping_interval = self.data.steps_per_epoch();
        }
        self.parameters.assign_groups(model, &mut optimizer)?;
        Ok(optimizer)
    }

    /// The loss for `model`, without the variants of single files.
    pub(crate) fn build_loss(&self, model: &Model) -> Result<Loss, RecipeError> {
        let loss = self.loss.loss(model.architecture().score_scale() as f32);
        loss.penalties.validate(&model.topology(self.quantization.precision())).map_err(|error| {
            RecipeError::Value {
                key: "sparsity-penalty".to_owned(),
                actual: self.loss.sparsity_penalty.to_string(),
                problem: error.to_string(),
            }
        })?;
        Ok(loss)
    }
}
