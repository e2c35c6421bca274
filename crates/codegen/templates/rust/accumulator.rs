// ---- Accumulators ----

/// The columns of an accumulator that stay in registers while all rows are applied.
const TILE_COLUMNS: usize = $tile_columns$;

#[inline(always)]
fn apply_rows<W: Copy + Into<i16>>(tile: &mut [i16; TILE_COLUMNS], table: &[Aligned<[W; L1]>], [removed, added]: [&[usize]; 2], start: usize) {
    for &row in removed {
        let weights = &table[row][start..start + TILE_COLUMNS];
        for i in 0..TILE_COLUMNS {
            tile[i] = tile[i].wrapping_sub(weights[i].into());
        }
    }
    for &row in added {
        let weights = &table[row][start..start + TILE_COLUMNS];
        for i in 0..TILE_COLUMNS {
            tile[i] = tile[i].wrapping_add(weights[i].into());
        }
    }
}

//% if is_fused
/// Neither a tile's sum, nor a vector lane's over this many tiles, overflows 32 bits.
const WIDENING_INTERVAL: usize = $widening_interval$ / TILE_COLUMNS;

/// The sum of activations times output weights, which is in `total` after `widen`.
//% if multiplies
///
/// An activation is `a * b`, and `a * weight` fits 16 bits, so it is computed first.
//% end
#[derive(Default)]
struct DotProduct {
    lanes: [i32; 8],
    total: i64,
}

impl DotProduct {
    #[inline(always)]
    fn widen(&mut self) {
        self.total += std::mem::take(&mut self.lanes).iter().map(|&lane| i64::from(lane)).sum::<i64>();
    }

//% if has_vector_tiles
    #[cfg(not(target_feature = "avx2"))]
//% end
    #[inline(always)]
    fn add_tile(&mut self, values: &[i16], weights: &[i16]) {
        let get_clamped = |index: usize| values[index].clamp(0, ACCUMULATOR_MAX);
//% if multiplies
        let multiply = |i: usize| i32::from(get_clamped(i) * weights[i]) * i32::from(get_clamped($second_factor$));
//% else
        let multiply = |i: usize| i32::from(get_clamped(i)) * i32::from(weights[i]);
//% end
        self.total += i64::from((0..TILE_COLUMNS).map(multiply).sum::<i32>());
    }
//% if has_vector_tiles

    #[cfg(target_feature = "avx2")]
    #[inline(always)]
    fn add_tile(&mut self, values: &[i16], weights: &[i16]) {
        use std::arch::x86_64::*;

        // SAFETY: AVX2 is enabled, and each load and store is of a slice or array of 32 bytes.
        unsafe {
            let load = |values: &[i16], index: usize| _mm256_loadu_si256(values[index..index + 16].as_ptr().cast());
            let (zero, max) = (_mm256_setzero_si256(), _mm256_set1_epi16(ACCUMULATOR_MAX));
            let load_clamped = |index| _mm256_min_epi16(_mm256_max_epi16(load(values, index), zero), max);
            let mut sums = _mm256_loadu_si256(self.lanes.as_ptr().cast());
            for vector in 0..TILE_COLUMNS / 16 {
                let i = 16 * vector;
//% if multiplies
                let weighted = _mm256_mullo_epi16(load_clamped(i), load(weights, i));
                sums = _mm256_add_epi32(sums, _mm256_madd_epi16(weighted, load_clamped($second_factor$)));
//% else
                sums = _mm256_add_epi32(sums, _mm256_madd_epi16(load_clamped(i), load(weights, i)));
//% end
            }
            _mm256_storeu_si256(self.lanes.as_mut_ptr().cast(), sums);
        }
    }
//% end
}

//% end
/// The bias plus the active rows of a position, for one perspective.
#[derive(Clone, Copy)]
struct Accumulator {
    values: Aligned<[i16; L1]>,
//% if psqt
    psqt: [i32; PSQT_BUCKETS],
//% end
//% if is_fused
    /// This perspective's part of fc0's sum. The update computes it, while it waits for rows to arrive from memory.
    products: i64,
//% end
}

