//! Writes files shaped like those of nnue-pytorch.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// Each float tensor's shape and each index tensor's values, by their keys.
pub(crate) struct Torch(pub(crate) BTreeMap<String, Vec<usize>>, pub(crate) BTreeMap<String, Vec<i64>>);

pub(crate) const PICKLE: &str = "any name/data.pkl";

/// Unused values before each storage's first row and after every row.
const GAP: usize = 3;

impl Torch {
    /// The model of nnue-pytorch 024b206, with this many real and virtual rows.
    pub(crate) fn with_single_table(rows: usize, l1: usize) -> Self {
        let mut torch = Self::head(l1, [[16, l1], [32, 30], [1, 32]]);
        torch.set("input.weight", &[rows, l1 + 8]);
        torch
    }

    /// The model of nnue-pytorch 9f72946, with L2 4 and L3 6, and blocks of these many rows.
    pub(crate) fn with_block_tables(blocks: &[usize], l1: usize) -> Self {
        let mut torch = Self::head(l1, [[4, l1], [6, 8], [1, 20]]);
        for (index, &rows) in blocks.iter().enumerate() {
            torch.set(&format!("input.features.{index}.weight"), &[rows, l1 + 8]);
            if rows == 24576 {
                torch.set(&format!("input.features.{index}.virtual_weight"), &[768, l1 + 8]);
            }
        }
        torch
    }

    /// The model of nnue-pytorch 5441e7a, with L1 8, L2 4 and L3 4, blocks of these many rows, and factors of these many groups.
    pub(crate) fn with_stack_table(blocks: &[usize], table: &[i64], group_counts: &[usize]) -> Self {
        let mut torch = Self(BTreeMap::new(), [("layer_stacks.stack_fallback".to_owned(), table.to_vec())].into());
        torch.set("input.bias", &[8]);
        for (index, &rows) in blocks.iter().enumerate() {
            torch.set(&format!("input.features.{index}.weight"), &[rows, 8]);
            if rows % 768 == 0 {
                torch.set(&format!("input.features.{index}.virtual_weight"), &[768, 8]);
            }
        }
        torch.set("layer_stacks.l1.factorized_linear.weight", &[4, 8]);
        torch.set("layer_stacks.l1.factorized_linear.bias", &[4]);
        let stack_count = (0..).zip(table).filter(|&(raw, &target)| raw == target).count();
        for (layer, outputs, inputs) in [("l1", 4, 8), ("l2", 4, 8), ("output", 1, 16)] {
            torch.set(&format!("layer_stacks.{layer}.linear.weight"), &[stack_count * outputs, inputs]);
            torch.set(&format!("layer_stacks.{layer}.linear.bias"), &[stack_count * outputs]);
            for (factor, count) in group_counts.iter().enumerate() {
                torch.set(&format!("layer_stacks.{layer}.group_factor_w.{factor}"), &[count * outputs, inputs]);
                torch.set(&format!("layer_stacks.{layer}.group_factor_b.{factor}"), &[count * outputs]);
            }
        }
        torch
    }

    fn head(l1: usize, [fc0, fc1, fc2]: [[usize; 2]; 3]) -> Self {
        let mut torch = Self(BTreeMap::new(), BTreeMap::new());
        torch.set("input.bias", &[l1 + 8]);
        for (layer, stacks, [outputs, inputs]) in
            [("l1.factorized_linear", 1, fc0), ("l1.linear", 8, fc0), ("l2.linear", 8, fc1), ("output.linear", 8, fc2)]
        {
            torch.set(&format!("layer_stacks.{layer}.weight"), &[stacks * outputs, inputs]);
            torch.set(&format!("layer_stacks.{layer}.bias"), &[stacks * outputs]);
        }
        torch
    }

    pub(crate) fn set(&mut self, key: &str, shape: &[usize]) {
        self.0.insert(key.to_owned(), shape.to_vec());
    }

    /// The weight at `row` and `column` of the tensor `key`.
    pub(crate) fn value(key: &str, row: usize, column: usize) -> f32 {
        let hash = (row * 7919 + column * 104_729 + key.bytes().map(usize::from).sum::<usize>() * 31) % 1009;
        (hash as f32 - 480.0) / 4096.0
    }

    /// The pickle of a `.ckpt`. `extra_entries` holds further keys and values of its outer dictionary.
    pub(crate) fn checkpoint(&self, extra_entries: &[u8]) -> Vec<u8> {
        self.checkpoint_with_state(extra_entries, &[])
    }

    /// The pickle of a `.ckpt` after 3 epochs and 300 steps of AdamW, whose `groups` hold the tensors of these keys.
    /// Both moments of each tensor are views of its own storage.
    pub(crate) fn checkpoint_with_adamw(&self, groups: &[Vec<String>]) -> Vec<u8> {
        let (mut states, mut pickled_groups, mut number) = (Vec::new(), Vec::new(), 0);
        for group in groups {
            pickled_groups.extend([&b"}("[..], &text("amsgrad"), b"\x89", &text("params"), b"]("].concat());
            for key in group {
                let moments = ["exp_avg", "exp_avg_sq"].map(|name| [text(name), self.tensor(key)].concat());
                states.extend([&[b'K', number][..], b"}(", &moments.concat(), b"u"].concat());
                pickled_groups.extend([b'K', number]);
                number += 1;
            }
            pickled_groups.extend(b"eu");
        }
        let optimizer = [&text("state")[..], b"}(", &states, b"u", &text("param_groups"), b"](", &pickled_groups, b"e"];
        let optimizer = [&text("optimizer_state_dict")[..], b"}(", &optimizer.concat(), b"u"].concat();
        let counts = [&text("epoch")[..], b"K\x02", &text("global_step"), b"M\x2C\x01"].concat();
        self.checkpoint_with_state(&counts, &optimizer)
    }

