#![no_main]

nnue_fuzz::fuzz!(LICHESS_EVALS);
