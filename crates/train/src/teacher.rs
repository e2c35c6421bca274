//! A net whose evaluations replace the scores of the data.

use std::path::Path;
use std::sync::Arc;

use nnue_data::{Entry, clamp_evaluation, rescale_score};
use nnue_eval::{AccumulatorStack, Evaluator};
use nnue_features::{Color, CustomFeatureSets, Piece, Position};
use nnue_format::Values;

use crate::recipe::get_default_pawn_value;
use crate::{Error, RunFolder, Stage, WeightsFile};

/// A loaded teacher, which the stages of a run share.
pub(crate) struct TeacherNet {
    evaluator: Evaluator,
    fingerprint: u32,
}

impl TeacherNet {
    pub(crate) fn load(path: &Path, custom_sets: &CustomFeatureSets) -> Result<Self, Error> {
        let load_evaluator = || {
            let network = match WeightsFile::open(&RunFolder::resolve_weights_path(path), None) {
                // The stage's recipe describes the student, so the advice of this error does not apply.
                Err(Error::NoHeader(error)) => return Err(Error::NoLayoutDescription(error)),
                file => file?.into_export(None)?.network,
            };
            Ok(Evaluator::from_any(network, custom_sets).map_err(nnue_model::Error::from)?)
        };
        let evaluator = load_evaluator().map_err(|error| Error::Teacher(Box::new(error)))?;
        Ok(Self { fingerprint: compute_fingerprint(&evaluator), evaluator })
    }
}

/// A checksum of the integers, which is the same for a checkpoint and its net. One evaluation stands for the
/// arithmetic, which a layout description can change.
fn compute_fingerprint(evaluator: &Evaluator) -> u32 {
    let evaluation = AccumulatorStack::new(evaluator, &Position::START).evaluate();
    let checksum = crc32c::crc32c(bytemuck::bytes_of(&[evaluation.positional, evaluation.value]));
    evaluator.spec().parts().into_iter().fold(checksum, |checksum, part| match evaluator.network().values(part) {
        Values::I8(values) => crc32c::crc32c_append(checksum, bytemuck::cast_slice(&values)),
        Values::I16(values) => crc32c::crc32c_append(checksum, bytemuck::cast_slice(&values)),
        Values::I32(values) => crc32c::crc32c_append(checksum, bytemuck::cast_slice(&values)),
        Values::F32(values) => crc32c::crc32c_append(checksum, bytemuck::cast_slice(&values)),
    })
}

/// A teacher with the settings of one stage.
#[derive(Clone)]
pub(crate) struct Teacher {
    net: Arc<TeacherNet>,
    /// The fraction of the teacher's evaluation in a score.
    weight: f32,
    /// The factor from the teacher's units to the student's.
    score_scale: f64,
}

impl Teacher {
    pub(crate) fn new(net: Arc<TeacherNet>, stage: &Stage) -> Self {
        let pawn_values = stage.data.pawn_value.zip(stage.teacher.teacher_pawn_value);
        Self {
            net,
            weight: stage.teacher.get_weight() as f32,
            score_scale: pawn_values.map_or(1.0, |(student, teacher)| student / teacher),
        }
    }

    pub(crate) fn fingerprint(&self) -> u32 {
        self.net.fingerprint
    }

    /// A warning if the teacher's units are probably not those of `stage`, which does not convert them.
    pub(crate) fn describe_unit_mismatch(&self, stage: &Stage) -> Option<String> {
        let teacher_value = get_default_pawn_value(&self.net.evaluator.network().architecture());
        let student_value = stage.data.pawn_value.filter(|&value| value != teacher_value)?;
        stage.teacher.teacher_pawn_value.is_none().then(|| {
            format!(
                "the teacher's evaluations are not rescaled, though a pawn is {teacher_value} by default for its \
                 architecture and pawn-value is {student_value}; to rescale them, set teacher-pawn-value"
            )
        })
    }

    /// The score to train on for each of `entries`, which are in the order of their games.
    pub(crate) fn score_games(&self, entries: &[Entry]) -> Vec<f32> {
        self.score_in_order(entries, 0..entries.len())
    }

    /// As [`Self::score_games`], for shuffled entries. They are evaluated in an order in which consecutive
    /// positions share table rows and refresh cache entries.
    pub(crate) fn score_shuffled(&self, entries: &[Entry]) -> Vec<f32> {
        let compute_sort_key = |(index, Entry { position, .. }): (usize, &Entry)| {
            let kings = Color::ALL.map(|color| position.king(color) as u8);
            (kings, position.pieces(Piece::Pawn).0, index)
        };
        let mut keys: Vec<_> = entries.iter().enumerate().map(compute_sort_key).collect();
        keys.sort_unstable();
        self.score_in_order(entries, keys.into_iter().map(|(.., index)| index))
    }

    fn score_in_order(&self, entries: &[Entry], indices: impl Iterator<Item = usize>) -> Vec<f32> {
        let mut stack = AccumulatorStack::new(&self.net.evaluator, &Position::START);
        let mut scores = vec![0.0; entries.len()];
        for index in indices {
            let entry = &entries[index];
            stack.reset(&entry.position);
            let evaluation = rescale_score(clamp_evaluation(stack.evaluate().value), self.score_scale);
            scores[index] = self.weight * f32::from(evaluation) + (1.0 - self.weight) * f32::from(entry.score);
        }
        scores
    }
}
