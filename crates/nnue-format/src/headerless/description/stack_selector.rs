//! The lines of a layout description that give an output bucket other than the default.

use super::lines::{Lines, format_list, parse_list, parse_number_after};
use crate::spec::{LayerStackSelector, PieceCountBuckets, StackKey};

const HEADING: &str = "these keys as one mixed-radix number, the last varying fastest";
const KEY_PREFIX: &str = "key ";
const TABLE_PREFIX: &str =
    "then look that number up in this table, and take the entry's rank among the distinct ones: ";

pub(super) fn format_stack_selector(selector: &LayerStackSelector) -> String {
    let format_key = |key: &StackKey| {
        let value = match key {
            StackKey::PieceCount(buckets) => {
                let table = (0..PieceCountBuckets::LEN).map(|piece_count| buckets.get_bucket(piece_count));
                &format!("for 0 to 32 pieces on the board: {}", format_list(table))
            }
            StackKey::Queens => "2 if the side to move has a queen, plus 1 if the other side has",
            StackKey::PawnHalves => "0 with pawns on both files a to d and e to h, 1 on one half only, 2 without pawns",
            StackKey::ManyOfficers => "1 if either side has two or more knights, bishops, rooks and queens",
            StackKey::AnyQueen => "1 if either side has a queen",
        };
        format!("{KEY_PREFIX}{key}, below {}: {value}", key.state_count())
    };
    let mut lines = vec![HEADING.to_owned()];
    lines.extend(selector.keys().iter().map(format_key));
    if selector.stack_count() < selector.raw_count() {
        lines.push(format!("{TABLE_PREFIX}{}", format_list(selector.to_table())));
    }
    lines.join("\n    ")
}

pub(super) fn has_stack_keys(lines: &Lines) -> bool {
    lines.find_after("bucket = ") == Some(HEADING)
}

pub(super) fn parse_stack_selector(lines: &Lines) -> Option<LayerStackSelector> {
    let section = lines.0.iter().skip_while(|line| !line.ends_with(HEADING)).skip(1);
    let keys = section.map_while(|line| line.strip_prefix(KEY_PREFIX)).map(parse_key);
    let selector = LayerStackSelector::new(keys.collect::<Option<_>>()?).ok()?;
    match lines.find_after(TABLE_PREFIX) {
        Some(table) => selector.with_table(&parse_list(table)?).ok(),
        None => Some(selector),
    }
}

fn parse_key(text: &str) -> Option<StackKey> {
    let (name, _) = text.split_once(',')?;
    let key = StackKey::list_all(PieceCountBuckets::equal_width(1)).into_iter().find(|key| key.name() == name)?;
    let StackKey::PieceCount(_) = key else {
        return Some(key);
    };
    let count = usize::from(parse_number_after::<u16>(text, "below ")?);
    let listed = PieceCountBuckets::from_table(parse_list(text.rsplit_once(": ")?.1)?.try_into().ok()?);
    // A formula may leave its last buckets unused, which a table cannot express.
    let candidates = [listed, PieceCountBuckets::equal_width(count), PieceCountBuckets::proportional(count)];
    candidates.into_iter().find(|buckets| buckets.count() == count).map(StackKey::PieceCount)
}
