//! Finds the guest's control-flow graph. Nothing here knows the IR.
//!
//! In a [`Flow`], node 0 is the entry and has no predecessor, every node is reachable, the graph is reducible, and the
//! nodes are in a reverse postorder. Calls are expanded, so several nodes may cover the same instructions.

mod mode;

use std::ops::Range;

pub use mode::KnownMode;

pub use crate::isa::Condition;
use crate::isa::Instruction;

/// A shader's control-flow graph.
#[derive(Debug, Clone, Default)]
pub struct Flow {
    /// Each reachable instruction, once.
    pub instructions: Vec<Instruction>,
    pub nodes: Vec<Node>,
}

/// A run of instructions with one way in.
#[derive(Debug, Clone)]
pub struct Node {
    /// Indices into [`Flow::instructions`]; perhaps none. A control instruction can only be the last, unless it never
    /// leaves the run (`s_trap 1`). Only `exit` says where control goes: the instruction has its register effects alone.
    pub instructions: Range<u32>,
    /// What is known of the MODE register on entry.
    pub mode: KnownMode,
    /// A value for the selector, the pseudo register that [`Exit::Dispatch`] reads.
    pub set_selector: Option<u32>,
    pub exit: Exit,
    /// The pc to blame for the exit.
    pub exit_pc: u32,
}

/// How a node ends. Successors are indices into [`Flow::nodes`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Exit {
    Jump(u32),
    /// Goes to `taken` if `condition` holds, whichever sense the instruction had.
    Branch {
        condition: Condition,
        taken: u32,
        not_taken: u32,
    },
    /// Goes to the node paired with the pc that the last instruction's source points at, and faults if there is none.
    Indirect {
        targets: Vec<(u32, u32)>,
    },
    /// Goes to the node that the selector indexes.
    Dispatch(Vec<u32>),
    End,
    /// The guest raises an exception.
    Trap,
}
