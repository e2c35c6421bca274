//! The settings that describe a headerless net, for an engine other than Stockfish.

use std::path::Path;

use nnue_format::headerless::{Activation, Header, LayoutPreset, ThreatVictims};
use nnue_format::spec::LayerInputs;
use toml::Value as Toml;

use super::group::settings;
use super::integer_head::IntegerHeadSettings;
use super::model::AT_MOST_1E9;
use super::tensors::TensorChanges;
use super::value::{POSITIVE, SettingKind, Value, choice};

choice!(Activation: ReLU, CReLU, SCReLU, Pairwise, SqrReLU);
choice!(LayoutPreset: SingleLayer, MultiLayer, Integer);

choice! {
    /// The activations that can follow a hidden layer.
    HiddenActivation {
        /// See [`Activation::ReLU`].
        ReLU,
        /// See [`Activation::CReLU`].
        CReLU,
        /// See [`Activation::SCReLU`].
        SCReLU,
        /// See [`Activation::SqrReLU`].
        SqrReLU,
        /// See [`Activation::Dual`].
        Dual,
        /// See [`Activation::HardSwish`].
        HardSwish,
        /// See [`Activation::Gated`].
        Gated,
    }
}

impl HiddenActivation {
    pub(super) fn from_activation(activation: Activation) -> Option<Self> {
        let all = [Self::ReLU, Self::CReLU, Self::SCReLU, Self::SqrReLU, Self::Dual, Self::HardSwish, Self::Gated];
        all.into_iter().find(|&hidden| activation == hidden.into())
    }
}

impl From<HiddenActivation> for Activation {
    fn from(activation: HiddenActivation) -> Self {
        match activation {
            HiddenActivation::ReLU => Self::ReLU,
            HiddenActivation::CReLU => Self::CReLU,
            HiddenActivation::SCReLU => Self::SCReLU,
            HiddenActivation::SqrReLU => Self::SqrReLU,
            HiddenActivation::Dual => Self::Dual,
            HiddenActivation::HardSwish => Self::HardSwish,
            HiddenActivation::Gated => Self::Gated,
        }
    }
}

settings! {
    /// A headerless net. It takes its widths and buckets from [`ModelSettings`](super::ModelSettings).
    EngineSettings, "A net for your own engine" {
        /// Train a headerless net, by default with AdamW and the sigmoid loss, on these inputs joined
        /// with +: 768, 704 (both kings in one plane), clock, threats, and any of
        /// Stockfish's blocks, as in 768+Full_Threats+PP_3Wide
        inputs: Option<String> = None;
        /// The bucket of 768 rows for each square of the own king, a1 first: 64 numbers, or 32 for
        /// files a to d of a mirrored board [default: one bucket]
        king_buckets: Option<Vec<u64>> = None;
        /// Mirror the board when the own king is on files e to h [default: with a map of 32]
        mirrored: Option<bool> = None;
        /// Number the squares from h8, on a board turned by 180 degrees [default: off]
        rotated: Option<bool> = None;
        /// For the inputs clock: the lowest half-move clock of each row, ascending
        clock_buckets: Option<Vec<u64>> = None;
        /// For the inputs threats: the victims of P, N, B, R, Q and K, as in NR,PNBRQ,PNBR,PNBR,PNBRQ,-
        threat_victims: Option<ThreatVictims> = None;
        /// Train one more table that all king buckets share, and add it on export [default: on]
        factoriser: Option<bool> = None;
        /// What follows the accumulators: relu, crelu, screlu, pairwise or sqrrelu
        /// [default: screlu, or pairwise with --l2]
        activation: Option<Activation> = None;
        /// What follows each hidden layer: relu, crelu, screlu, sqrrelu, dual, hard-swish or gated
        /// [default: screlu]
        hidden_activation: Option<HiddenActivation> = None;
        /// What follows the second hidden layer, if it differs [default: --hidden-activation]
        l3_activation: Option<HiddenActivation> = None;
        /// Which hidden activations the last layer reads: h2, h2+h1, h2++h1 or h1++h2, where ++
        /// concatenates [default: h2]
        output_inputs: Option<LayerInputs> = None;
        /// The output bucket for 0 to 32 pieces: 33 numbers [default: equal ranges from 2 pieces on]
        output_bucket_table: Option<Vec<u64>> = None;
        /// Compute all dense layers in integers, with these scales and shifts, such as
        /// `{fc0={bias-scale=16384,output-shift=8},fc1={weight-scale=64}}`
        integer_head: Option<IntegerHeadSettings> = None;
        /// The scale of the accumulators [default: 255]
        qa: Option<u64> = None, AT_MOST_1E9;
        /// The scale of the first dense layer's weights [default: 64]
        qb: Option<u64> = None, AT_MOST_1E9;
        /// The score that an output of 1 stands for, in the engine and the loss [default: 400]
        eval_scale: Option<u64> = None, AT_MOST_1E9;
        /// The right shift of squared or multiplied accumulators ahead of a hidden layer [default: 9]
        ft_shift: Option<u64> = None, AT_MOST_1E9;
        /// The largest weight; a factorized table and its factorizer get half each [default: 1.98]
        weight_clip: Option<f64> = None, POSITIVE;
        /// The file's types: single-layer (all i16), multi-layer (i16, i8, f32) or integer (i16, i8,
        /// i32) [default: by --l2 and --integer-head]
        layout: Option<LayoutPreset> = None;
        /// Changes to single tensors, such as `{fc0.weight={type="i8",scale=64,transpose=true}}`
        tensors: Option<TensorChanges> = None;
        /// All tensors' names, in the order of the file [default: tables, bias, each layer, PSQT]
        tensor_order: Option<Vec<String>> = None;
        /// Pad the file to a multiple of this many bytes [default: 64]
        padding: Option<u64> = None, AT_MOST_1E9;
        /// Store the dense tensors bucket after bucket, each bucket padded to a multiple of this many bytes
        bucket_padding: Option<u64> = None, AT_MOST_1E9;
        /// The bytes that start the file, in hexadecimal
        header: Option<Header> = None;
        /// Extend the header with zeros to this many bytes
        header_size: Option<u64> = None, AT_MOST_1E9;
    }
}

impl Value for LayerInputs {
    const KIND: SettingKind = SettingKind::Name;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        let text = value.as_str().unwrap_or_default().replace(' ', "");
        let matched = Self::ALL.into_iter().find(|inputs| inputs.formula().replace(' ', "") == text);
        matched.ok_or_else(|| format!("expected one of {:?}", Self::ALL.map(Self::formula)))
    }

    fn write(&self) -> Option<Toml> {
        Some(self.formula().into())
    }
}

impl Value for ThreatVictims {
    const KIND: SettingKind = SettingKind::List;

    fn read(value: &Toml, directory: &Path) -> Result<Self, String> {
        let lists = Vec::<String>::read(value, directory)?;
        let expected =
            "expected the victims of P, N, B, R, Q and K: six lists in that order, such as PNR, or - for none";
        Self::from_letters(lists.iter().map(String::as_str)).ok_or(expected.to_owned())
    }

    fn write(&self) -> Option<Toml> {
        self.to_letters().to_vec().write()
    }
}

impl Value for Header {
    const KIND: SettingKind = SettingKind::Name;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        let expected = "expected two hexadecimal digits for each byte, in quotes, as in \"43 42 4e 46\"";
        value.as_str().and_then(Self::from_hex).ok_or(expected.to_owned())
    }

    fn write(&self) -> Option<Toml> {
        Some(self.to_hex().into())
    }
}
