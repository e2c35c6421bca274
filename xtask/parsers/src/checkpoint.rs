//! The trainer's checkpoints.
//!
//! An input that starts with `{` is a header, and gets its length and as many zeros as its tensors
//! occupy. Any other is a file.

use std::fs;
use std::path::Path;

use nnue_data::{Dataset, Format};
use nnue_features::{Color, FeatureSet, Position};
use nnue_model::Initial;
use nnue_sparse_kernels::Reference;
use nnue_train::{Checkpoint, Plan, Recipe, RunFolder, save_weights};

use crate::data::encode_sample;
use crate::support::{MAX_BYTES, check_weights, create_temporary_file};
use crate::{CheckResult, Target};

/// The weights of a checkpoint that opens can be read and exported.
pub const CHECKPOINT: Target = Target {
    name: "checkpoint",
    check,
    seeds,
    words: "null true [] {} , F16 I8 I32 F32 ReLU Pairwise Whole PerBucket HalfKP sfnnv1 768",
};

fn check(input: &[u8]) -> CheckResult {
    let file = match input {
        [b'{', ..] => {
            let start = [&(input.len() as u64).to_le_bytes(), input].concat();
            create_temporary_file(&start, get_tensor_bytes(input).unwrap_or(0).min(MAX_BYTES))
        }
        _ => create_temporary_file(input, 0),
    };
    let checkpoint = Checkpoint::open(file.path())?;
    if let Ok((recipe, state)) = checkpoint.training() {
        assert!(state.stage < recipe.stages.len());
    }
    check_weights(&checkpoint)
}

fn get_tensor_bytes(header: &[u8]) -> Option<u64> {
    let header: serde_json::Value = serde_json::from_slice(header).ok()?;
    let tensors = header.as_object()?.values();
    tensors.filter_map(|tensor| tensor["data_offsets"][1].as_u64()).max()
}

/// Four rows that share a virtual one, which makes the smallest checkpoints.
struct KingFiles;

impl FeatureSet for KingFiles {
    fn dimensions(&self) -> usize {
        4
    }

    fn max_active(&self) -> usize {
        1
    }

    fn write_active(&self, position: &Position, perspective: Color, out: &mut [u32]) -> usize {
        out[0] = position.king(perspective).file() as u32 / 2;
        1
    }

    fn virtual_rows(&self) -> usize {
        1
    }

    fn factors(&self, _: u32) -> Vec<u32> {
        vec![0]
    }
}

fn parse_recipe(settings: &str) -> Recipe {
    let recipe = Recipe::default().with_feature_set("files", KingFiles);
    let text = format!("l1=8;{settings}").replace(';', "\n");
    recipe.with_toml(&text, "".as_ref()).unwrap()
}

fn extract_header(file: &[u8]) -> Vec<u8> {
    let (&len, rest) = file.split_first_chunk().unwrap();
    let mut header: serde_json::Value = serde_json::from_slice(&rest[..u64::from_le_bytes(len) as usize]).unwrap();
    // A checksum would reject the zeros and every mutation, so these seeds are of version 1.
    let metadata = header["__metadata__"].as_object_mut().unwrap();
    metadata.remove("checksum");
    metadata.insert("version".to_owned(), "1".into());
    header.to_string().into_bytes()
}

fn create_weights_file(directory: &Path, settings: &str) -> Vec<u8> {
    let stage = parse_recipe(settings).last_stage().unwrap();
    let (model, path) = (stage.resolve_model(None).unwrap(), directory.join("weights"));
    save_weights(&path, &model, &Initial::new(&model, 1)).unwrap();
    fs::read(path).unwrap()
}

fn create_training_file(directory: &Path) -> Vec<u8> {
    let recipe = parse_recipe("inputs='files';max-epochs=1;epoch-size=8;batch-size=4;no-filters=true");
    let data = Dataset::from_bytes("sample", encode_sample(Format::Binpack, None)).unwrap();
    let directory = RunFolder::at(&directory.join("run"), None).unwrap();
    let plan = Plan::new(recipe, None, Some(data)).unwrap();
    let outcome = plan.run(&directory, &mut |topology, _| Ok(Box::new(Reference::new(topology)?)), &mut |_| {});
    outcome.unwrap();
    fs::read(directory.last_checkpoint()).unwrap()
}

fn seeds() -> Vec<Vec<u8>> {
    let directory = tempfile::tempdir().unwrap();
    let weights = |settings| create_weights_file(directory.path(), settings);
    vec![
        weights("inputs='files'"),
        extract_header(&weights("inputs='files';l2=2;l3=2;psqt-buckets=2")),
        extract_header(&weights("inputs='768';mirrored=true;output-buckets=2")),
        extract_header(&weights("arch='sfnnv16,features=PP_3Wide,l2=2,l3=2,stacks=2,psqt=1,score=400'")),
        extract_header(&create_training_file(directory.path())),
    ]
}
