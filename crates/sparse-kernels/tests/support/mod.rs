//! Seeded networks and batches for tests and benchmarks.
#![allow(dead_code, unreachable_pub, reason = "each test binary uses a part")]

pub mod agreement;
pub mod deferral;
pub mod heads;
pub mod linear;
pub mod parameter_groups;
pub mod ranks;

use nnue_sparse_kernels::*;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

pub fn create_rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

const I8_LIMITS: Option<Limits> = Some(Limits { min: -127.0, max: 127.0 });

/// `bands` blocks of `band` rows, with one virtual row per index in a block.
pub fn create_banded_table(bands: usize, band: usize) -> Table {
    let factors = Factors::new(band, (0..bands * band).map(|row| [(row % band) as u32]));
    Table { factors, band, ..Table::new(bands * band) }
}

/// Rows with 8-bit weights, as threats have.
pub fn create_i8_table(rows: usize) -> Table {
    Table { limits: I8_LIMITS, ..Table::new(rows) }
}

/// Rows with 8-bit weights and three virtual rows each, which every tenth row lacks. Many sums reach the limits.
pub fn create_hierarchical_table(rows: usize) -> Table {
    let list_factors = |row: u32| if row % 10 == 9 { vec![] } else { vec![row % 7, 7 + row % 30, 37 + row / 4] };
    Table {
        factors: Factors::new(37 + rows.div_ceil(4), (0..rows as u32).map(list_factors)),
        limits: Some(Limits { min: -50.0, max: 50.0 }),
        clipping: Clipping::SummedRow,
        ..Table::new(rows)
    }
}

/// Three groups for each of `stack_count` stacks, and one group that no stack has.
pub fn create_stack_factors(stack_count: usize) -> Factors {
    let lists = (0..stack_count as u32).map(|stack| [6 + stack / 6, stack / 2 % 3, 3 + stack % 2]);
    Factors::new(6 + stack_count.div_ceil(6), lists)
}

/// The shape of SFNNv20: no PSQT, tables whose limits bind the summed row, and stack factors.
pub fn create_factorized_topology(tables: Vec<Table>, width: usize, stack_count: usize) -> Topology {
    let mut topology = create_concat_topology(tables, width);
    topology.transformer.psqt_buckets = 0;
    (topology.stack.buckets, topology.stack.factors) = (stack_count, create_stack_factors(stack_count));
    topology
}

fn create_hidden_layer(outputs: usize, input_scale: f32, shift: u32, squares: bool) -> Hidden {
    let weight_scale = (1 << shift) as f32;
    let dense =
        Dense { outputs, weight_scale, bias_scale: input_scale * weight_scale, limits: I8_LIMITS, bias_limits: None };
    let square = Branch { function: ActivationFunction::Square, shift: 2 * shift as i32 + 7, max: 127.0 };
    let relu = Branch { function: ActivationFunction::Relu, shift: shift as i32, max: 127.0 };
    let activation = if squares { vec![square, relu] } else { vec![relu] };
    Hidden { dense, arithmetic: Arithmetic::Integer(Shifts::default()), activation }
}

/// The shape of Stockfish 15.1 to 17.
pub fn create_squared_topology(tables: Vec<Table>, width: usize) -> Topology {
    Topology {
        transformer: Transformer {
            tables,
            width,
            scale: 127.0,
            max: 127,
            bias_limits: None,
            pooling: Pooling::Product { shift: 7 },
            psqt_buckets: 8,
        },
        stack: Stack {
            buckets: 8,
            hidden: vec![create_hidden_layer(16, 127.0, 6, true), create_hidden_layer(32, 127.0, 6, false)],
            output: Dense {
                outputs: 1,
                weight_scale: 9600.0 / 127.0,
                bias_scale: 9600.0,
                limits: I8_LIMITS,
                bias_limits: None,
            },
            shared: true,
            factors: Factors::default(),
            output_divisor: 1.0,
            output_inputs: OutputInputs::Last,
            skip: Skip::Neuron,
        },
        output_scale: 9600.0,
        score_scale: 600.0,
        precision: Precision::QUANTISED,
    }
}

/// The shape of Stockfish 19.
pub fn create_concat_topology(tables: Vec<Table>, width: usize) -> Topology {
    let mut topology = create_squared_topology(tables, width);
    topology.transformer =
        Transformer { scale: 256.0, max: 255, pooling: Pooling::Product { shift: 9 }, ..topology.transformer };
    topology.stack = Stack {
        buckets: 8,
        hidden: vec![create_hidden_layer(32, 128.0, 7, true), create_hidden_layer(32, 128.0, 6, true)],
        output: Dense { outputs: 1, weight_scale: 128.0, bias_scale: 16384.0, limits: I8_LIMITS, bias_limits: None },
        shared: true,
        factors: Factors::default(),
        output_divisor: 1.0,
        output_inputs: OutputInputs::AllHidden,
        skip: Skip::Difference,
    };
    topology
}

