//! The choice of instruction set, and the vector that the CPU kernels are written in.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x16};

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    pub(crate) level: Level,
    name: &'static str,
}

impl SimdLevel {
    /// The fastest available instruction set.
    pub fn best() -> Self {
        Self::available()[0]
    }

    /// All available instruction sets, fastest first. There is always at least one.
    pub fn available() -> Vec<Self> {
        let best = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let levels = [
            ("AVX-512", best.as_avx512().map(Simd::level)),
            ("AVX2", best.as_avx2().map(Simd::level)),
            ("SSE4.2", best.as_sse4_2().map(Simd::level)),
            ("baseline", Some(Level::baseline())),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let levels = [(if cfg!(target_arch = "aarch64") { "NEON" } else { "baseline" }, Some(best))];
        levels.into_iter().filter_map(|(name, level)| Some(Self { level: level?, name })).collect()
    }
}

impl fmt::Display for SimdLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Floats per vector, at every level: narrower ones use several registers, so sums keep their order.
pub(crate) const LANES: usize = 16;

/// One vector, or cache line, in memory.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct CacheLine(pub(crate) [f32; LANES]);

impl CacheLine {
    #[inline(always)]
    pub(crate) fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    /// The line's bits as another vector type.
    #[inline(always)]
    pub(crate) fn load_as<S: Simd, V: Bytes<Bytes = fearless_simd::u8x64<S>>>(&self, simd: S) -> V {
        self.load(simd).bitcast()
    }

    #[inline(always)]
    pub(crate) fn new<S: Simd>(vector: impl Bytes<Bytes = fearless_simd::u8x64<S>>) -> Self {
        Self(vector.bitcast::<f32x16<S>>().to_array())
    }

    #[inline(always)]
    pub(crate) fn add<S: Simd>(&mut self, vector: f32x16<S>) {
        *self = Self::new(self.load(vector.simd) + vector);
    }
}

/// Call this in a dispatch that runs out of registers. The compiler then spills vectors to aligned addresses;
/// otherwise some straddle cache lines, and reading those back stalls.
#[inline(always)]
pub(crate) fn align_stack() {
    std::hint::black_box(&mut CacheLine::default());
}

/// Casts a slice of cache lines to floats.
#[inline(always)]
pub(crate) fn as_floats<T: Pod>(lines: &[T]) -> &[f32] {
    bytemuck::cast_slice(lines)
}

/// As [`as_floats`], for writing.
#[inline(always)]
pub(crate) fn as_floats_mut<T: Pod>(lines: &mut [T]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lines)
}

/// `[expression; N]` with `index` counting up. Unlike `array::from_fn` it needs no closure, which
/// the compiler might leave outside the function that enables the instruction set.
macro_rules! unrolled {
    ($index:ident < $count:expr => $element:expr) => {{
        let mut array = [{
            let $index = 0;
            $element
        }; $count];
        let mut $index = 1;
        while $index < $count {
            array[$index] = $element;
            $index += 1;
        }
        array
    }};
}
pub(crate) use unrolled;
