//! The section of a layout description that gives the evaluation's formula.

use std::fmt::{self, Formatter};

use super::lines::Lines;
use super::stack_selector::format_stack_selector;
use crate::headerless::architecture::LAYER_NAMES;
use crate::headerless::{Activation, Architecture, IntegerLayer};
use crate::spec::{ActivationBranch, ActivationFunction, Arithmetic, DenseLayerSpec, LayerInputs};

pub(super) fn write_formula(f: &mut Formatter<'_>, architecture: &Architecture) -> fmt::Result {
    let layers = architecture.describe_layers();
    let bucket = architecture.stack_selector.as_ref().map(format_stack_selector);
    writeln!(
        f,
        "\nFORMULA, for the side to move; integer division rounds toward zero
  acc    = ft.bias + the active rows of each ft.N.weight, in i16, for each perspective
  a[i]   = {}, for i below {}
  x      = a of the side to move, then a of the other side
  bucket = {}
  sum[o] = the sum of x[i] * fc0.weight[bucket, o, i] over all inputs i",
        format_accumulator_activation(architecture),
        layers[0].inputs / 2,
        bucket.unwrap_or_else(|| format_bucket_index(architecture.stacks))
    )?;
    if architecture.psqt_buckets > 0 {
        writeln!(
            f,
            "  p      = the sum of ft.N.psqt[row, {}] over a perspective's active rows
  psqt   = (p of the side to move - p of the other side) / 2",
            format_bucket_index(architecture.psqt_buckets)
        )?;
    }
    let (score, raw, last) = (architecture.scales.score, architecture.raw_output(), architecture.hidden.len());
    let psqt = if architecture.psqt_buckets > 0 { " + psqt" } else { "" };
    if architecture.hidden.is_empty() {
        let sum = match architecture.divisor() {
            1 => "sum[0]".to_owned(),
            divisor => format!("sum[0] / {divisor}"),
        };
        return writeln!(f, "  eval   = ({sum} + fc0.bias[bucket, 0]{psqt}) * {score} / {raw}");
    }
    write_dense_layers(f, architecture, &layers)?;
    if !architecture.integer_head.is_empty() {
        writeln!(f, "  eval   = y{last}[0] * {score} / {raw}, with the product in i64")?;
        return write_integer_head(f, &architecture.integer_head);
    }
    match psqt {
        "" => writeln!(f, "  eval   = trunc(y{last}[0] * {score})"),
        _ => writeln!(f, "  eval   = (trunc(y{last}[0] * {raw}){psqt}) / {}", Architecture::RAW_PER_SCORE),
    }
}

fn format_accumulator_activation(architecture: &Architecture) -> String {
    let clamp = |index: &str| format!("clamp(acc[{index}], 0, {})", architecture.scales.transformer);
    let activated = match architecture.activation {
        Activation::ReLU => "max(acc[i], 0)".to_owned(),
        Activation::SCReLU => format!("{0} * {0}", clamp("i")),
        Activation::SqrReLU => "max(acc[i], 0) * max(acc[i], 0)".to_owned(),
        Activation::Pairwise => format!("{} * {}", clamp("i"), clamp(&format!("i + {}", architecture.l1 / 2))),
        _ => clamp("i"),
    };
    match architecture.scales.shift {
        0 => activated,
        shift => format!("({activated}) >> {shift}"),
    }
}

fn format_bucket_index(count: usize) -> String {
    match count {
        1 => "0".to_owned(),
        _ => format!("(pieces on the board - 2) / {}", 32_usize.div_ceil(count)),
    }
}

/// `value >> shift` in parentheses; a negative `shift` is a left shift.
fn format_shift(value: String, shift: impl Into<i64>) -> String {
    match shift.into() {
        0 => value,
        shift @ 1.. => format!("({value} >> {shift})"),
        shift => format!("({value} << {})", -shift),
    }
}

