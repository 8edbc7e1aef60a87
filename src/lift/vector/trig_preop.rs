//! `v_trig_preop_f64`: the digits of 2/π that reduce a large angle.

use crate::ir::attr::{Float, Round};
use crate::ir::expand::FloatLayout;
use crate::ir::{Op, Sym, Type, Word};

/// The 1,201 bits of 2/π that the hardware holds, from the binary point on.
const TWO_OVER_PI: [u32; 38] = [
    0xa2f9_836e,
    0x4e44_1529,
    0xfc27_57d1,
    0xf534_ddc0,
    0xdb62_9599,
    0x3c43_9041,
    0xfe51_63ab,
    0xdebb_c561,
    0xb724_6e3a,
    0x424d_d2e0,
    0x0649_2eea,
    0x09d1_921c,
    0xfe1d_eb1c,
    0xb129_a73e,
    0xe882_35f5,
    0x2ebb_4484,
    0xe99c_7026,
    0xb45f_7e41,
    0x3991_d639,
    0x8353_39f4,
    0x9c84_5f8b,
    0xbdf9_283b,
    0x1ff8_97ff,
    0xde05_980f,
    0xef2f_118b,
    0x5a0a_6d1f,
    0x6d36_7ecf,
    0x27cb_09b7,
    0x4f46_3f66,
    0x9e5f_ea2d,
    0x7527_bac7,
    0xebe5_f17b,
    0x3d07_39f7,
    0x8a52_92ea,
    0x6bfb_5fb1,
    0x1f8d_5d08,
    0x5603_3046,
    0xfc7b_0000,
];

/// Segment `index` of 53 bits, from the first bit that matters for `angle`.
pub fn segment<'b>(angle: Sym<'b>, index: Sym<'b>, mode: Float) -> Sym<'b> {
    let exponent = FloatLayout::F64.exponent(angle);
    let shift = index.and(31).mul(53).add(exponent.sub(1077).smax(0));
    let first = shift.shr(5);
    // The 53 bits lie within three dwords of the table, which a chain of selects picks.
    let mut window = [shift.b32(0); 3];
    for position in 0..TWO_OVER_PI.len() {
        let here = first.eq(position as u32);
        for (dword, &digits) in window.iter_mut().zip(&TWO_OVER_PI[position..]) {
            *dword = here.select(shift.b32(digits), *dword);
        }
    }
    let aligned = |high: Sym<'b>, low: Sym<'b>| low.pack(high).shl(shift.and(31)).hi();
    let float = |dword: Sym<'b>| dword.convert(Op::UToF, Type::B64, mode);
    let (high, low) = (aligned(window[0], window[1]), aligned(window[1], window[2]));
    let digits = float(high).fma(f64::from(1 << 21), float(low.shr(11)), mode);
    let scale = exponent.ult(1968).select(shift.b32(-53_i32 as u32), 128 - 53).sub(shift);
    Sym::emit(Op::FLdexp, Type::B64, Float { round: Round::Zero, ..mode }.attr(), &[digits, scale])
}
