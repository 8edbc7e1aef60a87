//! The primitive float ops in integer ops alone.
//!
//! With N the width of a word, a significand has its leading one at bit N - 2, and its lowest bit is sticky. Only f64
//! uses b64 ops. Exponents are signed b32s with the format's bias. Every NaN result is the guest's default NaN.

use super::layout::{Bits, FloatLayout};
use crate::ir::attr::{Float, Round};
use crate::ir::{Op, Type, Word};

/// A primitive float op in integer ops alone, with any rounding and denormal mode.
pub fn soft_float<W: Word>(op: Op, ty: Type, attr: u32, args: &[W]) -> W {
    let mode = Float::from_attr(attr);
    let a = args[0];
    let soft = Soft { layout: FloatLayout::of(a.ty()), mode };
    let nearest = Soft { mode: mode.nearest(), ..soft };
    let single = Soft { layout: FloatLayout::F32, mode };
    let double = Soft { layout: FloatLayout::F64, mode: Float::IEEE };
    let half = Soft { layout: FloatLayout::F16, mode: Float { flush: false, ..mode } };
    match op {
        Op::FAdd => soft.add(a, args[1]),
        Op::FSub => soft.add(a, args[1].xor(Bits(soft.layout.sign()))),
        Op::FMul => soft.multiply(a, args[1]),
        Op::Fma => soft.fma(a, args[1], args[2]),
        Op::FDiv => nearest.divide(a, args[1]),
        Op::FSqrt => nearest.square_root(a),
        Op::FIntegral => soft.integral(a),
        Op::FEq | Op::FLt | Op::FLe | Op::FLg | Op::FOrd => soft.compare(op, a, args[1]),
        Op::SToF => Soft { layout: FloatLayout::of(ty), mode }.convert_signed(a),
        Op::FToSInRange => soft.to_signed(a),
        Op::FWiden => single.convert(a, double),
        Op::FNarrow => double.convert(a, single),
        Op::HalfToF => half.convert(a.and(0xffff), single),
        Op::FToHalf => single.convert(a, half),
        _ => unreachable!("{op:?} is not a primitive float op"),
    }
}

#[derive(Clone, Copy)]
struct Soft {
    layout: FloatLayout,
    mode: Float,
}

/// A float taken apart. A zero has a significand of 0, and any exponent.
#[derive(Clone, Copy)]
struct FloatParts<W> {
    negative: W,
    exponent: W,
    significand: W,
    zero: W,
    infinite: W,
    nan: W,
}

impl Soft {
    fn ty(self) -> Type {
        if self.layout == FloatLayout::F64 { Type::B64 } else { Type::B32 }
    }

    fn width(self) -> u32 {
        self.ty().bits()
    }

    /// How many bits of a significand lie below the format's last place.
    fn spare_bits(self) -> u32 {
        self.width() - 2 - self.layout.fraction_bits
    }

    fn flushed<W: Word>(self, a: W) -> W {
        if self.mode.flush { self.layout.flush(a) } else { a }
    }

    /// The exponent and the significand, which for a denormal has leading zeros.
    fn split<W: Word>(self, a: W) -> (W, W) {
        let implicit = self.layout.smallest_normal();
        let fraction = a.and(Bits(implicit - 1));
        let tiny = if self.mode.flush { a.constant(a.ty(), 0) } else { fraction };
        let significand = self.layout.is_tiny(a).select(tiny, fraction.or(Bits(implicit)));
        (self.layout.exponent(a).smax(1), significand.shl(self.spare_bits()))
    }

    fn unpack<W: Word>(self, a: W) -> FloatParts<W> {
        let (exponent, significand) = self.split(a);
        let zero = significand.eq(0);
        let (exponent, significand) =
            if self.mode.flush { (exponent, significand) } else { normalize(exponent, significand) };
        let negative = self.layout.is_negative(a);
        let infinite = self.layout.is_infinite(a);
        let nan = self.layout.is_nan(a);
        FloatParts { negative, exponent, significand, zero, infinite, nan }
    }

    /// Whether a directed rounding moves a number of this sign away from zero.
    fn rounds_away<W: Word>(self, negative: W) -> W {
        match self.mode.round {
            Round::Up => negative.not(),
            Round::Down => negative,
            Round::Zero | Round::NearestEven => negative.bool(false),
        }
    }

    /// What to add to `bits` before dropping those under `mask`.
    fn increment<W: Word>(self, negative: W, bits: W, mask: W) -> W {
        if self.mode.round != Round::NearestEven {
            return self.rounds_away(negative).select(mask, 0);
        }
        bits.and(mask.add(1)).eq(0).select(mask.shr(1), mask.add(1).shr(1))
    }

