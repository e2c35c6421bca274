use std::collections::HashSet;

use nnue_data::{Entry, Error, Shuffler};

use crate::support::generate_varied_games;

fn shuffle_entries(entries: &[Entry], seed: u64, memory: usize) -> Vec<Entry> {
    let directory = tempfile::tempdir().unwrap();
    let mut shuffler = Shuffler::new(seed, memory, directory.path()).unwrap();
    entries.chunks(777).for_each(|chunk| shuffler.add(chunk).unwrap());
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    let mut all = Vec::new();
    let keep = |chunk: &[Entry]| {
        assert!(44 * chunk.len() <= memory);
        all.extend_from_slice(chunk);
        Ok::<_, Error>(())
    };
    shuffler.finish(keep).unwrap();
    all
}

#[test]
fn the_order_is_uniform_and_depends_on_the_seed_but_not_on_the_memory() {
    let mut entries = generate_varied_games(100);
    for (index, entry) in (0..).zip(&mut entries) {
        entry.ply = index;
        entry.position = entry.position.with_clocks(index, 1);
    }
    let in_memory = shuffle_entries(&entries, 1, 1 << 20);
    // One level of files, and two.
    for memory in [1 << 16, 1 << 13] {
        assert!(shuffle_entries(&entries, 1, memory) == in_memory);
    }
    assert!(shuffle_entries(&entries, 2, 1 << 20) != in_memory);
    assert_eq!(in_memory.len(), entries.len());
    assert!(HashSet::<_>::from_iter(&in_memory) == HashSet::from_iter(&entries));
    let half = entries.len() as u16 / 2;
    let early = in_memory[..2000].iter().filter(|entry| entry.ply < half).count();
    let rising = in_memory[..2001].windows(2).filter(|pair| pair[0].ply < pair[1].ply).count();
    assert!((920..1080).contains(&early) && (950..1050).contains(&rising), "{early} {rising}");
}
