//! The reference backend against nnue-pytorch: outputs, losses, gradients and 12-step runs.

use nnue_format::{Architecture, Preset};
use nnue_model::Model;
use nnue_sparse_kernels::{
    Backend, Batch, Buffer, Factors, Label, Lambda, Loss, Method, Optimizer, Parameters, Precision, Progress,
    PytorchCompatibility, Reference, Remap, Tensor, Topology, WinModel,
};

use crate::paths::conformance_file;
use crate::peer_tensors::{DENSE_TENSORS, TestVectors, assert_within, compute_absolute_errors, max_magnitude};

const L1: usize = 32;
/// In nnue-pytorch a row of the transformer ends with its PSQT columns.
const COLUMNS: usize = L1 + 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum PeerVersion {
    Commit024b206,
    Commit9f72946,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ParameterSet {
    A,
    B,
}

/// A tensor of nnue-pytorch: its name, its location here, and the seed of its values.
struct PeerTensor {
    name: String,
    tensor: Tensor,
    rows: std::ops::Range<usize>,
    id: u64,
}

impl PeerTensor {
    /// The tensor and index of each of its elements; `None` for the PSQT bias, which cancels.
    fn list_locations(&self, topology: &Topology) -> Vec<Option<(Tensor, usize)>> {
        let tensor = self.tensor;
        match tensor {
            Tensor::Table(table) => (self.rows.start * COLUMNS..self.rows.end * COLUMNS)
                .map(|index| match (index / COLUMNS, index % COLUMNS) {
                    (row, column @ ..L1) => Some((tensor, row * L1 + column)),
                    (row, column) => Some((Tensor::Psqt(table), row * 8 + column - L1)),
                })
                .collect(),
            Tensor::TransformerBias => (0..COLUMNS).map(|column| (column < L1).then_some((tensor, column))).collect(),
            _ => (0..topology.len(tensor)).map(|index| Some((tensor, index))).collect(),
        }
    }

    fn generate_values(&self) -> impl Iterator<Item = f32> {
        let (center, amplitude, spikes) = match self.id {
            0 | 4 | 5 => (0.0, 1.0 / 16.0, None),
            1 => (0.5, 0.25, None),
            2 | 3 => (0.0, 1.0 / 32.0, Some((1009, 0.75))),
            10 => (0.0, 0.5, Some((101, 2.5))),
            11 | 15 => (0.25, 0.25, None),
            14 => (0.0, 0.25, Some((101, 2.5))),
            16 => (0.0, 0.125, Some((101, 2.5))),
            _ => (0.0, 0.125, None),
        };
        let mut state = 1000 + self.id;
        (0u64..).map(move |index| {
            state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
            let z = (state ^ state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
            let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
            let unit = ((z ^ z >> 31) >> 40) as f64 / f64::from(1 << 23) - 1.0;
            match spikes {
                Some((period, spike)) if index % period == 0 => f32::copysign(spike, unit as f32),
                _ => (center + amplitude * unit) as f32,
            }
        })
    }
}

struct Case {
    version: PeerVersion,
    vectors: TestVectors,
    tensors: Vec<PeerTensor>,
    /// With the model's clip limits. The backend has none, since the vectors start unclipped.
    clipped: Topology,
    backend: Reference,
}

impl Case {
    fn new(version: PeerVersion, precision: Precision) -> Self {
        let (file, preset, tables): (_, _, &[_]) = match version {
            PeerVersion::Commit024b206 => ("seed", Preset::Sfnnv5, &[("weight", 0, 0..23296, 0)]),
            PeerVersion::Commit9f72946 => (
                "master",
                Preset::Sfnnv16,
                &[
                    ("features.0.weight", 0, 0..59808, 2),
                    ("features.1.weight", 1, 0..4560, 3),
                    ("features.2.weight", 2, 0..24576, 4),
                    ("features.2.virtual_weight", 2, 24576..25344, 5),
                ],
            ),
        };
        let mut tensors = Vec::new();
        let mut add = |name, tensor, rows, id| {
            tensors.push(PeerTensor { name, tensor, rows, id });
        };
        for (name, table, rows, id) in tables.iter().cloned() {
            add(format!("input.{name}"), Tensor::Table(table), rows, id);
        }
        add("input.bias".into(), Tensor::TransformerBias, 0..1, 1);
        for (id, (name, tensor)) in (10..).zip(DENSE_TENSORS) {
            add(name.into(), tensor, 0..0, id);
        }

        let architecture = Architecture { l1: L1, ..preset.architecture() };
        let mut clipped = Model::factorised(architecture).unwrap().topology(precision);
        if version == PeerVersion::Commit9f72946 {
            // It trains each king on a plane of its own.
            let pieces = &mut clipped.transformer.tables[2];
            (pieces.rows, pieces.band) = (24576, 768);
            pieces.factors = Factors::new(768, (0..24576).map(|row| [row % 768]));
        }
        let mut topology = clipped.clone();
        topology.transformer.tables.iter_mut().for_each(|table| table.limits = None);
        topology.stack.hidden.iter_mut().for_each(|layer| layer.dense.limits = None);
        topology.stack.output.limits = None;

        let mut weights = Parameters::zeros(&topology);
        for peer in &tensors {
            for (location, value) in peer.list_locations(&topology).into_iter().zip(peer.generate_values()) {
                if let Some((tensor, index)) = location {
                    weights[tensor][index] = value;
                }
            }
        }
        let mut backend = Reference::new(topology).unwrap().with_pytorch_compatibility(PytorchCompatibility {
            square_gain: (version == PeerVersion::Commit024b206).then_some((255.0 / 256.0) / (127.0 / 128.0)),
            fractional_psqt: true,
        });
        *backend.buffer(Buffer::Weights) = weights;
        Self { version, vectors: TestVectors::open(&format!("{file}-l1-32")), tensors, clipped, backend }
    }

    fn batch(&self, positions: std::ops::Range<usize>) -> Batch {
        let text = std::fs::read_to_string(conformance_file("vectors/training/step/batch256.tsv"));
        let (text, mut batch) = (text.unwrap(), Batch::default());
        let sides = ["white", "black"].map(|side| self.vectors.indices(&format!("batch.{side}")));
        let (width, rows) = (sides[0].len() / 256, self.clipped.transformer.rows());
        for position in positions {
            let fields: Vec<_> = text.lines().nth(1 + position).unwrap().split('\t').collect();
            let (board, rest) = fields[0].split_once(' ').unwrap();
            // This drops both the padding and the virtual rows.
            let [white, black] = sides.each_ref().map(|side| -> Vec<u32> {
                let active = side[position * width..][..width].iter();
                active.filter(|&&row| row < rows).map(|&row| row as u32).collect()
            });
            let bucket = (board.chars().filter(char::is_ascii_alphabetic).count() as u8 - 1) / 4;
            let label = Label {
                score: fields[1].parse().unwrap(),
                result: (fields[3].parse::<f32>().unwrap() + 1.0) / 2.0,
                stack: bucket,
                psqt_bucket: bucket,
                ..Label::default()
            };
            match rest.starts_with('w') {
                true => batch.push(&white, &black, label),
                false => batch.push(&black, &white, label),
            }
        }
        batch
    }

    fn loss(&self, set: ParameterSet) -> Loss {
        let model = |offset, scaling| WinModel { offset, scaling };
        let loss = match set {
            ParameterSet::A => Loss::default(),
            ParameterSet::B => Loss {
                evaluation: model(285.0, 300.0),
                score: model(250.0, 410.0),
                exponent: 2.435,
                asymmetry: 0.23,
                weight_gain: 3.35,
                weight_exponent: 0.7,
                remap: Some(Remap { base: 600.0, scale: 900.0, decay: 0.9 }),
                ..Loss::default()
            },
        };
        Loss { remap: loss.remap.filter(|_| self.version == PeerVersion::Commit9f72946), ..loss }
    }

    fn check_outputs(&mut self, key: &str) {
        let batch = self.batch(0..256);
        let outputs = self.backend.evaluate(&batch, Buffer::Weights).unwrap();
        let actual = outputs.iter().map(|output| (output.psqt + output.positional) as f32 / 9600.0);
        assert_within(key, &compute_absolute_errors(actual, &self.vectors.floats(key)), 2e-6);
    }

    fn check_gradients(&self, set: ParameterSet, key: &str) {
        let lambda = Lambda::Uniform(if set == ParameterSet::A { 1.0 } else { 0.8 });
        let (loss, gradients) = self.backend.compute_gradients(&self.batch(0..256), &self.loss(set), lambda).unwrap();
        let expected = self.vectors.floats(&format!("loss.{key}"))[0];
        let error = (loss / f64::from(expected) - 1.0).abs() as f32;
        assert_within(&format!("loss.{key}"), &[error], 1e-7);

        for peer in &self.tensors {
            let key = format!("grad.{key}.{}", peer.name);
            let expected = self.vectors.floats(&key);
            let tolerance = 2e-6 * max_magnitude(&expected);
            let value = |location: Option<(Tensor, usize)>| location.map_or(0.0, |(t, i)| gradients[t][i]);
            let mut actual: Vec<f32> = peer.list_locations(&self.clipped).into_iter().map(value).collect();
            if let Tensor::Table(_) = peer.tensor {
                let sums = self.vectors.floats(&format!("{key}.column_sums"));
                let column = |column| actual.iter().skip(column).step_by(COLUMNS);
                let sum = |c| column(c).map(|&value| f64::from(value)).sum::<f64>() as f32;
                let errors = compute_absolute_errors((0..COLUMNS).map(sum), &sums);
                assert_within(&key, &errors, 2e-6 * max_magnitude(&sums));
                let rows = self.vectors.indices(&format!("{key}.rows"));
                let row = |row: usize| actual[row * COLUMNS..][..COLUMNS].to_vec();
                actual = rows.into_iter().flat_map(row).collect();
            }
            assert_within(&key, &compute_absolute_errors(actual, &expected), tolerance);
        }
    }

    /// How far the sampled weights in `buffer` are from one row of the vectors' `prefix`.
    fn sample_errors(&mut self, buffer: Buffer, prefix: &str, row: usize) -> Vec<f32> {
        let mut errors = Vec::new();
        for peer in &self.tensors {
            let locations = peer.list_locations(&self.clipped);
            let samples = self.vectors.indices(&format!("sample.{}", peer.name));
            let expected = self.vectors.floats(&format!("{prefix}.{}", peer.name));
            for (&sample, expected) in samples.iter().zip(&expected[row * samples.len()..]) {
                if let Some((tensor, index)) = locations[sample] {
                    errors.push((self.backend.buffer(buffer)[tensor][index] - expected).abs());
                }
            }
        }
        errors
    }

    fn clip_dense_layers(&mut self) {
        let mut dense = self.clipped.clone();
        dense.transformer.tables.iter_mut().for_each(|table| table.limits = None);
        dense.clip(self.backend.buffer(Buffer::Weights));
    }

    /// nnue-pytorch clips its slow weights alone, the PSQT columns of one-byte tables included.
    fn clip_slow_weights(&mut self) {
        let slow = self.backend.buffer(Buffer::Averaged);
        self.clipped.clip(slow);
        for table in [0, 1] {
            let limit = 127.0 / 256.0;
            slow[Tensor::Psqt(table)].iter_mut().for_each(|v| *v = v.clamp(-limit, limit));
        }
    }

    /// Per step, the relative error of the loss and the errors of the sampled weights.
    fn run(&mut self, set: ParameterSet) -> Vec<(f32, Vec<f32>)> {
        let (is_024b206, loss) = (self.version == PeerVersion::Commit024b206, self.loss(set));
        let mut optimizer = Optimizer::default();
        if is_024b206 {
            optimizer.method = Method::Ranger21;
            self.clip_dense_layers();
        }
        *self.backend.buffer(Buffer::Averaged) = self.backend.buffer(Buffer::Weights).clone();
        let (prefix, mut optimizer_state) = (format!("run.{set:?}"), Progress::default());
        let losses = self.vectors.floats(&format!("{prefix}.loss"));
        let mut errors = Vec::new();
        for (step, expected) in losses.into_iter().enumerate() {
            let (epoch, first) = (step / 4, 64 * (step % 4));
            let ramp = if is_024b206 { 4 * epoch } else { step } as f32 / 12.0;
            let (batch, learning_rate, lambda) = match set {
                ParameterSet::A => (0..256, 8.75e-4, 1.0),
                ParameterSet::B => (first..first + 64, 4e-3 / f64::from(1 << epoch), 0.8 - 0.3 * ramp),
            };
            let (actual, gradients) =
                self.backend.compute_gradients(&self.batch(batch), &loss, Lambda::Uniform(lambda)).unwrap();
            let update = optimizer.advance(&mut optimizer_state, learning_rate);
            self.backend.apply_gradients(&gradients, &update);
            if !is_024b206 {
                self.clip_dense_layers();
            }
            let weights = self.sample_errors(Buffer::Weights, &prefix, step);
            errors.push(((actual / f64::from(expected) - 1.0).abs() as f32, weights));
            self.clip_dense_layers();
            if !is_024b206 && (step == 11 || (set == ParameterSet::B && step % 4 == 3)) {
                self.clip_slow_weights();
            }
        }
        errors
    }
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn outputs_losses_and_gradients_match_024b206() {
    let mut case = Case::new(PeerVersion::Commit024b206, Precision::FLOAT);
    case.check_outputs("output");
    case.check_gradients(ParameterSet::A, "A");
    case.check_gradients(ParameterSet::B, "B");
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn outputs_losses_and_gradients_match_9f72946() {
    let mut case = Case::new(PeerVersion::Commit9f72946, Precision::QUANTISED);
    case.check_outputs("output");
    case.check_gradients(ParameterSet::A, "A");
    case.check_gradients(ParameterSet::B, "B");
    let mut float = Case::new(PeerVersion::Commit9f72946, Precision::FLOAT);
    float.check_outputs("output_no_qat");
    float.check_gradients(ParameterSet::A, "A_no_qat");
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn runs_match_024b206() {
    for set in [ParameterSet::A, ParameterSet::B] {
        let steps = Case::new(PeerVersion::Commit024b206, Precision::FLOAT).run(set);
        for (step, (loss, weights)) in steps.into_iter().enumerate() {
            assert_within(&format!("{set:?}, loss {step}"), &[loss], 3e-6);
            assert_within(&format!("{set:?}, weights {step}"), &weights, 3e-6);
        }
    }
}

/// From the second step on, a rounding decision can flip, and single weights then drift.
#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn runs_match_9f72946() {
    let assert_tracks = |label: &str, mut errors: Vec<f32>| {
        assert_within(label, &errors, 5e-4);
        errors.sort_by(f32::total_cmp);
        assert_within(&format!("{label}, median"), &[errors[errors.len() / 2]], 1e-6);
    };
    for set in [ParameterSet::A, ParameterSet::B] {
        let mut case = Case::new(PeerVersion::Commit9f72946, Precision::QUANTISED);
        let steps = case.run(set);
        assert_within("the first loss", &[steps[0].0], 3e-6);
        assert_within("the first step", &steps[0].1, 3e-6);
        for (step, (loss, weights)) in steps.into_iter().enumerate() {
            assert_within(&format!("{set:?}, loss {step}"), &[loss], 2e-3);
            assert_tracks(&format!("{set:?}, weights {step}"), weights);
        }
        let saved = case.sample_errors(Buffer::Averaged, &format!("run.{set:?}.saved"), 0);
        assert_tracks(&format!("{set:?}, saved weights"), saved);
    }
}
