//! The CUDA backend and sparse layer against their references. `cargo xtask cuda-test` runs this.

mod deferral;
mod launches;
mod packed;
#[path = "../support/mod.rs"]
mod support;

use std::sync::LazyLock;

use nnue_ranks::Ranks;
use nnue_sparse_kernels::cuda::*;
use nnue_sparse_kernels::*;
use support::linear::{Case, assert_close};
use support::{
    agreement, create_banded_table, create_concat_topology, create_engine_topology, create_i8_table,
    create_plain_topology, create_squared_topology,
};

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(0).unwrap_or_else(|error| panic!("{error}")));

/// Starts with zero capacity, so the first batch fits exactly and an overrun hits a guard.
fn create_backend(topology: Topology) -> Box<dyn Backend> {
    Box::new(Cuda::new(&GPU, topology, Capacity::default()).unwrap())
}

fn with_weights<B: Backend>(mut backend: B) -> B {
    let weights = support::create_weights(backend.topology(), 1);
    support::load_weights(&mut backend, &Optimizer::default(), &weights);
    backend
}

fn create_backend_pair(topology: &Topology) -> (Cuda, Cpu) {
    let gpu = Cuda::new(&GPU, topology.clone(), Capacity::default()).unwrap();
    (with_weights(gpu), with_weights(Cpu::new(topology.clone(), 1).unwrap()))
}

#[test]
fn tensors_round_trip() {
    agreement::tensors_round_trip(&create_backend);
}

#[test]
fn outputs_agree() {
    agreement::outputs_agree(&create_backend);
}

#[test]
fn gradients_agree() {
    agreement::gradients_agree(&create_backend);
}

#[test]
fn heads_agree() {
    support::heads::heads_agree(&create_backend);
}

#[test]
fn many_stacks_agree() {
    support::heads::many_stacks_agree(&create_backend);
}

#[test]
fn penalties_agree() {
    agreement::penalties_agree(&create_backend);
}

#[test]
fn gradients_agree_at_real_widths() {
    agreement::gradients_agree_at_real_widths(&create_backend);
}

#[test]
fn saved_weights_stay_within_limits() {
    agreement::saved_weights_stay_within_limits(&create_backend);
}

#[test]
fn updates_agree() {
    agreement::updates_agree(&create_backend);
}

#[test]
fn invalid_arguments_are_rejected() {
    agreement::invalid_arguments_are_rejected(&create_backend);
}

#[test]
fn grouped_updates_agree() {
    support::parameter_groups::updates_agree(&create_backend);
}

#[test]
fn first_step_follows_each_group() {
    support::parameter_groups::first_step_follows_each_group(&create_backend);
}

#[test]
fn limits_bind_the_sums() {
    support::parameter_groups::limits_bind_the_sums(&create_backend);
}

#[test]
fn many_factorized_stacks_agree() {
    support::parameter_groups::many_factorized_stacks_agree(&create_backend);
}

#[test]
fn precision_changes_keep_the_state() {
    support::parameter_groups::precision_changes_keep_the_state(&create_backend);
}

#[test]
fn invalid_selectors_are_rejected() {
    support::parameter_groups::invalid_selectors_are_rejected(&create_backend);
}

/// Shapes for which the kernels or the host code take a different path.
fn create_edge_case_topologies() -> Vec<(&'static str, Topology)> {
    let modify = |mut topology: Topology, change: fn(&mut Topology)| {
        change(&mut topology);
        topology
    };
    let pieces = || vec![create_banded_table(2, 40)];
    vec![
        (
            "inputs above 127",
            modify(create_plain_topology(pieces(), 70, &[16]), |net| {
                (net.transformer.max, net.transformer.scale) = (255, 255.0)
            }),
        ),
        (
            "inputs above 255",
            modify(create_concat_topology(pieces(), 64), |net| net.transformer.pooling = Pooling::Product { shift: 7 }),
        ),
        (
            "unclipped first layer",
            modify(create_squared_topology(pieces(), 64), |net| net.stack.hidden[0].dense.limits = None),
        ),
        ("wrapping accumulators", modify(create_squared_topology(pieces(), 64), |net| net.transformer.scale = 90000.0)),
        (
            "256 stacks",
            modify(create_squared_topology(pieces(), 2), |net| {
                (net.stack.buckets, net.transformer.psqt_buckets) = (256, 256)
            }),
        ),
        (
            "8 bits after 16",
            create_concat_topology(vec![create_i8_table(9), create_banded_table(2, 40), create_i8_table(30)], 130),
        ),
        (
            "squares above 16 bits",
            modify(create_engine_topology(pieces(), 70, Pooling::Square { shift: 0 }, &[]), |net| {
                (net.transformer.max, net.transformer.scale) = (1023, 1023.0);
                (net.stack.output.weight_scale, net.stack.output_divisor) = (640.0, 3.0);
                net.stack.output.bias_scale = 1023.0 * 1023.0 * 640.0 / 3.0;
                net.output_scale = 8e6;
            }),
        ),
        (
            "scales that are no whole numbers",
            modify(create_concat_topology(pieces(), 64), |net| {
                (net.output_scale, net.stack.output.bias_scale) = (9600.5, 8192.0)
            }),
        ),
        ("three wide layers", create_plain_topology(pieces(), 40, &[97, 65, 3])),
    ]
}

