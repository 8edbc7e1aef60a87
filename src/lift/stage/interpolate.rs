//! `v_interp_*`. An attribute is P0 + i × P10 + j × P20, where P10 and P20 are differences from the first vertex.

use crate::error::Result;
use crate::guest::registers::fields::{interp_control, ps_in_control, ps_input_cntl};
use crate::guest::registers::{Field, Register, Registers};
use crate::guest::target::Stage;
use crate::ir::attr::Float;
use crate::ir::stage::StageInput;
use crate::ir::{Builder, Op, Sym, Type, Word};
use crate::isa::{self, Instruction, InterpolationFields, Opcode, Operand};
use crate::lift::vector::{mode, operands::VectorOperands};
use crate::lift::{Lifter, unsupported};

/// `SPI_INTERP_CONTROL_0` where it is left out, as Vulkan's drivers set it: flat shading and point coordinates are on,
/// and a point coordinate is (s, t, 0, 1).
const USUAL_INTERP_CONTROL: u32 = {
    use interp_control::*;
    FLAT_SHADE_ENA.mask()
        | PNT_SPRITE_ENA.mask()
        | PNT_SPRITE_OVRD_X.place(2)
        | PNT_SPRITE_OVRD_Y.place(3)
        | PNT_SPRITE_OVRD_W.place(1)
};

/// The bit of `OFFSET` which says that the attribute is no export.
const UNLINKED: u32 = 1 << 5;

/// One channel of an attribute.
#[derive(Clone, Copy)]
struct Channel<'b> {
    b: &'b Builder,
    /// Its `SPI_PS_INPUT_CNTL`, without the fields that `shared_control` turns off.
    control: u32,
    /// `SPI_INTERP_CONTROL_0`.
    shared_control: u32,
    component: u8,
}

impl<'b> Channel<'b> {
    fn new(lifter: &Lifter<'b>, register: Register, component: u8) -> Result<Self> {
        let registers = lifter.source.registers;
        let shared_control = registers.given(Register::SpiInterpControl0).unwrap_or(USUAL_INTERP_CONTROL);
        let mut control = registers.get(register);
        if !interp_control::FLAT_SHADE_ENA.is_set(shared_control) {
            control &= !ps_input_cntl::FLAT_SHADE.mask();
        }
        if !interp_control::PNT_SPRITE_ENA.is_set(shared_control) {
            control &= !(ps_input_cntl::PT_SPRITE_TEX.mask() | ps_input_cntl::PT_SPRITE_TEX_ATTR1.mask());
        }
        register.check(control)?;
        let channel = Self { b: lifter.b, control, shared_control, component };
        // The hardware would choose between the export and the point coordinate by the kind of primitive.
        if ps_input_cntl::PT_SPRITE_TEX.is_set(control) && (!channel.is_unlinked() || channel.is_flat()) {
            return Err(ps_input_cntl::PT_SPRITE_TEX.refusal(register));
        }
        Ok(channel)
    }

    fn parameter(self) -> u8 {
        (ps_input_cntl::OFFSET.of(self.control) & !UNLINKED) as u8
    }

    fn is_unlinked(self) -> bool {
        ps_input_cntl::OFFSET.of(self.control) & UNLINKED != 0
    }

    fn is_flat(self) -> bool {
        ps_input_cntl::FLAT_SHADE.is_set(self.control)
    }

    /// The dword holds two f16, and each has its own differences.
    fn has_halves(self) -> bool {
        ps_input_cntl::FP16_INTERP_MODE.is_set(self.control)
    }

    /// Whether `DEFAULT_VAL` or `DEFAULT_VAL_ATTR1` makes this channel 1, and not 0.
    fn defaults_to_one(self, field: Field) -> bool {
        // Bit 0 of the field is the default of w, and bit 1 that of x, y and z.
        field.of(self.control) >> u32::from(self.component < 3) & 1 != 0
    }

    /// Records its default, for a draw whose earlier shader does not export it.
    fn note_default(self) {
        let is_one = self.defaults_to_one(ps_input_cntl::DEFAULT_VAL);
        let high_is_one = self.has_halves().then(|| self.defaults_to_one(ps_input_cntl::DEFAULT_VAL_ATTR1));
        self.b.function_mut().info.defaults.set(self.parameter(), self.component, is_one, high_is_one);
    }

    /// The default of the high f16, in its place.
    fn high_default(self) -> u32 {
        if self.defaults_to_one(ps_input_cntl::DEFAULT_VAL_ATTR1) { 0x3c00 << 16 } else { 0 }
    }

