//! Sampling and gathering, from any source of texels.
//!
//! Weights keep all their bits. A texel of weight zero adds nothing, even if it is infinite or NaN.

use std::array::from_fn;

use super::lod::{Detail, Mips};
use super::wrap::{AxisSpan, SampledAxis, nearest_integer, whole_layer};
use super::{ImageWork, SAMPLING, TexelPosition, cube};
use crate::ir::Word;
use crate::ir::expand::formats::{Texel, choose, divide_by_whole, to_float};
use crate::ir::image::Action;
use crate::isa::{Dim, s_sharp, t_sharp};

/// For each `BORDER_SWIZZLE`, the component of the border colour that each channel takes.
const BORDER_ORDERS: [[usize; 4]; 6] =
    [[0, 1, 2, 3], [0, 3, 1, 2], [3, 2, 1, 0], [3, 0, 1, 2], [2, 1, 0, 3], [1, 0, 3, 2]];

/// Where a sample's texels come from.
pub trait Texels<W> {
    type Level;

    /// One of the view's levels, by its number in the image.
    fn level(&mut self, index: W) -> Self::Level;

    /// If `fetch` gives this channel as a whole number that still has to be normalized, what to divide it by after
    /// filtering.
    fn divisor(&self, _channel: usize) -> Option<W> {
        None
    }

    /// Whether no texel is infinite or NaN.
    fn is_finite(&self) -> bool {
        false
    }

    /// The channels X, Y, Z and W of a texel inside the view.
    fn fetch(&mut self, mask: W, level: &Self::Level, position: TexelPosition<W>) -> [W; 4];

    /// Those of two rows of two texels.
    fn fetch_square(&mut self, mask: W, level: &Self::Level, positions: [TexelPosition<W>; 4]) -> [[W; 4]; 4]
    where
        W: Copy,
    {
        positions.map(|position| self.fetch(mask, level, position))
    }

    /// The four dwords at a guest address.
    fn border(&mut self, mask: W, address: W) -> [W; 4];

    /// What builds branches and loops, if the code may have them.
    fn control(&mut self) -> Option<&mut dyn Control<W>> {
        None
    }
}

/// Lets code leave out what none of the lanes that run together needs. It has to give the same if it does not.
pub trait Control<W> {
    /// The code from here to `end_optional` runs only if some lane needs it.
    fn begin_optional(&mut self, needed: W);

    /// The code from here to `end_optional` runs only if this holds in no lane.
    fn begin_unless(&mut self, needless: W);

    /// Gives what that code has `done`, or else `skipped`. Nothing else of it may be used later.
    fn end_optional(&mut self, skipped: [W; 4], done: [W; 4]) -> [W; 4];

    /// Starts a loop, and gives the words that it carries.
    fn begin_loop(&mut self, first: [W; 5]) -> [W; 5];

    /// Repeats it with the `next` words while some lane `goes_on`.
    fn end_loop(&mut self, next: [W; 5], goes_on: W);
}

/// The four components of a sample or a gather. A sampler whose `MAX_ANISOTROPY` is not known must not be anisotropic.
pub fn sample<W: Word, T: Texels<W>>(work: &ImageWork<W>, texel: &Texel<W>, texels: &mut T) -> [W; 4] {
    let access = work.access;
    let zero = work.zero();
    let filters = access.action == Action::Sample;
    let blends = zero.bool(filters).and(texel.is_integer().not());
    let most_probes = work.sampler.field(s_sharp::MAX_ANISOTROPY).bits().map_or(1, |ratio| 1 << ratio.min(4));
    let is_anisotropic = if most_probes > 1 { work.is_anisotropic() } else { zero.bool(false) };
    let is_anisotropic = choose(is_anisotropic, || blends, || is_anisotropic);
    let (detail, mips) = choose_levels(work, texels.control(), is_anisotropic, blends);

    let [magnifies, minifies] =
        [s_sharp::MAG_FILTER, s_sharp::MIN_FILTER].map(|field| work.sampler.field(field).bit(0));
    let is_linear = choose(magnifies.xor(minifies), || detail.lod.eq(0).select(magnifies, minifies), || minifies);
    let is_linear = if filters { blends.and(is_linear) } else { zero.bool(true) };
    let mut filter = Filter::new(work, texel, texels, is_linear, blends);
    let dst_sel = work.image.field(t_sharp::DST_SEL);
    if !filters {
        let selector = if access.compare { zero.b32(4) } else { dst_sel.field(3 * access.component, 3) };
        return filter.gather(mips.first).map(|channels| texel.select(|index| channels[index], selector));
    }

    let channels = match detail.anisotropy {
        Some((count, along)) => filter.along_gradient(&mips, count, most_probes, along),
        None => filter.between_levels(work.operands.mask, &mips),
    };
    texel.swizzle(filter.divide(channels), dst_sel)
}

