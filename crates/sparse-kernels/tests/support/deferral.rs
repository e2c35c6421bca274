//! Long runs on small batches, in which most rows of the tables are updated late.

use std::ops::Range;

use nnue_sparse_kernels::*;

use super::parameter_groups::create_mixed_groups;
use super::{
    create_banded_table, create_batch, create_hierarchical_table, create_i8_table, create_plain_topology,
    create_stack_factors,
};

pub const STEP_COUNT: u64 = 1000;

/// Tables with each kind of clipping. Batches use some of their rows in most steps, and others rarely or never.
pub fn create_topology() -> Topology {
    let clipped = Table { limits: Some(Limits { min: -12.0, max: 12.0 }), ..create_banded_table(12, 20) };
    let summed = Table { limits: Some(Limits { min: -20.0, max: 20.0 }), ..create_hierarchical_table(200) };
    let mut topology = create_plain_topology(vec![summed, create_i8_table(45), clipped], 8, &[4]);
    topology.stack.factors = create_stack_factors(1);
    topology
}

/// Every rule, with weight decay. None depends on the last bits of the gradient's norm.
pub fn create_optimizers() -> Vec<Optimizer> {
    let with = |method, groups| Optimizer { method, groups, max_gradient_norm: None, table_clipping_interval: 300 };
    let decay = || ParameterGroups::from_iter([(ParameterSelector::Tables, ParameterGroup::from_weight_decay(0.1))]);
    let create_ranger =
        |pnm_momentum| Method::RangerLite { pnm_momentum, lookahead: Lookahead::default(), stable_weight_decay: false };
    // Both moments reach the threshold below which they become zero.
    let fast_decay = AdamW { beta1: 0.3, beta2: 0.5, ..AdamW::default() };
    vec![
        with(Method::AdamW(AdamW::default()), decay()),
        with(Method::AdamW(fast_decay), create_mixed_groups()),
        with(create_ranger(Some(1.0)), create_mixed_groups()),
        with(create_ranger(None), decay()),
        with(Method::Ranger21, ParameterGroups::default()),
        with(Method::ScheduleFree { warmup_steps: 20 }, create_mixed_groups()),
    ]
}

/// Takes the `steps` of a run whose rate starts at zero, rises and falls. Positions have the loss weight
/// `position_weight`.
pub fn run_steps(
    backend: &mut dyn Backend,
    optimizer: &Optimizer,
    progress: &mut Progress,
    steps: Range<u64>,
    position_weight: f32,
) {
    let variant = LossVariant { score: WinModel { offset: 270.0, scaling: 380.0 }, weight: position_weight };
    let loss = Loss { variants: [variant; 3].into(), ..Loss::default() };
    for step in steps {
        let batch = create_batch(backend.topology(), 2, 3, step);
        let update = optimizer.advance(progress, 0.004 * (step as f64 / 330.0).sin().abs());
        backend.train(&batch, &Step { loss: &loss, lambda: Lambda::Uniform(0.8), update }).unwrap();
    }
}