    /// Its value, if that does not depend on the barycentrics.
    fn fixed(self) -> Option<Sym<'b>> {
        let Self { b, component, .. } = self;
        match (self.is_unlinked(), self.is_flat()) {
            (false, true) => Some(self.exported(StageInput::Flat { parameter: self.parameter(), component })),
            (true, false) => {
                let default = b.b32(f32::from(self.defaults_to_one(ps_input_cntl::DEFAULT_VAL)).to_bits());
                let value = self.point_coordinate().unwrap_or(default);
                if self.has_halves() {
                    Some(value.convert(Op::FToHalf, Type::B32, Float::IEEE).or(self.high_default()))
                } else {
                    Some(value)
                }
            }
            _ => None,
        }
    }

    /// The f32 that takes this channel's place in a point, if one does.
    fn point_coordinate(self) -> Option<Sym<'b>> {
        use interp_control::*;
        if !ps_input_cntl::PT_SPRITE_TEX.is_set(self.control) {
            return None;
        }
        let b = self.b;
        let one = self.b.b32(1f32.to_bits());
        let choices = [PNT_SPRITE_OVRD_X, PNT_SPRITE_OVRD_Y, PNT_SPRITE_OVRD_Z, PNT_SPRITE_OVRD_W];
        match choices[usize::from(self.component)].of(self.shared_control) {
            0 => Some(b.b32(0)),
            1 => Some(one),
            2 => Some(b.stage_input(StageInput::PointCoord(0))),
            3 => {
                let down = b.stage_input(StageInput::PointCoord(1));
                Some(if PNT_SPRITE_TOP_1.is_set(self.shared_control) { one.fsub(down, Float::FLUSH) } else { down })
            }
            _ => None,
        }
    }

    /// A dword that the vertex shader exported, whose high f16 may give way to its default.
    fn exported(self, input: StageInput) -> Sym<'b> {
        self.note_default();
        let value = self.b.stage_input(input);
        if self.has_halves() && ps_input_cntl::USE_DEFAULT_ATTR1.is_set(self.control) {
            value.and(0xffff).or(self.high_default())
        } else {
            value
        }
    }

    fn at_vertex(self, vertex: u8) -> Sym<'b> {
        self.exported(StageInput::PerVertex { parameter: self.parameter(), component: self.component, vertex })
    }

    /// P0, P10 or P20, for `vertex` 0, 1 or 2.
    fn coefficient(self, vertex: u8) -> Sym<'b> {
        if let Some(fixed) = self.fixed() {
            return if vertex == 0 { fixed } else { self.b.b32(0) };
        }
        let own = self.at_vertex(vertex);
        // An attribute that is both flat and unlinked gives the value of each vertex as it is, and no differences.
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

/// Whether an attribute belongs to the primitive. Those follow the vertices', and a generated one after them is refused.
fn belongs_to_primitive(registers: &Registers, attribute: u32) -> Result<bool> {
    use ps_in_control::{NUM_INTERP, NUM_PRIM_INTERP, PARAM_GEN};
    let control = registers.get(Register::SpiPsInControl);
    let first = NUM_INTERP.of(control);
    let end = first + NUM_PRIM_INTERP.of(control);
    if PARAM_GEN.is_set(control) && attribute == end {
        return Err(PARAM_GEN.refusal(Register::SpiPsInControl));
    }
    Ok((first..end).contains(&attribute))
}

pub fn lift(lifter: &mut Lifter, instruction: &Instruction, attribute: InterpolationFields) -> Result<()> {
    match lifter.source.stage {
        Stage::Pixel => {}
        Stage::Compute | Stage::Hull | Stage::Vertex => {
            return Err(unsupported(instruction, "only a pixel shader has attributes to interpolate"));
        }
    }
    let Some(register) = Register::spi_ps_input_cntl(attribute.attribute.into()) else {
        return Err(unsupported(instruction, "only attributes 0 to 31 come from the vertex shader"));
    };
    let mut channel = Channel::new(lifter, register, attribute.channel)?;
    if belongs_to_primitive(lifter.source.registers, attribute.attribute.into())? && !channel.is_unlinked() {
        channel.control |= ps_input_cntl::FLAT_SHADE.mask();
    }
    let operands = VectorOperands::fetch(lifter, instruction);
    let [weight, earlier, _] = operands.sources;
    let opcode = instruction.opcode;
    let fixed = channel.fixed();
    let half = |vertex| if attribute.high { channel.coefficient(vertex).shr(16) } else { channel.coefficient(vertex) };
    let result = mode::under(lifter, instruction, |alu| {
        let single = |bits| alu.input(isa::OperandType::F32, bits);
        let wide = |bits| alu.input(isa::OperandType::F16, bits);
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
        let sum =
            if fixed.is_some() { base } else { slope.fma(single(weight), base, alu.float(isa::OperandType::F32)) };
        Some(alu.output(opcode, &[slope, base], sum))
    });
    if let Some(result) = result {
        operands.store(lifter, instruction, result);
    }
    Ok(())
}
