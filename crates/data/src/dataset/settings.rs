//! The settings that follow a path: `PATH[:FORMAT][:WEIGHT][:KEY=VALUE]...`.

use std::ops::RangeInclusive;
use std::path::Path;

use crate::format::UnknownFormat;
use crate::{Compression, Error, Filters, Format, ParseFilterError, PointOfView, ScoreUnit};

const WEIGHTS: RangeInclusive<f64> = 1e-6..=1e6;
const SHARES: RangeInclusive<f64> = 1e-6..=1.0;
const PAWN_VALUES: RangeInclusive<f64> = 1.0..=1e4;
const REPEATED_KEY: &str = "expected each setting only once";
const VALID_KEYS: &str =
    "format, compression, weight, share, unit, pawn-value, score-pov, result-pov, results, plies or max-damage";

/// The share of all files that one path names.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// The index of the path among the data set's.
    pub(super) path_index: usize,
    pub(super) fraction: f64,
}

/// What the user stated about a file. The rest follows from its name and content.
#[derive(Clone, Debug, Default)]
pub(super) struct SourceSettings {
    pub(super) format: Option<Format>,
    pub(super) compression: Option<Option<Compression>>,
    pub(super) weight: Option<f64>,
    pub(super) share: Option<f64>,
    pub(super) score_unit: Option<ScoreUnit>,
    pub(super) score_pov: Option<PointOfView>,
    pub(super) result_pov: Option<PointOfView>,
    pub(super) has_results: Option<bool>,
    pub(super) has_plies: Option<bool>,
    pub(super) max_damage: Option<f64>,
    /// Keys and values that [`Filters::set`] accepts.
    pub(super) filter_settings: Vec<(String, String)>,
}

/// The path of a data argument, without the format, weight and settings that follow it.
pub fn strip_source_settings(argument: &Path) -> &Path {
    split_suffixes(argument).0
}

fn split_suffixes(mut path: &Path) -> (&Path, Vec<&str>) {
    let mut suffixes = Vec::new();
    // A file's own name may have colons.
    while !path.exists()
        && let Some((prefix, suffix)) = path.to_str().and_then(|text| text.rsplit_once(':'))
        && (suffix.contains('=') && !suffix.contains(std::path::is_separator)
            || suffix.parse::<Format>().is_ok()
            || suffix.parse::<f64>().is_ok()
            || prefix == "-"
            || Path::new(prefix).is_file())
    {
        suffixes.push(suffix);
        path = Path::new(prefix);
    }
    (path, suffixes)
}

impl SourceSettings {
    /// Splits a data argument into its path and its settings.
    pub(super) fn parse(argument: &Path) -> Result<(&Path, Self), Error> {
        let (path, suffixes) = split_suffixes(argument);
        let mut settings = Self::default();
        for suffix in suffixes {
            let applied = settings.apply_suffix(suffix.trim());
            let name = path.display().to_string();
            applied.map_err(|expected| Error::from_setting(&name, suffix, &expected))?;
        }
        match settings.weight {
            Some(weight) if !WEIGHTS.contains(&weight) => Err(Error::Option {
                option: format!("the weight of {}", path.display()),
                actual: weight,
                expected: "a number from 0.000001 to 1000000",
            }),
            Some(_) if settings.share.is_some() => {
                Err(Error::from_setting(&path.display().to_string(), "share", "expected a share or a weight, not both"))
            }
            _ => Ok((path, settings)),
        }
    }

    /// The error says what was expected.
    fn apply_suffix(&mut self, suffix: &str) -> Result<(), String> {
        let suffix = suffix.to_ascii_lowercase().replace('_', "-");
        let (key, value) = match suffix.split_once('=') {
            Some((key, value)) => (key.trim(), value.trim()),
            None if suffix.parse::<f64>().is_ok() => ("weight", &*suffix),
            None if suffix.parse::<Format>().is_ok() => ("format", &*suffix),
            None => return Err(format!("{UnknownFormat}, or a weight, or KEY=VALUE")),
        };
        let parse_number = |range: RangeInclusive<f64>| {
            let number = value.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| {
                let (min, max) = range.into_inner();
                format!("expected a number from {min} to {max}")
            })
        };
        let parse_pov = || match value {
            "white" => Ok(PointOfView::White),
            "mover" | "stm" => Ok(PointOfView::SideToMove),
            _ => Err("expected white or mover"),
        };
        let parse_flag = || match value {
            "yes" | "true" => Ok(true),
            "no" | "false" => Ok(false),
            _ => Err("expected yes or no"),
        };
        match key {
            "format" => {
                let format = value.parse().map_err(|_| UnknownFormat.to_string())?;
                set_once(&mut self.format, format)
            }
            "compression" => match Compression::from_name(value) {
                None if value != "none" => Err("expected gzip, zstd, bzip2, xz or none".into()),
                compression => set_once(&mut self.compression, compression),
            },
            "weight" => {
                let weight = value.parse().map_err(|_| "expected a number")?;
                set_once(&mut self.weight, weight)
            }
            "share" => set_once(&mut self.share, parse_number(SHARES)?),
            "unit" => match value {
                "cp" | "centipawns" => set_once(&mut self.score_unit, ScoreUnit::CENTIPAWNS),
                "internal" => set_once(&mut self.score_unit, ScoreUnit::Internal),
                _ => Err("expected cp or internal; pawn-value=N states any other unit".into()),
            },
            "pawn-value" => {
                let unit = ScoreUnit::PawnValue(parse_number(PAWN_VALUES)?);
                set_once(&mut self.score_unit, unit)
            }
            "score-pov" => set_once(&mut self.score_pov, parse_pov()?),
            "result-pov" => set_once(&mut self.result_pov, parse_pov()?),
            "results" => set_once(&mut self.has_results, parse_flag()?),
            "plies" => set_once(&mut self.has_plies, parse_flag()?),
            "max-damage" => set_once(&mut self.max_damage, parse_number(0.0..=1.0)?),
            _ => match Filters::default().set(key, value) {
                Ok(()) if self.filter_settings.iter().any(|(other, _)| other == key) => Err(REPEATED_KEY.into()),
                Ok(()) => {
                    self.filter_settings.push((key.to_owned(), value.to_owned()));
                    Ok(())
                }
                Err(ParseFilterError::UnknownKey) => {
                    Err(format!("expected one of the keys {VALID_KEYS}, or the name of a filter flag"))
                }
                Err(error) => Err(error.to_string()),
            },
        }
    }
}

fn set_once<T>(setting: &mut Option<T>, value: T) -> Result<(), String> {
    match setting.replace(value) {
        None => Ok(()),
        Some(_) => Err(REPEATED_KEY.into()),
    }
}
