//! Full_Threats: one input for each piece that attacks or defends another, by types and squares.

use cozy_chess::{BitBoard, Color, File, Piece, Square, get_knight_moves};
use fearless_simd::{Level, Simd, dispatch};
use nnue_format::headerless::ThreatVictims;

use super::blockers::Blockers;
use super::changed_attacks::find_changed_attacks;
use super::keyed_factors::{KeyedFactors, impl_mirrored_set_methods};
use super::square_pairs::{EMPTY_PAIR_BUFFER, SquarePairs};
use super::squares::{Mirroring, iter_squares};
use crate::feature_set::impl_write_methods;
use crate::position::{EMPTY_BOARD_ATTACKS, decode_piece, encode_piece};
use crate::{Block, Factors, FeatureDescription, FeatureSet, IndexTables, Owner, PlacedPiece, Position, ThreatTables};

use Piece::{Bishop, King, Knight, Pawn, Queen, Rook};

/// The victim types that have features, for each type of attacker.
pub(super) type Victims = [&'static [Piece]; 6];

pub(super) const VICTIMS_V10: Victims = [
    &[Pawn, Knight, Rook],
    &[Pawn, Knight, Bishop, Rook, Queen, King],
    &[Pawn, Knight, Bishop, Rook, King],
    &[Pawn, Knight, Bishop, Rook, King],
    &[Pawn, Knight, Bishop, Rook, Queen, King],
    &[Pawn, Knight, Bishop, Rook],
];

pub(super) const VICTIMS_V16: Victims = [
    &[Knight, Rook],
    &[Pawn, Knight, Bishop, Rook, Queen],
    &[Pawn, Knight, Bishop, Rook],
    &[Pawn, Knight, Bishop, Rook],
    &[Pawn, Knight, Bishop, Rook, Queen],
    &[],
];

/// The rows of one attacker and one victim.
#[derive(Clone, Copy, Default)]
struct AttackerVictimRows {
    first_row: u32,
    /// The victim attacks back in the same way, so only the downward direction counts.
    is_mutual: bool,
    /// Whether this attacker and victim have features.
    is_feature: bool,
}

/// A pairing's term and an attack's term add up to `row << FLAG_BITS | flags`, where this flag means "no feature".
/// An upward attack adds 1 to the flags, and so does a mutual pairing.
const EXCLUDED_FLAG: u32 = 2;
const FLAG_BITS: u32 = 2;

impl AttackerVictimRows {
    fn to_term(self) -> u32 {
        if self.is_feature { self.first_row << FLAG_BITS | u32::from(self.is_mutual) } else { EXCLUDED_FLAG }
    }
}

/// The feature of a real row, as piece codes and squares on the oriented board.
#[derive(Clone, Copy)]
struct Threat {
    attacker: usize,
    victim: usize,
    from: Square,
    to: Square,
}

impl Threat {
    /// The keys in the tables `from`, `to` and `rel`: both pieces, with the origin, the target or the displacement.
    fn compute_factor_keys(self) -> [u16; 3] {
        let (from, to) = (self.from as usize, self.to as usize);
        let displacement = 16 * (7 + to / 8 - from / 8) + 7 + to % 8 - from % 8;
        [from, to, displacement].map(|key| (256 * (16 * self.attacker + self.victim) + key) as u16)
    }
}

/// The squares that have rows as origins of attacks by `piece`.
fn list_origins(piece: Piece) -> &'static [Square] {
    if piece == Pawn { &Square::ALL[8..56] } else { &Square::ALL }
}

/// The attacks of a piece on an empty oriented board. On a rotated one, each color's pawns move as the other's do.
fn get_oriented_attacks(mirroring: Mirroring, attacker: usize, from: usize) -> BitBoard {
    EMPTY_BOARD_ATTACKS[attacker ^ (8 * usize::from(mirroring == Mirroring::ROTATED))][from]
}

/// Tables are indexed by piece codes on the oriented board, where the own pieces are White's.
pub(super) struct Threats {
    /// By attacker type.
    victims: [Vec<Piece>; 6],
    row_count: usize,
    max_active: usize,
    mirroring: Mirroring,
    factors: KeyedFactors<3>,
    /// By attacker and victim.
    pairings: [[AttackerVictimRows; 16]; 16],
    /// By perspective, and by `16 * attacker + victim` on the real board.
    pairing_terms: [[u32; 256]; 2],
    /// By the attacker's code without its color, and by `64 * origin + target`. It holds the index of this attack among
    /// all attacks of the piece. The two colors' pawns have different targets.
    attack_terms: Box<[[u16; 64 * 64]; 8]>,
    /// By victim type and by the attacker's code without its color: all ones if that pairing has features.
    victim_masks: [[u64; 8]; 6],
}

impl Threats {
    pub(super) fn new(block: Block, victims: Victims, mirroring: Mirroring, factors: Factors) -> Self {
        let set = Self::build(victims.map(<[Piece]>::to_vec), block.max_active(), mirroring, factors);
        debug_assert_eq!(set.row_count, block.rows());
        set
    }

