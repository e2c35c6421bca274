//! `data stats`: validates data files and prints statistics.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use nnue_data::{Filter, Filters, OpenOptions, Stats};
use serde_json::{Map, Value, json};

use super::inputs::{Inputs, PassCount};
use super::king_squares::{self, KingBucketMap};
use crate::fens::print_data_warnings;
use crate::filter_flags::FilterFlags;
use crate::progress::{Progress, print_diagnostic};

/// Check every entry of data files, and count scores, results, pieces, kings and what the filters drop.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli data stats games.binpack
  nnue-cli data stats games/ --json")]
pub(super) struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Also estimate how many positions repeat an earlier one; `data dedup` counts them exactly
    #[arg(long)]
    duplicates: bool,
    /// Also count the kings in each bucket of this map: 64 numbers, a1 first, or 32 for files a to d
    #[arg(long, value_name = "LIST", value_parser = KingBucketMap::parse)]
    king_buckets: Option<KingBucketMap>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterFlags,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let filters = args.filters.apply_overrides(&Filters::default())?;
    let options = OpenOptions { allow_unverified_labels: true, ..OpenOptions::default() };
    let dataset = args.inputs.open(&filters, PassCount::One, options)?;
    if dataset.has_shares() || dataset.files().any(|file| file.description.weight != 1.0) {
        print_diagnostic("note: weights do not apply here, so every entry is counted once");
    }
    let total = dataset.has_known_size().then(|| dataset.size());
    let progress = Progress::new("reading", "bytes", total);
    let byte_count = AtomicU64::new(0);
    let advance = |bytes| {
        byte_count.fetch_add(bytes, Ordering::Relaxed);
        progress.advance(bytes);
    };
    let (file_stats, unique_count) = match args.duplicates {
        true => Stats::compute_with_unique(&dataset, &filters, advance)
            .map(|(stats, unique)| (stats, Some(unique.estimate())))?,
        false => (Stats::compute_per_file(&dataset, &filters, advance)?, None),
    };
    drop(progress);
    print_data_warnings(&dataset);

    for (file, stats) in dataset.files().zip(&file_stats).filter(|(_, stats)| stats.signs_disagree()) {
        print_diagnostic(format!(
            "warning: {}: scores and results disagree in sign in {:.0}% of the clear cases; if they do not have the point of view that is usual in {}, state it with :score-pov= or :result-pov= after the path",
            file.name,
            compute_percent(stats.wrong_predictions, stats.predictions),
            file.format,
        ));
    }
    let scored_files = dataset.files().filter(|file| file.description.has_scores);
    let stats = file_stats.into_iter().fold(Stats::default(), |total, stats| total + stats);
    let report = Report {
        files: dataset.files().len(),
        bytes: total.unwrap_or(byte_count.into_inner()),
        score_units: scored_files.map(|file| file.description.score_unit.to_string()).collect(),
        duplicate_count: unique_count.map(|count| stats.positions.saturating_sub(count)),
        king_buckets: args.king_buckets.as_ref().map(|map| map.sum_by_bucket(&stats.king_squares)),
        stats,
        filters: dataset.resolve_filters(&filters)?,
    };
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{:#}", report.to_json())?;
    } else {
        report.write_text(&mut out)?;
    }
    Ok(())
}

fn compute_ratio(value: f64, total: u64) -> f64 {
    value / total.max(1) as f64
}

fn compute_percent(value: u64, total: u64) -> f64 {
    100.0 * compute_ratio(value as f64, total)
}

struct Report {
    files: usize,
    bytes: u64,
    score_units: BTreeSet<String>,
    stats: Stats,
    duplicate_count: Option<u64>,
    king_buckets: Option<Vec<u64>>,
    /// Those of each file.
    filters: Vec<Filters>,
}

impl Report {
    fn scored_count(&self) -> u64 {
        self.stats.magnitudes.iter().sum()
    }

    fn count_without_result(&self) -> u64 {
        self.stats.positions - self.stats.results.iter().sum::<u64>()
    }

    /// The minimum and maximum magnitude of each bin of scores that occurs, and its count.
    fn iter_score_bins(&self) -> impl Iterator<Item = (u32, u32, u64)> {
        let bins = (0..).zip(self.stats.magnitudes).filter(|&(_, count)| count > 0);
        bins.map(|(bits, count)| ((1 << bits) / 2, (1 << bits) - 1, count))
    }

    fn iter_dropped_counts(&self) -> impl Iterator<Item = (&str, u64)> {
        let is_enabled = |&filter: &Filter| self.filters.iter().any(|filters| filters.is_enabled(filter));
        let enabled = Filter::ALL.into_iter().filter(is_enabled);
        enabled.map(|filter| (filter.name(), self.stats.filters.dropped(filter)))
    }

