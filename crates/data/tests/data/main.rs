//! Tests of the public API.

mod binpack;
mod compression;
mod damage;
mod dedup;
mod file_settings;
mod filters;
mod formats;
mod loader;
mod mixing;
mod oracles;
mod order;
mod pgn_dialects;
mod ranks;
mod recovery;
mod settings;
mod shuffle;
mod support;
mod tables;
mod text;
