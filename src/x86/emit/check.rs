//! Debug builds compare each encoded instruction with what `iced-x86` makes of it.

use iced_x86::{Code, Encoder, Instruction, OpKind, Register};

use super::assembler::MachineOperand;

/// The instruction must be the end of `bytes`, from `start` on.
pub fn check(code: Code, operands: &[MachineOperand], bytes: &[u8], start: usize) -> Result<(), String> {
    let mut encoder = Encoder::new(64);
    let instruction = instruction(code, operands, bytes.len() as u64);
    encoder.encode(&instruction, start as u64).map_err(|error| error.to_string())?;
    let ours = &bytes[start..];
    let theirs = encoder.take_buffer();
    if ours == theirs { Ok(()) } else { Err(format!("{ours:02x?} should be {theirs:02x?}")) }
}

fn instruction(code: Code, operands: &[MachineOperand], end: u64) -> Instruction {
    let mut instruction = Instruction::default();
    instruction.set_code(code);
    for (index, &operand) in (0..).zip(operands) {
        match operand {
            MachineOperand::Reg(reg) => instruction.set_op_register(index, reg),
            MachineOperand::Mem(address) => {
                instruction.set_op_kind(index, OpKind::Memory);
                instruction.set_memory_base(address.base);
                instruction.set_memory_index(address.index);
                instruction.set_memory_index_scale(1 << address.shift);
                instruction.set_memory_displacement64(i64::from(address.offset) as u64);
                instruction.set_memory_displ_size(if address.base == Register::RIP {
                    8
                } else {
                    (address.offset != 0).into()
                });
                instruction.set_is_broadcast(address.broadcast);
            }
            MachineOperand::Imm(value, OpKind::NearBranch64) => {
                instruction.set_op_kind(index, OpKind::NearBranch64);
                instruction.set_near_branch64(end.wrapping_add_signed(value));
            }
            MachineOperand::Imm(value, kind) => {
                instruction.set_op_kind(index, kind);
                instruction.set_immediate_i64(index, value);
            }
            MachineOperand::Mask(reg, zeroes) => {
                instruction.set_op_mask(reg);
                instruction.set_zeroing_masking(zeroes);
            }
        }
    }
    instruction
}
