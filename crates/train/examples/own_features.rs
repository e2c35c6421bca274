//! Trains a net on a feature set of your own, and evaluates a position with it.
//!
//! ```sh
//! cargo run --release -p nnue-train --example own_features -- games.binpack runs/own 'max-epochs = 10'
//! ```
//!
//! Arguments after the data and the output directory are further lines of the recipe. With `--features
//! cuda` it trains on the first GPU.

use std::error::Error;
use std::path::Path;

use nnue_data::Dataset;
use nnue_eval::{AccumulatorStack, Evaluator};
use nnue_features::{Color, FeatureSet, Owner, Piece, Position};
use nnue_format::{AnyArchitecture, headerless};
use nnue_sparse_kernels::{Backend, Topology};
use nnue_train::{Event, Plan, Recipe, RunFolder};

const RECIPE: &str = r#"
inputs = "pieces-by-queens"
l1 = 64
"#;

/// The 768 pieces on squares, once for boards without an enemy queen and once for those with one.
struct PiecesByQueens;

impl FeatureSet for PiecesByQueens {
    fn dimensions(&self) -> usize {
        2 * 768
    }

    fn max_active(&self) -> usize {
        32
    }

    fn write_active(&self, position: &Position, perspective: Color, out: &mut [u32]) -> usize {
        let queens = position.pieces(Piece::Queen) & position.colors(!perspective);
        let first = if queens.is_empty() { 0 } else { 768 };
        for (row, (square, color, piece)) in out.iter_mut().zip(position.iter()) {
            let plane = 6 * Owner::of(color, perspective) as u32 + piece as u32;
            *row = first + 64 * plane + square.relative_to(perspective) as u32;
        }
        position.piece_count() as usize
    }

    // These two are optional: a factorizer, which both halves share in training.
    fn virtual_rows(&self) -> usize {
        768
    }

    fn factors(&self, row: u32) -> Vec<u32> {
        vec![row % 768]
    }
}

type Device = Result<Box<dyn Backend>, Box<dyn Error + Send + Sync>>;

#[cfg(not(feature = "cuda"))]
fn create_backend(topology: Topology, _batch_size: usize) -> Device {
    Ok(Box::new(nnue_sparse_kernels::Cpu::new(topology, 0)?))
}

#[cfg(feature = "cuda")]
fn create_backend(topology: Topology, positions: usize) -> Device {
    use nnue_sparse_kernels::cuda::{Capacity, Cuda, Gpu};
    let indices = 2 * PiecesByQueens.max_active() * positions;
    let capacity = Capacity { positions, indices };
    Ok(Box::new(Cuda::new(&Gpu::open(0)?, topology, capacity)?))
}

/// Returns the trained net's value of the starting position.
fn train(data: &Path, out: &Path, settings: &str) -> Result<i32, Box<dyn Error>> {
    let recipe = Recipe::default()
        .with_feature_set("pieces-by-queens", PiecesByQueens)
        .with_toml(RECIPE, ".".as_ref())?
        .with_toml(settings, ".".as_ref())?;
    let plan = Plan::new(recipe, None, Some(Dataset::open([data])?))?;
    let directory = RunFolder::at(out, None)?;
    let outcome = plan.run(&directory, &mut create_backend, &mut |event| {
        if let Event::EpochEnded { metrics, .. } = event {
            eprintln!("epoch {}: loss {:.6}", metrics.epoch, metrics.train_loss);
        }
    })?;

    let model = &outcome.model;
    let AnyArchitecture::Headerless(architecture) = model.architecture().clone() else {
        unreachable!("the recipe has inputs")
    };
    let network = headerless::Network::load(directory.last_net(model), architecture)?;
    let evaluator = Evaluator::headerless(network, model.own_sets())?;
    let mut stack = AccumulatorStack::new(&evaluator, &Position::START);
    Ok(stack.evaluate().value)
}

fn main() -> Result<(), String> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [data, out, settings @ ..] = &arguments[..] else {
        return Err("expected DATA OUTPUT_DIRECTORY [SETTING...]".to_owned());
    };
    let value = train(data.as_ref(), out.as_ref(), &settings.join("\n"));
    let value = value.map_err(|error| error.to_string())?;
    println!("The starting position is worth {value}.");
    Ok(())
}

#[cfg(test)]
mod tests {
    use nnue_model::Source;
    use nnue_sparse_kernels::{Batch, Buffer, Precision};
    use nnue_train::{Checkpoint, WeightsFile};

    use super::*;

    #[test]
    fn evaluation_matches_training_and_resume_requires_the_feature_set() {
        let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/assets/sample.binpack");
        let directory = tempfile::tempdir().unwrap();
        let settings = "l1 = 32\nbatch-size = 64\nepoch-size = 256\nmax-epochs = 2";
        let value = train(data.as_ref(), directory.path(), settings).unwrap();

        let path = directory.path().join("last.safetensors");
        let checkpoint = Checkpoint::open(&path).unwrap();
        let saved = checkpoint.training().unwrap().0.clone();
        let with_custom_set = saved.clone().with_feature_set("pieces-by-queens", PiecesByQueens);
        let model = with_custom_set.stages[0].resolve_model(Some(checkpoint.model()));
        let model = model.unwrap();
        assert_eq!(model.feature_names(), "pieces-by-queens^");
        let mut device = create_backend(model.topology(Precision::QUANTISED), 1).unwrap();
        model.load(&checkpoint, &mut *device, &[Buffer::Weights]).unwrap();
        let mut batch = Batch::default();
        model.batcher().push(&mut batch, &Position::START, 0.0, 0.5);
        let trained = device.evaluate(&batch, Buffer::Weights).unwrap()[0];
        assert_eq!(trained.score(device.topology()) as i32, value);
        assert_ne!(value, 0);

        let export = WeightsFile::open(&path, None).unwrap().into_export(None);
        assert!(export.unwrap().network == model.export(&checkpoint).unwrap().network);
        let resume = |recipe| {
            let data = Dataset::open([data]).ok();
            Plan::new(recipe, Checkpoint::open(&path).ok(), data).map(drop)
        };
        resume(with_custom_set).unwrap();
        let message = resume(saved).unwrap_err().to_string();
        assert!(message.contains("another program"), "{message}");
    }
}
