//! The report of `validate --json`.

use std::collections::BTreeMap;
use std::path::Path;

use nnue_train::{LossEstimate, NetLosses, WorstPosition};
use serde_json::{Value, json};

use super::Report;
use crate::commands::data::output_file::describe_output;

pub(super) fn to_json(report: &Report<'_>) -> Value {
    let (comparison, file_names) = (&report.comparison, report.list_file_names());
    let nets = report.net_paths.iter().zip(&comparison.nets).map(|(path, net)| describe_net(path, net, &file_names));
    let worst = comparison.worst.iter().map(|position| describe_position(position, &file_names));
    let outputs =
        report.output.map(|file| describe_output(file.path(), file.format, file.position_count, &file.losses));
    json!({
        "nets": Value::from_iter(nets),
        "games": comparison.game_count,
        "overlap": comparison.overlap_count,
        "filters": {"positions": comparison.filter_counts.seen(), "kept": comparison.filter_counts.kept()},
        "recipe": report.recipe_path.map(Path::to_string_lossy),
        "lambda": report.set.recipe().stage().lambda.lambda,
        "teacher": report.get_teacher_path().map(Path::to_string_lossy),
        "worst": Value::from_iter(worst),
        "outputs": Value::from_iter(outputs),
    })
}

fn describe_net(path: &Path, net: &NetLosses, file_names: &[&str]) -> Value {
    let mut description = json!(net.total);
    description["path"] = path.to_string_lossy().into();
    description["scale"] = json!(net.scale);
    description["by_piece_count"] = describe_groups(&net.by_piece_count, "pieces", Value::from);
    description["by_stack"] = describe_groups(&net.by_stack, "stack", Value::from);
    description["by_file"] = describe_groups(&net.by_file, "file", |index| file_names[index].into());
    description
}

/// Each group's estimate, with its name under `key`.
fn describe_groups(groups: &BTreeMap<usize, LossEstimate>, key: &str, get_name: impl Fn(usize) -> Value) -> Value {
    let describe_group = |(&index, estimate)| {
        let mut description = json!(estimate);
        description[key] = get_name(index);
        description
    };
    groups.iter().map(describe_group).collect()
}

fn describe_position(position: &WorstPosition, file_names: &[&str]) -> Value {
    let entry = &position.entry;
    json!({
        "fen": entry.position.to_string(),
        "score": entry.score,
        "result": entry.has_result().then(|| entry.result.points()),
        "loss": position.loss,
        "evaluations": position.evaluations,
        "file": file_names[position.file_index],
    })
}