#[test]
fn edge_case_shapes_agree() {
    for (name, topology) in create_edge_case_topologies() {
        let batch = support::create_batch(&topology, 150, 24, 5);
        let actual = with_weights(Cuda::new(&GPU, topology.clone(), Capacity::default()).unwrap())
            .evaluate(&batch, Buffer::Weights);
        let expected = with_weights(Reference::new(topology.clone()).unwrap()).evaluate(&batch, Buffer::Weights);
        assert_eq!(actual.unwrap(), expected.unwrap(), "{name}");
        agreement::gradients_agree_on(&create_backend, name, &topology, 150);
    }
}

/// More than one chunk of the sort on any GPU, and more than one block per weight.
#[test]
fn large_gradients_agree_on_the_largest_batch_in_use() {
    let topology = create_concat_topology(vec![create_i8_table(700), create_banded_table(2, 40)], 32);
    agreement::gradients_agree_on(&create_backend, "concat", &topology, 131072 + 77);
}

#[test]
fn large_tables_agree() {
    let tables = vec![create_i8_table(59808), create_i8_table(4560), create_banded_table(32, 704)];
    agreement::gradients_agree_on(&create_backend, "Stockfish 19's rows", &create_concat_topology(tables, 256), 1500);
}

/// Steps are queued without waiting, on batches that are dropped immediately and sometimes exceed the capacity,
/// with evaluations of another buffer in between.
#[test]
fn a_run_matches_the_cpu() {
    let topology = create_concat_topology(vec![create_i8_table(101), create_banded_table(4, 50)], 64);
    let (mut gpu, mut cpu) = create_backend_pair(&topology);
    let run = |backend: &mut dyn Backend| {
        let (mut progress, mut reports) = (Progress::default(), Vec::new());
        for step in 0..40 {
            let batch = support::create_batch(&topology, 100 + 7 * (step % 5) + step / 16 * 40, 24, step as u64 % 4);
            let update = Optimizer::default().advance(&mut progress, 0.002);
            backend.train(&batch, &Step { loss: &Loss::default(), lambda: Lambda::Uniform(1.0), update }).unwrap();
            match step % 11 {
                7 | 8 => reports.extend(backend.reports(Wait::No).unwrap()),
                10 => drop(backend.evaluate(&batch, Buffer::Averaged).unwrap()),
                _ => {}
            }
        }
        reports.extend(backend.reports(Wait::ForAll).unwrap());
        reports
    };
    // Runs on a different thread from the one that created the backend.
    let actual = std::thread::scope(|scope| scope.spawn(|| run(&mut gpu)).join().unwrap());
    let expected = run(&mut cpu);
    assert_eq!(actual.len(), 40);
    assert!(actual[39].loss < 0.8 * actual[3].loss);
    for (step, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual.loss / expected.loss - 1.0).abs() <= 0.02, "step {step}: {actual:?}, {expected:?}");
    }

    // The quantized weights that the update wrote match its float weights.
    let batch = support::create_batch(&topology, 100, 24, 9);
    for buffer in [Buffer::Weights, Buffer::Averaged] {
        support::load_weights(&mut cpu, &Optimizer::default(), &support::read_buffer(&mut gpu, buffer));
        assert_eq!(gpu.evaluate(&batch, buffer).unwrap(), cpu.evaluate(&batch, buffer).unwrap());
    }
}

fn create_distributed_backend(topology: Topology, ranks: Option<&Ranks>) -> Box<dyn Backend> {
    let Some(ranks) = ranks else {
        return create_backend(topology);
    };
    let backend = Cuda::new(&Gpu::open(ranks.rank()).unwrap(), topology, Capacity::default());
    Box::new(backend.unwrap().with_process_group(ranks).unwrap())
}

/// One rank per GPU, even if there is only one.
#[test]
fn nccl_ranks_match_a_single_backend() {
    let count = Gpu::count().unwrap();
    println!("{count} ranks");
    support::ranks::steps_agree(count, &create_distributed_backend);
}

