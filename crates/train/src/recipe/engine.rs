//! The conversion between a recipe's settings and a headerless architecture.

use nnue_features::Factors;
use nnue_format::headerless::{Activation, Architecture, Header, LayoutPreset};
use nnue_format::spec::{LayerInputs, LayerStackSelector, PieceCountBuckets, StackKey};
use nnue_format::{AnyArchitecture, Part};
use nnue_model::Model;

use super::engine_inputs::to_rule_error;
use super::engine_settings::{EngineSettings, HiddenActivation};
use super::integer_head::IntegerHeadSettings;
use super::tensors::{self, TensorChange, TensorChanges, to_short_decimal};
use super::{RecipeError, ScaleSettings, Stage};

const DEFAULT_L1: u64 = 128;
/// At the default QA it leaves 0 to 127, which engines feed to their byte dot products.
const DEFAULT_SHIFT: u64 = 9;

impl EngineSettings {
    /// `bucket_count` is the setting `output-buckets`.
    fn apply_bucket_table(
        &self,
        architecture: Architecture,
        bucket_count: Option<u64>,
    ) -> Result<Architecture, RecipeError> {
        let Some(table) = &self.output_bucket_table else {
            return Ok(architecture);
        };
        let entries: Option<Vec<u8>> = table.iter().map(|&bucket| bucket.try_into().ok()).collect();
        let buckets = entries.and_then(|entries| entries.try_into().ok()).map(PieceCountBuckets::from_table);
        let buckets = buckets
            .ok_or(RecipeError::Conflict("output-bucket-table needs 33 numbers below 256, for 0 to 32 pieces"))?;
        match (bucket_count, buckets.count() as u64) {
            (Some(expected), actual) if expected != actual => Err(to_rule_error(format!(
                "output-buckets is {expected}, but output-bucket-table has {actual} buckets"
            ))),
            _ => Ok(architecture.with_stack_selector(LayerStackSelector::from_piece_count(buckets))),
        }
    }

    fn apply_integer_head(&self, architecture: &mut Architecture) -> Result<(), RecipeError> {
        match (&self.integer_head, self.qb) {
            (None, _) => Ok(()),
            (Some(_), Some(_)) => {
                Err(RecipeError::Conflict("with integer-head, give fc0's weight-scale there instead of qb"))
            }
            (Some(head), None) => head.apply(architecture).map_err(to_rule_error),
        }
    }

    fn apply_layout(&self, architecture: Architecture) -> Result<Architecture, RecipeError> {
        let default_preset =
            self.integer_head.as_ref().map_or(LayoutPreset::default_for(&architecture), |_| LayoutPreset::Integer);
        let preset = self.layout.unwrap_or(default_preset);
        let mut architecture = architecture.with_layout(preset);
        architecture.bucket_padding = self.bucket_padding.map(|padding| padding as usize);
        let header = self.header.clone().unwrap_or_default();
        architecture.header = Header { len: self.header_size.map_or(header.len, |len| len as usize), ..header };
        let parts = architecture.parts();
        let find = |name: &String| tensors::find_tensor(&parts, name).map_err(to_rule_error);
        if let Some(order) = &self.tensor_order {
            let stored = |name| Ok(preset.to_stored_tensor(find(name)?));
            architecture.layout = order.iter().map(stored).collect::<Result<_, RecipeError>>()?;
        }
        for (name, change) in self.tensors.iter().flat_map(|changes| &changes.0) {
            let part = find(name)?;
            for stored in architecture.layout.iter_mut().filter(|stored| stored.part == part) {
                change.apply(stored);
                // The scale of these integers is QA or QB by another name.
                let (scales, scale) = (&mut architecture.scales, stored.scale);
                match (part, stored.value_type.range().and(scale)) {
                    (Part::Table(_) | Part::TransformerBias, Some(qa)) if self.qa.is_none() => {
                        scales.transformer = qa as i32;
                    }
                    (Part::LayerWeights(0), Some(qb)) if self.qb.is_none() && self.integer_head.is_none() => {
                        scales.fc0_weight = qb as i32;
                    }
                    _ => {}
                }
            }
        }
        Ok(architecture)
    }

