#![no_main]

nnue_fuzz::fuzz!(LEB128);
