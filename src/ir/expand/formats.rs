//! Conversions between an element's bits and its four components, for buffers and images.
//!
//! A format or a `DST_SEL` may be a run-time word. Whatever is known is decided here, and leaves no code behind.
//! Floats are narrowed toward zero, and fixed-point values are clamped and rounded to nearest, with ties to even.

use std::array::from_fn;

use crate::ir::attr::{Float, Round};
use crate::ir::{Op, Type, Word};
use crate::isa::{Format, FormatLayout, Numeric};

const IEEE: Float = Float::IEEE;
const TOWARD_ZERO: Float = Float { round: Round::Zero, flush: false };

/// `condition ? yes() : no()`, which builds only one side if the condition is known.
#[inline]
pub fn choose<W: Word>(condition: W, yes: impl FnOnce() -> W, no: impl FnOnce() -> W) -> W {
    match condition.bits() {
        Some(0) => no(),
        Some(_) => yes(),
        None => condition.select(yes(), no()),
    }
}

/// The bits that `element_layout` has for each channel's width.
const WIDTH_BITS: u32 = 6;

/// The meaning of `Op::ElementLayout`.
pub(super) fn element_layout<W: Word>(number: W) -> W {
    // Within a run of formats of one layout, the number and the `Numeric` count up together.
    let number = number.and(0x7f);
    let mut packed_widths = number.b32(0);
    let mut origin = number;
    let mut previous = None;
    for format in (1..=Format::LAST_OF_BUFFERS).rev().filter_map(Format::new) {
        let FormatLayout::Plain(widths) = format.layout else { continue };
        if previous != Some(widths) {
            previous = Some(widths);
            let inside = number.sub(1).ult(u32::from(format.number));
            let packed = widths.iter().rev().fold(0, |packed, &width| packed << WIDTH_BITS | u32::from(width));
            packed_widths = inside.select(number.b32(packed), packed_widths);
            origin = inside.select(number.b32(u32::from(format.number).wrapping_sub(format.numeric as u32)), origin);
        }
    }
    packed_widths.or(number.sub(origin).shl(4 * WIDTH_BITS))
}

/// A format, as words.
#[derive(Clone, Copy)]
pub struct Texel<W> {
    /// 0 for a channel that it lacks.
    widths: [W; 4],
    /// A `Numeric`'s number.
    numeric: W,
    /// A format that is not known is plain.
    format: Option<Format>,
    /// The number of a buffer format that is not known. Its channels are converted by ops of their own, so that all
    /// accesses can share that code.
    shared: Option<W>,
}

impl<W: Word> Texel<W> {
    /// `like` only says where constants are made. An element with several texels stands for one of them, which the
    /// caller has moved to the low bits as plain channels: one bit, bytes, or BC4 to BC6 as f32s. An FMASK has been
    /// expanded.
    pub fn new(format: Format, like: W) -> Self {
        let (widths, numeric) = match format.layout {
            FormatLayout::Plain(widths) => (widths, format.numeric),
            FormatLayout::DepthStencil([first, second]) => ([first, second, 0, 0], format.numeric),
            FormatLayout::SharedExponent => ([9, 9, 9, 0], format.numeric),
            FormatLayout::Float6e4 => ([10, 10, 10, 2], format.numeric),
            FormatLayout::Bits { .. } => ([1, 0, 0, 0], format.numeric),
            FormatLayout::Pairs { .. } => ([8, 8, 8, 0], format.numeric),
            FormatLayout::Fmask { samples, .. } => ([32, if samples > 8 { 32 } else { 0 }, 0, 0], format.numeric),
            FormatLayout::Compressed(4) => ([32, 0, 0, 0], Numeric::Float),
            FormatLayout::Compressed(5) => ([32, 32, 0, 0], Numeric::Float),
            FormatLayout::Compressed(6) => ([32, 32, 32, 0], Numeric::Float),
            FormatLayout::Compressed(_) => ([8; 4], format.numeric),
        };
        let widths = widths.map(|width| like.b32(width.into()));
        Self { widths, numeric: like.b32(numeric as u32), format: Some(format), shared: None }
    }

    /// The buffer format of that number. One that is invalid has no channels and no bytes.
    pub fn of_buffer(number: W) -> Self {
        if let Some(format) = number.bits().and_then(|number| Format::of_buffer(number as u32)) {
            return Self::new(format, number);
        }
        Self { shared: Some(number), ..Self::unshared(number) }
    }

