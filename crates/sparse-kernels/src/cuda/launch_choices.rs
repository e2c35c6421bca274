//! The sizes of the feature transformer's launches, which decide its speed but not its results.

use std::fmt;
use std::str::FromStr;

use super::CudaError;
use super::arguments::{I8_COLUMNS, MAX_THREADS, SLICE_COLUMNS, THREADS};
use super::network::Network;

/// Bounds the number of tiles.
pub(super) const MIN_TILE_LISTS: usize = 16;
/// Shared memory that a block takes besides its tile.
const BLOCK_OVERHEAD_BYTES: usize = 1024;
const NAMES: [&str; 4] = ["slice-columns", "block-lists", "tile-lists", "min-run"];

/// Launch choices, of which a run times those that are `None`. As text they are a list such as
/// `slice-columns=128,block-lists=993,tile-lists=886,min-run=2`, or `auto`.
///
/// A list is the active features of one perspective.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaunchChoices {
    /// Columns that a block of the forward pass sums: 64 or 128. Tables with 8-bit weights need 128,
    /// and the float kernels 64.
    pub slice_columns: Option<usize>,
    /// Lists that such a block takes.
    pub block_lists: Option<usize>,
    /// Lists whose gradients a block of the backward pass keeps in shared memory.
    pub tile_lists: Option<usize>,
    /// How often a tile must use a row to sum it from there. Rarer rows are gathered from global memory.
    pub min_run: Option<usize>,
}

impl FromStr for LaunchChoices {
    type Err = CudaError;

    fn from_str(text: &str) -> Result<Self, CudaError> {
        let mut values = [None; 4];
        for item in text.split(',').map(str::trim).filter(|&item| item != "auto") {
            let parse = || {
                let (name, value) = item.split_once('=')?;
                let index = NAMES.iter().position(|&known| known == name.trim().replace('_', "-"))?;
                Some((index, value.trim().parse::<u32>().ok().filter(|&value| value > 0)?))
            };
            let expected =
                || format!("`{item}` is not NAME=COUNT, with a COUNT above 0 and a NAME of {}", NAMES.join(", "));
            let (index, value) = parse().ok_or_else(|| CudaError::LaunchChoice(expected()))?;
            values[index] = Some(value as usize);
        }
        let [slice_columns, block_lists, tile_lists, min_run] = values;
        Ok(Self { slice_columns, block_lists, tile_lists, min_run })
    }
}

impl fmt::Display for LaunchChoices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = [self.slice_columns, self.block_lists, self.tile_lists, self.min_run];
        let items = NAMES.iter().zip(values).filter_map(|(name, value)| Some(format!("{name}={}", value?)));
        match items.collect::<Vec<_>>().join(",").as_str() {
            "" => f.write_str("auto"),
            text => f.write_str(text),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ForwardConfig {
    pub(super) slice_columns: usize,
    pub(super) block_lists: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct BackwardConfig {
    pub(super) tile_lists: usize,
    pub(super) min_run: usize,
}

/// A value for every choice.
#[derive(Clone, Copy)]
pub(super) struct LaunchConfig {
    pub(super) forward: ForwardConfig,
    pub(super) backward: BackwardConfig,
}

impl From<LaunchConfig> for LaunchChoices {
    fn from(LaunchConfig { forward, backward }: LaunchConfig) -> Self {
        Self {
            slice_columns: Some(forward.slice_columns),
            block_lists: Some(forward.block_lists),
            tile_lists: Some(backward.tile_lists),
            min_run: Some(backward.min_run),
        }
    }
}

impl ForwardConfig {
    pub(super) fn get_threads(self) -> usize {
        if self.block_lists > 128 { MAX_THREADS } else { THREADS }
    }
}

impl BackwardConfig {
    /// The tile, and a list of zeros.
    pub(super) fn get_shared_bytes(self, network: &Network) -> usize {
        (self.tile_lists + 1) * network.layout.types.get_slice_gradient_bytes()
    }

    /// The blocks that fit a multiprocessor have `MAX_THREADS` between them.
    pub(super) fn get_threads(self, network: &Network) -> usize {
        let fits = |&blocks: &usize| self.tile_lists <= get_max_tile_lists(network, blocks);
        MAX_THREADS / [4, 2].into_iter().find(fits).unwrap_or(1)
    }
}

/// The largest tile of which a multiprocessor holds `blocks`.
fn get_max_tile_lists(network: &Network, blocks: usize) -> usize {
    let bytes = network.gpu.properties().shared_bytes.saturating_sub((blocks - 1) * BLOCK_OVERHEAD_BYTES) / blocks;
    (bytes / network.layout.types.get_slice_gradient_bytes()).saturating_sub(1)
}

fn get_slice_widths(network: &Network) -> &'static [usize] {
    match network.layout.has_i8_rows() {
        true => &[I8_COLUMNS],
        false => network.layout.types.pick(&[I8_COLUMNS, SLICE_COLUMNS], &[SLICE_COLUMNS]),
    }
}

fn remove_duplicates<T: PartialEq>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for value in values {
        if !distinct.contains(&value) {
            distinct.push(value);
        }
    }
    distinct
}

