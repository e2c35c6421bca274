//! Running a match between two players.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use nnue_data::Outcome;
use nnue_games::{GameSettings, Pair, Player, Sprt, play_match};
use rayon::prelude::*;

use super::args::Args;
use super::flags::Side;
use super::openings::Openings;
use super::player_config::{EvaluationSource, PlayerConfig};
use super::report::Report;
use super::resume::Recorder;
use super::settings;
use crate::progress::{Progress, print_diagnostic};
use crate::{failure, stop};

const DEFAULT_GAMES: usize = 1000;
const DEFAULT_SPRT_GAMES: usize = 100_000;
/// The minimum number of engine failures before a match is aborted.
const MIN_FAILURES_TO_ABORT: u64 = 4;

/// The state that all matches of one command share.
pub(super) struct MatchRunner<'a> {
    pub(super) args: &'a Args,
    pub(super) sprt: Option<Sprt>,
    openings: Openings,
    pairs: usize,
    has_clock: bool,
    recorder: Recorder,
}

impl<'a> MatchRunner<'a> {
    pub(super) fn new(args: &'a Args, evaluations: [&EvaluationSource; 2]) -> Result<Self> {
        let sprt = args.sprt.to_sprt()?;
        let openings = Openings::load(&args.openings)?;
        let has_clock = [Side::A, Side::B].map(|side| args.limits.get_limits(side).1) != [None; 2];
        let default_pairs = sprt.map_or(DEFAULT_GAMES, |_| DEFAULT_SPRT_GAMES) / 2;
        let pairs = match args.games {
            Some(games) => games / 2,
            None if has_clock => default_pairs,
            None => default_pairs.min(openings.distinct_count()),
        };
        let inputs = settings::list_inputs(args, evaluations)?;
        let settings = settings::collect_settings(args, evaluations, &openings)?;
        Ok(Self {
            args,
            sprt,
            pairs,
            has_clock,
            recorder: Recorder::open(args, settings, &inputs, openings.variant)?,
            openings,
        })
    }

    /// Plays the remaining pairs of the match at `index`. The report has at least one pair.
    pub(super) fn play(&mut self, index: usize, players: [&PlayerConfig; 2]) -> Result<Report> {
        players[0].check_distinct_builds(players[1])?;
        let mut report = Report::new(players, self.sprt, self.recorder.get_statistics(index));
        let distinct_count = self.openings.distinct_count();
        let repetition_warning = (self.pairs > distinct_count && !self.has_clock).then(|| {
            format!(
                "the book has only {distinct_count} openings; without a clock their games will repeat, \
                 and the error will be too small"
            )
        });
        let warnings = players.map(|player| player.warning.clone());
        warnings.into_iter().chain([repetition_warning]).flatten().for_each(|text| report.warn(text));

        let is_complete = |pairs, report: &Report| report.statistics.pair_count() >= pairs || report.passed().is_some();
        if !is_complete(self.pairs, &report) {
            stop::defer_exit();
            let play_result = self.play_pairs(index, players, &mut report);
            let save_result = self.recorder.flush();
            if play_result.is_err() || save_result.is_err() {
                if report.game_count() > 0 {
                    print_diagnostic(format_args!("before the failure: {}", report.format_status()));
                }
                play_result.and(save_result)?;
            }
        }
        report.is_stopped = !is_complete(self.pairs, &report);
        if report.game_count() == 0 {
            return Err(failure::stopped("no pair of games had finished"));
        }
        if !report.is_stopped {
            check_failure_rate(&report, players, 1)?;
        }
        report.warn_about_anomalies();
        Ok(report)
    }

    /// Ends the command once its result is printed.
    pub(super) fn finish(self, is_stopped: bool) -> Result<()> {
        match (is_stopped, self.recorder.is_resumable()) {
            (false, _) => self.recorder.finish(),
            (true, true) => Err(failure::stopped("to continue the match, repeat the command with --resume")),
            (true, false) => Err(failure::stopped("the match is incomplete")),
        }
    }

    /// A stop signal ends this without an error.
    fn play_pairs(&mut self, index: usize, players: [&PlayerConfig; 2], report: &mut Report) -> Result<()> {
        let game_settings = GameSettings {
            adjudication: self.args.adjudication.to_rules(),
            time_margin: Duration::from_millis(self.args.limits.time_margin),
        };
        let workers = match self.start_workers(players) {
            Err(_) if stop::is_requested() => return Ok(()),
            workers => workers?,
        };
        let names = players.map(PlayerConfig::to_string);
        let pgn_names = PlayerConfig::format_pgn_names(players);
        let (variant, first_pair) = (self.openings.variant, report.statistics.pair_count());
        let progress = Progress::new("playing", "games", Some(2 * self.pairs as u64));
        progress.start_at(report.game_count());
        let openings = self.openings.iter().enumerate().take(self.pairs).skip(first_pair);
        let restart = |player_index: usize| players[player_index].start_engine(variant);
        let mut record_pair = |pair: Pair| {
            for (game_index, record) in pair.0.iter().enumerate() {
                if let Some(cause) = &record.failure {
                    let number = report.game_count() + game_index as u64 + 1;
                    let loser = &names[usize::from(pair.outcomes()[game_index] == Outcome::Win)];
                    progress.print_line(format_args!("{loser} loses game {number}: {cause}"));
                }
            }
            report.statistics.add(&pair);
            progress.set_message(report.format_status());
            progress.advance(2);
            self.recorder.add(index, &report.statistics, &pair, [&pgn_names[0], &pgn_names[1]])?;
            check_failure_rate(report, players, MIN_FAILURES_TO_ABORT)?;
            Ok(report.passed().is_some())
        };
        let end = play_match(workers, openings, &game_settings, &restart, |pair| match record_pair(pair) {
            Ok(false) => ControlFlow::Continue(()),
            result => ControlFlow::Break(result.map(drop)),
        });
        match end {
            Ok(end) => end.break_value().unwrap_or(Ok(())),
            Err(error) => {
                let context = format!("{} failed", names[error.player]);
                Err(anyhow!(error).context(context))
            }
        }
    }

    fn start_workers(&self, players: [&PlayerConfig; 2]) -> Result<Vec<[Player; 2]>> {
        let threads = players.map(|player| player.get_option_value("Threads")?.parse().ok());
        let threads = threads.into_iter().flatten().max().unwrap_or(NonZeroUsize::MIN);
        let count = match self.args.concurrency {
            Some(count) => count.into(),
            None => thread::available_parallelism()?.get() / threads,
        };
        let (variant, [a, b]) = (self.openings.variant, players);
        let workers = (0..count.clamp(1, self.pairs)).into_par_iter();
        workers.map(|_| Ok([a.start_player(variant)?, b.start_player(variant)?])).collect()
    }
}

/// Games that mostly end in engine failures measure no strength.
fn check_failure_rate(report: &Report, players: [&PlayerConfig; 2], min_count: u64) -> Result<()> {
    let games = report.game_count();
    let [a, b] = report.statistics.engine_failures.map(u64::from);
    ensure!(
        a + b < min_count || 2 * (a + b) <= games,
        "an engine crashed or stopped answering in most of {games} games: that of {} in {a}, and that of {} in {b}",
        players[0],
        players[1]
    );
    Ok(())
}