    /// The same for a number that is not known, with its conversions written out.
    pub(super) fn unshared(number: W) -> Self {
        let layout = W::emit(Op::ElementLayout, Type::B32, 0, &[number]);
        let widths = from_fn(|channel| layout.field(WIDTH_BITS * channel as u32, WIDTH_BITS));
        Self { widths, numeric: layout.shr(4 * WIDTH_BITS), format: None, shared: None }
    }

    /// A format of which only the `Numeric` is at hand, as when the host converts its channels.
    pub fn of_numeric(numeric: W) -> Self {
        Self { widths: [numeric.b32(32); 4], numeric, format: None, shared: None }
    }

    /// The size of a buffer's element.
    pub fn bytes(&self) -> W {
        self.offset(4).shr(3)
    }

    /// Whether its components are integers, and not floats.
    pub fn is_integer(&self) -> W {
        self.is(Numeric::Uint).or(self.is(Numeric::Sint))
    }

    /// Whether the format has that channel.
    pub fn has(&self, channel: usize) -> W {
        self.widths[channel].ne(0)
    }

    /// 1 or 1.0.
    pub fn one(&self) -> W {
        self.is_integer().select(self.numeric.b32(1), 1.0)
    }

    /// Whether a comparison first clamps its comparand to [0, 1].
    pub fn clamps_comparand(&self) -> W {
        let is_clamped_float = self.format.is_some_and(|format| format.number == Format::FLOAT_CLAMP);
        self.is(Numeric::Unorm).or(self.numeric.bool(is_clamped_float))
    }

    fn is(&self, numeric: Numeric) -> W {
        self.numeric.eq(numeric as u32)
    }

    fn is_signed(&self) -> W {
        self.is(Numeric::Snorm).or(self.is(Numeric::Sscaled)).or(self.is(Numeric::Sint))
    }

    fn is_normalized(&self) -> W {
        self.is(Numeric::Unorm).or(self.is(Numeric::Snorm)).or(self.is(Numeric::Srgb))
    }

    fn layout(&self) -> Option<FormatLayout> {
        self.format.map(|format| format.layout)
    }

    /// The channel's first bit in the element.
    fn offset(&self, channel: usize) -> W {
        self.widths[..channel].iter().fold(self.numeric.b32(0), |sum, &width| sum.add(width))
    }

    /// The largest integer that the channel holds.
    fn largest(&self, channel: usize) -> W {
        self.numeric.b32(u32::MAX).shr(self.numeric.b32(32).sub(self.widths[channel])).shr(self.is_signed().to_b32())
    }

    /// The format, with the meaning that this channel has in it.
    fn for_channel(&self, channel: usize) -> Self {
        let numeric = match self.format {
            Some(Format { layout: FormatLayout::DepthStencil(widths), .. }) if widths.get(channel) == Some(&8) => {
                Numeric::Uint
            }
            Some(Format { layout: FormatLayout::Float6e4, .. } | Format { numeric: Numeric::Srgb, .. })
                if channel == 3 =>
            {
                Numeric::Unorm
            }
            _ => return *self,
        };
        Self { numeric: self.numeric.b32(numeric as u32), ..*self }
    }

    fn is_srgb(&self) -> bool {
        self.numeric.bits() == Some(Numeric::Srgb as u64)
    }

    /// The channels X, Y, Z and W of the element in `raw`, whose bits past the element may be anything. A missing
    /// channel is 0, or 1 if it is W.
    pub fn decode(&self, raw: [W; 4]) -> [W; 4] {
        from_fn(|channel| self.decode_channel(raw, channel))
    }

    /// One channel of `decode`.
    pub fn decode_channel(&self, raw: [W; 4], channel: usize) -> W {
        if let Some(number) = self.shared {
            // Only channels of 32 bits lie past the second dword, and they need no conversion.
            let decoded = W::emit(Op::DecodeChannel, Type::B32, channel as u32, &[raw[0], raw[1], number]);
            return if channel < 2 { decoded } else { self.widths[channel].eq(32).select(raw[channel], decoded) };
        }
        let missing = || if channel == 3 { self.one() } else { self.numeric.b32(0) };
        choose(self.widths[channel].eq(0), missing, || self.for_channel(channel).convert(raw, channel))
    }

    /// What `dividend` is divided by, if that gives what `decode_channel` does and the format is known. A blend of such
    /// channels needs only one division.
    pub fn divisor(&self, channel: usize) -> Option<W> {
        let own = self.for_channel(channel);
        let divides = own.is(Numeric::Unorm).or(own.is(Numeric::Snorm)).and(self.widths[channel].ne(0));
        (divides.bits() == Some(1)).then(|| to_float(self.largest(channel).shl(self.unshifted(channel))))
    }

