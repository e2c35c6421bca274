//! Stockfish's five training stages, as nnue-pytorch's command lines and as one recipe, scaled down.

use std::fs;
use std::path::Path;

use nnue_data::{Entry, TREE_SAMPLE_PLY};
use nnue_model::Source;
use nnue_sparse_kernels::Tensor;
use nnue_train::{Checkpoint, LearningRateSchedule, Stage};
use tempfile::tempdir;

use crate::support::get_stderr;
use crate::support::training::{
    assert_same_weights, create_command, read_metrics, read_sample, read_tensor, run_until_stopped, write_entries,
};

const MODEL: &str = "--features=Full_Threats+PP_3Wide+K32H3^ --l1=1024 --l2=32 \
    --ls-keys=piececount:queen:pawnhalf:manyoffi --ls-factors=piececount+queen:pawnhalf:manyoffi \
    --ls-remap-data=official-stockfish/master-binpacks/fishpack32.binpack --ls-remap-min=50";
const RUN: &str = "--threads=1 --gpus=0,1,2,3, --num-workers=64 --network-save-period=0 --save_top_k=1 \
    --save_last_network=True --default_root_dir=run";
const COMMON: &str = "--optimizer-name=adamw --validation-size=268435456 --check-val-every-n-epoch=10 \
    --random-fen-skipping=3 --early-fen-skipping=18 --soft-early-fen_skipping=32 --pc-y0=-0.2 --pc-y1=0.45 \
    --pc-y2=1.0 --pc-y3=0.95 --pc-y4=0.75 --ply-x1=0.0 --ply-y1=0.025 --ply-x2=22.0 --ply-y2=0.05 --ply-x3=25.5 \
    --ply-y3=0.2 --ply-x4=29.5 --ply-y4=0.8 --tree-sample-accept=0.12 --tree-pc-filter --decided-score=1000 \
    --decided-accept=0.3 --pow-exp=2.4340402395048404 --in-scaling=295.6539508488627 --in-offset=285.2706341467852 \
    --one-cycle-warmup-pct=0.05 --one-cycle-final-div=1e3 --wsd-decay-pct=0.45 --start-lambda=1.0 --end-lambda=1.0 \
    --lambda-cycle-warmup-pct=0.25 --lambda-cycle-delta=-0.3 --lambda-cycle-jitter --jitter-lambda-sample=0.0035 \
    --jitter-lambda-batch=0.007 --jitter-decay-lambda-batch=0.999 --ft-bucket-lr-mult=0.25 \
    --hier-virtual-lr-mult=0.15 --ft-weight-decay=0.02";
const QP: &str = "--epoch-size=1073741824 --qp-asymmetry=0.22866886710086187";
const HIER: &str = "--ft-hier-factors --lr-schedule=wsd --threat-lr-mult=0.32 --virtual-ft-weight-decay=0.02 \
    --dense-weight-decay=0.02 --factorized-weight-decay=4.0e-5";
const LONG: &str = "--batch-size=131072 --lr=0.4e-3 --one-cycle-steps=4915200 --lambda-schedule-steps=4593750 \
    --out-offset=366 --out-scaling=228";
const TUNE: &str = "--batch-size=65536 --max_epochs=10 --out-offset=289.1258344152218 --out-scaling=379.98724077106635";
const FLAT: &str = "--no-ft-hier-factors --lr-schedule=onecycle --threat-lr-mult=0.5 --virtual-ft-weight-decay=0.0 \
    --dense-weight-decay=0.0 --factorized-weight-decay=0.0 --seed=42 --compile-backend=inductor --target-mode=dual_pf \
    --bt4-out-offset=289.1258344152218 --bt4-out-scaling=379.98724077106635 --ltc-out-offset=0.0";

/// Later flags override earlier ones.
const SCALED_DOWN: &str = "--l1=16 --batch-size=32 --epoch-size=64 --validation-size=32 --check-val-every-n-epoch=2 \
    --device=cpu --threads=1 --num-workers=1";
const MAX_EPOCHS: [i64; 5] = [1, 2, 1, 1, 1];

fn list_command_lines() -> [String; 5] {
    let fine_tuning = format!("../data/fine-tuning {}", "../data/ltc-2026/games.binpack ".repeat(8));
    let all = format!("{MODEL} {RUN} {COMMON}");
    [
        format!(
            "../data/pretraining {all} {QP} {HIER} {LONG} --max_epochs=560 --fake-quant-warmup-steps=255400 --init-seed=1"
        ),
        format!("../data/pretraining {all} {QP} {HIER} {LONG} --max_epochs=600 --resume-from-checkpoint=1.ckpt"),
        format!(
            "../data/relabeled {all} {QP} {HIER} {TUNE} --lr=1e-5 --one-cycle-steps=163840 \
             --lambda-schedule-steps=163840 --resume-from-model=2.pt"
        ),
        format!(
            "{fine_tuning} {all} {FLAT} {TUNE} {QP} --lr=1.5e-5 --one-cycle-steps=163840 --lambda-schedule-steps=163840 \
             --anchor-wd=2.0 --anchor-scope=partial --nnz-sparse-penalty=0.002 --ltc-out-scaling=170.0 \
             --resume-from-model=3.pt"
        ),
        format!(
            "{fine_tuning} {all} {FLAT} {TUNE} --epoch-size=161021952 --qp-asymmetry=0.5 --lr=3e-5 \
             --one-cycle-steps=24576 --lambda-schedule-steps=24576 --ft-lr-mult=0.0 --leela96-loss-weight=3.0 \
             --bt6-game-loss-weight=0.3 --ltc-out-scaling=205.0 --resume-from-model=4.pt"
        ),
    ]
}

