//! The formats with one entry a line: CSV, labelled EPD, Lichess's JSON and bullet's text.

use nnue_data::Outcome::{Draw, Loss, Unknown, Win};
use nnue_data::{NO_SCORE, Outcome};

use crate::support::{decode, decode_error, decode_scores};

/// Black is to move, and a queen down.
const FEN: &str = "4k3/8/8/8/8/8/4P3/3QK3 b - -";

fn decode_labels(name: &str, text: &str) -> Vec<(i16, Outcome)> {
    let entries = decode(name, text.replace('@', FEN)).unwrap();
    entries.iter().map(|entry| (entry.score, entry.result)).collect()
}

#[test]
fn csv_dialects_give_the_same_labels() {
    for table in [
        "@,-900,0\n@,-5,1\n@,7,2\n",
        "@;-900;0\r\n;;\r\n@;-5;1\r\n@;7;2",
        "\u{FEFF}\"@\",\"-900\",\"0\"\n\"@\",-5.0,1\n @ , +7 , 2\n",
        "My positions\n\nid\tResult\tFEN\tScore\n1\t-1\t@\t-900\n2\t0\t@\t-5\n3\t1\t@\t7\n",
        "fen,score,result\n@,900,1-0\n@,5,1/2-1/2\nfen,score,result\n@,-7,0-1\n",
        "# a remark\n@,-9.00E+02,0\n#@,1,1\n@,-5,1\n@,7,2\n",
        "sep=;\nfen;evaluation;result\n@;900;1\n@;5;0,5\n@;-7;0,0\n",
    ] {
        let expected = [(-900, Loss), (-5, Draw), (7, Win)];
        assert_eq!(decode_labels("a.csv", table), expected, "{table}");
    }
}

#[test]
fn a_table_may_have_mates_and_missing_values() {
    let table = "fen,cp,mate\n@,,3\n@,#-3,\n@,#+0,\n@,NaN,\n@,99999,\n";
    let expected = [-31994, 31995, -32000, NO_SCORE, -31000];
    assert_eq!(decode_labels("a.csv", table), expected.map(|score| (score, Unknown)));
    let message = decode_error("a.csv", format!("fen,cp\n{FEN},0.35\n"));
    assert!(message.contains("line 2: expected whole centipawns"), "{message}");
}

#[test]
fn no_row_is_taken_for_a_title_or_a_comment() {
    assert_eq!(decode_labels("a.csv", "Evaluation,FEN\n#-3,@\n"), [(31995, Unknown)]);
    let table = "@,,0\n@,5,2\n";
    assert_eq!(decode_labels("a.csv", table), [(NO_SCORE, Loss), (5, Win)]);
    let message = decode_error("a.csv", format!("{FEN},#DIV/0!,0\n{FEN},5,2\n"));
    assert!(message.contains("line 1: expected whole centipawns"), "{message}");
    assert!(decode_error("a.csv", format!("{FEN},5,2\r{FEN},5,2\r")).contains("LF or CRLF"));
}

#[test]
fn the_header_is_not_repeated_in_later_chunks() {
    let table = format!("Evaluation,FEN\n{}", format!("+900,{FEN}\n").repeat(30_000));
    assert_eq!(decode_scores("a.csv", table), [-900; 30_000]);
}

#[test]
fn a_score_column_gets_its_point_of_view_from_the_material_or_the_user() {
    let table = |score, count| format!("fen,score\n{}", format!("{FEN},{score}\n").repeat(count));
    assert_eq!(decode_scores("a.csv", table(900, 20)), [-900; 20]);
    assert_eq!(decode_scores("a.csv", table(-900, 20)), [-900; 20]);
    assert!(decode_error("a.csv", table(900, 2)).contains(":score-pov=white"));
    assert_eq!(decode_scores("a.csv:score-pov=mover", table(900, 2)), [900; 2]);
}

#[test]
fn epd_operations_give_labels_and_clocks() {
    for (line, expected) in [
        ("@ bm Kf7; id \"c9 1-0; ce 5\";", (NO_SCORE, Unknown)),
        ("@ c9 \"a remark\";", (NO_SCORE, Unknown)),
        ("@ 0 1,5", (NO_SCORE, Unknown)),
        ("@ ce -50; c9 \"1-0\";", (-50, Loss)),
        ("@ [0.0] 59", (-59, Win)),
        ("@ 3 20 [0.5]", (NO_SCORE, Draw)),
        ("@ 1-0", (NO_SCORE, Loss)),
        ("@ 3 20; 0.5", (NO_SCORE, Draw)),
    ] {
        assert_eq!(decode_labels("a.epd", line), [expected], "{line}");
    }
    let entry = decode("a.epd", format!("{FEN} hmvc 6; fmvn 17;")).unwrap()[0];
    assert_eq!((entry.position.halfmove_clock(), entry.ply), (6, 33));
    assert!(decode_error("a.epd", format!("{FEN} [2.0]")).contains("White's result"));
}

#[test]
fn epd_scores_from_the_wrong_point_of_view_are_rejected_with_the_setting_that_fits() {
    for (label, setting) in [("ce 900;", ":score-pov=white"), ("[1.0] -900", ":score-pov=mover")] {
        let text = format!("{FEN} {label}\n").repeat(10);
        assert!(decode_error("a.epd", &text).contains(&format!("add {setting} to")));
        assert_eq!(decode_scores(&format!("a.epd{setting}"), text), [-900; 10]);
    }
}

#[test]
fn lichess_evaluations_give_the_best_move_of_the_deepest_search() {
    let line = r#"{"fen":"r3k2r/8/8/8/8/8/8/4K3 b kq -","evals":[{"pvs":[{"cp":-904,"line":"a8a1"}],"depth":9},{"pvs":[{"mate":-6,"line":"e8h8 e1e2"},{"cp":0}],"depth":48}]}"#;
    let entry = decode("a.jsonl", line).unwrap()[0];
    assert_eq!((entry.score, entry.result), (31989, Unknown));
    assert_eq!(entry.mv.kind(), nnue_features::MoveKind::Castling);
    assert!(decode_error("a.jsonl", "{\"step\": 1}").contains("`fen` and `evals`"));
}

#[test]
fn a_result_is_any_spelling_of_its_number_unless_it_may_be_cut_off() {
    let lines = "@ | 40 | 0.50\n@ | 40 | 1.000\n@ | 40 | 0\n@ | 40 | 0.0\n\x1A";
    let expected = [Draw, Loss, Win, Win].map(|result| (-40, result));
    assert_eq!(decode_labels("a.txt", lines), expected);
    for end in ["0", "0."] {
        let message = decode_error("a.txt", format!("{FEN} | 40 | {end}"));
        assert!(message.contains("a draw that was cut off"), "{message}");
    }
}

#[test]
fn labels_from_the_wrong_point_of_view_are_rejected_with_the_setting_that_fits() {
    let white_line = format!("{} | 900 | 1.0\n", FEN.replace(" b ", " w "));
    for (labels, setting) in [
        ("-900 | 1.0", ":score-pov=mover"),
        ("900 | 0.0", ":result-pov=mover"),
        ("-900 | 0.0", ":score-pov=mover:result-pov=mover"),
    ] {
        let text = format!("{white_line}{FEN} | {labels}\n").repeat(10);
        let message = decode_error("a.txt", &text);
        assert!(message.contains(&format!("add {setting} to its path")), "{message}");
        let expected = [(900, Win), (-900, Loss)].repeat(10);
        assert_eq!(decode_labels(&format!("a.txt{setting}"), &text), expected);
    }
}
