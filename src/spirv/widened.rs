//! f32 arithmetic that keeps denormals, done in f64 on a host that flushes them.
//!
//! An f64 has more than twice the precision of an f32, so rounding a sum, product, quotient or root twice gives the
//! same as rounding it once. Each result is remembered as an f64 too, so a chain of ops converts only at its ends.
//! There are no branches, which lavapipe takes far longer to compile.

use super::value::{Val, ValKind};
use super::writer::ModuleWriter;
use crate::ir::attr::Float;
use crate::ir::{Op, Type, Word};

/// No f64 here is a denormal, so the host's own mode will do.
const MODE: Float = Float::FLUSH;

const LEAST_NORMAL: f64 = f32::MIN_POSITIVE as f64;
const LEAST_DENORMAL: f64 = f32::from_bits(1) as f64;

/// The f64s from here to twice this are the multiples of the least denormal.
const DENORMAL_GRID: f64 = LEAST_DENORMAL / f64::EPSILON;

impl ModuleWriter {
    /// A comparison, or an op that gives an f32, rounding to nearest.
    pub(super) fn in_double<'w>(&'w self, op: Op, ty: Type, mode: Float, args: &[Val<'w>]) -> Val<'w> {
        let mut wide = [args[0]; 3];
        for (wide, &arg) in wide.iter_mut().zip(args) {
            *wide = self.widen(arg);
        }
        let wide = &wide[..args.len()];
        if ty == Type::Bool {
            return self.native(op, ty, mode, wide);
        }
        let rounded = match op {
            Op::FIntegral => self.native(op, Type::B64, mode, wide),
            _ => self.evaluate(("f32 op in f64", op as u64), wide, &|wide| match op {
                Op::Fma => round(fma_to_odd(wide[0], wide[1], wide[2]), false),
                _ => round(self.native(op, Type::B64, MODE, wide), matches!(op, Op::FAdd | Op::FSub)),
            }),
        };
        let result = self.evaluate(("narrow", 0), &[rounded], &|args| {
            // The host's conversion flushes a denormal result to a signed zero. Adding the grid leaves that
            // denormal's bits in the low dword, and they are put back.
            let size = self.glsl(rspirv::spirv::GlslStd450Op::FAbs, ValKind::Double, &[args[0].id()]);
            let denormal = size.flt(LEAST_NORMAL, MODE).select(size.fadd(DENORMAL_GRID, MODE).lo(), 0);
            args[0].convert(Op::FNarrow, Type::B32, MODE).or(denormal).cast(ValKind::Float)
        });
        result.remember_widened(rounded);
        result
    }

    fn widen<'w>(&'w self, value: Val<'w>) -> Val<'w> {
        if value.is_constant() {
            return value.convert(Op::FWiden, Type::B64, Float::IEEE).cast(ValKind::Double);
        }
        let value = value.cast(ValKind::Float);
        value.widened().unwrap_or_else(|| {
            let wide = self.evaluate(("widen", 0), &[value], &|args| {
                let value = args[0];
                let size = args[0].fabs();
                // The host's conversion would flush a denormal, so its bits are converted as an integer and scaled.
                let units = value.slt(0).select(value.b32(0).sub(size), size);
                let denormal = units.convert(Op::SToF, Type::B64, MODE).fmul(LEAST_DENORMAL, MODE);
                let is_denormal = size.sub(1).ult(f32::MIN_POSITIVE.to_bits() - 1);
                is_denormal.select(denormal, value.convert(Op::FWiden, Type::B64, MODE))
            });
            value.remember_widened(wide);
            wide
        })
    }
}

/// The nearest f32, as an f64. A sum that is too small to be a normal f32 needs no rounding.
fn round(value: Val, is_sum: bool) -> Val {
    let flushed = value.convert(Op::FNarrow, Type::B32, MODE).convert(Op::FWiden, Type::B64, MODE);
    if is_sum {
        return flushed.feq(0.0, MODE).select(value, flushed);
    }
    let denormal = value.fadd(1.5 * DENORMAL_GRID, MODE).fsub(1.5 * DENORMAL_GRID, MODE);
    flushed.feq(0.0, MODE).and(denormal.flg(0.0, MODE)).select(denormal, flushed)
}

/// `a * b + c` rounded to odd, so that rounding it again to an f32 is right. The product of two f32s is exact in an
/// f64, and Knuth's two-sum gives the error of the addition.
fn fma_to_odd<'w>(a: Val<'w>, b: Val<'w>, c: Val<'w>) -> Val<'w> {
    let product = a.fmul(b, MODE);
    let sum = product.fadd(c, MODE);
    let c_part = sum.fsub(product, MODE);
    let error = product.fsub(sum.fsub(c_part, MODE), MODE).fadd(c.fsub(c_part, MODE), MODE);
    error.flg(0.0, MODE).select(sum.add(error.xor(sum).sar(63)).or(1), sum)
}
