//! The layout of a headerless net, and parsing its description.

use nnue_format::headerless::{
    Activation, Architecture, ClockBuckets, Header, Inputs, IntegerLayer, KingBuckets, LayoutDescriptionError,
    LayoutPreset, Network, ThreatVictims, Transposition,
};
use nnue_format::spec::{LayerInputs, LayerStackSelector, PieceCountBuckets, StackKey};
use nnue_format::{Block, Part, ValueType, Values};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

fn generate_stack_selector(rng: &mut Xoshiro256PlusPlus) -> LayerStackSelector {
    let table = PieceCountBuckets::from_table(std::array::from_fn(|_| rng.random_range(0..3)));
    let buckets = [table, PieceCountBuckets::equal_width(12)].choose(rng).unwrap().clone();
    let mut keys = StackKey::list_all(buckets).to_vec();
    keys.shuffle(rng);
    keys.truncate(rng.random_range(1..=2));
    let selector = LayerStackSelector::new(keys).unwrap();
    let group_size = rng.random_range(1..=2);
    let table = Vec::from_iter((0..selector.raw_count() as u16).map(|raw| raw - raw % group_size));
    selector.with_table(&table).unwrap()
}

fn add_integer_head(a: &mut Architecture, rng: &mut Xoshiro256PlusPlus) {
    if a.hidden.is_empty() {
        return;
    }
    (a.psqt_buckets, a.scales.fc0_weight) = (0, 64);
    for index in 0..=a.hidden.len() {
        let mut layer = IntegerLayer { bias_scale: f64::from(1 << 20), ..IntegerLayer::default() };
        layer.input_shift = if index > 0 { rng.random_range(0..3) } else { 0 };
        if index < a.hidden.len() {
            (layer.product_shift, layer.output_shift) = (rng.random_range(0..3), rng.random_range(6..10));
            layer.activation_scale = 4096;
        }
        layer.weight_scale = layer.bias_scale / layer.compute_scale_ratio(a.get_input_scale(index));
        a.integer_head.push(layer);
    }
}

/// Valid architectures that vary in everything that a layout description specifies.
fn generate_architectures() -> impl Iterator<Item = Architecture> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let generate = move || {
        let rng = &mut rng;
        let mut a = Architecture::simple(8 * rng.random_range(1..9));
        let bucket_count = *[1, 1, 3, 12].choose(rng).unwrap();
        let map = (0..*[32, 64].choose(rng).unwrap()).map(|_| rng.random_range(0..bucket_count));
        let buckets = KingBuckets(map.collect());
        a.inputs = vec![
            Inputs::Pieces(buckets.clone()),
            Inputs::MergedKings(buckets),
            Inputs::Rotated(Box::new(Inputs::Pieces(KingBuckets(vec![0; 32])))),
            Inputs::Clock(ClockBuckets(vec![14, 22, 90])),
            Inputs::Threats(ThreatVictims::from_letters(["PN", "-", "-", "-", "-", "R"]).unwrap()),
            Inputs::Block(Block::Pp3Wide),
            Inputs::Custom { name: "pawn ranks".to_owned(), rows: 48 },
        ];
        a.inputs.shuffle(rng);
        a.inputs.truncate(rng.random_range(1..=3));
        a.hidden = [&[][..], &[1], &[16, 32], &[16, 16]].choose(rng).unwrap().to_vec();
        a.activation = *Activation::ALL.choose(rng).unwrap();
        if !a.hidden.is_empty() {
            a.hidden_activation = *Activation::ALL.choose(rng).unwrap();
            a.scales.shift = rng.random_range(0..10) * u32::from(a.activation.multiplies());
        }
        (a.stacks, a.psqt_buckets) = (rng.random_range(1..9), rng.random_range(0..3));
        if a.hidden.len() == 2 {
            a.l3_activation = Activation::ALL.choose(rng).copied().filter(|&l3| l3 != a.hidden_activation);
            a.output_inputs = *LayerInputs::ALL.choose(rng).unwrap();
        }
        if rng.random_bool(0.4) {
            a = a.with_stack_selector(generate_stack_selector(rng));
        }
        let bytes: Vec<u8> = (0..*[0, 0, 5].choose(rng).unwrap()).map(|_| rng.random()).collect();
        a.header = Header { len: bytes.len() + *[0, 59].choose(rng).unwrap(), bytes };
        a.scales.transformer = rng.random_range(100..300);
        a.scales.fc0_weight = rng.random_range(1..200);
        a.scales.score = rng.random_range(1..1000);
        a.padding = *[64, 1, 1000].choose(rng).unwrap();
        if rng.random_bool(0.5) {
            add_integer_head(&mut a, rng);
        }
        a = a.clone().with_layout(LayoutPreset::default_for(&a));
        match rng.random_bool(0.3) {
            true => a.bucket_padding = [1, 64, 100].choose(rng).copied(),
            false => a.layout.shuffle(rng),
        }
        for index in 0..a.layout.len() {
            let mut changed = a.clone();
            let stored = &mut changed.layout[index];
            stored.value_type = *ValueType::ALL.choose(rng).unwrap();
            stored.scale = *[None, Some(0.3), Some(500.0)].choose(rng).unwrap();
            let orders = [
                Transposition::None,
                Transposition::Whole,
                Transposition::PerBucket,
                Transposition::Fours,
                Transposition::PackedFours,
            ];
            stored.transposition = *orders.choose(rng).unwrap();
            if changed.validate().is_ok() {
                a = changed;
            }
        }
        a
    };
    std::iter::repeat_with(generate).filter(|architecture| architecture.validate().is_ok())
}

