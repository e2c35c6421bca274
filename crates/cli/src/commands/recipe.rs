//! `nnue-cli recipe`.

use std::io::{self, Write};

use serde_json::json;

use crate::failure;

/// The name and the text of each file in docs/recipes, sorted by name.
const RECIPES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/recipes.rs"));

/// List the built-in recipes, or print one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli recipe
  nnue-cli recipe 1-simple > simple.toml
  nnue-cli train games.binpack --config simple.toml")]
pub(crate) struct Args {
    /// A name from the list; its directory may be left out [default: print the list]
    name: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let text = match (args.name.as_deref().map(find_recipe).transpose()?, args.json) {
        (Some((_, text)), false) => text.to_owned(),
        (None, false) => format_list(),
        (Some((name, text)), true) => {
            let settings: toml::Table = text.parse()?;
            format!("{:#}\n", json!({"name": name, "summary": extract_summary(text), "recipe": settings}))
        }
        (None, true) => {
            let recipes = RECIPES.iter().map(|(name, text)| json!({"name": name, "summary": extract_summary(text)}));
            format!("{:#}\n", json!({"recipes": Vec::from_iter(recipes)}))
        }
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// The full name and the text.
fn find_recipe(name: &str) -> anyhow::Result<(&'static str, &'static str)> {
    let normalized = name.to_ascii_lowercase();
    let normalized = normalized.strip_suffix(".toml").unwrap_or(&normalized);
    let exact_match = RECIPES.iter().find(|(other, _)| *other == normalized);
    let file_name_match = RECIPES.iter().find(|(other, _)| other.rsplit('/').next() == Some(normalized));
    exact_match.or(file_name_match).copied().ok_or_else(|| {
        let names: Vec<_> = RECIPES.iter().map(|&(name, _)| name).collect();
        failure::usage(format!("there is no recipe `{name}`; expected one of {}", names.join(", ")))
    })
}

/// The first sentence of a recipe's leading comment.
fn extract_summary(text: &str) -> String {
    let comment_lines = text.lines().map_while(|line| line.strip_prefix("# "));
    let comment = comment_lines.collect::<Vec<_>>().join(" ");
    comment.split(". ").next().unwrap_or_default().trim_end_matches('.').to_owned()
}

fn format_list() -> String {
    let width = RECIPES.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    RECIPES.iter().map(|(name, text)| format!("{name:width$}  {}\n", extract_summary(text))).collect()
}
