//! Comparisons with real engines and other people's data. One module per topic.
//!
//! Every test is `#[ignore]`d, and fails if what it needs is missing; see [`paths`].

#[path = "../support/mod.rs"]
mod support;

mod check;
mod converting;
mod data;
mod data_formats;
mod engines;
mod features;
mod headerless_nets;
mod matches;
mod official_nets;
mod outside_crate;
mod paths;
mod peer_tensors;
mod stack_table;
mod trained_nets;
mod training_optimizers;
mod training_steps;
