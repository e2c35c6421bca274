//! Architecture detection from a file's bytes.
//!
//! The hash words give the feature blocks, L1 and a few candidates for the other widths; the file's
//! length selects one. Scales are assumed to be those of the Stockfish net with the same head.

use std::cmp::Reverse;

use super::hash::{Header, feature_hash, stack_hash};
use super::reader::NetReader;
use super::section::Section;
use super::validate::find_violated_block_rule;
use crate::spec::LayerStackSelector;
use crate::{Architecture, Block, Encoding, Head, Layout, Preset, ReadError};

/// Completes `transformer`, the result of [`detect_transformer`] with the file's stack table, for a
/// file whose transformer's tensors begin at `start`.
///
/// If the header matches a preset but no architecture matches the length, returns that preset, so
/// that reading reports the exact error.
pub(crate) fn detect(
    reader: &mut NetReader<'_>,
    mut transformer: Architecture,
    header: Header,
    encoding: Encoding,
    start: u64,
) -> Result<Architecture, ReadError> {
    let stacks_offset = find_stacks(reader, &mut transformer, header, encoding, start)?;
    if let Some(offset) = stacks_offset.filter(|offset| reader.len - offset <= MAX_STACKS_BYTES)
        && let Some(detected) =
            infer_architecture(&transformer, header, &reader.read_bytes(offset..reader.len, "the stacks")?)
    {
        return Ok(detected);
    }
    // sfnnv16 and sfnnv17 share a header, and differ in their PSQT values.
    let closest_preset = find_presets(&transformer, header).into_iter().rev().min_by_key(|preset| {
        let is_psqt_mismatch = stacks_offset.is_some() && preset.psqt_buckets != transformer.psqt_buckets;
        let is_damaged = matches!(reader.locate_sections(preset, encoding, start), Err(ReadError::Damaged { .. }));
        (is_psqt_mismatch, is_damaged, Reverse(preset.psqt_buckets))
    });
    closest_preset.ok_or_else(|| match enumerate_widths(transformer.l1, header).next() {
        None => ReadError::UnknownStackHash { hash: header.stack_hash },
        Some(_) => {
            ReadError::UnknownLayers { features: transformer.feature_names(), l1: transformer.l1, len: reader.len }
        }
    })
}

/// An upper bound on the size of all stacks, which fc0 dominates.
const MAX_STACKS_BYTES: u64 =
    (LayerStackSelector::MAX_STACKS * Architecture::MAX_HIDDEN * 3 * Architecture::MAX_L1) as u64;

/// The presets that have `header`, with the stack table of `transformer` if the file stores one.
fn find_presets(transformer: &Architecture, header: Header) -> Vec<Architecture> {
    let presets = Preset::ALL.into_iter().map(Preset::architecture).filter(|preset| preset.header() == header);
    let add_stack_table = |preset: Architecture| match preset.layout {
        Layout::StackTable => preset.with_stack_selector(transformer.get_stack_selector()),
        _ => preset,
    };
    presets.map(add_stack_table).collect()
}

/// Every list of blocks that an architecture may have, the shortest first.
fn enumerate_block_lists() -> impl Iterator<Item = Vec<Block>> {
    let base = Block::ALL.len();
    (1..=Architecture::MAX_BLOCKS as u32)
        .flat_map(move |len| {
            let digits = move |number: usize| (0..len).map(move |i| number / base.pow(i) % base);
            (0..base.pow(len)).map(move |number| digits(number).map(|d| Block::ALL[d]).collect())
        })
        .filter(|blocks: &Vec<Block>| find_violated_block_rule(blocks).is_none())
}

/// An architecture with the header's blocks, L1 and layout, and the stack keys that are the default for those.
pub(crate) fn detect_transformer(header: Header) -> Result<Architecture, ReadError> {
    let (twice_l1, blocks) = enumerate_block_lists()
        .map(|blocks| ((header.transformer_hash ^ feature_hash(&blocks)) as usize, blocks))
        .find(|(twice_l1, _)| {
            (1..=2 * Architecture::MAX_L1).contains(twice_l1) && twice_l1.is_multiple_of(2 * Architecture::L1_STEP)
        })
        .ok_or(ReadError::UnknownFeatures { hash: header.transformer_hash })?;
    let default = Architecture { l1: twice_l1 / 2, layout: header.layout, ..Architecture::for_blocks(&blocks) };
    Ok(Architecture { blocks, l1: default.l1, layout: default.layout, ..default.base_preset().architecture() })
}

/// Sets the number of PSQT buckets to one after which a stack begins, and returns that offset.
fn find_stacks(
    reader: &mut NetReader<'_>,
    transformer: &mut Architecture,
    header: Header,
    encoding: Encoding,
    start: u64,
) -> Result<Option<u64>, ReadError> {
    // Compressed tensors store their length, so the offset of the stacks depends only on whether PSQT values exist.
    let max_buckets = if encoding == Encoding::Raw { Architecture::MAX_BUCKETS } else { 1 };
    for psqt_buckets in 0..=max_buckets {
        transformer.psqt_buckets = psqt_buckets;
        let last = match reader.locate_sections(transformer, encoding, start) {
            Ok(mut extents) => extents.pop(),
            Err(error @ ReadError::Io(_)) => return Err(error),
            Err(_) => None,
        };
        let Some(last) = last.filter(|last| last.bytes.end + 4 <= reader.len) else {
            continue;
        };
        if reader.read_u32(last.bytes.end, "the stacks")? != header.stack_hash {
            continue;
        }
        if let (Encoding::Leb128, Section::Psqt(_)) = (encoding, &last.section) {
            let (rows, _) = last.section.shape(transformer);
            transformer.psqt_buckets = (reader.count_compressed(&last)? / rows) as usize;
        }
        return Ok(Some(last.bytes.end));
    }
    Ok(None)
}

