//! One side of a match: an engine, its options and its net.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nnue_games::{Player, Variant};
use nnue_uci::{Engine, USE_NNUE_OPTION};

use super::args::Args;
use super::flags::Side;
use super::loading::{self, PreparedNet};
use crate::engine_build::BuiltEngine;
use crate::nets::{self, LoadedNet};
use crate::{failure, stop};

/// The evaluation function that an engine uses.
#[derive(Clone, PartialEq)]
pub(super) enum EvaluationSource {
    Default,
    Classical,
    Path(PathBuf),
}

impl EvaluationSource {
    /// A file that has the name of a keyword is written `./default`.
    pub(super) fn from_argument(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            return Ok(Self::Default);
        };
        Ok(match &*path.to_string_lossy().to_ascii_lowercase() {
            "default" => Self::Default,
            "classical" | "hce" => Self::Classical,
            _ => {
                path.metadata().with_context(|| {
                    let name = path.display();
                    format!("{name} is no net, checkpoint or run directory, nor `default` or `classical`")
                })?;
                Self::Path(path.to_owned())
            }
        })
    }

    pub(super) fn as_directory(&self) -> Option<&Path> {
        match self {
            Self::Path(path) if path.is_dir() => Some(path),
            _ => None,
        }
    }
}

impl fmt::Display for EvaluationSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Classical => f.write_str("classical"),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

pub(super) struct PlayerConfig<'a> {
    args: &'a Args,
    side: Side,
    pub(super) evaluation: EvaluationSource,
    net: Option<PreparedNet>,
    built_engine: Option<BuiltEngine>,
    /// The engine's UCI `id name`.
    pub(super) engine_name: String,
    /// A warning about its net.
    pub(super) warning: Option<String>,
}

impl<'a> PlayerConfig<'a> {
    /// Exports the net if necessary, and verifies that the engine uses it.
    pub(super) fn prepare(args: &'a Args, side: Side, evaluation: EvaluationSource) -> Result<Self> {
        let mut player =
            Self { args, side, evaluation, net: None, built_engine: None, engine_name: String::new(), warning: None };
        let result = player.build_engine().and_then(|()| player.verify_engine());
        // An engine error after a stop signal is not caused by the net.
        stop::check()?;
        result.with_context(|| player.format_error_context())?;
        Ok(player)
    }

    /// Applies `--build` to a net, unless this side has a program of its own.
    fn build_engine(&mut self) -> Result<()> {
        if let (Some(command), EvaluationSource::Path(path), None) =
            (&self.args.players.build, &self.evaluation, self.get_side_program())
        {
            let net = loading::load_net(path, self.args)?.ok();
            self.built_engine = Some(BuiltEngine::build(command, path, net.as_ref().and_then(LoadedNet::get_export))?);
        } else if self.args.engine.engine.is_none() && self.get_side_program().is_none() {
            return Err(failure::usage("--build needs a net; name one, or pass --engine for this player"));
        }
        Ok(())
    }

    /// Fails if `--build` made one executable of two different nets, as a stale build does.
    pub(super) fn check_distinct_builds(&self, other: &Self) -> Result<()> {
        let (Some(first), Some(second), false) = (&self.built_engine, &other.built_engine, self.args.players.no_check)
        else {
            return Ok(());
        };
        let is_equal = |a, b| anyhow::Ok(nets::compute_file_digest(a)? == nets::compute_file_digest(b)?);
        ensure!(
            !is_equal(&first.executable, &second.executable)? || is_equal(&first.net_file, &second.net_file)?,
            "--build made the same executable for {self} and {other}, so it ignores {{net}}; \
             make the command rebuild the file that embeds the net, or pass --no-check to play anyway"
        );
        Ok(())
    }

    fn verify_engine(&mut self) -> Result<()> {
        let mut engine = self.spawn_engine()?;
        self.engine_name = engine.name().replace(char::is_control, " ");
        let (EvaluationSource::Path(path), None) = (&self.evaluation, &self.built_engine) else {
            self.configure(&mut engine)?;
            if !self.args.players.no_check {
                let message = loading::read_error_output(&mut engine)?;
                self.warning = message.map(|message| format!("{self}: the engine said {message:?}"));
            }
            return Ok(());
        };
        let (net, contents) = PreparedNet::prepare(path, self.args, &engine)?;
        if self.get_option_value(&net.option).is_some() {
            return Err(failure::usage(format_args!(
                "the option {} would replace this net; name one or the other",
                net.option
            )));
        }
        self.net = Some(net);
        engine.take_error_output();
        let loaded = self.configure(&mut engine);
        if self.args.players.no_check {
            return Ok(loaded?);
        }
        let start_with = |file: Option<&Path>| {
            let mut engine = self.spawn_engine()?;
            self.set_side_options(&mut engine)?;
            if let Some((net, file)) = self.net.as_ref().zip(file) {
                self.set_net(&mut engine, &net.option, file)?;
            }
            Ok(engine)
        };
        loading::verify_net_loaded(&mut engine, loaded, &contents, start_with)
    }

