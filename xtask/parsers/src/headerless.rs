//! Headerless nets.
//!
//! The first bytes of an input choose the architecture. The rest is the file, repeated to the
//! length that this needs if the input says so.

use nnue_eval::{AccumulatorStack, Evaluator};
use nnue_features::CustomFeatureSets;
use nnue_format::headerless::{Activation, Architecture, Inputs, KingBuckets, LayoutPreset, Network, Transposition};
use nnue_format::{Block, ValueType};
use nnue_model::{DequantizedWeights, Source};

use crate::support::{MAX_BYTES, get_test_positions, reject_too_large};
use crate::{CheckResult, Target};

/// A net that is read is written back the same, and can be evaluated and imported.
pub const HEADERLESS_NET: Target = Target { name: "headerless_net", check, seeds, words: "" };

const CHOICE_BYTES: usize = 48;

/// Zero always chooses as [`Architecture::simple`] does.
struct Choices<'a>(std::slice::Iter<'a, u8>);

impl Choices<'_> {
    fn choose<T: Clone, const N: usize>(&mut self, options: [T; N]) -> T {
        options[usize::from(*self.0.next().unwrap_or(&0)) % N].clone()
    }

    fn architecture(&mut self) -> Architecture {
        use Activation::{CReLU, Pairwise, ReLU, SCReLU};
        let mut a = Architecture::simple(self.choose([8, 16, 40, 8, 8, 8, 8, 12]));
        a.hidden = self.choose([&[][..], &[3], &[2, 5]]).to_vec();
        a.stacks = self.choose([1, 2, 3, 32]);
        a.psqt_buckets = self.choose([0, 1, 3]);
        let mirrored = Inputs::Pieces(KingBuckets((0..32).map(|king| king / 16).collect()));
        let with_pawns = vec![a.inputs[0].clone(), Inputs::Block(Block::Pp3Wide)];
        a.inputs = self.choose([a.inputs, vec![mirrored], with_pawns]);
        a.activation = self.choose([SCReLU, Pairwise, CReLU, ReLU]);
        a.hidden_activation = self.choose([SCReLU, CReLU, ReLU]);
        a.scales.transformer = self.choose([255, 1, 181, 4096]);
        a.scales.fc0_weight = self.choose([64, 1, 4096]);
        a.scales.shift = self.choose([0, 0, 9, 24]);
        a.scales.score = self.choose([400, 1, 32_768]);
        a.padding = self.choose([64, 1, 1000]);
        let preset = LayoutPreset::default_for(&a);
        a = a.with_layout(preset);
        let rotation = self.choose([0, 1, 2, 3]);
        a.layout.rotate_left(rotation);
        for stored in &mut a.layout {
            use Transposition::{PerBucket, Whole};
            use ValueType::{F32, I8, I16, I32};
            let (default_type, default_transposition) = (stored.value_type, stored.transposition);
            stored.value_type = self.choose([default_type, I8, I16, I32, F32]);
            stored.transposition = self.choose([default_transposition, Whole, default_transposition, PerBucket]);
            stored.scale = self.choose([None, Some(1e-6), None, Some(1e9)]);
        }
        a
    }
}

fn check(input: &[u8]) -> CheckResult {
    let (choices, file) = input.split_at(input.len().min(CHOICE_BYTES));
    let mut choices = Choices(choices.iter());
    let (repeats, architecture) = (choices.choose([false, true]), choices.architecture());
    architecture.validate()?;
    if architecture.file_len() > MAX_BYTES {
        return Err(reject_too_large());
    }
    let len = architecture.tensors_len() as usize;
    let mut file = file.to_vec();
    if repeats && !file.is_empty() {
        file = file.repeat(len.div_ceil(file.len()));
        file.truncate(len);
    }
    let network = Network::from_reader(&file[..], architecture)?;
    let mut written = Vec::new();
    network.write(&mut written).unwrap();
    assert!(written[..len] == file[..len]);
    assert!(!network.architecture().describe_layout().to_string().is_empty());

    let evaluator = Evaluator::headerless(network.clone(), &CustomFeatureSets::default()).unwrap();
    for position in get_test_positions() {
        AccumulatorStack::new(&evaluator, &position).evaluate();
    }
    // A net may have values that no float model holds.
    let _ = DequantizedWeights::new(network).and_then(|floats| floats.model().export(&floats));
    Ok(())
}

fn seeds() -> Vec<Vec<u8>> {
    let input = |choices: &[u8], file: &[u8]| {
        let unchosen = vec![0; CHOICE_BYTES - choices.len()];
        [choices, &unchosen, file].concat()
    };
    let mut whole = Vec::new();
    let network = Network::zeroed(Architecture::simple(8)).unwrap();
    network.write(&mut whole).unwrap();
    let pattern = b"\x20\0\x11\0\x05\0\xF0\x3E\x01\0\x02\0";
    vec![
        input(&[], &whole),
        input(&[1], pattern),
        input(&[1, 1, 2, 1, 1, 1, 1], pattern),
        input(&[1, 0, 1, 2, 2, 2, 3, 2, 0, 0, 0, 0, 1, 0, 4, 1], pattern),
    ]
}
