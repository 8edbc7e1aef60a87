//! The entry state of pixel shaders.

use smallvec::{SmallVec, smallvec};

use super::user_sgprs;
use crate::error::{Error, Result};
use crate::ir::attr::Float;
use crate::ir::stage::{DepthChange, Interpolation, PixelState, StageInput};
use crate::ir::{Op, Sym, Type, Word};
use crate::lift::entry::field;
use crate::lift::ssa::Slot;
use crate::lift::{Lifter, Setup};
use crate::registers::Register;
use crate::source::Source;

/// How many VGPRs each bit of `SPI_PS_INPUT_ADDR` takes.
const INPUT_VGPRS: [u8; 16] = [2, 2, 2, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1];

pub fn setup(source: &Source) -> Result<Setup> {
    let get = |register| source.registers.get(register);
    let (rsrc1, rsrc2) = (get(Register::SpiShaderPgmRsrc1Ps), get(Register::SpiShaderPgmRsrc2Ps));
    let control = get(Register::DbShaderControl);
    if field(control, 16, 1) != 0 {
        let reason = "primitive-ordered pixel shading is not translated";
        return Err(Error::Register { register: Register::DbShaderControl.name(), reason });
    }
    let mut setup = Setup::new(source, rsrc1, get(Register::SpiTmpringSize), field(rsrc2, 28, 4))?;
    setup.mode |= field(rsrc1, 29, 1) << 23;
    setup.info.lds_bytes = (field(rsrc2, 8, 8) * 512).min(64 << 10);
    setup.info.pixel = PixelState {
        early_tests: field(control, 12, 1) != 0,
        at_sample: field(get(Register::SpiBarycCntl), 16, 2) == 2,
        depth_change: match field(control, 13, 2) {
            1 => DepthChange::Less,
            2 => DepthChange::Greater,
            _ => DepthChange::Any,
        },
    };
    Ok(setup)
}

/// The SGPRs after the user data are 0: the token for M0 is not needed, and there is no overlap to wait for.
pub fn enter(lifter: &mut Lifter) {
    let registers = lifter.source.registers;
    lifter.set_exec(lifter.b.stage_input(StageInput::Live));
    lifter.load_user_data(0, user_sgprs(registers.get(Register::SpiShaderPgmRsrc2Ps)));

    let (placed, loaded) = (registers.get(Register::SpiPsInputAddr), registers.get(Register::SpiPsInputEna));
    let mut first = 0;
    for bit in (0..16).filter(|bit| field(placed, *bit, 1) != 0) {
        if field(loaded, bit, 1) != 0 {
            for (number, value) in (first..).zip(input(lifter, bit)) {
                lifter.set(Slot::vgpr(number), value);
            }
        }
        first += INPUT_VGPRS[bit as usize];
    }
}

/// The VGPRs for one bit of `SPI_PS_INPUT_ENA`.
fn input<'b>(lifter: &mut Lifter<'b>, bit: u32) -> SmallVec<[Sym<'b>; 3]> {
    let (b, control) = (lifter.b, lifter.source.registers.get(Register::SpiBarycCntl));
    let coordinate = |component| b.stage_input(StageInput::FragCoord(component));
    let weights = |interpolation| -> SmallVec<_> {
        (0..2).map(|component| b.stage_input(StageInput::Barycentric { interpolation, component })).collect()
    };
    let value = match bit {
        0 => return weights(Interpolation::Sample),
        1 => return weights(Interpolation::Center),
        2 => return weights(Interpolation::Centroid),
        3 => {
            let (weights, scale) = (weights(Interpolation::Center), coordinate(3));
            return smallvec![weights[0].fmul(scale, Float::FLUSH), weights[1].fmul(scale, Float::FLUSH), scale];
        }
        4 => return weights(Interpolation::LinearSample),
        5 => return weights(Interpolation::LinearCenter),
        6 => return weights(Interpolation::LinearCentroid),
        7 => {
            lifter.note("The line stipple coordinate is 0.");
            b.b32(0)
        }
        8 | 9 => {
            if field(control, 16, 2) == 1 {
                lifter.note("The pixel's position is its centre, where the guest asks for its centroid.");
            }
            let position = coordinate(bit as u8 - 8);
            let from_corner = field(control, 20, 1) != 0;
            if from_corner { position.fsub(0.5, Float::FLUSH) } else { position }
        }
        10 => coordinate(2),
        11 => coordinate(3).float_op(Op::FRcp, Float::FLUSH),
        12 => {
            let [front, back] = if field(control, 24, 1) != 0 { [1, 0] } else { [1f32, -1f32].map(f32::to_bits) };
            b.stage_input(StageInput::FrontFacing).select(b.b32(front), back)
        }
        13 => {
            let sample = b.stage_input(StageInput::SampleIndex).and(0xf).shl(8);
            sample.or(b.stage_input(StageInput::Layer).and(0x1fff).shl(16))
        }
        14 => b.stage_input(StageInput::SampleMask),
        _ => {
            let [x, y] = [0, 1].map(|component| coordinate(component).convert(Op::FToSInRange, Type::B32, Float::IEEE));
            x.or(y.shl(16))
        }
    };
    smallvec![value]
}