/// Every texel's address waits for the level of detail. Where no lane minifies, that is known without the logarithm.
fn choose_levels<W: Word>(
    work: &ImageWork<W>,
    control: Option<&mut dyn Control<W>>,
    is_anisotropic: W,
    blends: W,
) -> (Detail<W>, Mips<W>) {
    let with_mips = |detail: Detail<W>| {
        let mips = work.mips(detail.lod, blends);
        (detail, mips)
    };
    let Some((control, minifies)) = control.and_then(|control| Some((control, work.minifies()?))) else {
        return with_mips(work.detail(is_anisotropic));
    };
    let zero = work.zero();
    let words = |(detail, mips): &(Detail<W>, Mips<W>)| [detail.lod, mips.first, mips.fraction, zero];
    let magnified = with_mips(work.detail_at(zero, None));
    control.begin_optional(work.operands.mask.and(minifies));
    let minified = with_mips(work.detail(is_anisotropic));
    let [lod, first, fraction, _] = control.end_optional(words(&magnified), words(&minified));
    // A phi would hide that a filter takes only one level.
    let fraction = if minified.1.fraction.bits() == Some(0) { zero } else { fraction };
    (Detail { lod, ..magnified.0 }, work.mips_from(first, fraction))
}

/// One texel of a footprint.
#[derive(Clone, Copy)]
struct Tap<W> {
    position: TexelPosition<W>,
    is_border: W,
    /// It is beyond a corner of a cube.
    is_corner: W,
}

struct Filter<'f, W, T> {
    work: &'f ImageWork<W>,
    texels: &'f mut T,
    axes: [SampledAxis<W>; 3],
    /// The layer; for a cube, the slice of its first face.
    slice: W,
    face: W,
    /// Whether a footprint carries on into a cube's next face.
    is_seamless: W,
    /// The code that is being built runs only if no footprint does.
    is_within_faces: bool,
    has_floats: W,
    border: [W; 4],
    comparand: W,
}

impl<'f, W: Word, T: Texels<W>> Filter<'f, W, T> {
    fn new(work: &'f ImageWork<W>, texel: &Texel<W>, texels: &'f mut T, is_linear: W, blends: W) -> Self {
        let ImageWork { access, operands, image, sampler } = work;
        let zero = work.zero();
        let is_cube = access.dim == Dim::Cube;
        let is_seamless = zero.bool(is_cube).and(sampler.flag(s_sharp::DISABLE_CUBE_WRAP).not());
        let is_seamless = if is_cube { is_seamless } else { zero.bool(false) };
        let z_filter = sampler.field(s_sharp::Z_FILTER);
        let axes = from_fn(|axis| SampledAxis {
            coordinate: if is_cube {
                operands.coordinates[axis].fsub(1.0, SAMPLING)
            } else {
                operands.coordinates[axis]
            },
            // A seamless cube takes mode 4, which stops half a texel into the border. The one texel that it can reach
            // there is replaced by the first of the next face.
            mode: is_seamless.select(zero.b32(4), sampler.field(s_sharp::CLAMP[axis])),
            offset: access.offset.then(|| operands.offset.signed_field(8 * axis as u32, 6)),
            is_unnormalized: work.is_unnormalized(),
            is_linear: match (axis, access.action) {
                (2, Action::Sample) => z_filter.eq(0).select(is_linear, blends.and(z_filter.ugt(1))),
                (2, _) => zero.bool(false),
                _ => is_linear,
            },
        });

        let slices = image.size(image.levels()[0])[2];
        let within = |layer: W, count: W| layer.smin(count.sub(1)).smax(0);
        let (face, slice) = match access.dim {
            Dim::Cube => {
                let (face, layer) = cube::face_and_layer(operands.coordinates[2]);
                // The product and the shift divide by 6, which gives the number of cubes.
                (face, within(layer, slices.mul(0xaaab).shr(18)).mul(6))
            }
            dim if dim.is_array() => {
                let layer = whole_layer(operands.coordinates[access.axes()], sampler.flag(s_sharp::TRUNCATE));
                (zero, within(nearest_integer(layer), slices))
            }
            _ => (zero, zero),
        };
        let comparand = choose(texel.clamps_comparand(), || operands.comparand.fsaturate(), || operands.comparand);
        let has_floats = texel.is_integer().not();
        let mut filter = Self {
            work,
            texels,
            axes,
            slice,
            face,
            is_seamless,
            is_within_faces: false,
            has_floats,
            border: [zero; 4],
            comparand,
        };
        filter.border = filter.border_channels(texel);
        filter
    }

