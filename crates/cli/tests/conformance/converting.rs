//! `serialize` on nnue-pytorch's real files, and on official nets.

use std::fs::{self, File};
use std::process::Command;

use nnue_model::Source;
use nnue_pytorch_import::TorchFile;
use sha2::{Digest, Sha256};
use tempfile::tempdir;

use crate::paths::{conformance_file, engines_file};
use crate::support::training::{create_command, read_metrics};
use crate::support::{FENS, get_stderr, get_stdout, nnue_cli};

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn checkpoints_give_the_bytes_that_nnue_pytorch_writes() {
    assert_checkpoints_match("vectors/training/checkpoints", 12);
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn checkpoint_of_5441e7a_gives_the_bytes_that_nnue_pytorch_writes() {
    assert_checkpoints_match("vectors/training/checkpoints-2027", 1);
}

fn assert_checkpoints_match(vector_directory: &str, row_count: usize) {
    let (directory, vectors) = (tempdir().unwrap(), conformance_file(vector_directory));
    let directory = directory.path();
    let table = fs::read_to_string(vectors.join("expected.tsv")).unwrap();
    assert_eq!(table.lines().count(), 1 + row_count);
    for row in table.lines().skip(1) {
        let fields: Vec<_> = row.split('\t').collect();
        let [source, features, compression, permutation, size, sha256] = fields[..] else {
            panic!("{row}");
        };
        let mut gzip = Command::new("gzip");
        gzip.arg("-dc").arg(vectors.join(format!("{source}.gz")));
        gzip.stdout(File::create(directory.join(source)).unwrap());
        assert!(gzip.status().unwrap().success());

        let line = format!("serialize --overwrite {source} a.nnue --ft_compression {compression}");
        let mut command = create_command(directory, &line);
        command.args(["--description", "golden vector"]);
        // Only the models since nnue-pytorch 9f72946 join blocks; that of nnue-pytorch 024b206 uses 255 for every net.
        if !features.contains('+') {
            command.args(["--ft-quantized-one", "255"]);
        }
        if permutation != "-" {
            command.arg("--ft_perm").arg(vectors.join(permutation));
        }
        for more in [&[][..], &["--features", features]] {
            get_stdout(command.args(more));
            let bytes = fs::read(directory.join("a.nnue")).unwrap();
            let digest: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
            assert_eq!([&bytes.len().to_string(), &digest], [size, sha256], "{row}");
        }
    }
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR and NNUE_ENGINES_DIR"]
fn optimizing_an_official_net_makes_it_sparser_than_nnue_pytorch_does() {
    let (directory, net) = (tempdir().unwrap(), engines_file("nets/nn-ad9b42354671.nnue"));
    let target = directory.path().join("a.nnue");
    let mut command = create_command(directory.path(), "serialize --overwrite --ft-optimize --ft-optimize-data");
    let report = get_stdout(command.arg(conformance_file("data/small.binpack")).args([&net, &target]));
    let after = report.split_once("% -> ").and_then(|(_, rest)| rest.split_once('%'));
    assert!(after.unwrap().0.parse::<f64>().unwrap() > 63.4, "{report}");
    let [old, new] = [net, target].map(|net| get_stdout(nnue_cli().arg("eval").arg(net).write_stdin(FENS)));
    assert!(old == new);
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn a_checkpoint_of_5441e7a_resumes_with_its_adamw_state() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let mut gzip = Command::new("gzip");
    gzip.arg("-dc").arg(conformance_file("vectors/training/checkpoints-2027/head-l1-32.ckpt.gz"));
    assert!(gzip.stdout(File::create(directory.join("last.ckpt")).unwrap()).status().unwrap().success());
    let resume = |flags: &str| {
        let line = format!("train --resume-from-checkpoint last.ckpt --batch-size 64 --epoch-size 192 {flags}");
        let mut command = create_command(directory, &line);
        command.arg(conformance_file("data/small.binpack"));
        command
    };
    // The file has finished 2 epochs of 3 steps, so this takes no step.
    get_stdout(&mut resume("--max-epochs 2 --out imported"));
    let bytes = fs::read(directory.join("imported/last.safetensors")).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    let adamw = TorchFile::open(&directory.join("last.ckpt")).unwrap().load_adamw_state().unwrap();
    for (buffer, moment) in [("momentum", adamw.first_moment), ("variance", adamw.second_moment)] {
        for tensor in moment.model().tensors() {
            let mut expected = vec![0.0; moment.model().len(tensor)];
            moment.read(tensor, 0, &mut expected).unwrap();
            let expected_bytes: Vec<_> = expected.iter().flat_map(|value| value.to_le_bytes()).collect();
            let name = format!("optimizer.{buffer}.{tensor}");
            assert!(tensors.tensor(&name).unwrap().data() == expected_bytes, "{name}");
        }
    }
    get_stdout(&mut resume("--max-epochs 3 --out continued"));
    let metrics = read_metrics(&directory.join("continued"));
    assert_eq!(metrics.iter().map(|metrics| (metrics.epoch, metrics.step)).collect::<Vec<_>>(), [(2, 9)]);
    for flags in ["--optimizer-name ranger21", "--ft-hier-factors"] {
        assert!(get_stderr(&mut resume(flags), 2).contains("the checkpoint has"), "{flags}");
    }
}
