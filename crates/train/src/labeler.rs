//! The labels of a data set's entries, with each file's loss settings.

use std::sync::Arc;

use nnue_data::{Dataset, Entry};
use nnue_sparse_kernels::{Label, Loss, LossVariant};

use crate::{RecipeError, Stage};

#[derive(Clone)]
pub(crate) struct Labeler {
    /// The loss whose variants the labels refer to.
    pub(crate) loss: Loss,
    /// For each file, the loss variant of its game positions and that of its tree samples.
    variants_by_file: Arc<[[u8; 2]]>,
}

impl Labeler {
    /// `loss` is that of `stage`, without variants.
    pub(crate) fn new(stage: &Stage, mut loss: Loss, dataset: &Dataset) -> Result<Self, RecipeError> {
        let (score, variants) = (loss.score, &mut loss.variants);
        let mut get_index = |variant: LossVariant| {
            let index = variants.iter().position(|&other| other == variant).unwrap_or(variants.len());
            if index == variants.len() {
                variants.push(variant);
            }
            u8::try_from(index).map_err(|_| {
                RecipeError::Conflict("file-settings give more than 256 combinations of target curve and loss weight")
            })
        };
        let variants_by_file = dataset.files().map(|file| {
            let [game, tree] = stage.per_file.resolve_loss(file.name, score);
            Ok([get_index(game)?, get_index(tree)?])
        });
        let variants_by_file = variants_by_file.collect::<Result<_, RecipeError>>()?;
        Ok(Self { loss, variants_by_file })
    }

    /// The label of `entry`, with `teacher_score` instead of its own score if there is one.
    #[inline]
    pub(crate) fn create_label(&self, entry: &Entry, file_index: usize, teacher_score: Option<f32>) -> Label {
        let loss_variant = self.variants_by_file[file_index][usize::from(entry.is_tree_sample())];
        let mut label = Label { score: teacher_score.unwrap_or(entry.score.into()), loss_variant, ..Label::default() };
        // With the score's own expected result, the target is the same for every lambda.
        label.result = match entry.has_result() {
            true => entry.result.points(),
            false => self.loss.compute_target(&label, 1.0).result,
        };
        label
    }
}
