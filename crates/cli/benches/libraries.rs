//! The library calls behind the commands, on the binpack that `NNUE_BENCH_DATA` names and on ten copies of it.

use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};

use criterion::{Criterion, SamplingMode, Throughput};
use nnue_codegen::Language;
use nnue_data::{Dataset, DuplicateFinder, Entry, Error, Filters, GameGrouper, Shuffler, Split, Stats};
use nnue_eval::{Evaluator, Position};
use nnue_format::headerless::{Architecture, Network};
use nnue_games::{Adjudication, Book, Opening};
use nnue_model::{Grown, Initial, Model};
use nnue_selfplay::{GameConfig, NetPlayer, NetPlayerConfig, Openings, play_game};
use nnue_sparse_kernels::{Backend, Cpu, Topology};
use nnue_train::{Plan, Recipe, RunFolder, RunSummary, ValidationRecipe, ValidationSet, WeightsFile, path_to_toml};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/sample.binpack");
const MEMORY_BYTES: usize = 1 << 30;
const SPILLING_MEMORY_BYTES: usize = 4 << 20;

/// Times `run`, which returns the number of items that it processed.
fn bench_call(criterion: &mut Criterion, name: &str, size: &str, mut run: impl FnMut() -> u64) {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(run()));
    group.bench_function(size, |bencher| bencher.iter(&mut run));
}

fn create_backend(topology: Topology, _: usize) -> Result<Box<dyn Backend>, Box<dyn std::error::Error + Send + Sync>> {
    Ok(Box::new(Cpu::new(topology, 0)?))
}

fn parse_recipe(data: &Path, settings: &str) -> Recipe {
    let data = path_to_toml(data);
    let text = format!("data = [{data}]\nno-filters = true\nmax-epochs = 1\n{}", settings.replace("; ", "\n"));
    Recipe::default().with_toml(&text, "".as_ref()).unwrap()
}

fn run_training(data: &Path, settings: &str, output_directory: &Path) {
    let plan = Plan::new(parse_recipe(data, settings), None, None).unwrap();
    plan.run(&RunFolder::at(output_directory, None).unwrap(), &mut create_backend, &mut |_| {}).unwrap();
}

/// Returns the number of entries.
fn read_entries(dataset: &Dataset, mut consume: impl FnMut(&[Entry]) -> Result<(), Error>) -> u64 {
    let mut entry_count = 0;
    let read = dataset.read_all(None, 0, |entries, _| {
        entry_count += entries.len() as u64;
        consume(entries)
    });
    read.unwrap();
    entry_count
}

fn bench_data(criterion: &mut Criterion, size: &str, data: &Path, scratch_directory: &Path) {
    let dataset = Dataset::open([data]).unwrap();
    let entry_count = read_entries(&dataset, |_| Ok(()));
    bench_call(criterion, "stats", size, || {
        black_box(Stats::compute_with_unique(&dataset, &Filters::default(), |_| {}).unwrap());
        entry_count
    });
    for (name, memory_bytes) in [("dedup", MEMORY_BYTES), ("dedup-spilled", SPILLING_MEMORY_BYTES)] {
        bench_call(criterion, name, size, || {
            let mut finder = DuplicateFinder::new(memory_bytes, scratch_directory).unwrap();
            read_entries(&dataset, |entries| finder.add(entries));
            let mut filter = finder.finish(|| Ok::<_, Error>(())).unwrap();
            read_entries(&dataset, |entries| entries.iter().try_for_each(|_| filter.is_next_duplicate().map(drop)))
        });
    }
    bench_call(criterion, "shuffle", size, || {
        let mut shuffler = Shuffler::new(0, MEMORY_BYTES, scratch_directory).unwrap();
        read_entries(&dataset, |entries| shuffler.add(entries));
        shuffler.finish(|_| Ok::<_, Error>(())).unwrap();
        entry_count
    });
    bench_call(criterion, "split", size, || {
        let mut grouper = GameGrouper::new(true);
        read_entries(&dataset, |entries| {
            grouper.add(entries, |game| _ = black_box(Split::holds_out(game, 0.01)));
            Ok(())
        })
    });
    let both = Dataset::open([data, data]).unwrap();
    bench_call(criterion, "interleave", size, || {
        both.read_interleaved(None, 0, |_, _| Ok::<_, Error>(())).unwrap();
        2 * entry_count
    });
}

