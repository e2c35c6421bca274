#![no_main]

nnue_fuzz::fuzz!(CHECKPOINT);