/// Completes the result of [`detect_transformer`], once the number of PSQT buckets is known.
fn infer_architecture(transformer: &Architecture, header: Header, stacks: &[u8]) -> Option<Architecture> {
    let mut candidates = find_presets(transformer, header);
    candidates.retain(|preset| preset.psqt_buckets == transformer.psqt_buckets);
    if candidates.is_empty() {
        candidates = list_custom_candidates(transformer, header);
    }
    candidates.retain(|candidate| candidate.stacks * candidate.stack_len() == stacks.len());
    candidates.into_iter().min_by_key(|candidate| {
        // Padding makes the activation of a very narrow net ambiguous, so the blocks' default is preferred.
        let is_non_default = (candidate.head == Head::Plain) != (transformer.head == Head::Plain);
        // The skip and squared heads can have the same file size; the columns of fc1 that only the
        // squared head reads are then zero padding in the other.
        let has_skip_padding = (1..=candidate.l2).contains(&count_used_fc1_columns(candidate, stacks));
        let is_skip_mismatch = (candidate.head == Head::Skip) != has_skip_padding;
        (is_non_default, is_skip_mismatch, candidate.head != transformer.head)
    })
}

/// The outputs of fc0 and fc1 that give the header's stack hash.
fn enumerate_widths(l1: usize, header: Header) -> impl Iterator<Item = (usize, usize)> {
    (1..=Architecture::MAX_HIDDEN + 1)
        .flat_map(|fc0| (1..=Architecture::MAX_HIDDEN).map(move |fc1| (fc0, fc1)))
        .filter(move |&(fc0, fc1)| stack_hash(l1, fc0, fc1) == header.stack_hash)
}

fn list_custom_candidates(transformer: &Architecture, header: Header) -> Vec<Architecture> {
    let Architecture { blocks, l1, psqt_buckets, layout, stack_selector, .. } = transformer.clone();
    let has_255_scale = Preset::for_blocks(&blocks) >= Preset::Sfnnv10;
    let squared = if has_255_scale { Preset::Sfnnv10 } else { Preset::Sfnnv5 }.architecture();
    let skip = Architecture { head: Head::Skip, ..squared.clone() };
    let templates = [Preset::Sfnnv16.architecture(), squared, skip, Preset::Sfnnv2.architecture()];
    // Any other count needs a tag, or a file truncated between two stacks would be accepted.
    let stacks = if stack_selector.is_some() { transformer.stacks } else { psqt_buckets.max(1) };

    let mut candidates = Vec::new();
    for (fc0_outputs, l3) in enumerate_widths(l1, header) {
        candidates.extend(templates.iter().map(|template| Architecture {
            blocks: blocks.clone(),
            l1,
            l2: fc0_outputs - template.head.extra_outputs(),
            l3,
            stacks,
            stack_selector: stack_selector.clone(),
            psqt_buckets,
            layout,
            ..*template
        }));
    }
    candidates.retain(|candidate| candidate.validate().is_ok());
    candidates.iter().map(Architecture::canonical).collect()
}

/// One more than the last column of fc1, padding included, that is not zero in some stack.
fn count_used_fc1_columns(architecture: &Architecture, stacks: &[u8]) -> usize {
    let [fc0, fc1, _] = architecture.layers();
    let start = 4 + fc0.file_len();
    let weights = start + 4 * fc1.outputs..start + fc1.file_len();
    stacks
        .chunks_exact(architecture.stack_len())
        .flat_map(|stack| stack[weights.clone()].chunks_exact(fc1.padded_inputs()))
        .filter_map(|row| row.iter().rposition(|&weight| weight != 0))
        .max()
        .map_or(0, |last| last + 1)
}

/// Whether detection recovers `architecture` from an untagged file that contains `stacks`.
pub(crate) fn is_detectable(architecture: &Architecture, stacks: &[u8]) -> bool {
    let header = architecture.header();
    let detected = detect_transformer(header).ok().and_then(|mut transformer| {
        if header.layout == Layout::StackTable {
            let selector = transformer.get_stack_selector().with_table(&architecture.get_stack_selector().to_table());
            transformer = transformer.with_stack_selector(selector.ok()?);
        }
        infer_architecture(&Architecture { psqt_buckets: architecture.psqt_buckets, ..transformer }, header, stacks)
    });
    detected.is_some_and(|mut detected| {
        // These two fields affect quantization only, not evaluation.
        detected.scales.transformer = architecture.scales.transformer;
        detected.scales.dense_weight_max = architecture.scales.dense_weight_max;
        detected == *architecture
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stockfish::stack_table::STACK_TABLE_HASH;

    /// Otherwise a file without a stack table could be read as one with it.
    #[test]
    fn no_transformer_has_the_hash_of_the_stack_table() {
        let header = Header { layout: Layout::PerBlock, transformer_hash: STACK_TABLE_HASH, stack_hash: 0 };
        assert!(detect_transformer(header).is_err());
    }
}
