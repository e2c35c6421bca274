//! The formats of training data. An input is a file, compressed if it starts with a magic number.

use std::sync::LazyLock;

use nnue_data::{Compression, Dataset, Entry, Error, Filters, Format, Stats, WriteError, Writer};
use nnue_features::{Block, Color, Factors, Features, Piece, Position};

use crate::{CheckResult, Target};

macro_rules! target {
    ($constant:ident, $name:literal, $format:ident, $words:expr) => {
        /// Decoded entries are valid positions, which can be filtered, counted and written.
        pub const $constant: Target = Target {
            name: $name,
            check: |input| check(Format::$format, input),
            seeds: || seeds(Format::$format),
            words: $words,
        };
    };
}

const LINE_WORDS: &str = "\n \r\n \u{FEFF} # | ; \" é w b - KQkq HAha e3 d6 1-0 1/2 [0.5] bm c9 ce hmvc fmvn";

target!(BINPACK, "binpack", Binpack, "BINP\0\0\0\0");
target!(VIRIFORMAT, "viriformat", Viri, "\0\0\0\0");
target!(BULLETFORMAT, "bulletformat", Bullet, "");
target!(BIN, "bin", Bin, "");
target!(MARLINFORMAT, "marlinformat", Marlin, "");
target!(CSV, "csv", Csv, "\n \r\n , ; \t \" # #- #+ - . 0.5 1-0 fen score cp mate result move NaN");
target!(LICHESS_EVALS, "lichess_evals", LichessEvals, "\n { } [ ] , : \" \\ null - e9 cp mate e8h8");
target!(BULLET_TEXT, "bullet_text", BulletText, LINE_WORDS);
target!(FEN, "fen", Fens, LINE_WORDS);
target!(PLAIN, "plain", Plain, "\n \r \u{FEFF} # e\n fen move score ply result e1g1 e8a8 a7a8q 0000 (none) KQkq d6");
target!(
    PGN,
    "pgn",
    Pgn,
    "\n \r \u{FEFF} { } ( ) [ ] \" ; % $1 * 1-0 1/2 O-O O-O-O e4 Nbd7 R1a3 exd6 =Q + M # wv= ev= FEN Variant %eval , / ms -- Z0 e.p. ep ½-½ +- ♘ … \x1A e1g1"
);

/// Castling of both kinds, en passant, promotions and every style of score.
const GAMES: &str = r#"[Event "A \"quoted\" name"]
[Result "0-1"]

1. e4 {+0.30/9} e6 {-0.25/12 0.5s} 2. e5!? $1 {+1.50 14/20 100} (2. f4 {+9.00/1} (2. d4) d5)
2... d5 {-M4/30} ; a remark
3.exd6 {+300.00/1} 0-1

[FEN "r3k2r/1P6/8/8/8/8/6p1/R3K2R w KQkq - 3 40"]

40. O-O-O {wv=-1.0} O-O {wv=0.0} 41. bxa8=Q {wv=9.0} gxh1=N {wv=M3} 1-0

[Variant "Chess960"]
[FEN "1r4kr/3P4/8/8/8/8/6P1/1R4KR w KQkq - 0 9"]

