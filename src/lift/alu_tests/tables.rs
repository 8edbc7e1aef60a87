//! Worked cases, from `tests/data/alu`.
//!
//! A line reads `code | inputs | results`, with `register=value` in the last two. A register is v0 to v7, s4 to s11,
//! `scc`, `m0`, or as an input `mode`. A value is an integer, an f32 such as `1.5`, an f16 such as `1.5h`, an f64 for a
//! pair such as `1.5d`, or two halves as `low:high`. A result of `nan` is any f32 NaN. Other registers start as 0.
//!
//! Each case runs twice: with inputs that the lifter knows, and with inputs that it does not.

use half::f16;

use super::{lift_all, run};
use crate::{Target, WaveSize};

fn dwords(text: &str) -> Vec<u32> {
    let float = |text: &str| text.parse::<f64>().unwrap_or_else(|_| panic!("malformed value {text}"));
    if let Some((low, high)) = text.split_once(':') {
        vec![dwords(low)[0] & 0xffff | dwords(high)[0] << 16]
    } else if let Some(digits) = text.strip_prefix("0x") {
        let bits = u64::from_str_radix(digits, 16).unwrap();
        [bits as u32, (bits >> 32) as u32][..digits.len().div_ceil(8)].to_vec()
    } else if let Ok(integer) = text.parse::<i32>() {
        vec![integer as u32]
    } else if let Some(number) = text.strip_suffix('h') {
        vec![f16::from_f64(float(number)).to_bits().into()]
    } else if let Some(number) = text.strip_suffix('d') {
        vec![float(number).to_bits() as u32, (float(number).to_bits() >> 32) as u32]
    } else {
        vec![(float(text) as f32).to_bits()]
    }
}

/// Each register with its dword.
fn assignments(text: &str) -> Vec<(String, u32)> {
    let assignment = |text: &str| {
        let (name, value) = text.split_once('=').unwrap();
        let register = |index: u32| match index {
            0 => name.to_owned(),
            _ => format!("{}{}", &name[..1], name[1..].parse::<u32>().unwrap() + index),
        };
        (0..).map(register).zip(dwords(value)).collect::<Vec<_>>()
    };
    text.split_whitespace().flat_map(assignment).collect()
}

fn program([code, inputs, results]: [&str; 3], hidden: bool) -> String {
    let mut text = String::new();
    let mut scc = String::from("s_cmp_lg_u32 0, 0\n");
    for (register, value) in assignments(inputs) {
        let load = format!("s_or_b32 s3, {value:#x}, {}\n", if hidden { "s2" } else { "0" });
        match register.as_str() {
            "scc" => scc = load + "s_cmp_lg_u32 s3, 0\n",
            "mode" => text += &(load + "s_setreg_b32 hwreg(HW_REG_MODE), s3\n"),
            _ if register.starts_with('v') => text += &format!("{load}v_mov_b32 {register}, s3\n"),
            _ => text += &format!("{load}s_mov_b32 {register}, s3\n"),
        }
    }
    text += &format!("{scc}{code}\ns_mov_b32 exec_lo, -1\n");
    let results = assignments(results);
    for (index, (register, _)) in results.iter().enumerate() {
        text += &format!("v_mov_b32 v{}, {register}\n", 12 + index);
    }
    (0..results.len()).fold(text, |text, index| text + &format!("v_mov_b32 v{index}, v{}\n", 12 + index))
}

fn check(target: Target, table: &str) {
    let lines: Vec<&str> = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let cases: Vec<[&str; 3]> =
        lines.iter().map(|line| line.split(" | ").collect::<Vec<_>>().try_into().expect(line)).collect();
    let mut failures = String::new();
    for hidden in [false, true] {
        let programs: Vec<String> = cases.iter().map(|&case| program(case, hidden)).collect();
        for ((function, case), line) in lift_all(target, WaveSize::Wave32, &programs).iter().zip(&cases).zip(&lines) {
            for ((register, want), got) in assignments(case[2]).into_iter().zip(run(function, &[[0; 8]; 32])[0]) {
                let any_nan = case[2].contains(&format!("{register}=nan")) && f32::from_bits(got).is_nan();
                if got != want && !any_nan {
                    failures +=
                        &format!("{line}\n    {register} is {got:#x}, not {want:#x} (hidden inputs: {hidden})\n");
                }
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn scalar_cases() {
    check(Target::Gfx1030, include_str!("../../../tests/data/alu/scalar.txt"));
}

#[test]
fn vector_integer_cases() {
    check(Target::Gfx1030, include_str!("../../../tests/data/alu/integer.txt"));
}

#[test]
fn vector_float_cases() {
    check(Target::Gfx1030, include_str!("../../../tests/data/alu/float.txt"));
}

#[test]
fn gfx1013_cases() {
    check(Target::Gfx1013, include_str!("../../../tests/data/alu/gfx1013.txt"));
}
