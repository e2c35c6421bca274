//! Starting a stage from the weights of a smaller model.

use std::path::Path;

use nnue_model::{Grown, Model, Source};

use crate::{Error, RecipeError, Stage, WeightsFile};

/// The float weights that a stage starts from.
pub(crate) struct StartingWeights {
    /// The stage's model.
    pub(crate) model: Model,
    /// Weights that fit it.
    pub(crate) weights: Box<dyn Source>,
    /// The file's model, if that was smaller.
    pub(crate) grown_from: Option<Model>,
}

impl Stage {
    /// As [`resolve_model`](Self::resolve_model), but the result may be larger than `weights`.
    pub(crate) fn resolve_grown_model(&self, weights: &Model) -> Result<Model, RecipeError> {
        let model = self.build_model(Some(weights))?;
        match model.clone().prepare_growth(weights) {
            // Weights of the same shape can be trained at other scales.
            Err(_) if model.check_compatible(weights).is_ok() => Ok(model),
            result => Ok(result?),
        }
    }

    /// As [`open_float_weights`](Self::open_float_weights), but weights of a smaller model grow into the stage's.
    pub(crate) fn open_starting_weights(&mut self, path: &Path) -> Result<StartingWeights, Error> {
        let error = match self.open_weights(path) {
            Ok((mut model, file)) => {
                // The limits that hold a net's weights follow from its values instead.
                if let WeightsFile::Checkpoint(checkpoint) = &file {
                    model = model.clone().prepare_growth(checkpoint.model()).unwrap_or(model);
                }
                let (model, weights) = file.into_floats(model)?;
                return Ok(StartingWeights { model, weights, grown_from: None });
            }
            Err(error) => error,
        };
        // A file that does not fit the stage must describe itself.
        let mut detecting_stage = Self::default();
        detecting_stage.own_sets = self.own_sets.clone();
        let Ok((source_model, source)) = detecting_stage.open_float_weights(path) else {
            return Err(error);
        };
        if self.build_model(Some(&source_model))?.check_compatible(&source_model).is_ok() {
            return Err(error);
        }
        let grown = self.grow_weights(&source_model, source)?;
        Ok(StartingWeights { model: grown.model().clone(), weights: Box::new(grown), grown_from: Some(source_model) })
    }

    /// Grows `weights` into the stage's model, whose unset settings are taken from `source_model`.
    ///
    /// # Errors
    ///
    /// If the settings describe no valid model, `weights` cannot grow into it, or they cannot be read.
    pub fn grow_weights(&mut self, source_model: &Model, weights: Box<dyn Source>) -> Result<Grown<'static>, Error> {
        self.count_stack_table_for(Some(source_model))?;
        let model = self.build_model(Some(source_model))?.prepare_growth(source_model).map_err(RecipeError::from)?;
        self.grow_into(&model, weights)
    }

    /// `weights`, grown if `model` is larger than theirs.
    pub(crate) fn fit_weights(&self, model: &Model, weights: Box<dyn Source>) -> Result<Box<dyn Source>, Error> {
        match model.check_compatible(weights.model()) {
            Ok(()) => Ok(weights),
            Err(_) => Ok(Box::new(self.grow_into(model, weights)?)),
        }
    }

    fn grow_into(&self, model: &Model, weights: Box<dyn Source>) -> Result<Grown<'static>, Error> {
        Grown::new(weights, model, self.data.get_init_seed()).map_err(|error| match error {
            nnue_model::Error::Growth { .. } => RecipeError::from(error).into(),
            _ => error.into(),
        })
    }
}

/// The notice that a stage grows its starting weights.
pub(crate) fn describe_growth(source: &Model, target: &Model) -> Option<String> {
    target
        .check_compatible(source)
        .is_err()
        .then(|| format!("the starting weights of {source} grow into {target}, with the same evaluations"))
}
