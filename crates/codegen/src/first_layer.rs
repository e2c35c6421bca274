//! The choice of a kernel for fc0, in the narrowest integers that give exact sums.

use nnue_format::spec::{AccumulatorActivation, ClipRule};
use nnue_format::{AnyNetwork, NetworkSpec, Part, ValueType};

use crate::Language;
use crate::language::format_right_shift;
use crate::template::Context;

/// Eight AVX2 registers.
const MAX_TILE_COLUMNS: usize = 128;
/// The columns over which the fused kernel's vector lanes stay in 32 bits.
const WIDENING_INTERVAL: usize = 2048;
const I16_LANES: usize = 16;
const I32_LANES: usize = 8;
/// Byte products are added in pairs, which must not saturate 16 bits.
const MAX_BYTE_INPUT: i64 = 127;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kernel {
    /// One output, computed from each tile of an accumulator as it is updated.
    Fused,
    /// Byte products of the groups of four inputs that are not zero.
    Sparse,
    /// 16-bit weights and 32-bit sums.
    Narrow,
    /// 32-bit weights and 64-bit sums.
    Wide,
}

/// The largest power of two up to [`MAX_TILE_COLUMNS`] that divides `column_count`.
fn compute_tile_columns(column_count: usize) -> usize {
    MAX_TILE_COLUMNS.min(1 << column_count.trailing_zeros())
}

pub(crate) struct FirstLayer {
    kernel: Kernel,
    /// The largest weight with which the kernel is exact. The generated loader rejects a net beyond it.
    max_weight: i64,
}

impl FirstLayer {
    /// Selects the fastest kernel that is exact for `network`, and for any net that is trained within its clip limit.
    pub(crate) fn select(network: &AnyNetwork, spec: &NetworkSpec) -> Self {
        let (transformer, fc0, part) = (&spec.transformer, &spec.layers[0], Part::LayerWeights(0));
        let tensor = spec.get_tensor(part);
        let clip = if let ClipRule::Magnitude(clip) = tensor.clip { f64::from(clip) } else { 0.0 };
        let magnitude = (network.values(part).max_magnitude() / tensor.stored_scale).max(clip) * fc0.weight_scale;
        let type_max = tensor.value_type.range().map_or(i32::MAX, |range| *range.end());
        let magnitude = (magnitude.round() as i64).min(type_max.into());

        let max_input = i64::from(transformer.max_output()).max(1);
        // One more than the weight returned may be its negative, as in the range of a signed type.
        let get_sum_limit = |count: usize| (i64::from(i32::MAX) / (max_input * count as i64) - 1).min(i16::MAX.into());
        let products_per_lane = transformer.outputs().min(WIDENING_INTERVAL).div_ceil(I32_LANES);
        let fused_limit = get_sum_limit(compute_tile_columns(transformer.outputs()).max(products_per_lane));
        let fused_limit = match transformer.product_shift() {
            Some(_) => fused_limit.min(i64::from(i16::MAX) / i64::from(transformer.max) - 1),
            None => fused_limit,
        };
        let is_fusable = fc0.outputs == 1 && transformer.product_shift().unwrap_or(0) == 0;
        let has_byte_shape = max_input <= MAX_BYTE_INPUT
            && transformer.width.is_multiple_of(I16_LANES)
            && fc0.outputs.is_multiple_of(I32_LANES);
        let candidates = [
            (Kernel::Fused, fused_limit, is_fusable),
            (Kernel::Sparse, i8::MAX.into(), has_byte_shape),
            (Kernel::Narrow, get_sum_limit(fc0.inputs), max_input <= i16::MAX.into()),
        ];
        let selected =
            candidates.into_iter().find(|&(_, max_weight, is_applicable)| is_applicable && magnitude <= max_weight);
        selected.map_or(Self { kernel: Kernel::Wide, max_weight: i32::MAX.into() }, |(kernel, max_weight, _)| Self {
            kernel,
            max_weight,
        })
    }

