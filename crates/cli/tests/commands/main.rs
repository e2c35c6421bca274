//! Tests of the `nnue-cli` binary that need nothing outside the repository. One module per topic.

#[path = "../support/mod.rs"]
mod support;

mod bench;
#[cfg(unix)]
mod check;
mod checkpoints;
#[cfg(unix)]
mod codegen;
mod command_line;
mod data_convert;
#[cfg(unix)]
mod data_generate;
#[cfg(unix)]
mod data_inputs;
mod data_management;
mod data_stats;
mod data_teacher;
mod descriptions;
mod docs_loader;
mod dry_run;
mod eval;
#[cfg(unix)]
mod faults;
mod field_inputs;
mod format_versions;
mod grow;
mod import;
mod inspect;
mod json_reports;
mod loader;
#[cfg(unix)]
mod match_resume;
#[cfg(unix)]
mod matches;
#[cfg(unix)]
mod outputs;
mod own_engine;
mod provenance;
mod reorder;
mod resume;
mod runs;
mod serialize;
mod stockfish_recipe;
mod surface;
mod tensorboard;
mod train;
mod train_recipes;
mod train_settings;
mod train_sources;
mod train_teacher;
mod train_validation;
mod validate;
mod visualize;
#[cfg(windows)]
mod windows;
