// Replaces NVIDIA's header, which uses inline PTX when `__CUDA_ARCH__` is defined.
#pragma once

class __nv_bfloat16 {
    uint16_t bits;

  public:
    __nv_bfloat16() = default;

    // Rounds to nearest, ties to even.
    explicit __nv_bfloat16(float value) {
        uint32_t word;
        memcpy(&word, &value, sizeof word);
        bits = value != value ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
    }

    explicit operator float() const { return __int_as_float(uint32_t(bits) << 16); }
};

struct alignas(4) __nv_bfloat162 {
    __nv_bfloat16 x, y;
};

inline __nv_bfloat162 __floats2bfloat162_rn(float x, float y) { return {__nv_bfloat16(x), __nv_bfloat16(y)}; }
