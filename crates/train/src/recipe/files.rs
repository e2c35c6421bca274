//! The settings of single data files: their target curve, loss weight and filters.

use nnue_data::Filters;
use nnue_sparse_kernels::{LossVariant, WinModel};
use toml::Table;

use super::entries::{ListEntry, collect_values, format_keys, set_known_keys};
use super::group::KeyClass::ForDualTargets;
use super::group::settings;
use super::value::{POSITIVE, choice};

choice! {
    /// Which target curves nnue-pytorch's kinds of data files have.
    TargetMode {
        /// `out-offset` and `out-scaling` for all.
        Official,
        /// Those for BT6 and tablebase files, the `ltc-out-` keys for long games, and the `bt4-out-` keys otherwise.
        DualPf,
    }
}

settings! {
    /// Settings for the data files whose path contains some text.
    PerFileSettings, "Settings by data file" {
        /// Tables such as `[{path-contains="ltc",out-scaling=170,loss-weight=2}]`, which may also hold
        /// out-offset, tree-loss-weight and filters; later ones override earlier ones
        file_settings: Vec<FileRule> = Vec::new();
        /// Recognize the paths of Stockfish's data: official or dual_pf. Both give ltc-2026 files their own
        /// filters, and dual_pf gives them and BT4 files their own target curves [default: unset]
        target_mode: Option<TargetMode> = None;
        /// dual_pf: --out-offset for paths that contain ltc-2026
        ltc_out_offset: f64 = 0.0 => ForDualTargets;
        /// dual_pf: --out-scaling for those paths
        ltc_out_scaling: f64 = 170.0, POSITIVE => ForDualTargets;
        /// dual_pf: --out-offset for paths without relabel-BT6, ltc-2026, tb5dtm and tb6dtm
        bt4_out_offset: f64 = 289.125_834_415_221_8 => ForDualTargets;
        /// dual_pf: --out-scaling for those paths
        bt4_out_scaling: f64 = 379.987_240_771_066_35, POSITIVE => ForDualTargets;
        /// The loss weight of paths that contain leela96
        leela96_loss_weight: f64 = 1.0, POSITIVE;
        /// The loss weight of game positions in paths that contain relabel-BT6
        bt6_game_loss_weight: f64 = 1.0, POSITIVE;
    }
}

settings! {
    /// The keys of a [`FileRule`] other than its filters.
    FileLossSettings, "file-settings" {
        /// The text that a file's path must contain
        path_contains: String = String::new();
        /// Replaces out-offset
        out_offset: Option<f64> = None;
        /// Replaces out-scaling
        out_scaling: Option<f64> = None, POSITIVE;
        /// A factor on each position's weight in the loss
        loss_weight: Option<f64> = None, POSITIVE;
        /// That factor for tree samples [default: loss-weight]
        tree_loss_weight: Option<f64> = None, POSITIVE;
    }
}

/// One table of `file-settings`. What it leaves unset stays as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileRule {
    loss: FileLossSettings,
    /// Only keys and values that [`Filters`] accepts.
    filters: Table,
}

impl ListEntry for FileRule {
    const EXAMPLE: &str = "{path-contains = \"ltc\", loss-weight = 2}";

    fn from_table(table: Table) -> Result<Self, String> {
        let (mut loss, mut checked_filters) = (FileLossSettings::default(), Filters::default());
        // `wld-offset` is limited by `wld-scaling`, which the stage may set. The dataset validates the combination.
        checked_filters.wld_scaling = Filters::MAX_WLD_SCALING;
        let filters = set_known_keys(&mut loss, table)?;
        if let Some(key) = set_known_keys(&mut checked_filters, filters.clone())?.keys().next() {
            return Err(format!("expected {} or a filter, not `{key}`", format_keys(&loss)));
        }
        checked_filters.validate().map_err(|error| error.to_string())?;
        Ok(Self { loss, filters })
    }

    fn to_table(&self) -> Table {
        collect_values(&self.loss).into_iter().chain(self.filters.clone()).collect()
    }
}

impl FileRule {
    pub(crate) fn get_pattern(&self) -> &str {
        &self.loss.path_contains
    }

    fn apply_to_loss(&self, variants: &mut [LossVariant; 2]) {
        let loss = &self.loss;
        let weights = [loss.loss_weight, loss.tree_loss_weight.or(loss.loss_weight)];
        for (LossVariant { score: WinModel { offset, scaling }, weight }, new_weight) in
            variants.iter_mut().zip(weights)
        {
            for (field, value) in [(offset, loss.out_offset), (scaling, loss.out_scaling), (weight, new_weight)] {
                *field = value.map_or(*field, |value| value as f32);
            }
        }
    }
}

impl PerFileSettings {
    /// The loss settings of the game positions and of the tree samples at `path`, given the stage's target curve.
    pub(crate) fn resolve_loss(&self, path: &str, score: WinModel) -> [LossVariant; 2] {
        let mut variants = [LossVariant { score, weight: 1.0 }; 2];
        self.list_rules(path).for_each(|rule| rule.apply_to_loss(&mut variants));
        variants
    }

