//! Feature strings such as `Full_Threats+PP_3Wide+HalfKAv2_hm^`.

use std::fmt;
use std::str::FromStr;

use crate::blocks::normalize_factors;
use crate::{Block, Factors};

/// A parsed feature string: blocks joined with `+`, each with the [suffix](Factors::suffix) of its setting.
///
/// `Full_Threats` on its own is the whole input of Stockfish 18, `Full_Threats_v10+HalfKAv2_hm`.
/// Other names are resolved by [`Block::from_name_among`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FeatureSpec(Vec<(Block, Factors)>);

/// Why a feature string was rejected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FeatureSpecError {
    /// No block has this name.
    #[error("unknown feature block {name:?}{}; the blocks are {}",
        suggestion.map(|block| format!(" (did you mean {block}?)")).unwrap_or_default(),
        Block::ALL.map(Block::name).join(", "))]
    Unknown {
        /// The name as typed.
        name: String,
        /// A block with a similar name.
        suggestion: Option<Block>,
    },
    /// A block occurs twice.
    #[error("the feature block {0} is named twice")]
    Repeated(Block),
    /// A block that has only hierarchical factor tables has a single `^`.
    #[error("the feature block {0} has no virtual rows for ^; leave it out, or write ^^ for hierarchical factors")]
    NoFactors(Block),
    /// A block without hierarchical factor tables has a `^^`.
    #[error("the feature block {0} has no hierarchical factor tables; write ^ instead of ^^")]
    NoHierarchicalFactors(Block),
}

impl FeatureSpec {
    /// The blocks of an architecture. `factors` applies to every block that has some.
    pub fn new(blocks: &[Block], factors: Factors) -> Self {
        Self(blocks.iter().map(|&block| (block, normalize_factors(block, factors))).collect())
    }

    /// Adds the hierarchical factor tables of every block that has some, or removes them all.
    #[must_use]
    pub fn with_hierarchical_factors(&self, is_enabled: bool) -> Self {
        let convert = |&(block, factors): &(Block, Factors)| match normalize_factors(block, Factors::Hierarchical) {
            Factors::Hierarchical if is_enabled => (block, Factors::Hierarchical),
            _ => (block, normalize_factors(block, factors.min(Factors::On))),
        };
        Self(self.0.iter().map(convert).collect())
    }

    /// The blocks in order, each with its own setting.
    pub fn terms(&self) -> &[(Block, Factors)] {
        &self.0
    }

    /// The blocks in order.
    pub fn blocks(&self) -> Vec<Block> {
        self.0.iter().map(|&(block, _)| block).collect()
    }

    /// The highest setting of any block.
    pub fn factors(&self) -> Factors {
        self.0.iter().map(|&(_, factors)| factors).max().unwrap_or(Factors::Off)
    }
}

fn split_term(term: &str) -> (&str, Factors) {
    let strip = |factors: Factors| Some((term.trim().strip_suffix(factors.suffix())?.trim_end(), factors));
    strip(Factors::Hierarchical).or_else(|| strip(Factors::On)).unwrap_or((term.trim(), Factors::Off))
}

fn find_closest_block(name: &str) -> Option<Block> {
    let distance = |block: &Block| strsim::osa_distance(&name.to_lowercase(), &block.name().to_lowercase());
    Block::ALL.into_iter().min_by_key(distance).filter(|block| 2 * distance(block) <= block.name().len())
}

impl FromStr for FeatureSpec {
    type Err = FeatureSpecError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (names, settings): (Vec<_>, Vec<_>) = text.split('+').map(split_term).unzip();
        let normalized_names: Vec<_> = names.iter().map(|name| name.replace('-', "_")).collect();
        if let [name] = &normalized_names[..]
            && name.eq_ignore_ascii_case(Block::FullThreatsV16.name())
        {
            return Ok(Self::new(&[Block::FullThreatsV10, Block::HalfKaV2Hm], settings[0]));
        }
        let parse_term = |(index, &name): (usize, &&str)| match Block::from_name_among(
            &normalized_names[index],
            &normalized_names,
        ) {
            Some(block) => Ok((block, settings[index])),
            None => Err(FeatureSpecError::Unknown { name: name.to_owned(), suggestion: find_closest_block(name) }),
        };
        let terms = names.iter().enumerate().map(parse_term).collect::<Result<Vec<_>, _>>()?;
        for (index, &(block, factors)) in terms.iter().enumerate() {
            if terms[..index].iter().any(|&(earlier, _)| earlier == block) {
                return Err(FeatureSpecError::Repeated(block));
            }
            if normalize_factors(block, factors) != factors {
                return Err(match factors {
                    Factors::Hierarchical => FeatureSpecError::NoHierarchicalFactors(block),
                    _ => FeatureSpecError::NoFactors(block),
                });
            }
        }
        Ok(Self(terms))
    }
}

impl fmt::Display for FeatureSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [(block @ Block::FullThreatsV16, factors)] = self.0[..] {
            return f.pad(&[block.versioned_name(), factors.suffix()].concat());
        }
        let blocks = self.blocks();
        let terms = self.0.iter().map(|(block, factors)| [block.name_among(&blocks), factors.suffix()].concat());
        f.pad(&terms.collect::<Vec<_>>().join("+"))
    }
}
