//! The intermediate representation: one wave's program in SSA form. `docs/ir.md` is its reference.

pub mod attr;
pub mod buffer;
mod builder;
mod dominators;
pub mod eval;
pub mod expand;
mod function;
mod graph;
pub mod half;
pub mod image;
mod logic;
mod op;
#[cfg(test)]
pub mod parse;
mod phis;
mod print;
pub mod reduction;
pub mod stage;
#[cfg(test)]
mod tests;
pub mod verify;
mod walk;
mod word;

pub use builder::{Builder, Sym};
pub use dominators::Dominators;
pub use function::{Block, Edition, Function, Info, Value, ValueKind};
pub use logic::{Folded, fold_logic};
pub use op::{Class, Op, OpSet, Type};
pub use word::{IntoWord, Known, Word};
