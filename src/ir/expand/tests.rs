//! The expansions against Rust's own arithmetic.

use fastrand::Rng;
use half::f16;

use super::formats::{Texel, divide_by_whole};
use super::{FloatLayout, atomic_update, composite, soft_float, split_b64};
use crate::ir::attr::{AtomicOp, Float, Round};
use crate::ir::{Known, Op, Type, Word};
use crate::isa::{Format, FormatLayout, Numeric};

/// Computes like `Known`, but hides its bits, so that an expansion takes its general form.
#[derive(Clone, Copy)]
struct Hidden(Known);

impl Word for Hidden {
    fn ty(self) -> Type {
        self.0.ty
    }

    fn bits(self) -> Option<u64> {
        None
    }

    fn constant(self, ty: Type, bits: u64) -> Self {
        Self(Known::new(ty, bits))
    }

    fn emit(op: Op, ty: Type, attr: u32, args: &[Self]) -> Self {
        Self(Known::emit(op, ty, attr, &args.iter().map(|arg| arg.0).collect::<Vec<_>>()))
    }
}

const ROUNDS: usize = 4000;

fn b32(bits: u32) -> Known {
    Known::new(Type::B32, bits.into())
}

fn single(value: f32) -> Known {
    b32(value.to_bits())
}

fn value(a: Known) -> f64 {
    if a.ty == Type::B64 { f64::from_bits(a.bits) } else { f32::from_bits(a.bits as u32).into() }
}

fn nearest(ty: Type, value: f64) -> Known {
    if ty == Type::B64 { Known::new(ty, value.to_bits()) } else { single(value as f32) }
}

/// Favours the ends of the exponent range, numbers near 1, and fractions with long runs of equal bits.
fn random_bits(rng: &mut Rng, layout: FloatLayout) -> u64 {
    let top = layout.top_exponent();
    let bias = layout.bias();
    let exponents =
        [0, 1, rng.u32(..14), top, top - 1, bias - 1, bias, (bias + rng.u32(..56)).min(top), rng.u32(..top)];
    let run = u64::MAX << rng.u32(..layout.fraction_bits);
    let fractions = [0, 1, u64::MAX, run, !run, rng.u64(..) & run, rng.u64(..), rng.u64(..)];
    let fraction = rng.choice(fractions).unwrap() & (layout.smallest_normal() - 1);
    rng.u64(..) & layout.sign() | u64::from(rng.choice(exponents).unwrap()) << layout.fraction_bits | fraction
}

/// Calls `check` with many triples of floats, of both widths.
fn for_floats(mut check: impl FnMut(Type, [Known; 3])) {
    let mut rng = Rng::with_seed(1);
    for ty in [Type::B32, Type::B64] {
        for _ in 0..ROUNDS {
            let [a, b, mut c] = [(); 3].map(|()| Known::new(ty, random_bits(&mut rng, FloatLayout::of(ty))));
            if rng.u8(..4) == 0 {
                c = nearest(ty, -value(a) * value(b));
            }
            check(ty, [a, b, c]);
        }
    }
}

#[track_caller]
fn assert_same(got: Known, want: Known, context: impl std::fmt::Debug) {
    let both_nan = got.ty != Type::Bool && value(got).is_nan() && value(want).is_nan();
    assert!(got.bits == want.bits || both_nan, "{context:x?}: got {:#x}, want {:#x}", got.bits, want.bits);
}

/// The result of a composite op, which must be the same in its general form.
#[track_caller]
fn expand(op: Op, ty: Type, mode: Float, args: &[Known]) -> Known {
    let result = composite(op, ty, mode.attr(), args);
    let hidden: Vec<_> = args.iter().map(|&arg| Hidden(arg)).collect();
    assert_same(composite(op, ty, mode.attr(), &hidden).0, result, (op, mode, args));
    result
}

#[test]
fn soft_float_matches_the_host() {
    use Op::*;
    for_floats(|ty, args| {
        let mut cases = vec![(Fma, ty, 3), (FSqrt, ty, 1), (FToSInRange, Type::B32, 1)];
        cases.extend([FAdd, FSub, FMul, FDiv].map(|op| (op, ty, 2)));
        cases.extend([FEq, FLt, FLe, FLg, FOrd].map(|op| (op, Type::Bool, 2)));
        if ty == Type::B32 {
            cases.extend([(SToF, ty, 1), (SToF, Type::B64, 1), (FWiden, Type::B64, 1), (HalfToF, ty, 1)]);
            let half = |result: Known| result.half_to_f();
            let want = b32(f16::from_f64(value(args[0])).to_bits().into());
            assert_same(half(soft_float(FToHalf, ty, 0, &args[..1])), half(want), args);
        } else {
            assert_same(soft_float(FNarrow, Type::B32, 0, &args[..1]), single(value(args[0]) as f32), args);
        }
        let rounds = (0..8).map(|attr| ((FIntegral, ty, 1), attr));
        let modes = cases.iter().flat_map(|&case| [Float::IEEE, Float::FLUSH].map(|mode| (case, mode.attr())));
        for ((op, ty, count), attr) in modes.chain(rounds) {
            let args = &args[..count];
            assert_same(soft_float(op, ty, attr, args), Known::emit(op, ty, attr, args), (op, attr, args));
        }
    });
}

