//! Importing files that the tests make.

mod stack_table;
mod torch;

use nnue_model::{FloatModel, Source};
use nnue_pytorch_import::{StackOptions, TorchFile};
use nnue_sparse_kernels::Tensor;

use torch::{Torch, archive, text};

/// Opens a file of `bytes`, and passes it to `read`.
fn open<T>(bytes: &[u8], options: &StackOptions, read: impl FnOnce(TorchFile) -> T) -> Result<T, String> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("last.ckpt");
    std::fs::write(&path, bytes).unwrap();
    TorchFile::open_with(&path, options).map(read).map_err(|error| error.to_string())
}

fn read_values(file: TorchFile) -> FloatModel {
    FloatModel::new(file.model(), &file).unwrap()
}

fn import(bytes: &[u8]) -> Result<FloatModel, String> {
    open(bytes, &StackOptions::default(), read_values)
}

fn import_checkpoint(torch: &Torch) -> Result<FloatModel, String> {
    import(&torch.file(&torch.checkpoint(&[])))
}

#[test]
fn model_is_inferred_from_shapes() {
    for (torch, features, scale) in [
        (Torch::with_single_table(41024 + 704, 8), "HalfKP^", 127),
        (Torch::with_single_table(49216, 8), "HalfKA", 127),
        (Torch::with_single_table(45056 + 768, 8), "HalfKAv2^", 127),
        (Torch::with_single_table(22528, 8), "HalfKAv2_hm", 127),
        (Torch::with_single_table(102_384 + 768, 8), "Full_Threats_v10+HalfKAv2_hm^", 255),
        (Torch::with_block_tables(&[24576, 4560], 8), "HalfKAv2_hm^+PP_3Wide", 256),
        (Torch::with_block_tables(&[59808], 8), "Full_Threats_v16", 256),
    ] {
        let weights = import_checkpoint(&torch).unwrap();
        let (model, widths) = (weights.model(), if scale == 256 { (4, 6) } else { (15, 32) });
        let architecture = model.architecture().as_stockfish().unwrap();
        assert_eq!(model.feature_names(), features);
        assert_eq!(architecture.scales.transformer, scale);
        assert_eq!((architecture.l2, architecture.l3), widths);
        assert!(model.export(&weights).unwrap().clamped.is_empty());
        assert!(import(&torch.file(&torch.whole_model())).unwrap() == weights);
    }
    let small = import_checkpoint(&Torch::with_single_table(23296, 128)).unwrap();
    assert_eq!(small.model().architecture().as_stockfish().unwrap().preset_name(), Some("small"));
}

#[test]
fn rows_map_to_the_expected_indices() {
    let single_table = import_checkpoint(&Torch::with_single_table(102_384 + 768, 8)).unwrap();
    let joined = |row, column| Torch::value("input.weight", row, column);
    assert_eq!(single_table.tensor(Tensor::Table(0))[8 * 5 + 2], joined(5, 2));
    assert_eq!(single_table.tensor(Tensor::Psqt(1))[8 * 23295 + 7], joined(103_151, 15));

    let block_tables = import_checkpoint(&Torch::with_block_tables(&[24576], 8)).unwrap();
    let first = |row: usize| block_tables.tensor(Tensor::Table(0))[8 * row];
    let real = |row| Torch::value("input.features.0.weight", row, 0);
    // In the second bucket the own king is on g8.
    assert_eq!(first(704 + 639), real(768 + 639));
    assert_eq!(first(704 + 640 + 62), real(768 + 640 + 62));
    assert_eq!(first(704 + 640 + 5), real(768 + 704 + 5));
    assert_eq!(first(22528 + 9), Torch::value("input.features.0.virtual_weight", 9, 0));
}

#[test]
fn calls_in_the_pickle_are_not_executed() {
    let directory = tempfile::tempdir().unwrap();
    let marker = directory.path().join("made");
    let path = text(marker.to_str().unwrap());
    let call = [&text("hook")[..], b"cos\nmkdir\n", &path, b"\x85R"].concat();
    let torch = Torch::with_single_table(22528, 8);
    let weights = import(&torch.file(&torch.checkpoint(&call))).unwrap();
    assert!(weights == import_checkpoint(&torch).unwrap());
    let error = import(&torch.file(&[&call[..], b"."].concat())).unwrap_err();
    assert!(error.contains("no tensor input.bias"), "{error}");
    assert!(!marker.exists());
}

