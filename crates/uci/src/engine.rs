//! The UCI protocol.

use std::borrow::Borrow;
use std::io;
use std::path::is_separator;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use nnue_features::{Color, Position};

use crate::option::UciOption;
use crate::process::Process;
use crate::search::SearchParser;
use crate::{Error, ErrorKind, EvalOutput, EvalPattern, Limits, Search, Time};

/// The option that switches castling to the notation of Chess960.
pub const CHESS960_OPTION: &str = "UCI_Chess960";

/// A running engine. Dropping it asks the engine to quit, and kills it if it does not.
pub struct Engine {
    process: Process,
    program: String,
    name: String,
    options: Vec<UciOption>,
    timeout: Duration,
    error_output: Option<String>,
    is_chess960: bool,
    eval_command: String,
    eval_pattern: Option<EvalPattern>,
}

impl Engine {
    /// Starts an engine and performs the UCI handshake. `timeout` limits this and every later wait for a response.
    ///
    /// # Errors
    ///
    /// If the process cannot be started, exits, or does not complete the handshake within `timeout`.
    pub fn start(command: Command, timeout: Duration) -> Result<Self, Error> {
        Self::start_interruptible(command, timeout, Arc::default())
    }

    /// As [`start`](Self::start). Once `interrupt` is set, every wait fails with [`ErrorKind::Interrupted`].
    ///
    /// # Errors
    ///
    /// As for [`Self::start`], or if `interrupt` is set.
    pub fn start_interruptible(command: Command, timeout: Duration, interrupt: Arc<AtomicBool>) -> Result<Self, Error> {
        let program = command.get_program().display().to_string();
        let process = Process::start(command, interrupt).map_err(|error| Error {
            program: program.clone(),
            kind: match error.kind() {
                io::ErrorKind::NotFound if !program.contains(is_separator) => ErrorKind::NotOnPath,
                _ => ErrorKind::Start(error),
            },
        })?;
        let (mut name, mut options) = (program.clone(), Vec::new());
        let mut engine = Self {
            process,
            program,
            name: String::new(),
            options: Vec::new(),
            timeout,
            error_output: None,
            is_chess960: false,
            eval_command: "eval".to_owned(),
            eval_pattern: None,
        };
        engine.send_and_wait("uci", |line| {
            if let Some(rest) = line.strip_prefix("id name ") {
                rest.trim().clone_into(&mut name);
            }
            options.extend(UciOption::parse(line));
            (line == "uciok").then_some(())
        })?;
        (engine.name, engine.options) = (name, options);
        Ok(engine)
    }