    /// A channel that has a `divisor`, as a whole number.
    pub fn dividend(&self, raw: [W; 4], channel: usize) -> W {
        let shift = self.unshifted(channel);
        let in_place =
            || raw[self.offset(channel).bits().unwrap_or(0) as usize / 32].and(self.largest(channel).shl(shift));
        to_float(choose(shift.eq(0), || self.normalized_integer(raw, channel), in_place))
    }

    /// How far up its dword an unsigned channel can stay, which saves a shift. It must not reach the sign bit.
    fn unshifted(&self, channel: usize) -> W {
        let offset = self.offset(channel).and(31);
        offset.add(self.widths[channel]).ult(32).and(self.is_signed().not()).select(offset, 0)
    }

    /// The least signed integer stands for -1, like the next.
    fn normalized_integer(&self, raw: [W; 4], channel: usize) -> W {
        let (integer, largest) = (self.integer(raw, channel), self.largest(channel));
        choose(self.is_signed(), || integer.smax(largest.b32(0).sub(largest)), || integer)
    }

    /// The channel's bits, sign-extended if the format is signed.
    pub fn integer(&self, raw: [W; 4], channel: usize) -> W {
        let offset = self.offset(channel);
        let width = self.widths[channel];
        let dword = (1..=channel).fold(raw[0], |lower, dword| offset.shr(5).eq(dword as u32).select(raw[dword], lower));
        let spare = width.b32(32).sub(width);
        let unsigned = || {
            let shifted = choose(offset.and(31).eq(0), || dword, || dword.shr(offset));
            shifted.and(width.b32(u32::MAX).shr(spare))
        };
        let narrow = || choose(self.is_signed(), || dword.shl(spare.sub(offset)).sar(spare), unsigned);
        choose(width.eq(32), || dword, narrow)
    }

    fn convert(&self, raw: [W; 4], channel: usize) -> W {
        let integer = self.integer(raw, channel);
        let width = self.widths[channel];
        let float = || match self.layout() {
            Some(FormatLayout::SharedExponent) => {
                to_float(integer).fmul(raw[0].shr(27).add(127 - 15 - 9).shl(23), IEEE)
            }
            Some(FormatLayout::Float6e4) => {
                let normal = integer.add((127 - 7) << 6).shl(17);
                integer.ult(64).select(to_float(integer).fmul(1.0 / 4096.0, IEEE), normal)
            }
            _ => {
                let half = || choose(width.eq(16), || integer, || integer.shl(width.b32(15).sub(width)));
                choose(width.eq(32), || integer, || half().half_to_f())
            }
        };
        let normalized = || {
            let [number, largest] = [self.normalized_integer(raw, channel), self.largest(channel)].map(to_float);
            if self.is_srgb() { srgb_to_linear(number, largest) } else { number.fdiv(largest, IEEE) }
        };
        let fixed = || choose(self.is_normalized(), normalized, || to_float(integer));
        choose(self.is_integer(), || integer, || choose(self.is(Numeric::Float), float, fixed))
    }

    /// The dwords of the element with these channels. Bits past the element are 0.
    pub fn encode(&self, channels: [W; 4]) -> [W; 4] {
        let zero = self.numeric.b32(0);
        if self.layout() == Some(FormatLayout::SharedExponent) {
            return [encode_shared_exponent([channels[0], channels[1], channels[2]]), zero, zero, zero];
        }
        let mut raw = [zero; 4];
        for (channel, value) in channels.into_iter().enumerate() {
            let offset = self.offset(channel);
            let width = self.widths[channel];
            let placed = self.place_channel(value, channel);
            for (index, dword) in (0..).zip(&mut raw[..=channel]) {
                let merged = || if dword.bits() == Some(0) { placed } else { dword.or(placed) };
                *dword = choose(offset.shr(5).eq(index as u32).and(width.ne(0)), merged, || *dword);
            }
        }
        raw
    }

    /// A channel's bits, in their place in its dword.
    pub(super) fn place_channel(&self, value: W, channel: usize) -> W {
        if let Some(number) = self.shared {
            return W::emit(Op::EncodeChannel, Type::B32, channel as u32, &[value, number]);
        }
        let width = self.widths[channel];
        let narrow = || {
            let bits = self.for_channel(channel).narrow(value, channel);
            bits.and(width.b32(1).shl(width).sub(1)).shl(self.offset(channel))
        };
        choose(width.eq(32), || value, || choose(width.eq(0), || width.b32(0), narrow))
    }

