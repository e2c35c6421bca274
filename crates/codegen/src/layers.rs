//! The template values of the dense layers.

use nnue_format::spec::{
    ActivationBranch, ActivationFunction, Arithmetic, DenseLayerSpec, LayerInputs, SkipConnection, ValueRule,
};
use nnue_format::{AnyNetwork, NetworkSpec, Part, ValueType};

use crate::first_layer::FirstLayer;
use crate::language::format_right_shift;
use crate::loader::Loader;
use crate::template::Context;
use crate::{Error, Language};

pub(crate) fn describe_layers(
    network: &AnyNetwork,
    spec: &NetworkSpec,
    loader: &mut Loader<'_>,
    context: &mut Context,
) -> Result<(), Error> {
    let (output, last) = (spec.output, &spec.layers[spec.layers.len() - 1]);
    let is_integer = last.arithmetic == Arithmetic::Integer;
    let is_in_raw_units =
        (last.bias_scale / f64::from(last.output_shift).exp2() - f64::from(output.raw_scale)).abs() < 1e-6;
    if output.skip != SkipConnection::None
        || output.value_rule != ValueRule::DivideSum
        || is_integer && !is_in_raw_units
    {
        return Err(Error::Unsupported("this conversion of the last layer's output to a value".to_owned()));
    }
    context.set("raw_scale", output.raw_scale);
    context.set("score_scale", output.score_scale);
    context.set_flag("has_float_layers", !is_integer);
    context.set_flag("has_integer_layers", is_integer && spec.layers.len() > 1);
    context.set_flag("adds_layers", last.source == LayerInputs::Sum);

    let first_layer = FirstLayer::select(network, spec);
    first_layer.describe_kernel(spec, loader.language, context);
    let mut layers =
        (0..spec.layers.len()).map(|index| describe_layer(spec, index, loader)).collect::<Result<Vec<_>, _>>()?;
    first_layer.describe_weights(spec, loader.language, &mut layers[0]);
    context.set_list("layers", layers);
    Ok(())
}

fn describe_layer(spec: &NetworkSpec, index: usize, loader: &mut Loader<'_>) -> Result<Context, Error> {
    let (layer, language, mut item) = (&spec.layers[index], loader.language, Context::default());
    let is_integer = layer.arithmetic == Arithmetic::Integer;
    let value_type = if is_integer { ValueType::I32 } else { ValueType::F32 };
    let weight_type = if layer.arithmetic == Arithmetic::Float { ValueType::F32 } else { ValueType::I32 };
    item.set("name", layer.name);
    item.set("index", index);
    item.set("inputs", layer.inputs);
    item.set("outputs", layer.outputs);
    item.set_flag("is_first", index == 0);
    item.set_flag("is_integer", is_integer);
    item.set("type", language.format_type(value_type.name()));
    item.set("wide_type", language.format_type(if is_integer { "i64" } else { "f32" }));
    item.set("zero", if is_integer { "0" } else { "0.0" });

    item.set("read_bias", loader.format_value(Part::LayerBias(index), value_type)?);
    item.set("read_weight", loader.format_value(Part::LayerWeights(index), weight_type)?);
    item.set("weight_value_type", language.format_type(weight_type.name()));
    item.set("weight_type", language.format_type(weight_type.name()));
    item.set("order", "[bucket][input][output]");
    item.set("row", "input");
    item.set("column", "output");
    item.set("row_count", layer.inputs);
    item.set("column_count", layer.outputs);

    let division = if layer.product_divisor == 1 { String::new() } else { format!(" / {}", layer.product_divisor) };
    item.set("input_shift", layer.input_shift);
    item.set("product_scaling", division + &format_right_shift(layer.product_shift));
    item.set("output_shift", format_right_shift(layer.output_shift));
    item.set("bias_scale", language.format_float(layer.bias_scale as f32));
    describe_layer_inputs(spec, index, &mut item);

    item.set("activations", format_args!("h{}", index + 1));
    item.set("activation_len", layer.activation_len());
    item.set("neurons", layer.neurons);
    let describe_branch = |(branch_index, branch)| {
        let mut item = Context::default();
        item.set(
            "destination",
            if branch_index == 0 { "i".to_owned() } else { format!("{} + i", branch_index * layer.neurons) },
        );
        let expression = match is_integer {
            true => format_integer_branch(branch, language),
            false => format_float_branch(branch, layer, index, language),
        };
        item.set("expression", expression);
        item
    };
    item.set_list("branches", layer.activation.iter().enumerate().map(describe_branch).collect());
    Ok(item)
}

