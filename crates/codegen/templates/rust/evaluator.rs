// ---- Evaluation ----

/// Higher plies share their accumulators with lower ones.
const PLIES: usize = 128;

/// The accumulators of one thread.
#[derive(Clone)]
pub struct Evaluator<'a> {
    network: &'a Network,
    /// By ply and perspective, and then by cache key and perspective.
    accumulators: Vec<Accumulator>,
    /// By ply: the position of its accumulators, and their cache keys.
    stack: Vec<(Position, [Option<usize>; 2])>,
    /// By cache key and perspective.
    cached_positions: Vec<Position>,
    changes: Changes,
}

impl<'a> Evaluator<'a> {
    /// An evaluator that has seen no position yet.
    pub fn new(network: &'a Network) -> Self {
        Self {
            network,
            accumulators: vec![Accumulator::new(network); 2 * (PLIES + CACHE_KEYS)],
            stack: vec![Default::default(); PLIES],
            cached_positions: vec![Position::default(); 2 * CACHE_KEYS],
            changes: Changes::default(),
        }
    }

    /// The value of `position` for the side to move.
    ///
    /// Any position may follow any other: only the rows that differ from an earlier position are applied. `ply`,
    /// the distance from the search's root, says where the parent's accumulators are. It affects only the speed.
    pub fn evaluate(&mut self, position: &Position, ply: usize) -> i32 {
        self.update(position, ply % PLIES);
        let stm = 2 * (ply % PLIES) + position.side_to_move;
        let (stm, nstm) = (&self.accumulators[stm], &self.accumulators[stm ^ 1]);
        let positional = forward(self.network, select_bucket(position), stm, nstm);
//% if psqt
        static PSQT_BUCKET_BY_PIECE_COUNT: [u8; 33] = $psqt_buckets$;
        let column = usize::from(PSQT_BUCKET_BY_PIECE_COUNT[position.get_occupied().count_ones() as usize]);
        let psqt = stm.psqt[column].wrapping_sub(nstm.psqt[column]) / 2;
        (i64::from(psqt.wrapping_add(positional)) * SCORE_SCALE / RAW_SCALE) as i32
//% else
        (i64::from(positional) * SCORE_SCALE / RAW_SCALE) as i32
//% end
    }

    /// Updates from the nearer of the parent and the last position at this ply.
    #[inline]
    fn update(&mut self, position: &Position, ply: usize) {
        let Self { network, accumulators, stack, cached_positions, changes } = self;
        let parent = ply.wrapping_sub(1) % PLIES;
        let from_current = stack[ply].0.find_changed_squares(position);
        let from_parent = stack[parent].0.find_changed_squares(position);
        let is_parent_nearer = from_parent.count_ones() < from_current.count_ones();
        let (source, changed) = if is_parent_nearer { (parent, from_parent) } else { (ply, from_current) };
        let keys = [compute_cache_key(position, WHITE), compute_cache_key(position, BLACK)];
        Difference::compute(&stack[source].0, position, changed, |difference| {
            for perspective in WHITE..BLACK + 1 {
                let index = 2 * ply + perspective;
                if stack[source].1[perspective] == Some(keys[perspective]) {
                    let indices = [2 * source + perspective, index];
                    update_accumulator(network, accumulators, indices, difference, perspective, changes);
                    continue;
                }
                // After a king has changed its bucket, the source is the last position that had the new one.
                let cache_index = 2 * keys[perspective] + perspective;
                let (before, cached) = (&cached_positions[cache_index], 2 * PLIES + cache_index);
                Difference::compute(before, position, before.find_changed_squares(position), |difference| {
                    update_accumulator(network, accumulators, [cached, cached], difference, perspective, changes);
                });
                accumulators.copy_within(cached..=cached, index);
                cached_positions[cache_index] = *position;
            }
        });
        stack[ply] = (*position, [Some(keys[WHITE]), Some(keys[BLACK])]);
    }
}
