//! `nnue-cli check` with real Stockfish releases.

use std::path::Path;

use assert_cmd::Command;
use nnue_format::{Network, WeightsMut};

use crate::paths::{debian_stockfish, engines_file};
use crate::support::{get_stderr, get_stdout, nnue_cli, save_net};

const NET_15: &str = "nets/nn-6877cd24400e.nnue";
const NET_15_1: &str = "nets/nn-ad9b42354671.nnue";
const NET_16: &str = "nets/nn-5af11540bbfe.nnue";
const SMALL_NET: &str = "nets/nn-37f18f62d772.nnue";

fn check(net: &Path, engine: &Path) -> Command {
    let mut command = nnue_cli();
    command.arg("check").arg(net).args(["--positions", "120", "--engine"]).arg(engine);
    command
}

fn check_in_npm_build(net: &str, script: &str) -> Command {
    let mut command = check(&engines_file(net), "node".as_ref());
    command.args(["--engine-arg=--no-experimental-fetch", "--engine-arg"]).arg(engines_file(script));
    command
}

#[test]
#[ignore = "needs NNUE_ENGINES_DIR"]
fn stockfish_15_1_plays_its_own_net_and_no_other() {
    let run = |net| check(&engines_file(net), &debian_stockfish());
    assert!(get_stdout(&mut run(NET_15_1)).contains("120 of 120 agree"));
    let message = get_stderr(&mut run(NET_15), 1);
    assert!(message.contains("wrong release") && message.contains("is sfnnv4 (Stockfish 15)"), "{message}");
    let message = get_stderr(&mut run(NET_16), 1);
    assert!(message.contains("refused the file") && message.contains("is for Stockfish 16"), "{message}");
}

#[test]
#[ignore = "needs NNUE_ENGINES_DIR"]
fn an_official_net_at_scale_255_is_caught() {
    let mut net = Network::load(engines_file(NET_15_1)).unwrap();
    let rescale = |weight: &mut i16| *weight = (f32::from(*weight) * 255.0 / 127.0).round() as i16;
    net.bias_mut().iter_mut().for_each(rescale);
    let WeightsMut::I16(weights) = net.tables_mut()[0].weights_mut() else { unreachable!() };
    weights.iter_mut().for_each(rescale);
    let directory = tempfile::tempdir().unwrap();
    let message = get_stderr(&mut check(&save_net(&net, directory.path()), &debian_stockfish()), 1);
    assert!(message.starts_with("error: wrong scale"), "{message}");
}

#[test]
#[ignore = "needs NNUE_ENGINES_DIR"]
fn npm_builds_load_a_net_or_come_with_one() {
    for (net, script) in [
        ("nets/nn-82215d0fd0df.nnue", "12.0.0/src/stockfish.js"),
        ("nets/nn-76a8a7ffb820.nnue", "14.0.0/src/stockfish.js"),
    ] {
        assert!(get_stdout(&mut check_in_npm_build(net, script)).contains("120 of 120 agree"));
    }
    let message = get_stderr(&mut check_in_npm_build(NET_16, "15.0.0/src/stockfish.js"), 1);
    assert!(message.contains("refused the file"), "{message}");
    let mut exact = check_in_npm_build("nets/nn-1a298aa575a0.nnue", "19.0.0/bin/stockfish-19-single.js");
    assert!(get_stdout(exact.arg("--embedded")).contains("120 of 120 agree exactly"));
}

#[test]
#[ignore = "needs NNUE_ENGINES_DIR"]
fn the_small_net_is_compared_through_the_final_evaluation() {
    for script in ["17.1.0/src/stockfish-17.1-single-a496a04.js", "18.0.8/bin/stockfish-18-single.js"] {
        let report = get_stdout(check_in_npm_build(SMALL_NET, script).arg("--embedded"));
        assert!(report.contains("where its small net decides"), "{report}");
    }
}
