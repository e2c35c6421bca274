//! The setting that gives the scales and shifts of an integer head.

use std::path::Path;

use nnue_format::headerless::{Architecture, IntegerLayer};
use toml::{Table, Value as Toml};

use super::tensors::to_table;
use super::value::{SettingKind, Value, to_integer};

/// The settings of each dense layer of an integer head, from fc0 on.
#[derive(Clone, Debug, PartialEq)]
pub struct IntegerHeadSettings(Vec<LayerSettings>);

/// The fields of an [`IntegerLayer`]. An unset scale follows from the others.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct LayerSettings {
    weight_scale: Option<f64>,
    bias_scale: Option<f64>,
    input_shift: u32,
    product_shift: u32,
    output_shift: u32,
    activation_scale: Option<i32>,
}

fn read_count<T: TryFrom<i64>>(key: &str, value: &Toml) -> Result<T, String> {
    let count = to_integer(value).and_then(|count| count.try_into().ok());
    count.ok_or_else(|| format!("{key} is {value}, but must be a whole number from 0 to 2^31 - 1"))
}

impl LayerSettings {
    fn read(table: &Table) -> Result<Self, String> {
        let mut layer = Self::default();
        for (key, value) in table {
            match key.replace('_', "-").as_str() {
                "weight-scale" => layer.weight_scale = Value::read(value, Path::new(""))?,
                "bias-scale" => layer.bias_scale = Value::read(value, Path::new(""))?,
                "input-shift" => layer.input_shift = read_count(key, value)?,
                "product-shift" => layer.product_shift = read_count(key, value)?,
                "output-shift" => layer.output_shift = read_count(key, value)?,
                "activation-scale" => layer.activation_scale = Some(read_count(key, value)?),
                _ => {
                    return Err(format!(
                        "expected weight-scale, bias-scale, activation-scale, input-shift, product-shift or \
                         output-shift, not `{key}`"
                    ));
                }
            }
        }
        Ok(layer)
    }

    fn write(&self) -> Table {
        let write_shift = |shift: u32| (shift > 0).then(|| shift.into());
        let entries: [(_, Option<Toml>); 6] = [
            ("weight-scale", self.weight_scale.write()),
            ("bias-scale", self.bias_scale.write()),
            ("input-shift", write_shift(self.input_shift)),
            ("product-shift", write_shift(self.product_shift)),
            ("output-shift", write_shift(self.output_shift)),
            ("activation-scale", self.activation_scale.map(Into::into)),
        ];
        entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    /// `None` if neither the weights' nor the bias's scale is set.
    fn resolve(&self, input_scale: f64, is_hidden: bool) -> Option<IntegerLayer> {
        let Self { input_shift, product_shift, output_shift, .. } = *self;
        let mut layer = IntegerLayer { input_shift, product_shift, output_shift, ..IntegerLayer::default() };
        let ratio = layer.compute_scale_ratio(input_scale);
        layer.weight_scale = self.weight_scale.or(self.bias_scale.map(|bias_scale| bias_scale / ratio))?;
        layer.bias_scale = self.bias_scale.unwrap_or(layer.weight_scale * ratio);
        let default_scale = if is_hidden { layer.compute_output_scale().round() as i32 } else { 0 };
        layer.activation_scale = self.activation_scale.unwrap_or(default_scale);
        Some(layer)
    }
}

impl IntegerHeadSettings {
    pub(super) fn from_layers(layers: &[IntegerLayer]) -> Self {
        let to_settings = |layer: &IntegerLayer| LayerSettings {
            weight_scale: Some(layer.weight_scale),
            bias_scale: Some(layer.bias_scale),
            input_shift: layer.input_shift,
            product_shift: layer.product_shift,
            output_shift: layer.output_shift,
            activation_scale: Some(layer.activation_scale).filter(|&scale| scale > 0),
        };
        Self(layers.iter().map(to_settings).collect())
    }

    /// Gives `architecture` this head. Each layer's scales depend on those before it.
    pub(super) fn apply(&self, architecture: &mut Architecture) -> Result<(), String> {
        for (index, settings) in self.0.iter().enumerate() {
            let layer = settings.resolve(architecture.get_input_scale(index), index + 1 < self.0.len());
            let layer =
                layer.ok_or_else(|| format!("fc{index} of integer-head needs a weight-scale or a bias-scale"))?;
            architecture.integer_head.push(layer);
        }
        Ok(())
    }
}

impl Value for IntegerHeadSettings {
    const KIND: SettingKind = SettingKind::Name;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        const EXPECTED: &str = "expected a table for each layer from fc0 on, like fc0 = { weight-scale = 64 }";
        let table = to_table(value).filter(|table| !table.is_empty()).ok_or(EXPECTED)?;
        let read_layer =
            |index| LayerSettings::read(table.get(&format!("fc{index}")).and_then(Toml::as_table).ok_or(EXPECTED)?);
        (0..table.len()).map(read_layer).collect::<Result<_, _>>().map(Self)
    }

    fn write(&self) -> Option<Toml> {
        let write_layer = |(index, layer): (usize, &LayerSettings)| (format!("fc{index}"), layer.write().into());
        Some(Toml::Table(self.0.iter().enumerate().map(write_layer).collect()))
    }
}