#[test]
fn nccl_ranks_reject_access_to_stale_shards() {
    let topology = create_squared_topology(vec![create_banded_table(2, 10)], 32);
    Ranks::on_threads(Gpu::count().unwrap(), |ranks| {
        let mut backend = create_distributed_backend(topology.clone(), Some(&ranks));
        let batch = support::create_batch(&topology, 8, 4, 1);
        let step = Step {
            loss: &Loss::default(),
            lambda: Lambda::Uniform(1.0),
            update: Optimizer::default().advance(&mut Progress::default(), 0.01),
        };
        backend.train(&batch, &step).unwrap();
        let mut table = vec![0.0; topology.len(Tensor::Table(0))];
        let errors = [
            backend.read(Buffer::Weights, Tensor::Table(0), &mut table).err(),
            backend.write(Buffer::Weights, Tensor::Table(0), &table).err(),
            backend.evaluate(&batch, Buffer::Averaged).err(),
        ];
        assert!(errors.iter().all(|error| matches!(error, Some(Error::Sharded))));
    });
}

#[test]
fn the_comparison_at_start_up_passes() {
    let heads = support::heads::create_head_topologies(64, 16, 32);
    for (name, topology) in [support::create_small_topologies(), create_edge_case_topologies(), heads].concat() {
        for precision in [Precision::QUANTISED, Precision::FLOAT] {
            let topology = Topology { precision, ..topology.clone() };
            GPU.compare_with_cpu(&topology).unwrap_or_else(|error| panic!("{name}: {error}"));
        }
    }
}

#[test]
fn out_of_memory_error_reports_the_required_bytes() {
    let topology = create_squared_topology(vec![create_i8_table(1 << 24)], 4096);
    let floats = topology.parameter_count();
    let Err(Error::Cuda(CudaError::Memory { needed, free })) = Cuda::new(&GPU, topology, Capacity::default()) else {
        panic!("no GPU has that much memory");
    };
    // Three float buffers, the gradient, and one byte per quantized weight.
    assert!(free < needed && (17 * floats..18 * floats).contains(&needed));
}

#[test]
fn missing_device_error_names_the_ordinal() {
    let message = Gpu::open(99).err().unwrap().to_string();
    assert!(message.starts_with("there is no CUDA device 99"), "{message}");
}

#[test]
fn the_sparse_layer_matches_dense_products() {
    for (inputs, outputs, batch, active) in
        [(1, 1, 1, 1), (50, 7, 0, 3), (37, 33, 45, 0), (199, 264, 70, 48), (90, 1027, 33, 5), (64, 4, 700, 9)]
    {
        let mut case = Case::new(inputs, outputs, batch, active, 3);
        case.perspectives[1].d_output.iter_mut().take(outputs + 2).for_each(|d| *d = 0.0);
        let layer = CudaLinear::new(&GPU, inputs, outputs);
        let floats = |values: &[f32]| DeviceFloats::new(&GPU, values).unwrap();
        let create_nan_buffer = |len| floats(&vec![f32::NAN; len]);
        let [white, black] = case.perspectives.each_ref().map(|side| layer.upload(side.input()).unwrap());

        let [mut stm_output, mut nstm_output] = [batch * outputs; 2].map(create_nan_buffer);
        layer
            .forward(
                &floats(&case.weight),
                &floats(&case.bias),
                [(&white, &mut stm_output), (&black, &mut nstm_output)],
            )
            .unwrap();
        assert_close(&stm_output.to_vec().unwrap(), &case.dense_forward(0));
        assert_close(&nstm_output.to_vec().unwrap(), &case.dense_forward(1));

        stm_output.write(&case.perspectives[0].d_output).unwrap();
        nstm_output.write(&case.perspectives[1].d_output).unwrap();
        let [mut d_weight, mut d_bias] = [inputs * outputs, outputs].map(create_nan_buffer);
        layer.backward([(&white, &stm_output), (&black, &nstm_output)], &mut d_weight, &mut d_bias).unwrap();
        for (actual, expected) in [d_weight, d_bias].iter().zip(case.dense_backward(2)) {
            assert_close(&actual.to_vec().unwrap(), &expected);
        }
    }
}

#[test]
fn the_sparse_layer_rejects_invalid_arguments() {
    let input = SparseInput { indices: &[0, 3], values: &[1.0; 2], width: 2 };
    let layer = CudaLinear::new(&GPU, 3, 2);
    assert!(matches!(layer.upload(input), Err(Error::SparseIndex { actual: 3, .. })));

    let get_error_message = |input: &DeviceInput, output| {
        let [weight, bias, mut output] = [6, 2, output].map(|len| DeviceFloats::zeros(&GPU, len).unwrap());
        layer.forward(&weight, &bias, [(input, &mut output)]).unwrap_err().to_string()
    };
    let oversized_input = CudaLinear::new(&GPU, 4, 2).upload(input).unwrap();
    assert_eq!(get_error_message(&oversized_input, 2), "the sparse vector has 4 values, expected 3");
    let valid_input = layer.upload(SparseInput { indices: &[0, 2], ..input }).unwrap();
    assert_eq!(get_error_message(&valid_input, 3), "the output has 3 values, expected 2");
}
