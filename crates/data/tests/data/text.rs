use nnue_data::{Entry, Error, NO_SCORE, Outcome};

use crate::support::{decode, encode, generate_varied_games};

pub(crate) const PGN: &str = r#"[Event "A \"quoted\" name [1]"]
[Result "0-1"]

1. e4 {book} e5 {-0.25/12 0.5s} 2. Nf3!? $1 {+1.50 14/20 100 5000} (2. f4 {+9.00/1} (2. d4) exf4)
2... Nc6 {0.5s} ; the rest of this line is a comment: Qh5
3.Bb5 {-M4/30 1s, White resigns} 0-1

[Variant "Chess960"]
[FEN "1r4kr/3P4/8/8/8/8/6P1/1R4KR w KQkq - 0 9"]

9. O-O-O {d=9, wv=2.10, n=5} Rb1+ {wv=M7,} 10. Kxb1 { [%clk 0:01:00]
[%eval 3.0] } O-O { [%eval #-2] } 11. d8=N 1/2-1/2

[Event "Unfinished"]

1. d4 {+0.30/9} *
"#;

fn get_error_line(name: &str, bytes: impl AsRef<[u8]>) -> u64 {
    match decode(&format!("{name}:max-damage=0"), bytes).unwrap_err() {
        Error::InvalidLine { line, .. } => line,
        other => panic!("{other}"),
    }
}

#[test]
fn pgn_gives_each_style_of_score_to_its_position() {
    use Outcome::{Draw, Loss, Unknown, Win};
    let summary = |entry: &Entry| (entry.mv.to_string(), entry.score, entry.ply, entry.result);
    let read: Vec<_> = decode("a.pgn", PGN).unwrap().iter().map(summary).collect();
    let expected = [
        ("e2e4", NO_SCORE, 0, Loss),
        ("e7e5", -25, 1, Win),
        ("g1f3", 150, 2, Loss),
        ("b8c6", NO_SCORE, 3, Win),
        ("f1b5", -31996, 4, Loss),
        ("g1b1", 210, 16, Draw),
        ("b8b1", -31993, 17, Draw),
        ("c1b1", NO_SCORE, 18, Draw),
        ("g8h8", -300, 19, Draw),
        ("d7d8n", -31996, 20, Draw),
        ("d2d4", 30, 0, Unknown),
    ];
    assert_eq!(read, expected.map(|(mv, score, ply, result)| (mv.to_owned(), score, ply, result)));
    assert_eq!(decode("a.pgn", PGN.repeat(2000)).unwrap(), decode("a.pgn", PGN).unwrap().repeat(2000));
}

#[test]
fn a_pgn_of_one_long_line_is_read() {
    // A search for the line's end at each tag would take many minutes.
    let line = "[A \"\"]".repeat(3_000_000) + "1. e4 {+0.30/9} 1-0";
    assert_eq!(decode("a.pgn", line).unwrap().len(), 1);
    assert_eq!(get_error_line("a.pgn", "1. e4 *\n[A \"\n\"]\n1. e4 *"), 2);
}

#[test]
fn a_long_pgn_is_split_only_between_games() {
    let fen = "[FEN \"k7/8/8/8/8/8/8/K7 w - -\"]";
    for game in [
        "[Event \"?\"]\n1. e4 {as in 1-0\n[Event \"Another\"]\n} 1-0\n".to_owned(),
        format!("{fen}\n; 1-0\n[Result \"1-0\"]\n1. Kb1 {{+0.30/9}}\n"),
        "1. e4 {+0.30/9} 1-0\n".to_owned(),
    ] {
        let expected = decode("a.pgn", &game).unwrap().repeat(20_000);
        // So that the first chunk would end in each part of a game.
        for shift in (0..game.len()).step_by(12) {
            let file = "\n".repeat(shift) + &game.repeat(20_000);
            assert!(decode("a.pgn", file).unwrap() == expected, "{game}");
        }
    }
}

#[test]
fn pgn_errors_report_their_line() {
    for (valid, bad, line) in
        [("Nc6", "Nc5", 5), ("Kxb1", "g3", 11), ("d8=N", "d8", 12), (" exf4)", " exf4", 4), ("+0.30/9}", "", 16)]
    {
        let text = format!("{PGN}{}", PGN.replace(valid, bad));
        assert_eq!(get_error_line("a.pgn", text), 16 + line, "{bad}");
    }
}

#[test]
fn irregular_whitespace_is_ignored() {
    let entries = &generate_varied_games(2)[140..160];
    let text = |name| (name, String::from_utf8(encode(name, entries).0).unwrap());
    for (name, clean) in [text("a.plain"), text("a.txt"), text("a.fen"), ("a.pgn", PGN.into())] {
        let expected = decode(name, &clean).unwrap();
        let spaced = clean.replace(' ', " \t ").replace('\n', "  \r\n\r\n ");
        for irregular in [format!("\u{FEFF}{clean}"), spaced, clean.trim_end().to_owned()] {
            assert_eq!(decode(&name.to_uppercase(), irregular).unwrap(), expected, "{name}");
        }
    }
    let board = "4k3/8/8/8/8/8/4P3/4K3 b - -";
    for (name, form) in [
        ("a.plain", "result -1\nscore 5\nfen FEN\ne"),
        ("a.txt", "FEN|+5|[1.0]"),
        ("a.epd", "FEN"),
        ("a.pgn", "[FEN \"FEN\"] 1... Kd7 {+0.05/1} 1-0"),
    ] {
        let read = |fen: &str| decode(name, form.replace("FEN \"", "fen \"").replace("FEN", fen)).unwrap();
        assert_eq!(read(board), read(&format!("{board} 0 1")));
        assert_eq!(read(board).len(), 1);
    }
}

#[test]
fn a_bad_line_is_reported_with_its_number() {
    let entries = generate_varied_games(100);
    for name in ["a.plain", "a.txt", "a.fen"] {
        let text = String::from_utf8(encode(name, &entries).0).unwrap();
        for number in [3, 12_345] {
            let mut lines: Vec<_> = text.lines().collect();
            lines[number - 1] = "score 1e9";
            assert_eq!(get_error_line(name, lines.join("\r\n")), number as u64);
            let packed = zstd::encode_all(lines.join("\n").as_bytes(), 1).unwrap();
            assert_eq!(get_error_line(&format!("{name}.zst"), packed), number as u64);
        }
    }
    let joined = decode("a.plain", "fen 4k3/8/8/8/8/8/8/4K3 w\rscore 0\rresult 0\re\r");
    assert!(joined.unwrap_err().to_string().contains("LF or CRLF"));
    assert_eq!(get_error_line("a.txt", vec![b'x'; 21 << 20]), 1);
}

#[test]
fn an_unusable_en_passant_square_goes_from_plain_to_binpack_and_back() {
    let plain = |square| {
        format!(
            "fen 4k3/8/8/8/8/8/4P3/4K3 w - - 0 1\nmove e2e4\nscore 9\nply 0\nresult 1\ne\n\
             fen 4k3/8/8/8/4P3/8/8/4K3 b - {square} 0 1\nmove e8e7\nscore -9\nply 1\nresult -1\ne\n"
        )
    };
    let packed = encode("a.binpack", &decode("a.plain", plain("e3")).unwrap()).0;
    assert_eq!(encode("a.plain", &decode("a.binpack", packed).unwrap()).0, plain("-").as_bytes());
}

#[test]
fn long_trailing_comments_are_not_truncation() {
    let entry = "fen 4k3/8/8/8/8/8/4P3/4K3 w - - 0 1\nmove e2e4\nscore 5\nply 0\nresult 0\ne\n";
    for remarks in ["# x".repeat(3000), "# a remark that goes on\n".repeat(400)] {
        let file = format!("{entry}{remarks}");
        assert_eq!(decode("a.plain", &file).unwrap().len(), 1);
        let cut_off = format!("{file}\n{}", &entry[..50]);
        assert!(decode("a.plain", cut_off).is_err());
    }
}
