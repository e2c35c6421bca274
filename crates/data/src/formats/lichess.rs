//! Lichess's evaluation database: one JSON object a line, with White's scores and no results.

use std::borrow::Cow;

use serde::Deserialize;

use super::score::TextScore;
use super::{plain, text};
use crate::entry::is_legal;
use crate::{Entry, FormatError, PointOfView};

#[derive(Deserialize)]
struct Record<'a> {
    #[serde(borrow)]
    fen: Cow<'a, str>,
    #[serde(borrow)]
    evals: Vec<Search<'a>>,
}

#[derive(Deserialize)]
struct Search<'a> {
    depth: f64,
    /// The best first.
    #[serde(borrow)]
    pvs: Vec<Variation<'a>>,
}

#[derive(Deserialize)]
struct Variation<'a> {
    cp: Option<f64>,
    /// In moves.
    mate: Option<f64>,
    #[serde(borrow, default)]
    line: Cow<'a, str>,
}

/// Takes the best variation of the deepest search.
pub(super) fn parse_line(line: &[u8]) -> Result<Entry, FormatError> {
    let record: Record<'_> = serde_json::from_slice(line).map_err(|error| {
        // Its own location counts from the start of this line.
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
        FormatError::Json { reason: text::excerpt(message.as_bytes()), column: error.column() }
    })?;
    let mut entry = Entry::unlabelled(record.fen.parse()?);
    // Of equally deep searches, `max_by_key` takes the last.
    let searches = record.evals.iter().rev();
    let variations = searches.filter_map(|search| Some((search.depth, search.pvs.first()?)));
    if let Some((_, best)) = variations.max_by_key(|&(depth, _)| depth as u32) {
        let score = best
            .mate
            .map(|moves| TextScore::from_mate_moves(moves as i64))
            .or(best.cp.map(TextScore::from_centipawns))
            .ok_or_else(|| text::unexpected("`cp` or `mate` in each of `pvs`", line))?;
        let position = &entry.position;
        entry.score = score.to_entry_score(PointOfView::White, position.side_to_move());
        let first_move = best.line.split_ascii_whitespace().next();
        entry.mv = first_move
            .and_then(|uci| plain::parse_uci_move(position, uci.as_bytes()))
            .filter(|&mv| is_legal(position, mv))
            .unwrap_or(entry.mv);
    }
    Ok(entry)
}
