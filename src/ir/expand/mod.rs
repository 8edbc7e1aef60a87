//! Ops in terms of simpler ops.

pub mod texel;

use super::attr::AtomicOp;
use super::{Op, Type, Word};

/// The meaning of a `Class::Composite` op. It may use other composite ops, but never itself.
pub fn composite<W: Word>(_op: Op, _ty: Type, _attr: u32, _args: &[W]) -> W {
    todo!("alu")
}

/// An integer op or `select` on b64 operands, with `pack`, `lo` and `hi` as its only b64 ops.
pub fn split_b64<W: Word>(_op: Op, _args: &[W]) -> W {
    todo!("alu")
}

/// A primitive float op in integer ops alone, with any rounding and denormal mode.
pub fn soft_float<W: Word>(_op: Op, _ty: Type, _attr: u32, _args: &[W]) -> W {
    todo!("alu")
}

/// What an atomic stores.
pub fn atomic_update<W: Word>(_op: AtomicOp, _old: W, _c: W, _d: W) -> W {
    todo!("alu")
}
