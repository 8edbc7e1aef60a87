//! A listing as source for LLVM's assembler, with labels, so that instructions can be added and removed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use super::spelling::assembles_back;
use super::{Control, Instruction, Meaning, Opcode, Operand};
use crate::guest::target::Target;

/// How far behind an `s_getpc_b64` the addition that makes an address of it is looked for.
const ADDITION_REACH: usize = 8;
const WORDS_IN_LINE: usize = 4;

pub struct AssemblyText<'a> {
    code: &'a [u8],
    instructions: BTreeMap<u32, &'a Instruction>,
    prefix: &'a str,
    labels: BTreeSet<u32>,
    /// For each addition to the result of an `s_getpc_b64`, that result and the sum, as offsets.
    distances: BTreeMap<u32, [u32; 2]>,
}

impl<'a> AssemblyText<'a> {
    /// A label's name is `prefix` and its offset.
    pub fn new(code: &'a [u8], instructions: BTreeMap<u32, &'a Instruction>, prefix: &'a str) -> Self {
        let can_label = |offset: &u32| *offset as usize <= code.len() && offset.is_multiple_of(4);
        let mut labels: BTreeSet<u32> = instructions.values().copied().filter_map(target).filter(can_label).collect();
        let mut distances = BTreeMap::new();
        for get_pc in instructions.values().filter(|instruction| instruction.opcode == Opcode::s_getpc_b64) {
            let from = get_pc.next_pc();
            let following = instructions.range(from..).map(|(_, &instruction)| instruction);
            if let Some((pc, distance)) = addition(get_pc.dst, following)
                && can_label(&from.wrapping_add(distance))
            {
                let ends = [from, from.wrapping_add(distance)];
                labels.extend(ends);
                distances.insert(pc, ends);
            }
        }
        Self { code, instructions, prefix, labels, distances }
    }

    fn label(&self, offset: u32) -> String {
        format!("{}{offset:04x}", self.prefix)
    }

    /// The instruction's text, with labels in place of offsets.
    fn text(&self, instruction: &Instruction) -> String {
        let text = instruction.to_string();
        if let Some(&[from, to]) = self.distances.get(&instruction.pc) {
            let literal = format!("{:#x}", to.wrapping_sub(from));
            let distance = format!("{}-{}", self.label(to), self.label(from));
            // LLVM makes an inline constant of a small distance, unless it has yet to see one of the labels.
            let text = if to > instruction.pc { text.replace(&format!("lit({literal})"), &literal) } else { text };
            return text.replace(&format!(" {literal}"), &format!(" {distance}"));
        }
        match (target(instruction).filter(|target| self.labels.contains(target)), text.rsplit_once(' ')) {
            (Some(target), Some((start, _))) => format!("{start} {}", self.label(target)),
            _ => text,
        }
    }

    /// Where the next label or instruction after `pc` is, or else the end.
    fn next_start(&self, pc: u32) -> usize {
        let starts = [self.labels.range(pc + 1..).next(), self.instructions.range(pc + 1..).next().map(|(pc, _)| pc)];
        starts.into_iter().flatten().map(|&start| start as usize).fold(self.code.len(), usize::min)
    }

    /// Writes one line, and gives the number of bytes in it.
    fn line(&self, f: &mut Formatter<'_>, pc: u32) -> Result<usize, fmt::Error> {
        let room = &self.code[pc as usize..self.next_start(pc)];
        let instruction = self.instructions.get(&pc);
        let size = instruction.map_or(4 * WORDS_IN_LINE, |instruction| instruction.size.into());
        // A jump may lead into the middle of an instruction, which is then cut short there.
        let bytes = &room[..size.min(room.len())];
        let (text, length, remark) = match instruction {
            // On gfx1013 LLVM pads a branch of this length to a label, so here the assembler computes it as data.
            Some(branch) if is_padded(branch) && self.labels.contains(&branch.branch_target()) => {
                let (label, opcode) = (self.label(branch.branch_target()), u16::from_le_bytes([bytes[2], bytes[3]]));
                (format!(".short ({label}-.-4)/4, {opcode:#x}"), size, format!(", {}", self.text(branch)))
            }
            Some(instruction) if bytes.len() == size && assembles_back(instruction, bytes) => {
                (self.text(instruction), size, String::new())
            }
            _ => {
                let (text, length) = data(bytes);
                (text, length, instruction.map(|unspelled| format!(", {}", self.text(unspelled))).unwrap_or_default())
            }
        };
        writeln!(f, "    {text:58} // pc {pc:#x}{remark}")?;
        Ok(length)
    }
}

impl Display for AssemblyText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut pc = 0;
        loop {
            if self.labels.contains(&pc) {
                writeln!(f, "{}:", self.label(pc))?;
            }
            if pc as usize >= self.code.len() {
                return Ok(());
            }
            pc += self.line(f, pc)? as u32;
        }
    }
}

/// The offset that the instruction's last operand stands for, if it is a branch.
fn target(instruction: &Instruction) -> Option<u32> {
    let Meaning::Control(Control::Jump | Control::Branch { .. } | Control::Call | Control::DebugBranch) =
        instruction.meaning()
    else {
        return None;
    };
    Some(instruction.branch_target())
}

/// Whether it is a branch that LLVM lengthens, to avoid a fault of the first RDNA chips.
fn is_padded(instruction: &Instruction) -> bool {
    instruction.target == Target::Gfx1013 && target(instruction).is_some() && instruction.immediate() == 0x3f
}

/// The pc and the literal of the instruction that adds to `low`, if nothing else writes it or branches before.
fn addition<'i>(low: Operand, following: impl Iterator<Item = &'i Instruction>) -> Option<(u32, u32)> {
    for instruction in following.take(ADDITION_REACH) {
        if let (
            Opcode::s_add_u32,
            [register, Operand::Literal(distance), _] | [Operand::Literal(distance), register, _],
        ) = (instruction.opcode, instruction.src)
            && register == low
        {
            return Some((instruction.pc, distance));
        }
        if instruction.dst == low || matches!(instruction.meaning(), Meaning::Control(_)) {
            break;
        }
    }
    None
}

/// A directive for the whole words of `bytes`, or for all of them if they are less than one, and its length.
fn data(bytes: &[u8]) -> (String, usize) {
    let (words, rest) = bytes.as_chunks();
    if words.is_empty() {
        let numbers: Vec<_> = rest.iter().map(|byte| format!("{byte:#04x}")).collect();
        return (format!(".byte {}", numbers.join(", ")), rest.len());
    }
    let numbers: Vec<_> = words.iter().map(|&word| format!("{:#010x}", u32::from_le_bytes(word))).collect();
    (format!(".long {}", numbers.join(", ")), 4 * words.len())
}
