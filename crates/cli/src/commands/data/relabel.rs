//! `data relabel`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use nnue_data::{Entry, MAX_EVALUATION, NO_SCORE};
use nnue_eval::{AccumulatorStack, Evaluator, Position};
use rayon::prelude::*;

use super::convert::{self, ScoreSource};
use crate::failure;
use crate::nets::{self, ArchitectureFlags};
use crate::progress::print_diagnostic;

/// Replace the scores of data files with a net's evaluations
///
/// Each score becomes the value that `eval` prints. Order, moves and results stay. It converts and
/// filters as `data convert` does; filters see the old scores.
#[derive(clap::Args)]
#[group(id = "relabel")]
#[command(
    mut_arg("pawn_value", |flag| flag.hide(true)),
    after_help = "Example:\n  nnue-cli data relabel games.binpack taught.binpack --net teacher.nnue"
)]
pub(super) struct Args {
    /// The teacher: a .nnue, a checkpoint, or a headerless net
    #[arg(long, value_name = "FILE")]
    net: PathBuf,
    #[command(flatten)]
    architecture: ArchitectureFlags,
    /// Leave the scores of these entries as they are
    #[arg(long, value_name = "KINDS", value_delimiter = ',', ignore_case = true)]
    keep: Vec<EntryKind>,
    /// The most threads that evaluate [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    convert: convert::Args,
}

/// Entries whose old score may say more than a net can.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum EntryKind {
    /// Positions in check
    Checks,
    /// Scores beyond 31000 either way: mates and tablebase wins
    Mates,
    /// Entries without a score, which training skips
    Unscored,
}

impl EntryKind {
    const ALL: [Self; 3] = [Self::Checks, Self::Mates, Self::Unscored];

    fn includes(self, entry: &Entry) -> bool {
        match self {
            Self::Checks => entry.position.in_check(),
            Self::Mates => entry.score != NO_SCORE && i32::from(entry.score).abs() > MAX_EVALUATION,
            Self::Unscored => entry.score == NO_SCORE,
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Checks => "positions in check (--keep checks leaves them)",
            Self::Mates => "positions that had a mate score (--keep mates leaves them)",
            Self::Unscored => "positions that had no score (--keep unscored leaves them)",
        }
    }
}

/// How many entries of each [`EntryKind`] were rescored.
type Counts = [u64; EntryKind::ALL.len()];

pub(super) fn run(args: &Args) -> Result<()> {
    if args.convert.pawn_value.is_some() {
        return Err(failure::usage("--pawn-value does not apply to relabel, which writes the net's own units"));
    }
    relabel(args, &nets::load_evaluator(&args.net, &args.architecture)?)
}

fn relabel(args: &Args, evaluator: &Evaluator) -> Result<()> {
    let threads = rayon::current_num_threads().min(args.threads.map_or(usize::MAX, usize::from));
    let mut stacks: Vec<_> = (0..threads).map(|_| AccumulatorStack::new(evaluator, &Position::START)).collect();
    let (mut buffer, mut counts) = (Vec::new(), Counts::default());
    let scores = ScoreSource::Replaced(args.architecture.list_inputs(&args.net));
    args.convert.rewrite(scores, |reader, write| {
        reader.read_into(&mut |entries| {
            entries.clone_into(&mut buffer);
            // Consecutive entries stay on one thread, so that those of one game share its refresh cache.
            let chunks = buffer.par_chunks_mut(entries.len().div_ceil(threads).max(1));
            let chunk_counts: Vec<_> =
                chunks.zip(&mut stacks).map(|(chunk, stack)| rescore(chunk, stack, &args.keep)).collect();
            for (kind, count) in counts.iter_mut().enumerate() {
                *count += chunk_counts.iter().map(|counts| counts[kind]).sum::<u64>();
            }
            write(&buffer)
        })?;
        for (kind, count) in EntryKind::ALL.into_iter().zip(counts) {
            if count > 0 {
                print_diagnostic(format!("also scored {count} {}", kind.describe()));
            }
        }
        Ok(())
    })
}

fn rescore(entries: &mut [Entry], stack: &mut AccumulatorStack<'_>, keep: &[EntryKind]) -> Counts {
    let mut counts = Counts::default();
    for entry in entries {
        if keep.iter().any(|kind| kind.includes(entry)) {
            continue;
        }
        for (kind, count) in EntryKind::ALL.into_iter().zip(&mut counts) {
            *count += u64::from(kind.includes(entry));
        }
        stack.reset(&entry.position);
        entry.score = nnue_selfplay::compute_score(stack);
    }
    counts
}
