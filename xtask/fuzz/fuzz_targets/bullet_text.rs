#![no_main]

nnue_fuzz::fuzz!(BULLET_TEXT);
