//! `nnue-cli train`.

use std::fs;

use nnue_format::{Network, Preset, WeightsMut};
use nnue_model::Source;
use nnue_train::{Checkpoint, Stage, ValidationData};
use tempfile::tempdir;

use crate::support::training::{
    SAMPLE, assert_same_bytes, assert_same_weights, assert_training_matches_eval, create_command, read_metrics, train,
};
use crate::support::{get_stderr, get_stdout, save_net, synthetic_net};

#[test]
fn without_data_it_trains_on_the_sample_in_numbered_directories() {
    let directory = tempdir().unwrap();
    let quick = "train --arch small --max-epochs 1 --batch-size 64 --epoch-size 64 --validation-size 64";
    let report = get_stdout(&mut create_command(directory.path(), quick));
    assert!(report.contains("setoption name EvalFileSmall value "), "{report}");
    get_stdout(create_command(directory.path(), "train --config runs/001/config.toml").arg("--threads=1"));
    assert_same_bytes(directory.path(), "runs/001/last.nnue", "runs/002/last.nnue");
}

#[test]
fn the_loss_decreases_and_the_metrics_are_recorded() {
    let directory = tempdir().unwrap();
    let flags = "--out run --l1 32 --batch-size 256 --epoch-size 10300 --max-epochs 3 --lr 0.01 \
                 --gamma 0.5 --start-lambda 1 --end-lambda 0.88 --validation-split 0.1 --validation-size 4096";
    get_stdout(&mut train(directory.path(), flags));
    let lines = read_metrics(&directory.path().join("run"));
    let counts: Vec<_> = lines.iter().map(|m| (m.epoch, m.step, m.positions, m.lr)).collect();
    let expected = [(0, 40, 10240, 0.01), (1, 80, 20480, 0.005), (2, 120, 30720, 0.0025)];
    assert_eq!(counts, expected);
    assert!((lines[2].lambda - 0.881).abs() < 1e-9);
    assert!(lines[2].train_loss < lines[0].train_loss && lines[2].val_loss < lines[0].val_loss);
    assert_eq!(lines[0].val_data, Some(ValidationData::HeldOut));
    assert!(lines[0].positions_per_second > 0.0 && lines[0].data_wait_share < 1.0);
}

#[test]
fn training_matches_eval_for_every_architecture() {
    let presets = ["1", "2", "3", "4", "5", "9", "10", "16"].map(|n| format!("--arch sfnnv{n}"));
    let others = [
        "--features HalfKA --layer-stacks 3 --psqt-buckets 2 --l2 5 --l3 7",
        "--features PP_3Wide+HalfKP^ --weight-scale-l-out 64 --nnue2score 400 --ft-quantized-one 200",
    ];
    for architecture_flags in presets.iter().map(String::as_str).chain(others) {
        let directory = tempdir().unwrap();
        let flags = format!("--out . {architecture_flags} --l1 16 --lr 0.03 --max-epochs 1 --epoch-size 1280");
        get_stdout(&mut train(directory.path(), &flags));
        assert_training_matches_eval(directory.path());
    }
}

#[test]
fn validation_is_deterministic_and_does_not_affect_training() {
    let directory = tempdir().unwrap();
    let noisy = "--lambda 0.7 --jitter-lambda-sample 0.1";
    get_stdout(&mut train(directory.path(), &format!("--out a {noisy}")));
    let flags = format!("--out b {noisy} --validation-size 100");
    assert!(get_stderr(&mut train(directory.path(), &flags), 0).contains("memorization"));
    assert_same_weights(directory.path(), "a/last.nnue", "b/last.nnue");

    let flags = format!("{flags} --out c --lr 0 --max-epochs 4 --check-val-every-n-epoch 2");
    get_stdout(train(directory.path(), &flags).args(["--validation-data", SAMPLE]));
    let losses: Vec<_> = read_metrics(&directory.path().join("c")).iter().map(|m| m.val_loss).collect();
    assert_eq!(losses, [None, losses[1], None, Some(losses[1].unwrap())]);
}

