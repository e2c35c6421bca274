//! The report of `validate` as text.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use nnue_train::{LossEstimate, NetLosses, ScaleDrift};

use super::Report;

/// A change of scale below this fraction does not call for retuning a search.
const NEGLIGIBLE_SCALE_CHANGE: f64 = 0.02;
/// Below this correlation, two nets differ by more than a factor.
const MIN_SCALE_CORRELATION: f64 = 0.8;

type Groups = BTreeMap<usize, LossEstimate>;

pub(super) fn format_report(report: &Report<'_>) -> String {
    let nets = &report.comparison.nets;
    let mut sections = vec![format_settings(report), format_totals(report)];
    let drifts = (1..).zip(nets).filter_map(|(number, net)| Some(format_scale(number, net.scale?)));
    sections.push(drifts.collect::<Vec<_>>().join("\n"));

    let select = |get_groups: fn(&NetLosses) -> &Groups| (1..).zip(nets.iter().map(get_groups)).collect::<Vec<_>>();
    sections.push(format_groups("pieces", &select(|net| &net.by_piece_count), |count| count.to_string()));
    let list_sizes = |groups: &Groups| Vec::from_iter(groups.iter().map(|(&index, group)| (index, group.positions)));
    // Nets that select their stacks differently cannot share the rows of a table.
    for same_stacks in select(|net| &net.by_stack).chunk_by(|left, right| list_sizes(left.1) == list_sizes(right.1)) {
        sections.push(format_groups("stack", same_stacks, |stack| stack.to_string()));
    }
    let file_names = report.list_file_names();
    sections.push(format_groups("file", &select(|net| &net.by_file), |index| file_names[index].to_owned()));
    sections.push(format_worst(report));
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}

fn format_settings(report: &Report<'_>) -> String {
    let (comparison, stage) = (&report.comparison, report.set.recipe().stage());
    let [position_count, game_count] = [comparison.nets[0].total.positions, comparison.game_count].map(HumanCount);
    let mut text =
        format!("Data     {}: {position_count} positions of {game_count} games", report.set.dataset().names());
    if stage.validation.validation_split > 0.0 {
        text += &format!(" held out by validation-split {}", stage.validation.validation_split);
    }
    if comparison.overlap_count > 0 {
        text += &format!(", without {} that training games have too", HumanCount(comparison.overlap_count));
    }
    let recipe = report.recipe_path.map_or("the defaults of net 1".to_owned(), |path| path.display().to_string());
    let (loss_name, exponent) = (format!("{:?}", stage.loss.loss_name).to_lowercase(), stage.loss.pow_exp);
    text += &format!("\nFilters  {}", comparison.filter_counts);
    text += &format!("\nRecipe   {recipe}: {loss_name} loss, pow-exp {exponent:.2}, lambda {:.3}", stage.lambda.lambda);
    if let Some(path) = report.get_teacher_path() {
        text += &format!("\nTeacher  {}, weight {}", path.display(), stage.teacher.get_weight());
    }
    text
}

fn format_totals(report: &Report<'_>) -> String {
    let nets = &report.comparison.nets;
    let mut rows = vec![["net", "loss", "difference from net 1", "95% interval", "verdict"].map(String::from).to_vec()];
    rows[0].truncate(if nets.len() == 1 { 2 } else { usize::MAX });
    for (number, (path, NetLosses { total, .. })) in (1..).zip(report.net_paths.iter().zip(nets)) {
        let mut cells = vec![format!("{number} {}", path.display()), format!("{:.6}", total.loss)];
        if let Some(difference) = total.difference {
            cells.push(format!("{:+.2e} ({})", difference.mean, format_percentage(difference.mean, total)));
            cells.push(difference.interval.map_or("-".to_owned(), |[low, high]| format!("{low:+.2e} to {high:+.2e}")));
            let verdict = match difference.interval {
                None => "too few games",
                Some([_, high]) if high < 0.0 => "better",
                Some([low, _]) if low > 0.0 => "worse",
                Some(_) => "not significant",
            };
            cells.push(verdict.to_owned());
        }
        rows.push(cells);
    }
    format_table(&rows)
}