    /// The nearest integer that a channel of less than 32 bits holds.
    pub fn saturate(&self, integer: W, channel: usize) -> W {
        let largest = self.largest(channel);
        choose(self.is_signed(), || integer.smax(largest.not()).smin(largest), || integer.umin(largest))
    }

    /// The bits of a channel of less than 32 bits, with anything above them.
    fn narrow(&self, value: W, channel: usize) -> W {
        let largest = self.largest(channel);
        let width = self.widths[channel];
        let smallest = self.is_signed().select(largest.not(), 0);
        let clamp = |integer: W| integer.smax(smallest).smin(largest);
        let integer = || self.saturate(value, channel);
        let float = || {
            if self.layout() == Some(FormatLayout::Float6e4) {
                let value = clamp_float(value, 508.0);
                let denormal = value.fmul(4096.0, IEEE).convert(Op::FToSInRange, Type::B32, IEEE);
                return value.flt(1.0 / 64.0, IEEE).select(denormal, value.shr(17).sub((127 - 7) << 6));
            }
            let half = value.convert(Op::FToHalf, Type::B32, TOWARD_ZERO);
            let unsigned = || value.flt(0.0, IEEE).select(value.b32(0), half.and(0x7fff).shr(width.b32(15).sub(width)));
            choose(width.eq(16), || half, unsigned)
        };
        let normalized = || {
            let positive = || if self.is_srgb() { linear_to_srgb(value.fsaturate()) } else { value.fsaturate() };
            let wide = || value.fabs().fsaturate().or(value.and(1 << 31));
            let signed = || choose(width.eq(2), || round_two_bit_snorm(value), wide);
            let scaled = choose(self.is_signed(), signed, positive).fmul(to_float(largest), IEEE);
            scaled.float_op(Op::FIntegral, IEEE).convert(Op::FToSInRange, Type::B32, IEEE)
        };
        let fixed = || choose(self.is_normalized(), normalized, || clamp(value.convert(Op::FToS, Type::B32, IEEE)));
        choose(self.is_integer(), integer, || choose(self.is(Numeric::Float), float, fixed))
    }

    /// The components that a load gives: `dst_sel` has three bits for each, from bit 0.
    pub fn swizzle(&self, channels: [W; 4], dst_sel: W) -> [W; 4] {
        from_fn(|component| self.select(|channel| channels[channel], dst_sel.field(3 * component as u32, 3)))
    }

    /// What one component's `DST_SEL` picks: 1 is one, 4 to 7 are the channels, and the rest is zero.
    pub fn select(&self, mut channel: impl FnMut(usize) -> W, selector: W) -> W {
        let constant = selector.eq(1).select(self.one(), 0);
        (0..4).fold(constant, |other, index| choose(selector.eq(4 + index as u32), || channel(index), || other))
    }

    /// The channels that a store writes: each takes the first component that `dst_sel` would load from it, or 0.
    pub fn unswizzle(&self, components: [W; 4], dst_sel: W) -> [W; 4] {
        from_fn(|channel| {
            (0..4).rev().fold(dst_sel.b32(0), |later, component| {
                dst_sel.field(3 * component as u32, 3).eq(4 + channel as u32).select(components[component], later)
            })
        })
    }

    /// A component as a D16 load gives it, zero-extended.
    pub fn to_d16(self, component: W) -> W {
        // A format with no channel of more than 11 bits needs neither saturation nor care for ties.
        let is_wide = self.widths.iter().fold(self.numeric.b32(0), |widest, &width| widest.umax(width)).ugt(11);
        let signed = || component.smin(0x7fff).smax(-0x8000_i32 as u32);
        let saturated = || choose(self.is_signed(), signed, || component.umin(0xffff));
        let integer = || choose(is_wide, saturated, || component).and(0xffff);
        // No quotient of a normalized format is halfway between two f16s, and those that become so as an f32 were just
        // below. So taking the f32 next toward zero makes this one rounding.
        let untied = || component.fmul(1.0 - f64::from(f32::EPSILON) / 2.0, Float::FLUSH);
        let adjusted = || choose(self.is_normalized(), untied, || component.fmin(65504.0, Float::FLUSH));
        let fixed = || choose(is_wide, adjusted, || component).convert(Op::FToHalf, Type::B32, IEEE);
        let float = || component.convert(Op::FToHalf, Type::B32, TOWARD_ZERO);
        choose(self.is_integer(), integer, || choose(self.is(Numeric::Float), float, fixed))
    }