    /// The name that the engine reports, such as `Stockfish 15.1`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the engine declared the option `name`, ignoring case.
    pub fn has_option(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.is_named(name))
    }

    /// Sets the option `name`, ignoring case, and waits until the engine is ready. A `value` that the engine's
    /// declaration rules out is an error, since engines silently ignore it.
    ///
    /// # Errors
    ///
    /// If the option is unknown, `value` is invalid for it, or the engine fails.
    pub fn set_option(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let Some(option) = self.options.iter().find(|option| option.is_named(name)) else {
            return Err(self.to_error(ErrorKind::UnknownOption {
                name: name.to_owned(),
                known: self.options.iter().map(|option| option.name.clone()).collect(),
            }));
        };
        let command = option.format_command(value).map_err(|kind| self.to_error(kind))?;
        if option.is_named(CHESS960_OPTION) {
            self.is_chess960 = value.trim().eq_ignore_ascii_case("true");
        }
        self.send(&command)?;
        self.wait_until_ready()
    }

    /// Whether [`CHESS960_OPTION`] has been turned on. Castling is then written as king takes rook.
    pub fn is_chess960(&self) -> bool {
        self.is_chess960
    }

    /// The FEN to send. In Chess960 it names each castling rook by its file, since several engines
    /// take `KQkq` for the rooks in the corners.
    pub fn format_fen(&self, position: &Position) -> String {
        let (fen, rooks) = (position.to_string(), position.castling_rooks());
        if !self.is_chess960 || rooks.is_empty() {
            return fen;
        }
        let list_files = |color| -> String {
            let squares: Vec<_> = (rooks & position.colors(color)).into_iter().collect();
            let files = squares.iter().rev().map(|rook| char::from(rook.file()));
            files.collect()
        };
        let rights = list_files(Color::White).to_ascii_uppercase() + &list_files(Color::Black);
        let mut fields: Vec<_> = fen.split(' ').collect();
        fields[2] = &rights;
        fields.join(" ")
    }

    /// The first line since the last call that looked like an error message.
    pub fn take_error_output(&mut self) -> Option<String> {
        self.error_output.take()
    }

    /// Sends `ucinewgame`, which clears the engine's search state.
    ///
    /// # Errors
    ///
    /// If the engine exits or times out.
    pub fn new_game(&mut self) -> Result<(), Error> {
        self.send("ucinewgame")?;
        self.wait_until_ready()
    }

    /// Searches the position that arises from `fen` after `moves`.
    ///
    /// # Errors
    ///
    /// If the engine exits or times out, or an argument contains a line break.
    pub fn search(&mut self, fen: &str, moves: &[impl Borrow<str>], limits: Limits) -> Result<Search, Error> {
        self.search_timed(fen, moves, limits, None)
    }

    /// As [`search`](Self::search). The timeout starts when the engine's `time` has run out.
    ///
    /// # Errors
    ///
    /// As for [`Self::search`].
    pub fn search_timed(
        &mut self,
        fen: &str,
        moves: &[impl Borrow<str>],
        limits: Limits,
        time: Option<Time>,
    ) -> Result<Search, Error> {
        let keyword = if moves.is_empty() { "" } else { " moves " };
        self.send(&format!("position fen {fen}{keyword}{}", moves.join(" ")))?;
        let mut parser = SearchParser::default();
        let search_time = time.map_or(Duration::ZERO, Time::available);
        let timeout = self.timeout.saturating_add(search_time);
        self.send_and_wait_timeout(timeout, &limits.format_command(time), |line| parser.parse_line(line))
    }

    /// Sets the command that [`evaluate`](Self::evaluate) sends, and the pattern of the line that it reads.
    pub fn set_eval_format(&mut self, command: &str, pattern: Option<EvalPattern>) {
        (self.eval_command, self.eval_pattern) = (command.to_owned(), pattern);
    }

    /// Requests the static evaluation of `position`.
    ///
    /// # Errors
    ///
    /// If the engine exits or times out.
    pub fn evaluate(&mut self, position: &Position) -> Result<EvalOutput, Error> {
        self.send(&format!("position fen {}", self.format_fen(position)))?;
        self.send(&self.eval_command.clone())?;
        // Engines end their `eval` output differently, or print none, but all respond to `isready` afterward.
        let (mut output, pattern) = (EvalOutput::default(), self.eval_pattern.clone());
        self.send_and_wait("isready", |line| {
            if line == "readyok" {
                return Some(());
            }
            output.parse_line(line, pattern.as_ref());
            output.load_error.is_some().then_some(())
        })?;
        Ok(output)
    }

    /// Sends a one-line `command` that has no response.
    ///
    /// # Errors
    ///
    /// If `command` contains a line break.
    pub fn send(&mut self, command: &str) -> Result<(), Error> {
        self.process.send(command).map_err(|kind| self.to_error(kind))
    }

    /// Sends a one-line `command`, and passes the engine's lines to `parse_response` until it returns a value.
    /// Lines that start with `info depth` may be buffered until another follows.
    ///
    /// # Errors
    ///
    /// If `command` contains a line break, or the engine exits or times out.
    pub fn send_and_wait<T>(
        &mut self,
        command: &str,
        parse_response: impl FnMut(&str) -> Option<T>,
    ) -> Result<T, Error> {
        self.send_and_wait_timeout(self.timeout, command, parse_response)
    }

    fn send_and_wait_timeout<T>(
        &mut self,
        timeout: Duration,
        command: &str,
        mut parse_response: impl FnMut(&str) -> Option<T>,
    ) -> Result<T, Error> {
        self.send(command)?;
        let handle_line = |line: &str| {
            if self.error_output.is_none() && is_error_output(line) {
                self.error_output = Some(line.trim_start_matches("info string ").to_owned());
            }
            parse_response(line)
        };
        self.process.wait_for(timeout, handle_line).map_err(|kind| self.to_error(kind))
    }

    fn wait_until_ready(&mut self) -> Result<(), Error> {
        self.send_and_wait("isready", |line| (line == "readyok").then_some(()))
    }

    fn to_error(&self, kind: ErrorKind) -> Error {
        Error { program: self.program.clone(), kind }
    }
}

/// UCI has no way to report an error, so this matches keywords in free-form output.
fn is_error_output(line: &str) -> bool {
    const KEYWORDS: [&str; 10] =
        ["error", "failed", "cannot", "can't", "couldn't", "unable", "invalid", "corrupt", "could not", "not found"];
    let is_protocol = ["info ", "bestmove", "option ", "id "].iter().any(|start| line.starts_with(start));
    if is_protocol && !line.starts_with("info string ") {
        return false;
    }
    let words: Vec<_> = line.split_whitespace().filter(|word| !word.contains(['/', '\\'])).collect();
    let text = words.join(" ").to_ascii_lowercase();
    KEYWORDS.iter().any(|keyword| text.contains(keyword))
}

impl Drop for Engine {
    fn drop(&mut self) {
        // The process is terminated either way.
        let _ = self.send("quit");
    }
}

#[cfg(test)]
mod tests {
    use super::is_error_output;

    #[test]
    fn error_output_is_distinguished_from_paths_and_protocol_lines() {
        assert!(is_error_output("info string ERROR: the net was not loaded"));
        assert!(is_error_output("Could not open /nets/a.nnue"));
        assert!(!is_error_output("info string using /runs/failed/a.nnue"));
        assert!(!is_error_output("option name Error Log type string"));
    }
}
