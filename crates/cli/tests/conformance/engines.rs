//! Validating net files with real Stockfish releases.
//!
//! [`assert_engine_agrees`] is all that most tests need.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nnue_format::{Network, Preset};
use nnue_uci::Engine;

use crate::paths::{debian_stockfish, engines_file};
use crate::support::{get_stdout, nnue_cli};

const TIMEOUT: Duration = Duration::from_secs(120);

/// A release that can be given a net: Debian's 15.1, or an npm build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Release {
    V12,
    V14,
    V14_1,
    V15,
    V15_1,
    V16,
    V17_1,
    V18,
    V19,
}

impl Release {
    /// No packaged engine prints the output of sfnnv7, sfnnv8 or a small net.
    pub(crate) fn for_preset(preset: Preset) -> Option<Self> {
        Some(match preset {
            Preset::Sfnnv1 => Self::V12,
            Preset::Sfnnv2 => Self::V14,
            Preset::Sfnnv3 => Self::V14_1,
            Preset::Sfnnv4 => Self::V15,
            Preset::Sfnnv5 => Self::V15_1,
            Preset::Sfnnv6 => Self::V16,
            Preset::Sfnnv9 => Self::V17_1,
            Preset::Sfnnv10 => Self::V18,
            Preset::Sfnnv16 => Self::V19,
            Preset::Sfnnv7 | Preset::Sfnnv8 | Preset::Small => return None,
            Preset::Sfnnv17 | Preset::Sfnnv18 | Preset::Sfnnv19 | Preset::Sfnnv20 => return None,
        })
    }

    /// Starts the engine with a net loaded. From 17.1 on, the net may not be larger than the
    /// release's own, which it overwrites in memory.
    pub(crate) fn start(self, net: &Path) -> Engine {
        let net = net.canonicalize().unwrap();
        let with_file = |command| {
            let mut engine = Engine::start(command, TIMEOUT).unwrap();
            engine.set_option("EvalFile", net.to_str().unwrap()).unwrap();
            self.enable_nnue(engine)
        };
        let embedded = |script: &str, embedding: [&str; 3]| {
            let mut command = Command::new("node");
            command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/embedded-net-engine.js"));
            command.arg(engines_file(script)).arg(&net).args(embedding);
            Engine::start(command, TIMEOUT).unwrap()
        };
        match self {
            Self::V12 => self.start_with_adjacent_net(&net),
            Self::V14 => with_file(create_node_command(&engines_file("14.0.0/src/stockfish.js"))),
            Self::V14_1 => with_file(create_node_command(&engines_file("14.1.0/src/stockfish.js"))),
            Self::V15 => with_file(create_node_command(&engines_file("15.0.0/src/stockfish.js"))),
            Self::V15_1 => with_file(Command::new(debian_stockfish())),
            Self::V16 => with_file(create_node_command(&engines_file("16.0.0/src/stockfish-nnue-16.js"))),
            Self::V17_1 => {
                embedded("17.1.0/src/stockfish-17.1-single-a496a04.js", ["35568", "74874478", "description"])
            }
            Self::V18 => embedded("18.0.8/bin/stockfish-18-single.js", ["34640", "108919594", "bias"]),
            Self::V19 => embedded("19.0.0/bin/stockfish-19-single.js", ["36144", "98511183", "description"]),
        }
    }

    /// The build of release 12 reads only the net in its own directory.
    fn start_with_adjacent_net(self, net: &Path) -> Engine {
        let directory = tempfile::tempdir().unwrap();
        for file in ["stockfish.js", "stockfish.wasm"] {
            fs::copy(engines_file("12.0.0/src").join(file), directory.path().join(file)).unwrap();
        }
        fs::copy(net, directory.path().join("nn-82215d0fd0df.nnue")).unwrap();
        self.enable_nnue(Engine::start(create_node_command(&directory.path().join("stockfish.js")), TIMEOUT).unwrap())
    }

    fn enable_nnue(self, mut engine: Engine) -> Engine {
        if self == Self::V15_1 {
            engine.set_option("Use NNUE", "true").unwrap();
        } else {
            let loaded = |line: &str| line.strip_prefix("Load eval file success: ").map(|s| s == "1");
            let command = "setoption name Use NNUE value true";
            assert!(engine.send_and_wait(command, loaded).unwrap(), "{self:?} rejected the net");
        }
        engine
    }

    /// Describes each position on which the engine and `nnue-cli eval` differ by more than the
    /// engine's printed precision. None may be in check.
    pub(crate) fn find_mismatches(self, net: &Path, fens: &str) -> Vec<String> {
        let rows = get_stdout(nnue_cli().arg("eval").arg(net).write_stdin(fens));
        let values: Vec<i32> =
            rows.lines().skip(1).map(|row| row.rsplit('\t').next().unwrap().parse().unwrap()).collect();
        assert!(!values.is_empty() && values.len() == fens.lines().count());
        let mut engine = self.start(net);
        let pawn = nnue_uci::Release::from_name(engine.name()).unwrap().pawn;
        let compare = |(fen, value): (&str, i32)| {
            let position = fen.parse().unwrap();
            let printed = engine.evaluate(&position).unwrap();
            let units = printed.select_units(pawn).unwrap_or_else(|| panic!("no evaluation of {fen}"));
            let (expected, actual) = (units.compute_expected(value, &position), units.read(&printed).unwrap());
            (!units.is_within_rounding(expected, actual))
                .then(|| format!("{fen}: expected {expected:.4}, {self:?} {actual}"))
        };
        fens.lines().zip(values).filter_map(compare).collect()
    }
}

fn create_node_command(script: &Path) -> Command {
    let mut command = Command::new("node");
    // With `fetch` defined, these builds detect node as a browser.
    command.arg("--no-experimental-fetch").arg(script);
    command
}

/// Checks that the release for the net's architecture loads the file and agrees with `nnue-cli eval`
/// on `fens` (such as [`FENS`](crate::support::FENS)), to the precision that it prints.
pub(crate) fn assert_engine_agrees(net: &Path, fens: &str) {
    let architecture = Network::load(net).unwrap().architecture().clone();
    let release = architecture.preset().and_then(Release::for_preset);
    let release = release.unwrap_or_else(|| panic!("no packaged engine plays {architecture}"));
    let differences = release.find_mismatches(net, fens);
    assert!(differences.is_empty(), "{} differ, such as {}", differences.len(), differences[0]);
}

/// Every release is checked with a net that is not its own, so that loading is checked too.
macro_rules! synthetic_nets {
    ($($preset:ident)*) => {$(
        #[test]
        #[ignore = "needs NNUE_ENGINES_DIR"]
        fn $preset() {
            let directory = tempfile::tempdir().unwrap();
            let net = synthetic_net(stringify!($preset), 1);
            assert_engine_agrees(&save_net(&net, directory.path()), FENS);
        }
    )*};
}

mod agree_on_a_synthetic {
    use super::{Release, assert_engine_agrees};
    use crate::support::{FENS, save_net, synthetic_net};

    synthetic_nets!(sfnnv1 sfnnv2 sfnnv3 sfnnv4 sfnnv5 sfnnv6 sfnnv9 sfnnv10 sfnnv16);

    #[test]
    #[ignore = "needs NNUE_ENGINES_DIR"]
    fn but_not_on_one_for_another_release() {
        let directory = tempfile::tempdir().unwrap();
        let net = save_net(&synthetic_net("sfnnv4", 1), directory.path());
        assert!(Release::V15_1.find_mismatches(&net, FENS).len() > 500);
    }
}
