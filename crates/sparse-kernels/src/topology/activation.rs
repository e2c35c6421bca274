//! The arithmetic and the activation of a hidden layer.

/// The number type of a hidden layer's outputs `y`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// 32-bit integers: `y = ((products >> shifts.products) + bias) >> shifts.outputs`.
    Integer(Shifts),
    /// Floats: `y = (products + bias) / bias_scale`. Nothing in such a stack is rounded but the first layer's weights.
    Float,
}

/// The arithmetic right shifts of an integer layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shifts {
    /// The shift of each input, before its product. It is 0 in the first layer.
    pub inputs: u32,
    /// The shift of the sum of products, before the bias is added.
    pub products: u32,
    /// The shift after the bias is added.
    pub outputs: u32,
}

/// One part of an activation: `min(function(y) * 2^-shift, max)` for each neuron, rounded down in an integer layer.
///
/// The gradient passes where no bound changes the value, so also at the bounds themselves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    /// The function.
    pub function: ActivationFunction,
    /// The right shift of the function's result; negative for a left shift.
    pub shift: i32,
    /// The upper bound; infinite for none.
    pub max: f32,
}

/// A function of a neuron's output `y`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActivationFunction {
    /// `max(y, 0)`.
    Relu,
    /// `y^2`, also of a negative `y`.
    Square,
    /// `max(y, 0)^2`.
    SquaredRelu,
    /// `y * clamp(y + 3, 0, 6) / 6`. For floats only.
    HardSwish,
    /// The hard-swish of the first half of the outputs, times the second half. For floats only, and as a layer's only
    /// branch.
    GatedHardSwish,
}

/// Every integer up to this magnitude is exact in an `f32`.
pub(crate) const MAX_EXACT_INTEGER: f32 = (1 << f32::MANTISSA_DIGITS) as f32;

/// The factor that a right shift by `bits` applies.
pub(crate) fn shift_to_factor(bits: impl Into<f64>) -> f32 {
    (-bits.into()).exp2() as f32
}

impl Branch {
    /// Whether an integer layer can compute it exactly with `y` and the result in `f32`.
    pub(super) fn is_exact_in_floats(self) -> bool {
        let saturation = (f64::from(self.max) + 1.0) / f64::from(shift_to_factor(self.shift));
        let max_output = match self.function {
            ActivationFunction::Relu => saturation,
            _ => saturation.sqrt(),
        };
        self.max.is_infinite() || (self.max <= MAX_EXACT_INTEGER && max_output <= f64::from(MAX_EXACT_INTEGER) + 1.0)
    }
}
