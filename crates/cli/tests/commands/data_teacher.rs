//! `data relabel` and `data generate --net`.

use std::collections::HashSet;
use std::fs;

use nnue_data::{Dataset, Entry, NO_SCORE, Outcome};
use nnue_eval::Reference;
use nnue_features::cozy_chess::Board;
use nnue_features::{Color, Piece};
use tempfile::TempDir;

use crate::support::training::{SAMPLE, assert_same_bytes, create_command, read_metrics, train};
use crate::support::{FENS, get_stderr, get_stdout, save_net, synthetic_net};

const GAMES: &[u8] = include_bytes!("../../../data/tests/fixtures/corner-cases.binpack");

struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        let fixture = Self(tempfile::tempdir().unwrap());
        fixture.write("games.binpack", GAMES);
        fixture
    }

    /// With `net/last.nnue`, which is hardly trained and so counts material.
    fn with_material_net() -> Self {
        let fixture = Self::new();
        get_stdout(&mut train(fixture.0.path(), "--arch sfnnv5 --out net"));
        fixture
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    /// Returns stderr.
    fn run(&self, line: &str, code: i32) -> String {
        get_stderr(&mut create_command(self.0.path(), line), code)
    }

    fn read_entries(&self, name: &str) -> Vec<Entry> {
        let dataset = Dataset::open([self.0.path().join(name)]).unwrap();
        dataset.entries().map(Result::unwrap).collect()
    }

    fn generate(&self, name: &str, flags: &str) -> Vec<Entry> {
        let seed = if flags.contains("--seed") { "" } else { "--seed 42" };
        let line = format!("data generate {name} --overwrite --net net/last.nnue {seed} {flags}");
        self.run(&line, 0);
        self.read_entries(name)
    }
}

#[test]
fn relabeling_changes_only_the_scores_to_the_references() {
    for architecture in ["sfnnv5,l1=32", "sfnnv16,l1=32"] {
        let (fixture, net) = (Fixture::new(), synthetic_net(architecture, 1));
        save_net(&net, fixture.0.path());
        for threads in [1, 2] {
            let flags = format!("--net net.nnue --arch {architecture} --threads {threads}");
            let line = format!("data relabel games.binpack games.binpack {threads}.binpack");
            fixture.run(&format!("{line} {flags}"), 0);
        }
        assert_same_bytes(fixture.0.path(), "1.binpack", "2.binpack");
        let (reference, mut expected) = (Reference::new(&net), fixture.read_entries("games.binpack"));
        for entry in &mut expected {
            entry.score = reference.evaluate(&entry.position).value as i16;
        }
        assert!(fixture.read_entries("2.binpack") == expected.repeat(2));
    }
}

#[test]
fn checks_mates_and_unscored_entries_are_counted_or_kept() {
    let fixture = Fixture::with_material_net();
    let entry = |(fen, score)| format!("fen {fen} 0 1\nmove e1e2\nscore {score}\nply 0\nresult 1\ne\n");
    let quiet = "4k3/8/8/8/8/8/8/Q3K3 w - -";
    let old = [("4k3/8/8/8/8/8/8/r3K3 w - -", 7), (quiet, -31990), (quiet, NO_SCORE), (quiet, 7)];
    fixture.write("a.plain", old.map(entry).concat());
    for (flags, kept) in [
        ("", [false; 4]),
        ("--keep checks", [true, false, false, false]),
        ("--keep mates,unscored", [false, true, true, false]),
    ] {
        let line = format!("data relabel a.plain b.bin --overwrite --net net/last.nnue {flags}");
        let notes = fixture.run(&line, 0);
        let new = fixture.read_entries("b.bin");
        assert_eq!([0, 1, 2, 3].map(|i| new[i].score == old[i].1), kept);
        let counted = ["in check", "that had a mate score", "that had no score"];
        for (kind, kept) in counted.into_iter().zip(kept) {
            assert_eq!(notes.contains(&format!(" 1 positions {kind}")), !kept);
        }
    }
}

#[test]
fn a_headerless_net_scores_a_list_of_fens_and_plays() {
    let fixture = Fixture::new();
    let recipe = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/recipes/1-simple.toml");
    let short = "train --out net --batch-size 256 --epoch-size 1024 --max-epochs 1 --lr 0.01";
    get_stdout(create_command(fixture.0.path(), short).args([SAMPLE, "--config", recipe]));
    fixture.write("a.fen", FENS);
    let net = "net/last.bin --config net/config.toml";
    fixture.run(&format!("data relabel a.fen b.bf.zst --net {net}"), 0);
    let table = get_stdout(&mut create_command(fixture.0.path(), &format!("eval {net} a.fen")));
    let values = table.lines().skip(1).map(|row| row.rsplit('\t').next());
    let values = values.map(|value| value.unwrap().parse::<i16>().unwrap());
    assert!(values.eq(fixture.read_entries("b.bf.zst").iter().map(|entry| entry.score)));

    fixture.run(&format!("data generate c.binpack --games 5 --seed 42 --net {net}"), 0);
    fixture.run(&format!("data relabel c.binpack d.binpack --net {net}"), 0);
    assert_same_bytes(fixture.0.path(), "c.binpack", "d.binpack");
}

