//! The vector ALU and interpolation encodings.

use super::{Decoder, bit, bits};
use crate::isa::gfx10::Family;
use crate::isa::{
    Dpp, Dpp8, DppControl, Fields, Form, InterpolationFields, Meaning, Modifiers, Opcode, Operand, OperandType,
    OutputScale, Sdwa, Select, Unused,
};

// Codes of the first source that announce a second dword.
const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
const SDWA: u32 = 249;
const DPP16: u32 = 250;

const FIRST_VGPR: u32 = 256;

fn output_scale(field: u32) -> OutputScale {
    [OutputScale::None, OutputScale::Times2, OutputScale::Times4, OutputScale::Half][field as usize]
}

impl Decoder<'_> {
    /// VOP1, VOP2 and VOPC, with SDWA or DPP.
    #[inline(always)]
    pub(super) fn short_vector(&mut self, word: u32) {
        let row = self.row;
        self.alu_dst(bits(word, 17, 8));
        if row.writes_mask {
            self.instruction.sdst = if self.writes_exec() { Operand::EXEC } else { Operand::VCC };
        }
        let (src0, src1) = (bits(word, 0, 9), bits(word, 9, 8));
        self.instruction.src[1] = self.vgprs(src1, self.dwords(row.src[1]));
        match src0 {
            SDWA | DPP16 | DPP8 | DPP8_FETCH_INACTIVE => self.extension(src0, src1),
            _ => self.instruction.src[0] = self.source(src0, row.src[0]),
        }
        match row.form {
            Form::Plain if row.src[2] == OperandType::Mask => self.instruction.src[2] = Operand::VCC,
            Form::Accumulate => {
                self.instruction.src[2] = self.instruction.dst;
                if self.instruction.opcode == Opcode::v_pk_fmac_f16 {
                    self.instruction.modifiers.op_sel_hi = 0b111;
                }
            }
            Form::MiddleLiteral => {
                self.instruction.src[2] = self.instruction.src[1];
                self.instruction.src[1] = self.literal();
            }
            Form::LastLiteral => self.instruction.src[2] = self.literal(),
            Form::Swap if src0 < FIRST_VGPR => self.reject("only VGPRs can be swapped"),
            _ => {}
        }
    }

    fn writes_exec(&self) -> bool {
        matches!(self.row.meaning, Meaning::Compare { writes_exec: true, .. })
    }

    #[inline(always)]
    fn alu_dst(&mut self, field: u32) {
        if self.row.form == Form::ScalarDst {
            self.scalar_dst(field & 127);
        } else {
            self.vector_dst(field, self.dwords(self.row.dst));
        }
    }

    /// One bit for each source that the opcode has, not counting a lane mask.
    fn modifiable_sources(&self) -> u8 {
        let [a, b, c] = self.row.src.map(|ty| u8::from(!matches!(ty, OperandType::None | OperandType::Mask)));
        a | b << 1 | c << 2
    }

    #[inline(never)]
    fn extension(&mut self, kind: u32, src1: u32) {
        let word = self.second_dword();
        let row = self.row;
        let wide = [row.dst, row.src[0], row.src[1]].iter().any(|&ty| self.dwords(ty) > 1);
        if wide || !matches!(row.form, Form::Plain | Form::Accumulate) {
            self.reject("it has no SDWA or DPP form");
        }
        self.instruction.src[0] = self.vgprs(bits(word, 0, 8), self.dwords(row.src[0]));
        match kind {
            SDWA => self.sdwa(word, src1),
            DPP16 => self.dpp16(word),
            _ => {
                let fetch_inactive = kind == DPP8_FETCH_INACTIVE;
                self.instruction.fields = Fields::Dpp8(Dpp8 { selects: word >> 8, fetch_inactive });
            }
        }
        self.instruction.modifiers.abs &= self.modifiable_sources();
        self.instruction.modifiers.neg &= self.modifiable_sources();
    }

    fn sdwa(&mut self, word: u32, src1: u32) {
        let mut sdwa =
            Sdwa { src: [Select::Dword; 2], sign_extend: [false; 2], dst: Select::Dword, unused: Unused::Pad };
        for (index, register) in [bits(word, 0, 8), src1].into_iter().enumerate() {
            let controls = word >> (16 + 8 * index);
            let ty = self.row.src[index];
            if ty == OperandType::None {
                continue;
            }
            sdwa.src[index] = self.select(controls);
            sdwa.sign_extend[index] = bit(controls, 3);
            self.instruction.modifiers.neg |= u8::from(bit(controls, 4)) << index;
            self.instruction.modifiers.abs |= u8::from(bit(controls, 5)) << index;
            if bit(controls, 7) {
                self.instruction.src[index] = self.source(register, ty);
            }
            if let Operand::Literal(_) = self.instruction.src[index] {
                self.reject("SDWA cannot have a literal");
            }
        }
        if self.row.gfx10.family == Family::Vopc {
            if bit(word, 15) && !self.writes_exec() {
                self.instruction.sdst = self.sgprs(bits(word, 8, 7), self.dwords(OperandType::Mask));
            }
        } else if self.row.dst != OperandType::None {
            sdwa.dst = self.select(word >> 8);
            match [Unused::Pad, Unused::SignExtend, Unused::Preserve].get(bits(word, 11, 2) as usize) {
                Some(&unused) => sdwa.unused = unused,
                None => self.reject("dst_unused has a reserved value"),
            }
            self.instruction.modifiers.clamp = bit(word, 13);
            self.instruction.modifiers.omod = output_scale(bits(word, 14, 2));
        }
        self.instruction.fields = Fields::Sdwa(sdwa);
    }

    fn select(&mut self, field: u32) -> Select {
        use Select::*;
        [Byte0, Byte1, Byte2, Byte3, Word0, Word1, Dword].get(field as usize & 7).copied().unwrap_or_else(|| {
            self.reject("an SDWA select has a reserved value");
            Dword
        })
    }

    fn dpp16(&mut self, word: u32) {
        let (field, amount) = (bits(word, 8, 9), bits(word, 8, 4) as u8);
        let control = match field {
            ..=0xff => DppControl::QuadPermute(field as u8),
            0x101..=0x10f => DppControl::RowShiftLeft(amount),
            0x111..=0x11f => DppControl::RowShiftRight(amount),
            0x121..=0x12f => DppControl::RowRotateRight(amount),
            0x140 => DppControl::RowMirror,
            0x141 => DppControl::RowHalfMirror,
            0x150..=0x15f => DppControl::RowShare(amount),
            0x160..=0x16f => DppControl::RowXorMask(amount),
            _ => return self.reject("the DPP control has a reserved value"),
        };
        self.instruction.modifiers.neg = (bits(word, 20, 1) | bits(word, 22, 1) << 1) as u8;
        self.instruction.modifiers.abs = (bits(word, 21, 1) | bits(word, 23, 1) << 1) as u8;
        self.instruction.fields = Fields::Dpp(Dpp {
            control,
            row_mask: bits(word, 28, 4) as u8,
            bank_mask: bits(word, 24, 4) as u8,
            bound_ctrl: bit(word, 19),
            fetch_inactive: bit(word, 18),
        });
    }

    pub(super) fn vop3(&mut self, word: u32) {
        let mut sources = self.second_dword();
        let row = self.row;
        self.instruction.vop3 = true;
        // An opcode that also has a short format ignores `op_sel`.
        self.instruction.selects_halves = row.gfx10.family == Family::Vop3;
        let mut modifiers = Modifiers {
            abs: bits(word, 8, 3) as u8,
            neg: bits(sources, 29, 3) as u8,
            op_sel: bits(word, 11, 4) as u8,
            clamp: bit(word, 15),
            omod: output_scale(bits(sources, 27, 2)),
            ..Modifiers::default()
        };
        self.alu_dst(bits(word, 0, 8));
        if row.writes_mask {
            self.instruction.sdst = if self.writes_exec() {
                Operand::EXEC
            } else if row.dst == OperandType::None {
                self.sgprs(bits(word, 0, 7), self.dwords(OperandType::Mask))
            } else {
                // VOP3B has the mask's register where others have abs and op_sel.
                modifiers.abs = 0;
                modifiers.op_sel = 0;
                self.sgprs(bits(word, 8, 7), self.dwords(OperandType::Mask))
            };
        }
        if let Meaning::Interpolate = row.meaning {
            // The attribute takes the first source's place.
            let (attribute, channel) = (bits(sources, 0, 6) as u8, bits(sources, 6, 2) as u8);
            let high = bit(sources, 8) && row.gfx10.family == Family::Vop3;
            self.instruction.fields = Fields::Interpolation(InterpolationFields { attribute, channel, high });
            sources >>= 9;
            modifiers.abs >>= 1;
            modifiers.neg >>= 1;
            modifiers.op_sel = modifiers.op_sel & 8 | (modifiers.op_sel & 7) >> 1;
        }
        match row.form {
            Form::Immediate => self.interpolation_parameter(sources),
            Form::Accumulate => {
                let last = row.sources() - 1;
                for index in 0..last {
                    self.instruction.src[index] = self.source(bits(sources, 9 * index as u32, 9), row.src[index]);
                }
                self.instruction.src[last] = self.instruction.dst;
            }
            _ => self.long_sources(sources),
        }
        if modifiers != Modifiers::default() {
            let used = self.modifiable_sources();
            modifiers.abs &= used;
            modifiers.neg &= used;
            modifiers.op_sel &= used | 8;
            self.instruction.modifiers = modifiers;
        }
        self.check_lane_operands();
    }

    #[inline(always)]
    fn long_sources(&mut self, word: u32) {
        self.instruction.src[0] = self.source(bits(word, 0, 9), self.row.src[0]);
        self.instruction.src[1] = self.source(bits(word, 9, 9), self.row.src[1]);
        self.instruction.src[2] = self.source(bits(word, 18, 9), self.row.src[2]);
    }

    /// Lane masks, lane numbers and `v_writelane`'s value must be scalar.
    #[inline(always)]
    fn check_lane_operands(&mut self) {
        let scalar = match self.instruction.opcode {
            Opcode::v_writelane_b32 => 0,
            Opcode::v_readlane_b32 | Opcode::v_permlane16_b32 | Opcode::v_permlanex16_b32 => 1,
            _ if self.row.src[2] == OperandType::Mask => 2,
            _ => return,
        };
        if self.instruction.src[scalar..].iter().any(|source| matches!(source, Operand::Vgpr(_))) {
            self.reject("a scalar source names vector data");
        }
    }

    pub(super) fn vop3p(&mut self, word: u32) {
        let sources = self.second_dword();
        self.vector_dst(bits(word, 0, 8), 1);
        self.long_sources(sources);
        let used = self.modifiable_sources();
        let neg_hi = bits(word, 8, 3) as u8 & used;
        let (abs, neg_hi) = if self.row.form == Form::Mixed { (neg_hi, 0) } else { (0, neg_hi) };
        self.instruction.modifiers = Modifiers {
            abs,
            neg: bits(sources, 29, 3) as u8 & used,
            neg_hi,
            op_sel: bits(word, 11, 3) as u8 & used,
            op_sel_hi: (bits(sources, 27, 2) | bits(word, 14, 1) << 2) as u8 & used,
            clamp: bit(word, 15),
            omod: OutputScale::None,
        };
    }

    pub(super) fn vintrp(&mut self, word: u32) {
        self.vector_dst(bits(word, 18, 8), 1);
        self.instruction.src[0] = Operand::Vgpr(word as u8);
        match self.row.form {
            Form::Immediate => self.interpolation_parameter(word),
            Form::Accumulate => self.instruction.src[1] = self.instruction.dst,
            _ => {}
        }
        let (attribute, channel) = (bits(word, 10, 6) as u8, bits(word, 8, 2) as u8);
        self.instruction.fields = Fields::Interpolation(InterpolationFields { attribute, channel, high: false });
    }

    fn interpolation_parameter(&mut self, field: u32) {
        if field & 3 == 3 {
            self.reject("the parameter is none of P10, P20 and P0");
        }
        self.instruction.src[0] = Operand::Int(field as i8 & 3);
    }
}
