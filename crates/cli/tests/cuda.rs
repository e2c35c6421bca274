//! `train` on a GPU. `cargo xtask cuda-test` runs this.

#[path = "../../model/tests/packed/cases.rs"]
mod packed_cases;
mod support;

use std::path::Path;

use assert_cmd::Command;
use nnue_features::Position;
use nnue_sparse_kernels::cuda::{Capacity, Cuda, Gpu};
use nnue_sparse_kernels::{Lambda, Loss, Precision};
use serde_json::Value;
use support::{FENS, get_stderr, get_stdout};

/// `NNUE_CLI` overrides the binary's path, since a bundle runs these tests on another machine.
fn nnue_cli() -> Command {
    std::env::var_os("NNUE_CLI").map_or_else(support::nnue_cli, Command::new)
}

/// A short run of a narrow net on the built-in sample, which `flags` may change.
fn train(out: &Path, flags: &str) -> Command {
    let default =
        "--l1 64 --batch-size 512 --epoch-size 3072 --max-epochs 3 --validation-size 512 --seed 1 --threads 1";
    let mut command = nnue_cli();
    command.arg("train").arg("--out").arg(out);
    let changed = |flag: &&[&str]| flags.split(' ').any(|word| word == flag[0]);
    let default: Vec<&str> = default.split(' ').collect();
    command.args(default.chunks(2).filter(|flag| !changed(flag)).flatten()).args(flags.split(' '));
    command
}

/// The training and the validation loss of each epoch.
fn read_losses(run: &Path) -> Vec<[f64; 2]> {
    let metrics = std::fs::read_to_string(run.join("metrics.jsonl")).unwrap();
    let epochs = metrics.lines().map(|line| line.parse::<Value>().unwrap());
    epochs.map(|epoch| ["train_loss", "val_loss"].map(|key| epoch[key].as_f64().unwrap())).collect()
}

fn assert_same_losses(run: &Path, expected: &Path) {
    let (actual, expected) = (read_losses(run), read_losses(expected));
    let mut pairs = actual.as_flattened().iter().zip(expected.as_flattened());
    let close = pairs.all(|(actual, expected)| (actual / expected - 1.0).abs() <= 0.01);
    assert!(close && actual.len() == expected.len(), "{actual:?}, expected {expected:?}");
}

fn evaluate_fens(run: &Path) -> Vec<f64> {
    let nets = ["last.nnue", "last.bin"].map(|name| run.join(name));
    let net = nets.into_iter().find(|net| net.exists());
    let table = get_stdout(
        nnue_cli().arg("eval").arg(net.unwrap()).arg("--config").arg(run.join("config.toml")).write_stdin(FENS),
    );
    let value = |row: &str| row.rsplit('\t').next().unwrap().parse().unwrap();
    table.lines().skip(1).map(value).collect()
}

#[test]
fn training_matches_the_cpu_and_exports_a_similar_net() {
    for flags in [
        "--arch sfnnv5",
        "--arch sfnnv16",
        "--inputs 768 --output-buckets 8",
        "--inputs 768 --mirrored --l2 16 --l3 32 --psqt-buckets 2",
        // Without PSQT, a barely trained net outputs only noise, on which two CPU runs do not agree either.
        "--arch sfnnv1 --psqt-buckets 1 --no-qat --max-epochs 2",
    ] {
        let directory = tempfile::tempdir().unwrap();
        let [gpu, cpu] = ["gpu", "cpu"].map(|name| directory.path().join(name));
        let log = get_stderr(&mut train(&gpu, flags), 0);
        assert!(log.contains("CUDA device 0"), "{log}");
        let log = get_stderr(train(&cpu, flags).args(["--device", "cpu"]), 0);
        assert!(!log.contains("CUDA"), "{log}");

        assert_same_losses(&gpu, &cpu);
        let losses = read_losses(&gpu);
        assert!(losses[losses.len() - 1][1] < losses[0][1], "{flags}: {losses:?}");
        let (actual, expected) = (evaluate_fens(&gpu), evaluate_fens(&cpu));
        let distance: f64 = actual.iter().zip(&expected).map(|(a, b)| (a - b).abs()).sum();
        let size: f64 = expected.iter().map(|value| value.abs()).sum();
        assert!(actual.len() == 1000 && distance < 0.05 * size, "{flags}: {distance} of {size}");
    }
}

