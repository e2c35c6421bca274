//! Starting an engine with a net, and comparing its evaluations with the net's.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::Result;
use nnue_check::{CheckedNet, Comparison, Conventions};
use nnue_features::Position;
use nnue_uci::{BuildCommand, Engine, EvalOutput, EvalPattern};
use serde_json::json;

use super::comparison::report_comparison;
use super::report::Report;
use crate::engine_build::BuiltEngine;
use crate::engine_flags::EngineFlags;
use crate::engine_net;
use crate::nets::LoadedNet;
use crate::progress::Progress;
use crate::temporary::TemporaryPath;

/// Enough positions to tell two nets apart, also where only some reach the small one.
const FINGERPRINT_POSITION_COUNT: usize = 64;

#[derive(clap::Args)]
#[group(id = "checked-engine")]
#[command(mut_arg("engine", |arg| arg.required(false).required_unless_present("build")))]
pub(super) struct Args {
    #[command(flatten)]
    engine: EngineFlags,
    /// Compile the engine with this shell command, in which {net} is the net's file and {exe} the executable to write
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["engine", "embedded", "net_option"], help_heading = "Engine")]
    build: Option<BuildCommand>,
    /// The net is compiled into the engine, so do not load it
    #[arg(long, help_heading = "Engine")]
    embedded: bool,
    /// The option that takes the net's file [default: EvalFile, or EvalFileSmall for L1 128]
    #[arg(long, value_name = "NAME", conflicts_with = "embedded", help_heading = "Engine")]
    net_option: Option<String>,

    /// The command that makes the engine print its evaluation
    #[arg(long, value_name = "TEXT", default_value = "eval", help_heading = "Engine's output")]
    eval_command: String,
    /// The line with the evaluation, such as 'Static eval: {value}' [default: Stockfish's lines, or just an integer]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Engine's output")]
    eval_pattern: Option<EvalPattern>,
    /// The internal units that the engine prints as 1.00 [default: as in its Stockfish release; 1 with --eval-pattern]
    #[arg(long, value_name = "N", help_heading = "Engine's output")]
    pawn_value: Option<NonZeroU32>,
    /// The engine prints the value for White, not for the side to move
    #[arg(long, help_heading = "Engine's output")]
    white_pov: bool,
    /// The engine scales the value, as by material; fit that scaling, and compare within 1%
    #[arg(long, help_heading = "Engine's output")]
    fit_scaling: bool,
    /// The allowed difference in internal units [default: 0, or 1 for a net that computes in floats]
    #[arg(long, value_name = "N", help_heading = "Engine's output")]
    tolerance: Option<u16>,
}

enum QueryResult {
    Printed(Vec<EvalOutput>),
    /// Holds the engine's error message.
    Rejected(String),
}

impl Args {
    /// Returns the likely cause if the engine's evaluations differ from those of `net`, which was read from `path`.
    pub(super) fn check_engine(
        &self,
        path: &Path,
        loaded: &LoadedNet,
        net: &CheckedNet<'_>,
        positions: &[Position],
        report: &mut Report,
    ) -> Result<Option<String>> {
        let directory = TemporaryPath::create_directory()?;
        let built =
            self.build.as_ref().map(|command| BuiltEngine::build(command, path, loaded.get_export())).transpose()?;
        let (mut engine, file) = match &built {
            Some(built) => {
                (self.engine.start_program(&built.executable, &self.engine.engine_arg)?, built.net_file.clone())
            }
            None => (self.engine.start()?, engine_net::prepare_file(path, loaded.get_export(), &directory)?),
        };
        let (name, slot) = (engine.name().escape_debug().to_string(), engine_net::select_slot(net.spec(), &engine));
        let default_option =
            Some(slot.option_name()).filter(|option| !self.embedded && built.is_none() && engine.has_option(option));
        let option = self.net_option.as_deref().or(default_option);
        report.set_key("engine", json!({"name": engine.name(), "net_option": option}));
        match (option, &built) {
            (Some(option), _) => report.print_field("engine", format_args!("{name}, given the net as {option}")),
            (None, Some(_)) => report.print_field("engine", format_args!("{name}, built with the net")),
            (None, None) => report.print_field("engine", format_args!("{name}, with the net that it comes with")),
        }
        let printed = match self.query_evaluations(&mut engine, option.zip(Some(file.as_path())), positions)? {
            QueryResult::Printed(printed) => printed,
            QueryResult::Rejected(message) => {
                report.print_field("evaluations", format_args!("none; the engine said: {}", message.escape_debug()));
                return Ok(Some(nnue_check::explain_rejection(&name, &loaded.network, loaded.get_header())));
            }
        };
        drop(engine);
        let expected = net.evaluate_all(positions);
        let comparison =
            Comparison::new(&name, self.to_conventions(), (net.spec(), slot), positions, &printed, &expected)?;
        let result = comparison.compare(&expected);
        report_comparison(&comparison, &result, report)?;
        if result.mismatch_count() == 0 {
            return Ok(None);
        }
        let cause = match (nnue_check::diagnose(net, &file, &comparison, &result), option) {
            (Some(cause), _) => cause,
            (None, Some(option)) if self.is_default_output(&printed, positions) => format!(
                "the engine kept its default net: it prints the same without {option}. It did not say why; \
                 it may be unable to read the file, or take nets only when it is compiled (see --build)"
            ),
            (None, None) if built.is_none() => "the engine's own net is not this one, or it has several mistakes; \
                build the engine with this net, as --build does"
                .to_owned(),
            (None, _) => format!(
                "the engine's evaluations are not this net's, so its features, activations or scales may differ: {}",
                nnue_check::describe_compatible_releases(&name, &loaded.network)
            ),
        };
        Ok(Some(cause))
    }

    fn to_conventions(&self) -> Conventions {
        Conventions {
            pawn_value: self.pawn_value,
            is_white_pov: self.white_pov,
            fits_scaling: self.fit_scaling,
            tolerance: self.tolerance,
        }
    }

    /// `net` is the option that takes a net, and the file.
    fn query_evaluations(
        &self,
        engine: &mut Engine,
        net: Option<(&str, &Path)>,
        positions: &[Position],
    ) -> Result<QueryResult> {
        engine.set_eval_format(&self.eval_command, self.eval_pattern.clone());
        if let Some(message) = engine.probe_net(net, &positions[0])? {
            return Ok(QueryResult::Rejected(message));
        }
        let progress = Progress::new("asking the engine", "positions", Some(positions.len() as u64));
        let evaluate = |position| engine.evaluate(position).inspect(|_| progress.advance(1));
        Ok(QueryResult::Printed(positions.iter().map(evaluate).collect::<Result<_, _>>()?))
    }

    /// Whether the engine prints the same for the first positions when it is given no net.
    fn is_default_output(&self, printed: &[EvalOutput], positions: &[Position]) -> bool {
        let positions = &positions[..positions.len().min(FINGERPRINT_POSITION_COUNT)];
        let result = self.engine.start().map(|mut engine| self.query_evaluations(&mut engine, None, positions));
        matches!(result, Ok(Ok(QueryResult::Printed(default))) if printed.starts_with(&default))
    }
}
