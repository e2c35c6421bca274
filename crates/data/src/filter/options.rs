//! The filters' settings.

use super::Filter;
use super::declaration::{FilterOption, OptionValue, ParseFilterError, declare_filters};
use super::wld::WldModel;
use crate::{Error, SourceDescription};

declare_filters! {
    /// Which entries to drop. Names and defaults are those of nnue-pytorch 9f72946.
    ///
    /// Entries without a score are always dropped.
    Filters {
        /// Drop captures and positions in check
        filtered: bool = false, "Keep captures and positions in check", common;
        /// Keep a position with the probability that its score gives to the result
        wld_filtered: bool = false, "Keep positions whatever the result", common;
        /// Drop zero scores that stand for "no score" [default, unless the other filters are off]
        placeholder_filtered: Option<bool> = Some(false), "Treat every zero score as a real score";
        /// Subsample piece counts toward the --pc-y curve [default, unless the other filters are off]
        pc_filtered: Option<bool> = Some(false), "Keep the data's own distribution of piece counts";
        /// Drop positions in check, and every capture, promotion and castling move
        quiet_filtered: bool = false, "Leave those to the other filters", common;

        /// Drop plies below this one
        min_ply: u16 = 0, "PLY", common;
        /// Drop scores beyond ±N; negative for none
        max_score: i32 = -1, "N", common;
        /// Drop positions with fewer pieces than this, kings included
        min_pieces: u8 = 0, "N";
        /// Drop scores beyond ±N in drawn games, and below -N for the winner; negative for none
        max_contradicting_score: i32 = -1, "N";
        /// Drop N positions at random for each one kept
        random_fen_skipping: u32 = 0, "N", common;
        /// Drop this fraction of the positions at random, in addition to --random-fen-skipping
        random_skip_probability: f64 = 0.0, "SHARE";
        /// Drop plies up to and including this one; negative for none
        early_fen_skipping: i32 = -1, "PLY", common;
        /// Drop positions whose material differs by less than this; a pawn is 208
        simple_eval_skipping: i32 = -1, "N";
        /// Subsample plies below this one along the --ply curve; 0 for none
        soft_early_fen_skipping: i32 = 0, "PLY";

        /// With --wld-scaling: the score at which a win has probability 1/2
        wld_offset: f64 = 0.0, "X";
        /// Let --wld-filtered model a win as sigmoid((score - offset) / X) at every ply; 0 for Stockfish's model
        wld_scaling: f64 = 0.0, "X";
        /// Subsample scores of ±N and beyond; 0 for none
        decided_score: i32 = 0, "N";
        /// The probability that such a score is kept
        decided_accept: f64 = 0.3, "SHARE";
        /// The probability that a search-tree sample, at ply 9999, is kept; it skips the other filters
        /// [default: 0.12, unless the other filters are off]
        tree_sample_accept: Option<f64> = Some(1.0), "SHARE";
        /// Choose the kept tree samples so that their piece counts follow those of the kept game positions
        tree_pc_filter: bool = false, "Choose the kept tree samples whatever their piece counts";

        /// The ply of the soft early curve's first point
        ply_x1: f64 = 0.0, "PLY";
        /// The fraction of positions kept at --ply-x1
        ply_y1: f64 = 0.1, "SHARE";
        /// The ply of the soft early curve's second point
        ply_x2: f64 = 6.0, "PLY";
        /// The fraction of positions kept at --ply-x2
        ply_y2: f64 = 0.15, "SHARE";
        /// The ply of the soft early curve's third point
        ply_x3: f64 = 10.0, "PLY";
        /// The fraction of positions kept at --ply-x3
        ply_y3: f64 = 0.25, "SHARE";
        /// The ply of the soft early curve's fourth point
        ply_x4: f64 = 18.0, "PLY";
        /// The fraction of positions kept at --ply-x4
        ply_y4: f64 = 0.75, "SHARE";

        /// The piece-count curve's weight at 0 pieces
        pc_y0: f64 = 0.0, "WEIGHT";
        /// The piece-count curve's weight at 8 pieces
        pc_y1: f64 = 0.4, "WEIGHT";
        /// The piece-count curve's weight at 16 pieces
        pc_y2: f64 = 1.0, "WEIGHT";
        /// The piece-count curve's weight at 24 pieces
        pc_y3: f64 = 1.0, "WEIGHT";
        /// The piece-count curve's weight at 32 pieces
        pc_y4: f64 = 0.75, "WEIGHT";
        /// Make the piece-count curve the parabola through --pc-y0, --pc-y2 and --pc-y4
        pc_parabola: bool = false, "Make the piece-count curve a spline through all five weights";
        /// Keep a piece count with X times its target fraction over its actual one; 0 for the X that keeps 2.5% of
        /// the most overrepresented count
        pc_scale: f64 = 0.0, "X";
    }
}

impl Default for Filters {
    fn default() -> Self {
        Self::NNUE_PYTORCH_9F72946
    }
}

impl Filters {
    /// The defaults of nnue-pytorch 9f72946, which are also the [`Default`].
    pub const NNUE_PYTORCH_9F72946: Self = Self {
        filtered: true,
        wld_filtered: true,
        soft_early_fen_skipping: 20,
        placeholder_filtered: None,
        pc_filtered: None,
        tree_sample_accept: None,
        ..Self::NONE
    };

    /// The defaults of `sfnnv17` and later: the filters with which Stockfish's `sfnnv20` net was trained.
    pub const SFNNV17: Self = Self {
        random_fen_skipping: 3,
        early_fen_skipping: 18,
        soft_early_fen_skipping: 32,
        decided_score: 1000,
        tree_pc_filter: true,
        ply_x2: 22.0,
        ply_x3: 25.5,
        ply_x4: 29.5,
        ply_y1: 0.025,
        ply_y2: 0.05,
        ply_y3: 0.2,
        ply_y4: 0.8,
        pc_y0: -0.2,
        pc_y1: 0.45,
        pc_y3: 0.95,
        ..Self::NNUE_PYTORCH_9F72946
    };

