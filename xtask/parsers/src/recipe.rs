//! Recipes, and with them the notations of architectures and features.

use nnue_train::Recipe;

use crate::{CheckResult, Target};

/// A recipe that is read round-trips through TOML, and gives a model or an error.
pub const RECIPE: Target = Target {
    name: "recipe",
    check,
    seeds,
    words: "\n [[stage]]\n [tensors]\n \" [ ] { } , = + ^ true no- l1 l2 l3 qa qb lr wdl lambda \
            ft-shift padding weight-clip psqt-buckets nnue2score max-time threads relu pairwise \
            sfnnv1 sfnnv16 HalfKP PP_3Wide fc0 fc2 bias i8 f32 per-bucket",
};

fn parse(text: &str) -> Result<Recipe, nnue_train::RecipeError> {
    Recipe::default().with_toml(text, "".as_ref())
}

fn check(input: &[u8]) -> CheckResult {
    let recipe = parse(str::from_utf8(input)?)?;
    let written = recipe.to_toml();
    assert_eq!(parse(&written).unwrap().stages, recipe.stages);
    recipe.last_stage()?.resolve_model(None)?;
    Ok(())
}

fn seeds() -> Vec<Vec<u8>> {
    let without_comments = |text: &str| {
        let lines = text.split_inclusive('\n');
        lines.filter(|line| !line.starts_with('#')).collect()
    };
    let stages = "max-time = '00:01:00:00'\narch = 'sfnnv16,l1=16,features=PP_3Wide,fc2=64'\n\
                  [[stage]]\nlr = 0.5\n[[stage]]\nstart_from = 'checkpoint'\nnnue2score = 400\n";
    let tensors = "inputs = '768+PP_3Wide'\nweight-clip = 1.5\npadding = 1\n\
                   tensors.fc0.weight = { type = 'i8', scale = 32, transpose = true }\n";
    let texts: [String; 6] = [
        without_comments(include_str!("../../../docs/recipes/1-simple.toml")),
        without_comments(include_str!("../../../docs/recipes/4-multi-layer.toml")),
        Recipe::quick_start().to_toml(),
        "features = 'PP_3Wide+HalfKAv2_hm^'\nl1 = 8\nno-filters = true\n".to_owned(),
        stages.to_owned(),
        tensors.to_owned(),
    ];
    texts.map(Vec::from).into()
}
