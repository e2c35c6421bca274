//! The data position that a checkpoint holds, as JSON.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use nnue_data::{Compression, DataPosition, Dataset, Entry, Error, Format, Loader, LoaderOptions};

use crate::data::encode_sample;
use crate::{CheckResult, Target};

/// A loader resumes from the position or rejects it.
pub const DATA_POSITION: Target = Target { name: "data_position", check, seeds, words: "" };

/// Each kind of file finds its chunks in its own way. Their sizes tell them apart.
static DATASETS: LazyLock<[Dataset; 4]> = LazyLock::new(|| {
    [
        ("a.binpack", Format::Binpack, None),
        ("a.bf", Format::Bullet, None),
        ("a.vf", Format::Viri, None),
        ("a.vf.zst", Format::Viri, Some(Compression::Zstd)),
    ]
    .map(|(name, format, compression)| {
        Dataset::from_bytes(name, encode_sample(format, compression).repeat(400)).unwrap()
    })
});

fn resume(dataset: &Dataset, position: Option<&DataPosition>) -> Result<DataPosition, Error> {
    let options = LoaderOptions { batch_size: 4, threads: NonZeroUsize::MIN, ..LoaderOptions::default() };
    let mut loader = Loader::start(dataset, &options, position, |_: &[Entry], (): &mut ()| {})?;
    loader.next_batch()?;
    Ok(loader.position())
}

fn check(input: &[u8]) -> CheckResult {
    let position: DataPosition = serde_json::from_slice(input)?;
    let result = DATASETS
        .iter()
        .map(|dataset| resume(dataset, Some(&position)))
        .reduce(|one, other| match one {
            Err(Error::DatasetMismatch { .. }) => other,
            _ => one,
        })
        .unwrap();
    assert!(!matches!(result, Err(Error::Stopped)), "a thread panicked");
    result?;
    Ok(())
}

fn seeds() -> Vec<Vec<u8>> {
    let seed = |dataset| serde_json::to_vec(&resume(dataset, None).unwrap()).unwrap();
    DATASETS.iter().map(seed).collect()
}
