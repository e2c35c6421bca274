//! Validation on several ranks, here threads.

use std::sync::Mutex;

use nnue_ranks::Ranks;
use nnue_sparse_kernels::{Backend, Reference};
use nnue_train::{Event, Plan, PositionTotals, Recipe, RunFolder};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/assets/sample.binpack");

/// For each stage, the number of positions and the loss of its validation, and its position counts.
fn validate_on_ranks(rank_count: usize) -> Vec<(u64, f64, PositionTotals)> {
    let (directory, results) = (tempfile::tempdir().unwrap(), Mutex::new(Vec::new()));
    // At a rate of 0 the ranks keep equal weights without sharing their gradients.
    let text = format!(
        "data = '{SAMPLE}'\ninputs = '768'\nl1 = 8\nlr = 0\nbatch-size = 256\nepoch-size = 256\n\
         max-epochs = 1\nno-filters = true\nlambda = 0.5\njitter-lambda-sample = 0.2\nvalidation-split = 0.002\n\
         count-unique-positions = true\n[[stage]]\n[[stage]]"
    );
    Ranks::on_threads(rank_count, |ranks| {
        let recipe = Recipe::default().with_toml(&text, "".as_ref()).unwrap();
        let plan = Plan::new(recipe, None, None).unwrap().among(&ranks);
        let mut device = |topology, _| Ok(Box::new(Reference::new(topology)?) as Box<dyn Backend>);
        if ranks.rank() > 0 {
            return plan.run_worker(&mut device).unwrap();
        }
        let mut validated_count = 0;
        let mut observer = |event: Event<'_>| match event {
            Event::ValidationLoaded { position_count, .. } => validated_count = position_count,
            Event::EpochEnded { metrics, .. } => {
                results.lock().unwrap().push((
                    validated_count,
                    metrics.val_loss.unwrap(),
                    metrics.position_counts.unwrap(),
                ));
            }
            _ => {}
        };
        let run = RunFolder::at(directory.path(), None).unwrap();
        plan.run(&run, &mut device, &mut observer).unwrap();
    });
    results.into_inner().unwrap()
}

#[test]
fn validation_and_position_counts_do_not_depend_on_the_number_of_ranks() {
    let [single, several] = [1, 3].map(validate_on_ranks);
    assert_eq!((single.len(), several.len()), (2, 2));
    for ((expected_count, expected_loss, expected_totals), (count, loss, totals)) in single.into_iter().zip(several) {
        assert_eq!((totals, totals.kept), (expected_totals, 256));
        assert!(count == expected_count && count % 256 != 0, "{count} of {expected_count}");
        assert!((loss / expected_loss - 1.0).abs() < 1e-9, "{loss} is not {expected_loss}");
    }
}

/// The starting loss of a fine-tune of `directory/student` by `settings`, on the first training batch.
fn measure_starting_loss(directory: &std::path::Path, settings: &str, rank_count: usize) -> f64 {
    let (run, losses) = (tempfile::tempdir().unwrap(), Mutex::new(Vec::new()));
    let text = format!(
        "data = '{SAMPLE}'\nresume-from-model = 'student'\nlr = 0\nbatch-size = 256\nepoch-size = 256\n\
         max-epochs = 1\nno-filters = true\n{settings}"
    );
    Ranks::on_threads(rank_count, |ranks| {
        let plan = Plan::new(Recipe::default().with_toml(&text, directory).unwrap(), None, None).unwrap().among(&ranks);
        let mut device = |topology, _| Ok(Box::new(Reference::new(topology)?) as Box<dyn Backend>);
        if ranks.rank() > 0 {
            return plan.run_worker(&mut device).unwrap();
        }
        let mut observer = |event: Event<'_>| {
            if let Event::StartingLossMeasured { loss, validation_data: None } = event {
                losses.lock().unwrap().push(loss);
            }
        };
        plan.run(&RunFolder::at(run.path(), None).unwrap(), &mut device, &mut observer).unwrap();
    });
    let [loss] = losses.into_inner().unwrap().try_into().unwrap();
    loss
}

#[test]
fn every_rank_trains_on_the_teachers_scores() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let text = format!("data = '{SAMPLE}'\ninputs = '768'\nl1 = 8\nmax-epochs = 0");
    let plan = Plan::new(Recipe::default().with_toml(&text, directory).unwrap(), None, None).unwrap();
    let run = RunFolder::at(&directory.join("student"), None).unwrap();
    plan.run(&run, &mut |topology, _| Ok(Box::new(Reference::new(topology)?)), &mut |_| {}).unwrap();

    let untaught_loss = measure_starting_loss(directory, "", 1);
    let [single, several] =
        [1, 3].map(|rank_count| measure_starting_loss(directory, "teacher = 'student'", rank_count));
    // A net differs from its own scores only by their truncation.
    assert!(single < 1e-6 && untaught_loss > 1e-3, "{single} and {untaught_loss}");
    assert!((several - single).abs() <= 1e-9 * single, "{several} is not {single}");
}