    fn border_channels(&mut self, texel: &Texel<W>) -> [W; 4] {
        let ImageWork { access, operands, image, sampler } = self.work;
        let axes = self.axes[..access.axes()].iter().map(SampledAxis::has_border);
        let has_border = axes.reduce(W::or).unwrap_or(self.is_seamless).and(self.is_seamless.not());
        if has_border.bits() == Some(0) {
            return self.border;
        }
        let kind = sampler.field(s_sharp::BORDER);
        // The kinds are transparent black, opaque black, opaque white, and an entry of the guest's table.
        let mut colour = from_fn(|component| kind.ugt(u32::from(component < 3)).select(texel.one(), 0));
        if kind.eq(3).bits() != Some(0) {
            let entry = sampler.field(s_sharp::BORDER_INDEX).shl(4).pack(0);
            let address = operands.border_table[0].pack(operands.border_table[1]).add(entry);
            let stored = self.texels.border(operands.mask.and(has_border).and(kind.eq(3)), address);
            colour = from_fn::<_, 4, _>(|component| kind.eq(3).select(stored[component], colour[component]));
        }
        let order = image.field(t_sharp::BORDER_SWIZZLE);
        from_fn(|channel| {
            let value = (0..).zip(BORDER_ORDERS).skip(1).fold(colour[channel], |other, (number, from): (u32, _)| {
                order.eq(number).select(colour[from[channel]], other)
            });
            self.texels.divisor(channel).map_or(value, |divisor| value.fmul(divisor, SAMPLING))
        })
    }

    fn divide(&self, channels: [W; 4]) -> [W; 4] {
        from_fn(|index| {
            self.texels
                .divisor(index)
                .map_or(channels[index], |divisor| divide_by_whole(channels[index], divisor, SAMPLING))
        })
    }

    /// The mean of `count` probes, spread evenly along a gradient. If `count` is not a constant and there can be no
    /// loop, there is code for `most` probes.
    fn along_gradient(&mut self, mips: &Mips<W>, count: W, most: u64, along: [W; 3]) -> [W; 4] {
        let zero = self.work.zero();
        let centre = self.axes;
        // It adds one probe to the mean of those before it, in the lanes that take as many.
        let add = |this: &mut Self, mean: [W; 4], probe: W| {
            let distance = to_float(probe.add(probe).add(1).sub(count)).fdiv(to_float(count.add(count)), SAMPLING);
            for axis in 0..this.work.access.axes() {
                this.axes[axis].coordinate = along[axis].fma(distance, centre[axis].coordinate, SAMPLING);
            }
            let is_taken = choose(probe.eq(0), || zero.bool(true), || probe.ult(count));
            let channels = this.between_levels(this.work.operands.mask.and(is_taken), mips);
            if probe.bits() == Some(0) {
                return channels;
            }
            let blended = this.blend(mean, channels, to_float(zero.b32(1)).fdiv(to_float(probe.add(1)), SAMPLING));
            from_fn(|index| probe.eq(0).select(channels[index], is_taken.select(blended[index], mean[index])))
        };
        let Some(control) = self.texels.control().filter(|_| count.bits().is_none()) else {
            let probes = 0..count.bits().unwrap_or(most) as u32;
            return probes.fold([zero; 4], |mean, probe| add(self, mean, zero.b32(probe)));
        };
        let [x, y, z, w, probe] = control.begin_loop([zero; 5]);
        let [x, y, z, w] = add(self, [x, y, z, w], probe);
        let next = probe.add(1);
        let goes_on = self.work.operands.mask.and(next.ult(count));
        if let Some(control) = self.texels.control() {
            control.end_loop([x, y, z, w, next], goes_on);
        }
        [x, y, z, w]
    }

    fn between_levels(&mut self, mask: W, mips: &Mips<W>) -> [W; 4] {
        let first = self.in_level(mask, mips.first);
        if mips.fraction.bits() == Some(0) {
            return first;
        }
        // A magnified image needs no second level.
        let has_second = mask.and(mips.fraction.ne(0));
        if let Some(control) = self.texels.control() {
            control.begin_optional(has_second);
        }
        let second = self.in_level(has_second, mips.second);
        let blended = self.blend(first, second, mips.fraction);
        self.texels.control().map_or(blended, |control| control.end_optional(first, blended))
    }

