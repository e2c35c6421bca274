//! Stockfish's own nets.

use std::fs;
use std::path::PathBuf;

use nnue_format::NetFile;
use serde_json::Value;

use crate::paths::{conformance_file, engines_file};
use crate::support::{get_stdout, nnue_cli};

struct OfficialNet {
    path: PathBuf,
    architecture: String,
    sha256: String,
    rows: PathBuf,
}

fn list_official_nets() -> Vec<OfficialNet> {
    let table = fs::read_to_string(conformance_file("vectors/engine/real.tsv")).unwrap();
    let parse = |line: &str| {
        let columns: Vec<&str> = line.split('\t').collect();
        OfficialNet {
            path: engines_file("nets").join(columns[0]),
            architecture: columns[1].to_owned(),
            sha256: columns[3].to_owned(),
            rows: conformance_file("vectors/engine").join(columns[4]),
        }
    };
    let nets: Vec<_> = table.lines().skip(1).map(parse).collect();
    assert_eq!(nets.len(), 11);
    nets
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR and NNUE_ENGINES_DIR"]
fn eval_prints_every_row_exactly() {
    let fens = conformance_file("vectors/engine/positions.fen");
    for net in list_official_nets() {
        let rows = get_stdout(nnue_cli().arg("eval").args([&net.path, &fens]));
        assert!(rows == fs::read_to_string(&net.rows).unwrap(), "{}", net.path.display());
    }
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR and NNUE_ENGINES_DIR"]
fn rewriting_gives_the_same_bytes() {
    for net in list_official_nets() {
        let network = NetFile::open(&net.path, None).unwrap().network;
        let bytes = network.to_bytes(network.architecture().encoding()).unwrap();
        assert!(bytes == fs::read(&net.path).unwrap(), "{}", net.path.display());
    }
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR and NNUE_ENGINES_DIR"]
fn inspect_names_each_and_finds_it_sparse() {
    for net in list_official_nets() {
        let mut command = nnue_cli();
        command.arg("inspect").arg(&net.path).args(["--json", "--positions", "2000", "--data"]);
        let report = get_stdout(command.arg(conformance_file("data/small.binpack")));
        let report: Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["architecture"], net.architecture);
        assert_eq!(report["sha256"], net.sha256);
        assert!(report["releases"][0].is_string());
        let zeros = report["activity"]["zero_share"].as_f64().unwrap();
        assert!((0.3..1.0).contains(&zeros), "{}: {zeros}", net.architecture);
    }
}
