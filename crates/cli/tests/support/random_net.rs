//! Random nets of any recipe.

use std::path::Path;

use nnue_format::{AnyNetwork, Part, ValuesMut};
use nnue_train::Recipe;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// Writes a net of the last stage of `recipe` to `path`, with its layout description.
///
/// The weights are uniform, and so small that most activations neither vanish nor saturate.
pub(crate) fn save_random_net(recipe: &str, path: &Path) {
    let stage = Recipe::default().with_toml(recipe, "".as_ref()).unwrap().last_stage().unwrap();
    let mut network = AnyNetwork::zeroed(stage.resolve_model(None).unwrap().architecture().clone()).unwrap();
    let (spec, mut rng) = (network.to_spec(), Xoshiro256PlusPlus::seed_from_u64(1));
    for tensor in &spec.tensors {
        let range = match tensor.part {
            Part::Table(_) => -0.1..0.1,
            Part::TransformerBias => 0.0..0.7,
            Part::LayerWeights(layer) => {
                let bound = (16.0 / spec.layers[layer].inputs as f64).sqrt().min(0.9);
                -bound..bound
            }
            Part::LayerBias(_) | Part::Psqt(_) => -0.3..0.5,
        };
        let mut sample = || rng.random_range(range.clone()) * tensor.stored_scale;
        network.fill(tensor.part, |values| match values {
            ValuesMut::I8(values) => values.fill_with(|| sample() as i8),
            ValuesMut::I16(values) => values.fill_with(|| sample() as i16),
            ValuesMut::I32(values) => values.fill_with(|| sample() as i32),
            ValuesMut::F32(values) => values.fill_with(|| sample() as f32),
        });
    }
    nnue_train::save_net(path, &network).unwrap();
    nnue_train::save_layout_description(&nnue_train::get_layout_description_path(path), &network).unwrap();
}
