// The forms of a batch that the sorting kernels leave for the transformer's kernels.
#pragma once

#include "common.cuh"

constexpr uint32_t QUAD = 4;            // Entries that are loaded together. Lists and runs are padded to it.
constexpr uint32_t ROW_ALIGNMENT = 128; // In bytes; the unit of a row's address in the quantized weights.
constexpr uint32_t I8_ROW = 1u << 31;   // Set in the address of a row that has 8-bit weights.

// A list as quads of row addresses: its i8 rows, then its other rows and the bias.
struct PackedList {
    uint32_t list;
    uint32_t first_quad;
    uint32_t end_quad;
    uint32_t i8_count;
};

// A tile is a range of sorted lists. Its runs hold the lists that use one row, as indices within
// the tile, and are cut into quads.
struct TileQuads {
    uint32_t first;
    uint32_t count;
};

// One active feature of one list.
struct Entry {
    uint32_t row;
    uint32_t list;
};

// What has been written so far. They start as zeros.
struct Cursors {
    uint32_t tile_quads;
    uint32_t unsorted_entries;
    uint32_t sorted_entries;
};
