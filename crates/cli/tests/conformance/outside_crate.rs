//! An engine can depend on `nnue-format` alone.

use std::fs;
use std::path::Path;

use assert_cmd::Command;

use crate::paths::engines_file;
use crate::support::get_stdout;

const PROGRAM: &str = r#"
use nnue_format::Network;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let embedded = Network::from_bytes(include_bytes!(env!("NET")))?;
    assert_eq!(embedded, Network::load(env!("NET"))?);
    assert_eq!(embedded, Network::from_reader(std::fs::File::open(env!("NET"))?)?);
    println!("{}", embedded.architecture());
    Ok(())
}
"#;

#[test]
#[ignore = "needs NNUE_ENGINES_DIR"]
fn loads_an_official_net_with_few_dependencies() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let directory = tempfile::tempdir().unwrap();
    let manifest = format!(
        "package = {{ name = 'engine', edition = '2024' }}\n\
         dependencies.nnue-format.path = '{}'\n[workspace]\n",
        crates.join("nnue-format").display()
    );
    fs::write(directory.path().join("Cargo.toml"), manifest).unwrap();
    // The workspace's versions are the ones that are already downloaded.
    fs::copy(crates.join("../Cargo.lock"), directory.path().join("Cargo.lock")).unwrap();
    fs::create_dir(directory.path().join("src")).unwrap();
    fs::write(directory.path().join("src/main.rs"), PROGRAM).unwrap();

    let cargo = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO"));
        command.current_dir(&directory).args(arguments).arg("--offline");
        command.env("CARGO_TARGET_DIR", directory.path().join("target"));
        get_stdout(command.env("NET", engines_file("nets/nn-37f18f62d772.nnue")))
    };
    assert!(cargo(&["run"]).starts_with("small (HalfKAv2_hm, L1 128"));
    let tree = cargo(&["tree", "--prefix", "none"]);
    let dependencies = tree.lines().skip(2).count();
    assert!(dependencies <= 3, "{tree}");
}
