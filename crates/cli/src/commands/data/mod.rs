//! `data`: making, converting and examining training data.

mod convert;
mod dedup;
mod generate;
mod inputs;
mod interleave;
mod king_squares;
pub(super) mod output_file;
mod reader;
mod relabel;
mod shuffle;
mod spill_flags;
mod split;
mod stats;
mod units;

/// Make, convert and examine training data.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Stats(Box<stats::Args>),
    // Not on its `Args`, which other commands flatten into theirs.
    #[command(after_help = "Examples:
  nnue-cli data convert games.pgn games.binpack --pawn-value 208
  nnue-cli data convert a.binpack b.vf quiet.bf.zst --quiet-filtered --min-ply 16")]
    #[command(mut_args = convert::reword_filter_help)]
    Convert(Box<convert::Args>),
    #[command(mut_args = convert::reword_filter_help)]
    Shuffle(Box<shuffle::Args>),
    #[command(mut_args = convert::reword_filter_help)]
    Dedup(Box<dedup::Args>),
    #[command(mut_args = convert::reword_filter_help)]
    Split(Box<split::Args>),
    #[command(mut_args = convert::reword_filter_help)]
    Interleave(Box<interleave::Args>),
    Generate(Box<generate::Args>),
    #[command(mut_args = convert::reword_filter_help)]
    Relabel(Box<relabel::Args>),
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Command::Stats(args) => stats::run(&args),
        Command::Convert(args) => convert::run(&args),
        Command::Shuffle(args) => shuffle::run(&args),
        Command::Dedup(args) => dedup::run(&args),
        Command::Split(args) => split::run(&args),
        Command::Interleave(args) => interleave::run(&args),
        Command::Generate(args) => generate::run(&args),
        Command::Relabel(args) => relabel::run(&args),
    }
}