/// The activations of fc0 and fc1 are `h1` and `h2`, and the inputs that a layer joins from them are `x2`.
fn describe_layer_inputs(spec: &NetworkSpec, index: usize, item: &mut Context) {
    let source = spec.layers[index].source;
    let [first, second] = match source {
        LayerInputs::Previous => return item.set("input", format_args!("h{index}")),
        LayerInputs::Concatenated => [1, index],
        LayerInputs::ConcatenatedReversed | LayerInputs::Sum => [index, 1],
    };
    item.set("input", format_args!("x{index}"));
    item.set_flag(if source == LayerInputs::Sum { "adds" } else { "concatenates" }, true);
    item.set("first_input", format_args!("h{first}"));
    item.set("second_input", format_args!("h{second}"));
    item.set("first_input_len", spec.layers[first - 1].activation_len());
    item.set("second_input_len", spec.layers[second - 1].activation_len());
}

/// An expression of `y`, which has 64 bits so that its square fits.
fn format_integer_branch(branch: &ActivationBranch, language: Language) -> String {
    let format_limit =
        |function, value: &str, bound: i32| language.format_limit(function, "i64", value, &bound.to_string());
    let (positive, max) = (format_limit("max", "y", 0), branch.max as i32);
    let value = match branch.function {
        ActivationFunction::Square => "y * y".to_owned(),
        ActivationFunction::SquaredRelu => format!("{positive} * y"),
        // Validation allows no hard-swish in an integer layer.
        ActivationFunction::Relu | ActivationFunction::HardSwish | ActivationFunction::GatedHardSwish => positive,
    };
    let bits = branch.shift.unsigned_abs();
    let shifted = match branch.function {
        ActivationFunction::Relu if branch.shift < 0 => format!("{value} << {bits}"),
        _ if branch.shift < 0 => format!("{} << {bits}", format_limit("min", &value, max)),
        ActivationFunction::Square | ActivationFunction::SquaredRelu if bits > 0 => format!("({value}) >> {bits}"),
        _ => value + &format_right_shift(bits),
    };
    language.format_cast(&format_limit("min", &shifted, max), "i32")
}

/// An expression of `y`, whose operations are in the evaluator's order.
fn format_float_branch(branch: &ActivationBranch, layer: &DenseLayerSpec, index: usize, language: Language) -> String {
    let [zero, three, six] = [0.0, 3.0, 6.0].map(|value| language.format_float(value));
    let positive = language.format_limit("max", "f32", "y", &zero);
    let hard_swish = format!(
        "y * {} / {six}",
        language.format_limit("clamp", "f32", &format!("y + {three}"), &format!("{zero}, {six}"))
    );
    let value = match branch.function {
        ActivationFunction::Relu => positive,
        ActivationFunction::Square => "y * y".to_owned(),
        ActivationFunction::SquaredRelu => format!("{positive} * {positive}"),
        ActivationFunction::HardSwish => hard_swish,
        ActivationFunction::GatedHardSwish => format!("{hard_swish} * y{index}[{} + i]", layer.neurons),
    };
    match branch.max.is_finite() {
        true => language.format_limit("min", "f32", &value, &language.format_float(branch.max as f32)),
        false => value,
    }
}
