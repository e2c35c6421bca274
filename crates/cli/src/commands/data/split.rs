//! `data split`.

use std::path::PathBuf;

use anyhow::Result;
use nnue_data::{Entry, GameGrouper, Split};
use serde_json::json;

use super::convert::{self, ScoreSource};
use super::inputs::PassCount;
use super::output_file::OutputFile;
use super::reader::LimitReached;
use crate::failure;

/// Divide the games of data files between two files, such as training and validation data
///
/// A game's last position decides where it goes, so all copies of a game are in one file, whatever the
/// seed. It converts and filters as `data convert` does; --limit applies to each file.
#[derive(clap::Args)]
#[group(id = "split")]
#[command(after_help = "Example:
  nnue-cli data split games.binpack train.binpack --held-out validation.binpack --fraction 0.02")]
pub(super) struct Args {
    /// The file for the held-out games; OUTPUT gets the others
    #[arg(long, value_name = "FILE")]
    held_out: PathBuf,
    /// The fraction of the games to hold out
    #[arg(long, value_name = "X", default_value_t = 0.01, allow_negative_numbers = true)]
    fraction: f64,
    #[command(flatten)]
    convert: convert::Args,
}

pub(super) fn run(args: &Args) -> Result<()> {
    if !(args.fraction > 0.0 && args.fraction < 1.0) {
        return Err(failure::usage(format!("--fraction is {}, expected a number between 0 and 1", args.fraction)));
    }
    if args.held_out == args.convert.output {
        return Err(failure::usage("--held-out names the output; choose two different files"));
    }
    let paths = [&args.convert.output, &args.held_out];
    let mut conversion = args.convert.start(paths, ScoreSource::Kept, PassCount::One)?;
    let mut grouper = GameGrouper::new(conversion.reader.dataset().files().all(|file| file.description.has_plies));
    let mut sides = Sides { fraction: args.fraction, entries: Default::default(), game_counts: [0; 2] };
    let outputs = &mut conversion.outputs;
    conversion.reader.read_into(&mut |entries| {
        grouper.add(entries, |game| sides.add_game(game));
        sides.write(outputs)?;
        LimitReached::check(outputs.iter().all(OutputFile::is_full))
    })?;
    grouper.flush(|game| sides.add_game(game));
    sides.write(outputs)?;
    let [other_count, held_out_count] = sides.game_counts;
    conversion.finish(json!({"games": other_count + held_out_count, "held_out_games": held_out_count}))
}

/// The entries that are not yet written, and the games so far: of the output, and of the held-out file.
struct Sides {
    fraction: f64,
    entries: [Vec<Entry>; 2],
    game_counts: [u64; 2],
}

impl Sides {
    fn add_game(&mut self, game: &[Entry]) {
        let side = usize::from(Split::holds_out(game, self.fraction));
        self.entries[side].extend_from_slice(game);
        self.game_counts[side] += 1;
    }

    fn write(&mut self, outputs: &mut [OutputFile]) -> Result<()> {
        for (entries, output) in self.entries.iter_mut().zip(outputs) {
            output.write(entries)?;
            entries.clear();
        }
        Ok(())
    }
}
