//! From a coordinate to the texels on either side of it, along one axis. Any float gives texels inside the image.

use super::SAMPLING;
use crate::ir::attr::{Float, Round};
use crate::ir::expand::formats::{choose, to_float};
use crate::ir::{Op, Type, Word};

/// Coordinates are clamped to this, so that one still fits an i32 when it is multiplied by any image's size.
const FARTHEST: f64 = 32768.0;
/// From here on, every f32 is an even integer.
const EVEN: f64 = 16_777_216.0;

/// How one axis is sampled.
#[derive(Clone, Copy)]
pub struct SampledAxis<W> {
    pub coordinate: W,
    /// One of the S#'s `CLAMP` fields. Bit 0 asks for mirroring. The bits above it choose among repeating, stopping
    /// at the last texel, stopping half-way into the border, and stopping in the border.
    pub mode: W,
    pub offset: Option<W>,
    pub is_unnormalized: W,
    pub is_linear: W,
}

/// A coordinate's place among the texels of one level.
#[derive(Clone, Copy)]
pub struct AxisSpan<W> {
    /// The texel that holds it, or for a linear filter the last whose centre is not after it. It is not wrapped.
    pub first: W,
    /// The weight of the next texel.
    pub fraction: W,
    pub size: W,
}

/// `value` kept between two floats. NaN gives `low`.
pub fn clamp<W: Word>(value: W, low: W, high: W) -> W {
    let value = low.flt(value, SAMPLING).select(value, low);
    value.flt(high, SAMPLING).select(value, high)
}

fn within<W: Word>(value: W, limit: f64) -> W {
    clamp(value, value.b32((-limit as f32).to_bits()), value.b32((limit as f32).to_bits()))
}

pub fn round<W: Word>(value: W, round: Round) -> W {
    value.float_op(Op::FIntegral, Float { round, ..SAMPLING })
}

/// A float that fits an i32, rounded toward zero.
pub fn to_integer<W: Word>(value: W) -> W {
    value.convert(Op::FToSInRange, Type::B32, Float::IEEE)
}

pub fn nearest_integer<W: Word>(value: W) -> W {
    to_integer(round(within(value, EVEN), Round::NearestEven))
}

/// The layer that an array's coordinate selects, as a float.
pub fn whole_layer<W: Word>(coordinate: W, truncates: W) -> W {
    choose(truncates, || round(coordinate, Round::Zero), || round(coordinate, Round::NearestEven))
}

impl<W: Word> SampledAxis<W> {
    fn mirrors(&self) -> W {
        self.mode.bit(0)
    }

    fn repeats(&self) -> W {
        self.mode.ult(2)
    }

    fn stops_half_way(&self) -> W {
        self.mode.shr(1).eq(2)
    }

    /// Whether a texel can be the border.
    pub fn has_border(&self) -> W {
        self.mode.ugt(3).and(self.is_linear.or(self.stops_half_way().not()))
    }

    pub fn span(&self, size: W) -> AxisSpan<W> {
        let coordinate = self.coordinate;
        let length = to_float(size);
        // Taking whole periods off toward zero is exact.
        let mirrored = || {
            let bounded = within(coordinate, EVEN);
            bounded.fsub(round(bounded.fmul(0.5, SAMPLING), Round::Zero).fmul(2.0, SAMPLING), SAMPLING)
        };
        // This is from 0 to 1, and 1 only just below a whole number. An infinity makes a NaN, and that 0.
        let repeated = || coordinate.fsub(round(coordinate, Round::Down), SAMPLING).fmax(0.0, SAMPLING);
        let periodic = || choose(self.mirrors(), mirrored, repeated);
        // A mode that stops half-way has a clamp of its own below.
        let bounded = || choose(self.stops_half_way(), || coordinate, || within(coordinate, FARTHEST));
        let mut texels =
            choose(self.is_unnormalized, bounded, || choose(self.repeats(), periodic, bounded).fmul(length, SAMPLING));
        if let Some(offset) = self.offset {
            texels = texels.fadd(to_float(offset), SAMPLING);
        }
        let stopped = || clamp(texels, self.mirrors().select(length.fneg(), 0), length);
        let texels = choose(self.stops_half_way(), stopped, || texels);
        let texels = choose(self.is_linear, || texels.fsub(0.5, SAMPLING), || texels);
        let floor = round(texels, Round::Down);
        let fraction = choose(self.is_linear, || texels.fsub(floor, SAMPLING), || size.b32(0));
        AxisSpan { first: to_integer(floor), fraction, size }
    }

    /// The texel `step`, 0 or 1, after a span's first, and whether the border takes its place.
    pub fn texel(&self, span: &AxisSpan<W>, step: i32) -> (W, W) {
        let AxisSpan { first, size, .. } = *span;
        let index = if step == 0 { first } else { first.add(step as u32) };
        let repeated = || {
            let period = choose(self.mirrors(), || size.add(size), || size);
            let divided = || {
                let periods = to_float(index).fadd(0.5, SAMPLING).fdiv(to_float(period), SAMPLING);
                index.sub(to_integer(round(periods, Round::Down)).mul(period))
            };
            // `span` has taken whole periods off, so no division is needed. Under mirroring, the first texel lies between
            // a period and a texel before 0 and the period itself. Otherwise a texel outside stands for the last.
            let stepped = || {
                let raise = |index: W| index.add(index.sar(31).and(period));
                let lower = |index: W| index.umin(index.sub(period));
                let first = choose(self.mirrors(), || lower(raise(raise(first))), || first.umin(size.sub(1)));
                if step == 0 { first } else { lower(first.add(1)) }
            };
            let is_far = self.is_unnormalized.or(size.bool(self.offset.is_some()));
            let index = choose(is_far, divided, stepped);
            choose(self.mirrors(), || index.umin(index.not().add(period)), || index)
        };
        // Mirroring once takes texel -1 to 0, -2 to 1 and so on, which is a complement.
        let once = choose(self.mirrors(), || index.xor(index.sar(31)), || index);
        let is_border = choose(self.has_border(), || once.ult(size).not(), || size.bool(false));
        (choose(self.repeats(), repeated, || once.smax(0).smin(size.sub(1))), is_border)
    }
}
