//! Tests the depth and stencil of a span against a tile, and writes them.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8, mask32x8, u32x8};

use super::history::Stop;
use super::local::{LocalPrimitive, at_sample};
use super::span::{Span, lanes, load, load_pair, pixels, quads_of};
use super::tile::Tile;
use crate::Quad;
use crate::isa::Numeric;
use crate::job::state::{Comparison, DepthStencil, DrawState, Role, Samples, StencilFace, StencilOp};

/// What a pixel shader has put in the place of the rasterizer's values, for each quad of a span.
#[derive(Clone, Copy, Default)]
pub struct Exported<'e> {
    pub depth: Option<&'e [Quad]>,
    pub reference: Option<&'e [Quad]>,
}

pub struct Tests<'d> {
    state: &'d DepthStencil,
    samples: &'d Samples,
    /// What a stored integer is divided by, unless depths are floats.
    largest: Option<f32>,
    /// Whether a lesser, an equal and a greater depth count, and whether those that count fail. A
    /// stored NaN is none of the three, and must pass "always" and "not equal".
    outcomes: [bool; 4],
    /// Nothing is tested but depth, which is a float.
    is_plain: bool,
}

impl<'d> Tests<'d> {
    pub fn new(draw: &'d DrawState) -> Self {
        let state = &draw.tests;
        let comparison = state.depth.unwrap_or(Comparison::ALWAYS);
        let is_inverted = matches!(comparison, Comparison::ALWAYS | Comparison::NOT_EQUAL);
        let bits = if is_inverted { !comparison.0 } else { comparison.0 };
        let is_unorm = draw.target(Role::Depth).is_some_and(|target| target.format.format.numeric == Numeric::Unorm);
        Self {
            state,
            samples: &draw.samples,
            largest: is_unorm.then_some(u16::MAX.into()),
            outcomes: [0, 1, 2, 3].map(|bit| bits >> bit & 1 != 0),
            is_plain: state.depth.is_some() && !is_unorm && state.bounds.is_none() && state.stencil.is_none(),
        }
    }

    /// Whether anything is tested.
    pub fn are_on(&self) -> bool {
        self.state.depth.is_some() || self.state.bounds.is_some() || self.state.stencil.is_some()
    }

    /// Whether a quad that fails now would also fail, and write nothing, once the quads before it have been written.
    pub fn can_run_ahead(&self) -> bool {
        let DepthStencil { depth, writes_depth, bounds, stencil } = self.state;
        // Under any other comparison, what is written only moves away from what would pass.
        let depth_stays_failed = !writes_depth || (*depth != Some(Comparison::NOT_EQUAL) && bounds.is_none());
        let only_marks =
            |face: &StencilFace| face.comparison == Comparison::ALWAYS && face.on_depth_fail == StencilOp::Keep;
        depth_stays_failed && (!self.state.writes_stencil() || stencil.iter().flatten().all(only_marks))
    }

