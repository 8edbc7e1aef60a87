//! The guest instruction set: its opcode table, decoder and printer. Nothing here knows the IR.

mod decode;
mod format;
mod image_descriptor;
mod instruction;
mod listing;
mod meaning;
mod operand;
mod print;
#[cfg(test)]
mod reference;
mod table;
#[cfg(test)]
mod tests;
pub mod v_sharp;

pub use decode::decode;
pub use format::{Format, Layout, Numeric};
pub use image_descriptor::{DescriptorField, s_sharp, t_sharp};
pub use instruction::*;
pub use listing::Listing;
pub use meaning::*;
pub use operand::*;
#[cfg(feature = "job")]
pub use print::sgpr_name;
pub use table::{Family, Form, Opcode, Row};
