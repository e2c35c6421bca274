//! The settings that select and factorize layer stacks.

use std::path::PathBuf;

use nnue_features::Factors;
use nnue_format::spec::{LayerStackSelector, PieceCountBuckets, StackKey};
use nnue_model::{Model, StackFactors};
use nnue_pytorch_import::StackOptions;

use super::RecipeError;
use super::group::settings;
use super::model::has_sfnnv17_defaults;
use super::value::AT_LEAST_ONE;

settings! {
    /// Stack keys, the stack table, and the factors that exist only in training.
    StackSettings, "Layer stacks and factors" {
        /// What selects the layer stack, joined with colons: piececount, queen, pawnhalf, manyoffi
        /// or anyqueen [default: the architecture's]
        stack_keys: Option<String> = None;
        /// The stacks that are not stored, each with the one that it uses, as in 5:4,7:6 [default: that of
        /// the starting weights, else counted from --stack-table-data, else none]
        stack_table: Option<String> = None;
        /// Store only the stacks that are common in this data file; the others use the nearest of those
        stack_table_data: Option<PathBuf> = None;
        /// The entries of that file that a stack needs in order to be stored
        stack_table_min: u64 = 50, AT_LEAST_ONE;
        /// Groups of stacks that share dense weights in training: factors joined with colons, each of keys
        /// joined with + [default: those of the starting weights; piececount+queen:pawnhalf:manyoffi for sfnnv20]
        stack_factors: Option<String> = None;
        /// Train more tables that similar inputs share, and add them on export [default: as in
        /// --features or the starting weights]
        hierarchical_factors: Option<bool> = None;
    }
}

/// nnue-pytorch's stack factors if `model` has its defaults and all their keys, and otherwise none.
pub(crate) fn get_default_stack_factors(model: &Model) -> StackFactors {
    let factors = StackFactors::parse("piececount+queen:pawnhalf:manyoffi", &model.network_spec().stack_selector);
    factors.ok().filter(|_| model.architecture().as_stockfish().is_some_and(has_sfnnv17_defaults)).unwrap_or_default()
}

/// The stack factors of `weights`, whose keys `model` may have in another order or with others.
fn inherit_stack_factors(model: &Model, weights: &Model) -> StackFactors {
    let (old, new) = (&weights.network_spec().stack_selector, &model.network_spec().stack_selector);
    if old.keys() != new.keys() && *weights.stack_factors() == get_default_stack_factors(weights) {
        return get_default_stack_factors(model);
    }
    // Weights whose keys `model` lacks do not fit it, which is reported later.
    StackFactors::parse(&weights.stack_factors().format(old), new).unwrap_or_default()
}

fn to_value_error(key: &str, actual: &str, problem: impl ToString) -> RecipeError {
    RecipeError::Value { key: key.to_owned(), actual: actual.to_owned(), problem: problem.to_string() }
}

fn join_names(keys: &[StackKey], separator: &str) -> String {
    keys.iter().map(StackKey::name).collect::<Vec<_>>().join(separator)
}

/// The stack table as `stack-table` takes it.
pub(crate) fn format_stack_table(selector: &LayerStackSelector) -> String {
    let remapped = (0..).zip(selector.to_table()).filter(|(raw_index, target)| raw_index != target);
    remapped.map(|(raw_index, target)| format!("{raw_index}:{target}")).collect::<Vec<_>>().join(",")
}

fn parse_stack_table(text: &str, raw_count: usize) -> Result<Vec<u16>, String> {
    let mut table: Vec<u16> = (0..raw_count as u16).collect();
    let mut is_assigned = vec![false; raw_count];
    for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
        let parse = |number: &str| number.trim().parse::<u16>().ok().filter(|&index| usize::from(index) < raw_count);
        let indices = pair.split_once(':').and_then(|(source, target)| parse(source).zip(parse(target)));
        let (source, target) =
            indices.ok_or(format!("expected STACK:STACK with stacks below {raw_count}, not `{pair}`"))?;
        if std::mem::replace(&mut is_assigned[usize::from(source)], true) {
            return Err(format!("expected each stack once, but {source} is repeated"));
        }
        table[usize::from(source)] = target;
    }
    Ok(table)
}

