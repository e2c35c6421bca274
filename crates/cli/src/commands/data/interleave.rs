//! `data interleave`.

use anyhow::Result;
use serde_json::json;

use super::convert::{self, ScoreSource};
use super::inputs::PassCount;
use super::reader::GameOrder;

/// Merge the games of data files, so that every part of the output has them in the same proportions
///
/// Games stay whole, and those of one file keep their order. It converts and filters as `data convert` does.
#[derive(clap::Args)]
#[group(id = "interleave")]
#[command(after_help = "Examples:
  nnue-cli data interleave a.binpack b.binpack mixed.binpack
  nnue-cli data interleave old/:share=0.3 new/ mixed.vf --limit 1e8")]
pub(super) struct Args {
    #[command(flatten)]
    convert: convert::Args,
}

pub(super) fn run(args: &Args) -> Result<()> {
    // The merge needs the size of each input, which a streamed pipe does not have.
    let mut conversion = args.convert.start([&args.convert.output], ScoreSource::Kept, PassCount::Several)?;
    conversion.transfer(|reader, write| reader.read_in_order(GameOrder::Interleaved, write))?;
    conversion.finish(json!({}))
}