    fn pack<W: Word>(self, parts: FloatParts<W>) -> W {
        let FloatParts { negative, mut exponent, mut significand, zero, infinite, nan } = parts;
        let layout = self.layout;
        let constant = |bits| negative.constant(self.ty(), bits);
        if !self.mode.flush {
            significand = shift_sticky(significand, exponent.b32(1).sub(exponent).smax(0));
            exponent = exponent.smax(1);
        }
        let sum = significand.add(self.increment(negative, significand, constant((1 << self.spare_bits()) - 1)));
        // The leading one adds 1 to the exponent field, or 2 if rounding carried.
        let field = exponent.smin(layout.top_exponent()).sub(1).shl(layout.fraction_bits % 32);
        let rounded = at_top(field, self.ty()).add(sum.shr(self.spare_bits()));
        let infinity = constant(layout.infinity());
        let overflow = match self.mode.round {
            Round::NearestEven => infinity,
            _ => self.rounds_away(negative).select(infinity, Bits(layout.infinity() - 1)),
        };
        let finite = rounded.ult(infinity).select(rounded, overflow);
        let vanishes = if self.mode.flush { zero.or(exponent.add(sum.slt(0).to_b32()).slt(1)) } else { zero };
        let magnitude = infinite.select(infinity, vanishes.select(constant(0), finite));
        nan.select(constant(layout.nan()), magnitude.or(negative.select(constant(layout.sign()), 0)))
    }

    /// The sign of an exact zero that is the sum of numbers with these signs.
    fn sign_of_zero_sum<W: Word>(self, a_negative: W, b_negative: W) -> W {
        if self.mode.round == Round::Down { a_negative.or(b_negative) } else { a_negative.and(b_negative) }
    }

    fn add<W: Word>(self, a: W, b: W) -> W {
        let layout = self.layout;
        // The smaller operand is shifted to the exponent of the larger. Both move down one bit, to leave room for a
        // carry.
        let swap = layout.magnitude(a).slt(layout.magnitude(b));
        let (large, small) = (swap.select(b, a), swap.select(a, b));
        let ((large_exponent, large_bits), (small_exponent, small_bits)) = (self.split(large), self.split(small));
        let (large_negative, small_negative) = (layout.is_negative(large), layout.is_negative(small));
        let subtracts = large_negative.xor(small_negative);
        let aligned = shift_sticky(small_bits, large_exponent.sub(small_exponent).add(1));
        let sum = large_bits.shr(1).add(negate_if(subtracts, aligned));
        let (exponent, significand) = normalize(large_exponent.add(1), sum);
        let zero = sum.eq(0);
        let negative = zero.select(self.sign_of_zero_sum(large_negative, small_negative), large_negative);
        let nan = layout.is_nan(large).or(subtracts.and(layout.is_infinite(small)));
        self.pack(FloatParts { negative, exponent, significand, zero, infinite: layout.is_infinite(large), nan })
    }

    /// The exact product, whose significand has a second word and up to two leading zeros too many.
    fn product<W: Word>(self, a: W, b: W) -> (FloatParts<W>, W) {
        let (a, b) = (self.unpack(a), self.unpack(b));
        let Double { high, low } = Double::product(a.significand, b.significand);
        let (zero, infinite) = (a.zero.or(b.zero), a.infinite.or(b.infinite));
        let nan = a.nan.or(b.nan).or(zero.and(infinite));
        let exponent = a.exponent.add(b.exponent).sub(self.layout.bias() - 2);
        (FloatParts { negative: a.negative.xor(b.negative), exponent, significand: high, zero, infinite, nan }, low)
    }

    fn multiply<W: Word>(self, a: W, b: W) -> W {
        let (product, low) = self.product(a, b);
        let count = product.significand.shr(self.width() - 3).eq(0).select(a.b32(2), 1);
        let significand = stick(product.significand, low).shl(count);
        self.pack(FloatParts { exponent: product.exponent.sub(count), significand, ..product })
    }

    fn fma<W: Word>(self, a: W, b: W, c: W) -> W {
        let (product, low) = self.product(a, b);
        let c = self.unpack(c);
        let exact = Double { high: product.significand, low };
        let addend = Double { high: c.significand.shr(1), low: a.constant(self.ty(), 0) };
        // A zero gets an exponent below all others, so that it is always the term that is shifted away.
        let far_below = a.b32(-(1_i32 << 16) as u32);
        let product_exponent = product.zero.select(far_below, product.exponent);
        let addend_exponent = c.zero.select(far_below, c.exponent.add(1));
        let swap = product_exponent.slt(addend_exponent);
        let exponent = product_exponent.smax(addend_exponent);
        let distance = exponent.sub(product_exponent.smin(addend_exponent));
        let subtracts = product.negative.xor(c.negative);
        let aligned = Double::select(swap, exact, addend).shift_sticky(distance);
        let sum = Double::select(swap, addend, exact).add(aligned.negate_if(subtracts));
        // The term with the larger exponent may be the smaller, and then the difference is negative.
        let flipped = sum.high.slt(0);
        let (exponent, significand) = sum.negate_if(flipped).normalize(exponent);
        let zero = significand.eq(0);
        let negative = swap.select(c.negative, product.negative).xor(flipped);
        let negative = zero.select(self.sign_of_zero_sum(product.negative, c.negative), negative);
        let negative = product.infinite.select(product.negative, c.infinite.select(c.negative, negative));
        let nan = product.nan.or(c.nan).or(subtracts.and(product.infinite).and(c.infinite));
        self.pack(FloatParts { negative, exponent, significand, zero, infinite: product.infinite.or(c.infinite), nan })
    }

