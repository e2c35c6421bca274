//! `nnue-cli codegen`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use crate::nets::{self, ArchitectureFlags};
use crate::output::{Output, format_write_error};
use crate::progress::print_diagnostic;

/// Write C++ or Rust that evaluates a headerless net in your engine
///
/// The code has no dependencies, updates its accumulators incrementally and gives the values of
/// `nnue-cli eval`. It comes with an example program and test vectors, and is yours, free of any condition.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nnue-cli codegen runs/001/last.bin --language cpp --out src/nnue")]
pub(crate) struct Args {
    /// A headerless net, or its checkpoint or run directory
    net: PathBuf,
    #[command(flatten)]
    architecture: ArchitectureFlags,
    /// The language to write
    #[arg(long, value_enum)]
    language: Language,
    /// The directory for the code, the example and the test vectors
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace those files if they exist
    #[arg(long)]
    overwrite: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    /// A C++17 header, nnue.hpp
    #[value(alias = "c++")]
    Cpp,
    /// A Rust module, nnue.rs
    Rust,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let language = match args.language {
        Language::Cpp => nnue_codegen::Language::Cpp,
        Language::Rust => nnue_codegen::Language::Rust,
    };
    let network = nets::load(&args.net, &args.architecture)?.network;
    let files = nnue_codegen::generate(&network, language).with_context(|| args.net.display().to_string())?;

    fs::create_dir_all(&args.out).with_context(|| format_write_error(&args.out))?;
    let inputs = args.architecture.list_inputs(&args.net);
    // All files are reserved first, so that a conflict leaves none of them changed.
    let outputs = files.iter().map(|file| Output::reserve(&args.out.join(file.name), args.overwrite, &inputs));
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    for (output, file) in outputs.iter().zip(&files) {
        output.replace(|writer| writer.write_all(file.text.as_bytes()))?;
    }
    let paths: Vec<_> = outputs.iter().map(|output| output.path().display().to_string()).collect();
    match args.json {
        true => {
            writeln!(io::stdout(), "{:#}", json!({"architecture": network.architecture().to_string(), "files": paths}))?
        }
        false => {
            writeln!(io::stdout(), "{}", paths.join("\n"))?;
            print_diagnostic(
                "Add the first file to your engine; its opening comment shows the calls. The example's opening comment \
                 says how to run the test vectors, and `nnue-cli check NET --engine PATH` tests the finished engine.",
            );
        }
    }
    Ok(())
}