    fn checkpoint_with_state(&self, extra_entries: &[u8], extra_state: &[u8]) -> Vec<u8> {
        let entry = |key: &String| [text(&format!("model._orig_mod.{key}")), self.tensor(key)].concat();
        let state: Vec<u8> = self.0.keys().chain(self.1.keys()).flat_map(entry).collect();
        let ordered = b"ccollections\nOrderedDict\n)R(";
        [b"\x80\x02}(", extra_entries, &text("state_dict"), ordered, &state, extra_state, b"uu."].concat()
    }

    /// The pickle of a `.pt`.
    pub(crate) fn whole_model(&self) -> Vec<u8> {
        [&b"\x80\x02"[..], &self.module("", &[]), b"."].concat()
    }

    /// The pickle of a `.pt` that records its stack keys.
    pub(crate) fn whole_model_with_keys(&self, keys: &str) -> Vec<u8> {
        [&b"\x80\x02"[..], &self.module("", &[text("ls_keys"), text(keys)].concat()), b"."].concat()
    }

    fn module(&self, prefix: &str, attributes: &[u8]) -> Vec<u8> {
        let (mut parameters, mut buffers, mut children) = (Vec::new(), Vec::new(), BTreeMap::new());
        for key in self.0.keys().chain(self.1.keys()) {
            match key.strip_prefix(prefix).map(|rest| (rest, rest.split_once('.'))) {
                None => {}
                Some((_, Some((child, _)))) => drop(children.insert(child, text(child))),
                Some((name, None)) if self.1.contains_key(key) => {
                    buffers.extend([text(name), self.tensor(key)].concat())
                }
                Some((name, None)) => {
                    let wrap = b"ctorch._utils\n_rebuild_parameter\n";
                    parameters.extend([&text(name)[..], wrap, &self.tensor(key), b"\x88\x86R"].concat());
                }
            }
        }
        let child = |(name, key): (&str, Vec<u8>)| [key, self.module(&format!("{prefix}{name}."), &[])].concat();
        let children: Vec<u8> = children.into_iter().flat_map(child).collect();
        let dictionary = |name, entries: &[u8]| [&text(name)[..], b"}(", entries, b"u"].concat();
        let state = [
            dictionary("_parameters", &parameters),
            dictionary("_buffers", &buffers),
            dictionary("_modules", &children),
        ];
        [&b"cmodel\nModule\n)\x81}("[..], &state.concat(), attributes, b"ub"].concat()
    }

    fn tensor(&self, key: &str) -> Vec<u8> {
        let (shape, kind) = match self.1.get(key) {
            Some(indices) => (&vec![indices.len()], &b"ctorch\nLongStorage\n"[..]),
            None => (&self.0[key], &b"ctorch\nFloatStorage\n"[..]),
        };
        let strides = &[shape[shape.len() - 1] + GAP, 1][2 - shape.len()..];
        let integer = |&n: &usize| [&b"J"[..], &(n as u32).to_le_bytes()].concat();
        let tuple = |ns: &[usize]| [b"(".to_vec(), ns.iter().flat_map(integer).collect(), b"t".to_vec()].concat();
        let storage = [&text("storage")[..], kind, &text(key), &text("cuda:0")];
        let call = b"ctorch._utils\n_rebuild_tensor_v2\n((";
        [&call[..], &storage.concat(), b"tQ", &integer(&GAP), &tuple(shape), &tuple(strides), b"\x89tR"].concat()
    }

    /// The archive of a pickle and all storages.
    pub(crate) fn file(&self, pickle: &[u8]) -> Vec<u8> {
        archive(self.storages().chain([(PICKLE.to_owned(), pickle.to_vec())]))
    }

    /// The name in the archive and the bytes of each storage.
    pub(crate) fn storages(&self) -> impl Iterator<Item = (String, Vec<u8>)> {
        let indices = self.1.iter().map(|(key, indices)| {
            let values = [-1; GAP].iter().chain(indices).copied();
            (format!("any name/data/{key}"), values.flat_map(i64::to_le_bytes).collect())
        });
        indices.chain(self.0.iter().map(|(key, shape)| {
            let (&columns, rows) = shape.split_last().unwrap();
            let row = |row| (0..columns).map(move |i| Self::value(key, row, i)).chain([f32::NAN; GAP]);
            let values = [f32::NAN; GAP].into_iter().chain((0..rows.iter().product()).flat_map(row));
            (format!("any name/data/{key}"), values.flat_map(f32::to_le_bytes).collect())
        }))
    }
}

pub(crate) fn archive(entries: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    // With the headers that files beyond 4 GiB have.
    let options = SimpleFileOptions::default().large_file(true).compression_method(CompressionMethod::Stored);
    for (name, bytes) in entries {
        zip.start_file(name, options).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A string in a pickle.
pub(crate) fn text(text: &str) -> Vec<u8> {
    [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}