    pub(super) fn from_victims(victims: &ThreatVictims, mirroring: Mirroring, factors: Factors) -> Self {
        let list_victims =
            |is_victim: [bool; 6]| Piece::ALL.into_iter().filter(|&piece| is_victim[piece as usize]).collect();
        // Each of 32 pieces attacks at most 8 others.
        Self::build(victims.0.map(list_victims), 32 * 8, mirroring, factors)
    }

    fn build(victims: [Vec<Piece>; 6], max_active: usize, mirroring: Mirroring, factors: Factors) -> Self {
        let mut pairings = [[AttackerVictimRows::default(); 16]; 16];
        let mut attack_terms = Box::new([[0; 64 * 64]; 8]);
        let mut first_row = 0;
        for color in Color::ALL {
            for piece in Piece::ALL {
                let attacker = encode_piece(color, piece);
                let mut attacks = 0;
                for from in list_origins(piece).iter().map(|&square| square as usize) {
                    for to in get_oriented_attacks(mirroring, attacker, from) {
                        attack_terms[attacker % 8][64 * from + to as usize] =
                            attacks << FLAG_BITS | u16::from(from < to as usize);
                        attacks += 1;
                    }
                }
                for victim_color in Color::ALL {
                    for &victim in &victims[piece as usize] {
                        let is_mutual = victim == piece && (piece != Pawn || victim_color != color);
                        pairings[attacker][encode_piece(victim_color, victim)] =
                            AttackerVictimRows { first_row, is_mutual, is_feature: true };
                        first_row += u32::from(attacks);
                    }
                }
            }
        }
        let row_count = first_row as usize;
        let pairing_terms = [0, 8]
            .map(|flip| std::array::from_fn(|codes| pairings[(codes / 16) ^ flip][(codes % 16) ^ flip].to_term()));
        let victim_masks = Piece::ALL.map(|victim| {
            let is_victim =
                |code| decode_piece(code).is_some_and(|(_, piece)| victims[piece as usize].contains(&victim));
            std::array::from_fn(|code| if is_victim(code) { u64::MAX } else { 0 })
        });
        let mut set = Self {
            victims,
            row_count,
            max_active,
            mirroring,
            factors: KeyedFactors::default(),
            pairings,
            pairing_terms,
            attack_terms,
            victim_masks,
        };
        if factors == Factors::Hierarchical {
            let keys = set.list_threats().into_iter().map(|(row, threat)| (row, threat.compute_factor_keys()));
            set.factors = KeyedFactors::new(["from", "to", "rel"], keys);
        }
        set
    }

    fn get_attack_index(&self, attacker: usize, from: Square, to: Square) -> u16 {
        self.attack_terms[attacker % 8][64 * from as usize + to as usize] >> FLAG_BITS
    }

    /// The rows in ascending order, without the upward direction of mutual attacks.
    fn list_threats(&self) -> Vec<(u32, Threat)> {
        let mut threats = Vec::new();
        for (attacker, pairings) in self.pairings.iter().enumerate() {
            let origins = decode_piece(attacker).map_or(&[][..], |(_, piece)| list_origins(piece));
            for (victim, pairing) in pairings.iter().enumerate().filter(|(_, pairing)| pairing.is_feature) {
                for &from in origins {
                    let targets = get_oriented_attacks(self.mirroring, attacker, from as usize).iter();
                    threats.extend(targets.filter(|&to| !(pairing.is_mutual && from < to)).map(|to| {
                        let attack_index = self.get_attack_index(attacker, from, to);
                        (pairing.first_row + u32::from(attack_index), Threat { attacker, victim, from, to })
                    }));
                }
            }
        }
        threats
    }

    #[inline(always)]
    fn write<const PERSPECTIVES: usize>(
        &self,
        position: &Position,
        perspectives: [Color; PERSPECTIVES],
        out: [&mut [u32]; PERSPECTIVES],
    ) -> [usize; PERSPECTIVES] {
        dispatch!(Level::new(), simd => {
            let codes = position.codes(simd);
            let mut buffer = EMPTY_PAIR_BUFFER;
            let mut attacks = SquarePairs::new(&mut buffer);
            self.find_attacks(simd, position, &codes, &mut attacks);
            self.write_rows(position, &codes, &attacks, perspectives, out)
        })
    }

