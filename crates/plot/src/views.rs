//! The mapping from a table's rows to the squares of boards.

use nnue_features::{
    CustomFeatureSets, Factors, FeatureDescription, FeatureSet, Features, Owner, Piece, PlacedPiece, Square,
};
use nnue_format::AnyArchitecture;
use rayon::prelude::*;

use crate::weights::Values;

/// A way to lay a table's rows out on boards.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ViewKind {
    Pieces,
    Attackers,
    Victims,
    Pairs,
}

impl ViewKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pieces => "pieces",
            Self::Attackers => "attackers",
            Self::Victims => "victims",
            Self::Pairs => "pairs",
        }
    }

    pub(crate) fn explanation(self) -> &'static str {
        match self {
            Self::Pieces => {
                "Each square: the piece stands there, averaged over the own king's squares and any material states."
            }
            Self::Attackers => "Each square: the piece attacks or defends from there, averaged over its targets.",
            Self::Victims => "Each square: the piece is attacked or defended there, averaged over its attackers.",
            Self::Pairs => "Each square: the first pawn stands there, averaged over the squares of the second.",
        }
    }
}

/// A row, and the king's square if the row depends on it.
pub(crate) type SquareRow = (usize, Option<Square>);

pub(crate) struct Board {
    pub(crate) label: String,
    pub(crate) squares: Vec<Vec<SquareRow>>,
}

pub(crate) struct View {
    /// Its kind, and its table's index if an earlier table has that kind too.
    pub(crate) name: String,
    pub(crate) table: usize,
    pub(crate) kind: ViewKind,
    pub(crate) boards: Vec<Board>,
}

impl View {
    /// The views of every table whose feature set describes its rows; pieces come first.
    pub(crate) fn all(architecture: &AnyArchitecture) -> Vec<Self> {
        // A custom feature set is not available here, so its rows have no descriptions.
        let describe_features = |inputs| {
            let features = Features::from_inputs(&[inputs], Factors::Off, &CustomFeatureSets::default());
            features.map(|set| set.meanings()).unwrap_or_default()
        };
        let descriptions: Vec<_> = architecture.inputs().into_iter().map(describe_features).collect();
        let mut views: Vec<Self> = Vec::new();
        for kind in [ViewKind::Pieces, ViewKind::Attackers, ViewKind::Victims, ViewKind::Pairs] {
            for (table, descriptions) in descriptions.iter().enumerate() {
                let (mut name, boards) = (kind.name().to_owned(), build_boards(kind, descriptions));
                if views.iter().any(|view| view.kind == kind) {
                    name += &table.to_string();
                }
                views.extend((!boards.is_empty()).then_some(Self { name, table, kind, boards }));
            }
        }
        views
    }

    /// The mean row of each square, from a table that has this many columns.
    pub(crate) fn means(&self, values: &Values<'_>, columns: usize) -> SquareMeans {
        let squares = self.boards.par_iter().flat_map(|board| &board.squares);
        let mean = |square_rows: &Vec<SquareRow>| {
            let mut sums = vec![0.0; columns];
            for (row, _) in square_rows {
                values.add_to(row * columns, &mut sums);
            }
            // A square without rows becomes NaN, which is not drawn.
            sums.iter_mut().for_each(|sum| *sum /= square_rows.len() as f32);
            sums
        };
        SquareMeans(squares.map(mean).collect())
    }
}

fn build_boards(kind: ViewKind, descriptions: &[(u32, FeatureDescription)]) -> Vec<Board> {
    const OWNERS: [&str; 2] = ["own", "enemy"];
    const PIECES: [&str; Piece::NUM] = ["pawn", "knight", "bishop", "rook", "queen", "king"];
    let owner = |placed: PlacedPiece| usize::from(placed.owner == Owner::Enemy);
    let by_piece = |placed: PlacedPiece| Piece::NUM * owner(placed) + placed.piece as usize;
    let suffixes: &[&str] = if kind == ViewKind::Pairs { &["+ own", "+ enemy"] } else { &PIECES };
    let labels = OWNERS.iter().flat_map(|owner| suffixes.iter().map(move |s| format!("{owner} {s}")));
    let mut boards: Vec<_> = labels.map(|label| Board { label, squares: vec![Vec::new(); Square::NUM] }).collect();
    for &(row, description) in descriptions {
        let mut add = |board: usize, placed: PlacedPiece, king| {
            boards[board].squares[placed.square as usize].push((row as usize, king));
        };
        match (kind, description) {
            (ViewKind::Pieces, FeatureDescription::Piece { placed, king }) => add(by_piece(placed), placed, king),
            (ViewKind::Attackers, FeatureDescription::Attack { attacker: placed, .. })
            | (ViewKind::Victims, FeatureDescription::Attack { victim: placed, .. }) => {
                add(by_piece(placed), placed, None)
            }
            (ViewKind::Pairs, FeatureDescription::Pair([a, b])) => {
                add(2 * owner(a) + owner(b), a, None);
                add(2 * owner(b) + owner(a), b, None);
            }
            _ => {}
        }
    }
    boards.retain(|board| board.squares.iter().any(|square_rows| !square_rows.is_empty()));
    boards
}

/// One row for each square of each board of a view.
pub(crate) struct SquareMeans(Vec<Vec<f32>>);

impl SquareMeans {
    pub(crate) fn board(&self, board: usize, column: usize) -> [f32; Square::NUM] {
        std::array::from_fn(|square| self.0[board * Square::NUM + square][column])
    }

    pub(crate) fn board_mean(&self, board: usize, column: usize) -> f32 {
        let defined = self.board(board, column).into_iter().filter(|value| !value.is_nan());
        defined.clone().sum::<f32>() / defined.count() as f32
    }

    pub(crate) fn centered_board(&self, board: usize, column: usize) -> [f32; Square::NUM] {
        let mean = self.board_mean(board, column);
        self.board(board, column).map(|value| value - mean)
    }
}

#[cfg(test)]
mod tests {
    use nnue_features::{Color, Position};
    use nnue_format::{Network, Part, WeightsMut};

    use super::*;
    use crate::weights::Weights;

    #[test]
    fn weight_maps_to_its_piece_and_square() {
        let mut network = Network::zeroed("small,l1=8".parse().unwrap()).unwrap();
        let features = Features::new(&network.architecture().blocks, Factors::Off);
        let position: Position = "4k3/8/2n5/8/8/8/8/6K1 w - -".parse().unwrap();
        let knight = features.active(&position, Color::White)[0] as usize;
        let WeightsMut::I16(table) = network.tables_mut()[0].weights_mut() else { unreachable!() };
        table[knight * 8 + 5] = 127 * 32;

        let network = nnue_format::AnyNetwork::from(network);
        let view = &View::all(&network.architecture())[0];
        let means = view.means(&Weights::of("", &network).values(Part::Table(0)), 8);
        assert_eq!(view.boards[7].label, "enemy knight");
        let mut expected = [0.0; 64];
        expected[Square::C6 as usize] = 1.0;
        assert_eq!(means.board(7, 5), expected);
        assert!(means.board(0, 5)[Square::A1 as usize].is_nan());
    }
}