    fn to_json(&self) -> Value {
        let stats = &self.stats;
        let [losses, draws, wins] = stats.results;
        let bins = self.iter_score_bins().map(|(from, to, count)| json!({"from": from, "to": to, "count": count}));
        let dropped = self.iter_dropped_counts().map(|(name, count)| (name.replace(' ', "_"), count.into()));
        json!({
            "files": self.files,
            "bytes": self.bytes,
            "positions": stats.positions,
            "games": stats.games,
            "white_to_move": stats.white_to_move,
            "mean_ply": compute_ratio(stats.ply_sum as f64, stats.positions),
            "results": {"wins": wins, "draws": draws, "losses": losses},
            "without_result": self.count_without_result(),
            "scores": {
                "units": self.score_units,
                "count": self.scored_count(),
                "min": stats.score_range.map(|range| range.0),
                "max": stats.score_range.map(|range| range.1),
                "mean": compute_ratio(stats.score_sum as f64, self.scored_count()),
                "mean_magnitude": compute_ratio(stats.magnitude_sum as f64, self.scored_count()),
                "magnitudes": bins.collect::<Value>(),
                "share_against_result": compute_ratio(stats.wrong_predictions as f64, stats.predictions),
            },
            "piece_counts": stats.piece_counts.as_slice(),
            "duplicates": self.duplicate_count,
            "king_squares": stats.king_squares.as_slice(),
            "king_buckets": self.king_buckets,
            "filters": {"kept": stats.filters.kept(), "dropped": dropped.collect::<Map<_, _>>()},
        })
    }

    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let stats = &self.stats;
        let format_row = |label: &str, count: u64| {
            format!("  {label:<18}{count:>14} {:>6.1}%", compute_percent(count, stats.positions))
        };
        writeln!(
            out,
            "files      {} ({} bytes, {:.2} a position)",
            self.files,
            self.bytes,
            compute_ratio(self.bytes as f64, stats.positions)
        )?;
        writeln!(
            out,
            "positions  {} (White to move in {:.1}%, mean ply {:.1})",
            stats.positions,
            compute_percent(stats.white_to_move, stats.positions),
            compute_ratio(stats.ply_sum as f64, stats.positions)
        )?;
        if stats.games > 0 {
            writeln!(out, "games      {}", stats.games)?;
        }
        if let Some(count) = self.duplicate_count {
            writeln!(out, "duplicates about {count} ({:.1}%)", compute_percent(count, stats.positions))?;
        }
        if let Some((min, max)) = stats.score_range {
            let units = Vec::from_iter(self.score_units.iter().cloned()).join(" and ");
            writeln!(
                out,
                "scores     {min} to {max} (mean {:.1}, mean magnitude {:.1}), in {units}",
                compute_ratio(stats.score_sum as f64, self.scored_count()),
                compute_ratio(stats.magnitude_sum as f64, self.scored_count())
            )?;
        }

        writeln!(out, "\nresults, for the side to move")?;
        for (label, count) in ["loss", "draw", "win"].into_iter().zip(stats.results) {
            writeln!(out, "{}", format_row(label, count))?;
        }
        if let count @ 1.. = self.count_without_result() {
            writeln!(out, "{}", format_row("no result", count))?;
        }
        writeln!(out, "\nscore magnitudes")?;
        for (from, to, count) in self.iter_score_bins() {
            writeln!(out, "{}", format_row(&format!("{from} to {to}"), count))?;
        }
        writeln!(out, "\npieces")?;
        for (bucket, counts) in stats.piece_counts[1..].chunks(4).enumerate() {
            let label = format!("{} to {}", (4 * bucket + 1).max(2), 4 * bucket + 4);
            writeln!(out, "{}", format_row(&label, counts.iter().sum()))?;
        }
        writeln!(out, "\nkings, in percent, each seen from its own side")?;
        king_squares::write_board(out, &stats.king_squares)?;
        if let Some(counts) = &self.king_buckets {
            writeln!(out, "\nking buckets")?;
            for (bucket, &count) in counts.iter().enumerate() {
                writeln!(out, "  {bucket:<18}{count:>14} {:>6.1}%", compute_percent(count, 2 * stats.positions))?;
            }
        }
        writeln!(out, "\ndropped by each filter in turn")?;
        for (name, count) in self.iter_dropped_counts().chain([("(kept)", stats.filters.kept())]) {
            writeln!(out, "{}", format_row(name, count))?;
        }
        Ok(())
    }
}
