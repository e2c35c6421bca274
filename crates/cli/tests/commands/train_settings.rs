//! The general settings behind Stockfish's recipe, on a headerless net.

use std::fs;

use nnue_model::Source;
use nnue_sparse_kernels::Tensor;
use nnue_train::Checkpoint;
use tempfile::tempdir;

use crate::support::training::{
    SAMPLE, assert_same_runs, create_command, read_metrics, read_sample, read_tensor, run_until_stopped, train,
    train_headerless, write_entries,
};
use crate::support::{get_stderr, get_stdout};

#[test]
fn the_anchor_the_qat_warmup_and_the_position_counts_survive_a_resume() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let flags = "--inputs 768 --lr 0.01 --anchor-wd 20 --qat-warmup-steps 2 --count-unique-positions --filtered";
    get_stdout(&mut train(directory, &format!("{flags} --out whole")));
    run_until_stopped(&mut train(directory, &format!("{flags} --out parts --max-time 0")));
    run_until_stopped(&mut create_command(directory, "train --resume parts --max-time 0"));
    get_stdout(&mut create_command(directory, "train --resume parts"));
    assert_same_runs(directory, "whole", "parts");
    let counts = read_metrics(&directory.join("parts"))[1].position_counts.unwrap();
    assert!(counts.kept == 384 && counts.decoded > 384 && (350..=386).contains(&counts.unique), "{counts:?}");

    get_stdout(&mut train(directory, &format!("{flags} --max-epochs 0 --out initial")));
    get_stdout(&mut train(directory, &format!("{flags} --anchor-wd 0 --out free")));
    let read = |run: &str| read_tensor(&directory.join(run).join("last.safetensors"), Tensor::Table(0));
    let measure_distance = |run| read(run).iter().zip(read("initial")).map(|(a, b)| (a - b).abs()).sum::<f32>();
    assert!(measure_distance("whole") < 0.9 * measure_distance("free"));
}

#[test]
fn the_qat_warmup_trains_and_validates_in_floats_until_it_ends() {
    let directory = tempdir().unwrap();
    let read_losses = |flags: &str| -> Vec<_> {
        let out = flags.replace([' ', '-'], "");
        get_stdout(&mut train(directory.path(), &format!("--inputs 768 --validation-size 64 --out {out} {flags}")));
        read_metrics(&directory.path().join(out)).iter().map(|metrics| (metrics.train_loss, metrics.val_loss)).collect()
    };
    let [float, three, four] = ["--no-qat", "--qat-warmup-steps 3", "--fake-quant-warmup-steps 4"].map(read_losses);
    assert!(three[0].0 == float[0].0 && three[0].1 != float[0].1, "{three:?}, {float:?}");
    assert!(four[0] == float[0] && four[1].0 != float[1].0, "{four:?}, {float:?}");
}

#[test]
fn penalties_raise_the_training_loss_but_not_the_validation_loss() {
    let directory = tempdir().unwrap();
    let read_losses = |flags: &str| {
        let out = flags.replace([' ', '-'], "");
        let net = "--inputs 768 --l2 8 --lr 0 --max-epochs 1 --validation-size 64";
        get_stdout(&mut train(directory.path(), &format!("{net} --out {out} {flags}")));
        read_metrics(&directory.path().join(out)).remove(0)
    };
    let [plain, mean, maximum] = ["--qat", "--activation-penalty 1", "--nnz-sparse-penalty 1"].map(read_losses);
    assert!(plain.train_loss < mean.train_loss && mean.train_loss < maximum.train_loss);
    assert!(plain.val_loss == mean.val_loss && plain.val_loss == maximum.val_loss);
}

#[test]
fn file_settings_reach_the_loss_and_the_filters_in_training_and_validation() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    write_entries(&directory.join("first.binpack"), &read_sample(0..1000));
    write_entries(&directory.join("second.binpack"), &read_sample(1000..2000));
    let mut run_count = 0;
    let mut read_losses = |flags: &str| {
        run_count += 1;
        let data = "first.binpack second.binpack --loss-name winmodel --lr 0 --validation-size 64";
        get_stdout(&mut train_headerless(directory, &format!("{data} --out {run_count} {flags}")));
        let metrics = read_metrics(&directory.join(run_count.to_string())).remove(0);
        [metrics.train_loss, metrics.val_loss.unwrap()]
    };
    let plain = read_losses("");
    let everywhere = read_losses("--out-scaling 100 --max-score 300");
    assert_eq!(read_losses("--file-settings {path-contains='.binpack',out-scaling=100,max-score=300}"), everywhere);
    for settings in ["out-scaling=100", "loss-weight=9", "max-score=30"] {
        let losses = read_losses(&format!("--file-settings {{path-contains='second.',{settings}}}"));
        assert!(losses[0] != plain[0] && losses[1] != plain[1], "{settings}");
    }
    let log = get_stderr(&mut train(directory, "--inputs 768 --file-settings {path-contains='third.'}"), 0);
    assert!(log.contains("no path of the stage's data contains `third.`"), "{log}");
    let error = get_stderr(&mut train(directory, "--file-settings {lr=1}"), 2);
    assert!(error.contains("or a filter, not `lr`"), "{error}");
}

