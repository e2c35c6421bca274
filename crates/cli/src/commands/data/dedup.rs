//! `data dedup`.

use anyhow::Result;
use nnue_data::{DuplicateFinder, Entry, NO_SCORE};
use serde_json::json;

use super::convert::{self, ScoreSource};
use super::inputs::PassCount;
use super::spill_flags::SpillFlags;
use crate::progress::print_diagnostic;
use crate::stop;

/// Join data files and keep only the first entry of each position, however many there are
///
/// Positions are equal if their pieces, side to move, castling rights and en-passant square are. The
/// order stays. It converts and filters as `data convert` does, and compares what the filters keep.
#[derive(clap::Args)]
#[group(id = "dedup")]
#[command(after_help = "Examples:
  nnue-cli data dedup a.bf b.bf unique.bf
  nnue-cli data dedup games.binpack marked.binpack --mark --memory 4096")]
pub(super) struct Args {
    /// Keep each duplicate but remove its score, so that games stay whole and training skips it
    #[arg(long)]
    mark: bool,
    #[command(flatten)]
    spill: SpillFlags,
    #[command(flatten)]
    convert: convert::Args,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let output = &args.convert.output;
    let mut conversion = args.convert.start([output], ScoreSource::Kept, PassCount::Several)?;
    let memory_bytes = conversion.reader.limit_memory(args.spill.get_memory_bytes());
    let mut finder = DuplicateFinder::new(memory_bytes, args.spill.get_directory(output))?;
    conversion.reader.read_into(&mut |entries| Ok(finder.add(entries)?))?;
    let mut filter = finder.finish(stop::check)?;

    let mut kept_entries = Vec::new();
    conversion.transfer(|reader, write| {
        reader.read_into(&mut |entries| {
            kept_entries.clear();
            for entry in entries {
                match filter.is_next_duplicate()? {
                    false => kept_entries.push(*entry),
                    true if args.mark => kept_entries.push(Entry { score: NO_SCORE, ..*entry }),
                    true => {}
                }
            }
            write(&kept_entries)
        })
    })?;
    let (position_count, duplicate_count) = (filter.entry_count(), filter.duplicate_count());
    print_diagnostic(format!("{duplicate_count} of {position_count} positions repeat an earlier one"));
    conversion.finish(json!({"positions": position_count, "duplicates": duplicate_count}))
}