    fn fill_dense_layers(&mut self, architecture: &Architecture) {
        let [l2_activation, l3_activation] = [Some(architecture.hidden_activation), architecture.l3_activation]
            .map(|activation| activation.and_then(HiddenActivation::from_activation));
        self.hidden_activation = self.hidden_activation.or(l2_activation);
        self.l3_activation = self.l3_activation.or(l3_activation);
        if architecture.output_inputs != LayerInputs::Previous {
            self.output_inputs.get_or_insert(architecture.output_inputs);
        }
        if architecture.integer_head.is_empty() {
            self.qb.get_or_insert(architecture.scales.fc0_weight as u64);
        } else {
            self.integer_head.get_or_insert(IntegerHeadSettings::from_layers(&architecture.integer_head));
        }
    }

    /// Returns the number of buckets by piece count.
    fn fill_bucket_table(&mut self, selector: &LayerStackSelector) -> usize {
        let Some(StackKey::PieceCount(buckets)) =
            selector.keys().iter().find(|key| matches!(key, StackKey::PieceCount(_)))
        else {
            return 1;
        };
        if *buckets != PieceCountBuckets::equal_width(buckets.count()) {
            let table = (0..PieceCountBuckets::LEN).map(|piece_count| buckets.get_bucket(piece_count) as u64);
            self.output_bucket_table.get_or_insert(table.collect());
        }
        buckets.count()
    }

    fn fill_layout(&mut self, architecture: &Architecture) {
        if self.layout.is_some() {
            return;
        }
        let preset = *self.layout.insert(LayoutPreset::default_for(architecture));
        self.bucket_padding = self.bucket_padding.or(architecture.bucket_padding.map(|padding| padding as u64));
        if architecture.header.len > 0 && self.header.is_none() {
            let bytes = architecture.header.bytes.clone();
            self.header = Some(Header { len: bytes.len(), bytes });
            self.header_size.get_or_insert(architecture.header.len as u64);
        }
        let order: Vec<_> = architecture.layout.iter().map(|s| s.part).collect();
        if order != architecture.parts() {
            self.tensor_order.get_or_insert(order.iter().map(Part::to_string).collect());
        }
        let changes: Vec<_> = architecture
            .layout
            .iter()
            .map(|s| (s.part.to_string(), TensorChange::between(&preset.to_stored_tensor(s.part), s)))
            .filter(|(_, change)| *change != TensorChange::default())
            .collect();
        if !changes.is_empty() {
            self.tensors.get_or_insert(TensorChanges(changes));
        }
    }
}

