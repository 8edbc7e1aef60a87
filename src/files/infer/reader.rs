//! Decodes a shader whose target and entry may be unknown.

use crate::cfg::{self, Exit, Flow, FlowNode, KnownMode};
use crate::error::Error;
use crate::files::found::word_at;
use crate::guest::target::{Target, WaveSize};
use crate::isa::gfx10::{S_CODE_END, S_NOP};
use crate::isa::{Opcode, Operand, decode};

/// How many functions may lie before the shader's own code.
const MAX_SKIPPED_FUNCTIONS: usize = 32;
/// How much is read of code whose control flow cannot be followed.
const MAX_FRAGMENT: usize = 1 << 14;
/// Where LLVM's functions find their return address.
const LINK: Operand = Operand::Sgpr(30);

/// Decodes, and learns the target from an instruction that only one has.
pub struct CodeReader<'c> {
    pub code: &'c [u8],
    pub target: Option<Target>,
    pub wave: WaveSize,
    /// Whether the last flow is only a run of instructions, since the code has a fault.
    pub is_fragment: bool,
}

impl CodeReader<'_> {
    pub fn follow(&mut self, entry: u32) -> Flow {
        let discover = |target| cfg::discover(self.code, entry, target, self.wave, 0);
        let mut result = discover(self.target.unwrap_or(Target::Gfx1030));
        if let (None, &Err(Error::WrongTarget { other, .. })) = (self.target, &result) {
            result = discover(other);
            self.target = Some(other);
        }
        self.is_fragment = result.is_err();
        result.unwrap_or_else(|_| self.fragment(entry))
    }

    /// The instructions from `entry` to the first that does not decode, as one run.
    fn fragment(&self, entry: u32) -> Flow {
        let at = |pc| decode(self.code, pc, self.target.unwrap_or(Target::Gfx1030), self.wave).ok();
        let instructions: Vec<_> =
            std::iter::successors(at(entry), |last| at(last.next_pc())).take(MAX_FRAGMENT).collect();
        let run = 0..instructions.len() as u32;
        let mode = KnownMode::default();
        let node = FlowNode { instructions: run, mode, set_selector: None, exit: Exit::End, exit_pc: entry };
        Flow { instructions, nodes: vec![node] }
    }

    /// Compilers may put a kernel after the functions that it calls. It is the first code that reaches an end.
    pub fn find_entry(&mut self) -> (u32, Flow) {
        let is_function = |flow: &Flow| {
            let ends = flow.nodes.iter().any(|node| node.exit == Exit::End);
            let mut jumps = flow.instructions.iter().filter(|instruction| instruction.opcode == Opcode::s_setpc_b64);
            // Code that leaves by any other register may be a shader that goes on elsewhere, and must not be skipped.
            !ends && jumps.any(|jump| jump.src[0] == LINK)
        };
        let mut entry = 0;
        for _ in 0..MAX_SKIPPED_FUNCTIONS {
            let mut flow = self.follow(entry);
            if !is_function(&flow) {
                return (entry, flow);
            }
            // The next candidate lies behind the function's last instruction and the padding after it.
            flow.instructions.sort_unstable_by_key(|instruction| instruction.pc);
            for instruction in &flow.instructions {
                if instruction.pc == entry {
                    entry = instruction.next_pc();
                }
            }
            while matches!(word_at(self.code, entry as usize), Some(0 | S_NOP | S_CODE_END)) {
                entry += 4;
            }
            if word_at(self.code, entry as usize).is_none() {
                break;
            }
        }
        (0, self.follow(0))
    }
}
