//! Preparing a net for an engine, and verifying that the engine has loaded it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use nnue_check::{CheckedNet, explain_rejection};
use nnue_eval::Position;
use nnue_format::{AnyNetwork, Part, ReadError, ValuesMut};
use nnue_games::{BalancedOpenings, Variant};
use nnue_uci::{Engine, Error, ErrorKind, EvalUnits, Limits, NetSlot, Release, Search};

use super::args::Args;
use crate::engine_net;
use crate::nets::{self, LoadedNet};
use crate::temporary::TemporaryPath;

const PROBE_POSITION_COUNT: usize = 8;
const PROBE_BIAS_DELTA: i16 = 40;
const PROBE_LIMITS: Limits = Limits { depth: Some(3), nodes: None };

/// A file, and the option that takes it.
pub(super) struct PreparedNet {
    pub(super) option: String,
    pub(super) file: PathBuf,
    _directory: TemporaryPath,
}

/// The parsed content of a net file.
pub(super) enum NetContents {
    /// In the main slot, its output can be compared with what Stockfish prints.
    Parsed(Box<LoadedNet>, NetSlot),
    /// It may still be in the engine's own format.
    Unreadable(anyhow::Error),
}

impl PreparedNet {
    pub(super) fn prepare(path: &Path, args: &Args, engine: &Engine) -> Result<(Self, NetContents)> {
        let net = load_net(path, args)?;
        let directory = TemporaryPath::create_directory()?;
        let file = engine_net::prepare_file(path, net.as_ref().ok().and_then(LoadedNet::get_export), &directory)?;
        let mut slot = NetSlot::Main;
        let contents = match net {
            Ok(net) => {
                slot = engine_net::select_slot(&net.network.to_spec(), engine);
                NetContents::Parsed(Box::new(net), slot)
            }
            Err(error) => NetContents::Unreadable(error),
        };
        let option = args.players.net_option.as_deref().unwrap_or(slot.option_name());
        let net = Self { option: option.to_owned(), file, _directory: directory };
        Ok((net, contents))
    }
}

/// The inner error is that of a file that may be in the engine's own format.
pub(super) fn load_net(path: &Path, args: &Args) -> Result<Result<LoadedNet>> {
    match nets::load(path, &args.architecture) {
        Err(error) if !may_be_engine_format(&error) => Err(error),
        other => Ok(other),
    }
}

fn may_be_engine_format(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(nnue_train::Error::Net(error)) => !matches!(error.reason, ReadError::Description(_)),
        Some(nnue_train::Error::NoHeader(_)) => true,
        _ => false,
    }
}

/// Fails if the engine does not play the net.
///
/// `loaded` is the result of setting the options. `start_with` starts the same engine with another
/// net, or with none.
pub(super) fn verify_net_loaded(
    engine: &mut Engine,
    loaded: Result<(), Error>,
    contents: &NetContents,
    start_with: impl Fn(Option<&Path>) -> Result<Engine, Error>,
) -> Result<()> {
    let positions = generate_probe_positions();
    // Stockfish reports a load error only at the first search.
    let searches = match loaded.and_then(|()| search_all(engine, &positions)) {
        Err(error) if matches!(error.kind, ErrorKind::Exited { .. }) => {
            let message = engine.take_error_output().unwrap_or_else(|| error.to_string());
            bail!(format_rejection(engine, &message, contents));
        }
        other => other?,
    };
    let error_output = engine.take_error_output();
    if let NetContents::Parsed(net, NetSlot::Main) = contents
        && let Some(agrees) = matches_reference(engine, &net.network, &positions)?
    {
        ensure!(
            agrees,
            "{} does not evaluate as this net does; `nnue-cli check` tells why, and --no-check plays anyway",
            engine.name()
        );
        return Ok(());
    }
    if let Some(message) = error_output {
        bail!("{}; --no-check plays anyway", format_rejection(engine, &message, contents));
    }
    let search_with = |file: Option<&Path>| search_all(&mut start_with(file)?, &positions);
    // The positions are not ones that a small net decides. An engine that cannot search without a
    // net is using this one.
    if matches!(contents, NetContents::Parsed(_, NetSlot::Small))
        || !search_with(None).is_ok_and(|without_net| without_net == searches)
    {
        return Ok(());
    }
    // It may be the engine's built-in net, in which case a changed copy changes the searches.
    if let NetContents::Parsed(net, _) = contents {
        let directory = TemporaryPath::create_directory()?;
        let file = directory.path().join("changed.nnue");
        let mut changed = net.network.clone();
        changed.fill(Part::TransformerBias, |values| {
            if let ValuesMut::I16(biases) = values {
                biases.iter_mut().for_each(|bias| *bias = bias.saturating_add(PROBE_BIAS_DELTA));
            }
        });
        let mut bytes = Vec::new();
        changed.write(&mut bytes, net.encoding)?;
        fs::write(&file, bytes)?;
        if search_with(Some(&file)).is_ok_and(|with_changed_net| with_changed_net != searches) {
            return Ok(());
        }
    }
    bail!(
        "{} searches exactly as it does without this net, so it is not using it. If this is its \
         built-in net, name that `default`; --net-option names another option, and --no-check plays anyway",
        engine.name()
    )
}

/// Returns the error output of an engine that is given no net, about its default net or its options.
pub(super) fn read_error_output(engine: &mut Engine) -> Result<Option<String>> {
    match (search_all(engine, &generate_probe_positions()[..1]), engine.take_error_output()) {
        (Err(error), Some(message)) => bail!("{error}. It said: {message:?}"),
        (searched, message) => Ok(searched.and(Ok(message))?),
    }
}

fn generate_probe_positions() -> Vec<Position> {
    let openings = BalancedOpenings::new(Variant::Standard, 0).take(PROBE_POSITION_COUNT);
    openings.map(|opening| Position::from(&opening.board())).collect()
}

fn format_rejection(engine: &Engine, message: &str, contents: &NetContents) -> String {
    let cause = match contents {
        NetContents::Parsed(net, _) => explain_rejection(engine.name(), &net.network, net.get_header()),
        NetContents::Unreadable(error) => {
            format!("the engine refused the file, which we cannot read either: {error:#}")
        }
    };
    format!("{cause}. It said: {}", message.replace(char::is_control, " "))
}

fn search_all(engine: &mut Engine, positions: &[Position]) -> Result<Vec<Search>, Error> {
    // Searches on several threads differ whatever the net.
    if engine.has_option("Threads") {
        engine.set_option("Threads", "1")?;
    }
    engine.new_game()?;
    let search = |position| engine.search(&engine.format_fen(position), &[""; 0], PROBE_LIMITS);
    positions.iter().map(search).collect()
}

/// `None` unless the engine is a known release that prints its net's output.
fn matches_reference(engine: &mut Engine, net: &AnyNetwork, positions: &[Position]) -> Result<Option<bool>> {
    let Some(release) = Release::from_name(engine.name()) else {
        return Ok(None);
    };
    for (position, evaluation) in positions.iter().zip(CheckedNet::new(net)?.evaluate_all(positions)) {
        let printed = engine.evaluate(position)?;
        let Some(units @ (EvalUnits::Internal | EvalUnits::Nnue(_))) = printed.select_units(release.pawn) else {
            return Ok(None);
        };
        let expected = units.compute_expected(evaluation.value, position);
        if !units.read(&printed).is_some_and(|actual| units.is_within_rounding(expected, actual)) {
            return Ok(Some(false));
        }
    }
    Ok(Some(true))
}