impl Stage {
    /// The model of a stage that has `inputs`. It is the same whatever `weights` it starts from,
    /// but for clip limits that hold them, so that the recipe alone reads the net.
    pub(super) fn build_headerless_model(&self, inputs: &str, weights: Option<&Model>) -> Result<Model, RecipeError> {
        let (model, engine) = (&self.model, &self.engine);
        if model.arch.is_some() || model.features.is_some() || self.scales != ScaleSettings::default() {
            return Err(RecipeError::Conflict(
                "arch, features and Stockfish's scales do not apply to a headerless net, which has \
                 inputs, qa, qb and eval-scale",
            ));
        }
        let hidden = match [model.l2, model.l3].map(|width| width.unwrap_or(0) as usize) {
            [0, 0] => vec![],
            [0, _] => return Err(RecipeError::Conflict("l3 needs l2, the first hidden layer")),
            [l2, 0] => vec![l2],
            both => both.to_vec(),
        };
        let inherited = weights.map(|weights| weights.own_sets().clone());
        let own_sets = self.own_sets.clone().with_fallbacks(&inherited.unwrap_or_default());
        let mut architecture = Architecture::simple(model.l1.unwrap_or(DEFAULT_L1) as usize);
        let a = &mut architecture;
        if !hidden.is_empty() {
            a.activation = Activation::Pairwise;
        }
        a.inputs = engine.resolve_inputs(inputs, &own_sets)?;
        a.activation = engine.activation.unwrap_or(a.activation);
        a.hidden_activation = engine.hidden_activation.map_or(a.hidden_activation, Activation::from);
        a.l3_activation = engine.l3_activation.map(Activation::from).filter(|&l3| l3 != a.hidden_activation);
        a.output_inputs = engine.output_inputs.unwrap_or_default();
        let shifts = a.activation.multiplies() && !hidden.is_empty();
        a.scales.shift = engine.ft_shift.unwrap_or(DEFAULT_SHIFT * u64::from(shifts)) as u32;
        a.hidden = hidden;
        a.clip = engine.weight_clip.map_or(a.clip, |clip| clip as f32);
        for (setting, field) in [
            (model.layer_stacks, &mut a.stacks),
            (model.psqt_buckets, &mut a.psqt_buckets),
            (engine.padding, &mut a.padding),
        ] {
            *field = setting.map_or(*field, |value| value as usize);
        }
        for (setting, field) in [
            (engine.qa, &mut a.scales.transformer),
            (engine.qb, &mut a.scales.fc0_weight),
            (engine.eval_scale, &mut a.scales.score),
        ] {
            *field = setting.map_or(*field, |value| value as i32);
        }
        let factors = match (engine.factoriser, self.stacks.hierarchical_factors, weights.map(Model::factors)) {
            (Some(false), Some(true), _) => {
                return Err(RecipeError::Conflict("hierarchical-factors needs the factoriser"));
            }
            (Some(false), _, _) => Factors::Off,
            (_, Some(true), _) | (_, None, Some(Factors::Hierarchical)) => Factors::Hierarchical,
            _ => Factors::On,
        };
        let range = weights.map(Model::range).unwrap_or_default();
        let mut architecture = engine.apply_layout(engine.apply_bucket_table(architecture, model.layer_stacks)?)?;
        // The layout can change QA, which the head's scales depend on.
        engine.apply_integer_head(&mut architecture)?;
        Ok(Model::headerless(architecture, factors, own_sets, range)?)
    }

    /// Fills the unset settings with the values that describe `model`.
    pub(crate) fn fill_model_settings(&mut self, model: &Model) {
        let a = match model.architecture() {
            AnyArchitecture::Headerless(architecture) => architecture,
            AnyArchitecture::Stockfish(architecture) => {
                self.model.arch = Some(architecture.without_stack_table());
                self.model.features = model.spec().cloned();
                return;
            }
        };
        let (widths, engine) = (&mut self.model, &mut self.engine);
        engine.fill_inputs(&a.inputs);
        engine.factoriser.get_or_insert(model.factors() != Factors::Off);
        engine.activation.get_or_insert(a.activation);
        engine.fill_dense_layers(a);
        engine.weight_clip = engine.weight_clip.or(to_short_decimal(a.clip));
        let bucket_count = engine.fill_bucket_table(&a.get_stack_selector());
        let hidden = |layer: usize| a.hidden.get(layer).copied().unwrap_or(0);
        for (setting, value) in [
            (&mut widths.l1, a.l1),
            (&mut widths.l2, hidden(0)),
            (&mut widths.l3, hidden(1)),
            (&mut widths.layer_stacks, bucket_count),
            (&mut widths.psqt_buckets, a.psqt_buckets),
            (&mut engine.qa, a.scales.transformer as usize),
            (&mut engine.eval_scale, a.scales.score as usize),
            (&mut engine.ft_shift, a.scales.shift as usize),
            (&mut engine.padding, a.padding),
        ] {
            setting.get_or_insert(value as u64);
        }
        engine.fill_layout(a);
    }
}
