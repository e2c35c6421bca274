//! Ranking the checkpoints of a run: each plays one opponent, from the same openings.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::checkpoints::list_checkpoints;
use super::flags::Side;
use super::player_config::{EvaluationSource, PlayerConfig};
use super::report::Report;
use super::runner::MatchRunner;
use crate::failure;
use crate::progress::print_diagnostic;

pub(super) struct Ranking {
    opponent: String,
    /// The best first. `None` is the opponent, if that is one of the checkpoints.
    rows: Vec<Option<Report>>,
    /// Whether a stop signal left games unplayed.
    pub(super) is_stopped: bool,
}

/// Without an `opponent`, the last checkpoint is taken.
pub(super) fn rank_checkpoints(
    runner: &mut MatchRunner,
    directory: &Path,
    opponent: Option<EvaluationSource>,
) -> Result<Ranking> {
    if runner.sprt.is_some() {
        return Err(failure::usage("--sprt compares two players, and cannot rank a directory"));
    }
    let mut candidates: Vec<_> = list_checkpoints(directory)?.into_iter().map(EvaluationSource::Path).collect();
    let mut rows = Vec::new();
    let opponent = match opponent {
        Some(opponent) => resolve_last_checkpoint(opponent)?,
        None if candidates.len() == 1 => {
            return Err(failure::usage(format_args!(
                "{} holds only one checkpoint; name an opponent for it, such as `default`",
                directory.display()
            )));
        }
        None => {
            rows.push(None);
            candidates.pop().expect("a directory without checkpoints is rejected")
        }
    };
    let (opponent, count) = (PlayerConfig::prepare(runner.args, Side::B, opponent)?, candidates.len());
    let mut is_stopped = false;
    for (index, checkpoint) in candidates.into_iter().enumerate() {
        let player = PlayerConfig::prepare(runner.args, Side::A, checkpoint);
        let report = match player.and_then(|player| runner.play(index, [&player, &opponent])) {
            Err(error) if index > 0 && failure::is_stopped(&error) => {
                is_stopped = true;
                break;
            }
            report => report?,
        };
        print_diagnostic(format_args!("{}/{count} {}: {}", index + 1, report.names[0], report.format_status()));
        is_stopped = report.is_stopped;
        rows.push(Some(report));
        if is_stopped {
            break;
        }
    }
    let get_elo = |row: &Option<Report>| row.as_ref().map_or(0.0, |report| report.estimate().elo);
    rows.sort_by(|a, b| get_elo(b).total_cmp(&get_elo(a)));
    let opponent = opponent.evaluation.to_string();
    Ok(Ranking { opponent, rows, is_stopped })
}

pub(super) fn resolve_last_checkpoint(evaluation: EvaluationSource) -> Result<EvaluationSource> {
    let last = evaluation.as_directory().map(list_checkpoints).transpose()?;
    Ok(last.and_then(|mut files| files.pop()).map_or(evaluation, EvaluationSource::Path))
}

impl Ranking {
    pub(super) fn to_json(&self) -> Value {
        let opponent_row = || json!({"a": self.opponent, "elo": 0.0, "games": 0, "wins": 0, "draws": 0, "losses": 0});
        let rows = self.rows.iter().map(|row| row.as_ref().map_or_else(opponent_row, Report::to_json));
        json!({"opponent": self.opponent, "ranking": rows.collect::<Value>(), "stopped": self.is_stopped})
    }
}

impl fmt::Display for Ranking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "against {}", self.opponent)?;
        let mut write_row = |rank: &str, elo: &str, [wins, draws, losses]: [String; 3], name: &str| {
            writeln!(f, "{rank:>4}  {elo:<26}{wins:>6}{draws:>7}{losses:>7}  {name}")
        };
        write_row("rank", "Elo", ["won", "drew", "lost"].map(String::from), "checkpoint")?;
        for (rank, row) in (1usize..).zip(&self.rows) {
            let rank = &rank.to_string();
            match row {
                Some(report) => write_row(
                    rank,
                    &report.format_elo(),
                    report.statistics.results.map(|n| n.to_string()),
                    &report.names[0],
                )?,
                None => write_row(rank, "0", Default::default(), &self.opponent)?,
            }
        }
        Ok(())
    }
}
