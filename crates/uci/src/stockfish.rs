//! How each Stockfish release turns a net's output into the numbers that it prints.

use std::fmt;
use std::ops::RangeInclusive;

use nnue_features::{Color, Piece, Position};

/// The material counts over which [`PawnValue::ByMaterial`] varies.
const MATERIAL_RANGE: RangeInclusive<i32> = 17..=78;

/// The number of internal units per pawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PawnValue {
    /// A constant.
    Fixed(u32),
    /// A constant, with centipawns rounded toward zero.
    Truncating(u32),
    /// A cubic in the material on the board, with the highest coefficient first.
    ByMaterial([f64; 4]),
}

impl PawnValue {
    /// The internal units of one pawn in `position`.
    pub fn compute_units(self, position: &Position) -> f64 {
        match self {
            Self::Fixed(pawn) | Self::Truncating(pawn) => pawn.into(),
            Self::ByMaterial(cubic) => {
                let [white, black] = count_material(position, [1, 3, 3, 5, 9]);
                let material = (white + black).clamp(*MATERIAL_RANGE.start(), *MATERIAL_RANGE.end());
                evaluate_cubic(cubic, material)
            }
        }
    }

    pub(crate) fn to_pawns(self, value: i32, position: &Position) -> f64 {
        let (value, pawn) = (f64::from(value), self.compute_units(position));
        match self {
            Self::Truncating(_) => (100.0 * value / pawn).trunc() / 100.0,
            Self::Fixed(_) | Self::ByMaterial(_) => value / pawn,
        }
    }
}

/// Such as `361`, or `283 to 344 by material`.
impl fmt::Display for PawnValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fixed(pawn) | Self::Truncating(pawn) => pawn.fmt(f),
            Self::ByMaterial(cubic) => {
                let values = MATERIAL_RANGE.map(|material| evaluate_cubic(cubic, material));
                let min = values.clone().fold(f64::INFINITY, f64::min);
                let max = values.fold(0.0, f64::max);
                write!(f, "{min:.0} to {max:.0} by material")
            }
        }
    }
}

fn evaluate_cubic(cubic: [f64; 4], material: i32) -> f64 {
    let material = f64::from(material) / 58.0;
    cubic.iter().fold(0.0, |sum, term| sum * material + term)
}

/// White's and Black's material, given `piece_values` from pawn to queen.
fn count_material(position: &Position, piece_values: [i32; 5]) -> [i32; 2] {
    Color::ALL.map(|color| {
        let pieces = Piece::ALL.into_iter().zip(piece_values);
        pieces.map(|(piece, value)| position.colored_pieces(color, piece).len() as i32 * value).sum()
    })
}

/// How a release computes its final evaluation from the small net, whose output it prints in no other way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SmallNetRule {
    /// Below this absolute value the big net is used instead.
    min_value: i32,
    complexity_divisor: i32,
    pawn_weight: i32,
    material_divisor: i32,
}

impl SmallNetRule {
    /// The final evaluation at a half-move clock of 0, from the small net's two outputs in internal
    /// units. `None` where the big net decides, or the engine's integers might overflow.
    pub fn compute_final_value(self, psqt: i32, positional: i32, position: &Position) -> Option<i32> {
        let [white, black] = count_material(position, [208, 781, 825, 1276, 2538]);
        if (white - black).abs() <= 962 || psqt.abs().max(positional.abs()) > 8000 {
            return None;
        }
        let value = (125 * psqt + 131 * positional) / 128;
        let damped = value - value * (psqt - positional).abs() / self.complexity_divisor;
        let [white, black] = count_material(position, [self.pawn_weight, 781, 825, 1276, 2538]);
        (value.abs() >= self.min_value)
            .then(|| damped.checked_mul(self.material_divisor + white + black))?
            .map(|scaled| scaled / self.material_divisor)
    }
}