#[test]
fn directed_rounding_brackets_the_exact_result() {
    for_floats(|ty, [a, b, _]| {
        if ty == Type::B64 {
            return;
        }
        // An f32 product is exact in f64.
        let exact = value(a) * value(b);
        let close = exact as f32;
        let down = if f64::from(close) > exact { close.next_down() } else { close };
        let up = if f64::from(close) < exact { close.next_up() } else { close };
        for (round, want) in [(Round::Down, down), (Round::Up, up), (Round::Zero, if exact < 0.0 { up } else { down })]
        {
            let mode = Float { round, flush: false };
            assert_same(a.fmul(b, mode), single(want), (round, a, b));
            assert_same(nearest(Type::B64, exact).convert(Op::FNarrow, ty, mode), single(want), (round, a, b));
            assert_same(a.fma(1.0, b, mode), a.fadd(b, mode), (round, a, b));
        }
    });
    let mode = |round| Float { round, flush: false };
    assert_eq!(value(single(1.0).fadd(1e-30, mode(Round::Up))), f64::from(1.0_f32.next_up()));
    assert_eq!(value(single(1.0).fsub(1e-30, mode(Round::Zero))), f64::from(1.0_f32.next_down()));
    assert_eq!(single(1.0).fsub(1.0, mode(Round::Down)).bits, 0x8000_0000);
    assert_eq!(single(1e9).float_op(Op::FToHalf, mode(Round::Zero)).bits, 0x7bff);
}

#[test]
fn flushing_looks_at_the_result_rounded_with_an_unbounded_exponent() {
    let (smallest, below_one) = (b32(0x0080_0000), b32(0x3f7f_ffff));
    assert_eq!(smallest.fmul(below_one, Float::IEEE).bits, 0x0080_0000);
    assert_eq!(smallest.fmul(below_one, Float::FLUSH).bits, 0);
    assert_eq!(b32(0x0080_0001).fmul(b32(0x3f7f_fffe), Float::FLUSH).bits, 0x0080_0000);
}

#[test]
fn exact_float_ops_match_the_host() {
    for_floats(|ty, [a, b, _]| {
        for mode in [Float::IEEE, Float::FLUSH] {
            let read = |a: Known| value(if mode.flush { a.fflush() } else { a });
            let (x, y) = (read(a), read(b));
            let ordered = if x.total_cmp(&y).is_lt() { (x, y) } else { (y, x) };
            let (min, max) = if x.is_nan() || y.is_nan() { if x.is_nan() { (y, y) } else { (x, x) } } else { ordered };
            assert_same(expand(Op::FMin, ty, mode, &[a, b]), nearest(ty, min), (a, b));
            assert_same(expand(Op::FMax, ty, mode, &[a, b]), nearest(ty, max), (a, b));
            let (mantissa, exponent) =
                (expand(Op::FMantissa, ty, mode, &[a]), expand(Op::FExponent, Type::B32, mode, &[a]));
            assert!((0.5..1.0).contains(&value(mantissa).abs()) || exponent.bits == 0 && !x.is_normal());
            assert_same(expand(Op::FLdexp, ty, mode, &[mantissa, exponent]), nearest(ty, x), a);
        }
        let x = value(a);
        let plain = |op, ty| expand(op, ty, Float::IEEE, &[a]);
        assert_same(plain(Op::FSaturate, ty), nearest(ty, if x > 0.0 { x.min(1.0) } else { 0.0 }), a);
        assert_eq!(plain(Op::FToS, Type::B32).bits, u64::from(x as i32 as u32), "{x}");
        assert_eq!(plain(Op::FToU, Type::B32).bits, u64::from(x as u32), "{x}");
        assert_same(expand(Op::UToF, ty, Float::IEEE, &[b32(a.bits as u32)]), nearest(ty, (a.bits as u32).into()), a);
        assert!(!x.is_finite() || (0.0..1.0).contains(&value(plain(Op::FFract, ty))));
        if ty == Type::B32 {
            let exponent = (b.bits % 901) as i32 - 450;
            let want = nearest(ty, x * 2_f64.powi(exponent));
            assert_same(expand(Op::FLdexp, ty, Float::IEEE, &[a, b32(exponent as u32)]), want, (a, exponent));
        }
    });
}

