//! Stockfish's architectures, and the releases that support them.

use std::fmt;
use std::str::FromStr;

use crate::spec::{LayerStackSelector, PieceCountBuckets, StackKey};
use crate::{
    Accumulation, Activation, Architecture, ArchitectureError, Block, BlockKind, Encoding, Head, Layout, Scales,
    ValueRule,
};

/// An architecture of Stockfish. Presets are ordered by age.
///
/// ```
/// use nnue_format::Preset;
///
/// let preset: Preset = "sfnnv6".parse()?;
/// assert_eq!(preset.architecture().l1, 1536);
/// assert_eq!(preset.releases(), ["16"]);
/// # Ok::<(), nnue_format::ArchitectureError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Preset {
    /// Stockfish 12 and 13.
    Sfnnv1,
    /// Stockfish 14.
    Sfnnv2,
    /// Stockfish 14.1.
    Sfnnv3,
    /// Stockfish 15.
    Sfnnv4,
    /// Stockfish 15.1.
    Sfnnv5,
    /// Stockfish 16.
    Sfnnv6,
    /// Development versions between Stockfish 16 and 16.1.
    Sfnnv7,
    /// The big net of Stockfish 16.1.
    Sfnnv8,
    /// The big net of Stockfish 17 and 17.1.
    Sfnnv9,
    /// The small net of Stockfish 16.1 to 18, evaluated as 17 and later do.
    Small,
    /// The big net of Stockfish 18.
    Sfnnv10,
    /// Stockfish 19.
    Sfnnv16,
    /// Development versions from commit a17c0ce2: no PSQT values.
    Sfnnv17,
    /// Development versions from commit 5c4cef0b: K32Q2, and stacks by piece count and queens.
    Sfnnv18,
    /// Development versions from commit ff7cee42: K32H3, and threats and pawn pairs mirrored like it.
    Sfnnv19,
    /// Development versions from commit 26647279: up to 192 stacks, and a stack table.
    Sfnnv20,
}

impl Preset {
    /// Every preset, oldest first.
    pub const ALL: [Self; 16] = [
        Self::Sfnnv1,
        Self::Sfnnv2,
        Self::Sfnnv3,
        Self::Sfnnv4,
        Self::Sfnnv5,
        Self::Sfnnv6,
        Self::Sfnnv7,
        Self::Sfnnv8,
        Self::Sfnnv9,
        Self::Small,
        Self::Sfnnv10,
        Self::Sfnnv16,
        Self::Sfnnv17,
        Self::Sfnnv18,
        Self::Sfnnv19,
        Self::Sfnnv20,
    ];

    const fn descriptor(self) -> (&'static str, Encoding, &'static [&'static str]) {
        use Encoding::{Leb128, Raw};
        match self {
            Self::Sfnnv1 => ("sfnnv1", Raw, &["12", "13"]),
            Self::Sfnnv2 => ("sfnnv2", Raw, &["14"]),
            Self::Sfnnv3 => ("sfnnv3", Raw, &["14.1"]),
            Self::Sfnnv4 => ("sfnnv4", Raw, &["15"]),
            Self::Sfnnv5 => ("sfnnv5", Raw, &["15.1"]),
            Self::Sfnnv6 => ("sfnnv6", Leb128, &["16"]),
            Self::Sfnnv7 => ("sfnnv7", Leb128, &[]),
            Self::Sfnnv8 => ("sfnnv8", Leb128, &["16.1"]),
            Self::Sfnnv9 => ("sfnnv9", Leb128, &["17", "17.1"]),
            Self::Small => ("small", Leb128, &["16.1", "17", "17.1", "18"]),
            Self::Sfnnv10 => ("sfnnv10", Leb128, &["18"]),
            Self::Sfnnv16 => ("sfnnv16", Leb128, &["19"]),
            Self::Sfnnv17 => ("sfnnv17", Leb128, &[]),
            Self::Sfnnv18 => ("sfnnv18", Raw, &[]),
            Self::Sfnnv19 => ("sfnnv19", Raw, &[]),
            Self::Sfnnv20 => ("sfnnv20", Raw, &[]),
        }
    }

    /// The name, such as `sfnnv5`.
    pub const fn name(self) -> &'static str {
        self.descriptor().0
    }

    /// The only encoding that the preset's engines accept.
    pub const fn encoding(self) -> Encoding {
        self.descriptor().1
    }

