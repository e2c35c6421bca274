//! The text format of the report.

use std::fmt::{self, Display, Formatter};

use indicatif::HumanCount;
use nnue_format::FileFormat;
use nnue_train::Provenance;

use super::Report;
use super::sections::{AccumulatorSection, ActivitySection, ProductSection};
use crate::field::escape_control_characters;
use crate::{nets, tensors};

fn write_field(f: &mut Formatter<'_>, name: &str, value: impl Display) -> fmt::Result {
    f.write_str(&crate::field::format_field(name, value))
}

fn write_provenance(f: &mut Formatter<'_>, provenance: &Provenance) -> fmt::Result {
    let Provenance { recipe_hash, step, parent } = provenance;
    let parent = parent.as_ref().map(|parent| match &parent.sha256 {
        Some(digits) => format!("{}, whose SHA-256 starts with {digits}", parent.name),
        None => parent.name.clone(),
    });
    let step = step.map(|step| HumanCount(step).to_string());
    for (name, value) in [("recipe hash", recipe_hash), ("step", &step), ("parent", &parent)] {
        value.iter().try_for_each(|value| write_field(f, name, escape_control_characters(value)))?;
    }
    Ok(())
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let architecture = &self.full_architecture;
        write_field(f, "file", &self.file)?;
        write_field(f, "architecture", architecture)?;
        if let Some(notation) = self.notation.as_ref().filter(|n| *n != self.architecture) {
            write_field(f, "--arch", notation)?;
        }
        let layers: Vec<_> = architecture
            .to_spec()
            .layers
            .iter()
            .map(|layer| format!("{} -> {}", layer.inputs, layer.outputs))
            .collect();
        write_field(f, "dense layers", layers.join(", "))?;
        write_field(f, "buckets", format_args!("{} stacks, {} PSQT", self.stacks, self.psqt_buckets))?;
        if self.stack_keys != ["piececount"] || self.stack_table.len() != self.stacks {
            let (keys, raw_count) = (self.stack_keys.join(":"), self.stack_table.len());
            write_field(
                f,
                "stack keys",
                format_args!("{keys}; {} of {raw_count} combinations have a stack", self.stacks),
            )?;
        }
        let format = architecture.describe_file();
        if format.encoding.is_some() {
            write_field(f, "loads in", self.describe_engines(&format))?;
            write_field(f, "description", escape_control_characters(&self.description))?;
        }
        self.provenance.iter().try_for_each(|provenance| write_provenance(f, provenance))?;
        if let (Some(size), Some(sha256)) = (self.size, &self.sha256) {
            write_field(f, "size", format_args!("{} bytes", HumanCount(size)))?;
            write_field(f, "SHA-256", sha256)?;
        }
        if let (Some(encoding), Some(ratio)) = (self.encoding, self.compression_ratio) {
            write_field(f, "encoding", format_args!("{encoding}, compression ratio {ratio:.2}"))?;
        }
        self.accumulator.iter().try_for_each(|bounds| bounds.fmt(f))?;
        self.output_product.iter().try_for_each(|bounds| bounds.fmt(f))?;
        self.activity.iter().try_for_each(|activity| activity.fmt(f))?;
        self.statement.iter().try_for_each(|statement| write!(f, "\n{statement}"))?;
        if !self.has_full_histograms {
            return write!(f, "\n{}", tensors::format_overview(&self.tensors));
        }
        self.tensors.iter().try_for_each(|tensor| write!(f, "\n{tensor}"))
    }
}

impl Report {
    fn describe_engines(&self, format: &FileFormat) -> String {
        let releases = nets::format_releases(&self.releases);
        let has_expected_encoding = self
            .encoding
            .zip(format.encoding)
            .is_some_and(|(actual, expected)| expected.to_string().eq_ignore_ascii_case(actual));
        match nets::format_engines(format).filter(|_| self.releases.is_empty()) {
            None => releases,
            Some(engines) if has_expected_encoding && format.releases.is_empty() => engines,
            Some(engines) => {
                let intended = engines.trim_start_matches("Stockfish ");
                format!("{releases} as it is; `nnue-cli serialize` converts it for {intended}")
            }
        }
    }
}

impl Display for AccumulatorSection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let format_range = |[min, max]: [i32; 2]| format!("{min} to {max}");
        let status = match (self.columns_at_risk, self.overflow_possible) {
            (0, false) => "cannot overflow".to_owned(),
            (0, true) => "pieces alone cannot overflow it; with threats and pairs, not ruled out".to_owned(),
            (1, _) => "overflow is possible in 1 column".to_owned(),
            (columns, _) => format!("overflow is possible in {columns} columns"),
        };
        write_field(f, "accumulator", status)?;
        write_field(
            f,
            "",
            format_args!("holds {}; pieces reach at worst {}", format_range(self.limits), format_range(self.pieces)),
        )?;
        if self.all_features != self.pieces {
            write_field(f, "", format_args!("all features reach at worst {}", format_range(self.all_features)))?;
        }
        Ok(())
    }
}

impl Display for ProductSection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [min, max] = self.range;
        let status = match self.weights_at_risk {
            0 => "fits i16".to_owned(),
            count => format!(
                "overflows i16 for {count} of fc0's weights; multiply in 32 bits, or lower qa, qb or weight-clip"
            ),
        };
        write_field(f, "QA * weight", format_args!("{min} to {max}, which {status}"))
    }
}

impl Display for ActivitySection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_field(f, "positions", HumanCount(self.positions))?;
        let [zeros, groups] = [self.zero_share, self.zero_group_share].map(|fraction| 100.0 * fraction);
        let sparsity = format_args!("{zeros:.1}% of fc0's inputs are zero, {groups:.1}% of their groups of four");
        write_field(f, "sparsity", sparsity)?;
        let layers: Vec<_> = self.layers.iter().map(|l| format!("{} {} of {}", l.name, l.dead, l.neurons)).collect();
        write_field(f, "dead neurons", layers.join(", "))
    }
}
