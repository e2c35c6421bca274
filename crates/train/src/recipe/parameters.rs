//! Parameter groups: the rate multiplier, weight decay and anchor of each part of a model.

use nnue_features::{Factors, FeatureSet, VirtualTable};
use nnue_format::BlockKind;
use nnue_format::headerless::Inputs;
use nnue_model::Model;
use nnue_sparse_kernels::{Optimizer, ParameterGroup, ParameterSelector, Precision, Tensor};
use toml::Table;

use super::RecipeError;
use super::entries::{ListEntry, collect_values, format_keys, set_known_keys};
use super::group::settings;
use super::value::{NON_NEGATIVE, choice};

choice! {
    /// The parameters that `anchor-wd` applies to.
    AnchorScope {
        /// All but the transformer's bias and the stacks' own and shared biases.
        Full,
        /// Those of `Full` without the real rows of the tables.
        Partial,
    }
}

settings! {
    /// The optimizer settings of parts of the model.
    ParameterSettings, "Parameter groups" {
        /// Tables such as `[{parameters="ft.*",lr-mult=0.5}]`, which may also hold weight-decay, anchor-wd
        /// and frozen; later ones override earlier ones, and all override the flags below
        parameter_groups: Vec<ParameterRule> = Vec::new();
        /// A factor on the rate of the whole feature transformer; 0 freezes it
        ft_lr_mult: f64 = 1.0, NON_NEGATIVE;
        /// A factor on the rate of the real rows of the piece block
        ft_bucket_lr_mult: f64 = 1.0, NON_NEGATIVE;
        /// A factor on the rate of the threat block
        threat_lr_mult: f64 = 1.0, NON_NEGATIVE;
        /// A factor h on the rate of hierarchical factors; their block's other virtual rows get max(0.25, 1 - 2h)
        hier_virtual_lr_mult: f64 = 0.15, NON_NEGATIVE;
        /// Weight decay of the virtual rows [default: --ft-weight-decay]
        virtual_ft_weight_decay: Option<f64> = None, NON_NEGATIVE;
        /// Decay toward the weights that the stage starts from (L2-SP)
        anchor_wd: f64 = 0.0, NON_NEGATIVE;
        /// What --anchor-wd applies to: full, or partial, which leaves out the tables' real rows
        anchor_scope: AnchorScope = AnchorScope::Full;
    }
}

settings! {
    /// One table of `parameter-groups`. What it leaves unset stays as it is.
    ParameterRule, "parameter-groups" {
        /// Names of parameters, in which * stands for any text
        parameters: Vec<String> = Vec::new();
        /// The factor on the learning rate
        lr_mult: Option<f64> = None, NON_NEGATIVE;
        /// The weight decay
        weight_decay: Option<f64> = None, NON_NEGATIVE;
        /// The decay toward the weights that the stage starts from
        anchor_wd: Option<f64> = None, NON_NEGATIVE;
        /// Whether training leaves them unchanged
        frozen: Option<bool> = None;
    }
}

impl ListEntry for ParameterRule {
    const EXAMPLE: &str = "{parameters = \"ft.*\", frozen = true}";

    fn from_table(table: Table) -> Result<Self, String> {
        let mut rule = Self::default();
        match set_known_keys(&mut rule, table)?.keys().next() {
            Some(key) => Err(format!("expected one of {}, not `{key}`", format_keys(&rule))),
            None if rule.parameters.is_empty() => Err(format!("expected `parameters`, as in {}", Self::EXAMPLE)),
            None => Ok(rule),
        }
    }

    fn to_table(&self) -> Table {
        collect_values(self)
    }
}

impl ParameterRule {
    fn apply_to(&self, group: &mut ParameterGroup) {
        for (setting, field) in [
            (self.lr_mult, &mut group.learning_rate_multiplier),
            (self.weight_decay, &mut group.weight_decay),
            (self.anchor_wd, &mut group.anchor_strength),
        ] {
            *field = setting.map_or(*field, |value| value as f32);
        }
        group.frozen = self.frozen.unwrap_or(group.frozen);
    }
}

/// Whether `name` equals `pattern`, in which `*` stands for any text.
fn matches_pattern(pattern: &str, name: &str) -> bool {
    let mut literals = pattern.split('*');
    let (prefix, suffix) = (literals.next().unwrap_or_default(), literals.next_back());
    let rest = name.strip_prefix(prefix);
    let rest = literals.fold(rest, |rest, literal| Some(rest?.split_once(literal)?.1));
    rest.is_some_and(|rest| suffix.map_or(rest.is_empty(), |suffix| rest.ends_with(suffix)))
}

fn list_virtual_tables(model: &Model, table: usize) -> Vec<VirtualTable> {
    model.features().feature_sets().nth(table).map(FeatureSet::virtual_tables).unwrap_or_default()
}

/// The smallest part of a model that can have its own group: a tensor, or a table's real rows or one of its
/// virtual tables.
struct NamedParameters {
    name: String,
    tensor: Tensor,
    virtual_table: Option<VirtualTable>,
}

