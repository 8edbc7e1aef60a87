//! `v_interp_*`. An attribute is P0 + i × P10 + j × P20, where P10 and P20 are differences from the first vertex.

use crate::error::Result;
use crate::ir::attr::Float;
use crate::ir::stage::StageInput;
use crate::ir::{Builder, Op, Sym, Type, Word};
use crate::isa::{self, Instruction, Interpolation, Opcode, Operand};
use crate::lift::entry::field;
use crate::lift::vector::{mode, operands::Operands};
use crate::lift::{Lifter, unsupported};
use crate::registers::Register;
use crate::target::Stage;

/// One channel of an attribute, as `SPI_PS_INPUT_CNTL` describes it.
#[derive(Clone, Copy)]
struct Channel<'b> {
    b: &'b Builder,
    control: u32,
    component: u8,
}

impl<'b> Channel<'b> {
    fn flag(self, bit: u32) -> bool {
        field(self.control, bit, 1) != 0
    }

    fn is_unlinked(self) -> bool {
        self.flag(5)
    }

    fn is_flat(self) -> bool {
        self.flag(10)
    }

    /// The dword holds two f16, and each has its own differences.
    fn has_halves(self) -> bool {
        self.flag(19)
    }

    /// Its value, if that does not depend on the barycentrics.
    fn fixed(self) -> Option<Sym<'b>> {
        let Self { b, control, component } = self;
        let is_one = |default: u32| default >> u32::from(component < 3) & 1 != 0;
        let half = |offset| if is_one(field(control, offset, 2)) { 0x3c00 } else { 0 };
        Some(match (self.is_unlinked(), self.is_flat()) {
            (false, true) => b.stage_input(StageInput::Flat { parameter: field(control, 0, 5) as u8, component }),
            (true, false) if self.flag(17) => match component {
                0 | 1 => b.stage_input(StageInput::PointCoord(component)),
                _ => b.b32(f32::from(component - 2).to_bits()),
            },
            (true, false) if self.has_halves() => b.b32(half(8) | half(21) << 16),
            (true, false) => b.b32(f32::from(is_one(field(control, 8, 2))).to_bits()),
            _ => return None,
        })
    }

    fn at_vertex(self, vertex: u8) -> Sym<'b> {
        let parameter = field(self.control, 0, 5) as u8;
        self.b.stage_input(StageInput::PerVertex { parameter, component: self.component, vertex })
    }

    /// P0, P10 or P20, for `vertex` 0, 1 or 2.
    fn coefficient(self, vertex: u8) -> Sym<'b> {
        if let Some(fixed) = self.fixed() {
            return if vertex == 0 { fixed } else { self.b.b32(0) };
        }
        let own = self.at_vertex(vertex);
        // Both flags together pass the three vertices' values through.
        if vertex == 0 || self.is_flat() {
            return own;
        }
        let first = self.at_vertex(0);
        if !self.has_halves() {
            return own.fsub(first, Float::FLUSH);
        }
        let [low, high] = [false, true].map(|high| {
            let difference = widen(own, high).fsub(widen(first, high), Float::IEEE);
            difference.convert(Op::FToHalf, Type::B32, Float::IEEE)
        });
        low.or(high.shl(16))
    }
}

fn widen(halves: Sym<'_>, high: bool) -> Sym<'_> {
    if high { halves.shr(16) } else { halves }.half_to_f()
}

pub fn lift(lifter: &mut Lifter, instruction: &Instruction, attribute: Interpolation) -> Result<()> {
    if lifter.source.stage != Stage::Pixel {
        return Err(unsupported(instruction, "only a pixel shader has attributes to interpolate"));
    }
    let Some(register) = Register::spi_ps_input_cntl(attribute.attribute.into()) else {
        return Err(unsupported(instruction, "only attributes 0 to 31 come from the vertex shader"));
    };
    let channel = Channel { b: lifter.b, control: lifter.source.registers.get(register), component: attribute.channel };
    let operands = Operands::fetch(lifter, instruction);
    let [weight, earlier, _] = operands.sources;
    let (opcode, fixed) = (instruction.opcode, channel.fixed());
    let half = |vertex| if attribute.high { channel.coefficient(vertex).shr(16) } else { channel.coefficient(vertex) };
    let result = mode::under(lifter, instruction, |alu| {
        let single = |bits| alu.input(isa::Type::F32, bits);
        let wide = |bits| alu.input(isa::Type::F16, bits);
        let (slope, base) = match opcode {
            Opcode::v_interp_mov_f32 => {
                let vertex = if let Operand::Int(which @ 0..2) = instruction.src[0] { which as u8 + 1 } else { 0 };
                return Some(channel.coefficient(vertex));
            }
            Opcode::v_interp_p1_f32 => (single(channel.coefficient(1)), single(channel.coefficient(0))),
            Opcode::v_interp_p2_f32 => (single(channel.coefficient(2)), single(earlier)),
            Opcode::v_interp_p1ll_f16 => (wide(half(1)), wide(half(0))),
            Opcode::v_interp_p1lv_f16 => (wide(half(1)), wide(if attribute.high { earlier.shr(16) } else { earlier })),
            _ => (wide(half(2)), single(earlier)),
        };
        // With no slope the weight does not matter, and a flat attribute needs no barycentrics.
        let sum = if fixed.is_some() { base } else { slope.fma(single(weight), base, alu.float(isa::Type::F32)) };
        Some(alu.output(instruction.row().dst, sum))
    });
    result.inspect(|&result| operands.store(lifter, instruction, result));
    Ok(())
}
