//! The codecs and the text encodings around a format.

use nnue_data::Compression;

use crate::support::{decode, decode_error, encode, generate_varied_games};

#[test]
fn every_codec_is_written_and_every_stream_of_it_is_read() {
    let games = generate_varied_games(2);
    let expected = decode("a.binpack", encode("a.binpack", &games).0).unwrap().repeat(2);
    for compression in Compression::ALL {
        let name = format!("a.binpack.{}", compression.extensions()[0]);
        let stream = encode(&name, &games).0;
        assert_eq!(Compression::from_magic(&stream), Some(compression));
        assert!(decode(&name, stream.repeat(2)).unwrap() == expected, "{name}");
        assert!(decode_error(&name, &stream[..stream.len() - 9]).contains(&name));
    }
}

#[test]
fn zeros_may_follow_a_gzip_member() {
    let games = generate_varied_games(2);
    let member = encode("a.plain.gz", &games).0;
    let padded = [&member[..], &[0; 200_001]].concat();
    let expected = decode("a.plain.gz", member.repeat(2)).unwrap();
    assert!(decode("a.plain.gz", padded.repeat(2)).unwrap() == expected);
    assert!(decode("a.plain.gz", [&padded[..], b"garbage"].concat()).is_err());
}

#[test]
fn utf16_text_reads_like_utf8_over_several_chunks() {
    let text = String::from_utf8(encode("a.plain", &generate_varied_games(30)).0).unwrap();
    let expected = decode("a.plain", &text).unwrap();
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let units = [0xFEFF].into_iter().chain(text.encode_utf16());
        let bytes: Vec<_> = units.flat_map(to_bytes).collect();
        let compressed = Compression::Zstd.compress(&bytes).unwrap();
        assert!(decode("a.plain", bytes).unwrap() == expected);
        assert!(decode("a.plain.zst", compressed).unwrap() == expected);
    }
}

#[test]
fn an_xz_stream_that_needs_a_dictionary_of_3_gib_is_rejected() {
    let stream = include_bytes!("../fixtures/huge-dictionary.xz");
    let error = decode("a.txt.xz", stream).unwrap_err();
    assert!(format!("{error:?}").contains("MemLimit"), "{error:?}");
}
