//! Opcodes against plain Rust, on random operands.

use std::cmp::Ordering;

use fastrand::Rng;
use half::f16;

use super::{Lane, lift_all, pick, random_dword, run};
use crate::isa::gfx10::Family;
use crate::isa::{Meaning, Opcode};
use crate::{Target, WaveSize};

/// Runs each program on random v0 to v3, and compares v4 with what `model` gives for it.
fn check(programs: &[String], mut random: impl FnMut(usize) -> [u32; 4], model: impl Fn(usize, [u32; 4]) -> u32) {
    for (index, function) in lift_all(Target::Gfx1030, WaveSize::Wave64, programs).iter().enumerate() {
        for _ in 0..4 {
            let lanes: [Lane; 64] = std::array::from_fn(|_| bytemuck::cast([random(index), [0; 4]]));
            for (before, after) in lanes.iter().zip(run(function, &lanes)) {
                let inputs = [before[0], before[1], before[2], before[3]];
                assert_eq!(after[4], model(index, inputs), "{} of {inputs:x?}", programs[index]);
            }
        }
    }
}

type AluModel = fn(u32, u32, u32) -> u32;

fn check_models(cases: &[(&str, AluModel)]) {
    let mut rng = Rng::with_seed(5);
    let programs: Vec<String> = cases.iter().map(|(code, _)| code.replace('#', "v4, v0, v1")).collect();
    check(&programs, |_| [(); 4].map(|()| random_dword(&mut rng)), |index, [a, b, c, _]| cases[index].1(a, b, c));
}

fn signed(a: u32, bits: u32) -> i64 {
    i64::from(a) << (64 - bits) >> (64 - bits)
}

fn unsigned(a: u32, bits: u32) -> i64 {
    i64::from(a) & ((1 << bits) - 1)
}

fn fit_signed(value: i64, bits: u32) -> u32 {
    unsigned(value.clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1) as u32, bits) as u32
}

fn fit_unsigned(value: i64, bits: u32) -> u32 {
    value.clamp(0, (1 << bits) - 1) as u32
}

fn fields(a: u32, b: u32, bits: u32, read: fn(u32, u32) -> i64, term: fn(i64, i64) -> i64) -> i64 {
    (0..32 / bits).map(|index| term(read(a >> (bits * index), bits), read(b >> (bits * index), bits))).sum()
}

fn dot(a: u32, b: u32, c: u32, bits: u32, read: fn(u32, u32) -> i64) -> i64 {
    fields(a, b, bits, read, |x, y| x * y) + read(c, 32)
}

fn sad(a: u32, b: u32, bits: u32) -> i64 {
    fields(a, b, bits, unsigned, |x, y| (x - y).abs())
}

fn sorted(values: [u32; 3], bits: u32, read: fn(u32, u32) -> i64) -> [u32; 3] {
    let mut values = values.map(|value| read(value, bits));
    values.sort_unstable();
    values.map(|value| unsigned(value as u32, bits) as u32)
}

fn packed(a: u32, b: u32, c: u32, each: AluModel) -> u32 {
    each(a, b, c) & 0xffff | each(a >> 16, b >> 16, c >> 16) << 16
}

fn permute(a: u32, b: u32, c: u32) -> u32 {
    let bytes = (u64::from(a) << 32 | u64::from(b)).to_le_bytes();
    u32::from_le_bytes(c.to_le_bytes().map(|selector| match usize::from(selector) {
        index @ ..8 => bytes[index],
        index @ ..12 => (bytes[2 * (index - 8) + 1] >> 7) * 0xff,
        12 => 0,
        _ => 0xff,
    }))
}

