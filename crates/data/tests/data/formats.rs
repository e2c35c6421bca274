use nnue_data::{Dataset, Entry, Error, Format, Loss, NO_SCORE, Outcome};
use nnue_features::{BitBoard, Color, Move, MoveKind, Piece, Position, Square};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::{decode, encode, generate_numbered_games, generate_varied_games};

const LABELED_FILES: [&str; 6] = ["a.binpack", "a.bin", "a.plain", "a.bf", "a.txt", "a.vf"];

fn round_trip(name: &str, entries: &[Entry]) -> Vec<Entry> {
    decode(name, encode(name, entries).0).unwrap()
}

#[test]
fn corner_cases_match_in_all_stockfish_formats() {
    let files: [(_, &[u8]); 3] = [
        ("a.binpack", include_bytes!("../fixtures/corner-cases.binpack")),
        ("a.bin", include_bytes!("../fixtures/corner-cases.bin")),
        ("a.plain", include_bytes!("../fixtures/corner-cases.plain")),
    ];
    // The files' move numbers are one too low for White.
    let renumbered = |entry: Entry| Entry {
        position: entry.position.with_clocks(entry.position.halfmove_clock(), entry.ply.div_ceil(2)),
        ..entry
    };
    for (from, bytes) in files {
        let entries: Vec<_> = decode(from, bytes).unwrap().into_iter().map(renumbered).collect();
        for (to, expected) in files {
            assert!(encode(to, &entries).0 == expected, "{from} to {to}");
        }
    }
}

#[test]
fn chess960_and_extreme_scores_round_trip_where_supported() {
    // Several chunks of each format.
    let entries = generate_varied_games(700);
    let castles = |entry: &&Entry| entry.mv.kind() == MoveKind::Castling;
    assert!(entries.iter().filter(castles).any(|entry| !entry.mv.is_standard_castling()));
    for name in ["a.plain", "a.vf", "A.VIRI.GZ", "a.plain.zst"] {
        let (bytes, losses) = encode(name, &entries);
        assert!(decode(name, bytes).unwrap() == entries, "{name}");
        assert_eq!(losses.iter().count(), 0, "{name}");
    }
    for name in ["a.binpack", "a.bin", "a.binpack.zst", "a.bin.zst"] {
        let (bytes, losses) = encode(name, &entries);
        let read = decode(name, bytes).unwrap();
        let changed = entries.iter().zip(&read).filter(|(old, new)| old != new).count();
        assert_eq!(losses.iter().collect::<Vec<_>>(), [(Loss::Chess960Rights, changed as u64)]);
        let bare = |entry: &Entry| Entry { position: entry.position.with_castling_rooks(BitBoard::EMPTY), ..*entry };
        assert!(read.iter().map(bare).eq(entries.iter().map(bare)), "{name}");
    }
    let moveless = entries.iter().map(|entry| Entry { mv: Move::NONE, ..*entry });
    assert!(moveless.eq(round_trip("a.txt", &entries)));
    let positions = entries.iter().map(|entry| Entry::unlabelled(entry.position));
    assert!(positions.eq(round_trip("a.epd", &entries)));
}

#[test]
fn score_and_result_keep_their_point_of_view() {
    let position: Position = "4k2q/8/8/8/8/8/8/K7 b - - 0 30".parse().unwrap();
    let original = Entry {
        mv: Move::new(Square::H8, Square::H2, MoveKind::Ordinary),
        score: 900,
        result: Outcome::Win,
        ..Entry::unlabelled("4k1q1/8/8/8/8/8/8/K7 b - - 0 30".parse().unwrap())
    };
    let text = encode("a.txt", &[Entry { position, ..original }]).0;
    assert_eq!(text, b"4k2q/8/8/8/8/8/8/K7 b - - 0 30 | -900 | 0.0\n");
    let mut entry = original;
    for name in LABELED_FILES.into_iter().chain(LABELED_FILES) {
        entry = round_trip(name, &[entry])[0];
        let us = entry.position.side_to_move();
        assert_eq!((entry.score, entry.result), (900, Outcome::Win), "{name}");
        assert_eq!(entry.position.colored_pieces(us, Piece::Queen).len(), 1, "{name}");
    }
    assert_eq!(entry.position.king(Color::White), Square::E1);
}