    /// Lists the origin and target of each attack on a victim that has features.
    #[inline(always)]
    fn find_attacks(&self, simd: impl Simd, position: &Position, codes: &[u8; 64], attacks: &mut SquarePairs) {
        let pieces = Piece::ALL.map(|piece| position.pieces(piece));
        // By piece code, whatever the color.
        let mut victims = [BitBoard::EMPTY; 8];
        for (&squares, masks) in pieces.iter().zip(&self.victim_masks) {
            for (victims, &mask) in victims.iter_mut().zip(masks) {
                *victims |= squares & BitBoard(mask);
            }
        }

        // Most pawns threaten nothing, and a few shifts find those that do.
        let pawn_victims = victims[encode_piece(Color::White, Pawn)];
        let adjacent_files = (pawn_victims - File::A.bitboard()).0 >> 1 | (pawn_victims - File::H.bitboard()).0 << 1;
        let attacking_pawns = BitBoard(adjacent_files >> 8) & position.colors(Color::White)
            | BitBoard(adjacent_files << 8) & position.colors(Color::Black);
        let occupied = position.occupied();
        let mut attackers = occupied - (pieces[Pawn as usize] - attacking_pawns);
        if self.victims[King as usize].is_empty() {
            attackers -= pieces[King as usize];
        }
        let blockers = Blockers::new(simd, occupied);
        for origin in iter_squares(attackers) {
            let code = usize::from(codes[origin as usize]) % 16;
            let targets =
                EMPTY_BOARD_ATTACKS[code][origin as usize] & (blockers.find_nearest(origin) | get_knight_moves(origin));
            attacks.add(origin, targets & victims[code % 8]);
        }
    }

    /// Writes the attacks that start on, end on or pass over a square that differs in `other`.
    #[inline(always)]
    fn write_changed<const PERSPECTIVES: usize>(
        &self,
        position: &Position,
        other: &Position,
        perspectives: [Color; PERSPECTIVES],
        out: [&mut [u32]; PERSPECTIVES],
    ) -> [usize; PERSPECTIVES] {
        dispatch!(Level::new(), simd => {
            let codes = position.codes(simd);
            let mut buffer = EMPTY_PAIR_BUFFER;
            let mut attacks = SquarePairs::new(&mut buffer);
            find_changed_attacks(position, position.changed_squares(other), &mut attacks);
            self.write_rows(position, &codes, &attacks, perspectives, out)
        })
    }

    /// Turns attacks into the rows of each perspective. A row that is not a feature is overwritten.
    #[inline(always)]
    fn write_rows<const PERSPECTIVES: usize>(
        &self,
        position: &Position,
        codes: &[u8; 64],
        attacks: &SquarePairs,
        perspectives: [Color; PERSPECTIVES],
        out: [&mut [u32]; PERSPECTIVES],
    ) -> [usize; PERSPECTIVES] {
        let mut orientations = [0; PERSPECTIVES];
        for (orientation, perspective) in orientations.iter_mut().zip(perspectives) {
            // For both squares of a packed pair.
            *orientation =
                65 * (self.mirroring.compute_orientation(perspective, position.king(perspective)) as usize % 64);
        }
        let mut counts = [0; PERSPECTIVES];
        for squares in attacks.iter_packed() {
            let (attacker, victim) = (codes[squares / 64], codes[squares % 64]);
            for side in 0..PERSPECTIVES {
                let sum = self.pairing_terms[perspectives[side] as usize][usize::from(attacker << 4 | victim)]
                    + u32::from(
                        self.attack_terms[usize::from(attacker % 8)][(squares ^ orientations[side]) % (64 * 64)],
                    );
                out[side][counts[side]] = sum >> FLAG_BITS;
                counts[side] += usize::from(sum & EXCLUDED_FLAG == 0);
            }
        }
        counts
    }
}

impl FeatureSet for Threats {
    fn dimensions(&self) -> usize {
        self.row_count
    }

    fn max_active(&self) -> usize {
        self.max_active
    }

    impl_write_methods!();
    impl_mirrored_set_methods!();

    fn index_tables(&self) -> Option<IndexTables> {
        let codes: [usize; 12] =
            std::array::from_fn(|index| encode_piece(Color::index(index / 6), Piece::index(index % 6)));
        let pairings = codes.map(|attacker| codes.map(|victim| self.pairings[attacker][victim]));
        // The indices of one origin's attacks are consecutive.
        let find_origin_offset = |attacker: usize, from: usize| {
            let first_target = get_oriented_attacks(self.mirroring, attacker, from).next_square();
            first_target.map_or(0, |to| self.get_attack_index(attacker, Square::index(from), to))
        };
        Some(IndexTables::Threats(Box::new(ThreatTables {
            orientations: self.mirroring.to_orientations(),
            first_rows: pairings.map(|row| row.map(|pairing| pairing.is_feature.then_some(pairing.first_row))),
            is_mutual: pairings.map(|row| row.map(|pairing| pairing.is_mutual)),
            origin_offsets: codes.map(|attacker| std::array::from_fn(|from| find_origin_offset(attacker, from))),
        })))
    }

    fn meanings(&self) -> Vec<(u32, FeatureDescription)> {
        let describe_piece = |code, square| {
            let (color, piece) = decode_piece(code)?;
            let (owner, square) = (Owner::of(color, Color::White), self.mirroring.to_described_square(square));
            Some(PlacedPiece { owner, piece, square }).filter(|placed| placed.is_possible())
        };
        let describe_threat = |(row, Threat { attacker, victim, from, to })| {
            let (attacker, victim) = (describe_piece(attacker, from)?, describe_piece(victim, to)?);
            Some((row, FeatureDescription::Attack { attacker, victim }))
        };
        self.list_threats().into_iter().filter_map(describe_threat).collect()
    }
}
