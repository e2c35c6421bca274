//! From nnue-pytorch's tensors to a model, and to the location of each of its rows.

use std::collections::HashSet;

use nnue_features::FeatureSpec;
use nnue_format::{Architecture, Block, BlockKind, Head, Preset};
use nnue_model::Model;
use nnue_sparse_kernels::Tensor;

use crate::ImportErrorKind;
use crate::names::ParameterKind::{Bias, Weight};
use crate::names::{ParameterKind, TRANSFORMER_BIAS, format_dense_keys, format_group_key, format_shared_keys};
use crate::selection::RowSelection;
use crate::stacks::Stacks;
use crate::tensors::Tensors;
use crate::transformer::{infer_features, select_table_rows};

pub(crate) struct Layout {
    pub(crate) model: Model,
    pub(crate) features: FeatureSpec,
    /// By stack factor.
    pub(crate) group_counts: Vec<usize>,
    architecture: Architecture,
}

impl Layout {
    pub(crate) fn infer(tensors: &Tensors<'_>, stacks: Option<Stacks>) -> Result<Self, ImportErrorKind> {
        tensors.get(TRANSFORMER_BIAS)?;
        let features = infer_features(tensors)?;
        let architecture = infer_architecture(tensors, features.blocks(), stacks.as_ref())?;
        let mut model = Model::new(architecture.clone(), features.clone(), Default::default())?;
        let group_counts = stacks.as_ref().map(Stacks::count_groups).unwrap_or_default();
        if let Some(stacks) = stacks {
            model = model.with_stack_factors(stacks.factors)?;
        }
        let layout = Self { model, features, group_counts, architecture };
        layout.check_all_used(tensors)?;
        Ok(layout)
    }

    /// A fork may add a tensor to the model, without which the others compute another function.
    fn check_all_used(&self, tensors: &Tensors<'_>) -> Result<(), ImportErrorKind> {
        let mut used_names = HashSet::new();
        for tensor in self.model.tensors() {
            used_names.extend(self.select_rows(tensors, tensor)?.into_iter().map(|selection| &selection.view.name[..]));
        }
        let is_unused = |name: &&str| {
            let is_in_model = name.starts_with("input.features.") || name.starts_with("layer_stacks.");
            is_in_model && (name.contains("weight") || name.contains("factor")) && !used_names.contains(name)
        };
        tensors.names().filter(is_unused).min().map_or(Ok(()), |name| Err(ImportErrorKind::Unknown(name.to_owned())))
    }

    /// The rows of one of the model's tensors, among views that have the keys and shapes of the weights.
    pub(crate) fn select_rows<'a>(
        &self,
        tensors: &'a Tensors<'a>,
        tensor: Tensor,
    ) -> Result<Vec<RowSelection<'a>>, ImportErrorKind> {
        let Architecture { l1, psqt_buckets, stacks, head, .. } = self.architecture;
        let width = l1 + psqt_buckets;
        let select_table = |table, first_column, row_len| {
            let selections = select_table_rows(tensors, &self.features, table, width)?.into_iter();
            Ok(selections.map(|selection| RowSelection { first_column, row_len, ..selection }).collect())
        };
        let select_copies = |keys: &[String], layer: usize, kind, copy_count| {
            let (view, layer) = (tensors.get_any(keys)?, self.architecture.layers()[layer]);
            match kind {
                Weight => RowSelection::from_matrix(view, [copy_count * layer.outputs, layer.inputs], layer.inputs),
                Bias => RowSelection::from_vector(view, copy_count, layer.outputs),
            }
        };
        let select_groups = |layer, kind: ParameterKind| {
            let select = |(factor, &count)| select_copies(&[format_group_key(layer, kind, factor)], layer, kind, count);
            self.group_counts.iter().enumerate().map(select).collect::<Result<_, _>>().map_err(|error| match error {
                ImportErrorKind::Tensor { .. } => ImportErrorKind::Stacks(error.to_string()),
                error => error,
            })
        };
        Ok(vec![match tensor {
            Tensor::Table(table) => return select_table(table, 0, l1),
            Tensor::Psqt(table) => return select_table(table, l1, psqt_buckets),
            Tensor::GroupWeight(layer) => return select_groups(layer, Weight),
            Tensor::GroupBias(layer) => return select_groups(layer, Bias),
            // Models from before the squared activations have no such bias.
            Tensor::SharedBias if head == Head::Skip => return Ok(Vec::new()),
            // The bias of the PSQT columns cancels between the perspectives.
            Tensor::TransformerBias => RowSelection::from_matrix(tensors.get(TRANSFORMER_BIAS)?, [1, width], l1)?,
            Tensor::SharedWeight => select_copies(&format_shared_keys(Weight), 0, Weight, 1)?,
            Tensor::SharedBias => select_copies(&format_shared_keys(Bias), 0, Bias, 1)?,
            Tensor::Weight(layer) => select_copies(&format_dense_keys(layer, Weight), layer, Weight, stacks)?,
            Tensor::Bias(layer) => select_copies(&format_dense_keys(layer, Bias), layer, Bias, stacks)?,
        }])
    }
}

/// Takes the widths from the shapes, and the scales from the engine that has such a head.
fn infer_architecture(
    tensors: &Tensors<'_>,
    blocks: Vec<Block>,
    keyed_stacks: Option<&Stacks>,
) -> Result<Architecture, ImportErrorKind> {
    let [fc0, fc1, fc2] = [0, 1, 2].map(|layer| tensors.get_any(&format_dense_keys(layer, Weight))?.size());
    let ([fc0_rows, l1], [fc1_rows, fc1_inputs], [stacks, fc2_inputs]) = (fc0?, fc1?, fc2?);
    let [fc0_outputs, l3] = [fc0_rows, fc1_rows].map(|rows| rows / stacks.max(1));
    let has_only_pieces = blocks.iter().all(|block| block.kind() == BlockKind::Pieces);
    let has_shared_bias = tensors.get_any(&format_shared_keys(Bias)).is_ok();
    let preset = match (fc2_inputs == l3, has_only_pieces) {
        _ if keyed_stacks.is_some() => Preset::Sfnnv20,
        (true, true) if fc1_inputs + 1 == fc0_outputs && !has_shared_bias => Preset::Sfnnv4,
        (true, true) => Preset::Sfnnv9,
        (true, false) => Preset::Sfnnv10,
        // Before the stack table, the blocks with material states implied stacks by piece count and queens.
        (false, _) if Architecture::for_blocks(&blocks).stack_selector.is_some() => Preset::Sfnnv18,
        (false, _) => Preset::Sfnnv16,
    };
    let base = match keyed_stacks {
        Some(stacks) => preset.architecture().with_stack_selector(stacks.selector.clone()),
        None => preset.architecture(),
    };
    let [_, width] = tensors.get(TRANSFORMER_BIAS)?.size()?;
    let architecture = Architecture {
        blocks,
        l1,
        l2: fc0_outputs.saturating_sub(base.head.extra_outputs()),
        l3,
        stacks: if keyed_stacks.is_some() { base.stacks } else { stacks },
        psqt_buckets: width.saturating_sub(l1),
        ..base
    };
    Ok(architecture.canonical())
}
