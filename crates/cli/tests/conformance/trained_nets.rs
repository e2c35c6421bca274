//! Nets that we trained at full size, in the real engines.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use nnue_format::{Network, Preset};
use tempfile::TempDir;

use crate::engines::{Release, assert_engine_agrees};
use crate::paths::{conformance_file, engines_file};
use crate::support::training::{assert_training_matches_eval, create_command, read_metrics};
use crate::support::{FENS, get_stdout};

/// The largest runs take gigabytes of memory and disk.
static TRAINING_LOCK: Mutex<()> = Mutex::new(());

fn train(flags: &str, extra_arguments: &[&Path]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let mut command = create_command(directory.path(), &format!("train --out . {flags}"));
    get_stdout(command.args(extra_arguments).arg(conformance_file("data/small.binpack")));
    directory
}

fn check_preset(preset: Preset) {
    let _guard = TRAINING_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let flags = "--max-epochs 2 --batch-size 1024 --epoch-size 10240 --lr 0.004 --no-save-last-network";
    let run = train(&format!("--arch {preset} {flags}"), &[]);
    let (run, epochs) = (run.path(), read_metrics(run.path()));
    assert!(epochs[1].train_loss < epochs[0].train_loss, "{epochs:?}");
    assert_training_matches_eval(run);

    let mut net = run.join("last.nnue");
    assert_eq!(Network::load(&net).unwrap().architecture().preset(), Some(preset));
    if preset == Preset::Sfnnv6 {
        let line = "serialize last.safetensors packed.nnue --ft-compression leb128";
        get_stdout(&mut create_command(run, line));
        net = run.join("packed.nnue");
    }
    match preset {
        // No packaged engine plays these, or prints its small net's output.
        Preset::Sfnnv7 | Preset::Sfnnv8 | Preset::Small => {}
        _ => assert_engine_agrees(&net, FENS),
    }
    if preset == Preset::Sfnnv5 {
        let mut engine = Release::V15_1.start(&net);
        engine.send("position fen 4k3/8/8/3q4/4P3/8/8/4K3 w - - 0 1").unwrap();
        let best = |line: &str| Some(line.strip_prefix("bestmove ")?.starts_with("e4d5"));
        assert!(engine.send_and_wait("go depth 10", best).unwrap());
    }
}

macro_rules! trains_and_plays {
    ($($preset:ident)*) => {$(
        #[test]
        #[ignore = "needs NNUE_CONFORMANCE_DIR and NNUE_ENGINES_DIR"]
        fn $preset() {
            check_preset(stringify!($preset).parse().unwrap());
        }
    )*};
}

trains_and_plays!(
    sfnnv1 sfnnv2 sfnnv3 sfnnv4 sfnnv5 sfnnv6 sfnnv7 sfnnv8 sfnnv9 small sfnnv10 sfnnv16
);

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR and NNUE_ENGINES_DIR"]
fn fine_tuning_an_official_net_for_no_steps_changes_no_weight() {
    let _guard = TRAINING_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    // Stockfish 19, 18 and 15.1.
    for name in ["1a298aa575a0", "c288c895ea92", "ad9b42354671"] {
        let official = engines_file(&format!("nets/nn-{name}.nnue"));
        let run = train("--max-epochs 0 --resume-from-model", &[&official]);
        let official = Network::load(official).unwrap();
        let mut exported = Network::load(run.path().join("last.nnue")).unwrap();
        exported.set_description(official.description());
        assert!(exported == official, "{name}");
    }
}

#[test]
#[ignore = "needs NNUE_ENGINES_DIR"]
fn the_net_of_stockfish_15_1_grows_into_one_for_stockfish_16() {
    let directory = tempfile::tempdir().unwrap();
    let (directory, official) = (directory.path(), engines_file("nets/nn-ad9b42354671.nnue"));
    get_stdout(create_command(directory, "grow --arch sfnnv6").arg(&official).arg("grown.safetensors"));
    get_stdout(&mut create_command(directory, "serialize grown.safetensors grown.nnue"));
    let grown = directory.join("grown.nnue");
    let [expected, actual] =
        [&official, &grown].map(|net| get_stdout(create_command(directory, "eval").arg(net).write_stdin(FENS)));
    assert!(actual == expected);
    assert_eq!(Network::load(&grown).unwrap().architecture().preset(), Some(Preset::Sfnnv6));
    assert_engine_agrees(&grown, FENS);
    let mut engine = Release::V16.start(&grown);
    engine.send("position fen 4k3/8/8/3q4/4P3/8/8/4K3 w - - 0 1").unwrap();
    let is_capture = |line: &str| Some(line.strip_prefix("bestmove ")?.starts_with("e4d5"));
    assert!(engine.send_and_wait("go depth 10", is_capture).unwrap());
}
