//! Tests the depth and stencil of a quad against a tile, and writes them.

use wide::{f32x4, u32x4};

use super::coverage::CoveredQuad;
use super::history::Stop;
use super::local::{LocalPrimitive, at_sample};
use super::tile::{QUADS, Tile, lanes};
use crate::Quad;
use crate::isa::Numeric;
use crate::job::state::{Comparison, DepthStencil, DrawState, Role, Samples, StencilFace, StencilOp};

/// What a pixel shader has put in the place of the rasterizer's values.
#[derive(Clone, Copy, Default)]
pub struct Exported {
    pub depth: Option<Quad>,
    pub reference: Option<Quad>,
}

pub struct Tests<'d> {
    state: &'d DepthStencil,
    samples: &'d Samples,
    /// What a stored integer is divided by, unless depths are floats.
    largest: Option<f32>,
    /// All ones or none: whether a lesser, an equal and a greater depth count, and whether those that count fail. A
    /// stored NaN is none of the three, and must pass "always" and "not equal".
    outcomes: [f32x4; 4],
    /// Nothing is tested but one sample's depth.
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
            outcomes: [0, 1, 2, 3].map(|bit| bytemuck::cast(lanes(if bits >> bit & 1 != 0 { 15 } else { 0 }))),
            is_plain: state.depth.is_some()
                && state.bounds.is_none()
                && state.stencil.is_none()
                && draw.samples.count() == 1,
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

    /// The samples of a quad that pass. Nothing is written unless `WRITES`. If none passes, `stop` says why.
    #[inline(always)]
    pub fn run<const WRITES: bool>(
        &self,
        tile: &mut Tile,
        primitive: &LocalPrimitive,
        quad: CoveredQuad,
        exported: Exported,
        stop: &mut Option<Stop>,
    ) -> u32 {
        if !self.is_plain || exported.depth.is_some() {
            return self.run_all(tile, primitive, quad, exported, (WRITES, stop));
        }
        let stored = &mut tile.depth[0][usize::from(quad.place) % QUADS];
        let new = self.as_stored(primitive.clamped_depth(primitive.centres(quad.place)));
        let passed = quad.mask & self.compare(new, *stored);
        if passed == 0 {
            *stop = Some(Stop::Depth);
        } else if WRITES && self.state.writes_depth {
            write(stored, new, passed);
        }
        passed
    }

    fn run_all(
        &self,
        tile: &mut Tile,
        primitive: &LocalPrimitive,
        quad: CoveredQuad,
        exported: Exported,
        (writes, stop): (bool, &mut Option<Stop>),
    ) -> u32 {
        let place = usize::from(quad.place);
        let [least, most] = primitive.depth_range;
        let own_depth = exported.depth.map(|bits| bytemuck::cast::<_, f32x4>(bits).max(least).min(most));
        let centres = primitive.centres(quad.place);
        let mut all_passed = 0;
        let mut last_reached = Stop::DepthBounds;
        for (sample, &location) in self.samples.locations.iter().enumerate() {
            let mut passed = quad.mask >> (4 * sample) & 15;
            if let Some(bounds) = self.state.bounds {
                passed &= self.within(tile.depth[sample][place], bounds);
            }
            if passed == 0 {
                continue;
            }
            let new =
                self.as_stored(own_depth.unwrap_or_else(|| primitive.clamped_depth(at_sample(centres, location))));
            let in_front = if self.state.depth.is_some() { self.compare(new, tile.depth[sample][place]) } else { 15 };
            if let Some(faces) = &self.state.stencil {
                let face = &faces[usize::from(!primitive.is_front)];
                let references = exported.reference.map_or([face.reference; 4], |words| words.map(|word| word as u8));
                let mut stored = tile.stencil[sample][place];
                passed = test_stencil(face, references, &mut stored, [passed, in_front]);
                if writes {
                    tile.stencil[sample][place] = stored;
                }
            }
            last_reached = last_reached.max(if passed == 0 { Stop::Stencil } else { Stop::Depth });
            passed &= in_front;
            if writes && self.state.writes_depth {
                write(&mut tile.depth[sample][place], new, passed);
            }
            all_passed |= passed << (4 * sample);
        }
        if all_passed == 0 {
            *stop = Some(last_reached);
        }
        all_passed
    }

    /// The bits that a depth is stored as.
    #[inline(always)]
    fn as_stored(&self, depth: f32x4) -> Quad {
        match self.largest {
            Some(largest) => {
                bytemuck::cast((depth.fast_max(f32x4::ZERO).fast_min(f32x4::ONE) * largest).fast_round_int())
            }
            None => bytemuck::cast(depth),
        }
    }

    /// A bit for each pixel that passes the depth test. Small integers have the same order when read as floats.
    #[inline(always)]
    fn compare(&self, new: Quad, stored: Quad) -> u32 {
        let [new, stored]: [f32x4; 2] = bytemuck::cast([new, stored]);
        let [less, equal, greater, inverted] = self.outcomes;
        ((new.simd_lt(stored) & less | new.simd_eq(stored) & equal | new.simd_gt(stored) & greater) ^ inverted)
            .to_bitmask()
    }

    /// A bit for each pixel whose stored depth is within the bounds.
    fn within(&self, stored: Quad, [least, most]: [f32; 2]) -> u32 {
        let depth = |bits: u32| self.largest.map_or(f32::from_bits(bits), |largest| bits as f32 / largest);
        let depths = f32x4::new(stored.map(depth));
        (depths.simd_ge(f32x4::splat(least)) & depths.simd_le(f32x4::splat(most))).to_bitmask()
    }
}

#[inline(always)]
fn write(stored: &mut Quad, new: Quad, pixels: u32) {
    let old = u32x4::new(*stored);
    *stored = (old ^ (old ^ u32x4::new(new)) & lanes(pixels)).to_array();
}

/// Tests and updates the `covered` pixels, and gives those that pass. `in_front` are those that pass the depth test.
fn test_stencil(face: &StencilFace, references: [u8; 4], stored: &mut Quad, [covered, in_front]: [u32; 2]) -> u32 {
    let mut passed = 0;
    for pixel in (0..4).filter(|pixel| covered >> pixel & 1 != 0) {
        let [reference, old] = [references[pixel], stored[pixel] as u8];
        let passes = face.comparison.passes(reference & face.compare_mask, old & face.compare_mask);
        let operation = match (passes, in_front >> pixel & 1 != 0) {
            (false, _) => face.on_fail,
            (true, false) => face.on_depth_fail,
            (true, true) => face.on_pass,
        };
        stored[pixel] = face.apply(operation, old, reference).into();
        passed |= u32::from(passes) << pixel;
    }
    passed
}
