#![no_main]

nnue_fuzz::fuzz!(DATA_POSITION);
