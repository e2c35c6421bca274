//! Whether one model can grow into another, and how.

use nnue_format::Part;
use nnue_quant::WeightRange;
use nnue_sparse_kernels::Clipping;

use super::buckets::{map_psqt_columns, map_stacks};
use super::index_map::IndexMap;
use super::layers::{LayerMap, map_layers};
use super::tables::{FactorHandling, TableMap, map_tables};
use crate::{Error, Model};

/// Where each weight of a larger model comes from. It depends on the two models, not on their weights.
pub(super) struct GrowthPlan {
    pub(super) tables: Vec<TableMap>,
    pub(super) columns: IndexMap,
    pub(super) psqt_columns: IndexMap,
    pub(super) stacks: IndexMap,
    pub(super) layers: Vec<LayerMap>,
}

impl GrowthPlan {
    pub(super) fn new(source: &Model, target: &Model) -> Result<Self, Error> {
        let (old, new) = (source.network_spec(), target.network_spec());
        let build = || {
            let (columns, layers) = map_layers(old, new)?;
            Ok(Self {
                columns,
                layers,
                tables: map_tables(source, target)?,
                stacks: map_stacks(&old.stack_selector, &new.stack_selector)?,
                psqt_columns: map_psqt_columns(old, new)?,
            })
        };
        build().map_err(|reason| to_growth_error(source, target, reason))
    }

    /// The source's tensor that `part` of the target copies.
    pub(super) fn find_source_part(&self, source: &Model, part: Part) -> Option<Part> {
        match part {
            Part::Table(table) => self.tables[table].source.map(Part::Table),
            Part::Psqt(table) => source.network_spec().psqt.as_ref().and(self.tables[table].source).map(Part::Psqt),
            _ => Some(part),
        }
    }
}

pub(super) fn to_growth_error(source: &Model, target: &Model, reason: String) -> Error {
    Error::Growth { source_model: source.to_string(), target_model: target.to_string(), reason }
}

impl Model {
    /// Checks that weights of `source` can [grow](crate::Grown) into this model, and returns it with clip limits that
    /// hold them.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Growth`] with the reason if no weights of this model evaluate as those of `source` do.
    pub fn prepare_growth(self, source: &Self) -> Result<Self, Error> {
        let plan = GrowthPlan::new(source, &self)?;
        // A real row beside new virtual rows has half its former limit, unless they can take half its value.
        let get_whole_row_limit = |(map, new): (&TableMap, &nnue_sparse_kernels::Table)| {
            let old = &source.shapes.transformer.tables[map.source?];
            let is_whole = old.clipping != Clipping::EachRow && map.factors != FactorHandling::Halved;
            let limits = old.limits.filter(|_| is_whole && new.clipping == Clipping::EachRow)?;
            Some(limits.max / source.shapes.transformer.scale)
        };
        let tables = plan.tables.iter().zip(&self.shapes.transformer.tables);
        let range = match (tables.filter_map(get_whole_row_limit).reduce(f32::max), self.range()) {
            (Some(limit), WeightRange::Usual) => WeightRange::Holding([limit, 0.0, 0.0]),
            (Some(limit), WeightRange::Holding([table, dense, bias])) => {
                WeightRange::Holding([table.max(limit), dense, bias])
            }
            _ => return Ok(self),
        };
        self.with_architecture(self.architecture().clone(), range)
    }
}