    /// A new process with its options set.
    pub(super) fn start_engine(&self, variant: Variant) -> Result<Engine, nnue_uci::Error> {
        let mut engine = self.spawn_engine()?;
        self.configure(&mut engine)?;
        variant.configure_engine(&mut engine).map(|()| engine)
    }

    /// A new process that is ready to play.
    pub(super) fn start_player(&self, variant: Variant) -> Result<Player> {
        let engine = self.start_engine(variant).with_context(|| self.format_error_context())?;
        let (limits, time) = self.args.limits.get_limits(self.side);
        Ok(Player { engine, limits, time })
    }

    /// The value that the command line gives an option.
    pub(super) fn get_option_value(&self, option: &str) -> Option<&str> {
        let mut options = self.args.engine.option.iter().chain(self.side_options());
        let (_, value) = options.rfind(|(name, _)| name.eq_ignore_ascii_case(option))?;
        Some(value)
    }

    /// The engine, the options that are this side's alone, and the limits.
    pub(super) fn format_settings(&self) -> String {
        let mut parts = vec![self.engine_name.clone()];
        parts.extend(self.side_options().iter().map(|(name, value)| format!("{name}={value}")));
        parts.push(self.args.limits.describe(self.side));
        parts.join(", ")
    }

    /// The names in a PGN: the engine, with what distinguishes each side from the engine as it comes.
    pub(super) fn format_pgn_names(players: [&Self; 2]) -> [String; 2] {
        let names = players.map(|player| {
            let mut details = Vec::new();
            if player.args.players.engine_b.is_some() && players[0].engine_name == players[1].engine_name {
                let program = player.get_side_program().or(player.args.engine.engine.as_deref());
                details
                    .extend(program.filter(|_| player.built_engine.is_none()).map(|path| path.display().to_string()));
            }
            details.extend((player.evaluation != EvaluationSource::Default).then(|| player.evaluation.to_string()));
            details.extend(player.side_options().iter().map(|(name, value)| format!("{name}={value}")));
            match details.is_empty() {
                true => player.engine_name.clone(),
                false => format!("{} ({})", player.engine_name, details.join(", ")),
            }
        });
        if names[0] == names[1] { ["A", "B"].map(|side| format!("{} {side}", names[0])) } else { names }
    }

    fn format_error_context(&self) -> String {
        format!("{self} cannot play")
    }

    fn side_options(&self) -> &[(String, String)] {
        match self.side {
            Side::A => &self.args.players.option_a,
            Side::B => &self.args.players.option_b,
        }
    }

    fn get_side_program(&self) -> Option<&'a Path> {
        self.args.players.engine_b.as_deref().filter(|_| self.side == Side::B)
    }

    fn spawn_engine(&self) -> Result<Engine, nnue_uci::Error> {
        let Args { engine, players, .. } = self.args;
        match (self.get_side_program(), &self.built_engine) {
            (Some(program), _) => engine.start_program(program, &players.engine_arg_b),
            (None, Some(built)) => engine.start_program(&built.executable, &engine.engine_arg),
            (None, None) => engine.start(),
        }
    }

    fn set_side_options(&self, engine: &mut Engine) -> Result<(), nnue_uci::Error> {
        self.side_options().iter().try_for_each(|(name, value)| engine.set_option(name, value))
    }

    fn configure(&self, engine: &mut Engine) -> Result<(), nnue_uci::Error> {
        self.set_side_options(engine)?;
        if let Some(net) = &self.net {
            self.set_net(engine, &net.option, &net.file)?;
        } else if self.evaluation == EvaluationSource::Classical {
            engine.set_option(USE_NNUE_OPTION, "false")?;
        }
        Ok(())
    }

    fn set_net(&self, engine: &mut Engine, option: &str, file: &Path) -> Result<(), nnue_uci::Error> {
        engine.load_net(option, file, self.get_option_value(USE_NNUE_OPTION).is_none())
    }
}

/// Such as `A (new.nnue)`.
impl fmt::Display for PlayerConfig<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({})", self.side, self.evaluation)
    }
}
