//! A net's integers, or the difference of two nets, read as floats.

use nnue_format::{AnyArchitecture, AnyNetwork, Part, Values as Stored};

/// The weights to plot: a net, or one net minus another.
pub struct Weights<'a> {
    pub(crate) name: String,
    pub(crate) network: &'a AnyNetwork,
    pub(crate) subtracted: Option<&'a AnyNetwork>,
}

impl<'a> Weights<'a> {
    /// The weights of a net.
    pub fn of(name: &str, network: &'a AnyNetwork) -> Self {
        Self { name: name.to_owned(), network, subtracted: None }
    }

    /// These weights minus those of another net, if its tensors have the same shapes.
    pub fn minus(&self, name: &str, other: &'a AnyNetwork) -> Option<Self> {
        self.architecture().has_same_shapes(&other.architecture()).then(|| Self {
            name: format!("{} minus {name}", self.name),
            network: self.network,
            subtracted: Some(other),
        })
    }

    pub(crate) fn architecture(&self) -> AnyArchitecture {
        self.network.architecture()
    }

    /// Every tensor that has values, with its name.
    pub(crate) fn parts(&self) -> Vec<(String, Part)> {
        let architecture = self.architecture();
        let named = |part| (architecture.format_tensor_name(part), part);
        architecture.parts().into_iter().map(named).collect()
    }

    /// Whether this is a difference in which no tensor has changed.
    pub fn is_zero_difference(&self) -> bool {
        self.architecture().parts().into_iter().all(|part| self.is_unchanged(part))
    }

    /// Whether this is a difference, and both nets have the same values in `part`.
    pub(crate) fn is_unchanged(&self, part: Part) -> bool {
        self.subtracted.is_some() && self.values(part).is_zero()
    }

    pub(crate) fn values(&self, part: Part) -> Values<'a> {
        let term = |network: &'a AnyNetwork, sign: f32| {
            let architecture = network.architecture();
            // PSQT values are shown in units of score.
            let unit = match part {
                Part::Psqt(_) => architecture.score_scale().into(),
                _ => 1.0,
            };
            let scale = architecture.scale(part) / unit;
            (network.values(part), sign / scale as f32)
        };
        let mut terms = vec![term(self.network, 1.0)];
        terms.extend(self.subtracted.map(|other| term(other, -1.0)));
        Values { terms }
    }
}

/// A tensor's floats, which are computed on demand: a table has up to 80 million.
pub(crate) struct Values<'a> {
    terms: Vec<(Stored<'a>, f32)>,
}

impl Values<'_> {
    pub(crate) fn len(&self) -> usize {
        self.terms[0].0.len()
    }

    /// The distance between neighboring integers; for floats, one too small to see.
    pub(crate) fn step(&self) -> f32 {
        match self.terms[0] {
            (Stored::F32(_), _) => 1.0 / 1024.0,
            (_, step) => step,
        }
    }

    /// Adds the values from index `start` on to `sums`.
    pub(crate) fn add_to(&self, start: usize, sums: &mut [f32]) {
        fn add<T: Copy + Into<i32>>(sums: &mut [f32], integers: &[T], step: f32) {
            for (sum, &integer) in sums.iter_mut().zip(integers) {
                *sum += integer.into() as f32 * step;
            }
        }
        for &(ref integers, step) in &self.terms {
            match integers {
                Stored::I8(integers) => add(sums, &integers[start..], step),
                Stored::I16(integers) => add(sums, &integers[start..], step),
                Stored::I32(integers) => add(sums, &integers[start..], step),
                Stored::F32(floats) => {
                    let pairs = sums.iter_mut().zip(&floats[start..]);
                    pairs.for_each(|(sum, float)| *sum += float * step);
                }
            }
        }
    }

    fn is_zero(&self) -> bool {
        const CHUNK_LEN: usize = 1 << 12;
        (0..self.len()).step_by(CHUNK_LEN).all(|start| {
            let mut values = [0.0; CHUNK_LEN];
            self.add_to(start, &mut values);
            values == [0.0; CHUNK_LEN]
        })
    }

    pub(crate) fn get(&self, index: usize) -> f32 {
        let mut value = [0.0];
        self.add_to(index, &mut value);
        value[0]
    }

    pub(crate) fn to_vec(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.len()];
        self.add_to(0, &mut values);
        values
    }
}
