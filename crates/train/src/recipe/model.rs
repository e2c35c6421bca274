//! The settings that choose a model.

use nnue_features::FeatureSpec;
use nnue_format::spec::{LayerStackSelector, PieceCountBuckets, StackKey};
use nnue_format::{Activation, Architecture, Preset};
use nnue_sparse_kernels::{Precision, Rounding};

use super::RecipeError;
use super::group::settings;
use super::value::RangeConstraint;

/// The architecture has the exact limits; these keep conversions from wrapping.
pub(super) const AT_MOST_1E9: RangeConstraint = RangeConstraint(|x| x <= 1e9, "at most 1e9");
const POWER_OF_TWO: RangeConstraint = RangeConstraint(|x| (x as u64).is_power_of_two(), "a power of two");

pub(super) fn has_sfnnv17_defaults(architecture: &Architecture) -> bool {
    architecture.base_preset() >= Preset::Sfnnv17
}

settings! {
    /// The architecture and its virtual rows.
    ModelSettings, "Network" {
        /// The net of a Stockfish version: sfnnv1 for 12 and 13, sfnnv2 for 14, sfnnv3 for 14.1, sfnnv4 for 15,
        /// sfnnv5 for 15.1, sfnnv6 for 16, sfnnv8 for 16.1, sfnnv9 for 17 and 17.1, sfnnv10 for 18, sfnnv16 for 19,
        /// sfnnv20 for the development version; also sfnnv7, sfnnv17 to sfnnv19, and small [default: that of the
        /// starting weights or of --features, else sfnnv9]
        arch: Option<Architecture> = None;
        /// Feature blocks joined with +, each with ^ for virtual rows, such as HalfKAv2_hm^ or
        /// Full_Threats+PP_3Wide+HalfKAv2_hm^ [default: the architecture's, with ^]
        features: Option<FeatureSpec> = None;
        /// Width of the feature transformer [default: the architecture's; 128 with --inputs]
        l1: Option<u64> = None, AT_MOST_1E9;
        /// Outputs of the first dense layer, without a skip neuron [default: the architecture's; with
        /// --inputs, no hidden layer]
        l2: Option<u64> = None, AT_MOST_1E9;
        /// Outputs of the second dense layer [default: the architecture's; none with --inputs]
        l3: Option<u64> = None, AT_MOST_1E9;
        /// Output buckets by piece count: sets of dense layers, for each value of the other stack keys
        /// [default: the architecture's]
        layer_stacks: Option<u64> = None, AT_MOST_1E9;
        /// PSQT columns, chosen by piece count; 0 for none [default: the architecture's]
        psqt_buckets: Option<u64> = None, AT_MOST_1E9;
    }
}

settings! {
    /// Which of the engine's roundings training applies.
    QuantizationSettings, "Quantization" {
        /// Quantization-aware training: the forward pass gives the engine's integers
        qat: bool = true;
        /// With --qat, round the weights
        use_fake_weight_quantization: bool = true;
        /// With --qat, round the activations
        use_fake_act_quantization: bool = true;
        /// Train and validate without rounding for this many first steps
        qat_warmup_steps: u64 = 0;
    }
}

settings! {
    /// Fixed-point scales other than the architecture's.
    ScaleSettings, "Scales (by default the engine's; Stockfish misplays a net with others)" {
        /// The score that an output of 1 stands for
        nnue2score: Option<u64> = None, AT_MOST_1E9;
        /// Raw output units in one unit of score
        weight_scale_out: Option<u64> = None, AT_MOST_1E9;
        /// The scale of the first dense layer's weights
        weight_scale_l1: Option<u64> = None, AT_MOST_1E9;
        /// The scale of the second dense layer's weights
        weight_scale_l2: Option<u64> = None, AT_MOST_1E9;
        /// The scale of the output layer's weights, in sfnnv16's head only
        weight_scale_l_out: Option<u64> = None, AT_MOST_1E9;
        /// The largest dense weight
        weight_quantized_max_hidden: Option<u64> = None, AT_MOST_1E9;
        /// The scale of the feature transformer
        ft_quantized_one: Option<u64> = None, AT_MOST_1E9;
        /// Where its accumulators saturate
        ft_quantized_max: Option<u64> = None, AT_MOST_1E9;
        /// The integer that stands for an activation of 1
        hidden_quantized_one: Option<u64> = None, AT_MOST_1E9;
        /// Where activations saturate
        hidden_quantized_max: Option<u64> = None, AT_MOST_1E9;
        /// What the transformer's pairwise products are divided by
        inference_l0_division_factor: Option<u64> = None, POWER_OF_TWO;
        /// What squared activations are divided by
        inference_sqr_crelu_division_factor: Option<u64> = None, POWER_OF_TWO;
    }
}

