//! The flags that end a game by its scores.

use nnue_games::Adjudication;

#[derive(clap::Args)]
#[command(next_help_heading = "Adjudication")]
pub(crate) struct AdjudicationFlags {
    /// A side wins when it leads by this much for --win-plies
    #[arg(long, value_name = "CENTIPAWNS", default_value_t = Adjudication::DEFAULT.win_score)]
    win_score: u32,
    /// Plies in a row that decide a win; 0 plays on to mate
    #[arg(long, value_name = "N", default_value_t = Adjudication::DEFAULT.win_plies)]
    win_plies: u32,
    /// A game is drawn when neither side leads by more than this for --draw-plies
    #[arg(long, value_name = "CENTIPAWNS", default_value_t = Adjudication::DEFAULT.draw_score)]
    draw_score: u32,
    /// Plies in a row that decide a draw; 0 plays on
    #[arg(long, value_name = "N", default_value_t = Adjudication::DEFAULT.draw_plies)]
    draw_plies: u32,
    /// Plies after the opening before scores can decide a draw
    #[arg(long, value_name = "N", default_value_t = Adjudication::DEFAULT.draw_after)]
    draw_after: u32,
    /// A game is drawn this many plies after the opening
    #[arg(long, value_name = "N", default_value_t = Adjudication::DEFAULT.max_plies, value_parser = clap::value_parser!(u32).range(1..=8000))]
    max_plies: u32,
}

impl AdjudicationFlags {
    pub(crate) fn to_rules(&self) -> Adjudication {
        Adjudication {
            win_score: self.win_score,
            win_plies: self.win_plies,
            draw_score: self.draw_score,
            draw_plies: self.draw_plies,
            draw_after: self.draw_after,
            max_plies: self.max_plies,
        }
    }
}