    /// Sets the values that the kernel's own code needs.
    pub(crate) fn describe_kernel(&self, spec: &NetworkSpec, language: Language, context: &mut Context) {
        let transformer = &spec.transformer;
        // The fused kernel works on the tiles of the update, which must then not straddle the halves of a pairwise product.
        let tile_columns =
            compute_tile_columns(if self.kernel == Kernel::Fused { transformer.outputs() } else { transformer.width });
        let is_pairwise = matches!(transformer.activation, AccumulatorActivation::Pairwise { .. });
        let (activation_type, sum_type) = match self.kernel {
            Kernel::Sparse => ("u8", "i32"),
            Kernel::Fused | Kernel::Narrow => ("i16", "i32"),
            Kernel::Wide => ("i32", "i64"),
        };
        context.set("accumulator_max", transformer.max);
        context.set("activation_count", transformer.outputs());
        context.set_flag("multiplies", transformer.product_shift().is_some());
        context.set("second_factor", if is_pairwise { "i + ACTIVATIONS" } else { "i" });
        context
            .set("product_type", language.format_type(if transformer.max <= u8::MAX.into() { "u16" } else { "i32" }));
        context.set("activation_shift", format_right_shift(transformer.product_shift().unwrap_or(0)));
        context.set("activation_type", language.format_type(activation_type));
        context.set("fc0_sum_type", language.format_type(sum_type));
        context.set("fc0_outputs", spec.layers[0].outputs);
        context.set_flag("is_fused", self.kernel == Kernel::Fused);
        // With one block, most moves change one or two rows.
        context.set_flag("has_fixed_changes", self.kernel == Kernel::Fused && spec.blocks.len() == 1);
        context.set_flag("is_sparse", self.kernel == Kernel::Sparse);
        context.set_flag("is_pairwise", is_pairwise);
        context.set("widening_interval", WIDENING_INTERVAL);
        context.set("tile_columns", tile_columns);
        context.set_flag("has_vector_tiles", tile_columns >= I16_LANES);
    }

    /// Sets the type, limits and order in which the layer's weights are kept.
    pub(crate) fn describe_weights(&self, spec: &NetworkSpec, language: Language, layer: &mut Context) {
        let fc0 = &spec.layers[0];
        let weight_type = match self.kernel {
            Kernel::Sparse => ValueType::I8,
            Kernel::Fused | Kernel::Narrow => ValueType::I16,
            Kernel::Wide => ValueType::I32,
        };
        let (order, [row, column], [row_count, column_count]) = match self.kernel {
            Kernel::Sparse => (
                "[bucket][input / 4][output][input % 4]",
                ["input / 4", "4 * output + input % 4"],
                [fc0.inputs / 4, 4 * fc0.outputs],
            ),
            _ => ("[bucket][output][input]", ["output", "input"], [fc0.outputs, fc0.inputs]),
        };
        layer.set("weight_type", language.format_type(weight_type.name()));
        layer.set_flag("checks_weights", self.kernel != Kernel::Wide);
        layer.set("min_weight", -self.max_weight - 1);
        layer.set("max_weight", self.max_weight);
        layer.set("order", order);
        layer.set("row", row);
        layer.set("column", column);
        layer.set("row_count", row_count);
        layer.set("column_count", column_count);
    }
}

#[cfg(test)]
mod tests {
    use nnue_format::ValuesMut;
    use nnue_format::headerless::{Architecture, Network};

    use super::*;

    #[test]
    fn the_fused_kernel_is_selected_only_where_it_is_exact() {
        for (weight, expected) in [(0, Kernel::Fused), (-127, Kernel::Fused), (129, Kernel::Wide)] {
            let mut network = AnyNetwork::from(Network::zeroed(Architecture::simple(1024)).unwrap());
            network.fill(Part::LayerWeights(0), |values| match values {
                ValuesMut::I16(values) => values[7] = weight,
                _ => unreachable!("the default layout is all i16"),
            });
            assert_eq!(FirstLayer::select(&network, &network.to_spec()).kernel, expected, "{weight}");
        }
    }
}
