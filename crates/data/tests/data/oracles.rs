//! Round trips against the reference crates of bulletformat and viriformat.

use bulletformat::{BulletFormat, ChessBoard};
use nnue_data::{Entry, Outcome};
use nnue_features::{Color, Position};
use viriformat::chess::board::{Board, DrawType, GameOutcome, WinType};
use viriformat::dataformat::Game;

use crate::support::{decode, encode, generate_varied_games};

fn to_bytes(boards: &[ChessBoard]) -> Vec<u8> {
    ChessBoard::as_bytes_slice(boards).to_vec()
}

#[test]
fn bulletformat_crate_converts_text_to_identical_records() {
    let entries = generate_varied_games(60);
    let text = String::from_utf8(encode("a.txt", &entries).0).unwrap();
    let boards: Vec<ChessBoard> = text.lines().map(|line| line.parse().unwrap()).collect();
    assert!(to_bytes(&boards) == encode("a.bf", &entries).0);

    let read = decode("a.bf", to_bytes(&boards)).unwrap();
    assert_eq!(read.len(), entries.len());
    for (entry, board) in read.iter().zip(boards) {
        let pieces = entry.position.iter();
        let codes = pieces.map(|(square, color, piece)| (8 * color as u8 + piece as u8, square as u8));
        assert!(codes.eq(board));
        assert_eq!((entry.score, entry.result.points()), (board.score(), board.result()));
    }
}

#[test]
fn viriformat_crate_reads_written_games() {
    let entries = generate_varied_games(200);
    let bytes = encode("a.vf", &entries).0;
    let (mut rest, mut boards, mut games) = (&bytes[..], Vec::new(), 0);
    let mut expected = entries.iter();
    while !rest.is_empty() {
        let game = Game::deserialise_from(&mut rest, Vec::new()).unwrap();
        game.visit_positions(|board, _| {
            assert_eq!(board.ply(), usize::from(expected.next().unwrap().ply));
        });
        let keep = |board| {
            boards.push(board);
            Ok(())
        };
        game.splat_to_bulletformat_with_filter_callback(keep, |_, _, _, _, _| false).unwrap();
        games += 1;
    }
    assert_eq!(games, 200);
    assert!(to_bytes(&boards) == encode("a.bf", &entries).0);
}

#[test]
fn games_written_by_the_viriformat_crate_are_read() {
    let (mut bytes, mut expected) = (Vec::new(), Vec::new());
    for number in 0..150 {
        let mut board = Board::new();
        board.set_dfrc_idx(number * 6007);
        let (outcome, for_white) = [
            (GameOutcome::WhiteWin(WinType::Adjudication), Outcome::Win),
            (GameOutcome::BlackWin(WinType::Adjudication), Outcome::Loss),
            (GameOutcome::Draw(DrawType::Adjudication), Outcome::Draw),
        ][number % 3];
        let mut game = Game::new(&board);
        game.set_outcome(outcome);
        for ply in 0..150 {
            let moves = board.legal_moves();
            let castling = moves.iter().find(|mv| mv.is_castle() || mv.is_ep());
            let Some(&mv) = castling.or(moves.get((number + ply * ply * 31) % moves.len().max(1))) else {
                break;
            };
            let position: Position = board.to_string().parse().unwrap();
            let sign = if position.side_to_move() == Color::White { 1 } else { -1 };
            expected.push(Entry {
                position,
                mv: position.convert_move(mv.display(true).to_string().parse().unwrap()),
                score: sign * (ply as i16 - 40),
                ply: ply as u16,
                result: for_white.after_plies(ply as u16),
            });
            game.add_move(mv, ply as i16 - 40);
            assert!(board.make_move_simple(mv));
        }
        game.serialise_into(&mut bytes).unwrap();
    }
    let read = decode("a.vf", bytes).unwrap();
    assert_eq!(read.len(), expected.len());
    read.iter().zip(&expected).for_each(|(read, expected)| assert_eq!(read, expected));
}