/// A release of Stockfish that plays with a net.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Release {
    /// Its number, such as `15.1`.
    pub number: &'static str,
    /// The pawn value of its `eval` command; `None` if that prints internal units.
    pub pawn: Option<PawnValue>,
    /// The pawn value of the centipawns that its search reports.
    pub search_pawn: PawnValue,
    /// `None` if it has no small net, or its rule is not known.
    pub small_net: Option<SmallNetRule>,
}

impl Release {
    /// All releases, oldest first.
    pub const ALL: [Self; 12] = {
        use PawnValue::{ByMaterial, Fixed, Truncating};
        const fn release(number: &'static str, pawn: PawnValue) -> Release {
            Release { number, pawn: Some(pawn), search_pawn: pawn, small_net: None }
        }
        [
            release("12", Fixed(208)),
            release("13", Fixed(208)),
            release("14", Fixed(208)),
            release("14.1", Fixed(208)),
            release("15", Fixed(208)),
            release("15.1", Fixed(361)),
            release("16", Fixed(328)),
            release("16.1", Truncating(356)),
            release("17", ByMaterial([-37.45051876, 121.19101539, -132.78783573, 420.70576692])),
            Self {
                small_net: Some(SmallNetRule {
                    min_value: 236,
                    complexity_divisor: 18000,
                    pawn_weight: 535,
                    material_divisor: 77777,
                }),
                ..release("17.1", ByMaterial([-13.50030198, 40.92780883, -36.82753545, 386.83004070]))
            },
            Self {
                small_net: Some(SmallNetRule {
                    min_value: 277,
                    complexity_divisor: 18236,
                    pawn_weight: 534,
                    material_divisor: 77871,
                }),
                ..release("18", ByMaterial([-72.32565836, 185.93832038, -144.58862193, 416.44950446]))
            },
            Self {
                number: "19",
                pawn: None,
                search_pawn: ByMaterial([-142.72052667, 372.35176398, -340.71073572, 415.23490212]),
                small_net: None,
            },
        ]
    };

    /// The development builds since the refit of the pawn value that followed the last release.
    const DEVELOPMENT: Self = Self {
        number: "dev-20270101",
        pawn: None,
        search_pawn: PawnValue::ByMaterial([-85.96829413, 237.32268191, -207.41320246, 333.29807553]),
        small_net: None,
    };

    /// The release of an engine that reports `name`; `None` for development builds and other engines.
    pub fn from_name(name: &str) -> Option<Self> {
        let number = name.strip_prefix("Stockfish ")?.split(' ').next()?;
        Self::ALL.into_iter().find(|release| release.number == number)
    }

    /// For a Stockfish that is no known release, the release or development build whose pawn value is nearest to its own.
    pub fn find_nearest(name: &str) -> Option<Self> {
        /// The dates from which development builds have about the pawn value of each release.
        const DATES: [(u32, &str); 8] = [
            (20270101, Release::DEVELOPMENT.number),
            (20260901, "19"),
            (20260115, "18"),
            (20250322, "17.1"),
            (20240530, "17"),
            (20240101, "16.1"),
            (20230601, "16"),
            (0, "15.1"),
        ];
        let version = name.strip_prefix("Stockfish ")?.split(' ').next()?;
        if let Some(build) = version.strip_prefix("dev-") {
            let date: u32 = build.split('-').next()?.parse().ok()?;
            let (_, number) = DATES.into_iter().find(|&(start, _)| date >= start)?;
            return Self::ALL.into_iter().chain([Self::DEVELOPMENT]).find(|release| release.number == number);
        }
        let number: f32 = version.parse().ok()?;
        // Until 2022, the version of a development build was its date in six digits.
        let number = if version.len() == 6 { 15.0 } else { number };
        let is_earlier = |release: &Self| release.number.parse().is_ok_and(|n: f32| n <= number);
        Some(Self::ALL.into_iter().rfind(is_earlier).unwrap_or(Self::ALL[0]))
    }
}
