//! Writing, detecting and rejecting files.

use nnue_format::{
    Architecture, Block, DetectedFileType, Encoding, NetFile, Network, Preset, ReadError, WeightsMut, WriteError,
};

const ENCODINGS: [Encoding; 2] = [Encoding::Raw, Encoding::Leb128];

fn parse_architecture(notation: &str) -> Architecture {
    notation.parse().unwrap()
}

/// A net whose every tensor differs from the others.
fn generate_random_net(architecture: Architecture) -> Network {
    let mut state = 1u32;
    let mut next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        state as i32
    };
    let mut net = Network::zeroed(architecture).unwrap();
    net.set_description("a test");
    net.bias_mut().fill_with(|| (next() >> 16) as i16);
    for table in net.tables_mut() {
        match table.weights_mut() {
            WeightsMut::I8(weights) => weights.fill_with(|| (next() >> 24) as i8),
            WeightsMut::I16(weights) => weights.fill_with(|| (next() >> 24) as i16),
        }
        table.psqt_mut().fill_with(|| next() >> 12);
    }
    for layer in net.stacks_mut().iter_mut().flatten() {
        layer.bias_mut().fill_with(&mut next);
        for output in 0..layer.bias().len() {
            layer.row_mut(output).fill_with(|| (next() >> 24) as i8);
        }
    }
    net
}

/// Asserts that `net` round-trips, and returns whether the file has an architecture tag.
fn round_trip_is_tagged(net: &Network, encoding: Encoding) -> bool {
    let bytes = net.to_bytes(encoding).unwrap();
    let file = NetFile::from_bytes(&bytes, None).unwrap();
    assert_eq!((&file.network, file.encoding), (net, encoding));
    bytes[8..12] != (net.description().len() as u32).to_le_bytes()
}

#[test]
fn file_hashes_match_stockfish() {
    let hashes = [
        (Preset::Sfnnv1, 0x3E5A_A6EE),
        (Preset::Sfnnv2, 0x3C10_3E72),
        (Preset::Sfnnv3, 0x1C10_2EEC),
        (Preset::Sfnnv5, 0x1C10_2EF2),
        (Preset::Sfnnv9, 0x1C10_20F2),
        (Preset::Sfnnv10, 0xEC10_2EF2),
        (Preset::Sfnnv16, 0xA85B_2205),
        (Preset::Sfnnv17, 0xA85B_2205),
        (Preset::Sfnnv18, 0xE5CD_8C39),
        (Preset::Sfnnv19, 0xC035_7A83),
        (Preset::Sfnnv20, 0x9A4F_CB66),
    ];
    for (preset, hash) in hashes {
        assert_eq!(preset.architecture().file_hash(), hash, "{preset}");
    }
}

#[test]
fn presets_are_valid_canonical_and_distinct() {
    for preset in Preset::ALL {
        let architecture = parse_architecture(preset.name());
        assert_eq!(architecture.canonical().preset(), Some(preset));
        assert_eq!(architecture.notation(), preset.name());
    }
}

#[test]
fn other_widths_are_detected_without_a_tag() {
    for notation in [
        "sfnnv1,l1=8",
        "sfnnv2,l1=24,l2=8,l3=16",
        "sfnnv2,l1=16,features=HalfKA",
        "sfnnv2,l1=8,features=HalfKP+HalfKA",
        "sfnnv3,l1=32",
        "sfnnv4,l1=16",
        "sfnnv5,l1=16",
        "sfnnv9,l1=40,l2=31,l3=64",
        "sfnnv9,l1=32,l2=7,l3=8,stacks=4,psqt=4",
        "sfnnv9,l1=32,stacks=1,psqt=0",
        "sfnnv10,l1=8",
        "sfnnv16,l1=8,l2=16,stacks=2,psqt=2",
        "sfnnv16,l1=8,features=HalfKAv2_hm+PP_3Wide",
        "sfnnv16,l1=8,features=HalfKAv2_hm",
        "sfnnv17,l1=8,stacks=1",
        "sfnnv18,l1=8",
        "sfnnv19,l1=8,l2=16",
        "sfnnv20,l1=8,l3=8",
        "sfnnv20,l1=8,features=PP_3Wide,psqt=2",
    ] {
        let net = generate_random_net(parse_architecture(notation).canonical());
        for encoding in ENCODINGS {
            assert!(!round_trip_is_tagged(&net, encoding), "{notation}, {encoding}");
        }
    }
}