#[test]
fn description_round_trips() {
    for expected in generate_architectures().take(500) {
        let text = expected.describe_layout().to_string();
        let edited = format!("\u{FEFF}My net\r\n{}\r\nTrained in May", text.replace('\n', " \r\n"));
        for text in [text, edited] {
            let actual = Architecture::from_layout_description(&text);
            let actual = actual.unwrap_or_else(|error| panic!("{error}\n{text}")).unwrap();
            assert_eq!(actual.file_len(), expected.file_len());
            assert_eq!(actual.get_bucket_stride(), expected.get_bucket_stride());
            let (padding, bucket_padding) = (expected.padding, expected.bucket_padding);
            assert_eq!(Architecture { padding, bucket_padding, ..actual }, expected);
        }
    }
}

#[test]
fn damaged_description_is_rejected_without_a_panic() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    for architecture in generate_architectures().take(30) {
        let text = architecture.describe_layout().to_string();
        let digit_offsets: Vec<_> = text.match_indices(|c: char| c.is_ascii_digit()).collect();
        for replacement in ["0", "7", "99999", "2147483647", "18446744073709551615", "-1", "é"].repeat(8) {
            let mut damaged = text.clone();
            let &(offset, _) = digit_offsets.choose(&mut rng).unwrap();
            damaged.replace_range(offset..=offset, replacement);
            // A changed value that nothing else depends on gives another valid description.
            if let Ok(accepted) = Architecture::from_layout_description(&damaged) {
                let regenerated = accepted.unwrap().describe_layout().to_string();
                assert!(regenerated.split_whitespace().eq(damaged.split_whitespace()), "{damaged}");
            }
        }
        assert!(Architecture::from_layout_description(&text[..text.len() - 3]).is_err());
    }
    assert!(matches!(Architecture::from_layout_description("My best net"), Ok(None)));
}

#[test]
fn any_difference_but_padding_and_clip_is_a_mismatch() {
    let described = Architecture::simple(32);
    let mut requested = Architecture { padding: 1, clip: 0.5, ..described.clone() };
    described.check_same_layout_description(&requested).unwrap();
    requested.scales.score = 200;
    let error = described.check_same_layout_description(&requested).unwrap_err();
    assert!(matches!(error, LayoutDescriptionError::Mismatch { .. }));
    assert!(error.to_string().contains("* 400 / 16320"), "{error}");
}

/// A description is checked against the current wording, which must therefore match stored files.
#[test]
fn description_of_the_first_release_is_parsed() {
    let text = include_str!("fixtures/version-1.bin.txt");
    let architecture = Architecture::from_layout_description(text).unwrap().unwrap();
    assert_eq!(architecture.to_string(), text.lines().next().unwrap());
    assert_eq!(architecture.file_len(), 266_816);
}

#[test]
fn each_value_is_read_from_its_byte_offset_and_written_back_there() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    for architecture in generate_architectures().filter(|a| a.file_len() < 300_000).take(150) {
        let mut file = vec![0; architecture.file_len() as usize];
        file[..architecture.header.bytes.len()].copy_from_slice(&architecture.header.bytes);
        let mut samples = Vec::new();
        for (part, value) in architecture.parts().into_iter().flat_map(|part| (1..9_i8).map(move |value| (part, value)))
        {
            let [row_count, column_count] = architecture.shape(part);
            let (row, column) = (rng.random_range(0..row_count), rng.random_range(0..column_count));
            let value_type = architecture.get_stored_tensor(part).value_type;
            let bytes =
                if value_type == ValueType::F32 { f32::from(value).to_le_bytes() } else { [value as u8, 0, 0, 0] };
            let offset = architecture.get_byte_offset(part, row, column) as usize;
            file[offset..][..value_type.size()].copy_from_slice(&bytes[..value_type.size()]);
            samples.retain(|&(other, index, _)| (other, index) != (part, row * column_count + column));
            samples.push((part, row * column_count + column, value));
        }
        let network = Network::from_reader(&file[..], architecture.clone()).unwrap();
        for (part, index, expected) in samples {
            let actual = match network.values(part) {
                Values::I8(values) => f64::from(values[index]),
                Values::I16(values) => f64::from(values[index]),
                Values::I32(values) => f64::from(values[index]),
                Values::F32(values) => f64::from(values[index]),
            };
            assert_eq!(actual, f64::from(expected), "{part}: {}", architecture.describe_layout());
        }
        let mut written = Vec::new();
        network.write(&mut written).unwrap();
        assert!(written == file, "{}", architecture.describe_layout());
    }
}

#[test]
fn header_is_verified_and_buckets_are_padded() {
    let header = Header { len: 8, ..Header::from_hex("4e 4E").unwrap() };
    let mut architecture = Architecture { stacks: 2, header, bucket_padding: Some(64), ..Architecture::simple(8) };
    architecture.layout[2].transposition = Transposition::Fours;
    let dense_offset = 8 + 2 * (768 * 8 + 8);
    assert_eq!(architecture.get_byte_offset(Part::LayerWeights(0), 1, 5), dense_offset + 64 + 2 * 5);
    assert_eq!(architecture.get_byte_offset(Part::LayerBias(0), 0, 1), dense_offset + 64 + 2 * 16);

    let mut file = vec![0x4e; architecture.file_len() as usize];
    Network::from_reader(&file[..], architecture.clone()).unwrap();
    file[1] = 0;
    let error = Network::from_reader(&file[..], architecture).unwrap_err().to_string();
    assert!(error.contains("the byte 4e, not 00"), "{error}");
}
