//! One branch of a hidden layer's activation, for one neuron.

use crate::{ActivationFunction, Branch, Rounding};

/// An activation, and its derivatives with respect to the function's two arguments.
pub(super) struct Activated {
    pub(super) value: f64,
    pub(super) derivative: f64,
    /// 0 unless the function is gated.
    pub(super) multiplier_derivative: f64,
}

/// The factor that a right shift by `bits` applies.
pub(super) fn shift_to_factor(bits: impl Into<f64>) -> f64 {
    (-bits.into()).exp2()
}

/// Applies `branch` to `y`. Only a gated function reads `multiplier`. `square_gain` scales plain squares.
pub(super) fn activate(branch: Branch, rounding: Rounding, square_gain: f64, y: f64, multiplier: f64) -> Activated {
    let swish = y * (y + 3.0).clamp(0.0, 6.0) / 6.0;
    let swish_derivative = if y.abs() <= 3.0 { (2.0 * y + 3.0) / 6.0 } else { f64::from(y > 0.0) };
    let (result, derivative, multiplier_derivative) = match branch.function {
        ActivationFunction::Relu | ActivationFunction::SquaredRelu if y < 0.0 => (0.0, 0.0, 0.0),
        ActivationFunction::Relu => (y, 1.0, 0.0),
        ActivationFunction::Square => (y * y * square_gain, 2.0 * y * square_gain, 0.0),
        ActivationFunction::SquaredRelu => (y * y, 2.0 * y, 0.0),
        ActivationFunction::HardSwish => (swish, swish_derivative, 0.0),
        ActivationFunction::GatedHardSwish => (swish * multiplier, swish_derivative * multiplier, swish),
    };
    let factor = shift_to_factor(branch.shift);
    let value = rounding.floor(result * factor);
    if value > branch.max.into() {
        return Activated { value: branch.max.into(), derivative: 0.0, multiplier_derivative: 0.0 };
    }
    Activated { value, derivative: derivative * factor, multiplier_derivative: multiplier_derivative * factor }
}
