//! Each parser on its seeds, and on seeded truncations and mutations of them.

use std::path::Path;
use std::{fs, panic};

use parser_checks::{CheckResult, TARGETS, Target};

/// Saves an input that panics to a file, for `cargo fuzz run`.
fn check(target: &Target, input: &[u8]) -> CheckResult {
    panic::catch_unwind(|| (target.check)(input)).unwrap_or_else(|_| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(target.name);
        fs::write(&path, input).unwrap();
        panic!("the input is in {}", path.display())
    })
}

fn check_mutations(target: &Target, cases: usize) {
    let seeds = (target.seeds)();
    for seed in &seeds {
        check(target, seed).unwrap();
        let step = seed.len().div_ceil(cases / 20);
        for len in (0..12).chain((12..seed.len()).rev().step_by(step)) {
            let _ = check(target, &seed[..len]);
        }
    }
    let accepted = (0..cases).filter(|case| {
        let mut input = seeds[case % seeds.len()].clone();
        for change in 0..=case / seeds.len() % 3 {
            target.mutate(&mut input, (3 * case + change) as u64);
        }
        check(target, &input).is_ok()
    });
    // Otherwise the mutations would test only the first checks, or none.
    let accepted = accepted.count();
    assert!((cases / 200..cases).contains(&accepted), "{accepted} of {cases}");
}

macro_rules! properties {
    ($($name:ident: $cases:literal,)*) => {
        $(#[test]
        fn $name() {
            let target = TARGETS.iter().find(|target| target.name == stringify!($name));
            check_mutations(target.unwrap(), $cases);
        })*

        #[test]
        fn every_target_is_tested_here_and_fuzzed() {
            let names = TARGETS.map(|target| target.name);
            assert_eq!(names, [$(stringify!($name)),*]);
            let manifest = include_str!("../../fuzz/Cargo.toml");
            for name in names {
                assert!(manifest.contains(&format!("fuzz_targets/{name}.rs")), "{name}");
            }
        }
    };
}

properties! {
    bin: 2000,
    binpack: 2000,
    bullet_text: 2000,
    bulletformat: 2000,
    checkpoint: 2000,
    csv: 2000,
    data_position: 400,
    fen: 2000,
    headerless_net: 1000,
    layout_description: 2000,
    leb128: 2000,
    lichess_evals: 2000,
    marlinformat: 2000,
    npy: 2000,
    pgn: 2000,
    plain: 2000,
    pytorch: 1000,
    recipe: 1000,
    stockfish_net: 2000,
    viriformat: 2000,
}