#[test]
fn errors_describe_invalid_files() {
    let torch = Torch::with_single_table(22528, 8);
    let pickle = torch.checkpoint(&[]);
    let complete = torch.file(&pickle);
    let mut flipped = complete.clone();
    flipped[complete.len() / 2] ^= 1;
    let with_shape = |key: &str, shape: &[usize]| {
        let mut torch = Torch::with_single_table(22528, 8);
        torch.set(key, shape);
        torch.file(&torch.checkpoint(&[]))
    };
    let mut half_precision = pickle.clone();
    let kind = half_precision.windows(5).position(|word| word == b"Float").unwrap();
    half_precision.splice(kind..kind + 5, *b"Half");
    let module = [&b"}q\0"[..], &text("_modules"), b"}", &text("again"), b"h\0ss."];
    for (file, message) in [
        (complete[..complete.len() / 2].to_vec(), "cut off"),
        (complete[..complete.len() - 30].to_vec(), "cut off"),
        (flipped, "data/input.weight is damaged"),
        (archive([("nn.nnue".to_owned(), vec![1])]), "no data.pkl"),
        (archive([("a/data.pkl".to_owned(), pickle.clone())]), "is missing"),
        (torch.file(&pickle[..100]), "the pickle is cut off"),
        (torch.file(&vec![b'N'; 5 << 20]), "over 4 MiB"),
        (torch.file(&module.concat()), "no tensor input.bias"),
        (torch.file(&half_precision), "32-bit floats"),
        (Torch::with_single_table(22527, 8).file(&pickle), "its storage"),
        (with_shape("input.weight", &[1000, 16]), "feature sets"),
        (with_shape("input.weight", &[22528, 17]), "[22528, 16]"),
        (with_shape("layer_stacks.l2.linear.weight", &[256, 15]), "[256, 30]"),
        (with_shape("layer_stacks.l1.linear.weight", &[128, 12]), "L1 is 12"),
        (with_shape("layer_stacks.output.linear.weight", &[0, 32]), "but must be"),
    ] {
        let error = import(&file).expect_err(message);
        assert!(error.contains("last.ckpt: ") && error.contains(message), "{error}");
    }
}

#[test]
fn older_layer_names_are_read() {
    let mut torch = Torch::with_single_table(23296, 8);
    let rename = |key: String| key.replace(".factorized_linear", "_fact").replace(".linear", "");
    torch.0 = torch.0.into_iter().map(|(key, shape)| (rename(key), shape)).collect();
    let weights = import_checkpoint(&torch).unwrap();
    let renamed = import_checkpoint(&Torch::with_single_table(23296, 8)).unwrap();
    assert_eq!(weights.model().architecture(), renamed.model().architecture());
    for (tensor, key) in [
        (Tensor::SharedWeight, "layer_stacks.l1_fact.weight"),
        (Tensor::SharedBias, "layer_stacks.l1_fact.bias"),
        (Tensor::Weight(0), "layer_stacks.l1.weight"),
        (Tensor::Bias(1), "layer_stacks.l2.bias"),
        (Tensor::Weight(2), "layer_stacks.output.weight"),
    ] {
        assert_eq!(weights.tensor(tensor)[3], Torch::value(key, 0, 3), "{key}");
    }
    assert!(import(&torch.file(&torch.whole_model())).unwrap() == weights);

    // Until May 2022, the head had no squared activations and no shared bias.
    torch.0.remove("layer_stacks.l1_fact.bias");
    assert!(import_checkpoint(&torch).unwrap_err().contains("no tensor"));
    torch.set("layer_stacks.l2.weight", &[256, 15]);
    let weights = import_checkpoint(&torch).unwrap();
    let architecture = weights.model().architecture().as_stockfish().unwrap();
    let expected = nnue_format::Preset::Sfnnv4.architecture();
    assert_eq!((architecture.head, architecture.scales), (expected.head, expected.scales));
    assert_eq!(weights.tensor(Tensor::SharedBias), [0.0; 16]);
}
