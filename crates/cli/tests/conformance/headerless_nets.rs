//! Two nets of the engine akimbo, which were trained with bullet.

use std::fs;

use crate::paths::conformance_file;
use crate::support::get_stdout;
use crate::support::training::create_command;

const POSITIONS: &str = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1
r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R b KQkq - 0 1
8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1";

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn akimbo_nets_give_their_known_values_and_round_trip() {
    for (name, recipe, tensors_len, values) in [
        ("768x256", "l1=256\nactivation='relu'", 394_754, ["10", "23", "24"]),
        ("768x512-ob8", "l1=512\nactivation='crelu'\noutput-buckets=8", 803_856, ["93", "218", "141"]),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let directory = directory.path();
        let original = fs::read(conformance_file(&format!("data/akimbo-{name}.bin"))).unwrap();
        fs::write(directory.join("net.bin"), &original).unwrap();
        fs::write(directory.join("net.toml"), format!("inputs=768\n{recipe}")).unwrap();

        let mut eval = create_command(directory, "eval net.bin --config net.toml");
        let table = get_stdout(eval.write_stdin(POSITIONS));
        let actual = table.lines().skip(1).flat_map(|row| row.rsplit('\t').next());
        assert_eq!(actual.collect::<Vec<_>>(), values);

        for line in [
            "serialize --overwrite net.bin floats.safetensors --config net.toml",
            "serialize --overwrite floats.safetensors again.bin",
        ] {
            get_stdout(&mut create_command(directory, line));
        }
        let again = fs::read(directory.join("again.bin")).unwrap();
        assert!(again[..tensors_len] == original[..tensors_len], "{name}");
    }
}