#[test]
fn an_untrained_net_keeps_every_weight() {
    let directory = tempdir().unwrap();
    for (run, architecture) in ["sfnnv1", "sfnnv4", "sfnnv10", "sfnnv16"].into_iter().enumerate() {
        let mut net = synthetic_net(&format!("{architecture},l1=8"), 1);
        if let WeightsMut::I8(weights) = net.tables_mut()[0].weights_mut() {
            weights[0] = -128;
        }
        net.stacks_mut()[0][1].row_mut(0)[0] = -128;
        save_net(&net, directory.path());
        let flags = format!("--out {run} --resume-from-model net.nnue --max-epochs 0");
        assert!(get_stdout(&mut train(directory.path(), &flags)).contains("no weights"));
        let exported = Network::load(directory.path().join(format!("{run}/last.nnue"))).unwrap();
        assert!(exported.tables() == net.tables() && exported.bias() == net.bias());
        for (a, b) in exported.stacks().iter().flatten().zip(net.stacks().iter().flatten()) {
            assert!(a.rows().eq(b.rows()) && a.bias() == b.bias(), "{architecture}");
        }
    }
}

#[test]
fn a_model_gains_and_loses_virtual_rows_without_changing() {
    let directory = tempdir().unwrap();
    get_stdout(&mut train(directory.path(), "--out a --lr 0.03"));
    for (from, to, features) in [("a", "b", "HalfKAv2_hm"), ("b", "c", "HalfKAv2_hm^")] {
        let flags =
            format!("--out {to} --resume-from-model {from}/last.safetensors --features {features} --max-epochs 0");
        get_stdout(&mut train(directory.path(), &flags));
        let saved = Checkpoint::open(&directory.path().join(to).join("last.safetensors")).unwrap();
        assert_eq!(saved.model().feature_names(), features);
        assert_same_weights(directory.path(), "a/last.nnue", &format!("{to}/last.nnue"));
    }
}

#[test]
fn the_exported_weights_are_the_mean_of_the_averaged_epochs() {
    let directory = tempdir().unwrap();
    let flags = "--max-epochs 3 --epoch-size 320 --lr 0.03 --network-save-period 1";
    get_stdout(&mut train(directory.path(), &format!("--out plain {flags}")));
    get_stdout(&mut train(directory.path(), &format!("--out mean {flags} --swa-start-epoch 1")));
    let bias = |name: &str| {
        let (checkpoint, mut bias) = (Checkpoint::open(&directory.path().join(name)), [0.0; 8]);
        let tensor = nnue_sparse_kernels::Tensor::TransformerBias;
        checkpoint.unwrap().read(tensor, 0, &mut bias).unwrap();
        bias
    };
    let [a, b] = [1, 2].map(|n| bias(&format!("plain/checkpoints/stage-0-epoch-000{n}.safetensors")));
    assert_ne!(a, b);
    for (index, mean) in bias("mean/last.safetensors").into_iter().enumerate() {
        assert!((mean - (a[index] + b[index]) / 2.0).abs() < 1e-6);
    }
}

#[test]
fn only_the_newest_periodic_checkpoints_are_kept() {
    let directory = tempdir().unwrap();
    let flags = "--out . --max-epochs 7 --network-save-period 2 --save-top-k 2 --save-last-network False";
    get_stdout(&mut train(directory.path(), flags));
    let files = fs::read_dir(directory.path().join("checkpoints")).unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["stage-0-epoch-0003.safetensors", "stage-0-epoch-0005.safetensors"]);
    let last = Checkpoint::open(&directory.path().join("last.safetensors")).unwrap();
    assert_eq!(last.training().unwrap().1.epochs, 7);
}

