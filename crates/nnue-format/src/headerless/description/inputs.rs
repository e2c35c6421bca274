//! The section of a layout description that gives the active rows of each table.

use std::fmt::{self, Formatter};

use super::lines::{Lines, format_list, parse_list};
use crate::Block;
use crate::headerless::{ClockBuckets, Inputs, KingBuckets, ThreatVictims};

const MERGED_KINGS_PREFIX: &str = "one for each piece, with both kings in one plane";
const CLOCK_PREFIX: &str = "the index of the last of these that the half-move clock has reached, if any: ";
const THREATS_PREFIX: &str = "threats numbered as Stockfish's Full_Threats, with these victims of P N B R Q K: ";
const ROTATED_LINE: &str = "rotated: each flipped square is also xor-ed with 63, except as the index of a MAP";

pub(super) fn write_inputs(f: &mut Formatter<'_>, blocks: &[Inputs]) -> fmt::Result {
    writeln!(f, "\nACTIVE ROWS, for each side's perspective")?;
    for (table, inputs) in blocks.iter().enumerate() {
        write!(f, "  ft.{table}: ")?;
        write_active_rows(f, inputs)?;
    }
    Ok(())
}

fn write_active_rows(f: &mut Formatter<'_>, inputs: &Inputs) -> fmt::Result {
    match inputs {
        Inputs::Pieces(buckets) => {
            writeln!(f, "one for each piece, kings included")?;
            write_piece_rows(f, buckets, KingBuckets::ROWS, "enemy")?;
        }
        Inputs::MergedKings(buckets) => {
            writeln!(f, "{MERGED_KINGS_PREFIX}")?;
            write_piece_rows(f, buckets, KingBuckets::MERGED_ROWS, "(enemy and not a king)")?;
        }
        Inputs::Block(block) => writeln!(f, "Stockfish's {block}, with Stockfish's own row numbers")?,
        Inputs::Custom { name, .. } => writeln!(f, "those of your feature set {name:?}")?,
        Inputs::Clock(buckets) => writeln!(f, "{CLOCK_PREFIX}{}", format_list(&buckets.0))?,
        Inputs::Threats(victims) => writeln!(f, "{THREATS_PREFIX}{}", format_list(victims.to_letters()))?,
        Inputs::Rotated(inputs) => {
            write_active_rows(f, inputs)?;
            writeln!(f, "    {ROTATED_LINE}")?;
        }
    }
    Ok(())
}

fn write_piece_rows(f: &mut Formatter<'_>, buckets: &KingBuckets, bucket_rows: usize, side: &str) -> fmt::Result {
    let bucket = match buckets.count() {
        1 => String::new(),
        _ => format!("{bucket_rows} * MAP[own king ^ flip] + "),
    };
    writeln!(
        f,
        "    row  = {bucket}384 * {side} + 64 * type + (square ^ flip)
    enemy is 0 or 1; type is 0 to 5 for P N B R Q K; square is 0 for a1, 1 for b1, 63 for h8
    flip = 0 for White's perspective, 56 for Black's"
    )?;
    if buckets.is_mirrored() {
        writeln!(f, "    flip ^= 7 if the own king is on files e to h")?;
    }
    for rank in (0..8).filter(|_| buckets.count() > 1) {
        f.write_str(if rank == 0 { "    MAP  =" } else { "          " })?;
        (0..8).try_for_each(|file| write!(f, " {:>2},", buckets.get_bucket(8 * rank + file)))?;
        writeln!(f, "  // a{0} to h{0}", rank + 1)?;
    }
    Ok(())
}

/// The inputs of the table at index `table`, which has `row_count` rows according to the layout.
pub(super) fn parse_inputs(lines: &Lines, table: usize, row_count: Option<usize>) -> Option<Inputs> {
    let [prefix, next_prefix] = [table, table + 1].map(|table| format!("ft.{table}: "));
    let section = lines.0.iter().skip_while(|line| !line.starts_with(&prefix));
    let section = Lines(section.take_while(|line| !line.starts_with(&next_prefix)).cloned().collect());
    let text = section.find_after(&prefix)?;
    let inputs = if let Some(rest) = text.strip_prefix("Stockfish's ") {
        Inputs::Block(Block::from_name(rest.split(',').next()?)?)
    } else if let Some(name) = text.strip_prefix("those of your feature set ") {
        Inputs::Custom { name: name.trim_matches('"').to_owned(), rows: row_count? }
    } else if let Some(clocks) = text.strip_prefix(CLOCK_PREFIX) {
        Inputs::Clock(ClockBuckets(parse_list(clocks)?))
    } else if let Some(victims) = text.strip_prefix(THREATS_PREFIX) {
        Inputs::Threats(ThreatVictims::from_letters(victims.split(", "))?)
    } else if text == MERGED_KINGS_PREFIX {
        Inputs::MergedKings(parse_king_buckets(&section)?)
    } else {
        Inputs::Pieces(parse_king_buckets(&section)?)
    };
    Some(if section.find_after(ROTATED_LINE).is_some() { Inputs::Rotated(Box::new(inputs)) } else { inputs })
}

fn parse_king_buckets(lines: &Lines) -> Option<KingBuckets> {
    let file_count = if lines.find_after("flip ^= 7").is_some() { 4 } else { 8 };
    let Some(first_rank) = lines.0.iter().position(|line| line.starts_with("MAP =")) else {
        return Some(KingBuckets(vec![0; 8 * file_count]));
    };
    let ranks = lines.0[first_rank..].iter().take(8);
    let buckets = ranks.flat_map(|rank| rank.trim_start_matches("MAP =").split(',').take(file_count));
    let buckets = buckets.map(|bucket| bucket.trim().parse().ok());
    Some(KingBuckets(buckets.collect::<Option<_>>()?))
}
