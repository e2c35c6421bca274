//! `data shuffle`.

use nnue_data::Shuffler;

use super::convert::{self, ScoreSource};
use super::spill_flags::SpillFlags;
use crate::progress::Progress;

/// Join data files and shuffle their positions, however many there are
///
/// It converts and filters as `data convert` does. The order depends only on the positions' number
/// and the seed. With --limit, the output is a uniform sample.
#[derive(clap::Args)]
#[group(id = "shuffle")]
#[command(after_help = "Example:
  nnue-cli data shuffle a.bf b.bf shuffled.bf --seed 1")]
pub(super) struct Args {
    #[command(flatten)]
    spill: SpillFlags,
    #[command(flatten)]
    convert: convert::Args,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (memory, directory) = (args.spill.get_memory_bytes(), args.spill.get_directory(&args.convert.output));
    args.convert.rewrite(ScoreSource::Kept, |reader, write| {
        let memory = reader.limit_memory(memory);
        let (mut shuffler, mut count) = (Shuffler::new(args.convert.seed, memory, directory)?, 0);
        reader.read_into(&mut |entries| {
            count += entries.len() as u64;
            Ok(shuffler.add(entries)?)
        })?;
        let progress = Progress::new("writing", "positions", Some(count));
        shuffler.finish(|entries| write(entries).map(|()| progress.advance(entries.len() as u64)))
    })
}
