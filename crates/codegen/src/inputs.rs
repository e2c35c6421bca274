//! The template values of the accumulators, the feature blocks and the choice of buckets.

use nnue_features::{FeatureSet, Features, IndexTables, PieceTables, ThreatTables};
use nnue_format::spec::{Accumulation, LayerStackSelector, PieceCountBuckets, StackKey};
use nnue_format::{NetworkSpec, Part, ValueType};

use crate::loader::Loader;
use crate::template::Context;
use crate::{Error, Language};

const MATERIAL_STATES: usize = 3;

/// The rows of all blocks that are kept in one type.
struct Table {
    value_type: ValueType,
    row_count: usize,
    max_active: usize,
}

impl Table {
    fn format_name(&self) -> String {
        format!("rows_{}", self.value_type.name())
    }
}

pub(crate) fn describe_inputs(
    spec: &NetworkSpec,
    features: &Features,
    loader: &mut Loader<'_>,
    context: &mut Context,
) -> Result<(), Error> {
    if spec.transformer.accumulation != Accumulation::Plain {
        return Err(Error::Unsupported("accumulators that wrap at 15 bits".to_owned()));
    }
    let language = loader.language;
    context.set("l1", spec.transformer.width);
    context.set("read_bias", loader.format_value(Part::TransformerBias, ValueType::I16)?);
    if let Some(buckets) = &spec.psqt {
        context.set_flag("psqt", true);
        context.set("psqt_bucket_count", buckets.count());
        context.set("psqt_buckets", format_piece_count_buckets(buckets, language));
    }
    let find_tables = |(set, block): (&dyn FeatureSet, _)| {
        set.index_tables().ok_or_else(|| Error::Unsupported(format!("the inputs {block}")))
    };
    let index_tables: Vec<_> = features.feature_sets().zip(&spec.blocks).map(find_tables).collect::<Result<_, _>>()?;
    describe_blocks(spec, features, &index_tables, loader, context)?;
    describe_cache_keys(&index_tables, language, context);
    describe_stack_selector(&spec.stack_selector, language, context);
    Ok(())
}

fn describe_blocks(
    spec: &NetworkSpec,
    features: &Features,
    index_tables: &[IndexTables],
    loader: &mut Loader<'_>,
    context: &mut Context,
) -> Result<(), Error> {
    let language = loader.language;
    let mut tables =
        [ValueType::I16, ValueType::I8].map(|value_type| Table { value_type, row_count: 0, max_active: 0 });
    let mut blocks = Vec::new();
    for (index, (set, index_tables)) in features.feature_sets().zip(index_tables).enumerate() {
        let table = &mut tables[usize::from(spec.get_tensor(Part::Table(index)).value_type == ValueType::I8)];
        let mut block = Context::default();
        block.set("index", index);
        block.set("block_name", &spec.blocks[index]);
        block.set("table", table.format_name());
        block.set("first_row", table.row_count);
        block.set("row_count", set.dimensions());
        table.row_count += set.dimensions();
        table.max_active += set.max_active();
        block.set("last_row", table.row_count - 1);
        block.set("read_weight", loader.format_value(Part::Table(index), table.value_type)?);
        if spec.psqt.is_some() {
            block.set("read_psqt", loader.format_value(Part::Psqt(index), ValueType::I32)?);
        }
        match index_tables {
            IndexTables::Pieces(tables) => describe_pieces(tables, language, &mut block),
            IndexTables::Threats(tables) => describe_threats(tables, language, &mut block),
            IndexTables::PawnPairs(orientations) => {
                block.set_flag("is_pawn_pairs", true);
                block.set("orientations", language.format_boards(orientations));
            }
            IndexTables::Clock(min_clocks) => {
                block.set_flag("is_clock", true);
                block.set("min_clocks", language.format_array(min_clocks));
            }
        }
        blocks.push(block);
    }
    context.set_flag("has_threats", index_tables.iter().any(|tables| matches!(tables, IndexTables::Threats(_))));
    context.set_list("blocks", blocks);
    let describe_table = |table: &Table| {
        let mut item = Context::default();
        item.set("table", table.format_name());
        item.set("type", language.format_type(table.value_type.name()));
        item.set("row_count", table.row_count);
        item.set("max_active", table.max_active);
        item
    };
    context.set_list("tables", tables.iter().filter(|table| table.row_count > 0).map(describe_table).collect());
    Ok(())
}

