//! The limits of an integer head.

use super::check_rule;
use crate::headerless::architecture::LAYER_NAMES;
use crate::headerless::{Architecture, IntegerLayer};
use crate::spec::{ActivationFunction, LayerInputs};
use crate::validate::ValidationResult;

const MAX_SHIFT: u32 = 24;
/// Training holds activations in `f32`, which is exact up to this.
const MAX_ACTIVATION_SCALE: i32 = 1 << 24;
const MAX_SCALE: f64 = 1e9;
/// How far two scales that stand for the same unit may differ, in bits: 3.5%. Engines treat 127 as 128.
const SCALE_TOLERANCE: f64 = 0.05;

impl Architecture {
    pub(super) fn validate_integer_head(&self) -> ValidationResult {
        let [fc0, fc1, ..] = &self.integer_head[..] else {
            return check_rule(self.integer_head.is_empty(), || "an integer head needs a hidden layer".to_owned());
        };
        let (actual, expected) = (self.integer_head.len(), self.hidden.len() + 1);
        check_rule(actual == expected, || format!("the integer head has {actual} layers, but the net has {expected}"))?;
        check_rule(self.psqt_buckets == 0, || "a net with an integer head cannot have PSQT buckets".to_owned())?;
        check_rule(fc0.input_shift == 0, || "fc0 has no input-shift; use ft-shift".to_owned())?;
        let (h1_scale, h2_scale) = (fc0.activation_scale, fc1.activation_scale);
        check_rule(self.output_inputs == LayerInputs::Previous || h1_scale == h2_scale, || {
            format!("fc2 reads h1 and h2, so their activation-scales must be equal, not {h1_scale} and {h2_scale}")
        })?;
        (0..actual).try_for_each(|index| self.validate_integer_layer(index))
    }

    fn validate_integer_layer(&self, index: usize) -> ValidationResult {
        let (name, layer) = (LAYER_NAMES[index], &self.integer_head[index]);
        let IntegerLayer { weight_scale, bias_scale, input_shift, product_shift, output_shift, activation_scale } =
            *layer;
        let max_shift = input_shift.max(product_shift).max(output_shift);
        check_rule(max_shift <= MAX_SHIFT, || {
            format!("{name} has the shift {max_shift}, but at most {MAX_SHIFT} is possible")
        })?;
        check_rule([weight_scale, bias_scale].iter().all(|scale| (1.0..=MAX_SCALE).contains(scale)), || {
            format!(
                "{name} has the weight-scale {weight_scale} and the bias-scale {bias_scale}, but both must be from 1 to 1e9"
            )
        })?;
        let sum_scale = weight_scale * layer.compute_scale_ratio(self.get_input_scale(index));
        check_rule((sum_scale / bias_scale).log2().abs() <= SCALE_TOLERANCE, || {
            format!("{name} has the bias-scale {bias_scale}, but its shifted sum of products has the scale {sum_scale}")
        })?;
        if index < self.hidden.len() {
            return self.validate_integer_activation(index);
        }
        check_rule((max_shift, activation_scale) == (0, 0), || {
            format!("{name} is the last layer, which has no shift and no activation-scale")
        })?;
        check_rule(bias_scale.fract() == 0.0, || {
            format!(
                "{name} has the bias-scale {bias_scale}, but the last layer's divides the evaluation and must be an integer"
            )
        })
    }

    fn validate_integer_activation(&self, index: usize) -> ValidationResult {
        let (name, layer) = (LAYER_NAMES[index], &self.integer_head[index]);
        let (scale, activation) = (layer.activation_scale, self.get_hidden_activation(index));
        check_rule((1..=MAX_ACTIVATION_SCALE).contains(&scale), || {
            format!("{name} has the activation-scale {scale}, but it must be from 1 to {MAX_ACTIVATION_SCALE}")
        })?;
        activation.functions().iter().try_for_each(|&function| {
            let requires_floats = matches!(function, ActivationFunction::HardSwish | ActivationFunction::GatedHardSwish);
            check_rule(!requires_floats, || format!("{activation:?} needs floats, so it cannot be in an integer head"))?;
            let shift = layer.compute_activation_shift(function);
            check_rule((shift - shift.round()).abs() <= SCALE_TOLERANCE && (-24.5..31.5).contains(&shift), || {
                format!(
                    "{name} has outputs of the scale {}, and no shift converts their {} activation to the activation-scale {scale}",
                    layer.compute_output_scale(),
                    function.name()
                )
            })
        })
    }
}