/// The shape of Stockfish 12, with any hidden layers.
pub fn create_plain_topology(tables: Vec<Table>, width: usize, layers: &[usize]) -> Topology {
    let mut topology = create_squared_topology(tables, width);
    topology.transformer = Transformer { pooling: Pooling::None, psqt_buckets: 0, ..topology.transformer };
    let hidden = layers.iter().map(|&outputs| create_hidden_layer(outputs, 127.0, 6, false)).collect();
    topology.stack = Stack { buckets: 1, hidden, skip: Skip::None, ..topology.stack };
    topology
}

fn create_limits(limit: f32, scale: f32) -> Option<Limits> {
    Some(Limits { min: -limit * scale, max: limit * scale })
}

/// The shape of engines other than Stockfish. Each hidden layer is given by its outputs, the upper bound of
/// its float activation, and whether that is squared.
pub fn create_engine_topology(
    tables: Vec<Table>,
    width: usize,
    pooling: Pooling,
    layers: &[(usize, f32, bool)],
) -> Topology {
    let input_scale = match pooling {
        Pooling::None => 255.0,
        Pooling::Square { shift } | Pooling::Product { shift } => 255.0 * 255.0 / (1 << shift) as f32,
    };
    let output_divisor = if layers.is_empty() { input_scale / 255.0 } else { 1.0 };
    let dense = |layer: usize, outputs| {
        let (weight_scale, bias_scale) =
            if layer == 0 { (64.0, 64.0 * input_scale / output_divisor) } else { (1.0, 1.0) };
        Dense {
            outputs,
            weight_scale,
            bias_scale,
            limits: create_limits(1.98, weight_scale),
            bias_limits: create_limits(0.3, bias_scale),
        }
    };
    let hidden = |(layer, &(outputs, max, squared))| Hidden {
        dense: dense(layer, outputs),
        arithmetic: Arithmetic::Float,
        activation: vec![Branch {
            function: if squared { ActivationFunction::SquaredRelu } else { ActivationFunction::Relu },
            shift: 0,
            max,
        }],
    };
    Topology {
        transformer: Transformer {
            tables,
            width,
            scale: 255.0,
            max: 255,
            bias_limits: create_limits(0.6, 255.0),
            pooling,
            psqt_buckets: 0,
        },
        stack: Stack {
            buckets: 4,
            shared: false,
            factors: Factors::default(),
            hidden: layers.iter().enumerate().map(hidden).collect(),
            output: dense(layers.len(), 1),
            output_inputs: OutputInputs::Last,
            output_divisor,
            skip: Skip::None,
        },
        output_scale: 255.0 * 64.0,
        score_scale: 400.0,
        precision: Precision::QUANTISED,
    }
}

/// Small networks that between them have every part, at widths that do and do not fill a tile.
pub fn create_small_topologies() -> Vec<(&'static str, Topology)> {
    let three_factors =
        (0..90).map(|row| if row % 30 == 0 { vec![] } else { vec![row / 30, 3 + row % 30, 33 + row % 7] });
    let three_factors = Table { factors: Factors::new(40, three_factors), band: 30, ..Table::new(90) };
    let mut odd = create_squared_topology(vec![three_factors.clone(), create_banded_table(30, 33)], 74);
    odd.transformer.psqt_buckets = 3;
    odd.stack.buckets = 5;
    odd.stack.hidden = vec![create_hidden_layer(33, 127.0, 6, true), create_hidden_layer(7, 127.0, 6, false)];
    let mut skip = create_squared_topology(vec![create_banded_table(4, 50)], 32);
    skip.stack.hidden[0] = create_hidden_layer(16, 127.0, 6, false);
    let clipped = || Table { limits: create_limits(0.99, 255.0), ..create_banded_table(3, 48) };
    let mut relu = create_engine_topology(vec![clipped()], 70, Pooling::None, &[]);
    relu.transformer.max = i16::MAX as u16;
    vec![
        ("squared", create_squared_topology(vec![create_banded_table(22, 50)], 128)),
        (
            "concat",
            create_concat_topology(vec![create_i8_table(801), create_i8_table(45), create_banded_table(4, 50)], 192),
        ),
        ("skip", skip),
        (
            "factorized",
            create_factorized_topology(
                vec![create_hierarchical_table(1100), create_i8_table(45), create_hierarchical_table(61)],
                66,
                7,
            ),
        ),
        ("odd", odd),
        ("plain", create_plain_topology(vec![three_factors], 100, &[8, 32])),
        ("one hidden layer", create_plain_topology(vec![create_i8_table(77)], 64, &[20])),
        ("no hidden layer", create_plain_topology(vec![create_banded_table(2, 40)], 33, &[])),
        ("ReLU", relu),
        ("pairwise into the output", create_engine_topology(vec![clipped()], 72, Pooling::Product { shift: 0 }, &[])),
        ("SCReLU", create_engine_topology(vec![clipped()], 544, Pooling::Square { shift: 0 }, &[])),
        (
            "float tail",
            create_engine_topology(
                vec![clipped()],
                96,
                Pooling::Product { shift: 9 },
                &[(16, 1.0, true), (32, 1.0, true)],
            ),
        ),
        (
            "float ReLU tail",
            create_engine_topology(vec![clipped()], 40, Pooling::Square { shift: 8 }, &[(19, f32::INFINITY, false)]),
        ),
    ]
}

