//! A game in progress, and the rules that end it.

use std::fmt;

use nnue_data::Outcome;
use nnue_features::cozy_chess::util::{display_uci_move, parse_uci_move};
use nnue_features::cozy_chess::{Board, GameStatus, Move};
use nnue_features::{BitBoard, Color, Piece, Position};
use nnue_uci::{CHESS960_OPTION, Engine, ErrorKind, Limits, Search, Time};

/// Decides how castling is written for an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// As the king's move of two squares.
    Standard,
    /// As king takes rook.
    Chess960,
}

impl Variant {
    /// Configures `engine`, which defaults to standard chess, for this variant.
    ///
    /// # Errors
    ///
    /// If the engine lacks the Chess960 option, or fails.
    pub fn configure_engine(self, engine: &mut Engine) -> Result<(), nnue_uci::Error> {
        match self {
            Self::Standard => Ok(()),
            Self::Chess960 => engine.set_option(CHESS960_OPTION, "true"),
        }
    }
}

/// Why a game is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// This color has given mate.
    Checkmate(Color),
    /// The side to move has no move.
    Stalemate,
    /// Threefold repetition.
    Repetition,
    /// Fifty moves without a capture or a pawn move.
    FiftyMoves,
    /// No series of moves could lead to mate.
    InsufficientMaterial,
    /// The scores favored this color for `win_plies` consecutive plies.
    AdjudicatedWin(Color),
    /// The scores were within `draw_score` for `draw_plies` consecutive plies.
    AdjudicatedDraw,
    /// The game has reached the maximum number of plies.
    TooLong,
    /// A clock ran out. The winner is the other side, unless that has a bare king.
    TimeForfeit(Option<Color>),
    /// This color wins, since the other side's engine crashed or stopped answering.
    EngineFailure(Color),
}

impl Ending {
    /// The result for one side.
    pub fn outcome(self, side: Color) -> Outcome {
        match self {
            Self::Checkmate(winner)
            | Self::AdjudicatedWin(winner)
            | Self::EngineFailure(winner)
            | Self::TimeForfeit(Some(winner)) => match winner == side {
                true => Outcome::Win,
                false => Outcome::Loss,
            },
            _ => Outcome::Draw,
        }
    }
}

/// The reason, without the winner.
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Checkmate(_) => "checkmate",
            Self::Stalemate => "stalemate",
            Self::Repetition => "repetition",
            Self::FiftyMoves => "fifty moves",
            Self::InsufficientMaterial => "insufficient material",
            Self::AdjudicatedWin(_) => "adjudicated win",
            Self::AdjudicatedDraw => "adjudicated draw",
            Self::TooLong => "length limit",
            Self::TimeForfeit(_) => "time forfeit",
            Self::EngineFailure(_) => "engine failure",
        })
    }
}

/// An engine gave no legal move.
#[derive(Debug, thiserror::Error)]
pub enum MoveError {
    /// The engine crashed or timed out.
    #[error("in {position}: {error}")]
    Engine {
        /// The engine's error.
        error: Box<nnue_uci::Error>,
        /// The position that was searched.
        position: Box<Position>,
    },
    /// The engine's answer is not a legal move.
    #[error("{engine} played the illegal move {text:?} in {position}")]
    Illegal {
        /// The engine's name.
        engine: String,
        /// Its answer.
        text: String,
        /// The position that was searched.
        position: Box<Position>,
    },
}

impl MoveError {
    /// `None` for an illegal move.
    pub(crate) fn get_engine_error_kind(&self) -> Option<&ErrorKind> {
        match self {
            Self::Engine { error, .. } => Some(&error.kind),
            Self::Illegal { .. } => None,
        }
    }
}

/// A board, with the history that the rules depend on.
#[derive(Clone, Debug)]
pub struct Game {
    board: Board,
    /// The moves since the last capture or pawn move, each with the board before it.
    reversible: Vec<(Board, Move)>,
}

impl Game {
    /// A game that starts from `board`.
    pub fn new(board: Board) -> Self {
        let reversible = Vec::new();
        Self { board, reversible }
    }

    /// The position that has been reached.
    #[inline]
    pub fn board(&self) -> &Board {
        &self.board
    }

    /// The boards since the last capture or pawn move, which are the only ones that can repeat.
    #[inline]
    pub fn previous_boards(&self) -> impl Iterator<Item = &Board> {
        self.reversible.iter().map(|(board, _)| board)
    }

    /// Plays a move, which must be legal.
    #[inline]
    pub fn play_unchecked(&mut self, mv: Move) {
        self.reversible.push((self.board.clone(), mv));
        self.board.play_unchecked(mv);
        if self.board.halfmove_clock() == 0 {
            self.reversible.clear();
        }
    }

    /// Whether the rules of chess end the game. A draw that could be claimed is taken as claimed.
    pub fn ending(&self) -> Option<Ending> {
        let board = &self.board;
        match board.status() {
            GameStatus::Won => Some(Ending::Checkmate(!board.side_to_move())),
            GameStatus::Drawn if board.halfmove_clock() >= 100 => Some(Ending::FiftyMoves),
            GameStatus::Drawn => Some(Ending::Stalemate),
            GameStatus::Ongoing if has_insufficient_material(board) => Some(Ending::InsufficientMaterial),
            GameStatus::Ongoing => {
                let repetitions = self.previous_boards().filter(|other| other.same_position(board));
                (repetitions.count() >= 2).then_some(Ending::Repetition)
            }
        }
    }

    /// Requests a move from `engine`, which is validated but not played.
    ///
    /// # Errors
    ///
    /// If the engine fails, or plays an illegal move.
    pub fn request_move(
        &self,
        engine: &mut Engine,
        limits: Limits,
        time: Option<Time>,
    ) -> Result<(Move, Search), MoveError> {
        let root = self.previous_boards().next().unwrap_or(&self.board);
        let format_move = |(board, mv): &(Board, Move)| match engine.is_chess960() {
            false => display_uci_move(board, *mv).to_string(),
            true => mv.to_string(),
        };
        let moves: Vec<_> = self.reversible.iter().map(format_move).collect();
        let fen = engine.format_fen(&Position::from(root));
        let search = engine.search_timed(&fen, &moves, limits, time).map_err(|error| self.to_move_error(error))?;
        match parse_uci_move(&self.board, &search.best_move) {
            Ok(mv) if self.board.is_legal(mv) => Ok((mv, search)),
            _ => Err(MoveError::Illegal {
                engine: engine.name().to_owned(),
                text: search.best_move,
                position: Box::new(Position::from(&self.board)),
            }),
        }
    }

    pub(crate) fn to_move_error(&self, error: nnue_uci::Error) -> MoveError {
        MoveError::Engine { error: Box::new(error), position: Box::new(Position::from(&self.board)) }
    }
}

/// Kings with one knight at most, or with bishops that are all on squares of one color.
fn has_insufficient_material(board: &Board) -> bool {
    let others = board.occupied() - board.pieces(Piece::King);
    let bishops_on = |squares: BitBoard| others == board.pieces(Piece::Bishop) & squares;
    bishops_on(BitBoard::DARK_SQUARES)
        || bishops_on(BitBoard::LIGHT_SQUARES)
        || (others.len() == 1 && others == board.pieces(Piece::Knight))
}