fn bench_weekly_loop(criterion: &mut Criterion, copy_count: u64, data: &Path, run: &Path, evaluator: &Evaluator) {
    let size = &format!("x{copy_count}");
    let entry_count = read_entries(&Dataset::open([data]).unwrap(), |_| Ok(()));
    bench_call(criterion, "validate", size, || {
        let stage = parse_recipe(data, "").stages.remove(0);
        let recipe = ValidationRecipe::from_stage(stage, evaluator.network().architecture()).unwrap();
        let set = ValidationSet::open(recipe.with_data(vec![data.to_owned()])).unwrap();
        black_box(set.compare(std::slice::from_ref(evaluator), 0, &mut |_| {}).unwrap());
        entry_count
    });
    bench_call(criterion, "dry-run", size, || {
        let plan = Plan::new(parse_recipe(data, "arch = 'sfnnv9'"), None, None).unwrap();
        plan.dry_run(&mut create_backend, &mut |_| {}).unwrap().len() as u64
    });
    let position_count = 65536 * copy_count;
    let teacher = path_to_toml(run);
    let settings =
        format!("inputs = 768; l1 = 128; epoch-size = {position_count}; validation-size = 0; teacher = {teacher}");
    bench_call(criterion, "teacher", size, || {
        run_training(data, &settings, tempfile::tempdir().unwrap().path());
        position_count
    });
    bench_call(criterion, "runs", size, || {
        let runs: Vec<_> = (0..100 * copy_count).map(|_| RunSummary::read(run)).collect();
        black_box(RunSummary::list_differing_settings(&runs));
        runs.len() as u64
    });
}

fn bench_self_play(criterion: &mut Criterion, game_count: u64, evaluator: &Evaluator) {
    let book = Book::new(vec![Opening::new(Position::START).unwrap()], 0).unwrap();
    let config = GameConfig {
        openings: Openings { book, random_plies: 8, max_score: 400 },
        seed: 42,
        piece_removal_percentage: 0,
        adjudication: Adjudication::DEFAULT,
        interrupt: Default::default(),
    };
    let player_config = NetPlayerConfig { depth: 1, candidates: 2, random_moves: 5, pawn_value: 361 };
    bench_call(criterion, "generate", &format!("{game_count} games"), || {
        let mut player = NetPlayer::new(evaluator, player_config, config.interrupt.clone());
        (0..game_count).map(|index| play_game(&mut player, &config, index).unwrap().entries.len() as u64).sum()
    });
}

fn bench_nets(criterion: &mut Criterion) {
    let parse_model = |architecture: &str| Model::factorised(architecture.parse().unwrap()).unwrap();
    for (source_name, target_name) in [("small", "small,l1=256"), ("sfnnv5", "sfnnv8")] {
        let (source, target) = (parse_model(source_name), parse_model(target_name));
        bench_call(criterion, "grow-and-export", source_name, || {
            let grown = Grown::new(Box::new(Initial::new(&source, 1)), &target, 2).unwrap();
            black_box(target.export(&grown).unwrap());
            1
        });
    }
    for width in [256, 2560] {
        let network = Network::zeroed(Architecture::simple(width)).unwrap().into();
        bench_call(criterion, "codegen", &format!("768x{width}"), || {
            nnue_codegen::generate(&network, Language::Cpp).unwrap().len() as u64
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let sample = std::env::var_os("NNUE_BENCH_DATA").map_or(SAMPLE.into(), PathBuf::from);
    let scratch = tempfile::tempdir().unwrap();
    let run = scratch.path().join("run");
    run_training(&sample, "arch = 'sfnnv5'; epoch-size = 500000", &run);
    let network = WeightsFile::open(&run.join("last.nnue"), None).unwrap().into_export(None).unwrap().network;
    let evaluator = Evaluator::from_any(network, &Default::default()).unwrap();
    for copy_count in [1, 10] {
        let data = scratch.path().join(format!("x{copy_count}.binpack"));
        fs::write(&data, fs::read(&sample).unwrap().repeat(copy_count as usize)).unwrap();
        bench_data(&mut criterion, &format!("x{copy_count}"), &data, scratch.path());
        bench_weekly_loop(&mut criterion, copy_count, &data, &run, &evaluator);
        bench_self_play(&mut criterion, 20 * copy_count, &evaluator);
    }
    bench_nets(&mut criterion);
    criterion.final_summary();
}
