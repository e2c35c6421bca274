#![no_main]

nnue_fuzz::fuzz!(LAYOUT_DESCRIPTION);