impl NamedParameters {
    fn list(model: &Model) -> Vec<Self> {
        let mut all = Vec::new();
        // The PSQT weights belong to the groups of their rows.
        for tensor in model.tensors().into_iter().filter(|tensor| !matches!(tensor, Tensor::Psqt(_))) {
            all.push(Self { name: tensor.to_string(), tensor, virtual_table: None });
            if let Some(table) = tensor.table() {
                all.extend(list_virtual_tables(model, table).into_iter().map(|virtual_table| Self {
                    name: format!("ft.{table}.virtual.{}", virtual_table.name),
                    tensor,
                    virtual_table: Some(virtual_table),
                }));
            }
        }
        all
    }

    fn to_selector(&self) -> ParameterSelector {
        match (self.tensor.table(), &self.virtual_table) {
            (Some(table), Some(virtual_table)) => ParameterSelector::VirtualRows(table, virtual_table.rows.clone()),
            (Some(table), None) => ParameterSelector::RealRows(table),
            (None, _) => ParameterSelector::Tensor(self.tensor),
        }
    }
}

impl ParameterSettings {
    /// The group that nnue-pytorch's flags give to `parameters`, whose kind of tensor has `weight_decay`.
    fn convert_aliases(&self, model: &Model, parameters: &NamedParameters, weight_decay: f32) -> ParameterGroup {
        let (tensor, is_virtual) = (parameters.tensor, parameters.virtual_table.is_some());
        let transformer_factor = if tensor.is_in_transformer() { self.ft_lr_mult } else { 1.0 };
        let table_factor = tensor.table().map_or(1.0, |table| self.get_table_multiplier(model, table, parameters));
        let has_anchor = match tensor {
            Tensor::TransformerBias | Tensor::SharedBias | Tensor::Bias(_) => false,
            Tensor::Table(_) => is_virtual || self.anchor_scope == AnchorScope::Full,
            _ => true,
        };
        let virtual_decay = self.virtual_ft_weight_decay.filter(|_| is_virtual);
        ParameterGroup {
            learning_rate_multiplier: (transformer_factor * table_factor) as f32,
            weight_decay: virtual_decay.map_or(weight_decay, |decay| decay as f32),
            anchor_strength: if has_anchor { self.anchor_wd as f32 } else { 0.0 },
            frozen: false,
        }
    }

    fn get_table_multiplier(&self, model: &Model, table: usize, parameters: &NamedParameters) -> f64 {
        let kind = match model.network_spec().blocks[table].unrotated() {
            Inputs::Block(block) => Some(block.kind()),
            Inputs::Pieces(_) | Inputs::MergedKings(_) => Some(BlockKind::Pieces),
            Inputs::Threats(_) => Some(BlockKind::Threats),
            Inputs::Custom { .. } | Inputs::Clock(_) | Inputs::Rotated(_) => None,
        };
        let block_factor = if kind == Some(BlockKind::Threats) { self.threat_lr_mult } else { 1.0 };
        let is_hierarchical = |virtual_table: &VirtualTable| virtual_table.level == Factors::Hierarchical;
        match &parameters.virtual_table {
            None if kind == Some(BlockKind::Pieces) => self.ft_bucket_lr_mult,
            None => block_factor,
            Some(virtual_table) if is_hierarchical(virtual_table) => block_factor * self.hier_virtual_lr_mult,
            Some(_) if list_virtual_tables(model, table).iter().any(is_hierarchical) => {
                (1.0 - 2.0 * self.hier_virtual_lr_mult).max(0.25)
            }
            Some(_) => 1.0,
        }
    }

    fn check_patterns(&self, all: &[NamedParameters]) -> Result<(), RecipeError> {
        let mut patterns = self.parameter_groups.iter().flat_map(|rule| &rule.parameters);
        let Some(pattern) = patterns.find(|pattern| !all.iter().any(|other| matches_pattern(pattern, &other.name)))
        else {
            return Ok(());
        };
        let names: Vec<_> = all.iter().map(|parameters| parameters.name.as_str()).collect();
        Err(RecipeError::Value {
            key: "parameters in parameter-groups".to_owned(),
            actual: pattern.clone(),
            problem: format!("expected a name or pattern among {}", names.join(", ")),
        })
    }