    /// Long division, to one bit past the last place.
    fn divide<W: Word>(self, a: W, b: W) -> W {
        let (a, b) = (self.unpack(a), self.unpack(b));
        let divisor = b.significand;
        let smaller = a.significand.ult(divisor).to_b32();
        let mut remainder = a.significand.shl(smaller);
        let mut quotient = divisor.constant(self.ty(), 0);
        for place in (self.spare_bits() - 1..self.width() - 1).rev() {
            let short = remainder.ult(divisor);
            quotient = short.select(quotient, quotient.or(Bits(1 << place)));
            remainder = short.select(remainder, remainder.sub(divisor)).shl(1);
        }
        self.pack(FloatParts {
            negative: a.negative.xor(b.negative),
            exponent: a.exponent.sub(b.exponent).sub(smaller).add(self.layout.bias()),
            significand: stick(quotient, remainder),
            zero: a.zero.or(b.infinite),
            infinite: a.infinite.or(b.zero),
            nan: a.nan.or(b.nan).or(a.zero.and(b.zero)).or(a.infinite.and(b.infinite)),
        })
    }

    /// One digit at a time, to one bit past the last place, with 1 at bit N - 4.
    fn square_root<W: Word>(self, a: W) -> W {
        let a = self.unpack(a);
        let twice_exponent = a.exponent.add(self.layout.bias());
        let mut remainder = a.significand.shr(2).shl(twice_exponent.and(1));
        let mut twice_root = remainder.constant(self.ty(), 0);
        for place in (self.spare_bits() - 3..self.width() - 3).rev() {
            let trial = twice_root.or(Bits(1 << place));
            let short = remainder.ult(trial);
            twice_root = short.select(twice_root, twice_root.or(Bits(2 << place)));
            remainder = short.select(remainder, remainder.sub(trial)).shl(1);
        }
        let nan = a.nan.or(a.negative.and(a.zero.not()));
        self.pack(FloatParts {
            exponent: twice_exponent.sar(1),
            significand: stick(twice_root.shl(1), remainder),
            nan,
            ..a
        })
    }

    fn integral<W: Word>(self, a: W) -> W {
        let layout = self.layout;
        let constant = |bits| a.constant(self.ty(), bits);
        let a = self.flushed(a);
        let negative = layout.is_negative(a);
        let magnitude = layout.magnitude(a);
        let exponent = layout.exponent(a).sub(layout.bias());
        let mask = constant(layout.smallest_normal() - 1).shr(exponent.umin(layout.fraction_bits));
        let large = a.add(self.increment(negative, a, mask)).and(mask.not());
        let reaches_one = match self.mode.round {
            Round::NearestEven => magnitude.sgt(Bits(layout.power(-1))),
            _ => self.rounds_away(negative).and(magnitude.ne(0)),
        };
        let small = reaches_one.select(constant(layout.power(0)), 0).or(a.xor(magnitude));
        layout.is_nan(a).select(constant(layout.nan()), exponent.slt(0).select(small, large))
    }

    fn compare<W: Word>(self, op: Op, a: W, b: W) -> W {
        let layout = self.layout;
        let key = |x: W| negate_if(layout.is_negative(x), layout.magnitude(self.flushed(x)));
        let ordered = layout.is_nan(a).or(layout.is_nan(b)).not();
        match op {
            Op::FEq => ordered.and(key(a).eq(key(b))),
            Op::FLt => ordered.and(key(a).slt(key(b))),
            Op::FLe => ordered.and(key(b).slt(key(a)).not()),
            Op::FLg => ordered.and(key(a).ne(key(b))),
            _ => ordered,
        }
    }

    fn convert_signed<W: Word>(self, a: W) -> W {
        let negative = a.slt(0);
        let magnitude = negate_if(negative, a);
        let count = magnitude.clz();
        let significand = shift_sticky(at_top(magnitude.shl(count), self.ty()), a.b32(1));
        let exponent = a.b32(self.layout.bias() + 31).sub(count);
        // No integer is denormal, and flushing takes fewer ops.
        let flushing = Self { mode: Float { flush: true, ..self.mode }, ..self };
        let never = a.bool(false);
        flushing.pack(FloatParts { negative, exponent, significand, zero: a.eq(0), infinite: never, nan: never })
    }

