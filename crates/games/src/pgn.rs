//! Games as PGN, with scores in the comments as Cute Chess and fastchess write them.

use std::fmt;

use nnue_data::Outcome;
use nnue_features::cozy_chess::util::display_san_move;
use nnue_features::{Color, Position};
use nnue_uci::Score;

use crate::{Ending, GameRecord, Ply, Variant};

const LINE_WIDTH: usize = 79;

/// Displays as one game, and a blank line.
#[derive(Clone, Copy, Debug)]
pub struct Pgn<'a> {
    /// The game.
    pub record: &'a GameRecord,
    /// The names of White and Black.
    pub players: [&'a str; 2],
    /// The number of its pair, which tools use to find the two games again.
    pub round: u64,
    /// The chess variant.
    pub variant: Variant,
}

impl fmt::Display for Pgn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let GameRecord { opening, plies, ending, .. } = self.record;
        let result = match ending.outcome(Color::White) {
            Outcome::Win => "1-0",
            Outcome::Draw => "1/2-1/2",
            Outcome::Unknown => "*",
            Outcome::Loss => "0-1",
        };
        let termination = match ending {
            Ending::AdjudicatedWin(_) | Ending::AdjudicatedDraw | Ending::TooLong => "adjudication",
            Ending::TimeForfeit(_) => "time forfeit",
            Ending::EngineFailure(_) => "abandoned",
            _ => "normal",
        };
        let mut board = opening.board();
        let mut write_tag = |name, value: &str| writeln!(f, "[{name} \"{}\"]", escape_tag_value(value));
        write_tag("Event", "Engine match")?;
        write_tag("Site", "?")?;
        write_tag("Date", "????.??.??")?;
        write_tag("Round", &self.round.to_string())?;
        write_tag("White", self.players[0])?;
        write_tag("Black", self.players[1])?;
        write_tag("Result", result)?;
        if self.variant == Variant::Chess960 {
            write_tag("Variant", "Chess960")?;
        }
        write_tag("SetUp", "1")?;
        write_tag("FEN", &Position::from(&board).to_string())?;
        write_tag("Termination", termination)?;

        // The first word starts a new line, which leaves a blank one after the tags.
        let mut column = LINE_WIDTH;
        let mut write_word = |word: &str| {
            let fits = column + word.len() < LINE_WIDTH;
            column = word.len() + if fits { column + 1 } else { 0 };
            write!(f, "{}{word}", if fits { ' ' } else { '\n' })
        };
        for (index, ply) in plies.iter().enumerate() {
            let (number, san) = (board.fullmove_number(), display_san_move(&board, ply.mv));
            write_word(&match board.side_to_move() {
                Color::White => format!("{number}. {san}"),
                Color::Black if index == 0 => format!("{number}... {san}"),
                Color::Black => san.to_string(),
            })?;
            format_comment(ply).iter().try_for_each(|text| write_word(text))?;
            board.play_unchecked(ply.mv);
        }
        write_word(&format!("{{{ending}}}"))?;
        write_word(result)?;
        f.write_str("\n\n")
    }
}

/// Pawns, or the plies to a mate, for the mover; then the depth and the time.
fn format_comment(ply: &Ply) -> Option<String> {
    let score = ply.score.map(|score| match score {
        Score::Centipawns(centipawns) => format!("{:+.2}", f64::from(centipawns) / 100.0),
        Score::Mate(moves @ 1..) => format!("+M{}", 2 * i64::from(moves) - 1),
        Score::Mate(moves) => format!("-M{}", -2 * i64::from(moves)),
    });
    let score = score.map(|score| format!("{score}/{}", ply.depth));
    let time = ply.time.map(|time| format!("{:.3}s", time.as_secs_f64()));
    let parts: Vec<_> = score.into_iter().chain(time).collect();
    (!parts.is_empty()).then(|| format!("{{{}}}", parts.join(" ")))
}

/// Readers disagree about an escaped quote, so none is written.
fn escape_tag_value(value: &str) -> String {
    let value = value.replace(char::is_control, " ");
    value.replace('"', "'").replace('\\', "\\\\")
}