#[test]
fn a_seed_gives_the_same_games_on_any_threads_and_they_carry_the_nets_values() {
    let fixture = Fixture::with_material_net();
    let one = fixture.generate("1.binpack", "--positions 20000 --threads 1");
    fixture.generate("3.binpack", "--positions 20000 --threads 3");
    assert_same_bytes(fixture.0.path(), "1.binpack", "3.binpack");
    assert!((20_000..20_400).contains(&one.len()));
    assert!(fixture.generate("other.binpack", "--games 1 --seed 7")[0] != one[0]);
    fixture.run("data relabel 1.binpack again.binpack --net net/last.nnue", 0);
    assert_same_bytes(fixture.0.path(), "1.binpack", "again.binpack");
}

#[test]
fn games_are_legal_and_varied_and_the_side_ahead_wins() {
    let entries = Fixture::with_material_net().generate("a.binpack", "--games 300");
    for entry in &entries {
        let mut is_legal = false;
        let board = Board::try_from(&entry.position).unwrap();
        board.generate_moves(|moves| {
            is_legal |= moves.into_iter().any(|mv| entry.position.convert_move(mv) == entry.mv);
            is_legal
        });
        assert!(is_legal, "{entry:?}");
    }
    let positions: HashSet<_> = entries.iter().map(|entry| entry.position).collect();
    assert!(positions.len() * 100 > entries.len() * 99);
    let counts: HashSet<_> = positions.iter().map(|position| position.piece_count()).collect();
    assert!((4..=32).all(|count| counts.contains(&count)), "{counts:?}");
    let ahead = |result| {
        let far_ahead = entries.iter().filter(|entry| entry.simple_eval() > 1000);
        far_ahead.filter(|entry| entry.result == result).count()
    };
    assert!(ahead(Outcome::Win) > 5 * ahead(Outcome::Loss).max(100));
}

#[test]
fn the_search_sees_mates_recaptures_and_stalemates() {
    let fixture = Fixture::with_material_net();
    let first_move = |fen: &str, depth| {
        fixture.write("book.epd", fen);
        let flags = "--book book.epd --random-plies 0 --random-moves 0 --candidates 255 --games 1";
        let flags = format!("{flags} --max-opening-score 99999 --win-plies 0 --depth {depth}");
        let first = fixture.generate("a.binpack", &flags)[0];
        (first.mv.to_string(), first.result)
    };
    let win = |mv: &str| (mv.to_owned(), Outcome::Win);
    assert_eq!(first_move("6k1/5ppp/8/8/8/8/8/R3K3 w - -", 1), win("a1a8"));
    assert_eq!(first_move("kbK5/pp6/1P6/8/8/8/8/R7 w - -", 3), win("a1a6"));
    // The rook is defended, and the knight is not.
    assert_eq!(first_move("7k/8/2p5/3r4/n7/8/8/3Q2K1 w - -", 1).0, "d1a4");
    // Taking the knight would leave Black without a move.
    assert_ne!(first_move("7k/5n2/8/8/8/1Q6/8/K7 w - -", 1).0, "b3f7");
}

#[test]
fn thinned_games_start_with_unequal_material() {
    let fixture = Fixture::with_material_net();
    let flags = "--games 200 --random-plies 0 --max-plies 1 --thinned-games";
    let whole = fixture.generate("a.binpack", &format!("{flags} 0"));
    assert!(whole.iter().all(|entry| entry.position.piece_count() == 32));
    let thinned = fixture.generate("a.binpack", &format!("{flags} 100"));
    assert!(thinned.iter().all(|entry| entry.position.piece_count() < 32));
    assert!(thinned.iter().any(|entry| entry.position.piece_count() < 12));
    let rooks = |entry: &Entry, side| entry.position.colored_pieces(side, Piece::Rook).len();
    assert!(thinned.iter().any(|entry| rooks(entry, Color::White) != rooks(entry, Color::Black)));
}

#[test]
fn invalid_arguments_are_reported_and_write_nothing() {
    let fixture = Fixture::new();
    for (line, code, expected) in [
        ("generate out.binpack", 2, "--net"),
        ("generate out.binpack --net n --engine e", 2, "cannot be used with"),
        ("generate out.binpack --net n --nodes 9", 2, "cannot be used with"),
        ("generate out.binpack --net n --option a=b", 2, "cannot be used with"),
        ("generate out.binpack --engine e --candidates 9", 2, "cannot be used with"),
        ("generate out.binpack --net n --depth 7", 2, "at most 6"),
        ("generate out.binpack --net games.binpack", 1, "games.binpack"),
        ("relabel games.binpack out.binpack", 2, "--net"),
        ("relabel games.binpack out.binpack --net gone.nnue", 1, "gone.nnue"),
    ] {
        let message = fixture.run(&format!("data {line}"), code);
        assert!(message.contains(expected), "{line}: {message}");
        assert_eq!(fs::read_dir(&fixture.0).unwrap().count(), 1);
    }
}

#[test]
fn the_distilling_recipe_trains_on_generated_games() {
    let fixture = Fixture::with_material_net();
    fixture.generate("a.binpack", "--games 300");
    fixture.write("distil.toml", include_str!("../../../../docs/recipes/distil.toml"));
    let short = "--l1 16 --batch-size 256 --epoch-size 512 --validation-size 256 --validation-split 0.2";
    fixture.run(&format!("train a.binpack --config distil.toml --out run {short}"), 0);
    let epochs = read_metrics(&fixture.0.path().join("run"));
    assert!(!epochs.is_empty() && epochs.iter().all(|epoch| epoch.val_loss.is_some()));
}