#[test]
fn the_flags_of_nnue_pytorch_are_accepted() {
    let directory = tempdir().unwrap();
    let flags = "--default_root_dir run --features=HalfKAv2_hm^ --max_epochs 1 --batch-size -1 \
        --max_time 00:01:00:00 --threads -1 --num_workers 2 --gpus 0, --accelerator cpu \
        --compile-backend cudagraphs --process-group-backend gloo --no-pin-memory --param-index 3 \
        --data-loader-queue-size 4 --no-smart-fen-skipping --no-wld-fen-skipping --early-fen-skipping -1 \
        --start_lambda 0 --end-lambda 0 --qp-asymmetry -1e-2 --swa-start-epoch -1 --save-top-k -1 \
        --lambda-schedule-steps -1 --no-use-fake-act-quantization --no_pnm_active --validation-size 0 \
        --save-last-network True --warmup-steps 5";
    let log = get_stderr(&mut train(directory.path(), flags), 0);
    assert_eq!(log.matches("has no effect").count(), 6, "{log}");
    assert!(log.contains("rangerlite does not use warmup-steps"), "{log}");
    let line = &read_metrics(&directory.path().join("run"))[0];
    assert_eq!((line.lambda, line.positions), (0.0, 16384));
}

#[test]
fn invalid_settings_are_usage_errors_that_write_no_files() {
    let directory = tempdir().unwrap();
    save_net(&synthetic_net("sfnnv5,l1=16", 1), directory.path());
    for (flags, message) in [
        ("--lr nan", "lr is nan"),
        ("--lambda 1.5", "from 0 to 1"),
        ("--batch-size 0", "batch-size is 0"),
        ("--max-time 1h", "DD:HH:MM:SS"),
        ("--optimizer-name adam", "rangerlite, ranger21, schedulefree"),
        ("--l1 12", "a multiple of 8"),
        ("--features HalfKAv3", "did you mean"),
        ("--arch sfnnv16 --features Full_Threats^", "does not have the features"),
        ("--ft-quantized-one 20000", "the transformer's weights and bias cannot fit"),
        ("--weight-scale-l1 100", "fc0"),
        ("--lambda-cycle-delta 0.1", "needs lambda-schedule-steps"),
        ("--resume-from-model net.nnue", "L1 16"),
        ("--accelerator mps", "use cpu"),
    ] {
        let error = get_stderr(&mut train(directory.path(), flags), 2);
        assert!(error.contains(message), "{flags}: {error}");
    }
    let without_data = &mut create_command(directory.path(), "train --resume-from-model net.nnue");
    assert!(get_stderr(without_data, 2).contains("no data"));
    assert!(!directory.path().join("runs").exists());
}

#[test]
fn invalid_files_are_reported_and_other_runs_are_unchanged() {
    let directory = tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(directory.path().join(name), bytes).unwrap();
    let read = |name: &str| fs::read(directory.path().join(name)).unwrap();
    get_stdout(&mut train(directory.path(), "--out run"));
    let (net, checkpoint) = (read("run/last.nnue"), read("run/last.safetensors"));
    write("cut.binpack", &fs::read(SAMPLE).unwrap()[..5000]);
    write("cut.nnue", &net[..5000]);
    write("cut.safetensors", &checkpoint[..50_000]);
    write("copy.safetensors", &checkpoint);
    write("page.html", b"<!DOCTYPE html>");
    for (flags, message) in [
        ("cut.binpack", "cut.binpack"),
        ("missing.binpack", "missing.binpack"),
        ("--validation-datasets page.html", "page.html"),
        ("--resume-from-model cut.nnue", "cut.nnue"),
        ("--resume-from-model page.html", "page.html"),
        ("--resume-from-checkpoint cut.safetensors", "cut.safetensors: it ends at byte 50000"),
        ("--resume-from-checkpoint run/last.nnue", "--resume-from-model"),
        ("--resume-from-checkpoint copy.safetensors", "already exists"),
        ("", "already exists"),
    ] {
        let error = get_stderr(&mut train(directory.path(), &format!("--out run {flags}")), 1);
        assert!(error.contains(message), "{flags}: {error}");
    }
    assert!(read("run/last.nnue") == net && read("run/last.safetensors") == checkpoint);

    let strict = &mut train(directory.path(), "--out new --early-fen-skipping 9999");
    assert!(get_stderr(strict, 1).contains("dropped every position"));
    get_stdout(&mut train(directory.path(), "--out new"));
}

