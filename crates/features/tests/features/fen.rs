use nnue_features::{Color, Position, PositionError};

const START: &str = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1";

fn normalize_fen(fen: &str) -> String {
    fen.parse::<Position>().unwrap().to_string()
}

#[test]
fn parses_common_fen_and_epd_variants() {
    let board = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR";
    assert_eq!(START.parse(), Ok(Position::START));
    for line in [
        format!("\u{FEFF}{START}\r"),
        format!("  {board}\tW  KQkq  -  "),
        format!("{board} w HAha - bm e4; id \"one\";"),
        format!("{board} w KQkq -; comment"),
        format!("{START} | 35 | 0.5"),
        format!("\"{START}\",12"),
    ] {
        assert_eq!(normalize_fen(&line), START, "{line}");
    }
}

#[test]
fn unusable_rights_and_squares_are_dropped() {
    assert_eq!(normalize_fen("4k3/8/8/8/4P3/8/8/4K2R b KQkq e3 120 0"), "4k3/8/8/8/4P3/8/8/4K2R b K - 120 0");
    // The capture would uncover the rook.
    assert_eq!(normalize_fen("8/8/8/8/k2pP2R/8/8/4K3 b - e3"), "8/8/8/8/k2pP2R/8/8/4K3 b - - 0 1");
    assert_eq!(normalize_fen("k7/8/8/8/3pP2R/8/8/4K3 b - E3"), "k7/8/8/8/3pP2R/8/8/4K3 b - e3 0 1");
}

#[test]
fn inner_castling_rooks_are_named_by_file() {
    assert_eq!(normalize_fen("rrk3rr/8/8/8/8/8/8/RRK3RR w GAhb -"), "rrk3rr/8/8/8/8/8/8/RRK3RR w GQkb - 0 1");
}

#[test]
fn errors_name_the_cause() {
    for (fen, cause) in [
        ("", "8 ranks"),
        ("8/8/8/8/8/8/8/K6k w - -\rk7/8/8/8/8/8/8/K7 w - -\r", "LF or CRLF"),
        ("8/8/8/8/8/8/8/K6k", "side to move"),
        ("8/8/8/8/8/8/8/K7k w", "\"K7k\""),
        ("8/8/8/8/8/8/8/K5k w", "\"K5k\""),
        ("8/8/8/8/8/8/8/K5ék w", "\"K5ék\""),
        ("8/8/8/8/8/8/8/K7 w", "Black has 0 kings"),
        ("p7/8/8/8/8/8/8/K6k w", "pawn on a8"),
        ("8/pppppppp/pppppppp/p7/8/8/8/K6k w", "17 pawns"),
        ("rnbqkbnr/pppppppp/8/8/Q7/8/PPPPPPPP/RNBQKBNR w", "33 pieces"),
        ("8/8/8/8/8/8/8/K6k w X", "castling"),
        ("8/8/8/8/8/8/8/K6k w - e9", "en-passant"),
        ("8/8/8/8/8/8/8/K6k w - - -3 1", "half-move"),
    ] {
        let message = fen.parse::<Position>().unwrap_err().to_string();
        assert!(message.contains(cause), "{fen}: {message}");
    }
}

#[test]
fn inconsistent_bitboards_are_rejected() {
    let result = Position::from_bitboards([1, 2], [0, 0, 0, 0, 1, 3], Color::White);
    assert_eq!(result, Err(PositionError::Inconsistent));
}