impl LaunchChoices {
    pub(super) fn validate(&self, network: &Network) -> Result<(), CudaError> {
        let (widths, tiles) = (get_slice_widths(network), MIN_TILE_LISTS..=get_max_tile_lists(network, 1));
        let message = match (self.slice_columns, self.tile_lists) {
            (Some(columns), _) if !widths.contains(&columns) => {
                format!("slice-columns is {columns}, but this network needs one of {widths:?}")
            }
            (_, Some(lists)) if !tiles.contains(&lists) => {
                format!("tile-lists is {lists}, but on this GPU it must be {} to {}", tiles.start(), tiles.end())
            }
            _ if [self.block_lists, self.min_run].contains(&Some(0)) => {
                "block-lists and min-run must be above 0".into()
            }
            _ => return Ok(()),
        };
        Err(CudaError::LaunchChoice(message))
    }

    /// What is worth timing for `list_count` lists, the default first. The blocks come in whole waves.
    pub(super) fn get_forward_candidates(&self, network: &Network, list_count: usize) -> Vec<ForwardConfig> {
        let multiprocessors = network.gpu.properties().multiprocessors;
        let widths = get_slice_widths(network).iter().map(|&columns| self.slice_columns.unwrap_or(columns));
        remove_duplicates(widths.flat_map(|slice_columns| {
            let slices = network.layout.width() / slice_columns;
            let sizes =
                [4, 1, 2, 8, 16].map(|waves| list_count.div_ceil((waves * multiprocessors / slices).max(1)).max(32));
            sizes.into_iter().chain([64]).map(move |lists| ForwardConfig {
                slice_columns,
                block_lists: self.block_lists.unwrap_or(lists).min(list_count),
            })
        }))
    }

    /// As [`Self::get_forward_candidates`]. The last gathers every row from global memory.
    pub(super) fn get_backward_candidates(&self, network: &Network, list_count: usize) -> Vec<BackwardConfig> {
        let slices = network.layout.width() / SLICE_COLUMNS;
        let sizes = [2, 1, 4].map(|blocks| {
            let wave = blocks * network.gpu.properties().multiprocessors;
            let min_tiles = list_count.div_ceil(get_max_tile_lists(network, blocks).max(MIN_TILE_LISTS));
            let tiles = (min_tiles * slices).next_multiple_of(wave) / slices;
            list_count.div_ceil(tiles).max(MIN_TILE_LISTS)
        });
        let tiled = [2, 1, 4, 8].into_iter().flat_map(|min_run| sizes.map(|lists| (lists, min_run)));
        remove_duplicates(tiled.chain([(sizes[2], sizes[2] + 1)]).map(|(lists, min_run)| BackwardConfig {
            tile_lists: self.tile_lists.unwrap_or(lists),
            min_run: self.min_run.unwrap_or(min_run),
        }))
    }

    pub(super) fn get_default_config(&self, network: &Network, list_count: usize) -> LaunchConfig {
        LaunchConfig {
            forward: self.get_forward_candidates(network, list_count)[0],
            backward: self.get_backward_candidates(network, list_count)[0],
        }
    }
}
