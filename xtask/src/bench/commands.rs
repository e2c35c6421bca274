//! Times the release build of `nnue-cli` as a user would run it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wait4::Wait4;

use super::rows::{COMMANDS, TRAINING};
use super::{Arguments, Measurement, Measurements};
use crate::process::{self, cargo};

const POSITIONS: &str = "crates/eval/tests/fixtures/positions.fen";
const REPEAT_COUNT: usize = 3;

struct Bench<'a> {
    program: PathBuf,
    data: &'a Path,
    scratch: tempfile::TempDir,
}

pub(super) fn measure(arguments: &Arguments) -> Result<Measurements> {
    let training = TRAINING.iter().map(|&(name, recipe, flags)| (format!("train/{name}"), recipe, flags));
    let training: Vec<_> = training.filter(|(name, ..)| arguments.is_selected(name)).collect();
    let mut others = Vec::new();
    for &(name, command) in COMMANDS {
        others.push((name.to_owned(), command, 1));
        if ["DATA", "FENS", "RUNS", "COUNT"].iter().any(|input| command.contains(input)) {
            others.push((format!("{name}/x10"), command, 10));
        }
    }
    others.retain(|(name, ..)| arguments.is_selected(name));
    let mut measurements = Measurements::new();
    if training.is_empty() && others.is_empty() {
        return Ok(measurements);
    }
    let bench = Bench { program: build()?, data: &arguments.data, scratch: tempfile::tempdir()? };
    for (name, recipe, flags) in training {
        eprintln!("{name}");
        measurements.insert(name, bench.time_training(recipe, flags)?);
    }
    for (name, command, copies) in others {
        eprintln!("{name}");
        measurements.insert(name, bench.time_command(command, copies)?);
    }
    Ok(measurements)
}

fn build() -> Result<PathBuf> {
    let messages = process::output(cargo().args(["build", "--release", "--message-format=json-render-diagnostics"]))?;
    let executable = |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().rev().find_map(executable).context("cargo built no program")
}

fn compute_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Bench<'_> {
    /// Returns the command's peak memory use, in bytes.
    fn run(&self, command: &mut Command) -> Result<u64> {
        let log = self.scratch.path().join("log");
        command.stdout(File::create(self.scratch.path().join("stdout"))?).stderr(File::create(&log)?);
        let exit = command.spawn()?.wait4()?;
        let log = fs::read_to_string(log)?;
        ensure!(exit.status.success(), "{command:?} failed: {log}");
        Ok(exit.rusage.maxrss)
    }

    fn train(&self, out: &Path, flags: &str) -> Result<u64> {
        let mut command = Command::new(&self.program);
        command.arg("train").arg(self.data).arg("--out").arg(out);
        let flags = format!("--no-filters --no-save-last-network {flags}");
        self.run(command.args(flags.split(' ')))
    }

    /// The time per thousand positions, as `nnue-cli bench` measures it.
    fn time_training(&self, recipe: &str, flags: &str) -> Result<Measurement> {
        let recipe_path = self.scratch.path().join("recipe.toml");
        let parts = recipe.split('\'').map(|part| Ok(self.expand(part, 1)?.display().to_string()));
        fs::write(&recipe_path, parts.collect::<Result<Vec<_>>>()?.join("'").replace("; ", "\n"))?;
        let mut command = Command::new(&self.program);
        command.arg("bench").arg(recipe_path).arg("--data").arg(self.data);
        let memory = self.run(command.arg("--json").args(flags.split_whitespace()))?;
        let report: Value = serde_json::from_slice(&fs::read(self.scratch.path().join("stdout"))?)?;
        let rate = report["rows"][0]["positions_per_second"].as_f64();
        Ok(Measurement {
            seconds: 1000.0 / rate.context("the report has no rate")?,
            items: Some(1000.0),
            memory: Some(memory),
        })
    }

    /// Expands a placeholder `word` of a command, with inputs of `copies` times the default size.
    fn expand(&self, word: &str, copies: usize) -> Result<PathBuf> {
        let train_once = |architecture: &str| -> Result<PathBuf> {
            let out = self.scratch.path().join(architecture);
            if !out.exists() {
                let flags = format!("--arch {architecture} --max-epochs 1 --epoch-size 500000");
                self.train(&out, &flags)?;
            }
            Ok(out)
        };
        let write_repeated = |source: &Path, name: &str, copies: usize| -> Result<PathBuf> {
            let path = self.scratch.path().join(name);
            fs::write(&path, fs::read(source)?.repeat(copies))?;
            Ok(path)
        };
        Ok(match word.split_once(':') {
            Some(("RUN", architecture)) => train_once(architecture)?,
            Some(("RUNS", count)) => self.link_runs(&train_once("small")?, count.parse::<usize>()? * copies)?,
            Some(("NET", architecture)) => train_once(architecture)?.join("last.nnue"),
            Some(("CHECKPOINT", architecture)) => train_once(architecture)?.join("last.safetensors"),
            Some(("COUNT", count)) => (count.parse::<usize>()? * copies).to_string().into(),
            Some(("OUT", name)) => self.scratch.path().join(name),
            _ if word == "DATA" => write_repeated(self.data, "data.binpack", copies)?,
            _ if word == "FENS" => write_repeated(POSITIONS.as_ref(), "positions.fen", 100 * copies)?,
            _ => word.into(),
        })
    }

    /// A directory of `run_count` runs, whose files are hard links to those of `run`.
    fn link_runs(&self, run: &Path, run_count: usize) -> Result<PathBuf> {
        let parent = self.scratch.path().join(format!("runs-{run_count}"));
        for index in 0..run_count {
            let directory = parent.join(index.to_string());
            fs::create_dir_all(&directory)?;
            for name in ["config.toml", "metrics.jsonl", "last.safetensors"] {
                fs::hard_link(run.join(name), directory.join(name))?;
            }
        }
        Ok(parent)
    }

    /// The median wall time, start-up included.
    fn time_command(&self, command: &str, copies: usize) -> Result<Measurement> {
        let words = command.split(' ').map(|word| self.expand(word, copies));
        let arguments = words.collect::<Result<Vec<_>>>()?;
        let (mut times, mut memory) = (Vec::new(), 0);
        for _ in 0..REPEAT_COUNT {
            let started = Instant::now();
            memory = memory.max(self.run(Command::new(&self.program).args(&arguments))?);
            times.push(started.elapsed().as_secs_f64());
        }
        Ok(Measurement { seconds: compute_median(times), items: None, memory: Some(memory) })
    }
}
