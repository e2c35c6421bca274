//! The results of `bench`, as a Markdown table or as JSON.

use std::collections::BTreeMap;
use std::fmt;

use indicatif::HumanCount;
use nnue_sparse_kernels::Phase;
use nnue_train::TrainingSpeed;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) version: &'static str,
    pub(super) device: String,
    pub(super) threads: usize,
    pub(super) data: String,
    pub(super) filters: bool,
    pub(super) rows: Vec<Row>,
}

#[derive(Serialize)]
pub(super) struct Row {
    net: String,
    batch_size: u64,
    backend: String,
    positions_per_second: f64,
    device_positions_per_second: f64,
    loader_positions_per_second: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    packed_loader_positions_per_second: Option<f64>,
    bottleneck: &'static str,
    phase_milliseconds: BTreeMap<&'static str, f64>,
}

impl Row {
    pub(super) fn new(net: &str, batch_size: u64, speed: TrainingSpeed, packed_loader: Option<f64>) -> Self {
        let phases = speed.phases.iter().map(|(phase, time)| (phase.name(), time.as_secs_f64() * 1e3));
        Self {
            net: net.to_owned(),
            batch_size,
            positions_per_second: speed.combined,
            device_positions_per_second: speed.device_only,
            loader_positions_per_second: speed.loader_only,
            packed_loader_positions_per_second: packed_loader,
            bottleneck: if speed.loader_only < speed.device_only { "loader" } else { "device" },
            phase_milliseconds: phases.collect(),
            backend: speed.device,
        }
    }

    fn format_cells(&self, has_packed_column: bool) -> Vec<String> {
        let format_rate = |rate: f64| HumanCount(rate.round() as u64).to_string();
        let format_phase =
            |phase: Phase| self.phase_milliseconds.get(phase.name()).map_or("-".into(), |time| format!("{time:.3}"));
        let cells = [
            self.net.replace('|', "\\|"),
            self.batch_size.to_string(),
            format_rate(self.positions_per_second),
            format_rate(self.device_positions_per_second),
            format_rate(self.loader_positions_per_second),
            self.bottleneck.to_owned(),
        ];
        let packed_cell =
            has_packed_column.then(|| self.packed_loader_positions_per_second.map_or("-".into(), format_rate));
        cells.into_iter().chain(Phase::ALL.map(format_phase)).chain(packed_cell).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, device, threads, data, .. } = self;
        let filters = if self.filters { "with" } else { "without" };
        writeln!(f, "nnue-cli {version} on {device}; threads: {threads}; data: {data}, {filters} filters\n")?;

        let headings = ["net", "batch", "positions/s", "device alone", "loader alone", "bottleneck"].map(String::from);
        let headings = headings.into_iter().chain(Phase::ALL.map(|phase| format!("{} ms", phase.name())));
        let has_packed_column = self.rows.iter().any(|row| row.packed_loader_positions_per_second.is_some());
        let headings = headings.chain(has_packed_column.then(|| "packed loader alone".to_owned()));
        let mut lines: Vec<Vec<String>> = vec![headings.collect()];
        lines.extend(self.rows.iter().map(|row| row.format_cells(has_packed_column)));
        let get_width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..lines[0].len()).map(get_width).collect();
        let separators = widths
            .iter()
            .enumerate()
            .map(|(column, width)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" });
        lines.insert(1, separators.collect());
        for cells in lines {
            write!(f, "| {:<1$} |", cells[0], widths[0])?;
            for (cell, width) in cells.iter().zip(&widths).skip(1) {
                write!(f, " {cell:>width$} |")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