/// `amount` relative to the first net's loss on the positions of `estimate`.
fn format_percentage(amount: f64, estimate: &LossEstimate) -> String {
    match estimate.loss - estimate.difference.map_or(0.0, |difference| difference.mean) {
        baseline_loss if baseline_loss > 0.0 => format!("{:+.2}%", 100.0 * amount / baseline_loss),
        _ => "-".to_owned(),
    }
}

fn format_scale(number: usize, ScaleDrift { slope, rms_ratio, correlation }: ScaleDrift) -> String {
    let consequence = match rms_ratio - 1.0 {
        _ if correlation < MIN_SCALE_CORRELATION => {
            "The nets disagree too much for one factor to relate them.".to_owned()
        }
        change if change.abs() < NEGLIGIBLE_SCALE_CHANGE => {
            "Search margins that were tuned with net 1 still fit.".to_owned()
        }
        change => format!(
            "Its evaluations are {:.1}% {}: multiply them by {:.3}, or retune the search's margins.",
            100.0 * change.abs(),
            if change > 0.0 { "larger" } else { "smaller" },
            rms_ratio.recip()
        ),
    };
    format!(
        "Scale of net {number} against net 1: slope {slope:.3}, RMS ratio {rms_ratio:.3}, correlation {correlation:.3}\n  {consequence}"
    )
}

/// A row for each group, and columns for each of `nets`, which have the same groups. One group needs no table.
fn format_groups(heading: &str, nets: &[(usize, &Groups)], format_name: impl Fn(usize) -> String) -> String {
    if nets[0].1.len() < 2 {
        return String::new();
    }
    let mut rows = vec![vec![heading.to_owned(), "positions".to_owned()]];
    for &(number, _) in nets {
        rows[0].push(format!("net {number}"));
        rows[0].extend((number > 1).then(|| "against net 1".to_owned()));
    }
    for (&index, first) in nets[0].1 {
        let mut cells = vec![format_name(index), HumanCount(first.positions).to_string()];
        for estimate in nets.iter().map(|(_, groups)| &groups[&index]) {
            cells.push(format!("{:.6}", estimate.loss));
            cells.extend(estimate.difference.map(|difference| {
                let margin = difference.interval.map(|[_, high]| format_percentage(high - difference.mean, estimate));
                let margin = margin.as_deref().map_or("?", |margin| margin.trim_start_matches('+'));
                format!("{} ±{margin:>7}", format_percentage(difference.mean, estimate))
            }));
        }
        rows.push(cells);
    }
    format_table(&rows)
}

fn format_worst(report: &Report<'_>) -> String {
    let (worst, net_count) = (&report.comparison.worst, report.net_paths.len());
    if let Some(file) = report.output {
        return format!("wrote {} positions to {} as {}", file.position_count, file.path().display(), file.format);
    }
    if worst.is_empty() {
        return String::new();
    }
    let headings = [format!("worst positions of net {net_count}"), "loss".into(), "score".into(), "result".into()];
    let mut rows =
        vec![Vec::from_iter(headings.into_iter().chain((1..=net_count).map(|number| format!("net {number}"))))];
    for position in worst {
        let entry = &position.entry;
        let result = if entry.has_result() { entry.result.points().to_string() } else { "-".to_owned() };
        let cells = [entry.position.to_string(), format!("{:.6}", position.loss), entry.score.to_string(), result];
        rows.push(cells.into_iter().chain(position.evaluations.iter().map(i32::to_string)).collect());
    }
    format_table(&rows)
}

/// The first column is aligned left and the others right. No row is longer than the first.
fn format_table(rows: &[Vec<String>]) -> String {
    let get_width = |column: usize| rows.iter().filter_map(|cells| Some(cells.get(column)?.chars().count())).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(get_width).collect();
    let format_row = |cells: &Vec<String>| {
        let others = cells.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
        format!("{:1$}", cells[0], widths[0]) + &others.collect::<String>()
    };
    rows.iter().map(format_row).collect::<Vec<_>>().join("\n")
}
