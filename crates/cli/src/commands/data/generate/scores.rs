//! Selection of the engine's internal units per pawn.

use std::num::NonZeroU32;

use nnue_uci::{PawnValue, Release};

use crate::progress::print_diagnostic;

/// Chooses the internal units per pawn, and prints the choice.
pub(super) fn select_pawn_value(engine_name: &str, explicit_value: Option<NonZeroU32>) -> PawnValue {
    let (value, reason) = match (explicit_value, Release::from_name(engine_name), Release::find_nearest(engine_name)) {
        (Some(value), _, _) => (PawnValue::Fixed(value.get()), "as given".to_owned()),
        (_, Some(release), _) => (release.search_pawn, "as in that release".to_owned()),
        (_, _, Some(Release { number, search_pawn, .. })) => {
            (search_pawn, format!("as in Stockfish {number}, the nearest known release"))
        }
        (None, None, None) => (
            PawnValue::Fixed(100),
            "so scores stay in centipawns; pass --pawn-value if its internal units differ".to_owned(),
        ),
    };
    print_diagnostic(format!("{engine_name}: the pawn value is {value}, {reason}"));
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_recognized() {
        for (name, expected) in [
            ("Stockfish 11 64", "208"),
            ("Stockfish 14.1", "208"),
            ("Stockfish 15.1", "361"),
            ("Stockfish 16", "328"),
            ("Stockfish 16.1", "356"),
            ("Stockfish 19", "283 to 344 by material"),
            ("Stockfish 20", "283 to 344 by material"),
            ("Stockfish dev-20261120-0123abcd", "283 to 344 by material"),
            ("Stockfish dev-20270108-nogit", "274 to 291 by material"),
            ("Stockfish dev-20230801-nogit", "328"),
            ("Stockfish 051222", "208"),
            ("Other 15", "100"),
        ] {
            assert_eq!(select_pawn_value(name, None).to_string(), expected, "{name}");
        }
    }
}