#[test]
fn undetectable_architectures_are_tagged() {
    for notation in [
        "small,head=skip",
        "small,head=plain,l2=16",
        "small,activation=pairwise:255:9,ft=255",
        "small,l1=16,stacks=4",
        "small,l1=16,psqt=0",
        "small,l1=16,fc0=128,score=400,divide=sum",
        "sfnnv16,l1=8,fc2=64,hidden-max=100",
        "sfnnv17,l1=8",
        "small,l1=8,keys=piececount:anyqueen",
        "sfnnv18,l1=8,keys=pawnhalf,table=020102",
        "sfnnv20,l1=8,keys=pawnhalf,table=020102",
        "sfnnv20,l1=8,keys=queen:piececount:pawnhalf:manyoffi",
        "sfnnv20,l1=8,keys=piececount,stacks=32",
        "sfnnv20,l1=8,keys=",
    ] {
        let net = generate_random_net(parse_architecture(notation));
        for encoding in ENCODINGS {
            assert!(round_trip_is_tagged(&net, encoding), "{notation}, {encoding}");
        }
    }
}

#[test]
fn every_pair_of_blocks_round_trips() {
    let blocks = Block::ALL.into_iter().filter(|&block| block != Block::FullThreatsV10);
    for (first, second) in blocks.clone().flat_map(|a| blocks.clone().map(move |b| (a, b))) {
        if first != second {
            let pair = Architecture { l1: 32, ..Architecture::for_blocks(&[first, second]) };
            assert!(!round_trip_is_tagged(&Network::zeroed(pair).unwrap(), Encoding::Raw));
        }
    }
}

#[test]
fn sparse_sfnnv5_is_not_detected_as_sfnnv4() {
    let mut net = Network::zeroed(Preset::Sfnnv5.architecture()).unwrap();
    assert!(!round_trip_is_tagged(&net, Encoding::Raw));
    net.stacks_mut()[3][1].row_mut(5)[14] = 1;
    assert!(round_trip_is_tagged(&net, Encoding::Raw));
    net.stacks_mut()[7][1].row_mut(31)[15] = -1;
    assert!(!round_trip_is_tagged(&net, Encoding::Raw));
}

#[test]
fn any_description_round_trips() {
    let mut net = generate_random_net(parse_architecture("small,l1=8"));
    for description in [&b""[..], b"\xFF\x00", b"x [architecture sfnnv4]", b"x [architecture b]"] {
        net.set_description(description);
        round_trip_is_tagged(&net, Encoding::Leb128);
    }
}

#[test]
fn description_length_is_limited_for_stockfish_18() {
    let mut net = Network::zeroed(Preset::Small.architecture()).unwrap();
    net.set_description([b'x'; 256]);
    let mut bytes = net.to_bytes(Encoding::Leb128).unwrap();
    assert!(NetFile::from_bytes(&bytes, None).unwrap().releases().contains(&"18"));

    bytes.insert(12, b'x');
    bytes[8..12].copy_from_slice(&257u32.to_le_bytes());
    let file = NetFile::from_bytes(&bytes, None).unwrap();
    assert_eq!(file.releases(), ["16.1", "17", "17.1"]);
    let error = file.network.to_bytes(Encoding::Leb128).unwrap_err();
    assert!(matches!(error, WriteError::DescriptionTooLong { len: 257, limit: 256 }));
    assert!(Preset::Sfnnv16.architecture().check_description(&[b'x'; 257]).is_ok());
}

#[test]
fn truncation_is_always_detected() {
    for notation in ["small", "small,l1=8", "small,l1=8,psqt=0", "sfnnv20,l1=8,l2=2,l3=1,features=PP_3Wide"] {
        for encoding in ENCODINGS {
            let bytes = generate_random_net(parse_architecture(notation)).to_bytes(encoding).unwrap();
            let stacks = parse_architecture(notation).stack_hash().to_le_bytes();
            let between_stacks = (0..bytes.len()).filter(|&offset| bytes[offset..].starts_with(&stacks));
            let elsewhere = (4..120).chain((1..8).map(|i| bytes.len() * i / 7 - 1));
            for len in between_stacks.chain(elsewhere) {
                let error = Network::from_bytes(&bytes[..len]).unwrap_err();
                assert!(error.to_string().contains("cut off"), "{notation} at {len}: {error}");
            }
        }
    }
}

