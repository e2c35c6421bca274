//! Tests that need no engine, with one module per topic.

mod openings;
mod rules;
mod statistics;