fn write_data(directory: &Path) {
    let games = read_sample(0..8000);
    let tree_samples: Vec<_> = games.iter().step_by(8).map(|&entry| Entry { ply: TREE_SAMPLE_PLY, ..entry }).collect();
    for (name, entries) in [
        ("fishpack32", &games[..]),
        ("official-stockfish/master-binpacks/fishpack32", &games),
        ("pretraining/games.relabel-BT4", &games[..4000]),
        ("pretraining/tree.relabel-BT4", &tree_samples),
        ("relabeled/games.relabel-BT6", &games[4000..]),
        ("fine-tuning/leela96.relabel-BT4", &games[..3000]),
        ("fine-tuning/games.relabel-BT6", &games[3000..6000]),
        ("fine-tuning/tree.relabel-BT6", &tree_samples),
        ("fine-tuning/tb5dtm", &games[6000..]),
        ("ltc-2026/games", &games[2000..5000]),
    ] {
        let path = directory.join(format!("data/{name}.binpack"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        write_entries(&path, entries);
    }
}

/// The settings of a stage, without those that name files, say where it starts, or have no effect.
fn normalize(stage: &Stage) -> Stage {
    let mut stage = stage.clone();
    (stage.start, stage.saving) = Default::default();
    (stage.data.data, stage.stacks.stack_table_data) = Default::default();
    if stage.learning_rate.lr_schedule != LearningRateSchedule::Wsd {
        stage.learning_rate.wsd_decay_pct = 0.0;
    }
    stage.model.l2.get_or_insert(32);
    stage.filters.tree_sample_accept.get_or_insert(0.12);
    stage.lambda.start_lambda.get_or_insert(1.0);
    stage.lambda.end_lambda.get_or_insert(1.0);
    stage
}

#[test]
fn the_shipped_recipe_trains_as_the_five_command_lines_and_resumes() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    write_data(directory);
    let mut recipe: toml::Table = include_str!("../../../../docs/recipes/stockfish.toml").parse().unwrap();
    for (stage, max_epochs) in recipe["stage"].as_array_mut().unwrap().iter_mut().zip(MAX_EPOCHS) {
        stage["max-epochs"] = max_epochs.into();
    }
    fs::write(directory.join("stockfish.toml"), recipe.to_string()).unwrap();
    let run_recipe = |flags: &str| {
        create_command(directory, &format!("train --config stockfish.toml --resume {SCALED_DOWN} {flags}"))
    };
    run_until_stopped(&mut run_recipe("--out whole --max-time 0"));
    let log = get_stderr(&mut run_recipe("--out whole"), 0);
    assert!(log.contains("unique") && !log.contains("does not use"), "{log}");
    assert!(get_stderr(&mut run_recipe("--out whole"), 0).contains("epochs are done already"));
    let last = Checkpoint::open(&directory.join("whole/last.safetensors")).unwrap();
    let stack_count = last.model().network_spec().stack_selector.stack_count();
    assert!((8..100).contains(&stack_count), "{stack_count}");
    let metrics = read_metrics(&directory.join("whole"));
    assert_eq!(
        metrics.iter().map(|metrics| metrics.position_counts.unwrap().kept).collect::<Vec<_>>(),
        [64, 128, 64, 64, 64]
    );
    assert!(metrics[1].val_loss.is_some());

    for (index, line) in list_command_lines().iter().enumerate() {
        let stage_directory = directory.join(index.to_string());
        fs::create_dir(&stage_directory).unwrap();
        if index > 0 {
            let name = if index == 1 { "1.ckpt".to_owned() } else { format!("{index}.pt") };
            let previous = directory.join(format!("{}/run/last.safetensors", index - 1));
            fs::hard_link(previous, stage_directory.join(name)).unwrap();
        }
        let line = format!("train {line} {SCALED_DOWN} --max-epochs={}", MAX_EPOCHS[index]);
        get_stderr(&mut create_command(&stage_directory, &line), 0);
        let checkpoint = Checkpoint::open(&stage_directory.join("run/last.safetensors")).unwrap();
        assert_eq!(
            normalize(&checkpoint.training().unwrap().0.stages[0]),
            normalize(&last.training().unwrap().0.stages[index])
        );
    }
    // Only the data position of the later stages differs.
    assert_same_weights(directory, "1/run/last.nnue", "whole/checkpoints/stage-1-last.nnue");
    for (tensor, is_frozen) in [(Tensor::Table(0), true), (Tensor::TransformerBias, true), (Tensor::Bias(2), false)] {
        let [before, after] =
            ["3", "4"].map(|stage| read_tensor(&directory.join(stage).join("run/last.safetensors"), tensor));
        assert!(before.iter().zip(&after).all(|(a, b)| (a - b).abs() < 1e-8) == is_frozen, "{tensor}");
    }
}