    fn spans(&self, index: W) -> [Option<AxisSpan<W>>; 3] {
        let size = self.work.image.size(index);
        from_fn(|axis| (axis < self.work.access.axes()).then(|| self.axes[axis].span(size[axis])))
    }

    fn in_level(&mut self, mask: W, index: W) -> [W; 4] {
        let level = self.texels.level(index);
        let spans = self.spans(index);
        let (Some(1), Some(_), [Some(across), Some(down), _]) = (self.is_seamless.bits(), self.texels.control(), spans)
        else {
            return self.in_footprint(mask, &level, spans);
        };
        // Going on into a cube's next face takes three times the work, and most footprints lie within one.
        let stays = |span: AxisSpan<W>| span.first.ult(span.size.sub(self.axes[0].is_linear.to_b32()));
        let crosses = mask.and(stays(across).and(stays(down)).not());
        let mut channels = [self.work.zero(); 4];
        for is_within_faces in [true, false] {
            if let Some(control) = self.texels.control() {
                if is_within_faces { control.begin_unless(crosses) } else { control.begin_optional(crosses) }
            }
            self.is_within_faces = is_within_faces;
            let done = self.in_footprint(mask, &level, spans);
            channels = self.texels.control().map_or(done, |control| control.end_optional(channels, done));
        }
        channels
    }

    fn in_footprint(&mut self, mask: W, level: &T::Level, spans: [Option<AxisSpan<W>>; 3]) -> [W; 4] {
        let [across, down, deep] = spans.map(|span| span.map_or(self.work.zero(), |span| span.fraction));
        let last_steps = [across, down].map(|fraction| i32::from(fraction.bits() != Some(0)));
        let mut plane = |z: i32| {
            let [a, b, c, d] = self.square(mask, level, &spans, last_steps, z);
            self.blend(self.blend(a, b, across), self.blend(c, d, across), down)
        };
        let near = plane(0);
        if deep.bits() == Some(0) {
            return near;
        }
        let far = plane(1);
        self.blend(near, far, deep)
    }

    /// The channels of four texels, in the guest's order.
    fn gather(&mut self, index: W) -> [[W; 4]; 4] {
        let mask = self.work.operands.mask;
        let level = self.texels.level(index);
        let spans = self.spans(index);
        let [a, b, c, d] = self.square(mask, &level, &spans, [1, 1], 0);
        [c, d, b, a].map(|channels| self.divide(channels))
    }

    /// Two rows of two texels. Along an axis whose `last_steps` is 0 the second texel has no weight, so it is not
    /// fetched and the first texel stands in, unless a cube's corner needs all four.
    fn square(
        &mut self,
        mask: W,
        level: &T::Level,
        spans: &[Option<AxisSpan<W>>; 3],
        last_steps: [i32; 2],
        z: i32,
    ) -> [[W; 4]; 4] {
        let has_corners = !self.is_within_faces && self.is_seamless.and(self.axes[0].is_linear).bits() != Some(0);
        let is_needed = |[x, y]: [i32; 2]| has_corners || (x <= last_steps[0] && y <= last_steps[1]);
        let steps = [[0, 0], [1, 0], [0, 1], [1, 1]];
        let taps = steps.map(|[x, y]| self.tap(spans, if is_needed([x, y]) { [x, y, z] } else { [0, 0, z] }));
        let fetched = if is_needed([1, 1]) {
            self.texels.fetch_square(mask, level, taps.map(|tap| tap.position))
        } else {
            let first = self.texels.fetch(mask, level, taps[0].position);
            from_fn(|index| match index > 0 && is_needed(steps[index]) {
                true => self.texels.fetch(mask, level, taps[index].position),
                false => first,
            })
        };
        let taps: [_; 4] = from_fn(|index| (self.seen(fetched[index], taps[index].is_border), taps[index].is_corner));
        if !has_corners {
            return taps.map(|(channels, _)| channels);
        }
        // No texel lies beyond a corner, so the mean of the three that meet there stands in.
        let mean: [W; 4] = from_fn(|channel| {
            let others = taps.map(|(channels, is_corner)| is_corner.not().select(channels[channel], 0));
            others[0]
                .fadd(others[1], SAMPLING)
                .fadd(others[2].fadd(others[3], SAMPLING), SAMPLING)
                .fmul(1.0 / 3.0, SAMPLING)
        });
        taps.map(|(channels, is_corner)| from_fn(|channel| is_corner.select(mean[channel], channels[channel])))
    }

