//! `nnue-cli match`.

mod args;
mod checkpoints;
mod flags;
mod loading;
mod openings;
mod pgn_file;
mod player_config;
mod ranking;
mod report;
mod resume;
mod runner;
mod settings;
mod statistics;

use std::io::{self, Write};

use anyhow::Result;

use crate::failure::{self, Status};
pub(crate) use args::Args;
use flags::Side;
use player_config::{EvaluationSource, PlayerConfig};
use runner::MatchRunner;

pub(crate) fn run(args: &Args) -> Result<()> {
    let [a, b] = [&args.a, &args.b].map(|path| EvaluationSource::from_argument(path.as_deref()));
    let (a, b) = (a?, b?);
    let mut runner = MatchRunner::new(args, [&a, &b])?;
    let output = run_matches(&mut runner, a, b)?;
    let printed = match args.json {
        true => writeln!(io::stdout(), "{:#}", output.json),
        false => write!(io::stdout(), "{}", output.text),
    };
    // A closed stdout must not turn a stop or an SPRT result into success.
    match (runner.finish(output.is_stopped), output.sprt_result) {
        (Err(error), _) => Err(error),
        (_, Some(Some(false))) => Err(failure::with_status(Status::SprtFailed, "the SPRT failed")),
        (_, Some(None)) => {
            Err(failure::with_status(Status::SprtUndecided, "the games ran out before the SPRT had a verdict"))
        }
        _ => Ok(printed?),
    }
}

struct MatchOutput {
    text: String,
    json: serde_json::Value,
    is_stopped: bool,
    /// With --sprt, whether it passed, if it was decided.
    sprt_result: Option<Option<bool>>,
}

fn run_matches(runner: &mut MatchRunner, a: EvaluationSource, b: EvaluationSource) -> Result<MatchOutput> {
    let args = runner.args;
    if let Some(directory) = a.as_directory() {
        let ranking = ranking::rank_checkpoints(runner, directory, args.b.is_some().then_some(b))?;
        return Ok(MatchOutput {
            text: ranking.to_string(),
            json: ranking.to_json(),
            is_stopped: ranking.is_stopped,
            sprt_result: None,
        });
    }
    let a = PlayerConfig::prepare(args, Side::A, a)?;
    let b = PlayerConfig::prepare(args, Side::B, ranking::resolve_last_checkpoint(b)?)?;
    let report = runner.play(0, [&a, &b])?;
    Ok(MatchOutput {
        text: report.to_string(),
        json: report.to_json(),
        is_stopped: report.is_stopped,
        sprt_result: runner.sprt.map(|_| report.passed()),
    })
}