    /// A number that does not fit gives `i32::MIN`.
    fn to_signed<W: Word>(self, a: W) -> W {
        let exponent = self.layout.exponent(a).sub(self.layout.bias());
        let fraction = super::layout::top_dword(a.shl(self.layout.exponent_bits));
        let magnitude = exponent.slt(0).select(exponent.b32(0), fraction.or(1 << 31).shr(exponent.not()));
        exponent.slt(31).select(negate_if(self.layout.is_negative(a), magnitude), 1 << 31)
    }

    fn convert<W: Word>(self, a: W, to: Self) -> W {
        let parts = self.unpack(a);
        let significand = match (self.ty(), to.ty()) {
            (Type::B64, _) => stick(parts.significand.hi(), parts.significand.lo()),
            (_, ty) => at_top(parts.significand, ty),
        };
        let exponent = parts.exponent.add(to.layout.bias().wrapping_sub(self.layout.bias()));
        to.pack(FloatParts { exponent, significand, ..parts })
    }
}

/// A word of type `ty` whose top dword is `a`.
fn at_top<W: Word>(a: W, ty: Type) -> W {
    if ty == Type::B64 { a.b32(0).pack(a) } else { a }
}

fn negate_if<W: Word>(condition: W, a: W) -> W {
    condition.select(a.constant(a.ty(), 0).sub(a), a)
}

/// `a` with its lowest bit set if `lost` is not zero.
fn stick<W: Word>(a: W, lost: W) -> W {
    lost.eq(0).select(a, a.or(1))
}

/// Shifts right by any unsigned count.
fn shift_sticky<W: Word>(a: W, count: W) -> W {
    let count = count.umin(a.ty().bits() - 1);
    stick(a.shr(count), a.shl(1).shl(count.not()))
}

fn leading_zeros<W: Word>(a: W) -> W {
    if a.ty() == Type::B64 { a.hi().eq(0).select(a.lo().clz().add(32), a.hi().clz()) } else { a.clz() }
}

/// Moves the leading one up to bit N - 2.
fn normalize<W: Word>(exponent: W, significand: W) -> (W, W) {
    let count = leading_zeros(significand).sub(1);
    (exponent.sub(count), significand.shl(count))
}

/// An integer of two words.
#[derive(Clone, Copy)]
struct Double<W> {
    high: W,
    low: W,
}

impl<W: Word> Double<W> {
    /// Both factors are below 2^(N - 1).
    fn product(a: W, b: W) -> Self {
        if a.ty() == Type::B32 {
            return Self { high: a.mul_hi_u(b), low: a.mul(b) };
        }
        let wide = |a: W, b: W| a.mul(b).pack(a.mul_hi_u(b));
        let lowest = wide(a.lo(), b.lo());
        let middle = wide(a.lo(), b.hi()).add(wide(a.hi(), b.lo())).add(lowest.hi().pack(0));
        Self { high: wide(a.hi(), b.hi()).add(middle.hi().pack(0)), low: lowest.lo().pack(middle.lo()) }
    }

    fn select(condition: W, a: Self, b: Self) -> Self {
        Self { high: condition.select(a.high, b.high), low: condition.select(a.low, b.low) }
    }

    fn add(self, other: Self) -> Self {
        let (high, low) = (self.high.add(other.high), self.low.add(other.low));
        Self { high: low.ult(self.low).select(high.add(1), high), low }
    }

    fn negate_if(self, condition: W) -> Self {
        let high = self.low.eq(0).select(self.high.not().add(1), self.high.not());
        Self { high: condition.select(high, self.high), low: negate_if(condition, self.low) }
    }

    fn shift_sticky(self, count: W) -> Self {
        let width = self.high.ty().bits();
        let count = count.umin(2 * width - 1);
        let one_word_down = Self { high: self.high.constant(self.high.ty(), 0), low: stick(self.high, self.low) };
        let Self { high, low } = Self::select(count.ult(width), self, one_word_down);
        let spill = |word: W| word.shl(1).shl(count.not());
        Self { high: high.shr(count), low: stick(low.shr(count).or(spill(high)), spill(low)) }
    }

    /// The exponent and the one-word significand of a number that is below 2^(2N - 1).
    fn normalize(self, exponent: W) -> (W, W) {
        let step = self.high.ty().bits() - 1;
        let cancelled = self.high.eq(0);
        let Self { high, low } = Self::select(cancelled, Self { high: self.low.shr(1), low: self.low.shl(step) }, self);
        let count = leading_zeros(high).sub(1);
        let significand = stick(high.shl(count).or(low.shr(1).shr(count.not())), low.shl(count));
        (cancelled.select(exponent.sub(step), exponent).sub(count), significand)
    }
}
