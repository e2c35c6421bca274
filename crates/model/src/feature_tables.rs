//! The tables from which a backend computes the features of packed positions.
//!
//! Every entry comes from asking a feature block or a stack key, so no numbering is restated here.

use std::sync::Arc;

use nnue_features::cozy_chess::get_between_rays;
use nnue_features::{
    BitBoard, Color, FeatureDescription, FeatureSet, IndexTables, Orientations, Owner, Piece, PieceTables, PlacedPiece,
    Position, Square, compute_stack_key, select_psqt_bucket,
};
use nnue_format::NetworkSpec;
use nnue_format::headerless::Inputs;
use nnue_format::spec::StackKey;
use nnue_sparse_kernels::{
    BlockRows, Classifier, FeatureTables, PackedPosition, PairRow, PairRows, PieceCounter, PieceRows,
};

use crate::Model;

const BOTH_OWNERS: &[Owner] = &[Owner::Own, Owner::Enemy];
const OFFICERS: &[Piece] = &[Piece::Knight, Piece::Bishop, Piece::Rook, Piece::Queen];
const QUEENSIDE: BitBoard = BitBoard(0x0F0F_0F0F_0F0F_0F0F);

impl Model {
    /// The tables for a [packed batch](nnue_sparse_kernels::Batch::reset); `None` if a feature set has none, as a
    /// custom one does not. They take some milliseconds to build, so keep them.
    pub fn build_feature_tables(&self) -> Option<Arc<FeatureTables>> {
        let spec = self.network_spec();
        let (mut blocks, mut first_row) = (Vec::new(), 0);
        for (inputs, set) in spec.blocks.iter().zip(self.features.feature_sets()) {
            if matches!(inputs, Inputs::Custom { .. }) {
                return None;
            }
            blocks.push(build_block(set, first_row)?);
            first_row += set.dimensions() as u32;
        }
        Some(Arc::new(FeatureTables {
            king_code: encode_piece(Owner::Own, Piece::King),
            blocks,
            stacks: build_stack_classifier(spec),
            psqt_buckets: build_classifier(&[Material::PIECE_COUNT], |position| {
                select_psqt_bucket(spec, position) as u32
            }),
        }))
    }
}

#[inline]
const fn encode_piece(owner: Owner, piece: Piece) -> u8 {
    8 * owner as u8 + piece as u8 + 1
}

#[inline]
pub(crate) fn pack_position(position: &Position) -> PackedPosition {
    let mut type_planes = [0; 3];
    for piece in Piece::ALL {
        for (bit, plane) in type_planes.iter_mut().enumerate() {
            *plane |= if encode_piece(Owner::Own, piece) >> bit & 1 == 1 { position.pieces(piece).0 } else { 0 };
        }
    }
    PackedPosition {
        type_planes,
        color_plane: position.colors(Color::Black).0,
        clock: position.halfmove_clock(),
        side_to_move: position.side_to_move() == Color::Black,
    }
}

fn build_block(set: &dyn FeatureSet, first_row: u32) -> Option<BlockRows> {
    match set.index_tables()? {
        IndexTables::Pieces(tables) => Some(build_piece_rows(&tables, first_row)),
        IndexTables::Threats(tables) => build_pair_rows(set, &tables.orientations, first_row, get_between_rays),
        IndexTables::PawnPairs(orientations) => build_pair_rows(set, &orientations, first_row, |_, _| BitBoard::EMPTY),
        IndexTables::Clock(min_clocks) => {
            let find_row = |clock| {
                let active = set.active(&Position::START.with_clocks(clock, 1), Color::White);
                active.first().map(|row| first_row + row)
            };
            Some(BlockRows::Clock((0..=min_clocks.into_iter().max()?).map(find_row).collect()))
        }
    }
}

fn build_piece_rows(tables: &PieceTables, first_row: u32) -> BlockRows {
    let mut code_offsets = [None; _];
    for (color, piece) in Color::ALL.into_iter().flat_map(|color| Piece::ALL.map(|piece| (color, piece))) {
        let code = encode_piece(Owner::of(color, Color::White), piece);
        code_offsets[usize::from(code)] = tables.plane_offsets[Color::White as usize][color as usize][piece as usize];
    }
    let deciding_material = [
        Material::new(BOTH_OWNERS, &[Piece::Rook, Piece::Queen], 1),
        Material::new(&[Owner::Enemy], &[Piece::Queen], 1),
    ];
    let has_states = tables.material_offsets.iter().any(|&offset| offset != 0);
    BlockRows::Pieces(Box::new(PieceRows {
        orientations: tables.orientations,
        first_rows: tables.first_rows.map(|rows| rows.map(|row| first_row + row)),
        state_offsets: build_classifier(if has_states { &deciding_material } else { &[] }, |position| {
            tables.material_offsets[PieceTables::compute_state(position, Color::White)]
        }),
        code_offsets,
    }))
}

