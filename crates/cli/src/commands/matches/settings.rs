//! Everything that decides the games of a match, which a resumed match must share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::args::Args;
use super::checkpoints;
use super::flags::Side;
use super::openings::Openings;
use super::player_config::EvaluationSource;
use crate::nets;

/// Values by the names that messages use. The number of games, the concurrency and the timeout are
/// left out, since they may change.
pub(super) type Settings = BTreeMap<String, String>;

pub(super) fn collect_settings(args: &Args, [a, b]: [&EvaluationSource; 2], openings: &Openings) -> Result<Settings> {
    let Args { engine, players, limits, .. } = args;
    let engine_a = engine.engine.as_deref().map(describe_file).transpose()?;
    let engine_b = players.engine_b.as_deref().map(describe_file).transpose()?;
    let config = args.architecture.config.as_deref().map(describe_file).transpose()?;
    let arch = args.architecture.arch.as_ref().map(|arch| arch.notation());
    let settings = [
        ("A", describe_evaluation(a)?),
        ("B", describe_evaluation(b)?),
        ("--arch", arch.unwrap_or_default()),
        ("--config", config.unwrap_or_default()),
        ("--engine", engine_a.unwrap_or_default()),
        ("--engine-arg", format!("{:?}", engine.engine_arg)),
        ("--engine-b", engine_b.unwrap_or_default()),
        ("--engine-arg-b", format!("{:?}", players.engine_arg_b)),
        ("--option", format!("{:?}", engine.option)),
        ("--option-a", format!("{:?}", players.option_a)),
        ("--option-b", format!("{:?}", players.option_b)),
        ("--net-option", players.net_option.clone().unwrap_or_default()),
        ("A's limits", limits.describe(Side::A)),
        ("B's limits", limits.describe(Side::B)),
        ("--time-margin", limits.time_margin.to_string()),
        ("--seed", args.openings.seed.to_string()),
        ("--book", openings.compute_digest().unwrap_or_default()),
        ("--chess960", format!("{:?}", openings.variant)),
        ("--sprt", format!("{:?}", args.sprt.to_sprt()?)),
        ("adjudication", format!("{:?}", args.adjudication.to_rules())),
    ];
    let build = players.build.as_ref().map(|command| ("--build", command.to_string()));
    Ok(settings.into_iter().chain(build).map(|(name, value)| (name.to_owned(), value)).collect())
}

/// Every file that the match reads, as far as the command line shows it.
pub(super) fn list_inputs(args: &Args, evaluations: [&EvaluationSource; 2]) -> Result<Vec<PathBuf>> {
    let Args { engine, players, .. } = args;
    let mut inputs = Vec::from_iter(engine.engine.clone());
    inputs.extend(players.engine_b.iter().chain(&args.openings.book).cloned());
    inputs.extend(engine.engine_arg.iter().chain(&players.engine_arg_b).map(PathBuf::from));
    let options = engine.option.iter().chain(&players.option_a).chain(&players.option_b);
    inputs.extend(options.map(|(_, value)| PathBuf::from(value)));
    for evaluation in evaluations {
        for net in list_nets(evaluation)? {
            inputs.extend(args.architecture.list_inputs(&net));
        }
    }
    Ok(inputs)
}

fn list_nets(evaluation: &EvaluationSource) -> Result<Vec<PathBuf>> {
    match evaluation {
        EvaluationSource::Path(path) if path.is_dir() => checkpoints::list_checkpoints(path),
        EvaluationSource::Path(path) => Ok(vec![path.clone()]),
        EvaluationSource::Default | EvaluationSource::Classical => Ok(Vec::new()),
    }
}

fn describe_evaluation(evaluation: &EvaluationSource) -> Result<String> {
    let EvaluationSource::Path(path) = evaluation else {
        return Ok(evaluation.to_string());
    };
    if !path.is_dir() {
        return describe_file(path);
    }
    // The checkpoints of a run can be too large to hash.
    let describe = |net: &PathBuf| {
        let metadata = net.metadata()?;
        let modified = metadata.modified()?.duration_since(std::time::UNIX_EPOCH);
        let seconds = modified.unwrap_or_default().as_secs_f64();
        Ok(format!("{} ({} bytes, modified at {seconds})", net.display(), metadata.len()))
    };
    let nets: Result<Vec<_>> = list_nets(evaluation)?.iter().map(describe).collect();
    Ok(nets?.join(", "))
}

/// The path, and the content's digest unless it is a pipe or a program on the `PATH`.
fn describe_file(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    if !path.is_file() {
        return Ok(name);
    }
    let digest = nets::compute_file_digest(path).with_context(|| name.clone())?;
    Ok(format!("{name} (SHA-256 {})", &digest[..12]))
}