#[test]
fn the_start_position_keeps_four_rooks() {
    for name in LABELED_FILES {
        let position = round_trip(name, &generate_numbered_games(1..2, 1))[0].position;
        assert_eq!(position.pieces(Piece::Rook), Position::START.pieces(Piece::Rook), "{name}");
        assert!(position == Position::START || name == "a.bf");
    }
}

#[test]
fn bin_holds_long_runs_of_empty_squares() {
    let fens = ["Kqk5/8/8/8/8/8/8/8 b", "8/8/8/8/8/8/8/5KkQ b", "Q7/8/8/8/8/8/8/K5kq w", "K7/8/8/8/8/8/8/7k w"];
    let entries = fens.map(|fen| Entry::unlabelled(fen.parse().unwrap()));
    assert_eq!(round_trip("a.bin", &entries), entries);
}

#[test]
fn conversion_losses_are_counted() {
    let mut game = generate_numbered_games(7..8, 6);
    game[1].score = i16::MIN;
    game[2].score = NO_SCORE;
    game[4].mv = Move::NONE;
    game[5].position = "7k/5Q2/6K1/8/8/8/8/8 b".parse().unwrap();
    let (bytes, losses) = encode("a.vf", &game);
    assert_eq!(
        losses.iter().collect::<Vec<_>>(),
        [Loss::Unscored, Loss::NoLegalMove, Loss::ExtremeScore, Loss::SubstitutedMove].map(|loss| (loss, 1))
    );
    let scores: Vec<_> = decode("a.vf", bytes).unwrap().iter().map(|entry| entry.score).collect();
    assert_eq!(scores, [7, -i16::MAX, 7, 7]);
    for name in ["a.bf", "a.txt"] {
        assert_eq!(encode(name, &game).1.skipped_count(), 1);
        assert_eq!(round_trip(name, &game).len(), 5);
    }
}

#[test]
fn a_misnamed_file_is_never_misread() {
    for length in [1, 5, 20, 3000] {
        let entries = &generate_varied_games(30)[..length];
        for real in LABELED_FILES {
            let bytes = encode(real, entries).0;
            for name in LABELED_FILES.into_iter().filter(|&name| name != real) {
                let error = Dataset::from_bytes(name, bytes.clone()).err().unwrap();
                let format = Format::from_path(real.as_ref()).unwrap();
                assert!(error.to_string().contains(&format!("--format {format},")), "{error}");
            }
        }
    }
}

#[test]
fn a_truncated_file_is_rejected() {
    let entries = generate_varied_games(3);
    for name in ["a.bin", "a.plain", "a.bf", "a.vf", "a.vf.gz", "a.bf.zst"] {
        let mut bytes = encode(name, &entries).0;
        bytes.truncate(bytes.len() - 4);
        let error = Dataset::from_bytes(name, bytes).err().unwrap();
        let expected = matches!(error, Error::Io { .. }) || error.to_string().contains("cut off");
        assert!(expected && error.to_string().contains(name), "{error}");
    }
}

#[test]
fn damage_far_into_a_file_is_located() {
    let entries = generate_varied_games(100);
    for name in ["a.bf", "a.bin"] {
        let mut bytes = encode(name, &entries).0;
        let damage_offset = bytes.len() / entries.len() * 12_000;
        bytes[damage_offset..damage_offset + 32].fill(0xFF);
        let mut expected = round_trip(name, &entries);
        expected.drain(11_999..=12_000);
        assert!(decode(name, &bytes).unwrap() == expected);
        let error = decode(&format!("{name}:max-damage=0"), bytes).unwrap_err();
        assert!(matches!(error, Error::Damaged { offset, .. } if offset == damage_offset as u64), "{error}");
    }
}

#[test]
fn random_damage_never_panics() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let entries = &generate_varied_games(2)[140..160];
    let files = LABELED_FILES.map(|name| (name, encode(name, entries).0));
    for (name, valid) in files.into_iter().chain([("a.pgn:max-damage=0", crate::text::PGN.into())]) {
        let mut rejected_count = 0;
        for _ in 0..1500 {
            let mut bytes = valid.clone();
            for _ in 0..3 {
                bytes[rng.random_range(..valid.len())] =
                    valid[rng.random_range(..valid.len())] ^ rng.random_range(0..2);
            }
            bytes.truncate(rng.random_range(..4 * valid.len()));
            match decode(name, bytes) {
                Ok(entries) => LABELED_FILES[1..].iter().for_each(|name| drop(encode(name, &entries))),
                Err(_) => rejected_count += 1,
            }
        }
        assert!(rejected_count > 300, "{name}");
    }
}
