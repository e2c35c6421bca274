//! Conversion of a loader's entries to batches.

use nnue_data::{Dataset, Entry};
use nnue_model::Model;
use nnue_sparse_kernels::{Batch, Loss};

use crate::labeler::Labeler;
use crate::teacher::Teacher;
use crate::{RecipeError, Stage};

/// Builds the batches of one data set.
#[derive(Clone)]
pub(crate) struct BatchBuilder {
    model: Model,
    labeler: Labeler,
    pub(crate) teacher: Option<Teacher>,
}

impl BatchBuilder {
    pub(crate) fn new(
        stage: &Stage,
        model: &Model,
        dataset: &Dataset,
        teacher: Option<Teacher>,
    ) -> Result<Self, RecipeError> {
        Ok(Self { model: model.clone(), labeler: Labeler::new(stage, stage.build_loss(model)?, dataset)?, teacher })
    }

    /// The loss whose variants the labels refer to.
    pub(crate) fn loss(&self) -> &Loss {
        &self.labeler.loss
    }

    /// Replaces the contents of `batch`. `file_indices` has the file of each entry.
    pub(crate) fn build(&self, entries: &[Entry], file_indices: &[u32], batch: &mut Batch) {
        let teacher_scores = self.teacher.as_ref().map(|teacher| teacher.score_shuffled(entries));
        let mut batcher = self.model.batcher();
        batch.clear();
        for (index, (entry, &file_index)) in entries.iter().zip(file_indices).enumerate() {
            let teacher_score = teacher_scores.as_ref().map(|scores| scores[index]);
            let label = self.labeler.create_label(entry, file_index as usize, teacher_score);
            batcher.push_labeled(batch, &entry.position, label);
        }
    }

    /// [`build`](Self::build) as a loader takes it.
    pub(crate) fn to_function(&self) -> impl Fn(&[Entry], &[u32], &mut Batch) + Send + Sync + use<> {
        let builder = self.clone();
        move |entries, file_indices, batch| builder.build(entries, file_indices, batch)
    }
}

#[cfg(test)]
mod tests {
    use nnue_data::{Outcome, TREE_SAMPLE_PLY};
    use nnue_features::Position;

    use super::*;
    use crate::Recipe;

    #[test]
    fn targets_follow_the_file_and_tree_samples_have_no_result() {
        let game = Entry { score: 100, result: Outcome::Loss, ..Entry::unlabelled(Position::START) };
        let tree = Entry { ply: TREE_SAMPLE_PLY, ..game };
        let directory = tempfile::tempdir().unwrap();
        let paths = ["first.binpack", "second.binpack"].map(|name| directory.path().join(name));
        for path in &paths {
            let mut writer = nnue_data::binpack::Writer::new(std::fs::File::create(path).unwrap());
            writer.write(&game).unwrap();
            writer.finish().unwrap();
        }
        let text = "inputs = 768\nfile-settings = '{path-contains=\"second.\", out-scaling=50, loss-weight=3, tree-loss-weight=2}'";
        let stage = Recipe::default().with_toml(text, "".as_ref()).unwrap().stages.remove(0);
        let builder =
            BatchBuilder::new(&stage, &stage.resolve_model(None).unwrap(), &Dataset::open(paths).unwrap(), None)
                .unwrap();
        let mut batch = Batch::default();
        builder.build(&[game, tree, game, tree], &[0, 0, 1, 1], &mut batch);

        let [first, second] = [400.0_f32, 50.0].map(|scaling| 1.0 / (1.0 + (-100.0 / scaling).exp()));
        let expected = [(0.25 * first, 1.0), (first, 1.0), (0.25 * second, 3.0), (second, 2.0)];
        assert_eq!(batch.len(), expected.len());
        for (label, (result, weight)) in batch.labels().iter().zip(expected) {
            let target = builder.loss().compute_target(label, 0.25);
            assert!((target.result - result).abs() < 1e-6 && target.weight == weight, "{target:?}");
        }
    }
}
