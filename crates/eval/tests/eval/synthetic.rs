//! Seeded random nets, with weights spread so that activations are zero, saturated and in between.

use nnue_format::{Architecture, BlockKind, Head, Layout, Network, WeightsMut};

/// Inclusive bounds for most values, for one in 256, and for one in 65536.
type Bounds = [(i64, i64); 3];

fn to_symmetric_bounds(bounds: [i64; 3]) -> Bounds {
    bounds.map(|bound| (-bound, bound))
}

pub(crate) struct SplitMix64(pub(crate) u64);

impl SplitMix64 {
    fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ (z >> 31)
    }

    pub(crate) fn sample(&mut self, [base, rare, very_rare]: Bounds) -> i64 {
        let bits = self.next_u64();
        let (low, high) = match (bits as u16, bits as u8) {
            (0, _) => very_rare,
            (_, 0) => rare,
            _ => base,
        };
        low + (((bits >> 32) * (high - low + 1) as u64) >> 32) as i64
    }
}

/// Stores about half of the stacks, and maps each other one to any of those.
fn sample_stack_table(raw_count: usize, rng: &mut SplitMix64) -> Vec<u16> {
    let draws: Vec<_> = (0..raw_count as u16).map(|raw| (raw, rng.next_u64())).collect();
    let stored: Vec<_> = draws.iter().filter(|(_, bits)| bits % 2 == 0).map(|&(raw, _)| raw).collect();
    let choose_stored = |bits: u64| stored[(((bits >> 32) * stored.len() as u64) >> 32) as usize];
    draws.iter().map(|&(raw, bits)| if bits % 2 == 0 { raw } else { choose_stored(bits) }).collect()
}

/// Draws one value for each stored integer, in file order.
pub(crate) fn synthetic_net(architecture: &Architecture, seed: u64) -> Network {
    let mut rng = SplitMix64(seed);
    let mut selector = architecture.get_stack_selector();
    if architecture.layout == Layout::StackTable {
        let table = sample_stack_table(selector.raw_count(), &mut rng);
        selector = selector.with_table(&table).unwrap();
    }
    let mut net = Network::zeroed(architecture.clone().with_stack_selector(selector)).unwrap();
    net.set_description(format!("synthetic {} seed {seed}", architecture.notation()));

    let unit = i64::from(architecture.activation.max()) / 127;
    net.bias_mut().fill_with(|| rng.sample([(-16 * unit, 112 * unit); 3]) as i16);
    let tables_before_psqt = match architecture.layout {
        Layout::PerBlock | Layout::StackTable => 1,
        _ => architecture.blocks.len(),
    };
    for tables in net.tables_mut().chunks_mut(tables_before_psqt) {
        for table in tables.iter_mut() {
            let bound = if table.block().kind() == BlockKind::Pieces { 40 } else { 12 };
            match table.weights_mut() {
                WeightsMut::I8(weights) => {
                    weights.fill_with(|| rng.sample([(-bound, bound), (-128, 127), (-128, 127)]) as i8);
                }
                WeightsMut::I16(weights) => {
                    let bounds = to_symmetric_bounds([20 * unit, 300, 10_000]);
                    weights.fill_with(|| rng.sample(bounds) as i16);
                }
            }
        }
        for table in tables {
            let base_bound = if table.block().kind() == BlockKind::Pieces { 10_000 } else { 1000 };
            let bounds = to_symmetric_bounds([base_bound, 100_000, 100_000]);
            table.psqt_mut().fill_with(|| rng.sample(bounds) as i32);
        }
    }

    let fc0 = match architecture {
        Architecture { l1: ..=128, .. } => 16,
        Architecture { head: Head::Concat, .. } => 9,
        _ => 3,
    };
    let layer_bounds = [to_symmetric_bounds([fc0, 64, 64]), to_symmetric_bounds([24, 64, 64]), [(-128, 127); 3]];
    for stack in net.stacks_mut() {
        for ((layer, shape), bounds) in stack.iter_mut().zip(architecture.layers()).zip(layer_bounds) {
            layer.bias_mut().fill_with(|| rng.sample([(-2000, 6000); 3]) as i32);
            for row in layer.padded_weights_mut().chunks_mut(shape.padded_inputs()) {
                row.fill_with(|| rng.sample(bounds) as i8);
                row[shape.inputs..].fill(0);
            }
        }
    }
    net
}
