//! `tests/memory` checks what these instructions do.

use hashbrown::HashSet;

use crate::compiler::reference;
use crate::ir::verify::verify;
use crate::isa::gfx10::Family;
use crate::isa::{Meaning, Opcode, decode};
use crate::{Error, Register, Registers, Source, Stage, Target, WaveSize};

const END: u32 = 0xbf81_0000;

/// Every value of each family's opcode field, with and without its flags.
fn encodings() -> impl Iterator<Item = [u32; 2]> {
    let operands = 0x0804_0c10;
    (0..256u32).flat_map(move |op| {
        let low = op & 127;
        let high = op >> 7;
        let scalar = [0, 1 << 16].map(|glc| [0xf400_0402 | op << 18 | glc, 0x0400_0010]);
        let data_share = [0x0102, 0x2_0102, 0x8000].map(|fields| [0xd800_0000 | op << 18 | fields, operands]);
        let buffer = [0, 0x7004].map(|fields| [0xe000_0000 | low << 18 | high << 25 | fields, operands]);
        let typed = [[0xe9c0_2000 | (op & 7) << 16, operands | (op >> 3 & 1) << 21]];
        let flat = (0..6).map(move |form| [0xdc00_0008 | low << 18 | (form / 2) << 14 | (form % 2) << 16, operands]);
        scalar.into_iter().chain(data_share).chain(buffer).chain(typed).chain(flat)
    })
}

#[test]
fn every_opcode_lifts_or_is_refused_in_the_table() {
    let mut registers = Registers::default();
    registers.set(Register::ComputeNumThreadX, 50);
    registers.set(Register::ComputePgmRsrc1, 15);
    registers.set(Register::ComputePgmRsrc2, 1 << 15 | 31 << 1);
    registers.set(Register::ComputeTmpringSize, 1 << 12);
    let mut seen = HashSet::new();
    for (target, wave) in [(Target::Gfx1013, WaveSize::Wave64), (Target::Gfx1030, WaveSize::Wave32)] {
        for [first, second] in encodings() {
            let words = [first, second, END];
            let code = bytemuck::cast_slice(&words);
            let Ok(instruction) = decode(code, 0, target, wave) else { continue };
            seen.insert(instruction.opcode);
            match reference(&Source::new(code, target, Stage::Compute, wave, &registers)) {
                Ok(function) => assert_eq!(verify(&function), Ok(()), "{instruction}"),
                Err(Error::Unsupported { .. }) if matches!(instruction.meaning(), Meaning::Refused(_)) => {}
                Err(error) => panic!("{error}"),
            }
        }
    }
    use Family::*;
    let is_memory =
        |opcode: &Opcode| matches!(opcode.row().encoding().family, Smem | Ds | Mubuf | Mtbuf | Flat | Scratch | Global);
    assert_eq!(Opcode::ALL.iter().copied().filter(is_memory).find(|opcode| !seen.contains(opcode)), None);
}
