//! The feature tables of packed batches, through their interpreter.

mod cases;

use nnue_features::{Color, CustomFeatureSets, Factors, FeatureSet, IndexTables, Position};
use nnue_format::headerless::{self, Inputs, LayoutPreset};
use nnue_model::Model;
use nnue_quant::WeightRange;
use nnue_sparse_kernels::{Backend, Batch, Buffer, Cpu, Error, Precision, Reference};

#[test]
fn interpreted_tables_equal_the_blocks_and_the_stack_keys() {
    let positions = cases::list_positions();
    for model in cases::list_models() {
        let topology = model.topology(Precision::QUANTISED);
        cases::assert_unpacks_like_the_blocks(&model, &positions, |packed| packed.unpack(&topology).unwrap());
    }
}

/// Claims tables that do not describe its rows.
struct SideToMove;

impl FeatureSet for SideToMove {
    fn dimensions(&self) -> usize {
        2
    }

    fn max_active(&self) -> usize {
        1
    }

    fn write_active(&self, position: &Position, _: Color, out: &mut [u32]) -> usize {
        out[0] = position.side_to_move() as u32;
        1
    }

    fn index_tables(&self) -> Option<IndexTables> {
        Some(IndexTables::Clock(vec![0, 1]))
    }
}

#[test]
fn a_model_with_a_custom_set_has_no_tables() {
    let mut architecture = headerless::Architecture::simple(8);
    architecture.inputs.push(Inputs::Custom { name: "side".to_owned(), rows: 2 });
    let sets = CustomFeatureSets::default().with("side", SideToMove);
    let model =
        Model::headerless(architecture.with_layout(LayoutPreset::SingleLayer), Factors::Off, sets, WeightRange::Usual)
            .unwrap();
    assert!(model.build_feature_tables().is_none());
}

#[test]
fn packed_batches_are_rejected_by_host_backends_and_by_other_topologies() {
    let [small, large] = ["sfnnv5,l1=8", "sfnnv16,l1=8"].map(crate::build_model);
    let (mut batch, topology) = (Batch::default(), small.topology(Precision::QUANTISED));
    batch.reset(large.build_feature_tables());
    large.batcher().push(&mut batch, &Position::START, 0.0, 0.5);
    assert!(matches!(batch.unpack(&topology), Err(Error::OutOfRange { name: "feature", .. })));

    let backends: [Box<dyn Backend>; 2] =
        [Box::new(Cpu::new(topology.clone(), 1).unwrap()), Box::new(Reference::new(topology).unwrap())];
    for mut backend in backends {
        assert!(!backend.accepts_packed_batches());
        assert!(matches!(backend.evaluate(&batch, Buffer::Weights), Err(Error::PackedBatch)));
    }

    batch.push(&[1], &[2], Default::default());
    assert!(matches!(batch.unpack(&large.topology(Precision::QUANTISED)), Err(Error::Length { .. })));
}
