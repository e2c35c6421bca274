//! PGN as different programs write it.

use std::fs;

use nnue_data::{NO_SCORE, Outcome};

use crate::support::{decode, decode_error, decode_scores, decode_with_warnings};

const GOOD_GAME: &str = "[Event \"?\"]\n[Result \"1-0\"]\n\n1. e4 {+0.35/9} e5 {-0.30/9} 1-0\n\n";

fn read_fixture(name: &str) -> Vec<u8> {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/dialects");
    fs::read(format!("{directory}/{name}")).unwrap()
}

#[test]
fn each_dialect_gives_its_scores_and_result() {
    const NONE: i16 = NO_SCORE;
    let lichess_game = [NONE, -17, 90, -31994, -31996, 50];
    let cases: [(&str, &[i16]); 11] = [
        ("ccrl-ponder-move-first.pgn", &[35, -30, 31, -30]),
        ("chessbase-eval-in-centipawns.pgn", &[35, -28, 31, -30]),
        ("chessbase-scores-from-white.pgn", &[35, -90, 95, -950]),
        ("decimal-comma-scores.pgn", &[35, -130]),
        ("en-passant-suffix.pgn", &[35, NONE, NONE, NONE, 30]),
        ("fastchess-notation-uci.pgn", &[35, -30, 31, -30]),
        ("half-sign-result.pgn", &[35, -30]),
        ("lichess-export-with-one-variant-game.pgn", &lichess_game.repeat(2)),
        ("null-move.pgn", &[35]),
        ("text-glyphs.pgn", &[35, NONE, 30]),
        ("utf16.pgn", &[35, NONE]),
    ];
    for (name, expected) in cases {
        assert_eq!(decode_scores(name, read_fixture(name)), expected, "{name}");
        let expected = match name {
            "half-sign-result.pgn" => Outcome::Draw,
            _ => Outcome::Win,
        };
        assert_eq!(decode(name, read_fixture(name)).unwrap()[0].result, expected, "{name}");
    }
}

#[test]
fn other_notations_give_the_same_game() {
    let expected = decode("a.pgn", "1. e4 Nf6 2. e5 d5 3. exd6 e6 4. Nf3 Bxd6 1/2-1/2").unwrap();
    let notations: [&[u8]; 7] = [
        b"1. e2-e4 g8-f6 2. e5 d5 3. e5xd6 e.p. e6 4. Ng1-f3 f8xd6 1/2",
        b"1. e4 N Nf6 +/- 2. e5 =+ d5 3. exd6e.p. e6 4. Nf3+- Bxd6!? 1/2-1/2\x1A",
        b"1. e4 Nf6 2. e5 d5 3. exd6 ep e6 4. Nf3 Bxd6 \xBD-\xBD\r\n\x1A",
        b"1. e4 {caf\xE9} Nf6 2. e5 d5 3. exd6ep e6 4. Nf3 Bxd6 5. Z0 Kd7 6. Qq9 1/2-1/2",
        "1.e4 ♞f6 2.e5 d5 ∞ 3.exd6± 3…e6 4.♘f3\u{A0}♝xd6 ½–½".as_bytes(),
        b"1. e4 {1/2} Nf6 2. e5 (2. -- d5) d5 3. exd6 e6 4. Nf3 Bxd6 0000 1/2-1/2",
        b"1. e4 {[%eval 0,1]} Nf6 {ev=0.00, d=1} 2. e5 d5 3. exd6 e6 4. Nf3 Bxd6 1/2-1/2",
    ];
    for notation in notations {
        let actual = decode("a.pgn", notation).unwrap();
        assert_eq!(actual, expected, "{}", notation.escape_ascii());
    }
}

#[test]
fn a_score_is_joined_wherever_its_line_was_wrapped() {
    let score = "-1.25/18";
    for index in 1..score.len() {
        let (head, tail) = score.split_at(index);
        let game = format!("1. e4 {{{head}\r\n{tail} 3s}} 1-0");
        assert_eq!(decode_scores("a.pgn", game), [-125], "{head}");
    }
    assert_eq!(decode_scores("a.pgn", "1. e4 {+0.35\n18/25} 1-0"), [35]);
}