fn uses_material_state(tables: &PieceTables) -> bool {
    tables.material_offsets != [0; MATERIAL_STATES]
}

fn describe_pieces(tables: &PieceTables, language: Language, block: &mut Context) {
    block.set_flag("is_pieces", true);
    block.set("orientations", language.format_boards(&tables.orientations));
    block.set("king_offsets", language.format_boards(&tables.first_rows));
    // Only kings are ever omitted.
    block.set_flag("omits_kings", tables.plane_offsets.as_flattened().as_flattened().contains(&None));
    let format_planes = |by_color: [[Option<u32>; 6]; 2]| {
        language.format_array(by_color.concat().into_iter().map(Option::unwrap_or_default))
    };
    block.set("plane_offsets", language.format_rows(tables.plane_offsets.map(format_planes)));
    block.set_flag("uses_material_state", uses_material_state(tables));
    block.set("material_offsets", language.format_array(tables.material_offsets));
}

fn describe_threats(tables: &ThreatTables, language: Language, block: &mut Context) {
    block.set_flag("is_threats", true);
    block.set("orientations", language.format_boards(&tables.orientations));
    let format_first_rows = |rows: [Option<u32>; 12]| language.format_array(rows.map(|row| row.map_or(-1, i64::from)));
    block.set("pair_offsets", language.format_rows(tables.first_rows.map(format_first_rows)));
    block.set("is_mutual", language.format_rows(tables.is_mutual.map(|row| language.format_array(row))));
    block.set("origin_offsets", language.format_boards(&tables.origin_offsets));
}

/// King squares share a key if every block maps them to the same bucket and orientation.
fn describe_cache_keys(index_tables: &[IndexTables], language: Language, context: &mut Context) {
    let keys = [0, 1].map(|perspective| {
        let list_mappings = |king: usize| -> Vec<_> {
            let get_mapping = |tables: &IndexTables| match tables {
                IndexTables::Pieces(tables) => {
                    (tables.orientations[perspective][king], tables.first_rows[perspective][king])
                }
                IndexTables::Threats(tables) => (tables.orientations[perspective][king], 0),
                IndexTables::PawnPairs(orientations) => (orientations[perspective][king], 0),
                IndexTables::Clock(_) => (0, 0),
            };
            index_tables.iter().map(get_mapping).collect()
        };
        let mut distinct: Vec<_> = (0..64).map(list_mappings).collect();
        distinct.sort();
        distinct.dedup();
        std::array::from_fn(|king| distinct.partition_point(|mappings| *mappings < list_mappings(king)))
    });
    let has_material_states =
        index_tables.iter().any(|tables| matches!(tables, IndexTables::Pieces(tables) if uses_material_state(tables)));
    let king_key_count = keys.as_flattened().iter().max().map_or(0, |key| key + 1);
    context.set("king_keys", language.format_boards(&keys));
    context.set("cache_key_count", king_key_count * if has_material_states { MATERIAL_STATES } else { 1 });
    context.set_flag("has_material_states", has_material_states);
}

fn describe_stack_selector(selector: &LayerStackSelector, language: Language, context: &mut Context) {
    let describe_key = |key: &StackKey| {
        let mut item = Context::default();
        let flag = match key {
            StackKey::PieceCount(buckets) => {
                item.set("piece_count_buckets", format_piece_count_buckets(buckets, language));
                "is_piece_count"
            }
            StackKey::Queens => "is_queens",
            StackKey::PawnHalves => "is_pawn_halves",
            StackKey::ManyOfficers => "is_many_officers",
            StackKey::AnyQueen => "is_any_queen",
        };
        item.set_flag(flag, true);
        item.set("state_count", key.state_count());
        item
    };
    context
        .set_list("stack_keys", selector.keys().iter().filter(|key| key.state_count() > 1).map(describe_key).collect());
    context.set("bucket_count", selector.stack_count());
    context.set_flag("has_stack_table", selector.stack_count() < selector.raw_count());
    context.set("raw_stack_count", selector.raw_count());
    context.set("stack_table", language.format_array((0..selector.raw_count()).map(|raw| selector.get_stack(raw))));
}

fn format_piece_count_buckets(buckets: &PieceCountBuckets, language: Language) -> String {
    language.format_array((0..PieceCountBuckets::LEN).map(|piece_count| buckets.get_bucket(piece_count)))
}
