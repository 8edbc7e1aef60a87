//! Scalar ALU and program control instructions, and the names inside their immediates.

use std::fmt::Result;

use super::{Printer, float_text};
use crate::guest::target::Target;
use crate::isa::{Control, HardwareRegister, InlineFloat, Meaning, Opcode, Operand};

/// A counter in an immediate: its name, its value, and the value that does not wait.
type Counter = (&'static str, u16, u16);

impl Printer<'_, '_> {
    pub(super) fn scalar_alu(&mut self) -> Result {
        self.dst()?;
        self.source(0)?;
        self.source(1)
    }

    pub(super) fn sopk(&mut self) -> Result {
        let instruction = self.instruction;
        let immediate = instruction.immediate();
        if let Opcode::s_setreg_b32 | Opcode::s_setreg_imm32_b32 = instruction.opcode {
            self.hardware_register()?;
            return match instruction.src[0] {
                Operand::Literal(value) => self.bare_constant(value),
                _ => self.source(0),
            };
        }
        self.dst()?;
        if instruction.dst == Operand::None {
            self.source(0)?;
        }
        match (instruction.opcode, instruction.meaning()) {
            (Opcode::s_getreg_b32, _) => self.hardware_register(),
            (_, Meaning::Control(_)) => self.item(immediate),
            _ => self.item(format_args!("{immediate:#x}")),
        }
    }

    /// A constant that reads as an inline one if it has such a value.
    pub(super) fn bare_constant(&mut self, value: u32) -> Result {
        match InlineFloat::ALL.into_iter().find(|float| float.f32_bits() == value) {
            Some(float) => self.item(float_text(float, false)),
            None if (-16..=64).contains(&(value as i32)) => self.item(value as i32),
            None => self.item(format_args!("{value:#x}")),
        }
    }

    fn hardware_register(&mut self) -> Result {
        let HardwareRegister { id, offset, width } = self.instruction.hardware_register();
        match hardware_register_name(id, self.instruction.target) {
            Some(name) => self.item(format_args!("hwreg(HW_REG_{name}"))?,
            None => self.item(format_args!("hwreg({id}"))?,
        }
        if (offset, width) != (0, 32) {
            write!(self.f, ", {offset}, {width}")?;
        }
        self.f.write_str(")")
    }

    pub(super) fn sopp(&mut self) -> Result {
        use Opcode::*;
        let immediate = self.instruction.immediate();
        let counter = |name, first: u32, width: u32| (name, immediate >> first & ((1 << width) - 1), (1 << width) - 1);
        match self.instruction.opcode {
            s_endpgm => self.flag(immediate != 0, immediate),
            s_wakeup
            | s_barrier
            | s_icache_inv
            | s_ttracedata
            | s_endpgm_saved
            | s_endpgm_ordered_ps_done
            | s_code_end
            | s_wait_idle => Ok(()),
            s_waitcnt => {
                let vmcnt = ("vmcnt", immediate & 15 | immediate >> 14 << 4, 63);
                self.counters(&[vmcnt, counter("expcnt", 4, 3), counter("lgkmcnt", 8, 6)])
            }
            s_waitcnt_depctr => {
                let counters = [
                    counter("depctr_hold_cnt", 7, 1),
                    counter("depctr_sa_sdst", 0, 1),
                    counter("depctr_va_vdst", 12, 4),
                    counter("depctr_va_sdst", 9, 3),
                    counter("depctr_va_ssrc", 8, 1),
                    counter("depctr_va_vcc", 1, 1),
                    counter("depctr_vm_vsrc", 2, 3),
                ];
                let (unused, first) = if self.instruction.target == Target::Gfx1030 { (0x60, 0) } else { (0xe0, 1) };
                match immediate & unused {
                    0 => self.counters(&counters[first..]),
                    _ => self.item(format_args!("{immediate:#x}")),
                }
            }
            s_sendmsg | s_sendmsghalt => self.message(immediate),
            s_inst_prefetch | s_clause | s_round_mode | s_ttracedata_imm => self.item(format_args!("{immediate:#x}")),
            opcode => match opcode.meaning() {
                Meaning::Control(Control::Jump | Control::Branch { .. } | Control::DebugBranch) => self.item(immediate),
                _ => self.bare_constant(immediate.into()),
            },
        }
    }

    /// The counters that wait, or all of them if none does.
    fn counters(&mut self, counters: &[Counter]) -> Result {
        let idle = counters.iter().all(|(_, value, most)| value == most);
        counters
            .iter()
            .try_for_each(|(name, value, most)| self.flag(idle || value != most, format_args!("{name}({value})")))
    }

    fn message(&mut self, immediate: u16) -> Result {
        const GS: [&str; 4] = ["GS_OP_NOP", "GS_OP_CUT", "GS_OP_EMIT", "GS_OP_EMIT_CUT"];
        let id = immediate & 15;
        let operation = immediate >> 4 & 7;
        let stream = immediate >> 8 & 3;
        let name = match id {
            1 => "INTERRUPT",
            2 => "GS",
            3 => "GS_DONE",
            4 => "SAVEWAVE",
            5 => "STALL_WAVE_GEN",
            6 => "HALT_WAVES",
            7 => "ORDERED_PS_DONE",
            8 => "EARLY_PRIM_DEALLOC",
            9 => "GS_ALLOC_REQ",
            10 => "GET_DOORBELL",
            11 => "GET_DDID",
            15 => "SYSMSG",
            _ => "",
        };
        match (id, operation, stream) {
            (2 | 3, 1..=3, _) => {
                self.item(format_args!("sendmsg(MSG_{name}, {}, {stream})", GS[usize::from(operation)]))
            }
            (3, 0, 0) => self.item("sendmsg(MSG_GS_DONE, GS_OP_NOP)"),
            (15, 1, 0) => self.item("sendmsg(MSG_SYSMSG, SYSMSG_OP_ECC_ERR_INTERRUPT)"),
            (15, 2, 0) => self.item("sendmsg(MSG_SYSMSG, SYSMSG_OP_REG_RD)"),
            (15, 4, 0) => self.item("sendmsg(MSG_SYSMSG, SYSMSG_OP_TTRACE_PC)"),
            (1 | 4..=11, 0, 0) => self.item(format_args!("sendmsg(MSG_{name})")),
            _ if immediate & !0x37f == 0 => self.item(format_args!("sendmsg({id}, {operation}, {stream})")),
            _ => self.item(immediate),
        }
    }
}

fn hardware_register_name(id: u8, target: Target) -> Option<&'static str> {
    Some(match id {
        1 => "MODE",
        2 => "STATUS",
        3 => "TRAPSTS",
        5 => "GPR_ALLOC",
        6 => "LDS_ALLOC",
        7 => "IB_STS",
        15 => "SH_MEM_BASES",
        16 => "TBA_LO",
        17 => "TBA_HI",
        18 => "TMA_LO",
        19 => "TMA_HI",
        20 => "FLAT_SCR_LO",
        21 => "FLAT_SCR_HI",
        22 if target == Target::Gfx1013 => "XNACK_MASK",
        23 => "HW_ID1",
        24 => "HW_ID2",
        25 => "POPS_PACKER",
        29 if target == Target::Gfx1030 => "SHADER_CYCLES",
        _ => return None,
    })
}
