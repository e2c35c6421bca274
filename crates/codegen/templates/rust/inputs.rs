// ---- Inputs ----
//
// Each block lists the rows of one perspective that differ between two positions. Both positions have the same
// cache key, so the tables give the same entry for either king.

/// Pieces as `64 * (6 * color + type) + square`.
#[derive(Default)]
struct PieceList {
    pieces: [u16; 32],
    len: usize,
}

impl PieceList {
    #[inline]
    fn push_all(&mut self, position: &Position, squares: Bitboard) {
        for square in iter_squares(squares & position.get_occupied()) {
            self.pieces[self.len] = (64 * (6 * position.get_color(square) + position.get_type(square)) + square) as u16;
            self.len += 1;
        }
    }
}

/// What differs between two positions. Both perspectives and all blocks share it, and each block reads a part.
#[allow(dead_code)]
struct Difference<'a> {
    before: &'a Position,
    after: &'a Position,
    changed: Bitboard,
    removed: PieceList,
    added: PieceList,
}

impl<'a> Difference<'a> {
    /// Passes the difference to `consume`, since returning it would copy both lists.
    #[inline(always)]
    fn compute(before: &'a Position, after: &'a Position, changed: Bitboard, consume: impl FnOnce(&Self)) {
        let mut difference = Self { before, after, changed, removed: PieceList::default(), added: PieceList::default() };
        difference.removed.push_all(before, changed);
        difference.added.push_all(after, changed);
        consume(&difference);
    }
}

#[derive(Clone, Default)]
struct RowChanges {
    removed: Vec<usize>,
    added: Vec<usize>,
}

#[derive(Clone, Default)]
struct Changes {
//% for tables
    $table$: RowChanges,
//% end
}

//% for blocks
/// $block_name$: rows $first_row$ to $last_row$ of `$table$`.
mod block$index$ {
    use super::*;

    pub(super) const FIRST_ROW: usize = $first_row$;
//% if !is_clock
    /// By perspective and its king's square: the mask that, xor-ed to a square, flips and mirrors the board.
    #[rustfmt::skip]
    static ORIENTATIONS: [[u8; 64]; 2] = $orientations$;
//% end
//% if is_pieces
    /// By perspective and its king's square: the first row of the king bucket.
    #[rustfmt::skip]
    static KING_OFFSETS: [[usize; 64]; 2] = $king_offsets$;
    /// By perspective and `6 * color + type`: the first row of the piece within a king bucket.
    static PLANE_OFFSETS: [[usize; 12]; 2] = $plane_offsets$;
//% if uses_material_state
    static MATERIAL_OFFSETS: [usize; 3] = $material_offsets$;
//% end

    #[inline]
    pub(super) fn list_changes(difference: &Difference<'_>, perspective: usize, changes: &mut RowChanges) {
        let king = difference.after.get_king(perspective);
        let orientation = usize::from(ORIENTATIONS[perspective][king]);
//% if uses_material_state
        let material_offset = MATERIAL_OFFSETS[compute_material_state(difference.after, perspective)];
        let first_row = FIRST_ROW + KING_OFFSETS[perspective][king] + material_offset;
//% else
        let first_row = FIRST_ROW + KING_OFFSETS[perspective][king];
//% end
        for (list, rows) in [(&difference.removed, &mut changes.removed), (&difference.added, &mut changes.added)] {
            for piece in list.pieces[..list.len].iter().map(|&piece| usize::from(piece)) {
//% if omits_kings
                if piece / 64 % 6 == KING {
                    continue;
                }
//% end
                rows.push(first_row + PLANE_OFFSETS[perspective][piece / 64] + ((piece % 64) ^ orientation));
            }
        }
    }
//% end
//% if is_threats
    // Pieces are numbered `6 * enemy + type`, and squares are oriented.
    /// By attacker and victim: their first row, or -1 if such attacks are no inputs.
    static PAIR_OFFSETS: [[i32; 12]; 12] = $pair_offsets$;
    /// By attacker and victim: whether the victim attacks back, so that only the attack on the lower square counts.
    static IS_MUTUAL: [[bool; 12]; 12] = $is_mutual$;
    /// By attacker and its square: the number of its attacks from all lower squares of an empty board.
    #[rustfmt::skip]
    static ORIGIN_OFFSETS: [[u16; 64]; 12] = $origin_offsets$;

    #[inline]
    fn find_victims(position: &Position, origin: usize) -> Bitboard {
        let occupied = position.get_occupied();
        if occupied >> origin & 1 == 0 {
            return 0;
        }
        occupied & compute_attacks(position.get_color(origin), position.get_type(origin), origin, occupied)
    }

