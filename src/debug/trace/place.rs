//! The places that a guest instruction reads and writes, and their values as text.

use std::fmt;

use half::f16;

use super::step::Change;
use crate::StageOutput;
use crate::ir::attr::Space;
use crate::isa::{self, Instruction, Operand, OperandType, sgpr};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Vgpr(u8),
    /// One lane of a VGPR, whichever lane is followed.
    VgprLane(u8, u32),
    Sgpr(u8),
    Scc,
    Mode,
    Memory(Space, u64),
    Output(StageOutput),
}

impl Place {
    /// Stands for both halves.
    pub const EXEC: Self = Self::Sgpr(sgpr::EXEC_LO);

    /// The register that holds one dword of an operand.
    pub fn of(operand: Operand, dword: u8) -> Option<Self> {
        match operand {
            Operand::NULL => None,
            Operand::Vgpr(first) => Some(Self::Vgpr(first.wrapping_add(dword))),
            Operand::Sgpr(first) => Some(Self::Sgpr(first + dword)),
            _ => None,
        }
    }

    /// The registers that an instruction names as its results.
    pub fn results_of(instruction: &Instruction) -> impl Iterator<Item = Self> + use<> {
        let Instruction { dst, dst_dwords, sdst, wave, .. } = *instruction;
        let masks = (0..OperandType::Mask.dwords(wave)).filter_map(move |dword| Self::of(sdst, dword));
        (0..dst_dwords).filter_map(move |dword| Self::of(dst, dword)).chain(masks)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Vgpr(number) => write!(f, "v{number}"),
            Self::VgprLane(number, lane) => write!(f, "v{number}[lane {lane}]"),
            Self::Sgpr(number) => f.write_str(&isa::sgpr_name(number)),
            Self::Scc => f.write_str("scc"),
            Self::Mode => f.write_str("mode"),
            Self::Memory(Space::Global, address) => write!(f, "[{address:#x}]"),
            Self::Memory(space, offset) => write!(f, "{}[{offset:#x}]", Space::NAMES[space as usize]),
            Self::Output(output) => f.write_str(&output_name(output)),
        }
    }
}

pub fn output_name(output: StageOutput) -> String {
    let letter = |letters: &[u8; 4], component: u8| char::from(letters[usize::from(component) % 4]);
    match output {
        StageOutput::Position(component) => format!("position.{}", letter(b"xyzw", component)),
        StageOutput::Parameter { parameter, component } | StageOutput::PrimitiveParameter { parameter, component } => {
            format!("param{parameter}.{}", letter(b"xyzw", component))
        }
        StageOutput::Color { target, component, .. } => format!("mrt{target}.{}", letter(b"rgba", component)),
        other => format!("{other:?}").to_lowercase(),
    }
}

/// Gives each value its meaning. `typed` has the operands whose types the instruction gives.
pub fn describe(values: &[(Place, u32)], typed: &[(Operand, OperandType)], lane: u32) -> Vec<Change> {
    let change = |&(place, bits): &(Place, u32)| {
        let half = |shift: u32| f16::from_bits((bits >> shift) as u16).to_f32();
        let holds = |dword: u8| typed.iter().find(|(operand, _)| Place::of(*operand, dword) == Some(place));
        let meaning = match (holds(0), holds(1)) {
            (Some((_, OperandType::F32)), _) => Some(format!("{:?}", f32::from_bits(bits))),
            (Some((_, OperandType::F16 | OperandType::F16x2)), _) => Some(format!("{:?}, {:?}", half(0), half(16))),
            (Some((_, OperandType::F64)), _) => None,
            (_, Some(&(operand, OperandType::F64))) => {
                let low = values.iter().find(|value| Some(value.0) == Place::of(operand, 0)).map_or(0, |value| value.1);
                Some(format!("{:?}", f64::from_bits(u64::from(bits) << 32 | u64::from(low))))
            }
            _ if matches!(place, Place::Mode | Place::Sgpr(sgpr::EXEC_LO..)) => None,
            // Of a mask, only the followed lane's bit is of interest.
            (Some((_, OperandType::Mask)), _) => (lane < 32).then(|| (bits >> lane & 1 != 0).to_string()),
            (None, Some((_, OperandType::Mask))) => lane.checked_sub(32).map(|bit| (bits >> bit & 1 != 0).to_string()),
            _ if matches!(place, Place::Sgpr(sgpr::VCC_LO | sgpr::VCC_HI)) => None,
            _ => guess(bits),
        };
        Change { place: place.to_string(), bits, meaning, at: place }
    };
    values.iter().map(change).collect()
}

/// A small integer or an ordinary float, if the bits look like one.
fn guess(bits: u32) -> Option<String> {
    let (integer, float) = (bits as i32, f32::from_bits(bits));
    match integer {
        0..10 => None,
        -0x10_0000..0x10_0000 => Some(integer.to_string()),
        _ => ((1e-9..1e9).contains(&float.abs()) || !float.is_finite()).then(|| format!("{float:?}")),
    }
}