impl Accumulator {
    /// The accumulator of an empty board.
    fn new(network: &Network) -> Self {
        Self {
            values: Aligned(network.bias),
//% if psqt
            psqt: [0; PSQT_BUCKETS],
//% end
//% if is_fused
            products: 0,
//% end
        }
    }
}

/// Applies the removed and the added rows of each table.
#[inline(always)]
fn apply_changes(
    network: &Network,
    accumulators: &mut [Accumulator],
    [source, index]: [usize; 2],
//% if is_fused
    weights: &[i16],
//% end
//% for tables
    $table$: [&[usize]; 2],
//% end
) {
//% if is_fused
    let mut dot = DotProduct::default();
//% end
    for tile_index in 0..L1 / TILE_COLUMNS {
        let start = tile_index * TILE_COLUMNS;
        let mut tile = [0; TILE_COLUMNS];
        for i in 0..TILE_COLUMNS {
            tile[i] = accumulators[source].values[start + i];
        }
//% for tables
        apply_rows(&mut tile, &network.$table$, $table$, start);
//% end
        for i in 0..TILE_COLUMNS {
            accumulators[index].values[start + i] = tile[i];
        }
//% if is_fused
//% if is_pairwise
        if let Some(start) = start.checked_sub(ACTIVATIONS) {
            dot.add_tile(&accumulators[index].values[start..], &weights[start..]);
        }
//% else
        dot.add_tile(&tile, &weights[start..start + TILE_COLUMNS]);
//% end
        if tile_index % WIDENING_INTERVAL == WIDENING_INTERVAL - 1 {
            dot.widen();
        }
//% end
    }
//% if is_fused
    dot.widen();
    accumulators[index].products = dot.total;
//% end
}

/// Makes `accumulators[index]` that of the position after `difference`; `source` is that of the one before.
/// `changes` is a buffer.
fn update_accumulator(
    network: &Network,
    accumulators: &mut [Accumulator],
    [source, index]: [usize; 2],
    difference: &Difference<'_>,
    perspective: usize,
    changes: &mut Changes,
) {
//% for tables
    changes.$table$.removed.clear();
    changes.$table$.added.clear();
//% end
//% for blocks
    block$index$::list_changes(difference, perspective, &mut changes.$table$);
//% end
//% if is_fused
    let first_input = if perspective == difference.after.side_to_move { 0 } else { ACTIVATIONS };
    let weights = &network.fc0_weights[select_bucket(difference.after)][0][first_input..first_input + ACTIVATIONS];
//% end
//% if has_fixed_changes
//% for tables
    // The commonest changes have loops of their own, which the compiler unrolls.
    let indices = [source, index];
    match (&changes.$table$.removed[..], &changes.$table$.added[..]) {
        (&[r0], &[a0]) => apply_changes(network, accumulators, indices, weights, [&[r0], &[a0]]),
        (&[r0, r1], &[a0]) => apply_changes(network, accumulators, indices, weights, [&[r0, r1], &[a0]]),
        (&[r0, r1], &[a0, a1]) => apply_changes(network, accumulators, indices, weights, [&[r0, r1], &[a0, a1]]),
        (removed, added) => apply_changes(network, accumulators, indices, weights, [removed, added]),
    }
//% end
//% else
    apply_changes(
        network,
        accumulators,
        [source, index],
//% if is_fused
        weights,
//% end
//% for tables
        [&changes.$table$.removed, &changes.$table$.added],
//% end
    );
//% end
//% if psqt
    accumulators[index].psqt = from_fn(|bucket| {
        let mut sum = accumulators[source].psqt[bucket];
//% for tables
        changes.$table$.removed.iter().for_each(|&row| sum = sum.wrapping_sub(network.$table$_psqt[row][bucket]));
        changes.$table$.added.iter().for_each(|&row| sum = sum.wrapping_add(network.$table$_psqt[row][bucket]));
//% end
        sum
    });
//% end
}

