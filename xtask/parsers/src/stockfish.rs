//! Stockfish's nets.
//!
//! The smallest has 36,000 weights, among which a mutation would hardly ever find a header. So an input
//! is a file with its long runs of zeros run-length encoded.

use nnue_eval::{AccumulatorStack, Evaluator, Reference};
use nnue_format::{Encoding, NetFile, Network, WriteError};

use crate::support::{MAX_BYTES, get_test_positions, reject_too_large};
use crate::{CheckResult, Rejection, Target};

/// A net that is read evaluates like the reference, and round-trips through its bytes.
pub const STOCKFISH_NET: Target = Target {
    name: "stockfish_net",
    check,
    seeds,
    words: "COMPRESSED_LEB128 sfnnv1 sfnnv10 small HalfKP +PP_3Wide plain skip squared concat \
            ,activation=clipped:1 ,activation=pairwise:255:9 ,ft=1 ,hidden=1 ,hidden-max=1 \
            ,square-shift=1 ,fc0=1 ,fc1=1 ,fc2=1 ,score=1 ,output=1 ,stacks=1 ,psqt=1 ,divide=sum \
            sfnnv17 sfnnv20 K32Q2 +K32H3 ,keys=queen :pawnhalf :anyqueen ,table=0000 ,layout=stack-table",
};

/// Comes before the length of a run, in three bytes.
const ZERO_RUN_MARKER: &[u8] = b"\xF5\xF5";
const MIN_RUN_BYTES: usize = 24;

fn check(input: &[u8]) -> CheckResult {
    let file = NetFile::from_bytes(&expand_zero_runs(input)?, None)?;
    file.releases();
    let network = file.network;
    match network.to_bytes(file.encoding) {
        Err(WriteError::DescriptionTooLong { .. }) => {}
        bytes => {
            let decoded = Network::from_bytes(&bytes.unwrap()).unwrap();
            assert!(decoded.bias() == network.bias() && decoded.stacks() == network.stacks());
            assert!(decoded.tables() == network.tables());
            assert_eq!(decoded.description(), network.description());
        }
    }
    let (evaluator, reference) = (Evaluator::new(network.clone()), Reference::new(&network));
    for position in get_test_positions() {
        let fast = AccumulatorStack::new(&evaluator, &position).evaluate();
        assert_eq!(fast, reference.evaluate(&position));
    }
    Ok(())
}

fn expand_zero_runs(mut input: &[u8]) -> Result<Vec<u8>, Rejection> {
    let mut file = Vec::new();
    while let [first, rest @ ..] = input {
        if let Some([low, middle, high, rest @ ..]) = input.strip_prefix(ZERO_RUN_MARKER) {
            let len = u32::from_le_bytes([*low, *middle, *high, 0]) as usize;
            if (file.len() + len) as u64 > MAX_BYTES {
                return Err(reject_too_large());
            }
            file.extend_from_slice(&vec![0; len]);
            input = rest;
        } else {
            file.push(*first);
            input = rest;
        }
    }
    Ok(file)
}

fn compress_zero_runs(file: &[u8]) -> Vec<u8> {
    let encode_run = |run: &[u8]| match run.len() {
        ..MIN_RUN_BYTES => run.to_vec(),
        len => [ZERO_RUN_MARKER, &len.to_le_bytes()[..3]].concat(),
    };
    let runs = file.chunk_by(|&a, &b| a == 0 && b == 0);
    runs.flat_map(encode_run).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for notation in [
        "sfnnv1,l1=8,l2=2,l3=2,features=PP_3Wide",
        "sfnnv5,l1=8,l2=1,l3=2,stacks=1,psqt=0",
        "sfnnv4,l1=8,l2=1,l3=2,stacks=2,psqt=1,features=PP_3Wide,score=400,fc0=128",
        "sfnnv16,l1=8,l2=2,l3=2,stacks=2,psqt=2,features=PP_3Wide",
        "sfnnv16,l1=8,l2=2,l3=1,stacks=1,psqt=1,features=PP_3Wide+HalfKAv2_hm,hidden=64,fc2=32",
        "sfnnv17,l1=8,l2=2,l3=1,stacks=2,features=PP_3Wide_v19",
        "sfnnv18,l1=8,l2=2,l3=1,keys=pawnhalf,table=000000,features=K32Q2",
        "sfnnv20,l1=8,l2=2,l3=1,stacks=2,keys=piececount:manyoffi,table=01010203,features=K32H3",
        &format!("sfnnv20,l1=8,l2=2,l3=1,features=PP_3Wide,table={}", "bb".repeat(192)),
    ] {
        let mut network = Network::zeroed(notation.parse().unwrap()).unwrap();
        network.set_description("seed");
        network.bias_mut().fill(100);
        for table in network.tables_mut() {
            table.psqt_mut().iter_mut().take(2).for_each(|value| *value = -70_000);
        }
        for layer in network.stacks_mut().iter_mut().flatten() {
            layer.bias_mut().fill(3000);
            layer.row_mut(0).fill(7);
        }
        for encoding in [Encoding::Raw, Encoding::Leb128] {
            seeds.push(compress_zero_runs(&network.to_bytes(encoding).unwrap()));
        }
    }
    seeds
}