impl StackSettings {
    /// What a `.ckpt` of nnue-pytorch does not record.
    pub(crate) fn to_import_options(&self) -> StackOptions {
        StackOptions { keys: self.stack_keys.clone(), factors: self.stack_factors.clone() }
    }

    /// The keys that `stack-keys` names, if it is set. The piece count keeps its buckets from `current_keys`.
    fn parse_keys(&self, current_keys: &[StackKey]) -> Result<Option<Vec<StackKey>>, RecipeError> {
        let Some(text) = &self.stack_keys else {
            return Ok(None);
        };
        let buckets = current_keys.iter().find_map(|key| match key {
            StackKey::PieceCount(buckets) => Some(buckets.clone()),
            _ => None,
        });
        let keys = StackKey::parse_list(text, buckets.unwrap_or_else(|| PieceCountBuckets::proportional(8)));
        keys.map(Some).map_err(|problem| to_value_error("stack-keys", text, problem))
    }

    /// `model` with these settings. Those that are unset are taken from `weights`.
    pub(super) fn apply_to(&self, mut model: Model, weights: Option<&Model>) -> Result<Model, RecipeError> {
        let current = &model.network_spec().stack_selector;
        let selector = self.resolve_selector(current, weights.map(|weights| &weights.network_spec().stack_selector))?;
        if selector != *current {
            model =
                model.with_architecture(model.architecture().clone().with_stack_selector(selector), model.range())?;
        }
        let selector = &model.network_spec().stack_selector;
        let factors = match (&self.stack_factors, weights) {
            (Some(text), _) => StackFactors::parse(text, selector)?,
            (None, Some(weights)) => inherit_stack_factors(&model, weights),
            (None, None) => get_default_stack_factors(&model),
        };
        Ok(model.with_stack_factors(factors)?)
    }

    fn resolve_selector(
        &self,
        current: &LayerStackSelector,
        inherited: Option<&LayerStackSelector>,
    ) -> Result<LayerStackSelector, RecipeError> {
        let keys = self.parse_keys(current.keys())?.unwrap_or_else(|| current.keys().to_vec());
        let identity = LayerStackSelector::new(keys.clone())
            .map_err(|error| to_value_error("stack-keys", &join_names(&keys, ":"), error))?;
        if let Some(text) = &self.stack_table {
            let table = parse_stack_table(text, identity.raw_count());
            let selector = table.and_then(|table| identity.with_table(&table).map_err(|error| error.to_string()));
            return selector.map_err(|problem| to_value_error("stack-table", text, problem));
        }
        let has_table = |selector: &&LayerStackSelector| selector.keys() == keys && **selector != identity;
        Ok([Some(current), inherited].into_iter().flatten().find(has_table).unwrap_or(&identity).clone())
    }

    /// Writes the values that describe `model`, where they are not those of a net that has none of these settings.
    pub(super) fn fill(&mut self, model: &Model) {
        let selector = &model.network_spec().stack_selector;
        if !matches!(selector.keys(), [StackKey::PieceCount(_)]) {
            self.stack_keys.get_or_insert(join_names(selector.keys(), ":"));
        }
        if selector.stack_count() < selector.raw_count() || self.stack_table_data.is_some() {
            self.stack_table.get_or_insert(format_stack_table(selector));
        }
        if *model.stack_factors() != StackFactors::default()
            || *model.stack_factors() != get_default_stack_factors(model)
        {
            self.stack_factors.get_or_insert(model.stack_factors().format(selector));
        }
        if model.factors() == Factors::Hierarchical {
            self.hierarchical_factors.get_or_insert(true);
        }
    }
}