fn assert_gpu_features_equal_the_blocks(positions: &[Position]) {
    let gpu = Gpu::open(0).unwrap();
    for model in packed_cases::list_models() {
        let mut backend = Cuda::new(&gpu, model.topology(Precision::QUANTISED), Capacity::default()).unwrap();
        packed_cases::assert_unpacks_like_the_blocks(&model, positions, |packed| {
            backend.unpack(packed, &Loss::default(), Lambda::Uniform(1.0)).unwrap().0
        });
    }
}

#[test]
fn gpu_features_equal_the_blocks() {
    let mut positions = packed_cases::list_positions();
    positions.extend(FENS.lines().map(|fen| fen.parse::<Position>().unwrap()));
    assert_gpu_features_equal_the_blocks(&positions);
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn gpu_features_equal_the_blocks_on_the_training_vectors() {
    let path = Path::new(&std::env::var_os("NNUE_CONFORMANCE_DIR").unwrap()).join("vectors/training/features/fens.txt");
    let fens = std::fs::read_to_string(path).unwrap();
    assert_gpu_features_equal_the_blocks(&fens.lines().map(|fen| fen.parse().unwrap()).collect::<Vec<_>>());
}

/// Without validation data, the starting loss is that of a packed training batch.
#[test]
fn a_fine_tune_with_a_teacher_starts_with_the_loss_of_the_cpu() {
    let directory = tempfile::tempdir().unwrap();
    let flags = "--arch sfnnv5 --l1 16 --epoch-size 512 --max-epochs 1 --validation-size 0";
    get_stderr(&mut train(&directory.path().join("base"), &format!("{flags} --device cpu")), 0);
    let [net, data] = ["base/last.nnue", "sample.binpack"].map(|name| directory.path().join(name));
    std::fs::write(&data, include_bytes!("../assets/sample.binpack")).unwrap();
    let [actual, expected] = ["cuda", "cpu"].map(|device| {
        let mut command = train(&directory.path().join(device), &format!("{flags} --device {device}"));
        let log = get_stderr(command.arg(&data).arg("--resume-from-model").arg(&net).arg("--teacher").arg(&net), 0);
        log.lines().find(|line| line.contains("Starting loss")).unwrap_or_else(|| panic!("{log}")).to_owned()
    });
    assert!(actual == expected && actual.ends_with("on the first training batch"), "{actual}, expected {expected}");
}

#[test]
fn a_checkpoint_resumes_on_the_other_backend() {
    let directory = tempfile::tempdir().unwrap();
    let (uninterrupted, save_flags) = (directory.path().join("uninterrupted"), "--network-save-period 1");
    train(&uninterrupted, &format!("{save_flags} --device cpu")).assert().success();
    for [first, second] in [["cpu", "cuda"], ["cuda:0", "cpu"]] {
        let run = directory.path().join(second);
        train(&run, &format!("{save_flags} --device {first}")).assert().success();
        train(&run, &format!("{save_flags} --device {second}"))
            .arg("--resume-from-checkpoint")
            .arg(run.join("checkpoints/stage-0-epoch-0000.safetensors"))
            .assert()
            .success();
        assert_same_losses(&run, &uninterrupted);
    }
}

/// Two stages, of which the first is stopped and resumed.
fn assert_ranks_match_single_gpu(launch: impl Fn(Command) -> Command) {
    let directory = tempfile::tempdir().unwrap();
    let [one, two, recipe] = ["one", "two", "r.toml"].map(|name| directory.path().join(name));
    std::fs::write(&recipe, "[[stage]]\n[[stage]]\n").unwrap();
    let command = |out: &Path, flags: &str| {
        let mut command = train(out, &format!("--l1 16 --epoch-size 1536 {flags}"));
        command.current_dir(directory.path()).args(["--config", "r.toml"]);
        command
    };
    get_stderr(&mut command(&one, "--max-epochs 2"), 0);
    let log = get_stderr(&mut launch(command(&two, "--max-epochs 2 --max-time 00:00:00:00")), 3);
    assert!(log.contains("kernels; the first of 2 ranks"), "{log}");
    get_stderr(&mut launch(command(&two, "--max-epochs 2 --resume")), 0);
    assert_same_losses(&two, &one);
}

fn on_two_gpus(mut command: Command) -> Command {
    command.args(["--gpus", "0,1"]);
    command
}

#[test]
fn emulator_gpus_match_a_single_gpu() {
    assert_ranks_match_single_gpu(on_two_gpus);
}

#[cfg(feature = "mpi")]
#[test]
fn emulator_gpus_under_mpirun_match_a_single_gpu() {
    use support::mpirun::mpirun;
    assert_ranks_match_single_gpu(|command| mpirun(&[&command, &command]));

    let directory = tempfile::tempdir().unwrap();
    for (flags, code, expected) in
        [("--device cuda:1", 1, "each rank needs its own"), ("--gpus 1", 2, "this host runs 2 of the ranks")]
    {
        let mut command = train(directory.path(), flags);
        command.current_dir(&directory);
        let error = get_stderr(&mut mpirun(&[&command, &command]), code);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn emulator_gpus_all_exit_on_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let long =
        |flags: &str| on_two_gpus(train(&directory.path().join(flags), &format!("--l1 16 --epoch-size 1e5 {flags}")));
    let error = get_stderr(&mut long("--lr 1 --ft-weight-decay 1e38"), 1);
    assert_eq!(error.matches("diverged in step").count(), 1, "{error}");
    // The other rank is left waiting in NCCL.
    let error = get_stderr(long("--seed 1").env("EMULATOR_NCCL_CALLS", "20"), 1);
    assert!(error.contains("rank 1: NCCL failed to"), "{error}");
    // As after a network failure, which no call returns.
    let error = get_stderr(long("--seed 2 --max-epochs 1").env("EMULATOR_NCCL_POLLS", "100"), 1);
    assert!(error.contains("rank 1: NCCL failed to exchange data"), "{error}");
}

/// The stderr of a run that must exit with `code`, on the emulator with these `EMULATOR_` settings.
fn run_emulated(settings: &[(&str, &str)], flags: &str, code: i32) -> String {
    let directory = tempfile::tempdir().unwrap();
    let epoch_size = if flags.contains("--epoch-size") { "" } else { "--epoch-size 512 " };
    let mut command = train(directory.path(), &format!("--max-epochs 1 {epoch_size}{flags}"));
    command.envs(settings.iter().map(|(name, value)| (format!("EMULATOR_{name}"), value)));
    let message = get_stderr(&mut command, code);
    assert_eq!(directory.path().join("last.nnue").exists(), code == 0);
    message
}

#[test]
fn emulator_devices_are_selected_by_the_flags() {
    for (devices, flags, code, expected) in [
        ("0", "--device auto", 0, "sees no GPU, so training runs on the CPU"),
        ("0", "--device cuda", 1, "there is no CUDA device 0: the driver sees 0"),
        ("2", "--device cuda:1", 0, "CUDA device 1"),
        ("2", "--gpus 1,", 0, "CUDA device 1"),
        ("2", "--device cuda:2", 1, "there is no CUDA device 2: the driver sees 2"),
        ("0", "--gpus 0,1", 1, "there is no CUDA device 0: the driver sees 0"),
        ("0", "--gpus 0,1 --device cpu", 0, "--gpus has no effect"),
        ("1", "--cuda-launch min-run=7", 0, ",min-run=7\n"),
        ("1", "--cuda-launch tile=7", 2, "`tile=7` is not NAME=COUNT"),
        ("3", "--gpus 2,0", 0, "CUDA device 2"),
        ("2", "--gpus 0,2", 1, "rank 1: cannot train on a GPU"),
        ("2", "--gpus 1,1", 2, "names GPU 1 twice"),
        ("2", "--device cuda:0 --gpus 0,1", 2, "name different GPUs"),
        ("2", "--device cuda:0 --gpus 1", 2, "name different GPUs"),
    ] {
        let message = run_emulated(&[("DEVICES", devices)], flags, code);
        assert!(message.contains(expected), "{flags}: {message}");
    }
}

#[test]
fn emulator_errors_stop_the_run_with_their_cause() {
    for (setting, expected) in [
        (("DRIVER", "11080"), "the NVIDIA driver supports CUDA 11.8, but"),
        (
            ("FAILURE", "cuInit=803"),
            "error 803 of the emulator (code 803); the driver's library and its kernel module differ",
        ),
        (("FAILURE", "cuDevicePrimaryCtxRetain=46"), "(code 46); another process holds the GPU"),
        (("FAILURE", "cuModuleLoadDataEx=221"), "(code 221); this GPU needs the driver's PTX compiler"),
        // A code that CUDA 11 does not have.
        (("FAILURE", "cuInit=914"), "error 914 of the emulator (code 914)"),
        (("MEMORY_MB", "20"), "MB of GPU memory are needed, but 20 MB are free"),
        (("BROKEN", "sum_tile_runs_integer"), "gradient of ft.0.weight: relative error"),
        (("BROKEN", "first_forward_integer"), "loss: relative error"),
        (("BROKEN", "compute_features"), "the slots of packed positions differ"),
    ] {
        let message = run_emulated(&[setting], "--device auto", 1);
        assert!(message.contains(expected), "{setting:?}: {message}");
    }
}

#[test]
fn emulator_without_a_usable_gpu_trains_on_the_cpu_and_reports_the_cause() {
    let emulator = std::path::PathBuf::from(std::env::var_os("LD_LIBRARY_PATH").unwrap());
    for (libraries, architecture, cause) in [
        (emulator.join("missing"), "90", "no NVIDIA driver is installed (libcuda.so.1"),
        (emulator.join("stub"), "90", "libcuda.so.1 is NVIDIA's stub library"),
        (emulator.clone(), "61", "has compute capability 6.1, but 7.5"),
    ] {
        for (device, code, expected) in
            [("auto", 0, "training runs on the CPU, because"), ("cuda", 1, "cannot train on a GPU")]
        {
            let directory = tempfile::tempdir().unwrap();
            let mut command = train(directory.path(), &format!("--max-epochs 1 --device {device}"));
            command.env("LD_LIBRARY_PATH", &libraries).env("EMULATOR_ARCHITECTURE", architecture);
            let message = get_stderr(&mut command, code);
            assert!(message.contains(cause) && message.contains(expected), "{message}");
            assert_eq!(directory.path().join("last.nnue").exists(), code == 0);
        }
    }
}

#[test]
fn emulator_devices_load_a_cubin_with_any_driver_of_its_major_version_or_else_ptx() {
    for architecture in ["80", "89", "103", "121", "130"] {
        let message = run_emulated(&[("ARCHITECTURE", architecture), ("DRIVER", "13000")], "--device cuda", 0);
        assert!(message.contains("integer kernels"), "{message}");
    }
}

#[test]
fn emulator_allocations_decide_whether_memory_suffices() {
    run_emulated(&[("REPORTED_FREE_MB", "1")], "--device cuda", 0);
}

#[test]
fn emulator_features_come_from_the_host_on_request() {
    run_emulated(&[("BROKEN", "compute_features")], "--device cuda --host-features", 0);
}

#[test]
fn emulator_steps_run_as_graphs() {
    let message =
        run_emulated(&[("FAILURE", "cuGraphLaunch=700")], "--device cuda --batch-size 64 --epoch-size 1024", 1);
    assert!(message.contains("failed to launch a graph"), "{message}");
}

#[test]
fn bench_times_every_phase_on_the_gpu() {
    let flags = "bench 768x64 --device cuda --batch-size 256 --seconds 0 --json";
    let report: Value = get_stdout(nnue_cli().args(flags.split(' '))).parse().unwrap();
    let row = &report["rows"][0];
    assert!(report["device"].as_str().unwrap().starts_with("CUDA device 0"));
    assert!(row["positions_per_second"].as_f64().unwrap() > 0.0);
    assert_eq!(row["phase_milliseconds"].as_object().unwrap().len(), 5);
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR and Stockfish 15.1"]
fn real_data_tracks_the_cpu_and_gives_a_net_that_stockfish_agrees_with() {
    let data = Path::new(&std::env::var_os("NNUE_CONFORMANCE_DIR").unwrap()).join("data/small.binpack");
    let directory = tempfile::tempdir().unwrap();
    let [gpu, cpu] = ["cuda", "cpu"].map(|device| {
        let run = directory.path().join(device);
        let flags = format!("--arch sfnnv5 --l1 1024 --epoch-size 2048 --max-epochs 2 --device {device}");
        train(&run, &flags).arg(&data).assert().success();
        run
    });
    assert_same_losses(&gpu, &cpu);
    nnue_cli().arg("check").arg(gpu.join("last.nnue")).args(["--engine", "/usr/games/stockfish"]).assert().success();
}
