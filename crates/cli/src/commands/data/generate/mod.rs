//! `data generate`: training data from the games of an engine or a net against itself.

mod game_file;
mod openings;
mod players;
mod scores;

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};
use nnue_data::Format;
use nnue_games::play_in_order;
use nnue_selfplay::{GameConfig, Player, Statistics, play_game};
use serde_json::json;

use super::output_file::{describe_output, resolve_output_format};
use crate::adjudication_flags::AdjudicationFlags;
use crate::output::Output;
use crate::progress::{Progress, print_diagnostic};
use crate::{failure, stop};
use game_file::GameFile;

const DEFAULT_POSITIONS: u64 = 100_000;

/// Have a net or a UCI engine play itself, and save the scored positions.
///
/// A net needs no engine, and scores each position with its own evaluation. One --seed gives the same
/// file for any --concurrency, unless an engine searches differently each time. Games are saved as they
/// finish, so Ctrl-C keeps them.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  nnue-cli data generate games.binpack --net teacher.nnue --positions 1e7\n  nnue-cli data generate games.binpack --engine stockfish --depth 8 --positions 1e6"
)]
pub(super) struct Args {
    /// The file to write, compressed if it ends in .gz, .zst, .bz2 or .xz
    output: PathBuf,
    /// The output's format, as for `data convert` [default: by extension]
    #[arg(long, value_name = "FORMAT")]
    output_format: Option<Format>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Replace the output if it exists
    #[arg(long)]
    overwrite: bool,
    /// Stop after the game that brings the positions to this many [default: 100000]
    #[arg(long, value_name = "N")]
    positions: Option<NonZeroU64>,
    /// Stop after this many games instead
    #[arg(long, value_name = "N", conflicts_with = "positions")]
    games: Option<NonZeroU64>,
    /// Decides all that is random [default: a new one, which is printed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Games that are played at once [default: one per core]
    #[arg(long, value_name = "N", visible_alias = "threads")]
    concurrency: Option<NonZeroUsize>,

    #[command(flatten)]
    players: players::Args,
    #[command(flatten)]
    openings: openings::Args,
    #[command(flatten)]
    adjudication: AdjudicationFlags,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let name = args.output.display();
    let format = resolve_output_format(&args.output, args.output_format)?;
    let mut inputs = args.players.list_inputs();
    inputs.extend(args.openings.book.clone());
    let output = Output::reserve(&args.output, args.overwrite, inputs)?;
    let seed = args.seed.unwrap_or_else(generate_seed);
    let openings = args.openings.load_openings(seed)?;
    let concurrency = args.concurrency.map_or_else(thread::available_parallelism, Ok)?;
    let count = (concurrency.get() as u64).min(args.games.map_or(u64::MAX, NonZeroU64::get));
    let teacher = args.players.load_teacher()?;
    let players = args.players.start(teacher.as_ref(), count, &openings);
    stop::check()?;
    let players = players?;
    let config = GameConfig {
        openings,
        seed,
        piece_removal_percentage: args.players.get_thinned_percentage(args.openings.book.is_some()),
        adjudication: args.adjudication.to_rules(),
        interrupt: stop::get_flag(),
    };

    stop::defer_exit();
    let (mut file, mut statistics) = (GameFile::new(&output, format), Statistics::default());
    let play_result = record_games(args, players, &config, &mut statistics, &mut file);
    let is_stopped = play_result.is_err() && stop::is_requested();
    // A few seconds of games from a failing engine must not replace an existing file.
    let keeps_old_file = play_result.is_err() && !is_stopped && file.would_replace();
    let save_result = if keeps_old_file { Ok(()) } else { file.save() };
    for (loss, count) in file.losses().iter() {
        print_diagnostic(format!("in {format}, {count} positions {}", loss.description()));
    }
    let Statistics { games, positions, results: [black, draws, white], repeats, .. } = statistics;
    // Among many random openings, a few collisions are expected.
    if repeats * 100 > games {
        print_diagnostic(format_args!(
            "warning: {repeats} games repeat an earlier opening, and probably its moves; raise --random-plies or use a larger --book"
        ));
    }
    let summary = match file.saved_game_count() {
        0 => format!("{name} was not written"),
        count => format!("{count} whole games saved in {name}"),
    };
    save_result.with_context(|| summary.clone())?;
    if is_stopped {
        return Err(failure::stopped(summary));
    }
    play_result.context(summary)?;
    let positions = positions - file.losses().skipped_count();
    if args.json {
        let report = json!({
            "outputs": [describe_output(&args.output, format, positions, &file.losses())],
            "games": games,
            "results": {"white_wins": white, "draws": draws, "black_wins": black},
            "seed": seed,
        });
        return Ok(writeln!(io::stdout(), "{report:#}")?);
    }
    writeln!(
        io::stdout(),
        "wrote {positions} positions of {games} games to {name} (White won {white}, drew {draws}, lost {black})"
    )?;
    Ok(())
}

fn generate_seed() -> u64 {
    // The standard library takes each process's hash keys from the operating system.
    let seed = RandomState::new().hash_one(());
    print_diagnostic(format_args!("seed {seed}; pass it as --seed to repeat these games"));
    seed
}

/// Plays on a thread for each player, and adds the games to `file` in the order of their numbers.
///
/// After a player's error or a stop signal, the games that have finished are still added.
fn record_games(
    args: &Args,
    players: Vec<Box<dyn Player + '_>>,
    config: &GameConfig,
    statistics: &mut Statistics,
    file: &mut GameFile<'_>,
) -> Result<()> {
    let (unit, target_count) = match args.games {
        Some(games) => ("games", games.get()),
        None => ("positions", args.positions.map_or(DEFAULT_POSITIONS, NonZeroU64::get)),
    };
    let progress = Progress::new("playing", unit, Some(target_count));
    let (mut completed_count, mut first_error, has_failed) = (0, None, AtomicBool::new(false));
    let Ok(end) = play_in_order(
        players,
        // Every game has a position, so neither goal needs more games than this.
        (0..target_count).take_while(|_| !has_failed.load(Ordering::Relaxed)),
        |player, number, _| {
            let game = play_game(&mut **player, config, number);
            has_failed.fetch_or(game.is_err(), Ordering::Relaxed);
            Ok::<_, Infallible>(Some(game.map_err(add_flag_hint).with_context(|| format!("game {}", number + 1))))
        },
        |game| {
            let game = match game {
                Ok(game) => game,
                Err(error) => {
                    first_error.get_or_insert(error);
                    return ControlFlow::Continue(());
                }
            };
            statistics.add(&game);
            if let error @ Err(_) = file.add(&game.entries) {
                return ControlFlow::Break(error);
            }
            let increment = args.games.map_or(game.entries.len() as u64, |_| 1);
            progress.advance(increment);
            completed_count += increment;
            match completed_count >= target_count {
                true => ControlFlow::Break(Ok(())),
                false => ControlFlow::Continue(()),
            }
        },
    );
    first_error.map_or(end.break_value().unwrap_or(Ok(())), Err)
}

/// Names the flags that avoid `error`.
fn add_flag_hint(error: nnue_selfplay::Error) -> anyhow::Error {
    use nnue_selfplay::Error::{MissingScore, NoSuitableOpening};
    match error {
        MissingScore { .. } => anyhow::anyhow!("{error}; raise --nodes or --depth"),
        NoSuitableOpening { .. } => anyhow::anyhow!("{error}; raise --max-opening-score or change the book"),
        _ => error.into(),
    }
}
