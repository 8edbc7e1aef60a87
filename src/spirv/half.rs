//! Conversions between f32 and f16.
//!
//! `PackHalf2x16` is never used: Vulkan leaves its direction open, and AMD's drivers round it toward zero.

use rspirv::spirv::{Capability, Decoration, GlslStd450Op as Glsl, Op as Spv};

use super::Feature;
use super::value::{Val, ValKind};
use super::writer::{Id, ModuleWriter};
use crate::ir::attr::{Float, Round};
use crate::ir::expand::FloatLayout;
use crate::ir::{Op, Type, Word};

/// The fraction bits that an f32 has and an f16 lacks.
const LOST_BITS: u32 = FloatLayout::F32.fraction_bits - FloatLayout::F16.fraction_bits;
/// The difference of the two biases, in the place of an f32's exponent.
const BIAS_DIFFERENCE: u32 = (FloatLayout::F32.bias() - FloatLayout::F16.bias()) << FloatLayout::F32.fraction_bits;
const INFINITY: u32 = FloatLayout::F16.infinity() as u32;
/// The least normal f16, as an f32.
const LEAST_NORMAL: u32 = FloatLayout::F32.power(-14) as u32;

impl ModuleWriter {
    /// The f16 type, and a vector of two.
    fn half_types(&self) -> [Id; 2] {
        self.require(Capability::Float16, Feature::Float16);
        let half = self.intern(Spv::TypeFloat, &[16]);
        [half, self.intern(Spv::TypeVector, &[half, 2])]
    }

    /// `f_to_half` to nearest, under the execution modes for f16.
    pub(super) fn convert_to_half<'w>(&'w self, value: Val<'w>) -> Val<'w> {
        let [half, pair] = self.half_types();
        let low = self.typed(Spv::FConvert, half, &[value.cast(ValKind::Float).id()]);
        self.decorate(low, Decoration::NoContraction, &[]);
        let both = self.typed(Spv::CompositeConstruct, pair, &[low, self.intern_constant(Spv::Constant, half, &[0])]);
        self.op(Spv::Bitcast, ValKind::Uint, &[both])
    }

    /// `half_to_f`, under the execution modes for f16.
    pub(super) fn convert_from_half<'w>(&'w self, bits: Val<'w>) -> Val<'w> {
        let [half, pair] = self.half_types();
        let both = self.typed(Spv::Bitcast, pair, &[bits.uint_id()]);
        let low = self.typed(Spv::CompositeExtract, half, &[both, 0]);
        self.uncontracted(self.op(Spv::FConvert, ValKind::Float, &[low]))
    }

    /// `half_to_f` with no f16 type. The host may flush a denormal.
    pub(super) fn unpack_half<'w>(&'w self, bits: Val<'w>) -> Val<'w> {
        let pair = self.intern(Spv::TypeVector, &[self.type_of(ValKind::Float), 2]);
        let both = self.glsl_typed(Glsl::UnpackHalf2x16, pair, &[bits.uint_id()]);
        self.op(Spv::CompositeExtract, ValKind::Float, &[both, 0])
    }

    /// `f_to_half` to nearest or toward zero, exactly and with no f16 type. An f32 denormal gives zero whether or not
    /// the host flushes it.
    pub(super) fn round_to_half<'w>(&'w self, value: Val<'w>, round: Round) -> Val<'w> {
        let size = FloatLayout::F32.magnitude(value);
        let native = |op, args: &[Val<'w>]| self.native(op, Type::B32, Float::IEEE, args);
        let (normal, denormal);
        if round == Round::NearestEven {
            // Adding just under half a unit in the last place, and one more if the last bit is odd, carries into that
            // bit exactly when rounding to even goes up.
            let below_half = (1 << (LOST_BITS - 1)) - 1;
            let rounded = size.sub(BIAS_DIFFERENCE - below_half).add(size.field(LOST_BITS, 1));
            normal = rounded.shr(LOST_BITS).umin(INFINITY);
            // The f32s from 0.5 up are as far apart as the denormal f16s, so the addition does the rounding.
            let grid = self.uint(0.5_f32.to_bits());
            denormal = native(Op::FAdd, &[size, grid]).sub(grid);
        } else {
            let largest = size.eq(FloatLayout::F32.infinity() as u32).select(self.uint(INFINITY), INFINITY - 1);
            normal = size.sub(BIAS_DIFFERENCE).shr(LOST_BITS).umin(largest);
            let units = native(Op::FMul, &[size, self.uint(FloatLayout::F32.power(24) as u32)]);
            denormal = native(Op::FToSInRange, &[units]);
        }
        let sign = value.shr(16).and(FloatLayout::F16.sign() as u32);
        let number = size.ult(LEAST_NORMAL).select(denormal, normal).or(sign);
        size.ugt(FloatLayout::F32.infinity() as u32).select(self.uint(FloatLayout::F16.nan() as u32), number)
    }
}