/// `get_path` gives the squares that must be empty between the two pieces.
fn build_pair_rows(
    set: &dyn FeatureSet,
    orientations: &Orientations,
    first_row: u32,
    get_path: fn(Square, Square) -> BitBoard,
) -> Option<BlockRows> {
    let to_pair_row = |(row, description)| {
        let pieces: [PlacedPiece; 2] = match description {
            FeatureDescription::Attack { attacker, victim } => [attacker, victim],
            FeatureDescription::Pair(pieces) => pieces,
            FeatureDescription::Piece { .. } => return None,
        };
        let codes = pieces.map(|placed| encode_piece(placed.owner, placed.piece));
        Some(PairRow { codes, squares: pieces.map(|placed| placed.square as u8), row: first_row + row })
    };
    let pairs = set.meanings().into_iter().map(to_pair_row).collect::<Option<Vec<_>>>()?;
    // Descriptions are for White with the king on files e to h, so that orientation becomes the identity.
    let described_orientation = orientations[Color::White as usize][Square::E1 as usize];
    let orientations = orientations.map(|masks| masks.map(|mask| mask ^ described_orientation));
    let rows = PairRows::new(orientations, pairs, |[from, to]| get_path(Square::index(from), Square::index(to)).0);
    Some(BlockRows::Pairs(Box::new(rows.ok()?)))
}

/// A count of pieces on which a value depends.
#[derive(Clone, Copy)]
struct Material {
    owners: &'static [Owner],
    pieces: &'static [Piece],
    squares: BitBoard,
    /// The value is the same for all higher counts.
    max_count: u8,
}

impl Material {
    /// Without the two kings.
    const PIECE_COUNT: Self =
        Self::new(BOTH_OWNERS, &[Piece::Knight, Piece::Pawn, Piece::Bishop, Piece::Rook, Piece::Queen], 30);

    const fn new(owners: &'static [Owner], pieces: &'static [Piece], max_count: u8) -> Self {
        Self { owners, pieces, squares: BitBoard::FULL, max_count }
    }

    fn to_counter(self) -> PieceCounter {
        let codes =
            self.owners.iter().flat_map(|&owner| self.pieces.iter().map(move |&piece| encode_piece(owner, piece)));
        PieceCounter {
            squares: self.squares.0,
            codes: codes.fold(0, |mask, code| mask | 1 << code),
            max_count: self.max_count,
        }
    }
}

/// The counts that determine the value of `key`.
fn list_deciding_material(key: &StackKey) -> Vec<Material> {
    let for_each_owner = |pieces, max_count| {
        BOTH_OWNERS.iter().map(|owner| Material::new(std::slice::from_ref(owner), pieces, max_count)).collect()
    };
    match key {
        StackKey::PieceCount(_) => vec![Material::PIECE_COUNT],
        StackKey::Queens => for_each_owner(&[Piece::Queen], 1),
        StackKey::PawnHalves => [QUEENSIDE, !QUEENSIDE]
            .map(|squares| Material { squares, ..Material::new(BOTH_OWNERS, &[Piece::Pawn], 1) })
            .to_vec(),
        StackKey::ManyOfficers => for_each_owner(OFFICERS, 2),
        StackKey::AnyQueen => vec![Material::new(BOTH_OWNERS, &[Piece::Queen], 1)],
    }
}

/// White, who is to move, is the own side. Each material adds its count of its first piece for its first owner.
fn create_position(materials: &[Material], counts: &[u8]) -> Position {
    let mut colors = [Square::E1, Square::E8].map(|king| king.bitboard().0);
    let mut pieces = [0; Piece::NUM];
    pieces[Piece::King as usize] = colors[0] | colors[1];
    for (material, &count) in materials.iter().zip(counts) {
        let is_free = |square: &&Square| (material.squares - BitBoard(colors[0] | colors[1])).has(**square);
        let free_squares = Square::ALL[8..56].iter().filter(is_free).take(count.into());
        let squares = free_squares.fold(0, |squares, square| squares | square.bitboard().0);
        colors[material.owners[0] as usize] |= squares;
        pieces[material.pieces[0] as usize] |= squares;
    }
    Position::from_bitboards(colors, pieces, Color::White).expect("the counts add at most 30 pieces on ranks 2 to 7")
}

fn build_classifier(materials: &[Material], compute_value: impl Fn(&Position) -> u32) -> Classifier {
    let counters = materials.iter().map(|material| material.to_counter()).collect();
    Classifier::new(counters, |counts| compute_value(&create_position(materials, counts)))
}

/// Each key is computed on a position of its own, since not all combinations of their counts have one.
fn build_stack_classifier(spec: &NetworkSpec) -> Classifier {
    let selector = &spec.stack_selector;
    let materials_by_key: Vec<_> = selector.keys().iter().map(list_deciding_material).collect();
    let counters = materials_by_key.iter().flatten().map(|material| material.to_counter()).collect();
    Classifier::new(counters, |mut counts| {
        let mut remaining_materials = materials_by_key.iter();
        let raw_index = selector.compute_raw_index(|key| {
            let materials = remaining_materials.next().expect("each key is visited once, in order");
            let key_counts = counts.split_off(..materials.len()).expect("each material has a count");
            compute_stack_key(key, &create_position(materials, key_counts))
        });
        selector.get_stack(raw_index) as u32
    })
}
