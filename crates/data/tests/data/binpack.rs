use nnue_data::binpack::Writer;
use nnue_data::{Entry, Loss, NO_SCORE, Outcome, WriteError};
use nnue_features::cozy_chess::Board;
use nnue_features::{BitBoard, Move, Position};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::{decode_binpack, encode_binpack, generate_numbered_games, generate_random_game};

/// Written by nnue-pytorch's own tools, with the same entries as `corner-cases.plain`.
const CORNER_CASES: &[u8] = include_bytes!("../fixtures/corner-cases.binpack");

fn build_game(fen: &str, moves: &[&str]) -> Vec<Entry> {
    let mut position: Position = fen.parse().unwrap();
    let entry = |(ply, text): (u16, &&str)| {
        let mv = position.convert_move(text.parse().unwrap());
        let entry = Entry { position, mv, score: 0, ply, result: Outcome::Draw };
        position = position.try_play(mv).unwrap();
        entry
    };
    (0..).zip(moves).map(entry).collect()
}

#[test]
fn corner_cases_are_read_and_rewritten() {
    let entries = decode_binpack(CORNER_CASES).unwrap();
    assert_eq!(entries.len(), 860);
    assert_eq!(encode_binpack(&entries), CORNER_CASES);
}

#[test]
fn long_games_with_extreme_scores_round_trip_across_chunks() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut entries = generate_numbered_games(0..2000, 200);
    for entry in &mut entries {
        entry.score = [i16::MIN, i16::MAX, NO_SCORE, 0, rng.random()][rng.random_range(0..5)];
    }
    // cozy-chess caps the half-move clock at 100, and `Position` does not.
    entries.retain(|entry| entry.position.halfmove_clock() < 100);
    let bytes = encode_binpack(&entries);
    assert!((1 << 20..4 * entries.len()).contains(&bytes.len()));
    assert!(decode_binpack(&bytes).unwrap() == entries);
}

#[test]
fn an_unusable_en_passant_square_round_trips() {
    let game = build_game("4k3/8/8/1K1pP2r/8/8/8/8 w - d6 0 1", &["e5e6", "h5h1", "e6e7"]);
    assert_eq!(decode_binpack(&encode_binpack(&game)).unwrap(), game);
}

#[test]
fn chess960_castling_is_written_without_its_rights() {
    let game = build_game("1r4kr/8/8/8/8/8/PPPPPPPP/1R4KR w KQkq - 0 1", &["a2a3", "g8h8", "g1b1", "b8a8", "a3a4"]);
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes);
    game.iter().for_each(|entry| writer.write(entry).unwrap());
    let losses: Vec<_> = writer.finish().unwrap().iter().collect();
    assert_eq!(losses, [(Loss::Chess960Rights, 3)]);
    let without_rights =
        |entry: &Entry| Entry { position: entry.position.with_castling_rooks(BitBoard::EMPTY), ..*entry };
    assert_eq!(decode_binpack(&bytes).unwrap(), game.iter().map(without_rights).collect::<Vec<_>>());
}

#[test]
fn entries_that_break_a_chain_start_another() {
    let mut game = generate_random_game(Board::default(), 1, 30);
    game[5].mv = Move::NONE;
    game[10].result = Outcome::Draw;
    game.remove(20);
    assert_eq!(decode_binpack(&encode_binpack(&game)).unwrap(), game);
}

#[test]
fn an_out_of_range_ply_is_rejected() {
    let entry = Entry { ply: 1 << 14, ..generate_random_game(Board::default(), 1, 1)[0] };
    assert!(matches!(Writer::new(Vec::new()).write(&entry), Err(WriteError::Ply(16384))));
}

#[test]
fn truncation_is_detected_at_every_offset() {
    for length in 0..CORNER_CASES.len() {
        let message = decode_binpack(&CORNER_CASES[..length]).unwrap_err().to_string();
        assert!(message.starts_with("test.binpack, offset 0: "), "{message}");
    }
    // With a header to match, only a truncation between two of the 70 chains leaves a valid file.
    let payload = &CORNER_CASES[8..];
    let valid = (1..=payload.len()).filter(|&length| {
        decode_binpack(&[b"BINP", &(length as u32).to_le_bytes(), &payload[..length]].concat()).is_ok()
    });
    assert_eq!(valid.count(), 70);
}

#[test]
fn damage_gives_an_error_or_valid_positions() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut errors = 0;
    for _ in 0..2000 {
        let mut bytes = CORNER_CASES.to_vec();
        bytes[rng.random_range(0..CORNER_CASES.len())] ^= 1 << rng.random_range(0..8);
        match decode_binpack(&bytes) {
            Err(_) => errors += 1,
            Ok(entries) => {
                for Entry { position, .. } in entries {
                    let colors = nnue_features::Color::ALL.map(|color| position.colors(color).0);
                    let pieces = nnue_features::Piece::ALL.map(|piece| position.pieces(piece).0);
                    Position::from_bitboards(colors, pieces, position.side_to_move()).unwrap();
                }
            }
        }
    }
    assert!(errors > 500, "{errors}");
}
