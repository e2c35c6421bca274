//! The conversion between a recipe's settings and the inputs of a headerless net.

use nnue_features::CustomFeatureSets;
use nnue_format::headerless::{ClockBuckets, Inputs, KingBuckets};
use nnue_format::{ArchitectureError, Block};

use super::RecipeError;
use super::engine_settings::EngineSettings;

const BUILT_IN_NAMES: [&str; 4] = ["768", "704", "clock", "threats"];

pub(super) fn to_rule_error(text: String) -> RecipeError {
    nnue_model::Error::from(ArchitectureError::Rule(text)).into()
}

/// Files a to d of a 64-entry map whose files e to h mirror them. Engines either repeat the buckets there, or add
/// the bucket count to index a cache of accumulators.
fn fold_mirrored_map(map: &[u8]) -> Option<KingBuckets> {
    let half = KingBuckets(map.chunks(4).step_by(2).flatten().copied().collect());
    let has_offset = |offset: usize| {
        (0..64).all(|king| usize::from(map[king]) == half.get_bucket(king) + offset * usize::from(king % 8 >= 4))
    };
    (has_offset(0) || has_offset(half.count())).then_some(half)
}

impl EngineSettings {
    fn resolve_king_buckets(&self) -> Result<KingBuckets, RecipeError> {
        let Some(map) = &self.king_buckets else {
            let len = if self.mirrored == Some(true) { 32 } else { 64 };
            return Ok(KingBuckets(vec![0; len]));
        };
        let map: Vec<u8> = map.iter().map(|&bucket| bucket.min(255) as u8).collect();
        match (map.len(), self.mirrored) {
            (32, Some(false)) => Err(RecipeError::Conflict(
                "32 king-buckets are those of a mirrored board; give 64, or leave out mirrored",
            )),
            (64, Some(true)) => fold_mirrored_map(&map).ok_or(RecipeError::Conflict(
                "the king-buckets of a mirrored board must be symmetric, or on files e to h higher by the number of \
                 buckets; give files a to d only",
            )),
            _ => Ok(KingBuckets(map)),
        }
    }

    fn resolve_clock_buckets(&self) -> Result<ClockBuckets, RecipeError> {
        let clocks = self.clock_buckets.as_ref().and_then(|clocks| clocks.iter().map(|&c| c.try_into().ok()).collect());
        let error = RecipeError::Conflict("the inputs clock need clock-buckets, each at most 65535");
        clocks.map(ClockBuckets).ok_or(error)
    }

    fn resolve_block(&self, name: &str, custom_sets: &CustomFeatureSets) -> Result<Inputs, RecipeError> {
        match (custom_sets.get(name), Block::from_name(&name.replace('-', "_")), name) {
            (Some(set), ..) => Ok(Inputs::Custom { name: name.to_owned(), rows: set.dimensions() }),
            (_, Some(block), _) => Ok(Inputs::Block(block)),
            (.., "768") => self.resolve_king_buckets().map(Inputs::Pieces),
            (.., "704") => self.resolve_king_buckets().map(Inputs::MergedKings),
            (.., "clock") => self.resolve_clock_buckets().map(Inputs::Clock),
            (.., "threats") => self
                .threat_victims
                .map(Inputs::Threats)
                .ok_or(RecipeError::Conflict("the inputs threats need threat-victims")),
            _ => {
                let blocks = Block::ALL.iter().map(|block| block.name());
                let known: Vec<_> = custom_sets.names().chain(BUILT_IN_NAMES).chain(blocks).collect();
                Err(to_rule_error(format!(
                    "unknown inputs {name:?}; expected some of {} joined with + (a feature set of \
                     your own is known only to the program that adds it)",
                    known.join(", ")
                )))
            }
        }
    }

    pub(super) fn resolve_inputs(
        &self,
        names: &str,
        custom_sets: &CustomFeatureSets,
    ) -> Result<Vec<Inputs>, RecipeError> {
        let blocks = names.split('+').map(|name| self.resolve_block(name.trim(), custom_sets));
        let blocks: Vec<_> = blocks.collect::<Result<_, _>>()?;
        let lacks = |predicate: fn(&Inputs) -> bool| !blocks.iter().any(predicate);
        if (self.king_buckets.is_some() || self.mirrored == Some(true))
            && lacks(|inputs| inputs.king_buckets().is_some())
        {
            return Err(RecipeError::Conflict("king-buckets and mirrored need 768 or 704 among the inputs"));
        }
        if self.clock_buckets.is_some() && lacks(|inputs| matches!(inputs, Inputs::Clock(_))) {
            return Err(RecipeError::Conflict("clock-buckets need clock among the inputs"));
        }
        if self.threat_victims.is_some() && lacks(|inputs| matches!(inputs, Inputs::Threats(_))) {
            return Err(RecipeError::Conflict("threat-victims need threats among the inputs"));
        }
        // The clock has no squares.
        let rotate = |inputs| match inputs {
            Inputs::Clock(_) => inputs,
            _ => Inputs::Rotated(Box::new(inputs)),
        };
        Ok(if self.rotated == Some(true) { blocks.into_iter().map(rotate).collect() } else { blocks })
    }

    /// Fills the unset settings with the values that describe `blocks`.
    pub(super) fn fill_inputs(&mut self, blocks: &[Inputs]) {
        self.inputs.get_or_insert(Vec::from_iter(blocks.iter().map(Inputs::name)).join("+"));
        for inputs in blocks {
            if let Some(buckets) = inputs.king_buckets() {
                let has_mirrored_map = self.king_buckets.as_ref().is_some_and(|map| map.len() == 32);
                self.mirrored.get_or_insert(buckets.is_mirrored() || has_mirrored_map);
                if buckets.count() > 1 {
                    self.king_buckets.get_or_insert(buckets.0.iter().map(|&bucket| bucket.into()).collect());
                }
            }
            if let Inputs::Rotated(_) = inputs {
                self.rotated.get_or_insert(true);
            }
            if let Inputs::Clock(buckets) = inputs {
                self.clock_buckets.get_or_insert(buckets.0.iter().map(|&clock| clock.into()).collect());
            }
            if let Inputs::Threats(victims) = inputs.unrotated() {
                self.threat_victims.get_or_insert(*victims);
            }
        }
    }
}