    /// The component that the low half of `data` is to a D16 store.
    pub fn widen_d16(&self, data: W) -> W {
        widen_d16(data, self.is_integer(), self.is_signed())
    }
}

/// -1, 0 or 1, for an SNORM channel of two bits. Only there does the hardware's tie, which goes away from zero, differ
/// from one that goes to even.
pub fn round_two_bit_snorm<W: Word>(value: W) -> W {
    value.b32(0.5_f32.to_bits()).fle(value.fabs(), IEEE).select(value.and(1 << 31).or(1.0), 0)
}

/// See [`Texel::widen_d16`].
pub fn widen_d16<W: Word>(data: W, is_integer: W, is_signed: W) -> W {
    let integer = || choose(is_signed, || data.signed_field(0, 16), || data.and(0xffff));
    choose(is_integer, integer, || data.half_to_f())
}

/// A signed integer as an f32.
pub fn to_float<W: Word>(integer: W) -> W {
    integer.convert(Op::SToF, Type::B32, IEEE)
}

/// Into [0, `limit`], with NaN as 0.
fn clamp_float<W: Word>(value: W, limit: f64) -> W {
    value.b32(0).flt(value, IEEE).select(value.fmin(limit, IEEE), 0)
}

/// `a / divisor`, where the divisor is a whole number and the quotient is not tiny. If the divisor is known and has few
/// digits, two products give the same bits in less time: they are within 2^-46, and no quotient is that close to a tie.
pub fn divide_by_whole<W: Word>(a: W, divisor: W, mode: Float) -> W {
    let Some(known) = divisor.bits().filter(|bits| bits.trailing_zeros() >= 4) else { return a.fdiv(divisor, mode) };
    let reciprocal = f64::from(f32::from_bits(known as u32)).recip();
    // The first factor is cut short, so that both are positive and an infinity stays one.
    let high = f64::from_bits(reciprocal.to_bits() & !0 << 29);
    if high == reciprocal { a.fmul(high, mode) } else { a.fma(high, a.fmul(reciprocal - high, mode), mode) }
}

/// Decodes `number / largest` within 2 parts in a million, and exactly at 0 and 1. No denormal arises, so the mode is the
/// one that shaders with images have.
fn srgb_to_linear<W: Word>(number: W, largest: W) -> W {
    // t^2.4 is t² × (√t)^0.8, and this is a least-squares fit of the last factor in 1 - √t.
    const FIT: [f64; 7] = [0.204579861, -0.168697323, 0.041984334, -0.0437308309, -0.0789053222, -0.800035649, 1.0];
    const MODE: Float = Float::FLUSH;
    let one = number.b32(1f32.to_bits());
    let over = |divisor: f64| one.fdiv(largest.fmul(divisor, MODE), MODE);
    let t = number.fsub(largest, MODE).fma(over(1.055), one, MODE);
    let u = one.fsub(t.float_op(Op::FSqrt, MODE), MODE);
    let factor =
        FIT.iter().fold(t.b32((-0.126_633_9_f32).to_bits()), |sum, &coefficient| sum.fma(u, coefficient, MODE));
    let is_linear = number.fle(largest.fmul(0.04045, MODE), MODE);
    is_linear.select(number.fmul(over(12.92), MODE), t.fmul(t, MODE).fmul(factor, MODE))
}

fn linear_to_srgb<W: Word>(linear: W) -> W {
    let power = linear.float_op(Op::FLog2, IEEE).fmul(1.0 / 2.4, IEEE).float_op(Op::FExp2, IEEE);
    linear.fle(0.003_130_8, IEEE).select(linear.fmul(12.92, IEEE), power.fmul(1.055, IEEE).fsub(0.055, IEEE))
}

fn encode_shared_exponent<W: Word>(channels: [W; 3]) -> W {
    let channels = channels.map(|channel| clamp_float(channel, 65408.0));
    // Adding half of the last mantissa bit carries into the exponent if the largest channel rounds up to 512.
    let largest = channels[0].umax(channels[1]).umax(channels[2]);
    let exponent = largest.add(1 << 14).shr(23).umax(127 - 16).sub(127 - 16);
    let twice_scale = exponent.b32(127 + 15 + 9 + 1).sub(exponent).shl(23);
    (0..).zip(channels).fold(exponent.shl(27), |raw, (index, channel): (u32, W)| {
        let twice = channel.fmul(twice_scale, IEEE).convert(Op::FToSInRange, Type::B32, IEEE);
        raw.or(twice.add(1).shr(1).shl(9 * index))
    })
}