impl QuantizationSettings {
    /// The roundings after `step_count` steps.
    pub(crate) fn get_precision_at(&self, step_count: u64) -> Precision {
        if step_count < self.qat_warmup_steps { Precision::FLOAT } else { self.precision() }
    }

    /// Which roundings the forward pass applies, once the warm-up is over.
    pub fn precision(&self) -> Precision {
        let rounding = |on: bool| match self.qat && on {
            true => Rounding::Engine,
            false => Rounding::None,
        };
        Precision {
            weights: rounding(self.use_fake_weight_quantization),
            activations: rounding(self.use_fake_act_quantization),
        }
    }
}

impl ModelSettings {
    pub(super) fn arch_and_features_conflict(&self) -> bool {
        matches!((&self.arch, &self.features), (Some(arch), Some(spec)) if arch.blocks != spec.blocks())
    }

    pub(super) fn apply_to(&self, architecture: &mut Architecture) -> Result<(), RecipeError> {
        let bucket_count = self.layer_stacks.map(|count| count as usize);
        match (
            bucket_count.filter(|&count| Some(count) != architecture.piece_count_buckets()),
            &architecture.stack_selector,
        ) {
            (None, _) => {}
            (Some(count), None) => architecture.stacks = count,
            (Some(count), Some(selector)) => {
                let resize = |key: &StackKey| match key {
                    StackKey::PieceCount(_) => StackKey::PieceCount(PieceCountBuckets::proportional(count)),
                    other => other.clone(),
                };
                let selector =
                    LayerStackSelector::new(selector.keys().iter().map(resize).collect()).map_err(|error| {
                        RecipeError::Value {
                            key: "layer-stacks".to_owned(),
                            actual: count.to_string(),
                            problem: error.to_string(),
                        }
                    })?;
                *architecture = architecture.clone().with_stack_selector(selector);
            }
        }
        for (setting, field) in [
            (self.l1, &mut architecture.l1),
            (self.l2, &mut architecture.l2),
            (self.l3, &mut architecture.l3),
            (self.psqt_buckets, &mut architecture.psqt_buckets),
        ] {
            *field = setting.map_or(*field, |value| value as usize);
        }
        Ok(())
    }
}

impl ScaleSettings {
    pub(super) fn apply_to(&self, architecture: &mut Architecture) -> Result<(), RecipeError> {
        let (scales, activation) = (&mut architecture.scales, &mut architecture.activation);
        if let Some(divisor) = self.inference_l0_division_factor {
            let Activation::Pairwise { shift, .. } = activation else {
                return Err(RecipeError::Conflict(
                    "inference-l0-division-factor needs an architecture with pairwise products",
                ));
            };
            *shift = divisor.trailing_zeros();
        }
        if let Some(divisor) = self.inference_sqr_crelu_division_factor {
            scales.square_shift = divisor.trailing_zeros();
        }
        if let Some(scale) = self.weight_scale_l_out {
            scales.fc2_weight = Some(scale as i32);
        }
        let (Activation::Clipped { max } | Activation::Pairwise { max, .. }) = activation;
        for (setting, field) in [
            (self.nnue2score, &mut scales.score),
            (self.weight_scale_out, &mut scales.output),
            (self.weight_scale_l1, &mut scales.fc0_weight),
            (self.weight_scale_l2, &mut scales.fc1_weight),
            (self.weight_quantized_max_hidden, &mut scales.dense_weight_max),
            (self.ft_quantized_one, &mut scales.transformer),
            (self.ft_quantized_max, max),
            (self.hidden_quantized_one, &mut scales.hidden),
            (self.hidden_quantized_max, &mut scales.hidden_max),
        ] {
            *field = setting.map_or(*field, |value| value as i32);
        }
        Ok(())
    }
}
