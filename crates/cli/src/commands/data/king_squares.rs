//! The kings of `data stats`, by square and by bucket.

use std::io::{self, Write};

/// The bucket of each square, a1 first.
#[derive(Clone)]
pub(super) struct KingBucketMap([u8; 64]);

impl KingBucketMap {
    /// Takes 64 numbers, or 32 for files a to d of a mirrored board, as a recipe's `king-buckets` does.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let words = text.split(|c: char| c.is_whitespace() || ",[]".contains(c)).filter(|word| !word.is_empty());
        let parse =
            |word: &str| word.parse::<u8>().map_err(|_| format!("expected a bucket from 0 to 255, found {word:?}"));
        let buckets: Vec<u8> = words.map(parse).collect::<Result<_, _>>()?;
        match buckets.len() {
            64 => Ok(Self(std::array::from_fn(|square| buckets[square]))),
            32 => Ok(Self(std::array::from_fn(|square| buckets[square / 8 * 4 + (square % 8).min(7 - square % 8)]))),
            count => Err(format!("expected 32 or 64 buckets, found {count}")),
        }
    }

    /// The sum of `square_counts` in each bucket.
    pub(super) fn sum_by_bucket(&self, square_counts: &[u64; 64]) -> Vec<u64> {
        let mut counts = vec![0; usize::from(self.0.into_iter().max().unwrap_or(0)) + 1];
        self.0.iter().zip(square_counts).for_each(|(&bucket, count)| counts[usize::from(bucket)] += count);
        counts
    }
}

/// Writes a board with the percentage of the kings on each square.
pub(super) fn write_board(out: &mut impl Write, square_counts: &[u64; 64]) -> io::Result<()> {
    let total = square_counts.iter().sum::<u64>().max(1) as f64;
    for (rank, counts) in square_counts.chunks(8).enumerate().rev() {
        let cells: String = counts.iter().map(|&count| format!("{:>6.1}", 100.0 * count as f64 / total)).collect();
        writeln!(out, "  {}{cells}", rank + 1)?;
    }
    writeln!(out, "   {}", ('a'..='h').map(|file| format!("{file:>6}")).collect::<String>())
}
