//! The feature blocks of nnue-pytorch's transformer, and the location of their rows.

use nnue_features::{BlockKind, Factors, FeatureSet, FeatureSpec, Features};
use nnue_format::{Architecture, Block};

use crate::ImportErrorKind;
use crate::names::{JOINED_WEIGHT, format_block_key, format_virtual_key};
use crate::selection::RowSelection;
use crate::tensors::{TensorView, Tensors};

/// Twelve planes of 64 squares. A net has eleven, as both kings share one.
const PIECE_SQUARES: usize = 12 * 64;
const MERGED_PIECE_SQUARES: usize = 11 * 64;

/// The feature sets that are one matrix, with the virtual rows that may end it.
const JOINED_SETS: [(&[Block], usize); 5] = [
    (&[Block::HalfKp], 64 + 10 * 64),
    (&[Block::HalfKa], PIECE_SQUARES),
    (&[Block::HalfKaV2], PIECE_SQUARES),
    (&[Block::HalfKaV2Hm], PIECE_SQUARES),
    (&[Block::FullThreatsV10, Block::HalfKaV2Hm], PIECE_SQUARES),
];

/// The blocks that are a matrix each. Their row counts do not show the mirroring of threats and pawn pairs.
const SEPARATE_BLOCKS: [Block; 6] =
    [Block::FullThreatsV10, Block::FullThreatsV16, Block::Pp3Wide, Block::HalfKaV2Hm, Block::K32Q2, Block::K32H3];

/// The blocks and their virtual rows.
pub(crate) fn infer_features(tensors: &Tensors<'_>) -> Result<FeatureSpec, ImportErrorKind> {
    match tensors.get(JOINED_WEIGHT) {
        Ok(weight) => infer_joined_features(weight),
        Err(_) => infer_separate_features(tensors),
    }
}

fn count_real_rows(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.rows()).sum()
}

/// The transformer up to nnue-pytorch 024b206.
fn infer_joined_features(weight: &TensorView<'_>) -> Result<FeatureSpec, ImportErrorKind> {
    let [rows, _] = weight.size()?;
    let (blocks, _) = JOINED_SETS
        .into_iter()
        .find(|&(set, extra)| [count_real_rows(set), count_real_rows(set) + extra].contains(&rows))
        .ok_or_else(|| weight.new_shape_error("the rows of one of nnue-pytorch's feature sets"))?;
    Ok(FeatureSpec::new(blocks, if rows > count_real_rows(blocks) { Factors::On } else { Factors::Off }))
}

/// The transformer since nnue-pytorch 9f72946.
fn infer_separate_features(tensors: &Tensors<'_>) -> Result<FeatureSpec, ImportErrorKind> {
    tensors.get(&format_block_key(0))?;
    let weights = (0..=Architecture::MAX_BLOCKS).map_while(|index| tensors.get(&format_block_key(index)).ok());
    let find_name = |weight: &TensorView<'_>| {
        let [rows, _] = weight.size()?;
        let block = SEPARATE_BLOCKS.into_iter().find(|&block| count_matrix_rows(block) == rows);
        block.map(Block::name).ok_or_else(|| weight.new_shape_error("the rows of one of nnue-pytorch's feature blocks"))
    };
    let names = weights.map(find_name).collect::<Result<Vec<_>, _>>()?;
    let blocks: Vec<_> = names.iter().filter_map(|name| Block::from_name_among(name, &names)).collect();
    let is_hierarchical = tensors.names().any(|name| name.contains(".virtual_") && !name.ends_with(".virtual_weight"));
    Ok(FeatureSpec::new(&blocks, if is_hierarchical { Factors::Hierarchical } else { Factors::On }))
}

/// The rows of a block's own matrix.
fn count_matrix_rows(block: Block) -> usize {
    match block.kind() {
        BlockKind::Pieces => block.rows() / MERGED_PIECE_SQUARES * PIECE_SQUARES,
        BlockKind::Threats | BlockKind::PawnPairs => block.rows(),
    }
}

/// The real rows of the block at `index`, then its virtual ones. Each has `width` columns, of which the last are the
/// PSQT values. Virtual rows that nnue-pytorch lacks are left out.
pub(crate) fn select_table_rows<'a>(
    tensors: &'a Tensors<'a>,
    spec: &FeatureSpec,
    index: usize,
    width: usize,
) -> Result<Vec<RowSelection<'a>>, ImportErrorKind> {
    let select = |view, row_count| RowSelection::from_matrix(view, [row_count, width], width);
    let (blocks, (block, factors)) = (spec.blocks(), spec.terms()[index]);
    if let Ok(weight) = tensors.get(JOINED_WEIGHT) {
        let [row_count, _] = weight.size()?;
        let end = if index + 1 == blocks.len() { row_count } else { count_real_rows(&blocks[..=index]) };
        let rows = (count_real_rows(&blocks[..index])..end).collect();
        return Ok(vec![RowSelection { rows, ..select(weight, row_count)? }]);
    }
    let mut selections = vec![select(tensors.get(&format_block_key(index))?, count_matrix_rows(block))?];
    if block.kind() == BlockKind::Pieces {
        // The piece-square factor of a row is its index within a bucket of twelve planes.
        let features = Features::new(&[block], Factors::On);
        let to_matrix_row = |row| row / MERGED_PIECE_SQUARES * PIECE_SQUARES + features.factors(row as u32)[0] as usize;
        selections[0].rows = (0..block.rows()).map(to_matrix_row).collect();
    }
    for table in Features::new(&[block], factors).virtual_tables() {
        selections.push(select(tensors.get(&format_virtual_key(index, &table))?, table.rows.len())?);
    }
    Ok(selections)
}
