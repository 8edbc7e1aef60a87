//! A control-flow graph in Graphviz's DOT.

use std::fmt::{self, Display, Formatter};

use super::{Condition, Exit, Flow};

impl Display for Flow {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "digraph shader {{\n  node [shape=box, fontname=monospace];")?;
        for (index, node) in self.nodes.iter().enumerate() {
            write!(f, "  n{index} [label=\"")?;
            for instruction in &self.instructions[node.range()] {
                write!(f, "{:#x}: {}\\l", instruction.pc, instruction.to_string().escape_default())?;
            }
            if let Some(selector) = node.set_selector {
                write!(f, "selector = {selector}\\l")?;
            }
            writeln!(f, "\"];")?;
            for (slot, next) in node.exit.successors().enumerate() {
                let label = match &node.exit {
                    Exit::Branch { condition, .. } => sides(*condition)[slot].to_owned(),
                    Exit::Indirect { targets, .. } => format!("{:#x}", targets[slot].0),
                    Exit::Dispatch(_) => format!("selector == {slot}"),
                    Exit::Jump(_) | Exit::End | Exit::Trap => String::new(),
                };
                writeln!(f, "  n{index} -> n{next} [label=\"{label}\"];")?;
            }
        }
        writeln!(f, "}}")
    }
}

/// What holds where a branch is taken, and where it is not.
fn sides(condition: Condition) -> [&'static str; 2] {
    match condition {
        Condition::Scc => ["scc1", "scc0"],
        Condition::VccNonZero => ["vccnz", "vccz"],
        Condition::ExecNonZero => ["execnz", "execz"],
        Condition::SubvectorSkip => ["skip", "enter"],
        Condition::SubvectorRepeat => ["repeat", "leave"],
    }
}