    pub(super) fn list_changes(difference: &Difference<'_>, perspective: usize, changes: &mut RowChanges) {
        let Difference { before, after, changed, .. } = *difference;
        let orientation = usize::from(ORIENTATIONS[perspective][after.get_king(perspective)]);
        let list_rows = |position: &Position, origin: usize, victims: Bitboard, rows: &mut Vec<usize>| {
            let (color, kind) = (position.get_color(origin), position.get_type(origin));
            let (attacker, from) = (6 * (color ^ perspective) + kind, origin ^ orientation);
            // On a flipped board, a pawn moves as one of the other color does.
            let reach = ATTACKS.empty_board[color ^ (orientation >> 5)][kind][from];
            for target in iter_squares(victims) {
                let victim = 6 * (position.get_color(target) ^ perspective) + position.get_type(target);
                let (to, pair_offset) = (target ^ orientation, PAIR_OFFSETS[attacker][victim]);
                if pair_offset >= 0 && !(IS_MUTUAL[attacker][victim] && from < to) {
                    let attack = usize::from(ORIGIN_OFFSETS[attacker][from]) + (reach & ((1 << to) - 1)).count_ones() as usize;
                    rows.push(FIRST_ROW + pair_offset as usize + attack);
                }
            }
        };
        // Only a piece that stands on a changed square, or attacks one, can have other victims.
        let origins = iter_squares(after.get_occupied() & !changed).fold(changed, |origins, square| {
            let reach = ATTACKS.empty_board[after.get_color(square)][after.get_type(square)][square];
            origins | Bitboard::from(reach & changed != 0) << square
        });
        for origin in iter_squares(origins) {
            let (old_victims, new_victims) = (find_victims(before, origin), find_victims(after, origin));
            let kept = if changed >> origin & 1 == 0 { old_victims & new_victims & !changed } else { 0 };
            list_rows(before, origin, old_victims & !kept, &mut changes.removed);
            list_rows(after, origin, new_victims & !kept, &mut changes.added);
        }
    }
//% end
//% if is_pawn_pairs

    pub(super) fn list_changes(difference: &Difference<'_>, perspective: usize, changes: &mut RowChanges) {
        let Difference { before, after, changed, .. } = *difference;
        let orientation = usize::from(ORIENTATIONS[perspective][after.get_king(perspective)]);
        for (position, rows) in [(before, &mut changes.removed), (after, &mut changes.added)] {
            let compute_id = |square| 48 * (position.get_color(square) ^ perspective) + (square ^ orientation) - 8;
            let mut unpaired = position.pieces[PAWN];
            for pawn in iter_squares(unpaired & changed) {
                unpaired ^= 1 << pawn;
                let nearby_files = ((7 << (pawn % 8) >> 1) & 0xFF) * 0x0101_0101_0101_0101;
                for partner in iter_squares(unpaired & nearby_files) {
                    let (first, second) = (compute_id(pawn), compute_id(partner));
                    let (high, low) = (first.max(second), first.min(second));
                    rows.push(FIRST_ROW + high * (high - 1) / 2 + low);
                }
            }
        }
    }
//% end
//% if is_clock
    /// The lowest half-move clock of each row.
    static MIN_CLOCKS: [u16; $row_count$] = $min_clocks$;

    fn find_row(position: &Position) -> Option<usize> {
        let row = MIN_CLOCKS.iter().filter(|&&min_clock| position.halfmove_clock >= min_clock).count().checked_sub(1)?;
        (position.get_occupied() != 0).then_some(FIRST_ROW + row)
    }

    pub(super) fn list_changes(difference: &Difference<'_>, _perspective: usize, changes: &mut RowChanges) {
        let (old_row, new_row) = (find_row(difference.before), find_row(difference.after));
        if old_row != new_row {
            changes.removed.extend(old_row);
            changes.added.extend(new_row);
        }
    }
//% end
}

//% end
/// Positions with the same key number their rows alike, so that one accumulator can be updated from the other.
const CACHE_KEYS: usize = $cache_key_count$;
/// By perspective and its king's square.
#[rustfmt::skip]
static KING_KEYS: [[u8; 64]; 2] = $king_keys$;

#[inline]
fn compute_cache_key(position: &Position, perspective: usize) -> usize {
//% if has_material_states
    let king_key = usize::from(KING_KEYS[perspective][position.get_king(perspective)]);
    3 * king_key + compute_material_state(position, perspective)
//% else
    usize::from(KING_KEYS[perspective][position.get_king(perspective)])
//% end
}

//% if stack_keys
#[inline]
fn select_bucket(position: &Position) -> usize {
    let mut index = 0;
//% for stack_keys
//% if is_piece_count
    static BUCKET_BY_PIECE_COUNT: [u8; 33] = $piece_count_buckets$;
    index = $state_count$ * index + usize::from(BUCKET_BY_PIECE_COUNT[position.get_occupied().count_ones() as usize]);
//% end
//% if is_queens
    let count_queen = |color: usize| usize::from(position.pieces[QUEEN] & position.colors[color] != 0);
    index = 4 * index + 2 * count_queen(position.side_to_move) + count_queen(position.side_to_move ^ 1);
//% end
//% if is_pawn_halves
    const QUEENSIDE: Bitboard = 0x0F0F_0F0F_0F0F_0F0F;
    let pawns = position.pieces[PAWN];
    index = 3 * index + usize::from(pawns & QUEENSIDE == 0) + usize::from(pawns & !QUEENSIDE == 0);
//% end
//% if is_many_officers
    let officers = !(position.pieces[PAWN] | position.pieces[KING]);
    index = 2 * index + usize::from(position.colors.iter().any(|side| (officers & side).count_ones() >= 2));
//% end
//% if is_any_queen
    index = 2 * index + usize::from(position.pieces[QUEEN] != 0);
//% end
//% end
//% if has_stack_table
    static BUCKET_BY_INDEX: [u8; $raw_stack_count$] = $stack_table$;
    usize::from(BUCKET_BY_INDEX[index])
//% else
    index
//% end
}
//% else
fn select_bucket(_position: &Position) -> usize {
    0
}
//% end