fn write_dense_layers(f: &mut Formatter<'_>, architecture: &Architecture, layers: &[DenseLayerSpec]) -> fmt::Result {
    let is_integer = layers[0].arithmetic == Arithmetic::Integer;
    // An activation with one branch and one reader needs no line of its own.
    let is_inlined = |layer: usize| {
        let has_one_reader = architecture.output_inputs == LayerInputs::Previous;
        !is_integer && has_one_reader && architecture.get_hidden_activation(layer).applies_to_accumulators()
    };
    for (index, layer) in layers.iter().enumerate() {
        let input = match (index, layer.source) {
            (0, _) => String::new(),
            _ if is_inlined(index - 1) => format_activation(&layers[index - 1], index - 1),
            (_, LayerInputs::Previous) => format!("h{index}[i]"),
            (_, source) => format!("({})[i]", source.formula()),
        };
        let bias = format!("fc{index}.bias[bucket, o]");
        let products =
            format!("the sum of {} * fc{index}.weight[bucket, o, i]", format_shift(input, layer.input_shift));
        let output = match layer.arithmetic {
            Arithmetic::IntegerProducts => {
                format!("sum[o] / {:?} + {bias}, in floats from here on", layer.bias_scale as f32)
            }
            Arithmetic::Float => format!("{bias} + {products}"),
            Arithmetic::Integer => {
                let sum = if index == 0 { "sum[o]".to_owned() } else { format!("({products})") };
                let biased = format!("{bias} + {}", format_shift(sum, layer.product_shift));
                if layer.output_shift == 0 { biased } else { format!("({biased}) >> {}", layer.output_shift) }
            }
        };
        writeln!(f, "  y{index}[o]  = {output}")?;
        if !layer.activation.is_empty() && !is_inlined(index) {
            writeln!(f, "  h{}     = {}, for i below {}", index + 1, format_activation(layer, index), layer.neurons)?;
        }
    }
    Ok(())
}

fn format_activation(layer: &DenseLayerSpec, index: usize) -> String {
    let y = format!("y{index}[i]");
    let format_branch = |&ActivationBranch { function, shift, max }: &ActivationBranch| {
        let is_float_clamp = layer.arithmetic != Arithmetic::Integer && max.is_finite();
        let value = match function {
            ActivationFunction::Relu if is_float_clamp => return format!("clamp({y}, 0, 1)"),
            ActivationFunction::SquaredRelu if is_float_clamp => return format!("clamp({y}, 0, 1)^2"),
            ActivationFunction::Relu => format!("max({y}, 0)"),
            ActivationFunction::SquaredRelu => format!("max({y}, 0)^2"),
            ActivationFunction::Square => format!("{y}^2"),
            ActivationFunction::HardSwish => format!("{y} * clamp({y} + 3, 0, 6) / 6"),
            ActivationFunction::GatedHardSwish => {
                format!("{y} * clamp({y} + 3, 0, 6) / 6 * y{index}[i + {}]", layer.neurons)
            }
        };
        let shifted = format_shift(value, shift);
        if max.is_finite() { format!("min({shifted}, {max})") } else { shifted }
    };
    Vec::from_iter(layer.activation.iter().map(format_branch)).join(" for each i, then ")
}

fn write_integer_head(f: &mut Formatter<'_>, layers: &[IntegerLayer]) -> fmt::Result {
    writeln!(f, "\nINTEGER HEAD: sums are in i32, and shifts round down")?;
    writeln!(f, "  layer  input-shift  product-shift  output-shift  activation-scale  bias-scale  weight-scale")?;
    LAYER_NAMES.iter().zip(layers).try_for_each(|(name, layer)| {
        let IntegerLayer { weight_scale, bias_scale, input_shift, product_shift, output_shift, activation_scale } =
            layer;
        write!(f, "  {name:<5}  {input_shift:>11}  {product_shift:>13}  {output_shift:>12}")?;
        writeln!(f, "  {activation_scale:>16}  {bias_scale:>10}  {weight_scale:>12}")
    })
}

pub(super) fn parse_integer_head(lines: &Lines) -> Option<Vec<IntegerLayer>> {
    let parse_layer = |row: &str| {
        let mut words = row.split(' ');
        Some(IntegerLayer {
            input_shift: words.next()?.parse().ok()?,
            product_shift: words.next()?.parse().ok()?,
            output_shift: words.next()?.parse().ok()?,
            activation_scale: words.next()?.parse().ok()?,
            bias_scale: words.next()?.parse().ok()?,
            weight_scale: words.next()?.parse().ok()?,
        })
    };
    let table = Lines(lines.0.iter().skip_while(|line| !line.starts_with("INTEGER HEAD")).cloned().collect());
    LAYER_NAMES.iter().map_while(|name| table.find_after(&format!("{name} "))).map(parse_layer).collect()
}
