//! `nnue-cli codegen`. The generated code is compiled with `c++` and `rustc`, and compared with `eval`.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use tempfile::tempdir;

use crate::support::random_net::save_random_net;
use crate::support::training::create_command;
use crate::support::{get_stderr, get_stdout, save_net, synthetic_net};

const RECIPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/recipes");

/// The compiler flags of one build.
#[derive(Clone, Copy, Debug)]
enum Build {
    Portable,
    /// With this CPU's vector instructions.
    Native,
}

fn compile_example(directory: &Path, language: &str, build: Build) {
    let (compiler, native_flags) = match language {
        "cpp" => ("c++ -std=c++17 -Wall -Wextra -Wpedantic -Werror example.cpp -o example", "-O2 -march=native"),
        _ => ("rustc --edition 2024 -D warnings example.rs", "-C opt-level=1 -C target-cpu=native"),
    };
    let mut words = compiler.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.current_dir(directory.join(language)).args(words);
    match build {
        Build::Portable => command.assert().success(),
        Build::Native => command.args(native_flags.split(' ')).assert().success(),
    };
}

/// Compares each language's example with `eval` on consecutive positions of random games.
fn assert_matches_eval(recipe: &str, builds: &[(&str, Build)]) {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_random_net(recipe, &directory.join("net.bin"));
    let fens: String = nnue_codegen::generate_games(1500, 1).iter().map(|position| format!("{position}\n")).collect();
    let rows = get_stdout(create_command(directory, "eval net.bin").write_stdin(&*fens));
    let expected: Vec<_> = rows.lines().skip(1).map(|row| row.split('\t').nth(2).unwrap()).collect();
    let distinct_count = expected.iter().collect::<std::collections::HashSet<_>>().len();
    assert!(distinct_count > 40, "{distinct_count} distinct values");

    for &(language, build) in builds {
        get_stdout(&mut create_command(
            directory,
            &format!("codegen net.bin --language {language} --out {language} --overwrite"),
        ));
        compile_example(directory, language, build);
        let create_example_command = |arguments: &[&str]| {
            let mut command = Command::new(directory.join(language).join("example"));
            command.current_dir(directory).args(arguments);
            command
        };
        let values = get_stdout(create_example_command(&["net.bin"]).write_stdin(&*fens));
        assert_eq!(values.lines().count(), expected.len());
        for ((actual, expected), fen) in values.lines().zip(&expected).zip(fens.lines()) {
            assert_eq!(actual, *expected, "{language} {build:?}: {fen}");
        }
        let report = get_stdout(&mut create_example_command(&["net.bin", &format!("{language}/vectors.txt")]));
        assert_eq!(report, "all 1000 test vectors match\n");
        assert!(get_stderr(&mut create_example_command(&["net.bin.txt"]), 1).contains("expected a net of"));
    }
}

const NATIVE_BUILDS: [(&str, Build); 2] = [("cpp", Build::Native), ("rust", Build::Native)];
const PORTABLE_BUILDS: [(&str, Build); 2] = [("cpp", Build::Portable), ("rust", Build::Portable)];

/// A shipped recipe with `l1` as its width.
fn read_recipe(path: &Path, l1: usize) -> String {
    let replace_width =
        |line: &str| if line.starts_with("l1 =") { format!("l1 = {l1}\n") } else { format!("{line}\n") };
    fs::read_to_string(Path::new(RECIPES).join(path)).unwrap().lines().map(replace_width).collect()
}

#[test]
fn one_layer_with_king_buckets_matches_eval() {
    assert_matches_eval(&read_recipe("3-king-buckets.toml".as_ref(), 64), &NATIVE_BUILDS);
}

#[test]
fn an_integer_head_with_threats_and_a_header_matches_eval() {
    assert_matches_eval(&read_recipe("engines/stormphrax.toml".as_ref(), 16), &NATIVE_BUILDS);
}

#[test]
fn a_float_head_with_every_stack_key_and_psqt_matches_eval() {
    let recipe = r#"
        inputs = "K32H3+768"
        l1 = 8
        l2 = 5
        l3 = 3
        hidden-activation = "dual"
        output-inputs = "h2 ++ h1"
        output-buckets = 2
        stack-keys = "piececount:queen:pawnhalf:manyoffi:anyqueen"
        stack-table = "43:47,90:42"
        psqt-buckets = 3
        tensors = { ft.1.weight = { type = "f32", transpose = true }, fc1.weight = { type = "i16", scale = 1000 } }"#;
    assert_matches_eval(recipe, &PORTABLE_BUILDS);
}

#[test]
#[ignore = "compiles some sixty programs"]
fn every_shipped_recipe_matches_eval() {
    let entries = ["", "engines"].into_iter().flat_map(|name| fs::read_dir(Path::new(RECIPES).join(name)).unwrap());
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let recipes = paths.map(|path| (read_recipe(&path, 64), path));
    let recipes: Vec<_> = recipes.filter(|(recipe, _)| recipe.contains("\ninputs =")).collect();
    assert!(recipes.len() >= 16, "{} headerless recipes", recipes.len());
    for (recipe, path) in recipes {
        println!("{}", path.display());
        assert_matches_eval(&recipe, &[NATIVE_BUILDS, PORTABLE_BUILDS].concat());
    }
}

#[test]
#[ignore = "compiles a dozen programs"]
fn blocks_and_kernels_that_no_shipped_recipe_has_match_eval() {
    for settings in [
        "inputs = 'HalfKP'; l1 = 16; activation = 'relu'; tensors.ft.weight.type = 'i32'",
        "inputs = 'K32Q2+Full_Threats_v19+PP_3Wide_v19'; l1 = 32; activation = 'pairwise'",
        "inputs = 'Full_Threats_v10+HalfKAv2_hm'; l1 = 8; activation = 'crelu'; l2 = 4",
        "inputs = '768'; l1 = 24; activation = 'sqrrelu'; psqt-buckets = 1",
        "inputs = '768'; l1 = 16; qa = 181; layout = 'multi-layer'; tensors.ft.weight.type = 'i8'",
        "inputs = 'PP_3Wide'; l1 = 16; l2 = 8; l3 = 8; hidden-activation = 'sqrrelu'; output-inputs = 'h1 ++ h2'",
    ] {
        println!("{settings}");
        assert_matches_eval(&settings.replace("; ", "\n"), &NATIVE_BUILDS);
    }
}

#[test]
fn existing_files_and_nets_with_a_header_are_rejected() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    save_random_net("inputs = '768'\nl1 = 8", &directory.join("net.bin"));
    save_net(&synthetic_net("small,l1=8", 1), directory);
    fs::write(directory.join("example.cpp"), "the user's").unwrap();
    let message = get_stderr(&mut create_command(directory, "codegen net.bin --language cpp --out ."), 1);
    assert!(message.contains("--overwrite") && !directory.join("nnue.hpp").exists(), "{message}");
    let message = get_stderr(&mut create_command(directory, "codegen net.nnue --language rust --out code"), 1);
    assert!(message.contains("for headerless nets") && !directory.join("code").exists(), "{message}");
}
