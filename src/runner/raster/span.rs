//! Quads that follow one another in a row of a tile. They are worked on in pairs, which are vectors of eight lanes.
//!
//! A function that takes a `simd` is compiled for the processor that `with_simd!` has found only if it is inlined, or
//! calls `vectorize`. So those functions are always inlined, as are the closures within them.

use std::num::NonZeroU64;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, mask32x8, u32x8};

use crate::Quad;
use crate::api::BLOCK_QUADS;

/// Runs an expression with the token of AVX2 if the processor has that, and else of what all have. A pair fills AVX2's
/// vectors, and each further kind would be compiled once more.
#[cfg(target_arch = "x86_64")]
macro_rules! with_simd {
    ($simd:ident => $work:expr) => {{
        let level = fearless_simd::Level::new();
        if let Some($simd) = level.as_avx2() {
            fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $work,
            )
        } else {
            let $simd = level.as_sse2().expect("every x86-64 processor has SSE2");
            $work
        }
    }};
}
#[cfg(not(target_arch = "x86_64"))]
macro_rules! with_simd {
    ($simd:ident => $work:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $work)
    };
}
pub(super) use with_simd;

/// The x and the y of the pixels of a pair.
pub type Points<S> = [f32x8<S>; 2];

/// The bit of each quad's first pixel.
const FIRST_PIXELS: u64 = 0x1111_1111_1111_1111;

/// `N` is 1 if pixels have one sample, and else the most that they can have.
#[derive(Clone, Copy)]
pub struct Span<const N: usize> {
    /// The number of its first quad in the tile, row by row.
    pub place: usize,
    /// From 1 to 16.
    pub quads: usize,
    /// For each sample, a bit for each pixel in which the triangle covers it.
    pub covered: [u64; N],
    /// Those of them that no test and no kill has taken out.
    pub passed: [u64; N],
}

/// The bits of the first `quads`, which are from 1 to 16.
#[inline(always)]
pub fn all_pixels(quads: usize) -> u64 {
    u64::MAX >> (64 - 4 * quads)
}

/// A bit for each pixel that has a sample.
#[inline(always)]
pub fn pixels(masks: &[u64]) -> u64 {
    masks.iter().fold(0, |any, mask| any | mask)
}

/// All four bits of each quad that has one of them.
#[inline(always)]
pub fn whole_quads(pixels: u64) -> u64 {
    let halved = pixels | pixels >> 2;
    ((halved | halved >> 1) & FIRST_PIXELS) * 15
}

impl<const N: usize> Span<N> {
    /// The quads from the first to the last that has a sample, among 16 from `place` on.
    #[inline(always)]
    pub fn trimmed(place: usize, covered: [u64; N]) -> Option<Self> {
        let pixels = NonZeroU64::new(pixels(&covered))?;
        let [first, behind] = [pixels.trailing_zeros() as usize / 4, pixels.leading_zeros() as usize / 4];
        Some(Self { place, quads: BLOCK_QUADS, covered, passed: covered }.part(first, BLOCK_QUADS - behind - first))
    }

    /// Some of its quads.
    #[inline(always)]
    pub fn part(&self, first: usize, quads: usize) -> Self {
        let mut part = Self { place: self.place + first, quads, ..*self };
        for sample in 0..N {
            part.covered[sample] = self.covered[sample] >> (4 * first) & all_pixels(quads);
            part.passed[sample] = self.passed[sample] >> (4 * first) & all_pixels(quads);
        }
        part
    }

    #[inline(always)]
    pub fn pairs(&self) -> usize {
        self.quads.div_ceil(2)
    }
}

/// A span in a batch.
pub struct Packed<const N: usize> {
    pub span: Span<N>,
    /// Its block, and the place of its first quad in the block's rows.
    pub block: usize,
    pub first: usize,
    /// The sample that it is shaded for, if each is shaded alone.
    pub sample: usize,
}

impl<const N: usize> Packed<N> {
    #[inline(always)]
    pub fn cells(&self) -> Range<usize> {
        self.first..self.first + self.span.quads
    }
}

/// The lanes of one pair among some pixels.
#[inline(always)]
pub fn lanes<S: Simd>(simd: S, pixels: u64, pair: usize) -> mask32x8<S> {
    mask32x8::from_bitmask(simd, pixels >> (8 * pair))
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, pair: [Quad; 2]) -> u32x8<S> {
    u32x8::load_array(simd, bytemuck::cast(pair))
}

/// One pair of some quads. If it has only one, that stands twice.
#[inline(always)]
pub fn load_pair<S: Simd>(simd: S, quads: &[Quad], pair: usize) -> u32x8<S> {
    match quads[2 * pair..].first_chunk() {
        Some(&both) => load(simd, both),
        None => load(simd, [quads[2 * pair]; 2]),
    }
}

#[inline(always)]
pub fn quads_of<S: Simd>(pair: u32x8<S>) -> [Quad; 2] {
    bytemuck::cast(pair.to_array())
}

/// Fills runs of as many quads with what `values` gives for each pair in turn.
#[inline(always)]
pub fn fill<S: Simd, const N: usize>(runs: [&mut [Quad]; N], mut values: impl FnMut(usize) -> [u32x8<S>; N]) {
    let quads = runs[0].len();
    for run in &runs {
        assert!(run.len() == quads);
    }
    for pair in 0..quads / 2 {
        let values = values(pair);
        for index in 0..N {
            runs[index].as_chunks_mut().0[pair] = quads_of(values[index]);
        }
    }
    if quads % 2 == 1 {
        let values = values(quads / 2);
        for index in 0..N {
            runs[index][quads - 1] = quads_of(values[index])[0];
        }
    }
}
