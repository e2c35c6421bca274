// ---- Inputs ----
//
// Each block lists the rows of one perspective that differ between two positions. Both positions have the same
// cache key, so the tables give the same entry for either king.

template <int CAPACITY>
struct RowList {
    int rows[CAPACITY];
    int count = 0;

    void push(int row) { rows[count++] = row; }
    const int* begin() const { return rows; }
    const int* end() const { return rows + count; }
};

template <int CAPACITY>
struct RowChanges {
    RowList<CAPACITY> removed, added;
};

// What differs between two positions. Both perspectives and all blocks share it.
struct Difference {
    const Position &before, &after;
    Bitboard changed;
    // The pieces on the changed squares, as 64 * (6 * color + type) + square.
    RowChanges<32> pieces;

    Difference(const Position& source, const Position& target, Bitboard squares)
        : before(source), after(target), changed(squares) {
        list_pieces(before, pieces.removed);
        list_pieces(after, pieces.added);
    }

    void list_pieces(const Position& position, RowList<32>& list) const {
        for (Bitboard squares = changed & position.get_occupied(); squares;) {
            const int square = pop_square(squares);
            list.push(64 * (6 * position.get_color(square) + position.get_type(square)) + square);
        }
    }
};

struct Changes {
//% for tables
    RowChanges<$max_active$> $table$;
//% end
};

//% for blocks
// $block_name$: rows $first_row$ to $last_row$ of $table$.
namespace block$index$ {

inline constexpr int FIRST_ROW = $first_row$;
//% if !is_clock
// By perspective and its king's square: the mask that, xor-ed to a square, flips and mirrors the board.
inline constexpr std::uint8_t ORIENTATIONS[2][64] = $orientations$;
//% end
//% if is_pieces
// By perspective and its king's square: the first row of the king bucket.
inline constexpr int KING_OFFSETS[2][64] = $king_offsets$;
// By perspective and 6 * color + type: the first row of the piece within a king bucket.
inline constexpr int PLANE_OFFSETS[2][12] = $plane_offsets$;
//% if uses_material_state
inline constexpr int MATERIAL_OFFSETS[3] = $material_offsets$;
//% end

inline void list_changes(const Difference& difference, int perspective, Changes& changes) {
    const int king = difference.after.get_king(perspective), orientation = ORIENTATIONS[perspective][king];
//% if uses_material_state
    const int material_offset = MATERIAL_OFFSETS[compute_material_state(difference.after, perspective)];
    const int first_row = FIRST_ROW + KING_OFFSETS[perspective][king] + material_offset;
//% else
    const int first_row = FIRST_ROW + KING_OFFSETS[perspective][king];
//% end
    const auto list_rows = [&](const RowList<32>& pieces, auto& rows) {
        for (unsigned piece : pieces) {
//% if omits_kings
            if (piece / 64 % 6 == King) continue;
//% end
            rows.push(first_row + PLANE_OFFSETS[perspective][piece / 64] + (static_cast<int>(piece % 64) ^ orientation));
        }
    };
    list_rows(difference.pieces.removed, changes.$table$.removed);
    list_rows(difference.pieces.added, changes.$table$.added);
}
//% end
//% if is_threats
// Pieces are numbered 6 * enemy + type, and squares are oriented.
// By attacker and victim: their first row, or -1 if such attacks are no inputs.
inline constexpr int PAIR_OFFSETS[12][12] = $pair_offsets$;
// By attacker and victim: whether the victim attacks back, so that only the attack on the lower square counts.
inline constexpr bool IS_MUTUAL[12][12] = $is_mutual$;
// By attacker and its square: the number of its attacks from all lower squares of an empty board.
inline constexpr std::uint16_t ORIGIN_OFFSETS[12][64] = $origin_offsets$;

inline void list_changes(const Difference& difference, int perspective, Changes& changes) {
    const Position &before = difference.before, &after = difference.after;
    const int orientation = ORIENTATIONS[perspective][after.get_king(perspective)];
    const auto find_victims = [](const Position& position, int origin) -> Bitboard {
        const Bitboard occupied = position.get_occupied();
        if (!(occupied >> origin & 1)) return 0;
        return occupied & compute_attacks(position.get_color(origin), position.get_type(origin), origin, occupied);
    };
    const auto list_rows = [&](const Position& position, int origin, Bitboard victims, auto& rows) {
        const int color = position.get_color(origin), type = position.get_type(origin);
        const int attacker = 6 * (color ^ perspective) + type, from = origin ^ orientation;
        // On a flipped board, a pawn moves as one of the other color does.
        const Bitboard reach = ATTACKS.empty_board[color ^ (orientation >> 5)][type][from];
        while (victims) {
            const int target = pop_square(victims), to = target ^ orientation;
            const int victim = 6 * (position.get_color(target) ^ perspective) + position.get_type(target);
            if (PAIR_OFFSETS[attacker][victim] < 0 || (IS_MUTUAL[attacker][victim] && from < to)) continue;
            const int attack = ORIGIN_OFFSETS[attacker][from] + count_squares(reach & ((Bitboard{1} << to) - 1));
            rows.push(FIRST_ROW + PAIR_OFFSETS[attacker][victim] + attack);
        }
    };
    // Only a piece that stands on a changed square, or attacks one, can have other victims.
    const Bitboard changed = difference.changed, unchanged_pieces = after.get_occupied() & ~changed;
    Bitboard origins = changed;
    for (Bitboard squares = unchanged_pieces; squares;) {
        const int square = pop_square(squares);
        const Bitboard reach = ATTACKS.empty_board[after.get_color(square)][after.get_type(square)][square];
        origins |= Bitboard{(reach & changed) != 0} << square;
    }
    while (origins) {
        const int origin = pop_square(origins);
        const Bitboard old_victims = find_victims(before, origin), new_victims = find_victims(after, origin);
        const Bitboard kept = changed >> origin & 1 ? 0 : old_victims & new_victims & ~changed;
        list_rows(before, origin, old_victims & ~kept, changes.$table$.removed);
        list_rows(after, origin, new_victims & ~kept, changes.$table$.added);
    }
}
//% end
//% if is_pawn_pairs

inline void list_changes(const Difference& difference, int perspective, Changes& changes) {
    const Position &before = difference.before, &after = difference.after;
    const int orientation = ORIENTATIONS[perspective][after.get_king(perspective)];
    const Bitboard changed = difference.changed;
    const auto list_rows = [&](const Position& position, auto& rows) {
        const auto compute_id = [&](int square) {
            return 48 * (position.get_color(square) ^ perspective) + (square ^ orientation) - 8;
        };
        Bitboard unpaired = position.pieces[Pawn];
        for (Bitboard pawns = unpaired & changed; pawns;) {
            const int pawn = pop_square(pawns);
            unpaired ^= Bitboard{1} << pawn;
            const Bitboard nearby_files = ((7u << pawn % 8 >> 1) & 0xFF) * Bitboard{0x0101010101010101};
            for (Bitboard partners = unpaired & nearby_files; partners;) {
                const int first = compute_id(pawn), second = compute_id(pop_square(partners));
                const int high = std::max(first, second), low = std::min(first, second);
                rows.push(FIRST_ROW + high * (high - 1) / 2 + low);
            }
        }
    };
    list_rows(before, changes.$table$.removed);
    list_rows(after, changes.$table$.added);
}
//% end
//% if is_clock
// The lowest half-move clock of each row.
inline constexpr int MIN_CLOCKS[$row_count$] = $min_clocks$;

inline void list_changes(const Difference& difference, int, Changes& changes) {
    const auto find_row = [](const Position& position) {
        int row = -1;
        for (int min_clock : MIN_CLOCKS) row += position.halfmove_clock >= min_clock;
        return position.get_occupied() ? row : -1;
    };
    const int old_row = find_row(difference.before), new_row = find_row(difference.after);
    if (old_row != new_row && old_row >= 0) changes.$table$.removed.push(FIRST_ROW + old_row);
    if (old_row != new_row && new_row >= 0) changes.$table$.added.push(FIRST_ROW + new_row);
}
//% end

}  // namespace block$index$

