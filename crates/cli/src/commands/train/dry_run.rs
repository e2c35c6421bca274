//! The report of `train --dry-run`.

use std::io::{self, Write};

use anyhow::Result;
use indicatif::HumanCount;
use nnue_train::{MemoryEstimate, Recipe, SourcePreview, StagePreview};
use serde_json::{Value, json};

use super::report::{compute_pass_rate, format_pass_count};
use crate::field::{escape_control_characters, format_field};

/// As text, the stages follow the recipe as comments, so that the whole is a recipe file.
pub(super) fn print_report(recipe: &Recipe, stages: &[StagePreview<'_>], is_json: bool) -> Result<()> {
    let mut text = recipe.to_toml();
    if is_json {
        let stages: Vec<_> = stages.iter().map(describe_stage).collect();
        text = format!("{:#}\n", json!({"recipe": text.parse::<toml::Table>()?, "stages": stages}));
    } else {
        for stage in stages {
            text.push('\n');
            text.extend(format_stage(stage).lines().map(|line| format!("# {line}\n")));
        }
    }
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn describe_stage(stage: &StagePreview<'_>) -> Value {
    let describe_file = |source: &SourcePreview<'_>| {
        json!({
            "path": source.report.file.name,
            "share": source.report.survey.batch_fraction,
            "pass_rate": compute_pass_rate(&source.report),
            "kept_positions": source.report.survey.kept_entry_count.round() as u64,
            "passes": source.passes,
        })
    };
    json!({
        "stage": stage.stage,
        "architecture": stage.model.to_string(),
        "device": stage.device,
        "steps": stage.steps,
        "positions": stage.positions,
        "memory": stage.memory,
        "files": Vec::from_iter(stage.sources.iter().map(describe_file)),
    })
}

fn format_stage(stage: &StagePreview<'_>) -> String {
    let MemoryEstimate { host_bytes, state_bytes, scratch_bytes, data_bytes, min_gpu_bytes } = stage.memory;
    let [host, state, scratch, data] = [host_bytes, state_bytes, scratch_bytes, data_bytes].map(format_bytes);
    let [steps, positions] = [stage.steps, stage.positions].map(HumanCount);
    let mut text = format_field(&format!("stage {}", stage.stage), stage.model)
        + &format_field("device", &stage.device)
        + &format_field("length", format_args!("{steps} steps, {positions} positions"))
        + &format_field(
            "memory",
            format_args!("about {host}: {state} for weights and optimizer, {scratch} scratch, {data} for data"),
        );
    if let Some(bytes) = min_gpu_bytes {
        text += &format_field("GPU memory", format_args!("at least {}", format_bytes(bytes)));
    }
    if !stage.sources.is_empty() {
        text += &format_field("data", " share  pass rate     passes  file");
    }
    for source in &stage.sources {
        let fractions = [source.report.survey.batch_fraction, compute_pass_rate(&source.report)];
        let [share, pass_rate] = fractions.map(|fraction| 100.0 * fraction);
        let (passes, name) = (format_pass_count(source.passes), escape_control_characters(source.report.file.name));
        text += &format_field("", format_args!("{share:5.1}%  {pass_rate:8.1}%  {passes:>9}  {name}"));
    }
    text
}

fn format_bytes(bytes: usize) -> String {
    match bytes {
        ..1_000_000_000 => format!("{} MB", bytes.div_ceil(1_000_000)),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}
