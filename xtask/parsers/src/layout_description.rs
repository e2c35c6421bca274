//! The description beside a headerless net.

use nnue_format::Block;
use nnue_format::headerless::{Activation, Architecture, Inputs, KingBuckets, LayoutPreset};

use crate::{CheckResult, Rejection, Target};

/// An architecture that is read is valid, and round-trips through its layout description.
pub const LAYOUT_DESCRIPTION: Target = Target {
    name: "layout_description",
    check,
    seeds,
    words: "ReLU CReLU SqrReLU Pairwise then PSQT buckets i8 i32 f32 ft.1.weight >> -> MAP",
};

fn check(input: &[u8]) -> CheckResult {
    let architecture = Architecture::from_layout_description(&String::from_utf8_lossy(input))?
        .ok_or_else(|| Rejection("no layout description".to_owned()))?;
    architecture.validate().unwrap();
    let reparsed = Architecture::from_layout_description(&architecture.describe_layout().to_string());
    assert_eq!(reparsed.unwrap(), Some(architecture));
    Ok(())
}

fn seeds() -> Vec<Vec<u8>> {
    let mirrored = KingBuckets((0..32).map(|king| king / 8).collect());
    let custom = Inputs::Custom { name: "ranks".to_owned(), rows: 48 };
    let mut multi_layer = Architecture {
        inputs: vec![Inputs::Pieces(mirrored), Inputs::Block(Block::Pp3Wide), custom],
        activation: Activation::Pairwise,
        hidden: vec![16, 32],
        stacks: 8,
        psqt_buckets: 2,
        ..Architecture::simple(64)
    };
    multi_layer.scales.shift = 9;
    let simple = Architecture::simple(8).describe_layout().to_string();
    let multi_layer = multi_layer.with_layout(LayoutPreset::MultiLayer);
    let annotated = simple.replace("\n\n", "\r\nA user's note: trained for 40 epochs on 1e9 positions.\r\n");
    [simple, multi_layer.describe_layout().to_string(), annotated].map(String::into_bytes).to_vec()
}