    /// The Stockfish releases that support this architecture.
    pub const fn releases(self) -> &'static [&'static str] {
        self.descriptor().2
    }

    /// For an architecture that followed the last release: the first and the last Stockfish commit known to support it.
    pub const fn development_commits(self) -> Option<[&'static str; 2]> {
        match self {
            Self::Sfnnv17 => Some(["a17c0ce2", "31275420"]),
            Self::Sfnnv18 => Some(["5c4cef0b", "61c68717"]),
            Self::Sfnnv19 => Some(["ff7cee42", "428d7c76"]),
            Self::Sfnnv20 => Some(["26647279", "2f36050f"]),
            _ => None,
        }
    }

    /// The architecture, defined by its differences from an earlier one.
    pub fn architecture(self) -> Architecture {
        match self {
            Self::Sfnnv1 => Architecture {
                blocks: vec![Block::HalfKp],
                l1: 256,
                activation: Activation::Clipped { max: 127 },
                head: Head::Plain,
                l2: 32,
                l3: 32,
                stacks: 1,
                stack_selector: None,
                psqt_buckets: 0,
                scales: Scales::CLASSIC,
                layout: Layout::Original,
                accumulation: Accumulation::Plain,
                value_rule: ValueRule::DivideSum,
            },
            Self::Sfnnv2 => Architecture {
                blocks: vec![Block::HalfKaV2],
                l1: 512,
                l2: 16,
                stacks: 8,
                psqt_buckets: 8,
                layout: Layout::PsqtLast,
                ..Self::Sfnnv1.architecture()
            },
            Self::Sfnnv3 => {
                Architecture { blocks: vec![Block::HalfKaV2Hm], l1: 1024, l2: 8, ..Self::Sfnnv2.architecture() }
            }
            Self::Sfnnv4 => Architecture {
                activation: Activation::Pairwise { max: 127, shift: 7 },
                head: Head::Skip,
                l2: 15,
                ..Self::Sfnnv3.architecture()
            },
            Self::Sfnnv5 => Architecture { head: Head::Squared, ..Self::Sfnnv4.architecture() },
            Self::Sfnnv6 => Architecture { l1: 1536, ..Self::Sfnnv5.architecture() },
            Self::Sfnnv7 => Architecture { l1: 2048, ..Self::Sfnnv5.architecture() },
            Self::Sfnnv8 => Architecture { l1: 2560, ..Self::Sfnnv5.architecture() },
            Self::Sfnnv9 => Architecture {
                l1: 3072,
                accumulation: Accumulation::Doubled,
                value_rule: ValueRule::DivideEach,
                ..Self::Sfnnv5.architecture()
            },
            Self::Small => Architecture { l1: 128, ..Self::Sfnnv9.architecture() },
            Self::Sfnnv10 => Architecture {
                blocks: vec![Block::FullThreatsV10, Block::HalfKaV2Hm],
                activation: Activation::Pairwise { max: 255, shift: 9 },
                scales: Scales { transformer: 255, ..Scales::CLASSIC },
                value_rule: ValueRule::DivideEach,
                ..Self::Sfnnv5.architecture()
            },
            Self::Sfnnv16 => Architecture {
                blocks: vec![Block::FullThreatsV16, Block::Pp3Wide, Block::HalfKaV2Hm],
                head: Head::Concat,
                l2: 32,
                scales: Scales::POWERS_OF_TWO,
                layout: Layout::PerBlock,
                ..Self::Sfnnv10.architecture()
            },
            Self::Sfnnv17 => Architecture { psqt_buckets: 0, ..Self::Sfnnv16.architecture() },
            Self::Sfnnv18 => Architecture {
                blocks: vec![Block::FullThreatsV16, Block::Pp3Wide, Block::K32Q2],
                ..Self::Sfnnv17.architecture().with_stack_selector(build_selector(&[StackKey::Queens]))
            },
            Self::Sfnnv19 => Architecture {
                blocks: vec![Block::FullThreatsV19, Block::Pp3WideV19, Block::K32H3],
                ..Self::Sfnnv18.architecture()
            },
            Self::Sfnnv20 => {
                let selector = build_selector(&[StackKey::Queens, StackKey::PawnHalves, StackKey::ManyOfficers]);
                Architecture {
                    layout: Layout::StackTable,
                    ..Self::Sfnnv19.architecture().with_stack_selector(selector)
                }
            }
        }
    }

    /// The preset whose head, scales and default widths go with these blocks.
    pub(crate) fn for_blocks(blocks: &[Block]) -> Self {
        match blocks {
            [Block::FullThreatsV10, ..] => Self::Sfnnv10,
            _ if blocks.contains(&Block::K32H3) => Self::Sfnnv20,
            _ if blocks.contains(&Block::K32Q2) => Self::Sfnnv18,
            _ if blocks.iter().any(|block| block.kind() != BlockKind::Pieces) => Self::Sfnnv16,
            _ if blocks.contains(&Block::HalfKaV2Hm) => Self::Sfnnv9,
            [Block::HalfKp] => Self::Sfnnv1,
            _ => Self::Sfnnv2,
        }
    }
}

