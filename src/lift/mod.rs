//! Turns guest machine code into IR.

pub mod flow;
