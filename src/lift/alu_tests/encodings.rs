//! Every ALU opcode, in every encoding, lifts to valid IR.

use std::collections::HashSet;

use fastrand::Rng;

use super::registers;
use crate::ir::verify::verify;
use crate::isa::gfx10::Family;
use crate::isa::{self, Meaning, Opcode};
use crate::{Error, Source, Stage, Target, WaveSize};

const END: u32 = 0xbf81_0000;
/// `s_setreg_b32 hwreg(HW_REG_MODE), s2`
const UNKNOWN_MODE: u32 = 0xb982_f801;
/// `v_add_nc_u32 v1, s2, v0`, `v_cmpx_lt_u32 s2, v1`
const VARYING_EXEC: [u32; 2] = [0x4a02_0002, 0x7da2_0202];
/// `v_cndmask_b32 v2, s4, v3`, `global_store_dwordx4 v[0:1], v[0:3], off`: they keep results alive.
const USES: [u32; 3] = [0x0204_0604, 0xdc78_8000, 0x007d_0000];

/// An instruction with random fields, then any literal. Most operands are low registers.
fn random_words(rng: &mut Rng, opcode: Opcode) -> [u32; 3] {
    let row = opcode.row();
    let bits = rng.u32(..);
    let number = u32::from(row.encoding().number);
    let [a, b, c] = [(); 3].map(|()| rng.choice([4, 4, 106, 126, 129, 242, 255, 256, 256, 258, 258]).unwrap());
    let scalars = (a & 0xff) | (b & 0xff) << 8;
    let sdst = rng.choice([4, 106, 126]).unwrap();
    let first = rng.choice([a, a, 233, 234, 249, 250]).unwrap();
    let long = |prefix: u32| [prefix | bits & 0xff00 & !0x0100 | 4 & bits, bits & 0xf800_0000 | c << 18 | b << 9 | a];
    let extension = rng.u32(..) & if rng.bool() { !0xfd } else { 0xff3f_3f02 };
    let [word, next] = match (
        row.encoding().family,
        row.vop3_number().filter(|_| row.encoding().family == Family::Vop3 || rng.u8(..4) == 0),
    ) {
        (_, Some(number)) => long(0xd400_0000 | u32::from(number) << 16),
        (Family::Vop3p, _) => long(0xcc00_0000 | number << 16),
        (Family::Vop1, _) => [0x7e00_0000 | number << 9 | first, extension],
        (Family::Vop2, _) => [number << 25 | 2 << 9 | first, extension],
        (Family::Vopc, _) => [0x7c00_0000 | number << 17 | 2 << 9 | first, extension],
        (Family::Sop1, _) => [0xbe80_0000 | sdst << 16 | number << 8 | a & 0xff, bits],
        (Family::Sop2, _) => [0x8000_0000 | number << 23 | sdst << 16 | scalars, bits],
        (Family::Sopc, _) => [0xbf00_0000 | number << 16 | scalars, bits],
        (Family::Sopk, _) => [0xb000_0000 | number << 23 | sdst << 16 | bits & 0xffdf, bits],
        _ => [0xbf80_0000 | number << 16 | bits & 0xffff, 0],
    };
    [word, next, rng.u32(..)]
}

#[test]
fn every_opcode_lifts_in_every_encoding() {
    use Family::*;
    let mut rng = Rng::with_seed(3);
    let is_alu = |opcode: &&Opcode| {
        matches!(opcode.meaning(), Meaning::Alu | Meaning::Compare { .. })
            && matches!(
                opcode.row().encoding().family,
                Sop1 | Sop2 | Sopc | Sopk | Sopp | Vop1 | Vop2 | Vopc | Vop3 | Vop3p
            )
    };
    let mut encodings = HashSet::new();
    for &opcode in Opcode::ALL.iter().filter(is_alu) {
        let target = opcode.row().encoding().only.unwrap_or(Target::Gfx1030);
        let mut lifted = 0;
        for round in 0..2000 {
            let wave = if round % 2 == 0 { WaveSize::Wave32 } else { WaveSize::Wave64 };
            let words = random_words(&mut rng, opcode);
            let Ok(instruction) = isa::decode(bytemuck::cast_slice(&words), 0, target, wave) else { continue };
            assert_eq!(instruction.opcode, opcode);
            let mode = if lifted == 0 { &[UNKNOWN_MODE][..] } else { &[] };
            let code = [mode, &VARYING_EXEC, &words[..usize::from(instruction.size) / 4], &USES, &[END]].concat();
            let registers = registers(wave);
            match crate::lift::lift(&Source::new(bytemuck::cast_slice(&code), target, Stage::Compute, wave, &registers))
            {
                Ok(shader) => verify(&shader.function).unwrap_or_else(|error| panic!("{instruction}: {error}")),
                Err(Error::Unsupported { reason, .. }) if reason.ends_with("can be indexed") => continue,
                Err(error) => panic!("{error}"),
            }
            encodings.insert((std::mem::discriminant(&instruction.fields), instruction.vop3));
            lifted += 1;
            if lifted == 32 {
                break;
            }
        }
        assert_eq!(lifted, 32, "{opcode:?}");
    }
    // Plain, with an immediate, VOP3, SDWA, DPP16 and DPP8.
    assert_eq!(encodings.len(), 6);
}

#[test]
fn code_that_expands_without_bound_is_refused() {
    // `v_fma_mixlo_f16 v0, v1, v2, v3 op_sel_hi:[1,1,0] clamp`, which depends on ten bits of MODE.
    let code = [vec![UNKNOWN_MODE], [0xcc21_8000, 0x1c0e_0501].repeat(10_000), vec![END]].concat();
    let wave = WaveSize::Wave32;
    let registers = registers(WaveSize::Wave32);
    let source = Source::new(bytemuck::cast_slice(&code), Target::Gfx1030, Stage::Compute, wave, &registers);
    assert!(matches!(crate::lift::lift(&source), Err(Error::Limit { what: "IR values", .. })));
}
