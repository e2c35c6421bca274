//! Loading a net file into an engine.

use std::path::Path;

use nnue_features::Position;

use crate::{Engine, Error, ErrorKind};

/// The option with which older Stockfish releases switch between their net and their classical evaluation.
pub const USE_NNUE_OPTION: &str = "Use NNUE";

/// Which of an engine's nets a file replaces. Stockfish 16.1 to 18 have two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetSlot {
    /// The only net, or the larger one.
    Main,
    /// The smaller net.
    Small,
}

impl NetSlot {
    /// Returns [`Small`](Self::Small) if `is_small_net` and `engine` has that slot.
    pub fn select(is_small_net: bool, engine: &Engine) -> Self {
        match is_small_net && engine.has_option(Self::Small.option_name()) {
            true => Self::Small,
            false => Self::Main,
        }
    }

    /// The UCI option that takes the file.
    pub fn option_name(self) -> &'static str {
        match self {
            Self::Main => "EvalFile",
            Self::Small => "EvalFileSmall",
        }
    }
}

impl Engine {
    /// Sets `option` to `file`. With `enable_nnue`, it then sets [`USE_NNUE_OPTION`] if the engine has it.
    ///
    /// Success does not show that the engine has accepted the file: Stockfish reports a load error only at its
    /// first evaluation or search.
    ///
    /// # Errors
    ///
    /// If `option` is unknown or takes no path, or the engine fails.
    pub fn load_net(&mut self, option: &str, file: &Path, enable_nnue: bool) -> Result<(), Error> {
        self.set_option(option, &file.to_string_lossy())?;
        // Some builds read the file only now, so this comes second.
        if enable_nnue { self.enable_nnue() } else { Ok(()) }
    }

    /// Loads `net`, which is an option and a file, or enables the engine's default net, and evaluates `position`. Returns the engine's message
    /// if it rejects the net.
    ///
    /// # Errors
    ///
    /// If the engine lacks the option, or fails. An exit counts as a rejection if `net` is given.
    pub fn probe_net(&mut self, net: Option<(&str, &Path)>, position: &Position) -> Result<Option<String>, Error> {
        let loaded = match net {
            Some((option, file)) => self.load_net(option, file, true),
            None => self.enable_nnue(),
        };
        match loaded.and_then(|()| self.evaluate(position)) {
            Err(Error { kind: ErrorKind::Exited { last_output, status, .. }, .. }) if net.is_some() => {
                Ok(Some(format!("{last_output} ({status})")))
            }
            other => Ok(other?.load_error),
        }
    }

    fn enable_nnue(&mut self) -> Result<(), Error> {
        if self.has_option(USE_NNUE_OPTION) {
            self.set_option(USE_NNUE_OPTION, "true")?;
        }
        Ok(())
    }
}
