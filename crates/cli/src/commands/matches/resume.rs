//! The outputs of a running match: its games, and the file from which `--resume` continues.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nnue_games::{Pair, Variant};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::args::Args;
use super::pgn_file::{PgnFile, PgnState};
use super::settings::Settings;
use super::statistics::MatchStatistics;
use crate::output::Output;
use crate::progress::print_diagnostic;
use crate::{failure, nets};

const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// The content of a resume file.
#[derive(Default, Deserialize, Serialize)]
struct ResumeState {
    settings: Settings,
    /// One for a match, and one for each checkpoint of a ranking.
    #[serde(rename = "tallies")]
    statistics: Vec<MatchStatistics>,
    pgn: PgnState,
    /// Still true after a kill.
    is_running: bool,
}

impl ResumeState {
    /// `None` if there is no such file.
    fn read(path: &Path) -> Result<Option<Self>> {
        let read = || Ok::<_, io::Error>(serde_json::from_reader(BufReader::new(File::open(path)?))?);
        let state = path.is_file().then(read).transpose();
        state.with_context(|| format!("{}: expected the resume file of a match", path.display()))
    }

    fn pair_count(&self) -> usize {
        self.statistics.iter().map(MatchStatistics::pair_count).sum()
    }

    fn check_settings(&self, settings: &Settings, path: &Path) -> Result<()> {
        for name in settings.keys().chain(self.settings.keys()) {
            let [saved, value] = [&self.settings, settings].map(|values| values.get(name).map_or("", String::as_str));
            if saved != value {
                return Err(failure::usage(format_args!(
                    "cannot resume {}: {name} was {saved:?} and is now {value:?}",
                    path.display()
                )));
            }
        }
        Ok(())
    }
}

pub(super) struct Recorder {
    state: ResumeState,
    /// `None` if a match without `--pgn` cannot write in the current directory.
    output: Option<Output>,
    pgn: Option<PgnFile>,
    /// The pairs of an earlier attempt at this match, whose file stays until this one has as many.
    earlier_pair_count: usize,
    last_save: Option<Instant>,
}

impl Recorder {
    pub(super) fn open(args: &Args, settings: Settings, inputs: &[PathBuf], variant: Variant) -> Result<Self> {
        let path = choose_path(args, &settings)?;
        let resumes = args.resume && path.exists();
        let pgn = args.pgn.as_deref().map(|pgn| Output::reserve(pgn, args.overwrite || resumes, inputs)).transpose()?;
        let mut pgn = pgn.map(|output| PgnFile::new(output, variant));
        let may_replace = args.overwrite || resumes || ResumeState::read(&path).is_ok();
        let output = match Output::reserve(&path, may_replace, inputs) {
            Err(error) if pgn.is_none() && !args.resume => {
                print_diagnostic(format_args!("note: this match cannot be resumed: {error:#}"));
                None
            }
            output => Some(output?),
        };
        let (mut state, mut earlier_pair_count) = (ResumeState::default(), 0);
        match (args.resume, ResumeState::read(&path)) {
            (true, Ok(Some(saved))) => {
                saved.check_settings(&settings, &path)?;
                if let Some(pgn) = &mut pgn {
                    pgn.resume(&saved.pgn, saved.is_running)?;
                }
                print_diagnostic(format_args!("resuming after {} games", 2 * saved.pair_count()));
                state = saved;
            }
            (true, Err(error)) => return Err(error),
            // One command line both starts a cluster job and continues it.
            (true, Ok(None)) if pgn.is_some() => {
                print_diagnostic("note: there is no match to resume yet, so this starts one")
            }
            (true, Ok(None)) => bail!(
                "there is no {} here, so no match with these nets, engines and settings is unfinished",
                path.display()
            ),
            (false, Ok(Some(saved))) if pgn.is_none() => earlier_pair_count = saved.pair_count(),
            (false, _) => {}
        }
        Ok(Self { state: ResumeState { settings, ..state }, output, pgn, earlier_pair_count, last_save: None })
    }

    /// The pairs so far of the match with this index.
    pub(super) fn get_statistics(&self, index: usize) -> MatchStatistics {
        self.state.statistics.get(index).cloned().unwrap_or_default()
    }

    /// `statistics` includes `pair`.
    pub(super) fn add(
        &mut self,
        index: usize,
        statistics: &MatchStatistics,
        pair: &Pair,
        names: [&str; 2],
    ) -> Result<()> {
        // The PGN may run ahead of the resume file only while that says that the match is running.
        if self.last_save.is_none() {
            self.save(true)?;
        }
        if let Some(pgn) = &mut self.pgn {
            pgn.add(pair, names)?;
        }
        let all_statistics = &mut self.state.statistics;
        all_statistics.resize(all_statistics.len().max(index + 1), MatchStatistics::default());
        all_statistics[index] = statistics.clone();
        match self.last_save.is_some_and(|time| time.elapsed() < SAVE_INTERVAL) {
            true => Ok(()),
            false => self.save(true),
        }
    }

    /// Saves the pairs since the last save.
    pub(super) fn flush(&mut self) -> Result<()> {
        if self.last_save.is_some() {
            self.save(false)?;
            self.last_save = None;
        }
        Ok(())
    }

    pub(super) fn is_resumable(&self) -> bool {
        self.output.is_some()
    }

    /// After the last game. Beside a PGN the resume file stays, so that more `--games` can follow.
    pub(super) fn finish(self) -> Result<()> {
        match self.get_output().filter(|_| self.pgn.is_none()) {
            Some(output) if output.destination().exists() => {
                fs::remove_file(output.destination()).with_context(|| output.path().display().to_string())
            }
            _ => Ok(()),
        }
    }

    fn get_output(&self) -> Option<&Output> {
        let output = self.output.as_ref();
        output.filter(|_| self.state.pair_count() >= self.earlier_pair_count)
    }

    fn save(&mut self, is_running: bool) -> Result<()> {
        self.last_save = Some(Instant::now());
        self.state.is_running = is_running;
        self.state.pgn = self.pgn.as_ref().map(PgnFile::get_state).unwrap_or_default();
        let text = serde_json::to_string_pretty(&self.state)?;
        let write = |output: &Output| output.replace(|file| writeln!(file, "{text}"));
        self.get_output().map_or(Ok(()), write)
    }
}

/// Beside the PGN, or else in the current directory under a name that the settings decide.
fn choose_path(args: &Args, settings: &Settings) -> Result<PathBuf> {
    let digest = nets::format_hex(&Sha256::digest(serde_json::to_vec(settings)?)[..6]);
    Ok(match &args.pgn {
        Some(pgn) => pgn.with_added_extension("resume.json"),
        None => format!("match-{digest}.resume.json").into(),
    })
}