    /// Takes the samples that fail out of some spans of one primitive. Nothing is written unless it `writes`. If none of
    /// a span passes, `stop` says why.
    #[inline(always)]
    pub fn run<'s, S: Simd, const N: usize>(
        &self,
        simd: S,
        tile: &mut Tile,
        primitive: &LocalPrimitive,
        spans: impl Iterator<Item = (&'s mut Span<N>, Exported<'s>)>,
        (writes, stop): (bool, &mut Option<Stop>),
    ) {
        let (own, outcomes, writes_depth) = (*primitive, self.outcomes(simd), writes && self.state.writes_depth);
        for (span, exported) in spans.filter(|(span, _)| pixels(&span.passed) != 0) {
            let mut last_reached = Stop::Depth;
            if N == 1 && self.is_plain && exported.depth.is_none() {
                // The commonest test has a loop of its own.
                let mut centres = own.centres(simd, span.place);
                let waiting = std::mem::take(&mut span.passed[0]);
                for (pair, stored) in
                    tile.depth[0][span.place..].as_chunks_mut().0[..span.pairs()].iter_mut().enumerate()
                {
                    let (old, new) = (load(simd, *stored), own.clamped_depth(centres.next()).bitcast());
                    let passed = compare(outcomes, new, old) & lanes(simd, waiting, pair);
                    span.passed[0] |= passed.to_bitmask() << (8 * pair);
                    if writes_depth {
                        *stored = quads_of(passed.select(new, old));
                    }
                }
            } else {
                last_reached = self.run_all_apart(simd, tile, primitive, span, exported, writes);
            }
            if pixels(&span.passed) == 0 {
                *stop = Some(last_reached);
            }
        }
    }

    #[inline(never)]
    fn run_all_apart<S: Simd, const N: usize>(
        &self,
        simd: S,
        tile: &mut Tile,
        primitive: &LocalPrimitive,
        span: &mut Span<N>,
        exported: Exported,
        writes: bool,
    ) -> Stop {
        simd.vectorize(
            #[inline(always)]
            || self.run_all(simd, tile, primitive, span, exported, writes),
        )
    }

    /// Gives the last test that some sample has come to.
    #[inline(always)]
    fn run_all<S: Simd, const N: usize>(
        &self,
        simd: S,
        tile: &mut Tile,
        primitive: &LocalPrimitive,
        span: &mut Span<N>,
        exported: Exported,
        writes: bool,
    ) -> Stop {
        let [least, most] = primitive.depth_range;
        let mut last_reached = Stop::DepthBounds;
        for (sample, &location) in self.samples.locations.iter().enumerate() {
            let mut centres = primitive.centres(simd, span.place);
            let covered = std::mem::take(&mut span.passed[sample]);
            for pair in 0..span.pairs() {
                let place = span.place + 2 * pair;
                let points = at_sample(centres.next(), location);
                let mut passed = lanes(simd, covered, pair);
                let old = match tile.depth.get(sample) {
                    Some(plane) => load_pair(simd, &plane[place..], 0),
                    None => u32x8::splat(simd, 0),
                };
                if let Some(bounds) = self.state.bounds {
                    passed &= self.within(old, bounds);
                }
                if passed.all_false() {
                    continue;
                }
                let new = self.as_stored(match exported.depth {
                    Some(depths) => {
                        load_pair(simd, depths, pair).bitcast::<f32x8<S>>().max_precise(least).min_precise(most)
                    }
                    None => primitive.clamped_depth(points),
                });
                let in_front = compare(self.outcomes(simd), new, old);
                if let Some(faces) = &self.state.stencil {
                    let face = &faces[usize::from(!primitive.is_front)];
                    let references = match exported.reference {
                        Some(references) => load_pair(simd, references, pair).to_array(),
                        None => [face.reference.into(); 8],
                    };
                    let plane = &mut tile.stencil[sample][place..][..2];
                    let mut stored = load_pair(simd, plane, 0).to_array();
                    let bits =
                        test_stencil(face, references, &mut stored, [passed.to_bitmask(), in_front.to_bitmask()]);
                    passed = lanes(simd, bits, 0);
                    if writes {
                        plane.as_flattened_mut().copy_from_slice(&stored);
                    }
                }
                last_reached = last_reached.max(if passed.all_false() { Stop::Stencil } else { Stop::Depth });
                passed &= in_front;
                if writes && self.state.writes_depth {
                    tile.depth[sample][place..][..2].copy_from_slice(&quads_of(passed.select(new, old)));
                }
                span.passed[sample] |= passed.to_bitmask() << (8 * pair);
            }
        }
        last_reached
    }

    #[inline(always)]
    fn outcomes<S: Simd>(&self, simd: S) -> [mask32x8<S>; 4] {
        let [less, equal, greater, inverted] = self.outcomes;
        [
            mask32x8::splat(simd, less),
            mask32x8::splat(simd, equal),
            mask32x8::splat(simd, greater),
            mask32x8::splat(simd, inverted),
        ]
    }

    /// The bits that a depth is stored as.
    #[inline(always)]
    fn as_stored<S: Simd>(&self, depth: f32x8<S>) -> u32x8<S> {
        match self.largest {
            Some(largest) => (depth.max(0.0).min(1.0) * largest).round_ties_even().to_int::<i32x8<S>>().bitcast(),
            None => depth.bitcast(),
        }
    }

    /// The pixels whose stored depth is within the bounds.
    #[inline(always)]
    fn within<S: Simd>(&self, stored: u32x8<S>, [least, most]: [f32; 2]) -> mask32x8<S> {
        let depths: f32x8<S> = match self.largest {
            Some(largest) => stored.to_float::<f32x8<S>>() / largest,
            None => stored.bitcast(),
        };
        depths.simd_ge(least) & depths.simd_le(most)
    }
}

/// The pixels that pass the depth test. Small integers have the same order when read as floats.
#[inline(always)]
fn compare<S: Simd>(
    [less, equal, greater, inverted]: [mask32x8<S>; 4],
    new: u32x8<S>,
    stored: u32x8<S>,
) -> mask32x8<S> {
    let (new, stored): (f32x8<S>, f32x8<S>) = (new.bitcast(), stored.bitcast());
    (new.simd_lt(stored) & less | new.simd_eq(stored) & equal | new.simd_gt(stored) & greater) ^ inverted
}

/// Tests and updates the `covered` pixels, and gives those that pass. `in_front` are those that pass the depth test.
fn test_stencil(face: &StencilFace, references: [u32; 8], stored: &mut [u32; 8], [covered, in_front]: [u64; 2]) -> u64 {
    let mut passed = 0;
    for pixel in (0..8).filter(|pixel| covered >> pixel & 1 != 0) {
        let [reference, old] = [references[pixel] as u8, stored[pixel] as u8];
        let passes = face.comparison.passes(reference & face.compare_mask, old & face.compare_mask);
        let operation = match (passes, in_front >> pixel & 1 != 0) {
            (false, _) => face.on_fail,
            (true, false) => face.on_depth_fail,
            (true, true) => face.on_pass,
        };
        stored[pixel] = face.apply(operation, old, reference).into();
        passed |= u64::from(passes) << pixel;
    }
    passed
}
