//! Scales at which ordinary values would overflow the engine's integers.

use nnue_format::NetworkSpec;
use nnue_format::spec::SkipConnection;

/// At these scales an ordinary value overflows the engine's integers.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{tensor} cannot fit: a value of 1.0 becomes {scaled_one}, and the maximum is {max_value}; lower {scales}")]
pub struct ScaleError {
    tensor: &'static str,
    scaled_one: i64,
    max_value: i64,
    scales: &'static str,
}

/// Checks that a value of 1.0 fits every integer type that the engine computes in.
///
/// # Errors
///
/// Returns an error that names the tensor which overflows and the scales to lower.
pub fn check_scales(spec: &NetworkSpec) -> Result<(), ScaleError> {
    let check_fits = |tensor, scaled_one: i64, max_value: i64, scales| {
        let error = ScaleError { tensor, scaled_one, max_value, scales };
        if scaled_one <= max_value { Ok(()) } else { Err(error) }
    };
    let [_, accumulator] = spec.transformer.accumulation.limits();
    check_fits(
        "the transformer's weights and bias",
        spec.transformer.scale.into(),
        accumulator.into(),
        "the transformer's scale",
    )?;
    match spec.output.skip {
        SkipConnection::None | SkipConnection::Difference => Ok(()),
        SkipConnection::Neuron => check_fits(
            "the skip neuron of fc0",
            spec.layers[0].bias_scale as i64 * i64::from(spec.output.raw_scale),
            i32::MAX.into(),
            "the scale of fc0, of the activations or of the output",
        ),
    }
}

#[cfg(test)]
mod tests {
    use nnue_format::Preset;

    use super::*;

    #[test]
    fn accepts_presets_and_rejects_overflowing_scales() {
        for preset in Preset::ALL {
            assert_eq!(check_scales(&preset.architecture().to_spec()), Ok(()));
        }
        let mut doubled = Preset::Small.architecture();
        doubled.scales.transformer = 20_000;
        assert_eq!(check_scales(&doubled.to_spec()).unwrap_err().max_value, 16_383);
        let mut skip_head = Preset::Small.architecture();
        skip_head.scales.fc0_weight = 4096;
        assert!(check_scales(&skip_head.to_spec()).unwrap_err().tensor.contains("fc0"));
    }
}