//% end
// Positions with the same key number their rows alike, so that one accumulator can be updated from the other.
inline constexpr int CACHE_KEYS = $cache_key_count$;
// By perspective and its king's square.
inline constexpr std::uint8_t KING_KEYS[2][64] = $king_keys$;

inline int compute_cache_key(const Position& position, int perspective) {
//% if has_material_states
    return 3 * KING_KEYS[perspective][position.get_king(perspective)] + compute_material_state(position, perspective);
//% else
    return KING_KEYS[perspective][position.get_king(perspective)];
//% end
}

//% if stack_keys
inline int select_bucket(const Position& position) {
    int index = 0;
//% for stack_keys
//% if is_piece_count
    static constexpr std::uint8_t BUCKET_BY_PIECE_COUNT[33] = $piece_count_buckets$;
    index = $state_count$ * index + BUCKET_BY_PIECE_COUNT[count_squares(position.get_occupied())];
//% end
//% if is_queens
    const auto has_queen = [&](int color) { return (position.pieces[Queen] & position.colors[color]) != 0; };
    index = 4 * index + 2 * has_queen(position.side_to_move) + has_queen(position.side_to_move ^ 1);
//% end
//% if is_pawn_halves
    constexpr Bitboard QUEENSIDE = 0x0F0F0F0F0F0F0F0F;
    index = 3 * index + !(position.pieces[Pawn] & QUEENSIDE) + !(position.pieces[Pawn] & ~QUEENSIDE);
//% end
//% if is_many_officers
    const Bitboard officers = ~(position.pieces[Pawn] | position.pieces[King]);
    const auto has_many_officers = [&](int color) { return count_squares(officers & position.colors[color]) >= 2; };
    index = 2 * index + (has_many_officers(White) || has_many_officers(Black));
//% end
//% if is_any_queen
    index = 2 * index + (position.pieces[Queen] != 0);
//% end
//% end
//% if has_stack_table
    static constexpr std::uint8_t BUCKET_BY_INDEX[$raw_stack_count$] = $stack_table$;
    return BUCKET_BY_INDEX[index];
//% else
    return index;
//% end
}
//% else
inline int select_bucket(const Position&) { return 0; }
//% end