{[%eval 0.1]} 9. O-O-O {[%eval 2]} Rb1+ {[%eval #2]} 10. Kxb1 {[%eval 3.0]} O-O 1/2-1/2
"#;

/// Sign conventions that must be inferred, other notations, a null move and a variant.
const DIALECT_GAMES: &str = r#"[Result "1-0"]

1. e2e4 {(d4) [%eval 95,11]} a6 {[%eval 120,9]} 2. e5 {1.
30/20 4} d5 {1,50/18} 3. exd6 e.p. +- {#3/9} -- 4. d4 1-0

[Variant "Atomic"]

1. e4 *

[Result "½-½"]

1. ♘f3 {51/3 1ms} 1…d5 {ev=0.14, d=9} 2. g3 {eval 7} ½-½
"#;

const TABLES: [&str; 3] = [
    "4k3/8/8/8/8/8/4P3/4K3 w - - 0 1,422,2\n4k3/8/8/8/8/8/4P3/4K3 b - - 0 1,-33,1\n",
    "FEN,Evaluation\n4k3/8/8/8/8/8/4P3/4K3 b - - 0 1,#+3\n4k3/8/8/8/8/8/4P3/4K3 w - -,+56\n",
    "Title\nid;\"fen\";cp;mate;move;result\n1;\"4k3/8/8/8/8/8/4P3/4K3 w\";;3;e4;0,5\n;;;;;\n",
];

const EVALUATIONS: &str = r#"{"fen":"r3k2r/8/8/8/8/8/8/4K3 b kq -","evals":[{"pvs":[{"cp":-904,"line":"a8a1"}],"depth":9},{"pvs":[{"mate":-6,"line":"e8h8 e1e2"}],"depth":48}]}
{"fen":"4k3/8/8/8/8/8/4P3/4K3 w - -","evals":[{"pvs":[{"cp":3}],"knodes":1,"depth":5}]}
"#;

const LABELED_EPD: &str = r#"4k3/8/8/8/8/8/4P3/4K3 b - - bm Kd7; c9 "1-0"; ce -50; hmvc 3; fmvn 20;
4k3/8/8/8/8/8/4P3/4K3 w - - 1 13 [0.5] 59
"#;

const VIRI_EXTENSION: &[u8] = b"\0\0\0\0\0\0\0\0\x07\0\x03\0a\0b\0\0\0\0";

/// Enough that a file is split into several chunks.
const LONG_FILE_BYTES: usize = 330 << 10;
/// A limit on decoded entries, since a compressed input can hold any number.
const MAX_ENTRIES: usize = 1 << 16;
/// The number of leading entries that are checked in detail.
const EXAMINED_ENTRIES: usize = 256;

/// The points of view are stated, since what is inferred depends on the neighboring entries.
const STRICT_SETTINGS: &str = "max-damage=0:score-pov=mover:result-pov=mover";

static FEATURES: LazyLock<Features> = LazyLock::new(|| Features::new(&Block::ALL, Factors::Off));

fn open(format: Format, file: &[u8], settings: &str) -> Result<Dataset, Error> {
    let mut name = format!("input.{}", format.extensions()[0]);
    if let Some(compression) = Compression::from_magic(file) {
        name += &format!(".{}", compression.extensions()[0]);
    }
    Dataset::from_bytes(&format!("{name}:{settings}"), file.to_vec())
}

fn read(format: Format, file: &[u8]) -> Result<Vec<Entry>, Error> {
    open(format, file, STRICT_SETTINGS)?.entries().take(MAX_ENTRIES).collect()
}

fn write(format: Format, compression: Option<Compression>, entries: &[Entry]) -> WriteResult {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, format, compression)?;
    writer.write(entries)?;
    let skipped_count = writer.finish()?.skipped_count() as usize;
    Ok((file, entries.len() - skipped_count))
}

/// A file, and the number of its entries.
type WriteResult = Result<(Vec<u8>, usize), WriteError>;

fn check(format: Format, input: &[u8]) -> CheckResult {
    check_recovery(format, input);
    let entries = read(format, input)?;
    let examined = &entries[..entries.len().min(EXAMINED_ENTRIES)];
    examined.iter().for_each(|entry| check_position(&entry.position));
    // The slower checks run on a subset of the inputs, selected by the sum of their bytes.
    let selector: usize = input.iter().map(|&byte| usize::from(byte)).sum();
    check_writing(Format::ALL[selector % Format::ALL.len()], examined);
    if entries.len() < MAX_ENTRIES {
        match selector % 61 {
            0 => check_long_file(format, input, &entries),
            1..8 => check_counts(&open(format, input, STRICT_SETTINGS)?, entries.len() as u64),
            _ => {}
        }
    }
    Ok(())
}

/// Skipping damage leaves only valid positions, and what was skipped can be reported.
fn check_recovery(format: Format, input: &[u8]) {
    if let Ok(dataset) = open(format, input, "max-damage=1") {
        let entries = dataset.entries().map_while(Result::ok).take(EXAMINED_ENTRIES);
        entries.for_each(|entry| check_position(&entry.position));
        assert!(dataset.take_warnings().iter().all(|warning| warning.starts_with("input.")));
    }
}

fn check_position(position: &Position) {
    let colors = Color::ALL.map(|color| position.colors(color).0);
    let pieces = Piece::ALL.map(|piece| position.pieces(piece).0);
    Position::from_bitboards(colors, pieces, position.side_to_move()).unwrap();
    let usable = position.with_usable_en_passant(position.en_passant());
    assert_eq!(position.to_string().parse(), Ok(usable));
    for set in FEATURES.feature_sets() {
        let rows = set.active(position, position.side_to_move());
        assert!(rows.iter().all(|&row| (row as usize) < set.dimensions()));
    }
}

/// Checks that written entries can be read back.
fn check_writing(format: Format, entries: &[Entry]) {
    let (file, count) = match write(format, None, entries) {
        Err(WriteError::Ply(_) | WriteError::ReadOnly(_)) | Ok((_, 0)) => return,
        written => written.unwrap(),
    };
    let decoded = open(format, &file, "max-damage=0").or_else(|error| match error {
        // Arbitrary labels may well contradict the material.
        Error::WrongPointOfView { .. } => open(format, &file, "score-pov=white:result-pov=white"),
        _ => Err(error),
    });
    let decoded: Vec<_> = decoded.unwrap().entries().map(Result::unwrap).collect();
    assert_eq!(decoded.len(), count, "{format}");
    if count == entries.len() && format.has_labels() {
        // Not every format can tell a missing result from a draw.
        let get_labels = |entry: &Entry| (entry.simple_eval(), entry.result.points(), entry.score.max(-32767));
        assert!(decoded.iter().map(get_labels).eq(entries.iter().map(get_labels)), "{format}");
    }
}

fn check_counts(dataset: &Dataset, count: u64) {
    let filters = Filters { max_score: 30_000, simple_eval_skipping: 1, ..Filters::default() };
    let counts = dataset.read_all(Some(&filters), 0, |_, _| Ok::<_, Error>(()));
    assert_eq!(counts.unwrap().seen(), count);
    let stats = Stats::compute_per_file(dataset, &filters, |_| {}).unwrap();
    assert_eq!(stats[0].positions, count);
}

/// Checks that decoding does not depend on chunk boundaries.
fn check_long_file(format: Format, input: &[u8], entries: &[Entry]) {
    // Copies of a text without a last line break, or of an open game, merge.
    let twice = read(format, &input.repeat(2));
    if !twice.is_ok_and(|twice| twice == entries.repeat(2)) || input.len() < 32 {
        return;
    }
    // Copies of a lone header make one row of more columns than a table may have.
    if format == Format::Csv && entries.is_empty() {
        return;
    }
    let copies = LONG_FILE_BYTES / input.len() + 2;
    let expected = entries.iter().cycle().take(entries.len() * copies);
    let actual = read(format, &input.repeat(copies)).unwrap();
    assert!(actual.iter().eq(expected.take(MAX_ENTRIES)));
}

/// A dozen entries in any format that can be written.
pub(crate) fn encode_sample(format: Format, compression: Option<Compression>) -> Vec<u8> {
    let games = Dataset::from_bytes("games.pgn", GAMES).unwrap();
    let entries: Vec<_> = games.entries().map(Result::unwrap).collect();
    write(format, compression, &entries).unwrap().0
}

fn seeds(format: Format) -> Vec<Vec<u8>> {
    let mut seeds = match format {
        Format::Pgn => GAMES.split_inclusive("1-0\n").chain([GAMES, DIALECT_GAMES]).map(Vec::from).collect(),
        Format::Csv => TABLES.map(Vec::from).into(),
        Format::LichessEvals => vec![EVALUATIONS.into()],
        _ => {
            let all = encode_sample(format, None);
            let single = write(format, None, &read(format, &all).unwrap()[4..5]);
            vec![all, single.unwrap().0]
        }
    };
    let first = seeds[0].clone();
    seeds.extend(Compression::ALL.map(|compression| compression.compress(&first).unwrap()));
    match format {
        Format::Fens => seeds.push(LABELED_EPD.into()),
        Format::Viri => seeds.push([VIRI_EXTENSION, &first].concat()),
        _ => {}
    }
    if let Some(text) = str::from_utf8(&first).ok().filter(|_| format.is_text()) {
        let units = [0xFEFF].into_iter().chain(text.encode_utf16());
        seeds.push(units.flat_map(u16::to_le_bytes).collect());
    }
    seeds
}
