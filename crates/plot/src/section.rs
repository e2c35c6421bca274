//! Groups of figures.

use nnue_format::Part;
use rayon::prelude::*;

use crate::draw::format_number;
use crate::figures::{self, Boards};
use crate::strongest::select_strongest;
use crate::views::View;
use crate::{Distributions, Figure, Run, Weights};

/// The number of strongest neurons that are also drawn for every king square.
const STRONGEST_BY_KING: usize = 2;

/// The neurons of the transformer that are drawn large.
#[derive(Clone, Debug)]
pub enum Neurons {
    /// Dissimilar neurons with large input and output weights. In a difference
    /// the input weights are those of the change.
    Strongest,
    /// The neurons with these indices; those out of range are ignored.
    Selected(Vec<usize>),
}

/// Figures under one heading, with a table above them.
pub struct Section {
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) properties: Vec<(&'static str, String)>,
    /// The first row is the header.
    pub(crate) table: Vec<Vec<String>>,
    pub(crate) figures: Vec<Figure>,
}

impl Section {
    fn new(name: &str, title: &str, figures: Vec<Figure>) -> Self {
        Self {
            name: name.to_owned(),
            title: title.to_owned(),
            properties: Vec::new(),
            table: Vec::new(),
            figures: figures.into_iter().map(|figure| figure.with_section_prefix(name)).collect(),
        }
    }

    /// Boards, PSQT values, dense layers and biases. `name` starts the name of each figure.
    ///
    /// A difference lists its unchanged tensors instead of drawing them.
    pub fn weights(name: &str, weights: &Weights<'_>, neurons: &Neurons) -> Self {
        let architecture = weights.architecture();
        let views = View::all(&architecture).into_iter();
        let boards: Vec<_> = views.map(|view| Boards::new(weights, view)).collect();
        let (neurons, by_king) = match neurons {
            Neurons::Strongest => (select_strongest(weights, &boards), STRONGEST_BY_KING),
            Neurons::Selected(indices) => {
                (indices.iter().copied().filter(|&n| n < architecture.l1()).collect(), usize::MAX)
            }
        };
        let mut figures = Vec::new();
        let mut unchanged = weights.parts();
        unchanged.retain(|&(_, part)| weights.is_unchanged(part));
        let is_drawn = |part| unchanged.iter().all(|&(_, other)| other != part);
        let has_table = |boards: &&Boards<'_>| is_drawn(Part::Table(boards.table()));
        for boards in boards.iter().filter(has_table).filter(|_| !neurons.is_empty()) {
            figures.push(boards.draw_neurons(&neurons));
            figures.extend(boards.draw_king_boards(&neurons[..by_king.min(neurons.len())]));
        }
        let with_psqt = boards.iter().filter(|boards| is_drawn(Part::Psqt(boards.table())));
        figures.extend(with_psqt.filter_map(Boards::draw_psqt));
        let layers = 0..architecture.layers().len();
        let with_weights = layers.clone().filter(|&layer| is_drawn(Part::LayerWeights(layer)));
        figures.extend(with_weights.map(|layer| figures::draw_dense_layer(weights, layer)));
        if layers.map(Part::LayerBias).chain([Part::TransformerBias]).any(is_drawn) {
            figures.push(figures::draw_biases(weights));
        }
        figures.par_extend(boards.par_iter().filter(has_table).map(Boards::draw_atlas));

        let mut section = Self::new(name, &weights.name, figures);
        section.properties.push(("architecture", architecture.to_string()));
        if !unchanged.is_empty() {
            let names: Vec<_> = unchanged.iter().map(|(name, _)| name.as_str()).collect();
            section.properties.push(("unchanged", names.join(", ")));
        }
        if weights.subtracted.is_none() {
            let description = String::from_utf8_lossy(weights.network.description());
            section.properties.push(("description", description.trim().to_owned()));
        }
        section
    }

    /// Adds a table of each tensor's range and size.
    #[must_use]
    pub fn with_table(mut self, distributions: &Distributions) -> Self {
        let header = ["tensor", "values", "min", "max", "mean", "RMS", "zero"];
        self.table = vec![header.map(str::to_owned).to_vec()];
        for (name, tensor) in &distributions.tensors {
            let mut row = vec![name.clone(), tensor.len.to_string()];
            row.extend([tensor.min, tensor.max, tensor.mean, tensor.rms].map(|value| format_number(value, 3)));
            row.push(format!("{:.1}%", 100.0 * tensor.zero_fraction));
            self.table.push(row);
        }
        self
    }

    /// Adds the histograms of the section's own tensors.
    #[must_use]
    pub fn with_histograms(mut self, distributions: Distributions) -> Self {
        self.figures.insert(0, figures::draw_histograms(&[distributions]).with_section_prefix(&self.name));
        self
    }

    /// The histograms of several nets together, as the figure `nets-histograms`.
    pub fn histograms(nets: &[Distributions]) -> Self {
        Self::new("nets", "All nets", vec![figures::draw_histograms(nets)])
    }

    /// Loss, learning rate, lambda and speed of several runs together, as the figure `runs-loss`.
    pub fn runs(runs: &[Run]) -> Self {
        let header = ["run", "epochs", "positions", "last training loss", "minimum validation loss"];
        let row = |run: &Run| {
            let last = run.epochs.last();
            let min_val_loss = run.epochs.iter().filter_map(|epoch| epoch.val_loss).reduce(f64::min);
            let values = [last.map(|epoch| epoch.positions as f64), last.map(|epoch| epoch.train_loss), min_val_loss];
            let cells = values.map(|value| value.map_or_else(String::new, |value| format_number(value, 4)));
            [run.name.clone(), run.epochs.len().to_string()].into_iter().chain(cells).collect()
        };
        let mut section = Self::new("runs", "All runs", vec![figures::draw_curves(runs)]);
        section.table.push(header.map(str::to_owned).to_vec());
        section.table.extend(runs.iter().map(row));
        section
    }

    /// The figures, in the page's order.
    pub fn figures(&self) -> &[Figure] {
        &self.figures
    }
}
