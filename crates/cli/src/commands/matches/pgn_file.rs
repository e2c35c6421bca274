//! The file that the games go to. It grows by whole pairs, so an interrupted match keeps them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result, ensure};
use nnue_games::{Pair, Pgn, Variant};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::nets;
use crate::output::{self, Output};

/// What a match has written. The resume file stores this.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct PgnState {
    pair_count: u32,
    byte_count: u64,
    sha256: String,
}

pub(super) struct PgnFile {
    output: Output,
    /// Created with the first pair, so a match that fails at once replaces nothing.
    file: Option<File>,
    variant: Variant,
    pair_count: u32,
    byte_count: u64,
    hasher: Sha256,
}

impl PgnFile {
    pub(super) fn new(output: Output, variant: Variant) -> Self {
        Self { output, file: None, variant, pair_count: 0, byte_count: 0, hasher: Sha256::new() }
    }

    /// Continues after `state`. A match that `was_killed` may have written pairs that it had not yet
    /// counted there, which are dropped and played again.
    pub(super) fn resume(&mut self, state: &PgnState, was_killed: bool) -> Result<()> {
        let name = self.output.path().display();
        let path = self.output.destination();
        if state.byte_count == 0 && (was_killed || !path.exists()) {
            return Ok(());
        }
        let file = File::options().read(true).write(true).open(path);
        let file = file.with_context(|| format!("cannot continue {name}"))?;
        nets::hash_stream(&mut self.hasher, (&file).take(state.byte_count)).with_context(|| name.to_string())?;
        ensure!(
            self.get_state().sha256 == state.sha256 && (was_killed || file.metadata()?.len() == state.byte_count),
            "{name} has changed since the match stopped, so --resume cannot continue it"
        );
        (self.pair_count, self.byte_count) = (state.pair_count, state.byte_count);
        file.set_len(self.byte_count)?;
        self.file = Some(file);
        Ok(())
    }

    pub(super) fn get_state(&self) -> PgnState {
        PgnState {
            pair_count: self.pair_count,
            byte_count: self.byte_count,
            sha256: nets::format_hex(&self.hasher.clone().finalize()),
        }
    }

    /// A failure leaves the file as it was.
    pub(super) fn add(&mut self, pair: &Pair, [a, b]: [&str; 2]) -> Result<()> {
        let round = self.pair_count.saturating_add(1);
        let games = pair.0.iter().zip([[a, b], [b, a]]);
        let games = games.map(|(record, players)| Pgn { record, players, round: round.into(), variant: self.variant });
        let text: String = games.map(|game| game.to_string()).collect();
        match &mut self.file {
            None => self.file = Some(self.output.replace_and_open(text.as_bytes())?),
            Some(file) => {
                let end = file.seek(SeekFrom::Start(self.byte_count));
                if let Err(error) = end.and_then(|_| file.write_all(text.as_bytes())) {
                    // The first error is the one to report.
                    let _ = file.set_len(self.byte_count);
                    return Err(error).context(output::format_write_error(self.output.path()));
                }
            }
        }
        self.hasher.update(&text);
        self.byte_count += text.len() as u64;
        self.pair_count = round;
        Ok(())
    }
}