#[test]
fn a_bad_game_is_skipped_counted_and_named() {
    let expected = decode("a.pgn", GOOD_GAME.repeat(2)).unwrap();
    for (good, bad, line) in [
        ("e5", "Ke4", 4),
        ("-0.30/9}", "-0.30/9", 4),
        (" e5", " (e5", 4),
        ("\"?\"]", "\"?]", 1),
        ("[Event \"?\"]", "[FEN \"8/8 w\"]", 1),
        ("e5 {-0.30/9} 1-0", "\0\0\0\0", 4),
    ] {
        for games_before in [0, 1] {
            let mut games = vec![GOOD_GAME.to_owned(); 2];
            games.insert(games_before, GOOD_GAME.replace(good, bad));
            let (entries, warnings) = decode_with_warnings("a.pgn", games.concat());
            assert_eq!(entries, expected, "{bad}");
            let location = format!("line {}: ", line + 5 * games_before);
            assert!(warnings.starts_with("a.pgn: skipped 1 damaged game"), "{warnings}");
            assert!(warnings.contains(&location), "{warnings}");
        }
    }
    assert!(decode_error("a.pgn", "1. e5 1-0").contains("line 1: expected a move"));
}

#[test]
fn an_unterminated_comment_skips_one_game() {
    let game = "[Event \"?\"]\n\n1. e4 1-0\n\n";
    let games = game.repeat(20_000);
    let file = format!("{games}{}{games}", game.replace("e4", "e4 {"));
    let (entries, warnings) = decode_with_warnings("a.pgn", file);
    assert_eq!(entries.len(), 40_000);
    assert!(warnings.contains("skipped 1 damaged game"), "{warnings}");
}

#[test]
fn another_variant_is_counted_but_is_not_damage() {
    let name = "lichess-export-with-one-variant-game.pgn";
    let (_, warnings) = decode_with_warnings("a.pgn:max-damage=0", read_fixture(name));
    let expected =
        "a.pgn: skipped 1 game of another variant\n  line 13: \"Three-check\" is neither standard chess nor Chess960";
    assert_eq!(warnings, expected);
}

#[test]
fn unreadable_scores_are_counted_and_one_is_shown() {
    let game = "1. e4 {book} e5 {0.5s} 2. Nf3 {score 35 depth 9} Nc6 {cp=-20} 3. Bb5 {[%clk 0:01:00]} 1-0";
    let (_, warnings) = decode_with_warnings("a.pgn", game);
    assert!(warnings.contains("in the comments of 2 moves"), "{warnings}");
    assert!(warnings.contains("score 35 depth 9"), "{warnings}");
}

#[test]
fn a_point_of_view_without_evidence_must_be_stated() {
    let game = "1. e4 {0.05/9} e5 {0.10/9} 1/2-1/2";
    assert!(decode_error("a.pgn", game).contains(":score-pov=white or :score-pov=mover"));
    assert_eq!(decode_scores("a.pgn:score-pov=white", game), [5, -10]);
    assert_eq!(decode_scores("a.pgn:score-pov=mover", game), [5, 10]);

    let (entries, warnings) = decode_with_warnings("a.pgn", format!("{GOOD_GAME}{game}"));
    assert_eq!([entries[2].score, entries[3].score], [5, NO_SCORE]);
    assert!(warnings.contains("ignored Black's scores in 1 game"), "{warnings}");
}

#[test]
fn each_game_of_a_mixed_collection_keeps_its_point_of_view() {
    let game = |black: &str| format!("1. a3 {{2.00/9}} a6 {black} 2. b3 {{2.00/9}} b6 {black} 3. c3 {{2.00/9}} 1-0\n");
    let file = game("{2.00/9}") + &game("{-2.00/9}");
    assert_eq!(decode_scores("a.pgn", file), [200, -200, 200, -200, 200].repeat(2));
}

#[test]
fn files_of_the_bzip2_and_xz_programs_are_read() {
    let [bzip2, xz] = ["games.pgn.bz2", "games.pgn.xz"].map(|name| decode_scores(name, read_fixture(name)));
    assert_eq!(bzip2[0], 35);
    assert_eq!(bzip2, xz);
}