    /// The texel some steps after each span's first.
    fn tap(&self, spans: &[Option<AxisSpan<W>>; 3], steps: [i32; 3]) -> Tap<W> {
        let zero = self.work.zero();
        let never = zero.bool(false);
        let [(mut x, past_x), (mut y, past_y), (mut slice, past_z)] = from_fn(|axis| match &spans[axis] {
            Some(span) if self.is_within_faces => (span.first.add(steps[axis] as u32), never),
            Some(span) => self.axes[axis].texel(span, steps[axis]),
            None => (if axis == 2 { self.slice } else { zero }, never),
        });
        let either = |a: W, b: W| {
            if b.bits() == Some(0) {
                a
            } else if a.bits() == Some(0) {
                b
            } else {
                a.or(b)
            }
        };
        let mut is_border = either(either(past_x, past_y), past_z);
        let mut is_corner = never;
        if let (Dim::Cube, [Some(across), Some(down), _]) = (self.work.access.dim, spans) {
            let mut face = self.face;
            let crosses = self.is_seamless.and(is_border);
            if crosses.bits() != Some(0) && self.is_seamless.bits() != Some(0) {
                let beyond = |span: &AxisSpan<W>, step: i32| span.first.add(step as u32).smin(span.size).smax(u32::MAX);
                let place = [past_x.select(beyond(across, steps[0]), x), past_y.select(beyond(down, steps[1]), y)];
                let (next_face, [next_x, next_y]) = cube::cross_edge(face, place, across.size);
                let inside = |index: W, span: &AxisSpan<W>| index.umin(span.size.sub(1));
                face = crosses.select(next_face, face);
                x = crosses.select(inside(next_x, across), x);
                y = crosses.select(inside(next_y, down), y);
                is_corner = self.is_seamless.and(past_x.and(past_y)).and(self.has_floats);
                is_border = self.is_seamless.select(never, is_border);
            }
            slice = slice.add(face).umin(self.work.image.size(zero)[2].sub(1));
        }
        Tap { position: TexelPosition { x, y, slice, sample: zero }, is_border, is_corner }
    }

    /// What is blended for a texel: its channels or the border's, compared if the op compares.
    fn seen(&self, fetched: [W; 4], is_border: W) -> [W; 4] {
        let channels: [W; 4] = from_fn(|channel| is_border.select(self.border[channel], fetched[channel]));
        if self.work.access.compare { [self.compare(channels[0]); 4] } else { channels }
    }

    /// 1.0 if the sampler's comparison of the comparand with `depth` holds, and otherwise 0.0.
    fn compare(&self, depth: W) -> W {
        let function = self.work.sampler.field(s_sharp::COMPARE);
        let comparand = self.comparand;
        let tests = [
            depth.bool(false),
            comparand.flt(depth, SAMPLING),
            comparand.feq(depth, SAMPLING),
            comparand.fle(depth, SAMPLING),
            depth.flt(comparand, SAMPLING),
            comparand.feq(depth, SAMPLING).not(),
            depth.fle(comparand, SAMPLING),
            depth.bool(true),
        ];
        let passes =
            (0..).zip(tests).fold(tests[0], |other, (number, test): (u32, W)| function.eq(number).select(test, other));
        passes.select(to_float(depth.b32(1)), 0)
    }

    /// `weight` is that of `b`, and is below 1.
    fn blend(&self, a: [W; 4], b: [W; 4], weight: W) -> [W; 4] {
        if weight.bits() == Some(0) {
            return a;
        }
        let reduction = self.work.sampler.field(s_sharp::REDUCTION);
        let channel = |index: usize| {
            let a = a[index];
            let b = b[index];
            let unless_weightless = |value: W| weight.eq(0).select(a, value);
            // The short form is safe only for finite texels, which comparisons are too.
            let mean = || match self.work.access.compare || self.texels.is_finite() {
                true => b.fsub(a, SAMPLING).fma(weight, a, SAMPLING),
                false => {
                    let rest = a.b32(1f32.to_bits()).fsub(weight, SAMPLING);
                    weight.eq(0).or(a.eq(b)).select(a, b.fma(weight, a.fmul(rest, SAMPLING), SAMPLING))
                }
            };
            let maximum = || choose(reduction.eq(2), || unless_weightless(a.fmax(b, SAMPLING)), mean);
            choose(reduction.eq(1), || unless_weightless(a.fmin(b, SAMPLING)), maximum)
        };
        if self.work.access.compare { [channel(0); 4] } else { from_fn(channel) }
    }
}
