#![no_main]

nnue_fuzz::fuzz!(STOCKFISH_NET);
