//! `nnue-cli eval`.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use nnue_data::{Dataset, OpenOptions};
use nnue_eval::{AccumulatorStack, Evaluation, Evaluator, Position};
use rayon::prelude::*;

use crate::fens::{self, FenReader, Line};
use crate::nets::{self, ArchitectureFlags};

/// Consecutive lines stay on one thread, where those of one game share its refresh cache.
const LINES_PER_THREAD: usize = 4096;
/// Fewer lines than this are not worth another thread.
const MIN_LINES_PER_THREAD: usize = 256;

/// Evaluate positions with a net, exactly as the engine does
///
/// Prints the header `psqt positional value`, then one tab-separated row for each position, from the
/// side to move's point of view. The value is in the engine's internal units; the others are raw.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli eval net.nnue positions.epd
  nnue-cli eval runs/001/last.bin games.binpack")]
pub(crate) struct Args {
    /// A .nnue, a headerless net, or a checkpoint to evaluate as it would be exported
    net: PathBuf,
    /// A file with one FEN or EPD a line, - for stdin, one FEN in quotes, or training data in any
    /// format; blank lines and lines that start with # are skipped
    #[arg(default_value = "-")]
    fens: PathBuf,
    #[command(flatten)]
    architecture: ArchitectureFlags,
    /// The most threads to use [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// The positions to evaluate.
enum Input {
    Lines(FenReader),
    Entries(Dataset),
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let input = match fens::open_as_dataset(&args.fens, OpenOptions::default())? {
        Some(dataset) => Input::Entries(dataset),
        None => Input::Lines(FenReader::open(&args.fens)?),
    };
    evaluate(&args, &nets::load_evaluator(&args.net, &args.architecture)?, input)
}

fn evaluate(args: &Args, evaluator: &Evaluator, input: Input) -> anyhow::Result<()> {
    let threads = rayon::current_num_threads().min(args.threads.map_or(usize::MAX, usize::from));
    let mut printer = RowPrinter { evaluator, threads, stacks: Vec::new(), is_json: args.json, has_rows: false };
    let (header, footer) =
        if args.json { ("{\"evaluations\": [", "\n]}\n") } else { ("psqt\tpositional\tvalue\n", "") };
    io::stdout().write_all(header.as_bytes())?;
    match input {
        Input::Lines(mut reader) => {
            while let lines @ [_, ..] = &reader.next_batch(threads * LINES_PER_THREAD)?[..] {
                printer.print_rows(lines, Line::parse)?;
            }
        }
        Input::Entries(dataset) => {
            dataset.read_weighted(None, 0, |entries, _| printer.print_rows(entries, |entry| Ok(entry.position)))?;
            fens::print_data_warnings(&dataset);
        }
    }
    Ok(io::stdout().write_all(footer.as_bytes())?)
}

struct RowPrinter<'a> {
    evaluator: &'a Evaluator,
    threads: usize,
    /// One for each thread that has been needed.
    stacks: Vec<AccumulatorStack<'a>>,
    is_json: bool,
    has_rows: bool,
}

impl RowPrinter<'_> {
    /// Prints the rows in order, up to the first item that has no position.
    fn print_rows<T: Sync>(
        &mut self,
        items: &[T],
        get_position: impl Fn(&T) -> anyhow::Result<Position> + Sync,
    ) -> anyhow::Result<()> {
        let chunk_len = items.len().div_ceil(self.threads).max(MIN_LINES_PER_THREAD);
        while self.stacks.len() * chunk_len < items.len() {
            self.stacks.push(AccumulatorStack::new(self.evaluator, &Position::START));
        }
        let results: Vec<_> = items
            .par_chunks(chunk_len)
            .zip(&mut self.stacks)
            .map(|(items, stack)| {
                let mut rows = Vec::new();
                let result = write_rows(items.iter().map(&get_position), stack, self.is_json, &mut rows);
                (rows, result)
            })
            .collect();
        for (rows, result) in results {
            let is_first = !rows.is_empty() && !std::mem::replace(&mut self.has_rows, true);
            // Each JSON row starts with a comma, which the first must not have.
            io::stdout().write_all(&rows[usize::from(self.is_json && is_first)..])?;
            result?;
        }
        Ok(())
    }
}

fn write_rows(
    positions: impl Iterator<Item = anyhow::Result<Position>>,
    stack: &mut AccumulatorStack<'_>,
    is_json: bool,
    rows: &mut Vec<u8>,
) -> anyhow::Result<()> {
    for position in positions {
        stack.reset(&position?);
        let Evaluation { psqt, positional, value } = stack.evaluate();
        match is_json {
            true => write!(rows, ",\n  {{\"psqt\": {psqt}, \"positional\": {positional}, \"value\": {value}}}")?,
            false => writeln!(rows, "{psqt}\t{positional}\t{value}")?,
        }
    }
    Ok(())
}