    /// The filters of the file at `path`, given the stage's.
    pub(crate) fn resolve_filters(&self, path: &str, stage_filters: &Filters) -> Filters {
        let mut filters = stage_filters.clone();
        if self.target_mode.is_some() && FileKind::from_path(path) == FileKind::LongGames {
            (filters.wld_offset, filters.wld_scaling) = (100.0, 32.25);
            if filters.decided_score > 0 {
                filters.decided_score = 165;
            }
        }
        for rule in self.list_rules(path).filter(|rule| !rule.filters.is_empty()) {
            set_known_keys(&mut filters, rule.filters).expect("the filters were checked when they were read");
        }
        filters
    }

    fn list_rules(&self, path: &str) -> impl Iterator<Item = FileRule> {
        let rules = self.file_settings.iter().filter(|rule| path.contains(rule.get_pattern()));
        [self.convert_aliases(FileKind::from_path(path))].into_iter().chain(rules.cloned())
    }

    /// The loss settings that nnue-pytorch's flags give to a kind of file.
    fn convert_aliases(&self, kind: FileKind) -> FileRule {
        let mut loss = FileLossSettings::default();
        if self.target_mode == Some(TargetMode::DualPf) {
            (loss.out_offset, loss.out_scaling) = match kind {
                FileKind::Bt6 | FileKind::Tablebase => (None, None),
                FileKind::LongGames => (Some(self.ltc_out_offset), Some(self.ltc_out_scaling)),
                FileKind::Leela96 | FileKind::Bt4 => (Some(self.bt4_out_offset), Some(self.bt4_out_scaling)),
            };
        }
        (loss.loss_weight, loss.tree_loss_weight) = match kind {
            FileKind::Bt6 => (Some(self.bt6_game_loss_weight), Some(1.0)),
            FileKind::Leela96 => (Some(self.leela96_loss_weight), None),
            _ => (None, None),
        };
        FileRule { loss, filters: Table::new() }
    }
}

/// The kinds of data files that Stockfish's recipe distinguishes by path.
#[derive(Clone, Copy, PartialEq)]
enum FileKind {
    Bt6,
    /// Their scores are UCI centipawns.
    LongGames,
    Tablebase,
    Leela96,
    Bt4,
}

impl FileKind {
    fn from_path(path: &str) -> Self {
        let kinds = [
            ("relabel-BT6", Self::Bt6),
            ("ltc-2026", Self::LongGames),
            ("tb5dtm", Self::Tablebase),
            ("tb6dtm", Self::Tablebase),
            ("leela96", Self::Leela96),
        ];
        kinds.into_iter().find(|(text, _)| path.contains(text)).map_or(Self::Bt4, |(_, kind)| kind)
    }
}

#[cfg(test)]
mod tests {
    use crate::Recipe;

    /// The offset, the scaling, both weights and the decided score.
    fn resolve(text: &str, path: &str) -> [f32; 5] {
        let stage = Recipe::default().with_toml(&text.replace(';', "\n"), "".as_ref()).unwrap().stages.remove(0);
        let [game, tree] = stage.per_file.resolve_loss(path, stage.loss.loss(600.0).score);
        let filters = stage.per_file.resolve_filters(path, &stage.filters);
        assert_eq!(game.score, tree.score);
        [game.score.offset, game.score.scaling, game.weight, tree.weight, filters.decided_score as f32]
    }

    #[test]
    fn aliases_follow_the_first_known_string_in_the_path() {
        let text =
            "decided-score=1000;bt4-out-offset=1;bt4-out-scaling=2;leela96-loss-weight=3;bt6-game-loss-weight=0.5";
        for (path, [offset, scaling, game_weight, tree_weight, decided_score]) in [
            ("leela96/ltc-2026.relabel-BT6.binpack", [270.0, 380.0, 0.5, 1.0, 1000.0]),
            ("leela96/ltc-2026.binpack", [0.0, 170.0, 1.0, 1.0, 165.0]),
            ("leela96/tb5dtm.binpack", [270.0, 380.0, 1.0, 1.0, 1000.0]),
            ("tb6dtm.binpack", [270.0, 380.0, 1.0, 1.0, 1000.0]),
            ("leela96.binpack", [1.0, 2.0, 3.0, 3.0, 1000.0]),
            ("other.binpack", [1.0, 2.0, 1.0, 1.0, 1000.0]),
        ] {
            let resolve_with = |mode: &str| resolve(&format!("{text};{mode}"), path);
            assert_eq!(
                resolve_with("target-mode='dual_pf'"),
                [offset, scaling, game_weight, tree_weight, decided_score]
            );
            assert_eq!(resolve_with("target-mode='official'"), [270.0, 380.0, game_weight, tree_weight, decided_score]);
            assert_eq!(resolve_with(""), [270.0, 380.0, game_weight, tree_weight, 1000.0]);
        }
    }

    #[test]
    fn later_rules_override_earlier_ones_and_the_aliases() {
        let text = "leela96-loss-weight=3;[[file-settings]];path-contains='a';out_offset=5;decided-score=7;\
            [[file-settings]];path-contains='b';out-offset=6;tree-loss-weight=2";
        assert_eq!(resolve(text, "x"), [270.0, 380.0, 1.0, 1.0, 0.0]);
        assert_eq!(resolve(text, "a"), [5.0, 380.0, 1.0, 1.0, 7.0]);
        assert_eq!(resolve(text, "leela96b"), [6.0, 380.0, 3.0, 2.0, 7.0]);
    }
}