    /// Whether a filter is in use.
    pub fn is_enabled(&self, filter: Filter) -> bool {
        use Filter::{Early, Random, Smart, SoftEarly, Wld};
        let default_enabled = || self.enables_unset_filters();
        match filter {
            Filter::NoScore => true,
            Filter::TreeSample => self.get_tree_sample_probability() < 1.0,
            Filter::Decided => self.decided_score > 0,
            Filter::PlaceholderZero => self.placeholder_filtered.unwrap_or_else(default_enabled),
            Early => self.early_fen_skipping >= 0,
            Filter::MinPly => self.min_ply > 0,
            Filter::MaxScore => self.max_score >= 0,
            Filter::NotQuiet => self.quiet_filtered,
            Filter::MinPieces => self.min_pieces > 0,
            Filter::Contradiction => self.max_contradicting_score >= 0,
            Random => self.random_fen_skipping > 0 || self.random_skip_probability > 0.0,
            Smart => self.filtered,
            Wld => self.wld_filtered,
            Filter::SimpleEval => self.simple_eval_skipping > 0,
            SoftEarly => self.soft_early_fen_skipping > 0,
            Filter::PieceCount => self.pc_filtered.unwrap_or_else(default_enabled),
        }
    }

    /// nnue-pytorch skips its whole filter list unless one of these is on.
    fn enables_unset_filters(&self) -> bool {
        use Filter::{Decided, Early, Random, Smart, SoftEarly, Wld};
        [Smart, Wld, Random, Early, SoftEarly, Decided].into_iter().any(|filter| self.is_enabled(filter))
    }

    pub(super) fn get_tree_sample_probability(&self) -> f64 {
        let default = if self.enables_unset_filters() { 0.12 } else { 1.0 };
        self.tree_sample_accept.unwrap_or(default)
    }

    /// The largest valid `wld-scaling`.
    pub const MAX_WLD_SCALING: f64 = 1e4;

    /// Checks that every number is in range.
    ///
    /// # Errors
    ///
    /// [`Error::Option`] for the first value that is out of range.
    pub fn validate(&self) -> Result<(), Error> {
        let check = |option: &str, actual: f64, is_valid: bool, expected| {
            is_valid.then_some(()).ok_or_else(|| Error::Option { option: option.to_owned(), actual, expected })
        };
        for (option, actual) in [
            ("decided-accept", self.decided_accept),
            ("tree-sample-accept", self.get_tree_sample_probability()),
            ("random-skip-probability", self.random_skip_probability),
        ] {
            check(option, actual, (0.0..=1.0).contains(&actual), "a probability from 0 to 1")?;
        }
        for (number, (x, y)) in (1..).zip(self.list_ply_points()) {
            check(&format!("ply-x{number}"), x, x.is_finite(), "a finite number")?;
            check(&format!("ply-y{number}"), y, (0.0..=1.0).contains(&y), "a fraction from 0 to 1")?;
        }
        for (number, y) in self.list_piece_count_weights().into_iter().enumerate() {
            check(&format!("pc-y{number}"), y, y.is_finite(), "a finite number")?;
        }
        check("pc-scale", self.pc_scale, (0.0..=1e6).contains(&self.pc_scale), "a number from 0 to 1000000")?;
        check("min-pieces", self.min_pieces.into(), self.min_pieces <= 32, "at most 32")?;
        // The limits keep the table of the model within its fixed-point range.
        let (offset, scaling) = (self.wld_offset, self.wld_scaling);
        let is_valid_scaling = scaling == 0.0 || (1.0..=Self::MAX_WLD_SCALING).contains(&scaling);
        check("wld-scaling", scaling, is_valid_scaling, "0, or from 1 to 10000")?;
        check("wld-offset", offset, (0.0..=100.0 * scaling).contains(&offset), "from 0 to 100 times wld-scaling")
    }

    pub(super) fn get_wld_model(&self) -> WldModel {
        match self.wld_scaling > 0.0 {
            true => WldModel::Constant { offset: self.wld_offset, scaling: self.wld_scaling },
            false => WldModel::Stockfish,
        }
    }

    /// Whether `filter` is in use, and a file with `description` has the fields that it tests.
    pub(crate) fn applies_to(&self, filter: Filter, description: &SourceDescription) -> bool {
        let needs_only_results = filter == Filter::Wld && self.wld_scaling > 0.0;
        self.is_enabled(filter) && (description.supports(filter) || (needs_only_results && description.has_results))
    }

    fn list_ply_points(&self) -> [(f64, f64); 4] {
        [(self.ply_x1, self.ply_y1), (self.ply_x2, self.ply_y2), (self.ply_x3, self.ply_y3), (self.ply_x4, self.ply_y4)]
    }

    pub(super) fn list_piece_count_weights(&self) -> [f64; 5] {
        [self.pc_y0, self.pc_y1, self.pc_y2, self.pc_y3, self.pc_y4]
    }

    /// The probability that the soft early filter keeps a ply below its limit.
    pub(super) fn compute_soft_early_probability(&self, ply: i32) -> f64 {
        let mut points = self.list_ply_points().to_vec();
        points.push((self.soft_early_fen_skipping.into(), 1.0));
        let ply = f64::from(ply);
        match points.iter().take_while(|&&(x, _)| x < ply).count() {
            0 => points[0].1,
            next => {
                let ((x0, y0), (x1, y1)) = (points[next - 1], points[next]);
                y0 + (y1 - y0) * (ply - x0) / (x1 - x0)
            }
        }
    }
}
