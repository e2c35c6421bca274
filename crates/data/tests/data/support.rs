use nnue_data::binpack::{Reader, Writer};
use nnue_data::{
    Compression, ConversionLosses, Dataset, Entry, Error, Filters, Format, Loader, LoaderOptions, Outcome,
};
use nnue_features::Position;
use nnue_features::cozy_chess::Board;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

/// Up to `plies` random moves of a game that White wins, all scored 0.
pub(crate) fn generate_random_game(mut board: Board, seed: u64, plies: u16) -> Vec<Entry> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut entries = Vec::new();
    for ply in 0..plies {
        let mut moves = Vec::new();
        board.generate_moves(|of_one_piece| {
            moves.extend(of_one_piece);
            false
        });
        let Some(&mv) = moves.choose(&mut rng) else {
            break;
        };
        let position = Position::from(&board);
        entries.push(Entry {
            position,
            mv: position.convert_move(mv),
            score: 0,
            ply,
            result: Outcome::Win.after_plies(ply),
        });
        board.play_unchecked(mv);
    }
    entries
}

/// Random games in which every score is the game's number.
pub(crate) fn generate_numbered_games(numbers: std::ops::Range<i16>, plies: u16) -> Vec<Entry> {
    let game = |score| {
        generate_random_game(Board::default(), score as u64, plies)
            .into_iter()
            .map(move |entry| Entry { score, ..entry })
    };
    numbers.flat_map(game).collect()
}

pub(crate) fn encode_binpack(entries: &[Entry]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes);
    entries.iter().for_each(|entry| writer.write(entry).unwrap());
    writer.finish().unwrap();
    bytes
}

pub(crate) fn decode_binpack(bytes: &[u8]) -> Result<Vec<Entry>, Error> {
    Reader::new("test.binpack", bytes).collect()
}

pub(crate) fn create_dataset(entries: &[Entry]) -> Dataset {
    Dataset::from_bytes("test.binpack", encode_binpack(entries)).unwrap()
}

pub(crate) fn unfiltered_options(batch_size: usize) -> LoaderOptions {
    LoaderOptions { batch_size, filters: Filters::NONE, ..LoaderOptions::default() }
}

pub(crate) fn copy_entries(entries: &[Entry], batch: &mut Vec<Entry>) {
    entries.clone_into(batch);
}

pub(crate) fn load_first_batch(dataset: &Dataset, options: &LoaderOptions) -> Result<Vec<Entry>, Error> {
    Loader::start(dataset, options, None, copy_entries)?.next_batch().cloned()
}

/// The bytes of a file with this name.
pub(crate) fn encode(name: &str, entries: &[Entry]) -> (Vec<u8>, ConversionLosses) {
    let (format, compression) = (Format::from_path(name.as_ref()), Compression::from_path(name.as_ref()));
    let mut bytes = Vec::new();
    let mut writer = nnue_data::Writer::new(&mut bytes, format.unwrap(), compression).unwrap();
    writer.write(entries).unwrap();
    let losses = writer.finish().unwrap();
    (bytes, losses)
}

pub(crate) fn decode(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<Entry>, Error> {
    Dataset::from_bytes(name, bytes.as_ref().to_vec())?.entries().collect()
}

/// Random games, standard and double Chess960, with every result and scores of every size.
pub(crate) fn generate_varied_games(count: u32) -> Vec<Entry> {
    let game = |number: u32| {
        let board = match number % 2 {
            0 => Board::default(),
            _ => Board::double_chess960_startpos(number * 7 % 960, number * 31 % 960),
        };
        let result = [Outcome::Win, Outcome::Draw, Outcome::Loss][number as usize % 3];
        let label = move |entry: Entry| Entry {
            score: (entry.ply.wrapping_add(number as u16).wrapping_mul(40503) as i16) | 1,
            result: result.after_plies(entry.ply),
            ..entry
        };
        generate_random_game(board, number.into(), 150).into_iter().map(label)
    };
    (0..count).flat_map(game).collect()
}

/// The entries of a file, and the warnings about it, joined by line breaks.
pub(crate) fn decode_with_warnings(name: &str, bytes: impl AsRef<[u8]>) -> (Vec<Entry>, String) {
    let dataset = Dataset::from_bytes(name, bytes.as_ref().to_vec()).unwrap();
    let entries = dataset.entries().map(Result::unwrap).collect();
    (entries, dataset.take_warnings().join("\n"))
}

pub(crate) fn decode_scores(name: &str, bytes: impl AsRef<[u8]>) -> Vec<i16> {
    let entries = decode(name, bytes).unwrap();
    entries.iter().map(|entry| entry.score).collect()
}

/// The message of the error that reading a file ends with.
pub(crate) fn decode_error(name: &str, bytes: impl AsRef<[u8]>) -> String {
    let entry_count = decode(name, bytes).map(|entries| entries.len());
    entry_count.unwrap_err().to_string()
}