/// The one of [`create_small_topologies`] with this name.
pub fn find_small_topology(expected_name: &str) -> Topology {
    create_small_topologies().into_iter().find(|(name, _)| *name == expected_name).unwrap().1
}

/// Weights within their limits, with which many activations are zero, many in range and some saturated.
pub fn create_weights(topology: &Topology, seed: u64) -> Parameters {
    let mut rng = create_rng(seed);
    let mut weights = Parameters::zeros(topology);
    for (tensor, values) in weights.iter_mut() {
        let per_input = |layer| (topology.count_inputs(layer) as f32).sqrt().recip();
        let (center, spread) = match tensor {
            Tensor::Table(_) => (0.0, 0.12),
            Tensor::Psqt(_) => (0.0, 0.1),
            Tensor::TransformerBias => (0.35, 0.4),
            Tensor::SharedWeight => (0.0, per_input(0)),
            Tensor::GroupWeight(layer) => (0.0, per_input(layer)),
            Tensor::GroupBias(_) => (0.0, 0.1),
            Tensor::Weight(layer) => (0.0, 2.0 * per_input(layer)),
            Tensor::SharedBias | Tensor::Bias(_) => (0.1, 0.3),
        };
        values.fill_with(|| center + spread * rng.random_range(-1.0..1.0));
    }
    topology.clip(&mut weights);
    weights
}

/// Starts a backend from `weights`.
pub fn load_weights(backend: &mut dyn Backend, optimizer: &Optimizer, weights: &Parameters) {
    for buffer in optimizer.weight_buffers() {
        for (tensor, values) in weights.iter() {
            backend.write(buffer, tensor, values).unwrap();
        }
    }
}

pub fn read_buffer(backend: &mut dyn Backend, buffer: Buffer) -> Parameters {
    let mut parameters = Parameters::zeros(backend.topology());
    for (tensor, values) in parameters.iter_mut() {
        backend.read(buffer, tensor, values).unwrap();
    }
    parameters
}

/// Positions with 0 to `max_features` features from each table. As in games, low bands and rows are the most
/// common.
pub fn create_batch(topology: &Topology, positions: usize, max_features: usize, seed: u64) -> Batch {
    let mut rng = create_rng(seed);
    let transformer = &topology.transformer;
    let mut batch = Batch::default();
    for _ in 0..positions {
        let count = rng.random_range(0..=max_features);
        let mut skewed = |limit: usize| (rng.random::<f64>().powi(3) * limit as f64) as usize;
        let [stm, nstm] = [(); 2].map(|()| {
            let mut active = Vec::new();
            for (table, rows) in transformer.tables.iter().zip(transformer.index_ranges()) {
                let start = rows.start + skewed(table.rows / table.band) * table.band;
                active.extend((0..count).map(|_| (start + skewed(table.band)) as u32));
            }
            active
        });
        let near_mate = rng.random_bool(0.03);
        let score = if near_mate { 31990.0 } else { rng.random_range(0.0..900.0) };
        let label = Label {
            score: if rng.random() { score } else { -score },
            result: f32::from(rng.random_range(0..3_u8)) / 2.0,
            stack: (count * topology.stack.buckets / (max_features + 1)) as u8,
            psqt_bucket: rng.random_range(0..transformer.psqt_buckets.max(1)) as u8,
            loss_variant: (batch.len() % 3) as u8,
        };
        batch.push(&stm, &nstm, label);
    }
    batch
}
