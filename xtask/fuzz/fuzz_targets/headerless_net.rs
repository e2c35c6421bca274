#![no_main]

nnue_fuzz::fuzz!(HEADERLESS_NET);
