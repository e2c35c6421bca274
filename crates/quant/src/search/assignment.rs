//! The assignment problem, solved exactly by shortest augmenting paths.

/// The maximum number of rows and of columns: the groups in one move of the search.
pub(super) const BLOCK_LEN: usize = 64;

/// A score for each row and column.
pub(super) type Scores = [[u32; BLOCK_LEN]; BLOCK_LEN];

const INFINITE_DISTANCE: i32 = i32::MAX / 2;

/// Assigns a row to each of the first `len` columns, maximizing the sum of their scores.
#[inline(always)]
pub(super) fn solve(scores: &Scores, len: usize) -> [usize; BLOCK_LEN] {
    let (mut row_by_column, mut column_by_row) = ([None::<usize>; BLOCK_LEN], [0; BLOCK_LEN]);
    let mut potential = [0i32; BLOCK_LEN];
    for start in 0..len {
        // Dijkstra's search, from the new row to a free column. Whole arrays keep it vectorized.
        let (mut distance, mut reached_from) = ([INFINITE_DISTANCE; BLOCK_LEN], [0u32; BLOCK_LEN]);
        let mut closed: [i32; BLOCK_LEN] =
            std::array::from_fn(|j| if j < len { -INFINITE_DISTANCE } else { INFINITE_DISTANCE });
        let (mut row, mut base) = (start, 0);
        let mut column = loop {
            let mut nearest = INFINITE_DISTANCE;
            for j in 0..BLOCK_LEN {
                let candidate_distance = base + potential[j] - scores[row][j] as i32;
                let is_shorter = candidate_distance.max(closed[j]) < distance[j];
                distance[j] = if is_shorter { candidate_distance } else { distance[j] };
                reached_from[j] = if is_shorter { row as u32 } else { reached_from[j] };
                nearest = nearest.min(distance[j].max(closed[j]));
            }
            let index_if_nearest = |j: usize| match distance[j].max(closed[j]) == nearest {
                true => j as u32,
                false => u32::MAX,
            };
            let column = (0..BLOCK_LEN).map(index_if_nearest).fold(u32::MAX, u32::min) as usize;
            closed[column] = INFINITE_DISTANCE;
            let Some(assigned_row) = row_by_column[column] else {
                break column;
            };
            (row, base) = (assigned_row, nearest + scores[assigned_row][column] as i32 - potential[column]);
        };
        for j in 0..BLOCK_LEN {
            potential[j] += (distance[column] - distance[j]).max(0);
        }
        loop {
            let row = reached_from[column] as usize;
            row_by_column[column] = Some(row);
            column = std::mem::replace(&mut column_by_row[row], column);
            if row == start {
                break;
            }
        }
    }
    row_by_column.map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::super::Rng;
    use super::*;

    fn solve_by_brute_force(scores: &Scores, len: usize, row: usize, used: u32) -> u32 {
        let free = (0..len).filter(|column| used >> column & 1 == 0);
        free.map(|j| scores[row][j] + solve_by_brute_force(scores, len, row + 1, used | 1 << j)).max().unwrap_or(0)
    }

    #[test]
    fn matches_brute_force() {
        let mut rng = Rng::seed_from_u64(1);
        for case in 0..280 {
            let (len, max_value) = (1 + case % 7, [3, 1 << 22][case % 2]);
            let scores = [[0; BLOCK_LEN]; BLOCK_LEN].map(|row| row.map(|_| rng.random_range(0..max_value)));
            let mut rows = solve(&scores, len)[..len].to_vec();
            let sum: u32 = (0..len).map(|column| scores[rows[column]][column]).sum();
            assert_eq!(sum, solve_by_brute_force(&scores, len, 0, 0));
            rows.sort_unstable();
            assert!(rows.into_iter().eq(0..len));
        }
    }
}