#[test]
fn half_fma_rounds_once() {
    let half = |a: f32, b: f32, c: f32| {
        let odd = expand(Op::FmaOdd, Type::B32, Float::IEEE, &[a, b, c].map(single));
        value(odd.float_op(Op::FToHalf, Float::IEEE).half_to_f())
    };
    // 3 × 683 lies halfway between two f16s, and the addend is too small to survive in f32.
    let tiny = 2_f32.powi(-24);
    assert_eq!([half(3.0, 683.0, tiny), half(3.0, 683.0, 0.0), half(3.0, 683.0, -tiny)], [2050.0, 2048.0, 2048.0]);
    assert_eq!([half(7.0, -293.0, tiny), half(7.0, -293.0, 0.0)], [-2050.0, -2052.0]);
}

#[test]
fn a_mixed_fma_rounds_once() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..5 * ROUNDS {
        // The sum lands on the midpoint of two f16s or next to it, with a product of any size.
        let low = f16::from_bits(rng.u16(..0x7bff));
        let high = f16::from_bits(low.to_bits() + 1);
        let middle = f64::midpoint(low.to_f64(), high.to_f64());
        let mut factor = || (1.0 + rng.f32()) * 2_f32.powi(rng.i32(-70..8)) * if rng.bool() { 1.0 } else { -1.0 };
        let (a, b) = (factor(), factor());
        let product = f64::from(a) * f64::from(b);
        let c = (middle - product) as f32;
        // Each product is exact in f64, and so is the difference of `c` from the midpoint.
        let beyond = (f64::from(c) - middle) + product;
        if beyond.abs() >= high.to_f64() - middle {
            continue;
        }
        let want = if beyond > 0.0 || beyond == 0.0 && high.to_bits().is_multiple_of(2) { high } else { low };
        for mode in [Float::IEEE, Float::FLUSH] {
            let odd = expand(Op::FmaOddWide, Type::B32, mode, &[a, b, c].map(single));
            assert_eq!(odd.float_op(Op::FToHalf, Float::IEEE).bits, u64::from(want.to_bits()), "{a:e} * {b:e} + {c:e}");
        }
    }
}

#[test]
fn a_d16_load_rounds_every_fixed_point_number_once() {
    for format in (1..=Format::LAST_OF_BUFFERS).filter_map(Format::new) {
        let FormatLayout::Plain([width @ ..=16, ..]) = format.layout else { continue };
        let texel = Texel::new(format, b32(0));
        let is_signed = matches!(format.numeric, Numeric::Snorm | Numeric::Sscaled);
        let divisor = match format.numeric {
            Numeric::Unorm | Numeric::Snorm => f64::from((1 << (width - u8::from(is_signed))) - 1),
            Numeric::Uscaled | Numeric::Sscaled => 1.0,
            _ => continue,
        };
        // Each format of one channel has all its codes tried, and the others their highest.
        let tried = if format.bytes() * 8 == u32::from(width) { 1 << width } else { 2048 };
        for code in (0..1_u32 << width).rev().take(tried) {
            let integer = if is_signed { b32(code).signed_field(0, width.into()).bits as i32 } else { code as i32 };
            let least = if format.numeric == Numeric::Snorm { -1.0 } else { f64::MIN };
            let exact = (f64::from(integer) / divisor).max(least);
            let got = f16::from_bits(texel.to_d16(texel.decode_channel([b32(code); 4], 0)).bits as u16);
            let error = |bits: u16| (f16::from_bits(bits).to_f64() - exact).abs();
            let is_beaten =
                [-1, 1].iter().any(|&step| error(got.to_bits().wrapping_add_signed(step)) < error(got.to_bits()));
            assert!(got.is_finite() && !is_beaten, "{code:#x} of {format:?} gives {got}");
        }
    }
}

