//! Recipes as users save them, and settings or environments that cannot give a good net.

use std::fs;

use nnue_model::Source;
use nnue_sparse_kernels::Tensor;
use nnue_train::Checkpoint;
use tempfile::tempdir;

use crate::support::training::{
    assert_same_bytes, assert_same_runs, create_command, read_metrics, read_saved_state, train,
};
use crate::support::{get_stderr, get_stdout};

#[test]
fn the_encoding_of_a_recipe_does_not_matter_outside_its_values() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let text = "# r\u{e9}glages\r\ninputs = \"768\"\r\nlr = 0.01\r\n";
    let marked = format!("\u{feff}{text}");
    let encode_latin_1 = |text: &str| text.chars().map(|character| character as u8).collect();
    let encodings: [Vec<u8>; 5] = [
        text.into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        encode_latin_1(text),
    ];
    for (index, bytes) in encodings.iter().enumerate() {
        fs::write(directory.join("r.toml"), bytes).unwrap();
        get_stdout(&mut train(directory, &format!("--config r.toml --out {index}")));
        assert_same_runs(directory, "0", &index.to_string());
    }
    fs::write(directory.join("r.toml"), encode_latin_1("data = 'donn\u{e9}es'")).unwrap();
    assert!(get_stderr(&mut train(directory, "--config r.toml"), 2).contains("Latin-1"));
}

#[test]
fn two_hundred_stages_run() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("r.toml"), "[[stage]]\n".repeat(200)).unwrap();
    get_stdout(&mut train(directory.path(), "--config r.toml --inputs 768 --max-epochs 0 --out run"));
    assert_eq!(read_saved_state(&directory.path().join("run")).unwrap().stage, 199);
}

#[test]
fn settings_that_train_nothing_useful_are_usage_errors() {
    let directory = tempdir().unwrap();
    let stages = "[[stage]]\nmax-epochs = 3\n[[stage]]\nstart-from = 'checkpoint'\nmax-epochs = 5\n";
    fs::write(directory.path().join("r.toml"), stages).unwrap();
    for (flags, message) in [
        ("--config r.toml --max-epochs 4", "stage 1: max-epochs is 4, so this stage would train nothing"),
        ("--lr 1e18", "lr is 1e18: expected at most 1"),
        ("--inputs 768 --final-lr 1e18", "expected at most 1"),
        ("--gamma 10 --max-epochs 9", "expected at most 1"),
        (
            "--inputs 768 --l2 8 --hidden-activation pairwise",
            "one of relu, crelu, screlu, sqrrelu, dual, hardswish, gated\n",
        ),
    ] {
        let error = get_stderr(&mut train(directory.path(), flags), 2);
        assert!(error.contains(message), "{flags}: {error}");
    }
    let error = get_stderr(train(directory.path(), "").envs([("WORLD_SIZE", "2"), ("RANK", "1")]), 2);
    assert!(error.contains("--gpus"), "{error}");
    assert!(!directory.path().join("runs").exists());
    get_stdout(train(directory.path(), "").envs([("WORLD_SIZE", "1"), ("RANK", "0")]));
}

#[test]
fn adamw_corrects_its_bias_for_stockfish_nets_and_on_request() {
    // The first step of Adam is the rate, times 0.1 / sqrt(0.001) without the correction.
    for (flags, expected) in [
        ("", 1.0),
        ("--no-adamw-bias-correction", 3.162),
        ("--inputs 768", 3.162),
        ("--inputs 768 --adamw-bias-correction", 1.0),
    ] {
        let directory = tempdir().unwrap();
        let [before, after] = [0, 1].map(|epochs| {
            let common = "--optimizer-name adamw --lr 1e-3 --gamma 1 --bias-weight-decay 0 --epoch-size 64";
            get_stdout(&mut train(directory.path(), &format!("{common} {flags} --out {epochs} --max-epochs {epochs}")));
            let path = directory.path().join(format!("{epochs}/last.safetensors"));
            let mut bias = [0.0; 8];
            Checkpoint::open(&path).unwrap().read(Tensor::TransformerBias, 0, &mut bias).unwrap();
            bias
        });
        let max_update = before.iter().zip(after).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        assert!((max_update / 1e-3 - expected).abs() < 0.05, "{flags}: {max_update}");
    }
}

