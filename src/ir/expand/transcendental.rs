//! The f32 transcendentals, as minimax polynomials.
//!
//! `exp2` and `log2` are within 1 ULP, and give the same bits whether or not `mode` flushes. `sin` and `cos` are
//! within 2^-22 and never leave [-1, 1]. Every `mode` here rounds to nearest.

use super::FloatLayout;
use crate::ir::attr::Float;
use crate::ir::{Op, Word};

const SIGN: u32 = FloatLayout::F32.sign() as u32;
const INFINITY: u32 = FloatLayout::F32.infinity() as u32;
const SMALLEST_NORMAL: u32 = FloatLayout::F32.smallest_normal() as u32;

/// 2^x on [-1/2, 1/2].
const EXP2: [f64; 7] = [1.0, LN_2, 0.24022648, 0.055503596, 0.009618499, 0.001339097, 0.0001532931];
const LN_2: f64 = std::f64::consts::LN_2;

/// log2(1 + x) / x, less the f32 nearest to log2(e), for 1 + x in [√½, √2].
#[rustfmt::skip]
const LOG2: [f64; 11] = [
    2.017028e-8, -0.7213475, 0.48089793, -0.36067447, 0.28857407, -0.24045826, 0.20507321, -0.179026, 0.17196028,
    -0.16849096, 0.09662825,
];

/// sin(2πx) / x in powers of x², on [-1/4, 1/4].
const SIN: [f64; 5] = [std::f64::consts::TAU, -41.341763, 81.60829, -76.71898, 40.801659];

/// `coefficients` starts with the constant term.
fn polynomial<W: Word>(x: W, coefficients: &[f64], mode: Float) -> W {
    let terms = coefficients.iter().rev().map(|&coefficient| x.b32((coefficient as f32).to_bits()));
    terms.reduce(|sum, term| sum.fma(x, term, mode)).unwrap_or(x.b32(0))
}

pub fn exp2<W: Word>(a: W, mode: Float) -> W {
    // Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f64 = (3 << 22) as f64;
    let shifted = a.fadd(ROUNDER, mode);
    let fraction = a.fsub(shifted.fsub(ROUNDER, mode), mode);
    let power = polynomial(fraction, &EXP2, mode).add(shifted.shl(23));
    let finite = a.flt(-126.0, mode).select(a.b32(0), power);
    a.flt(128.0, mode).select(finite, a.fadd(f64::INFINITY, mode))
}

pub fn log2<W: Word>(a: W, mode: Float) -> W {
    // Split `a` into 2^exponent × (1 + x), with 1 + x between √½ and √2.
    let root_half = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let offset = a.sub(root_half);
    let exponent = offset.sar(23).float_op(Op::SToF, mode);
    let x = offset.and(SMALLEST_NORMAL - 1).add(root_half).fsub(1.0, mode);
    let tail = x.fmul(polynomial(x, &LOG2, mode), mode);
    let logarithm = x.fma(std::f64::consts::LOG2_E, tail, mode).fadd(exponent, mode);
    let unbounded = a.eq(INFINITY).select(a, FloatLayout::F32.nan() as u32);
    let special = FloatLayout::F32.is_tiny(a).select(a.b32(SIGN | INFINITY), unbounded);
    a.sub(SMALLEST_NORMAL).ult(INFINITY - SMALLEST_NORMAL).select(logarithm, special)
}

pub fn sin<W: Word>(a: W, mode: Float) -> W {
    // Adding zero keeps the difference at -0 when `a` is -0.
    let turn = a.fsub(a.float_op(Op::FIntegral, mode).fadd(0.0, mode), mode);
    // The angle is in turns, from -1/2 to 1/2. Past a quarter turn the sine mirrors.
    let size = turn.fabs();
    let folded = size.umin(a.b32(0.5_f32.to_bits()).fsub(size, mode));
    quarter_sin(folded.or(turn.and(SIGN)), mode)
}

pub fn cos<W: Word>(a: W, mode: Float) -> W {
    let turn = a.fsub(a.float_op(Op::FIntegral, mode), mode);
    quarter_sin(a.b32(0.25_f32.to_bits()).fsub(turn.fabs(), mode), mode)
}

fn quarter_sin<W: Word>(x: W, mode: Float) -> W {
    x.fmul(polynomial(x.fmul(x, mode), &SIN, mode), mode)
}
