//! The sequences that compilers emit for a float division and a 64-bit addition.

use fastrand::Rng;

use super::{Lane, lift_all, pick, run};
use crate::ir::Op;
use crate::ir::expand::FloatLayout;
use crate::{Target, WaveSize};

/// v4 = v0 / v2. `HIDE` marks a place for code that stops the sequence from being recognized.
const SINGLE: &str = "v_div_scale_f32 v8, null, v2, v2, v0; v_div_scale_f32 v9, vcc_lo, v0, v2, v0; v_rcp_f32 v10, v8
    v_fma_f32 v11, -v8, v10, 1.0; v_fmac_f32 v10, v11, v10; v_mul_f32 v11, v9, v10; v_fma_f32 v12, -v8, v11, v9
    v_fmac_f32 v11, v12, v10; v_fma_f32 v8, -v8, v11, v9; v_div_fmas_f32 v8, v8, v10, v11; HIDE
    v_div_fixup_f32 v4, v8, v2, v0";

/// v[4:5] = v[0:1] / v[2:3].
const DOUBLE: &str = "v_div_scale_f64 v[8:9], null, v[2:3], v[2:3], v[0:1]; v_rcp_f64 v[10:11], v[8:9]
    v_fma_f64 v[12:13], -v[8:9], v[10:11], 1.0; v_fma_f64 v[10:11], v[10:11], v[12:13], v[10:11]
    v_fma_f64 v[12:13], -v[8:9], v[10:11], 1.0; v_fma_f64 v[10:11], v[10:11], v[12:13], v[10:11]
    v_div_scale_f64 v[12:13], vcc_lo, v[0:1], v[2:3], v[0:1]; v_mul_f64 v[14:15], v[12:13], v[10:11]
    v_fma_f64 v[8:9], -v[8:9], v[14:15], v[12:13]; v_div_fmas_f64 v[8:9], v[8:9], v[10:11], v[14:15]; HIDE
    v_div_fixup_f64 v[4:5], v[8:9], v[2:3], v[0:1]";

/// Most quotients lie at an end of the range, and many are exact or ties.
fn random_operands(rng: &mut Rng, layout: FloatLayout) -> [u64; 2] {
    let top = layout.top_exponent() as i32;
    let bias = layout.bias() as i32;
    let denominator = pick([0, 1, top - 2, top - 1, top, rng.i32(0..top), rng.i32(0..top), rng.i32(0..top)], rng);
    let quotient =
        [rng.i32(-(layout.fraction_bits as i32) - 3..3), rng.i32(-3..2), top - rng.i32(0..3), rng.i32(0..top)];
    let numerator = denominator + rng.choice(quotient).unwrap() - bias;
    let numerator =
        if (0..=top).contains(&numerator) { numerator } else { pick([0, rng.i32(0..60), rng.i32(0..=top)], rng) };
    [numerator, denominator].map(|exponent| {
        let short = rng.u64(..) << rng.u32(..=layout.fraction_bits);
        let fraction = pick([0, u64::MAX, short, !short, rng.u64(..), rng.u64(..)], rng);
        rng.u64(..) & layout.sign()
            | (exponent as u64) << layout.fraction_bits
            | fraction & (layout.smallest_normal() - 1)
    })
}

fn pair(lane: &Lane, first: usize) -> u64 {
    u64::from(lane[first]) | u64::from(lane[first + 1]) << 32
}

#[test]
fn division_rounds_correctly_whether_or_not_it_is_recognized() {
    let mut rng = Rng::with_seed(4);
    for (code, layout) in [(SINGLE, FloatLayout::F32), (DOUBLE, FloatLayout::F64)] {
        let bodies = ["", "v_or_b32 v8, s2, v8"].map(|hide| code.replace("HIDE", hide));
        for (function, recognized) in lift_all(Target::Gfx1030, WaveSize::Wave32, &bodies).iter().zip([true, false]) {
            assert_eq!(function.values().all(|value| function.op(value) != Op::FDivScale), recognized);
            for _ in 0..if recognized { 20 } else { 1000 } {
                let lanes: [Lane; 32] = std::array::from_fn(|_| {
                    let [a, b] = random_operands(&mut rng, layout);
                    bytemuck::cast([a, b, 0, 0])
                });
                for lane in run(function, &lanes) {
                    let want = match layout {
                        FloatLayout::F32 => (f32::from_bits(lane[0]) / f32::from_bits(lane[2])).to_bits().into(),
                        _ => (f64::from_bits(pair(&lane, 0)) / f64::from_bits(pair(&lane, 2))).to_bits(),
                    };
                    let is_nan = |bits: u64| bits & !layout.sign() > layout.infinity();
                    let got = pair(&lane, 4);
                    assert!(got == want || is_nan(got) && is_nan(want), "{lane:x?}: want {want:#x}");
                }
            }
        }
    }
}

#[test]
fn a_pair_of_additions_becomes_one_of_64_bits() {
    let bodies = [
        "v_cmpx_ne_u32 1, v7; v_add_co_u32 v4, vcc_lo, v0, v2; v_add_co_ci_u32 v5, vcc_lo, v3, v1, vcc_lo",
        "v_cmpx_ne_u32 1, v7; v_sub_co_u32 v4, s4, v0, v2; v_sub_co_ci_u32 v5, null, v1, v3, s4",
    ];
    for (function, op) in lift_all(Target::Gfx1030, WaveSize::Wave32, &bodies).iter().zip([Op::Add, Op::Sub]) {
        let lanes = [[5, 1, u32::MAX, 2, 0, 0, 0, 0]; 32];
        assert_eq!(
            pair(&run(function, &lanes)[0], 4),
            if op == Op::Add { 0x4_0000_0004 } else { 0xffff_fffe_0000_0006 }
        );
        let halves = |half| {
            function
                .values()
                .filter(|&value| function.op(value) == half && function.op(function.arg(value, 0)) == op)
                .count()
        };
        assert_eq!([halves(Op::Lo), halves(Op::Hi)], [1, 1]);
    }
}
