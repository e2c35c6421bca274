//! The flags that start a UCI engine.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nnue_uci::{Engine, Error};

use crate::stop;

#[derive(clap::Args)]
pub(crate) struct EngineFlags {
    /// The engine's program
    #[arg(long, value_name = "PATH", required = true, help_heading = "Engine")]
    pub(crate) engine: Option<PathBuf>,
    /// An argument for that program; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Engine")]
    pub(crate) engine_arg: Vec<OsString>,
    /// Set a UCI option, such as Hash=64; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_option, help_heading = "Engine")]
    pub(crate) option: Vec<(String, String)>,
    /// Give up on an engine that takes longer over one answer
    #[arg(long, value_name = "SECONDS", default_value = "60", help_heading = "Engine")]
    timeout: NonZeroU64,
}

impl EngineFlags {
    /// Starts `--engine` and sets its options. A command that makes that flag optional must first test for it.
    pub(crate) fn start(&self) -> Result<Engine, Error> {
        self.start_program(self.engine.as_ref().expect("--engine is given"), &self.engine_arg)
    }

    /// Starts another program, with the same timeout and options.
    pub(crate) fn start_program(&self, program: &Path, arguments: &[OsString]) -> Result<Engine, Error> {
        let mut command = Command::new(program);
        command.args(arguments);
        let timeout = Duration::from_secs(self.timeout.get());
        let mut engine = Engine::start_interruptible(command, timeout, stop::get_flag())?;
        for (name, value) in &self.option {
            engine.set_option(name, value)?;
        }
        Ok(engine)
    }
}

pub(crate) fn parse_option(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