#[test]
fn stack_keys_a_counted_table_and_factors_stay_with_the_weights() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    write_entries(&directory.join("counted.binpack"), &read_sample(0..2000));
    let flags = "--inputs 768+PP_3Wide --l2 8 --output-buckets 4 --stack-keys piececount:queen \
        --stack-factors piececount:queen --hierarchical-factors --stack-table-data counted.binpack";
    get_stdout(&mut train(directory, &format!("{flags} --out first")));
    let read_model =
        |run: &str| Checkpoint::open(&directory.join(run).join("last.safetensors")).unwrap().model().clone();
    let selector = read_model("first").network_spec().stack_selector.clone();
    assert!(selector.raw_count() == 16 && (4..16).contains(&selector.stack_count()), "{selector:?}");
    assert!(
        read_tensor(&directory.join("first/last.safetensors"), Tensor::GroupWeight(1))
            .iter()
            .any(|&weight| weight != 0.0)
    );

    let stores_all = "--inputs 768 --stack-keys anyqueen --stack-table-data counted.binpack --resume --out all";
    fs::write(directory.join("empty.toml"), "").unwrap();
    for max_epochs in [1, 2] {
        get_stdout(&mut train(directory, &format!("{stores_all} --config empty.toml --max-epochs {max_epochs}")));
    }
    assert_eq!(read_model("all").network_spec().stack_selector.stack_count(), 2);

    fs::remove_file(directory.join("counted.binpack")).unwrap();
    get_stdout(&mut create_command(directory, "train --config first/config.toml --out repeated"));
    assert_same_runs(directory, "first", "repeated");
    get_stdout(&mut train(directory, &format!("{flags} --resume-from-model first --out flags")));
    get_stdout(create_command(directory, "train --resume-from-model first --max-epochs 0 --out bare").arg(SAMPLE));
    assert_eq!([read_model("flags"), read_model("bare")], [read_model("first"), read_model("first")]);

    for (flags, message) in [
        ("--stack-keys piececount:rook", "unknown stack key \"rook\""),
        ("--no-factoriser --hierarchical-factors", "needs the factoriser"),
        ("--stack-keys queen:queen", "stack-keys is queen:queen"),
        ("--stack-keys queen --stack-factors pawnhalf", "not among the stack keys queen"),
        ("--stack-keys queen --stack-table 1:4", "stacks below 4"),
        ("--stack-keys queen --stack-table 1:2,2:3", "stack-table is 1:2,2:3"),
    ] {
        let error = get_stderr(&mut train(directory, &format!("--inputs 768 {flags}")), 2);
        assert!(error.contains(message), "{flags}: {error}");
    }
}

#[test]
fn flags_that_equal_the_older_defaults_override_those_of_5441e7a() {
    let directory = tempdir().unwrap();
    let flags = "--arch sfnnv17 --l1 8 --max-epochs 0 --batch-size 16384 --random-fen-skipping 0 --no-wld-filtered";
    let log = get_stderr(create_command(directory.path(), &format!("train {flags} --out run")).arg(SAMPLE), 0);
    assert!(!log.contains("does not use"), "{log}");
    let checkpoint = Checkpoint::open(&directory.path().join("run/last.safetensors")).unwrap();
    let stage = &checkpoint.training().unwrap().0.stages[0];
    assert_eq!((stage.data.batch_size, stage.data.epoch_size, stage.lambda.lambda_cycle_delta), (16384, 1 << 30, 0.0));
    let expected = nnue_data::Filters { random_fen_skipping: 0, wld_filtered: false, ..nnue_data::Filters::SFNNV17 };
    assert_eq!(stage.filters, expected);
}
