//! The nets that `bench` times.

use std::path::Path;

use nnue_format::Preset;
use nnue_train::{Recipe, Stage};

use crate::{failure, recipe_file};

/// Stockfish's nets are trained with this batch size on GPUs.
const STOCKFISH_GPU_BATCH_SIZE: u64 = 131_072;

pub(super) const STANDARD_NETS: [&str; 6] =
    ["768x128", "768x1024", "768x10-multi-layer", "sfnnv5", "sfnnv16", "sfnnv20"];

/// (768 in 10 king buckets -> 1024)x2 -> 16 -> 32 -> 1, with 8 output buckets.
const MULTI_LAYER: &str = r#"
inputs = "768"
king-buckets = [0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 6, 6, 7, 7, 7, 7, 8, 8, 8, 8, 8, 8, 8, 8, 9, 9, 9, 9, 9, 9, 9, 9]
l1 = 1024
activation = "pairwise"
ft-shift = 9
l2 = 16
l3 = 32
hidden-activation = "screlu"
output-buckets = 8
"#;

/// The first stage of the recipe that `name` stands for.
pub(super) fn load_recipe(name: &str, is_gpu: bool) -> anyhow::Result<Recipe> {
    let width = name.strip_prefix("768x").and_then(|width| width.parse::<u32>().ok());
    let text = match (width, name.parse::<Preset>()) {
        (Some(width), _) => format!("inputs = '768'\nl1 = {width}"),
        (_, Ok(preset)) if is_gpu => {
            format!("arch = '{preset}'\nbatch-size = {STOCKFISH_GPU_BATCH_SIZE}")
        }
        (_, Ok(preset)) => format!("arch = '{preset}'\nbatch-size = {}", Stage::default().data.batch_size),
        _ if name == "768x10-multi-layer" => MULTI_LAYER.to_owned(),
        _ if Path::new(name).is_file() => {
            let mut recipe = recipe_file::load_with_base(Recipe::default(), name.as_ref())?;
            recipe.stages.truncate(1);
            return Ok(recipe);
        }
        _ => {
            return Err(failure::usage(format!(
                "`{name}` is neither a recipe file, a Stockfish architecture such as sfnnv9, \
                 768xWIDTH nor 768x10-multi-layer"
            )));
        }
    };
    Recipe::default().with_toml(&text, Path::new("")).map_err(failure::usage)
}