    /// Refines the groups of `optimizer`, which hold the weight decay of each kind of tensor.
    pub(super) fn assign_groups(&self, model: &Model, optimizer: &mut Optimizer) -> Result<(), RecipeError> {
        let all = NamedParameters::list(model);
        self.check_patterns(&all)?;
        let (groups_by_kind, topology) = (optimizer.groups.clone(), model.topology(Precision::FLOAT));
        for parameters in &all {
            let base = groups_by_kind.get(&topology, parameters.tensor, 0);
            let mut group = self.convert_aliases(model, parameters, base.weight_decay);
            for rule in &self.parameter_groups {
                if rule.parameters.iter().any(|pattern| matches_pattern(pattern, &parameters.name)) {
                    rule.apply_to(&mut group);
                }
            }
            group.frozen |= group.learning_rate_multiplier == 0.0;
            if group != base {
                optimizer.groups.assign(parameters.to_selector(), group);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Recipe;

    /// The name, the rate multiplier, the weight decay and the anchor of each part, with frozen ones marked.
    fn describe_groups(text: &str) -> Result<Vec<String>, RecipeError> {
        let mut stage = Recipe::default().with_toml(&text.replace(';', "\n"), "".as_ref())?.stages.remove(0);
        let model = stage.resolve_model(None)?;
        stage.apply_model(&model)?;
        let (groups, topology) =
            (stage.build_optimizer(&model)?.groups, model.topology(stage.quantization.precision()));
        let describe = |NamedParameters { name, tensor, virtual_table }| {
            let real_rows = topology.count_real_rows(tensor);
            let group = groups.get(&topology, tensor, virtual_table.map_or(0, |table| real_rows + table.rows.start));
            let ParameterGroup { learning_rate_multiplier, weight_decay, anchor_strength, frozen } = group;
            format!(
                "{name} {learning_rate_multiplier} {weight_decay} {anchor_strength}{}",
                if frozen { " frozen" } else { "" }
            )
        };
        Ok(NamedParameters::list(&model).into_iter().map(describe).collect())
    }

    #[track_caller]
    fn assert_groups(text: &str, expected: &str) {
        let actual = describe_groups(text).unwrap();
        for line in expected.split(", ") {
            assert!(actual.iter().any(|other| other == line), "{line} is not among {actual:#?}");
        }
    }

    #[test]
    fn the_aliases_give_the_groups_of_nnue_pytorch() {
        assert_groups(
            "arch='sfnnv20,l1=16'",
            "ft.0.weight 0.5 0.02 0, ft.1.weight 1 0.02 0, ft.2.weight 0.25 0.02 0, ft.2.virtual.piece_square 1 0.02 0, \
             ft.bias 1 0 0, fc0.shared.weight 1 0.00004 0, fc0.shared.bias 1 0 0, fc1.weight 1 0 0",
        );
        assert_groups(
            "arch='sfnnv20,l1=16';ft-hier-factors=true;threat-lr-mult=0.32;virtual-ft-weight-decay=0.5;anchor-wd=2",
            "ft.0.weight 0.32 0.02 2, ft.0.virtual.from 0.048 0.5 2, ft.0.virtual.rel 0.048 0.5 2, \
             ft.1.virtual.fileinv 0.15 0.5 2, ft.2.virtual.piece_square 0.7 0.5 2, ft.2.virtual.king 0.15 0.5 2, \
             ft.2.virtual.block 0.15 0.5 2, ft.bias 1 0 0, fc0.shared.bias 1 0 0, fc2.bias 1 0 0, fc2.weight 1 0 2",
        );
        assert_groups(
            "arch='sfnnv20,l1=16';anchor-wd=2;anchor-scope='partial';ft-lr-mult=0",
            "ft.2.weight 0 0.02 0 frozen, ft.2.virtual.piece_square 0 0.02 2 frozen, ft.bias 0 0 0 frozen, \
             fc0.shared.weight 1 0.00004 2",
        );
    }

    #[test]
    fn block_multipliers_apply_to_the_inputs_of_other_engines() {
        assert_groups(
            "inputs='704+Full_Threats';l1=16;ft-weight-decay=0;ft-bucket-lr-mult=0.25;threat-lr-mult=0.5",
            "ft.0.weight 0.25 0 0, ft.1.weight 0.5 0 0",
        );
    }

    #[test]
    fn later_rules_override_earlier_ones_and_the_aliases() {
        assert_groups(
            "inputs=768;l2=8;ft-lr-mult=3;[[parameter-groups]];parameters='*.weight';weight-decay=0.5;anchor-wd=1;\
             [[parameter-groups]];parameters=['fc1.*', 'ft.bias'];frozen=true;weight_decay=0;lr-mult=2",
            "ft.0.weight 3 0.5 1, ft.bias 2 0 0 frozen, fc0.weight 1 0.5 1, fc0.bias 1 0.01 0, fc1.weight 2 0 1 frozen",
        );
        for (rule, message) in [
            ("parameters='fc9.*'", "is fc9.*: expected a name or pattern among ft.0.weight, ft.bias"),
            ("parameters='*';rate=1", "not `rate`"),
            ("parameters='*';lr-mult=-1", "for lr-mult, expected 0 or more"),
            ("frozen=true", "expected `parameters`"),
        ] {
            let error = describe_groups(&format!("inputs=768;[[parameter-groups]];{rule}")).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn a_pattern_matches_whole_names() {
        for pattern in ["fc0.weight", "*", "fc*", "*weight", "f*0*t", "*.*"] {
            assert!(matches_pattern(pattern, "fc0.weight"), "{pattern}");
        }
        for pattern in ["fc0", "weight", "", "*bias", "fc0.weight*t", "*0*0*"] {
            assert!(!matches_pattern(pattern, "fc0.weight"), "{pattern}");
        }
    }
}
