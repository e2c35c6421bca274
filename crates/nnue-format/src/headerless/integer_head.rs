//! Dense layers that all compute in integers.

use crate::spec::ActivationFunction;

/// The scales and shifts of one layer of an integer head. A scale is the integer that represents 1.0.
///
/// `y = ((Σ (input >> input_shift) * weight >> product_shift) + bias) >> output_shift`. Each branch of the
/// activation is then shifted to `activation_scale`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct IntegerLayer {
    /// The scale of the weights.
    pub weight_scale: f64,
    /// The scale of the bias, and of the shifted sum that it is added to.
    pub bias_scale: f64,
    /// The right shift of each input. 0 in fc0.
    pub input_shift: u32,
    /// The right shift of the sum of products. 0 in the last layer.
    pub product_shift: u32,
    /// The right shift after the bias is added. 0 in the last layer.
    pub output_shift: u32,
    /// The scale of the activations, at which they saturate. 0 in the last layer.
    pub activation_scale: i32,
}

impl IntegerLayer {
    /// The ratio of `bias_scale` to `weight_scale` that inputs of `input_scale` imply.
    pub fn compute_scale_ratio(&self, input_scale: f64) -> f64 {
        input_scale / (f64::from(self.input_shift) + f64::from(self.product_shift)).exp2()
    }

    /// The scale of `y`.
    pub fn compute_output_scale(&self) -> f64 {
        self.bias_scale / f64::from(self.output_shift).exp2()
    }

    /// The right shift, not yet rounded, that converts `function(y)` to `activation_scale`.
    pub(super) fn compute_activation_shift(&self, function: ActivationFunction) -> f64 {
        let exponent = if function == ActivationFunction::Relu { 1 } else { 2 };
        (self.compute_output_scale().powi(exponent) / f64::from(self.activation_scale)).log2()
    }
}
