// ---- Evaluation ----

// The accumulators of one thread. `network` must be loaded, and must outlive it.
class Evaluator {
public:
    // Higher plies share their accumulators with lower ones.
    static constexpr int PLIES = 128;

    explicit Evaluator(const Network& network)
        : network_(&network),
          stack_(PLIES, {{Accumulator(network), Accumulator(network)}, {}, {-1, -1}}),
          cache_(2 * CACHE_KEYS, {Accumulator(network), {}}) {}

    // The value of `position` for the side to move.
    //
    // Any position may follow any other: only the rows that differ from an earlier position are applied. `ply`,
    // the distance from the search's root, says where the parent's accumulators are. It affects only the speed.
    int evaluate(const Position& position, unsigned ply = 0) {
        const Accumulator* accumulators = update(position, ply).accumulators;
        const Accumulator &stm = accumulators[position.side_to_move], &nstm = accumulators[position.side_to_move ^ 1];
        const std::int32_t positional = forward(*network_, select_bucket(position), stm, nstm);
//% if psqt
        static constexpr std::uint8_t PSQT_BUCKET_BY_PIECE_COUNT[33] = $psqt_buckets$;
        const int column = PSQT_BUCKET_BY_PIECE_COUNT[count_squares(position.get_occupied())];
        const std::int32_t psqt = wrapping_add(stm.psqt[column], -std::int64_t{nstm.psqt[column]}) / 2;
        return static_cast<int>(wrapping_add(psqt, positional) * SCORE_SCALE / RAW_SCALE);
//% else
        return static_cast<int>(positional * SCORE_SCALE / RAW_SCALE);
//% end
    }

private:
    struct StackEntry {
        Accumulator accumulators[2];
        Position position;
        int cache_keys[2];
    };

    struct CacheEntry {
        Accumulator accumulator;
        Position position;
    };

    // Updates from the nearer of the parent and the last position at this ply.
    const StackEntry& update(const Position& position, unsigned ply) {
        StackEntry& current = stack_[ply % PLIES];
        const StackEntry& parent = stack_[(ply - 1) % PLIES];
        const Bitboard from_current = current.position.find_changed_squares(position);
        const Bitboard from_parent = parent.position.find_changed_squares(position);
        const bool is_parent_nearer = count_squares(from_parent) < count_squares(from_current);
        const StackEntry& source = is_parent_nearer ? parent : current;
        const Difference difference(source.position, position, is_parent_nearer ? from_parent : from_current);
        for (int perspective = White; perspective <= Black; ++perspective) {
            const int key = compute_cache_key(position, perspective);
            Accumulator& accumulator = current.accumulators[perspective];
            if (key == source.cache_keys[perspective]) {
                accumulator.update(*network_, source.accumulators[perspective], difference, perspective);
            } else {
                accumulator = refresh(position, perspective, key);
            }
            current.cache_keys[perspective] = key;
        }
        current.position = position;
        return current;
    }

    // After a king has changed its bucket, updates from the last position that had the new one.
    const Accumulator& refresh(const Position& position, int perspective, int key) {
        CacheEntry& cached = cache_[2 * key + perspective];
        const Difference difference(cached.position, position, cached.position.find_changed_squares(position));
        cached.accumulator.update(*network_, cached.accumulator, difference, perspective);
        cached.position = position;
        return cached.accumulator;
    }

    const Network* network_;
    std::vector<StackEntry> stack_;  // by ply
    std::vector<CacheEntry> cache_;  // by cache key and perspective
};

}  // namespace nnue

#undef NNUE_UNROLL
//% if has_float_layers
#undef NNUE_UNFUSED
//% end