/// Selects by eight piece-count buckets, then by `other_keys`.
fn build_selector(other_keys: &[StackKey]) -> LayerStackSelector {
    let keys = [&[StackKey::PieceCount(PieceCountBuckets::proportional(8))], other_keys].concat();
    LayerStackSelector::new(keys).expect("the keys of a preset are valid")
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Preset {
    type Err = ArchitectureError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|preset| preset.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            // A release's number is not that of its preset, so the message gives both.
            let describe_preset = |preset: Self| match preset.releases() {
                [] => preset.name().to_owned(),
                releases => format!("{preset} (Stockfish {})", releases.join(", ")),
            };
            ArchitectureError::UnknownPreset {
                actual: name.to_owned(),
                expected: Self::ALL.map(describe_preset).join(", "),
            }
        })
    }
}

impl Architecture {
    /// The default architecture for these blocks: sfnnv10 for the threats of Stockfish 18, sfnnv20
    /// with K32H3, sfnnv18 with K32Q2, sfnnv16 with other threats or pawn pairs, else sfnnv9 with
    /// HalfKAv2_hm, sfnnv1 for HalfKP alone, and sfnnv2 for the rest.
    pub fn for_blocks(blocks: &[Block]) -> Self {
        Self { blocks: blocks.to_vec(), ..Preset::for_blocks(blocks).architecture() }
    }

    /// Normalizes the fields that depend on the engine and not on the net: `accumulation` and `value_rule`.
    ///
    /// An architecture that is otherwise a preset becomes that preset. Any other takes the two
    /// from [`for_blocks`](Self::for_blocks), as a reader of its file would.
    pub fn canonical(&self) -> Self {
        let with_engine_fields =
            |other: &Self| Self { accumulation: other.accumulation, value_rule: other.value_rule, ..self.clone() };
        let preset_fields = Preset::ALL.into_iter().map(|preset| with_engine_fields(&preset.architecture()));
        let mut candidates = preset_fields.zip(Preset::ALL);
        match candidates.find(|(candidate, preset)| candidate.without_stored_stack_table() == preset.architecture()) {
            Some((candidate, _)) => candidate,
            None => with_engine_fields(&Self::for_blocks(&self.blocks)),
        }
    }

    /// The preset that this architecture equals, apart from a stack table that its files store.
    pub fn preset(&self) -> Option<Preset> {
        let architecture = self.without_stored_stack_table();
        Preset::ALL.into_iter().find(|preset| preset.architecture() == architecture)
    }

    /// The preset that this architecture equals or else derives from, as its blocks, layout and PSQT values show.
    pub fn base_preset(&self) -> Preset {
        self.preset().unwrap_or_else(|| match Preset::for_blocks(&self.blocks) {
            _ if self.layout == Layout::StackTable => Preset::Sfnnv20,
            Preset::Sfnnv20 => Preset::Sfnnv19,
            Preset::Sfnnv16 if self.psqt_buckets == 0 => Preset::Sfnnv17,
            preset => preset,
        })
    }

    /// The name of [`preset`](Self::preset).
    pub fn preset_name(&self) -> Option<&'static str> {
        self.preset().map(Preset::name)
    }

    /// The encoding that this architecture's engine accepts. If it is not a preset, that is LEB128
    /// unless it derives from sfnnv18 or later, whose engines have no decoder.
    pub fn encoding(&self) -> Encoding {
        match self.preset() {
            Some(preset) => preset.encoding(),
            None if self.base_preset() >= Preset::Sfnnv18 => Encoding::Raw,
            None => Encoding::Leb128,
        }
    }

    /// The Stockfish releases that load a file of this architecture in `encoding` and evaluate it correctly.
    pub fn releases(&self, encoding: Encoding) -> &'static [&'static str] {
        self.preset().filter(|preset| preset.encoding() == encoding).map_or(&[], Preset::releases)
    }
}
