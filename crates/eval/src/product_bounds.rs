//! Whether engines can multiply the output layer of a SCReLU or pairwise net in 16 bits.
//!
//! They compute `a * b * weight` as `(a * weight) * b`, with the first product in an `i16` lane.

use nnue_format::{AnyNetwork, Part};

/// The range of the 16-bit products in the output layer of a SCReLU or pairwise net.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProductBounds {
    /// The minimum and maximum of QA times an output weight.
    pub range: [i64; 2],
    /// The weights for which that is outside `i16`.
    pub weights_at_risk: usize,
    /// Whether `weights_at_risk` is nonzero.
    pub overflow_possible: bool,
}

impl ProductBounds {
    /// Computes the bounds. `None` for a net that has no such product.
    ///
    /// `network` must be in its [compute types](AnyNetwork::into_compute_types).
    pub fn from_network(network: &AnyNetwork) -> Option<Self> {
        let spec = network.to_spec();
        let transformer = spec.transformer;
        if !(spec.hidden_layers().is_empty() && transformer.product_shift().is_some() && transformer.saturates()) {
            return None;
        }
        let qa = i64::from(transformer.max);
        let weights = network.values(Part::LayerWeights(0)).to_floats(1.0);
        let products = weights.iter().map(|&weight| qa * weight as i64);
        let overflows = |&product: &i64| i16::try_from(product).is_err();
        let weights_at_risk = products.clone().filter(overflows).count();
        Some(Self {
            range: [products.clone().min()?, products.max()?],
            weights_at_risk,
            overflow_possible: weights_at_risk > 0,
        })
    }
}
