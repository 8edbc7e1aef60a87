//! The primitive float ops.

use crate::ir::{Known, Op, Type};

pub fn eval(_op: Op, _ty: Type, _attr: u32, _args: &[Known]) -> u64 {
    todo!("alu")
}