#[test]
fn errors_locate_corrupt_data() {
    let bytes = generate_random_net(Preset::Small.architecture()).to_bytes(Encoding::Leb128).unwrap();
    let error_after = |change: &dyn Fn(&mut Vec<u8>)| {
        let mut bytes = bytes.clone();
        change(&mut bytes);
        Network::from_bytes(&bytes).unwrap_err()
    };
    assert!(matches!(error_after(&|bytes| bytes.push(0)), ReadError::TrailingBytes { .. }));
    assert!(matches!(error_after(&|bytes| bytes[8..12].fill(255)), ReadError::Truncated { .. }));
    for fill_byte in [0x00, 0x81] {
        let error = error_after(&|bytes| bytes[9000..9100].fill(fill_byte)).to_string();
        assert!(error.contains("damaged") && error.contains("HalfKAv2_hm weights"), "{error}");
    }
    let last_stack = bytes.len() - 3304;
    let error = error_after(&|bytes| bytes[last_stack] ^= 1).to_string();
    assert!(error.contains(&format!("byte {last_stack}, in stack 7")), "{error}");
}

/// An sfnnv20 architecture that stores every third stack.
fn build_remapped_architecture(notation: &str) -> Architecture {
    let architecture = parse_architecture(notation);
    let table: Vec<u16> = (0..192).map(|raw| raw / 3 * 3 + 1).collect();
    architecture.clone().with_stack_selector(architecture.get_stack_selector().with_table(&table).unwrap())
}

#[test]
fn stack_table_is_data_of_the_net() {
    let preset = build_remapped_architecture("sfnnv20");
    assert_eq!((preset.preset(), preset.stacks, preset.canonical()), (Some(Preset::Sfnnv20), 64, preset.clone()));
    assert_eq!(parse_architecture(&preset.notation()), preset);
    assert_eq!(preset.raw_file_len(), 135_121_308 + 64 * 35208);
    assert!(Architecture { stacks: 8, ..preset }.validate().unwrap_err().to_string().contains("must be 64"));

    let net = generate_random_net(build_remapped_architecture("sfnnv20,l1=8"));
    assert_eq!(net.architecture().encoding(), Encoding::Raw);
    assert!(!round_trip_is_tagged(&net, Encoding::Raw));
    let bytes = net.to_bytes(Encoding::Raw).unwrap();
    assert_eq!(NetFile::from_bytes(&bytes, Some(&parse_architecture("sfnnv20,l1=8"))).unwrap().network, net);
    let other_keys = parse_architecture("sfnnv20,l1=8,keys=queen");
    let error = NetFile::from_bytes(&bytes, Some(&other_keys)).unwrap_err();
    assert!(matches!(error, ReadError::UnknownStackKeys { expected: 4, actual: 192 }));

    // The table follows a description of 6 bytes. Its stack count is at byte 26 and its first entry at 30.
    for (offset, value, expected) in [(26, 65, "count 64, not 65"), (30, 2, "maps 0 to 2"), (31, 1, "maps 0 to 257")] {
        let mut bytes = bytes.clone();
        bytes[offset] = value;
        let error = Network::from_bytes(&bytes).unwrap_err().to_string();
        assert!(error.contains("in the stack table") && error.contains(expected), "{error}");
    }
}

#[test]
fn truncated_sfnnv16_and_sfnnv17_are_not_confused() {
    for preset in [Preset::Sfnnv16, Preset::Sfnnv17] {
        let bytes = Network::zeroed(preset.architecture()).unwrap().to_bytes(Encoding::Leb128).unwrap();
        for (missing_len, section) in [(1, "the stacks"), (1 << 20, "the HalfKAv2_hm weights")] {
            let error = Network::from_bytes(&bytes[..bytes.len() - missing_len]).unwrap_err().to_string();
            assert!(error.contains("cut off") && error.contains(section), "{preset}: {error}");
        }
    }
}

#[test]
fn unknown_hashes_are_reported_as_newer() {
    // The offsets are those of the transformer hash, the file hash, the stack table's hash and the hash after the table.
    for (notation, offset) in [("small,l1=8", 21), ("small,l1=8", 7), ("sfnnv20,l1=8", 21), ("sfnnv20,l1=8", 417)] {
        let mut bytes = generate_random_net(parse_architecture(notation)).to_bytes(Encoding::Raw).unwrap();
        bytes[offset] ^= 0x55;
        let error = Network::from_bytes(&bytes).unwrap_err().to_string();
        assert!(error.contains("newer than") && !error.contains("damaged"), "{notation} at {offset}: {error}");
    }
}

