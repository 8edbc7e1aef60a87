//! The guest instruction set: its opcode table, decoder and printer. Nothing here knows the IR.
//!
//! Encodings are kept apart from meaning. An opcode's [`OpcodeRow`] gives its name, [`Category`], operand types and
//! [`Meaning`], and an [`Instruction`] is the same whichever format it came in. The rest of the compiler reads only
//! those two. Numbers and formats are in the row's GFX10 column, which `gfx10` indexes for `decode`, and which `print`
//! reads for LLVM's spelling. Outside this folder only tests can read it.
//!
//! A second generation, such as the PS4's GCN, would add:
//!
//! - A file like `gfx10`, with its formats and a table from format and number to [`Opcode`].
//! - A decoder that fills in an [`Instruction`], which `Instruction::decode` chooses by the target.
//! - Its spelling in `print`, and its layouts of the V#, T# and S#, where those differ.
//!
//! An opcode that both generations have keeps its one row and its one translation in `lift`. An opcode that GFX10 lacks
//! is a new row, marked with its target so that GFX10's index leaves it out.

mod assembly;
pub mod bvh;
mod decode;
mod format;
pub mod gfx10;
mod hardware_register;
mod image_descriptor;
mod instruction;
mod listing;
mod meaning;
mod operand;
mod print;
#[cfg(test)]
mod reference;
mod spelling;
mod table;
#[cfg(test)]
mod tests;
pub mod tiling;
pub mod v_sharp;

pub use decode::decode;
pub use format::{Format, FormatLayout, Numeric};
pub use hardware_register::{HardwareRegister, mode, status};
pub use image_descriptor::{DescriptorField, s_sharp, t_sharp};
pub use instruction::*;
pub use listing::Listing;
pub use meaning::*;
pub use operand::*;
#[cfg(feature = "job")]
pub use print::sgpr_name;
pub use table::{Form, Opcode, OpcodeRow};