#[test]
fn the_help_names_the_architecture_of_each_stockfish_release() {
    let help = get_stdout(&mut create_command(tempdir().unwrap().path(), "train -h"));
    let help = help.split_whitespace().collect::<Vec<_>>().join(" ");
    for preset in Preset::ALL.into_iter().filter(|&preset| preset != Preset::Small && !preset.releases().is_empty()) {
        let expected = format!("{} for {},", preset.name(), preset.releases().join(" and "));
        assert!(help.contains(&expected), "{expected}");
    }
}

#[test]
fn the_engine_is_named_before_training() {
    let directory = tempdir().unwrap();
    let log = get_stderr(&mut train(directory.path(), "--arch small --l1 128 --max-epochs 0"), 0);
    assert!(log.contains("Engine   Stockfish 16.1, 17, 17.1, 18;"), "{log}");
    let log = get_stderr(&mut train(directory.path(), "--max-epochs 0"), 0);
    assert!(!log.contains("Engine"), "{log}");
}

#[test]
fn the_quick_start_warns_only_of_a_gamma_that_the_user_set_and_suggests_a_valid_codegen_command() {
    let directory = tempdir().unwrap();
    let line = "train --inputs 768 --l1 8 --max-epochs 0 --lr-schedule cosine";
    let output = create_command(directory.path(), line).assert().success().get_output().clone();
    let [report, log] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!log.contains("does not use"), "{log}");
    let (_, suggestion) = report.lines().last().unwrap().split_once("nnue-cli ").unwrap();
    get_stdout(create_command(directory.path(), "").args(shlex::split(suggestion).unwrap()));
    assert!(directory.path().join("inference/nnue.hpp").exists());

    let log = get_stderr(&mut create_command(directory.path(), &format!("{line} --gamma 0.7")), 0);
    assert!(log.contains("does not use gamma"), "{log}");
}

#[test]
fn the_manual_names_every_setting() {
    let manual = concat!(include_str!("../../../../docs/training.md"), include_str!("../../../../docs/own-engine.md"));
    for setting in Stage::groups().into_iter().flat_map(|group| group.settings) {
        assert!(manual.contains(&format!("`{}`", setting.key)), "{}", setting.key);
    }
}

#[test]
fn validation_files_without_training_data_are_a_usage_error() {
    let directory = tempdir().unwrap();
    let mut command = create_command(directory.path(), "train --validation-datasets");
    assert!(get_stderr(command.args([SAMPLE, SAMPLE]), 2).contains("data"));
}

#[test]
fn an_instruction_set_can_be_forced() {
    let directory = tempfile::tempdir().unwrap();
    for level in nnue_sparse_kernels::SimdLevel::available() {
        let log = get_stderr(&mut train(directory.path(), &format!("--device cpu:{level}")), 0);
        assert!(log.contains(&format!("CPU, {level},")), "{log}");
    }
    let log = get_stderr(&mut train(directory.path(), "--device cpu:mmx"), 2);
    assert!(log.contains("this CPU has"), "{log}");
}

#[test]
fn fine_tuning_starts_from_a_run_directory_as_from_its_checkpoint() {
    let directory = tempdir().unwrap();
    for flags in ["--out base", "--out a --resume-from-model base", "--out b --resume-from-model base/last.safetensors"]
    {
        get_stdout(&mut train(directory.path(), flags));
    }
    assert_same_weights(directory.path(), "a/last.nnue", "b/last.nnue");
}