#[test]
fn dword_integers() {
    check_models(&[
        ("v_add_nc_u32 # clamp", |a, b, _| a.saturating_add(b)),
        ("v_sub_nc_u32 # clamp", |a, b, _| a.saturating_sub(b)),
        ("v_subrev_nc_u32 # clamp", |a, b, _| b.saturating_sub(a)),
        ("v_subrev_nc_u32 #", |a, b, _| b.wrapping_sub(a)),
        ("v_add_nc_i32 # clamp", |a, b, _| (a as i32).saturating_add(b as i32) as u32),
        ("v_sub_nc_i32 # clamp", |a, b, _| (a as i32).saturating_sub(b as i32) as u32),
        ("v_add3_u32 #, v2", |a, b, c| a.wrapping_add(b).wrapping_add(c)),
        ("v_xad_u32 #, v2", |a, b, c| (a ^ b).wrapping_add(c)),
        ("v_lshl_add_u32 #, v2", |a, b, c| a.wrapping_shl(b).wrapping_add(c)),
        ("v_add_lshl_u32 #, v2", |a, b, c| a.wrapping_add(b).wrapping_shl(c)),
        ("v_mul_hi_u32 #", |a, b, _| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        ("v_mul_hi_i32 #", |a, b, _| ((signed(a, 32) * signed(b, 32)) >> 32) as u32),
        ("v_mul_i32_i24 #", |a, b, _| (signed(a, 24) * signed(b, 24)) as u32),
        ("v_mul_u32_u24 # clamp", |a, b, _| fit_unsigned(unsigned(a, 24) * unsigned(b, 24), 32)),
        ("v_mul_hi_i32_i24 #", |a, b, _| ((signed(a, 24) * signed(b, 24)) >> 32) as u32),
        ("v_mul_hi_u32_u24 #", |a, b, _| ((unsigned(a, 24) * unsigned(b, 24)) >> 32) as u32),
        ("v_mad_i32_i24 #, v2 clamp", |a, b, c| fit_signed(signed(a, 24) * signed(b, 24) + signed(c, 32), 32)),
        ("v_mad_u32_u24 #, v2", |a, b, c| (unsigned(a, 24) * unsigned(b, 24) + unsigned(c, 32)) as u32),
        ("v_mad_i32_i16 #, v2 op_sel:[1,0,0,0]", |a, b, c| {
            (signed(a >> 16, 16) * signed(b, 16) + signed(c, 32)) as u32
        }),
        ("v_mad_u32_u16 #, v2 clamp", |a, b, c| ((a & 0xffff) * (b & 0xffff)).saturating_add(c)),
        ("v_dot2_i32_i16 #, v2 clamp", |a, b, c| fit_signed(dot(a, b, c, 16, signed), 32)),
        ("v_dot2_u32_u16 #, v2 clamp", |a, b, c| fit_unsigned(dot(a, b, c, 16, unsigned), 32)),
        ("v_dot4_i32_i8 #, v2", |a, b, c| dot(a, b, c, 8, signed) as u32),
        ("v_mov_b32 v4, v2; v_dot4c_i32_i8 #", |a, b, c| dot(a, b, c, 8, signed) as u32),
        ("v_dot4_u32_u8 #, v2", |a, b, c| dot(a, b, c, 8, unsigned) as u32),
        ("v_dot8_i32_i4 #, v2 clamp", |a, b, c| fit_signed(dot(a, b, c, 4, signed), 32)),
        ("v_dot8_u32_u4 #, v2", |a, b, c| dot(a, b, c, 4, unsigned) as u32),
        ("v_min3_i32 #, v2", |a, b, c| sorted([a, b, c], 32, signed)[0]),
        ("v_med3_i32 #, v2", |a, b, c| sorted([a, b, c], 32, signed)[1]),
        ("v_max3_i32 #, v2", |a, b, c| sorted([a, b, c], 32, signed)[2]),
        ("v_min3_u32 #, v2", |a, b, c| sorted([a, b, c], 32, unsigned)[0]),
        ("v_med3_u32 #, v2", |a, b, c| sorted([a, b, c], 32, unsigned)[1]),
        ("v_max3_u32 #, v2", |a, b, c| sorted([a, b, c], 32, unsigned)[2]),
        ("v_sad_u8 #, v2", |a, b, c| (sad(a, b, 8) as u32).wrapping_add(c)),
        ("v_sad_hi_u8 #, v2", |a, b, c| ((sad(a, b, 8) as u32) << 16).wrapping_add(c)),
        ("v_sad_u16 #, v2 clamp", |a, b, c| (sad(a, b, 16) as u32).saturating_add(c)),
        ("v_sad_u32 #, v2", |a, b, c| a.abs_diff(b).wrapping_add(c)),
        ("v_msad_u8 #, v2", |a, b, c| {
            c.wrapping_add(fields(a, b, 8, unsigned, |x, y| (x - y).abs() * y.min(1)) as u32)
        }),
        ("v_lerp_u8 #, v2", |a, b, c| {
            [0, 8, 16, 24].map(|at| ((a >> at & 0xff) + (b >> at & 0xff) + (c >> at & 1)) >> 1 << at).iter().sum()
        }),
    ]);
}

#[test]
fn bit_operations() {
    check_models(&[
        ("v_xnor_b32 #", |a, b, _| !(a ^ b)),
        ("v_or3_b32 #, v2", |a, b, c| a | b | c),
        ("v_xor3_b32 #, v2", |a, b, c| a ^ b ^ c),
        ("v_and_or_b32 #, v2", |a, b, c| a & b | c),
        ("v_lshl_or_b32 #, v2", |a, b, c| a.wrapping_shl(b) | c),
        ("v_bfi_b32 #, v2", |a, b, c| a & b | !a & c),
        ("v_bfm_b32 #", |a, b, _| ((1 << (a % 32)) - 1) << (b % 32)),
        ("v_bfe_u32 #, v2", |a, b, c| unsigned(a >> (b % 32), c % 32) as u32),
        (
            "v_bfe_i32 #, v2",
            |a, b, c| if c % 32 == 0 { 0 } else { signed((a as i32 >> (b % 32)) as u32, c % 32) as u32 },
        ),
        ("v_bfe_i32 v4, v0, 5, 9", |a, _, _| signed(a >> 5, 9) as u32),
        ("v_bfe_i32 v4, v0, 28, 9", |a, _, _| (a as i32 >> 28) as u32),
        ("v_bfe_u32 v4, v0, 5, 9", |a, _, _| a >> 5 & 0x1ff),
        ("v_alignbit_b32 #, v2", |a, b, c| ((u64::from(a) << 32 | u64::from(b)) >> (c % 32)) as u32),
        ("v_alignbit_b32 #, 7", |a, b, _| a << 25 | b >> 7),
        ("v_alignbyte_b32 #, v2", |a, b, c| ((u64::from(a) << 32 | u64::from(b)) >> (c % 4 * 8)) as u32),
        ("v_and_b32 v2, 0x0f0f0f0f, v2; v_perm_b32 #, v2", |a, b, c| permute(a, b, c & 0x0f0f_0f0f)),
        ("v_perm_b32 #, v2", permute),
        ("v_perm_b32 #, 0x05040302", |a, b, _| permute(a, b, 0x0504_0302)),
        ("v_perm_b32 #, 0x0b0c0706", |a, b, _| permute(a, b, 0x0b0c_0706)),
        ("v_perm_b32 #, 0x03020100", |_, b, _| b),
        ("v_bfrev_b32 v4, v0", |a, _, _| a.reverse_bits()),
        ("v_bcnt_u32_b32 #", |a, b, _| a.count_ones().wrapping_add(b)),
        ("v_ffbl_b32 v4, v0", |a, _, _| (0..32).find(|bit| a >> bit & 1 != 0).unwrap_or(!0)),
        ("v_ffbh_u32 v4, v0", |a, _, _| (0..32).find(|bit| a << bit >> 31 != 0).unwrap_or(!0)),
        ("v_ffbh_i32 v4, v0", |a, _, _| (1..32).find(|bit| a << bit >> 31 != a >> 31).unwrap_or(!0)),
    ]);
}

#[test]
fn half_integers() {
    check_models(&[
        ("v_add_nc_u16 # clamp", |a, b, _| (a as u16).saturating_add(b as u16).into()),
        ("v_sub_nc_u16 # clamp", |a, b, _| (a as u16).saturating_sub(b as u16).into()),
        ("v_add_nc_i16 # clamp", |a, b, _| fit_signed(signed(a, 16) + signed(b, 16), 16)),
        ("v_sub_nc_i16 # op_sel:[0,1,1]", |a, b, _| a.wrapping_sub(b >> 16) << 16),
        ("v_mad_u16 #, v2 clamp", |a, b, c| fit_unsigned(unsigned(a, 16) * unsigned(b, 16) + unsigned(c, 16), 16)),
        ("v_min3_i16 #, v2", |a, b, c| sorted([a, b, c], 16, signed)[0]),
        ("v_med3_i16 #, v2", |a, b, c| sorted([a, b, c], 16, signed)[1]),
        ("v_max3_i16 #, v2", |a, b, c| sorted([a, b, c], 16, signed)[2]),
        ("v_min3_u16 #, v2", |a, b, c| sorted([a, b, c], 16, unsigned)[0]),
        ("v_med3_u16 #, v2", |a, b, c| sorted([a, b, c], 16, unsigned)[1]),
        ("v_max3_u16 #, v2", |a, b, c| sorted([a, b, c], 16, unsigned)[2]),
        ("v_cvt_pk_i16_i32 #", |a, b, _| fit_signed(signed(a, 32), 16) | fit_signed(signed(b, 32), 16) << 16),
        ("v_sat_pk_u8_i16 v4, v0", |a, _, _| {
            fit_unsigned(signed(a, 16), 8) | fit_unsigned(signed(a >> 16, 16), 8) << 8
        }),
        ("v_pk_add_u16 #", |a, b, c| packed(a, b, c, |a, b, _| a.wrapping_add(b))),
        ("v_pk_sub_u16 # clamp", |a, b, c| packed(a, b, c, |a, b, _| (a as u16).saturating_sub(b as u16).into())),
        ("v_pk_add_i16 # clamp", |a, b, c| packed(a, b, c, |a, b, _| (a as i16).saturating_add(b as i16) as u32)),
        ("v_pk_sub_i16 # op_sel:[1,0] op_sel_hi:[0,0]", |a, b, _| {
            (a >> 16).wrapping_sub(b) & 0xffff | a.wrapping_sub(b) << 16
        }),
        ("v_pk_mul_lo_u16 #", |a, b, c| packed(a, b, c, |a, b, _| a.wrapping_mul(b))),
        ("v_pk_mad_u16 #, v2", |a, b, c| packed(a, b, c, |a, b, c| a.wrapping_mul(b).wrapping_add(c))),
        ("v_pk_mad_i16 #, v2 clamp", |a, b, c| {
            packed(a, b, c, |a, b, c| fit_signed(signed(a, 16) * signed(b, 16) + signed(c, 16), 16))
        }),
        ("v_pk_min_i16 #", |a, b, c| packed(a, b, c, |a, b, _| (a as i16).min(b as i16) as u32)),
        ("v_pk_max_i16 #", |a, b, c| packed(a, b, c, |a, b, _| (a as i16).max(b as i16) as u32)),
        ("v_pk_min_u16 #", |a, b, c| packed(a, b, c, |a, b, _| (a as u16).min(b as u16).into())),
        ("v_pk_max_u16 #", |a, b, c| packed(a, b, c, |a, b, _| (a as u16).max(b as u16).into())),
        ("v_pk_lshlrev_b16 #", |a, b, c| packed(a, b, c, |a, b, _| (b as u16).wrapping_shl(a).into())),
        ("v_pk_lshrrev_b16 #", |a, b, c| packed(a, b, c, |a, b, _| (b as u16).wrapping_shr(a).into())),
        ("v_pk_ashrrev_i16 #", |a, b, c| packed(a, b, c, |a, b, _| (b as i16).wrapping_shr(a) as u32)),
    ]);
}

/// A number of the type that a mnemonic ends in, and its class if it is a float.
fn decode(ty: &str, bits: u64) -> (f64, u32) {
    let (value, category, quiet) = match ty {
        "f16" => (f16::from_bits(bits as u16).to_f64(), f16::from_bits(bits as u16).classify(), bits >> 9),
        "f32" => (f32::from_bits(bits as u32).into(), f32::from_bits(bits as u32).classify(), bits >> 22),
        _ => (f64::from_bits(bits), f64::from_bits(bits).classify(), bits >> 51),
    };
    use std::num::FpCategory::*;
    match [Zero, Subnormal, Normal, Infinite].iter().position(|&other| other == category) {
        Some(size) if value.is_sign_negative() => (value, 5 - size as u32),
        Some(size) => (value, 6 + size as u32),
        None => (value, quiet as u32 & 1),
    }
}

/// What a compare gives, going by its mnemonic alone.
fn compare(name: &str, a: u64, b: u64) -> bool {
    let [_, _, test, ty] = name.split('_').collect::<Vec<_>>()[..] else { panic!("{name}") };
    let spare = 64 - ty[1..].parse::<u32>().unwrap();
    let order = match &ty[..1] {
        "f" => decode(ty, a).0.partial_cmp(&decode(ty, b).0),
        "i" => Some(((a << spare) as i64).cmp(&((b << spare) as i64))),
        _ => Some((a << spare).cmp(&(b << spare))),
    };
    let holds = |test| match test {
        "class" => b >> decode(ty, a).1 & 1 != 0,
        "f" => false,
        "t" | "tru" => true,
        "o" => order.is_some(),
        "u" => order.is_none(),
        "lt" => order.is_some_and(Ordering::is_lt),
        "le" => order.is_some_and(Ordering::is_le),
        "gt" => order.is_some_and(Ordering::is_gt),
        "ge" => order.is_some_and(Ordering::is_ge),
        "lg" => order.is_some_and(Ordering::is_ne),
        "eq" | "e" => order.is_some_and(Ordering::is_eq),
        _ => panic!("{name}"),
    };
    test.strip_prefix('n').map_or_else(|| holds(test), |opposite| !holds(opposite))
}

#[test]
fn vector_compares() {
    let is_compare = |opcode: &&Opcode| {
        opcode.row().encoding().family == Family::Vopc && matches!(opcode.meaning(), Meaning::Compare { .. })
    };
    let mut cases: Vec<(&str, Option<u64>)> =
        Opcode::ALL.iter().filter(is_compare).map(|opcode| (opcode.name(), None)).collect();
    for name in ["v_cmp_class_f16", "v_cmp_class_f32", "v_cmp_class_f64"] {
        cases.extend(
            [0, 1, 2, 3, 0x60, 0x90, 0x1f8, 0x204, 0x207, 0x3c, 0x180, 0x2a9, 0x3ff].map(|mask| (name, Some(mask))),
        );
    }
    let program = |&(name, mask): &(&str, Option<u64>)| {
        let (a, b) = if name.ends_with("64") { ("v[0:1]", "v[2:3]") } else { ("v0", "v2") };
        let b = mask.map_or(if name.contains("class") { "v2" } else { b }.to_owned(), |mask| mask.to_string());
        match name.contains("cmpx") {
            true => format!("{name} {a}, {b}; v_mov_b32 v4, 1"),
            false => format!("{name} s[4:5], {a}, {b}; v_cndmask_b32 v4, 0, 1, s[4:5]"),
        }
    };
    let mut rng = Rng::with_seed(6);
    let random = |index: usize| {
        let width: u32 = cases[index].0[cases[index].0.len() - 2..].parse().unwrap();
        let [a, b] = [(); 2].map(|()| {
            let exponent_bits = [5, 8, 0, 11][width as usize / 16 - 1];
            let exponent = pick([0, 1, u64::MAX, rng.u64(..)], &mut rng) << (64 - exponent_bits) >> 1;
            let fraction = pick([0, 0, 1 << (64 - width), rng.u64(..) >> (exponent_bits + 1)], &mut rng);
            let bits = (u64::from(rng.bool()) << 63 | exponent | fraction) >> (64 - width);
            bits | rng.u64(..).checked_shl(width).unwrap_or(0)
        });
        bytemuck::cast([a, pick([a, b, b, rng.u64(..)], &mut rng)])
    };
    check(&cases.iter().map(program).collect::<Vec<_>>(), random, |index, inputs| {
        let [a, b]: [u64; 2] = bytemuck::cast(inputs);
        compare(cases[index].0, a, cases[index].1.unwrap_or(b)).into()
    });
}
