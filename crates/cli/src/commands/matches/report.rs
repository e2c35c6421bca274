//! The result of a match, as text and as JSON.

use std::fmt;

use nnue_games::{EloModel, Estimate, Sprt};
use serde_json::{Value, json};

use super::player_config::PlayerConfig;
use super::statistics::MatchStatistics;
use crate::progress::print_diagnostic;

/// All results are A's.
pub(super) struct Report {
    /// What A and B evaluate with.
    pub(super) names: [String; 2],
    settings: [String; 2],
    sprt: Option<Sprt>,
    pub(super) statistics: MatchStatistics,
    /// Whether a stop signal left games unplayed.
    pub(super) is_stopped: bool,
    warnings: Vec<String>,
}

impl Report {
    pub(super) fn new(players: [&PlayerConfig; 2], sprt: Option<Sprt>, statistics: MatchStatistics) -> Self {
        Self {
            names: players.map(|player| player.evaluation.to_string()),
            settings: players.map(PlayerConfig::format_settings),
            sprt,
            statistics,
            is_stopped: false,
            warnings: Vec::new(),
        }
    }

    /// Prints a warning now, and keeps it for the JSON.
    pub(super) fn warn(&mut self, text: String) {
        print_diagnostic(format_args!("warning: {text}"));
        self.warnings.push(text);
    }

    /// Warns about identical players, time losses and engine failures.
    pub(super) fn warn_about_anomalies(&mut self) {
        if !self.statistics.players_differ {
            self.warn("A and B gave the same moves and scores in every pair: they are one player".to_owned());
        }
        let [a, b] = self.statistics.time_losses;
        if a > 0 || b > 0 {
            self.warn(format!("A lost {a} games on time, and B {b}; lower --concurrency or raise --time-margin"));
        }
        let [a, b] = self.statistics.engine_failures;
        if a > 0 || b > 0 {
            self.warn(format!("A lost {a} games because its engine crashed or stopped answering, and B {b}"));
        }
    }

    pub(super) fn game_count(&self) -> u64 {
        2 * self.statistics.pentanomial().pairs()
    }

    /// `None` without a test, or while it is undecided.
    pub(super) fn passed(&self) -> Option<bool> {
        self.sprt?.passed(&self.statistics.pentanomial())
    }

    pub(super) fn estimate(&self) -> Estimate {
        self.statistics.pentanomial().estimate().expect("a pair has been played")
    }

    /// Such as `+12.5 +/- 9.1`.
    pub(super) fn format_elo(&self) -> String {
        let estimate = self.estimate();
        let precision = match estimate.interval {
            _ if estimate.error().is_finite() => {
                format!("+/- {:.1}", estimate.error())
            }
            [low, _] if low.is_finite() => format!("(at least {low:+.1})"),
            [_, high] if high.is_finite() => format!("(at most {high:+.1})"),
            _ => "(too few games for an error)".to_owned(),
        };
        format!("{:+.1} {precision}", estimate.elo)
    }

    /// The state of the match in one line.
    pub(super) fn format_status(&self) -> String {
        let [wins, draws, losses] = self.statistics.results;
        let llr = self.sprt.map(|sprt| format!(", LLR {:.2}", sprt.llr(&self.statistics.pentanomial())));
        format!("+{wins} ={draws} -{losses}, Elo {}{}", self.format_elo(), llr.unwrap_or_default())
    }

    fn format_sprt_result(&self) -> &'static str {
        match self.passed() {
            Some(true) => "passed",
            Some(false) => "failed",
            None => "undecided",
        }
    }

    /// An infinite number becomes `null`.
    pub(super) fn to_json(&self) -> Value {
        let (estimate, [wins, draws, losses]) = (self.estimate(), self.statistics.results);
        let (normalized, normalized_error) = estimate.normalized.unzip();
        let sprt = self.sprt.map(|sprt| {
            json!({
                "result": self.format_sprt_result(),
                "llr": sprt.llr(&self.statistics.pentanomial()),
                "llr_bounds": sprt.thresholds(),
                "elo_bounds": sprt.bounds(),
                "model": get_model_name(&sprt),
            })
        });
        json!({
            "a": self.names[0],
            "b": self.names[1],
            "settings": self.settings,
            "games": self.game_count(),
            "wins": wins,
            "draws": draws,
            "losses": losses,
            "pentanomial": self.statistics.pentanomial().0,
            "score": estimate.score,
            "elo": estimate.elo,
            "elo_error": estimate.error(),
            "elo_interval": estimate.interval,
            "normalized_elo": normalized,
            "normalized_elo_error": normalized_error,
            "los": estimate.los,
            "sprt": sprt,
            "endings": self.statistics.endings,
            "time_losses": self.statistics.time_losses,
            "engine_failures": self.statistics.engine_failures,
            "stopped": self.is_stopped,
            "warnings": self.warnings,
        })
    }
}

fn get_model_name(sprt: &Sprt) -> &'static str {
    match sprt.model() {
        EloModel::Normalized => "normalized",
        EloModel::Logistic => "logistic",
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (estimate, [wins, draws, losses]) = (self.estimate(), self.statistics.results);
        let mut write_field = |label: &str, text: String| writeln!(f, "{label:<9}{text}");
        write_field("A", format!("{} ({})", self.names[0], self.settings[0]))?;
        write_field("B", format!("{} ({})", self.names[1], self.settings[1]))?;
        let (games, percent) = (self.game_count(), 100.0 * estimate.score);
        write_field("games", format!("{games}: A won {wins}, drew {draws}, lost {losses} ({percent:.1}%)"))?;
        write_field("pairs", format!("{:?} with 0 to 2 points", self.statistics.pentanomial().0))?;
        let endings = self.statistics.endings.iter().map(|(ending, count)| format!("{count} {ending}"));
        write_field("endings", endings.collect::<Vec<_>>().join(", "))?;
        write_field("Elo", self.format_elo())?;
        if let Some((elo, error)) = estimate.normalized {
            write_field("nElo", format!("{elo:+.1} +/- {error:.1}"))?;
        }
        write_field("LOS", format!("{:.1}%", 100.0 * estimate.los))?;
        if let Some(sprt) = &self.sprt {
            let ([fail, pass], [elo0, elo1]) = (sprt.thresholds(), sprt.bounds());
            let (result, llr, model) =
                (self.format_sprt_result(), sprt.llr(&self.statistics.pentanomial()), get_model_name(sprt));
            write_field(
                "SPRT",
                format!("{result}: LLR {llr:.2} ({fail:.2}, {pass:.2}) for {model} Elo [{elo0}, {elo1}]"),
            )?;
        }
        Ok(())
    }
}