#[test]
fn custom_architectures_have_a_base_preset() {
    for preset in &Preset::ALL[10..] {
        let architecture = parse_architecture(&format!("{preset},l1=8"));
        assert_eq!((architecture.base_preset(), architecture.encoding()), (*preset, preset.encoding()));
    }
}

#[test]
fn header_bit_flips_are_rejected() {
    for encoding in ENCODINGS {
        let mut bytes = generate_random_net(parse_architecture("small,l1=8")).to_bytes(encoding).unwrap();
        for bit in (0..12 * 8).chain(18 * 8..22 * 8) {
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(Network::from_bytes(&bytes).is_err(), "bit {bit}");
            bytes[bit / 8] ^= 1 << (bit % 8);
        }
    }
}

#[test]
fn other_file_types_are_detected() {
    let files: [(&[u8], _); 8] = [
        (b"", DetectedFileType::Empty),
        (b"\xEF\xBB\xBF\r\n<!doctype html><title>404</title>", DetectedFileType::Html),
        (b"\x1F\x8B\x08\x00", DetectedFileType::Compressed("gzip")),
        (b"PK\x03\x04", DetectedFileType::Zip),
        (b"version https://git-lfs.github.com/spec/v1\n", DetectedFileType::GitLfsPointer),
        (b"BINP\x10\x00", DetectedFileType::Binpack),
        (b"404: Not Found", DetectedFileType::Text),
        (b"\x01\x02\x03\x04\x05", DetectedFileType::Unknown(0x0403_0201)),
    ];
    for (bytes, expected) in files {
        assert!(matches!(Network::from_bytes(bytes), Err(ReadError::WrongFileType(k)) if k == expected));
    }
    let endless = Network::from_reader(std::io::repeat(0));
    assert!(matches!(endless, Err(ReadError::WrongFileType(DetectedFileType::Zeros))));
}

#[test]
fn requested_architecture_must_match_the_header() {
    let bytes = generate_random_net(Preset::Small.architecture()).to_bytes(Encoding::Raw).unwrap();
    let error = NetFile::from_bytes(&bytes, Some(&parse_architecture("sfnnv6"))).unwrap_err().to_string();
    assert!(error.contains("not that of sfnnv6") && error.contains("holds small"), "{error}");
    let skip = parse_architecture("small,head=skip");
    let file = NetFile::from_reader(&bytes[..], Some(&skip)).unwrap();
    assert_eq!((file.network.architecture(), file.releases()), (&skip, vec![]));
}

#[test]
fn validation_errors_name_the_limit() {
    for (notation, expected) in [
        ("sfnnv11", "unknown architecture"),
        ("19", "sfnnv16 (Stockfish 19), sfnnv17,"),
        ("small,l1=100", "multiple of 8"),
        ("small,l1=999999999999", "L1"),
        ("small,fc0=100", "power of two"),
        ("small,activation=pairwise:255:7", "largest input of fc0"),
        ("small,features=HalfKP+HalfKP", "only once"),
        ("sfnnv20,keys=queens", "unknown stack key"),
        ("sfnnv20,stacks=16", "384 combinations"),
        ("sfnnv20,table=00", "has 1 entries"),
        ("sfnnv20,table=0", "cannot read"),
        ("small,stacks=33", "from 1 to 32"),
        ("small,width=3", "l1=128"),
    ] {
        let error = notation.parse::<Architecture>().unwrap_err().to_string();
        assert!(error.contains(expected), "{notation}: {error}");
    }
}

#[test]
fn tensors_are_aligned() {
    let net = generate_random_net(parse_architecture("sfnnv10,l1=8")).clone();
    let dense = net.stacks().iter().flatten();
    let starts = dense
        .flat_map(|layer| [layer.bias().as_ptr().addr(), layer.padded_weights().as_ptr().addr()])
        .chain(net.tables().iter().map(|table| table.psqt().as_ptr().addr()))
        .chain([net.bias().as_ptr().addr()]);
    assert!(starts.into_iter().all(|address| address % 64 == 0));
}
