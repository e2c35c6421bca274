//! The loss terms on the transformer's output, for one position.

use crate::Penalties;

/// The terms' sum for `x`, in float units, and its gradient.
pub(super) fn compute_penalty(penalties: Penalties, x: &[f64]) -> (f64, Vec<f64>) {
    let per_input = f64::from(penalties.activation) / x.len() as f64;
    let per_block = f64::from(penalties.block_sparsity) / x.len().div_ceil(Penalties::BLOCK_LEN) as f64;
    let (mut penalty, mut gradient) = (0.0, Vec::new());
    for block in x.chunks(Penalties::BLOCK_LEN) {
        let max = block.iter().copied().fold(0.0, f64::max);
        let max_count = block.iter().filter(|&&value| value == max).count();
        penalty += per_input * block.iter().sum::<f64>() + per_block * max;
        let get_block_derivative = |value: f64| if value == max { per_block / max_count as f64 } else { 0.0 };
        gradient.extend(block.iter().map(|&value| per_input + get_block_derivative(value)));
    }
    (penalty, gradient)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_maxima_share_the_gradient() {
        let x = [0.5, 0.25, 0.5, 0.0, 0.0, 0.0, 0.0, 0.0];
        let (penalty, gradient) = compute_penalty(Penalties { activation: 0.0, block_sparsity: 4.0 }, &x);
        assert_eq!((penalty, gradient), (1.0, vec![1.0, 0.0, 1.0, 0.0, 0.5, 0.5, 0.5, 0.5]));
        let (penalty, gradient) = compute_penalty(Penalties { activation: 4.0, block_sparsity: 0.0 }, &x);
        assert_eq!((penalty, gradient), (0.625, vec![0.5; 8]));
    }
}
