//! Vector ALU and interpolation instructions.

use std::fmt::Result;

use super::{Printer, bit_fields};
use crate::isa::gfx10::Family;
use crate::isa::{Dpp, DppControl, Fields, Form, Meaning, Opcode, Operand, OperandType, Sdwa};

impl Printer<'_, '_> {
    pub(super) fn vector_alu(&mut self) -> Result {
        let instruction = self.instruction;
        let row = instruction.row();
        self.f.write_str(self.encoding_suffix())?;
        self.dst()?;
        if !matches!(row.meaning, Meaning::Compare { writes_exec: true, .. }) {
            self.operand(instruction.sdst, OperandType::Mask)?;
        }
        let sources = row.sources() - usize::from(row.form == Form::Accumulate);
        for index in 0..sources {
            match (row.form, instruction.src[index]) {
                (Form::Immediate, Operand::Int(parameter)) => self.item(["p10", "p20", "p0"][parameter as usize])?,
                (Form::MiddleLiteral, Operand::Literal(value)) if index == 1 => {
                    self.item(format_args!("{value:#x}"))?
                }
                (Form::LastLiteral, Operand::Literal(value)) if index == 2 => self.item(format_args!("{value:#x}"))?,
                _ => self.modified_source(index)?,
            }
            if let (0, Fields::Interpolation(input)) = (index, instruction.fields) {
                self.item(format_args!(
                    "attr{}.{}",
                    input.attribute,
                    ['x', 'y', 'z', 'w'][usize::from(input.channel)]
                ))?;
            }
        }
        self.flag(matches!(instruction.fields, Fields::Interpolation(input) if input.high), "high")?;
        self.half_selects(sources)?;
        self.flag(instruction.modifiers.clamp, "clamp")?;
        self.f.write_str(["", " mul:2", " mul:4", " div:2"][instruction.modifiers.omod as usize])?;
        match instruction.fields {
            Fields::Sdwa(sdwa) => self.sdwa(sdwa),
            Fields::Dpp(dpp) => self.dpp(dpp),
            Fields::Dpp8(dpp) => {
                write!(self.f, " dpp8:{}", bit_fields(dpp.selects, 3, 8))?;
                self.flag(dpp.fetch_inactive, "fi:1")
            }
            _ => Ok(()),
        }
    }

    fn encoding_suffix(&self) -> &'static str {
        use Opcode::*;
        let instruction = self.instruction;
        let row = instruction.row();
        match instruction.fields {
            _ if row.sources() == 0 => "",
            Fields::Sdwa(_) => "_sdwa",
            Fields::Dpp(_) | Fields::Dpp8(_) => "_dpp",
            _ if row.gfx10.family == Family::Vop3 || row.vop3_number().is_none() => "",
            _ if instruction.vop3 => "_e64",
            _ if matches!(
                instruction.opcode,
                v_readfirstlane_b32 | v_dot2c_f32_f16 | v_dot4c_i32_i8 | v_pk_fmac_f16
            ) =>
            {
                ""
            }
            _ => "_e32",
        }
    }

    fn modified_source(&mut self, index: usize) -> Result {
        let instruction = self.instruction;
        let row = instruction.row();
        let operand = instruction.src[index];
        let ty = match (row.form, operand) {
            (Form::Mixed, Operand::Literal(..=0xffff)) => OperandType::F16,
            _ if instruction.opcode == Opcode::v_ldexp_f16 && index == 1 => OperandType::I32,
            _ => row.src[index],
        };
        let text = self.typed(operand, ty);
        let packed = row.gfx10.family == Family::Vop3p && row.form != Form::Mixed;
        let abs = instruction.modifiers.abs >> index & 1 != 0;
        let neg = instruction.modifiers.neg >> index & 1 != 0 && !packed;
        let sign_extend = match instruction.fields {
            Fields::Sdwa(sdwa) => sdwa.sign_extend.get(index) == Some(&true),
            // LLVM reads the bit so where an integer stands beside a float.
            _ => neg && !row.src[index].is_float() && row.src[0].is_float(),
        };
        let constant = matches!(operand, Operand::Int(_) | Operand::Float(_) | Operand::Literal(_));
        match (neg, abs) {
            _ if sign_extend => self.item(format_args!("sext({text})")),
            (false, false) => self.item(text),
            (false, true) => self.item(format_args!("|{text}|")),
            (true, true) => self.item(format_args!("-|{text}|")),
            (true, false) if constant && !text.is_needless_literal() => self.item(format_args!("neg({text})")),
            (true, false) => self.item(format_args!("-{text}")),
        }
    }

    /// `op_sel` and the other lists with a bit for each source.
    fn half_selects(&mut self, sources: usize) -> Result {
        let row = self.instruction.row();
        let modifiers = self.instruction.modifiers;
        let mut list = |name: &str, bits: u8, default: u8, count: usize| {
            self.flag(bits != default, format_args!("{name}:{}", bit_fields(bits.into(), 1, count)))
        };
        if row.gfx10.family == Family::Vop3p {
            let mixed = row.form == Form::Mixed;
            list("op_sel", modifiers.op_sel, 0, sources)?;
            list("op_sel_hi", modifiers.op_sel_hi, if mixed { 0 } else { (1 << sources) - 1 }, sources)?;
            list("neg_lo", if mixed { 0 } else { modifiers.neg }, 0, sources)?;
            list("neg_hi", modifiers.neg_hi, 0, sources)
        } else if row.name.starts_with("v_permlane") {
            list("op_sel", modifiers.op_sel & 3, 0, 2)
        } else {
            list("op_sel", modifiers.op_sel & 7 | modifiers.op_sel >> 3 << sources, 0, sources + 1)
        }
    }

    fn sdwa(&mut self, sdwa: Sdwa) -> Result {
        const SELECTS: [&str; 7] = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"];
        let row = self.instruction.row();
        if row.dst != OperandType::None {
            let unused = ["PAD", "SEXT", "PRESERVE"][sdwa.unused as usize];
            write!(self.f, " dst_sel:{} dst_unused:UNUSED_{unused}", SELECTS[sdwa.dst as usize])?;
        }
        for (index, select) in sdwa.src.into_iter().enumerate().take(row.sources()) {
            write!(self.f, " src{index}_sel:{}", SELECTS[select as usize])?;
        }
        Ok(())
    }

    fn dpp(&mut self, dpp: Dpp) -> Result {
        match dpp.control {
            DppControl::QuadPermute(lanes) => write!(self.f, " quad_perm:{}", bit_fields(lanes.into(), 2, 4)),
            DppControl::RowShiftLeft(amount) => write!(self.f, " row_shl:{amount}"),
            DppControl::RowShiftRight(amount) => write!(self.f, " row_shr:{amount}"),
            DppControl::RowRotateRight(amount) => write!(self.f, " row_ror:{amount}"),
            DppControl::RowMirror => write!(self.f, " row_mirror"),
            DppControl::RowHalfMirror => write!(self.f, " row_half_mirror"),
            DppControl::RowShare(lane) => write!(self.f, " row_share:{lane}"),
            DppControl::RowXorMask(mask) => write!(self.f, " row_xmask:{mask}"),
        }?;
        write!(self.f, " row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask)?;
        self.flag(dpp.bound_ctrl, "bound_ctrl:1")?;
        self.flag(dpp.fetch_inactive, "fi:1")
    }
}