#[test]
fn transcendentals_are_as_accurate_as_the_guest() {
    let mut rng = Rng::with_seed(2);
    let run = |op, x: f32| value(composite(op, Type::B32, 0, &[single(x)]));
    let ulp = |want: f64| 2_f64.powf(want.abs().log2().floor() - 23.0);
    for _ in 0..5 * ROUNDS {
        let x = (rng.f32() * 2.0 - 1.0) * rng.choice([0.01, 1.0, 126.0]).unwrap();
        let power = f64::from(x).exp2();
        assert!((run(Op::FExp2, x) - power).abs() <= ulp(power), "exp2({x})");
        let logarithm = f64::from(power as f32).log2();
        assert!((run(Op::FLog2, power as f32) - logarithm).abs() <= ulp(logarithm), "log2({power})");
        let (sin, cos) = (f64::from(x) * std::f64::consts::TAU).sin_cos();
        assert!((run(Op::FSin, x) - sin).abs().max((run(Op::FCos, x) - cos).abs()) < 2_f64.powi(-22), "{x}");
    }
    let infinity = f32::INFINITY;
    let nan = f32::NAN;
    let tiny = 1e-40;
    let cases: [(Op, &[(f32, f32)]); 4] = [
        (Op::FExp2, &[(-infinity, 0.0), (-0.0, 1.0), (128.0, infinity), (-127.0, 0.0), (nan, nan), (5.0, 32.0)]),
        (Op::FLog2, &[(-1.0, nan), (-tiny, -infinity), (0.0, -infinity), (1.0, 0.0), (infinity, infinity), (8.0, 3.0)]),
        (Op::FSin, &[(-infinity, nan), (f32::MIN, 0.0), (-0.0, -0.0), (0.25, 1.0), (0.75, -1.0), (nan, nan)]),
        (Op::FCos, &[(infinity, nan), (f32::MIN, 1.0), (-0.0, 1.0), (0.25, 0.0), (0.5, -1.0)]),
    ];
    for (op, pairs) in cases {
        for (&(x, want), mode) in pairs.iter().flat_map(|pair| [(pair, Float::IEEE), (pair, Float::FLUSH)]) {
            assert_same(expand(op, Type::B32, mode, &[single(x)]), single(want), (op, x));
        }
    }
}

#[test]
fn integer_ops_match_the_host() {
    use Op::*;
    for_floats(|ty, [a, b, c]| {
        let count = b32(c.bits as u32 ^ (c.bits >> 23) as u32);
        if ty == Type::B32 {
            let (x, y) = (a.bits as u32, b.bits as u32);
            let unary = [(PopCount, x.count_ones()), (Clz, x.leading_zeros()), (Ctz, x.trailing_zeros())];
            for (op, want) in unary.into_iter().chain([(BitReverse, x.reverse_bits())]) {
                assert_eq!(expand(op, ty, Float::IEEE, &[a]).bits, u64::from(want));
            }
            assert_eq!(a.carry(b).bits, u64::from(x.overflowing_add(y).1));
            let want = (a.bits << 32 | b.bits) >> (count.bits % 32) & 0xffff_ffff;
            assert_eq!(expand(Funnel, ty, Float::IEEE, &[a, b, count]).bits, want);
            return;
        }
        let mut cases = vec![(Not, ty, vec![a]), (Select, ty, vec![count.bit(0), a, b])];
        cases.extend([And, Or, Xor, Add, Sub].map(|op| (op, ty, vec![a, b])));
        cases.extend([Shl, Shr, Sar].map(|op| (op, ty, vec![a, count])));
        cases.extend([Eq, SLt, ULt].map(|op| (op, Type::Bool, vec![a, b])));
        for (op, ty, args) in cases {
            let want = Known::emit(op, ty, 0, &args).bits;
            let hidden: Vec<_> = args.iter().map(|&arg| Hidden(arg)).collect();
            assert_eq!([split_b64(op, &args).bits, split_b64(op, &hidden).0.bits], [want; 2], "{op:?} {args:x?}");
        }
    });
}

#[test]
fn counting_atomics_wrap_at_their_bounds() {
    use AtomicOp::*;
    let cases =
        [(Increment, [5, 6, 0, 0]), (Decrement, [6, 4, 5, 6]), (ClampedSub, [0, 0, 0, 1]), (Wrap, [9, 14, 0, 1])];
    for (op, want) in cases {
        let first = if op == Increment { 4 } else { 0 };
        assert_eq!([first, 5, 6, 7].map(|old| atomic_update(op, b32(old), b32(6), b32(9)).bits), want, "{op:?}");
    }
}

#[test]
fn two_products_give_the_quotient_by_a_whole_number() {
    let mut rng = Rng::with_seed(19);
    for divisor in [1, 3, 31, 127, 255, 1023, 32_767, 65_535, 255 << 16, (1 << 24) - 1].map(|whole| whole as f32) {
        let blends = (0..ROUNDS).map(|_| rng.f32() * divisor);
        for a in (-300..70_000).map(|whole| whole as f32).chain(blends).chain([-0.0, f32::INFINITY]) {
            let quotient = divide_by_whole(single(a), single(divisor), Float::FLUSH);
            assert_eq!(quotient.bits as u32, (a / divisor).to_bits(), "{a} / {divisor}");
        }
    }
}
