#![no_main]

nnue_fuzz::fuzz!(MARLINFORMAT);