#[test]
fn a_stored_adamw_run_stays_without_bias_correction() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let flags = "--optimizer-name adamw --pawn-value 100 --no-adamw-bias-correction";
    get_stdout(&mut train(directory, &format!("{flags} --out a --max-epochs 3")));
    get_stdout(&mut train(directory, &format!("{flags} --out b")));
    let path = directory.join("b/last.safetensors");
    let mut bytes = fs::read(&path).unwrap();
    crate::checkpoints::remove_checksums(&mut bytes);
    for key in ["adamw-bias-correction", "pawn-value"] {
        let offset = bytes.windows(key.len()).position(|window| window == key.as_bytes());
        bytes[offset.unwrap()] = b'#';
    }
    fs::write(path, bytes).unwrap();
    let error = get_stderr(&mut create_command(directory, "train --resume b --adamw-bias-correction"), 2);
    assert!(error.contains("adamw-bias-correction false -> true"), "{error}");
    get_stdout(&mut train(directory, "--optimizer-name adamw --resume b --max-epochs 3"));
    assert_same_runs(directory, "a", "b");
    assert_eq!(read_metrics(&directory.join("b")).len(), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn a_limit_on_memory_is_reported() {
    use crate::support::background::run_after_shell_setup;
    let directory = tempdir().unwrap();
    for kilobytes in [100_000, 200_000, 300_000, 450_000] {
        let command = create_command(directory.path(), "train --arch sfnnv5 --threads 2");
        let error = get_stderr(&mut run_after_shell_setup(&format!("ulimit -v {kilobytes}"), &command), 1);
        assert!(error.contains("error: cannot"), "{kilobytes}: {error}");
    }
}

#[test]
fn every_shipped_recipe_is_listed_and_printed() {
    let directory = tempdir().unwrap();
    let run = |line: &str| get_stdout(&mut create_command(directory.path(), line));
    let root = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/recipes"));
    let (list, mut pending, mut recipe_count) = (run("recipe"), vec![root.to_owned()], 0);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "toml") {
            for name in [path.strip_prefix(root).unwrap().as_os_str(), path.file_stem().unwrap()] {
                let name = name.to_str().unwrap().replace('\\', "/");
                assert_eq!(run(&format!("recipe {name}")), fs::read_to_string(&path).unwrap());
            }
            recipe_count += 1;
        }
    }
    assert_eq!(list.lines().count(), recipe_count);
    assert!(list.contains("Distils Stockfish 15.1's net into a new one, from random weights\n"), "{list}");
    assert!(get_stderr(&mut create_command(directory.path(), "recipe missing"), 2).contains("1-simple, "));
}

#[test]
fn a_stage_that_keeps_the_optimizer_restarts_the_schedule_and_the_data() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let run_stages = |name: &str, second_stage: &str, flags: &str| {
        let top = "inputs = 768\nadamw-bias-correction = true\nlr-schedule = 'linear'\nnetwork-save-period = 1";
        fs::write(directory.join("r.toml"), format!("{top}\n[[stage]]\n[[stage]]\n{second_stage}")).unwrap();
        get_stdout(&mut train(directory, &format!("--config r.toml --out {name} {flags}")));
        read_metrics(&directory.join(name))
    };
    let kept = run_stages("kept", "start-from = 'optimizer'", "");
    let schedule: Vec<_> = kept.iter().map(|metrics| (metrics.epoch, metrics.step, metrics.lr)).collect();
    assert_eq!(schedule[..2], schedule[2..]);
    let resume = "train --resume-from-checkpoint kept/checkpoints/stage-1-epoch-0000.safetensors --out resumed";
    get_stdout(&mut create_command(directory, resume));
    assert_same_bytes(directory, "kept/last.safetensors", "resumed/last.safetensors");

    // At the rate 0 the weights stay, so equal losses mean equal batches, and only the moments change.
    let frozen = run_stages("frozen", "start-from = 'optimizer'", "--lr 0");
    assert_eq!(frozen[0].train_loss, frozen[2].train_loss);
    let read_variance_sum = |path: &str| {
        let bytes = fs::read(directory.join(path)).unwrap();
        let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
        let variances = tensors.tensor("optimizer.variance.fc0.weight").unwrap();
        variances.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).sum::<f32>()
    };
    let ratio =
        read_variance_sum("frozen/last.safetensors") / read_variance_sum("frozen/checkpoints/stage-0-last.safetensors");
    assert!((ratio - (1.0 + 0.999_f32.powi(6))).abs() < 1e-3, "{ratio}");
}

#[test]
fn init_seed_decides_only_the_initial_weights() {
    let directory = tempdir().unwrap();
    let read_net = |flags: &str| {
        let out = flags.replace([' ', '-'], "");
        get_stdout(&mut train(directory.path(), &format!("--inputs 768 --out {out} {flags}")));
        fs::read(directory.path().join(out).join("last.bin")).unwrap()
    };
    assert!(read_net("--max-epochs 0 --seed 1") == read_net("--max-epochs 0 --seed 2 --init-seed 1"));
    assert!(read_net("--seed 1 --init-seed -1") != read_net("--seed 2 --init-seed 1"));
}
